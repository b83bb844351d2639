"""Which scenario of a job counts. Each case takes its best alternative, and the job its most demanding case."""

import polars as pl

from gauge_batch.planner.ranking.judging import Cost
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.quantity import names
from gauge_batch.schema.scenario import SETTLED_COLUMNS

_CASE = ["job", "mode", "shape", *(name for name, column in SETTLED_COLUMNS.items() if column.case)]
_FIRST = ("rank", "passes", "verdict_code", "cost", "miss")


def _best_first() -> list[pl.Expr]:
    """An answer before the nearest miss, a sure fit before a tight one, then the lower cost."""
    return [c.rank.is_null(), ~c.passes, when(c.passes, c.verdict_code, 0), when(c.passes, c.cost, c.miss), c.scenario]


def _hardest_first() -> list[pl.Expr]:
    """A case with no answer, then the one that takes the dearest hardware to run at all, then the most work."""
    more = [-amount for amount in (c.least_price, c.cost, c.requests_per_s, c.train_tokens, c.sequence_length)]
    longer = [-c.runs_per_month, -c.average_requests_per_s, -c.growth_per_year, c.start_month, -c.end_month]
    return [c.rank.is_not_null(), *more, c.deadline_days, c.max_tpot_ms, c.max_ttft_ms, *longer, c.scenario]


def jobs_of(market: Market, ranking: pl.DataFrame) -> pl.DataFrame:
    """One row for each scenario. A job is a row with demand, or all such rows of a group; the rest are `in_grid`.

    `contends` marks the alternatives of each row's deciding case, and `counted` the best of a job's. A row or group of
    the grid has a `counted` scenario too, its cheapest, for its line in `Plan.order`.
    """
    prices = market.derive(market.gpus, names(Cost.unit_price))["unit_price"]
    price = when(c.rank.is_not_null(), c.total_gpus * pl.lit(prices).gather(c.gpu_index), None)
    first = ranking.select("scenario", "place", *_FIRST, least_price=price.min().over("scenario")).filter(c.place == 1)
    stated = market.work.scenarios.select(
        "scenario",
        *_CASE,
        job_key=when(c.group.is_null(), c.job, c.job.min().over("group")),
        job_name=pl.coalesce(c.group, c.id),
        in_grid=c.requests_per_s.is_null() & c.train_tokens.is_null(),
    )
    rows = stated.collect().join(first, on="scenario").with_columns(case=c.scenario.min().over(_CASE))
    rows = rows.with_columns(c.least_price.min().over("case")).sort(_best_first(), nulls_last=True)
    cases = rows.filter(~c.in_grid).unique("case", keep="first")
    deciding = cases.sort(_hardest_first(), nulls_last=True).unique("job", keep="first")
    rows = rows.with_columns(contends=c.case.is_in(deciding["case"].implode()) | c.in_grid.all().over("job_key"))
    return rows.select(
        "scenario",
        "job",
        "job_key",
        "job_name",
        "case",
        "in_grid",
        "contends",
        counted=c.contends & (c.contends.cum_sum().over("job_key") == 1),
        answered=c.rank.is_not_null(),
        alternatives=c.contends.sum().over("job_key"),
        cases=c.case.filter(~c.in_grid).n_unique().over("job"),
    ).sort("scenario")


def not_on_owned(market: Market, ranking: pl.DataFrame, picks: pl.DataFrame) -> pl.Series:
    """The counted scenarios of the jobs that no owned type has enough GPUs for, in all their cases."""
    within = ranking.filter("passes", c.total_gpus <= pl.lit(market.gpus["owned"]).gather(c.gpu_index))
    jobs = picks.filter(~c.in_grid)
    rows = within.select("scenario", "gpu_index").join(jobs, on="scenario")
    carried = rows.filter(c.case.n_unique().over("job", "gpu_index") == c.cases)
    return jobs.filter("counted").join(carried, on="job_key", how="anti")["scenario"]
