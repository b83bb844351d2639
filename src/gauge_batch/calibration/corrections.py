"""The user's own runs become formulas that stand in for those of `Yours`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from gauge_batch.calibration.kernel import FEATURES, Matrix, Process
from gauge_batch.catalog.inputs import Inputs
from gauge_batch.estimator.memory.peak import Memory
from gauge_batch.estimator.support.verdict import Judged
from gauge_batch.schema.constants import Yours
from gauge_batch.schema.expressions import c, most, text, when
from gauge_batch.schema.frames import METRICS
from gauge_batch.schema.outputs import FITS, TIGHT
from gauge_batch.schema.problems import InputError
from gauge_batch.schema.quantity import DECLARED, Quantity, names
from gauge_batch.workload.workload import Workload

ORIGIN = "your measured runs"
MOST_FIGURES = 2000  # of speed, in one mode
FAR_OFF = 3  # times the estimate
CELLS_AT_ONCE = 2_000_000
RATES, TIMES = ("tokens_per_s_per_gpu", "mfu"), ("step_time_ms", "tpot_ms", "ttft_ms")
# The time of the later tokens, and of the first, which misses by more.
SERVING = np.array([[1.0, 0.8], [0.8, 2.5]])
# The search bounds a training layout's work at every count, so one factor must hold for them all.
PLACED = ("batch_size", "gpus")


def compared(runs: Inputs) -> pl.DataFrame:
    """Each run at its stated placement, with the `estimate` of its metric and what it is `used_for`."""
    work = Workload(runs)
    wanted = (*FEATURES, *METRICS[1:], *names(Judged.verdict_code, Memory.resident_bytes), "mode")
    rows = work.evaluate(work.stated_placements(), wanted).join(
        runs.scenarios.select("scenario", "id", "row", "model", "metric", "value"), on="scenario"
    )
    rows = rows.sort("scenario").with_columns(
        estimate=pl.coalesce(
            when(c.metric == "fits", (c.verdict_code <= TIGHT).cast(pl.Float64), None),
            *(pl.when(c.metric == name).then(c(name).cast(pl.Float64)) for name in METRICS[1:]),
        )
    )
    # Where the weights alone overflow the GPU, the row has left out how the run was placed.
    is_known = (c.estimate > 0) & (c.value > 0) & (c.resident_bytes < c.capacity_bytes)
    miss = (c.value / c.estimate).log() * when(c.metric.is_in(RATES), -1.0, 1.0)
    # A figure that is too good to be true would shrink an order, so it is the one kind that is set aside.
    is_known &= miss > -math.log(FAR_OFF)
    failed = (c.metric == "fits") & (c.value == 0) & (c.verdict_code == FITS)
    larger = (c.metric == "peak_allocated_bytes") & (c.value > c.estimate)
    return rows.with_columns(
        miss=miss, used_for=text(c.metric.is_in([*RATES, *TIMES]) & is_known, "speed", text(failed | larger, "memory"))
    )


def calibrated(inputs: Inputs) -> Inputs:
    if not inputs.runs or inputs.corrections or inputs.runs.scenarios.is_empty():
        return inputs
    corrections = {
        str(mode): _of_speed(runs.filter(used_for="speed"), mode == "training")
        | _of_memory(runs.filter(used_for="memory"))
        for (mode,), runs in compared(inputs.runs).group_by("mode")
    }
    return replace(inputs, corrections=corrections)


def _replacing(quantity: pl.Expr, formula: pl.Expr) -> dict[str, Quantity]:
    (name,) = names(quantity)
    reads = tuple(dict.fromkeys(formula.meta.root_names()))
    return {name: replace(DECLARED[name][0], formula=formula, reads=reads, origin=ORIGIN)}


def _of_speed(runs: pl.DataFrame, trains: bool) -> dict[str, Quantity]:
    if runs.is_empty():
        return {}
    if runs.height > MOST_FIGURES:
        raise InputError(f"the measured runs have more than the limit of {MOST_FIGURES:,} figures of speed in one mode")
    waiting = c.ttft_ms / (c.ttft_ms + c.tpot_ms * (c.output_length - 1))
    miss, first = runs.select(
        "miss",
        first=when(c.metric == "ttft_ms", 1.0, when(c.metric.is_in(RATES), waiting.cast(pl.Float64))).fill_null(0.0),
    ).to_numpy().T  # fmt: skip
    fitted = partial(Process, runs.select(FEATURES), miss, np.stack([1 - first, first], axis=1), SERVING)
    placed = fitted(FEATURES)
    features = [name for name in FEATURES if not (trains and name in PLACED)]
    times = fitted(features) if trains else placed

    def formula(function: Callable[[pl.DataFrame, int], Matrix], time: int, read: Sequence[str]) -> pl.Expr:
        def apply(rows: pl.Series) -> pl.Series:
            whole = rows.struct.unnest()
            distinct = whole.unique()
            parts = [function(part, time) for part in distinct.iter_slices(CELLS_AT_ONCE // runs.height)]
            known = distinct.with_columns(found=pl.Series(np.concatenate([[], *parts]).round(9), dtype=pl.Float64))
            return whole.join(known, on=read, nulls_equal=True, maintain_order="left")["found"]

        return pl.struct(read).map_batches(apply, pl.Float64, is_elementwise=True)

    return (
        _replacing(Yours.time_factor, formula(times.factor, 0, features))
        | _replacing(Yours.first_token_factor, formula(times.factor, 1, features))
        | _replacing(Yours.doubt_share, formula(placed.doubt, 0, FEATURES))
    )


def _of_memory(runs: pl.DataFrame) -> dict[str, Quantity]:
    """Memory is only ever raised, for that model in that framework, and far enough that a failure is no `fits`."""
    over = when(c.metric == "fits", 1.01 * c.limit_bytes / c.needed_high_bytes, c.value / c.estimate)
    worst = runs.group_by("parameters", "framework").agg(over.max().alias("over")).rows()
    factors = [when((c.parameters == size) & (c.framework == name), factor, 1.0) for size, name, factor in worst]
    return _replacing(Yours.memory_factor, most(factors)) if factors else {}
