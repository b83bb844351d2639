"""Each GPU's best few layouts, its smallest that passes, and its nearest miss; then the ranks."""

import polars as pl

from gauge_batch.estimator.device_memory import FITS
from gauge_batch.estimator.graph import c, when

LAYOUTS_PER_GPU = 3
_PAIR = ["scenario", "gpu_index"]
_TIER = [*_PAIR, "verdict_code"]
# Ties go to fewer GPUs, then to the quicker, then to the simpler.
TIES = ["total_gpus", "time_score", "pp", "cp", "tp", "ep", "zero", "checkpointing", "batch_size"]


def without_idle_gpus(passing: pl.LazyFrame) -> pl.LazyFrame:
    """With no demand, drop larger counts that are cheaper than the smallest near-best one by a hair."""
    near = c.score <= c.score.min().over(_TIER) * c.near_enough
    passing = passing.with_columns(near_gpus=when(near, c.total_gpus, None))
    passing = passing.with_columns(near_score=when(c.near_gpus == c.near_gpus.min().over(_TIER), c.score, None))
    return passing.filter(c.score >= c.near_score.min().over(_TIER)).drop("near_gpus", "near_score")


def reduce(options: pl.DataFrame, every_miss: bool) -> pl.DataFrame:
    ordered = without_idle_gpus(options.lazy().filter("passes")).sort(*_TIER, "score", *TIES)
    distinct = ordered.unique([*_TIER, "gpus", "tp", "pp", "cp", "zero"], keep="first", maintain_order=True)
    place = distinct.with_row_index("place").with_columns(smallest=when(c.total_gpus == c.total_gpus.min().over(_TIER), c.place, None))
    few = c.place - c.place.min().over(_TIER) < when(c.verdict_code == FITS, LAYOUTS_PER_GPU, 1)
    best = place.filter(few | (c.place == c.smallest.min().over(_TIER))).drop("place", "smallest").collect()

    fewest = best.lazy().group_by(_PAIR).agg(fewest=c.gpus.min())
    failing = options.lazy().filter(~c.passes).join(fewest, on=_PAIR, how="left").filter((c.gpus < c.fewest).fill_null(True))
    if not every_miss:
        # Beside an option that passes, the miss that tells most is the count just below it.
        nearness = when(c.fewest.is_null(), c.miss, -c.gpus)
        failing = failing.filter(nearness == nearness.min().over(_PAIR))
    misses = failing.sort(*_PAIR, "miss", "gpus", *TIES).unique([*_PAIR, *["gpus"] * every_miss], keep="first")
    return pl.concat([best, misses.drop("fewest").collect()])


def ranked(options: pl.DataFrame) -> pl.DataFrame:
    """In the order shown: ranked options, those that lack only a price, then misses from the nearest."""
    has_rank = c.passes & c.cost.is_not_null()
    group = when(has_rank, c.verdict_code, when(c.passes, 2 + c.verdict_code, 4)).cast(pl.Int8)
    measure = when(has_rank, c.cost, when(c.passes, c.score, c.miss))
    ordered = options.lazy().sort("scenario", group, measure, *TIES[:2], "gpu_index", "gpus", *TIES[2:])
    place = pl.int_range(1, pl.len() + 1).over("scenario")
    return ordered.with_columns(place=place).with_columns(rank=when(has_rank, c.place, None)).collect()
