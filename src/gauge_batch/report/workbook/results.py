"""The sheets that list what the planner found."""

import polars as pl

from gauge_batch.planner.plan import Plan
from gauge_batch.report import launch, notices
from gauge_batch.report.workbook.book import NO_PRICE, Book, Field
from gauge_batch.report.workbook.money import RENT, priced, priced_field
from gauge_batch.schema.expressions import c
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.schema.settings import UNIT_BYTES
from gauge_batch.schema.source import (
    ABOUT_SHEET,
    FORMAT_LABEL,
    FORMAT_VERSION,
    OWN,
    PICKS_SHEET,
    UNDERSTOOD_SHEET,
)
from gauge_batch.schema.version import __version__

RANKING_ROWS = 5000
MEMORY_ROWS = 2000
PROBLEM_ROWS = 10_000

_NAMES = (Field("id", "id"), Field("Variant", "variant"))
_PER_MTOK = Field("Rent (USD/M tokens)", "usd_per_mtok", "rate", priced("{gpu_hours}*{rent}", "rent"))
_GPU_HOURS = Field("GPU-hours per M tokens", "gpu_hours", "rate")
_SPEED = (
    Field("Tokens/s a GPU", "tokens_per_s_per_gpu", "whole"), Field("TTFT (ms)", "ttft_ms", "whole"),
    Field("TPOT (ms)", "tpot_ms", "one"), Field("Days", "days", "two"),
)  # fmt: skip
_RUN = Field("Rent (USD/run)", "run_usd", "whole", "={days}*24*{usd_per_hour}")
# `diff` reads these back, so their headers are part of the plan format.
PICKS = (
    *_NAMES, Field("Counted", "counted"), Field("GPU", "gpu"), Field("GPUs needed", "total_gpus", "whole"),
    Field("Layout", "layout"), Field("Batch", "batch_size", "whole"), Field("Verdict", "verdict"),
    Field("Rank", "rank", "whole"), Field("Nodes with spares", "order_nodes", "whole"), RENT, _PER_MTOK, _RUN,
    *_SPEED, Field("Speed band (±)", "speed_band", "percent"), _GPU_HOURS,
    Field("Smallest bill", "smallest"), Field("Smallest bill as planned (USD/h)", "smallest_usd_per_hour", "two"),
    Field("Runner-up", "runner_up_gpu"), Field("Its gap", "runner_up_gap", "change"),
    Field("It wins below (USD)", "runner_up_price_to_win", "two"), Field("Too close to call", "too_close"),
    Field("Runs in budget", "runs_in_budget", "whole"), Field("Largest batch", "largest_batch", "whole"),
    Field("Largest context (tokens)", "largest_context", "whole"), Field("Your own figures", "user_facts"),
    Field("Reason", "reason"), Field("Benchmark that decides", "benchmark"), Field("Launcher settings", "launcher"),
)  # fmt: skip


def _with_hours(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(gpu_hours=c.usd_per_mtok * c.total_gpus / c.usd_per_hour)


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


def write_picks(book: Book, plan: Plan) -> None:
    smallest = pl.format("{} × {}", c.smallest_total_gpus.cast(pl.Int64), "smallest_gpu")
    # The nearest miss is named, but not priced as if it were an answer.
    costs = pl.when("passes").then(c("order_nodes", "usd_per_mtok", "run_usd")).name.keep()
    frame, own = _with_own(
        _with_hours(plan.picks).with_columns(costs, smallest=smallest, launcher=launch.commands(plan.picks)), plan
    )
    book.table(PICKS_SHEET, frame, _filled(frame, [*PICKS, *own]))


def write_ranking(book: Book, plan: Plan) -> str | None:
    """Returns what was left out, if anything was."""
    frame, count = plan.first_options(RANKING_ROWS)
    scale, units = UNIT_BYTES[plan.settings.units], plan.settings.units
    frame = _with_hours(frame).with_columns(c("needed_bytes", "limit_bytes") / scale)
    book.table(
        "Ranking",
        frame,
        _filled(
            frame,
            [
                *_NAMES,
                Field("Rank", "rank", "whole"),
                Field("GPU", "gpu"),
                Field("GPUs a replica", "gpus", "whole"),
                Field("Layout", "layout"),
                Field("Batch", "batch_size", "whole"),
                Field("Verdict", "verdict"),
                Field(f"Needs ({units})", "needed_bytes", "one"),
                Field(f"Limit ({units})", "limit_bytes", "one"),
                Field("Replicas", "replicas", "whole"),
                Field("GPUs needed", "total_gpus", "whole"),
                Field("Nodes", "nodes", "whole"),
                RENT,
                _PER_MTOK,
                _RUN,
                priced_field("Purchase (USD)", "purchase_usd", "{total_gpus}*{price}", "price"),
                *_SPEED,
                Field("Speed band (±)", "speed_band", "percent"),
                Field("MFU", "mfu", "percent"),
                Field("Bound by", "bound"),
                _GPU_HOURS,
                Field("Your own figures", "user_facts"),
                Field("Reason", "reason"),
            ],
        ),
    )
    if frame.height == count:
        return None
    return (
        f"Ranking keeps the top {frame.height:,} of {count:,} options (its limit is {RANKING_ROWS:,} rows); "
        "--format parquet or csv has them all."
    )


def write_memory(book: Book, plan: Plan) -> tuple[dict[str, str], int]:
    units = plan.settings.units
    frame = plan.picks.sort(~c.counted, maintain_order=True).head(MEMORY_ROWS)
    sizes = {
        "Weights": "weights",
        "Optimizer": "optimizer",
        "Gradients or cache at the peak": "peak_growing",
        "Activations at the peak": "peak_activations",
        "Buffers and overhead": "other",
        "Needs": "needed",
        "Band, low": "needed_low",
        "Band, high": "needed_high",
        "Limit": "limit",
        "Room left": "room",
        "Capacity": "capacity",
        "Gradients in full": "gradients",
        "Activations in full": "activations",
        "KV cache": "kv_cache",
        "Allocated": "peak_allocated",
        "Reserved": "peak_reserved",
        "Device used": "device_used",
        "Host memory": "host_memory",
    }
    frame = frame.with_columns(c(f"{key}_bytes" for key in sizes.values()) / UNIT_BYTES[units])
    fields = [Field(f"{label} ({units})", f"{key}_bytes", "one") for label, key in sizes.items()]
    ranges = book.table(
        "Memory",
        frame,
        [
            *_NAMES,
            Field("GPU", "gpu"),
            Field("Verdict", "verdict"),
            *fields,
            Field("Peak moment", "peak_moment"),
        ],
    )
    return ranges, frame.filter("counted").height


def write_advice(book: Book, plan: Plan) -> None:
    units = plan.settings.units
    option = [
        Field("GPU", "gpu"),
        Field("GPUs needed", "total_gpus", "whole"),
        Field("Layout", "layout"),
        Field("Verdict", "verdict"),
    ]
    losers = plan.contenders.filter(c.leads, c.rank.ne_missing(1))
    book.table("Why not", losers, [*_NAMES, *option, Field("Why not", "why_not", "prose")])
    if plan.advice.fixes.height or plan.advice.what_ifs.height:
        frame = pl.concat(
            [
                plan.advice.fixes.with_columns(kind=pl.lit("fix")),
                plan.advice.what_ifs.with_columns(kind=pl.lit("what if")),
            ]
        )
        frame = frame.with_columns(c("needed_bytes", "host_memory_bytes") / UNIT_BYTES[units])
        book.table(
            "Fixes and what-ifs",
            frame,
            _filled(
                frame,
                [
                    *_NAMES,
                    Field("Kind", "kind"),
                    Field("Change", "change", "prose"),
                    Field("Effect", "effect"),
                    *option,
                    Field(f"Needs ({units})", "needed_bytes", "one"),
                    Field(f"Host memory ({units})", "host_memory_bytes", "one"),
                    Field("Nodes with spares", "order_nodes", "whole"),
                    RENT,
                    Field("Days", "days", "two"),
                    _RUN,
                    Field("Reason", "reason", "prose"),
                ],
            ),
        )


def write_portfolio(book: Book, plan: Plan) -> None:
    book.table("One GPU type", plan.standardised, [
        Field("GPU", "gpu"), Field("Premium", "premium", "change"), Field("Jobs it runs", "jobs", "whole"),
        Field("Nodes with spares", "order_nodes", "whole"), Field("Rent as planned (USD/h)", "usd_per_hour", "two"),
        Field("Purchase as planned (USD)", "order_usd", "whole", missing=NO_PRICE),
        Field("Jobs it strands", "stranded_jobs", "whole"), Field("Which", "stranded", "prose"),
    ])  # fmt: skip
    if plan.owned:
        counts = {
            "GPUs owned": "owned",
            "GPUs used": "used_gpus",
            "Nodes used": "used_nodes",
            "Nodes free": "free_nodes",
            "Nodes to buy": "buy_nodes",
            "GPUs a node": "gpus_per_node",
        }
        outlay = Field("Purchase (USD)", "buy_usd", "whole", "={buy_nodes}*{gpus_per_node}*{price}")
        book.table(
            "Owned nodes",
            plan.owned.gpus,
            [Field("GPU", "gpu"), *(Field(*pair, "whole") for pair in counts.items()), outlay],
        )
        book.table(
            "Owned jobs",
            plan.owned.jobs,
            [
                Field("Job", "job_name"),
                Field("Status", "status"),
                Field("GPU", "gpu"),
                Field("GPUs needed", "need", "whole"),
                Field("Reason", "reason", "prose"),
            ],
        )


def write_understood(book: Book, plan: Plan) -> None:
    names = [name for name in SCENARIO_COLUMNS if name not in ("id", "prompt_length")]
    where = pl.lit(f"{plan.source.sheet or plan.source.name} row ") + c.row.cast(pl.String)
    scenarios = (
        plan.scenarios.with_columns(source=where)
        .collect()
        .join(plan.picks.select("scenario", "parameters"), on="scenario", maintain_order="left")
    )
    frame, own = _with_own(scenarios, plan)
    fields = [
        *_NAMES,
        Field("Source", "source"),
        *(Field(name, name) for name in names),
        Field("parameters", "parameters", "whole"),
    ]
    book.table(
        UNDERSTOOD_SHEET,
        frame,
        _filled(frame, [*fields, Field("Defaults taken", "defaults"), Field("Notes", "notes"), *own]),
    )


def write_assumptions(book: Book, plan: Plan) -> None:
    rows = [
        (FORMAT_LABEL, str(FORMAT_VERSION)),
        ("gauge-batch version", __version__),
        ("Input", plan.source.name),
    ]
    rows += [
        *notices.method(plan).items(),
        ("Settings and prices", "On the Inputs sheet, each with its source and date."),
    ]
    book.table(
        ABOUT_SHEET,
        pl.DataFrame(rows, ["topic", "text"], orient="row"),
        [Field("Topic", "topic"), Field("Assumption", "text", "prose")],
    )
    book.sheet(ABOUT_SHEET).set_column(1, 1, 120)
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
    book.table("Problems", problems, fields)
