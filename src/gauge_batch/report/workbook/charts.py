"""The native charts: the ladder, and the fleet over time."""

from typing import Any

from gauge_batch.report.workbook.book import NAVY, Stack

CHART_ROWS = 17
_GRID = {"visible": True, "line": {"color": "#D9DEE4"}}


def _chart(stack: Stack, kind: str, title: str, width: int = 900, **more: str) -> Any:
    made = stack.book.book.add_chart({"type": kind, **more})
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


def over_time(stack: Stack, months: dict[str, str]) -> None:
    def series(name: str, key: str, **style: object) -> dict[str, object]:
        return {"name": name, "categories": f"={months['month']}", "values": f"={months[key]}", **style}

    gpus, need = (
        _chart(stack, "column", "GPUs needed and held", subtype="stacked"),
        stack.book.book.add_chart({"type": "line"}),
    )
    gpus.add_series(series("Held", "held", fill={"color": "#8FB2D9"}, gap=10))
    gpus.add_series(series("Rented at the peak", "rented", fill={"color": "#F7DFAE"}))
    need.add_series(series("Needed", "needed", line={"color": NAVY}))
    gpus.combine(need)
    gpus.set_legend({"position": "bottom"})
    cost = _chart(stack, "line", "Cost so far, as a present value (USD)")
    cost.add_series(series("This fleet", "spent_usd", line={"color": NAVY}))
    cost.set_legend({"none": True})
    for chart in (gpus, cost):
        chart.set_x_axis({"name": "Month"})
        chart.set_y_axis({"num_format": "#,##0", "major_gridlines": _GRID, "min": 0})
