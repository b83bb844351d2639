"""Each GPU's best few layouts, its smallest that passes, and its nearest miss; then the ranks."""

import polars as pl

from gauge_batch.estimator.device_memory import FITS
from gauge_batch.estimator.graph import c, when

LAYOUTS_PER_GPU = 3
# Ties go to fewer GPUs, then to the quicker, then to the simpler.
TIES = ["total_gpus", "time_score", "pp", "cp", "tp", "ep", "zero", "checkpointing", "batch_size"]


def without_idle_gpus(passing: pl.LazyFrame) -> pl.LazyFrame:
    """With no demand, drop larger counts that are cheaper than the smallest near-best one by a hair.

    Rows of one `tier` are those of one scenario, GPU and verdict.
    """
    passing = passing.with_columns(tier=c.pair * 2 + c.verdict_code.cast(pl.UInt32))
    near = passing.filter(c.score <= c.score.min().over("tier") * c.near_enough)
    best = near.filter(c.total_gpus == c.total_gpus.min().over("tier")).group_by("tier").agg(best_score=c.score.min())
    return passing.join(best, on="tier").filter(c.score >= c.best_score)


def reduce(options: pl.DataFrame, every_miss: bool) -> pl.DataFrame:
    """`pair` numbers each scenario and GPU."""
    passing = without_idle_gpus(options.lazy().filter("passes")).collect().lazy()
    # Only a tier's first few can be kept, so the rest need not be sorted.
    limits = passing.group_by("tier").agg(few=c.score.bottom_k(4 * LAYOUTS_PER_GPU).max(), fewest=c.total_gpus.min())
    ordered = (
        passing.join(limits, on="tier")
        .filter((c.score <= c.few) | (c.total_gpus == c.fewest))
        .sort("tier", "score", *TIES)
    )
    place = ordered.unique(
        ["tier", "gpus", "tp", "pp", "cp", "zero"], keep="first", maintain_order=True
    ).with_row_index("place")
    few = c.place - c.place.min().over("tier") < when(c.verdict_code == FITS, LAYOUTS_PER_GPU, 1)
    smallest = c.place == when(c.total_gpus == c.fewest, c.place, None).min().over("tier")
    best = place.filter(few | smallest).select(options.columns).collect()

    fewest = best.lazy().group_by("pair").agg(fewest=c.gpus.min())
    failing = (
        options.lazy().filter(~c.passes).join(fewest, on="pair", how="left").filter((c.gpus < c.fewest).fill_null(True))
    )
    if not every_miss:
        # Beside an option that passes, the miss that tells most is the count just below it.
        nearness = when(c.fewest.is_null(), c.miss, -c.gpus)
        failing = failing.filter(nearness == nearness.min().over("pair"))
    misses = failing.sort("pair", "miss", "gpus", *TIES).unique(["pair", *["gpus"] * every_miss], keep="first")
    return pl.concat([best, misses.drop("fewest").collect()])


def ranked(options: pl.DataFrame) -> pl.DataFrame:
    """In the order shown: ranked options, those that lack only a price, then misses from the nearest."""
    has_rank = c.passes & c.cost.is_not_null()
    group = when(has_rank, c.verdict_code, when(c.passes, 2 + c.verdict_code, 4)).cast(pl.Int8)
    measure = when(has_rank, c.cost, when(c.passes, c.score, c.miss))
    ordered = options.lazy().sort("scenario", group, measure, *TIES[:2], "gpu_index", "gpus", *TIES[2:])
    place = pl.int_range(1, pl.len() + 1).over("scenario")
    return ordered.with_columns(place=place).with_columns(rank=when(has_rank, c.place, None)).collect()
