"""The Python API: a path or a frame in, frames out."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from gauge_batch import jobs
from gauge_batch.planner.planning import Planned
from gauge_batch.schema.outputs import ORDER_COLUMNS, rounded
from gauge_batch.schema.problems import InputError, Problem, RowsRefused
from gauge_batch.sheets.load import Loaded, load

Table = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame


class Plan:
    """What `plan` returns."""

    def __init__(self, planned: Planned, inputs: Sequence[Path]) -> None:
        self._planned, self._inputs = planned, inputs

    @property
    def options(self) -> pl.DataFrame:
        """The ranked options, as `gauge-batch plan --format csv` prints them."""
        return self._planned.options

    @property
    def order(self) -> pl.DataFrame:
        """One line for each job that has an answer: its best alternative, in whole nodes with spares."""
        return self._planned.review.order.rename({"job": "row_number", "job_name": "job"}).select(
            rounded(ORDER_COLUMNS)
        )

    @property
    def problems(self) -> tuple[Problem, ...]:
        """Refused cells, and notes on how the input was read."""
        return self._planned.source.problems

    def write(self, folder: str | os.PathLike[str] = "reports") -> tuple[Path, Path]:
        """Write the workbook and the report, and return their paths."""
        paths = jobs.output_paths(Path(folder), Path(self._planned.source.name).stem, self._inputs)
        jobs.write_reports(self._planned, *paths)
        return paths


def plan(
    scenarios: Table,
    *,
    sheet: str | None = None,
    catalog: Table | None = None,
    top: int = jobs.DEFAULT_TOP,
    **settings: object,
) -> Plan:
    """Try every GPU, count and layout for each scenario, and rank them.

    `top` is how many options to keep for each scenario; 0 keeps all. `settings` are those of a Settings sheet.
    Refused rows warn with `RowsRefused`. An input with nothing to plan raises `InputError`.
    """
    if top < 0:
        raise InputError("top must be 0 or more")
    loaded = _checked(load(scenarios, sheet=sheet, catalog=catalog, settings=settings, limits=jobs.PLAN_LIMITS))
    inputs = [Path(given).resolve() for given in (scenarios, catalog) if isinstance(given, str | os.PathLike)]
    return Plan(jobs.run_plan(loaded, top), inputs)


def estimate(scenarios: Table, *, sheet: str | None = None, catalog: Table | None = None) -> pl.DataFrame:
    """One row per scenario, in input order, for the placement that the row states. Errors are as in `plan`."""
    return jobs.run_estimate(_checked(load(scenarios, sheet=sheet, catalog=catalog)))


def _checked(loaded: Loaded) -> Loaded:
    if errors := "\n".join(str(problem) for problem in loaded.source.errors):
        if loaded.scenarios.frame.is_empty():
            raise InputError(errors)
        warnings.warn(errors, RowsRefused, stacklevel=3)
    return loaded
