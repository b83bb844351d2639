"""From demand to replicas and nodes, the targets that an option must meet, and what ranks it."""

import polars as pl

from gauge_batch.estimator.device_memory import TIGHT
from gauge_batch.estimator.graph import Formulas, c, most, when
from gauge_batch.schema.tables import Settings

HOURS_PER_MONTH = 730
NEAR_ENOUGH = 1.05  # with no demand, the smallest count within this of a GPU's lowest cost is its best
PRICE_OF = {
    "rent": "usd_per_gpu_hour",
    "ownership": "owned_usd_per_gpu_hour",
    "purchase": "gpu_purchase_usd",
    "hourly": "usd_per_gpu_hour",
    "speed": "usd_per_gpu_hour",
}
BY_WORK = ("rent", "ownership")
_NONE = pl.lit(None, pl.Float64)


def _replicas(speed_factor: pl.Expr | float = 1.0) -> pl.Expr:
    exact = c.sized_requests_per_s / (c.replica_requests_per_s * speed_factor)
    return (exact - 1e-9).ceil().clip(1).fill_null(1.0)  # rounding error must not buy a replica


def demand(training: bool, settings: Settings) -> Formulas:
    per_node = (c.gpus_per_node / c.gpus).floor()
    busy_tokens_per_s = c.tokens_per_s_per_gpu * c.total_gpus
    if training:
        own = {
            "replicas": pl.lit(1.0),
            "has_demand": c.train_tokens.is_not_null(),
            "paid_tokens_per_s": busy_tokens_per_s,
            "days": c.train_tokens / busy_tokens_per_s / 86400,
            "run_usd": c.days * 24 * c.usd_per_hour,
            "global_batch": c.batch_size * c.grad_accum * c.dp,
        }
    else:
        load = pl.coalesce(c.average_requests_per_s, c.requests_per_s)
        own = {
            "sized_requests_per_s": c.requests_per_s * (1 + settings.headroom),
            "replica_requests_per_s": c.tokens_per_s_per_gpu * c.gpus / c.output_length,
            "replicas": _replicas(),
            "has_demand": c.requests_per_s.is_not_null(),
            "paid_tokens_per_s": pl.coalesce(load * c.output_length, busy_tokens_per_s),
            "run_usd": _NONE,
        }
    return own | {
        "total_gpus": c.replicas * c.gpus,
        # A replica that fits in a node is never split over two.
        "nodes": when(per_node >= 1, (c.replicas / per_node).ceil(), c.replicas * (c.gpus / c.gpus_per_node).ceil()),
        "usd_per_hour": c.total_gpus * c.usd_per_gpu_hour,
        "purchase_usd": c.total_gpus * c.gpu_purchase_usd,
        "usd_per_mtok": c.usd_per_hour / c.paid_tokens_per_s / 3600 * 1e6,
    }


def targets(training: bool, settings: Settings) -> Formulas:
    """Each `_use` is the figure over its limit, and null where there is no limit."""
    buying = settings.rank_by in ("purchase", "ownership")
    uses = {"count_use": c.total_gpus / c.max_gpus}
    if training:
        uses["deadline_use"] = c.days / c.deadline_days
    else:
        uses |= {"ttft_use": c.ttft_ms / c.max_ttft_ms, "tpot_use": c.tpot_ms / c.max_tpot_ms}
    if settings.budget_usd:
        uses["budget_use"] = c.budgeted_usd / settings.budget_usd
    return uses | {
        "budgeted_usd": c.order_usd if buying else pl.coalesce(c.run_usd, c.usd_per_hour * HOURS_PER_MONTH),
        "target_use": most(*uses, 0.0),
        "passes": (c.verdict_code <= TIGHT) & (c.target_use <= 1) & c.tokens_per_s_per_gpu.is_not_null(),
        # How far from passing: missed targets come first, then memory, then what cannot start.
        "miss": when(c.verdict_code <= TIGHT, c.target_use.log1p(), 100.0 * c.verdict_code + c.fill.log1p().round(2)),
    }


def scores(training: bool, settings: Settings) -> Formulas:
    """`score` orders one GPU's options without its price; `cost` is what the ranking compares."""
    price = c(PRICE_OF[settings.rank_by])
    gpu_hours_per_mtok = 1e6 / 3600 / c.tokens_per_s_per_gpu
    if training:
        work = gpu_hours_per_mtok * (c.train_tokens / 1e6).fill_null(1.0)
        time = work / c.gpus
        uncertain = pl.lit(settings.rank_by in (*BY_WORK, "speed"))
        slow, fast = 1 / (1 - c.speed_band), 1 / (1 + c.speed_band)
    else:
        work = when(c.has_demand, c.total_gpus, gpu_hours_per_mtok)
        time = c.cycle_s * c.stretch
        by_replicas = c.has_demand & (settings.rank_by != "speed")
        uncertain = by_replicas | (settings.rank_by in (*BY_WORK, "speed"))
        slow = when(by_replicas, _replicas(1 - c.speed_band) / c.replicas, 1 / (1 - c.speed_band))
        fast = when(by_replicas, _replicas(1 + c.speed_band) / c.replicas, 1 / (1 + c.speed_band))
    networked = when(c.spans_nodes, c.networked_ownership_factor.fill_null(1.0), 1.0)
    score = {"rent": work, "ownership": work * networked, "speed": time}.get(settings.rank_by, c.total_gpus)
    formulas = {
        "score": score,
        "time_score": time,
        "cost": when(price.is_not_null(), c.score, None) if settings.rank_by == "speed" else c.score * price,
        "cost_low": c.cost * when(uncertain, fast, 1.0),
        "cost_high": c.cost * when(uncertain, slow, 1.0),
        "near_enough": when(c.has_demand | (settings.rank_by not in BY_WORK), 1.0, NEAR_ENOUGH),
    }
    if training:
        # No larger count of this layout can score lower. Past one node, only the optimizer step shrinks.
        shortest = when(c.gpus >= c.gpus_per_node, c.unsharded_step_s, c.least_step_s) / c.step_time_s
        floors = dict.fromkeys(BY_WORK, c.score * shortest) | {"speed": pl.lit(0.0)}
        formulas["score_floor"] = floors.get(settings.rank_by, c.total_gpus)
    return formulas
