"""The question in reverse: what load given GPUs carry within a row's limits, and how latency rises on the way."""

import polars as pl

from gauge_batch.estimator.queue.open_loop import POINTS
from gauge_batch.planner.ranking.details import detailed
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.frames import PLACEMENTS
from gauge_batch.schema.outputs import Load
from gauge_batch.schema.quantity import names
from gauge_batch.search.search import search
from gauge_batch.search.shortlist import TIES

CARRIED_SCENARIOS = 50
ENDLESS_REQUESTS_PER_S = 1e6  # under which the search ranks layouts by what each GPU carries
_ONE_REPLICA = ("tp", "pp", "ep", "attention_dp", "prefill_gpus", "measured_tokens_per_s_per_gpu")


def _has_queue() -> pl.Expr:
    return ~c.trains & (c.has_demand | c.max_ttft_ms.is_not_null() | c.max_tpot_ms.is_not_null())


def carried(market: Market, picks: pl.DataFrame) -> pl.DataFrame:
    """For each serving row, as `base`: the best way to use the GPUs that it pins or the user owns, and their load.

    Each row has all the `held` GPUs to itself. One that cannot run on them has no `carried_requests_per_s`.
    """
    asked = picks.filter(_has_queue(), c.counted | c.in_grid).sort("in_grid", "scenario").head(CARRIED_SCENARIOS)
    rows = market.work.given.join(asked, on="scenario", how="semi").with_columns(base=c.scenario)
    owned = market.gpus.filter(c.owned > 0).select(target=c.gpu, held=c.owned)
    on_owned = rows.join(owned, how="cross").filter(c.gpu.is_null() | (c.gpu == c.target))
    pinned = rows.drop_nulls(["gpu", "gpus"]).filter(c.requests_per_s.is_null())
    parts = [pinned.with_columns(target=c.gpu, held=c.gpus, is_owned=False), on_owned.with_columns(is_owned=True)]
    rows = pl.concat(parts, how="vertical_relaxed").sort("base", "is_owned", "target")
    if rows.is_empty():
        return pl.DataFrame()
    rows = rows.drop("scenario").with_row_index("scenario").with_columns(peak_requests_per_s=c.requests_per_s)
    # Pinned GPUs may hold several smaller replicas, unless the row describes the one that fills them.
    is_open = pl.all_horizontal(c(*_ONE_REPLICA).is_null()) & (c.gpus == c.held) & ~c.is_owned
    loaded = rows.with_columns(
        gpu=c.target,
        gpus=when(is_open.fill_null(False), pl.lit(None), c.gpus),
        requests_per_s=ENDLESS_REQUESTS_PER_S,
        average_requests_per_s=None,
    )
    varied = Market(market.work.variant(loaded.select(market.work.given.columns).cast(market.work.given.schema)))
    options = varied.evaluate(search(varied.work, varied.searched_gpus()), names(Load.max_requests_per_s))
    options = options.join(rows.select("scenario", "base", "held", "is_owned", "peak_requests_per_s"), on="scenario")
    runs = c.meets_targets & (c.gpus <= c.held)
    options = options.with_columns(
        copies=(c.held / c.gpus).floor(),
        carried_requests_per_s=when(runs, (c.held / c.gpus).floor() * c.max_requests_per_s, None),
    )
    order = (~runs, when(runs, c.verdict_code, 0), -c.carried_requests_per_s, c.distance, c.gpus)
    best = options.sort("scenario", *order, *TIES[1:]).unique("scenario", keep="first", maintain_order=True)
    return detailed(varied, best.with_columns(passes=c.meets_targets, cost=None))


def curves(market: Market, picks: pl.DataFrame) -> pl.DataFrame:
    """The queue's points for each pick that has one: `loads` of one replica, and its `first` and `later` latencies."""
    placed = PLACEMENTS.of(picks.filter(_has_queue(), c.passes, c.tpot_ms.is_not_null()))
    loads, first, later = zip(*POINTS, strict=True)
    wanted = names(*loads, *first[:-1], *later)
    return market.evaluate(placed, wanted).select(
        "scenario", loads=pl.concat_list(loads), first=pl.concat_list(first), later=pl.concat_list(later)
    )
