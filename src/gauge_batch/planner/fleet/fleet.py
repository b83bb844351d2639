"""The fleet that is recommended, and all that is concluded about it."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import polars as pl

from gauge_batch.catalog.offers import list_name
from gauge_batch.planner.fleet import review
from gauge_batch.planner.fleet.choices import ON_CAPACITY, replicas
from gauge_batch.planner.fleet.ledger import Ledger
from gauge_batch.planner.fleet.model import Solution
from gauge_batch.planner.fleet.problem import Problem, problem
from gauge_batch.planner.fleet.supply import OWNED, SHAPE, hosts
from gauge_batch.planner.ranking.details import detailed
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, say, text, when
from gauge_batch.schema.frames import FLEET_TABLE, PLACEMENTS
from gauge_batch.schema.offers import MARKET
from gauge_batch.schema.outputs import EVIDENCE


class Fleet:
    def __init__(self, market: Market, problem: Problem) -> None:
        self._market, self.problem, self.settings = market, problem, market.settings
        self._admitted = problem.admitted()
        with ThreadPoolExecutor(1) as pool:
            scouting = pool.submit(self._admitted.scouted)
            first = Ledger(self._admitted.solve(), self.settings)
            rivals = review.rivals(problem, first) if first.lines.height else []
        scouted = [Ledger(found, self.settings)] if (found := scouting.result()) else []
        # A restricted problem has another shortlist, and so may find what the first one passed over.
        better = [
            ledger
            for ledger in (*(rival.ledger for rival in rivals), *scouted)
            if ledger.solution.jobs >= first.solution.jobs
            and ledger.solution.usd < first.solution.usd * (1 - 1e-6)
            and review.types(ledger) <= max(review.types(first), self.settings.max_gpu_types)
            and not self.is_doubted(ledger)
        ]
        self.ledger = min(better, key=lambda ledger: ledger.solution.usd, default=first)
        rivals = review.rivals(problem, self.ledger, rivals) if better else rivals
        self.rivals = sorted(rivals, key=lambda rival: (self.strands(rival.ledger), rival.ledger.compared_usd))
        self.usd, self.solution = self.ledger.usd, self.ledger.solution
        least_usd = first.solution.usd * (1 - first.solution.gap)
        self.gap = max(1 - least_usd / self.solution.usd, self.solution.gap) if self.solution.usd else 0.0

    def is_doubted(self, ledger: Ledger) -> bool:
        """Whether it rests on an old price, on the data sheet, or on a tight fit, where the plan need not."""
        ways = ledger.solution.legs.join(self._admitted.ways, on="way", how="anti")
        return bool(ways.height or ledger.lines.join(self._admitted.offers, on="offer", how="anti").height)

    def premium(self, ledger: Ledger) -> float:
        return ledger.compared_usd / self.ledger.compared_usd - 1

    def strands(self, ledger: Ledger) -> int:
        return self.ledger.solution.legs.join(ledger.solution.legs, on="job_key", how="anti")["job_key"].n_unique()

    @cached_property
    def _legs(self) -> pl.DataFrame:
        more = self.problem.ways.select(pl.exclude(set(self.solution.legs.columns) - {"way"}))
        return self.solution.legs.join(more, on="way").sort("job_key", "leg")

    @cached_property
    def lines(self) -> pl.DataFrame:
        evidence = c.evidence.cast(pl.Enum(EVIDENCE))
        jobs = (
            self._legs.join(self.ledger.on_lines, on="leg", maintain_order="left")
            .group_by("line")
            .agg(
                jobs=c.job_name.unique(maintain_order=True).str.join(", "),
                evidence=evidence.sort().last().cast(pl.String),
            )
        )
        return self.ledger.lines.join(jobs, on="line", how="left", maintain_order="left")

    @cached_property
    def published_prices(self) -> pl.DataFrame:
        """The lines whose price is neither an offer of the user's nor their GPU's own rent or purchase price."""
        prices = self._market.gpus.select("gpu", "usd_per_gpu_hour", "gpu_purchase_usd")
        own = when(c.term == "on_demand", c.usd_per_gpu_hour, when(c.term == "purchase", c.gpu_purchase_usd * c.size))
        rows = self.lines.join(prices, on="gpu", maintain_order="left").with_columns(name=list_name())
        return rows.filter((c.origin == "list") | ((c.origin == MARKET) & c.price_usd.ne_missing(own)))

    def table(self) -> pl.DataFrame:
        return FLEET_TABLE.of(self.lines)

    @cached_property
    def jobs(self) -> pl.DataFrame:
        """How each job runs, in its first month and at its most. A service that is split has two rows."""
        terms = (
            self.ledger.on_lines.join(self.ledger.lines, on="line")
            .sort("line")
            .group_by("leg")
            .agg(terms=c.term.unique(maintain_order=True))
        )
        legs = self._legs.join(terms, on="leg", how="left", maintain_order="left")
        first, most = (when(c.trains, 1.0, replicas(pl.lit(1.0), grown)) for grown in (pl.lit(1.0), c.peak_grown))
        own = legs.select(
            "job_key", "job_name", "terms", "days", "allowed_days", "once", replicas=first, total_gpus=first * c.gpus,
            most_gpus=most * c.gpus, by_hour=c.offer != ON_CAPACITY, is_split=pl.len().over("job_key") > 1,
        )  # fmt: skip
        return detailed(self._market, PLACEMENTS.of(legs)).with_columns(own)

    def left_out(self, picks: pl.DataFrame) -> pl.DataFrame:
        """Those of the jobs' picks that have no place in the fleet, each with its `reason`."""
        ways = self.problem.ways
        hosted = hosts(ways.select("shape", *SHAPE).unique(), self.problem.offers)
        narrowest = (
            ways.sort("width", "way")
            .unique("job_key", keep="first")
            .join(self._market.gpus.select("gpu_index", "gpu"), on="gpu_index")
        )
        with_host = say(" with {} GiB of host memory each", c.host_gib)
        rows = picks.join(self.solution.legs, on="job_key", how="anti", maintain_order="left").join(
            narrowest.select("job_key", needs=say("{} × {}", c.gpus, c.gpu) + text(c.host_gib > 0, with_host, "")),
            on="job_key",
            how="left",
            maintain_order="left",
        )
        has_host = c.job_key.is_in(ways.join(hosted, on="shape", how="semi")["job_key"].implode())
        is_offered = c.gpu_index.is_in(self.problem.offers["gpu_index"].implode())
        within = "in the allowed terms" + " and within the budget" * bool(self.settings.budget_usd)
        reason = pl.coalesce(
            text(~c.passes, c.reason),
            text(c.start_month > self.settings.horizon_months, "it starts after the horizon"),
            text(has_host, "too few instances are available for it, with its spares, beside the other jobs"),
            say("no offer has {} in one instance, or in whole nodes with the network to join them", c.needs),
            text(c.trains & is_offered, "no count of the offered GPUs finishes a run within its months"),
            text(c.cost.is_null(), c.reason),
            say(f"it runs on {{}}, but on nothing that is offered {within}", c.gpu),
        )
        return rows.with_columns(reason=reason, status=text(c.passes, "no offer", c.status))

    @cached_property
    def power(self) -> pl.DataFrame:
        """For each GPU type, the most that is bought or owned and in use at once."""
        rows = self.ledger.cash.filter(c.term.is_in(["purchase", OWNED])).with_columns(
            servers=(
                c.instances.round(3).ceil() * when(c.fails_together.is_null(), 1.0, c.size / c.gpus_per_node)
            ).ceil(),
            server_kw=c.gpu_kw * pl.min_horizontal(c.size, c.fails_together),
            is_owned=c.term == OWNED,
            unit_kw=c.gpu_kw * c.size,  # a rack-scale system cannot be spread over several racks
        )
        by = ["is_owned", "gpu", "server_kw", "unit_kw"]
        most = rows.group_by(*by, "month").agg(c.servers.sum()).group_by(by).agg(c.servers.max()).sort(by)
        each = (self.settings.rack_kw / c.server_kw + 1e-9).floor()
        is_housed = c.unit_kw <= self.settings.rack_kw + 1e-6
        return most.with_columns(kw=c.servers * c.server_kw, racks=when(is_housed, (c.servers / each).ceil(), None))

    @cached_property
    def _rough(self) -> Solution:
        return self._admitted.rough(also=self.lines["gpu_index"].to_list())

    @cached_property
    def challengers(self) -> list[review.Challenger]:
        return review.challengers(self.problem, self.ledger, self._rough) if self.lines.height else []

    @cached_property
    def trials(self) -> list[review.Trial]:
        return review.trials(self._market, self._admitted, self.ledger, self._rough) if self.lines.height else []

    @property
    def hangs_on_speed(self) -> bool:
        """Whether it commits to GPUs that would be a poor choice if they were slower than estimated."""
        return self.solution.holds.height > 0 and any(x.kind == "speed" and not x.holds for x in self.trials)


def fleet_of(market: Market, priced: pl.DataFrame, jobs: pl.DataFrame) -> Fleet | None:
    """None where there are no jobs."""
    return None if jobs["in_grid"].all() else Fleet(market, problem(market, priced, jobs))
