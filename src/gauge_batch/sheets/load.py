"""Everything that one call reads: the scenarios, and the facts and settings that go with them."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from gauge_batch.catalog.gpus import catalogue, changed_prices, gpu_spellings
from gauge_batch.catalog.inputs import Inputs
from gauge_batch.catalog.models.architecture import Spec
from gauge_batch.catalog.offers import chosen_offers, edited_prices, lowest_prices
from gauge_batch.schema.column import Column
from gauge_batch.schema.offers import OFFER_COLUMNS
from gauge_batch.schema.problems import InputError, Limits, Problem
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.schema.settings import SETTING_COLUMNS, Settings
from gauge_batch.schema.source import MEASURED_SHEET, OFFERS_SHEET, OWN, SCENARIOS_SHEET, SheetColumn, Source
from gauge_batch.schema.tables import CATALOG_COLUMNS, MEASURED_COLUMNS
from gauge_batch.sheets import skypilot
from gauge_batch.sheets.facts import SETTING_TABLE, in_dollars, read_catalog, read_settings
from gauge_batch.sheets.files import naming, open_content, read_bytes
from gauge_batch.sheets.grid import Grid, from_frame, letter
from gauge_batch.sheets.measured import measured_runs
from gauge_batch.sheets.model_cells import ModelFinder
from gauge_batch.sheets.offers import holds_offers, read_offers
from gauge_batch.sheets.results import read_results
from gauge_batch.sheets.scenarios import KEYS, read_scenarios
from gauge_batch.sheets.settings import settled, with_known_gpus
from gauge_batch.sheets.table import has_table, known_columns, read_table

if TYPE_CHECKING:
    from gauge_batch.sheets.excel_file import Workbook

RUN_COLUMNS = SCENARIO_COLUMNS | MEASURED_COLUMNS
RUN_KEYS = (*KEYS, "result")


class Upload(NamedTuple):
    """A file's content from someone else. Nothing in it can name a path."""

    name: str
    content: bytes


Input = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | Upload | Grid


class Recalled(NamedTuple):
    """What a written plan holds beside its scenarios."""

    settings: dict[str, Any]
    prices: list[dict[str, Any]]
    list_prices: dict[str, float]
    shapes: dict[str, Spec]  # by the model's cell


Recall = Callable[["Workbook"], Recalled | None]


@dataclass
class _Facts:
    overrides: list[dict[str, Any]] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    specs: dict[str, Spec] = field(default_factory=dict)
    notes: list[Problem] = field(default_factory=list)
    list_prices: dict[str, float] = field(default_factory=dict)
    runs: Grid | None = None
    offers: Grid | None = None

    def add_offers(self, grid: Grid) -> None:
        if self.offers:
            self.notes.append(Problem("note", "is passed over for the offers given beside it", self.offers.name))
        self.offers = grid

    def add_runs(self, grid: Grid) -> None:
        self.runs = grid

    def add_catalog(self, grid: Grid) -> None:
        overrides, notes = read_catalog(grid, self.overrides)
        self.overrides += overrides
        self.notes += notes

    def add_settings(self, grid: Grid) -> None:
        settings, notes = read_settings(grid)
        self.settings |= settings
        self.notes += notes


def load_inputs(
    given: Input,
    *,
    sheet: str | None = None,
    catalog: Input | None = None,
    settings_file: Input | None = None,
    settings: Mapping[str, object] | None = None,
    limits: Limits = Limits(),  # noqa: B008 (frozen)
    measured: bool = False,
    runs: Input | None = None,
    offers: Input | None = None,
    recall: Recall = lambda book: None,
) -> Inputs:
    """Later sources win: the workbook's own sheets, then the files, then `settings`.

    With `measured`, each scenario is a measured run. `runs` are measured runs that go with the scenarios.
    """
    columns = RUN_COLUMNS if measured else SCENARIO_COLUMNS
    name, folder = _name_and_folder(given)
    facts = _Facts()
    with naming(name):
        opened = open_input(given, columns, limits)
        if isinstance(opened, Grid):
            if sheet is not None:
                raise InputError("has no sheets to choose from")
            grid = opened
        else:
            grid = _choose(opened, sheet, columns, facts.notes)
            _workbook_facts(opened, grid.name, facts, recall(opened))
            if not measured:
                _runs_sheet(opened, grid.name, facts)
                _offers_sheet(opened, grid.name, facts)
    _side_file(catalog, "GPUs", CATALOG_COLUMNS, facts.add_catalog, limits)
    _side_file(settings_file, "Settings", SETTING_TABLE | SETTING_COLUMNS, facts.add_settings, limits)
    _side_file(offers, OFFERS_SHEET, OFFER_COLUMNS, facts.add_offers, limits)
    chosen = settled(facts.settings, settings or {})
    facts.overrides = in_dollars(facts.overrides, chosen.usd_per_unit)
    gpus = catalogue(facts.overrides)
    chosen = with_known_gpus(chosen, gpus)
    inputs = _read(name, folder, grid, facts, gpus, chosen, limits, measured)
    inputs = _with_offers(inputs, facts, given if offers is None else offers)
    if runs is not None:
        if facts.runs:
            facts.notes.append(
                Problem("note", "is passed over for the runs that were given beside it", facts.runs.name)
            )
        name, folder = _name_and_folder(runs)
        if name.lower().endswith((".json", ".jsonl")):
            raise InputError(f"{name}: a benchmark's file goes in the result column of a sheet, beside its gpu")
        name = "measured" if isinstance(runs, pl.DataFrame | pl.LazyFrame) else name
        _side_file(runs, MEASURED_SHEET, RUN_COLUMNS, facts.add_runs, limits)
    problems, specs, ran = [*inputs.source.problems, *facts.notes], inputs.source.config_specs, None
    if facts.runs:
        ran = _read(name, folder, replace(facts.runs, name=facts.runs.name or name), facts, gpus, chosen, limits, True)
        problems[len(inputs.source.problems) : 0] = ran.source.problems
        specs = {**ran.source.config_specs, **specs}
    return replace(inputs, source=replace(inputs.source, problems=tuple(problems), config_specs=specs), runs=ran)


def _read(
    name: str, folder: Path | None, grid: Grid, facts: _Facts, gpus: pl.DataFrame, settings: Settings, limits: Limits,
    measured: bool,
) -> Inputs:  # fmt: skip
    finder, spellings = ModelFinder(folder, facts.specs), gpu_spellings(gpus)
    with naming(name):
        table = read_table(grid, *((RUN_COLUMNS, RUN_KEYS) if measured else (SCENARIO_COLUMNS, KEYS)))
        had_rows = table.frame.height > 0
        read_results(table, folder, spellings)
        scenarios = read_scenarios(table, finder, spellings, limits, may_be_empty=had_rows)
        frame = measured_runs(table, scenarios.frame) if measured else scenarios.frame
    if table.own and not measured:
        own = ", ".join(column.removeprefix(OWN) for column in table.own)
        facts.notes.append(Problem("note", f"columns of your own, carried to the workbook: {own}", grid.name))
    read = {
        name: SheetColumn(letter(n), table.headers[name], table.units.get(name, ""))
        for name, n in table.positions.items()
    }
    problems = tuple(sorted(table.problems, key=_in_sheet_order))
    source = Source(
        name, grid.name, scenarios.rows, read, finder.config_specs, tuple(facts.overrides), settings, problems
    )
    return Inputs(frame, scenarios.models, gpus, source)


def _with_offers(inputs: Inputs, facts: _Facts, given: Input) -> Inputs:
    source, own = inputs.source, None
    if facts.offers:
        name, folder = _name_and_folder(given)
        name = "offers" if isinstance(given, pl.DataFrame | pl.LazyFrame) else name
        provider = skypilot.provider_of(name, folder)
        with naming(name):
            grid = replace(facts.offers, name=facts.offers.name or name)
            own = read_offers(grid, provider, inputs.gpus, source.settings)
    prices = edited_prices(facts.list_prices, inputs.gpus) if facts.list_prices else {}
    offers = chosen_offers(own and own.offers, inputs.gpus, source.settings, prices)
    inputs = replace(inputs, offers=offers, source=replace(source, list_prices=prices))
    if not own:
        return inputs
    gpus = catalogue([*facts.overrides, *lowest_prices(offers.filter(origin="yours"))])
    source = replace(inputs.source, offer_rows=own.rows, problems=(*source.problems, *own.problems))
    return replace(inputs, gpus=gpus, source=source)


def _offers_sheet(book: "Workbook", scenario_sheet: str, facts: _Facts) -> None:
    if (found := book.find(OFFERS_SHEET)) and found != scenario_sheet and (grid := book.grid(found)).cells.height:
        if holds_offers(grid):
            facts.add_offers(grid)
        else:
            facts.notes.append(Problem("note", "has no columns gpu and price, and is not read", found))


def _runs_sheet(book: "Workbook", scenario_sheet: str, facts: _Facts) -> None:
    """A stored workbook may have a sheet of that name for something else, so it must have the columns too."""
    if (found := book.find(MEASURED_SHEET)) and found != scenario_sheet:
        if _holds_runs(grid := book.grid(found)):
            facts.add_runs(grid)
        else:
            facts.notes.append(Problem("note", "has no rows with metric and value, or result, and is not read", found))


def _holds_runs(grid: Grid) -> bool:
    try:
        table = read_table(grid, RUN_COLUMNS, RUN_KEYS)
    except InputError:
        return has_table(grid, RUN_COLUMNS, ("metric", "result")) and has_table(grid, RUN_COLUMNS, KEYS)
    return table.frame.height > 0 and ("result" in table.positions or {"metric", "value"} <= set(table.positions))


def _in_sheet_order(problem: Problem) -> tuple[str, int, str]:
    return problem.severity, int(re.sub(r"\D", "", problem.cell) or 0), problem.cell


def _name_and_folder(given: Input) -> tuple[str, Path | None]:
    if isinstance(given, Upload):
        return given.name, None
    if isinstance(given, Grid):
        return "request", None
    if isinstance(given, pl.DataFrame | pl.LazyFrame):
        return "scenarios", Path()
    return Path(given).name, Path(given).parent


def open_input(given: Input, columns: Mapping[str, Column], limits: Limits) -> "Grid | Workbook":
    if isinstance(given, Grid):
        return given
    if isinstance(given, pl.DataFrame | pl.LazyFrame):
        return from_frame(given.lazy().collect(), limits)
    name, content = (
        given if isinstance(given, Upload) else (Path(given).name, read_bytes(Path(given), limits.file_bytes))
    )
    return open_content(content, name, columns, limits)


def load_catalog(catalog: Input | None) -> pl.DataFrame:
    facts = _Facts()
    _side_file(catalog, "GPUs", CATALOG_COLUMNS, facts.add_catalog, Limits())
    return catalogue(facts.overrides)


def _choose(book: "Workbook", sheet: str | None, columns: Mapping[str, Column], notes: list[Problem]) -> Grid:
    if sheet is not None:
        if found := book.find(sheet):
            return book.grid(found)
        raise InputError(f"has no sheet {sheet!r}; it has {', '.join(book.names)}")
    runs = book.find(MEASURED_SHEET)
    runs = runs if runs and _holds_runs(book.grid(runs)) else None
    if runs and "metric" in columns:
        return book.grid(runs)
    if (usual := book.find(SCENARIOS_SHEET)) and has_table(grid := book.grid(usual), columns, KEYS):
        return grid
    grids = [grid for grid in map(book.grid, book.names) if has_table(grid, columns, KEYS)]
    grids = [grid for grid in grids if grid.name != runs] or grids
    if not grids:
        raise InputError(f"has no sheet with a column named {' or '.join(KEYS)}")
    grids.sort(key=lambda grid: -known_columns(grid, columns))
    if len(grids) > 1:
        others = ", ".join(grid.name for grid in grids[1:])
        notes.append(Problem("note", f"is the sheet that was read; --sheet chooses another ({others})", grids[0].name))
    return grids[0]


def _workbook_facts(book: "Workbook", scenario_sheet: str, facts: _Facts, recalled: Recalled | None) -> None:
    prices: list[dict[str, Any]] = []
    if recalled:
        facts.settings, prices = recalled.settings, changed_prices(recalled.prices)
        facts.specs, facts.list_prices = recalled.shapes, recalled.list_prices
    for name, add in (("GPUs", facts.add_catalog), ("Settings", facts.add_settings)):
        if (found := book.find(name)) and found != scenario_sheet and (grid := book.grid(found)).cells.height:
            with naming(f"sheet {found}"):
                add(grid)
    known = set(catalogue(facts.overrides)["gpu"])
    if lost := [row["gpu"] for row in prices if row["gpu"] not in known]:
        raise InputError(f"prices {lost[0]!r}, which is not a GPU's id; add a new GPU on a sheet named GPUs")
    facts.overrides[:0] = prices


def _side_file(
    given: Input | None,
    sheet: str,
    columns: Mapping[str, Column],
    add: Callable[[Grid], None],
    limits: Limits,
) -> None:
    if given is not None:
        with naming(_name_and_folder(given)[0]):
            opened = open_input(given, columns, limits)
            if not isinstance(opened, Grid):
                named = opened.find(sheet)
                grids = map(opened.grid, [named] if named else opened.names)
                opened = max(grids, key=lambda grid: known_columns(grid, columns))
            add(opened)
