import openpyxl
from conftest import DATA, rows_of, run


def test_a_format_1_plan_still_opens_and_a_later_format_is_refused():
    stored = DATA / "format-1.xlsx"
    rows = rows_of(run("plan", stored, "--format", "csv", "--no-report", "--top", 1))
    assert [(row["id"], row["model"]) for row in rows][-1] == ("own-model", "models/own/config.json")
    assert "No change" in run("diff", stored, stored).stdout
    book = openpyxl.load_workbook(stored)
    book["Assumptions"]["B2"] = 99
    book.save("later.xlsx")
    assert "format 99" in run("plan", "later.xlsx").stderr
