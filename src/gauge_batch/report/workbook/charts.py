"""The native charts: rent against purchase, and memory by part."""

from typing import Any

import polars as pl

from gauge_batch.planner.plan import Plan
from gauge_batch.report.workbook.book import NAVY, Book, Field
from gauge_batch.schema.expressions import c

CHARTED_JOBS = 20


def write_charts(book: Book, plan: Plan, memory: dict[str, str], memory_rows: int) -> None:
    sheet, total, years = book.sheet("Charts"), plan.order.total, plan.settings.life_years

    def chart(kind: dict[str, str], title: str, cell: str, height: int = 340) -> Any:
        made = book.book.add_chart(kind)
        made.set_title({"name": title, "name_font": {"size": 12}})
        made.set_legend({"position": "bottom"})
        made.set_size({"width": 700, "height": height})
        sheet.insert_chart(cell, made)
        return made

    grid = {"visible": True, "line": {"color": "#D9DEE4"}}
    if total["order_usd"] and total["rent_usd_per_year"] and total["running_usd_per_year"] is not None:
        steps = pl.DataFrame({"share": [n / 5 for n in range(6)]}).with_columns(year=c.share * years)
        spent = steps.with_columns(
            rented=c.year * total["rent_usd_per_year"],
            bought=total["order_usd"] + c.year * total["running_usd_per_year"],
        )
        cells = book.table("Charts", spent, [
            Field("Share of life", "share", "percent"), Field("Year", "year", "one", "={share}*life_years"),
            Field("Rent (USD)", "rented", "whole", "={year}*total_rent_usd_per_year"),
            Field("Buy (USD)", "bought", "whole", "=total_order_usd+{year}*total_running_usd_per_year"),
        ])  # fmt: skip
        lines = chart({"type": "line"}, "Cumulative rent against purchase", "F2")
        for name, key, line in (
            ("Rent", "rented", {"color": "#B96A00", "dash_type": "dash"}),
            ("Buy", "bought", {"color": NAVY}),
        ):
            lines.add_series(
                {"name": name, "categories": f"={cells['year']}", "values": f"={cells[key]}", "line": line}
            )
        lines.set_x_axis({"name": "Years", "position_axis": "on_tick"})
        lines.set_y_axis({"name": "USD spent so far", "num_format": "#,##0", "major_gridlines": grid})

    def first(key: str) -> str:
        return f"={memory[key].rpartition('$')[0]}${1 + min(memory_rows, CHARTED_JOBS)}"

    bars = chart(
        {"type": "bar", "subtype": "stacked"},
        f"Memory for each GPU at the peak, and room left ({plan.settings.units})",
        "F20",
        160 + 26 * min(memory_rows, CHARTED_JOBS),
    )
    parts = {
        "weights_bytes": ("Weights", NAVY),
        "optimizer_bytes": ("Optimizer", "#4B7FB3"),
        "peak_growing_bytes": ("Gradients or cache", "#3D9B8C"),
        "peak_activations_bytes": ("Activations", "#F0BC5E"),
        "other_bytes": ("Buffers", "#B9C0C8"),
        "room_bytes": ("Room left", "#FFFFFF"),
    }
    for key, (name, colour) in parts.items():
        bars.add_series(
            {
                "name": name,
                "categories": first("id"),
                "values": first(key),
                "fill": {"color": colour},
                "border": {"color": "#8D97A3"},
                "gap": 50,
            }
        )
    bars.set_y_axis({"reverse": True})
    bars.set_x_axis({"num_format": "#,##0", "major_gridlines": grid})
