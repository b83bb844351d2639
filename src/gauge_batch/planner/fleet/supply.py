"""The offers as the solver sees them: in pools of instances that are alike, each with what it costs to hold."""

import polars as pl

from gauge_batch.catalog.offers import as_offers, is_stale
from gauge_batch.planner.fleet.timeline import discount, life_months, worth
from gauge_batch.planner.ranking.costs import PerGpu
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, least, most, text, when
from gauge_batch.schema.offers import COMMITTED_MONTHS, HOURLY_TERMS, HOURS_PER_MONTH, OFFERS
from gauge_batch.schema.settings import Settings

OWNED = "owned"
LEAST_NETWORK_SHARE = 0.5  # of the catalogue's. On a slower one the estimator has no measurements.
SHAPE = ["gpu_index", "trains", "width", "node", "network", "host_gib"]


def is_hourly() -> pl.Expr:
    return c.term.is_in(HOURLY_TERMS)


def supply(market: Market) -> pl.DataFrame:
    """The offers in the allowed terms, and the owned GPUs. `size` is an instance's GPUs.

    `network` and `host_gib` are for each GPU. Only published instances have the second.
    """
    settings, gpus = market.settings, market.gpus
    offers = market.work.inputs.offers.filter(c.term.is_in(settings.allowed_terms), c.available.ne_missing(0))
    facts = gpus.select(
        "gpu", "gpu_index", "gpus_per_node", "gpu_kw", "sale", usual_network=c.network_gbs,
        fails_together=when(c.link_domain > c.gpus_per_node, c.gpus_per_node, None),
        housing_usd_per_month=PerGpu.housing_usd_per_year / 12,
    )  # fmt: skip
    rows = pl.concat([offers, _owned(gpus)]).join(facts, on="gpu", maintain_order="left").rename({"gpus": "size"})
    rows = rows.with_row_index("stock").with_columns(
        host_gib=c.host_memory_gib / c.size,
        network=pl.coalesce(c.network_gbs / c.size, c.usual_network),
        months=c.term.replace_strict(COMMITTED_MONTHS | {"purchase": life_months(settings)}, default=None),
        stale=is_stale(c.as_of) & (c.origin != "yours"),
        networked=False,
    )
    joins = (c.by_gpu | (c.size >= c.gpus_per_node)) & (c.network >= LEAST_NETWORK_SHARE * c.usual_network)
    return rows.with_columns(network=when(joins, least(c.network, c.usual_network)))


def _owned(gpus: pl.DataFrame) -> pl.DataFrame:
    """Whole nodes, and what is left over as one smaller node."""
    owned = gpus.filter(c.owned > 0).select("gpu", "owned", "gpus_per_node")
    nodes = owned.with_columns(gpus=c.gpus_per_node, available=c.owned // c.gpus_per_node)
    rest = owned.with_columns(gpus=c.owned % c.gpus_per_node, available=1.0)
    both = pl.concat([nodes, rest]).filter(c.gpus * c.available > 0)
    return as_offers(both.with_columns(term=pl.lit(OWNED), origin=pl.lit(OWNED), by_gpu=False, price_usd=0.0)).cast(
        OFFERS
    )


def in_pools(offers: pl.DataFrame, ways: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Numbers each `offer` and its `pool`. Work moves freely within a pool, and no replica lies across two.

    Where some replica spans nodes, providers are apart, and a server is also offered with its share of a network.
    """
    spanned = c.gpu_index.is_in(ways.filter(c.network > 0)["gpu_index"].unique().implode())
    offloads = c.gpu_index.is_in(ways.filter(c.host_gib > 0)["gpu_index"].unique().implode())
    rows = offers.with_columns(network=when(spanned, c.network), host_gib=when(offloads, c.host_gib, None))
    is_bare = (c.term == "purchase") & (c.network > 0) & (settings.network_share > 0)
    rows = pl.concat(
        [rows.with_columns(network=when(is_bare, 0.0, c.network)), rows.filter(is_bare).with_columns(networked=True)]
    )
    site = text(
        c.term == OWNED, OWNED, text(c.network > 0, c.provider.fill_null("") + text(c.term == "purchase", "+", "-"), "")
    )
    rows = rows.with_columns(site=site).with_row_index("offer")
    rows = rows.with_columns(pool=c.offer.min().over("gpu_index", "size", "by_gpu", "network", "site", "host_gib"))
    outlay_usd = when(c.term == "purchase", c.price_usd / when(c.networked, 1 - settings.network_share, 1.0))
    running_usd = c.size * c.housing_usd_per_month + outlay_usd * settings.support_share / 12
    return rows.with_columns(
        outlay_usd=outlay_usd,
        monthly_usd=when(c.term.is_in(["purchase", OWNED]), running_usd, c.price_usd * HOURS_PER_MONTH),
    )


def undominated(offers: pl.DataFrame) -> pl.DataFrame:
    """In a pool and term, an offer with no limit makes the dearer ones idle."""
    ordered = offers.sort("price_usd", c.origin != "yours", "offer")
    unlimited = c.available.is_null()
    return ordered.filter((unlimited.cum_sum() - unlimited).over("pool", "term") == 0).sort("offer")


def held(offers: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """For offers with a `start` month: their `end`, the book value then, and the present value of one instance.

    A commitment that `outlasts` every job is of no use after the horizon, so the rest counts as `unused_usd`.
    """
    rows = offers.with_columns(end=least(c.start + c.months - 1, settings.horizon_months))
    kept_share = 1 - (1 - settings.residual_share) * (c.end - c.start + 1) / c.months
    rows = rows.with_columns(credit_usd=c.outlay_usd * kept_share)
    bought_usd = c.outlay_usd * discount(c.start - 1, settings) - c.credit_usd * discount(c.end, settings)
    unused = when(c.outlasts & (c.term != "purchase"), worth(c.end + 1, c.start + c.months - 1 - c.end, settings))
    rows = rows.with_columns(unused_usd=c.monthly_usd * unused)
    return rows.with_columns(
        usd=bought_usd + c.monthly_usd * worth(c.start, c.end - c.start + 1, settings) + c.unused_usd
    )


def hosts(shapes: pl.DataFrame, offers: pl.DataFrame) -> pl.DataFrame:
    """Each shape of replica in each pool that can run it: the GPUs that it `takes` there, and one spare's."""
    pools = offers.unique("pool", keep="first", maintain_order=True).select(
        "pool", "gpu_index", "size", "by_gpu", "fails_together", is_owned=c.term == OWNED, pool_network=c.network,
        is_lone=(c.term == OWNED) & (c.available == 1), pool_host_gib=c.host_gib,
    )  # fmt: skip
    # A run may leave GPUs of its instance idle, for their share of the host.
    room = most(c.width, (c.width * c.host_gib / c.pool_host_gib).ceil())
    within = room <= c.size
    spans = (c.width > c.node) & (c.size >= c.node) & (c.pool_network >= c.network) & (room == c.width)
    rows = shapes.join(pools, on="gpu_index").filter(
        when(c.by_gpu, (c.width <= c.node) | (c.pool_network >= c.network), within | spans)
    )
    several = (c.width / (c.size - c.size % c.node)).ceil() * c.size
    return rows.with_columns(
        takes=when(c.by_gpu | c.is_lone, c.width, when(within, c.size / (c.size // room), several)),
        whole=~c.by_gpu & (c.size % room != 0),  # other replicas pack without a gap, so counts need not be whole
        spare=when(c.by_gpu, least(c.width, c.node), least(c.size, c.fails_together)),  # a rack fails by the node
    ).sort("shape", "pool")
