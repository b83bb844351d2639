"""The fleet's money as live formulas over the prices. They restate `planner/fleet/supply.py` and `ledger.py`."""

import polars as pl

from gauge_batch.planner.fleet.fleet import Fleet
from gauge_batch.planner.fleet.supply import OWNED, is_hourly
from gauge_batch.report import fleet
from gauge_batch.report.workbook import charts
from gauge_batch.report.workbook.book import NUMBER_FORMATS, Book, Field, Stack
from gauge_batch.schema.expressions import c, say, text, when
from gauge_batch.schema.source import INPUTS_SHEET

SHEET = "Cash flow"
_KW_YEAR = "(power_draw_share*pue*8760*electricity_usd_per_kwh+hosting_usd_per_kw_month*12)"
_RUNNING = f"=({{size}}*({{gpu_kw}}*{_KW_YEAR}+licence_usd_per_gpu_year)+{{outlay_usd}}*support_share)/12"
_BOOK_VALUE = "={outlay_usd}*(1-(1-residual_share)*MIN(({end_month}-{start_month}+1)/MAX(ROUND(life_years*12,0),1),1))"
_HELD_USD = (
    "={held}*({outlay_usd}*(1+discount_rate)^(-({start_month}-1)/12)-{credit_usd}*(1+discount_rate)^(-{end_month}/12)"
    '+{monthly_usd}*SUMIFS(month_discount,month_number,">="&{start_month},month_number,"<="&{end_month}))'
)
_CREDITED = "=SUMPRODUCT((line_end_month={month})*line_held*line_credit_usd)"
_MONTH_USD = "={discount}*({paid_usd}-{credited_usd}*(1+discount_rate)^(-1/12))"
_LINES = (
    Field("Line", "number", "whole"), Field("GPU", "gpu"), Field("Term", "paid"),
    Field("First month", "start_month", "whole"), Field("Last month", "end_month", "whole"),
    Field("Instances held", "held", "whole"), Field("Price of one (USD)", "price_usd", "two", formulas="price_formula"),
    Field("One, at the start (USD)", "outlay_usd", "whole", formulas="outlay_formula"),
    Field("One, a month (USD)", "monthly_usd", "whole", formulas="monthly_formula"),
    Field("One's book value (USD)", "credit_usd", "whole", _BOOK_VALUE),
    Field("Present value (USD)", "usd", "whole", formulas="usd_formula"), Field("GPUs in one", "size", "whole"),
    Field("kW a GPU", "gpu_kw", "two"), Field("From", "source"),
)  # fmt: skip


def _by_use() -> pl.Expr:
    return is_hourly() | (c.term == OWNED)


def _lines(book: Book, found: Fleet) -> pl.DataFrame:
    told = fleet.line_rows(found)
    rows = found.lines.with_columns(pl.Series(name, [row[name] for row in told]) for name in ("paid", "source"))
    credits = found.solution.holds.select("offer", "start", "credit_usd")
    published = found.published_prices.select(
        "line", row=c.name.replace_strict(book.offer_rows, default=None, return_dtype=pl.Int64)
    )
    rows = rows.join(credits, on=["offer", "start"], how="left").join(published, on="line", how="left").sort("line")
    rate = c.currency.replace_strict(found.settings.usd_per_unit, default=None, return_dtype=pl.Float64)
    price = pl.coalesce(
        say("=INDEX(offer_prices,{})*{}", c.place + 1, rate),
        say(f"={INPUTS_SHEET}!$B${{}}", c.row),
        text(c.term == OWNED, "=0", text(c.term == "purchase", "={price}*{size}", "={rent}")),
    )
    return rows.with_columns(
        c.credit_usd.fill_null(0.0),
        number=c.line + 1,
        held=when(_by_use(), 0.0, c.instances),
        price_formula=price,
        outlay_formula=text(c.term == "purchase", "={price_usd}" + text(c.networked, "/(1-network_share)", ""), "=0"),
        monthly_formula=text(c.term.is_in(["purchase", OWNED]), _RUNNING, "={price_usd}*730"),
        usd_formula=text(
            _by_use(), "={monthly_usd}*" + say("SUMPRODUCT(month_discount,billed_{})", c.line + 1), _HELD_USD
        ),
    )


def write_cash_flow(book: Book, found: Fleet) -> None:
    stack, lines, months = Stack(book, SHEET), _lines(book, found), found.ledger.months
    note = "Prices follow Inputs and Offers at once. How many to take, and when, changes only on a new plan."
    cells = stack.table("Lines", lines, _LINES, note)
    for key in ("start_month", "end_month", "held", "outlay_usd", "monthly_usd", "credit_usd", "usd"):
        book.name(f"line_{key}", cells[key])
    stack.row -= 1
    style = book.format(bold=True, top=1, align="right", num_format=NUMBER_FORMATS["whole"])
    stack.sheet.write_formula(
        stack.row, [field.key for field in _LINES].index("usd"), "=SUM(line_usd)", style, found.usd
    )
    stack.line("Total", bold=True, top=1)
    stack.row += 1

    used = lines.filter(_by_use()).select("offer", "start", key=say("billed_{}", c.number), number=c.number)
    billed = found.ledger.cash.join(used, on=["offer", "start"])
    if billed.height:
        months = months.join(
            billed.pivot("key", index="month", values="billed"), on="month", how="left", maintain_order="left"
        )
    paid = (
        "=SUMPRODUCT((line_start_month<={month})*(line_end_month>={month})*line_held*line_monthly_usd)"
        "+SUMPRODUCT((line_start_month={month})*line_held*line_outlay_usd)"
    )
    paid += "".join(
        f"+{{{key}}}*INDEX(line_monthly_usd,{number})" for key, number in used.select("key", "number").rows()
    )
    fields = [
        Field("Month", "month", "whole"), Field("GPUs needed", "needed", "whole"), Field("GPUs held", "held", "whole"),
        Field("Rented at the peak", "rented", "whole"), Field("Paid (USD)", "paid_usd", "whole", paid),
        Field("Book value (USD)", "credited_usd", "whole", _CREDITED),
        Field("Discount factor", "discount", "factor", "=(1+discount_rate)^(-({month}-1)/12)"),
        Field("Present value (USD)", "usd", "whole", _MONTH_USD),
        Field("So far (USD)", "spent_usd", "whole", '=SUMIFS(month_usd,month_number,"<="&{month})'),
        *(Field(f"Line {number}: mean instances", key, "two") for key, number in used.select("key", "number").rows()),
    ]  # fmt: skip
    note = "Each month is paid as it starts, and a book value is credited as its month ends."
    cells = stack.table("Months", months.with_columns(c(used["key"].to_list()).fill_null(0.0)), fields, note)
    for name, key in {"month_number": "month", "month_discount": "discount", "month_usd": "usd"}.items():
        book.name(name, cells[key])
    for key in used["key"]:
        book.name(key, cells[key])
    stack.sheet.set_h_pagebreaks([stack.row])
    charts.over_time(stack, cells)
