"""Of all the options of a scenario and a GPU, which `pair` numbers, the few that are worth keeping."""

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.outputs import TIGHT
from gauge_batch.search.ordering import OPENS_LEVEL, OPENS_TIER, POSITION, at_last, best_first, tier, without_idle_gpus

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


_KIND = ["tier", "recipe", "gpus", "tp", "pp", "cp", "zero", "prefill_gpus"]  # of which only the best is listed


def _settled(options: pl.DataFrame, chosen: pl.LazyFrame) -> pl.DataFrame:
    """The chosen rows with all their columns, best first, with their ties broken."""
    rows = chosen.select("at", "tier", "level").collect(engine="in-memory")
    return options[rows["at"]].hstack(rows.drop("at")).sort("level", *TIES)


def listed(options: pl.DataFrame, every_miss: bool, passes: pl.Expr, distance: pl.Expr) -> pl.DataFrame:
    """Each GPU's best few layouts by `score`, its smallest that passes, and its nearest miss."""
    numbered = options.lazy().with_columns(at=POSITION)
    passing = without_idle_gpus(numbered.filter(passes), c.score, "at")
    wanted = when(c.tier % 2 == 0, LAYOUTS_PER_GPU, 1)
    # Only a tier's first few can be kept, so the ties of the rest need not be broken.
    is_early = at_last(OPENS_LEVEL, POSITION) - at_last(OPENS_TIER, POSITION) < 4 * wanted
    is_smallest = c.level == when(c.is_lean, c.level, 0).max().over("tier")
    kinds = _settled(options, passing.filter(is_early | is_smallest)).filter(pl.struct(_KIND).is_first_distinct())
    smallest = when(c.total_gpus == c.total_gpus.min().over("tier"), c.tier, None)
    is_first = POSITION - at_last(OPENS_TIER, POSITION) < wanted
    best = kinds.filter(is_first | (smallest.is_first_distinct() & smallest.is_not_null())).select(options.columns)

    fewest = best.lazy().group_by("pair").agg(fewest=c.gpus.min())
    failing = numbered.filter(~passes).join(fewest, on="pair", how="left").filter((c.gpus < c.fewest).fill_null(True))
    if not every_miss:
        # Beside an option that passes, the miss that tells most is the count just below it.
        nearness = when(c.fewest.is_null(), distance, -c.gpus)
        failing = failing.filter(nearness == nearness.min().over("pair"))
    near = options[failing.select("at").collect(engine="in-memory").to_series()]
    misses = near.sort("pair", distance, "gpus", *TIES).unique(["pair", *["gpus"] * every_miss], keep="first")
    return pl.concat([best, misses])


def front(options: pl.DataFrame) -> pl.DataFrame:
    """The options that run and that none beats with as few GPUs.

    Whatever the prices and the budget, the best is among them, or else the nearest miss. Owning costs more across
    nodes, so one that stays within a node is not beaten by one that spans several.
    """
    runs = options.lazy().with_columns(
        at=POSITION, tier=tier() * 4 + c.spans_nodes.cast(pl.UInt32) * 2 + c.meets_targets.cast(pl.UInt32)
    )
    ordered = best_first(runs.filter(c.verdict_code <= TIGHT), when(c.meets_targets, c.merit, c.distance), "at")
    return _settled(options, ordered.filter("is_lean")).filter(OPENS_LEVEL).select(options.columns)


def kept(options: pl.DataFrame, every_miss: bool, serving: bool, usual: int) -> pl.DataFrame:
    """Those to be `listed`, and the fronts: of the whole job, and in serving also of one replica.

    The first `usual` options are those of the usual framework. Each GPU's best and smallest of these stay listed.
    """
    numbered = options.rechunk().with_row_index("option")
    shown = listed(numbered, every_miss, c.meets_targets, c.distance)["option"]
    if usual < options.height:
        rivalled = c.pair.is_in(options["pair"][usual:].unique().implode())
        own = numbered.lazy().head(usual).filter(c.meets_targets, rivalled).with_columns(at=c.option)
        lean = _settled(numbered, without_idle_gpus(own, c.score, "at").filter("is_lean"))
        for rows in (lean, lean.sort("tier", "total_gpus", maintain_order=True)):
            shown.append(rows.unique("pair", keep="first")["option"])
    spare = front(numbered)["option"]
    if serving and (differs := numbered.filter(c.meets_targets, c.merit != c.mtok_gpu_hours)).height:
        spare.append(front(differs.with_columns(total_gpus=c.gpus, merit=c.mtok_gpu_hours))["option"])
    marked = numbered.with_columns(listed=c.option.is_in(shown.implode()))
    return marked.filter(c.listed | c.option.is_in(spare.implode()))
