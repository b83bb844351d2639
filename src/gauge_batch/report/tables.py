"""CSV, JSON and Parquet for programs, and plain tables for a terminal."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.frames import PLAINLY, collect
from gauge_batch.schema.problems import printable, shorten
from gauge_batch.schema.scenario import SCENARIO_COLUMNS

WIDTH = 110  # of prose in a terminal
WRITTEN_AT_ONCE = 25_000  # rows; few enough that each batch reuses the last one's memory
_BREAK, _FORMULA = r"[;\t\r\n]", r"\s*[=+\-@]"
# No need to look in these.
OUR_WORDS = {name for name, column in SCENARIO_COLUMNS.items() if column.choices} | {"verdict", "bound", "evidence"}


def write(rows: pl.DataFrame | pl.LazyFrame, form: str, file: BinaryIO) -> None:
    if form == "parquet":
        collect(rows.lazy()).write_parquet(file)
    elif form == "json":
        file.write(collect(rows.lazy()).write_json().encode() + b"\n")
    else:
        with pl.Config(streaming_chunk_size=WRITTEN_AT_ONCE):
            _defused(rows.lazy()).sink_csv(file, optimizations=PLAINLY)


def _defused(rows: pl.LazyFrame) -> pl.LazyFrame:
    """A leading apostrophe keeps a spreadsheet from running the user's text as a formula.

    One that splits on semicolons or tabs would start a new cell inside the text, so those places get one too.
    """
    texts = [c(name) for name, dtype in rows.collect_schema().items() if dtype == pl.String and name not in OUR_WORDS]

    def defused(cells: pl.Expr) -> pl.Expr:
        is_risky = cells.str.contains(f"^{_FORMULA}") | cells.str.contains(_BREAK + _FORMULA)  # quicker apart
        return when(is_risky, cells.str.replace_all(f"(^|{_BREAK})({_FORMULA})", "$1'$2"), cells)

    return rows.with_columns(map(defused, texts))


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
