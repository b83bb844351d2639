"""Things that can be ordered: the columns of a sheet of offers, and the frame that they become."""

from typing import Any

import polars as pl

from gauge_batch.schema.column import Column, by_name, words

HOURS_PER_MONTH = 730
MARKET = "market"
BEFORE_TAX = "ex excl excluding before net vat tax taxes"  # as every price is taken
HOURLY_TERMS = ("on_demand", "spot")
COMMITTED_MONTHS = {"1y": 12, "3y": 36}
CURRENCY_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "INR": "₹"}
# How a price may name its currency. A `currency` column takes any code.
CURRENCY_WORDS = (
    {
        code.lower(): code
        for code in words("USD EUR GBP CHF JPY CNY INR CAD AUD NZD SEK NOK DKK PLN CZK SGD HKD KRW BRL")
    }
    | {sign: code for code, sign in CURRENCY_SIGNS.items()}
    | {"us$": "USD", "dollar": "USD", "dollars": "USD", "euro": "EUR", "euros": "EUR", "c$": "CAD", "a$": "AUD"}
)

_PRICE: dict[str, Any] = {
    "low": 1e-6, "high": 1e12, "measure": "usd/instance or gpu/hour", "any_currency": True,
    "remarks": words(f"price cost list quote quoted unit each on demand {BEFORE_TAX}"),
}  # fmt: skip
_STOCK: dict[str, float | None] = {
    **dict.fromkeys(("unlimited", "no limit", "yes", "y", "true", "available", "in stock", "now", "immediate")),
    **dict.fromkeys(("no", "n", "false", "unavailable", "out of stock", "sold out"), 0),
}

OFFER_COLUMNS = by_name((
    Column("gpu", "label", "A GPU of the catalogue, or one of yours.",
           aliases=words("gpu_type gpu_model gpu_name accelerator accelerator_name")),
    Column("gpus", "count", "GPUs in one instance or server.", "1, priced by the GPU in any number",
           words("gpu_count num_gpus gpus_per_instance gpus_per_node accelerator_count"), high=1024,
           measure="gpus/node", remarks=words("x")),
    Column("provider", "label", "Your label.", "", words("vendor supplier cloud seller")),
    Column("instance", "label", "Your label.", "", words("instance_type instance_name sku server")),
    Column("term", "choice", "How it is paid for.", "on_demand", words("commitment contract pricing"), {
        "on_demand": words("hourly payg pay_as_you_go od no_commitment"),
        "spot": words("preemptible interruptible"),
        "1y": words("1yr 1year one_year 12months 12month 12mo 12m 1year_reserved reserved_1y 1yr_reserved 12 annual"),
        "3y": words("3yr 3yrs 3year 3years three_years 36months 36month 36mo 36m 3year_reserved reserved_3y "
                    "3yr_reserved 36"),
        "purchase": words("buy outright capex"),
    }),
    Column("price", "number", "For one instance, unless its unit says per GPU: an hour, or outright for a purchase.",
           "", words("cost price_per_hour hourly_price instance_price unit_price"),
           borrowed=words("list_price net_price hourly_rate"), **_PRICE),
    Column("spot_price", "number", "Makes a second offer of the same instance, as spot.", **_PRICE),
    Column("price_unit", "label", "That of this row's prices, such as per GPU-hour.", "the header's",
           borrowed=words("unit units uom per basis price_basis priced_per pricing_unit billing_unit billed_per "
                          "charged_per billing_basis rate_unit")),
    Column("currency", "label", "Its code, such as EUR. It needs a rate in exchange_rates.", "the setting's",
           words("ccy cur curr")),
    Column("available", "count", "The most instances on offer, or yes or no.", "no limit", words("max_instances"),
           low=0, borrowed=words("availability stock"), measure="nodes", named=_STOCK),
    Column("network_gbs", "number", "Between nodes, for the instance, one direction.", "the catalogue's",
           borrowed=words("network"), low=0, high=1e6, measure="gb/s/node"),
    Column("as_of", "label", "The date of the price, as 2026-11-28.", "current", words("date quote_date")),
))  # fmt: skip
TERMS = tuple(OFFER_COLUMNS["term"].choices)

# `origin` is "yours", "list" (a provider's published price), MARKET or "owned". `place` counts the user's rows.
OFFERS = pl.Schema({
    "gpu": pl.String, "provider": pl.String, "instance": pl.String, "term": pl.String, "gpus": pl.Float64,
    "by_gpu": pl.Boolean, "price_usd": pl.Float64, "available": pl.Float64, "network_gbs": pl.Float64,
    "as_of": pl.String, "origin": pl.String, "place": pl.Int64, "currency": pl.String,
    "host_memory_gib": pl.Float64,
})  # fmt: skip
