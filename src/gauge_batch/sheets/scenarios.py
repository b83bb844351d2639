"""A table of text becomes typed scenarios: lists expand, and what makes no sense is refused by cell."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from gauge_batch.catalog.models.architecture import Architecture
from gauge_batch.schema.frames import SCENARIOS, cell_type
from gauge_batch.schema.problems import InputError, Limits
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.schema.source import OWN
from gauge_batch.sheets.borrowed import with_plain_models, without_versions
from gauge_batch.sheets.cells import gpu_with_count, spelt
from gauge_batch.sheets.gpu_parts import doubt_parts
from gauge_batch.sheets.grid import ROW, UNIT, shown_text
from gauge_batch.sheets.model_cells import ModelFinder, with_shapes
from gauge_batch.sheets.plausible.scenarios import doubt_scenarios
from gauge_batch.sheets.sense import sensible
from gauge_batch.sheets.table import Table

KEYS = ("model", "hidden_size", "model_size")


@dataclass(frozen=True)
class Scenarios:
    frame: pl.DataFrame  # every scenario column, null where the sheet left it blank
    models: list[Architecture]
    rows: pl.LazyFrame  # the sheet's rows before expansion, in standard spellings


def finders_of(finder: ModelFinder, gpus: Mapping[str, str]) -> dict[str, Callable[[str], str]]:
    return {"model": finder, "draft_model": finder.draft, "gpu": partial(gpu_with_count, spellings=gpus)}


def read_scenarios(
    table: Table, finder: ModelFinder, gpus: Mapping[str, str], limits: Limits, may_be_empty: bool
) -> Scenarios:
    finders = finders_of(finder, gpus)
    with_plain_models(table)
    without_versions(table)
    doubt_parts(table, gpus)
    if table.frame.is_empty() and not may_be_empty:
        raise InputError("has a header but no scenarios")
    typed: dict[str, pl.Expr] = {}
    standard: dict[str, pl.Expr] = {}
    parsed = [name for name in table.positions if name in table.columns and table.columns[name].kind != "label"]
    distinct = table.frame.select(pl.col(parsed).unique().implode())
    for name in table.positions:
        if name not in parsed:
            long = table.frame.filter(pl.col(name).str.len_chars() > limits.cell_characters)[ROW]
            table.refuse(long.to_list(), name, f"is longer than the limit of {limits.cell_characters:,} characters")
            standard[name] = shown_text(pl.col(name))
            if not name.startswith(OWN):  # a label is its value, whatever its number format adds
                typed[name] = standard[name] = shown_text(pl.col(name).str.split_exact(UNIT, 0).struct[0])
        else:
            typed[name], standard[name] = _column(table, name, distinct[name][0], finders.get(name, str))
    if table.spilt_rows:  # or they would pass, cut short, when the written workbook is planned
        key = next(name for name in KEYS if name in standard)
        spilt = pl.col(ROW).is_in(list(table.spilt_rows))
        standard[key] = (
            pl.when(spilt).then(standard[key].fill_null("") + " (row was too long)").otherwise(standard[key])
        )
    rows = table.frame.lazy().with_row_index("job", offset=1)
    frame = rows.select("job", ROW, **typed).collect()
    if table.refused_rows:
        frame = frame.filter(~pl.col(ROW).is_in(list(table.refused_rows)))
    frame = _expanded(table, _with_ids(table, frame), limits)
    blank = [pl.lit(None, cell_type(c)).alias(name) for name, c in table.columns.items() if name not in frame]
    frame = sensible(table, frame.with_columns(blank))
    frame, models = with_shapes(table, frame, finder)
    more = [name for name in table.columns if name not in SCENARIO_COLUMNS]
    if not more:  # a measured run may be of any length
        doubt_scenarios(table, frame)
    return Scenarios(
        SCENARIOS.of(frame.with_row_index("scenario"), keep=more), models, rows.select("job", ROW, **standard)
    )


def _column(table: Table, name: str, distinct: pl.Series, find: Callable[[str], str]) -> tuple[pl.Expr, pl.Expr]:
    """The column's typed values, as lists if any cell holds several, and its standard spelling."""
    column, text, dtype = table.columns[name], pl.col(name), cell_type(table.columns[name])
    texts = distinct.to_frame(name)
    plain = pl.lit(None, dtype)
    if column.kind == "count" and not table.units[name]:  # plain digits never reach Python
        number = text.cast(pl.Int64, strict=False)
        plain = pl.when(number.is_between(column.low, column.high)).then(number)
        texts = texts.filter(plain.is_null())
    parsed = table.spellings(name, texts[name], lists=name in SCENARIO_COLUMNS, find=find)
    # What is refused keeps its unit, or it might pass when the written workbook is planned.
    as_typed = text + f" {table.units[name]}" if table.units[name] else text
    if not parsed:
        return plain, as_typed
    spellings = pl.Series([", ".join(map(spelt, values)) or None for values in parsed.values()], dtype=pl.String)
    standard = text.replace_strict(list(parsed), spellings, default=as_typed)
    cast: Callable[[Any], Any] = int if column.kind == "count" else lambda value: value
    if all(len(values) < 2 for values in parsed.values()):
        singles = pl.Series([cast(values[0]) if values else None for values in parsed.values()], dtype=dtype)
        return text.replace_strict(list(parsed), singles, default=plain, return_dtype=dtype), standard
    lists = pl.Series([[cast(v) for v in values] or [None] for values in parsed.values()], dtype=pl.List(dtype))
    index = text.replace_strict(list(parsed), list(range(len(parsed))), default=None, return_dtype=pl.UInt32)
    return pl.coalesce(pl.lit(lists).gather(index), pl.concat_list(pl.when(text.is_not_null()).then(plain))), standard


def _with_ids(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    number = pl.col("job").cast(pl.String)
    if "id" not in frame:
        return frame.with_columns(id=number)
    if frame["id"].has_nulls():
        frame = frame.with_columns(pl.col("id").fill_null(number))
    if frame["id"].hash().n_unique() == frame.height:  # several times quicker than comparing the texts
        return frame
    repeated = ~pl.col("id").is_first_distinct()
    if (again := frame.filter(repeated)).is_empty():
        return frame
    message = "is repeated; each repeat gets a number, such as (2)"
    table.report("note", again[ROW].to_list(), "id", message, again["id"][0])
    while frame["id"].n_unique() < frame.height:
        numbered = pl.format("{} ({})", "id", pl.int_range(1, pl.len() + 1).over("id"))
        frame = frame.with_columns(id=pl.when(repeated).then(numbered).otherwise("id"))
    return frame


def _expanded(table: Table, frame: pl.DataFrame, limits: Limits) -> pl.DataFrame:
    lists = [name for name in table.columns if isinstance(frame.schema.get(name), pl.List)]
    size = pl.lit(1.0)
    for name in lists:
        size = size * pl.col(name).list.len()
    limit = f"more than the limit of {limits.scenarios:,} scenario{'s' * (limits.scenarios > 1)}"
    if lists:
        for row in frame.filter(size > limits.scenarios).iter_rows(named=True):
            longest = max(lists, key=lambda name: len(row[name]))
            table.report("error", [row[ROW]], longest, f"with the row's other lists, expands to {limit}")
        frame = frame.filter(size <= limits.scenarios)
    if (frame.select(size.sum()).item() if lists else frame.height) > limits.scenarios:
        raise InputError(f"expands to {limit}; split it")
    frame = frame.with_columns(pl.col(name).list.len().gt(1).alias(f"{name} swept") for name in lists)
    for name in lists:
        frame = frame.explode(name, empty_as_null=True)
    values = [
        pl.when(f"{name} swept").then(f"{name}=" + pl.col(name).cast(pl.String).str.strip_suffix(".0"))
        for name in lists
    ]
    variant = (
        pl.concat_str(values, separator=", ", ignore_nulls=True).replace("", None) if lists else pl.lit(None, pl.String)
    )
    return frame.with_columns(variant=variant).drop(f"{name} swept" for name in lists)
