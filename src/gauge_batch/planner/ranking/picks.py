"""Each scenario's answer: the best value, the smallest bill, the runner-up, and how sure that is."""

import polars as pl

from gauge_batch.planner.ranking.details import detailed
from gauge_batch.planner.ranking.headroom import headroom
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, say, text, when
from gauge_batch.schema.settings import Settings
from gauge_batch.search.candidates import pair_number

_BESIDE = ("gpu", "gpus", "total_gpus", "layout", "is_parallel", "verdict", "usd_per_hour", "cost", "cost_low")


def with_roles(ranking: pl.DataFrame, gpus: pl.DataFrame) -> pl.DataFrame:
    """`leads` marks each GPU's first option, and `is_smallest` the lowest hourly bill."""
    hourly = c.total_gpus * pl.lit(gpus["usd_per_gpu_hour"]).gather(c.gpu_index)
    # A `tight` option is the smallest bill only where nothing fits.
    safest = c.rank.is_not_null() & (c.verdict_code == c.verdict_code.first().over("scenario"))
    return (
        ranking.lazy()
        .with_columns(leads=pair_number(gpus.height).is_first_distinct(), bill=when(safest, hourly, None))
        .with_columns(cheapest=when(c.bill == c.bill.min().over("scenario"), c.place, None))
        .with_columns(is_smallest=(c.place == c.cheapest.min().over("scenario")).fill_null(False))
        .drop("bill", "cheapest")
        .collect()
    )


def runners_up(ranking: pl.DataFrame, jobs: pl.DataFrame) -> pl.DataFrame:
    """For each scenario, as `pick`, the best option on another GPU. A job's may be one of its other alternatives."""
    is_job = c.counted & ~c.in_grid
    alternatives = jobs.filter(is_job).select("job_key", pick=c.scenario).join(jobs.filter("contends"), on="job_key")
    contests = pl.concat(
        [alternatives.select("pick", "scenario"), jobs.filter(~is_job).select(pick=c.scenario, scenario=c.scenario)]
    )
    winners = ranking.filter(c.rank == 1).select(pick=c.scenario, winner=c.gpu_index)
    # One of a scenario's first two GPUs is not the winner.
    leading = ranking.filter(c.leads, c.rank.is_not_null()).filter(pl.int_range(pl.len()).over("scenario") < 2)
    rivals = contests.join(winners, on="pick").join(leading, on="scenario").filter(c.gpu_index != c.winner)
    best = rivals.sort("verdict_code", "cost", c.scenario != c.pick, "scenario", "place").unique("pick", keep="first")
    return best.select("pick", "scenario", "place")


def picks(market: Market, ranking: pl.DataFrame, jobs: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row per scenario for its first option, and one for its smallest bill where that is another."""
    option, rivals = ["scenario", "place"], runners_up(ranking, jobs)
    own = (c.place == 1) | c.is_smallest
    wanted = pl.concat([ranking.filter(own), ranking.filter(~own).join(rivals, on=option, how="semi")])
    details = detailed(market, wanted.sort(option))
    both = headroom(market.work, details.filter(own))
    runner_up = rivals.join(details, on=option).select(
        c(*_BESIDE, "scenario").name.prefix("runner_up_"), scenario=c.pick, runner_up_price=c.unit_price
    )
    smallest = details.filter("is_smallest").select("scenario", c(_BESIDE).name.prefix("smallest_"))
    first = both.filter(c.place == 1)
    for beside in (jobs.drop("job"), runner_up, smallest):
        first = first.join(beside, on="scenario", how="left", maintain_order="left")
    return _with_doubts(first, market.settings), both.filter(c.place > 1)


def _with_doubts(first: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    uncertain = (c.cost_high > c.cost) | (c.runner_up_cost_low < c.runner_up_cost) | (c.cost == c.runner_up_cost)
    close = (uncertain & (c.runner_up_cost_low <= c.cost_high) & (c.runner_up_verdict == c.verdict)).fill_null(False)
    work_done = text(
        c.trains,
        say("tokens/s over 20 steps of {} × {} tokens", c.batch_size, c.sequence_length),
        say(
            "tokens/s with {} requests in flight, {} tokens in and {} out",
            c.batch_size,
            c.sequence_length - c.output_length,
            c.output_length,
        ),
    )
    contest = say(
        "{} × {} ({}) and {} × {} ({})", c.gpus, c.gpu, c.layout, c.runner_up_gpus, c.runner_up_gpu, c.runner_up_layout
    )
    could_win = (c.runner_up_cost >= c.cost) & (settings.rank_by != "speed")
    return first.with_columns(
        runner_up_gap=c.runner_up_cost / c.cost - 1,
        too_close=close,
        benchmark=text(close, pl.format("in {}, measure {} on {}", "framework", work_done, contest)),
        runner_up_price_to_win=when(could_win, c.runner_up_price * c.cost / c.runner_up_cost, None),
        runs_in_budget=(pl.lit(settings.budget_usd, pl.Float64) / c.run_usd).floor(),
    )
