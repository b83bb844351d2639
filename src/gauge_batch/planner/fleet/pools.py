"""Separate prefill and decode pools that the search withheld, since their gain is within the error of the speed."""

import polars as pl

from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, most, say
from gauge_batch.schema.outputs import FITS

TOLD_SHARE, TOLD_GPUS = 0.15, 4  # the least saving that is worth a second pool
ASKED_JOBS, TOLD_JOBS = 10, 3


def withheld_pools(market: Market, jobs: pl.DataFrame) -> list[str]:
    """For the largest of the fleet's `jobs`, on their own GPUs. A tighter limit may get such pools, and cost less."""
    whole = jobs.filter(~c.trains, ~c.is_split, c.prefill_gpus.fill_null(0) == 0, c.total_gpus > TOLD_GPUS)
    is_open = pl.all_horizontal(c("gpus", "prefill_gpus", "batch_size").is_null())
    asked = market.work.given.filter(is_open, pl.any_horizontal(c("max_ttft_ms", "max_tpot_ms").is_not_null()))
    asked = asked.drop("gpu").join(whole.select("scenario", "gpu", "job_name", was_gpus=c.total_gpus), on="scenario")
    asked = asked.sort(-c.was_gpus, "scenario").head(ASKED_JOBS).drop("scenario").with_row_index("scenario")
    if asked.is_empty():
        return []
    _, ranking = market.searched_again(asked.select(market.work.given.columns).with_columns(split_band_share=0.0))
    best = ranking.filter(c.place == 1, c.passes, c.verdict_code == FITS, c.prefill_gpus > 0)
    best = best.join(asked.select("scenario", "gpu", "job_name", "was_gpus"), on="scenario", maintain_order="left")
    said = say(
        "{} may need only {} × {}, not {}, in separate pools (prefill_gpus {}, prefill_tp {}, decode_gpus {}, tp {}).",
        c.job_name, c.total_gpus, c.gpu, c.was_gpus, c.prefill_gpus, c.prefill_tp, c.gpus - c.prefill_gpus, c.tp,
    )  # fmt: skip
    found = (
        best.filter(c.was_gpus - c.total_gpus >= most(TOLD_SHARE * c.was_gpus, TOLD_GPUS))
        .head(TOLD_JOBS)
        .select(said)
        .to_series()
    )
    return [f"{each} That gain is within the error of the speed, so benchmark it first." for each in found]
