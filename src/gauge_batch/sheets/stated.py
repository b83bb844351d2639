"""A name of ours with a value beside or under it, outside any table: `Precision | fp8`, or `seq_len: 8192`."""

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
    for (number, *cells), (_, *below) in pairwise([*rows.head(MOST_ROWS).rows(), (None,)]):
        filled = list(filter(None, cells))[:MOST_CELLS]
        within = [(parts[0], parts[1]) for cell in filled if len(parts := re.split("[:=]", cell, maxsplit=1)) == 2]
        under = [(top, cell) for top, cell in zip(cells, below, strict=False) if top and cell][:MOST_CELLS]
        # One name alone may head anything, as GPU does a list of the racks' contents.
        headed = list(_named(under, headers))
        for name in (*_named([*pairwise(filled), *within], headers), *headed * (len(headed) > 1)):
            found.setdefault(name, number)
    return found


def _named(pairs: list[tuple[str, str]], headers: Headers) -> Iterator[str]:
    for label, value in pairs:
        if meant := headers.meaning(label):
            column = headers.columns[meant.name]
            is_telling = re.search(r"\d", value) if column.kind == "gpu" else column.kind not in ("label", "model")
            with suppress(CellError):
                if is_telling and parse_cell(value.strip(), column, Style(".", headers.unit(meant) or "")):
                    yield meant.name
