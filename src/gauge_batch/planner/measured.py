"""What the user's own runs say of the estimates, and which decisions they change."""

import math
from dataclasses import dataclass, replace

import polars as pl

from gauge_batch.calibration.corrections import ABSURD, FAR_OFF, RATES, TIMES, compared
from gauge_batch.catalog.inputs import Inputs
from gauge_batch.planner.fleet.fleet import Fleet, fleet_of
from gauge_batch.planner.jobs.cases import jobs_of
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.outputs import NO
from gauge_batch.search.search import search
from gauge_batch.workload.workload import Workload

WHOLE_SERVER_SHARE = 0.8
_JUDGED = ("verdict_code", "miss", "is_suspect", "resident_bytes", "capacity_bytes")
_LAID = ("recipe", "tp", "pp", "cp", "ep", "zero", "checkpointing")
_SHOWN = ("id", "row", "model", "gpu", "gpus", "batch_size", "sequence_length", "metric", "value", "used_for")


@dataclass(frozen=True)
class Measured:
    runs: pl.DataFrame  # with `estimate` before the correction, and `corrected` after
    changes: pl.DataFrame  # each decision that differs: its `scenario`, `gpu` and `total_gpus`, and what they `were`
    decisions: int
    plain_fleet: Fleet | None  # without the runs


def runs_compared(inputs: Inputs) -> pl.DataFrame:
    assert inputs.runs
    before, after = (compared(replace(inputs.runs, corrections=each)) for each in ({}, inputs.corrections))
    return before.select(*_SHOWN, "estimate", *_JUDGED, corrected=after["estimate"], off=c.estimate / c.value - 1)


def doubts(runs: pl.DataFrame) -> list[str]:
    """About runs that were not taken as the user may think."""
    is_speed = c.metric.is_in([*RATES, *TIMES])
    far = (c.miss.abs() >= math.log(FAR_OFF)) & c.miss.is_finite() & (c.resident_bytes < c.capacity_bytes)
    kinds = {
        "corrects nothing: it needs a gpu, and the gpus and layout that held the model": (
            is_speed & c.used_for.is_null() & ~far.fill_null(False) & ~c.is_suspect
        ),
        f"is over {FAR_OFF} times as fast as its estimate, and corrects nothing; check its mode and placement, and "
        "that a throughput is for one GPU and counts no prompt tokens in serving": is_speed & c.is_suspect,
        "is about as many times as fast as its estimate as it has GPUs, and is used as it is; check that its "
        "throughput is for one GPU": (
            (c.metric == "tokens_per_s_per_gpu")
            & (c.used_for == "speed")
            & (c.gpus > 1)
            & (c.value / c.estimate > WHOLE_SERVER_SHARE * c.gpus)
        ),
        f"is over {FAR_OFF} times as slow as its estimate, and is used as it is; check its placement and unit": (
            is_speed & far & (c.used_for == "speed")
        ),
        f"is over {ABSURD} times as slow as its estimate, and corrects nothing; check its mode, placement and unit": (
            is_speed & far & (c.miss > 0) & c.used_for.is_null()
        ),
        "failed, so what needs as much with that model and framework is no longer planned on so little memory": (
            (c.metric == "fits") & (c.used_for == "memory")
        ),
        "took more memory than estimated, so the memory band of that model in that framework is widened": (
            (c.metric != "fits") & (c.used_for == "memory")
        ),
        "ran where the estimate says no, which it still does: a run never lowers the memory that is planned for": (
            (c.verdict_code == NO) & (c.value > 0) & (c.resident_bytes < c.capacity_bytes)
        ),
    }
    found = {told: runs.filter(kind)["row"].unique(maintain_order=True) for told, kind in kinds.items()}
    return [
        f"The measured run of row {rows[0]}{f', like {len(rows) - 1} more,' * (len(rows) > 1)} {told}."
        for told, rows in found.items()
        if len(rows)
    ]


def _decisions(market: Market, ranking: pl.DataFrame, jobs: pl.DataFrame) -> pl.DataFrame:
    """One for each job, and for each scenario of the grid."""
    decided = jobs.filter(c.in_grid | c.counted).select(
        "scenario", "in_grid", key=when(c.in_grid, c.scenario, c.job_key)
    )
    first = ranking.filter(rank=1).select(
        "scenario", "total_gpus", layout=pl.struct(_LAID), gpu=pl.lit(market.gpus["gpu"]).gather(c.gpu_index)
    )
    return decided.join(first, on="scenario", how="left", maintain_order="left")


def measured(market: Market, ranking: pl.DataFrame, jobs: pl.DataFrame, runs: pl.DataFrame) -> Measured:
    plain = Market(Workload(replace(market.work.inputs, corrections={}), searched=True))
    priced = plain.priced(search(plain.work, plain.searched_gpus()))
    before = plain.ranked(priced)
    plain_jobs = jobs_of(plain, before)
    was = _decisions(plain, before, plain_jobs).select(
        "in_grid", "key", was_gpu=c.gpu, were_gpus=c.total_gpus, was_layout=c.layout
    )
    both = _decisions(market, ranking, jobs).join(was, on=["in_grid", "key"], maintain_order="left")
    changes = both.filter(
        c.gpu.ne_missing(c.was_gpu) | c.total_gpus.ne_missing(c.were_gpus) | c.layout.ne_missing(c.was_layout)
    )
    return Measured(
        runs, changes.sort("in_grid", "scenario").drop("key"), both.height, fleet_of(plain, priced, plain_jobs)
    )
