"""The sheets that list what the planner found."""

import polars as pl

from gauge_batch.planner.advice.changes import EFFECTS
from gauge_batch.planner.advice.fixes import ADVISED_SCENARIOS
from gauge_batch.planner.plan import Plan
from gauge_batch.report import launch, notices
from gauge_batch.report.answer import EVIDENCE_WORDS, conclusion
from gauge_batch.report.benchmark import benchmarks
from gauge_batch.report.labels import Namer
from gauge_batch.report.workbook.book import PRINTED_ROWS, Book, Field
from gauge_batch.report.workbook.money import RENT, priced, priced_field
from gauge_batch.schema.expressions import c, joined, when
from gauge_batch.schema.scenario import FOLDED_NAMES, MAX_GPUS, SCENARIO_COLUMNS
from gauge_batch.schema.settings import UNIT_BYTES
from gauge_batch.schema.source import (
    ABOUT_SHEET,
    CONCLUSION_LABEL,
    FORMAT_LABEL,
    FORMAT_VERSION,
    OWN,
    PICKS_SHEET,
    PROBLEMS_SHEET,
    UNDERSTOOD_SHEET,
)
from gauge_batch.schema.version import __version__

GRID_ROWS = 5000
EXPLAINED_SCENARIOS = 20
FIRST_PAGE_ROWS = 50
PROBLEM_ROWS = 10_000

# `diff` knows a scenario by its id and variant, and people by its label.
_NAMES = (Field("id", "id", is_hidden=True), Field("Variant", "variant", is_hidden=True), Field("Scenario", "label"))
_VERDICT = Field("Verdict", "status")
_MEMORY = {
    "Needs": "needed", "Band, high": "needed_high", "Limit": "limit", "Weights": "weights", "Gradients": "gradients",
    "Optimizer": "optimizer", "Activations": "activations", "KV cache": "kv_cache", "Host memory": "host_memory",
}  # fmt: skip
_COUNT_COLOURS = {
    1: ("#C9E8CF", "#000000"),
    4: ("#E9F3D3", "#000000"),
    8: ("#FDEEC5", "#000000"),
    MAX_GPUS: ("#F8CFA8", "#000000"),
}
_PER_MTOK = Field("Rent (USD/M tokens)", "usd_per_mtok", "rate", priced("{gpu_hours}*{rent}", "rent"))
_GPU_HOURS = Field("GPU-hours per M tokens", "gpu_hours", "rate")
_SPEED = (
    Field("Tokens/s a GPU", "tokens_per_s_per_gpu", "whole"), Field("TTFT (ms)", "ttft_ms", "whole"),
    Field("TPOT (ms)", "tpot_ms", "one"), Field("Most requests/s a replica", "max_requests_per_s", "two"),
    Field("TTFT at the peak (ms)", "loaded_ttft_ms", "whole"), Field("TPOT at the peak (ms)", "loaded_tpot_ms", "one"),
    Field("Days", "days", "two"),
)  # fmt: skip
_RESTS_ON = Field("Speed rests on", "rests_on")
_RUN = Field("Rent (USD/run)", "run_usd", "whole", "={days}*24*{usd_per_hour}")
# `diff` reads these back, so their headers are part of the plan format.
PICKS = (
    *_NAMES, Field("GPU", "gpu"), Field("GPUs needed", "total_gpus", "whole"), Field("Framework", "framework"),
    Field("Layout", "layout"), Field("Batch", "batch_size", "whole"), _VERDICT, Field("Counted", "counted"),
    Field("Rank", "rank", "whole"), Field("Nodes with spares", "order_nodes", "whole"), RENT, _PER_MTOK, _RUN,
    *_SPEED, Field("Speed band (±)", "speed_band", "percent"), _RESTS_ON, _GPU_HOURS,
    Field("Smallest bill", "smallest"), Field("Smallest bill as planned (USD/h)", "smallest_usd_per_hour", "two"),
    Field("Runner-up", "runner_up_gpu"), Field("Its gap", "runner_up_gap", "change"),
    Field("It wins below (USD)", "runner_up_price_to_win", "two"), Field("Chance that it loses", "chance", "percent"),
    Field("Too close to call", "too_close"),
    Field("Runs in budget", "runs_in_budget", "whole"), Field("Largest batch", "largest_batch", "whole"),
    Field("Largest context (tokens)", "largest_context", "whole"), Field("Your own figures", "user_facts"),
    Field("Reason", "reason"), Field("Benchmark that decides", "benchmark"), Field("Launcher settings", "launcher"),
)  # fmt: skip


def _with_hours(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(
        gpu_hours=c.usd_per_mtok * c.total_gpus / c.usd_per_hour, rests_on=c.evidence.replace(EVIDENCE_WORDS)
    )


def _filled(frame: pl.DataFrame, fields: list[Field]) -> list[Field]:
    """Leave out the columns that no row fills, unless a formula reads them."""

    def blank(cells: pl.Series) -> bool:
        return cells.null_count() == len(cells) or (cells.dtype == pl.String and not (cells != "").any())

    empty = {field.key for field in fields if not field.missing and blank(frame[field.key])}
    read = "".join(field.formula for field in fields if field.key not in empty)
    return [field for field in fields if field.key not in empty or f"{{{field.key}}}" in read]


def _with_own(frame: pl.DataFrame, plan: Plan) -> tuple[pl.DataFrame, list[Field]]:
    own = [OWN + name for name in plan.source.own_columns]
    rows = plan.source.rows.select("job", *own).collect()
    return frame.join(rows, on="job", how="left", maintain_order="left"), [
        Field(name.removeprefix(OWN), name) for name in own
    ]


def _scaled(frame: pl.DataFrame, plan: Plan, *headers: str) -> tuple[pl.DataFrame, list[Field]]:
    units = plan.settings.units
    fields = [Field(f"{header} ({units})", f"{_MEMORY[header]}_bytes", "one") for header in headers]
    return frame.with_columns(c(field.key for field in fields) / UNIT_BYTES[units]), fields


def write_grid(book: Book, plan: Plan, namer: Namer) -> None:
    """One row for each scenario and one column for each GPU type, with nothing around them, as a pivot table needs."""
    grid, types = plan.grid, plan.grid.by_gpu["gpu"].to_list()
    rows = grid.members.head(GRID_ROWS).to_frame().join(grid.axes, on="scenario", maintain_order="left")
    axes = [name for name in grid.axes.columns[1:] if name == "model" or rows[name].n_unique() > 1]
    fields = [Field(name, name, "general" if rows[name].dtype.is_numeric() else "text") for name in axes]
    if "id" in plan.source.columns:
        rows, fields = (
            rows.join(plan.picks.select("scenario", "id"), on="scenario", maintain_order="left"),
            [Field("id", "id"), *fields],
        )
    counts = grid.matrix.head(GRID_ROWS).select(types).rename(lambda gpu: f"on {gpu}")
    columns = [Field(gpu, key, "matrix") for gpu, key in zip(types, counts.columns, strict=True)]
    frame = rows.with_columns(model=namer.spelt("model")).hstack(counts)
    ranges, sheet = (
        book.listing(
            "Grid",
            frame,
            [*fields, *columns],
            min(len(fields), 6),
            printed_rows=0 if frame.height <= PRINTED_ROWS else PRINTED_ROWS,
        ),
        book.sheet("Grid"),
    )
    sheet.set_row(0, 125)
    sheet.set_header("&LThe fewest GPUs of each type that run each scenario; blank where none does")
    first, last = (ranges[field.key].partition("!")[2].split(":") for field in (columns[0], columns[-1]))
    cells = f"{first[0]}:{last[1]}"
    book.shade(sheet, cells, {"type": "blanks", "stop_if_true": True}, "#D9DEE4", "#000000")
    for most, colours in _COUNT_COLOURS.items():
        book.shade(sheet, cells, {"type": "cell", "criteria": "<=", "value": most, "stop_if_true": True}, *colours)


def write_picks(book: Book, plan: Plan, namer: Namer) -> None:
    smallest = pl.format("{} × {}", c.smallest_total_gpus.cast(pl.Int64), "smallest_gpu")
    # The nearest miss is named, but not priced as if it were an answer.
    costs = pl.when("passes").then(c("order_nodes", "usd_per_mtok", "run_usd")).name.keep()
    tests = {pick: "\n".join(f"{place}:\n{line}" for place, line in x.lines()) for pick, x in benchmarks(plan).items()}
    frame = _with_hours(namer.on(plan.picks)).with_columns(
        costs,
        smallest=smallest,
        launcher=launch.commands(plan.picks),
        benchmark=c.scenario.replace_strict(tests, default=None, return_dtype=pl.String),
    )
    frame, memory = _scaled(frame, plan, *_MEMORY)
    frame, own = _with_own(frame, plan)
    book.listing(PICKS_SHEET, frame, _of_rows(frame, [*PICKS, *memory, *own]), len(_NAMES))


def _of_rows(frame: pl.DataFrame, fields: list[Field]) -> list[Field]:
    return [*_NAMES, *_filled(frame, fields[len(_NAMES) :])]


def write_ranking(book: Book, plan: Plan, namer: Namer) -> str | None:
    """Returns what was left out, if anything was."""
    frame, count = plan.first_options
    frame, memory = _scaled(_with_hours(namer.on(frame)), plan, "Needs", "Limit")
    fields = [
        *_NAMES, Field("Rank", "rank", "whole"), Field("GPU", "gpu"), Field("GPUs needed", "total_gpus", "whole"),
        Field("Framework", "framework"), Field("Layout", "layout"), Field("Batch", "batch_size", "whole"), _VERDICT,
        RENT, _PER_MTOK, _RUN, priced_field("Purchase (USD)", "purchase_usd", "{total_gpus}*{price}", "price"),
        *memory, Field("GPUs a replica", "gpus", "whole"), Field("Replicas", "replicas", "whole"),
        Field("Nodes", "nodes", "whole"), *_SPEED, Field("Speed band (±)", "speed_band", "percent"),
        _RESTS_ON,
        Field("MFU", "mfu", "percent"), Field("Bound by", "bound"), _GPU_HOURS, Field("Your own figures", "user_facts"),
        Field("Reason", "reason"),
    ]  # fmt: skip
    book.listing("Ranking", frame, _of_rows(frame, fields), len(_NAMES), FIRST_PAGE_ROWS)
    if frame.height == count:
        return None
    return (
        f"Ranking keeps the top {frame.height:,} of {count:,} options, which is its limit; "
        "--format parquet or csv has them all."
    )


def advice_limits(plan: Plan) -> list[str]:
    jobs, failing = plan.job_picks.height, (~plan.picks["passes"]).sum()
    parts = [
        *[f"the other GPUs of the first {EXPLAINED_SCENARIOS} of {jobs:,} jobs"] * (jobs > EXPLAINED_SCENARIOS),
        *[f"fixes for {ADVISED_SCENARIOS} of the {failing:,} scenarios that fail"] * (failing > ADVISED_SCENARIOS),
    ]
    return [f"Why not has {', and '.join(parts)}."] if parts else []


def write_advice(book: Book, plan: Plan, namer: Namer) -> None:
    """Fixes and what-ifs, then why each other GPU loses the first jobs, or the scenarios of a small grid."""
    asked = plan.picks.filter(when(c.in_grid, c.in_grid.sum() <= EXPLAINED_SCENARIOS, c.counted))
    explained = asked.sort("in_grid", "scenario")["scenario"].head(EXPLAINED_SCENARIOS).implode()
    kinds = {"fix": plan.advice.fixes, "what if": plan.advice.what_ifs}
    parts = [
        rows.with_columns(kind=pl.lit(kind), why=joined(c.change, c.effect.replace(EFFECTS[0], None), c.reason))
        for kind, rows in kinds.items()
        if rows.height
    ]
    if explained[0].len():
        losers = plan.contenders.filter(c.scenario.is_in(explained), c.leads, c.rank.ne_missing(1))
        parts.append(losers.with_columns(kind=pl.lit("why not"), why=c.why_not, base=c.scenario))
    if not sum(rows.height for rows in parts):
        return
    fields = [
        Field("Scenario", "label"), Field("Kind", "kind"), Field("GPU", "gpu"),
        Field("GPUs needed", "total_gpus", "whole"), _VERDICT, Field("The change, or why not", "why", "prose"),
        Field("Layout", "layout"), RENT._replace(missing=None), Field("Days", "days", "two"), _RUN,
    ]  # fmt: skip
    columns = ["base", "passes", *(field.key for field in fields[1:])]
    frame = namer.on(pl.concat([rows.select(columns) for rows in parts], how="vertical_relaxed"), "base")
    frame = frame.with_columns(pl.when("passes").then(c("usd_per_hour", "days", "run_usd")).name.keep())
    book.listing("Why not", frame, _filled(frame, fields), printed_rows=FIRST_PAGE_ROWS)


def write_understood(book: Book, plan: Plan) -> None:
    names = [name for name in SCENARIO_COLUMNS if name not in ("id", *FOLDED_NAMES)]
    where = pl.lit(f"{plan.source.sheet or plan.source.name} row ") + c.row.cast(pl.String)
    scenarios = (
        plan.scenarios.with_columns(source=where)
        .collect()
        .join(plan.picks.select("scenario", "parameters"), on="scenario", maintain_order="left")
    )
    frame, own = _with_own(scenarios, plan)
    fields = [
        Field("id", "id"),
        Field("Variant", "variant"),
        Field("Source", "source"),
        *(Field(name, name) for name in names),
        Field("parameters", "parameters", "whole"),
    ]
    book.listing(
        UNDERSTOOD_SHEET,
        frame,
        _filled(frame, [*fields, Field("Defaults taken", "defaults"), Field("Notes", "notes"), *own]),
        printed_rows=0,
    )


def write_assumptions(book: Book, plan: Plan) -> None:
    rows = [
        (FORMAT_LABEL, str(FORMAT_VERSION)),
        ("gauge-batch version", __version__),
        ("Input", plan.source.name),
        (CONCLUSION_LABEL, " ".join(conclusion(plan))),
    ]
    rows += [
        *notices.method(plan.settings).items(),
        ("Settings and prices", "On the Inputs sheet, each with its source and date."),
        *(
            (problem.severity.capitalize(), str(problem).removeprefix(f"{problem.severity}: "))
            for problem in plan.source.problems[:PROBLEM_ROWS]
            if not plan.source.errors
        ),
    ]
    book.listing(
        ABOUT_SHEET,
        pl.DataFrame(rows, ["topic", "text"], orient="row"),
        [Field("Topic", "topic"), Field("Assumption", "text", "prose", widest=120)],
    )


def write_problems(book: Book, plan: Plan) -> None:
    fields = [
        Field(name.replace("_", " ").capitalize(), name) for name in ("severity", "sheet", "cell", "column", "value")
    ]
    fields += [
        Field("Message", "message", "prose"),
        Field("Rows", "count", "whole"),
        Field("Also at", "more_cells"),
    ]
    problems = pl.DataFrame(
        {
            field.key: [getattr(problem, field.key) for problem in plan.source.problems[:PROBLEM_ROWS]]
            for field in fields
        }
    )
    book.listing(PROBLEMS_SHEET, problems, fields)
