"""The jobs and the offers as one problem, and its cheapest answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from gauge_batch.planner.fleet.choices import choices
from gauge_batch.planner.fleet.model import Model, Solution
from gauge_batch.planner.fleet.programme import EXACT_GAP
from gauge_batch.planner.fleet.shortlist import BRISK, FULL, Effort, rough_total_usd, shortlisted
from gauge_batch.planner.fleet.supply import OWNED, SHAPE, hosts, in_pools, supply
from gauge_batch.planner.fleet.timeline import Timeline, timeline
from gauge_batch.planner.fleet.ways import demands, ways
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c
from gauge_batch.schema.settings import Settings

FEW_JOBS = 8  # are solved to the end, and so is each rival of theirs
SCOUTED_JOBS = 30  # past this, a search of all GPU types can take most of a minute
FABRIC_GBS = 10  # for each GPU. Across nodes on less, which is ordinary Ethernet, is a last resort.
FINE_TERMS = 2500  # choices × periods × levels, above which jobs are assigned on the coarse timeline


@dataclass(frozen=True)
class Problem:
    ways: pl.DataFrame
    offers: pl.DataFrame
    settings: Settings
    fine: Timeline
    coarse: Timeline
    demand: pl.DataFrame

    def with_offers(self, *conditions: pl.Expr) -> "Problem":
        """The owned GPUs stay."""
        return replace(self, offers=self.offers.filter(pl.all_horizontal(conditions) | (c.term == OWNED)))

    def admitted(self, on_paper: bool = False, stale: bool = False) -> "Problem":
        """Without what is in doubt, unless it is let in or a job has nothing else. A tight fit is the last resort."""
        shapes = self.ways.select("shape", *SHAPE).unique()
        hosted = hosts(shapes, self.offers).select("shape", "pool").join(self.offers, on="pool")
        sure = hosted.group_by("shape").agg(priced=(~c.doubted | stale).any())
        doubts = (c.verdict_code, c.improvised, c.doubted & (not on_paper), ~c.priced)
        doubt = pl.sum_horizontal(each.cast(pl.Int8) * 2**n for n, each in enumerate(reversed(doubts)))
        kept = self.ways.join(sure, on="shape", maintain_order="left").filter(doubt == doubt.min().over("job_key"))
        needed = c.gpu_index.is_in(kept.filter(~c.priced)["gpu_index"].implode())
        return replace(self.with_offers(~c.doubted | stale | needed), ways=kept.drop("priced"))

    def solve(self, effort: Effort = FULL) -> Solution:
        """However the jobs are given their ways, what is acquired for them is worked out month by month."""
        many = self.ways["job_key"].n_unique() > FEW_JOBS
        effort = effort if many else FULL
        few, cut = shortlisted(choices(self.ways, self.offers, self.settings), self.settings, effort)
        open_legs = few.legs.filter(~c.settled)
        coarse = open_legs.height * self.fine.cells > FINE_TERMS and self.coarse.cells < self.fine.cells
        if coarse:
            taken = Model(few, self.coarse, self.settings).solve(effort.gap).legs
            # Runs choose again how they are paid for, and so does a job for which the averages left no room.
            again = (
                c.trains & c.way.is_in(taken["way"].implode()) & (taken.height * self.fine.periods.height <= FINE_TERMS)
            ) | ~c.job_key.is_in(taken["job_key"].implode())
            few = few.among(few.legs.filter(c.choice.is_in(taken["choice"].implode()) | again))
        rounded = self.coarse.periods.height < self.fine.periods.height
        solution = Model(few, self.fine, self.settings).solve(effort.gap if many else EXACT_GAP, True, rounded)
        return replace(solution, by_shortcut=cut or coarse)

    def scouted(self, tried: Sequence[int] = ()) -> Solution | None:
        """The best on the types that a search of them all takes, on yearly averages. Rough costs often miss those."""
        if self.ways["gpu_index"].n_unique() <= FULL.types or self.ways["job_key"].n_unique() > SCOUTED_JOBS:
            return None
        every = choices(self.ways, self.offers, self.settings)
        taken = Model(every.among(every.legs), self.coarse, self.settings).solve(BRISK.gap).legs
        ways = self.ways.join(taken, on="gpu_index", how="semi", maintain_order="left")
        return None if ways["gpu_index"].is_in(tried).all() else replace(self, ways=ways).solve()

    def rival(self) -> Solution:
        """The better of both searches, the first with less effort where jobs are many."""
        first = self.solve(BRISK)
        other = self.scouted(first.legs["gpu_index"].to_list() if first.gap <= BRISK.gap else [])
        return other if other and other.jobs >= first.jobs and other.usd < first.usd else first

    def rough(self, signed: pl.DataFrame | None = None, also: Sequence[int] = ()) -> Solution:
        """Good enough to compare with another such."""
        few, _ = shortlisted(choices(self.ways, self.offers, self.settings), self.settings, BRISK, also)
        return Model(few, self.coarse, self.settings, signed).solve(BRISK.gap)

    def rough_total_usd(self) -> float:
        return rough_total_usd(choices(self.ways, self.offers, self.settings), self.settings)


def is_improvised() -> pl.Expr:
    return c.network.is_between(0, FABRIC_GBS, closed="none")


def problem(market: Market, priced: pl.DataFrame, jobs: pl.DataFrame) -> Problem:
    """All that the settings allow, with what is `doubted` marked."""
    settings, demand, offers = market.settings, demands(market, jobs), supply(market)
    found = ways(market, priced, demand, offers)
    demand = demand.join(found, on="scenario", how="semi")
    fine, coarse = (timeline(demand, settings, coarse) for coarse in (False, True))
    months = (
        fine.months.join(fine.periods, on="period")
        .sort("scenario", "period")
        .group_by("scenario")
        .agg(months_worth=c.worth.sum(), mean_grown=(c.grown * c.worth).sum() / c.worth.sum(), peak_grown=c.grown.max())
    )
    named = [*market.work.given["gpu"].drop_nulls().unique(), *settings.only_gpus.split(", ")]
    named += market.work.inputs.offers.filter(origin="yours")["gpu"].to_list()
    vouched = c.gpu_index.is_in(market.gpus.filter(c.gpu.is_in(named) | (c.user_facts != ""))["gpu_index"].implode())
    found = found.join(months, on="scenario", maintain_order="left").with_columns(
        mean_load=c.average_share.fill_null(settings.utilisation), doubted=(c.evidence == "spec") & ~vouched
    )
    owned = c.gpu_index.is_in(offers.filter(term=OWNED)["gpu_index"].implode())
    found = found.with_columns(improvised=is_improvised() & ~owned)
    offers = in_pools(offers, found, settings).with_columns(
        doubted=c.stale & ~vouched, outlasts=not demand["goes_on"].any()
    )
    return Problem(found, offers, settings, fine, coarse, demand)
