"""Each scenario's answer: the best value, the smallest bill, the runner-up, and how sure that is."""

from typing import NamedTuple

import polars as pl

from gauge_batch.planner.ranking.costs import HOURS_PER_YEAR
from gauge_batch.planner.ranking.details import detailed
from gauge_batch.planner.ranking.headroom import headroom
from gauge_batch.planner.ranking.market import Market
from gauge_batch.planner.ranking.rivals import OF_EACH, with_chances
from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.settings import Settings
from gauge_batch.search.candidates import pair_number

_BESIDE = ("gpu", "gpus", "total_gpus", "layout", "is_parallel", "verdict", "usd_per_hour", "evidence", *OF_EACH)


class Picks(NamedTuple):
    first: pl.DataFrame  # one row for each scenario
    smallest: pl.DataFrame  # the smallest bills that are not the pick
    contests: pl.DataFrame  # both options of each close call that a benchmark could settle, under its `pick`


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


def picks(market: Market, ranking: pl.DataFrame, jobs: pl.DataFrame) -> Picks:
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
    first = _with_doubts(first, market.settings)
    close = first.filter(c.too_close, ~c.both_tested).select(pick=c.scenario)
    sides = pl.concat([close.with_columns(scenario=c.pick, place=pl.lit(1, pl.Int64)), rivals.join(close, on="pick")])
    contests = sides.join(details, on=option, maintain_order="left").sort("pick", maintain_order=True)
    return Picks(first, both.filter(c.place > 1), contests)


def _with_doubts(first: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    rent_usd = pl.coalesce(c.run_usd, c.usd_per_hour * HOURS_PER_YEAR * settings.utilisation)
    bill_usd = pl.coalesce((c.purchase_usd, rent_usd) if settings.buys else (rent_usd, c.purchase_usd))
    could_win = (c.runner_up_cost >= c.cost) & (settings.rank_by != "speed")
    return with_chances(first, bill_usd).with_columns(
        both_tested=c.evidence.eq_missing("yours") & c.runner_up_evidence.eq_missing("yours"),
        runner_up_gap=c.runner_up_cost / c.cost - 1,
        runner_up_price_to_win=when(could_win, c.runner_up_price * c.cost / c.runner_up_cost, None),
        runs_in_budget=(pl.lit(settings.budget_usd, pl.Float64) / c.run_usd).floor(),
    )
