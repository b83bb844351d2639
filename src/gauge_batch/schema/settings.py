"""The assumptions behind a plan. Free of Polars, so that `--help` can list them."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from gauge_batch.schema.column import YEARLY, Column, Kind, words

RANK_BY = {
    "rent": "rent for the same work",
    "ownership": "cost of owning for the same work",
    "purchase": "purchase price",
    "hourly": "hourly bill",
    "speed": "speed",
}
# What the search seeks for each, since it sees no price.
GOALS = {
    "rent": "least_work",
    "ownership": "least_work",
    "purchase": "fewest_gpus",
    "hourly": "fewest_gpus",
    "speed": "least_time",
}
UNIT_BYTES = {"GiB": 2**30, "GB": 10**9, "MiB": 2**20}


def _setting(default: object, kind: Kind, help: str, *, unit: str = "", live: bool = False, **more: Any) -> Any:
    """A `live` one is read by the workbook's formulas. `more` holds the other fields of `Column`."""
    return field(default=default, metadata={"column": Column("", kind, help, **more), "unit": unit, "live": live})


@dataclass(frozen=True)
class Settings:
    rank_by: str = _setting(
        "rent",
        "choice",
        "What the ranking minimises.",
        choices={
            "rent": words("cost value"),
            "ownership": words("own tco"),
            "purchase": words("purchaseprice purchaseusd buy capex"),
            "hourly": words("hourlybill bill usdperhour"),
            "speed": words("fastest time"),
        },
    )
    units: str = _setting("GiB", "choice", "Unit of memory in what people read.", choices=dict.fromkeys(UNIT_BYTES, ()))
    headroom: float = _setting(0.10, "share", "Capacity kept above the peak load.", low=0, high=10, unit="ratio")
    serving_spare_nodes: int = _setting(
        1,
        "count",
        "Spare instances for each GPU type that serves; 1 holds the peak with one down. In `Plan.order`, for each job.",
        aliases=words("spare_nodes"),
        measure="nodes",
        low=0,
        high=1000,
    )
    training_spare_share: float = _setting(
        0.10,
        "share",
        "Spare nodes for training, as a share of its nodes, to the nearest node.",
        low=0,
        high=1,
    )
    failures_per_1000_node_days: float = _setting(
        6.5,
        "number",
        "Failures that restart a run across nodes (Meta's A100 clusters lost 2.3 to 6.5; arXiv 2410.21680).",
        aliases=words("failure_rate"),
        low=0,
        high=1000,
        unit="failures",
    )
    horizon_months: int = _setting(
        36,
        "count",
        "The period over which the fleet is costed.",
        aliases=words("horizon"),
        high=240,
        measure="months",
    )
    discount_rate: float = _setting(
        0.10,
        "share",
        "A year, for present values.",
        aliases=words("wacc"),
        remarks=words(YEARLY),
        low=0,
        high=1,
        unit="ratio",
        live=True,
    )
    residual_share: float = _setting(
        0.0, "share", "What a purchase is worth at the end of its life, over its price.", low=0, high=1, live=True
    )
    max_gpu_types: int = _setting(2, "count", "Most GPU types in the fleet, owned ones aside.", high=100, unit="types")
    providers: str = _setting(
        "", "label", "Draw the fleet from these, separated by commas; `market` is one.", aliases=words("provider")
    )
    terms: str = _setting(
        "",
        "label",
        "Use only these of on_demand, spot, 1y, 3y and purchase. Blank is all but spot.",
        aliases=words("term"),
    )
    currency: str = _setting("USD", "label", "Of what people read, and of offers that name none.")
    exchange_rates: str = _setting(
        "",
        "label",
        "Dollars for one unit of each other currency, as EUR 1.08, GBP 1.27.",
        aliases=words("exchange_rate"),
    )
    life_years: float = _setting(
        5,
        "number",
        "Years over which a purchase is written off (Lenovo, Epoch AI).",
        aliases=words("life depreciation depreciation_years"),
        low=0.1,
        high=50,
        measure="years",
        live=True,
    )
    utilisation: float = _setting(
        1.0,
        "share",
        "Share of the time in which a load with no average runs. In `Plan.order`, in which any job does.",
        aliases=words("utilization"),
        low=0.001,
        high=1,
        unit="ratio",
    )
    electricity_usd_per_kwh: float = _setting(
        0.12,
        "number",
        "Price of electricity (US commercial rate, Lenovo).",
        aliases=words("electricity"),
        low=0,
        high=100,
        measure="usd/kwh",
        unit="USD a kWh",
        live=True,
    )
    pue: float = _setting(
        1.54,
        "number",
        "Site power over equipment power (Uptime Institute, 2025 average).",
        high=10,
        unit="ratio",
        live=True,
    )
    power_draw_share: float = _setting(
        0.75, "share", "Mean draw over nameplate power (Epoch AI).", low=0.01, high=1, live=True
    )
    hosting_usd_per_kw_month: float = _setting(
        195,
        "number",
        "Colocation, on nameplate power (CBRE, end of 2025).",
        aliases=words("hosting colocation"),
        low=0,
        high=100000.0,
        measure="usd/kw/month",
        unit="USD a kW-month",
        live=True,
    )
    support_share: float = _setting(
        0.12,
        "share",
        "Support a year, as a share of the price (Lenovo).",
        aliases=words("support"),
        remarks=words(YEARLY),
        low=0,
        high=1,
        live=True,
    )
    licence_usd_per_gpu_year: float = _setting(
        0,
        "number",
        "Software licences.",
        aliases=words("licence license licences licenses license_usd_per_gpu_year"),
        low=0,
        high=10000000.0,
        measure="usd/gpu/year",
        unit="USD a GPU-year",
        live=True,
    )
    network_share: float = _setting(
        0.19,
        "share",
        "Network's share of hardware cost, for jobs that span nodes (Epoch AI).",
        low=0,
        high=0.9,
        live=True,
    )
    rack_kw: float = _setting(
        40,
        "number",
        "Power limit of one rack.",
        aliases=words("rack_limit rack_power"),
        low=0.1,
        high=10000.0,
        measure="kw",
        remarks=words("rack"),
    )
    budget_usd: float | None = _setting(
        None,
        "quantity",
        "Most that one job may cost: a run's rent, or a month's; its order when ranking by purchase or ownership.",
        aliases=words("budget"),
        high=10000000000000.0,
        measure="usd",
    )
    vendors: str = _setting("", "label", "Search only these makers, separated by commas.", aliases=words("vendor"))
    only_gpus: str = _setting("", "label", "Search only these GPUs, separated by commas.", aliases=words("gpu gpus"))
    include_consumer: bool = _setting(False, "flag", "Also search GeForce cards, whose licence excludes data centres.")

    @property
    def buys(self) -> bool:
        """Whether the ranking is a buyer's, so that the ladder goes by the purchase price."""
        return self.rank_by in ("purchase", "ownership")

    @property
    def allowed_terms(self) -> list[str]:
        return self.terms.split(", ") if self.terms else ["on_demand", "1y", "3y", "purchase"]

    @property
    def usd_per_unit(self) -> dict[str, float]:
        """By currency. The reader has put `exchange_rates` in its standard form."""
        pairs = (pair.split() for pair in self.exchange_rates.split(", ") if pair)
        return {"USD": 1.0} | {code: float(rate) for code, rate in pairs}


SETTING_COLUMNS: dict[str, Column] = {x.name: replace(x.metadata["column"], name=x.name) for x in fields(Settings)}
LIVE_SETTINGS = tuple(x.name for x in fields(Settings) if x.metadata["live"])
