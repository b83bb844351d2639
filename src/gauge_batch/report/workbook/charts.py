"""The native charts: the ladder, and rent against purchase."""

from typing import Any

import polars as pl

from gauge_batch.planner.plan import Plan
from gauge_batch.report.workbook.book import NAVY, Field, Stack
from gauge_batch.schema.expressions import c

CHART_ROWS = 17
_GRID = {"visible": True, "line": {"color": "#D9DEE4"}}


def _chart(stack: Stack, kind: str, title: str, width: int = 700) -> Any:
    made = stack.book.book.add_chart({"type": kind})
    made.set_title({"name": title, "name_font": {"size": 12}})
    made.set_size({"width": width, "height": 19 * CHART_ROWS})
    stack.sheet.insert_chart(stack.row, 0, made, {"object_position": 2, "y_offset": 8})
    stack.row += CHART_ROWS + 1
    return made


def ladder(stack: Stack, cells: dict[str, str]) -> None:
    bars = _chart(stack, "column", "Scenarios that each rung runs, from the cheapest", width=1100)
    series = {"categories": f"={cells['configuration']}", "values": f"={cells['scenarios']}"}
    bars.add_series(series | {"name": "Scenarios", "fill": {"color": NAVY}, "data_labels": {"value": True}, "gap": 60})
    bars.set_legend({"none": True})
    bars.set_y_axis({"num_format": "#,##0", "major_gridlines": _GRID})


def rent_or_buy(stack: Stack, plan: Plan) -> None:
    total = plan.order.total
    if not total["order_usd"] or not total["rent_usd_per_year"] or total["running_usd_per_year"] is None:
        return
    steps = pl.DataFrame({"share": [n / 5 for n in range(6)]}).with_columns(year=c.share * plan.settings.life_years)
    spent = steps.with_columns(
        rented=c.year * total["rent_usd_per_year"],
        bought=total["order_usd"] + c.year * total["running_usd_per_year"],
    )
    cells = stack.table("Spent so far", spent, [
        Field("Share of life", "share", "percent"), Field("Year", "year", "one", "={share}*life_years"),
        Field("Rent (USD)", "rented", "whole", "={year}*total_rent_usd_per_year"),
        Field("Buy (USD)", "bought", "whole", "=total_order_usd+{year}*total_running_usd_per_year"),
    ])  # fmt: skip
    lines = _chart(stack, "line", "Cumulative rent against purchase")
    for name, key, line in (
        ("Rent", "rented", {"color": "#B96A00", "dash_type": "dash"}),
        ("Buy", "bought", {"color": NAVY}),
    ):
        lines.add_series({"name": name, "categories": f"={cells['year']}", "values": f"={cells[key]}", "line": line})
    lines.set_legend({"position": "bottom"})
    lines.set_x_axis({"name": "Years", "position_axis": "on_tick"})
    lines.set_y_axis({"name": "USD spent so far", "num_format": "#,##0", "major_gridlines": _GRID})
