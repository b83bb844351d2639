"""The workbook: what finance would have built."""

from typing import BinaryIO

from gauge_batch.planner.plan import Plan
from gauge_batch.report.labels import Namer
from gauge_batch.report.notices import notes
from gauge_batch.report.words import count
from gauge_batch.report.workbook import inputs, money, results, summary
from gauge_batch.report.workbook.book import Book
from gauge_batch.schema.source import MODELS_SHEET, UNDERSTOOD_SHEET

MOST_SHOWN = 10
NOTES_SHOWN = 5
_FOR_PROGRAMS = (UNDERSTOOD_SHEET, MODELS_SHEET)
_FIRST_HIDDEN = {"Ranking": "each scenario's other options", "GPUs": "your own figures for them"}


def write(plan: Plan, file: BinaryIO) -> None:
    """Only the sheets that this plan needs, in the order in which they are written."""
    book, namer, limits = Book(file, f"GPU plan: {plan.source.name}"), Namer(plan), []
    book.sheet("Summary")
    if plan.source.errors:
        results.write_problems(book, plan)
    if plan.grid.is_asked and plan.grid.configurations.height:
        results.write_grid(book, plan, namer)
        if (size := len(plan.grid.members)) > results.GRID_ROWS:
            limits.append(
                f"Grid has the first {results.GRID_ROWS:,} of {size:,} scenarios; the ladder counts them all."
            )
    inputs.write_inputs(book, plan)
    costs = money.write_costs(book, plan) if plan.order.lines.height else {}
    results.write_picks(book, plan, namer)
    limits += filter(None, [results.write_ranking(book, plan, namer)])
    results.write_advice(book, plan, namer)
    inputs.write_source(book, plan)
    results.write_assumptions(book, plan)
    results.write_understood(book, plan)
    shown = [sheet for sheet in book.book.worksheets() if sheet.name not in _FOR_PROGRAMS]
    for name, holds in list(_FIRST_HIDDEN.items())[: max(len(shown) - MOST_SHOWN, 0)]:
        shown.remove(book.sheet(name))
        limits.append(f"{name}, with {holds}, is a hidden sheet.")
    for sheet in book.book.worksheets():
        if sheet not in shown:
            sheet.hide()
    limits += [f"In {count(many, 'scenario')}, {note}." for note, _, _, many in notes(plan.scenarios, NOTES_SHOWN)]
    summary.write_summary(book, plan, namer, costs, limits + plan.cautions)
    book.close()
