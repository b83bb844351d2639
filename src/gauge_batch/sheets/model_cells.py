"""Model cells name presets, files or models on the Hub; with the shape columns they give an architecture."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from gauge_batch.catalog.models.architecture import Architecture, Spec
from gauge_batch.catalog.models.config_json import QUANTISATION_FILE, read_config
from gauge_batch.catalog.models.hub import REPO_ID, Hub, Unavailable
from gauge_batch.catalog.models.overrides import with_overrides
from gauge_batch.catalog.models.presets import find_preset, suggestion
from gauge_batch.schema.column import squash
from gauge_batch.schema.problems import CellError, InputError, Limits
from gauge_batch.schema.scenario import ADDED_HEAD, OWN_HEAD, SHAPE_NAMES
from gauge_batch.sheets.cells import spelt
from gauge_batch.sheets.files import read_bytes
from gauge_batch.sheets.grid import ROW
from gauge_batch.sheets.table import Table

MAX_SHAPES = 100_000
_HEADS = {"mtp": OWN_HEAD, "nextn": OWN_HEAD, "eagle": ADDED_HEAD, "eagle3": ADDED_HEAD}


class ModelFinder:
    """With no `folder`, neither the disk nor the network is touched."""

    def __init__(self, folder: Path | None, stored: Mapping[str, Spec]) -> None:
        self._folder, self._hub = folder, Hub()
        self._stored = stored  # configs that a written plan carries
        self.specs: dict[str, Spec] = {}
        self.config_specs: dict[str, Spec] = {}

    def __call__(self, text: str) -> str:
        if text in self.specs:
            return text
        if text in self._stored:
            return self._kept(text, self._stored[text])
        if text.lower().endswith(".json"):
            return self._kept(text, self._config(text))
        preset = find_preset(text)
        if preset and not preset.inferred:
            self.specs[preset.name] = preset.spec
            return preset.name
        if self._path(f"{text}/config.json"):
            return self._kept(text, self._config(f"{text}/config.json"))
        try:
            return self._kept(text, self._fetched(text))
        except Unavailable as why:
            if preset:
                return self._kept(preset.name, preset.spec)
            near = suggestion(text)
            raise CellError(
                f"is not a preset{f', and {why}' * bool(str(why))}.{f' Did you mean {near}?' if near else ''} Run "
                "`gauge-batch models` for the list, or give the path of a config.json, or the shape columns"
            ) from None

    def draft(self, text: str) -> str:
        return _HEADS.get(squash(text)) or self(text)

    def _kept(self, name: str, spec: Spec) -> str:
        self.specs[name] = self.config_specs[name] = spec
        return name

    def _path(self, text: str) -> Path | None:
        try:
            path = self._folder and self._folder / text.replace("\\", "/")
            return path if path and path.is_file() else None
        except (OSError, ValueError):
            return None

    def _config(self, text: str) -> Spec:
        if self._folder is None:
            raise CellError("is a path, and files are not read here; name a preset or give the shape columns")
        if not (path := self._path(text)):
            raise CellError("is not a file; paths are relative to the sheet")
        start = text.removesuffix("config.json") if text.endswith("config.json") else text[: -len("json")]
        return _read(path, self._path(start + QUANTISATION_FILE))

    def _fetched(self, text: str) -> Spec:
        if not REPO_ID.fullmatch(text):
            raise Unavailable(
                "only a whole id, publisher/name, is looked up on the Hugging Face Hub" * bool(self._folder)
            )
        if self._folder is None:
            raise Unavailable("this server fetches nothing from the Hugging Face Hub")
        return _read(*self._hub.files(text))


def _read(config: Path, beside: Path | None) -> Spec:
    try:
        return read_config(*(read_bytes(path, Limits.config_bytes) for path in (config, beside) if path))
    except InputError as error:
        raise CellError(str(error)) from None


def with_shapes(table: Table, frame: pl.DataFrame, finder: ModelFinder) -> tuple[pl.DataFrame, list[Architecture]]:
    """Adds `shape` and `draft_shape`, which index the architectures, and `shape_notes`. Rows with no valid shape go."""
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
            value = "" if row.get(column) is None else spelt(row[column]).removesuffix(".0")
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
    drafts = [name for name in frame["draft_model"].unique(maintain_order=True) if name in finder.specs]
    numbered = {name: len(models) + n for n, name in enumerate(drafts)}
    models += [with_overrides(finder.specs[name], {"model": name})[0] for name in drafts]
    frame = frame.with_columns(
        draft_shape=pl.col("draft_model").replace_strict(numbered, default=None, return_dtype=pl.UInt32)
    )
    return frame.drop_nulls("shape") if errors else frame, models
