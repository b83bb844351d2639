"""The warnings that apply to the configuration that answers a grid. To be the cheapest, it need only run."""

from typing import Any

import polars as pl

from gauge_batch.estimator.memory.activations import Activations
from gauge_batch.planner.fleet.problem import FABRIC_GBS
from gauge_batch.planner.grid.ladder import Grid, configuration
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c
from gauge_batch.schema.outputs import FITS, Figure
from gauge_batch.schema.quantity import names
from gauge_batch.schema.scenario import Row

READING_TPOT_MS = 200  # five tokens a second is about as fast as people read
LOGITS_SHARE = 0.2  # of the memory, from which they may decide the count


def of_the_top(market: Market, priced: pl.DataFrame, grid: Grid) -> list[str]:
    if not (top := grid.top):
        return []
    said = (_of_network(market, grid, top), _of_pace(market, priced, grid, top))
    return [f"{configuration(top)} {sentence}" for sentence in said if sentence]


def _of_network(market: Market, grid: Grid, top: dict[str, Any]) -> str:
    weak = market.gpus.filter(c.network_gbs < FABRIC_GBS)["gpu_index"]
    if top["nodes"] == 1 or top["gpu_index"] not in weak:
        return ""
    is_sound = (c.nodes == 1) | ~c.gpu_index.is_in(weak.implode())
    others = grid.configurations.filter(is_sound, c.scenarios >= top["scenarios"]).drop_nulls("price")
    said = f"splits a model over {top['nodes']:,.0f} servers on ordinary Ethernet."
    if others.is_empty():
        return said
    other = others.row(0, named=True)
    times = other["price"] / top["price"]
    return f"{said} The cheapest that does not is {configuration(other)}, at {times:.2f} times the price."


def _run_on(top: dict[str, Any], market: Market, priced: pl.DataFrame, grid: Grid, training: bool) -> pl.DataFrame:
    """The options by which that configuration runs the grid's scenarios of one mode."""
    recipes = [kind.recipes["recipe"] for kind in market.work.kinds if kind.training == training]
    if not recipes:
        return priced.clear()
    own = priced.filter(c.gpu_index == top["gpu_index"], c.gpus <= top["gpus"], c.verdict_code == FITS, c.passes)
    return own.filter(c.scenario.is_in(grid.members.implode()), c.recipe.is_in(pl.concat(recipes).implode()))


def _of_pace(market: Market, priced: pl.DataFrame, grid: Grid, top: dict[str, Any]) -> str:
    if (own := _run_on(top, market, priced, grid, training=False)).is_empty():
        return ""
    timed = market.evaluate(own, names(Figure.tpot_ms, Row.max_tpot_ms, Row.output_length))
    paces = timed.filter(c.max_tpot_ms.is_null(), c.output_length > 1).group_by("scenario").agg(c.tpot_ms.min())
    if not len(slow := paces.filter(c.tpot_ms > READING_TPOT_MS)["tpot_ms"].sort()):
        return ""
    which = f"{len(slow):,} scenarios" if len(slow) > 1 else "1 scenario"
    pace = f"{'up to ' * (len(slow) > 1)}{slow[-1]:,.0f} ms a token"
    return f"serves {which} slower than people read, at {pace}. If that matters, state max_tpot_ms."


def of_logits(market: Market, priced: pl.DataFrame, grid: Grid) -> list[str]:
    """Where a default that costs nothing to change may be what asks for the top rung."""
    if not (top := grid.top) or top["gpus"] == 1:
        return []
    own = _run_on(top, market, priced, grid, training=True)
    deciding = own.filter(c.gpus.min().over("scenario") == top["gpus"])
    if deciding.is_empty():
        return []
    sized = market.evaluate(deciding, names(Activations.logits_bytes, Figure.needed_bytes, Row.loss))
    shares = sized.filter(c.loss == "standard").group_by("scenario").agg(share=(c.logits_bytes / c.needed_bytes).min())
    if not len(large := shares.filter(c.share >= LOGITS_SHARE)["share"].sort()):
        return []
    which = f"{len(large):,} scenarios that need" if len(large) > 1 else "1 scenario that needs"
    return [
        f"In {which} all of {configuration(top)}, whole logits take {'up to ' * (len(large) > 1)}{large[-1]:.0%} "
        "of the memory; with loss fused, less hardware may do."
    ]
