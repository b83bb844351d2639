"""One dated rent and one purchase price for each GPU, from the offers that we know of."""

import polars as pl

from gauge_batch.catalog import data_bytes

MARKETPLACES = ("vast", "runpod-community")
LARGE_PROVIDERS = ("aws", "azure", "gcp", "oracle")
# A server's price over the sum of its cards.
MODULE_SERVER_FACTOR = 1.1
PCIE_SERVER_FACTOR = 1.5


def rents() -> pl.DataFrame:
    """The median over providers of each one's newest offer; of several on one day, the cheapest."""
    price = pl.col("usd_per_gpu_hour")
    return (
        pl.read_csv(data_bytes("offers.csv"), schema_overrides={"usd_per_hour": pl.Float64})
        .lazy()
        .filter(~pl.col("provider").is_in(MARKETPLACES), ~pl.col("instance").str.contains("host billed apart"))
        .sort("as_of", price, descending=[True, False])
        .unique(["gpu", "provider"], keep="first")
        .group_by("gpu")
        .agg(
            usd_per_gpu_hour=price.median().round(4),
            rent_low_usd=price.min(),
            rent_high_usd=price.max(),
            rent_providers=pl.len(),
            rent_date=pl.col("as_of").max(),
            large=pl.col("provider").is_in(LARGE_PROVIDERS).any(),
        )
        .filter(pl.col("large") | (pl.col("rent_providers") > 1))
        .drop("large")
        .collect()
    )


def purchases(gpus: pl.DataFrame) -> pl.DataFrame:
    """Per GPU with its share of the host: the newest server price, or else the newest card's, marked up.

    A maker's volume price is used only where there is nothing else, since few buyers get it.
    """
    server = pl.col("kind") == "server"
    factor = pl.when(pl.col("link") == "pcie").then(PCIE_SERVER_FACTOR).otherwise(MODULE_SERVER_FACTOR)
    each = pl.col("usd") / pl.col("gpus") * pl.when(server).then(1.0).otherwise(factor)
    volume = pl.col("note").str.contains("volume price")
    basis = pl.when(server).then(pl.lit("server")).otherwise(pl.format("card × {}", factor))
    return (
        pl.read_csv(data_bytes("purchase.csv"), schema_overrides={"as_of": pl.String})
        .lazy()
        .join(gpus.lazy().select("gpu", "link"), on="gpu")
        .with_columns(each=each.round(0), basis=basis + pl.when(volume).then(pl.lit(", volume")).otherwise(pl.lit("")))
        .sort(server, ~volume, "as_of", "gpus", "each", descending=True, nulls_last=True)
        .group_by("gpu")
        .agg(
            gpu_purchase_usd=pl.col("each").first(),
            purchase_low_usd=pl.col("each").min(),
            purchase_high_usd=pl.col("each").max(),
            purchase_date=pl.col("as_of").first().fill_null("undated"),
            purchase_basis=pl.col("basis").first(),
            purchase_is_weak=pl.col("note").first().str.contains("(?i)weak|only listing|one source"),
        )
        .collect()
    )
