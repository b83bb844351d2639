"""When a row that names no framework is offered the tensor- and pipeline-parallel one.

It takes more work to adopt, so it must need fewer GPUs of a type than the usual framework, or be clearly cheaper.
"""

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.outputs import FITS, TIGHT, UNSUPPORTED
from gauge_batch.search.bar import Bar

CLEARLY_CHEAPER = 0.8  # about the error band on training speed


def worth_trying(twins: pl.DataFrame, usual: pl.DataFrame) -> pl.DataFrame:
    """Megatron-LM takes adapters only through another library, so for those it is the last resort."""
    runs = usual.filter(c.verdict_code <= TIGHT)["scenario"].unique().implode()
    return twins.filter(~c.adapters | ~c.scenario.is_in(runs))


def to_beat(usual: pl.DataFrame, verdict_code: int = FITS) -> pl.DataFrame:
    """Nothing beats an option on one GPU, where there is nothing to split."""
    sure = usual.filter(c.meets_targets, c.verdict_code <= verdict_code)
    return sure.select("pair", "gpus", merit=when(c.gpus > 1, c.merit * CLEARLY_CHEAPER, 0.0))


def offered(parallel: pl.DataFrame, usual: pl.DataFrame) -> pl.DataFrame:
    """Those that beat every usual option that is as sure to fit and has as few GPUs; and misses, where none passes.

    Where neither framework has the memory, the usual one's shortfall is the one that its user can act on.
    """
    bar = when(c.verdict_code == FITS, Bar(to_beat(usual)).at(c.gpus), Bar(to_beat(usual, TIGHT)).at(c.gpus))
    answered = c.pair.is_in(usual.filter("meets_targets")["pair"].unique().implode())
    runs = (c.verdict_code <= TIGHT).any().over("pair")
    return parallel.filter(when(c.meets_targets, c.merit < bar, ~answered & runs & (c.verdict_code < UNSUPPORTED)))
