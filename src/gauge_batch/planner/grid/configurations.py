"""How many of the grid's scenarios each GPU type runs at each count, one at a time, and for how much."""

import polars as pl

from gauge_batch.estimator.steps.throughput import Throughput
from gauge_batch.planner.ranking.costs import PerGpu
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, least, round_up, when
from gauge_batch.schema.facts import Price
from gauge_batch.schema.frames import PLACEMENTS
from gauge_batch.schema.outputs import EVIDENCE, FITS
from gauge_batch.schema.quantity import names
from gauge_batch.search.candidates import pair_number
from gauge_batch.search.ordering import without_idle_gpus
from gauge_batch.search.sizing import NEAR_ENOUGH

_PAIR = ["scenario", "gpu_index"]


def running(market: Market, priced: pl.DataFrame, members: pl.Series) -> pl.DataFrame:
    """The members' options that run within their targets, each as one replica. `option` is its row in `priced`."""
    # A budget is for a whole job, so it says nothing of one replica.
    runs = c.scenario.is_in(members.implode()) & when(c.has_demand, c.meets_targets, c.passes)
    own = priced.lazy().with_row_index("option").filter(runs)
    paired = own.with_columns(pair=pair_number(market.gpus.height), total_gpus=c.gpus, near_enough=NEAR_ENOUGH)
    options = (
        without_idle_gpus(paired, c.mtok_gpu_hours, "option", "pair")
        .select("option", "pair")
        .collect(engine="in-memory")
    )
    return priced.select(*_PAIR, "recipe", "gpus", "verdict_code", "mtok_gpu_hours")[options["option"]].hstack(options)


def least_counts(market: Market, priced: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """For each scenario and GPU type, the fewest GPUs that fit, are at least tight, and fit the usual framework."""
    fitting, is_parallel = when(c.verdict_code == FITS, c.gpus, None), market.work.is_parallel()
    # The evidence is that of the smallest option that fits, in the usual framework if that has one.
    turn = (c.verdict_code * 2 + is_parallel).cast(pl.Float64) * 2**32 + c.gpus
    rows = runs.with_columns(fits_gpus=fitting, usual_gpus=when(~is_parallel, fitting, None), turn=turn)
    fewest = (
        rows.with_columns(option=when(c.turn == c.turn.min().over("pair"), c.option, None))
        .group_by("pair")
        .agg(c("option", "fits_gpus", "usual_gpus").min(), tight_gpus=c.gpus.min())
        .sort("pair")
    )
    placed = market.evaluate(
        priced.select(PLACEMENTS.columns.keys())[fewest["option"]], names(Throughput.evidence_code)
    )
    return placed.select(*_PAIR, "evidence_code").hstack(fewest.drop("pair", "option"))


def _as_sold(gpus: pl.Expr) -> pl.Expr:
    """1, 2, 4 and so on, then whole nodes."""
    doubled = least(2 ** (gpus - 0.5).log(2).ceil().clip(0), c.gpus_per_node)
    return when(gpus <= c.gpus_per_node, doubled, round_up(gpus, c.gpus_per_node))


def configurations(market: Market, runs: pl.DataFrame, counts: pl.DataFrame, size: int) -> pl.DataFrame:
    """`CONFIGURATION_TABLE`, with `gpu_index` and the `price` that ranks it."""
    buying = market.settings.buys
    hourly = PerGpu.owned_usd_per_gpu_hour if market.settings.rank_by == "ownership" else Price.usd_per_gpu_hour
    gpus = market.gpus.lazy().select("gpu_index", "gpus_per_node", hourly=hourly)
    placed = counts.lazy().join(gpus, on="gpu_index")
    # Each scenario changes a type's sums at a few counts; the table is their running total.
    fitting = runs.lazy().filter(c.verdict_code == FITS).join(gpus, on="gpu_index")
    costs = (
        fitting.group_by("pair", gpus=_as_sold(c.gpus))
        .agg(c(_PAIR).first(), log_cost=(c.mtok_gpu_hours * c.hourly).min().log())
        .with_columns(c.log_cost - c.log_cost.min().over("scenario"))
        .sort("pair", "gpus")
        .with_columns(c.log_cost.cum_min().over("pair"))
    )
    changes = [
        placed.drop_nulls("fits_gpus").select("gpu_index", "evidence_code", gpus=_as_sold(c.fits_gpus), fit=1),
        placed.select("gpu_index", gpus=_as_sold(c.tight_gpus), run=1),
        placed.drop_nulls("usual_gpus").select("gpu_index", gpus=_as_sold(c.usual_gpus), usual=1),
        costs.select("gpu_index", "gpus", log_cost=c.log_cost - when(c.pair == c.pair.shift(), c.log_cost.shift())),
    ]
    steps = (
        pl.concat(changes, how="diagonal")
        .group_by("gpu_index", "gpus")
        .agg(c("fit", "run", "usual").sum(), c.log_cost.sort().sum(), c.evidence_code.max())
        .sort("gpu_index", "gpus")
        .with_columns(
            c("run", "usual", "log_cost").cum_sum().over("gpu_index"),
            c.evidence_code.cum_max().over("gpu_index"),
            scenarios=c.fit.cum_sum().over("gpu_index"),
        )
        .filter(c.fit > 0)
    )
    rows = steps.join(market.gpus.lazy(), on="gpu_index").select(
        "gpu_index",
        "gpu",
        "gpus",
        "scenarios",
        "user_facts",
        nodes=(c.gpus / c.gpus_per_node).ceil(),
        usd_per_hour=c.gpus * Price.usd_per_gpu_hour,
        purchase_usd=c.gpus * Price.gpu_purchase_usd,
        tight_scenarios=c.run - c.scenarios,
        parallel_scenarios=c.scenarios - c.usual,
        grid_scenarios=size,
        cost_ratio=when(hourly.is_not_null(), (c.log_cost / c.scenarios).exp(), None),
        evidence=c.evidence_code.replace_strict(dict(enumerate(EVIDENCE)), return_dtype=pl.String),
    )
    rows = rows.with_columns(price=(c.purchase_usd if buying else c.usd_per_hour).round(6))
    ranked = rows.sort(c.price.is_null(), -c.scenarios, "price", "cost_ratio", "gpus", "gpu_index")
    return ranked.with_columns(
        rank=when(c.price.is_not_null(), pl.int_range(1, pl.len() + 1), None),
        frontier=(c.price == c.price.cum_min()).fill_null(False),
    ).collect(engine="in-memory")
