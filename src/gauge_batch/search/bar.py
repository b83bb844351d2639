"""The merit that an option must beat to matter."""

import math

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.scenario import MAX_GPUS

_COUNTS = 2**32  # more than any count, so that a group and a count make one sorted number


def undominated(options: pl.LazyFrame, group: str, count: str, *measures: str) -> pl.LazyFrame:
    """In each group, the options that none beats with as low a count, from the best to the one with the lowest."""
    key = c(count).clip(upper_bound=_COUNTS - 1).cast(pl.Int64) - c(group).cast(pl.Int64) * _COUNTS
    ordered = options.sort(group, measures[0], count, *measures[1:])
    return ordered.filter(key < key.cum_min().shift(fill_value=_COUNTS))


class Bar:
    """For each `pair`, the lowest `merit` that is known on at most so many `gpus`."""

    def __init__(self, known: pl.DataFrame) -> None:
        best = undominated(known.lazy().select("pair", "gpus", "merit"), "pair", "gpus", "merit")
        self.steps = best.sort(self._key(c.gpus)).collect(engine="in-memory")
        self._keys = self.steps.select(self._key(c.gpus)).to_series()

    @staticmethod
    def _key(gpus: pl.Expr) -> pl.Expr:
        return c.pair.cast(pl.Int64) * _COUNTS + gpus.clip(upper_bound=MAX_GPUS).cast(pl.Int64)

    def at(self, gpus: pl.Expr) -> pl.Expr:
        if self.steps.is_empty():
            return pl.lit(math.inf)
        after = pl.lit(self._keys).search_sorted(self._key(gpus), "right")
        pairs, merits = (pl.lit(self.steps[name].extend_constant(None, 1).shift()) for name in ("pair", "merit"))
        return when(pairs.gather(after) == c.pair, merits.gather(after), math.inf)

    def lowered_by(self, found: pl.DataFrame) -> "Bar":
        better = found.filter(c.merit < self.at(c.gpus)).select(self.steps.columns)
        return Bar(pl.concat([self.steps, better])) if better.height else self
