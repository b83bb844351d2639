"""Adds declared quantities to a frame, each after those that it reads.

A caller stages the work by calling `stage` after each join: what depends on the scenario alone is then computed
before the rows multiply.
"""

from collections.abc import Collection, Iterable, Mapping

import polars as pl

from gauge_batch.schema.quantity import DECLARED, DeclarationError, Quantity


class Graph:
    def __init__(
        self, tags: Iterable[str], values: Mapping[str, object], replaced: Mapping[str, Quantity] | None = None
    ) -> None:
        """`tags` choose among a quantity's formulas, unless it is `replaced`. All rows share `values`."""
        self.tags, self.values = frozenset(tags), values
        self._chosen: dict[str, Quantity | None] = dict(replaced or {})

    def quantity(self, name: str) -> Quantity | None:
        """Its most particular definition for these tags; None if it belongs to other rows."""
        if name not in self._chosen:
            if name not in DECLARED:
                raise DeclarationError(f"{name} is not a declared quantity")
            fitting = [each for each in DECLARED[name] if each.only <= self.tags]
            best = max(reversed(fitting), key=lambda each: len(each.only), default=None)
            if best and not all(each.only <= best.only for each in fitting):
                raise DeclarationError(f"{name} has rival formulas for {sorted(self.tags)}")
            self._chosen[name] = best
        return self._chosen[name]

    def derive(self, frame: pl.LazyFrame, wanted: Iterable[str]) -> pl.LazyFrame:
        """Add `wanted`. One that belongs to other rows is null; one that lacks an input is an error."""
        walk = _Walk(self, frame)
        foreign = []
        for name in wanted:
            if name not in walk.depths and self.quantity(name) is None:
                foreign.append(pl.lit(None, pl.Float64).alias(name))
            elif walk.depth(name) is None:
                raise DeclarationError(f"an input is missing: {', which is read by '.join(walk.path_to_gap(name))}")
        return walk.applied().with_columns(foreign) if foreign else walk.applied()

    def stage(self, frame: pl.LazyFrame, wanted: Collection[str], keep: Iterable[str] = ()) -> pl.LazyFrame:
        """Compute what can be computed already, and keep only `keep` and the columns that `wanted` still needs."""
        walk = _Walk(self, frame)
        needed = {name for name in wanted if walk.depth(name) is not None} | walk.awaited
        # What is the same on every row costs nothing to make again, and much to carry through a join.
        return walk.applied().select(sorted(needed - walk.uniform | set(keep)))

    def anticipate(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """Add every quantity that these columns allow, for a small frame that is joined often."""
        return self.stage(frame, list(DECLARED), frame.collect_schema())


class _Walk:
    """The formulas behind some quantities, in layers that read only earlier ones."""

    def __init__(self, graph: Graph, frame: pl.LazyFrame) -> None:
        self._graph, self._frame = graph, frame
        self._layers: dict[int, dict[str, pl.Expr]] = {}
        self.depths: dict[str, int | None] = dict.fromkeys(frame.collect_schema(), 0)
        self.awaited: set[str] = set()  # known, and read by a formula that cannot be computed yet
        self.uniform: set[str] = set()

    def depth(self, name: str) -> int | None:
        if name not in self.depths:
            self.depths[name] = None
            quantity = self._graph.quantity(name)
            if name in self._graph.values:
                value = self._graph.values[name]
                self._add(name, pl.lit(value, None if isinstance(value, str | bool) else pl.Float64), ())
            elif quantity and quantity.formula is not None:
                known = [read for read in quantity.reads if self.depth(read) is not None]
                if len(known) == len(quantity.reads):
                    self._add(name, quantity.formula, known)
                else:
                    self.awaited.update(known)
        return self.depths[name]

    def _add(self, name: str, formula: pl.Expr, reads: Collection[str]) -> None:
        self.depths[name] = depth = 1 + max((self.depths[read] or 0 for read in reads), default=0)
        self._layers.setdefault(depth, {})[name] = formula
        if self.uniform.issuperset(reads):
            self.uniform.add(name)

    def path_to_gap(self, name: str) -> list[str]:
        """From the input that is missing to `name`."""
        quantity = self._graph.quantity(name)
        missing = next((read for read in quantity.reads if self.depths[read] is None), None) if quantity else None
        return [*self.path_to_gap(missing), name] if missing else [name]

    def applied(self) -> pl.LazyFrame:
        frame = self._frame
        for _, layer in sorted(self._layers.items()):
            frame = frame.with_columns(**layer)
        return frame
