"""The counts and layouts of training that are worth evaluating: a branch and bound.

An option matters only if none that is as sure to fit, with as few GPUs, has a lower merit; the best so far is the
bar. Each line has a floor under its merit at any larger count, and is followed only while that floor is below the bar.
"""

import itertools
import math

import polars as pl

from gauge_batch.estimator.memory.state import State
from gauge_batch.schema.expressions import c, least, most, when
from gauge_batch.schema.frames import PLACEMENTS
from gauge_batch.schema.quantity import names
from gauge_batch.search.bar import Bar
from gauge_batch.search.candidates import LINE, Candidates
from gauge_batch.search.ladder import Ladder, rungs_between
from gauge_batch.search.layouts import on_fast_link, takes_whole_steps
from gauge_batch.search.ordering import tier
from gauge_batch.search.sizing import NEAR_ENOUGH, Floor

# Layouts are taken in waves by their size, so that the small ones set the bar for the many large ones.
WAVE_RANKS = (8, 64, math.inf)
_BASE = ["scenario", "tp", "cp", "ep", "checkpointing", "batch_size"]  # of layouts alike but for pipeline and ZeRO
_OF_GPU = ("gpus_per_node", "link_domain", "capacity_bytes")
_OF_CLIMBING = ("rung", "end", "work_floor", "allowed_hours", "near_enough")
_COULD_RUN = c.least_low_bytes <= c.capacity_bytes


class Training:
    """Each rung that is tried stands for those above it, up to its `end`, until one of those is tried too."""

    def __init__(self, step: Candidates, by_time: bool, rivals: Bar | None, exhaustive: bool) -> None:
        """An option must beat the `rivals`, as well as those found here."""
        self._step, self._by_time, self._rivals, self._exhaustive = step, by_time, rivals, exhaustive
        self._wanted = [*PLACEMENTS.columns, *step.wanted]
        self._staged = step.staged(step.layouts.drop("gpus"), step.wanted)
        self._ladder = Ladder(step, self._staged, every_stage=exhaustive)
        self._layouts = self._ladder.layouts.with_columns(base=c.layout.min().over(_BASE))
        self._pairs = step.pairs.filter("able")
        self._bar = rivals or Bar(pl.DataFrame(schema={"tier": pl.UInt32, "gpus": pl.Float64, "merit": pl.Float64}))
        self._tried: list[pl.DataFrame] = []
        self._open = pl.DataFrame()  # those with rungs above them that may still matter

    def options(self, every_miss: bool) -> pl.DataFrame:
        if self._exhaustive:
            self._try(rungs_between(self._ladder.with_spans(self._on_gpus(self._layouts)), c.start, c.end))
            return self._tried[0].drop("rung", "end")
        floors = self._floors()
        for low, high in itertools.pairwise((0, *WAVE_RANKS)):
            wave = self._layouts.filter(c.ranks > low, c.ranks <= high)
            lines = self._lines(wave, floors) if wave.height or not low else wave
            if low and lines.is_empty():
                continue
            self._try(self._first_rungs(self._ladder.with_first_fits(lines)))
            if floors is not None:
                self._climb(self._leads())
        # The first count with a second copy of the model shows what its traffic costs, and stops most lines.
        self._climb(self._hopeful(), only_one=True)
        while self._climb(self._hopeful()):
            pass
        options = pl.concat(self._tried)
        more = pl.concat([self._too_few(options, every_miss), self._between(options)])
        found = self._step.evaluated(more, self._staged, self._wanted)
        return pl.concat([options.select(found.columns), found])

    def _try(self, rungs: pl.LazyFrame) -> int:
        keys = rungs.select(*LINE, "rung", "end", self._ladder.of_rung("gpus")).collect(engine="in-memory")
        if keys.height or not self._tried:
            found = self._step.evaluated(keys, self._staged, [*self._wanted, "rung", "end"])
            self._tried.append(found)
            own = found.select(*LINE, *_OF_CLIMBING, "gpus", "merit", "meets_targets", tier=tier())
            self._bar = self._bar.lowered_by(own.filter("meets_targets"))
            self._open = pl.concat([self._open, own.filter(c.rung + 1 < c.end)])
        return keys.height

    def _on_gpus(self, layouts: pl.DataFrame) -> pl.LazyFrame:
        pairs = self._pairs.lazy().select("pair", "scenario", *_OF_GPU)
        return layouts.lazy().join(pairs, on="scenario").filter(on_fast_link())

    def _floors(self) -> pl.DataFrame | None:
        """A pipeline adds its bubble to the work without one, so only the layouts without one are evaluated."""
        if not self._rivals and (self._layouts["ranks"] == 1).all():
            return None
        bases = self._layouts.with_columns(c.least_low_bytes.min().over("base")).filter(c.layout == c.base)
        keys = self._on_gpus(bases).filter(_COULD_RUN).select(LINE).collect(engine="in-memory")
        wanted = names(Floor.ideal_work, Floor.allowed_hours, Floor.fills_pipeline, State.most_micro_batches)
        staged = self._step.staged(bases.drop("gpus").with_columns(pp=1.0, virtual_stages=1.0), wanted)
        return self._step.evaluated(keys, staged, [*wanted, *_OF_GPU]).rename({"layout": "base"})

    def _lines(self, layouts: pl.DataFrame, floors: pl.DataFrame | None) -> pl.DataFrame:
        could_fit = c.least_high_bytes <= c.capacity_bytes
        if floors is None:
            lines = self._on_gpus(layouts).filter(_COULD_RUN).with_columns(floor=0.0)
        else:
            fills = c.fills_pipeline | (c.virtual_stages > 1)
            passes = when(fills, most(c.most_micro_batches, c.pp), c.most_micro_batches)
            floor = c.ideal_work * (1 + (c.pp - 1) / c.virtual_stages / passes)
            best = layouts.group_by("base").agg(
                c("pp", "ranks", "least_low_bytes", "least_high_bytes").min(), c.virtual_stages.max()
            )
            bases = floors.lazy().join(best.lazy(), on="base").filter(_COULD_RUN)
            if not self._by_time:
                bases = bases.with_columns(tier=tier(~could_fit)).filter(floor < self._bar.at(c.ranks))
            lines = layouts.lazy().join(bases.select(floors.columns), on="base").filter(_COULD_RUN)
            lines = lines.with_columns(floor=floor, tier=tier(~could_fit))
            if not self._by_time:  # there, enough GPUs can make up for any floor
                in_time_gpus = most(c.ranks, c.floor / c.allowed_hours)
                lines = lines.filter(c.floor < self._bar.at(in_time_gpus))
        columns = (*LINE, "start", "end", "in_node", "reach", "capacity_bytes", "floor")
        return self._ladder.with_spans(lines).select(*columns, could_fit=could_fit).collect(engine="in-memory")

    def _could_matter(self, floor: pl.Expr) -> pl.Expr:
        """For rows with a `tier` and `gpus`, whose work is at least `floor`."""
        return (floor / c.gpus if self._by_time else floor) < self._bar.at(c.gpus)

    def _first_rungs(self, lines: pl.DataFrame) -> pl.LazyFrame:
        """A line's counts up to one node, and beyond that those where it first comes close and first fits."""
        runs = lines.lazy().filter(c.close < c.end)
        spans = runs.select(*LINE, "end", "floor", "close", "fits", past=most(c.close + 1, c.start + c.in_node))
        later = spans.filter(c.fits >= c.past, c.fits < c.end).with_columns(rung=c.fits)
        first = rungs_between(spans, c.close, c.past).with_columns(
            end=when(c.rung + 1 < c.past, c.rung + 1, when(c.fits >= c.past, c.fits, c.end))
        )
        rungs = pl.concat([first, later])
        if self._by_time:  # a line that is too slow here may be the quickest further up
            return rungs
        placed = rungs.with_columns(self._ladder.of_rung("gpus"), tier=tier(c.rung < c.fits))
        return placed.filter(self._could_matter(c.floor))

    def _leads(self) -> pl.DataFrame:
        """Where first counts set no bar, as under a deadline, each tier's most promising line is followed at once."""
        rows = self._open if self._by_time else self._open.join(self._bar.steps, on="tier", how="anti")
        return rows.sort("work_floor", "layout", "rung").unique("tier", keep="first")

    def _hopeful(self) -> pl.DataFrame:
        if self._by_time:
            return self._open
        # A line that cannot matter at the next count cannot at any.
        next_gpus, top_gpus = (self._ladder.of_rung("gpus", rung) for rung in (c.rung + 1, c.end - 1))
        in_time_gpus = least((c.work_floor / c.allowed_hours).fill_null(0.0).floor(), top_gpus)
        placed = self._open.with_columns(gpus=most(next_gpus, in_time_gpus))
        self._open = placed.filter(self._could_matter(c.work_floor))
        return self._without_idle(self._open.lazy()).collect(engine="in-memory")

    def _climb(self, tried: pl.DataFrame, only_one: bool = False) -> int:
        """Tries the rungs above these, where they could still matter."""
        if tried.is_empty():
            return 0
        above = rungs_between(tried.with_columns(below=c.rung), c.rung + 1, c.rung + 2 if only_one else c.end)
        # The top rung is tried even where it must miss the deadline, to show by how much.
        in_time = (c.work_floor / c.gpus <= c.allowed_hours).fill_null(True) | (c.rung + 1 == c.end)
        placed = above.with_columns(self._ladder.of_rung("gpus")).filter(in_time, self._could_matter(c.work_floor))
        rungs = self._without_idle(placed).select(*LINE, "rung", "end", "below").collect(engine="in-memory")
        if rungs.is_empty():
            return 0
        self._open = self._open.join(rungs, left_on=[*LINE, "rung"], right_on=[*LINE, "below"], how="anti")
        goes_on = pl.all_horizontal(c(name) == c(name).shift(-1) for name in (*LINE, "below"))
        return self._try(rungs.lazy().with_columns(end=when(goes_on, c.rung + 1, c.end)))

    def _without_idle(self, rungs: pl.LazyFrame) -> pl.LazyFrame:
        """With no demand, a count above the best so far must beat it by more than `near_enough`."""
        if self._rivals:  # a rival's merit is discounted, so it is no choice
            return rungs
        near = self._bar.steps.lazy().filter(c.merit <= c.merit.min().over("tier") * NEAR_ENOUGH)
        chosen = near.group_by("tier").agg(chosen_gpus=c.gpus.min(), chosen_merit=c.merit.max())
        is_idle = (c.near_enough > 1) & (c.gpus > c.chosen_gpus) & (c.work_floor >= c.chosen_merit / c.near_enough)
        return rungs.join(chosen, on="tier", how="left", maintain_order="left").filter(~is_idle.fill_null(False))

    def _too_few(self, options: pl.DataFrame, every_miss: bool) -> pl.DataFrame:
        """Beside rivals, only where none of them passes and something runs here."""
        fewest = options.group_by("pair").agg(fewest=c.gpus.min())
        pairs = self._pairs.join(fewest, on="pair", how="inner" if self._rivals else "left")
        if self._rivals:
            pairs = pairs.filter(~tier(pl.lit(True)).is_in(self._rivals.steps["tier"].implode()))
        # With more GPUs than experts, padding only makes a miss wider.
        kind = self._step.kind
        padded = kind.recipes.filter("shards_whole_experts").select("recipe", past=c.experts + 1)
        free = c.scenario.is_in(kind.scenarios.filter(c.gpus.is_null())["scenario"].implode())
        pairs = pairs.join(padded, on="recipe", how="left", maintain_order="left")
        fewest_gpus = pl.coalesce(c.fewest, when(free, c.past, None), math.inf)
        return self._ladder.too_few(pairs.with_columns(fewest=fewest_gpus), every_miss)

    def _between(self, options: pl.DataFrame) -> pl.DataFrame:
        """Under a deadline, every whole number of nodes below each layout's first passing rung."""
        alike = ["pair", "verdict_code"]
        passing = options.lazy().filter(c.meets_targets, c.allowed_hours.is_not_null())
        first = passing.group_by("layout", *alike).agg(c("gpus", "merit", "rung").min())
        # A rung is at most a quarter above the last, so only layouts that near the best can gain from it.
        first = first.filter((c.merit <= 1.25 * c.merit.min().over(alike)) | (c.gpus == c.gpus.min().over(alike)))
        below = pl.int_ranges(
            (0.8 * c.gpus / c.unit).floor().cast(pl.Int64) + 1, (c.gpus / c.unit).ceil().cast(pl.Int64)
        )
        counts = first.with_columns(self._ladder.of_rung("unit")).select(*LINE, "unit", steps=below)
        return (
            counts.explode("steps", empty_as_null=False)
            .with_columns(gpus=c.steps * c.unit, widest_gpus=pl.lit(self._step.layouts["widest_gpus"]).gather(c.layout))
            .filter(takes_whole_steps())
            .select(*LINE, "gpus")
            .unique()
            .join(options.lazy(), on=[*LINE, "gpus"], how="anti")
            .collect(engine="in-memory")
        )
