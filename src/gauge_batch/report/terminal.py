"""What the commands print for people."""

import textwrap

import polars as pl

from gauge_batch.planner.fleet.fleet import Fleet
from gauge_batch.planner.grid.ladder import configuration
from gauge_batch.planner.plan import Plan
from gauge_batch.report import answer, carried, measured, words
from gauge_batch.report.benchmark import Benchmark, benchmarks, of_options
from gauge_batch.report.fleet_text import fleet_parts, jobs_table
from gauge_batch.report.labels import Namer
from gauge_batch.report.tables import WIDTH, plain
from gauge_batch.schema.expressions import c
from gauge_batch.schema.problems import printable
from gauge_batch.schema.settings import UNIT_BYTES

LINES_SHOWN = 20
TYPES_SHOWN = 8


def summary(plan: Plan) -> str:
    with words.reading(plan.settings):
        return _summary(plan)


def _summary(plan: Plan) -> str:
    namer = Namer(plan)
    sentences = textwrap.fill(printable(" ".join([*answer.conclusion(plan), answer.refusal(plan.source)])), WIDTH)
    parts = [sentences]
    if plan.grid.is_asked:
        parts += _grid(plan, namer)
    if plan.fleet:
        parts += [*fleet_parts(plan.fleet), *_jobs(plan, plan.fleet, namer)]
    if loads := carried.rows(plan, namer)[:LINES_SHOWN]:
        parts.append(f"{plain(carried.HEADERS, loads, (2, 3), wrap_last=50)}\n{carried.NOTE}")
    if plan.measured:
        changes = measured.change_rows(plan.measured.changes.head(LINES_SHOWN), namer)
        parts += [textwrap.fill(printable(measured.summary(plan.measured, plan.fleet)), WIDTH)]
        parts += [plain(measured.CHANGE_HEADERS, changes)] * bool(changes)
    return "\n\n".join(filter(None, parts))


def _grid(plan: Plan, namer: Namer) -> list[str]:
    grid, picks = plan.grid, plan.picks.filter("in_grid")
    parts = []
    if len(grid.members) > 1 and grid.ladder:
        rungs = [
            (
                row["configuration"] + " †" * (row["evidence"] == "spec"),
                words.whole(row["scenarios"]),
                f"+{row['added']:,}" + f" −{row['dropped']:,}" * (row["dropped"] > 0),
                words.usd(row["usd_per_hour"]),
                words.usd(row["purchase_usd"]),
                answer.ratio(row["cost_ratio"]),
                row["leaves"]
                + f" ({row['parallel_scenarios']:,} run only with megatron)" * (row["parallel_scenarios"] > 0),
            )
            for row in answer.ladder_rows(grid.ladder, namer)
        ]
        header = ("Ladder", f"Of {len(grid.members):,}", "Adds", "Rent an hour", "To buy", "Per token", "Leaves out")
        keys = f"\nPer token: {answer.PER_TOKEN}" + f"\n† {words.ON_PAPER}" * any("†" in rung[0] for rung in rungs)
        parts += [plain(header, rungs, range(1, 6), wrap_last=44) + keys, _types(plan)]
    if picks.height <= LINES_SHOWN:
        parts.append(_picks(namer.on(picks.filter("answered"))))
    return [*parts, _unanswered(plan, namer.on(picks.filter(~c.answered)))]


def _types(plan: Plan) -> str:
    types = plan.grid.by_gpu
    rows = [
        (
            row["gpu"],
            *map(words.whole, (row["on_one_gpu"], row["on_one_node"], row["scenarios"], row["gpus"])),
            words.usd(row["usd_per_hour"]),
            words.usd(row["purchase_usd"]),
        )
        for row in types.head(TYPES_SHOWN).iter_rows(named=True)
    ]
    header = ("By GPU type", "One runs", "A server runs", "At most", "On GPUs", "Rent an hour", "To buy")
    more = f"\n… and {types.height - TYPES_SHOWN} more types; --table configurations lists every count of each"
    return plain(header, rows, range(1, 7)) + more * (types.height > TYPES_SHOWN)


def fleet(plan: Plan) -> str:
    with words.reading(plan.settings):
        if not plan.fleet:
            return "There is no fleet, since no row has requests_per_s or train_tokens."
        return "\n\n".join(fleet_parts(plan.fleet, most=None)) or "No job has a place in the fleet."


def _jobs(plan: Plan, found: Fleet, namer: Namer) -> list[str]:
    alone = namer.on_jobs(plan.job_picks)
    return [jobs_table(found, alone, namer), "\n".join(left_out(plan)), _closest(plan, found, alone)]


def left_out(plan: Plan) -> list[str]:
    return _unanswered(plan, Namer(plan).on_jobs(plan.left_out)).splitlines() if plan.left_out.height else []


def _closest(plan: Plan, found: Fleet, jobs: pl.DataFrame) -> str:
    """The benchmark for the close call with the most at stake, of those that bear on the fleet."""
    if found.lines.is_empty():
        return ""
    tests, pair, offered = benchmarks(plan), c("gpu", "runner_up_gpu"), found.problem.offers["gpu"].implode()
    jobs = jobs.join(found.jobs.group_by("job_key").agg(used=c.gpu), on="job_key", maintain_order="left")
    is_used = c.used.list.contains(c.gpu) | c.used.list.contains(c.runner_up_gpu)
    jobs = jobs.filter(is_used, pl.all_horizontal(pair.is_in(offered)))
    close = jobs.filter(c.scenario.is_in(list(tests))).sort("at_stake_usd", descending=True, maintain_order=True)
    if close.is_empty():
        return _largest(plan, found)
    job = close.row(0, named=True)
    lead = (
        f"On its own, {job['label']} is too close to call: {words.chance(job['chance'])} that {job['gpu']} beats "
        f"{job['runner_up_gpu']}. Benchmark both{'; the report has the other close calls' * (close.height > 1)}."
    )
    return _steps(lead, tests[job["scenario"]])


def _largest(plan: Plan, found: Fleet) -> str:
    """Where the buyer is told to benchmark before signing, that of the largest job as the fleet runs it."""
    if not found.hangs_on_speed:
        return ""
    job = found.jobs.sort("total_gpus", descending=True, maintain_order=True).head(1)
    test = of_options(plan, job.with_columns(pick=0))[0]
    return _steps(f"To benchmark {job['job_name'][0]} as the fleet runs it:", test) * bool(test.commands)


def _steps(lead: str, test: Benchmark) -> str:
    lines = [textwrap.fill(printable(lead), WIDTH)]
    for place, command in test.lines():
        lines += [f"  {printable(place)}:", *(f"    {printable(line)}" for line in command.splitlines())]
    return "\n".join(lines)


def _picks(picks: pl.DataFrame) -> str:
    rows = [
        (
            row["label"],
            words.hardware(row)
            + f" with {row['framework']}" * row["is_parallel"]
            + " (tight)" * (row["verdict"] == "tight")
            + " †" * (row["evidence"] == "spec"),
            words.work_cost(row) + " *" * (words.quoted(row) or row["evidence"] == "yours"),
            f"{row['smallest_total_gpus']:,.0f} × {row['smallest_gpu']}, {words.usd(row['smallest_usd_per_hour'])}/h"
            + " with megatron" * row["smallest_is_parallel"]
            + " †" * (row["smallest_evidence"] == "spec")
            if row["smallest_gpu"]
            else "",
        )
        for row in picks.head(LINES_SHOWN).iter_rows(named=True)
    ]
    if not rows:
        return ""
    lines = [plain(("Scenario", "Best value", "Rent", "Smallest bill"), rows, widest=120)]
    keys = {"†": words.ON_PAPER, "*": "uses your own figures"}
    marks = {word for row in rows for cell in row[1:] for word in cell.split()[-2:]}
    lines += [f"{mark} {key}" for mark, key in keys.items() if mark in marks]
    return "\n".join(lines)


def _first_fixes(plan: Plan) -> dict[int, str]:
    if (fixes := plan.advice.fixes).is_empty():
        return {}
    return {
        row["base"]: f" Fix: {row['change']}"
        + f" ({row['effect']})" * bool(row["effect"])
        + f" → {words.hardware(row)}{', tight' * (row['verdict'] == 'tight')}."
        for row in fixes.filter(c.target.is_null(), c.base.is_first_distinct()).iter_rows(named=True)
    }


def _unanswered(plan: Plan, picks: pl.DataFrame) -> str:
    fixes = _first_fixes(plan) if picks.height else {}
    lines = [
        printable(
            f"No answer for {row['label']}: {(row['gpu'] + ': ') * (row['status'] != 'no offer')}{row['reason']}."
            + fixes.get(row["scenario"], "")
        )
        for row in picks.head(LINES_SHOWN).iter_rows(named=True)
    ]
    if picks.height > LINES_SHOWN:
        lines.append(f"… and {picks.height - LINES_SHOWN:,} more with no answer")
    return "\n".join(lines)


def configurations(plan: Plan) -> str:
    with words.reading(plan.settings):
        return _configurations(plan.grid.table())


def _configurations(table: pl.DataFrame) -> str:
    rows = (
        (
            words.whole(row["rank"]),
            configuration(row),
            words.whole(row["nodes"]),
            f"{row['scenarios']:,} of {row['grid_scenarios']:,}",
            words.whole(row["tight_scenarios"]),
            words.usd(row["usd_per_hour"]),
            words.usd(row["purchase_usd"]),
            answer.ratio(row["cost_ratio"]),
            "yes" * row["frontier"],
            answer.EVIDENCE_WORDS[row["evidence"]],
        )
        for row in table.iter_rows(named=True)
    )
    header = (
        "Rank",
        "Configuration",
        "Nodes",
        "Runs",
        "Tight",
        "Rent an hour",
        "To buy",
        "Per token",
        "Ladder",
        "Speed rests on",
    )
    return plain(header, rows, (0, *range(2, 8)))


def estimates(frame: pl.DataFrame, units: str) -> str:
    parts = {"Weights": "weights", "Gradients": "gradients", "Optimizer": "optimizer", "Activations": "activations",
             "KV cache": "kv_cache", "Allocated": "peak_allocated", "Needed": "needed", "Limit": "limit"}  # fmt: skip

    def amount(value: int | None) -> str:
        if value is None:
            return words.MISSING
        # Whole MiB are rounded down, as the frameworks' logs do.
        return f"{value // UNIT_BYTES[units]:,}" if units == "MiB" else f"{value / UNIT_BYTES[units]:,.2f}"

    rows = (
        (
            words.name(row),
            *(amount(row[f"{part}_bytes"]) for part in parts.values()),
            words.figure(row["tokens_per_s_per_gpu"]),
            row["gpu"],
            row["verdict"],
            row["reason"],
        )
        for row in frame.iter_rows(named=True)
    )
    table = plain(("Scenario", *parts, "Tokens/s/GPU", "GPU", "Verdict", "Reason"), rows, range(1, 10), widest=200)
    return f"Memory in {units} for each GPU.\n{table}"


def models(frame: pl.DataFrame) -> str:
    rows = (
        (
            name,
            kind,
            words.figure(total / 1e9),
            words.figure(active / 1e9),
            layers,
            words.whole(context),
            form,
        )
        for name, kind, total, active, layers, context, form in frame.rows()
    )
    return plain(("Model", "Type", "Parameters (B)", "Active (B)", "Layers", "Context", "Quantised"), rows, range(2, 6))


def gpus(frame: pl.DataFrame, units: str) -> str:
    def dated(row: words.Row, price: str, date: str) -> tuple[str, str]:
        return words.usd(row[price]), "yours" if price in row["user_facts"] else row[date]

    rows = (
        (
            row["gpu"],
            row["class"],
            words.size(row["capacity_bytes"], units),
            words.whole(row["bandwidth_gbs"]),
            words.whole(row["bf16_tflops"]),
            row["gpus_per_node"],
            *dated(row, "usd_per_hour", "rent_date"),
            *dated(row, "purchase_usd", "purchase_date"),
        )
        for row in frame.iter_rows(named=True)
    )
    return plain(
        (
            "GPU",
            "Class",
            "Usable",
            "GB/s",
            "bf16 TFLOPS",
            "A node",
            "Rent an hour",
            "As of",
            "Purchase",
            "As of",
        ),
        rows,
        (2, 3, 4, 5, 6, 8),
    )
