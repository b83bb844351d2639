"""The options that a reader sees on opening a scenario, each with why it loses."""

import polars as pl

from gauge_batch.planner.ranking.details import outlined
from gauge_batch.planner.ranking.judging import Cost, Why
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, figure, joined, say, text, when
from gauge_batch.schema.frames import PLACEMENTS, collect
from gauge_batch.schema.outputs import FITS, Figure, Load, Size, Trust
from gauge_batch.schema.quantity import names
from gauge_batch.schema.scenario import Row
from gauge_batch.search.candidates import pair_number
from gauge_batch.search.sizing import SizedService

RANKS_LISTED = 8
_FIGURES = names(
    Row.gpu, Figure.needed_bytes, Figure.limit_bytes, Trust.evidence, Size.replicas, Size.days, Size.usd_per_hour,
    Size.usd_per_mtok, Size.run_usd, Load.loaded_ttft_ms, Load.loaded_tpot_ms, SizedService.least_ttft_ms,
    SizedService.least_tpot_ms, SizedService.replica_requests_per_s, SizedService.sized_requests_per_s,
)  # fmt: skip
_LOSES = {
    "rent": "the same work costs {}% more",
    "ownership": "costs {}% more to own for the same work",
    "purchase": "costs {}% more to buy",
    "hourly": "costs {}% more an hour",
    "speed": "takes {}% longer",
}


def contenders(market: Market, ranking: pl.DataFrame) -> pl.DataFrame:
    """Each GPU's first option, with the fewest of it that run, and the `listed` best: other types before layouts.

    A GPU that `is_cheaper` than the pick's, or is the pick's, also says why fewer of it will not do.
    """
    prices = market.derive(market.gpus, names(Cost.unit_price))["unit_price"]
    price, answered = pl.lit(prices).gather(c.gpu_index), c.rank.first().over("scenario").is_not_null()
    rows = ranking.with_columns(
        pair=pair_number(market.gpus.height), shows=when(answered, c.rank.is_not_null(), c.leads)
    )
    rows = rows.with_columns(
        listed=c.shows & (c.shows.cum_sum().over("scenario", order_by=[~c.leads, c.place]) <= RANKS_LISTED),
        fits_gpus=when(c.passes & (c.verdict_code == FITS), c.total_gpus, None).min().over("pair"),
        tight_gpus=when(c.passes, c.total_gpus, None).min().over("pair"),
        is_cheaper=(answered & (price < price.first().over("scenario"))).fill_null(False),
    )
    asked = (c.is_cheaper | (c.gpu_index == c.gpu_index.first().over("scenario"))) & c.passes.any().over("pair")
    below = (
        rows.filter(asked, ~c.passes).sort("gpus", descending=True, maintain_order=True).unique("pair", keep="first")
    )
    missed = market.evaluate(below.select("pair", *PLACEMENTS.columns), names(Why.option_reason))
    why_not_fewer = missed.select("pair", why_not_fewer=say("on {}: {}", c.gpus, c.option_reason))
    shown = collect(outlined(market, rows.filter(c.leads | c.listed), *_FIGURES), 0)
    gap = c.cost / c.cost.first().over("scenario") - 1
    percent = (100 * gap).round(0).cast(pl.Int64, strict=False)
    loses = text(
        percent >= 1,
        pl.format(_LOSES[market.settings.rank_by], percent),
        text(gap >= 0, "within 1% of the winner", "would win, but is not sure to fit"),
    )
    explained = shown.join(why_not_fewer, on="pair", how="left", maintain_order="left")
    one_less = pl.format(
        "with one replica less they carry {} of the {} requests/s",
        figure((c.replicas - 1) * c.replica_requests_per_s),
        figure(c.sized_requests_per_s),
    )
    return explained.with_columns(
        why_not=joined(text(c.rank > 1, loses), c.reason),
        why_not_fewer=text(c.passes & (c.replicas > 1), one_less, c.why_not_fewer),
    )
