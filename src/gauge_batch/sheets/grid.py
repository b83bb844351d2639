"""One sheet's cells as text, whatever file they came from."""

import datetime
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from gauge_batch.schema.problems import InputError, Limits

# Unicode reserves these for a program's own use. They mark a cell that was not typed as text.
EXACT = "\ufdd0"  # a stored number, whose point is a decimal point
FAULT = "\ufdd1"  # then the cause, FAULT again, and what the cell shows
UNIT = "\ufdd2"  # after a stored number, the unit that its format shows
HEADED = "\ufdd3"  # after any cell, the unit of its own table's header, where a sheet's tables differ in that
GROUPED = "\ufdd4"  # ends a stored whole number that is shown with commas, as a typed list would be
ROW = "row"
IS_LONE = pl.sum_horizontal(pl.selectors.string().is_not_null()) == 1  # of a row with one cell


_UNMARKED = str.maketrans({UNIT: " ", HEADED: " ", GROUPED: ""})


@dataclass(frozen=True)
class Marks:
    """What a workbook says of its cells beside their values. Rows count from 1, and positions from 0."""

    hidden_rows: frozenset[int] = frozenset()
    hidden_columns: frozenset[int] = frozenset()
    struck: frozenset[tuple[int, int]] = frozenset()  # row and position
    comments: Mapping[tuple[int, int], str] = field(default_factory=dict)
    spans: Mapping[tuple[int, int], int] = field(default_factory=dict)  # the last position of a cell merged sideways

    def turned(self) -> "Marks":
        """With no `spans`, which then run downwards."""
        return Marks(
            frozenset(position + 1 for position in self.hidden_columns),
            frozenset(row - 1 for row in self.hidden_rows),
            frozenset((position + 1, row - 1) for row, position in self.struck),
            {(position + 1, row - 1): text for (row, position), text in self.comments.items()},
        )


@dataclass(frozen=True)
class Grid:
    name: str
    cells: pl.DataFrame  # ROW, then one text column for each position, named by its number from 0
    delimiter: str = ""
    marks: Marks = field(default_factory=Marks)
    turned: bool = False  # its rows are the sheet's columns
    from_program: bool = False  # then the first row is the header, and every other is data
    own_headers: Collection[str] = ()  # of the columns that were the user's own when this plan was written


def fault(cause: str, shown: object) -> str:
    return f"{FAULT}{cause}{FAULT}{shown}"


def shown(text: str) -> str:
    return text.rpartition(FAULT)[2].removeprefix(EXACT).translate(_UNMARKED)


def shown_text(cells: pl.Expr) -> pl.Expr:
    plain = cells.str.strip_prefix(EXACT).str.replace_many([UNIT, HEADED, GROUPED], [" ", " ", ""])
    return pl.when(cells.str.starts_with(FAULT)).then(cells.str.split(FAULT).list.last()).otherwise(plain)


def as_text(value: object) -> str | None:
    """A typed value from a workbook, a frame or a JSON request."""
    match value:
        case None:
            return None
        case str():
            return value.encode(errors="replace").decode()
        case bool():
            return str(value).upper()
        case int():
            return str(value) if abs(value) < 10**30 else fault("is astronomically large", "1e30 or more")
        case float() if math.isfinite(value):
            return as_text(int(value)) if value.is_integer() else f"{EXACT}{value:.15g}"
        case float():
            return None if math.isnan(value) else fault("is not a finite number", value)
        case datetime.date() | datetime.time() | datetime.timedelta():
            cause = "was turned into a date or time by the spreadsheet; format the cell as Text and type it again"
            return fault(cause, str(value).removesuffix(" 00:00:00"))
        case list() | tuple() if not any(isinstance(item, list | tuple | dict) for item in value):
            if None in value and len(value) > 1:
                return fault("has a null in its list; give each value, such as none for no optimizer", value)
            return ", ".join(map(_as_item, value))
    return fault("is not text, a number or a list of those", type(value).__name__)


def _as_item(value: object) -> str:
    """A fourth decimal tells a fraction from a group of thousands."""
    text = shown(as_text(value) or "")
    return text + "0" * (isinstance(value, float) and text[-4:-3] == ".")


def check_size(rows: int, columns: int, limits: Limits) -> None:
    """One of the `rows` is the header."""
    for count, limit, noun in ((rows - 1, limits.rows, "rows"), (columns, limits.columns, "columns"),
                               (rows * columns, limits.cells, "cells")):  # fmt: skip
        if count > limit:
            raise InputError(f"has more than the limit of {limit:,} {noun}; split it")


def from_rows(rows: Mapping[int, Mapping[int, str]], limits: Limits) -> pl.DataFrame:
    """Cells by row number and position."""
    positions = sorted({position for row in rows.values() for position in row})
    check_size(len(rows), len(positions), limits)
    columns = [pl.Series(str(n), [row.get(n) for row in rows.values()], pl.String) for n in positions]
    return pl.DataFrame([pl.Series(ROW, list(rows), pl.UInt32), *columns])


def from_records(names: Sequence[str], records: Iterable[Sequence[object]], limits: Limits) -> Grid:
    rows = {
        number: {n: text for n, value in enumerate(record) if (text := as_text(value)) is not None}
        for number, record in enumerate([names, *records], start=1)
    }
    return Grid("", from_rows(rows, limits), from_program=True)


def from_frame(frame: pl.DataFrame, limits: Limits) -> Grid:
    check_size(frame.height, frame.width, limits)
    columns = []
    for position, series in enumerate(frame):
        if series.dtype.is_integer() or series.dtype in (pl.String, pl.Null, pl.Categorical, pl.Enum):
            text = series.cast(pl.String)
        else:
            text = pl.Series([as_text(value) for value in series.to_list()], dtype=pl.String)
        columns.append(pl.Series(str(position), [series.name], pl.String).append(text))
    return Grid("", pl.DataFrame(columns).with_row_index(ROW, offset=1), from_program=True)
