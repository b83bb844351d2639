"""Model cells name presets or config.json files; with the shape columns they give an architecture."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from gauge_batch.catalog.architecture import Architecture, Spec
from gauge_batch.catalog.config_json import read_config
from gauge_batch.catalog.models import find_preset, with_overrides
from gauge_batch.schema.problems import CellError, InputError, Limits
from gauge_batch.schema.scenario import SHAPE_NAMES
from gauge_batch.sheets.files import read_bytes
from gauge_batch.sheets.grid import ROW
from gauge_batch.sheets.table import Table

MAX_SHAPES = 100_000


class ModelFinder:
    """With no `folder`, the disk is never touched."""

    def __init__(self, folder: Path | None, stored: Mapping[str, Spec]) -> None:
        self._folder = folder
        self._stored = stored  # configs that a written plan carries
        self.specs: dict[str, Spec] = {}
        self.config_specs: dict[str, Spec] = {}

    def __call__(self, text: str) -> str:
        if text in self.specs:
            return text
        if text in self._stored:
            spec = self._stored[text]
        elif text.lower().endswith(".json"):
            spec = self._config(text)
        else:
            try:
                name, spec = find_preset(text)
            except CellError:
                if not self._is_file(f"{text}/config.json"):
                    raise
                spec = self._config(f"{text}/config.json")
            else:
                self.specs[name] = spec
                return name
        self.specs[text] = self.config_specs[text] = spec
        return text

    def _is_file(self, text: str) -> bool:
        try:
            return self._folder is not None and (self._folder / text.replace("\\", "/")).is_file()
        except (OSError, ValueError):
            return False

    def _config(self, text: str) -> Spec:
        if self._folder is None:
            raise CellError("is a path, and files are not read here; name a preset or give the shape columns")
        if not self._is_file(text):
            raise CellError("is not a file; paths are relative to the sheet")
        try:
            return read_config(read_bytes(self._folder / text.replace("\\", "/"), Limits.config_bytes))
        except InputError as error:
            raise CellError(str(error)) from None


def with_shapes(table: Table, frame: pl.DataFrame, finder: ModelFinder) -> tuple[pl.DataFrame, list[Architecture]]:
    """Adds `shape`, an index into the architectures, and `shape_notes`. Rows with no valid shape go."""
    given = [name for name in SHAPE_NAMES if name in table.positions]
    distinct = frame.group_by(given, maintain_order=True).agg(ROW)
    if distinct.height > MAX_SHAPES:
        raise InputError(f"has more than the limit of {MAX_SHAPES:,} distinct model shapes")
    models: list[Architecture] = []
    indices: list[int | None] = []
    notes: list[str | None] = []
    errors: dict[tuple[str, str, str], list[int]] = {}
    for number, row in enumerate(distinct.drop(ROW).iter_rows(named=True)):
        try:
            model, taken = with_overrides(finder.specs.get(row.get("model") or ""), row)
        except CellError as error:
            filled = [name for name in given if row[name] is not None]
            column = error.column if error.column in filled or error.column == "model" or not filled else filled[-1]
            value = "" if row.get(column) is None else str(row[column])
            errors.setdefault((column, str(error), value), []).extend(distinct[ROW][number])
            indices.append(None)
            notes.append(None)
        else:
            indices.append(len(models))
            notes.append("; ".join(taken) or None)
            models.append(model)
    for (column, message, value), rows in errors.items():
        table.report("error", rows, column, message, value)
    shapes = distinct.select(
        *given, shape=pl.Series(indices, dtype=pl.UInt32), shape_notes=pl.Series(notes, dtype=pl.String)
    )
    found = frame.lazy().select(given).join(shapes.lazy(), on=given, nulls_equal=True, maintain_order="left")
    frame = frame.hstack(found.select("shape", "shape_notes").collect()).with_columns(
        pl.col("model").fill_null("custom")
    )
    return frame.drop_nulls("shape") if errors else frame, models
