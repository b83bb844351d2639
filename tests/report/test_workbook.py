import csv
import io
import shutil
import zipfile
from itertools import takewhile
from pathlib import Path

import openpyxl
import pytest
from conftest import CHAT, EXAMPLES, rows_of, run

from gauge_batch.report import page
from gauge_batch.report.workbook import money, summary

NAMES = ["grid", "scenarios", "serving-purchase", "fine-tuning-budget", "owned-cluster"]
LABELS = ["=1+1", "@SUM(1)", "</script><b>", "+1", "-2", "<r>x</r>", "007", "a;=cmd", 'say "hi", ok', "#N/A"]


def table(path, name, top=1):
    header, *rows = openpyxl.load_workbook(path, data_only=True)[name].iter_rows(min_row=top, values_only=True)
    return [dict(zip(header, row, strict=True)) for row in takewhile(lambda row: row[0] is not None, rows)]


def figures(path):
    book = openpyxl.load_workbook(path, data_only=True)
    return {
        (sheet.title, cell.coordinate): cell.value
        for sheet in book
        for row in sheet
        for cell in row
        if cell.value is not None
    }


def set_input(name, value, column=2):
    def edit(book):
        next(row for row in book["Inputs"] if row[0].value == name)[column - 1].value = value

    return edit


@pytest.mark.parametrize("name", NAMES)
def test_stored_values_are_what_libreoffice_computes(recalculated, name):
    assert run("plan", EXAMPLES / f"{name}.xlsx").exit_code == 0
    path = f"reports/{name}.xlsx"
    formulas = [
        (sheet.title, cell.coordinate)
        for sheet in openpyxl.load_workbook(path)
        for row in sheet
        for cell in row
        if cell.data_type == "f"
    ]
    stored, computed = figures(path), figures(recalculated(path))
    assert len(formulas) > 100
    assert {cell: computed[cell] for cell in formulas} == pytest.approx({cell: stored[cell] for cell in formulas})


def test_an_edit_moves_the_totals_as_the_planner_would_and_flags_the_ranking(recalculated, sheet):
    source = sheet({"model": "llama-3.1-70b", "gpu": "h100", "gpus": 4, "batch_size": 32, "requests_per_s": 20})
    run("plan", source, "--out", "old")
    edits = (
        set_input("h100-sxm-80gb", 9),
        set_input("h100-sxm-80gb", 20_000, 3),
        set_input("pue", 1.2),
        set_input("serving_spare_nodes", 2),
    )
    edited = recalculated(f"old/{source.stem}.xlsx", lambda book: [edit(book) for edit in edits])
    catalog = sheet("gpu,usd_per_hour,purchase_usd", "h100,9,20000")
    run("plan", source, "--out", "new", "--catalog", catalog, "--set", "pue=1.2", "--set", "serving_spare_nodes=2")
    (before,), (after,), (planned,) = (
        table(path, "Costs")[:1] for path in (f"old/{source.stem}.xlsx", edited, f"new/{source.stem}.xlsx")
    )
    assert after["Rent (USD/h)"] == 9 * before["GPUs needed"] != before["Rent (USD/h)"]
    for header in ("Purchase (USD)", "Owning (USD/year)", "Payback (months)", "Nodes to order"):
        assert after[header] == pytest.approx(planned[header]) != before[header]
    assert figures(edited)["Summary", "A3"].startswith("STALE")
    assert figures(f"old/{source.stem}.xlsx")["Summary", "A3"] == summary.CURRENT
    replanned = rows_of(run("plan", edited, "--format", "csv", "--no-report"))[0]
    assert (replanned["usd_per_hour"], replanned["user_facts"]) == (after["Rent (USD/h)"], "usd_per_hour, purchase_usd")


def test_a_written_workbook_gives_the_same_plan_wherever_it_goes(sheet, tmp_path):
    shutil.copytree(EXAMPLES / "models", tmp_path / "models")
    source = sheet(
        "model;ISL (K);OSL;QPS;gpu;Owner",
        "models/own/config.json;1;100;2,5;;=x",
        "qwen3-8b;2, 4;50;;2x Acme;",
        "gpt2;oops;;;;",
    )
    catalog = sheet(
        "gpu,usd_per_hour,node_usd,memory_gib,bandwidth_gbs,bf16_tflops", "Acme,1.5,100000,64,2000,400", "L4,0.11,,,,"
    )
    first = run("plan", source, "--format", "csv", "--catalog", catalog, "--set", "headroom=30%", "--rank-by", "hourly")
    shutil.rmtree(tmp_path / "models")
    written = Path("reports", f"{source.stem}.xlsx")
    before = written.read_bytes()
    second = run("plan", written, "--format", "csv")
    assert (second.exit_code, second.stdout) == (1, first.stdout) and len(rows_of(first)) > 10
    assert written.read_bytes() == before and written.with_stem(f"{source.stem}-replanned").exists()
    assert table(written, "Picks")[0]["Owner"] == "=x"
    assert [(row["Cell"], row["Value"]) for row in table(written, "Problems") if row["Severity"] == "error"] == [
        ("B4", "oops")
    ]


def test_the_files_and_the_terminal_agree():
    printed = run("plan", EXAMPLES / "scenarios.xlsx").stdout
    options = rows_of(run("plan", EXAMPLES / "scenarios.xlsx", "--format", "csv", "--no-report"))
    ranking, html = (
        table("reports/scenarios.xlsx", "Ranking"),
        Path("reports/scenarios.html").read_text(encoding="utf-8"),
    )
    for header, name in {
        "GPU": "gpu",
        "Rank": "rank",
        "Rent (USD/h)": "usd_per_hour",
        "Rent (USD/M tokens)": "usd_per_mtok",
        "TPOT (ms)": "tpot_ms",
    }.items():
        assert [row[header] for row in ranking] == pytest.approx([row[name] for row in options])
    *lines, total = table("reports/scenarios.xlsx", "Cash flow", top=3)
    assert total["Present value (USD)"] == pytest.approx(sum(line["Present value (USD)"] for line in lines))
    text = f"${total['Present value (USD)']:,.0f}"
    assert text in printed and text in html


def test_the_cash_flow_follows_a_changed_quote_and_discount_rate(recalculated, sheet):
    """26 GPUs and a spare node are 5 servers at any of these prices."""
    for folder, price, rate in (("old", 20, 0.1), ("new", 22, 0.05)):
        offers = sheet("gpu,gpus,term,price", f"h100,8,3y,{price}")
        options = ("--offers", offers, "--set", f"discount_rate={rate}", "--set", "headroom=0")
        run("plan", sheet(CHAT, name="s.csv"), "--out", folder, *options)

    def edit(book):
        set_input("discount_rate", 0.05)(book)
        book["Offers"]["F2"] = 22

    worth = sum(1.05 ** (-month / 12) for month in range(36))
    for path in (recalculated("old/s.xlsx", edit), "new/s.xlsx"):
        assert table(path, "Cash flow", top=3)[-1]["Present value (USD)"] == pytest.approx(
            5 * 22 * 730 * worth, abs=0.5
        )


def shown(path):
    return [sheet.title for sheet in openpyxl.load_workbook(path) if sheet.sheet_state == "visible"]


def test_every_list_can_be_filtered_and_printed():
    run("plan", EXAMPLES / "scenarios.xlsx")
    book = openpyxl.load_workbook("reports/scenarios.xlsx")
    for sheet in book:
        assert sheet.page_setup.orientation == "landscape", sheet.title
        for own in sheet.tables.values():  # Excel repairs a table whose headers differ from its cells
            assert [cell.value for cell in sheet[own.ref][0]] == own.column_names
            assert sheet.title in ("Summary", "Inputs", "Costs", "Cash flow", "Fleet") or (
                own.autoFilter and sheet.freeze_panes
            )
    assert (len(book["Summary"]._charts), len(book["Cash flow"]._charts)) == (1, 2)


def test_a_grid_is_a_matrix_with_a_live_ladder_before_it(sheet, recalculated):
    source = sheet({"model": "llama-3.2-1b, llama-3.1-70b", "batch_size": "1, 8"}, name="s.csv")
    run("plan", source, "--gpu", "l4", "--gpu", "b200")
    assert shown("reports/s.xlsx") == [
        "Summary",
        "Grid",
        "Inputs",
        "Picks",
        "Ranking",
        "Why not",
        "Scenarios",
        "Assumptions",
    ]
    assert [tuple(row.values()) for row in table("reports/s.xlsx", "Grid")] == [
        ("Llama-3.2-1B", 1, 1, 1), ("Llama-3.2-1B", 8, 1, 1), ("Llama-3.1-70B", 1, 8, 1), ("Llama-3.1-70B", 8, 8, 1),
    ]  # fmt: skip
    assert openpyxl.load_workbook("reports/s.xlsx")["Grid"].conditional_formatting
    ladder = table(recalculated("reports/s.xlsx", set_input("l4", 0.5)), "Summary", top=7)
    assert [(row["Configuration"], row["Scenarios run"], row["Rent (USD/h)"]) for row in ladder] == [
        ("1 × l4", 2, 0.5),
        ("8 × l4", 4, 4),
    ]


def test_the_fullest_plan_shows_ten_sheets_and_its_refusals_first(sheet):
    source = sheet("model,requests_per_s", "llama-3.2-1b,", "llama-3.2-1b,5", "nope,", name="s.csv")
    run("plan", source, "--catalog", sheet("gpu,owned", "l4,2"))
    assert shown("reports/s.xlsx")[:2] == ["Summary", "Problems"] and len(shown("reports/s.xlsx")) == 10
    assert figures("reports/s.xlsx")["Summary", "A4"].startswith("1 cell was refused")


def test_labels_stay_text_everywhere(sheet):
    source = sheet(
        *({"id": label, "model": "llama-3.2-1b", "gpu": "l4", "=own()": label, "Rank": 1} for label in LABELS)
    )
    result = run("plan", source, "--format", "csv", "--top", 1)
    path = f"reports/{source.stem}.xlsx"
    for name in ("Picks", "Scenarios"):
        cells = openpyxl.load_workbook(path)[name]["A"][1:]
        assert [(cell.value, cell.data_type) for cell in cells] == [(label, "s") for label in LABELS]
    assert [row["=own()"] for row in table(path, "Picks")] == LABELS
    assert b"1+1</f>" not in b"".join(map((archive := zipfile.ZipFile(path)).read, archive.namelist()))
    printed = [row[0] for row in csv.reader(io.StringIO(result.stdout))][1:]
    assert printed == [
        "'=1+1",
        "'@SUM(1)",
        "</script><b>",
        "'+1",
        "'-2",
        "<r>x</r>",
        "007",
        "a;'=cmd",
        'say "hi", ok',
        "#N/A",
    ]


def test_past_its_limits_the_workbook_keeps_the_top_and_the_totals(sheet, monkeypatch, recalculated):
    monkeypatch.setattr("gauge_batch.planner.plan.FIRST_OPTIONS", 12)
    monkeypatch.setattr(money, "COST_LINES", 2)
    monkeypatch.setattr(summary, "SUMMARY_JOBS", 2)
    source = sheet(*({"model": "llama-3.1-8b", "gpu": "h100", "requests_per_s": 10 * n} for n in range(1, 7)))
    run("plan", source)
    path = f"reports/{source.stem}.xlsx"
    assert [row["Rank"] for row in table(path, "Ranking")] == [1, 2] * 6
    assert any("keeps the top 12" in str(text) for text in figures(path).values())
    nodes = sum(row["Nodes with spares"] for row in table(path, "Picks"))
    assert table(recalculated(path), "Costs")[-1]["Purchase (USD)"] == nodes * 8 * round(250_142 / 8)


def test_a_sheet_with_no_answer_still_gets_both_files(sheet, recalculated):
    source = sheet("model,gpu,gpus", "llama-3.1-405b,t4,1")
    result = run("plan", source)
    assert result.exit_code == 0 and "No answer" in result.stdout and "$0" not in result.stdout
    assert not [
        value for value in figures(recalculated(f"reports/{source.stem}.xlsx")).values() if str(value).startswith("#")
    ]


@pytest.mark.parametrize("trouble", ["is open", "read-only", "Interrupted", "No space"])
def test_the_earlier_files_survive(sheet, monkeypatch, trouble):
    source = sheet("model,gpu", "llama-3.2-1b,l4", name="s.csv")
    run("plan", source)
    before = {path: path.read_bytes() for path in Path("reports").iterdir()}

    def fail(plan):
        raise KeyboardInterrupt if trouble == "Interrupted" else OSError(28, "No space left on device")

    if trouble == "is open":
        Path("reports/~$s.xlsx").touch()
    elif trouble == "read-only":
        Path("reports/s.xlsx").chmod(0o444)
    else:
        monkeypatch.setattr(page, "render", fail)
    result = run("plan", sheet("model,gpu", "qwen3-4b,l4", name="s.csv"))
    assert result.exit_code == (130 if trouble == "Interrupted" else 2) and trouble in result.stderr
    assert {path: path.read_bytes() for path in Path("reports").iterdir() if not path.name.startswith("~")} == before


def test_init_writes_a_starter_that_plans():
    assert run("init").exit_code == 0
    assert run("init").exit_code == 2
    book = openpyxl.load_workbook("scenarios.xlsx")
    assert any("bfloat16" in (rule.formula1 or "") for rule in book["Scenarios"].data_validations.dataValidation)
    result = run("plan", "scenarios.xlsx", "--format", "csv", "--top", 1)
    assert result.exit_code == 0 and [row["rank"] for row in rows_of(result)] == [1] * 96
    assert book.sheetnames[0] == "Scenarios" and book["Scenarios"].max_column == 5
    assert "over 36 months" in run("plan", "scenarios.xlsx", "--sheet", "Jobs", "--no-report").stdout


def test_past_the_scenarios_that_open_each_pick_has_its_launcher_and_the_advice_states_its_limits(sheet, monkeypatch):
    monkeypatch.setattr("gauge_batch.planner.plan.OPENED_SCENARIOS", 1)
    monkeypatch.setattr("gauge_batch.report.workbook.results.EXPLAINED_SCENARIOS", 1)
    run("plan", sheet(CHAT | {"id": "a"}, CHAT | {"id": "b"}))
    (path,) = Path("reports").glob("*.xlsx")
    assert all("vllm serve" in row["Launcher settings"] for row in table(path, "Picks"))
    said = [cell for (cell,) in openpyxl.load_workbook(path)["Summary"].iter_rows(max_col=1, values_only=True)]
    assert "Why not has the other GPUs of the first 1 of 2 jobs." in said
