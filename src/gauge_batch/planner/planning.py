"""One plan from scenarios: search, rank, and everything that a review asks about the result."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from gauge_batch.estimator.device_memory import TIGHT
from gauge_batch.estimator.graph import c, when
from gauge_batch.planner import portfolio
from gauge_batch.planner.advice import advise
from gauge_batch.planner.details import detailed
from gauge_batch.planner.picks import jobs_of, picks, with_roles, with_why_not
from gauge_batch.planner.recipes import text
from gauge_batch.planner.search import Progress, search, searched_gpus
from gauge_batch.planner.shortlist import ranked
from gauge_batch.planner.workload import Workload
from gauge_batch.schema.outputs import OPTION_COLUMNS, rounded
from gauge_batch.schema.problems import InputError
from gauge_batch.schema.source import Source

FEATURED_SCENARIOS = 40  # get every GPU's figures, for the report's sections and the workbook's Why not
DETAILED_AT_ONCE = 100_000
FALLBACK_FRAMEWORK = "megatron"
FALLBACK_NOTE = "planned with megatron, since nothing fits with transformers"


@dataclass(frozen=True)
class Review:
    """What a meeting asks beyond the ranking. Frames that do not apply are empty."""

    picks: pl.DataFrame  # one row per scenario
    smallest: pl.DataFrame  # the smallest bills that are not the pick
    contenders: pl.DataFrame  # every option of the featured scenarios
    order: pl.DataFrame
    order_by_gpu: pl.DataFrame
    total: dict[str, Any]
    standardised: pl.DataFrame
    owned_jobs: pl.DataFrame
    owned_gpus: pl.DataFrame
    owned_total: dict[str, Any]
    fixes: pl.DataFrame
    what_ifs: pl.DataFrame


class Planned:
    """The ranking is made at once, and the review only when someone asks for it."""

    def __init__(self, work: Workload, options: pl.DataFrame, source: Source, top: int) -> None:
        self.work, self.source, self.top = work, source, top
        self.settings, self.gpus = work.settings, work.gpus
        self.ranked = with_roles(ranked(options), work.gpus)

    def _shown(self) -> pl.Expr:
        unanswered = c.rank.first().over("scenario").is_null()
        return (c.place <= self.top) & (c.rank.is_not_null() | unanswered) if self.top else pl.lit(True)

    @cached_property
    def options(self) -> pl.DataFrame:
        """In slices, since the working behind all the options of a large sheet would fill the memory."""
        slices = self.ranked.filter(self._shown()).iter_slices(DETAILED_AT_ONCE)
        return pl.concat(detailed(self.work, part).select(rounded(OPTION_COLUMNS)) for part in slices)

    def first_options(self, most: int) -> tuple[pl.DataFrame, int]:
        """Up to `most` of the options with their working, every scenario's best first; and how many there are."""
        shown = self.ranked.filter(self._shown())
        if self.review.contenders.height == self.ranked.height and shown.height <= most:
            return self.review.contenders.filter(self._shown()), shown.height
        return detailed(
            self.work, shown.bottom_k(most, by=["place", "scenario"]).sort("scenario", "place")
        ), shown.height

    @cached_property
    def review(self) -> Review:
        work, none = self.work, pl.DataFrame()
        jobs = jobs_of(work.given, self.ranked)
        featured = c.scenario.is_in(_featured(jobs).implode())
        details = detailed(work, self.ranked.filter((c.place == 1) | featured | c.is_runner_up | c.is_smallest))
        first, smallest = picks(work, details, jobs)
        order = portfolio.order_lines(work, first)
        by_gpu = portfolio.by_gpu(order)
        owned_jobs, owned_gpus, owned_total = none, none, {}
        short = pl.DataFrame(schema={"scenario": pl.UInt32, "target": pl.String, "owned": pl.Float64})
        if (work.gpus["owned"] > 0).any():
            needs = portfolio.least_needs(work, self.ranked, first)
            owned_jobs, owned_gpus = portfolio.on_owned(work, needs, first)
            owned_total = portfolio.owned_total(owned_jobs, owned_gpus)
            short = portfolio.not_on_owned(work, needs, first)
        contenders = with_why_not(details.filter(featured), self.settings.rank_by)
        return Review(
            first,
            smallest,
            contenders,
            order,
            by_gpu,
            portfolio.total(by_gpu, self.settings),
            portfolio.standardised(work, self.ranked, first),
            owned_jobs,
            owned_gpus,
            owned_total,
            *advise(work, first, short),
        )


def _featured(jobs: pl.DataFrame) -> pl.Series:
    """Every scenario of a small sheet. Of a large one, the first jobs' counted scenarios, answered or not."""
    if jobs.height <= FEATURED_SCENARIOS:
        return jobs["scenario"]
    counted = jobs.filter("counted").with_columns(nth=pl.int_range(pl.len()).over("answered"))
    return counted.sort("nth", "scenario").head(FEATURED_SCENARIOS)["scenario"]


def make_plan(work: Workload, source: Source, top: int, progress: Progress | None = None) -> Planned:
    if work.given["gpu"].has_nulls() and work.gpus.filter(searched_gpus(source.settings)).is_empty():
        raise InputError("the vendor and GPU filters leave no GPU to search")
    options = search(work, every_miss=not top, progress=progress)
    return Planned(*_with_fallback(work, options, every_miss=not top), source, top)


def _with_fallback(work: Workload, options: pl.DataFrame, every_miss: bool) -> tuple[Workload, pl.DataFrame]:
    """Training rows that name no framework and fit nowhere get model parallelism, if that helps."""
    by_default = work.recipes.filter(
        c.mode == "training", c.given_framework.is_null(), c.framework != FALLBACK_FRAMEWORK
    )
    if by_default.is_empty():
        return work, options
    free = work.scenarios.filter(c.recipe.is_in(by_default["recipe"].implode())).select("scenario").collect()
    stuck = free.join(options.filter(c.verdict_code <= TIGHT), on="scenario", how="anti")
    if stuck.is_empty():
        return work, options

    def moved(which: pl.DataFrame) -> pl.DataFrame:
        moves = c.scenario.is_in(which["scenario"].implode())
        framework = when(moves, pl.lit(FALLBACK_FRAMEWORK, work.given.schema["framework"]), c.framework)
        return work.given.with_columns(framework=framework, plan_notes=text(moves, FALLBACK_NOTE))

    retried = search(
        work.variant(moved(stuck).join(stuck, on="scenario", how="semi", maintain_order="left")),
        every_miss=every_miss,
    )
    helped = retried.filter(c.verdict_code <= TIGHT).select("scenario").unique()
    if helped.is_empty():
        return work, options
    merged = [
        options.join(helped, on="scenario", how="anti"),
        retried.join(helped, on="scenario", how="semi"),
    ]
    return work.variant(moved(helped)), pl.concat(merged)
