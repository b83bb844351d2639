"""How a sheet is laid out: which way it runs, where its tables start, and which rows belong to their headers."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import dropwhile, starmap, takewhile
from operator import itemgetter
from typing import NamedTuple

import polars as pl

from gauge_batch.catalog.models.presets import find_preset
from gauge_batch.schema.column import NUMERIC_KINDS, Column, squash
from gauge_batch.sheets.grid import ROW, Grid, Marks, shown
from gauge_batch.sheets.headers import PERCENTILE, PERCENTILE_OF, Headers
from gauge_batch.sheets.homonyms import MEASURED
from gauge_batch.sheets.units import BRACKETS, parse_unit, units_in

HEADER_SEARCH_ROWS = 200
MOST_TABLES = 1000
_WORDY_ROWS = 4  # under a header, among which its units are looked for
_FIGURE = re.compile(r"\W?(?!000)\d")
_TAIL = re.compile(r"[/,] ?(\w+)$")  # Latency / s
_NAMES_ITS_TIME = re.compile(r"(?i)(?:^[qr]ps|[_ /](?:ms|s|sec|second|hour|days))$")
_OTHER_PART = re.compile(r"(?i)draft(?: model)?|optimi[sz]er(?: states?)?|activations?|gradients?")
_PER_PART = re.compile(r"(?i)per (?:user|gpu|replica|node|server|instance|region|customer|tenant)")
_UNIT_LABELS = ("unit", "units", "uom")
_ASIDES = ("note", "notes", "comment", "comments", "description", "meaning", "source", "remarks", "help")
Cells = dict[str, str | None]  # one row, by position


class Block(NamedTuple):
    """One table."""

    header: Cells  # its rows of names and units, joined
    header_row: int
    body: pl.DataFrame
    titles: pl.DataFrame  # the rows above it
    asides: pl.DataFrame  # in a turned table, its columns of notes


def trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    """No outer spaces, no empty text and no blank rows. Most columns need nothing, and are not copied."""
    if cells.width == 1:
        return cells
    text = pl.selectors.string()
    untidy = (text.str.strip_chars().str.len_bytes() < text.str.len_bytes().clip(1)).any().name.keep()
    names = [found.name for found in cells.lazy().select(untidy).collect() if found.item()]
    cells = cells.with_columns(pl.col(names).str.strip_chars().replace("", None))
    filled = cells.select(pl.any_horizontal(text.is_not_null())).to_series()
    return cells if filled.all() else cells.filter(filled)


def _score(cells: Collection[str | None], headers: Headers, keys: Collection[str]) -> int:
    """The columns that these name as a header, if one of `keys` is among them or misspelt."""
    named = set(map(headers.name, cells)) - {None}
    return len(named) if named and (named & set(keys) or any(headers.misspelt(c) in keys for c in cells if c)) else 0


def find_header(cells: pl.DataFrame, headers: Headers, keys: Collection[str]) -> int | None:
    """The index of the first row that names the most columns."""
    best, most = None, 0
    for index, row in enumerate(cells.drop(ROW).head(HEADER_SEARCH_ROWS).rows()):
        if sum(cell is not None for cell in row) > most and (score := _score(row, headers, keys)) > most:
            best, most = index, score
    return best


def upright(grid: Grid, headers: Headers, keys: Collection[str]) -> Grid:
    """Trimmed, and turned if the names run down a column with a scenario in each of the next."""
    grid = replace(grid, cells=(cells := trimmed(grid.cells)))
    if grid.from_program or grid.turned or cells.height > HEADER_SEARCH_ROWS or cells.width < 3:
        return grid
    index = find_header(cells, headers, keys)
    row = () if index is None else cells.drop(ROW).row(index)
    # Below a list of values may come a header. Sideways, models would follow its key, and not more names.
    following = list(dropwhile(lambda name: name not in keys, map(headers.name, row)))
    if index and any(name and name not in keys and headers.columns[name].kind != "label" for name in following):
        return grid
    if index is not None and _heads_models(cells.slice(index, 2), headers):
        return grid
    across = headers.score(row)
    down, names = max(((_score(cells[x].to_list(), headers, keys), x) for x in cells.columns[1:4]), key=itemgetter(0))
    # A lone `model` beside its value, with nothing under it, can only be read sideways.
    if down <= across and not (
        down and across == 1 and index == cells.height - 1 and cells.drop(ROW).row(-1).count(None) < cells.width - 2
    ):
        return grid
    cells = _with_spans(cells, grid.marks, int(names))
    turned = cells.drop(ROW).transpose(column_names=[str(row - 1) for row in cells[ROW]])
    numbers = pl.Series(ROW, [int(position) + 1 for position in cells.columns[1:]], pl.UInt32)
    return replace(grid, cells=trimmed(turned.insert_column(0, numbers)), turned=True, marks=grid.marks.turned())


def _heads_models(rows: pl.DataFrame, headers: Headers) -> bool:
    """Whether a preset stands right under the header's `model`."""
    pairs = (column.to_list() for column in rows.drop(ROW) if len(column) == 2)
    return any(headers.name(top) == "model" and below and find_preset(below[:200]) for top, below in pairs)


def _with_spans(cells: pl.DataFrame, marks: Marks, names: int) -> pl.DataFrame:
    """To the right of the `names`, a value that is merged across scenarios belongs to each."""
    rows = {row[ROW]: row for row in cells.to_dicts()}
    for (number, first), last in marks.spans.items():
        if first > names and (row := rows.get(number)) and str(first) in row:
            row |= {position: row[str(first)] for position in cells.columns[1:] if first < int(position) <= last}
    return pl.DataFrame(list(rows.values()), cells.schema)


def has_table(grid: Grid, columns: Mapping[str, Column], keys: Collection[str], turn: bool = False) -> bool:
    headers, top = Headers(columns), replace(grid, cells=grid.cells.head(10 * HEADER_SEARCH_ROWS))
    return find_header(upright(top, headers, keys).cells if turn else trimmed(top.cells), headers, keys) is not None


def known_columns(grid: Grid, columns: Mapping[str, Column]) -> int:
    """How many columns the grid's best row would name, as a header."""
    headers = Headers(columns)
    return max(map(headers.score, grid.cells.drop(ROW).head(HEADER_SEARCH_ROWS).rows()), default=0)


def blocks(grid: Grid, headers: Headers, keys: Collection[str]) -> tuple[list[Block], dict[str, list[int]]]:
    """The tables of an upright grid, and by cause the rows outside them that may hold something."""
    cells = grid.cells
    best = find_header(cells.head(1) if grid.from_program else cells, headers, keys)
    if best is None:
        return [], {}
    if grid.from_program:
        return [Block(_row(cells, 0), cells[ROW][0], cells.slice(1), cells.clear(), cells.clear())], {}
    starts = [best] if grid.turned else _starts(cells, headers, keys, best)
    found, titles, top = [], [], 0
    for start, end in zip(starts, [*starts[1:], cells.height], strict=True):
        if start + 1 < end < cells.height and _is_heading(cells, end - 1, headers, _row(cells, start), keys):
            titles.append(cells[ROW][end := end - 1])
        found.append(_block(cells[top:end], start - top, headers, keys, grid.turned))
        top = end
    text = pl.selectors.string()
    holds_data = (pl.sum_horizontal(text.is_not_null()) > 1) & pl.any_horizontal(text.str.contains(r"\d"))
    above = cells.head(starts[0]).filter(holds_data, ~pl.coalesce(text).str.contains(r"^(#\s|//)"))[ROW].to_list()
    return found, {"is above the header, and is not read": above, "is the next table's title, and is skipped": titles}


def _row(cells: pl.DataFrame, index: int) -> Cells:
    own = cells.slice(index, 1).drop(ROW)
    return {position: text and shown(text) for position, text in own.row(0, named=True).items()}


def _starts(cells: pl.DataFrame, headers: Headers, keys: Collection[str], best: int) -> list[int]:
    """Every header. Only rows with a cell that spells a key are looked at in Python."""
    spelt = [key for key, name in (headers.spellings | headers.borrowed).items() if name in keys]
    pattern = rf"(?i)^(?:{'|'.join('[ _.-]*'.join(key) for key in spelt)}) *(?:[(\[].*)?$"
    marked = cells.lazy().with_row_index("index").filter(pl.any_horizontal(pl.selectors.string().str.contains(pattern)))
    starts = {best}
    for index, _, *row in marked.head(MOST_TABLES).collect().rows():
        filled, score = sum(cell is not None for cell in row), _score(row, headers, keys)
        if score == filled or (score > 1 and (3 * score > filled or not re.search(r"\d", "".join(filter(None, row))))):
            starts.add(index)
    # The lower row of a two-row header has the key too, where that cell is merged down.
    return [n for n in sorted(starts) if n - 1 not in starts or cells[ROW][n] - cells[ROW][n - 1] > 1]


def _key_cells(header: Cells, headers: Headers, keys: Collection[str]) -> list[str]:
    return [position for position, text in header.items() if headers.name(text) in keys]


def _is_heading(cells: pl.DataFrame, index: int, headers: Headers, header: Cells, keys: Collection[str]) -> bool:
    """A title or a row of groups, which stands apart from the rows above and holds no scenario's key."""
    row = _row(cells, index)
    is_apart = cells[ROW][index] - cells[ROW][index - 1] > 1
    own = [row[position] or "" for position in _key_cells(header, headers, keys)]
    return not any(own) or (is_apart and not any(re.search(r"[\d/]", text) for text in own))


def _block(cells: pl.DataFrame, start: int, headers: Headers, keys: Collection[str], turned: bool) -> Block:
    header, body, asides = _row(cells, start), cells.slice(start + 1), cells.clear()
    if start and cells[ROW][start] - cells[ROW][start - 1] == 1:
        header = _under_groups(_row(cells, start - 1), header, headers, keys)
    if turned:
        is_aside = pl.Series([squash(text or "") in _ASIDES for text in body.to_series(1)], dtype=pl.Boolean)
        asides = body.filter(is_aside)
        header, body = _without_labels(header, body.filter(~is_aside), headers)
    for _ in range(2):  # a second row of names, then one of units
        if body.height and _is_of_header(below := _row(body, 0), header, headers, keys):
            header, body = _joined(header, below, headers), body.slice(1)
    if (index := _far_units(body, header, headers, keys)) is not None:
        header, body = _joined(header, _row(body, index), headers), pl.concat([body[:index], body[index + 1 :]])
    return Block(header, cells[ROW][start], body, cells.head(start), asides)


def _far_units(body: pl.DataFrame, header: Cells, headers: Headers, keys: Collection[str]) -> int | None:
    """A row of units that has words between it and the header, or that comes last."""

    def is_wordy(row: Cells) -> bool:
        return not any(_FIGURE.match(text or "") for text in row.values())

    def is_unit(position: str, text: str | None) -> bool:
        column = headers.columns.get(headers.name(header[position]) or "")
        unit = parse_unit(column, text) if text and column and column.kind in NUMERIC_KINDS else None
        return bool(unit and unit.is_stated)

    tried = dict(enumerate(takewhile(is_wordy, (_row(body, n) for n in range(min(body.height, _WORDY_ROWS))))))
    if body.height and is_wordy(last := _row(body, -1)):
        tried[body.height - 1] = last
    of_units = (n for n, row in tried.items() if any(starmap(is_unit, row.items())))
    return next((n for n in of_units if _is_of_header(tried[n], header, headers, keys)), None)


def _without_labels(header: Cells, body: pl.DataFrame, headers: Headers) -> tuple[Cells, pl.DataFrame]:
    """Beside a column of names and values, one headed Unit is no scenario, and nor is the heading Value."""
    first = next(iter(header))
    kinds = [squash(text or "") for text in body[first]]
    for index in (n for n, kind in enumerate(kinds) if kind in _UNIT_LABELS):
        header = _joined(header, _row(body, index) | {first: None}, headers)
    body = body.filter(pl.Series([kind not in _UNIT_LABELS for kind in kinds], dtype=pl.Boolean))
    if body.height == 1 and not headers.name(header[first]) and squash(body[first][0] or "") == "value":
        return header | {first: None}, body.with_columns(pl.lit(None, pl.String).alias(first))
    if body.height > 1 and not headers.name(header[first]) and "id" not in map(headers.name, header.values()):
        header = header | {first: "id"} if body[first].is_unique().all() and "id" in headers.columns else header
    return header, body


def _is_of_header(row: Cells, header: Cells, headers: Headers, keys: Collection[str]) -> bool:
    """Whether it names no scenario, and says something of the columns."""
    for position in _key_cells(header, headers, keys):
        text = row[position] or ""
        if (
            squash(text) not in ("", "na", "name", "text", *_UNIT_LABELS)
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
    is_merged = any(row[position] == header[position] for position in _key_cells(header, headers, keys))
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


def _under_groups(above: Cells, header: Cells, headers: Headers, keys: Collection[str]) -> Cells:
    if any(above[position] != header[position] for position in _key_cells(above, headers, keys)):  # else merged down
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
    if not _key_cells(names, headers, keys):  # such as Draft over the only model
        names |= {position: header[position] for position in _key_cells(header, headers, keys)}
    return _with_group_units(groups, names, headers) | lone


def _joined(header: Cells, below: Cells, headers: Headers) -> Cells:
    groups, names = spread(header, below), dict(header)
    for position, text in below.items():
        top, is_own = groups[position], header[position] is not None
        if not text or text == top or squash(text) in ("na", *_UNIT_LABELS) or not text.strip("-–— "):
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
            names[position] = text
        else:
            names[position] = f"{top} ({unit})" if name and is_own else " ".join(filter(None, (top, text)))
    return _with_group_units(groups, names, headers)
