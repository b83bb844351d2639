"""How far an error in speed moves the load that a replica carries.

With every time f times as long, a replica carries 1/f of what it would within 1/f of the limits. So under a latency
limit it loses more than its speed.
"""

import math

import polars as pl

from gauge_batch.estimator.queue.open_loop import load_within
from gauge_batch.schema.expressions import when
from gauge_batch.schema.outputs import Load, Trust
from gauge_batch.schema.quantity import RATIO, Quantities, flag, formula, redefine
from gauge_batch.schema.scenario import Row

MOST_LEVERAGE = 3.0  # a judgement: past it, another layout or batch would do better


class Leverage(Quantities):
    tried_error = formula(
        math.sqrt(2) * Trust.rival_band.fill_null(0.0), "The logarithm of a GPU's error against a rival.", RATIO
    )
    slower_leverage = formula(1.0, "The power of a slowdown by which the work grows.", RATIO)
    faster_leverage = formula(1.0, "The power of a gain in speed by which it shrinks.", RATIO)
    breaks_limits = flag(pl.lit(False), "Whether even a lone request would miss a limit, if it were that much slower.")


def _within(error: pl.Expr) -> pl.Expr:
    return load_within(Row.max_ttft_ms / error.exp(), Row.max_tpot_ms / error.exp())


def _leverage(gain: pl.Expr) -> pl.Expr:
    is_known = (Leverage.tried_error > 0) & (Load.max_requests_per_s > 0)
    return when(is_known, (1 + gain.log() / Leverage.tried_error).clip(1, MOST_LEVERAGE), 1.0)


class LimitLeverage(Leverage, only="inference queued loaded"):
    tightened_requests_per_s = formula(_within(Leverage.tried_error), "Within limits that are tighter by that error.")
    loosened_requests_per_s = formula(_within(-Leverage.tried_error), "Within limits that are looser by it.")
    slower_leverage = redefine(_leverage(Load.max_requests_per_s / tightened_requests_per_s))
    faster_leverage = redefine(_leverage(loosened_requests_per_s / Load.max_requests_per_s))
    breaks_limits = redefine(tightened_requests_per_s == 0)
