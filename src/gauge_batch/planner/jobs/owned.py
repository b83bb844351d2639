"""What an owned cluster carries, and what closes the gap."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from gauge_batch.planner.jobs.cases import on_each_gpu
from gauge_batch.planner.jobs.order import known_sum, turn
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, text, when


@dataclass(frozen=True)
class Owned:
    jobs: pl.DataFrame  # where each goes
    gpus: pl.DataFrame  # each type's nodes used, free and to buy
    total: dict[str, Any]
    short: pl.Series  # the scenarios of the jobs that no owned type runs


def on_owned(market: Market, ranked: pl.DataFrame, picks: pl.DataFrame) -> Owned | None:
    if not (market.gpus["owned"] > 0).any() or picks["in_grid"].all():
        return None
    needs = _least_needs(market, ranked, picks)
    jobs, types = _placed(market, needs, picks)
    total = types.select(known_sum("buy_nodes"), known_sum("buy_usd")).row(0, named=True)
    short = picks.filter("counted", ~c.in_grid).join(needs.filter(c.need <= c.owned), on="job_key", how="anti")
    return Owned(jobs, types, total | {"jobs_on_owned": jobs["on_owned"].sum()}, short["scenario"])


def _least_needs(market: Market, ranked: pl.DataFrame, picks: pl.DataFrame) -> pl.DataFrame:
    """The fewest GPUs of each type that run each job, in each case by its leanest alternative."""
    fewest = on_each_gpu(ranked.filter("passes"), picks, "total_gpus")
    facts = market.gpus.select("gpu_index", "gpu", "owned", "gpus_per_node", "node_usd")
    return fewest.select("job_key", "gpu_index", "verdict_code", need=c.total_gpus).join(facts, on="gpu_index")


def _placed(market: Market, needs: pl.DataFrame, picks: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Where each job goes, and each GPU type's nodes used, free and to buy. Jobs share nodes; no spares.

    Owned GPUs go first to the jobs that would cost most to buy for. This is greedy, not a proven optimum.
    """
    jobs = picks.filter("counted", ~c.in_grid).select("scenario", "job_key", "job_name", "reason", turn=turn())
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
    free = dict(market.gpus.filter(c.owned > 0).select("gpu_index", "owned").rows())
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
    types = market.gpus.select("gpu_index", "gpu", "owned", "gpus_per_node", "node_usd").join(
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
