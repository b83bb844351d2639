"""A mixed-integer programme stated as tables, and solved by HiGHS."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from gauge_batch.schema.expressions import Value, c

EXACT_GAP = 1e-5
_TRAITS = ("usd", "owned_usd", "shortfall", "untidiness", "least", "most", "whole")


class Answer(NamedTuple):
    values: pl.Series
    usd: float  # of what is acquired
    gap: float  # the share by which a better answer might cost less

    def of(self, variables: pl.DataFrame) -> pl.DataFrame:
        """Those that are used, with their `value`. One that has no column is a constant 1."""
        value = pl.lit(self.values).gather(c.column).fill_null(1.0).round(5)
        return variables.with_columns(value=value).filter(c.value > 0).drop("column")


def times(variables: pl.DataFrame, factor: Value) -> pl.DataFrame:
    """Terms of a constraint."""
    return variables.with_columns(factor=factor)


def constant(rows: pl.DataFrame, amount: Value) -> pl.DataFrame:
    return rows.with_columns(factor=amount, column=pl.lit(None, pl.UInt32))


class Programme:
    def __init__(self) -> None:
        self._columns: list[pl.DataFrame] = []
        self._terms: list[pl.LazyFrame] = []
        self._width = 0

    def variables(self, keys: pl.DataFrame, order: Sequence[str], **traits: Value) -> pl.DataFrame:
        """One for each row, numbered as `column`.

        A `shortfall` is minimised before all else, and `untidiness` only among answers that acquire the same.
        """
        stated = dict.fromkeys(_TRAITS, 0.0) | {"most": math.inf} | traits
        numbered = keys.sort(order).with_row_index("column", self._width)
        self._columns.append(numbered.with_columns(**stated).select(c(_TRAITS).cast(pl.Float64)))
        self._width += keys.height
        return numbered

    def at_most_zero(self, by: Sequence[str], *terms: pl.DataFrame, exactly: bool = False) -> None:
        """For each value of `by`, of the sum of the terms' `factor` × `column`."""
        parts = [term.lazy().select(*by, c.column, c.factor.cast(pl.Float64)) for term in terms]
        rows = pl.concat(parts, how="vertical_relaxed").group_by(*by, "column").agg(c.factor.sum().round(9))
        number = pl.struct(by).rle_id() if by else pl.lit(0, pl.UInt32)
        self._terms.append(
            rows.sort(*by, "column").select(
                "column", "factor", exactly=exactly, row=number.cast(pl.Int64) + len(self._terms) * 2**32
            )
        )

    def solve(self, gap: float, tidy: bool, rounded: bool) -> Answer:
        """`rounded` first lets instances be fractions, and then looks for whole numbers only near those."""
        from gauge_batch.planner.fleet.solver import solved  # slow to import, and a grid needs no fleet

        terms = pl.concat(pl.collect_all(self._terms, engine="in-memory"))
        return Answer(*solved(pl.concat(self._columns), terms, gap, gap > EXACT_GAP, tidy, rounded))
