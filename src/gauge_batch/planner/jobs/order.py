"""The order: each job in whole nodes with spares, added up by GPU type and in all."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from gauge_batch.planner.ranking.costs import Owning, PerGpu
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.facts import Price
from gauge_batch.schema.frames import ORDER_TABLE
from gauge_batch.schema.outputs import Order
from gauge_batch.schema.quantity import names, names_in

SUMMED = ("total_gpus", "nodes", "spare_nodes", "order_nodes", "order_gpus", "order_kw", "order_usd",
          "usd_per_hour", "rent_usd_per_year", "owned_usd_per_year", "running_usd_per_year")  # fmt: skip


@dataclass(frozen=True)
class Orders:
    """The jobs' lines and their totals. The grid's lines are in `table` alone."""

    lines: pl.DataFrame
    by_gpu: pl.DataFrame
    total: dict[str, Any]
    _market: Market
    _grid_lines: pl.DataFrame

    def table(self) -> pl.DataFrame:
        return ORDER_TABLE.of(pl.concat([self.lines, self._grid_lines]).sort("job_key").with_columns(job=c.job_name))

    def summed_from(self, first: int) -> pl.DataFrame:
        """The later lines, as a few that cost the same."""
        sums = (
            self.lines.slice(first)
            .group_by("gpu", "gpus_per_node", "spans_nodes", maintain_order=True)
            .agg(
                c("node_usd", "node_kw", "user_facts").first(),
                *map(known_sum, ("total_gpus", "nodes", "spare_nodes", "order_nodes", "usd_per_hour")),
                jobs=pl.len(),
            )
        )
        return _costed(self._market, sums)


def known_sum(name: str) -> pl.Expr:
    """A sum with a missing price stays missing."""
    return when(c(name).is_not_null().all(), c(name).sum(), None).alias(name)


def turn() -> pl.Expr:
    return pl.coalesce("share " + c.time_share, "job " + c.job_key.cast(pl.String))


def taking_turns(lines: pl.DataFrame) -> pl.DataFrame:
    """Of jobs that share time on one GPU type, the largest holds the nodes and the others ride along."""
    lines = lines.with_columns(turn=turn())
    ordered = lines.sort("order_nodes", "total_gpus", descending=True, maintain_order=True)
    riders = c.job_name.slice(1).str.join(", ").over("turn", "gpu_index").replace("", None)
    return ordered.with_columns(shared_with=riders).unique(["turn", "gpu_index"], keep="first").sort("job_key")


def _costed(market: Market, lines: pl.DataFrame) -> pl.DataFrame:
    return market.derive(lines, [name for name in names_in(Owning) if name != "spare_policy"])


def orders(market: Market, picks: pl.DataFrame) -> Orders:
    """One line for each job's counted pick, in whole nodes of its own."""
    counted = picks.filter("counted", "answered")
    counted = market.evaluate(counted, names(Price.node_usd, Price.node_kw, PerGpu.nodes_per_rack))
    counted = _costed(market, counted)
    lines, grid_lines = taking_turns(counted.filter(~c.in_grid)), taking_turns(counted.filter("in_grid"))
    by_gpu = lines.group_by("gpu", "gpus_per_node", maintain_order=True).agg(
        c("node_usd", "node_kw", "nodes_per_rack", "user_facts").first(),
        *map(known_sum, SUMMED),
        jobs=pl.len(),
    )
    by_gpu = by_gpu.with_columns(
        racks=when(c.nodes_per_rack > 0, (c.order_nodes / c.nodes_per_rack).ceil(), None),
        pooled_nodes=(c.total_gpus / c.gpus_per_node).ceil(),
    )
    sums = by_gpu.select(map(known_sum, (*SUMMED, "racks", "pooled_nodes")))
    total = market.derive(sums, names(Order.break_even_utilisation, Order.payback_months)).row(0, named=True)
    return Orders(lines, by_gpu, total, market, grid_lines)
