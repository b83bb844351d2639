"""Scores the estimator on measured runs."""

from dataclasses import dataclass

import polars as pl

from gauge_batch.jobs import run_estimate
from gauge_batch.report import words
from gauge_batch.report.tables import plain
from gauge_batch.schema.column import nearest, squash
from gauge_batch.schema.outputs import FIGURES
from gauge_batch.schema.problems import InputError, Problem
from gauge_batch.schema.source import OWN
from gauge_batch.sheets.load import Loaded

METRICS = ("fits", *(name for name in FIGURES if name not in ("verdict", "bound")))
c = pl.col


@dataclass(frozen=True)
class Scores:
    rows: pl.DataFrame  # id, group, metric, value, estimate, error, verdict, within_tolerance
    problems: list[Problem]


def score(loaded: Loaded, by: str | None = None) -> Scores:
    """Errors are relative to the measurement. A run that gets no answer counts as 100% off."""
    table = loaded.table
    if missing := [name for name in ("metric", "value") if name not in table.positions]:
        raise InputError(f"{loaded.source.name}: has no {' or '.join(missing)} column")
    if by and by not in table.positions and OWN + by not in table.positions:
        raise InputError(f"{loaded.source.name}: has no column {by!r} to group by")
    known, before = {squash(name): name for name in METRICS}, len(table.problems)
    given = loaded.scenarios.frame
    metrics = {text: known.get(squash(text)) for text in given["metric"].drop_nulls().unique(maintain_order=True)}
    for text in (text for text, name in metrics.items() if name is None):
        table.report(
            "error",
            given.filter(c.metric == text)["row"].to_list(),
            "metric",
            f"is not an output column. Did you mean {nearest(text, known, 0)}?",
            text,
        )
    given = given.with_columns(
        c.metric.replace_strict(metrics, default=None, return_dtype=pl.String), blank=c.metric.is_null()
    )
    for name, broken, message in (
        ("metric", c.blank, "is blank"),
        ("value", c.value.is_null(), "is blank"),
        ("value", (c.metric == "fits") & ~c.value.is_in([0.0, 1.0]), "must be 1 or 0 for fits"),
    ):
        table.report("error", given.filter(broken)["row"].to_list(), name, message)
        given = given.with_columns(metric=pl.when(~broken.fill_null(False)).then("metric"))
    if given.is_empty():
        raise InputError("\n".join(map(str, loaded.source.errors)))
    figures = run_estimate(loaded).select("verdict", *METRICS[1:], fits=c.verdict.is_in(["fits", "tight"]))
    estimate = pl.coalesce(pl.when(given["metric"] == name).then(c(name).cast(pl.Float64)) for name in METRICS)
    error = (
        pl.when(c.metric == "fits")
        .then(c.estimate - c.value)
        .when(c.value > 0)
        .then(c.estimate / c.value - 1)
        .otherwise(c.estimate.sign())
    )
    groups = loaded.source.rows.select(
        "job", group=pl.lit(None, pl.String) if by is None else c(by if by in table.positions else OWN + by)
    ).collect()
    rows = (
        given.select("job", "id", "metric", "value", "tolerance")
        .hstack(figures.select("verdict", estimate=estimate))
        .join(groups, on="job", maintain_order="left")
        .drop_nulls("metric")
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
    return Scores(rows, table.problems[before:])


def summary(rows: pl.DataFrame) -> pl.DataFrame:
    def within(share: float) -> pl.Expr:
        return c.error.abs().sort().get((pl.len() * share).floor().cast(pl.Int64).clip(upper_bound=pl.len() - 1))

    ran = c.value == 1
    return rows.group_by("metric", "group").agg(
        runs=pl.len(), answered=c.estimate.count(), median=within(0.5), p90=within(0.9), bias=c.error.median(),
        false_fits=(c.verdict.fill_null("fits") == "fits").filter(~ran).mean(),
        false_no=(c.estimate.fill_null(0) == 0).filter(ran).mean(), tight=(c.verdict == "tight").mean(),
    ).sort("metric", "group")  # fmt: skip


def describe(rows: pl.DataFrame, worst: int) -> str:
    def percent(value: float | None) -> str:
        return words.MISSING if value is None else f"{value:.1%}"

    parts, scored = [], summary(rows)
    figures = {
        False: {"Median": "median", "90th percentile": "p90", "Bias": "bias"},
        True: {"Failed, called fits": "false_fits", "Ran, called no": "false_no", "Called tight": "tight"},
    }
    for verdicts, columns in figures.items():
        lines = [
            (
                " ".join(filter(None, (row["metric"], row["group"]))),
                row["runs"],
                row["answered"],
                *(percent(row[key]) for key in columns.values()),
            )
            for row in scored.filter((c.metric == "fits") == verdicts).iter_rows(named=True)
        ]
        if lines:
            parts.append(plain(("Figure", "Runs", "Answered", *columns), lines, range(1, 6)))
    if limited := rows["within_tolerance"].count():
        outside = rows.filter(~c.within_tolerance)["id"].head(20).to_list()
        parts.append(
            f"{rows['within_tolerance'].sum()} of {limited} within their tolerance"
            + (f"; outside: {', '.join(outside)}" if outside else "")
        )
    if worst and (missed := rows.filter(c.error != 0)).height:
        misses = missed.sort(c.error.abs(), descending=True, maintain_order=True).head(worst).iter_rows(named=True)
        lines = [
            (
                row["id"],
                row["metric"],
                words.figure(row["value"], 4),
                words.figure(row["estimate"], 4),
                percent(row["error"]),
            )
            for row in misses
        ]
        parts.append(plain(("Largest misses", "Figure", "Measured", "Estimated", "Error"), lines, (2, 3, 4)))
    return "\n\n".join(parts)
