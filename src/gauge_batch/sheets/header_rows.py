"""A header of several rows, with groups above the names or units below them, becomes one row."""

import re
from collections.abc import Collection
from itertools import pairwise

from gauge_batch.schema.column import NUMERIC_KINDS, Column, squash
from gauge_batch.sheets.grid import Marks
from gauge_batch.sheets.headers import PERCENTILE, PERCENTILE_OF, Headers
from gauge_batch.sheets.homonyms import MEASURED
from gauge_batch.sheets.units import BRACKETS, parse_unit, units_in

_TAIL = re.compile(r"[/,] ?(\w+)$")  # Latency / s
_NAMES_ITS_TIME = re.compile(r"(?i)(?:^[qr]ps|[_ /](?:ms|s|sec|second|hour|days))$")
_OTHER_PART = re.compile(r"(?i)draft(?: model)?|optimi[sz]er(?: states?)?|activations?|gradients?")
_PER_PART = re.compile(r"(?i)per (?:user|gpu|replica|node|server|instance|region|customer|tenant)")
_OF_NO_LENGTH = re.compile(r"(?i)\b(pric(e|es|ing)|costs?|throughput|latency)\b|[$€£]|/s\b")
_DITTOS = ('"', "''", "〃", "”", "ditto")
UNIT_LABELS = ("unit", "units", "uom")
Cells = dict[str, str | None]  # one row, by position


def key_cells(header: Cells, headers: Headers, keys: Collection[str]) -> list[str]:
    return [position for position, text in header.items() if headers.name(text) in keys]


def is_unit(top: str | None, text: str | None, headers: Headers) -> bool:
    column = headers.columns.get(headers.name(top) or "")
    unit = parse_unit(column, text) if text and column and column.kind in NUMERIC_KINDS else None
    return bool(unit and unit.is_stated)


def is_of_header(row: Cells, header: Cells, headers: Headers, keys: Collection[str]) -> bool:
    """Whether it names no scenario, and says something of the columns."""
    for position in key_cells(header, headers, keys):
        text = row[position] or ""
        if (
            squash(text) not in ("", "na", "name", "text", *UNIT_LABELS)
            and text != header[position]
            and text[0] not in "(["
        ):
            return False

    def tells(position: str, text: str) -> bool:
        name = headers.name(header[position])
        if _together(groups[position], text, headers):
            return True
        if name and headers.columns[name].kind in NUMERIC_KINDS:
            return bool(parse_unit(headers.columns[name], text)) or not re.search(r"\d", text)
        return not name and bool(headers.name(text) or headers.at_percentile(text))

    groups = spread(header, row)
    filled = {position: text for position, text in row.items() if text and squash(text) + text.strip("-–— ")}
    has_figures = any(re.fullmatch(r"[1-9][\d.,]*", text) and text.strip("10,.") for text in filled.values())
    is_merged = any(row[position] == header[position] for position in key_cells(header, headers, keys))
    return not has_figures and (is_merged or any(tells(position, text) for position, text in filled.items()))


def _together(top: str | None, text: str, headers: Headers) -> str | None:
    """Such as `Tokens` over `Input`, or `TTFT` over `p95`."""
    both = (f"{top} {text}", f"{text} {top}") if top else ()
    return next((each for each in both if headers.at_percentile(each) or headers.name(each)), None)


def _narrowed(group: str | None, text: str, headers: Headers) -> str:
    """With its group, where that changes its sense: `Draft` over `Precision`, or `Per user` over `QPS`."""
    name, group = headers.name(text), group or ""
    if name == "precision" and _OTHER_PART.fullmatch(group):
        return f"{text} ({group})"
    if name in PERCENTILE_OF and MEASURED.fullmatch(word := re.sub(r"(?i) (latency|performance)$", "", group)):
        return f"{text} ({word})"
    if name in ("prompt_length", "output_length") and _OF_NO_LENGTH.search(group):
        return f"{group} {text}"
    is_share = name in ("requests_per_s", "average_requests_per_s") and _PER_PART.fullmatch(group)
    return f"{text} {group}" if is_share else text


def spread(top: Cells, below: Cells) -> Cells:
    """A group's name covers the blank cells to its right."""
    found: Cells = {}
    last = None
    for position, text in top.items():
        found[position] = last = text or (last if below[position] else None)
    return found


def _with_group_units(groups: Cells, names: Cells, headers: Headers) -> Cells:
    """`Latency (s)` or `Latency in seconds` gives its unit to the columns under it that are like the first to take it.

    It gives its percentile too. What stands over the first column as well is a title, of which only brackets count.
    """
    found, kinds = dict(names), dict[str, str]()
    title = next((groups[position] for position, text in names.items() if text), None)
    for position, text in names.items():
        group, limit = groups[position] or "", headers.at_percentile(text or "")
        meant = limit[0] if limit else headers.meaning(text or "")
        if not meant or group in (text or "") or (column := headers.columns[meant.name]).kind not in NUMERIC_KINDS:
            continue
        prose = group * (group != title)
        if meant.name in PERCENTILE_OF and not limit and (percentile := PERCENTILE.search(prose)):
            found[position] = text = f"{percentile[0]} {text}"
        units = [", ".join(BRACKETS.findall(group)), *units_in(prose), *_TAIL.findall(prose)]
        unit = next((unit for unit in units if unit and parse_unit(column, unit)), None)
        kind = column.measure.partition("/")[0]
        if not unit or kinds.setdefault(group, kind) != kind:
            continue
        is_first = position == next(each for each in groups if groups[each] == group)
        if not meant.unit or (is_first and _scales(column, unit, meant.unit)):
            found[position] = f"{text} ({unit})"
    return found


def _scales(column: Column, unit: str, own: str) -> bool:
    """Whether `unit` is a magnitude alone, which the column's `own` lacks: `thousands` over `Requests per day`."""
    outer, inner = parse_unit(column, unit), parse_unit(column, own)
    return bool(outer and inner and outer.magnitude and not outer.dimensions and not inner.magnitude)


def _under_title(title: str, header: Cells, headers: Headers) -> Cells:
    """A title names no column. Its brackets may be a unit, but not for a name that has its own, nor as a plural."""
    title = re.sub(r"(?<=[a-z])\(s\)", "", title)
    over = {position: None if _NAMES_ITS_TIME.search(text or "") else title for position, text in header.items()}
    return header | _with_group_units(over, {n: text for n, text in header.items() if over[n]}, headers)


def under_groups(above: Cells, header: Cells, headers: Headers, keys: Collection[str]) -> Cells:
    if any(above[position] != header[position] for position in key_cells(above, headers, keys)):  # else merged down
        return header
    groups, first = spread(above, header), next(position for position, text in header.items() if text)
    lone = {position: text for position, text in above.items() if text and not header[position] and headers.name(text)}
    if (top := groups[first]) and not lone and len(set(filter(None, above.values()))) == 1:
        under = headers.name(header[first]) or headers.name(_together(top, header[first] or "", headers))
        if under in (*keys, "id", None):
            return _under_title(top, header, headers)
    names = {
        position: text and (_together(groups[position], text, headers) or _narrowed(groups[position], text, headers))
        for position, text in header.items()
    }
    if not key_cells(names, headers, keys):  # such as Draft over the only model
        names |= {position: header[position] for position in key_cells(header, headers, keys)}
    return _with_group_units(groups, names, headers) | lone


def spanned(row: Cells, header: Cells, number: int, marks: Marks, headers: Headers) -> Cells:
    """A unit that is merged across several columns belongs to each."""
    spans = [(first, last) for (at, first), last in marks.spans.items() if at == number]
    units = [
        (first, last, text)
        for first, last in spans
        if (text := row.get(str(first))) and (is_unit(header[str(first)], text, headers) or PERCENTILE.search(text))
    ]
    return row | {n: text for first, last, text in units for n in row if first < int(n) <= last}


def joined(header: Cells, below: Cells, headers: Headers) -> Cells:
    groups, names, below = spread(header, below), dict(header), dict(below)
    for before, position in pairwise(below):
        below[position] = below[before] if below[position] in _DITTOS else below[position]
    for position, text in below.items():
        top, is_own = groups[position], header[position] is not None
        if not text or text == top or squash(text) in ("na", *UNIT_LABELS) or not text.strip("-–— "):
            continue
        name, unit = headers.name(top), text.strip("()[] ")
        found = _together(top, text, headers)
        is_wordy = name and headers.columns[name].kind not in NUMERIC_KINDS
        if is_own and is_wordy and not headers.name(text) and headers.name(found) in (None, name):
            continue
        if name and parse_unit(headers.columns[name], unit):
            names[position] = f"{top} ({unit})"
        elif found:
            names[position] = found
        elif headers.name(text) or headers.at_percentile(text):
            names[position] = _narrowed(top, text, headers)
        else:
            names[position] = f"{top} ({unit})" if name and is_own else " ".join(filter(None, (top, text)))
    return _with_group_units(groups, names, headers)
