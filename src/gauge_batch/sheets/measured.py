"""Measured runs: scenarios with a `metric` and its `value`."""

import re
from contextlib import suppress
from dataclasses import replace

import polars as pl

from gauge_batch.schema.column import Column, nearest, squash
from gauge_batch.schema.expressions import c
from gauge_batch.schema.frames import METRICS
from gauge_batch.schema.problems import CellError, InputError
from gauge_batch.schema.quantity import DECLARED
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.sheets.cells import parse_cell
from gauge_batch.sheets.grid import as_text
from gauge_batch.sheets.numbers import Style
from gauge_batch.sheets.table import Table

_KNOWN = {squash(name): name for name in METRICS}
_MEASURES = {"tokens/s a GPU": "tokens/s/gpu", "ratio": "fraction"}
_OUTCOMES = {"yes": 1, "true": 1, "no": 0, "false": 0, "oom": 0}
_OF_SPEED = ["tokens_per_s_per_gpu", "mfu", "step_time_ms", "tpot_ms", "ttft_ms"]
_OF_THE_DEVICE = ["peak_allocated_bytes", "peak_reserved_bytes", "device_used_bytes"]
_SOUNDS_MEASURED = re.compile(r"(?i)tok|ttft|tpot|itl|latenc|throughput|speed|mfu|time|mem|vram|oom|fits|[tqr]ps|/s")
_SLIP = 0.8  # likeness, from which a word is a metric misspelt
LEAST_DEVICE_BYTES = 1e6  # a smaller figure was read off in MiB or GiB


def is_metric_like(text: str | None) -> bool:
    """Whether it is meant for a figure of a run, rightly spelt or not."""
    return bool(text and (nearest(text, _KNOWN, _SLIP) or _SOUNDS_MEASURED.search(text)))


def _hint(text: str) -> str:
    if re.search(r"(?i)(?<![a-z])(p\d\d|median)", text):
        return "A percentile corrects nothing; give the mean, as ttft_ms or tpot_ms"
    near = nearest(text, _KNOWN, _SLIP)
    return f"Did you mean {near}?" if near else f"Those of speed are {', '.join(_OF_SPEED)}"


def _value_of(metric: str, column: Column) -> Column:
    if metric == "fits":
        return replace(column, named=_OUTCOMES)
    unit = DECLARED[metric][0].unit
    return replace(column, measure=_MEASURES.get(unit, unit))


def convert_values(table: Table) -> None:
    """A value with a unit goes into its metric's own. One that its metric cannot take is left to be refused."""
    if not {"metric", "value"} <= set(table.positions):
        return
    pairs = table.frame.select("metric", "value").drop_nulls().filter(c.value.str.contains(r"[a-df-zA-DF-Z%]")).unique()
    converted = []
    for metric, text in pairs.rows():
        if name := _KNOWN.get(squash(metric)):
            with suppress(CellError):
                figures = parse_cell(text, _value_of(name, table.columns["value"]), Style(table.decimal, "", False))
                converted += [(metric, text, as_text(figure)) for figure in figures]
    found = pl.DataFrame(converted, dict.fromkeys(("metric", "value", "converted"), pl.String), orient="row")
    rows = table.frame.join(found, on=["metric", "value"], how="left", maintain_order="left")
    table.frame = rows.with_columns(value=pl.coalesce("converted", "value")).drop("converted")


def measured_runs(table: Table, given: pl.DataFrame) -> pl.DataFrame:
    """The rows that have both, with each metric in its standard spelling."""
    if missing := [name for name in ("metric", "value") if name not in table.positions]:
        raise InputError(f"has no {' or '.join(missing)} column")
    metrics = {text: _KNOWN.get(squash(text)) for text in given["metric"].drop_nulls().unique(maintain_order=True)}
    for text in (text for text, name in metrics.items() if name is None):
        table.report(
            "error",
            given.filter(c.metric == text)["row"].to_list(),
            "metric",
            f"is not a figure of a run. {_hint(text)}",
            text,
        )
    given = given.with_columns(
        c.metric.replace_strict(metrics, default=None, return_dtype=pl.String), blank=c.metric.is_null()
    )
    is_typed_mean = c.metric.is_in(["ttft_ms", "tpot_ms"]) & c.result.is_null()
    has_percentile, has_limit = (pl.any_horizontal(c(x).is_not_null()) for x in ("^.*_percentile$", "^max_.*_ms$"))
    for name, broken, message in (
        ("metric", c.blank, "is blank"),
        ("value", c.value.is_null(), "is blank"),
        ("value", (c.metric == "fits") & ~c.value.is_in([0.0, 1.0]), "must be 1 or 0 for fits"),
        ("value", c.metric.is_in(_OF_SPEED) & (c.value == 0), "is 0; for a run that failed, give metric fits"),
        ("value", (c.metric == "mfu") & (c.value > 1), "is over 1; write a percentage with its %"),
        ("metric", is_typed_mean & has_percentile & ~has_limit, "is a mean, and the row names a percentile"),
        (
            "metric",
            is_typed_mean & c.requests_per_s.is_not_null() & c.batch_size.is_null(),
            "is for a batch_size that is always in flight; under requests_per_s, give loaded_tpot_ms",
        ),
        (
            "value",
            c.metric.is_in(_OF_THE_DEVICE) & (c.value < LEAST_DEVICE_BYTES),
            "is too small for bytes; write it with its unit, such as 45 GiB",
        ),
    ):
        table.report("error", given.filter(broken)["row"].to_list(), name, message)
        given = given.with_columns(metric=pl.when(~broken.fill_null(False)).then("metric"))
    for name in ("batch_size", "sequence_length"):
        blank = given.filter(c.metric.is_in(_OF_SPEED), c(name).is_null())["row"].to_list()
        table.report("note", blank, name, f"is blank, so the run is taken at {SCENARIO_COLUMNS[name].fill or 1}")
    return given.drop_nulls("metric").drop("blank", "scenario").with_row_index("scenario")
