"""Requests become scenarios. They go through the sheet reader, which here can never open a path."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gauge_batch.catalog.inputs import Inputs
from gauge_batch.planner.plan import DEFAULT_TOP, Plan, make_plan
from gauge_batch.report.words import count
from gauge_batch.schema.problems import InputError, Limits, Problem, shorten
from gauge_batch.sheets.load import OWN_NOTE
from gauge_batch.sheets.objects import from_objects
from gauge_batch.store.written_plan import load

BODY_BYTES = 2**20
UPLOAD_BYTES = 10 * 2**20
LIMITS = Limits(
    file_bytes=UPLOAD_BYTES,
    unpacked_bytes=64 * 2**20,
    rows=20_000,
    columns=128,
    cells=1_000_000,
    scenarios=2000,
)
PAGE_SCENARIOS = 12
SEARCH_SECONDS = 120


class Refused(Exception):
    """A bad request. `fields` holds a `field` and a `message` for each fault."""

    def __init__(self, message: str, fields: Sequence[Mapping[str, object]] = (), status: int = 422) -> None:
        super().__init__(message)
        self.fields, self.status = fields, status


def _fault(problem: Problem, numbered: bool) -> dict[str, object]:
    message = f"{problem.column} {shorten(problem.value)!r}: " if problem.value else f"{problem.column}: "
    index = int("".join(filter(str.isdigit, problem.cell))) - 2
    where = f"scenario {index}: " * numbered
    return {"field": problem.column, "message": where + message + problem.message} | (
        {"index": index} if numbered else {}
    )


def read(scenarios: Sequence[object], most: int, settings: Mapping[str, object] | None = None) -> Inputs:
    """All or nothing: a program is better served by an error than by fewer rows than it sent."""
    if len(scenarios) > most:
        raise Refused(f"the limit is {count(most, 'scenario')}", status=413)
    records = [
        scenario
        for scenario in scenarios
        if isinstance(scenario, dict) and any(v not in (None, "") for v in scenario.values())
    ]
    if not records or len(records) < len(scenarios):
        raise Refused(
            "each scenario must be an object with a model, or a shape",
            [{"field": "model", "message": "is missing"}],
        )
    limits = replace(LIMITS, scenarios=most)
    try:
        loaded = load(from_objects(records, limits), settings=settings, limits=limits)
    except InputError as error:
        raise Refused(str(error)) from None
    if faults := [_fault(problem, len(records) > 1) for problem in loaded.source.errors]:
        raise Refused("; ".join(str(fault["message"]) for fault in faults[:20]), faults[:20])
    return loaded


def remarks(loaded: Inputs) -> list[str]:
    """What the command would say of the same cells."""
    told = [problem for problem in loaded.source.problems if not problem.message.startswith(OWN_NOTE)]
    harmless = [name for name in loaded.source.own_columns if all(problem.column != name[:80] for problem in told)]
    return [
        *("warning: " * (x.severity == "warning") + f"{x.column} {x.message}".strip() for x in told),
        *(f"{name} is not a known field, and was ignored" for name in harmless),
    ]


def plan_in_time(loaded: Inputs, top: int = DEFAULT_TOP) -> Plan:
    deadline = time.monotonic() + SEARCH_SECONDS

    def watch(_: int) -> None:
        if time.monotonic() > deadline:
            raise Refused(f"the search passed the limit of {SEARCH_SECONDS} s; use `gauge-batch plan`", status=413)

    return make_plan(loaded, top, watch)
