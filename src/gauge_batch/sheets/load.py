"""Everything that one call reads: the scenarios, and the facts and settings that go with them."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from gauge_batch.catalog.gpus import PRICE_COLUMNS, catalogue, changed_prices, find_gpu, gpu_spellings
from gauge_batch.catalog.inputs import Inputs
from gauge_batch.catalog.models.architecture import Spec
from gauge_batch.catalog.offers import chosen_offers, edited_prices, lowest_prices
from gauge_batch.schema.column import Column
from gauge_batch.schema.offers import OFFER_COLUMNS
from gauge_batch.schema.problems import CellError, InputError, Limits, Problem, readable
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.schema.settings import SETTING_COLUMNS, Settings
from gauge_batch.schema.source import MEASURED_SHEET, OFFERS_SHEET, OWN, SheetColumn, Source
from gauge_batch.schema.tables import CATALOG_COLUMNS
from gauge_batch.sheets import skypilot, tabs
from gauge_batch.sheets.facts import SETTING_TABLE, in_dollars, read_catalog, read_settings
from gauge_batch.sheets.files import naming, open_content, read_bytes
from gauge_batch.sheets.grid import Grid, from_frame
from gauge_batch.sheets.layout import known_columns
from gauge_batch.sheets.measured import convert_values, measured_runs
from gauge_batch.sheets.model_cells import ModelFinder
from gauge_batch.sheets.offers import holds_offers, read_offers
from gauge_batch.sheets.plausible.settings import doubt_settings
from gauge_batch.sheets.reading import read_table
from gauge_batch.sheets.results import read_results
from gauge_batch.sheets.scenarios import KEYS, finders_of, read_scenarios
from gauge_batch.sheets.settings import settled, with_known_gpus
from gauge_batch.sheets.tabs import RUN_COLUMNS, RUN_KEYS

if TYPE_CHECKING:
    from gauge_batch.sheets.excel_file import Workbook


OWN_NOTE = "columns of your own, carried to the workbook"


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
    own_headers: list[str]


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
            recalled = recall(opened)
            grid = replace(
                tabs.scenario_tab(opened, sheet, columns), own_headers=recalled.own_headers if recalled else ()
            )
            used = _workbook_facts(opened, grid.name, facts, recalled, measured)
            facts.notes += tabs.passed_over(opened, grid.name, used, was_named=sheet is not None or measured)
    _side_file(catalog, "GPUs", CATALOG_COLUMNS, facts.add_catalog, limits)
    _side_file(settings_file, "Settings", SETTING_TABLE | SETTING_COLUMNS, facts.add_settings, limits)
    _side_file(offers, OFFERS_SHEET, OFFER_COLUMNS, facts.add_offers, limits)
    chosen = settled(facts.settings, settings or {})
    facts.notes += [Problem("warning", doubt) for doubt in doubt_settings(chosen)]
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
        columns, keys = (RUN_COLUMNS, RUN_KEYS) if measured else (SCENARIO_COLUMNS, KEYS)
        table = read_table(grid, columns, keys, finders_of(finder, spellings), turn=True)
        had_rows = table.frame.height > 0
        convert_values(table)
        read_results(table, folder, spellings)
        scenarios = read_scenarios(table, finder, spellings, limits, may_be_empty=had_rows)
        frame = measured_runs(table, scenarios.frame) if measured else scenarios.frame
    if table.own and not measured:
        own = ", ".join(column.removeprefix(OWN) for column in table.own)
        facts.notes.append(Problem("note", f"{OWN_NOTE}: {own}", grid.name))
    read = {
        name: SheetColumn(table.places.line(n), table.headers[name], table.units.get(name, ""))
        for name, n in table.positions.items()
    }
    problems = tuple(sorted(table.problems, key=_in_sheet_order))
    source = Source(
        name, grid.name, scenarios.rows, read, finder.config_specs, tuple(facts.overrides), settings, problems,
        table.places,
    )  # fmt: skip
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
    lowest = lowest_prices(offers.filter(origin="yours"))
    gpus = catalogue([*facts.overrides, *lowest])
    stated = {(row["gpu"], name): row[name] for row in facts.overrides for name in PRICE_COLUMNS if name in row}
    for row, name in product(lowest, PRICE_COLUMNS):
        if row[name] and stated.get((row["gpu"], name), row[name]) != row[name]:
            said = f"your {name} for {row['gpu']} gives way to your lowest offer, ${row[name]:,.2f}; change that offer"
            facts.notes.append(Problem("warning", said))
    source = replace(inputs.source, offer_rows=own.rows, problems=(*source.problems, *own.problems))
    return replace(inputs, gpus=gpus, source=source)


def _in_sheet_order(problem: Problem) -> tuple[str, int, str]:
    return problem.severity, int(re.sub(r"\D", "", problem.cell) or 0), problem.cell


def _name_and_folder(given: Input) -> tuple[str, Path | None]:
    if isinstance(given, Upload):
        return given.name, None
    if isinstance(given, Grid):
        return "request", None
    if isinstance(given, pl.DataFrame | pl.LazyFrame):
        return "scenarios", Path()
    return readable(Path(given).name), Path(given).parent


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


def _workbook_facts(
    book: "Workbook", scenario_sheet: str, facts: _Facts, recalled: Recalled | None, measured: bool
) -> list[str]:
    """Returns the tabs that it looked at. One may have our name for something else, so it must have the columns too."""
    prices: list[dict[str, Any]] = []
    if recalled:
        facts.settings, prices = recalled.settings, changed_prices(recalled.prices)
        facts.specs, facts.list_prices = recalled.shapes, recalled.list_prices
    kinds = [
        ("GPUs", tabs.holds_catalog, facts.add_catalog, "column named gpu"),
        ("Settings", tabs.holds_settings, facts.add_settings, "setting of ours"),
        (
            MEASURED_SHEET,
            tabs.holds_runs,
            facts.add_runs,
            "row with a metric of ours and its value, or with a result file",
        ),
        (OFFERS_SHEET, holds_offers, facts.add_offers, "columns gpu and price with figures"),
    ]
    used = []
    for name, holds, add, needs in kinds[: 2 if measured else None]:
        if (found := book.find(name)) and found != scenario_sheet and (grid := book.grid(found)).cells.height:
            with naming(f"sheet {found}"):
                if holds(grid):
                    used.append(found)
                    add(grid)
                else:
                    facts.notes.append(Problem("note", f"has no {needs}, and is not read", found))
    if prices:
        facts.overrides[:0] = _under_todays_ids(prices, facts.overrides)
    return used


def _under_todays_ids(prices: list[dict[str, Any]], overrides: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A GPU that was the user's own when a plan was written may have joined the catalogue since."""
    spellings, found = gpu_spellings(catalogue(overrides)), []
    for row in prices:
        try:
            found.append(row | {"gpu": find_gpu(row["gpu"], spellings, loosely=False)})
        except CellError:
            said = f"prices {row['gpu']!r}, which is not a GPU's id; add a new GPU on a sheet named GPUs"
            raise InputError(said) from None
    return found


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
