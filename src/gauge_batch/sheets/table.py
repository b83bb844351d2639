"""A grid's header is found, and its rows of data are told from titles, comments and totals."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from gauge_batch.schema.column import Column
from gauge_batch.schema.problems import CellError, InputError, Limits, Problem
from gauge_batch.schema.source import OWN
from gauge_batch.sheets.cells import parse_cell
from gauge_batch.sheets.grid import EXACT, ROW, Grid, letter, shown
from gauge_batch.sheets.headers import PERCENTILE_OF, Headers
from gauge_batch.sheets.numbers import Style

HEADER_SEARCH_ROWS = 200
LISTED_CELLS = 10
_COMMENT = r"^(#($|[^\d])|//)"
_TOTALS = r"(?i)^((grand |sub-?)?totals?|sum|summe|gesamt)\s*:?$"


@dataclass
class Table:
    sheet: str
    columns: Mapping[str, Column]
    frame: pl.DataFrame  # ROW, and text under each column's standard name
    positions: dict[str, int]
    headers: dict[str, str]
    units: dict[str, str]
    decimal: str = ""
    problems: list[Problem] = field(default_factory=list)
    refused_rows: set[int] = field(default_factory=set)
    spilt_rows: set[int] = field(default_factory=set)  # with values past the last header

    @property
    def own(self) -> list[str]:
        return [name for name in self.positions if name.startswith(OWN)]

    def report(
        self,
        severity: Literal["error", "note"],
        rows: Collection[int],
        column: str,
        message: str,
        value: str = "",
    ) -> None:
        """One problem for all these rows."""
        if not rows:
            return
        prefix = letter(self.positions[column]) if column in self.positions else "row "
        ordered = sorted(set(rows))
        cells = [f"{prefix}{row}" for row in ordered[:LISTED_CELLS]]
        more = ", ".join(cells[1:]) + (" and others" if len(ordered) > LISTED_CELLS else "")
        name = column.removeprefix(OWN)
        self.problems.append(Problem(severity, message, self.sheet, cells[0], name, shown(value), len(ordered), more))

    def refuse(self, rows: Collection[int], column: str, message: str, value: str = "") -> None:
        self.report("error", rows, column, message, value)
        self.refused_rows.update(rows)

    def spellings(
        self, name: str, texts: pl.Series, lists: bool, find: Callable[[str], str] = str
    ) -> dict[str, list[Any]]:
        """Parse each distinct text once, and refuse the rows of those that cannot be read."""
        style = Style(self.decimal, self.units[name], lists)
        parsed, errors, count = {}, {}, 0
        for text in texts.drop_nulls().unique():
            try:
                parsed[text] = parse_cell(text, self.columns[name], style, find)
                count += len(parsed[text])
            except CellError as error:
                errors[text] = str(error)
            if count > Limits.scenarios * 2:
                raise InputError(f"expands to more than the limit of {Limits.scenarios:,} scenarios")
        if errors:
            bad = self.frame.filter(pl.col(name).is_in(list(errors))).group_by(name, maintain_order=True).agg(ROW)
            for text, rows in bad.iter_rows():
                self.refuse(rows, name, errors[text], text)
        return parsed

    def records(self) -> list[dict[str, Any]]:
        """For small tables with one value a cell: the rows that can be read, without their blanks."""
        known = [name for name in self.positions if name in self.columns]
        parsed = {name: self.spellings(name, self.frame[name], lists=False) for name in known}
        return [
            {ROW: row[ROW]} | {name: values[0] for name in known if (values := parsed[name].get(row[name]))}
            for row in self.frame.iter_rows(named=True)
            if row[ROW] not in self.refused_rows
        ]


def _trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    """No outer spaces, no empty text and no blank rows. Most columns need nothing, and are not copied."""
    if cells.width == 1:
        return cells
    text = pl.selectors.string()
    untidy = (text.str.strip_chars().str.len_bytes() < text.str.len_bytes().clip(1)).any().name.keep()
    names = [found.name for found in cells.lazy().select(untidy).collect() if found.item()]
    cells = cells.with_columns(pl.col(names).str.strip_chars().replace("", None))
    filled = cells.select(pl.any_horizontal(text.is_not_null())).to_series()
    return cells if filled.all() else cells.filter(filled)


def find_header(cells: pl.DataFrame, headers: Headers, keys: Collection[str]) -> int | None:
    """The index of the row that names the most columns, one of `keys` among them or misspelt."""
    best, most, rows = None, 0, cells.drop(ROW).head(HEADER_SEARCH_ROWS).rows()
    for index, row in enumerate(rows):
        named = {headers.meaning(cell)[0] for cell in row if cell} - {None}
        if len(named) > most and (named & set(keys) or any(headers.misspelt(c) in keys for c in row if c)):
            best, most = index, len(named)
    return best


def has_table(grid: Grid, columns: Mapping[str, Column], keys: Collection[str]) -> bool:
    return find_header(_trimmed(grid.cells.head(10 * HEADER_SEARCH_ROWS)), Headers(columns), keys) is not None


def known_columns(grid: Grid, columns: Mapping[str, Column]) -> int:
    """How many columns the grid's best row would name, as a header."""
    headers = Headers(columns)
    return max(map(headers.score, grid.cells.drop(ROW).head(HEADER_SEARCH_ROWS).rows()), default=0)


def read_table(grid: Grid, columns: Mapping[str, Column], keys: Collection[str]) -> Table:
    cells, headers = _trimmed(grid.cells), Headers(columns)
    index = find_header(cells.head(1) if grid.from_program else cells, headers, keys)
    if index is None:
        raise InputError(f"has no column named {' or '.join(keys)}")
    header = cells.row(index, named=True)
    header_row, body = header.pop(ROW), cells.slice(index + 1)
    table = Table(grid.name, columns, body, {}, {}, {})
    named = [int(position) for position, text in header.items() if text]
    spilt = []
    limits = {
        position: found for position, text in header.items() if text and (found := headers.at_percentile(shown(text)))
    }
    for position, text in header.items():
        if position in limits:
            table.positions[_own_name(table, shown(text), int(position))] = int(position)
        elif text:
            _name_column(table, headers, int(position), shown(text), header_row)
        elif body[position].null_count() < body.height:
            if grid.delimiter and int(position) > max(named):
                spilt.append(position)
            else:
                _name_column(table, headers, int(position), f"Column {letter(int(position))}", header_row)
    if not grid.from_program:
        body = _data_rows(table, body, header, keys)
    for position in spilt:
        rows = set(body.filter(pl.col(position).is_not_null())[ROW]) - table.refused_rows
        table.spilt_rows |= rows
        table.refuse(
            rows,
            "",
            f"has a value in column {letter(int(position))}, past the last header; put a list in quotes",
        )
    table.frame = body.select(ROW, **{name: str(position) for name, position in table.positions.items()})
    table.decimal = _decimal_mark(table, grid.delimiter)
    for name in [
        name for name in table.units if columns[name].later and not _any_fits(table, name, name, table.units[name])
    ]:
        _disown(table, name, header_row)
    for position, found in limits.items():
        _take_limit(table, headers, int(position), shown(header[position]), *found, header_row)
    if grid.hidden_rows:
        table.report(
            "note",
            grid.hidden_rows & set(body[ROW]),
            "",
            "is hidden or filtered out, and is read all the same",
        )
    return table


def _take_limit(
    table: Table, headers: Headers, position: int, text: str, name: str, bracket: str, percentile: str, header_row: int
) -> None:
    """A limit whose header names its percentile. A stored sheet may have it beside the plain limit, as its own."""
    own = next(key for key, place in table.positions.items() if place == position)
    unit, beside = headers.unit(name, bracket), PERCENTILE_OF[name]
    if name in table.positions or unit is None or not _any_fits(table, name, own, unit):
        table.headers[own] = text
        why = (
            f"{table.headers[name]!r} is that limit" if name in table.positions else "it holds no time that can be read"
        )
        table.report("note", [header_row], own, f"is a column of your own and limits nothing, since {why}")
        return
    table.frame = table.frame.rename({own: name})
    table.positions = {name if key == own else key: place for key, place in table.positions.items()}
    table.headers[name], table.units[name] = text, unit
    stated = pl.when(pl.col(name).is_not_null()).then(pl.lit(EXACT + percentile))
    table.frame = table.frame.with_columns(pl.coalesce(*[beside] * (beside in table.positions), stated).alias(beside))
    if beside not in table.positions:
        table.positions[beside], table.headers[beside], table.units[beside] = position, text, ""


def _own_name(table: Table, text: str, position: int) -> str:
    name = OWN + text[:255]
    return f"{name} ({letter(position)})" if name.casefold() in map(str.casefold, table.positions) else name


def _any_fits(table: Table, name: str, cells: str, unit: str) -> bool:
    """Whether one of the values under `cells` can be read with the meaning of `name`, or all are blank."""
    style, fits = Style(table.decimal, unit, True), True
    for text in table.frame[cells].drop_nulls().unique():
        try:
            if parse_cell(text, table.columns[name], style):
                return True
        except CellError:
            fits = False
    return fits


def _disown(table: Table, name: str, header_row: int) -> None:
    """A sheet from before the column existed may use its name for something else."""
    column, own = table.columns[name], OWN + table.headers[name][:255]
    takes = ", ".join(column.choices) or {"flag": "yes or no", "count": "whole numbers"}.get(column.kind, "numbers")
    table.report("note", [header_row], name, f"holds nothing that it takes ({takes}), so it is a column of your own")
    table.frame = table.frame.rename({name: own})
    table.positions = {own if key == name else key: position for key, position in table.positions.items()}
    table.headers[own] = table.headers.pop(name)
    del table.units[name]


def _name_column(table: Table, headers: Headers, position: int, text: str, header_row: int) -> None:
    cell = f"{letter(position)}{header_row}"

    def problem(message: str) -> InputError:
        return InputError(f"{table.sheet}{'!' * bool(table.sheet)}{cell}: column {text[:80]!r} {message}")

    name, bracket = headers.meaning(text)
    meant = name or headers.misspelt(text)
    if (
        meant
        and table.columns[meant].later
        and (not name or name in table.positions or headers.unit(name, bracket) is None)
    ):
        # A stored sheet that opened before must still open.
        table.problems.append(Problem("note", f"is a column of your own, not {meant}", table.sheet, cell, text[:80]))
        name = meant = None
    if name is None:
        if meant:
            raise problem(
                f"is not known. Did you mean {meant}? Correct it, or give a column of your own a name less like it"
            )
        name = _own_name(table, text, position)
    elif name in table.positions:
        other = f"{letter(table.positions[name])}{header_row} ({table.headers[name]!r})"
        raise problem(f"and {other} both mean {name}; remove or rename one")
    elif (unit := headers.unit(name, bracket)) is None:
        raise problem(f"is not in a unit or sense that {name} takes: {table.columns[name].help}")
    else:
        table.units[name] = unit
    table.positions[name], table.headers[name] = position, text


def _data_rows(table: Table, body: pl.DataFrame, header: dict[str, Any], keys: Collection[str]) -> pl.DataFrame:
    def cell(name: str) -> pl.Expr:
        return pl.col(str(table.positions[name]))

    first = pl.coalesce(pl.selectors.string())
    key_cells = [cell(name) for name in keys if name in table.positions]
    lead = next(iter(key_cells), first)
    known = [cell(name) for name in table.positions if name in table.columns]
    kinds = {
        "is a comment, and is skipped": first.str.contains(_COMMENT) & ~first.str.contains(r"^#[A-Z/0]+[!?A]$"),
        "is a totals row, and is skipped": first.str.contains(_TOTALS) & (lead.is_null() | (lead == first)),
        "repeats the header, and is skipped": pl.all_horizontal(pl.col(p) == t for p, t in header.items() if t),
        "fills none of the known columns, and is skipped": pl.all_horizontal(text.is_null() for text in known),
    }
    why = pl.coalesce(pl.when(condition).then(pl.lit(message)) for message, condition in kinds.items())
    skipped = body.lazy().select(ROW, why=why).drop_nulls().collect()
    for message, rows in skipped.group_by("why", maintain_order=True).agg(ROW).iter_rows():
        table.report("note", rows, "", message)
    return body.filter(~pl.col(ROW).is_in(skipped[ROW].implode())) if skipped.height else body


def _decimal_mark(table: Table, delimiter: str) -> str:
    """The mark that the file's own fractions use, where they agree."""
    real = [n for n in table.units if table.columns[n].kind in ("number", "share", "percent", "billions")]

    def shows(pattern: str) -> bool:
        return any(table.frame[name].str.contains(rf"^\D*({pattern})\D*$").any() for name in real)

    comma = shows(r"0,\d+|\d+,\d\d?" if delimiter == ";" else r"0,\d+")
    point = shows(r"0\.\d+|\d+\.(\d\d?|\d{4,})")
    if comma != point:
        return "," if comma else "."
    return "." if delimiter == "," and not comma else ""
