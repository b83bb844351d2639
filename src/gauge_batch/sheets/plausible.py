"""Figures that can be read, but look as if they were meant in another unit or for another number of GPUs."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from gauge_batch.catalog.gpus import PRICE_COLUMNS, catalogue
from gauge_batch.schema.expressions import c
from gauge_batch.sheets.cells import spelt
from gauge_batch.sheets.grid import ROW
from gauge_batch.sheets.money import is_dollar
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
        elif not low <= each_usd <= high:
            doubt = f"is taken as the {'outright price' if buys else 'hourly rent'} of one instance, and looks odd"
        else:
            continue
        table.report("warning", [row[ROW]], "price", doubt, spelt(row["price"]))


def doubt_catalog(table: Table, rows: Mapping[int, Record]) -> None:
    """Against what is bundled for that GPU or, for a new one, against all of them."""
    usual = catalogue().select("gpu", **_SPECIFIED, **_PRICES)
    known = usual.rows_by_key("gpu", named=True, unique=True)
    for row, facts in rows.items():
        own = known.get(facts["gpu"], {})
        for name, value in facts.items():
            doubt = ""
            if name in _SPECIFIED:
                doubt = _doubt_figure(name, value, own.get(name), usual[name])
            elif name in _PRICES and facts.get(f"{name} currency", "USD") == "USD":
                doubt = _doubt_price(name, value, own.get(name))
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
    return f"is taken as dollars for one {base}, and is far from the bundled ${bundled_usd:,.2f}"


def doubt_lengths(table: Table, scenarios: pl.DataFrame) -> None:
    """Contexts of 8, 32 and 128 would fit anywhere."""
    if "sequence_length" not in table.positions:
        return
    under, most = SHORT_SEQUENCE_TOKENS
    short = scenarios.select(ROW, "sequence_length").filter(c.sequence_length < under, c.sequence_length.max() <= most)
    if short.height:
        tokens = short["sequence_length"][0]
        said = f"is taken as {tokens} tokens; for thousands, write {tokens}K"
        table.report("warning", short[ROW].to_list(), "sequence_length", said, str(tokens))


def doubt_growth(table: Table, scenarios: pl.DataFrame) -> None:
    if "growth_per_year" in table.positions and not table.units["growth_per_year"]:
        bare = table.frame.filter(~c.growth_per_year.str.contains("%"))
        high = scenarios.filter(c.growth_per_year >= MOST_BARE_SHARE).join(bare, on=ROW, how="semi")
        if high.height:
            table.report("warning", high[ROW].to_list(), "growth_per_year", as_a_share(high["growth_per_year"][0]))


def as_a_share(value: float) -> str:
    return f"is taken as {value:.0%}; for a percentage, write {value:g}%"
