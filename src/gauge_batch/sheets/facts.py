"""The user's own facts: catalogue rows and settings. A fault here would bend every row, so it is fatal."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from gauge_batch.catalog.gpus import NEW_GPU_NEEDS, catalogue, find_gpu, gpu_spellings, similar_gpu
from gauge_batch.schema.column import NUMERIC_KINDS, Column, by_name, nearest, squash, words
from gauge_batch.schema.problems import CellError, InputError, Problem
from gauge_batch.schema.settings import SETTING_COLUMNS
from gauge_batch.schema.source import OWN
from gauge_batch.schema.tables import CATALOG_COLUMNS
from gauge_batch.sheets.cells import parse_cell
from gauge_batch.sheets.gpu_parts import doubt_parts
from gauge_batch.sheets.grid import ROW, Grid, as_text, shown
from gauge_batch.sheets.headers import Headers
from gauge_batch.sheets.layout import known_columns
from gauge_batch.sheets.money import currency_code, currency_in, rate_of
from gauge_batch.sheets.numbers import Style
from gauge_batch.sheets.plausible.prices import doubt_catalog
from gauge_batch.sheets.plausible.settings import doubt_bare_settings
from gauge_batch.sheets.reading import read_table
from gauge_batch.sheets.table import Table
from gauge_batch.sheets.turning import has_table
from gauge_batch.sheets.units import BRACKETS, factor, parse_unit, takes

PRICES = ("usd_per_hour", "purchase_usd", "node_usd")
SETTING_TABLE = by_name((
    Column("setting", "label", "Which setting.", aliases=words("name key parameter assumption input")),
    Column("value", "label", "Its value."),
    Column("unit", "label", "The value's unit.", aliases=words("units uom")),
))  # fmt: skip


def raise_errors(table: Table) -> list[Problem]:
    if errors := [str(problem).removeprefix("error: ") for problem in table.problems if problem.severity == "error"]:
        raise InputError("\n".join(errors[:20]))
    return table.problems


def read_catalog(grid: Grid, earlier: Iterable[Mapping[str, Any]] = ()) -> tuple[list[dict[str, Any]], list[Problem]]:
    table = read_table(grid, CATALOG_COLUMNS, ("gpu",))
    spellings = gpu_spellings(catalogue(earlier))
    overrides: dict[str, dict[str, Any]] = {}
    typed = {cells[ROW]: cells for cells in table.frame.to_dicts()}
    read = {}
    for record in table.records():
        row, name = record.pop(ROW), record.get("gpu", "")
        if not name:
            table.refuse([row] * bool(record), "gpu", "is blank")
            continue
        _with_currencies(table, record, typed[row])
        missing = [column for column in NEW_GPU_NEEDS if column not in record]
        try:
            gpu = find_gpu(name, spellings, loosely=bool(missing))  # a whole GPU keeps a name of its own
        except CellError:
            gpu = name
            if missing:
                near = similar_gpu(name, spellings)
                hint = f"Did you mean {near}? " if near else ""
                table.refuse([row], "gpu", f"is not a known GPU. {hint}A new one needs {', '.join(missing)}", name)
            elif not squash(name) or re.search(r"[,;|\n×]", name):
                table.refuse([row], "gpu", "needs a name without commas, semicolons or bars", name)
            else:
                spellings[squash(name)] = gpu
                message = "is new: unless given, it takes 8 GPUs of 700 W a node, PCIe 5, a 25 GB/s network and no fp8"
                table.report("note", [row], "gpu", message, name)
        facts = overrides.setdefault(gpu, {})
        record["gpu"] = gpu
        if clash := next((key for key, value in record.items() if facts.get(key, value) != value), None):
            table.refuse([row], clash, f"disagrees with an earlier row for {gpu}")
        elif facts.get("owned") and "owned" in record:
            table.report("warning", [row], "owned", f"repeats an earlier row for {gpu}, and is not added to it")
        facts.update(record)
        read[row] = record
    doubt_catalog(table, read)
    doubt_parts(table, spellings)
    if table.own:
        names = ", ".join(name.removeprefix(OWN) for name in table.own)
        table.problems.append(Problem("note", f"catalogue columns that are not used: {names}", grid.name))
    return [facts for facts in overrides.values() if len(facts) > 1], raise_errors(table)


def _with_currencies(table: Table, record: dict[str, Any], cells: Mapping[str, Any]) -> None:
    """Each price's own: from its cell, its number format, its header or the row's `currency`."""
    stated = record.pop("currency", None)
    for name in (name for name in PRICES if name in record):
        named = currency_in(cells[name], table.units[name])
        if stated and named not in (None, "USD", currency_in(stated)):
            table.refuse([cells[ROW]], name, f"disagrees with the row's currency, {stated}", cells[name])
        if code := stated or named:
            record[f"{name} currency"] = code


def in_dollars(overrides: Iterable[Mapping[str, Any]], usd_per_unit: Mapping[str, float]) -> list[dict[str, Any]]:
    found = []
    for override in overrides:
        facts = dict(override)
        for name in (name for name in PRICES if name in facts):
            stated = facts.pop(f"{name} currency", "USD")
            try:
                facts[name] = round(facts[name] * rate_of(currency_code(stated), usd_per_unit), 6)
            except CellError as error:
                raise InputError(f"{name} of {facts['gpu']}: the currency {stated!r} {error}") from None
        found.append(facts)
    return found


def parse_setting(name: str, value: object, style: Style | None = None) -> dict[str, Any]:
    """One setting as a field of `Settings`; nothing for a blank."""
    column, text = SETTING_COLUMNS[name], as_text(value)
    values = parse_cell(text, column, style or Style(".", lists=False)) if text else []
    return {name: int(values[0]) if column.kind == "count" else values[0]} if values else {}


def _unit_beside(table: Table, column: Column, cells: Mapping[str, Any], is_named: bool) -> str:
    """Under `unit`, alone in a cell of another column, or over the values. A figure may be an earlier value."""
    if column.kind not in NUMERIC_KINDS:
        return ""
    stated = cells.get("unit") or ""
    others = (text for name in table.own if (text := cells[name]) and not re.search(r"\d", text))
    above = () if is_named else BRACKETS.findall(table.headers["value"])
    for text in filter(None, (stated, *others, *above)):
        if (unit := parse_unit(column, text)) and unit.is_stated:
            if column.kind == "share" and factor(column, unit) != 1 and re.fullmatch(r"\W?0?[.,]\d+", cells["value"]):
                said = f"for {column.name} is taken as a fraction, though {text} is beside it; type the % in the cell"
                table.report("warning", [cells[ROW]], "value", said, cells["value"])
                return ""
            if text != stated and text not in above and factor(column, unit) != 1:
                table.report(
                    "warning", [cells[ROW]], "value", f"for {column.name} takes its unit from {text!r} beside it"
                )
            return text
        is_foreign = parse_unit(replace(column, any_currency=True), text)
        if unit is None and column.measure and (text == stated or is_foreign):
            where = "unit" if text == stated else "value"
            table.report("warning", [cells[ROW]], where, f"is not applied to {column.name}; {takes(column)}", text)
    return ""


def read_settings(grid: Grid) -> tuple[dict[str, Any], list[Problem]]:
    """Names down one column and values in the next, with or without a header; or names across one row."""
    headers = Headers(SETTING_COLUMNS)
    if not has_table(grid, SETTING_TABLE, ("setting",)):
        if known_columns(grid, SETTING_COLUMNS) > 1:
            table = read_table(grid, SETTING_COLUMNS, tuple(SETTING_COLUMNS))
            values = next(iter(table.records()), {})
            found = {
                k: v for name, value in values.items() if name != ROW for k, v in parse_setting(name, value).items()
            }
            table.refuse(table.frame[ROW][1:].to_list(), "", "is a second row of settings")
            for own in table.own:
                table.refuse(table.frame[ROW][:1].to_list(), own, "is not a setting")
            return found, raise_errors(table)
        used = [name for name in grid.cells.columns[1:] if grid.cells[name].str.len_bytes().sum()]
        top = pl.DataFrame(
            {
                ROW: pl.Series([0], dtype=pl.UInt32),
                **{n: [t] for n, t in zip(used, ("setting", "value"), strict=False)},
            }
        )
        grid = Grid(grid.name, pl.concat([top, grid.cells], how="diagonal"), grid.delimiter)
    table = read_table(grid, SETTING_TABLE, ("setting",))
    if "value" not in table.positions:
        raise InputError("needs two columns, setting and value")
    found, typed = {}, {}
    for cells in table.frame.drop_nulls("value").iter_rows(named=True):
        row, label, text = cells[ROW], cells["setting"], cells["value"]
        meant = headers.meaning(label or "")
        name, unit = (meant.name, headers.unit(meant)) if meant else ("", "")
        if unit is None:
            column = SETTING_COLUMNS[name]
            sense = takes(column) if column.kind in NUMERIC_KINDS else column.help
            table.refuse([row], "setting", f"is not in a unit or sense that {name} takes: {sense}", label)
        elif not name:
            near = nearest(label or "", headers.spellings)
            table.refuse([row], "setting", f"is not a setting.{f' Did you mean {near}?' if near else ''}", label or "")
        elif name in found:
            table.refuse([row], "setting", "is given twice", label)
        else:
            if meant and meant.doubt:
                table.report("warning", [row], "setting", meant.doubt, label)
            beside = _unit_beside(table, SETTING_COLUMNS[name], cells, is_named=bool(unit))
            unit = ", ".join(filter(None, dict.fromkeys((unit, beside))))
            try:
                found |= parse_setting(name, text, Style("" if grid.delimiter == ";" else ".", unit, lists=False))
            except CellError as error:
                table.refuse([row], "value", f"for {name} {error}", text)
            if not cells.get("unit"):
                typed[name] = row, f"{label} {unit} {shown(text)}"
    doubt_bare_settings(table, found, typed)
    return found, raise_errors(table)
