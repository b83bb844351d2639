"""Replicas with one pool of GPUs for the prompts and another for the later tokens."""

from collections.abc import Sequence

import polars as pl

from gauge_batch.estimator.queue.saturation import Saturation
from gauge_batch.schema.expressions import c
from gauge_batch.schema.outputs import FITS
from gauge_batch.schema.quantity import names
from gauge_batch.search.candidates import LINE, Candidates
from gauge_batch.search.room import Room

SPLIT_GPUS = (2, 4, 8, 16, 32, 64)
PREFILL_EIGHTHS = range(1, 8)


def split_pools(
    step: Candidates, rooms: pl.DataFrame, whole: pl.DataFrame, wanted: Sequence[str], exhaustive: bool
) -> list[pl.DataFrame]:
    """Those that need fewer GPUs than any replica that is `whole`, by more than the error band.

    Without a limit a split only moves the same work about, so it cannot win.
    """
    has_limit = c.max_tpot_ms.is_not_null() | c.max_ttft_ms.is_not_null()
    workers = rooms.filter(c.may_split, c.surely_held >= 1, c.verdict_code == FITS, has_limit)
    passing = whole.filter(c.meets_targets, c.verdict_code == FITS)
    bars = passing.group_by("pair").agg(most_gpus=(c.total_gpus * (1 - c.split_saving_share.min())).min())
    workers = workers.join(bars, on="pair").filter(c.gpus < c.most_gpus)
    if workers.height and not exhaustive:
        full = workers.select(*LINE, batch_size=c.surely_held * c.pool_groups)
        costs = step.varied(full, names(Room.decode_gpu_s, Saturation.pace_factor))
        least_gpu_s = c.prefill_gpu_s.min().over("pair") + c.decode_gpu_s
        workers = workers.join(costs, on=LINE).with_columns(
            could_win=least_gpu_s * c.pace_factor * c.sized_requests_per_s < c.most_gpus
        )
        workers = workers.filter(c.could_win.any().over("pair"))
    else:
        workers = workers.with_columns(could_win=True)
    if workers.is_empty():
        return []
    found = step.varied(_pools(workers), [*wanted, *names(Room.split_saving_share)])
    best = passing.group_by("pair").agg(best=c.total_gpus.min())
    wins = found.join(best, on="pair").filter(c.meets_targets, c.total_gpus < c.best * (1 - c.split_saving_share))
    return [wins.drop("best", "split_saving_share")]


def _pools(workers: pl.DataFrame) -> pl.DataFrame:
    """Each decode worker with each prefill worker, in replicas of a few sizes that the job fills."""
    prefillers = workers.lazy().filter(c.attention_dp == 1).select("pair", prefill_tp=c.tp).unique()
    sizes = pl.LazyFrame(
        [(gpus, gpus * eighths // 8) for gpus in SPLIT_GPUS for eighths in PREFILL_EIGHTHS],
        dict.fromkeys(("size", "prefill_gpus"), pl.Float64),
        orient="row",
    ).unique()
    decoders = (c.size - c.prefill_gpus) / c.gpus
    rows = workers.lazy().filter("could_win").join(sizes, how="cross")
    rows = rows.filter(
        c.size <= c.most_gpus, c.prefill_gpus > 0, decoders % 1 == 0,
        (c.size % c.gpus_per_node == 0) | (c.gpus_per_node % c.size == 0),
    )  # fmt: skip
    return (
        rows.join(prefillers, on="pair")
        .filter(c.prefill_gpus % c.prefill_tp == 0)
        .select(*LINE, "prefill_gpus", "prefill_tp", gpus=c.size, batch_size=c.surely_held * c.pool_groups * decoders)
        .collect(engine="in-memory")
    )
