"""Every number that a formula reads or makes is a Python name, declared once with its unit and its meaning.

    class Decode(Quantities, only="inference"):
        read_s = formula(Rank.weights_bytes / Rate.bytes_per_s, "Streaming this rank's weights once.")
        step_s = formula(read_s + Engine.floor_s, "One decode step.")

Each name then holds `pl.col(name)`, so formulas are plain Polars and a misspelling fails at import. `only` ties a
class to a mode, a way of bookkeeping or a way of ranking, and a subclass may `redefine` what it inherits.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

import polars as pl

TEXT, FLAG, RATIO = "text", "yes or no", "ratio"
# A name that ends in one of these has that unit. The longest match counts.
_ENDINGS = {
    "tokens_per_s_per_gpu": "tokens/s a GPU", "tokens_per_s": "tokens/s", "requests_per_s": "requests/s",
    "parameters_per_s": "parameters/s", "bytes_per_s": "bytes/s", "flops_per_s": "FLOP/s", "s_per_byte": "s/byte",
    "usd_per_gpu_hour": "USD a GPU-hour", "usd_per_hour": "USD an hour", "usd_per_year": "USD a year",
    "usd_per_mtok": "USD per million tokens", "usd": "USD", "ms_per_layer": "ms a layer", "s": "s", "ms": "ms",
    "us": "µs", "mib": "MiB", "gib": "GiB", "gbs": "GB/s", "tflops": "TFLOP/s", "flops": "FLOP", "kw": "kW",
    "width": "elements", "length": "tokens", "gpus": "GPUs", "share": RATIO, "factor": RATIO, "use": RATIO,
} | {noun: noun for noun in (
    "bytes", "bits", "parameters", "elements", "tokens", "layers", "heads", "experts", "ranks", "passes", "nodes",
    "replicas", "days", "months", "years",
)}  # fmt: skip


class DeclarationError(Exception):
    """A fault in the formulas themselves, never in the user's input."""


@dataclass(frozen=True, eq=False)
class Quantity:
    meaning: str
    unit: str = ""
    formula: pl.Expr | None = None
    origin: str = ""  # where a value without a formula comes from
    detail: Any = None  # more that its kind declares: a column's spellings, a rule's reason
    redefines: bool = False
    only: frozenset[str] = frozenset()
    # Filled in by the class that holds it.
    name: str = ""
    owner: type = object
    reads: tuple[str, ...] = ()


DECLARED: dict[str, list[Quantity]] = {}  # the declaration, then each redefinition


def _bindable(quantity: Quantity) -> pl.Expr:
    return cast(pl.Expr, quantity)  # the class body swaps it for its column


def _expression(value: pl.Expr | float) -> pl.Expr:
    return value if isinstance(value, pl.Expr) else pl.lit(value)


def formula(value: pl.Expr | float, meaning: str, unit: str = "", *, detail: object = None) -> pl.Expr:
    return _bindable(Quantity(meaning, unit, _expression(value), detail=detail))


def flag(condition: pl.Expr, meaning: str) -> pl.Expr:
    return formula(condition, meaning, FLAG)


def given(meaning: str, unit: str = "", *, detail: object = None) -> pl.Expr:
    """An input. Its class's `origin` says where from."""
    return _bindable(Quantity(meaning, unit, detail=detail))


def varies(meaning: str, unit: str = "", *, only: str = "") -> pl.Expr:
    """A quantity whose formulas are in subclasses."""
    return _bindable(Quantity(meaning, unit, only=frozenset(only.split())))


def redefine(value: pl.Expr | float, meaning: str = "") -> pl.Expr:
    """The formula of an inherited quantity, where this class's `only` holds."""
    return _bindable(Quantity(meaning, formula=_expression(value), redefines=True))


def absent(why: str) -> pl.Expr:
    """An inherited quantity that has no value here."""
    return redefine(pl.lit(None, pl.Float64), why)


def declare(quantity: Quantity, **placed: Any) -> Quantity:
    """`placed` has what its class fills in."""
    name, only = placed.get("name", quantity.name), placed.get("only", quantity.only)
    unit, meaning = quantity.unit, quantity.meaning
    if quantity.redefines:
        first = DECLARED[name][0]
        if any(other.only == only and other.formula is not None for other in DECLARED[name]):
            raise DeclarationError(f"{name} has two formulas for {sorted(only)}")
        unit, meaning = first.unit, meaning or first.meaning
    elif name in DECLARED:
        raise DeclarationError(f"{name} is declared in {DECLARED[name][0].owner.__name__} already")
    elif not (unit := unit or _unit_of(name)) or not meaning:
        raise DeclarationError(f"{name} needs a meaning, and a unit in its name or beside it")
    reads = () if quantity.formula is None else tuple(dict.fromkeys(quantity.formula.meta.root_names()))
    if unknown := [read for read in reads if read not in DECLARED]:
        raise DeclarationError(f"{name} reads {unknown[0]}, which is not declared")
    quantity = replace(quantity, unit=unit, meaning=meaning, reads=reads, **placed)
    DECLARED.setdefault(name, []).append(quantity)
    return quantity


def _unit_of(name: str) -> str:
    words = name.split("_")
    return next((_ENDINGS[end] for n in range(len(words)) if (end := "_".join(words[n:])) in _ENDINGS), "")


class _Body(dict[str, Any]):
    """A class body in which each declaration at once becomes its column, for the lines below it to use."""

    def __init__(self, prefix: str) -> None:
        self.prefix, self.pending = prefix, list[tuple[str, Quantity]]()

    def __setitem__(self, key: str, value: Any) -> None:
        if isinstance(value, Quantity):
            self.pending.append((key, value))
            value = pl.col(self.prefix + key)
        super().__setitem__(key, value)


class _Declaring(type):
    declared: tuple[Quantity, ...]

    @classmethod
    def __prepare__(cls, name: str, bases: tuple[type, ...], /, **options: Any) -> _Body:
        return _Body(options.get("prefix", ""))

    def __new__(
        cls, name: str, bases: tuple[type, ...], body: _Body, only: str = "", origin: str = "", prefix: str = ""
    ) -> "_Declaring":
        made = super().__new__(cls, name, bases, dict(body))
        for key, new in body.pending:
            if new.redefines and not any(hasattr(base, key) for base in bases):
                raise DeclarationError(f"{name} inherits no {prefix + key} to redefine")
        made.declared = tuple(
            declare(new, name=prefix + key, owner=made, origin=origin, only=new.only | set(only.split()))
            for key, new in body.pending
        )
        return made


class Quantities(metaclass=_Declaring):
    """A group of declarations. `declared` lists its own, in order."""


def names(*quantities: pl.Expr) -> tuple[str, ...]:
    return tuple(quantity.meta.output_name() for quantity in quantities)


def names_in(*groups: type[Quantities]) -> tuple[str, ...]:
    """Those that the groups declare, and those of others that they list."""
    return names(*(value for group in groups for value in vars(group).values() if isinstance(value, pl.Expr)))


def meanings(quantities: Iterable[str]) -> dict[str, str]:
    return {name: DECLARED[name][0].meaning for name in quantities}
