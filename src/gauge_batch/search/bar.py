"""The merit that an option must beat to matter."""

import math

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.search.ordering import best_first, counted


class Bar:
    """For each `tier`, the lowest `merit` that is known on at most so many `gpus`. What fits beats the tight too."""

    def __init__(self, known: pl.DataFrame) -> None:
        own = _steps(known.lazy()).collect(engine="in-memory").lazy()
        both = _steps(pl.concat([own, own.filter(c.tier % 2 == 0).with_columns(c.tier + 1)]))
        steps = both.with_columns(key=counted(c.tier, c.gpus)).sort("key").collect(engine="in-memory")
        self.steps, self._keys = steps.drop("key"), steps["key"]
        self._before = [pl.lit(self.steps[name].extend_constant(None, 1).shift()) for name in ("tier", "merit")]

    def at(self, gpus: pl.Expr) -> pl.Expr:
        if self.steps.is_empty():
            return pl.lit(math.inf)
        after = pl.lit(self._keys).search_sorted(counted(c.tier, gpus), "right")
        tiers, merits = self._before
        return when(tiers.gather(after) == c.tier, merits.gather(after), math.inf)

    def lowered_by(self, found: pl.DataFrame) -> "Bar":
        better = found.select(self.steps.columns).filter(c.merit < self.at(c.gpus))
        return Bar(pl.concat([self.steps, better])) if better.height else self


def _steps(known: pl.LazyFrame) -> pl.LazyFrame:
    ordered = best_first(known.select("tier", "merit", total_gpus=c.gpus), c.merit)
    return ordered.filter("is_lean").select("tier", gpus=c.total_gpus, merit=c.measure)
