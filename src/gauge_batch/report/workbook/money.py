"""`Plan.order` as live formulas: each job on nodes of its own. They restate `planner/ranking/costs.py`."""

import polars as pl
from xlsxwriter.utility import xl_col_to_name

from gauge_batch.planner.plan import Plan
from gauge_batch.report.workbook.book import NO_PRICE, NUMBER_FORMATS, Book, Field, Stack
from gauge_batch.schema.expressions import c

COST_LINES = 1000


def priced(formula: str, *needs: str) -> str:
    """A missing price stays missing, and never counts as zero."""
    return f'=IF(COUNT({",".join(f"{{{name}}}" for name in needs)})={len(needs)},{formula},"{NO_PRICE}")'


def priced_field(header: str, key: str, formula: str, *needs: str, style: str = "whole") -> Field:
    return Field(header, key, style, priced(formula, *needs), NO_PRICE)


RENT = priced_field("Rent (USD/h)", "usd_per_hour", "{total_gpus}*{rent}", "rent", style="two")
_SAVING = "({rent_usd_per_year}-{running_usd_per_year})"
_WORKED = (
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
    priced_field("Servers (USD)", "servers_usd", "{order_nodes}*{gpus_per_node}*{price}", "price"),
    priced_field(
        "Network (USD)",
        "network_usd",
        'IF({spans_nodes}="yes",{servers_usd}*network_share/(1-network_share),0)',
        "price",
    ),
    priced_field("Purchase (USD)", "order_usd", "{servers_usd}+{network_usd}", "price"),
    priced_field("Power (kW)", "order_kw", "{order_nodes}*{node_kw}", "node_kw", style="one"),
    priced_field("Depreciation (USD/year)", "depreciation_usd", "{order_usd}/life_years", "price"),
    priced_field(
        "Electricity (USD/year)",
        "electricity_usd",
        "{order_kw}*power_draw_share*pue*8760*electricity_usd_per_kwh",
        "node_kw",
    ),
    priced_field("Hosting (USD/year)", "hosting_usd", "{order_kw}*hosting_usd_per_kw_month*12", "node_kw"),
    priced_field("Support (USD/year)", "support_usd", "{order_usd}*support_share", "price"),
    Field("Licences (USD/year)", "licences_usd", "whole", "={order_nodes}*{gpus_per_node}*licence_usd_per_gpu_year"),
    priced_field(
        "Running (USD/year)", "running_usd_per_year", "SUM({electricity_usd}:{licences_usd})", "price", "node_kw"
    ),
    priced_field(
        "Owning (USD/year)", "owned_usd_per_year", "{depreciation_usd}+{running_usd_per_year}", "running_usd_per_year"
    ),
    RENT,
    priced_field("Rent (USD/year)", "rent_usd_per_year", "{usd_per_hour}*8760*utilisation", "rent"),
    priced_field(
        "Break-even utilisation",
        "break_even_utilisation",
        "{owned_usd_per_year}/8760/{usd_per_hour}",
        "owned_usd_per_year",
        "rent",
        style="percent",
    ),
    priced_field(
        "Payback (months)",
        "payback",
        f'IF({_SAVING}*life_years>={{order_usd}},12*{{order_usd}}/{_SAVING},"never")',
        "owned_usd_per_year",
        "rent",
        style="one",
    ),
)
# What a reader wants comes first. The working follows.
_PRINTED = (
    "job_name", "gpu", "total_gpus", "order_nodes", "order_usd", "order_kw", "usd_per_hour", "rent_usd_per_year",
    "owned_usd_per_year", "break_even_utilisation", "payback",
)  # fmt: skip
COSTS = sorted(_WORKED, key=lambda field: _PRINTED.index(field.key) if field.key in _PRINTED else len(_PRINTED))


def _total(cells: str) -> str:
    return f'=IF(COUNT({cells})=ROWS({cells}),SUM({cells}),"{NO_PRICE}")'


def write_costs(book: Book, plan: Plan) -> None:
    order = plan.order.lines
    order = order.head(COST_LINES).with_columns(policy=c.spare_policy)
    if plan.order.lines.height > COST_LINES:
        rest = plan.order.summed_from(COST_LINES)
        order = pl.concat(
            [order, rest.with_columns(job_name=pl.format("{} more jobs", "jobs"), policy=pl.lit("summed"))],
            how="diagonal",
        )
    known = order["break_even_utilisation"].is_not_null()
    payback = [
        months or ("never" if both else None) for months, both in zip(order["payback_months"], known, strict=True)
    ]
    ranges, widths = book.table(
        "Costs",
        order.with_columns(planned_spares="spare_nodes", payback=pl.Series(payback, dtype=pl.Object)),
        COSTS,
        title="Costs",
    )
    stack = Stack(book, "Costs", order.height + 1)
    stack.widen(widths)
    for column, field in enumerate(COSTS):
        if field.key in plan.order.total and field.key != "break_even_utilisation":
            style = book.format(bold=True, top=1, align="right", num_format=NUMBER_FORMATS[field.style])
            stack.sheet.write_formula(
                stack.row, column, _total(ranges[field.key]), style, stored_price(plan.order.total[field.key])
            )
            book.name(f"total_{field.key}", f"Costs!${xl_col_to_name(column)}${stack.row + 1}")
    stack.line("Total", bold=True, top=1)
    stack.row += 1
    _write_power(stack, plan, ranges)
    stack.sheet.freeze_panes(0, 1)


def stored_price(value: float | None) -> float | str:
    return NO_PRICE if value is None else value


def _write_power(stack: Stack, plan: Plan, costs: dict[str, str]) -> None:
    def summed(key: str) -> str:
        return f"SUMPRODUCT(--({costs['gpu']}={{gpu}}),--({costs['gpus_per_node']}={{gpus_per_node}}),{costs[key]})"

    stack.table(
        "Order by GPU",
        plan.order.by_gpu,
        [
            Field("GPU", "gpu"),
            Field("Nodes to order", "order_nodes", "whole", f"={summed('order_nodes')}"),
            Field("GPUs a node", "gpus_per_node", "whole"),
            Field("GPUs", "order_gpus", "whole", "={order_nodes}*{gpus_per_node}"),
            priced_field("Purchase (USD)", "order_usd", summed("order_usd"), "price"),
            priced_field("Rent (USD/h)", "usd_per_hour", summed("usd_per_hour"), "rent", style="two"),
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
            Field("Nodes if jobs share", "pooled_nodes", "whole"),
        ],
    )
