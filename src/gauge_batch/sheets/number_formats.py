"""What a spreadsheet's number format shows beside the number."""

import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from gauge_batch.schema.offers import CURRENCY_WORDS

_PIECE = re.compile(r'"([^"]*)"|\\(.)|\[\$([^]-]*)[^]]*\]|\[[^]]*\]|[_*].|(?i:General|E[+-])|([^\d#?.,%@()\s+-])|.')
_CONDITION = re.compile(r"\[(<>|[<>]=?|=) *(-?\d+(?:\.\d+)?(?:[eE]\+?\d+)?) *\]")
_DOLLAR = re.compile(r"\[\$\$-([\w-]+)\]")
# By the format's locale, as Windows numbers it or as a country. Any other dollar is refused.
_DOLLARS = {
    "$": "409 540a us", "CAD": "1009 c0c ca", "AUD": "c09 au", "NZD": "1409 nz", "SGD": "1004 4809 sg", "HKD": "c04 hk",
}  # fmt: skip
_TESTS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "<>": operator.ne,
}  # fmt: skip
_HIDDEN = {1: "k|thousands?", 2: "mm?|mn|mio|mil|millions?", 3: "b|bn|g|billions?", 4: "t|tn|trillions?"}  # by commas


class Shown(NamedTuple):
    unit: str
    is_percent: bool
    is_grouped: bool
    divisor: float  # from the stored number to the one in that unit
    condition: tuple[str, float] | None


def shown_with(number_format: str, value: float) -> Shown:
    """By the first section of the format that holds for this value."""
    sections = _sections(number_format)
    held = (each for each in sections if not each.condition or _TESTS[each.condition[0]](value, each.condition[1]))
    return next(held, sections[0])


@lru_cache(maxsize=256)
def _sections(number_format: str) -> list[Shown]:
    found, unit, digits, condition = [], "", "", None
    for piece in _PIECE.finditer(number_format):
        if piece[0] == ";":
            found.append(_section(unit, digits, condition))
            unit, digits, condition = "", "", None
        elif test := _CONDITION.fullmatch(piece[0]):
            condition = test[1], float(test[2])
        elif dollar := _DOLLAR.fullmatch(piece[0]):
            place = dollar[1].casefold().lstrip("0").rpartition("-")[2]
            unit += next((code for code, places in _DOLLARS.items() if place in places.split()), f"$-{dollar[1]}")
        elif (text := next((group for group in piece.groups() if group is not None), None)) is None:
            unit, digits = unit + " ", digits + piece[0]
        else:
            unit += text
    return [*found, _section(unit, digits, condition)]


def _section(unit: str, digits: str, condition: tuple[str, float] | None) -> Shown:
    """Each comma after the digits hides a thousand. Unless that makes another unit, the stored number is whole."""
    unit, divisor = " ".join(unit.split()).strip("()- "), 1.0
    if commas := re.search(r"[0#](,+)(?![,0#?])", digits):
        rest, named = re.subn(rf"(?i)(?<![a-z])({_HIDDEN.get(len(commas[1]), '(?!)')})(?![a-z])", "", unit)
        if named or not unit or unit.casefold() in CURRENCY_WORDS:
            unit = f"x1 {rest}".strip()
        else:
            divisor = 1000.0 ** min(len(commas[1]), 6)
    return Shown(unit, "%" in digits, "#,#" in digits, divisor, condition)
