"""The ways that the jobs would have if the fleet's GPUs were slower than estimated."""

import polars as pl

from gauge_batch.planner.fleet.problem import SCOUTED_JOBS, Problem, is_improvised
from gauge_batch.planner.fleet.supply import SHAPE, hosts
from gauge_batch.planner.fleet.ways import ways
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, when
from gauge_batch.search.search import search

_OF_SCENARIO = ("months_worth", "mean_grown", "peak_grown", "mean_load")


def slowed(market: Market, problem: Problem) -> pl.DataFrame:
    """`is_own` marks the plan's ways, and then those that stand in for them. One that `misses` is a last resort."""
    is_slowed = c.gpu_index.is_in(c.gpu_index.filter("is_own").implode())
    work = c.work * when(is_slowed, c.tried_error * c.slower_leverage).exp()
    rows = problem.ways.with_columns(
        work=work, misses=is_slowed & (c.breaks_limits | (work > c.allowed_days)).fill_null(False)
    )
    pressed = rows.filter("is_own", c.misses | (c.slower_leverage > 1))
    if pressed.height and rows["job_key"].n_unique() <= SCOUTED_JOBS:
        found = _laid_out_again(market, problem, pressed).with_columns(c.way + rows["way"].max() + 1)
        rows = rows.join(pressed.join(found, on=["job_key", "gpu_index"], how="semi"), on="way", how="anti")
        rows = pl.concat([rows, found.with_columns(is_own=True, misses=False)], how="diagonal_relaxed")
        rows = rows.sort("way").with_columns(shape=c.way.min().over(SHAPE))
    return rows.filter(~(c.misses & (c.is_own & ~c.misses).any().over("job_key")))


def _laid_out_again(market: Market, problem: Problem, pressed: pl.DataFrame) -> pl.DataFrame:
    """GPUs that are f times as slow are the same as f times the work, within 1/f of the latency limits."""
    own = pressed.select(
        "gpu_index", *_OF_SCENARIO, base=c.scenario, slowness=c.tried_error.exp(), verdict=c.verdict_code,
        was_improvised=c.improvised, has_pools=c.prefill_gpus.fill_null(0) > 0,
    ).with_row_index("scenario")  # fmt: skip
    more = own["slowness"]
    scenarios = market.work.given[own["base"]].with_columns(
        own["scenario"],
        c("requests_per_s", "average_requests_per_s", "train_tokens") * more,
        c("max_ttft_ms", "max_tpot_ms") / more,
        gpu=market.gpus["gpu"].gather(own["gpu_index"]),
        # One pool stays one, and two may stay two, or a hair's change in a limit would swing the outcome.
        prefill_gpus=when(pl.lit(own["has_pools"]) | c.requests_per_s.is_null(), c.prefill_gpus, 0),
        split_band_share=0.0,
    )
    demand = own.select("scenario", "base", "slowness").join(problem.demand, left_on="base", right_on="scenario")
    demand = demand.with_columns(c.train_tokens * c.slowness, job=c.scenario, case=c.scenario, cases=1)
    varied = Market(market.work.variant(scenarios))
    priced = varied.priced(search(varied.work, own["gpu_index"].unique().sort()))
    found = ways(varied, priced, demand.select(problem.demand.columns), problem.offers)
    found = found.join(own, on=["scenario", "gpu_index"], maintain_order="left")
    found = found.filter(c.verdict_code <= c.verdict, c.was_improvised | ~is_improvised())
    hosted = hosts(found.select("shape", *SHAPE).unique(), problem.offers)
    found = found.join(hosted, on="shape", how="semi", maintain_order="left")
    return found.with_columns(scenario=c.base).select(c(name) for name in problem.ways.columns if name in found)
