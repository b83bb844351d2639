"""A name of ours with a value beside it, outside any table: `Precision | fp8`, or `seq_len: 8192` in one cell."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import polars as pl

from gauge_batch.schema.problems import CellError
from gauge_batch.sheets.cells import parse_cell
from gauge_batch.sheets.headers import Headers
from gauge_batch.sheets.numbers import Style

MOST_ROWS, MOST_CELLS = 200, 20  # that are looked at


def stated_values(rows: pl.DataFrame, headers: Headers) -> dict[str, int]:
    """Each column that these rows of a grid give a value which it takes, with the first row that does so."""
    found: dict[str, int] = {}
    for number, *cells in rows.head(MOST_ROWS).rows():
        for name in _named(list(filter(None, cells))[:MOST_CELLS], headers):
            found.setdefault(name, number)
    return found


def _named(cells: list[str], headers: Headers) -> Iterator[str]:
    within = (re.split("[:=]", cell, maxsplit=1) for cell in cells)
    for label, value in (*pairwise(cells), *(parts for parts in within if len(parts) == 2)):
        if meant := headers.meaning(label):
            column = headers.columns[meant.name]
            is_telling = re.search(r"\d", value) if column.kind == "gpu" else column.kind not in ("label", "model")
            with suppress(CellError):
                if is_telling and parse_cell(value.strip(), column, Style(".", headers.unit(meant) or "")):
                    yield meant.name
