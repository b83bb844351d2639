"""Every form of a file gives the result of the clean one, or a message with its cause."""

import datetime
import itertools
import zipfile

import openpyxl
import pytest
from conftest import rows_of, run

from gauge_batch.schema.problems import InputError, Limits
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.sheets.files import open_content
from gauge_batch.store.written_plan import load

ROWS = [
    ["id", "model", "batch_size", "sequence_length", "gpu_memory_utilization"],
    ["café", "llama-3.1-8b", 8, 4096, 0.9],
    ["b", "llama-3.1-8b", 2, 16384, 0.85],
]
CLEAN = "".join(",".join(map(str, row)) + "\n" for row in ROWS)


def estimated(path, *options):
    return run("estimate", path, "--format", "csv", *options)


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN, encoding="utf-8")
    result = estimated("clean.csv")
    assert [(row["id"], row["batch_size"]) for row in rows_of(result)] == [("café", 8), ("b", 2)]
    return result.stdout


def workbook(change=None, name="book.xlsx", rows=ROWS):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if change:
        change(book, book.active)
    book.save(name)
    return name


def rewrite(name, old, new):
    with zipfile.ZipFile(name) as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    assert old in parts["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile(name, "w") as archive:
        for part, content in parts.items():
            archive.writestr(part, content.replace(old, new))
    return name


TEXTS = {
    "tabs": CLEAN.replace(",", "\t").encode(),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("0.", "0,").replace("4096", "4.096").encode(),
    "sep line": ("sep=;\r\n" + CLEAN.replace(",", ";")).encode(),
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "trailing separators": CLEAN.replace("\n", ",,,\n").encode(),
    "comments and blanks": ('# the "Q3 plan\n\n' + CLEAN.replace("b,llama", ",,,,\n# x,gpt2,1\nb,llama")).encode(),
    "title and total": ("Review; draft\n" + CLEAN + "Total,,10,,\n").encode(),
    "quotes and padding": CLEAN.replace("4096", ' "4,096" ').replace(",8,", ", 8 ,").encode(),
    "people's headers": CLEAN.replace(
        CLEAN.split("\n")[0], "Scenario,Model Name, BATCH,Context Length (tokens),GPU memory utilization"
    ).encode(),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_forms(clean, tmp_path, form):
    (tmp_path / "form.csv").write_bytes(TEXTS[form])
    result = estimated("form.csv")
    assert (result.exit_code, result.stdout) == (0, clean)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_a_short_file_keeps_its_labels_in_any_encoding(encoding):
    labels = ["é", "8 × H100", "2€", "Größe", "µs", "½", "“quoted”", "naïve – test", "°", "Équipe"]
    for mark, label, rows in itertools.product(",;\t", labels, (1, 2, 40)):
        text = f"model{mark}group\r\n" + f"gpt2{mark}{label}\r\n" * rows
        grid = open_content(text.encode(encoding), "a.csv", SCENARIO_COLUMNS, Limits())
        assert grid.cells["1"].to_list() == ["group", *[label] * rows]


def title_and_margin(book, sheet):
    sheet.insert_rows(1, 3)
    sheet.insert_cols(1, 2)
    sheet["C1"] = "Model review"
    sheet.merge_cells("C1:G1")


def later_tab(book, sheet):
    book.create_sheet("Read me", 0)["A1"] = "Notes"


def merged(book, sheet):
    sheet.merge_cells("B2:B3")


def typed_oddly(book, sheet):
    sheet["C2"], sheet["C3"], sheet["D2"] = "8", "2.0", 4096.0
    sheet["E2"].number_format = "0%"


def totals(book, sheet):
    sheet.append(["Total", None, "=SUM(C2:C3)"])


def merged_to_the_last_row(book, sheet):
    sheet["B3"] = None
    sheet.merged_cells.add("B2:B1048576")


def long_used_range(book, sheet):
    sheet["XFD1048576"].number_format = "0"


@pytest.mark.parametrize(
    "change", [title_and_margin, later_tab, merged, merged_to_the_last_row, typed_oddly, totals, long_used_range]
)
def test_workbook_forms(clean, change):
    result = estimated(workbook(change, "book.xlsm"))
    assert (result.exit_code, result.stdout) == (0, clean)


def test_a_formula_gives_its_stored_value(clean):
    name = workbook(lambda book, sheet: sheet.cell(2, 3, "=2*4"))
    missing = estimated(name)
    assert missing.exit_code == 1 and "Sheet!C2" in missing.stderr and "no stored value" in missing.stderr
    with zipfile.ZipFile(name) as archive:
        empty = b"<v />" if b"<v />" in archive.read("xl/worksheets/sheet1.xml") else b"<v></v>"
    assert estimated(rewrite(name, empty, b"<v>8</v>")).stdout == clean


def test_hidden_rows_are_planned_and_mentioned(clean):
    result = estimated(workbook(lambda book, sheet: setattr(sheet.row_dimensions[3], "hidden", True)))
    assert result.stdout == clean and "row 3: is hidden" in result.stderr


@pytest.mark.parametrize(
    ("value", "told"),
    [
        (datetime.date(2026, 1, 4), "turned into a date"),
        ("#DIV/0!", "error value"),
        ("#N/A", "error value"),
        (1.024, "whole number"),
    ],
)
def test_a_spoilt_cell_is_named_and_the_other_rows_go_on(value, told):
    result = estimated(workbook(lambda book, sheet: sheet.cell(2, 3, value)))
    assert result.exit_code == 1 and "Sheet!C2" in result.stderr and told in result.stderr
    assert [row["id"] for row in rows_of(result)] == ["b"]


def test_sheet_chooses_and_a_second_candidate_is_mentioned():
    def second(book, sheet):
        other = book.create_sheet("Q4")
        other["A1"], other["A2"] = "model", "gpt2"

    name = workbook(second)
    assert "--sheet chooses another (Q4)" in estimated(name).stderr
    assert rows_of(estimated(name, "--sheet", "q4"))[0]["model"] == "openai-community/gpt2"
    assert estimated(name, "--sheet", "Q5").exit_code == 2


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("a.xls", b"\xd0\xcf\x11\xe0" + bytes(600), "save it as .xlsx"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + bytes(600), "encrypted"),
        ("a.xlsx", b"PK\x03\x04 cut short", "not a readable workbook"),
        ("a.csv", b"", "is empty"),
        ("a.csv", b"\x89PNG\x00\x01\x02" * 9, "neither text nor a workbook"),
        ("a.csv", b"a,b\n1,2", "no column named model"),
        ("a.csv", b"model\n", "no scenarios"),
        ("a.csv", b'model\n"gpt2\ngpt2\n', "quote is not closed"),
        ("a.csv", b"model,batch_sise\ngpt2,1", "Did you mean batch_size"),
        ("a.csv", b"modle,batch\ngpt2,1", "Did you mean model"),
        ("a.csv", b"model,dtype,precision\ngpt2,,", "both mean precision"),
        ("a.csv", b"model,Batch (tokens)\ngpt2,512", "not in a unit or sense"),
    ],
)
def test_an_unusable_file_exits_2_with_its_cause(tmp_path, name, content, told):
    (tmp_path / name).write_bytes(content)
    result = estimated(name)
    assert (result.exit_code, result.stdout) == (2, "") and told in result.stderr


def test_an_ods_file_is_told_how_to_save():
    with zipfile.ZipFile("a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
    assert "save it as .xlsx" in estimated("a.ods").stderr


def test_own_columns_are_mentioned_once_and_are_no_misspellings(sheet):
    result = estimated(sheet("model,owner,note,code,node,cost,row", "gpt2,a,b,c,d,e,f", "gpt2,,,,,,"))
    assert result.exit_code == 0 and result.stderr.count("owner, note, code, node, cost, row") == 1


def test_an_unquoted_list_is_not_cut_short(sheet):
    result = estimated(sheet("model,batch_size", "gpt2,1,4,16", "gpt2,2"))
    assert result.exit_code == 1 and "row 2" in result.stderr and len(rows_of(result)) == 1


@pytest.mark.parametrize(
    ("limit", "told"),
    [
        ({"file_bytes": 100}, "larger than the limit"),
        ({"unpacked_bytes": 1000}, "unpacks to more than the limit"),
        ({"rows": 1}, "limit of 1 row"),
        ({"columns": 3}, "limit of 3 columns"),
        ({"scenarios": 1}, "limit of 1 scenario"),
    ],
)
def test_limits_are_named(limit, told):
    with pytest.raises(InputError, match=told):
        load(workbook(), limits=Limits(**limit))


@pytest.mark.parametrize(
    "text",
    [
        "setting,value\nRack kW,20 kW\nutilization,60%\n",
        "rack_kw;20\nutilisation;0,6\n",
        "rack_kw,utilisation\n20,0.6\n",
    ],
)
def test_settings_files_in_any_of_their_forms(sheet, text):
    settings = load(sheet("model", "gpt2"), settings_file=sheet(text)).source.settings
    assert (settings.rack_kw, settings.utilisation) == (20, 0.6)


def test_a_misspelt_setting_stops_the_plan(sheet):
    result = run("plan", sheet("model", "gpt2"), "--settings", sheet("setting,value", "rack_kv,20"))
    assert result.exit_code == 2 and "A2" in result.stderr and "rack_kw" in result.stderr


def test_a_catalogue_is_read_as_leniently_as_a_sheet(sheet):
    catalog = sheet("Quotes, December", "GPU Type;Price per hour;Purchase (USD)", "nvidia h100;$2,50;30.000")
    row = next(row for row in rows_of(run("gpus", "--catalog", catalog, "--format", "csv")) if row["user_facts"])
    assert (row["gpu"], row["usd_per_hour"], row["purchase_usd"]) == ("h100-sxm-80gb", 2.5, 30_000)
