"""The user's own runs become formulas that stand in for those of `Yours`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from gauge_batch.calibration.features import FEATURES
from gauge_batch.catalog.inputs import Inputs
from gauge_batch.estimator.memory.engine import Engine
from gauge_batch.estimator.memory.peak import Memory
from gauge_batch.estimator.queue.open_loop import Loaded
from gauge_batch.estimator.queue.saturation import Saturation
from gauge_batch.estimator.support.verdict import Judged
from gauge_batch.schema.constants import Yours
from gauge_batch.schema.expressions import c, least, most, text, when
from gauge_batch.schema.frames import METRICS
from gauge_batch.schema.outputs import TIGHT
from gauge_batch.schema.problems import InputError
from gauge_batch.schema.quantity import DECLARED, Quantity, names
from gauge_batch.workload.workload import Workload

ORIGIN = "your measured runs"
MOST_FIGURES = 2000  # of speed, in one mode
FAR_OFF, ABSURD = 3, 10  # times the estimate
CELLS_AT_ONCE = 2_000_000
RATES = ("tokens_per_s_per_gpu", "mfu", "max_requests_per_s")
TIMES = ("step_time_ms", "tpot_ms", "ttft_ms", "loaded_tpot_ms")
# The time of the later tokens, and of the first, which misses by more.
SERVING = ((1.0, 0.8), (0.8, 2.5))
# The search bounds a training layout's work at every count, so one factor must hold for them all.
PLACED = ("batch_size", "gpus")
_ONE_RUN = tuple(dict.fromkeys(("result", "model", *FEATURES, "tp", "pp", "output_length")))
_OF_LOAD = names(Loaded.offered_requests_per_s, Saturation.saturation_requests_per_s)


def compared(runs: Inputs) -> pl.DataFrame:
    """Each run at its stated placement, with the `estimate` of its metric and what it is `used_for`."""
    work = Workload(runs)
    wanted = (
        *FEATURES,
        *METRICS[1:],
        *names(Judged.verdict_code, Memory.resident_bytes, Engine.pool_bytes),
        "mode",
        *_OF_LOAD,
    )
    rows = work.evaluate(work.stated_placements(), wanted).join(
        runs.scenarios.select("scenario", "id", "row", "model", "metric", "value", "result"), on="scenario"
    )
    rows = rows.sort("scenario").with_columns(
        estimate=pl.coalesce(
            when(c.metric == "fits", (c.verdict_code <= TIGHT).cast(pl.Float64), None),
            *(pl.when(c.metric == name).then(c(name).cast(pl.Float64)) for name in METRICS[1:]),
        )
    )
    # Where the weights alone overflow the GPU, the row has left out how the run was placed.
    is_known = (c.estimate > 0) & (c.value > 0) & (c.resident_bytes < c.capacity_bytes)
    ratio = c.value / c.estimate
    # A load magnifies a slower step. Where it takes a share of the time, the step is off by this much less.
    busy = (
        when(c.metric == "loaded_tpot_ms", c.offered_requests_per_s, c.max_requests_per_s) / c.saturation_requests_per_s
    )
    unloaded = 1 - least(busy, 0.9) * (1 - ratio)
    miss = (
        pl.when(c.metric == "loaded_tpot_ms")
        .then(ratio / unloaded)
        .when((c.metric == "max_requests_per_s") & (busy < 1))
        .then(1 / unloaded)
        .otherwise(when(c.metric.is_in(RATES), 1 / ratio, ratio))
        .log()
    )
    # A figure that is too good to be true would shrink an order, so it is set aside sooner than one that is too bad.
    # What misled it, such as a wrong count or a warm cache, misleads the other figures of its run too.
    is_speed = c.metric.is_in([*RATES, *TIMES])
    is_suspect = (is_speed & is_known & (miss <= -math.log(FAR_OFF))).any().over(_ONE_RUN)
    is_known &= ~is_suspect & (miss < math.log(ABSURD))
    for_memory = when(c.metric == "fits", (c.value == 0) & (c.estimate == 1), _memory_excess() > 1)
    return rows.with_columns(
        miss=miss, is_suspect=is_suspect, used_for=text(is_speed & is_known, "speed", text(for_memory, "memory"))
    )


def _memory_excess() -> pl.Expr:
    """The factor by which a run shows the top of the band to be too low. An engine reserves all that it may."""
    over = c.value / c.estimate
    is_held = c.metric.is_in(["peak_reserved_bytes", "device_used_bytes"]) & c.pool_bytes.is_null()
    return pl.coalesce(
        when(c.metric == "fits", 1.01 * c.limit_bytes / c.needed_high_bytes, None),
        when(c.metric.is_in(["peak_allocated_bytes", "needed_bytes"]), over, None),
        when(is_held, over * c.needed_bytes / c.needed_high_bytes, None),  # the allocator gives much of it back
        when(c.metric == "kv_capacity_tokens", c.limit_bytes / (c.limit_bytes - c.pool_bytes * (1 - over)), None),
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
    import numpy as np  # slow to import, and needed only with runs

    from gauge_batch.calibration.kernel import Matrix, Process

    if runs.is_empty():
        return {}
    if runs.height > MOST_FIGURES:
        raise InputError(f"the measured runs have more than the limit of {MOST_FIGURES:,} figures of speed in one mode")
    waiting = c.ttft_ms / (c.ttft_ms + c.tpot_ms * (c.output_length - 1))
    miss, first = runs.select(
        "miss",
        first=when(c.metric == "ttft_ms", 1.0, when(c.metric.is_in(RATES), waiting.cast(pl.Float64))).fill_null(0.0),
    ).to_numpy().T  # fmt: skip
    fitted = partial(Process, runs.select(FEATURES), miss, np.stack([1 - first, first], axis=1), np.array(SERVING))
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
    """Memory is only ever raised, for that model in that framework. What needs as much as a failed run is `no`."""
    if runs.is_empty():
        return {}
    same = ["parameters", "framework"]
    worst = runs.group_by(same, maintain_order=True).agg(_memory_excess().max().alias("over")).rows()
    failed = runs.filter(metric="fits").group_by(*same, "limit_bytes", maintain_order=True).agg(c.needed_bytes.min())
    factors = [when((c.parameters == size) & (c.framework == name), factor, 1.0) for size, name, factor in worst]
    limits = [
        when((c.parameters == size) & (c.framework == name) & (c.needed_bytes >= need - 1), limit + 1)
        for size, name, limit, need in failed.rows()
    ]
    return _replacing(Yours.memory_factor, most(*factors, 1.0)) | _replacing(Yours.failed_bytes, most(*limits, 0.0))
