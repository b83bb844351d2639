"""A sheet's text under our column names, and the problems found in it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from gauge_batch.schema.column import Column
from gauge_batch.schema.problems import CellError, InputError, Limits, Problem, Severity
from gauge_batch.schema.source import OWN, Places
from gauge_batch.sheets.cells import parse_cell
from gauge_batch.sheets.grid import ROW, shown
from gauge_batch.sheets.numbers import Style

LISTED_CELLS = 10


@dataclass
class Table:
    sheet: str
    columns: Mapping[str, Column]
    frame: pl.DataFrame  # ROW, and text under each column's standard name
    positions: dict[str, int]
    headers: dict[str, str]
    units: dict[str, str]
    places: Places
    decimal: str = ""
    problems: list[Problem] = field(default_factory=list)
    refused_rows: set[int] = field(default_factory=set)
    spilt_rows: set[int] = field(default_factory=set)  # with values past the last header

    @property
    def own(self) -> list[str]:
        return [name for name in self.positions if name.startswith(OWN)]

    @property
    def names(self) -> dict[int, str]:
        """By position. A column that was filled from another shares its place, and does not name it."""
        return {position: name for name, position in reversed(self.positions.items())}

    def fill(self, name: str, cells: pl.Expr, beside: str) -> None:
        """The blanks of a column, which the sheet may lack, with what the column `beside` says."""
        if name not in self.positions:
            self.frame = self.frame.with_columns(pl.lit(None, pl.String).alias(name))
            self.positions[name], self.headers[name], self.units[name] = (
                self.positions[beside],
                self.headers[beside],
                "",
            )
        self.frame = self.frame.with_columns(pl.col(name).fill_null(cells))

    def report(self, severity: Severity, rows: Collection[int], column: str, message: str, value: str = "") -> None:
        """One problem for all these rows."""
        if not len(rows):
            return
        ordered = sorted(set(rows))
        cells = [self.places.cell(column, row) for row in ordered[:LISTED_CELLS]]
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
