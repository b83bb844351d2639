"""Reads back the parts of a workbook that `plan` wrote."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from gauge_batch.catalog.architecture import Architecture, Spec, build
from gauge_batch.catalog.gpus import PRICE_COLUMNS, catalogue
from gauge_batch.catalog.inventory import ACTIVATIONS
from gauge_batch.schema.problems import CellError, InputError
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.schema.source import ABOUT_SHEET, FORMAT_LABEL, FORMAT_VERSION, INPUTS_SHEET, MODELS_SHEET
from gauge_batch.schema.tables import CATALOG_COLUMNS
from gauge_batch.sheets.facts import raise_errors, read_settings
from gauge_batch.sheets.grid import ROW, Grid, shown
from gauge_batch.sheets.table import read_table

if TYPE_CHECKING:
    from gauge_batch.sheets.excel_file import Workbook


def is_written_plan(book: "Workbook") -> bool:
    about = {row[0]: row[1] for row in _rows(book, ABOUT_SHEET) if len(row) > 1}
    version = about.get(FORMAT_LABEL)
    if version is not None and version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(f"is a plan of format {version}, and this release reads up to {FORMAT_VERSION}; upgrade")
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


def stored_specs(book: "Workbook") -> dict[str, Spec]:
    """The shapes of the config.json files that the plan used, which need not travel with it."""
    if MODELS_SHEET not in book.names:
        return {}
    try:
        return {row["model"]: _checked(json.loads(row["shape"])) for row in records(book, MODELS_SHEET, "model")}
    except (CellError, LookupError, TypeError, ValueError, RecursionError):
        raise InputError(f"has a damaged {MODELS_SHEET} sheet; delete it to read the config.json files again") from None


def _checked(spec: Spec) -> Spec:
    model = build(spec)
    counts = [number for run in model.layer_runs for number in run]
    for name, kind in Architecture.__annotations__.items():
        value = getattr(model, name)
        if kind in (int, float):
            counts.append(value)
        if kind in (int, str, bool) and type(value) is not kind:
            raise TypeError(name)
    sized = min(model.hidden, model.heads, model.vocab, model.layers) > 0 and model.layers <= 4096
    lettered = model.mixers and model.ffns and not model.mixers.strip("FSLMD-") and not model.ffns.strip("DE-")
    runs_fit = all(len(run) == 3 for run in model.layer_runs) and sum(run[0] for run in model.layer_runs) <= 4096
    known = model.activation in ACTIVATIONS and model.quantised in (
        "",
        *SCENARIO_COLUMNS["precision"].choices,
    )
    if not (sized and lettered and runs_fit and known and all(0 <= count <= 2**27 for count in counts)):
        raise ValueError(spec)
    return spec


def read_inputs(book: "Workbook") -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The settings, and as overrides the prices that differ from this release's own."""
    if INPUTS_SHEET not in book.names:
        raise InputError(f"has lost its {INPUTS_SHEET} sheet")
    grid = book.grid(INPUTS_SHEET)
    starts = grid.cells.filter(pl.nth(1) == "gpu")[ROW].to_list() if grid.cells.width > 1 else []
    if not starts:
        raise InputError(f"has lost the prices on its {INPUTS_SHEET} sheet")
    is_price = pl.col(ROW) >= starts[0]
    settings, _ = read_settings(_part(grid, ~is_price, 2))
    table = read_table(_part(grid, is_price, 3), CATALOG_COLUMNS, ("gpu",))
    prices = table.records()
    raise_errors(table)
    bundled = {row["gpu"]: row for row in catalogue().iter_rows(named=True)}
    changed = [
        {"gpu": row["gpu"]}
        | {
            name: row[name]
            for name, own in PRICE_COLUMNS.items()
            if name in row and row[name] != bundled.get(row["gpu"], {}).get(own)
        }
        for row in prices
        if "gpu" in row
    ]
    return settings, [row for row in changed if len(row) > 1]


def _part(grid: Grid, rows: pl.Expr, width: int) -> Grid:
    return replace(grid, cells=grid.cells.filter(rows).select(grid.cells.columns[: width + 1]))
