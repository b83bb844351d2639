"""CSV, JSON and Parquet for programs, and plain tables for a terminal."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO

import polars as pl

from gauge_batch.schema.problems import printable, shorten

_RUNS_AS_FORMULA = r"^\s*[=+\-@]|^[\t\r]"


def write(frame: pl.DataFrame, form: str, file: BinaryIO) -> None:
    if form == "parquet":
        frame.write_parquet(file)
    elif form == "json":
        frame.write_json(file)
        file.write(b"\n")
    else:
        _defused(frame).write_csv(file)


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    texts = [name for name, dtype in frame.schema.items() if dtype == pl.String]
    # Some spreadsheets split on semicolons or tabs, which would start a new cell inside the text.
    risky = r"(^\s*|[;\t\r\n]\s*)([=+\-@])"
    found = frame.lazy().select(pl.col(texts).str.contains(risky).any()).collect() if texts else pl.DataFrame()
    inner = pl.col([name for name in found.columns if found[name].item()]).str.replace_all(r"([;\t\r\n]\s*)([=+\-@])", "$1'$2")
    return frame.with_columns(pl.when(inner.str.contains(_RUNS_AS_FORMULA)).then("'" + inner).otherwise(inner).name.keep())


def plain(header: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = (), widest: int = 70) -> str:
    lines = [[shorten(printable("" if cell is None else cell), widest) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(cell.rjust(width) if n in right else cell.ljust(width) for n, (cell, width) in enumerate(zip(line, widths, strict=True))).rstrip()
        for line in lines
    )
