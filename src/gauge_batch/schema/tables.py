"""The columns of catalogue and measured-run files."""

from typing import Any

from gauge_batch.schema.column import Column, by_name, words
from gauge_batch.schema.offers import BEFORE_TAX

_PRICE: dict[str, Any] = {
    "any_currency": True,
    "remarks": words(f"price list quote quoted each on demand unit {BEFORE_TAX}"),
}

CATALOG_COLUMNS = by_name((
    Column("gpu", "label", "A known GPU to override cell by cell, or the name of a new one.",
           aliases=words("gpu_type gpu_model gpu_name gpu_id accelerator")),
    Column("usd_per_hour", "number", "Rent of one GPU.", low=1e-4, high=1e5, measure="usd/gpu/hour", **_PRICE,
           aliases=words("rent price_per_hour hourly_price usd/h usd/hour usd_per_gpu_hour")),
    Column("purchase_usd", "quantity", "Price of one GPU with its share of the host.", high=1e9,
           measure="usd/gpu", **_PRICE,
           aliases=words("purchase purchase_price price_usd")),
    Column("node_usd", "quantity", "Price of a whole node.", "purchase_usd × gpus_per_node",
           words("node_price server_price"), high=1e11, measure="usd/node", **_PRICE),
    Column("node_kw", "number", "Nameplate power of a whole node.", "1.8 × the GPUs' ratings; 700 W each for a new GPU",
           words("node_power"), low=0.01, high=2000, measure="kw/node"),
    Column("owned", "count", "GPUs of this kind that you own.", "0", words("owned_gpus"), low=0, high=2**24,
           measure="gpus"),
    Column("gpus_per_node", "count", "GPUs in a node.", "8 for a new GPU", high=128),
    Column("memory_gib", "number", "Memory that programs can use.", aliases=words("memory vram"), high=1e5,
           measure="gib/gpu", remarks=words("usable hbm")),
    Column("bandwidth_gbs", "quantity", "Memory bandwidth.", aliases=words("bandwidth memory_bandwidth"),
           high=1e7, measure="gb/s/gpu"),
    Column("bf16_tflops", "number", "Dense 16-bit rate, without sparsity.", aliases=words("tflops"),
           high=1e7, measure="tflop/s/gpu", remarks=words("dense fp16")),
    Column("fp8_tflops", "number", "Dense fp8 rate.", "none for a new GPU", high=1e7, measure="tflop/s/gpu",
           remarks=words("dense")),
    Column("link_gbs", "number", "Link between the GPUs of a node, one direction.", "PCIe 5 for a new GPU",
           low=0.1, high=1e6, measure="gb/s/gpu", borrowed=words("link link_bandwidth nvlink")),
    Column("network_gbs", "number", "Network between nodes per GPU, one direction.", "25 for a new GPU",
           low=0.01, high=1e5, measure="gb/s/gpu", borrowed=words("network network_bandwidth")),
    Column("currency", "label", "Of this row's prices. It needs a rate in exchange_rates.", "USD", later=True),
    Column("vendor", "label", "The maker, for the vendor filter."),
))  # fmt: skip

MEASURED_COLUMNS = by_name((
    Column("metric", "label", "The output column that was measured, or fits."),
    Column("value", "number", "The measured figure; for fits, 1 or 0.", low=0, high=1e20),
    Column("family", "label", "The study that the run comes from."),
    Column("contest", "label", "Shared by the runs of a study that did the same work on different GPUs.", later=True),
    Column("result", "label", "In place of metric and value: a benchmark's own output file, relative to the sheet.",
           later=True),
    Column("tolerance", "share", "Relative error within which the row counts as met.", low=0, high=10),
))  # fmt: skip
