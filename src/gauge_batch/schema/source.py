"""The input as it was understood, which a plan carries so that its workbook can be planned again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from gauge_batch.schema.problems import Problem
from gauge_batch.schema.settings import Settings

OWN = "own:"  # leads the name of a column that is the user's, so that none can clash with ours
FORMAT_VERSION = 3
PROBLEMS_SHEET = "Problems"
# Sheets of a written plan that are read back.
ABOUT_SHEET = "Assumptions"
INPUTS_SHEET = "Inputs"
MODELS_SHEET = "Models"
SCENARIOS_SHEET = "Scenarios"
MEASURED_SHEET = "Measured"
OFFERS_SHEET = "Offers"
FLEET_SHEET = "Fleet"
PICKS_SHEET = "Picks"
UNDERSTOOD_SHEET = "As understood"
LIST_PRICE_LABEL = "Published offer"
OFFERED_BASIS = "your lowest offer"
CONCLUSION_LABEL = "Conclusion"
FORMAT_LABEL = "gauge-batch plan format"


def letter(position: int) -> str:
    before, last = divmod(position, 26)
    return (letter(before - 1) if before else "") + chr(ord("A") + last)


@dataclass(frozen=True)
class Places:
    """Where the cells are in the user's sheet, which may hold several tables, or a scenario in each column."""

    tables: Sequence[tuple[int, Mapping[str, int]]] = ()  # each one's header row, and its columns' positions
    turned: bool = False

    def at(self, position: int | None, row: int) -> str:
        if self.turned:
            return f"column {letter(row - 1)}" if position is None else f"{letter(row - 1)}{position + 1}"
        return f"row {row}" if position is None else f"{letter(position)}{row}"

    def cell(self, name: str, row: int) -> str:
        above = [positions for first, positions in self.tables if first <= row]
        return self.at(above[-1].get(name) if above else None, row)

    def line(self, position: int) -> str:
        return f"row {position + 1}" if self.turned else letter(position)


class SheetColumn(NamedTuple):
    letter: str
    header: str
    unit: str  # that its header gives to bare numbers


@dataclass(frozen=True)
class Source:
    name: str
    sheet: str
    rows: pl.LazyFrame  # `job` and `row`, then each column of the sheet as text, in its standard spelling
    columns: Mapping[str, SheetColumn]  # by standard name
    config_specs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    gpu_overrides: tuple[Mapping[str, Any], ...] = ()
    settings: Settings = field(default_factory=Settings)
    problems: tuple[Problem, ...] = ()
    places: Places = field(default_factory=Places)
    offer_rows: pl.DataFrame | None = None  # the user's sheet of offers in standard spellings, refused rows too
    list_prices: Mapping[str, float] = field(default_factory=dict)  # published offers that the user has repriced

    @property
    def own_columns(self) -> list[str]:
        return [name.removeprefix(OWN) for name in self.columns if name.startswith(OWN)]

    @property
    def warnings(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "warning"]

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]
