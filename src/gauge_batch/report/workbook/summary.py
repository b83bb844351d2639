"""The first sheet: the conclusion, the ladder and the fleet. Its prices are live."""

import math
from typing import Any

import polars as pl

from gauge_batch.planner.fleet.fleet import Fleet
from gauge_batch.planner.measured import Measured
from gauge_batch.planner.plan import Plan
from gauge_batch.report import answer, carried, fleet, measured, notices, words
from gauge_batch.report.labels import Namer
from gauge_batch.report.workbook import charts
from gauge_batch.report.workbook.book import (
    LINE_POINTS,
    NAVY,
    NUMBER_FORMATS,
    SOFT,
    VERDICT_COLOURS,
    Book,
    Field,
    Stack,
)
from gauge_batch.report.workbook.inputs import changed_inputs
from gauge_batch.report.workbook.money import priced_field
from gauge_batch.schema.expressions import c, joined, say, text

SUMMARY_JOBS = 200
PRINTED_TYPES = 12
CURRENT = "The ranking matches the settings and prices. After any other edit, plan this workbook again."
STALE = (
    "STALE RANKING: an input has changed. Costs follow the prices, and the settings that act at once; run gauge-batch "
    "plan on this workbook for the rest."
)
_LABEL, _PROSE = 26, 48
WIDTHS = (_LABEL, 9, 17, 11, 10, 16, 16, 21, _PROSE, _PROSE)  # the tables share their columns
_SENTENCE_COLUMNS, _SENTENCE_CHARACTERS = 9, 125
_CONFIGURATION = (
    Field("GPUs", "gpus", "whole"), Field("Scenarios run", "scenarios", "whole"),
    Field("More that are tight", "tight_scenarios", "whole"),
    priced_field("Rent (USD/h)", "usd_per_hour", "{gpus}*{rent}", "rent", style="two"),
    priced_field("Purchase (USD)", "purchase_usd", "{gpus}*{price}", "price"),
    Field("Cost per token", "cost_ratio", "times"), Field("Speed rests on", "rests_on"),
)  # fmt: skip
_LEAVES = Field("Leaves out", "leaves", "prose", widest=_PROSE)


def write_summary(book: Book, plan: Plan, namer: Namer, limits: list[str]) -> None:
    stack = Stack(book, "Summary")
    _write_head(stack, plan)
    rungs = answer.ladder_rows(plan.grid.ladder, namer) if plan.grid.is_asked else []
    ladder = _write_ladder(stack, rungs) if rungs else {}
    if plan.fleet and plan.fleet.lines.height:
        _write_fleet(stack, plan.fleet)
    if plan.fleet:
        _write_jobs(stack, plan, plan.fleet, namer)
    if loads := carried.rows(plan, namer):
        _write_carried(stack, plan, loads)
    if plan.measured:
        _write_runs(stack, plan.measured, plan.fleet, namer)
    for note in limits:
        stack.line(note, font_color=VERDICT_COLOURS["tight"][1])
    stack.row += bool(limits)
    if len(rungs) > 1:
        stack.sheet.set_h_pagebreaks([stack.row] * (len(rungs) > 5 or plan.job_picks.height > 0))
        charts.ladder(stack, ladder)
    if plan.grid.is_asked and plan.grid.configurations.height:
        _write_types(stack, plan, namer)
    for column, width in enumerate(WIDTHS):
        stack.sheet.set_column(column, column, width)


def _write_head(stack: Stack, plan: Plan) -> None:
    book, sheet = stack.book, stack.sheet

    def sentence(said: str, **style: object) -> None:
        points = 4 + 18 * math.ceil(len(said) / _SENTENCE_CHARACTERS)
        stack.wrapped(said, 0, _SENTENCE_COLUMNS - 1, points, **style, font_size=13)
        stack.row += 1

    stack.line(f"GPU plan: {plan.source.name}", bold=True, font_color=SOFT)
    sentence(" ".join(answer.conclusion(plan)), bold=True, font_color=NAVY)
    check = f'=IF({changed_inputs(book, plan)}=0,"{CURRENT}","{STALE}")'
    sheet.write_formula(stack.row, 0, check, book.format(font_color=VERDICT_COLOURS["fits"][1]), CURRENT)
    stack.row += 1
    fill, ink = VERDICT_COLOURS["no"]
    book.shade(sheet, "A3:J3", {"type": "formula", "criteria": '=LEFT($A$3,5)="STALE"'}, fill, ink)
    alarms = [f"{answer.refusal(plan.source)} See the Problems sheet."] * bool(plan.source.errors)
    if missing := plan.picks.filter("in_grid", ~c.answered).height:
        alarms.append(f"No answer for {words.count(missing, 'scenario')}. Picks gives the reason.")
    if missing := plan.left_out.height:
        alarms.append(f"No answer for {words.count(missing, 'job')}. The table of jobs below gives the reason.")
    for alarm in alarms:
        sentence(alarm, bold=True, bg_color=fill, font_color=ink)
    fill, ink = VERDICT_COLOURS["tight"]
    for doubt in notices.doubts(plan.source):
        sentence(f"Check your sheet: {doubt}", bg_color=fill, font_color=ink)
    stack.row += 1


def _write_ladder(stack: Stack, rungs: list[dict[str, Any]]) -> dict[str, str]:
    needs = text(c.parallel_scenarios > 0, say("runs {} of its scenarios only with megatron", c.parallel_scenarios))
    loses = text(c.dropped > 0, say("loses {}", c.dropped))
    frame = pl.DataFrame(rungs, infer_schema_length=None).with_columns(
        adds=joined(say("{}: {}", c.added, c.adds), loses, needs)
    )
    fields = [
        Field("Configuration", "configuration"),
        *_CONFIGURATION,
        Field("Adds over the cheaper rung", "adds", "prose", widest=_PROSE),
        _LEAVES,
    ]
    note = f"Tight is too near the memory limit to count as run. Cost per token is {answer.PER_TOKEN}"
    return stack.table("What each budget runs", frame, fields, note)


def _write_types(stack: Stack, plan: Plan, namer: Namer) -> None:
    rows = []
    for gpu, owned, on_owned in plan.grid.by_gpu.select("gpu", "owned", "on_owned").rows():
        rungs = answer.ladder_rows(plan.grid.ladders[gpu], namer)
        steps = [f"{rung['scenarios']:,} on {rung['gpus']:,.0f}" for rung in rungs]
        rows.append(rungs[-1] | {"steps": ", ".join(steps) + f"; your {owned:,.0f} run {on_owned:,}" * (owned > 0)})
    fields = [
        Field("GPU", "gpu"),
        *_CONFIGURATION,
        Field("Scenarios on so many GPUs", "steps", "prose", widest=_PROSE),
        _LEAVES,
    ]
    note = "Each at its most. The Grid sheet has the fewest of each type for each scenario, blank where none will do."
    top = stack.row + 2
    stack.table("By GPU type", pl.DataFrame(rows, infer_schema_length=None), fields, note)
    stack.sheet.print_area(0, 0, top + min(len(rows), PRINTED_TYPES), len(WIDTHS) - 1)


def _write_fleet(stack: Stack, found: Fleet) -> None:
    code, _, usd_per_unit = words.CURRENCY.get()
    rate = f"/{usd_per_unit!r}" * (usd_per_unit != 1)
    told = fleet.line_rows(found)
    lines = found.lines.with_columns(
        *(pl.Series(name, [row[name] for row in told]) for name in ("source", "paid", "for_jobs")),
        span=pl.Series([row["span"].replace("–", " to ") for row in told]),
        value=c.usd / usd_per_unit, formula=say(f"=INDEX(line_usd,{{}}){rate}", c.line + 1),
        rests_on=c.evidence.replace(answer.EVIDENCE_WORDS),
    )  # fmt: skip
    fields = [
        Field("From", "source", "prose", widest=_LABEL), Field("GPUs", "gpus", "whole"), Field("GPU", "gpu"),
        Field("Term", "paid"), Field("Instances", "instances", "whole"), Field("Spare GPUs", "spare_gpus", "whole"),
        Field(f"Costs ({code})", "value", "whole", formulas="formula"), Field("Months", "span"),
        Field("For", "for_jobs", "prose", widest=_PROSE), Field("Speed rests on", "rests_on"),
    ]  # fmt: skip
    stack.table(
        "What to acquire",
        lines,
        fields,
        "What is rented by the hour is counted at its peak. Cash flow has the working.",
    )
    stack.row -= 1
    style = stack.book.format(bold=True, top=1, align="right", num_format=NUMBER_FORMATS["whole"])
    stack.sheet.write_formula(stack.row, 6, f"=SUM(line_usd){rate}", style, found.usd / usd_per_unit)
    stack.line("Total", bold=True, top=1)
    for note in (*fleet.money_notes(found), fleet.power(found)):
        stack.line(note, font_color=SOFT)
    stack.row += 1
    _write_compared(stack, "The next best ways, as planned", fleet.rival_rows(found), fleet.challenges(found))
    _write_compared(stack, "If an assumption is off, as planned", fleet.trial_rows(found), [])


def _write_compared(stack: Stack, title: str, rows: list[tuple[str, ...]], notes: list[str]) -> None:
    """No table, since its last column is far wider than those that the tables share."""
    if not rows and not notes:
        return
    stack.line(title, bold=True, font_size=13, font_color=NAVY)
    for name, cost, change, said in rows:
        stack.book.text(stack.sheet, stack.row, 2, cost, align="right")
        stack.book.text(stack.sheet, stack.row, 3, change, align="right")
        points = LINE_POINTS * math.ceil(len(said) / (sum(WIDTHS[4:]) - 10))
        stack.wrapped(said, 4, len(WIDTHS) - 1, points, align="left", indent=1)  # one long line would shrink the page
        stack.line(name)
    for note in notes:
        stack.line(f"Challenger: {note}")
    stack.row += 1


def _write_jobs(stack: Stack, plan: Plan, found: Fleet, namer: Namer) -> None:
    alone = {row["job_key"]: row for row in plan.job_picks.filter("answered").iter_rows(named=True)}

    def remarks(job: words.Row) -> str:
        pick: words.Row = alone.get(job["job_key"], {"cases": 1, "too_close": False})
        said = [
            *words.margins(job),
            f"Tight: {job['reason']}" * (job["verdict"] == "tight"),
            words.ON_PAPER * (job["evidence"] == "spec"),
            "split over two GPU types" * job["is_split"],
            f"the most demanding of {pick['cases']} cases" * (pick["cases"] > 1),
            f"alone, {pick.get('gpu')} and {pick.get('runner_up_gpu')} are too close to call" * pick["too_close"],
        ]
        return "; ".join(filter(None, said))

    placed = namer.on_jobs(found.jobs.head(SUMMARY_JOBS)).to_dicts() if found.lines.height else []
    rows = [
        job
        | {
            "paid": fleet.paid_as(job),
            "how": f"{job['framework']}: " * (not job["is_parallel"]) + words.placement(job),
            "remark": remarks(job),
        }
        for job in placed
    ]
    missing = (
        namer.on_jobs(plan.left_out.head(SUMMARY_JOBS)).select("label", remark="No answer: " + c.reason).to_dicts()
    )
    fields = [
        Field("Job", "label", "prose", widest=_LABEL), Field("GPUs", "total_gpus", "whole"), Field("GPU", "gpu"),
        Field("GPUs at most", "most_gpus", "whole"), Field("Replicas", "replicas", "whole"),
        Field("Runs a month", "runs_per_month", "general"), Field("Days a run", "days", "two"),
        Field("Paid as", "paid", "prose", widest=WIDTHS[7]), Field("How it runs", "how", "prose", widest=_PROSE),
        Field("Remarks", "remark", "prose", widest=_PROSE),
    ]  # fmt: skip
    frame = pl.DataFrame(
        [{field.key: row.get(field.key) for field in fields} for row in missing + rows], infer_schema_length=None
    )
    note = "At its peak in its first month, without spares. Picks has each job's best option on its own."
    note += f" These are the first {SUMMARY_JOBS}; --table fleet names them all." * (
        plan.job_picks.height > SUMMARY_JOBS
    )
    stack.table("The jobs", frame, fields, note)


def _write_runs(stack: Stack, runs: Measured, found: Fleet | None, namer: Namer) -> None:
    def frame(headers: tuple[str, ...], rows: list[tuple[str, ...]]) -> tuple[pl.DataFrame, list[Field]]:
        fields = [Field(header, header, "prose", widest=width) for header, width in zip(headers, WIDTHS, strict=False)]
        return pl.DataFrame(rows, list(headers), orient="row"), fields

    if changes := measured.change_rows(runs.changes.head(SUMMARY_JOBS), namer):
        stack.table("Decisions that your runs changed", *frame(measured.CHANGE_HEADERS, changes))
    figures = measured.run_rows(runs.runs.head(SUMMARY_JOBS))
    stack.table("Your runs", *frame(measured.RUN_HEADERS, figures), measured.summary(runs, found))


def _write_carried(stack: Stack, plan: Plan, loads: list[tuple[str, ...]]) -> None:
    labels, *_, ways = zip(*loads, strict=True)
    frame = plan.carried.select(
        "gpu", "held", "peak_requests_per_s", c.carried_requests_per_s.fill_null(0), "copies", "gpus",
        label=pl.Series(labels), how=pl.Series(ways), whose=text(c.is_owned, "owned", "pinned"),
        rests_on=c.evidence.replace(answer.EVIDENCE_WORDS),
    )  # fmt: skip
    fields = [
        Field("Serving", "label", "prose", widest=_LABEL), Field("GPUs", "held", "whole"), Field("GPU", "gpu"),
        Field("Requests/s", "carried_requests_per_s", "two"), Field("Its peak", "peak_requests_per_s", "two"),
        Field("GPUs a replica", "gpus", "whole"), Field("They are", "whose"), Field("Speed rests on", "rests_on"),
        Field("How", "how", "prose", widest=_PROSE),
    ]  # fmt: skip
    stack.table(carried.TITLE, frame, fields, carried.NOTE)
