"""The counts at which each training layout is tried, and the first of them at which it fits."""

import math
from itertools import pairwise

import polars as pl

from gauge_batch.schema.expressions import c, least, when
from gauge_batch.schema.frames import collect
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import names
from gauge_batch.search.candidates import Candidates
from gauge_batch.search.layouts import MAX_SEARCHED_GPUS, count_ladder, is_useful_stage, on_fast_link, takes_whole_steps
from gauge_batch.workload.staged import Staged

PROBED_RUNGS = (0, 2, 8, 2**16)  # in rounds, since most lines fit on one of their first
_SHAPE = ["ranks", "pinned_ranks", "gpus", "tp", "pp", "zero", "zero_pinned", "has_zero_1", "offloads", "widest_gpus"]
_NEEDS = names(Figure.needed_low_bytes, Figure.needed_high_bytes)


class Ladder:
    """A `line` is a layout on a pair. Its counts are the `rung`s from `start` to before `end`, in one shared list."""

    def __init__(self, step: Candidates, staged: Staged, every_stage: bool) -> None:
        self._graph, self._staged = step.graph, staged
        shapes = (
            step.layouts.lazy().select(_SHAPE).unique().sort(_SHAPE).with_row_index("shape").collect(engine="in-memory")
        )
        nodes = step.pairs.select(c.gpus_per_node.unique())
        laid = shapes.join(nodes, how="cross")
        keys = ["ranks", "pinned_ranks", "gpus_per_node"]
        free = laid.filter(c.gpus.is_null()).drop("gpus")
        rungs = pl.concat(
            [free.join(count_ladder(free.select(keys)), on=keys), laid.drop_nulls("gpus").with_columns(unit=c.gpus)],
            how="diagonal",
        )
        self._rungs = (
            rungs.filter(is_useful_stage(every_stage), takes_whole_steps())
            .sort("shape", "gpus_per_node", "gpus")
            .with_row_index("rung")
        )
        self._spans = self._rungs.group_by("shape", "gpus_per_node").agg(
            start=c.rung.min(), end=c.rung.max() + 1, in_node=(c.gpus <= c.gpus_per_node).sum()
        )
        shaped = step.layouts.join(shapes, on=_SHAPE, nulls_equal=True, maintain_order="left")
        self.layouts = shaped.hstack(self._least_needs(shaped))

    def _least_needs(self, layouts: pl.DataFrame) -> pl.DataFrame:
        """At any count. Memory falls with it, but for padding and the buffers that a second copy brings."""
        ends = []
        for count in (c.ranks, least(c.widest_gpus, MAX_SEARCHED_GPUS)):
            gpus = pl.lit(layouts.select(c.gpus.fill_null(count)).to_series()).gather(c.layout)
            rows = self._staged.filled(self._staged.varying).with_columns(
                gpus=gpus, link_domain=math.inf, padding_factor=1.0
            )
            ends.append(self._graph.derive(rows, _NEEDS).select("layout", *_NEEDS))
        needs = collect(pl.concat(ends).group_by("layout").min().sort("layout"), layouts.height)
        return needs.select(least_low_bytes=c.needed_low_bytes, least_high_bytes=c.needed_high_bytes)

    def with_spans(self, lines: pl.LazyFrame) -> pl.LazyFrame:
        """`reach` is the fast link's size where a pinned tp goes past it, since that takes more memory."""
        spanned = lines.join(self._spans.lazy(), on=["shape", "gpus_per_node"])
        return spanned.with_columns(reach=when(c.tp > c.link_domain, c.link_domain, math.inf))

    def of_rung(self, name: str, rung: pl.Expr = c.rung) -> pl.Expr:
        return pl.lit(self._rungs[name]).gather(rung).alias(name)

    def with_first_fits(self, lines: pl.DataFrame) -> pl.DataFrame:
        """The lines with the first rungs at which they come `close` and at which they fit.

        Memory depends on no GPU, so it is evaluated once for all the lines that climb the same rungs.
        """
        lines = lines.with_columns(key=c.layout.cast(pl.UInt64) * 2**32 + c.start)
        climbs = (
            lines.with_columns(sure_bytes=when(c.could_fit, c.capacity_bytes, math.inf))
            .group_by("key", "reach")
            .agg(c("layout", "start", "end").first(), c("capacity_bytes", "sure_bytes").min())
            .with_row_index("climb")
        )
        undecided, rounds = climbs, []
        for low, high in pairwise(PROBED_RUNGS):
            rounds.append(self._needs(rungs_between(undecided, c.start + low, least(c.start + high, c.end)), "climb"))
            reached = undecided.join(rounds[-1].group_by("climb").agg(c(_NEEDS).min()), on="climb")
            is_short = (c.needed_low_bytes > c.capacity_bytes) | (c.needed_high_bytes > c.sure_bytes)
            if (undecided := reached.filter(is_short, c.start + high < c.end).drop(_NEEDS)).is_empty():
                break
        needs = pl.concat(rounds).sort(c.climb.cast(pl.UInt64) * 2**32 + c.rung)
        lines = lines.join(climbs.select("key", "reach", "climb"), on=["key", "reach"])
        rooms = lines["capacity_bytes"].unique().sort()

        def level(size: pl.Expr) -> pl.Expr:
            """Memory falls with the count, so on this scale all the climbs together make one sorted list."""
            return c.climb.cast(pl.Int64) * (len(rooms) + 1) - pl.lit(rooms).search_sorted(size)

        room = lines.select(level(c.capacity_bytes)).to_series()

        def first_within(need: pl.Expr) -> pl.Expr:
            found = needs.select(level(need).cum_max()).to_series().search_sorted(room)
            climb, rung = (needs[name].extend_constant(None, 1).gather(found) for name in ("climb", "rung"))
            return when(c.climb == climb, pl.lit(rung), c.end)

        return lines.with_columns(close=first_within(c.needed_low_bytes), fits=first_within(c.needed_high_bytes))

    def too_few(self, pairs: pl.DataFrame, every_count: bool) -> pl.DataFrame:
        """For each pair, the leanest layout of the last count below its `fewest`, or of every such count."""
        alike = ["scenario", "gpus_per_node", "link_domain", "fewest"]
        asks = pairs.select(alike).unique().with_row_index("ask").lazy()
        own = self.layouts.lazy().select("layout", "scenario", "shape", "tp", "tp_pinned", "ranks")
        lines = self.with_spans(asks.join(own, on="scenario").filter(c.ranks < c.fewest, on_fast_link()))

        def place(gpus: pl.Expr) -> pl.Expr:
            return c.start.cast(pl.Int64) * 2**32 + least(gpus, 2**32 - 1).cast(pl.Int64)

        places = self._rungs.with_columns(start=c.rung.min().over("shape", "gpus_per_node")).select(place(c.gpus))
        below = lines.with_columns(end=pl.lit(places.to_series()).search_sorted(place(c.fewest), "left"))
        below = below.filter(c.end > c.start).select("ask", "layout", "reach", "start", "end")
        if every_count:
            rungs = rungs_between(below, c.start, c.end)
        else:
            rungs = below.with_columns(rung=c.end - 1).with_columns(self.of_rung("gpus"))
            rungs = rungs.filter(c.gpus == c.gpus.max().over("ask"))
        needs = self._needs(rungs.collect(engine="in-memory").lazy(), "ask", "layout").lazy()
        leanest = needs.sort("needed_low_bytes", "layout").unique(["ask", "gpus"], keep="first")
        short = pairs.lazy().join(asks, on=alike).join(leanest, on="ask").filter(c.needed_low_bytes > c.capacity_bytes)
        return short.select("pair", "layout", "gpus").collect(engine="in-memory")

    def _needs(self, rungs: pl.LazyFrame, *keep: str) -> pl.DataFrame:
        placed = rungs.with_columns(self.of_rung("gpus"), link_domain=c.reach)
        rows = self._graph.derive(self._staged.beside(placed), _NEEDS)
        return collect(rows.select(*keep, "rung", "gpus", *_NEEDS))


def rungs_between(rows: pl.DataFrame | pl.LazyFrame, first: pl.Expr, end: pl.Expr) -> pl.LazyFrame:
    """Each row once for each `rung` from `first` to before `end`."""
    return (
        rows.lazy().with_columns(rung=pl.int_ranges(first, end, dtype=pl.UInt32)).explode("rung", empty_as_null=False)
    )
