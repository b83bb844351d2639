"""The counts at which each training layout is tried, and the first of them at which it fits."""

import math

import polars as pl

from gauge_batch.schema.expressions import c, least, when
from gauge_batch.schema.frames import collect
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import names
from gauge_batch.search.candidates import Candidates
from gauge_batch.search.layouts import count_ladder, is_useful_stage, takes_whole_steps

PROBED_RUNGS = 3  # most lines fit by then, or never
_SHAPE = ["ranks", "pinned_ranks", "gpus", "tp", "pp", "zero", "zero_pinned", "has_zero_1", "offloads", "widest_gpus"]
_NEEDS = names(Figure.needed_low_bytes, Figure.needed_high_bytes)


class Ladder:
    """A `line` is a layout on a pair. Its counts are the `rung`s from `start` to before `end`, in one shared list."""

    def __init__(self, step: Candidates, staged: pl.DataFrame, every_stage: bool) -> None:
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
        self.layouts = step.layouts.join(shapes, on=_SHAPE, nulls_equal=True, maintain_order="left")

    def with_spans(self, lines: pl.LazyFrame) -> pl.LazyFrame:
        """`reach` is the fast link's size where a pinned tp goes past it, since that takes more memory."""
        spanned = lines.join(self._spans.lazy(), on=["shape", "gpus_per_node"])
        return spanned.with_columns(reach=when(c.tp > c.link_domain, c.link_domain, math.inf))

    def of_rung(self, name: str, rung: pl.Expr = c.rung) -> pl.Expr:
        return pl.lit(self._rungs[name]).gather(rung).alias(name)

    def with_first_fits(self, lines: pl.DataFrame, every_rung: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The lines with the first rungs at which they come `close` and at which they fit; and the needs behind that.

        Memory depends on no GPU, so it is evaluated once for all the lines that climb the same rungs.
        """
        key = c.layout.cast(pl.UInt64) * 2**32 + c.start
        climbs = lines.group_by(key.alias("key"), "reach").agg(
            c("layout", "start", "end").first(), smallest=c.capacity_bytes.min(), largest=c.capacity_bytes.max()
        )
        climbs = climbs.with_row_index("climb").with_columns(probed=least(c.start + PROBED_RUNGS, c.end - 1))
        ends = pl.concat([rungs_between(climbs, c.start, c.probed), climbs.lazy().with_columns(rung=c.end - 1)])
        needs = self._needs(ends)
        known = needs.group_by("climb").agg(c.needed_low_bytes.min(), high=c.needed_high_bytes.filter(~c.is_top).min())
        undecided = climbs.join(known, on="climb").filter(
            c.high > c.smallest, (c.needed_low_bytes <= c.largest) | every_rung
        )
        if undecided.height:
            needs = pl.concat([needs, self._needs(rungs_between(undecided, c.probed, c.end - 1))])
        needs = needs.sort(c.climb.cast(pl.UInt64) * 2**32 + c.rung)
        lines = lines.with_columns(key=key).join(climbs.select("key", "reach", "climb"), on=["key", "reach"])
        rooms = lines["capacity_bytes"].unique().sort()

        def level(size: pl.Expr) -> pl.Expr:
            """Memory falls with the count, so on this scale all the climbs together make one sorted list."""
            return c.climb.cast(pl.Int64) * (len(rooms) + 1) - pl.lit(rooms).search_sorted(size)

        room = lines.select(level(c.capacity_bytes)).to_series()

        def first_within(need: pl.Expr) -> pl.Expr:
            found = needs.select(level(need).cum_max()).to_series().search_sorted(room)
            climb, rung = (needs[name].extend_constant(None, 1).gather(found) for name in ("climb", "rung"))
            return when(c.climb == climb, pl.lit(rung), c.end)

        return lines.with_columns(close=first_within(c.needed_low_bytes), fits=first_within(c.needed_high_bytes)), needs

    def _needs(self, rungs: pl.LazyFrame) -> pl.DataFrame:
        placed = rungs.select(
            "climb", "layout", "rung", self.of_rung("gpus"), link_domain=c.reach, is_top=c.rung + 1 == c.end
        )
        rows = self._graph.derive(placed.join(self._staged.lazy(), on="layout"), _NEEDS)
        return collect(rows.select("climb", "rung", "gpus", "is_top", *_NEEDS))


def rungs_between(rows: pl.DataFrame | pl.LazyFrame, first: pl.Expr, end: pl.Expr) -> pl.LazyFrame:
    """Each row once for each `rung` from `first` to before `end`."""
    return (
        rows.lazy().with_columns(rung=pl.int_ranges(first, end, dtype=pl.UInt32)).explode("rung", empty_as_null=False)
    )
