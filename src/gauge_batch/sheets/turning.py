"""Which way a sheet runs. One with a scenario in each column is turned."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import dropwhile
from operator import itemgetter

import polars as pl

from gauge_batch.catalog.models.presets import find_preset
from gauge_batch.schema.column import Column
from gauge_batch.schema.problems import InputError
from gauge_batch.sheets.grid import ROW, Grid, Marks
from gauge_batch.sheets.headers import Headers
from gauge_batch.sheets.layout import HEADER_SEARCH_ROWS, find_header, header_score, trimmed


def upright(grid: Grid, headers: Headers, keys: Collection[str]) -> Grid:
    """Trimmed, and turned if the names run down a column with a scenario in each of the next."""
    grid = replace(grid, cells=(cells := trimmed(grid.cells)))
    if grid.from_program or grid.turned or cells.height > HEADER_SEARCH_ROWS or cells.width < 3:
        return grid
    if (index := find_header(cells, headers, keys)) is None and "model" in keys:
        cells = _with_corner(cells, headers, keys)
    row = () if index is None else cells.drop(ROW).row(index)
    # Below a list of values may come a header. Sideways, models would follow its key, and not more names.
    following = list(dropwhile(lambda name: name not in keys, map(headers.name, row)))
    if index and any(name and name not in keys and headers.columns[name].kind != "label" for name in following):
        return grid
    if index is not None and _heads_models(cells.slice(index, 2), headers):
        return grid
    across = headers.score(row)
    down, names = max(
        ((header_score(cells[x].to_list(), headers, keys), x) for x in cells.columns[1:4]), key=itemgetter(0)
    )
    # A lone `model` beside its value, with nothing under it, can only be read sideways.
    if down <= across and not (
        down and across == 1 and index == cells.height - 1 and cells.drop(ROW).row(-1).count(None) < cells.width - 2
    ):
        return grid
    cells = _with_spans(cells, grid.marks, int(names))
    turned = cells.drop(ROW).transpose(column_names=[str(row - 1) for row in cells[ROW]])
    numbers = pl.Series(ROW, [int(position) + 1 for position in cells.columns[1:]], pl.UInt32)
    return replace(grid, cells=trimmed(turned.insert_column(0, numbers)), turned=True, marks=grid.marks.turned())


def _with_corner(cells: pl.DataFrame, headers: Headers, keys: Collection[str]) -> pl.DataFrame:
    """Where presets head the columns and names run down the first, the cell in the corner stands for `model`."""
    names, rows = cells.to_series(1), cells.drop(ROW).rows()
    top = next((n for n, row in enumerate(rows) if any(row[1:])), None)
    if top is None or headers.name(names[top]) or header_score(names.to_list(), headers, keys):
        return cells
    has_presets = any(find_preset(text[:200]) for text in rows[top][1:] if text)
    has_names = headers.score(names[top + 1 :].to_list())
    return cells.with_columns(names.clone().scatter(top, "model")) if has_presets and has_names else cells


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


def refuse_table_below(grid: Grid, headers: Headers) -> None:
    """Under a list of names and values, a row of names would be read sideways as nonsense."""
    rows = {int(line.name): line.drop_nulls().to_list() for line in grid.cells.drop(ROW)}
    for position, cells in list(rows.items())[1:]:
        has_values = (below := rows.get(position + 1)) and not headers.score(below)
        if position - 1 not in rows and has_values and headers.score(cells) == len(cells) > 1:
            raise InputError(
                f"has a list of names and values, and a table from row {position + 1}; "
                "give each of those values a column of that table"
            )
