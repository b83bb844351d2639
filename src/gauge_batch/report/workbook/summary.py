"""The first sheet: the order, read live from Costs."""

import polars as pl

from gauge_batch.planner.plan import Plan
from gauge_batch.report import words
from gauge_batch.report.workbook.book import NAVY, NUMBER_FORMATS, Book, Field
from gauge_batch.report.workbook.money import COST_LINES, stored_price
from gauge_batch.schema.expressions import c
from gauge_batch.schema.settings import RANK_BY

SUMMARY_JOBS = 200
CURRENT = "The ranking matches the inputs."
STALE = (
    "STALE RANKING: an input has changed. Costs are up to date; run gauge-batch plan on this workbook to rank again."
)


def write_summary(book: Book, plan: Plan, costs: dict[str, str], limits: list[str]) -> None:
    sheet = book.sheet("Summary")
    lines = plan.order.lines.select("job_key", "shared_with").with_row_index("line", 1)
    jobs = plan.picks.filter("counted").join(lines, on="job_key", how="left", maintain_order="left")
    if jobs.height > SUMMARY_JOBS:
        limits = [
            (
                f"This table lists the first {SUMMARY_JOBS} of {jobs.height:,} jobs; Picks has them all, and "
                f"Costs sums those past {COST_LINES:,} by GPU."
            ),
            *limits,
        ]
    ordered = c.line.is_not_null()
    remark = pl.concat_str(
        pl.when(~c.answered).then("No answer: " + c.reason).otherwise(c.reason),
        pl.when(c.answered & ~ordered).then(pl.lit("takes turns on another job's nodes")),
        pl.when("too_close").then(pl.lit("too close to call")),
        pl.when(c.user_facts != "").then("your " + c.user_facts),
        pl.when(c.measured_tokens_per_s_per_gpu.is_not_null()).then(pl.lit("your measured throughput")),
        separator="; ", ignore_nulls=True,
    )  # fmt: skip
    which = pl.concat_str(pl.when(c.id != c.job_name).then("id"), "variant", separator=", ", ignore_nulls=True)
    jobs = jobs.head(SUMMARY_JOBS).with_columns(
        pl.when(ordered).then(c("order_nodes", "usd_per_hour", "order_usd")).name.keep(),
        remark=remark,
        which=which,
    )

    def linked(header: str, key: str, style: str) -> Field:
        return Field(header, key, style, f"=INDEX({costs[key]},{{line}})")

    top = 6
    book.table(
        "Summary",
        jobs,
        [
            Field("Job", "job_name"),
            Field("GPU", "gpu"),
            Field("GPUs needed", "total_gpus", "whole"),
            linked("Nodes with spares", "order_nodes", "whole"),
            linked("Purchase (USD)", "order_usd", "whole"),
            linked("Rent (USD/h)", "usd_per_hour", "two"),
            Field("Verdict", "verdict"),
            Field("Layout", "layout"),
            Field("Alternative counted", "which"),
            Field("Runner-up", "runner_up_gpu"),
            Field("Its gap", "runner_up_gap", "change"),
            Field("Remarks", "remark", "prose"),
            Field("Line in Costs", "line", "whole"),
        ],
        top,
    )
    book.text(sheet, 0, 0, f"GPU plan: {plan.source.name}", bold=True, font_size=16, font_color=NAVY)
    sheet.set_row(0, 26)
    sheet.set_row(4, 22)
    refused = sum(problem.count for problem in plan.source.errors)
    unanswered = plan.picks.filter("counted", ~c.answered).height
    book.text(
        sheet,
        1,
        0,
        (
            f"{words.count(plan.picks.height, 'scenario')}, ranked by {RANK_BY[plan.settings.rank_by]}. "
            f"{words.count(unanswered, 'job')} with no answer; {words.count(refused, 'cell')} refused."
        ),
        font_color="#55616F",
    )
    sheet.write_formula(
        2,
        0,
        f'=IF(SUM(changed_settings,changed_prices)=0,"{CURRENT}","{STALE}")',
        book.format(font_color="#14602A"),
        CURRENT,
    )
    alarm = book.book.add_format({"font_color": "#951B14", "bg_color": "#FADCD9", "bold": True})
    sheet.conditional_format(2, 0, 2, 11, {"type": "formula", "criteria": '=LEFT($A$3,5)="STALE"', "format": alarm})
    if plan.order.lines.height:
        totals = (
            ("GPUs needed", "total_gpus", "whole"),
            ("Nodes to order", "order_nodes", "whole"),
            ("To buy (USD)", "order_usd", "whole"),
            ("To rent (USD/h)", "usd_per_hour", "two"),
            ("Power (kW)", "order_kw", "one"),
        )
        tint = {"bg_color": "#F3F6F9"}
        for column, label in enumerate(("The whole order", "")):
            sheet.write_blank(3, column, None, book.format(**tint))
            book.text(sheet, 4, column, label, bold=True, font_size=13, **tint)
        for column, (label, key, style) in enumerate(totals, 2):
            book.text(sheet, 3, column, label, align="right", font_color="#55616F", **tint)
            sheet.write_formula(
                4,
                column,
                f"=total_{key}",
                book.format(bold=True, font_size=13, align="right", num_format=NUMBER_FORMATS[style], **tint),
                stored_price(plan.order.total[key]),
            )
        sheet.set_column(2, 6, 17)
    for row, note in enumerate(limits, top + jobs.height + 2):
        book.text(sheet, row, 0, note, font_color="#6E4700")
