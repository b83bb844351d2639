"""The Python API: a path or a frame in, frames out."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from gauge_batch.calibration.corrections import calibrated
from gauge_batch.catalog.inputs import Inputs
from gauge_batch.planner import plan as planning
from gauge_batch.report.files import output_paths, write_reports
from gauge_batch.schema.problems import PLAN_LIMITS, InputError, Problem, RowsRefused
from gauge_batch.store.written_plan import load
from gauge_batch.workload import estimates

Table = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame


class Plan:
    """What `plan` returns."""

    def __init__(self, planned: planning.Plan, inputs: Sequence[Path]) -> None:
        self._planned, self._inputs = planned, inputs

    @property
    def options(self) -> pl.DataFrame:
        """The ranked options, as `gauge-batch plan --format csv` prints them."""
        return self._planned.options

    @property
    def configurations(self) -> pl.DataFrame:
        """How many of the grid's scenarios each GPU type runs at each count, as `--table configurations` prints it."""
        return self._planned.grid.table()

    @property
    def fleet(self) -> pl.DataFrame:
        """What to acquire for the jobs, as `--table fleet` prints it."""
        return self._planned.fleet_table()

    @property
    def order(self) -> pl.DataFrame:
        """One line for each row or group that has an answer, in whole nodes with spares."""
        return self._planned.order.table()

    @property
    def problems(self) -> tuple[Problem, ...]:
        """Refused cells, and notes on how the input was read."""
        return self._planned.source.problems

    def write(self, folder: str | os.PathLike[str] = "reports") -> tuple[Path, Path]:
        """Write the workbook and the report, and return their paths. A file of your own keeps its name."""
        paths, _ = output_paths(Path(folder), Path(self._planned.source.name).stem, self._inputs)
        write_reports(self._planned, *paths)
        return paths


def plan(
    scenarios: Table,
    *,
    sheet: str | None = None,
    catalog: Table | None = None,
    measured: Table | None = None,
    offers: Table | None = None,
    top: int = planning.DEFAULT_TOP,
    **settings: object,
) -> Plan:
    """Try every GPU, count and layout for each scenario, and rank them.

    `top` is how many options to keep for each scenario; 0 keeps all. `settings` are those of a Settings sheet.
    `measured` holds your own runs, which correct the estimates, and `offers` your quotes.
    Refused rows warn with `RowsRefused`. An input with nothing to plan raises `InputError`.
    """
    if top < 0:
        raise InputError("top must be 0 or more")
    loaded = _checked(
        load(
            scenarios, sheet=sheet, catalog=catalog, runs=measured, offers=offers, settings=settings, limits=PLAN_LIMITS
        )
    )
    inputs = [
        Path(given).resolve()
        for given in (scenarios, catalog, measured, offers)
        if isinstance(given, str | os.PathLike)
    ]
    return Plan(planning.make_plan(loaded, top), inputs)


def estimate(
    scenarios: Table, *, sheet: str | None = None, catalog: Table | None = None, measured: Table | None = None
) -> pl.DataFrame:
    """One row per scenario, in input order, for the placement that the row states. Errors are as in `plan`.

    What `Plan.problems` would hold as warnings comes as one `UserWarning`.
    """
    loaded = _checked(load(scenarios, sheet=sheet, catalog=catalog, runs=measured))
    if doubts := "\n".join(str(problem) for problem in loaded.source.problems if problem.severity == "warning"):
        warnings.warn(doubts, stacklevel=2)
    return estimates.estimate(calibrated(loaded))


def _checked(loaded: Inputs) -> Inputs:
    if errors := "\n".join(str(problem) for problem in loaded.source.errors):
        if loaded.scenarios.is_empty():
            raise InputError(errors)
        warnings.warn(errors, RowsRefused, stacklevel=3)
    return loaded
