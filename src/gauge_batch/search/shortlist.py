"""Of all the options of a scenario and a GPU, which `pair` numbers, the few that are worth keeping."""

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.outputs import FITS, TIGHT
from gauge_batch.search.bar import undominated

LAYOUTS_PER_GPU = 3
# Ties go to fewer GPUs, then to the quicker, then to the simpler.
TIES = [
    "total_gpus",
    "time_score",
    "pp",
    "cp",
    "tp",
    "ep",
    "zero",
    "checkpointing",
    "virtual_stages",
    "prefill_gpus",
    "attention_dp",
    "prefill_tp",
    "batch_size",
    "recipe",
]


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
    passing = without_idle_gpus(options.lazy().filter(passes), c.score).collect(engine="in-memory").lazy()
    # Only a tier's first few can be kept, so the rest need not be sorted.
    limits = passing.group_by("tier").agg(few=c.score.bottom_k(4 * LAYOUTS_PER_GPU).max(), fewest=c.total_gpus.min())
    passing = passing.join(limits, on="tier").with_columns(small=when(c.total_gpus == c.fewest, c.score, None))
    ordered = passing.filter((c.score <= c.few) | (c.small == c.small.min().over("tier"))).sort("tier", "score", *TIES)
    place = ordered.unique(
        ["tier", "recipe", "gpus", "tp", "pp", "cp", "zero", "prefill_gpus"], keep="first", maintain_order=True
    ).with_row_index("place")
    few = c.place - c.place.min().over("tier") < when(c.verdict_code == FITS, LAYOUTS_PER_GPU, 1)
    smallest = c.place == when(c.total_gpus == c.fewest, c.place, None).min().over("tier")
    best = place.filter(few | smallest).select(options.columns).collect(engine="in-memory")

    fewest = best.lazy().group_by("pair").agg(fewest=c.gpus.min())
    failing = (
        options.lazy().filter(~passes).join(fewest, on="pair", how="left").filter((c.gpus < c.fewest).fill_null(True))
    )
    if not every_miss:
        # Beside an option that passes, the miss that tells most is the count just below it.
        nearness = when(c.fewest.is_null(), distance, -c.gpus)
        failing = failing.filter(nearness == nearness.min().over("pair"))
    misses = failing.sort("pair", distance, "gpus", *TIES).unique(["pair", *["gpus"] * every_miss], keep="first")
    return pl.concat([best, misses.drop("fewest").collect(engine="in-memory")])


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
    # Only the best of each count can be on it, so the rest need not be sorted.
    count = c.tier.cast(pl.Int64) * 2**32 + c.total_gpus.clip(upper_bound=2**32 - 1).cast(pl.Int64)
    best = runs.with_columns(count=count).filter(c.measure == c.measure.min().over("count"))
    return (
        undominated(best, "tier", "total_gpus", "measure", *TIES[1:])
        .select(options.columns)
        .collect(engine="in-memory")
    )


def kept(options: pl.DataFrame, every_miss: bool, serving: bool, usual: int) -> pl.DataFrame:
    """Those to be `listed`, and the fronts: of the whole job, and in serving also of one replica.

    The first `usual` options are those of the usual framework. Each GPU's best and smallest of these stay listed.
    """
    numbered = options.with_row_index("option")
    shown = listed(numbered, every_miss, c.meets_targets, c.distance)
    if usual < options.height:
        rivalled = c.pair.is_in(options["pair"][usual:].unique().implode())
        own = without_idle_gpus(numbered.lazy().head(usual).filter(c.meets_targets, rivalled), c.score)
        firsts = [own.sort("tier", *by, "score", *TIES).unique("pair", keep="first") for by in ([], ["total_gpus"])]
        both = pl.concat(firsts).select(numbered.columns).collect(engine="in-memory")
        shown = pl.concat([shown, both]).unique("option", maintain_order=True)
    spare = front(numbered)["option"]
    if serving:
        differs = numbered.filter(c.meets_targets, c.merit != c.mtok_gpu_hours)
        spare.append(front(differs.with_columns(total_gpus=c.gpus, merit=c.mtok_gpu_hours))["option"])
    others = numbered.filter(c.option.is_in(spare.implode()), ~c.option.is_in(shown["option"].implode()))
    return pl.concat([shown.with_columns(listed=True), others.with_columns(listed=False)])
