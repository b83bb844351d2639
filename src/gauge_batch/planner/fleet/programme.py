"""A mixed-integer programme stated as tables, and solved by HiGHS."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from gauge_batch.planner.fleet.solver import Solver, Vector
from gauge_batch.schema.expressions import Value, c

EXACT_GAP = 1e-5
MANY_WHOLE = 200  # variables, from which a hurried answer searches only among those that weigh much
OWNED_WEIGHT = 0.02  # so that owned GPUs come first whatever their power costs, but are not wasted

_TRAITS = ("usd", "owned_usd", "shortfall", "untidiness", "least", "most", "whole")


class Answer(NamedTuple):
    values: Vector
    usd: float  # of what is acquired
    gap: float  # the share by which a better answer might cost less

    def of(self, variables: pl.DataFrame) -> pl.DataFrame:
        """Those that are used, with their `value`. One that has no column is a constant 1."""
        value = pl.lit(pl.Series(self.values)).gather(c.column).fill_null(1.0).round(5)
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
        columns = pl.concat(self._columns)
        usd, owned_usd, shortfall, untidiness, least, most, _ = (np.array(columns[name]) for name in _TRAITS)
        solver = Solver(columns, pl.concat(pl.collect_all(self._terms, engine="in-memory")), gap > EXACT_GAP)
        cost = usd + OWNED_WEIGHT * owned_usd
        served = np.where(shortfall > 0, 0, most)
        is_large = gap > EXACT_GAP and columns["whole"].sum() > MANY_WHOLE

        def cheapest(most: Vector, start: Vector | None = None) -> Vector | None:
            found = solver.lumps_first(cost, least, most, gap) if is_large else None
            if found is None and rounded and start is None:
                found = solver.near_fractions(cost, least, most, gap)
            return solver.minimum(cost, least, most, gap, start) if found is None else found

        if (values := cheapest(served)) is None:
            start = solver.minimum(shortfall, least, most, 0)
            assert start is not None, "leaving every job out is always possible"
            solver.limit(shortfall, shortfall @ start + 0.5)
            values = cheapest(most, start)
        assert values is not None
        reached = solver.gap
        if tidy:
            free = (untidiness > 0) & (usd == 0)
            tidier = solver.minimum(
                untidiness, np.where(free, least, values), np.where(free, most, values), 1e-6, values
            )
            values = values if tidier is None else tidier
        return Answer(values, float(usd @ values), reached)
