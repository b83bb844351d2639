"""The few steps that the commands, the Python API and the server all share."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

from gauge_batch.estimator.graph import collect
from gauge_batch.planner.estimates import estimates
from gauge_batch.planner.planning import Planned, make_plan
from gauge_batch.planner.search import Progress
from gauge_batch.planner.workload import Workload
from gauge_batch.report.files import write_whole
from gauge_batch.schema.outputs import ESTIMATE_COLUMNS, no_rows
from gauge_batch.schema.problems import Limits
from gauge_batch.sheets.load import Loaded

DEFAULT_TOP = 10
PLAN_LIMITS = replace(Limits(), scenarios=100_000)


def workload(loaded: Loaded) -> Workload:
    return Workload(loaded.scenarios.frame, loaded.scenarios.models, loaded.gpus, loaded.source.settings)


def run_estimate(loaded: Loaded) -> pl.DataFrame:
    count = loaded.scenarios.frame.height
    return collect(estimates(workload(loaded)), count) if count else no_rows(ESTIMATE_COLUMNS)


def run_plan(loaded: Loaded, top: int = DEFAULT_TOP, progress: Progress | None = None) -> Planned:
    return make_plan(workload(loaded), loaded.source, top, progress)


def output_paths(folder: Path, stem: str, inputs: Iterable[Path]) -> tuple[Path, Path]:
    """The workbook and the report, under another name where one would replace an input."""
    paths = folder / f"{stem}.xlsx", folder / f"{stem}.html"
    inputs = list(inputs)
    return output_paths(folder, f"{stem}-replanned", inputs) if any(is_among(path, inputs) for path in paths) else paths


def is_among(path: Path, others: Iterable[Path]) -> bool:
    try:
        return any(path.samefile(other) for other in others)
    except OSError:
        return False


def write_reports(plan: Planned, workbook_path: Path, page_path: Path) -> None:
    from gauge_batch.report import page, workbook  # slow to import, and `estimate` needs neither

    write_whole({
        workbook_path: lambda file: workbook.write(plan, file),
        page_path: lambda file: file.write(page.render(plan).encode(errors="replace")),
    })  # fmt: skip
