"""Scores the estimator on measured runs."""

import polars as pl

from gauge_batch.catalog.inputs import Inputs
from gauge_batch.schema.expressions import c
from gauge_batch.schema.frames import METRICS
from gauge_batch.schema.problems import InputError
from gauge_batch.schema.source import OWN
from gauge_batch.workload.estimates import estimate


def score(runs: Inputs, by: str | None = None) -> pl.DataFrame:
    """Errors are relative to the measurement. A run that gets no answer counts as 100% off."""
    source, given = runs.source, runs.scenarios
    if by and by not in source.columns and OWN + by not in source.columns:
        raise InputError(f"{source.name}: has no column {by!r} to group by")
    figures = estimate(runs).select("verdict", *METRICS[1:], fits=c.verdict.is_in(["fits", "tight"]))
    estimated = pl.coalesce(pl.when(given["metric"] == name).then(c(name).cast(pl.Float64)) for name in METRICS)
    error = (
        pl.when(c.metric == "fits")
        .then(c.estimate - c.value)
        .when(c.value > 0)
        .then(c.estimate / c.value - 1)
        .otherwise(c.estimate.sign())
    )
    groups = source.rows.select(
        "job", group=pl.lit(None, pl.String) if by is None else c(by if by in source.columns else OWN + by)
    ).collect()
    return (
        given.select("job", "id", "metric", "value", "tolerance")
        .hstack(figures.select("verdict", estimate=estimated))
        .join(groups, on="job", maintain_order="left")
        .with_columns(error=error.fill_null(1.0))
        .select(
            "id",
            "group",
            "metric",
            "value",
            "estimate",
            "error",
            "verdict",
            within_tolerance=c.error.abs() <= c.tolerance,
        )
    )


def summary(rows: pl.DataFrame) -> pl.DataFrame:
    def within(share: float) -> pl.Expr:
        return c.error.abs().sort().get((pl.len() * share).floor().cast(pl.Int64).clip(upper_bound=pl.len() - 1))

    ran = c.value == 1
    return rows.group_by("metric", "group").agg(
        runs=pl.len(), answered=c.estimate.count(), median=within(0.5), p90=within(0.9), bias=c.error.median(),
        false_fits=(c.verdict.fill_null("fits") == "fits").filter(~ran).mean(),
        false_no=(c.estimate.fill_null(0) == 0).filter(ran).mean(), tight=(c.verdict == "tight").mean(),
    ).sort("metric", "group")  # fmt: skip
