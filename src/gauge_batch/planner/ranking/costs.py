"""Money: the rent of an option, its order in whole nodes with spares, and the cost of owning that."""

from gauge_batch.schema.expressions import text, when
from gauge_batch.schema.facts import SETTING, Gpu, Price, Recipe
from gauge_batch.schema.outputs import Order, Size
from gauge_batch.schema.quantity import TEXT, Quantities, flag, formula, redefine
from gauge_batch.schema.scenario import Row
from gauge_batch.search.sizing import Sized, SizedService

HOURS_PER_YEAR = 8760


class PerGpu(Quantities):
    """Machines are taken to be on all year."""

    kw_usd_per_year = formula(
        SETTING.power_draw_share * SETTING.pue * HOURS_PER_YEAR * SETTING.electricity_usd_per_kwh
        + SETTING.hosting_usd_per_kw_month * 12,
        "Electricity and hosting for one nameplate kW.",
    )
    housing_usd_per_year = formula(
        Price.gpu_kw * kw_usd_per_year + SETTING.licence_usd_per_gpu_year, "One GPU's power, hosting and licences."
    )
    price_usd_per_year = formula(
        Price.gpu_purchase_usd * (1 / SETTING.life_years + SETTING.support_share), "Its write-off and its support."
    )
    owned_usd_per_gpu_hour = formula((price_usd_per_year + housing_usd_per_year) / HOURS_PER_YEAR, "To own one GPU.")
    networked_ownership_factor = formula(
        (price_usd_per_year / (1 - SETTING.network_share) + housing_usd_per_year)
        / (price_usd_per_year + housing_usd_per_year),
        "The cost of owning it with its share of a network, over that.",
    )
    nodes_per_rack = formula((SETTING.rack_kw / Price.node_kw + 1e-9).floor(), "Within the rack's power.", "nodes")


class Rent(Size):
    usd_per_hour = redefine(Size.total_gpus * Price.usd_per_gpu_hour)
    purchase_usd = redefine(Size.total_gpus * Price.gpu_purchase_usd)
    usd_per_mtok = redefine(usd_per_hour / Sized.paid_tokens_per_s / 3600 * 1e6)
    run_usd = redefine(Size.days * 24 * usd_per_hour)


class Owning(Order):
    spare_policy = formula(
        text(Recipe.trains, "training", text(Sized.has_demand, "load", "none")), "Which spares the job gets.", TEXT
    )
    spare_nodes = redefine(
        when(
            spare_policy == "training",
            (Size.nodes * SETTING.training_spare_share + 0.5).floor(),
            when(spare_policy == "load", SETTING.serving_spare_nodes),
        )
    )
    order_nodes = redefine(Size.nodes + spare_nodes)
    order_gpus = redefine(order_nodes * Gpu.gpus_per_node)
    order_kw = redefine(order_nodes * Price.node_kw)
    servers_usd = formula(order_nodes * Price.node_usd, "Price of the nodes.")
    network_usd = formula(
        servers_usd * when(Sized.spans_nodes, SETTING.network_share / (1 - SETTING.network_share)),
        "Price of a network, for a job that spans nodes.",
    )
    order_usd = redefine(servers_usd + network_usd)
    electricity_usd = formula(
        order_kw * SETTING.power_draw_share * SETTING.pue * HOURS_PER_YEAR * SETTING.electricity_usd_per_kwh,
        "A year's electricity, cooling included.",
    )
    hosting_usd = formula(order_kw * SETTING.hosting_usd_per_kw_month * 12, "A year's colocation.")
    support_usd = formula(order_usd * SETTING.support_share, "A year's support.")
    licences_usd = formula(order_gpus * SETTING.licence_usd_per_gpu_year, "A year's licences.")
    running_usd_per_year = formula(electricity_usd + hosting_usd + support_usd + licences_usd, "All but the price.")
    depreciation_usd = formula(order_usd / SETTING.life_years, "A year's share of the price.")
    owned_usd_per_year = redefine(depreciation_usd + running_usd_per_year)
    rent_usd_per_year = redefine(Size.usd_per_hour * HOURS_PER_YEAR * SETTING.utilisation)
    break_even_utilisation = redefine(owned_usd_per_year / HOURS_PER_YEAR / Size.usd_per_hour)
    monthly_saving_usd = formula((rent_usd_per_year - running_usd_per_year) / 12, "The rent saved, less running costs.")
    payback_months = redefine(
        when(
            (monthly_saving_usd > 0) & (order_usd / monthly_saving_usd <= 12 * SETTING.life_years),
            order_usd / monthly_saving_usd,
            None,
        )
    )


class NodeDown(Quantities, only="inference"):
    surviving_replicas = formula(
        when(
            Sized.spans_nodes,
            ((Order.order_nodes - 1) / Sized.replica_nodes).floor(),
            (Order.order_nodes - 1) * Sized.node_replicas,
        ),
        "That the order has room for with one node down.",
    )
    surviving_requests_per_s = formula(surviving_replicas * SizedService.replica_requests_per_s, "What they serve.")
    survives = flag(surviving_requests_per_s >= Row.requests_per_s, "Whether that holds the peak.")
