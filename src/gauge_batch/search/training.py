"""The counts and layouts of training that are worth evaluating: a branch and bound.

An option matters only if none that fits, with as few GPUs, has a lower merit; the best so far is the bar. Each line
has a floor under its merit at any larger count, and is followed only while that floor is below the bar.
"""

import itertools
import math

import polars as pl

from gauge_batch.estimator.memory.state import State
from gauge_batch.schema.expressions import c, least, most, when
from gauge_batch.schema.frames import PLACEMENTS
from gauge_batch.schema.outputs import FITS
from gauge_batch.schema.quantity import names
from gauge_batch.search.bar import Bar
from gauge_batch.search.candidates import Candidates
from gauge_batch.search.ladder import Ladder, rungs_between
from gauge_batch.search.layouts import on_fast_link, takes_whole_steps
from gauge_batch.search.sizing import NEAR_ENOUGH, Floor

# Layouts are taken in waves by their size, so that the small ones set the bar for the many large ones.
WAVE_RANKS = (8, 64, math.inf)
_LINE = ["pair", "layout"]
_BASE = ["scenario", "tp", "cp", "ep", "checkpointing", "batch_size"]  # of layouts alike but for pipeline and ZeRO


def _leanest(rungs: pl.LazyFrame) -> pl.LazyFrame:
    keyed = rungs.select(
        *_LINE, "gpus", "needed_low_bytes", key=c.pair.cast(pl.UInt64) * 2**32 + c.gpus.cast(pl.UInt64)
    )
    least_needs = keyed.filter(c.needed_low_bytes == c.needed_low_bytes.min().over("key"))
    return least_needs.group_by("key").agg(c(*_LINE, "gpus", "needed_low_bytes").min()).drop("key")


class Training:
    def __init__(self, step: Candidates, by_time: bool, rivals: pl.DataFrame | None, exhaustive: bool) -> None:
        """`rivals` has the `merit` that an option must beat at a `pair` and `gpus`, beside those found here."""
        self._step, self._by_time, self._has_rivals, self._exhaustive = step, by_time, rivals is not None, exhaustive
        self._wanted = [*PLACEMENTS.columns, *step.wanted]
        self._staged = step.staged(step.layouts.drop("gpus"), step.wanted)
        self._ladder = Ladder(step, self._staged, every_stage=exhaustive)
        self._pairs = step.pairs.filter("able")
        nothing = pl.DataFrame(schema={"pair": pl.UInt32, "gpus": pl.Float64, "merit": pl.Float64})
        self._bar = Bar(nothing if rivals is None else rivals)
        self._tried: list[pl.DataFrame] = []

    def options(self, every_miss: bool) -> pl.DataFrame:
        if self._exhaustive:
            self._try(rungs_between(self._lines(self._ladder.layouts, None), c.start, c.end))
            return self._all().select("pair", "layout", *self._wanted)
        floors, misses = self._floors(), []
        for low, high in itertools.pairwise((0, *WAVE_RANKS)):
            wave = self._ladder.layouts.filter(c.ranks > low, c.ranks <= high)
            lines = self._lines(wave, floors) if wave.height or not low else wave
            if low and lines.is_empty():
                continue
            lines, needs = self._ladder.with_first_fits(lines, every_miss and not self._has_rivals)
            self._try(self._first_rungs(lines))
            misses.append((self._short(lines), needs))
            if floors is not None:
                self._try(self._lead_rungs())
        # The first count with a second copy of the model shows what its traffic costs, and stops most lines.
        self._try(self._next_rungs(self._all(), only_one=True))
        while self._try(self._next_rungs(self._all())):
            pass
        options = self._all()
        more = pl.concat([self._too_few(misses, options, every_miss), self._between(options)])
        found = self._step.evaluated(more, self._staged, self._wanted)
        return pl.concat([options.select(found.columns), found])

    def _all(self) -> pl.DataFrame:
        return pl.concat(self._tried)

    def _try(self, rungs: pl.LazyFrame) -> int:
        keys = rungs.select(*_LINE, "rung", "end", self._ladder.of_rung("gpus")).collect(engine="in-memory")
        if keys.height or not self._tried:
            self._tried.append(self._step.evaluated(keys, self._staged, [*self._wanted, "rung", "end"]))
            self._bar = self._bar.lowered_by(self._tried[-1].filter(c.meets_targets, c.verdict_code == FITS))
        return keys.height

    def _floors(self) -> pl.DataFrame | None:
        """A pipeline adds its bubble to the work without one, so only the layouts without one are evaluated."""
        layouts = self._step.layouts
        if not self._has_rivals and (layouts["ranks"] == 1).all():
            return None
        bases = layouts.unique(_BASE, keep="first").drop("gpus").with_columns(pp=1.0, virtual_stages=1.0)
        keys = (
            bases.lazy()
            .join(self._pairs.lazy(), on="scenario")
            .filter(on_fast_link())
            .select(_LINE)
            .collect(engine="in-memory")
        )
        wanted = names(Floor.ideal_work, Floor.allowed_hours, Floor.fills_pipeline, State.most_micro_batches)
        return self._step.evaluated(keys, self._step.staged(bases, wanted), wanted).rename({"layout": "base"})

    def _lines(self, layouts: pl.DataFrame, floors: pl.DataFrame | None) -> pl.DataFrame:
        own = layouts.lazy().select("layout", "scenario", "shape", "tp", "pp", "virtual_stages", "ranks", "tp_pinned")
        pairs = self._pairs.lazy().select("pair", "scenario", "gpus_per_node", "link_domain", "capacity_bytes")
        if floors is None:
            lines = own.join(pairs, on="scenario").filter(on_fast_link()).with_columns(floor=0.0)
        else:
            bases = self._step.layouts.lazy().select("layout", base=c.layout.min().over(_BASE))
            own = own.drop("scenario").join(bases, on="layout")
            fills = c.fills_pipeline | (c.virtual_stages > 1)
            passes = when(fills, most(c.most_micro_batches, c.pp), c.most_micro_batches)
            floor = c.ideal_work * (1 + (c.pp - 1) / c.virtual_stages / passes)
            # No fewer GPUs can meet the deadline. By time, enough GPUs can make up for any floor.
            could_matter = (floor < self._bar.at(most(c.ranks, floor / c.allowed_hours))) | self._by_time
            shortest = floors.lazy().join(
                own.group_by("base").agg(c("pp", "ranks").min(), c.virtual_stages.max()), on="base"
            )
            hopeful = shortest.filter(floor < self._bar.at(c.ranks) if not self._by_time else pl.lit(True))
            lines = own.join(hopeful.drop("pp", "virtual_stages", "ranks"), on="base").filter(could_matter)
            lines = lines.with_columns(floor=floor).join(pairs, on="pair")
        columns = (*_LINE, "start", "end", "in_node", "reach", "capacity_bytes", "floor")
        return self._ladder.with_spans(lines).select(columns).collect(engine="in-memory")

    def _could_matter(self, floor: pl.Expr) -> pl.Expr:
        """For rows with a `pair` and `gpus`, whose work is at least `floor`."""
        return (floor / c.gpus if self._by_time else floor) < self._bar.at(c.gpus)

    def _first_rungs(self, lines: pl.DataFrame) -> pl.LazyFrame:
        """A line's counts up to one node, and beyond that those where it first comes close and first fits."""
        runs = lines.lazy().filter(c.close < c.end)
        spans = runs.select(*_LINE, "end", "floor", "close", "fits", past=most(c.close + 1, c.start + c.in_node))
        later = spans.filter(c.fits >= c.past, c.fits < c.end).with_columns(rung=c.fits)
        rungs = pl.concat([rungs_between(spans, c.close, c.past), later])
        if self._by_time:  # a line that is too slow here may be the quickest further up
            return rungs
        return rungs.with_columns(self._ladder.of_rung("gpus")).filter(self._could_matter(c.floor))

    def _lead_rungs(self) -> pl.LazyFrame:
        """Where first counts set no bar, as under a deadline, each pair's most promising line is followed at once."""
        tried = self._tried[-1] if self._by_time else self._tried[-1].join(self._bar.steps, on="pair", how="anti")
        leads = tried.sort("work_floor", "layout").unique("pair", keep="first")
        return self._next_rungs(self._all().join(leads, on=_LINE, how="semi"))

    def _next_rungs(self, tried: pl.DataFrame, only_one: bool = False) -> pl.LazyFrame:
        """The rungs above each one that was tried, up to the next such, where they could still matter."""
        tried = tried.select(*_LINE, "rung", "end", "work_floor", "allowed_hours", "near_enough")
        hopeful = tried.lazy().filter(c.rung + 1 < c.end)
        if not self._by_time:  # then a line that cannot matter at the next count cannot at any
            next_gpus, top_gpus = (self._ladder.of_rung("gpus", rung) for rung in (c.rung + 1, c.end - 1))
            in_time_gpus = least((c.work_floor / c.allowed_hours).fill_null(0.0).floor(), top_gpus)
            hopeful = self._worthwhile(hopeful.with_columns(gpus=most(next_gpus, in_time_gpus)))
        line = c.pair.cast(pl.UInt64) * 2**32 + c.layout
        lines = tried.lazy().with_columns(line=line).join(hopeful.select(line=line), on="line", how="semi")
        before = when(c.line == c.line.shift(-1), c.rung.shift(-1), c.end)
        rungs = rungs_between(lines.sort("line", "rung"), c.rung + 1, least(before, c.rung + 2) if only_one else before)
        # The top rung is tried even where it must miss the deadline, to show by how much.
        in_time = (c.work_floor / c.gpus <= c.allowed_hours).fill_null(True) | (c.rung + 1 == c.end)
        return self._worthwhile(rungs.with_columns(self._ladder.of_rung("gpus")).filter(in_time))

    def _worthwhile(self, rungs: pl.LazyFrame) -> pl.LazyFrame:
        """With no demand, a count above the best so far must beat it by more than `near_enough`."""
        rungs = rungs.filter(self._could_matter(c.work_floor))
        if self._has_rivals:  # a rival's merit is discounted, so it is no choice
            return rungs
        steps = self._bar.steps.lazy()
        near = steps.filter(c.merit <= c.merit.min().over("pair") * NEAR_ENOUGH)
        chosen = near.group_by("pair").agg(chosen_gpus=c.gpus.min(), chosen_merit=c.merit.max())
        is_idle = (c.near_enough > 1) & (c.gpus > c.chosen_gpus) & (c.work_floor >= c.chosen_merit / c.near_enough)
        return rungs.join(chosen, on="pair", how="left").filter(~is_idle.fill_null(False))

    def _short(self, lines: pl.DataFrame) -> pl.LazyFrame:
        """The lines that start with too little memory. Beside rivals, only where nothing runs."""
        short = lines.lazy().filter(c.close > c.start).select(*_LINE, "start", "climb", "capacity_bytes")
        return short.join(self._bar.steps.lazy(), on="pair", how="anti") if self._has_rivals else short

    def _too_few(
        self, waves: list[tuple[pl.LazyFrame, pl.DataFrame]], options: pl.DataFrame, every_miss: bool
    ) -> pl.DataFrame:
        """The leanest layout of each count below the fewest that runs, or of the last such count."""
        fewest = options.group_by("pair").agg(fewest=c.gpus.min()).lazy()
        parts = []
        for short, needs in waves:
            below = short.join(fewest, on="pair", how="left").with_columns(c.fewest.fill_null(math.inf))
            rungs = below.filter(self._ladder.of_rung("gpus", c.start) < c.fewest).join(needs.lazy(), on="climb")
            rungs = rungs.filter(c.gpus < c.fewest, c.needed_low_bytes > c.capacity_bytes)
            parts.append(rungs.select(*_LINE, "gpus", "needed_low_bytes"))
        misses = pl.concat(parts)
        misses = misses if every_miss else misses.filter(c.gpus == c.gpus.max().over("pair"))
        return _leanest(misses).select(*_LINE, "gpus").collect(engine="in-memory")

    def _between(self, options: pl.DataFrame) -> pl.DataFrame:
        """Under a deadline, every whole number of nodes below each layout's first passing rung."""
        tier = ["pair", "verdict_code"]
        passing = options.lazy().filter(c.meets_targets, c.allowed_hours.is_not_null())
        first = passing.group_by("layout", *tier).agg(c("gpus", "merit", "rung").min())
        # A rung is at most a quarter above the last, so only layouts that near the best can gain from it.
        first = first.filter((c.merit <= 1.25 * c.merit.min().over(tier)) | (c.gpus == c.gpus.min().over(tier)))
        below = pl.int_ranges(
            (0.8 * c.gpus / c.unit).floor().cast(pl.Int64) + 1, (c.gpus / c.unit).ceil().cast(pl.Int64)
        )
        counts = first.with_columns(self._ladder.of_rung("unit")).select(*_LINE, "unit", steps=below)
        return (
            counts.explode("steps", empty_as_null=False)
            .with_columns(gpus=c.steps * c.unit, widest_gpus=pl.lit(self._step.layouts["widest_gpus"]).gather(c.layout))
            .filter(takes_whole_steps())
            .select(*_LINE, "gpus")
            .unique()
            .join(options.lazy(), on=[*_LINE, "gpus"], how="anti")
            .collect(engine="in-memory")
        )
