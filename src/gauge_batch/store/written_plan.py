"""Reads back the parts of a workbook that `plan` wrote."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from gauge_batch.catalog.frameworks import formats
from gauge_batch.catalog.gpus import PRICE_COLUMNS
from gauge_batch.catalog.models.architecture import Spec
from gauge_batch.catalog.models.stored import checked_spec
from gauge_batch.schema.column import Column, by_name
from gauge_batch.schema.problems import CellError, InputError, Limits
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.schema.source import (
    ABOUT_SHEET,
    FORMAT_LABEL,
    FORMAT_VERSION,
    INPUTS_SHEET,
    LIST_PRICE_LABEL,
    MODELS_SHEET,
    OFFERED_BASIS,
    PROBLEMS_SHEET,
)
from gauge_batch.schema.tables import CATALOG_COLUMNS
from gauge_batch.sheets.facts import raise_errors, read_settings
from gauge_batch.sheets.grid import ROW, Grid, as_text, shown
from gauge_batch.sheets.load import OWN_NOTE, Recalled, load_inputs, open_input
from gauge_batch.sheets.reading import read_table

if TYPE_CHECKING:
    from gauge_batch.sheets.excel_file import Workbook

_LISTED = by_name((
    Column("offer", "label", "Which published offer.", aliases=(LIST_PRICE_LABEL,)),
    Column("price", "number", "Its price in dollars.", low=1e-6, measure="usd"),
))  # fmt: skip


def recall(book: "Workbook") -> Recalled | None:
    return Recalled(*_inputs(book), _specs(book), _own_headers(book)) if _is_written_plan(book) else None


load = partial(load_inputs, recall=recall)  # reads any input, a written plan too


def open_plan(path: Path) -> "Workbook":
    opened = open_input(path, SCENARIO_COLUMNS, Limits())
    if isinstance(opened, Grid) or not _is_written_plan(opened):
        raise InputError("is not a workbook that `gauge-batch plan` wrote")
    return opened


def _is_written_plan(book: "Workbook") -> bool:
    about = {row[0]: row[1] for row in _rows(book, ABOUT_SHEET) if len(row) > 1}
    version = about.get(FORMAT_LABEL)
    if version is not None and version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(f"is a plan of format {version}, and this release reads up to {FORMAT_VERSION}; upgrade")
    book.is_written_plan = version is not None
    return version is not None


def _rows(book: "Workbook", name: str) -> list[tuple[Any, ...]]:
    return book.grid(name).cells.drop(ROW).rows() if name in book.names else []


def records(book: "Workbook", name: str, first_header: str) -> list[dict[str, str]]:
    """The rows of the table on a sheet that starts with this header, as text."""
    rows = [[shown(cell or "") for cell in row] for row in _rows(book, name)]
    start = next((n for n, row in enumerate(rows) if row[0] == first_header), None)
    if start is None:
        raise InputError(f"has lost the table on its {name} sheet")
    return [dict(zip(rows[start], row, strict=True)) for row in rows[start + 1 :]]


def _own_headers(book: "Workbook") -> list[str]:
    """A later release may have taken one of these names. A comma parts two of them, or is within one."""
    said = [cell for row in _rows(book, PROBLEMS_SHEET) for cell in row if cell and cell.startswith(OWN_NOTE)]
    parts = [part for note in said for part in note.removeprefix(f"{OWN_NOTE}: ").split(", ")]
    return [", ".join(parts[first : first + count]) for first in range(len(parts)) for count in (1, 2, 3)]


def _specs(book: "Workbook") -> dict[str, Spec]:
    """The shapes of the config files that the plan used, which need not travel with it."""
    rows = records(book, MODELS_SHEET, "model") if MODELS_SHEET in book.names else []
    try:
        return {row.get("model", ""): checked_spec(_from_format_1(json.loads(row["shape"]))) for row in rows}
    except (AttributeError, CellError, LookupError, TypeError, ValueError, RecursionError):
        raise InputError(f"has a damaged {MODELS_SHEET} sheet; delete it to read the config files again") from None


def _from_format_1(shape: dict[str, Any]) -> Spec:
    """It gave the bits of a quantised weight and the share left in 16 bits, where format 2 gives their mean."""
    bits, plain_share = shape.pop("quantised_bits", 0), shape.pop("unquantised_share", 0)
    if bits or plain_share:
        bits = bits or formats().filter(precision=shape["quantised"])["bits"].sum()
        shape["dense_bits"] = bits + (16 - bits) * plain_share
    return shape


def _inputs(book: "Workbook") -> tuple[dict[str, Any], list[dict[str, Any]], dict[str, float]]:
    """The settings, every GPU's prices, and from format 3 on those of the published offers in the fleet."""
    if INPUTS_SHEET not in book.names:
        raise InputError(f"has lost its {INPUTS_SHEET} sheet")
    grid = book.grid(INPUTS_SHEET)

    def starts(header: str) -> list[int]:
        return grid.cells.filter(pl.nth(1) == header)[ROW].to_list() if grid.cells.width > 1 else []

    if not starts("gpu"):
        raise InputError(f"has lost the prices on its {INPUTS_SHEET} sheet")
    first_price, first_offer = starts("gpu")[0], [*starts(LIST_PRICE_LABEL), *starts("gpu")][0]
    settings, _ = read_settings(_part(grid, pl.col(ROW) < first_offer, 2))
    prices = _records(_part(grid, pl.col(ROW) >= first_price, 3), CATALOG_COLUMNS)
    offered = _part(grid, pl.col(ROW).is_between(first_offer, first_price - 1), 2)
    listed = _records(offered, _LISTED) if offered.cells.height else []
    planned = {row["gpu"]: row for row in records(book, INPUTS_SHEET, "gpu")}
    return (
        settings,
        [_with_origins(row, planned[row["gpu"]]) for row in prices if "gpu" in row],
        {row["offer"]: row["price"] for row in listed if "offer" in row and "price" in row},
    )


def _records(grid: Grid, columns: Mapping[str, Column]) -> list[dict[str, Any]]:
    table = read_table(grid, columns, list(columns)[:1])
    rows = table.records()
    raise_errors(table)
    return rows


def _with_origins(row: dict[str, Any], planned: dict[str, str]) -> dict[str, Any]:
    """A price that nobody has edited is dated if it was a bundled one, and left to the offers if it came from them."""
    basis = next((text for header, text in planned.items() if header.startswith("Basis")), "")
    found: dict[str, Any] = row | {"dates": {}}
    for name, label, said in zip(PRICE_COLUMNS, ("Rent", "Purchase"), basis.split(" Purchase: "), strict=False):
        if name in row and planned.get(f"{label} as planned") == shown(as_text(row[name]) or ""):
            if OFFERED_BASIS in said:
                del found[name]
            elif date := re.search(r", (20\d\d[-\d]*|undated)[.;]", said):
                found["dates"][name] = date[1]
    return found


def _part(grid: Grid, rows: pl.Expr, width: int) -> Grid:
    return replace(grid, cells=grid.cells.filter(rows).select(grid.cells.columns[: width + 1]))
