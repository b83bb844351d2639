"""One plan from scenarios: search, price, rank, and conclude."""

import datetime
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import polars as pl

from gauge_batch.calibration.corrections import calibrated
from gauge_batch.catalog.inputs import Inputs
from gauge_batch.planner.advice.cautions import may_be_bettered, of_what_ifs
from gauge_batch.planner.advice.fixes import Advice, advise
from gauge_batch.planner.cautions import (
    cautions,
    of_hosts,
    of_replicas,
    of_runs,
    of_the_rows,
    of_throughputs,
    of_withheld,
)
from gauge_batch.planner.fleet.cautions import of_fleet
from gauge_batch.planner.fleet.fleet import Fleet, fleet_of
from gauge_batch.planner.grid.cautions import of_logits, of_the_top
from gauge_batch.planner.grid.ladder import Grid, grid_of
from gauge_batch.planner.jobs.carried import carried, curves
from gauge_batch.planner.jobs.cases import jobs_of, not_on_owned
from gauge_batch.planner.jobs.order import Orders, orders
from gauge_batch.planner.measured import Measured, doubts, measured, runs_compared
from gauge_batch.planner.ranking.contenders import contenders
from gauge_batch.planner.ranking.details import detailed
from gauge_batch.planner.ranking.market import Market
from gauge_batch.planner.ranking.picks import Picks, picks, with_roles
from gauge_batch.schema.expressions import c
from gauge_batch.schema.frames import FLEET_TABLE, OPTION_TABLE
from gauge_batch.search.search import Progress, search
from gauge_batch.workload.workload import Workload

DEFAULT_TOP = 10
OPENED_SCENARIOS = 2000  # get every GPU's figures, and why each loses
FIRST_OPTIONS = 2000
DETAILED_AT_ONCE = 100_000


def make_plan(inputs: Inputs, top: int = DEFAULT_TOP, progress: Progress | None = None) -> "Plan":
    """`top` is how many options each scenario shows; 0 is all."""
    work = Workload(calibrated(inputs), searched=True)
    market = Market(work)
    priced, withheld = market.priced_apart(search(work, market.searched_gpus(), every_miss=not top, progress=progress))
    ranking = with_roles(market.ranked(priced, every_miss=not top), market.gpus)
    return Plan(market, priced, withheld, ranking, top)


class Plan:
    """Every conclusion, in the order in which they follow from the ranking. Each is worked out when first asked for."""

    def __init__(
        self, market: Market, priced: pl.DataFrame, withheld: pl.DataFrame, ranking: pl.DataFrame, top: int
    ) -> None:
        self.market, self._priced, self._withheld, self.ranking, self.top = market, priced, withheld, ranking, top
        self.source, self.settings, self.gpus = market.work.inputs.source, market.settings, market.gpus
        self.scenarios = market.work.scenarios

    def conclude(self) -> None:
        """Works out all that the reports show, in two lanes, since the solver and much of Polars use one core."""
        tasks: list[Callable[[], object]] = [
            lambda: (self.fleet and (self.fleet.challengers, self.fleet.trials), self._of_fleet, self._of_rows),
            lambda: (self.picks, self.grid, self._of_grid, self.advice, self.curves, self.measured),
            lambda: self.contenders,
            lambda: self.first_options,
        ]
        _ = self.jobs, self.opened  # which they share
        pool = ThreadPoolExecutor(2)
        try:
            for task in [pool.submit(task) for task in tasks]:
                task.result()
        finally:
            pool.shutdown(cancel_futures=True)

    @cached_property
    def options(self) -> pl.DataFrame:
        """In slices, since the working behind all the options of a large sheet would fill the memory."""
        slices = self.ranking.filter(self._shown()).iter_slices(DETAILED_AT_ONCE)
        return pl.concat(OPTION_TABLE.of(detailed(self.market, part)) for part in slices)

    @cached_property
    def first_options(self) -> tuple[pl.DataFrame, int]:
        """Up to `FIRST_OPTIONS` with their working, every scenario's best first; and how many there are."""
        keys = self.ranking.select("place", "scenario", shown=self._shown()).with_row_index("at").filter("shown")
        first = keys.bottom_k(FIRST_OPTIONS, by=["place", "scenario"])["at"].sort()
        return detailed(self.market, self.ranking[first]), keys.height

    def _shown(self) -> pl.Expr:
        unanswered = c.rank.first().over("scenario").is_null()
        return (c.place <= self.top) & (c.rank.is_not_null() | unanswered) if self.top else pl.lit(True)

    @cached_property
    def jobs(self) -> pl.DataFrame:
        """For each scenario: whether it is in the grid, its job and case, and whether the job counts it."""
        return jobs_of(self.market, self.ranking)

    @cached_property
    def noted(self) -> pl.LazyFrame:
        """The scenarios with their notes. A job's are those of the framework that wins it."""
        work, jobs = self.market.work, self.jobs.filter(~c.in_grid)
        won = self.ranking.filter(work.is_parallel(), rank=1).join(jobs, on="scenario", how="semi")
        notes = work.described(won.select("scenario", "recipe")).select("scenario", "notes")
        return self.scenarios.update(notes, on="scenario")

    @cached_property
    def grid(self) -> Grid:
        return grid_of(self.market, self._priced, self.jobs)

    @cached_property
    def _picks(self) -> Picks:
        return picks(self.market, self.ranking, self.jobs)

    @property
    def picks(self) -> pl.DataFrame:
        """One row for each scenario: its first option and its runner-up, beside what `jobs` says of it."""
        return self._picks.first

    @property
    def smallest(self) -> pl.DataFrame:
        """The smallest bills that are not the pick."""
        return self._picks.smallest

    @property
    def contests(self) -> pl.DataFrame:
        """For each job that is too close to call, the two options to benchmark."""
        return self._picks.contests.filter(c.pick.is_in(self.job_picks["scenario"].implode()))

    @property
    def job_picks(self) -> pl.DataFrame:
        """The scenario that each job is sized for, with an answer or without."""
        return self.picks.filter(c.counted, ~c.in_grid)

    @cached_property
    def opened(self) -> pl.Series:
        """The scenarios that a reader can open: all, or of a large sheet those that jobs count first."""
        return self.jobs.sort(c.in_grid | ~c.counted, "scenario").head(OPENED_SCENARIOS)["scenario"].sort()

    @cached_property
    def contenders(self) -> pl.DataFrame:
        return contenders(self.market, self.ranking.filter(c.scenario.is_in(self.opened.implode())))

    @cached_property
    def order(self) -> Orders:
        return orders(self.market, self.picks)

    @cached_property
    def fleet(self) -> Fleet | None:
        return fleet_of(self.market, self._priced, self.jobs)

    def fleet_table(self) -> pl.DataFrame:
        return self.fleet.table() if self.fleet else FLEET_TABLE.empty()

    @cached_property
    def left_out(self) -> pl.DataFrame:
        """The picks of the jobs that are not in the fleet, with the reason."""
        return self.fleet.left_out(self.job_picks) if self.fleet else self.job_picks

    @cached_property
    def carried(self) -> pl.DataFrame:
        return carried(self.market, self.picks)

    @cached_property
    def curves(self) -> pl.DataFrame:
        return curves(self.market, self.picks.filter(c.scenario.is_in(self.opened.implode())))

    @cached_property
    def advice(self) -> Advice:
        short = []
        if (self.gpus["owned"] > 0).any():
            short = [
                not_on_owned(self.market, self.ranking, self.picks),
                *[self.grid.not_on_owned] * self.grid.is_asked,
            ]
        return advise(self.market, self.picks, short)

    @cached_property
    def _runs(self) -> pl.DataFrame | None:
        inputs = self.market.work.inputs
        return runs_compared(inputs) if inputs.corrections else None

    @cached_property
    def measured(self) -> Measured | None:
        """The user's runs against the estimates, and the decisions that they change. It takes a second search."""
        return None if self._runs is None else measured(self.market, self.ranking, self.jobs, self._runs)

    @cached_property
    def _of_rows(self) -> list[str]:
        return [
            *of_the_rows(self.market.work.given, self.ranking, self.jobs),
            *of_replicas(self.market.work.given, self.ranking, self.jobs),
            *of_runs(self.market, self.ranking, self.jobs),
            *of_hosts(self.market, self.ranking),
            *of_throughputs(self.market, self.ranking),
            *of_withheld(self.market, self._withheld, self.ranking, self.jobs),
            *([] if self._runs is None else doubts(self._runs)),
        ]

    def _of_winners(self, ranking: pl.DataFrame, rungs: Sequence[int] = ()) -> list[str]:
        return cautions(ranking, self.gpus, datetime.date.today(), self.settings.buys, rungs)

    @property
    def ranking_cautions(self) -> list[str]:
        """For a reader of the options alone, who need not wait for the solver."""
        return self._of_rows + self._of_winners(self.ranking)

    @cached_property
    def _of_fleet(self) -> list[str]:
        return of_fleet(self.market, self.fleet) if self.fleet else []

    @cached_property
    def _of_grid(self) -> list[str]:
        if not self.jobs["in_grid"].any():
            return []
        winners = self.ranking.filter(rank=1).join(self.jobs.filter("in_grid"), on="scenario", how="semi")
        named = filter(None, [self.grid.top, *(rung.row for rung in self.grid.landmarks)])
        rungs = [row["gpu_index"] for row in named]
        return self.top_cautions + of_logits(self.market, self._priced, self.grid) + self._of_winners(winners, rungs)

    @cached_property
    def top_cautions(self) -> list[str]:
        """Those of `cautions` that speak against the grid's headline."""
        return of_the_top(self.market, self._priced, self.grid) if self.jobs["in_grid"].any() else []

    @property
    def cautions(self) -> list[str]:
        # A reader who wants no files need not wait for the advice, unless it may have such a warning.
        bettered = of_what_ifs(self.advice.what_ifs, self.picks) if may_be_bettered(self.job_picks) else []
        return list(dict.fromkeys(self._of_rows + bettered + self._of_fleet + self._of_grid))
