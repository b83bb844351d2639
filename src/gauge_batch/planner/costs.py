"""The order in whole nodes with spares, and the cost of owning it against renting."""

import polars as pl

from gauge_batch.estimator.graph import Formulas, c, when
from gauge_batch.schema.tables import Settings

HOURS_PER_YEAR = 8760


def running_costs(price_usd: pl.Expr, kw: pl.Expr, gpus: pl.Expr, s: Settings) -> Formulas:
    """A year of everything but the price itself. Machines are taken to be on all year."""
    return {
        "electricity_usd": kw * s.power_draw_share * s.pue * HOURS_PER_YEAR * s.electricity_usd_per_kwh,
        "hosting_usd": kw * s.hosting_usd_per_kw_month * 12,
        "support_usd": price_usd * s.support_share,
        "licences_usd": gpus * s.licence_usd_per_gpu_year,
    }


def with_ownership(gpus: pl.DataFrame, s: Settings) -> pl.DataFrame:
    def hourly(price_usd: pl.Expr) -> pl.Expr:
        return (
            sum(running_costs(price_usd, c.gpu_kw, pl.lit(1.0), s).values(), price_usd / s.life_years) / HOURS_PER_YEAR
        )

    owned = hourly(c.gpu_purchase_usd)
    return gpus.with_columns(
        owned_usd_per_gpu_hour=owned,
        networked_ownership_factor=hourly(c.gpu_purchase_usd / (1 - s.network_share)) / owned,
        nodes_per_rack=(s.rack_kw / c.node_kw + 1e-9).floor(),
    )


def order(training: bool, s: Settings) -> Formulas:
    """For rows that have `nodes`, `total_gpus`, `has_demand` and their GPU's prices."""
    spares = (
        (c.nodes * s.training_spare_share + 0.5).floor()
        if training
        else when(c.has_demand, float(s.serving_spare_nodes))
    )
    return {
        "spans_nodes": c.gpus > c.gpus_per_node,
        "spare_nodes": spares,
        "order_nodes": c.nodes + c.spare_nodes,
        "replicas_one_node_down": when(
            c.spans_nodes,
            ((c.order_nodes - 1) / (c.gpus / c.gpus_per_node).ceil()).floor(),
            (c.order_nodes - 1) * (c.gpus_per_node / c.gpus).floor(),
        ),
        **ownership(s),
    }


def ownership(s: Settings) -> Formulas:
    """For rows that have `order_nodes`, `spans_nodes`, `usd_per_hour` and their GPU's prices."""
    return {
        "order_gpus": c.order_nodes * c.gpus_per_node,
        "order_kw": c.order_nodes * c.node_kw,
        "servers_usd": c.order_nodes * c.node_usd,
        "network_usd": c.servers_usd * when(c.spans_nodes, s.network_share / (1 - s.network_share)),
        "order_usd": c.servers_usd + c.network_usd,
        **running_costs(c.order_usd, c.order_kw, c.order_gpus, s),
        "running_usd_per_year": c.electricity_usd + c.hosting_usd + c.support_usd + c.licences_usd,
        "depreciation_usd": c.order_usd / s.life_years,
        "owned_usd_per_year": c.depreciation_usd + c.running_usd_per_year,
        "rent_usd_per_year": c.usd_per_hour * HOURS_PER_YEAR * s.utilisation,
        **against_rent(s),
    }


def against_rent(s: Settings) -> Formulas:
    saving_usd_per_month = (c.rent_usd_per_year - c.running_usd_per_year) / 12
    months = c.order_usd / saving_usd_per_month
    return {
        "break_even_utilisation": c.owned_usd_per_year / HOURS_PER_YEAR / c.usd_per_hour,
        # Null with both prices known means never: not within the hardware's life.
        "payback_months": when((saving_usd_per_month > 0) & (months <= 12 * s.life_years), months, None),
    }
