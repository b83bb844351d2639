"""Of all the options of a scenario and a GPU, which `pair` numbers, the few that are worth keeping."""

import math

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.outputs import FITS, TIGHT

LAYOUTS_PER_GPU = 3
# Ties go to fewer GPUs, then to the quicker, then to the simpler.
TIES = ["total_gpus", "time_score", "pp", "cp", "tp", "ep", "zero", "checkpointing", "batch_size"]


def _tier() -> pl.Expr:
    """Numbers each scenario, GPU and verdict that runs."""
    return c.pair * 2 + c.verdict_code.cast(pl.UInt32)


def without_idle_gpus(passing: pl.LazyFrame, measure: pl.Expr) -> pl.LazyFrame:
    """With no demand, drop larger counts that are cheaper than the smallest near-best one by a hair."""
    passing = passing.with_columns(tier=_tier())
    near = passing.filter(measure <= measure.min().over("tier") * c.near_enough)
    best = near.filter(c.total_gpus == c.total_gpus.min().over("tier")).group_by("tier").agg(best=measure.min())
    return passing.join(best, on="tier").filter(measure >= c.best)


def listed(options: pl.DataFrame, every_miss: bool, passes: pl.Expr, distance: pl.Expr) -> pl.DataFrame:
    """Each GPU's best few layouts by `score`, its smallest that passes, and its nearest miss."""
    passing = without_idle_gpus(options.lazy().filter(passes), c.score).collect().lazy()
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
        options.lazy().filter(~passes).join(fewest, on="pair", how="left").filter((c.gpus < c.fewest).fill_null(True))
    )
    if not every_miss:
        # Beside an option that passes, the miss that tells most is the count just below it.
        nearness = when(c.fewest.is_null(), distance, -c.gpus)
        failing = failing.filter(nearness == nearness.min().over("pair"))
    misses = failing.sort("pair", distance, "gpus", *TIES).unique(["pair", *["gpus"] * every_miss], keep="first")
    return pl.concat([best, misses.drop("fewest").collect()])


def front(options: pl.DataFrame) -> pl.DataFrame:
    """The options that run and that none beats with as few GPUs.

    Whatever the prices and the budget, the best is among them, or else the nearest miss. Owning costs more across
    nodes, so one that stays within a node is not beaten by one that spans several.
    """
    runs = (
        options.lazy()
        .filter(c.verdict_code <= TIGHT)
        .with_columns(
            tier=_tier() * 4 + c.spans_nodes.cast(pl.UInt32) * 2 + c.meets_targets.cast(pl.UInt32),
            measure=when(c.meets_targets, c.merit, c.distance),
        )
    )
    best = runs.group_by("tier", "total_gpus").agg(c.measure.min()).sort("tier", "total_gpus")
    better = best.filter(c.measure < c.measure.cum_min().shift(fill_value=math.inf).over("tier"))
    tied = runs.join(better, on=["tier", "total_gpus", "measure"], how="semi").sort("tier", *TIES)
    return tied.unique(["tier", "total_gpus"], keep="first").select(options.columns).collect()


def kept(options: pl.DataFrame, every_miss: bool) -> pl.DataFrame:
    numbered = options.with_row_index("option")
    shown = listed(numbered, every_miss, c.meets_targets, c.distance)
    spare = front(numbered).join(shown, on="option", how="anti")
    return pl.concat([shown.with_columns(listed=True), spare.with_columns(listed=False)])
