"""Frameworks, number formats and optimizers, as tables to join."""

from functools import cache

import polars as pl

from gauge_batch.catalog import data_bytes, data_toml
from gauge_batch.schema.scenario import SCENARIO_COLUMNS, Row


def floats(frame: pl.DataFrame) -> pl.DataFrame:
    """Formulas work in floating point, where nothing can wrap around."""
    return frame.with_columns(pl.selectors.integer().cast(pl.Float64))


@cache
def frameworks() -> pl.DataFrame:
    """One row for each mode and framework. One that lacks the mode is `launches = false`."""
    rows = []
    for mode, entries in data_toml("frameworks.toml").items():
        first = next(iter(entries.values()))
        for name in SCENARIO_COLUMNS["framework"].choices:
            row = {"mode": mode, "framework": name, "launches": name in entries}
            rows.append(row | first | entries.get(name, {}))
    return floats(pl.DataFrame(rows, infer_schema_length=None))


def is_training() -> pl.Expr:
    """Of a row as it was typed: by its `mode`, or else by a cell that only training has a use for."""
    never_serves = frameworks().filter(mode="inference", launches=False)["framework"].to_list()
    hints = Row.objective.is_not_null() | Row.global_batch_size.is_not_null() | Row.framework.is_in(never_serves)
    signs = (Row.optimizer != "none").fill_null(hints) | Row.method.is_not_null() | Row.train_tokens.is_not_null()
    return pl.coalesce(Row.mode == "training", signs, False)


@cache
def formats() -> pl.DataFrame:
    return floats(pl.read_csv(data_bytes("formats.csv")))


@cache
def optimizers() -> pl.DataFrame:
    return floats(pl.read_csv(data_bytes("optimizers.csv")))
