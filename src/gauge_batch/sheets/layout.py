"""How an upright sheet is laid out: where its tables start, and which rows belong to their headers."""

import re
from collections.abc import Collection, Mapping
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from gauge_batch.catalog.models.presets import find_preset
from gauge_batch.schema.column import Column, squash
from gauge_batch.sheets.grid import ROW, Grid, shown
from gauge_batch.sheets.header_rows import (
    UNIT_LABELS,
    Cells,
    is_of_header,
    is_unit,
    joined,
    key_cells,
    spanned,
    under_groups,
)
from gauge_batch.sheets.headers import Headers

HEADER_SEARCH_ROWS = 200
MOST_TABLES = 1000
_WORDY_ROWS = 4  # under a header, among which its units are looked for
_FIGURE = re.compile(r"\W?(?!000)\d")
_ASIDES = re.compile(
    r"(?i)(\W*(notes?|comments?|description|meaning|sources?|remarks?|help|assumptions?|why|rationale|and)\b)+\W*"
)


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


def header_score(cells: Collection[str | None], headers: Headers, keys: Collection[str]) -> int:
    """The columns that these name as a header, if one of `keys` is among them or misspelt."""
    named = set(map(headers.name, cells)) - {None}
    return len(named) if named and (named & set(keys) or any(headers.misspelt(c) in keys for c in cells if c)) else 0


def find_header(cells: pl.DataFrame, headers: Headers, keys: Collection[str]) -> int | None:
    """The index of the first row that names the most columns."""
    best, most = None, 0
    for index, row in enumerate(cells.drop(ROW).head(HEADER_SEARCH_ROWS).rows()):
        if sum(cell is not None for cell in row) > most and (score := header_score(row, headers, keys)) > most:
            best, most = index, score
    return best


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
        found.append(_block(cells[top:end], start - top, headers, keys, grid))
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
        filled, score = sum(cell is not None for cell in row), header_score(row, headers, keys)
        if score == filled or (score > 1 and (3 * score > filled or not re.search(r"\d", "".join(filter(None, row))))):
            starts.add(index)
    # The lower row of a two-row header has the key too, where that cell is merged down.
    return [n for n in sorted(starts) if n - 1 not in starts or cells[ROW][n] - cells[ROW][n - 1] > 1]


def _is_heading(cells: pl.DataFrame, index: int, headers: Headers, header: Cells, keys: Collection[str]) -> bool:
    """A title or a row of groups, which stands apart from the rows above and holds no scenario's key."""
    row = _row(cells, index)
    is_apart = cells[ROW][index] - cells[ROW][index - 1] > 1
    own = [row[position] or "" for position in key_cells(header, headers, keys)]
    return not any(own) or (is_apart and not any(re.search(r"[\d/]", text) for text in own))


def _block(cells: pl.DataFrame, start: int, headers: Headers, keys: Collection[str], grid: Grid) -> Block:
    header, body, asides = _row(cells, start), cells.slice(start + 1), cells.clear()
    if start and cells[ROW][start] - cells[ROW][start - 1] == 1:
        header = under_groups(_row(cells, start - 1), header, headers, keys)
    if grid.turned:
        is_aside = pl.Series(
            [_is_aside(row, header, headers, keys) for row in body.drop(ROW).to_dicts()], dtype=pl.Boolean
        )
        asides = body.filter(is_aside)
        header, body = _without_labels(header, body.filter(~is_aside), headers)
    for _ in range(2):  # a second row of names, then one of units
        if body.height and is_of_header(below := _row(body, 0), header, headers, keys):
            below = spanned(below, header, body[ROW][0], grid.marks, headers)
            header, body = joined(header, below, headers), body.slice(1)
    if (index := _far_units(body, header, headers, keys)) is not None:
        header, body = joined(header, _row(body, index), headers), pl.concat([body[:index], body[index + 1 :]])
    return Block(header, cells[ROW][start], body, cells.head(start), asides)


def _is_aside(row: Cells, header: Cells, headers: Headers, keys: Collection[str]) -> bool:
    """Sideways, a column of notes: by its heading, or since it has no key and nothing but phrases."""
    own = [text for position in key_cells(header, headers, keys) if (text := row[position])]
    if _ASIDES.fullmatch((next(iter(row.values())) or "")[:60]):
        return not any(find_preset(text[:200]) for text in own)
    is_prose = all(re.search(r"[^\W\d]{2} [^\W\d]{2}", text) for text in row.values() if text)
    return is_prose and not own and not any(is_unit(header[position], row[position], headers) for position in row)


def _far_units(body: pl.DataFrame, header: Cells, headers: Headers, keys: Collection[str]) -> int | None:
    """A row of units that has words between it and the header, or that comes last."""

    def is_wordy(row: Cells) -> bool:
        return not any(_FIGURE.match(text or "") for text in row.values())

    tried = dict(enumerate(takewhile(is_wordy, (_row(body, n) for n in range(min(body.height, _WORDY_ROWS))))))
    if body.height and is_wordy(last := _row(body, -1)):
        tried[body.height - 1] = last
    of_units = (n for n, row in tried.items() if any(is_unit(header[at], row[at], headers) for at in row))
    return next((n for n in of_units if is_of_header(tried[n], header, headers, keys)), None)


def _without_labels(header: Cells, body: pl.DataFrame, headers: Headers) -> tuple[Cells, pl.DataFrame]:
    """Beside a column of names and values, one headed Unit is no scenario, and nor is the heading Value."""
    first = next(iter(header))
    kinds = [squash(text or "") for text in body[first]]
    for index in (n for n, kind in enumerate(kinds) if kind in UNIT_LABELS):
        header = joined(header, _row(body, index) | {first: None}, headers)
    body = body.filter(pl.Series([kind not in UNIT_LABELS for kind in kinds], dtype=pl.Boolean))
    if body.height == 1 and not headers.name(header[first]) and squash(body[first][0] or "") == "value":
        return header | {first: None}, body.with_columns(pl.lit(None, pl.String).alias(first))
    if body.height > 1 and not headers.name(header[first]) and "id" not in map(headers.name, header.values()):
        header = header | {first: "id"} if body[first].is_unique().all() and "id" in headers.columns else header
    return header, body
