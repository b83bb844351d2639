"""Rebuild the example workbooks from their CSV twins, and reports/sample from those: python tools/examples.py"""

import csv
from pathlib import Path

import openpyxl
from openpyxl.styles import Font

import gauge_batch

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
NAMES = ("grid", "scenarios", "serving-purchase", "fine-tuning-budget", "owned-cluster")


def build(name: str) -> Path:
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, suffix in (("Scenarios", ""), ("GPUs", ".gpus"), ("Offers", ".offers"), ("Settings", ".settings")):
        path = EXAMPLES / f"{name}{suffix}.csv"
        if path.exists():
            sheet = book.create_sheet(title)
            for row in csv.reader(path.read_text().splitlines()):
                sheet.append([float(cell) if cell.replace(".", "", 1).isdigit() else cell or None for cell in row])
            for column in sheet.columns:
                column[0].font = Font(bold=True)
                sheet.column_dimensions[column[0].column_letter].width = 3 + max(
                    len(str(cell.value or "")) for cell in column
                )
            sheet.freeze_panes = "B2"
    book.properties.creator = "gauge-batch"
    book.save(EXAMPLES / f"{name}.xlsx")
    return EXAMPLES / f"{name}.xlsx"


if __name__ == "__main__":
    for name in NAMES:
        print(*gauge_batch.plan(build(name)).write(ROOT / "reports/sample"))
