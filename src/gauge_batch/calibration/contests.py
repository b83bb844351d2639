"""Errors with each study counting equally: of single runs, and of the ratio of two that did the same work."""

import math

import polars as pl

from gauge_batch.schema.expressions import c

CLEAR_LEAD = 1.1  # a smaller measured lead is a tie, and has no wrong winner
_CONTEST = ["mode", "family", "contest", "metric"]


def pairs(runs: pl.DataFrame) -> pl.DataFrame:
    """For runs with a `value`, a relative `error` and a `rival_band`. `miss` is the size of the ratio's logarithm."""
    rows = runs.drop_nulls("contest").select(*_CONTEST, "value", "error", "rival_band").with_row_index("run")
    both = rows.join(rows, on=_CONTEST, suffix="_b").filter(c.run < c.run_b)
    lead, off = (c.value / c.value_b).log(), c.error.log1p() - c.error_b.log1p()
    return both.select(
        *_CONTEST,
        miss=off.abs(),
        error=off.abs().exp() - 1,
        band=(c.rival_band**2 + c.rival_band_b**2).sqrt(),
        wrong_winner=pl.when(lead.abs() > math.log(CLEAR_LEAD)).then((lead + off) * lead < 0),
    )


def _weight(value: pl.Expr) -> pl.Expr:
    return value.is_not_null() / value.count().over("family").clip(1)


def quantile(rows: pl.DataFrame, value: pl.Expr, share: float) -> float:
    """What this share of the rows stays within, where each family weighs the same."""
    weighed = rows.select(value=value, weight=_weight(value)).drop_nulls().sort("value")
    return float(weighed.filter(c.weight.cum_sum() >= share * c.weight.sum() - 1e-9)["value"][0])


def mean(rows: pl.DataFrame, value: pl.Expr) -> float:
    weighed = rows.select(value=value, weight=_weight(value))
    return float(weighed.select((c.value * c.weight).sum() / c.weight.sum()).item())
