"""The price of using one GPU type for everything."""

import polars as pl

from gauge_batch.planner.jobs.cases import on_each_gpu
from gauge_batch.planner.jobs.order import known_sum, taking_turns
from gauge_batch.planner.ranking.costs import HOURS_PER_YEAR
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c

STRANDED_NAMES = 12


def standardised(market: Market, ranked: pl.DataFrame, picks: pl.DataFrame) -> pl.DataFrame:
    """For each GPU type, every answered job on that type alone, against the same jobs in the best mix.

    The premium weighs each job by what its winner costs in a year, or for its run.
    """
    rank_by = market.settings.rank_by
    yearly = c.usd_per_hour * HOURS_PER_YEAR * market.settings.utilisation
    weight = (
        pl.coalesce(c.run_usd, yearly)
        if rank_by == "rent"
        else c.total_gpus * c.owned_usd_per_gpu_hour
        if rank_by == "ownership"
        else c.cost
    )
    jobs = picks.filter("counted", "answered", ~c.in_grid).select(
        "job_key",
        "job_name",
        "time_share",
        best_cost=c.cost,
        weight=weight,
    )
    best = on_each_gpu(ranked.filter(c.leads, c.rank.is_not_null()), picks, "cost").join(jobs, on="job_key")
    sized = market.evaluate(best, ["order_nodes", "order_usd", "usd_per_hour"])
    covered = sized.group_by("gpu_index").agg(
        jobs=pl.len(),
        tight_jobs=(c.verdict_code > 0).sum(),
        premium=(c.weight * c.cost / c.best_cost).sum() / c.weight.sum() - 1,
    )
    bought = taking_turns(sized).group_by("gpu_index").agg(map(known_sum, ("order_nodes", "usd_per_hour", "order_usd")))
    left = jobs.lazy().select("job_key", "job_name").join(covered.lazy().select("gpu_index"), how="cross")
    left = left.join(sized.lazy(), on=["job_key", "gpu_index"], how="anti").sort("job_key")
    stranded = (
        left.group_by("gpu_index")
        .agg(stranded_jobs=pl.len(), stranded=c.job_name.head(STRANDED_NAMES).str.join(", "))
        .collect()
    )
    table = (
        covered.join(bought, on="gpu_index")
        .join(stranded, on="gpu_index", how="left")
        .join(market.gpus.select("gpu_index", "gpu", "user_facts"), on="gpu_index")
    )
    return table.with_columns(c.stranded_jobs.fill_null(0), c.premium.round(9)).sort(
        "stranded_jobs", "premium", "gpu_index"
    )
