"""The first sheet: the conclusion, the ladder and the order. Its prices are live."""

import math
from typing import Any

import polars as pl

from gauge_batch.planner.jobs.owned import Owned
from gauge_batch.planner.measured import Measured
from gauge_batch.planner.plan import Plan
from gauge_batch.report import answer, carried, measured, words
from gauge_batch.report.labels import Namer
from gauge_batch.report.workbook import charts
from gauge_batch.report.workbook.book import NAVY, NUMBER_FORMATS, SOFT, VERDICT_COLOURS, Book, Field, Stack
from gauge_batch.report.workbook.money import COST_LINES, priced_field, stored_price
from gauge_batch.schema.expressions import c, joined, say, text, when

SUMMARY_JOBS = 200
PRINTED_TYPES = 12
CURRENT = "The ranking matches the inputs."
STALE = (
    "STALE RANKING: an input has changed. The tables' costs are up to date; run gauge-batch plan on this workbook to "
    "rank again."
)
_LABEL, _PROSE = 26, 48
WIDTHS = (_LABEL, 9, 17, 11, 10, 12, 13, 21, _PROSE, _PROSE)  # the tables share their columns
_SENTENCE_COLUMNS, _SENTENCE_CHARACTERS = 9, 125
_CONFIGURATION = (
    Field("GPUs", "gpus", "whole"), Field("Scenarios run", "scenarios", "whole"),
    Field("More that are tight", "tight_scenarios", "whole"),
    priced_field("Rent (USD/h)", "usd_per_hour", "{gpus}*{rent}", "rent", style="two"),
    priced_field("Purchase (USD)", "purchase_usd", "{gpus}*{price}", "price"),
    Field("Cost per token", "cost_ratio", "times"), Field("Speed rests on", "rests_on"),
)  # fmt: skip
_FROM_COSTS = (
    Field("Nodes with spares", "order_nodes", "whole"), Field("Rent (USD/h)", "usd_per_hour", "two"),
    Field("Purchase (USD)", "order_usd", "whole"),
)  # fmt: skip
_LEAVES = Field("Leaves out", "leaves", "prose", widest=_PROSE)


def write_summary(book: Book, plan: Plan, namer: Namer, costs: dict[str, str], limits: list[str]) -> None:
    stack = Stack(book, "Summary")
    _write_head(stack, plan)
    rungs = answer.ladder_rows(plan.grid.ladder, namer) if plan.grid.is_asked else []
    ladder = _write_ladder(stack, rungs) if rungs else {}
    if plan.job_picks.height:
        _write_order(stack, plan, namer, costs)
    if plan.owned:
        _write_owned(stack, plan.owned)
    if loads := carried.rows(plan, namer):
        _write_carried(stack, plan, loads)
    if plan.measured:
        _write_runs(stack, plan.measured, namer)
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
    stack.sheet.set_column(len(WIDTHS), len(WIDTHS), None, None, {"hidden": True})  # each job's line in Costs


def _write_head(stack: Stack, plan: Plan) -> None:
    book, sheet = stack.book, stack.sheet

    def sentence(said: str, **style: object) -> None:
        style |= {"text_wrap": True, "font_size": 13}
        sheet.merge_range(stack.row, 0, stack.row, _SENTENCE_COLUMNS - 1, "", book.format(**style))
        sheet.set_row(stack.row, 4 + 18 * math.ceil(len(said) / _SENTENCE_CHARACTERS))  # merged cells do not grow
        stack.line(said, **style)

    stack.line(f"GPU plan: {plan.source.name}", bold=True, font_color=SOFT)
    sentence(" ".join(answer.conclusion(plan)), bold=True, font_color=NAVY)
    check = f'=IF(SUM(changed_settings,changed_prices)=0,"{CURRENT}","{STALE}")'
    sheet.write_formula(stack.row, 0, check, book.format(font_color=VERDICT_COLOURS["fits"][1]), CURRENT)
    stack.row += 1
    fill, ink = VERDICT_COLOURS["no"]
    book.shade(sheet, "A3:J3", {"type": "formula", "criteria": '=LEFT($A$3,5)="STALE"'}, fill, ink)
    alarms = [f"{answer.refusal(plan.source)} See the Problems sheet."] * bool(plan.source.errors)
    for noun, picks in (("scenario", plan.picks.filter("in_grid")), ("job", plan.job_picks)):
        if missing := picks.filter(~c.answered).height:
            alarms.append(f"No answer for {words.count(missing, noun)}. Picks gives the reason.")
    for alarm in alarms:
        sentence(alarm, bold=True, bg_color=fill, font_color=ink)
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


def _write_order(stack: Stack, plan: Plan, namer: Namer, costs: dict[str, str]) -> None:
    lines = plan.order.lines.select("job_key").with_row_index("line", 1)
    jobs = namer.on_jobs(plan.job_picks.head(SUMMARY_JOBS)).join(lines, on="job_key", how="left", maintain_order="left")
    ordered = c.line.is_not_null()
    chances = {value: words.chance(value) for value in jobs["chance"].drop_nulls().unique()}
    remark = joined(
        text(c.answered, text(c.verdict == "tight", "Tight: " + c.reason), "No answer: " + c.reason),
        text(c.answered & ~ordered, "takes turns on another job's nodes"),
        text(c.cases > 1, say("the most demanding of {} cases", c.cases)),
        text(c.answered & (c.evidence == "spec"), words.ON_PAPER),
        text(c.too_close, "too close to call"),
        c.chance.replace_strict(chances, default=None, return_dtype=pl.String) + " that the pick wins",
        text(~c.user_facts.is_in(["", "owned"]), "your " + c.user_facts),
        text(c.evidence == "yours", "your measured throughput"),
    )
    jobs = jobs.with_columns(
        when(ordered, c("order_nodes", "usd_per_hour", "order_usd"), None).name.keep(),
        when(c.answered, c("total_gpus", "gpu"), None).name.keep(),
        layout=text(c.answered, text(c.is_parallel, c.layout, c.framework + " · " + c.layout)),
        remark=remark,
    )
    linked = [field._replace(formula=f"=INDEX({costs[field.key]},{{line}})" if costs else "") for field in _FROM_COSTS]
    fields = [
        Field("Job", "label", "prose", widest=_LABEL), Field("GPUs needed", "total_gpus", "whole"),
        Field("GPU", "gpu"), *linked, Field("Runner-up's gap", "runner_up_gap", "change"),
        Field("Runner-up", "runner_up_gpu"), Field("Framework and layout", "layout", "prose", widest=_PROSE),
        Field("Remarks", "remark", "prose", widest=_PROSE), Field("Line in Costs", "line", "whole"),
    ]  # fmt: skip
    note = "A node is one server. The runner-up is the next best GPU type."
    if (count := plan.job_picks.height) > SUMMARY_JOBS:
        note += f" These are the first {SUMMARY_JOBS} of {count:,} jobs; Picks has them all."
        note += f" Costs sums those past {COST_LINES:,} by GPU." * (count > COST_LINES)
    stack.table("The order", jobs, fields, note)
    if costs:
        stack.row -= 1
        for column, field in enumerate(fields[: 3 + len(linked)]):
            if field.key in plan.order.total:
                style = stack.book.format(bold=True, top=1, align="right", num_format=NUMBER_FORMATS[field.style])
                stack.sheet.write_formula(
                    stack.row, column, f"=total_{field.key}", style, stored_price(plan.order.total[field.key])
                )
        stack.line("The whole order", bold=True, top=1)
        stack.row += 1


def _write_runs(stack: Stack, runs: Measured, namer: Namer) -> None:
    def frame(headers: tuple[str, ...], rows: list[tuple[str, ...]]) -> tuple[pl.DataFrame, list[Field]]:
        fields = [Field(header, header, "prose", widest=width) for header, width in zip(headers, WIDTHS, strict=False)]
        return pl.DataFrame(rows, list(headers), orient="row"), fields

    if changes := measured.change_rows(runs.changes.head(SUMMARY_JOBS), namer):
        stack.table("Decisions that your runs changed", *frame(measured.CHANGE_HEADERS, changes))
    figures = measured.run_rows(runs.runs.head(SUMMARY_JOBS))
    stack.table("Your runs", *frame(measured.RUN_HEADERS, figures), measured.summary(runs))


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


def _write_owned(stack: Stack, owned: Owned) -> None:
    counts = {"GPUs owned": "owned", "GPUs used": "used_gpus", "Nodes free": "free_nodes", "Nodes to buy": "buy_nodes"}
    fields = [
        Field("GPU", "gpu"), *(Field(*pair, "whole") for pair in counts.items()),
        Field("Purchase (USD)", "buy_usd", "whole", "={buy_nodes}*{gpus_per_node}*{price}"),
        Field("GPUs a node", "gpus_per_node", "whole"),
    ]  # fmt: skip
    stack.table("The GPUs that you own", owned.gpus, fields, "Jobs share nodes here, and no spares are added.")
    jobs = owned.jobs.head(SUMMARY_JOBS).rename({"status": "outcome"})
    fields = [
        Field("Job", "job_name"),
        Field("GPUs needed", "need", "whole"),
        Field("GPU", "gpu"),
        Field("Status", "outcome"),
    ]
    stack.table("Jobs on them", jobs, fields)
