"""One plan from scenarios: search, price, rank, and conclude."""

import datetime
from functools import cached_property

import polars as pl

from gauge_batch.catalog.inputs import Inputs
from gauge_batch.planner.advice.fixes import Advice, advise
from gauge_batch.planner.cautions import cautions
from gauge_batch.planner.jobs.order import Orders, orders
from gauge_batch.planner.jobs.owned import Owned, on_owned
from gauge_batch.planner.jobs.standard import standardised
from gauge_batch.planner.ranking.details import detailed
from gauge_batch.planner.ranking.market import Market
from gauge_batch.planner.ranking.picks import jobs_of, picks, with_roles, with_why_not
from gauge_batch.schema.expressions import c
from gauge_batch.schema.frames import OPTION_TABLE
from gauge_batch.search.search import Progress, search
from gauge_batch.workload.workload import Workload

DEFAULT_TOP = 10
FEATURED_SCENARIOS = 40  # get every GPU's figures, for the report's sections and the workbook's Why not
DETAILED_AT_ONCE = 100_000


def make_plan(inputs: Inputs, top: int = DEFAULT_TOP, progress: Progress | None = None) -> "Plan":
    """`top` is how many options each scenario shows; 0 is all."""
    work = Workload(inputs, parallel=True)
    market = Market(work)
    options = search(work, market.searched_gpus(), every_miss=not top, progress=progress)
    priced = market.priced(options)
    ranking = with_roles(market.ranked(priced, every_miss=not top), market.gpus)
    return Plan(market, ranking, top)


class Plan:
    """Every conclusion, in the order in which they follow from the ranking. Each is worked out when first asked for."""

    def __init__(self, market: Market, ranking: pl.DataFrame, top: int) -> None:
        self.market, self.ranking, self.top = market, ranking, top
        self.source, self.settings, self.gpus = market.work.inputs.source, market.settings, market.gpus
        self.scenarios = market.work.scenarios

    @cached_property
    def options(self) -> pl.DataFrame:
        """In slices, since the working behind all the options of a large sheet would fill the memory."""
        slices = self.ranking.filter(self._shown()).iter_slices(DETAILED_AT_ONCE)
        return pl.concat(OPTION_TABLE.of(detailed(self.market, part)) for part in slices)

    def first_options(self, most: int) -> tuple[pl.DataFrame, int]:
        """Up to `most` of the options with their working, every scenario's best first; and how many there are."""
        shown = self.ranking.filter(self._shown())
        if self.contenders.height == self.ranking.height and shown.height <= most:
            return self.contenders.filter(self._shown()), shown.height
        first = shown.bottom_k(most, by=["place", "scenario"]).sort("scenario", "place")
        return detailed(self.market, first), shown.height

    def _shown(self) -> pl.Expr:
        unanswered = c.rank.first().over("scenario").is_null()
        return (c.place <= self.top) & (c.rank.is_not_null() | unanswered) if self.top else pl.lit(True)

    @cached_property
    def _jobs(self) -> pl.DataFrame:
        return jobs_of(self.market.work.given, self.ranking)

    @cached_property
    def _featured(self) -> pl.Expr:
        """Every scenario of a small sheet. Of a large one, the first jobs' counted scenarios, answered or not."""
        jobs = self._jobs
        if jobs.height > FEATURED_SCENARIOS:
            counted = jobs.filter("counted").with_columns(nth=pl.int_range(pl.len()).over("answered"))
            jobs = counted.sort("nth", "scenario").head(FEATURED_SCENARIOS)
        return c.scenario.is_in(jobs["scenario"].implode())

    @cached_property
    def _details(self) -> pl.DataFrame:
        wanted = (c.place == 1) | self._featured | c.is_runner_up | c.is_smallest
        return detailed(self.market, self.ranking.filter(wanted))

    @cached_property
    def _picks(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        return picks(self.market, self._details, self._jobs)

    @property
    def picks(self) -> pl.DataFrame:
        """One row for each scenario: its first option, its runner-up, and whether its job counts it."""
        return self._picks[0]

    @property
    def smallest(self) -> pl.DataFrame:
        """The smallest bills that are not the pick."""
        return self._picks[1]

    @cached_property
    def contenders(self) -> pl.DataFrame:
        """Every option of the featured scenarios, with why it loses."""
        return with_why_not(self._details.filter(self._featured), self.settings.rank_by)

    @cached_property
    def order(self) -> Orders:
        return orders(self.market, self.picks)

    @cached_property
    def standardised(self) -> pl.DataFrame:
        return standardised(self.market, self.ranking, self.picks)

    @cached_property
    def owned(self) -> Owned | None:
        return on_owned(self.market, self.ranking, self.picks)

    @cached_property
    def advice(self) -> Advice:
        return advise(self.market, self.picks, self.owned.short if self.owned else None)

    @cached_property
    def cautions(self) -> list[str]:
        return cautions(self.ranking, self.gpus, datetime.date.today())
