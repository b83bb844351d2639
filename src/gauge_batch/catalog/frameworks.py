"""Frameworks, number formats, optimizers and the fitted constants, as tables to join."""

from functools import cache

import polars as pl

from gauge_batch.catalog import data_bytes, data_toml
from gauge_batch.schema.scenario import SCENARIO_COLUMNS


def floats(frame: pl.DataFrame) -> pl.DataFrame:
    """Formulas work in floating point, where nothing can wrap around."""
    return frame.with_columns(pl.selectors.integer().cast(pl.Float64))


def constants_of(owner: str, name: str) -> dict[str, float]:
    """The fitted constants of one framework or GPU generation."""
    return {
        constant: entry.get("own", {}).get(name, entry["value"])
        for constant, entry in data_toml("constants.toml")["constants"].items()
        if entry["belongs_to"] == owner
    }


@cache
def frameworks() -> pl.DataFrame:
    """One row for each mode and framework. One that lacks the mode is `launches = false`."""
    rows = []
    for mode, entries in data_toml("frameworks.toml").items():
        first = next(iter(entries.values()))
        for name in SCENARIO_COLUMNS["framework"].choices:
            row = {"mode": mode, "framework": name, "launches": name in entries}
            rows.append(row | first | entries.get(name, {}) | constants_of(f"{mode} framework", name))
    return floats(pl.DataFrame(rows, infer_schema_length=None))


@cache
def formats() -> pl.DataFrame:
    return floats(pl.read_csv(data_bytes("formats.csv")))


@cache
def optimizers() -> pl.DataFrame:
    return floats(pl.read_csv(data_bytes("optimizers.csv")))
