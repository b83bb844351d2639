"""The whole sheet at once: the order, the price of standardising, and what an owned cluster carries."""

from typing import Any

import polars as pl

from gauge_batch.estimator.graph import Graph, c, when
from gauge_batch.planner import costs
from gauge_batch.planner.recipes import text
from gauge_batch.planner.sizing import BY_WORK
from gauge_batch.planner.workload import Workload
from gauge_batch.schema.tables import Settings

STRANDED_NAMES = 12
SUMMED = ("total_gpus", "nodes", "spare_nodes", "order_nodes", "order_gpus", "order_kw", "order_usd",
          "usd_per_hour", "rent_usd_per_year", "owned_usd_per_year", "running_usd_per_year")  # fmt: skip
_NODE = ("gpu_index", "node_usd", "node_kw", "nodes_per_rack")


def _sum(name: str) -> pl.Expr:
    """A sum with a missing price stays missing."""
    return when(c(name).is_not_null().all(), c(name).sum(), None).alias(name)


def _turn() -> pl.Expr:
    return pl.coalesce("share " + c.time_share, "job " + c.job_key.cast(pl.String))


def _taking_turns(lines: pl.DataFrame) -> pl.DataFrame:
    """Of jobs that share time on one GPU type, the largest holds the nodes and the others ride along."""
    lines = lines.with_columns(turn=_turn())
    ordered = lines.sort("order_nodes", "total_gpus", descending=True, maintain_order=True)
    riders = c.job_name.slice(1).str.join(", ").over("turn", "gpu_index").replace("", None)
    return ordered.with_columns(shared_with=riders).unique(["turn", "gpu_index"], keep="first").sort("job_key")


def order_lines(work: Workload, picks: pl.DataFrame) -> pl.DataFrame:
    """One line for each job's counted pick, in whole nodes of its own."""
    lines = _taking_turns(picks.filter("counted", "answered")).join(
        work.gpus.select(_NODE), on="gpu_index", maintain_order="left"
    )
    return _costed(lines, work.settings)


def summed_lines(lines: pl.DataFrame, s: Settings) -> pl.DataFrame:
    """Many lines as a few that cost the same."""
    sums = lines.group_by("gpu", "spans_nodes", maintain_order=True).agg(
        c("gpus_per_node", "node_usd", "node_kw", "user_facts").first(),
        *map(_sum, ("total_gpus", "nodes", "spare_nodes", "order_nodes", "usd_per_hour")),
        jobs=pl.len(),
    )
    return _costed(sums, s)


def _costed(lines: pl.DataFrame, s: Settings) -> pl.DataFrame:
    graph = Graph(costs.ownership(s))
    return graph.derive(lines.lazy(), graph.formulas).collect(engine="in-memory")


def by_gpu(lines: pl.DataFrame) -> pl.DataFrame:
    """The order's lines added up by GPU type."""
    sums = map(_sum, SUMMED)
    grouped = lines.group_by("gpu", maintain_order=True).agg(
        c("gpus_per_node", "node_usd", "node_kw", "nodes_per_rack", "user_facts").first(),
        *sums,
        jobs=pl.len(),
    )
    return grouped.with_columns(
        racks=when(c.nodes_per_rack > 0, (c.order_nodes / c.nodes_per_rack).ceil(), None),
        pooled_nodes=(c.total_gpus / c.gpus_per_node).ceil(),
    )


def total(by_type: pl.DataFrame, s: Settings) -> dict[str, Any]:
    sums = by_type.select(_sum(name) for name in (*SUMMED, "racks", "pooled_nodes"))
    return sums.with_columns(**costs.against_rent(s)).row(0, named=True)


def owned_total(jobs: pl.DataFrame, types: pl.DataFrame) -> dict[str, Any]:
    bought = types.select(_sum("buy_nodes"), _sum("buy_usd")).row(0, named=True)
    return bought | {"jobs_on_owned": jobs["on_owned"].sum()}


def standardised(work: Workload, ranked: pl.DataFrame, picks: pl.DataFrame) -> pl.DataFrame:
    """For each GPU type, every answered job on that type alone, against the same jobs in the best mix.

    The premium weighs each job by what its winner costs in a year, or for its run.
    """
    rank_by = work.settings.rank_by
    yearly = c.usd_per_hour * costs.HOURS_PER_YEAR * work.settings.utilisation
    weight = (
        pl.coalesce(c.run_usd, yearly)
        if rank_by == "rent"
        else c.total_gpus * c.owned_usd_per_gpu_hour
        if rank_by in BY_WORK
        else c.cost
    )
    jobs = picks.filter("counted", "answered").select(
        "job_key",
        "job_name",
        "time_share",
        best_cost=c.cost,
        weight=weight,
        best_order_usd=c.order_usd,
        best_demand=c.has_demand,
    )
    variants = (
        picks.select("scenario", "job_key", "has_demand").join(jobs, on="job_key").filter(c.has_demand == c.best_demand)
    )
    leading = ranked.lazy().filter(c.leads, c.rank.is_not_null()).join(variants.lazy(), on="scenario")
    best = leading.sort("verdict_code", "cost", "scenario").unique(["job_key", "gpu_index"], keep="first").collect()
    sized = work.evaluate(best, ["order_nodes", "order_usd", "usd_per_hour"])
    covered = sized.group_by("gpu_index").agg(
        jobs=pl.len(),
        tight_jobs=(c.verdict_code > 0).sum(),
        premium=(c.weight * c.cost / c.best_cost).sum() / c.weight.sum() - 1,
    )
    bought = _taking_turns(sized).group_by("gpu_index").agg(map(_sum, ("order_nodes", "usd_per_hour", "order_usd")))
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
        .join(work.gpus.select("gpu_index", "gpu", "user_facts"), on="gpu_index")
    )
    return table.with_columns(c.stranded_jobs.fill_null(0), c.premium.round(9)).sort(
        "stranded_jobs", "premium", "gpu_index"
    )


def least_needs(work: Workload, ranked: pl.DataFrame, picks: pl.DataFrame) -> pl.DataFrame:
    """The fewest GPUs of each type that run each job, over all its alternatives."""
    passing = ranked.lazy().filter("passes").join(picks.lazy().select("scenario", "job_key"), on="scenario")
    fewest = passing.sort("verdict_code", "total_gpus", "scenario").unique(["job_key", "gpu_index"], keep="first")
    facts = work.gpus.lazy().select("gpu_index", "gpu", "owned", "gpus_per_node", "node_usd")
    return (
        fewest.select("job_key", "gpu_index", "verdict_code", need=c.total_gpus).join(facts, on="gpu_index").collect()
    )


def not_on_owned(work: Workload, needs: pl.DataFrame, picks: pl.DataFrame) -> pl.DataFrame:
    """Counted scenarios that no owned GPU type can run, paired with each type that they may use."""
    owned = work.gpus.filter(c.owned > 0).select(target=c.gpu, owned=c.owned)
    jobs = picks.filter("counted", "passes").join(needs.filter(c.need <= c.owned), on="job_key", how="anti")
    pairs = work.given.join(jobs, on="scenario", how="semi").select("scenario", "gpu").join(owned, how="cross")
    return pairs.filter(c.gpu.is_null() | (c.gpu == c.target)).drop("gpu").sort("scenario", "target")


def on_owned(work: Workload, needs: pl.DataFrame, picks: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Where each job goes, and each GPU type's nodes used, free and to buy. Jobs share nodes; no spares.

    Owned GPUs go first to the jobs that would cost most to buy for. This is greedy, not a proven optimum.
    """
    jobs = picks.filter("counted").select("scenario", "job_key", "job_name", "reason", turn=_turn())
    jobs = jobs.join(
        needs.select("job_key").unique().with_columns(runs=True),
        on="job_key",
        how="left",
        maintain_order="left",
    )
    members = jobs.filter("runs").with_columns(members=pl.len().over("turn")).join(needs, on="job_key")
    units = (
        members.group_by("turn", "gpu_index")
        .agg(
            c("gpu", "owned", "gpus_per_node", "node_usd").first(),
            c("need", "verdict_code").max(),
            whole=pl.len() == c.members.first(),
        )
        .filter("whole")
    )
    price = c.need / c.gpus_per_node * c.node_usd
    units = units.with_columns(
        avoided=price.min().over("turn") / c.need, choices=(c.need <= c.owned).sum().over("turn")
    ).sort("choices", "avoided", "turn", descending=[False, True, False], nulls_last=True)
    free = dict(work.gpus.filter(c.owned > 0).select("gpu_index", "owned").rows())
    placed = units.clear()
    for index in free:
        while (
            waiting := units.filter(c.gpu_index == index, c.need <= free[index]).join(
                placed, on="turn", how="anti", maintain_order="left"
            )
        ).height:
            taken = waiting.filter(c.need.cum_sum() <= free[index])
            placed, free[index] = pl.concat([placed, taken]), free[index] - taken["need"].sum()
    spare = c.gpu_index.replace_strict(free, default=0.0, return_dtype=pl.Float64)
    rest = units.join(placed, on="turn", how="anti").with_columns(
        outlay=((c.need - spare) / c.gpus_per_node).ceil() * c.node_usd
    )
    rest = rest.sort("verdict_code", "outlay", "gpu_index", nulls_last=True).unique("turn", keep="first").drop("outlay")
    where = pl.concat([placed.with_columns(on_owned=True), rest.with_columns(on_owned=False)])
    demand = where.group_by("gpu_index").agg(used_gpus=c.need.filter(c.on_owned).sum(), wanted_gpus=c.need.sum())
    types = work.gpus.select("gpu_index", "gpu", "owned", "gpus_per_node", "node_usd").join(
        demand, on="gpu_index", how="left", maintain_order="left"
    )
    types = (
        types.filter((c.owned > 0) | (c.wanted_gpus > 0))
        .with_columns(c("used_gpus", "wanted_gpus").fill_null(0))
        .with_columns(
            owned_nodes=(c.owned / c.gpus_per_node).ceil(),
            used_nodes=(c.used_gpus / c.gpus_per_node).ceil(),
            buy_nodes=((c.wanted_gpus - c.owned).clip(0) / c.gpus_per_node).ceil(),
        )
    )
    types = types.with_columns(
        free_nodes=c.owned_nodes - c.used_nodes, buy_usd=when(c.buy_nodes > 0, c.buy_nodes * c.node_usd)
    )
    jobs = jobs.join(
        where.select("turn", "gpu", "need", "on_owned", "owned"), on="turn", how="left", maintain_order="left"
    )
    status = text(
        c.runs.is_null(),
        "does not run as stated",
        text(
            c.gpu.is_null(),
            "no one GPU type runs all the jobs that share its time",
            text(
                c.on_owned,
                "runs on what is owned",
                text(c.need <= c.owned, "would run alone, but not beside the others", "needs a purchase"),
            ),
        ),
    )
    return jobs.with_columns(status=status, reason=text(c.runs.is_null(), c.reason)), types
