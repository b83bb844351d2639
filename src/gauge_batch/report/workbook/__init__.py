"""The workbook: what finance would have built."""

from typing import BinaryIO

from gauge_batch.planner.plan import Plan
from gauge_batch.report.labels import Namer
from gauge_batch.report.notices import remarks
from gauge_batch.report.ownership import TITLE
from gauge_batch.report.words import reading
from gauge_batch.report.workbook import cash_flow, inputs, money, results, summary
from gauge_batch.report.workbook.book import Book, Field
from gauge_batch.schema.source import FLEET_SHEET, MEASURED_SHEET, MODELS_SHEET, UNDERSTOOD_SHEET

MOST_SHOWN = 10
_FOR_PROGRAMS = (UNDERSTOOD_SHEET, MODELS_SHEET, FLEET_SHEET, "Costs")
_FIRST_HIDDEN = {
    "Ranking": "each scenario's other options",
    "GPUs": "your own figures for them",
    MEASURED_SHEET: "your runs",
}


def write(plan: Plan, file: BinaryIO) -> None:
    with reading(plan.settings):
        _write(plan, file)


def _write(plan: Plan, file: BinaryIO) -> None:
    """Only the sheets that this plan needs, in the order in which they are written."""
    book, namer, limits = Book(file, f"{TITLE} {plan.source.name}"), Namer(plan), []
    book.sheet("Summary")
    if plan.source.errors:
        results.write_problems(book, plan)
    if plan.grid.is_asked and plan.grid.configurations.height:
        results.write_grid(book, plan, namer)
        if (size := len(plan.grid.members)) > results.GRID_ROWS:
            limits.append(
                f"Grid has the first {results.GRID_ROWS:,} of {size:,} scenarios; the ladder counts them all."
            )
    fleet = plan.fleet if plan.fleet and plan.fleet.lines.height else None
    if fleet:
        book.sheet(cash_flow.SHEET)
    inputs.write_inputs(book, plan)
    if plan.source.offer_rows is not None:
        inputs.write_offers(book, plan.source.offer_rows)
    if fleet:
        cash_flow.write_cash_flow(book, fleet)
    results.write_picks(book, plan, namer)
    limits += filter(None, [results.write_ranking(book, plan, namer)])
    results.write_advice(book, plan, namer)
    limits += results.advice_limits(plan)
    inputs.write_source(book, plan)
    results.write_assumptions(book, plan)
    results.write_understood(book, plan)
    if plan.fleet:
        table = plan.fleet_table()
        book.listing(FLEET_SHEET, table, [Field(name, name) for name in table.columns], printed_rows=0)
    if plan.order.lines.height:
        money.write_costs(book, plan)
    shown = [sheet for sheet in book.book.worksheets() if sheet.name not in _FOR_PROGRAMS]
    present = [pair for pair in _FIRST_HIDDEN.items() if book.book.get_worksheet_by_name(pair[0])]
    for name, holds in present[: max(len(shown) - MOST_SHOWN, 0)]:
        shown.remove(book.sheet(name))
        limits.append(f"{name}, with {holds}, is a hidden sheet.")
    for sheet in book.book.worksheets():
        if sheet not in shown:
            sheet.hide()
    limits += remarks(plan)
    summary.write_summary(book, plan, namer, limits + plan.cautions)
    book.close()
