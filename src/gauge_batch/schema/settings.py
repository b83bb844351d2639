"""The assumptions behind a plan. Free of Polars, so that `--help` can list them."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from gauge_batch.schema.column import USD, Column, Kind, words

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
        "Spare nodes for each job with a load; 1 holds the peak with a node down.",
        aliases=words("spare_nodes"),
        low=0,
        high=1000,
        live=True,
    )
    training_spare_share: float = _setting(
        0.10,
        "share",
        "Spare nodes for training, as a share of its nodes, to the nearest node.",
        low=0,
        high=1,
        live=True,
    )
    life_years: float = _setting(
        5,
        "number",
        "Years over which a purchase is written off (Lenovo, Epoch AI).",
        aliases=words("life depreciation depreciation_years"),
        low=0.1,
        high=50,
        units={"y": 1, "year": 1, "years": 1, "months": 1 / 12},
        live=True,
    )
    utilisation: float = _setting(
        1.0,
        "share",
        "Share of the year in which the hardware works, and would be rented.",
        aliases=words("utilization"),
        low=0.001,
        high=1,
        unit="ratio",
        live=True,
    )
    electricity_usd_per_kwh: float = _setting(
        0.12,
        "number",
        "Price of electricity (US commercial rate, Lenovo).",
        aliases=words("electricity"),
        low=0,
        high=100,
        units=USD | {"/kwh": 1},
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
        units=USD,
        unit="USD a kW-month",
        live=True,
    )
    support_share: float = _setting(
        0.12,
        "share",
        "Support a year, as a share of the price (Lenovo).",
        aliases=words("support"),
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
        units=USD,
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
        units={"kw": 1},
        live=True,
    )
    budget_usd: float | None = _setting(
        None,
        "quantity",
        "Most that one job may cost: a run's rent, or a month's; its order when ranking by purchase or ownership.",
        aliases=words("budget"),
        high=10000000000000.0,
        units=USD,
    )
    vendors: str = _setting("", "label", "Search only these makers, separated by commas.", aliases=words("vendor"))
    only_gpus: str = _setting("", "label", "Search only these GPUs, separated by commas.", aliases=words("gpu gpus"))
    include_consumer: bool = _setting(False, "flag", "Also search GeForce cards, whose licence excludes data centres.")

    @property
    def buys(self) -> bool:
        """Whether the ranking is a buyer's, so that the ladder goes by the purchase price."""
        return self.rank_by in ("purchase", "ownership")


SETTING_COLUMNS: dict[str, Column] = {x.name: replace(x.metadata["column"], name=x.name) for x in fields(Settings)}
LIVE_SETTINGS = tuple(x.name for x in fields(Settings) if x.metadata["live"])
