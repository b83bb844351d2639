"""How sure it is that a pick beats its runner-up. Errors that two GPUs share cancel, so only `rival_band` counts."""

from statistics import NormalDist

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.search.sizing import replicas_for

TOSS_UP_BELOW = 0.65
WORTH_TESTING_USD = 500  # that choosing wrongly is expected to lose: about what a benchmark of two GPUs costs
BAND_DEVIATIONS = NormalDist().inv_cdf(0.9)  # a band holds four times in five
# Equally likely errors. Whole replicas make a cost a staircase, which has no closed form.
_ERRORS = [NormalDist().inv_cdf((n + 0.5) / 24) / BAND_DEVIATIONS for n in range(24)]
OF_EACH = ("cost", "rival_band", "exact_replicas", "replicas", "follows_speed", "slower_leverage", "faster_leverage")


def _true_cost(prefix: str, error: pl.Expr) -> pl.Expr:
    cost, band, exact_replicas, replicas, follows_speed, slower, faster = (c(prefix + name) for name in OF_EACH)
    slowness = (band * error * when(error > 0, slower, faster)).exp()
    steps = replicas_for(exact_replicas * slowness, pl.lit(1.0)) / replicas
    return cost * when(exact_replicas.is_not_null(), steps, when(follows_speed, slowness, 1.0))


def with_chances(picks: pl.DataFrame, bill_usd: pl.Expr) -> pl.DataFrame:
    """Adds the `chance` that the pick is really the better, what is `at_stake_usd`, and whether it is `too_close`."""
    pairs = picks.lazy().drop_nulls("runner_up_cost").select("scenario", *OF_EACH, *(f"runner_up_{x}" for x in OF_EACH))
    for name in ("own", "other"):
        pairs = pairs.join(pl.LazyFrame({name: _ERRORS}), how="cross")
    saving = (1 - _true_cost("runner_up_", c.other) / _true_cost("", c.own)).round(9)
    odds = (
        pairs.select("scenario", saving=saving)
        .group_by("scenario")
        .agg(chance=((1 - c.saving.sign()) / 2).mean().round(6), lost_share=c.saving.clip(0).mean().round(6))
    )
    rows = picks.join(odds.collect(), on="scenario", how="left", maintain_order="left")
    at_stake = when(c.has_demand, c.lost_share * bill_usd, None)
    is_toss_up = (c.chance < TOSS_UP_BELOW) & (c.runner_up_verdict == c.verdict) & (at_stake >= WORTH_TESTING_USD)
    return rows.with_columns(at_stake_usd=at_stake, too_close=is_toss_up.fill_null(False)).drop("lost_share")
