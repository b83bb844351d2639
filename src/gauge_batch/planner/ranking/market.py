"""A workload with prices: where options become a ranking."""

from collections.abc import Iterable

import polars as pl

from gauge_batch.catalog.inputs import Inputs
from gauge_batch.planner.ranking.costs import PerGpu
from gauge_batch.planner.ranking.judging import Cost
from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.frames import OPTIONS, PRICES, RANKING, collect
from gauge_batch.schema.offers import COMMITTED_MONTHS
from gauge_batch.schema.outputs import FITS
from gauge_batch.schema.problems import InputError
from gauge_batch.schema.quantity import names, names_in
from gauge_batch.search.candidates import pair_number
from gauge_batch.search.ordering import POSITION, at_last
from gauge_batch.search.parallel import clearly_cheaper
from gauge_batch.search.search import search
from gauge_batch.search.shortlist import TIES, listed
from gauge_batch.search.sizing import Scored
from gauge_batch.workload.workload import Workload

ONE_GPU_PREMIUM = 1.25  # a lone GPU that costs no more than this over the usual framework's best does the work


def _with_offered(inputs: Inputs) -> pl.DataFrame:
    offers = inputs.offers.filter(
        c.term.is_in(inputs.settings.allowed_terms), c.available.ne_missing(0), origin="yours"
    )
    own = offers.filter(c.term.is_in(list(COMMITTED_MONTHS)))
    lowest = own.group_by("gpu").agg(committed_usd_per_gpu_hour=(c.price_usd / c.gpus).min())
    rows = inputs.gpus.join(lowest, on="gpu", how="left", maintain_order="left")
    return rows.with_columns(is_for_sale=c.gpu.is_in(offers.filter(term="purchase")["gpu"].implode()))


class Market:
    def __init__(self, work: Workload) -> None:
        self.work, self.settings, self.graph = work, work.settings, work.graph()
        # The whole catalogue, with what each GPU costs to own.
        self.gpus = self.derive(_with_offered(work.inputs), names_in(PerGpu))
        self._facts = work.gpus.hstack(PRICES.of(self.gpus).drop("gpu_index"))

    def derive(self, rows: pl.DataFrame, wanted: Iterable[str]) -> pl.DataFrame:
        """For formulas that hold in any mode, on rows that have their inputs."""
        wanted = [name for name in wanted if name not in rows]
        return collect(self.graph.derive(rows.lazy(), wanted).select(*rows.columns, *wanted), rows.height)

    def evaluate(self, placed: pl.DataFrame, wanted: Iterable[str]) -> pl.DataFrame:
        return self.work.evaluate(placed, wanted, self._facts)

    def searched_gpus(self) -> pl.Series:
        """Those that a blank `gpu` stands for. A GeForce card that the user owns, quotes or names is asked for."""
        settings = self.settings
        if settings.only_gpus:
            asked = c.gpu.is_in(settings.only_gpus.split(", "))
        else:
            quoted = c.gpu.is_in(self.work.inputs.offers.filter(origin="yours")["gpu"].implode())
            asked = (c("class") != "consumer") | (c.user_facts != "") | quoted | settings.include_consumer
        if settings.vendors:
            asked &= c.vendor.is_in(settings.vendors.split(", "))
        found = self.gpus.filter(asked)["gpu_index"]
        if found.is_empty() and self.work.given["gpu"].has_nulls():
            raise InputError("the vendor and GPU filters leave no GPU to search")
        return found

    def priced(self, options: pl.DataFrame) -> pl.DataFrame:
        """`OPTIONS` with their `cost`, and with whether each `passes` the budget too."""
        return self.priced_apart(options)[0]

    def priced_apart(self, options: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Those that are offered, and those that are withheld."""
        if self.settings.budget_usd:
            options = self.evaluate(options, names(Cost.budget_use))
        else:
            options = options.with_columns(budget_use=pl.lit(None, pl.Float64))
        wanted = names(Cost.passes, Cost.miss, Cost.cost, Cost.weighed_score)
        rows = options.lazy().join(self._facts.lazy(), on="gpu_index", maintain_order="left")
        figures = collect(self.graph.derive(rows, wanted).select(wanted), options.height)
        priced = options.select(OPTIONS.columns.keys()).with_columns(figures.rename({"weighed_score": "score"}))
        is_narrow = self._narrow_wins(priced)
        return priced.filter(~is_narrow), priced.filter(is_narrow)

    def _narrow_wins(self, priced: pl.DataFrame) -> pl.Series:
        """The parallel framework may lead only where it is clearly cheaper than the usual one on any GPU, or smaller.

        In a grid, smaller on its own type is enough, unless one GPU does the work. The measure is the rent for the same
        work under any ranking, so that what a configuration runs does not depend on it.
        """
        is_parallel = self.work.is_parallel()
        if not priced.select(is_parallel.any()).item():
            return pl.Series([False])
        usual = ~is_parallel & c.passes & (c.verdict_code == FITS)
        rent = c.mtok_gpu_hours * pl.lit(self.gpus["usd_per_gpu_hour"]).gather(c.gpu_index)
        rows = priced.with_columns(
            rent=rent,
            usual_rent=when(usual, rent, None).min().over("scenario"),
            own_type_gpus=when(usual, c.gpus, None).min().over(pair_number(self.gpus.height)),
        ).with_columns(usual_gpus=when(usual & (c.rent == c.usual_rent), c.gpus, None).min().over("scenario"))
        one_will_do = (usual & (c.gpus == 1) & (c.rent <= ONE_GPU_PREMIUM * c.usual_rent)).any().over("scenario")
        no_smaller = (c.gpus >= c.own_type_gpus) | ((c.gpus >= c.usual_gpus) & c.has_demand) | one_will_do
        narrow = (
            is_parallel
            & c.passes
            & no_smaller
            & c.rent.is_between(c.usual_rent * clearly_cheaper(c.usual_gpus), c.usual_rent)
        )
        return rows.select(narrow.fill_null(False)).to_series()

    def ranked(self, priced: pl.DataFrame, every_miss: bool = False) -> pl.DataFrame:
        """In the order shown: ranked options, those that lack only a price, then misses from the nearest."""
        if self.settings.budget_usd or self.settings.rank_by == "ownership":  # then prices reorder one GPU's options
            paired = self.derive(priced, names(Scored.near_enough)).with_columns(pair=pair_number(self.gpus.height))
            priced = listed(paired, every_miss, c.passes, c.miss).with_columns(listed=True)
        has_rank = c.passes & c.cost.is_not_null()
        group = when(has_rank, c.verdict_code, when(c.passes, 2 + c.verdict_code, 4)).cast(pl.Int8)
        measure = when(has_rank, c.cost, when(c.passes, c.score, c.miss))
        ties = [*TIES[:2], "gpu_index", "gpus", *TIES[2:]]
        # The order is found first and the rows are copied once, since a large sheet has millions.
        keys = priced.lazy().select(
            "listed", *ties, at=POSITION, turn=c.scenario * 5 + group.cast(pl.UInt32), measure=measure
        )
        order = keys.filter("listed").sort("turn", "measure", *ties).select("at").collect(engine="in-memory")
        ordered = priced[order.to_series()].with_columns(
            place=POSITION + 1 - at_last(c.scenario.is_first_distinct(), POSITION)
        )
        return RANKING.of(ordered.with_columns(rank=when(has_rank, c.place, None)))

    def searched_again(self, scenarios: pl.DataFrame) -> tuple["Market", pl.DataFrame]:
        """The market and the ranking of changed scenarios."""
        varied = Market(self.work.variant(scenarios))
        return varied, varied.ranked(varied.priced(search(varied.work, self.searched_gpus())))
