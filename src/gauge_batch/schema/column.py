"""What is declared about one input column."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Literal

Kind = Literal[
    "label",  # the user's text, never split or changed
    "model",
    "gpu",
    "choice",
    "allocator",  # a choice that PyTorch's key:value form can also spell
    "flag",
    "count",  # a whole number; K is 1024
    "quantity",  # a large decimal number; K is 1000
    "billions",
    "percent",  # 0 to 100
    "share",  # 0 to 1
    "number",
]
YEARLY = "year yr annual annum annually yearly p a pa yoy"  # a rate that compounds is never converted
NUMERIC_KINDS = ("count", "quantity", "billions", "percent", "share", "number")


@dataclass(frozen=True)
class Column:
    """One column of an input table, or one setting."""

    name: str
    kind: Kind
    help: str
    default: str = ""  # as the manual shows it
    aliases: tuple[str, ...] = ()
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # value: its other spellings
    low: float = 1
    high: float = 1e9
    usual_low: float = 1  # tells 8,192 from a list of two
    borrowed: tuple[str, ...] = ()  # other tools' names for it, which a user may also have for something else
    measure: str = ""  # its unit as a person would write it, such as requests/s; others are converted to that
    remarks: tuple[str, ...] = ()  # words that may stand beside its numbers or in its header, and change nothing
    any_currency: bool = False  # else only dollars
    named: Mapping[str, float | None] = field(default_factory=dict)  # words that stand for a number, or for a blank
    # The rest is for scenario columns.
    fill: float | str | None = None  # what a blank becomes, where that depends on nothing else
    only: str = ""  # the mode in which it plays a part
    case: bool = False  # it says what the work is, so each value in a list needs an answer
    searched: bool = False  # `plan` may choose it
    in_recipe: bool = False  # a number that other defaults depend on, and so is settled with the choices
    sets: str = ""  # the field of the model's shape that it overrides
    later: bool = False  # added after the first release, so a stored sheet may have a column of its own by this name
    label: str = ""  # among the form's first fields, under this name


@lru_cache(maxsize=4096)
def squash(text: str) -> str:
    """The form in which spellings are compared: no case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def nearest(text: str, spellings: Mapping[str, str], cutoff: float = 0.5) -> str | None:
    """The value whose squashed spelling is most like `text`, if any is near."""
    found = get_close_matches(squash(text)[:100], list(spellings), n=1, cutoff=cutoff)
    return spellings[found[0]] if found else None


def by_name(columns: Iterable[Column]) -> dict[str, Column]:
    return {column.name: column for column in columns}


def words(text: str) -> tuple[str, ...]:
    return tuple(text.split())
