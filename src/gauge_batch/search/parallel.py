"""When a row that names no framework is offered the tensor- and pipeline-parallel one.

It takes more work to adopt, so it must need fewer GPUs of a type than the usual framework, or be clearly cheaper.
"""

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.outputs import TIGHT, UNSUPPORTED
from gauge_batch.search.bar import Bar
from gauge_batch.search.ordering import tier

SMALL_RUN_GPUS = 8
SMALL_RUN_SHARE = 2 / 3


def clearly_cheaper(usual_gpus: pl.Expr) -> pl.Expr:
    """The share of the usual option's cost to get under. A small run repays the work only by a larger saving.

    Nothing beats an option on one GPU, where there is nothing to split. 0.8 is about the error band on speed.
    """
    return when(usual_gpus > SMALL_RUN_GPUS, 0.8, when(usual_gpus > 1, SMALL_RUN_SHARE))


def worth_trying(twins: pl.DataFrame, usual: pl.DataFrame) -> pl.DataFrame:
    """Megatron-LM takes adapters, DPO and GRPO only through other libraries, so for those it is the last resort."""
    if twins.is_empty():
        return twins
    runs = usual.select(c.scenario.filter(c.verdict_code <= TIGHT).unique()).to_series().implode()
    return twins.filter(~c.last_resort | ~c.scenario.is_in(runs))


def to_beat(usual: pl.DataFrame) -> Bar:
    return Bar(
        usual.select("gpus", "meets_targets", tier=tier(), merit=c.merit * clearly_cheaper(c.gpus)).filter(
            "meets_targets"
        )
    )


def offered(parallel: pl.DataFrame, rivals: Bar) -> pl.DataFrame:
    """Those that beat every usual option that is as sure to fit and has as few GPUs; and misses, where none passes.

    Where neither framework has the memory, the usual one's shortfall is the one that its user can act on.
    """
    answered = (c.tier | 1).is_in(rivals.steps["tier"].implode())
    runs = c.pair.is_in(c.pair.filter(c.verdict_code <= TIGHT).unique().implode())
    is_news = when(c.meets_targets, c.merit < rivals.at(c.gpus), ~answered & runs & (c.verdict_code < UNSUPPORTED))
    return parallel.with_columns(tier=tier()).filter(is_news).drop("tier")
