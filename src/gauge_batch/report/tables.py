"""CSV, JSON and Parquet for programs, and plain tables for a terminal."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO

import polars as pl

from gauge_batch.schema.problems import printable, shorten
from gauge_batch.schema.scenario import SCENARIO_COLUMNS

WIDTH = 110  # of prose in a terminal
_RISKY = r"(^|[;\t\r\n])(\s*[=+\-@])"
# No need to look in these.
OUR_WORDS = {name for name, column in SCENARIO_COLUMNS.items() if column.choices} | {"verdict", "bound"}


def write(frame: pl.DataFrame, form: str, file: BinaryIO) -> None:
    if form == "parquet":
        frame.write_parquet(file)
    elif form == "json":
        file.write(frame.write_json().encode() + b"\n")
    else:
        _defused(frame).write_csv(file)


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """A leading apostrophe keeps a spreadsheet from running the user's text as a formula.

    One that splits on semicolons or tabs would start a new cell inside the text, so those places get one too.
    """
    texts = [name for name, dtype in frame.schema.items() if dtype == pl.String and name not in OUR_WORDS]
    risky = frame.lazy().select(pl.col(texts).str.contains(_RISKY).any()).collect()
    return frame.with_columns(pl.col(found.name).str.replace_all(_RISKY, "$1'$2") for found in risky if found.item())


def plain(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    right: Sequence[int] = (),
    widest: int = 70,
    wrap_last: int | None = None,
) -> str:
    """Cells are cut at `widest`, but the last column can wrap at a width of its own."""
    from tabulate import tabulate  # slow to import, and CSV output does not need it

    limits = [*[widest] * (len(header) - 1), widest * 10 if wrap_last else widest]
    cells = [
        [shorten(printable("" if cell is None else cell), limit) for cell, limit in zip(row, limits, strict=True)]
        for row in rows
    ]
    sides = ["right" if n in right else "left" for n in range(len(header))]
    widths = [*[None] * (len(header) - 1), wrap_last] if wrap_last and cells else None
    return tabulate(cells, header, disable_numparse=True, colalign=sides if cells else None, maxcolwidths=widths)
