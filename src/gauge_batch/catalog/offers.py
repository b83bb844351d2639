"""What the fleet is drawn from: the user's offers, the providers' published ones, or the market's medians."""

from collections.abc import Mapping
from functools import cache

import polars as pl

from gauge_batch.catalog import data_bytes
from gauge_batch.schema.column import nearest, squash
from gauge_batch.schema.expressions import c, say, text, when
from gauge_batch.schema.offers import MARKET, OFFERS
from gauge_batch.schema.problems import InputError
from gauge_batch.schema.settings import Settings

STALE_DAYS = 365
_OTHER_NAMES = {"amazon": "aws", "google": "gcp", "googlecloud": "gcp", "microsoft": "azure", "oci": "oracle",
                "lambdalabs": "lambda", "verda": "datacrunch"}  # fmt: skip


def as_offers(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(
        [OFFERS.to_frame(), frame.select(name for name in OFFERS if name in frame)], how="diagonal_relaxed"
    )


@cache
def published() -> pl.DataFrame:
    rows = pl.read_csv(data_bytes("instances.csv"), infer_schema_length=None)
    return as_offers(rows.with_columns(price_usd=c.usd_per_hour, by_gpu=False, origin=pl.lit("list"))).cast(OFFERS)


def is_stale(date: pl.Expr) -> pl.Expr:
    """Against the newest bundled price and not the clock, so that a plan stays the same. A bare year is its middle."""
    day = (date + "-07-01").str.head(10).str.to_date("%Y-%m-%d", strict=False)
    age_days = (pl.lit(published()["as_of"].max()).str.to_date() - day).dt.total_days()
    return (age_days > STALE_DAYS).fill_null(False) | date.eq_missing("undated")


def list_name() -> pl.Expr:
    """Tells one published offer from all others."""
    return pl.concat_str(c.provider, c.instance, c.gpu, c.term, separator=" · ")


def market(gpus: pl.DataFrame) -> pl.DataFrame:
    """Rent by the GPU, and whole nodes or racks to buy. A term's price is a median, never a discount applied."""
    terms = (
        published()
        .filter(c.term != "on_demand")
        .group_by("gpu", "term")
        .agg(price_usd=(c.price_usd / c.gpus).median().round(4), as_of=c.as_of.max())
        .join(gpus.select("gpu", "usd_per_gpu_hour"), on="gpu")
        .filter((c.price_usd < c.usd_per_gpu_hour).fill_null(True))
    )

    def dated(price: str, date: pl.Expr) -> pl.Expr:
        return text(~c.user_facts.str.contains(price), date)

    hourly = gpus.with_columns(
        term=pl.lit("on_demand"), price_usd=c.usd_per_gpu_hour, as_of=dated("usd_per_hour", c.rent_date)
    )
    rented = pl.concat([as_offers(hourly), as_offers(terms.sort("gpu", "term"))])
    rented = rented.with_columns(gpus=1.0, by_gpu=True, instance=pl.lit("by the GPU"))
    is_rack = (c.link_domain > c.gpus_per_node) & ~c.user_facts.str.contains("purchase_usd")
    size = when(is_rack, c.link_domain, c.gpus_per_node)
    nodes = gpus.with_columns(
        term=pl.lit("purchase"), gpus=size, by_gpu=False, price_usd=size * c.gpu_purchase_usd,
        instance=say("{} of {}", text(is_rack, "rack", "server"), size), as_of=dated("purchase_usd", c.purchase_date),
    )  # fmt: skip
    both = pl.concat([rented, as_offers(nodes)]).drop_nulls("price_usd")
    return both.with_columns(provider=pl.lit(MARKET), origin=pl.lit(MARKET), network_gbs=None).cast(OFFERS)


def chosen_offers(
    own: pl.DataFrame | None, gpus: pl.DataFrame, settings: Settings, prices: Mapping[str, float]
) -> pl.DataFrame:
    """Naming one of the user's own providers leaves out their others. `prices` replace published ones."""
    named = {_OTHER_NAMES.get(key := squash(name), key): name for name in settings.providers.split(", ") if name}
    parts = []
    theirs: dict[str, str] = {}
    if own is not None:
        theirs = {name: _OTHER_NAMES.get(squash(name), squash(name)) for name in own["provider"].drop_nulls().unique()}
        wanted = [name for name, key in theirs.items() if key in named]
        parts.append(own.filter(c.provider.is_in(wanted)) if wanted else own)
    known = {name: name for name in (*published()["provider"].unique().sort(), MARKET)}
    if unknown := [name for key, name in named.items() if key not in known and key not in theirs.values()]:
        near = nearest(unknown[0], known | {key: name for name, key in theirs.items()}, 0.7)
        hint = f" Did you mean {near}?" if near else ""
        raise InputError(
            f"provider {unknown[0]!r} has no offers.{hint} There are {', '.join([*sorted(theirs), *known])}"
        )
    listed = published().filter(c.provider.is_in(list(named)))
    if MARKET in named or (own is None and not named):
        listed = pl.concat([listed, market(gpus)])
    edited = list_name().replace_strict(prices, default=None, return_dtype=pl.Float64)
    listed = listed.with_columns(price_usd=pl.coalesce(edited, c.price_usd), as_of=text(edited.is_null(), c.as_of))
    return pl.concat([*parts, listed])


def edited_prices(prices: Mapping[str, float], gpus: pl.DataFrame) -> dict[str, float]:
    """Those of a written plan's published prices that differ from this release's own."""
    usual = dict(pl.concat([published(), market(gpus)]).select(list_name(), "price_usd").rows())
    return {name: price for name, price in prices.items() if price != usual.get(name)}


def lowest_prices(own: pl.DataFrame) -> list[dict[str, object]]:
    """As catalogue overrides, so that the ranking and the ladder go by the user's offers too."""
    each = (c.price_usd / c.gpus).round(6)
    usable = own.filter(c.available.ne_missing(0))
    lowest = usable.group_by("gpu", maintain_order=True).agg(
        usd_per_hour=when(c.term == "on_demand", each, None).min(),
        purchase_usd=when(c.term == "purchase", each, None).min(),
    )
    return [
        row | {f"{name}_offered": True for name, price in row.items() if name != "gpu" and price is not None}
        for row in lowest.to_dicts()
    ]
