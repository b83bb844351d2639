"""Rows that sweep several columns, laid out as heat maps of the winner and its cost."""

from typing import Any

import polars as pl

from gauge_batch.report.charts import shades
from gauge_batch.report.words import work_unit

MAX_CELLS = 2400
MAX_COLUMNS = 16
SHADES = 5
_AXES = ("sequence_length", "batch_size", "precision", "optimizer")  # in the order that they are preferred
_CELL = (
    "scenario", "variant", "gpu", "gpus", "total_gpus", "layout", "verdict", "answered", "counted", "reason",
    "has_demand", "run_usd", "usd_per_hour", "usd_per_mtok",
)  # fmt: skip


def _values(variant: str) -> dict[str, str]:
    return {name: value for name, _, value in (pair.partition("=") for pair in variant.split(", "))}


def heat_maps(picks: pl.DataFrame) -> tuple[list[dict[str, Any]], int]:
    """The maps, and how many swept scenarios there was no room for."""
    swept = picks.filter(pl.col("variant").is_not_null(), pl.len().over("job") > 1)
    swept = swept.with_columns(shade=shades(pl.when("answered").then("cost"), SHADES).over("job"))
    maps, room = [], MAX_CELLS
    for job in swept.head(10 * MAX_CELLS).select("job", "id", "shade", *_CELL).partition_by("job", maintain_order=True):
        cells = [row | {"values": _values(row["variant"])} for row in job.iter_rows(named=True)]
        levels = {name: list(dict.fromkeys(cell["values"].get(name) for cell in cells)) for name in cells[0]["values"]}
        names = sorted(levels, key=lambda name: _AXES.index(name) if name in _AXES else len(_AXES))
        across = next((name for name in names if len(levels[name]) <= MAX_COLUMNS), "")
        down = next((name for name in names if name != across), "")
        facets: dict[str, dict[str, dict[str, Any]]] = {}
        for cell in cells:
            title = ", ".join(f"{name} {value}" for name, value in cell["values"].items() if name not in (across, down))
            facets.setdefault(title, {}).setdefault(cell["values"].get(down, ""), {})[
                cell["values"].get(across, "")
            ] = cell
        kept = {}
        for title, rows in facets.items():
            if (size := sum(map(len, rows.values()))) <= room:
                kept[title], room = rows, room - size
        if kept:
            maps.append(
                {
                    "id": cells[0]["id"],
                    "unit": next((work_unit(cell) for cell in cells if cell["answered"] and cell["usd_per_hour"]), ""),
                    "across": across,
                    "down": down,
                    "columns": levels.get(across, [""]),
                    "facets": kept,
                }
            )
    return maps, swept.height - (MAX_CELLS - room)
