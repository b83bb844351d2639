"""What other tools put in a model's name or beside it, such as a format or a size; and a framework's version."""

import re

import polars as pl

from gauge_batch.catalog.models.presets import find_preset
from gauge_batch.schema.column import squash
from gauge_batch.schema.problems import CellError
from gauge_batch.schema.scenario import LOOSE_FORMATS, SCENARIO_COLUMNS
from gauge_batch.schema.source import OWN
from gauge_batch.sheets.cells import parse_cell
from gauge_batch.sheets.grid import ROW, shown
from gauge_batch.sheets.numbers import Style
from gauge_batch.sheets.table import Table

_FORMATS = ("precision", "quantization")
_DECORATED = r"^([^,;|]+?) ?\(([\w -]+)\)$|^([\w.-]+:[\w.-]+?)-((?:q|b?fp?)\d\w*)$"  # the second is an Ollama tag
_VERSION = r"(?i)(?: |==)\(?v?\d+(?:\.\d+)+(?:\.?[a-z]+\d+)?\)?"
_SIZE = r"(?i)^\W?((?:\d+x)?\d+(?:\.\d+)?) ?([bm]?)$"


def _format(text: str) -> str | None:
    try:
        return next(iter(parse_cell(text, SCENARIO_COLUMNS["precision"], Style(lists=False))), None)
    except CellError:
        return None


def with_plain_models(table: Table) -> None:
    if "model" in table.positions:
        _without_formats(table)
        for name in table.positions:
            if name == "model_size" or squash(name.removeprefix(OWN)) in ("size", "sizeb", "variant"):
                _with_sizes(table, name)
    for name in (name for name in _FORMATS if name in table.positions):
        for text in table.frame[name].drop_nulls().unique(maintain_order=True):
            if squash(text) in LOOSE_FORMATS:
                rows = table.frame.filter(pl.col(name) == text)[ROW].to_list()
                table.report("note", rows, name, f"is planned as {_format(text)}", text)


def without_versions(table: Table) -> None:
    if "framework" not in table.positions:
        return
    if (rows := table.frame.filter(pl.col("framework").str.contains(_VERSION))).height:
        said = "is planned as the framework's current release, whatever its version"
        table.report("note", rows[ROW].to_list(), "framework", said, rows["framework"][0])
        table.frame = table.frame.with_columns(pl.col("framework").str.replace_all(_VERSION, ""))


def _without_formats(table: Table) -> None:
    parts = {
        text: (found[1] or found[3], found[2] or found[4])
        for text in table.frame["model"].drop_nulls().unique()
        if (found := re.match(_DECORATED, text[:200], re.IGNORECASE)) and _format(found[2] or found[4])
    }
    if not parts:
        return
    model = pl.col("model")
    formats = model.replace_strict({text: stated for text, (_, stated) in parts.items()}, default=None)
    if "quantization" in table.positions:
        pairs = (
            table.frame.filter(formats.is_not_null()).group_by("model", "quantization", maintain_order=True).agg(ROW)
        )
        for text, stated, rows in pairs.drop_nulls().iter_rows():
            if _format(stated) not in (None, _format(parts[text][1])):
                table.refuse(rows, "quantization", f"disagrees with the {parts[text][1]} in the model's name", stated)
    table.fill("quantization", formats, beside="model")
    plain = model.replace({text: name for text, (name, _) in parts.items()})
    table.frame = table.frame.with_columns(
        pl.when(pl.col(ROW).is_in(list(table.refused_rows))).then(model).otherwise(plain)
    )


def _with_sizes(table: Table, column: str) -> None:
    """`llama3` and `70b` name a preset together."""
    joined = {}
    for model, sizes in table.frame.select("model", column).drop_nulls().unique().head(1000).rows():
        found = [re.match(_SIZE, size.strip()) for size in re.split("[,;] ?", shown(sizes))]
        names = [f"{model}-{size[1]}{size[2] or 'b'}" for size in found if size]
        if all(found) and all(map(find_preset, names)) and not re.search(r"(?i)\d[bm]\b", model):
            joined[f"{model}\0{sizes}"] = ", ".join(names)
    if joined:
        whole = pl.concat_str("model", column, separator="\0").replace_strict(joined, default=None)
        used = [pl.when(whole.is_null()).then(column)] * (column == "model_size")
        table.frame = table.frame.with_columns(*used, model=whole.fill_null(pl.col("model")))
