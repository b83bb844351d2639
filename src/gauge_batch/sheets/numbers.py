"""Numbers, lists and ranges as people type them. What could be read two ways is refused, with both."""

import re
from dataclasses import dataclass

from gauge_batch.schema.column import Column
from gauge_batch.schema.problems import CellError, Limits
from gauge_batch.sheets.grid import EXACT, GROUPED, UNIT
from gauge_batch.sheets.units import RAISED, Unit, combined, factor, folded, takes

_PARTS = re.compile(r"([^\d.,+]*?)\s*((?:\+|(?<![a-z])-)?[.,]?\d[\d.,' _]*(?:e[+-]?\d{1,4})?)\s*(\D*)")
_RANGE = re.compile(r"(.+?)\s*\.{2,3}\s*(.+?)(?:\s*(x|×|\*|\+|step|by)\s*(\d.*))?")
_POWER = re.compile(rf"(?<=\d) ?[x×*·] ?10 ?(?:(?:\^|\*\*) ?(\d\d?)|([{RAISED}]{{1,2}}))")
_LARGEST_GROUPED_COUNT = 2**24


@dataclass(frozen=True)
class Style:
    """What the file around a cell says about its numbers."""

    decimal: str = ""  # the decimal mark, where the file shows one
    unit: str = ""  # from the header
    lists: bool = True


def parse_numbers(text: str, column: Column, style: Style) -> list[float]:
    if text.startswith(EXACT):
        return [_stored(text[1:], column, style)]
    text = text if ".." in text else _POWER.sub(lambda found: f"e{found[1] or folded(found[2])}", text)
    if not text.isascii() and any(sign.isdigit() and not sign.isdecimal() for sign in text):
        raise CellError("has a raised figure, which may be a footnote or a power; write the plain number")
    # A space that cannot break is only ever put inside one number.
    text = re.sub("(?<=\\d)[\u00a0\u202f\u2009’](?=\\d{3})", "'", text)
    text = folded(text, column).replace("−", "-").strip("[]{} ")
    values: list[float] = []
    for item in re.split(r"[;|\n]|,\s+|(?<=[^\d\s])\s*,(?=\s*\S)|\s,", text):
        if item := item.strip().rstrip(","):
            values += _range(item, column, style) if ".." in item else _item(item, column, style)
        if len(values) > Limits.list_values:
            raise CellError(f"lists more than the limit of {Limits.list_values:,} values")
    if not values:
        raise CellError("is not a number")
    return values


def _float(digits: str) -> float:
    try:
        return float(digits)
    except ValueError:
        raise CellError("is not a number") from None


def _stored(text: str, column: Column, style: Style) -> float:
    """A spreadsheet stores a typed 64,128 as one number, so what is shown with commas may have been a list."""
    digits, _, shown = text.removesuffix(GROUPED).partition(UNIT)
    value = _float(digits.removesuffix("%"))
    is_plain_load = column.measure in ("requests/s", "users") and value < 10_000  # nobody lists 1 and 200 so
    if text.endswith(GROUPED) and not shown and style.lists and not is_plain_load:
        parts = _grouped(f"{value:,.0f}", ",", column, Style("."), column.kind in ("count", "quantity"))
        if len(parts) > 1:
            raise CellError(f"could be one number or a list; format the cell as Text and type {value:,.0f} again")
    return _converted(value, column, _unit(column, style.unit, "%" if digits.endswith("%") else shown))


def _unit(column: Column, *texts: str) -> Unit:
    if (unit := combined(column, *texts)) is None:
        raise CellError(f"is not a number in a unit that {column.name} takes; {takes(column)}")
    return unit


def _converted(value: float, column: Column, unit: Unit) -> float:
    is_plain_count = column.kind == "billions" and not unit.magnitude and value >= 1e6
    return _checked(value / 1e9 if is_plain_count else value * factor(column, unit), column)


def _item(item: str, column: Column, style: Style) -> list[float]:
    parts = _PARTS.fullmatch(item) if len(item) < 20_000 else None
    if not parts:
        hint = "; write a range as 1..8" if re.fullmatch(r"\d+ ?(-|–|to) ?\d+", item) else ""
        raise CellError(f"is not a number{hint}")
    before, digits, after = (part.strip() for part in parts.groups())
    unit = _unit(column, style.unit, f"{before} {after}".strip())
    values = _digits(digits, column, style, scaled=(unit.magnitude or 1) >= 1000)
    if len(values) > 1 and after and factor(column, unit) != 1:
        raise CellError("is unclear; give each value of a list its own unit, with a space after each comma")
    return [_converted(value, column, unit) for value in values]


def _digits(digits: str, column: Column, style: Style, scaled: bool) -> list[float]:
    """One number with its grouping and decimal marks, or several that are set apart by commas or spaces."""
    digits = re.sub(r"(?<=\d)['_](?=\d{3})", "", digits)
    whole = column.kind in ("count", "quantity") and not scaled
    if both := re.fullmatch(r"([1-9]\d{0,2}(?:([., ])\d{3})(?:\2\d{3})*)(?!\2)[.,](\d+)", digits):
        return [_float(f"{both[1].replace(both[2], '')}.{both[3]}")]
    if grouped := re.fullmatch(r"[1-9]\d{0,2}([., ])\d{3}(?:\1\d{3})*", digits):
        return _grouped(digits, grouped[1], column, style, whole)
    if comma := re.fullmatch(r"([+-]?\d*),(\d+)(e[+-]?\d+)?", digits):
        decimal = _float(digits.replace(",", "."))
        if whole and style.lists and not comma[3] and (column.low == 0 or comma[2].strip("0")):
            return [_float(comma[1]), _float(comma[2])]
        evident = scaled or comma[3] or comma[1] in ("", "0") or comma[2].startswith("0")
        if evident or style.decimal == "," or not style.lists:
            return [decimal]
        raise CellError(f"could be one number or two; write {decimal:g}, or {comma[1]}, {comma[2]} with a space")
    pieces = re.split(r"[, ]+", digits)
    if re.fullmatch(r"[1-9]\d?(,\d\d)+,\d{3}", digits):  # in lakhs and crores, unless it could be a list
        least = min(column.usual_low, 32)
        if not style.lists or any(piece[0] == "0" or int(piece) < least for piece in pieces):
            return [_float("".join(pieces))]
    if len(pieces) > 1 and any(re.match(r"0\d", piece) for piece in pieces):
        raise CellError("is unclear; put a space after each comma that separates values")
    return [_float(piece) for piece in pieces]


def _grouped(digits: str, mark: str, column: Column, style: Style, whole: bool) -> list[float]:
    groups = digits.split(mark)
    joined = _float("".join(groups))
    if len(groups) == 2 and mark != " ":
        decimal = _float(".".join(groups))
        if not whole and (style.decimal == mark or joined > column.high):
            return [decimal]
        could_be_decimal = decimal.is_integer() and decimal >= column.usual_low and column.kind == "count"
        if (mark == "." and could_be_decimal and joined <= column.high) or (
            not whole and not style.decimal and (mark == "." or column.usual_low <= 1)
        ):
            raise CellError(f"could be {joined:.0f} or {decimal:g}; write one of those")
        if mark == "." and joined > column.high:
            return [decimal]
    if mark == "." or not style.lists or any(group.startswith("0") for group in groups):
        return [joined]
    parts = [int(group) for group in groups]
    if column.kind == "count" and joined > min(column.high, _LARGEST_GROUPED_COUNT):
        return [float(part) for part in parts]
    doubling = column.usual_low < 1000 and not any(part & (part - 1) for part in parts)
    round_size = column.usual_low > 1 and column.kind == "count" and not int(joined) % 2048
    if (doubling or min(parts) >= column.usual_low) and not round_size:
        raise CellError(f"could be one number or a list; write {joined:.0f}, or {', '.join(groups)} with spaces")
    return [joined]


def _range(item: str, column: Column, style: Style) -> list[float]:
    found = _RANGE.fullmatch(item) if len(item) < 200 else None
    ends = [_item(end, column, style) for end in found.group(1, 2)] if found else []
    if not found or len(ends[0]) != 1 or len(ends[1]) != 1 or ends[0] > ends[1]:
        raise CellError("is not a rising range such as 1..8, 1..64 x2 or 512..4096 +512")
    (value,), (last,) = ends
    multiplies = found[3] in ("x", "×", "*")
    step = _float(found[4].replace(",", ".")) if multiplies else _item(found[4], column, style)[0] if found[4] else 1.0
    if step <= multiplies or (multiplies and value == 0):
        raise CellError("has a step that never reaches the end of the range")
    values: list[float] = []
    while value <= last * (1 + 1e-12):
        if len(values) == Limits.list_values:
            raise CellError(f"is a range of more than the limit of {Limits.list_values:,} values")
        values.append(_checked(min(value, last), column))
        value = value * step if multiplies else value + step
    return values


def _checked(value: float, column: Column) -> float:
    value = float(f"{value:.14g}" if value % 1 else value)  # a conversion leaves dust in the last digits
    if value > column.high:
        hint = f"; write {value:g}% for a percentage" if column.kind == "share" and value <= 100 else ""
        raise CellError(f"is above the limit of {column.high:,.0f}{hint}")
    if not value >= column.low:
        raise CellError("must be above zero" if value <= 0 < column.low else f"must be at least {column.low:g}")
    if column.kind == "count" and not value.is_integer():
        raise CellError("must be a whole number")
    return value
