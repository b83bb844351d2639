"""The answer to a grid: the cheapest way to run so many of its scenarios, rung by rung."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import polars as pl

from gauge_batch.planner.grid.configurations import configurations, least_counts, running
from gauge_batch.planner.grid.patterns import Cover, Describer, as_bits
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c
from gauge_batch.schema.frames import CONFIGURATION_TABLE, SCENARIOS
from gauge_batch.schema.quantity import names_in
from gauge_batch.schema.scenario import Labels


def configuration(row: Mapping[str, Any]) -> str:
    return f"{row['gpus']:,.0f} × {row['gpu']}"


class Rung(NamedTuple):
    row: dict[str, Any]  # of the configurations
    adds: Cover  # over the rung below
    drops: int  # that the rung below runs and this one does not, on another type of GPU
    leaves: Cover


@dataclass(frozen=True)
class Grid:
    members: pl.Series  # its scenarios
    is_asked: bool  # False if every row has demand: the members are then all scenarios, each as one replica
    counts: pl.DataFrame  # the fewest GPUs of each type for each member
    configurations: pl.DataFrame
    axes: pl.DataFrame
    gpus: pl.DataFrame

    def table(self) -> pl.DataFrame:
        return CONFIGURATION_TABLE.of(self.configurations)

    @cached_property
    def _describer(self) -> Describer:
        return Describer(self.axes.filter(c.scenario.is_in(self.members.implode())).drop("scenario"))

    def _rungs(self, rows: Iterable[dict[str, Any]]) -> list[Rung]:
        rungs, below, every, cover = [], 0, self._describer.all, self._describer.cover
        for row in rows:
            runs = self._runs[row["gpu"], row["gpus"]]
            rungs.append(Rung(row, cover(runs & ~below), (below & ~runs).bit_count(), cover(every & ~runs)))
            below = runs
        return rungs

    @cached_property
    def _runs(self) -> dict[tuple[str, float], int]:
        """The members that each configuration runs."""
        keys = self.configurations.select("gpu", "gpus").rows()
        return dict(
            zip(
                keys,
                as_bits(self.matrix, (pl.nth(self.matrix.columns.index(gpu)) <= gpus for gpu, gpus in keys)),
                strict=True,
            )
        )

    @cached_property
    def matrix(self) -> pl.DataFrame:
        """A row for each member, and for each GPU type the fewest on which it fits."""
        named = self.counts.drop_nulls("fits_gpus").join(self.gpus.select("gpu_index", "gpu"), on="gpu_index")
        wide = named.select("gpu", "fits_gpus", **{"": c.scenario}).pivot("gpu", index="")
        return self.members.to_frame("").join(wide, on="", how="left", maintain_order="left").drop("")

    @cached_property
    def ladder(self) -> list[Rung]:
        """From the cheapest. Of configurations at one price, only the best is a rung."""
        best = self.configurations.filter("frontier").unique("price", keep="first", maintain_order=True)
        return self._rungs(best.reverse().to_dicts())

    @cached_property
    def ladders(self) -> dict[str, list[Rung]]:
        """Each GPU type's own."""
        rows = self.configurations.sort("gpu", "gpus").to_dicts()
        return {gpu: self._rungs(own) for gpu, own in groupby(rows, itemgetter("gpu"))}

    @cached_property
    def landmarks(self) -> list[Rung]:
        """The rungs that sum it up: the top one, the most for half its price, and the most scenarios for a dollar."""
        if not self.ladder:
            return []
        halves = [rung for rung in self.ladder if rung.row["price"] <= self.ladder[-1].row["price"] / 2]
        thriftiest = min(halves, key=lambda rung: rung.row["price"] / rung.row["scenarios"], default=self.ladder[0])
        named = [self.ladder[-1], *halves[-1:], thriftiest]
        return [rung for n, rung in enumerate(named) if rung not in named[:n]]

    @property
    def not_on_owned(self) -> pl.Series:
        """The members that no type of GPU that the user owns runs, even tightly."""
        within = self.counts.join(self.gpus.select("gpu_index", "owned"), on="gpu_index").filter(
            c.tight_gpus <= c.owned
        )
        return self.members.filter(~self.members.is_in(within["scenario"].implode()))

    @property
    def _most_first(self) -> pl.DataFrame:
        return self.configurations.sort(
            -c.scenarios, "rank", "purchase_usd", "usd_per_hour", nulls_last=True, maintain_order=True
        )

    @property
    def beyond(self) -> dict[str, Any] | None:
        """A configuration that runs more than the top rung, but lacks the price that would put it on the ladder."""
        return next(self._most_first.head(1).filter(c.rank.is_null()).iter_rows(named=True), None)

    @property
    def top(self) -> dict[str, Any] | None:
        """The configuration that answers the grid."""
        return self.beyond or (self.ladder[-1].row if self.ladder else None)

    @cached_property
    def by_gpu(self) -> pl.DataFrame:
        """Each type's best configuration, with how many scenarios one GPU, one node and those you own run."""
        facts = self.gpus.select("gpu_index", "gpus_per_node", "owned")
        within = {"on_one_gpu": pl.lit(1), "on_one_node": c.gpus_per_node, "on_owned": c.owned}
        reach = (
            self.counts.join(facts, on="gpu_index")
            .group_by("gpu_index")
            .agg(**{name: (c.fits_gpus <= gpus).sum() for name, gpus in within.items()})
        )
        best = self._most_first.unique("gpu_index", keep="first", maintain_order=True)
        return best.join(reach, on="gpu_index", maintain_order="left").join(
            facts, on="gpu_index", maintain_order="left"
        )


def axes_of(market: Market) -> pl.DataFrame:
    """`scenario`, its `mode` and `model`, and each other column of the sheet in which scenarios differ."""
    typed = set(market.work.inputs.source.columns)
    typed |= {"sequence_length"} if "prompt_length" in typed else set()
    names = [name for name in SCENARIOS.columns if name in typed and name not in ("mode", "model", *names_in(Labels))]
    values = market.work.scenarios.select("scenario", "mode", "model", *names).collect()
    values = values.with_columns(pl.selectors.enum().cast(pl.String))
    return values.drop(name for name in names if values[name].n_unique() == 1)


def grid_of(market: Market, priced: pl.DataFrame, jobs: pl.DataFrame) -> Grid:
    is_asked = jobs["in_grid"].any()
    members = (jobs.filter("in_grid") if is_asked else jobs)["scenario"]
    runs = running(market, priced, members)
    counts = least_counts(market, priced, runs)
    return Grid(
        members, is_asked, counts, configurations(market, runs, counts, len(members)), axes_of(market), market.gpus
    )
