"""A derivation as an indented tree. Each formula is shown as its source has it, then with its values."""

import ast
import inspect
import io
import math
import re
import sys
import textwrap
from collections.abc import Callable
from functools import cache

import polars as pl

from gauge_batch.planner.derivation import Derivation, Term
from gauge_batch.report import tables, words
from gauge_batch.schema.problems import printable
from gauge_batch.schema.quantity import FLAG, RATIO, TEXT, Quantity, names

_UNSAID = (TEXT, FLAG, RATIO, "score", "code", "cost", "place", "stage")


def describe(found: Derivation, depth: int | None, units: str) -> str:
    option, (figure,) = found.option, found.figure.columns
    tables.write(found.figure, "csv", written := io.BytesIO())
    printed = written.getvalue().decode().partition("\n")[2].strip()
    where = f"{option['gpus']:,.0f} × {option['gpu'] or 'any GPU'} ({option['layout']})"
    basis = f"option {found.rank} of the plan" if found.rank else "as the row states it; --rank 1 takes the plan's pick"
    lines = [f"{figure} = {printed or 'blank'}", f"for {words.name(option)}: {option['model']} on {where}, {basis}", ""]
    shown: dict[str, float] = {}  # how many levels below each term have been printed

    def add(name: str, level: int) -> None:
        term, indent = found.terms[name], "  " * level
        below = math.inf if depth is None else depth - level
        head = f"{indent}{name} = {_amount(term, units)}"
        if shown.get(name, -1) >= below or (name in shown and not term.reads):
            lines.append(f"{head}  (as above)")
            return
        shown[name] = below
        lines.append(f"{head}  — {term.quantity.meaning}" + (f"  [{term.origin}]" if term.origin else ""))
        if below > 0 and term.reads:
            if formula := _source(term.quantity):
                spelt = (_spelt(formula, term.quantity, say) for say in (str, lambda n: _value(found.terms[n].value)))
                lines.extend(f"{indent}  = {text}" for text in dict.fromkeys(spelt))
            for read in term.reads:
                add(read, level + 1)

    add(next(iter(found.terms)), 0)
    return "\n".join(map(printable, lines))


def _value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:.0f}" if 1e6 <= abs(value) < 1e18 else f"{value:.7g}"
    return "blank" if value is None else repr(value)


def _amount(term: Term, units: str) -> str:
    value, unit = term.value, term.quantity.unit
    if not isinstance(value, int | float) or unit in _UNSAID:
        return _value(value)
    unit = unit.removesuffix("s") if value == 1 and unit.isalpha() and len(unit) > 2 else unit
    return f"{_value(value)} {unit}" + (f" ({words.size(value, units)})" if unit == "bytes" and value >= 1e8 else "")


@cache
def _statements(owner: type) -> dict[str, ast.Call]:
    (declared,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
    assigned = (line for line in ast.walk(declared) if isinstance(line, ast.Assign))
    return {ast.unparse(line.targets[0]): line.value for line in assigned if isinstance(line.value, ast.Call)}


def _source(quantity: Quantity) -> str:
    """The formula in its declaration. A moment is the sum of its parts."""
    for attribute, call in _statements(quantity.owner).items():
        if quantity.formula is not None and names(getattr(quantity.owner, attribute)) == (quantity.name,):
            is_moment = ast.unparse(call.func) == "moment"
            return " + ".join(map(ast.unparse, call.args[1:] if is_moment else call.args[:1]))
    return ""


def _spelt(formula: str, quantity: Quantity, say: Callable[[str], str]) -> str:
    """With `say` in place of each Python name of a quantity that it reads, and the value of each module constant."""
    scope = vars(sys.modules[quantity.owner.__module__]) | vars(quantity.owner)

    def replaced(match: re.Match[str]) -> str:
        group, attribute = match.groups()
        value = scope.get(group or "")
        if attribute and not isinstance(value, pl.Expr):
            value, attribute = getattr(value, attribute[1:], None), ""
        if isinstance(value, pl.Expr) and names(value)[0] in quantity.reads:
            return say(names(value)[0]) + (attribute or "")
        return f"{value:.12g}" if type(value) in (int, float) and say is not str else match[0]

    # A quoted word is passed over whole.
    return re.sub(r"""'[^']*'|"[^"]*"|(?<![\w.])([A-Za-z_]\w*)(\.\w+)?""", replaced, formula).replace("pl.", "")
