"""Figures that can be read, but look as if they were meant in another unit or for another number of GPUs."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from gauge_batch.catalog.gpus import PRICE_COLUMNS, catalogue
from gauge_batch.schema.expressions import c
from gauge_batch.schema.settings import SETTING_COLUMNS, Settings
from gauge_batch.sheets.cells import spelt
from gauge_batch.sheets.grid import ROW
from gauge_batch.sheets.homonyms import CEILING
from gauge_batch.sheets.money import currency_in, is_dollar
from gauge_batch.sheets.table import Table

USUAL_USD_PER_GPU = {False: (0.02, 100), True: (200, 500_000)}  # to rent for an hour, and to buy
LEAST_MARKET_SHARE = 0.3  # a price that is this far from the market's is more likely for another count
MOST_OF_SPECIFIED = 1.9  # two GPUs, or a rate with sparsity, make 2
LEAST_OF_SPECIFIED = 0.13  # bits for bytes make an eighth
MOST_BARE_SHARE = 2  # from here, a share with no % is more likely a percentage
SHORT_SEQUENCE_TOKENS = (64, 256)  # a column that starts under the first and ends by the second may be in K
_SPECIFIED = {
    "memory_gib": c.capacity_bytes / 2**30, "bandwidth_gbs": c.bandwidth_gbs, "bf16_tflops": c.bf16_tflops,
    "fp8_tflops": c.fp8_tflops,
}  # fmt: skip
_PRICES = PRICE_COLUMNS | {"node_usd": "node_usd"}
MOST_NODE_KW = 40
_LIKE_A_DOLLAR = ("USD", "EUR", "GBP", "CHF", "CAD", "AUD")
_COUNT_IN_NAME = re.compile(r"(?i)(?<![a-z\d.])([248]) ?[x×](?![a-z]{4})")  # not 2xlarge
# For each setting, the range in which it looks meant in another unit.
_ODD_SETTINGS = {
    "life_years": (12, math.inf, "is in years, but looks like months"),
    "electricity_usd_per_kwh": (1, math.inf, "is in dollars a kWh, but looks like cents or a MWh"),
    "hosting_usd_per_kw_month": (1000, math.inf, "is for one kW, but looks like a rack's or a year's"),
    "discount_rate": (1e-9, 0.003, "is under 0.3% a year, and looks like a fraction with a % beside it"),
}
_TOO_LARGE = {
    "deadline_days": (2000, "is taken as a number of days, but looks like a year or a date"),
    "global_batch_size": (2**18, "is taken as sequences, but looks like tokens; divide it by the sequence length"),
}
_OF_CASES = re.compile(r"(?i)\b(year|fy|quarter|period|phase|case|scenario|forecast)\b")
_A_CASE = (
    r"\b((fy ?)?20[23]\d|fy ?\d\d|(y|year |phase )\d|today|next year|pessimistic|optimistic|conservative|aggressive)\b"
    r"|^(low|base|high|best|worst)( case)?$"
)
Record = Mapping[str, Any]


def doubt_offers(table: Table, rows: Sequence[Record], gpus: pl.DataFrame, currency: str) -> None:
    if currency != "USD" and is_dollar(currency):
        said = f"has a $, which is taken as US dollars; if it is {currency}, write that"
        table.report("warning", [row[ROW] for row in rows if row.get("is_any_dollar")], "price", said)
    if (
        "network_gbs" in table.positions
        and not table.units["network_gbs"]
        and "gbs" not in table.headers["network_gbs"].lower()
    ):
        bare = table.frame.filter(c.network_gbs.str.contains(r"^\W?[1-9][\d.,]*$"))[ROW].to_list()
        table.report("warning", bare, "network_gbs", "has no unit, and is taken as GB/s; for gigabits, write Gb/s")
    market_usd = {gpu: prices for gpu, *prices in gpus.select("gpu", "usd_per_gpu_hour", "gpu_purchase_usd").rows()}
    for row in (row for row in rows if "price_usd" in row):
        count, buys = row["gpus"] or 1, row["term"] == "purchase"
        (low, high), each_usd = USUAL_USD_PER_GPU[buys], row["price_usd"] / count
        usual_usd = market_usd[row["gpu"]][buys] or 0
        if count > 1 and row["term"] != "spot" and each_usd < LEAST_MARKET_SHARE * usual_usd:
            doubt = f"is taken for all {count:g} GPUs, but looks like the price of one; if so, write per GPU after it"
        elif not row["gpus"] and usual_usd and each_usd * LEAST_MARKET_SHARE > usual_usd:
            doubt = "is taken for one GPU, but looks like the price of several; if so, give their number as gpus"
        elif count > 1 and usual_usd and each_usd * LEAST_MARKET_SHARE > usual_usd:
            doubt = f"is {each_usd / usual_usd:.1f} times the market's for {count:g} GPUs; check what it is for"
        elif not row["gpus"] and (named := _COUNT_IN_NAME.search(row["instance"] or "")):
            doubt = f"is taken for one GPU, but the instance's name says {named[1]}; if so, give that as gpus"
        elif not low <= each_usd <= high:
            doubt = f"is taken as the {'outright price' if buys else 'hourly rent'} of one instance, and looks odd"
        else:
            continue
        table.report("warning", [row[ROW]], "price", doubt, spelt(row["price"]))


def doubt_catalog(table: Table, rows: Mapping[int, Record]) -> None:
    """Against what is bundled for that GPU or, for a new one, against all of them."""
    usual = catalogue().select("gpu", "node_kw", **_SPECIFIED, **_PRICES)
    known = usual.rows_by_key("gpu", named=True, unique=True)
    for row, facts in rows.items():
        own = known.get(facts["gpu"], {})
        for name, value in facts.items():
            doubt = ""
            if name in _SPECIFIED:
                doubt = _doubt_figure(name, value, own.get(name), usual[name])
            elif name in _PRICES and currency_in(facts.get(f"{name} currency", "USD")) in _LIKE_A_DOLLAR:
                doubt = _doubt_price(name, value, own.get(name))
            elif name == "node_kw" and value * LEAST_MARKET_SHARE > own.get(name, MOST_NODE_KW):
                doubt = "is taken as kW for a whole node, but looks like watts; if so, write W after it"
            if doubt:
                table.report("warning", [row], name, doubt, spelt(value))


def _doubt_figure(name: str, value: float, own: float | None, every: pl.Series) -> str:
    lowest, best = every.filter(every > 0).sort().gather([0, -1])
    if value < LEAST_OF_SPECIFIED * (own or lowest):
        return f"is far below {'its' if own else 'the lowest'} bundled figure of {own or lowest:,.0f}; check its unit"
    bundled, whose = (own, "its") if own else (best, "the highest")
    if value <= MOST_OF_SPECIFIED * bundled:
        return ""
    advice = "; give the dense rate" * name.endswith("tflops")
    return f"is taken for one GPU, and is {value / bundled:,.1f} times {whose} bundled figure{advice}"


def _doubt_price(name: str, usd: float, bundled_usd: float | None) -> str:
    if not bundled_usd or LEAST_MARKET_SHARE < usd / bundled_usd < 1 / LEAST_MARKET_SHARE:
        return ""
    base = "node" if name == "node_usd" else "GPU"
    return f"is taken as the price for one {base}, and is far from the bundled ${bundled_usd:,.2f}"


def doubt_scenarios(table: Table, scenarios: pl.DataFrame) -> None:
    if "sequence_length" in table.positions:
        _doubt_lengths(table, scenarios)
    if "requests_per_s" in table.positions and not table.positions.keys() & {"start_month", "group", "time_share"}:
        _doubt_cases(table)
    _doubt_growth(table, scenarios)
    for name, (least, said) in _TOO_LARGE.items():
        if name in table.positions and not table.units[name]:
            bare = table.frame.filter(~c(name).str.contains(r"\pL{2}"))
            table.report("warning", scenarios.filter(c(name) >= least).join(bare, on=ROW, how="semi")[ROW], name, said)


def _doubt_cases(table: Table) -> None:
    """Rows for years, or for a low and a high forecast, would all be bought at once."""
    loaded = table.frame.drop_nulls("requests_per_s")
    for name in (x for x in table.positions if x == "id" or (x in table.own and _OF_CASES.search(table.headers[x]))):
        cases = loaded.select(
            ROW, case=c(name).str.to_lowercase().str.extract(_A_CASE + r"|^\W?\d$" * (name != "id"), 0)
        ).drop_nulls()
        if cases["case"].n_unique() > 1:
            said = (
                "seems to tell years or cases apart, but each row is a job, and all run at once. To size for the "
                "largest, list the loads in one cell; for a load that changes, give start_month and end_month"
            )
            return table.report("warning", cases[ROW], name, said)
    return None


def _doubt_lengths(table: Table, scenarios: pl.DataFrame) -> None:
    """Contexts of 8, 32 and 128 would fit anywhere, and a model's limit in every request nowhere."""
    if CEILING.search(table.headers["sequence_length"]):
        beside = [name for name in ("requests_per_s", "prompt_length") if name in table.positions]
        rows = table.frame.filter(c.sequence_length.is_not_null(), pl.any_horizontal(False, c(beside).is_not_null()))
        said = "is taken as every request's length; if it is only a limit, give prompt_length and output_length"
        table.report("warning", rows[ROW], "sequence_length", said)
    under, most = SHORT_SEQUENCE_TOKENS
    short = scenarios.select(ROW, "sequence_length").filter(c.sequence_length < under, c.sequence_length.max() <= most)
    if short.height:
        tokens = short["sequence_length"][0]
        said = f"is taken as {tokens} tokens; for thousands, write {tokens}K"
        table.report("warning", short[ROW].to_list(), "sequence_length", said, str(tokens))


def _doubt_growth(table: Table, scenarios: pl.DataFrame) -> None:
    if "growth_per_year" in table.positions and not table.units["growth_per_year"]:
        bare = table.frame.filter(~c.growth_per_year.str.contains("%"))
        high = scenarios.filter(c.growth_per_year >= MOST_BARE_SHARE).join(bare, on=ROW, how="semi")
        if high.height:
            table.report("warning", high[ROW].to_list(), "growth_per_year", _as_a_share(high["growth_per_year"][0]))


def doubt_settings(settings: Settings) -> list[str]:
    said = [f"headroom {_as_a_share(settings.headroom)}"] * (settings.headroom >= MOST_BARE_SHARE)
    said += [
        f"{name}, {value:g}, {doubt}"
        for name, (low, high, doubt) in _ODD_SETTINGS.items()
        if low <= (value := getattr(settings, name)) <= high
    ]
    said += [
        f"exchange_rates makes one {code} worth ${rate:g}; if that is the {code} for one dollar, write {1 / rate:.4g}"
        for code, rate in settings.usd_per_unit.items()
        if code in ("EUR", "GBP", "CHF") and rate < 1
    ]
    return [f"the setting {each}" for each in said]


def doubt_bare_settings(table: Table, found: Mapping[str, Any], typed: Mapping[str, tuple[int, str]]) -> None:
    """`typed` has each one's row, and its name, unit and value as they stand there."""
    for name, (row, text) in typed.items():
        if name == "horizon_months" and found.get(name, 12) <= 10 and not re.search("(?i)mo|y(ea)?r|qu|we", text):
            table.report("warning", [row], "value", f"for {name} is taken as months; if it is years, write that")
        is_money = SETTING_COLUMNS[name].measure.startswith("usd")
        if is_money and currency_in(found.get("currency", "USD")) != "USD" and not currency_in(text):
            table.report("warning", [row], "value", f"for {name} is taken as US dollars, whatever the currency")


def _as_a_share(value: float) -> str:
    return f"is taken as {value:.0%}; for a percentage, write {value:g}%"
