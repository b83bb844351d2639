"""The workbook: what finance would have built."""

from typing import BinaryIO

from gauge_batch.planner.plan import FEATURED_SCENARIOS, Plan
from gauge_batch.report.workbook import charts, inputs, money, results, summary
from gauge_batch.report.workbook.book import Book
from gauge_batch.schema.source import INPUTS_SHEET, PICKS_SHEET

TABS = ("Summary", INPUTS_SHEET, "Costs", "Order by GPU", "Charts", PICKS_SHEET)  # the first ones, in order


def write(plan: Plan, file: BinaryIO) -> None:
    book = Book(file, f"GPU plan: {plan.source.name}")
    for name in TABS:
        book.sheet(name)
    inputs.write_inputs(book, plan)
    costs = money.write_costs(book, plan)
    money.write_power(book, plan, costs)
    results.write_picks(book, plan)
    left_out = results.write_ranking(book, plan)
    limits = [left_out] if left_out else []
    charts.write_charts(book, plan, *results.write_memory(book, plan))
    results.write_advice(book, plan)
    results.write_portfolio(book, plan)
    inputs.write_source(book, plan)
    results.write_understood(book, plan)
    results.write_assumptions(book, plan)
    count = plan.picks.height
    for sheet, most in (("Why not", FEATURED_SCENARIOS), ("Memory", results.MEMORY_ROWS)):
        if count > most:
            limits.append(f"{sheet} covers at most {most:,} of the {count:,} scenarios, counted ones first.")
    summary.write_summary(book, plan, costs, limits + plan.cautions)
    book.close()
