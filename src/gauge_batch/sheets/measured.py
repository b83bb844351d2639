"""Measured runs: scenarios with a `metric` and its `value`."""

import polars as pl

from gauge_batch.schema.column import nearest, squash
from gauge_batch.schema.expressions import c
from gauge_batch.schema.frames import METRICS
from gauge_batch.schema.problems import InputError
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.sheets.table import Table

_OF_SPEED = ["tokens_per_s_per_gpu", "mfu", "step_time_ms", "tpot_ms", "ttft_ms"]
_OF_THE_DEVICE = ["peak_allocated_bytes", "peak_reserved_bytes", "device_used_bytes"]
LEAST_DEVICE_BYTES = 1e6  # a smaller figure was read off in MiB or GiB


def _hint(text: str, known: dict[str, str]) -> str:
    return f"Did you mean {near}?" if (near := nearest(text, known)) else f"Those of speed are {', '.join(_OF_SPEED)}"


def measured_runs(table: Table, given: pl.DataFrame) -> pl.DataFrame:
    """The rows that have both, with each metric in its standard spelling."""
    if missing := [name for name in ("metric", "value") if name not in table.positions]:
        raise InputError(f"has no {' or '.join(missing)} column")
    known = {squash(name): name for name in METRICS}
    metrics = {text: known.get(squash(text)) for text in given["metric"].drop_nulls().unique(maintain_order=True)}
    for text in (text for text, name in metrics.items() if name is None):
        table.report(
            "error",
            given.filter(c.metric == text)["row"].to_list(),
            "metric",
            f"is not a figure of a run. {_hint(text, known)}",
            text,
        )
    given = given.with_columns(
        c.metric.replace_strict(metrics, default=None, return_dtype=pl.String), blank=c.metric.is_null()
    )
    for name, broken, message in (
        ("metric", c.blank, "is blank"),
        ("value", c.value.is_null(), "is blank"),
        ("value", (c.metric == "fits") & ~c.value.is_in([0.0, 1.0]), "must be 1 or 0 for fits"),
        ("value", c.metric.is_in(_OF_SPEED) & (c.value == 0), "is 0; for a run that failed, give metric fits"),
        (
            "value",
            c.metric.is_in(_OF_THE_DEVICE) & (c.value < LEAST_DEVICE_BYTES),
            "is too small for bytes; a GiB is 1,073,741,824 of them",
        ),
    ):
        table.report("error", given.filter(broken)["row"].to_list(), name, message)
        given = given.with_columns(metric=pl.when(~broken.fill_null(False)).then("metric"))
    for name in ("batch_size", "sequence_length"):
        blank = given.filter(c.metric.is_in(_OF_SPEED), c(name).is_null())["row"].to_list()
        table.report("note", blank, name, f"is blank, so the run is taken at {SCENARIO_COLUMNS[name].fill or 1}")
    return given.drop_nulls("metric").drop("blank", "scenario").with_row_index("scenario")
