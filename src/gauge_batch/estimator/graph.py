"""Named formulas that read each other, added to a frame as soon as their inputs are there.

A caller stages the work simply by calling `stage` after each join: what depends on the scenario alone is
then computed before the rows multiply.
"""

from collections.abc import Collection, Iterable
from typing import Literal

import polars as pl

Formulas = dict[str, pl.Expr]
Value = pl.Expr | float

STREAMED_FROM_ROWS = 5000  # below this, setting up the stream takes longer than the work

c = pl.col
most = pl.max_horizontal
least = pl.min_horizontal


def when(condition: pl.Expr, then: Value, otherwise: Value | None = 0.0) -> pl.Expr:
    return pl.when(condition).then(then).otherwise(otherwise)


def round_up(value: pl.Expr, step: Value) -> pl.Expr:
    return (value / step).ceil() * step


def collect(frame: pl.LazyFrame, rows: int = STREAMED_FROM_ROWS) -> pl.DataFrame:
    engine: Literal["streaming", "in-memory"] = "streaming" if rows >= STREAMED_FROM_ROWS else "in-memory"
    return frame.collect(engine=engine, optimizations=optimizations())


def optimizations() -> pl.QueryOptFlags:
    """Formulas name their shared parts already, so the search for common subexpressions only costs time."""
    return pl.QueryOptFlags(comm_subexpr_elim=False, comm_subplan_elim=False, cluster_with_columns=False)


class Graph:
    def __init__(self, *groups: Formulas) -> None:
        """A later group replaces an earlier one's formula of the same name."""
        self.formulas = {name: formula for group in groups for name, formula in group.items()}
        self._reads: dict[str, list[str]] = {}

    def derive(self, frame: pl.LazyFrame, wanted: Iterable[str]) -> pl.LazyFrame:
        """Add what can be computed of `wanted` and of the formulas behind it."""
        return self._derive(frame, wanted)[0]

    def stage(self, frame: pl.LazyFrame, wanted: Collection[str]) -> pl.LazyFrame:
        """Derive, and keep only the columns that `wanted` still needs."""
        frame, needed = self._derive(frame, wanted)
        return frame.select(sorted(needed))

    def _derive(self, frame: pl.LazyFrame, wanted: Iterable[str]) -> tuple[pl.LazyFrame, set[str]]:
        depths: dict[str, int | None] = dict.fromkeys(frame.collect_schema(), 0)
        layers: dict[int, Formulas] = {}
        needed: set[str] = set()

        def depth(name: str) -> int | None:
            if name not in depths:
                depths[name] = None
                if name in self.formulas:
                    if name not in self._reads:
                        self._reads[name] = sorted(set(self.formulas[name].meta.root_names()))
                    known = {read: found for read in self._reads[name] if (found := depth(read)) is not None}
                    if len(known) < len(self._reads[name]):
                        needed.update(known)
                    else:
                        depths[name] = own = max(known.values(), default=0) + 1
                        layers.setdefault(own, {})[name] = self.formulas[name]
            return depths[name]

        needed.update([name for name in wanted if depth(name) is not None])
        for _, layer in sorted(layers.items()):
            frame = frame.with_columns(**layer)
        return frame, needed
