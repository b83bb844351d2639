"""Offers and catalogue figures, against the market and the bundled GPUs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from gauge_batch.catalog.gpus import PRICE_COLUMNS, catalogue
from gauge_batch.schema.expressions import c
from gauge_batch.sheets.cells import spelt
from gauge_batch.sheets.grid import ROW
from gauge_batch.sheets.money import currency_in, is_dollar
from gauge_batch.sheets.table import Table

USUAL_USD_PER_GPU = {False: (0.02, 100), True: (200, 500_000)}  # to rent for an hour, and to buy
LEAST_MARKET_SHARE = 0.3  # a price that is this far from the market's is more likely for another count
MOST_OF_SPECIFIED = 1.9  # two GPUs, or a rate with sparsity, make 2
LEAST_OF_SPECIFIED = 0.13  # bits for bytes make an eighth
MOST_NODE_KW = 40
_SPECIFIED = {
    "memory_gib": c.capacity_bytes / 2**30, "bandwidth_gbs": c.bandwidth_gbs, "bf16_tflops": c.bf16_tflops,
    "fp8_tflops": c.fp8_tflops,
}  # fmt: skip
_PRICES = PRICE_COLUMNS | {"node_usd": "node_usd"}
_LIKE_A_DOLLAR = ("USD", "EUR", "GBP", "CHF", "CAD", "AUD")
_COUNT_IN_NAME = re.compile(r"(?i)(?<![a-z\d.])([248]) ?[x×](?![a-z]{4})")  # not 2xlarge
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
    says_per_gpu = "gpu" in table.headers["price"].casefold() or "price_unit" in table.positions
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
        elif not (row["gpus"] or says_per_gpu) and (named := _COUNT_IN_NAME.search(row["instance"] or "")):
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
