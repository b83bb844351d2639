"""The columns of catalogue and measured-run files, and the settings."""

from dataclasses import dataclass

from gauge_batch.schema.column import USD, Column, by_name, words

_PER_HOUR = USD | {"/h": 1.0, "/hr": 1.0, "/hour": 1.0, "usd/h": 1.0, "$/h": 1.0, "$/hr": 1.0}

CATALOG_COLUMNS = by_name((
    Column("gpu", "label", "A known GPU to override cell by cell, or the name of a new one.",
           aliases=words("gpu_type gpu_model gpu_name gpu_id accelerator")),
    Column("usd_per_hour", "number", "Rent of one GPU.", low=1e-4, high=1e5, units=_PER_HOUR,
           aliases=words("rent price_per_hour hourly_price usd/h usd/hour usd_per_gpu_hour")),
    Column("purchase_usd", "quantity", "Price of one GPU with its share of the host.", high=1e9, units=USD,
           aliases=words("purchase purchase_price price_usd")),
    Column("node_usd", "quantity", "Price of a whole node.", "purchase_usd × gpus_per_node",
           words("node_price server_price"), high=1e11, units=USD),
    Column("node_kw", "number", "Nameplate power of a whole node.", "1.8 × the GPUs' ratings",
           words("node_power"), low=0.01, high=2000, units={"kw": 1, "w": 1e-3}),
    Column("owned", "count", "GPUs of this kind that you own.", "0", words("owned_gpus"), low=0, high=2**24),
    Column("gpus_per_node", "count", "GPUs in a node.", "8 for a new GPU", high=128),
    Column("memory_gib", "number", "Memory that programs can use.", aliases=words("memory vram"), high=1e5,
           units={"gib": 1, "gb": 1e9 / 2**30, "mib": 1 / 1024}),
    Column("bandwidth_gbs", "quantity", "Memory bandwidth.", aliases=words("bandwidth memory_bandwidth"),
           high=1e7, units={"gb/s": 1, "tb/s": 1e3}),
    Column("bf16_tflops", "number", "Dense 16-bit rate, without sparsity.", aliases=words("tflops"),
           high=1e7, units={"tflops": 1, "pflops": 1e3}),
    Column("fp8_tflops", "number", "Dense fp8 rate.", "none for a new GPU", high=1e7, units={"tflops": 1}),
    Column("link_gbs", "number", "Link between the GPUs of a node, one direction.", "PCIe 5 for a new GPU",
           low=0.1, high=1e6, units={"gb/s": 1}),
    Column("network_gbs", "number", "Network between nodes per GPU, one direction.", "25 for a new GPU",
           low=0.01, high=1e5, units={"gb/s": 1}),
    Column("vendor", "label", "The maker, for the vendor filter."),
))  # fmt: skip

MEASURED_COLUMNS = by_name((
    Column("metric", "label", "The output column that was measured, or fits."),
    Column("value", "number", "The measured figure; for fits, 1 or 0.", low=0, high=1e20),
    Column("family", "label", "The study that the run comes from."),
    Column("tolerance", "share", "Relative error within which the row counts as met.", low=0, high=10),
))  # fmt: skip

RANK_BY = {
    "rent": "rent for the same work",
    "ownership": "cost of owning for the same work",
    "purchase": "purchase price",
    "hourly": "hourly bill",
    "speed": "speed",
}
UNIT_BYTES = {"GiB": 2**30, "GB": 10**9, "MiB": 2**20}


@dataclass(frozen=True)
class Settings:
    """The assumptions behind a plan. `SETTING_COLUMNS` says what each means and where its default is from."""

    rank_by: str = "rent"
    units: str = "GiB"
    headroom: float = 0.10
    serving_spare_nodes: int = 1
    training_spare_share: float = 0.10
    life_years: float = 5
    utilisation: float = 1.0
    electricity_usd_per_kwh: float = 0.12
    pue: float = 1.54
    power_draw_share: float = 0.75
    hosting_usd_per_kw_month: float = 195
    support_share: float = 0.12
    licence_usd_per_gpu_year: float = 0
    network_share: float = 0.19
    rack_kw: float = 40
    budget_usd: float | None = None
    vendors: str = ""
    only_gpus: str = ""
    include_consumer: bool = False


SETTING_COLUMNS = by_name((
    Column("rank_by", "choice", "What the ranking minimises.",
           choices={"rent": words("cost value"), "ownership": words("own tco"),
                    "purchase": words("purchaseprice purchaseusd buy capex"),
                    "hourly": words("hourlybill bill usdperhour"), "speed": words("fastest time")}),
    Column("units", "choice", "Unit of memory in what people read.", choices=dict.fromkeys(UNIT_BYTES, ())),
    Column("headroom", "share", "Capacity kept above the peak load.", low=0, high=10),
    Column("serving_spare_nodes", "count", "Spare nodes for each job with a load; 1 holds the peak with a "
           "node down.", aliases=words("spare_nodes"), low=0, high=1000),
    Column("training_spare_share", "share", "Spare nodes for training, as a share of its nodes, to the "
           "nearest node.", low=0, high=1),
    Column("life_years", "number", "Years over which a purchase is written off (Lenovo, Epoch AI).",
           aliases=words("life depreciation depreciation_years"), low=0.1, high=50,
           units={"y": 1, "year": 1, "years": 1, "months": 1 / 12}),
    Column("utilisation", "share", "Share of the year in which the hardware works, and would be rented.",
           aliases=words("utilization"), low=0.001, high=1),
    Column("electricity_usd_per_kwh", "number", "Price of electricity (US commercial rate, Lenovo).",
           aliases=words("electricity"), low=0, high=100, units=USD | {"/kwh": 1}),
    Column("pue", "number", "Site power over equipment power (Uptime Institute, 2025 average).", high=10),
    Column("power_draw_share", "share", "Mean draw over nameplate power (Epoch AI).", low=0.01, high=1),
    Column("hosting_usd_per_kw_month", "number", "Colocation, on nameplate power (CBRE, end of 2025).",
           aliases=words("hosting colocation"), low=0, high=1e5, units=USD),
    Column("support_share", "share", "Support a year, as a share of the price (Lenovo).",
           aliases=words("support"), low=0, high=1),
    Column("licence_usd_per_gpu_year", "number", "Software licences.",
           aliases=words("licence license licences licenses license_usd_per_gpu_year"), low=0, high=1e7,
           units=USD),
    Column("network_share", "share", "Network's share of hardware cost, for jobs that span nodes (Epoch AI).",
           low=0, high=0.9),
    Column("rack_kw", "number", "Power limit of one rack.", aliases=words("rack_limit rack_power"), low=0.1,
           high=1e4, units={"kw": 1}),
    Column("budget_usd", "quantity", "Most that one job may cost: a run's rent, or a month's; its order when "
           "ranking by purchase or ownership.", aliases=words("budget"), high=1e13, units=USD),
    Column("vendors", "label", "Search only these makers, separated by commas.", aliases=words("vendor")),
    Column("only_gpus", "label", "Search only these GPUs, separated by commas.", aliases=words("gpu gpus")),
    Column("include_consumer", "flag", "Also search GeForce cards, whose licence excludes data centres."),
))  # fmt: skip
