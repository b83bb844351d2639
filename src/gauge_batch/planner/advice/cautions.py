"""The what-ifs that a reader should see before signing: those that leave a job as it is and better its answer."""

import polars as pl

from gauge_batch.planner.advice.changes import FUSED_LOSS, IN_PARALLEL, LEAST_BATCH
from gauge_batch.planner.advice.what_ifs import is_shaky
from gauge_batch.planner.cautions import NAMES_SHOWN
from gauge_batch.schema.expressions import c, say, text
from gauge_batch.search.parallel import SMALL_RUN_SHARE


def may_be_bettered(picks: pl.DataFrame) -> bool:
    return not picks.filter("answered", c.days.is_not_null(), is_shaky() | (c.adapters & (c.experts > 0))).is_empty()


def of_what_ifs(what_ifs: pl.DataFrame, picks: pl.DataFrame) -> list[str]:
    if what_ifs.is_empty():
        return []
    now = picks.select("job_name", base=c.scenario, was_cost=c.cost, was_shaky=is_shaky())
    rows = what_ifs.filter(c.change.is_in([FUSED_LOSS, LEAST_BATCH, IN_PARALLEL]), c.rank.is_not_null(), ~is_shaky())
    rows = rows.select("base", "change", "cost", "total_gpus", "gpu").join(now, on="base")
    rows = rows.with_columns(saving=1 - c.cost / c.was_cost).filter(c.was_shaky | (c.saving >= 1 - SMALL_RUN_SHARE))
    best = rows.sort("base", c.change == IN_PARALLEL, "cost").unique("base", keep="first", maintain_order=True)
    percent = (100 * c.saving.abs()).round()
    cost = text(percent == 0, "at the same cost", say("for {}% {}", percent, text(c.saving > 0, "less", "more")))
    said = say("{}: with {}, it fits on {} × {}, {}.", c.job_name, c.change, c.total_gpus, c.gpu, cost)
    more = best.height - NAMES_SHOWN
    rest = [f"The what-ifs of {more:,} more job{'s' * (more > 1)} have such a change."] * (more > 0)
    return [*best.head(NAMES_SHOWN).select(said).to_series(), *rest]
