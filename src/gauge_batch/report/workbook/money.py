"""The sheets of live formulas: summary, costs, power and charts. They restate `planner/costs.py`."""

from typing import Any

import polars as pl
from xlsxwriter.utility import xl_col_to_name

from gauge_batch.planner.planning import Planned
from gauge_batch.planner.portfolio import summed_lines
from gauge_batch.report import words
from gauge_batch.report.workbook.book import NAVY, NO_PRICE, NUMBER_FORMATS, Book, Field
from gauge_batch.schema.tables import RANK_BY

SUMMARY_JOBS = 200
COST_LINES = 1000
CHARTED_JOBS = 20
CURRENT = "The ranking matches the inputs."
STALE = (
    "STALE RANKING: an input has changed. Costs are up to date; run gauge-batch plan on this workbook to rank again."
)
c = pl.col


def priced(formula: str, *needs: str) -> str:
    """A missing price stays missing, and never counts as zero."""
    return f'=IF(COUNT({",".join(f"{{{name}}}" for name in needs)})={len(needs)},{formula},"{NO_PRICE}")'


def _money(header: str, key: str, formula: str, *needs: str, style: str = "whole") -> Field:
    return Field(header, key, style, priced(formula, *needs), NO_PRICE)


RENT = _money("Rent (USD/h)", "usd_per_hour", "{total_gpus}*{rent}", "rent", style="two")
_SAVING = "({rent_usd_per_year}-{running_usd_per_year})"
COSTS = (
    Field("Job", "job_name"),
    Field("GPU", "gpu"),
    Field("Your own figures", "user_facts"),
    Field("GPUs needed", "total_gpus", "whole"),
    Field("Nodes needed", "nodes", "whole"),
    Field("Spare policy", "policy"),
    Field("Spares as planned", "planned_spares", "whole"),
    Field(
        "Spare nodes",
        "spare_nodes",
        "whole",
        '=IF({policy}="load",serving_spare_nodes,IF({policy}="training",INT({nodes}*training_spare_share+0.5),{planned_spares}))',
    ),
    Field("Nodes to order", "order_nodes", "whole", "={nodes}+{spare_nodes}"),
    Field("GPUs a node", "gpus_per_node", "whole"),
    Field("Node power (kW)", "node_kw", "one", missing="unknown"),
    Field("Spans nodes", "spans_nodes"),
    _money("Servers (USD)", "servers_usd", "{order_nodes}*{gpus_per_node}*{price}", "price"),
    _money(
        "Network (USD)",
        "network_usd",
        'IF({spans_nodes}="yes",{servers_usd}*network_share/(1-network_share),0)',
        "price",
    ),
    _money("Purchase (USD)", "order_usd", "{servers_usd}+{network_usd}", "price"),
    _money("Power (kW)", "order_kw", "{order_nodes}*{node_kw}", "node_kw", style="one"),
    _money("Depreciation (USD/year)", "depreciation_usd", "{order_usd}/life_years", "price"),
    _money(
        "Electricity (USD/year)",
        "electricity_usd",
        "{order_kw}*power_draw_share*pue*8760*electricity_usd_per_kwh",
        "node_kw",
    ),
    _money("Hosting (USD/year)", "hosting_usd", "{order_kw}*hosting_usd_per_kw_month*12", "node_kw"),
    _money("Support (USD/year)", "support_usd", "{order_usd}*support_share", "price"),
    Field("Licences (USD/year)", "licences_usd", "whole", "={order_nodes}*{gpus_per_node}*licence_usd_per_gpu_year"),
    _money("Running (USD/year)", "running_usd_per_year", "SUM({electricity_usd}:{licences_usd})", "price", "node_kw"),
    _money(
        "Owning (USD/year)", "owned_usd_per_year", "{depreciation_usd}+{running_usd_per_year}", "running_usd_per_year"
    ),
    RENT,
    _money("Rent (USD/year)", "rent_usd_per_year", "{usd_per_hour}*8760*utilisation", "rent"),
    _money(
        "Break-even utilisation",
        "break_even_utilisation",
        "{owned_usd_per_year}/8760/{usd_per_hour}",
        "owned_usd_per_year",
        "rent",
        style="percent",
    ),
    _money(
        "Payback (months)",
        "payback",
        f'IF({_SAVING}*life_years>={{order_usd}},12*{{order_usd}}/{_SAVING},"never")',
        "owned_usd_per_year",
        "rent",
        style="one",
    ),
)


def _total(cells: str) -> str:
    return f'=IF(COUNT({cells})=ROWS({cells}),SUM({cells}),"{NO_PRICE}")'


def write_costs(book: Book, plan: Planned) -> dict[str, str]:
    order = plan.review.order
    policy = (
        pl.when(c.mode == "training")
        .then(pl.lit("training"))
        .when("has_demand")
        .then(pl.lit("load"))
        .otherwise(pl.lit("none"))
    )
    order = order.head(COST_LINES).with_columns(policy=policy)
    if plan.review.order.height > COST_LINES:
        rest = summed_lines(plan.review.order.slice(COST_LINES), plan.settings)
        order = pl.concat(
            [order, rest.with_columns(job_name=pl.format("{} more jobs", "jobs"), policy=pl.lit("summed"))],
            how="diagonal",
        )
    known = order["break_even_utilisation"].is_not_null()
    payback = [
        months or ("never" if both else None) for months, both in zip(order["payback_months"], known, strict=True)
    ]
    ranges = book.table(
        "Costs",
        order.with_columns(planned_spares="spare_nodes", payback=pl.Series(payback, dtype=pl.Object)),
        COSTS,
    )
    if order.height:
        sheet, row = book.sheet("Costs"), order.height + 2
        book.text(sheet, row, 0, "Total", bold=True, top=1)
        for column, field in enumerate(COSTS):
            if field.key in plan.review.total and field.key != "break_even_utilisation":
                style = book.format(bold=True, top=1, align="right", num_format=NUMBER_FORMATS[field.style])
                sheet.write_formula(row, column, _total(ranges[field.key]), style, _shown(plan.review.total[field.key]))
                book.book.define_name(f"total_{field.key}", f"=Costs!${xl_col_to_name(column)}${row + 1}")
    return ranges


def _shown(value: float | None) -> float | str:
    return NO_PRICE if value is None else value


def write_power(book: Book, plan: Planned, costs: dict[str, str]) -> None:
    def summed(key: str) -> str:
        return f"SUMPRODUCT(--({costs['gpu']}={{gpu}}),{costs[key]})"

    book.table(
        "Order by GPU",
        plan.review.order_by_gpu,
        [
            Field("GPU", "gpu"),
            Field("Nodes to order", "order_nodes", "whole", f"={summed('order_nodes')}"),
            Field("GPUs a node", "gpus_per_node", "whole"),
            Field("GPUs", "order_gpus", "whole", "={order_nodes}*{gpus_per_node}"),
            _money("Purchase (USD)", "order_usd", summed("order_usd"), "price"),
            _money("Rent (USD/h)", "usd_per_hour", summed("usd_per_hour"), "rent", style="two"),
            Field("Node power (kW)", "node_kw", "one", missing="unknown"),
            Field("Power (kW)", "order_kw", "one", "={order_nodes}*{node_kw}"),
            Field("Nodes a rack", "nodes_per_rack", "whole", "=INT(rack_kw/{node_kw}+0.000000001)"),
            Field(
                "Racks",
                "racks",
                "whole",
                '=IF(N({nodes_per_rack})>0,ROUNDUP({order_nodes}/{nodes_per_rack},0),"none fits")',
                "none fits",
            ),
            Field("Nodes if jobs share, no spares", "pooled_nodes", "whole"),
        ],
    )


def write_summary(book: Book, plan: Planned, costs: dict[str, str], limits: list[str]) -> None:
    sheet, review = book.sheet("Summary"), plan.review
    lines = review.order.select("job_key", "shared_with").with_row_index("line", 1)
    jobs = review.picks.filter("counted").join(lines, on="job_key", how="left", maintain_order="left")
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
    unanswered = review.picks.filter("counted", ~c.answered).height
    book.text(
        sheet,
        1,
        0,
        (
            f"{words.count(review.picks.height, 'scenario')}, ranked by {RANK_BY[plan.settings.rank_by]}. "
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
    if review.order.height:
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
                _shown(review.total[key]),
            )
        sheet.set_column(2, 6, 17)
    for row, note in enumerate(limits, top + jobs.height + 2):
        book.text(sheet, row, 0, note, font_color="#6E4700")


def write_charts(book: Book, plan: Planned, memory: dict[str, str], memory_rows: int) -> None:
    sheet, total, years = book.sheet("Charts"), plan.review.total, plan.settings.life_years

    def chart(kind: dict[str, str], title: str, cell: str, height: int = 340) -> Any:
        made = book.book.add_chart(kind)
        made.set_title({"name": title, "name_font": {"size": 12}})
        made.set_legend({"position": "bottom"})
        made.set_size({"width": 700, "height": height})
        sheet.insert_chart(cell, made)
        return made

    grid = {"visible": True, "line": {"color": "#D9DEE4"}}
    if total["order_usd"] and total["rent_usd_per_year"] and total["running_usd_per_year"] is not None:
        steps = pl.DataFrame({"share": [n / 5 for n in range(6)]}).with_columns(year=c.share * years)
        spent = steps.with_columns(
            rented=c.year * total["rent_usd_per_year"],
            bought=total["order_usd"] + c.year * total["running_usd_per_year"],
        )
        cells = book.table("Charts", spent, [
            Field("Share of life", "share", "percent"), Field("Year", "year", "one", "={share}*life_years"),
            Field("Rent (USD)", "rented", "whole", "={year}*total_rent_usd_per_year"),
            Field("Buy (USD)", "bought", "whole", "=total_order_usd+{year}*total_running_usd_per_year"),
        ])  # fmt: skip
        lines = chart({"type": "line"}, "Cumulative rent against purchase", "F2")
        for name, key, line in (
            ("Rent", "rented", {"color": "#B96A00", "dash_type": "dash"}),
            ("Buy", "bought", {"color": NAVY}),
        ):
            lines.add_series(
                {"name": name, "categories": f"={cells['year']}", "values": f"={cells[key]}", "line": line}
            )
        lines.set_x_axis({"name": "Years", "position_axis": "on_tick"})
        lines.set_y_axis({"name": "USD spent so far", "num_format": "#,##0", "major_gridlines": grid})

    def first(key: str) -> str:
        return f"={memory[key].rpartition('$')[0]}${1 + min(memory_rows, CHARTED_JOBS)}"

    bars = chart(
        {"type": "bar", "subtype": "stacked"},
        f"Memory for each GPU at the peak, and room left ({plan.settings.units})",
        "F20",
        160 + 26 * min(memory_rows, CHARTED_JOBS),
    )
    parts = {
        "weights_bytes": ("Weights", NAVY),
        "optimizer_bytes": ("Optimizer", "#4B7FB3"),
        "peak_growing_bytes": ("Gradients or cache", "#3D9B8C"),
        "peak_activations_bytes": ("Activations", "#F0BC5E"),
        "other_bytes": ("Buffers", "#B9C0C8"),
        "room_bytes": ("Room left", "#FFFFFF"),
    }
    for key, (name, colour) in parts.items():
        bars.add_series(
            {
                "name": name,
                "categories": first("id"),
                "values": first(key),
                "fill": {"color": colour},
                "border": {"color": "#8D97A3"},
                "gap": 50,
            }
        )
    bars.set_y_axis({"reverse": True})
    bars.set_x_axis({"num_format": "#,##0", "major_gridlines": grid})
