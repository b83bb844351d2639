"""Each scenario's answer: the best value, the smallest bill, the runner-up, and how sure that is."""

import polars as pl

from gauge_batch.planner.ranking.headroom import headroom
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, text, when

_BESIDE = ("gpu", "gpus", "total_gpus", "layout", "verdict", "usd_per_hour", "cost", "cost_low")


def with_roles(ranked: pl.DataFrame, gpus: pl.DataFrame) -> pl.DataFrame:
    """Mark each GPU's first option, the runner-up and the smallest bill."""
    hourly = c.total_gpus * pl.lit(gpus["usd_per_gpu_hour"]).gather(c.gpu_index)
    has_rank = c.rank.is_not_null()
    leads = ranked.lazy().with_columns(
        leads=c.place == c.place.min().over("scenario", "gpu_index"), bill=when(has_rank, hourly, None)
    )
    # A `tight` option is the smallest bill only where nothing fits.
    safest = c.verdict_code == c.verdict_code.first().over("scenario")
    leads = leads.with_columns(
        bill=when(safest, c.bill, None), second=when(c.leads & has_rank & (c.place > 1), c.place, None)
    )
    leads = leads.with_columns(cheapest=when(c.bill == c.bill.min().over("scenario"), c.place, None))
    return (
        leads.with_columns(
            is_runner_up=(c.place == c.second.min().over("scenario")).fill_null(False),
            is_smallest=(c.place == c.cheapest.min().over("scenario")).fill_null(False),
        )
        .drop("bill", "second", "cheapest")
        .collect()
    )


def jobs_of(given: pl.DataFrame, ranked: pl.DataFrame) -> pl.DataFrame:
    """A job is a row with its variants, or all the rows of a group.

    Of its alternatives, `counted` marks the best, or else the one nearest to an answer.
    """
    key = when(c.group.is_null(), c.job, c.job.min().over("group"))
    first = given.select("scenario", job_key=key, job_name=pl.coalesce(c.group, c.id)).join(
        ranked.filter(c.place == 1), on="scenario"
    )
    order = (
        c.rank.is_null(),
        ~c.passes,
        when(c.passes, c.verdict_code, 0),
        ~c.has_demand,
        when(c.passes, c.cost, c.miss),
    )
    marked = first.sort(*order, "scenario", nulls_last=True).with_columns(counted=c.job_key.is_first_distinct())
    return marked.select(
        "scenario",
        "job_key",
        "job_name",
        "counted",
        answered=c.rank.is_not_null(),
        alternatives=pl.len().over("job_key"),
    ).sort("scenario")


def picks(market: Market, details: pl.DataFrame, jobs: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row per scenario for its first option, and one for its smallest bill where that is another."""
    both = headroom(market.work, details.filter((c.place == 1) | c.is_smallest))
    first = both.filter(c.place == 1).join(jobs, on="scenario", maintain_order="left")
    runner_up = details.filter("is_runner_up").select(
        "scenario", c(_BESIDE).name.prefix("runner_up_"), runner_up_price=c.unit_price
    )
    smallest = details.filter("is_smallest").select("scenario", c(_BESIDE).name.prefix("smallest_"))
    first = first.join(runner_up, on="scenario", how="left", maintain_order="left").join(
        smallest, on="scenario", how="left", maintain_order="left"
    )
    uncertain = (c.cost_high > c.cost) | (c.runner_up_cost_low < c.runner_up_cost) | (c.cost == c.runner_up_cost)
    close = (uncertain & (c.runner_up_cost_low <= c.cost_high) & (c.runner_up_verdict == c.verdict)).fill_null(False)
    work_done = text(
        c.mode == "training",
        pl.format("tokens/s over 20 steps of {} × {} tokens", c.batch_size.cast(pl.Int64), c.sequence_length),
        pl.format(
            "tokens/s with {} requests in flight, {} tokens in and {} out",
            c.batch_size.cast(pl.Int64),
            c.sequence_length - c.output_length,
            c.output_length,
        ),
    )
    contest = pl.format(
        "{} × {} ({}) and {} × {} ({})",
        c.gpus.cast(pl.Int64),
        "gpu",
        "layout",
        c.runner_up_gpus.cast(pl.Int64),
        "runner_up_gpu",
        "runner_up_layout",
    )
    first = first.with_columns(
        runner_up_gap=c.runner_up_cost / c.cost - 1,
        too_close=close,
        benchmark=text(close, pl.format("in {}, measure {} on {}", "framework", work_done, contest)),
        runner_up_price_to_win=when(c.runner_up_cost >= c.cost, c.runner_up_price * c.cost / c.runner_up_cost, None)
        if market.settings.rank_by != "speed"
        else pl.lit(None, pl.Float64),
        runs_in_budget=(pl.lit(market.settings.budget_usd, pl.Float64) / c.run_usd).floor(),
    )
    return first, both.filter(c.place > 1)


def with_why_not(contenders: pl.DataFrame, rank_by: str) -> pl.DataFrame:
    """Each option's reason, or by how much it loses."""
    gap = c.cost / c.cost.first().over("scenario") - 1
    percent = (100 * gap).round(0).cast(pl.Int64, strict=False)
    verb = {
        "rent": "the same work costs {}% more",
        "ownership": "costs {}% more to own for the same work",
        "purchase": "costs {}% more to buy",
        "hourly": "costs {}% more an hour",
        "speed": "takes {}% longer",
    }
    loses = text(
        percent >= 1,
        pl.format(verb[rank_by], percent),
        text(gap >= 0, "within 1% of the winner", "would win, but is not sure to fit"),
    )
    sentence = pl.concat_str(text(c.rank > 1, loses), c.reason, separator="; ", ignore_nulls=True)
    return contenders.with_columns(gap=when(c.rank.is_not_null(), gap, None), why_not=sentence)
