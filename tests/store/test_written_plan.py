import json

import openpyxl
import pytest
from conftest import CHAT, DATA, rows_of, run


def test_a_format_1_plan_still_opens_and_a_later_format_is_refused():
    stored = DATA / "format-1.xlsx"
    rows = rows_of(run("plan", stored, "--format", "csv", "--no-report", "--top", 1))
    assert [(row["id"], row["model"]) for row in rows][-1] == ("own-model", "models/own/config.json")
    assert "No change" in run("diff", stored, stored).stdout
    book = openpyxl.load_workbook(stored)
    book["Assumptions"]["B2"] = 99
    book.save("later.xlsx")
    assert "format 99" in run("plan", "later.xlsx").stderr


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_plans_own_tabs_are_not_pointed_out(version):
    assert "is not read" not in run("check", DATA / f"format-{version}.xlsx").stderr


def test_a_format_2_plan_opens_with_its_shapes():
    rows = rows_of(run("plan", DATA / "format-2.xlsx", "--format", "csv", "--no-report", "--top", 1))
    found = {row["id"]: row for row in rows}
    assert found["hub"]["parameters"] == 81_912_576 and found["chat"]["model"] == "Qwen/Qwen3-VL-8B-Instruct"
    # Of its 24 layers, each with 47,185,920 weights in matrices, the first is excluded.
    stored = 2 * found["packed"]["parameters"] - 23 * 47_185_920 * (16 - 4.5) / 8
    assert (found["packed"]["precision"], found["packed"]["weights_bytes"]) == ("nvfp4", pytest.approx(stored, 1e-4))


def test_a_quantised_shape_of_format_1_keeps_its_weight():
    book = openpyxl.load_workbook(DATA / "format-1.xlsx")
    cell = book["Models"]["B2"]
    packed = {"quantised": "awq", "quantised_bits": 4, "unquantised_share": 0.25}
    cell.value = json.dumps(json.loads(cell.value) | packed)
    for name, value in {"C": "inference", "D": None, "E": None, "H": None, "I": None, "J": None, "K": None}.items():
        book["Scenarios"][f"{name}5"] = value
    book.save("packed.xlsx")
    row = rows_of(run("estimate", "packed.xlsx", "--format", "csv"))[-1]
    assert row["weights_bytes"] == pytest.approx(2 * row["parameters"] - 0.75 * 24 * 47_185_920 * 12 / 8, rel=1e-4)


def test_a_format_3_plan_opens_with_its_offers():
    """Its one run takes 240 hours of a node, quoted at 20 euros of 1.10."""
    (line,) = rows_of(run("plan", DATA / "format-3.xlsx", "--table", "fleet", "--format", "csv", "--no-report"))
    assert (line["provider"], line["usd"]) == ("Cloud B", pytest.approx(240 * 22))


def test_a_written_plan_holds_its_offers_and_diff_tells_how_the_fleet_changed(sheet):
    asked = ("--table", "fleet", "--format", "csv")
    for folder, price in (("old", 20), ("new", 10)):
        offers = sheet("provider,gpu,gpus,term,price", "=A,h100,8,3y,15", f"B,h100,8,on_demand,{price}")
        first = run("plan", sheet(CHAT, name="s.csv"), "--offers", offers, "--out", folder, *asked)
        assert run("plan", f"{folder}/s.xlsx", "--no-report", *asked).stdout == first.stdout
    rows = rows_of(run("diff", "old/s.xlsx", "new/s.xlsx", *asked))
    assert {row["provider"]: row["change"] for row in rows} == {"'=A": "removed", "B": "added"}


def test_a_gpu_of_ones_own_that_joined_the_catalogue_keeps_its_price():
    book = openpyxl.load_workbook(DATA / "format-1.xlsx")
    (cell,) = (cell for cell in book["Inputs"]["A"] if cell.value == "l40s")
    cell.value, book["Inputs"].cell(cell.row, 2).value = "L20", 0.123
    book.save("own.xlsx")
    result = run("check", "own.xlsx")
    assert result.exit_code == 0 and "gpu l20; usd_per_hour 0.123" in result.stdout and "{" not in result.stdout


@pytest.mark.parametrize(("header", "values"), [("tuning", ("default", "lora", "prompt")), ("Users, peak", (5000, 9))])
def test_a_plans_own_column_loses_no_row_to_a_name_that_became_ours(header, values):
    book = openpyxl.load_workbook(DATA / "format-1.xlsx")
    scenarios = book["Scenarios"]
    column = scenarios.max_column + 1
    for row, value in enumerate((header, *values), 1):
        scenarios.cell(row, column, value)
    problems = book["Problems"] if "Problems" in book else book.create_sheet("Problems")
    problems.append(["note", None, None, None, None, f"columns of your own, carried to the workbook: {header}"])
    book.save("own.xlsx")
    result = run("estimate", "own.xlsx", "--format", "csv")
    assert result.exit_code == 0 and "as when this plan was written" in result.stderr
    assert len(rows_of(result)) == len(rows_of(run("estimate", DATA / "format-1.xlsx", "--format", "csv")))
