"""A set of scenarios as a few patterns, such as: training, of this model, from 8,192 tokens.

A set is the bits of one integer, since each description takes thousands of intersections.
"""

import math
import operator
from collections.abc import Iterable
from functools import cache, reduce
from typing import Any, NamedTuple

import polars as pl

MOST_PATTERNS = 2
MOST_CONDITIONS = 5
MOST_VALUES = 24  # of one axis; past that, numbers are thinned and words are not used


class Condition(NamedTuple):
    axis: str
    values: tuple[Any, ...]
    or_more: bool = False


Pattern = tuple[Condition, ...]


class Cover(NamedTuple):
    """Every scenario that matches a pattern is in the set. `rest` are in it too, and have `shared` in common."""

    size: int
    patterns: list[Pattern]
    rest: int
    shared: Pattern


def as_bits(rows: pl.DataFrame, tests: Iterable[pl.Expr]) -> list[int]:
    """The set of rows that passes each test."""
    digits = {str(n): pl.when(test).then(pl.lit("1")).otherwise(pl.lit("0")).str.join() for n, test in enumerate(tests)}
    return [int(column.item(), 2) for column in rows.select(**digits)]


class Describer:
    def __init__(self, axes: pl.DataFrame) -> None:
        """`axes` has a row for each scenario, and a column for each thing that may tell them apart."""
        self.all, self._order = (1 << axes.height) - 1, axes.columns
        tests: dict[Condition, pl.Expr] = {}
        for column in axes:
            name, values = column.name, column.drop_nulls().unique(maintain_order=True)
            if column.n_unique() > 1 and len(values) <= MOST_VALUES:
                tests |= {Condition(name, (value,)): pl.col(name) == value for value in values}
            if column.dtype.is_numeric():
                inner = values.sort()[1:-1].gather_every(len(values) // MOST_VALUES + 1)
                tests |= {Condition(name, (low,), True): pl.col(name) >= low for low in inner}
        self._matches = dict(zip(tests, as_bits(axes, tests.values()), strict=True))
        self.cover = cache(self._cover)  # GPUs of one size run the same sets

    def _cover(self, chosen: int) -> Cover:
        """Each pattern is grown greedily, over the axes' distinct values, until it matches nothing outside."""
        if chosen == self.all:
            return Cover(chosen.bit_count(), [()], 0, ())
        left, patterns = chosen, list[Pattern]()
        while (
            left
            and len(patterns) < MOST_PATTERNS
            and (conditions := self._grown(chosen, left, True) or self._grown(chosen, left, False))
        ):
            pattern, matched = self._widened(conditions, chosen, left)
            patterns.append(pattern)
            left &= ~matched
        shared = (each for each, matches in self._matches.items() if left and not (each.or_more or left & ~matches))
        return Cover(chosen.bit_count(), patterns, left.bit_count(), tuple(shared)[:MOST_CONDITIONS])

    def _matched(self, conditions: Iterable[Condition]) -> int:
        return reduce(operator.and_, (self._matches[each] for each in conditions), self.all)

    def _grown(self, chosen: int, left: int, with_ranges: bool) -> list[Condition] | None:
        wanted, unwanted, conditions = left, self.all & ~chosen, list[Condition]()
        while unwanted:
            used = {each.axis for each in conditions}
            before = math.log(wanted.bit_count() / (wanted | unwanted).bit_count())
            gains = {
                each: good * (math.log(good / (good + (unwanted & matches).bit_count())) - before)
                for each, matches in self._matches.items()
                if each.axis not in used and unwanted & ~matches and (with_ranges or not each.or_more)
                if (good := (wanted & matches).bit_count())
            }
            if len(conditions) == MOST_CONDITIONS or not gains:
                return None
            conditions.append(best := max(gains, key=gains.__getitem__))
            wanted, unwanted = wanted & self._matches[best], unwanted & self._matches[best]
        for each in list(conditions):  # a later condition may have made an earlier one needless
            if not self._matched(fewer := [other for other in conditions if other != each]) & ~chosen:
                conditions = fewer
        return conditions

    def _widened(self, conditions: list[Condition], chosen: int, left: int) -> tuple[Pattern, int]:
        """With the other values of one axis for which the pattern also holds."""
        pattern = sorted(conditions, key=lambda each: self._order.index(each.axis))
        matched = self._matched(conditions)
        for position, own in enumerate(pattern):
            rest = self._matched(each for each in pattern if each != own)
            more = {
                each.values[0]: also
                for each, matches in self._matches.items()
                if each.axis == own.axis and each != own and not (own.or_more or each.or_more)
                if (also := matches & rest) & left and not also & ~chosen
            }
            if more:
                pattern[position] = own._replace(values=(*own.values, *more))
                return tuple(pattern), reduce(operator.or_, more.values(), matched)
        return tuple(pattern), matched
