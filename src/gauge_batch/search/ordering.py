"""Options from the best to the worst within each `tier`.

This runs on every candidate, so few columns are sorted, and running totals stand in for groups.
"""

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.outputs import TIGHT

_COUNTS = 2**32  # more than any count, so that a tier and a count make one sorted number
POSITION = pl.int_range(pl.len(), dtype=pl.UInt32)
OPENS_TIER = c.tier.ne_missing(c.tier.shift())
OPENS_LEVEL = c.level.ne_missing(c.level.shift())


def tier(is_tight: pl.Expr = c.verdict_code == TIGHT) -> pl.Expr:
    """Numbers each `pair` and verdict that runs."""
    return c.pair * 2 + is_tight.cast(pl.UInt32)


def counted(group: pl.Expr, count: pl.Expr) -> pl.Expr:
    """One number that sorts by both."""
    return group.cast(pl.Int64) * _COUNTS + count.clip(upper_bound=_COUNTS - 1).cast(pl.Int64)


def at_last(starts: pl.Expr, value: pl.Expr) -> pl.Expr:
    return when(starts, value, None).forward_fill()


def best_first(options: pl.LazyFrame, measure: pl.Expr, *keep: str) -> pl.LazyFrame:
    """Ties in `measure` share a `level`. An option `is_lean` if all at better levels take more `total_gpus`."""
    ordered = options.select("tier", "total_gpus", *keep, measure=measure).sort("tier", "measure")
    levelled = ordered.with_columns(
        level=(OPENS_TIER | c.measure.ne_missing(c.measure.shift())).cum_sum(),
        count=counted(-c.tier.cast(pl.Int64), c.total_gpus),
    )
    is_lean = c.count < at_last(OPENS_LEVEL, c.count.cum_min().shift(fill_value=_COUNTS))
    return levelled.with_columns(is_lean=is_lean).drop("count")


def without_idle_gpus(passing: pl.LazyFrame, measure: pl.Expr, *keep: str) -> pl.LazyFrame:
    """With no demand, drop larger counts that are cheaper than the smallest near-best one by a hair."""
    ordered = best_first(passing.with_columns(tier=tier()), measure, "near_enough", *keep)
    is_near = c.is_lean & (c.measure <= at_last(OPENS_TIER, c.measure) * c.near_enough)
    return ordered.with_columns(near=when(is_near, c.level, 0)).filter(c.level >= c.near.max().over("tier"))
