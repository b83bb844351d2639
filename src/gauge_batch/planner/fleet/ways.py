"""Each job's few undominated ways to run, with its demand over time."""

import polars as pl

from gauge_batch.estimator.support.checks import Host
from gauge_batch.planner.fleet.supply import SHAPE, is_hourly
from gauge_batch.planner.fleet.timeline import DAYS_PER_MONTH
from gauge_batch.planner.ranking.leverage import Leverage
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, least, when
from gauge_batch.schema.facts import Gpu
from gauge_batch.schema.frames import PLACEMENTS
from gauge_batch.schema.outputs import Figure, Size, Trust
from gauge_batch.schema.quantity import names
from gauge_batch.search.search import search
from gauge_batch.search.shortlist import TIES
from gauge_batch.search.sizing import Scored, SizedService

WORTH_MORE_GPUS = 0.98  # a wider way must do the work in this share of a narrower one's GPU time
_FIGURES = names(
    Size.days, SizedService.sized_requests_per_s, SizedService.replica_requests_per_s, Trust.evidence,
    Gpu.gpus_per_node, Gpu.network_gbs, Scored.meets_targets, Leverage.tried_error, Leverage.slower_leverage,
    Leverage.breaks_limits, Figure.host_memory_bytes, Host.least_host_bytes, Gpu.fixed_host_gb,
)  # fmt: skip
_OF_OPTION = [*PLACEMENTS.columns, "verdict_code", "total_gpus", "time_score", "score", "mtok_gpu_hours"]


def demands(market: Market, jobs: pl.DataFrame) -> pl.DataFrame:
    """Each job's scenarios. A run must end within `allowed_days`, and a single one needs no month after that."""
    horizon = market.settings.horizon_months
    stated = market.work.scenarios.select(
        "scenario", "trains", "time_share", "runs_per_month", "deadline_days", "train_tokens",
        c.start_month.fill_null(1).cast(pl.Int64), end_month=least(c.end_month, horizon).cast(pl.Int64),
        growth_per_year=when(c.trains & c.runs_per_month.is_null(), 0.0, c.growth_per_year.fill_null(0.0)),
        goes_on=(~c.trains | c.runs_per_month.is_not_null()) & (c.end_month > horizon).fill_null(True),
        average_share=(c.average_requests_per_s / c.requests_per_s).round(4).clip(1e-4),
    )  # fmt: skip
    rows = jobs.filter(~c.in_grid).join(stated.collect(), on="scenario", maintain_order="left")
    rows = rows.with_columns(
        allowed_days=when(c.trains, least(c.deadline_days, (c.end_month - c.start_month + 1) * DAYS_PER_MONTH), None),
        once=c.trains & c.runs_per_month.is_null(),
        turn=when(
            c.time_share.is_not_null() & (c.job_key.n_unique().over("time_share") > 1),
            c.job_key.min().over("time_share"),
            None,
        ),
    )
    due = c.start_month + (c.allowed_days / DAYS_PER_MONTH - 1e-9).ceil().cast(pl.Int64) - 1
    return rows.with_columns(last_month=when(c.once, due, c.end_month)).filter(c.start_month <= c.end_month)


def ways(market: Market, priced: pl.DataFrame, demand: pl.DataFrame, offers: pl.DataFrame) -> pl.DataFrame:
    """`work` is a service's replicas at its stated peak before rounding, or a run's days."""
    passing = priced.filter("passes", c.scenario.is_in(demand["scenario"].implode())).select(_OF_OPTION)
    passing = passing.filter(c.gpu_index.is_in(offers["gpu_index"].implode()))
    passing = _of_hardest_case(passing, demand)
    sizes = offers.filter(is_hourly(), c.size > 1).select("gpu_index", gpus=c.size).unique()
    options = pl.concat([passing, *_further(market, passing, demand, sizes)])
    node = pl.lit(market.gpus["gpus_per_node"]).gather(c.gpu_index)
    rows = market.work.evaluate(_fewest_hours(options, demand, sizes, _spare_gpus(market, node)), _FIGURES)
    rows = rows.with_columns(network=when(c.gpus > c.gpus_per_node, c.network_gbs))
    rows = pl.concat([rows, *_on_slower_networks(market, rows.filter(c.network > 0), offers)])
    rows = rows.join(demand, on="scenario").filter(
        c.meets_targets, (c.days <= c.allowed_days * (1 + 1e-9)).fill_null(True)
    )
    host_bytes = when(c.fixed_host_gb.is_null(), c.host_memory_bytes, c.least_host_bytes)
    rows = rows.with_columns(
        node=c.gpus_per_node,
        host_gib=(host_bytes / 2**30).ceil().fill_null(0.0),
        work=pl.coalesce(c.days, c.sized_requests_per_s / c.replica_requests_per_s),
        width=c.gpus + _spare_gpus(market, c.gpus_per_node),
    )
    rows = rows.sort("job_key", "gpu_index", "gpus", "network", "verdict_code", "scenario").with_row_index("way")
    return rows.with_columns(shape=c.way.min().over(SHAPE))


def _spare_gpus(market: Market, node: pl.Expr) -> pl.Expr:
    """That a run across nodes holds."""
    nodes = ((c.gpus / node).ceil() * market.settings.training_spare_share + 0.5).floor()
    return when(c.trains & (c.gpus > node), nodes * node)


def _of_hardest_case(options: pl.DataFrame, demand: pl.DataFrame) -> pl.DataFrame:
    """On each GPU type that runs all of a row's cases, the options of the case that takes most of it."""
    rows = options.join(demand.select("scenario", "job", "case", "cases", "contends"), on="scenario")
    cases = rows.group_by("job", "gpu_index", "case").agg(c("cases", "contends").first(), c.score.min())
    hardest = cases.filter(pl.len().over("job", "gpu_index") == c.cases).sort(
        "score", "contends", "case", descending=True
    )
    return rows.join(hardest.unique(["job", "gpu_index"], keep="first"), on=["case", "gpu_index"], how="semi").select(
        _OF_OPTION
    )


def _further(market: Market, options: pl.DataFrame, demand: pl.DataFrame, sizes: pl.DataFrame) -> list[pl.DataFrame]:
    """Runs that the ranking had no cause to keep: those that fill a rented instance, or end within the job's months."""
    runs = options.join(demand.filter("trains").select("scenario", "allowed_days", "train_tokens"), on="scenario")
    days = c.mtok_gpu_hours * c.train_tokens / 1e6 / c.gpus / 24
    late = runs.filter(days * 1.25 > c.allowed_days).select("scenario", "allowed_days").unique()
    given = market.work.given.filter(c.gpus.is_null())
    hurried = given.join(late, on="scenario").filter(c.deadline_days.ne_missing(c.allowed_days))
    filled = runs.select("scenario", "gpu_index", least=c.gpus).join(sizes, on="gpu_index").filter(c.least < c.gpus)
    filled = given.drop("gpus").join(filled.select("scenario", c.gpus.cast(pl.Int64)).unique(), on="scenario")
    filled = filled.filter(c.gpus % (c.tp.fill_null(1) * c.pp.fill_null(1) * c.cp.fill_null(1)) == 0)
    changed = pl.concat(
        [part.select(given.columns) for part in (hurried.with_columns(deadline_days=c.allowed_days), filled)]
    )
    if changed.is_empty():
        return []
    changed = changed.sort("scenario", "gpus")
    varied = Market(market.work.variant(changed.drop("scenario").with_row_index("scenario")))
    found = varied.priced(search(varied.work, runs["gpu_index"].unique().sort())).filter("passes")
    found = found.with_columns(scenario=pl.lit(changed["scenario"]).gather(c.scenario), twin=varied.work.is_parallel())
    recipes = (
        market.work.stated_placements()
        .select("scenario", "recipe")
        .join(market.work.recipes.select("recipe", "parallel_recipe"), on="recipe")
    )
    found = (
        found.drop("recipe").join(recipes, on="scenario").with_columns(recipe=when(c.twin, c.parallel_recipe, c.recipe))
    )
    return [found.join(runs, on=["scenario", "gpu_index"], how="semi").select(_OF_OPTION)]


def _fewest_hours(
    options: pl.DataFrame, demand: pl.DataFrame, sizes: pl.DataFrame, spare_gpus: pl.Expr
) -> pl.DataFrame:
    """For each job, GPU and verdict: the best at each count, where that beats every smaller count or is needed."""
    loads = demand.select("scenario", "job_key", "job", "trains", "allowed_days", "train_tokens")
    rows = options.join(loads, on="scenario").with_columns(hours=c.mtok_gpu_hours)
    rows = rows.filter((c.hours * c.train_tokens / 1e6 / c.gpus / 24 <= c.allowed_days * (1 + 1e-9)).fill_null(True))
    line = ["job", "gpu_index", "verdict_code"]
    best = rows.sort(*line, "gpus", "hours", *TIES, "scenario").unique(
        [*line, "gpus"], keep="first", maintain_order=True
    )
    held_hours = c.hours * (1 + spare_gpus / c.gpus)
    better = (held_hours < WORTH_MORE_GPUS * held_hours.cum_min().shift(1).over(line)).fill_null(True)
    fewest = c.total_gpus < c.total_gpus.cum_min().shift(1).over(line)
    filling = best.join(sizes.with_columns(fills=True), on=["gpu_index", "gpus"], how="left", maintain_order="left")
    in_time = c.allowed_days.is_not_null() & (
        c.fills | (c.hours * c.train_tokens / 1e6 / c.gpus / 24 * 1.25 > c.allowed_days).shift(1).over(line)
    )
    return filling.filter(better | fewest.fill_null(False) | in_time.fill_null(False)).select(_OF_OPTION)


def _on_slower_networks(market: Market, spanning: pl.DataFrame, offers: pl.DataFrame) -> list[pl.DataFrame]:
    slower = offers.filter(c.network > 0, c.network < c.usual_network).select("gpu_index", "network").unique()
    found = []
    for (network,), gpus in sorted(slower.partition_by("network", as_dict=True).items()):
        if (own := spanning.join(gpus, on="gpu_index", how="semi")).height:
            facts = market.work.gpus.with_columns(network_gbs=network)
            found.append(market.work.evaluate(own.select(_OF_OPTION), _FIGURES, facts).with_columns(network=network))
    return found
