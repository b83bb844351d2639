"""Random arrivals into continuous batching: latency at a few shares of saturation, and the curve through those.

All requests in flight slow each other alike, as in processor sharing. There the inverse of a latency falls in a
straight line with the load, so that is what is interpolated, and a limit gives its load without iteration.
"""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from gauge_batch.estimator.memory.engine_defaults import Defaults
from gauge_batch.estimator.queue.closed_loop import Life, Loop, lifetime_s
from gauge_batch.estimator.queue.pools import Feed, Handover
from gauge_batch.estimator.queue.saturation import Admission, Saturation
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.steps.decode import PerStep, Stepping, stepping
from gauge_batch.estimator.steps.drafts import Ahead
from gauge_batch.estimator.steps.prefill import Prefill
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Framework
from gauge_batch.schema.outputs import Load
from gauge_batch.schema.quantity import RATIO, Quantities, formula, redefine
from gauge_batch.schema.scenario import Row

SLOT_SHARES = (0, 1 / 64, 1 / 8, 0.3, 0.46, 0.62, 0.78, 0.9, 1)  # of the most requests in flight, at each point
STEP_SPREAD = 0.75  # of the wait for the running steps, in steps; read off the tests' simulation


def _deviations(percentile: pl.Expr) -> pl.Expr:
    """Above a normal distribution's mean, by Tukey's approximation."""
    return 4.91 * ((percentile / 100) ** 0.14 - (1 - percentile / 100) ** 0.14)


class Queue(Quantities, only="inference queued"):
    first_percentile = formula(
        pl.coalesce(Row.ttft_percentile, Row.latency_percentile), "Of the first token; null for the mean.", "%"
    )
    later_percentile = formula(pl.coalesce(Row.tpot_percentile, Row.latency_percentile), "Of the later ones.", "%")
    first_deviations = formula(_deviations(first_percentile).fill_null(0.0), "That far above the mean.", "deviations")
    later_deviations = formula(_deviations(later_percentile).fill_null(0.0), "Likewise.", "deviations")
    later_skew = formula(((later_deviations**2 - 1) / 6).clip(0), "Cornish and Fisher's term for it.", RATIO)
    top_requests = formula(
        least(Admission.admitted_requests, Feed.fed_requests), "In flight at saturation.", "requests"
    )
    batch_requests_per_s = formula(
        Admission.admitted_requests / Saturation.full_cycle_s, "Saturation of one batch, before any correction."
    )
    decode_lanes = formula(
        Replica.sharing_workers * PerStep.overlapping_stages,
        "Workers and stages over which requests spread at random, as over replicas, so pooling gains nothing.",
        "lanes",
    )
    prefill_lanes = formula(Life.pipelined_prefills, "Likewise for prompts.", "lanes")
    joining_steps = formula(Constant.arrival_steps, "That a request waits for at a busy replica.", "steps")
    step_prompts = formula(math.inf, "The most that ride along with one step.", "prompts")


class EngineQueue(Queue, only="inference queued engine"):
    prefill_lanes = redefine(Life.pipelined_prefills * Handover.prefill_workers)
    joining_steps = redefine(
        Constant.arrival_steps + when(Framework.mixes_prefill & ~Replica.is_split, Prefill.prompt_chunks - 1),
        "That a request waits for at a busy engine, and those that ride along with its further chunks.",
    )
    step_prompts = redefine(
        when(Framework.mixes_prefill, Defaults.chunk_tokens * Row.attention_dp / Prefill.prefill_tokens, math.inf)
    )


class BatchQueue(Queue, only="inference queued generate"):
    joining_steps = redefine(Life.decode_steps / 2, "A request waits for the running batch to end.")


def _waiting_share(use: pl.Expr, servers: pl.Expr) -> pl.Expr:
    """Of arrivals that find every server busy: Erlang's C, to within a tenth where it matters."""
    return use ** (1 + 1.25 * (servers.sqrt() - 1) + 0.29 * (servers - 1) * (1 - use))


def _wait_s(share: pl.Expr, spare_per_s: pl.Expr) -> pl.Expr:
    """At the first token's percentile. Work of equal size waits half as long as work of random size."""
    odds = share / (1 - Queue.first_percentile / 100)
    # The few that wait at a light load wait for what is left of one request, which is even and not exponential.
    tail = when(odds.is_not_null(), most(odds.log(), when(odds > 1, 2 * (1 - share) * (1 - 1 / odds))), None)
    return pl.coalesce(tail, share) / (2 * spare_per_s)


def _paced_step_s(requests: pl.Expr, step: Stepping) -> pl.Expr:
    """A decode step with the prompts that ride along: all that arrive in a request's life do so while it decodes."""
    prompts = (requests - 1) / most(Life.decode_steps, 1.0)
    return step.step_s + least(prompts, Queue.step_prompts) * Life.stalling_share * step.prompt_s


class Point(NamedTuple):
    requests_per_s: pl.Expr
    ttft_ms: pl.Expr
    tpot_ms: pl.Expr


def _points() -> list[Point]:
    lives = [_life(n, share) for n, share in enumerate(SLOT_SHARES)]
    return [_point(n, life, lives[max(n - 1, 0)], lives[-1]) for n, life in enumerate(lives)]


class _Life(NamedTuple):
    share: float
    requests: pl.Expr
    step: Stepping
    whole_s: pl.Expr


def _life(number: int, share: float) -> _Life:
    class Crowd(Quantities, only="inference queued", prefix=f"load{number}_"):
        requests = formula(
            1 + share * (Queue.top_requests - 1), "In flight beside a request at this load, and itself.", "requests"
        )

    step = stepping(f"load{number}", Crowd.requests / Replica.sharing_workers)

    class Whole(Quantities, only="inference queued", prefix=f"load{number}_"):
        whole_s = formula(lifetime_s(Crowd.requests, step), "One request at this load, once it is admitted.")

    return _Life(share, Crowd.requests, step, Whole.whole_s)


def _point(number: int, life: _Life, below: _Life, top: _Life) -> Point:
    share, growth = life.share, life.share / (life.share - below.share or 1)

    class At(Quantities, only="inference queued", prefix=f"load{number}_"):
        load_share = formula(share * top.whole_s / life.whole_s, "This load over saturation, by Little's law.")
        requests_per_s = formula(load_share * Saturation.saturation_requests_per_s, "This load, on one replica.")
        turn_s = formula(
            Life.stalling_share * life.step.prompt_s + Life.pool_s, "The time for which each prompt takes up prefill."
        )
        prefill_use = formula(
            least(load_share * Queue.batch_requests_per_s * turn_s * (1 - 1 / Admission.admitted_requests), 0.999),
            "Share of the time that others' prompts take.",
        )
        stall_factor = formula(1 / (1 - when(Life.pool_s > 0, 0.0, prefill_use)), "How far they stretch decoding.")
        spread_factor = formula(
            stall_factor / (1 - growth * (1 - below.whole_s / life.whole_s)).clip(0.01, 1),
            "The variance of the requests in flight over their mean. More of them slow each other, and so stay longer.",
        )
        crowded_requests = formula(
            (
                life.requests
                + (stall_factor - 1) ** 2 / 2
                + Queue.later_deviations * ((life.requests - 1) * spread_factor * Queue.decode_lanes).sqrt()
                + Queue.later_skew
                * least((2 * spread_factor - 1) * stall_factor * Queue.decode_lanes, 4 * (life.requests - 1))
            ).clip(upper_bound=Admission.admitted_requests),
            "In flight for a request at the later tokens' percentile, with those that arrive while its prompt queues.",
            "requests",
        )

    crowded = stepping(f"crowded{number}", At.crowded_requests / Replica.sharing_workers)

    class Latency(Quantities, only="inference queued", prefix=f"load{number}_"):
        tpot_ms = formula(
            1e3 * _paced_step_s(At.crowded_requests, crowded) / Ahead.yielded_tokens * Loop.later_factor,
            "Time per output token at this load.",
        )
        joining_s = formula(
            (1 - 1 / life.requests)
            * most(
                (Queue.joining_steps + STEP_SPREAD * Queue.first_deviations) * _paced_step_s(life.requests, life.step)
                - least(Prefill.prompt_chunks * life.step.step_s, Prefill.prefill_s - life.step.prompt_s),
                0.0,
            ),
            "The running steps, as often as there are any, less what its own step shares with a lone prefill.",
        )
        prompt_wait_s = formula(
            _wait_s(At.prefill_use, (1 - At.prefill_use) / (At.turn_s * Queue.prefill_lanes)),
            "The wait behind other prompts.",
        )
        slot_wait_s = formula(
            _wait_s(
                _waiting_share(
                    share * Queue.top_requests / Admission.admitted_requests,
                    most(Admission.admitted_requests / At.spread_factor, 1.0),
                ),
                (1 - At.load_share) * Queue.batch_requests_per_s,
            ),
            "The wait for a request to leave, when as many are in flight as are admitted.",
        )
        ttft_ms = formula(
            1e3 * ((Life.first_s + joining_s) * Loop.first_factor + (prompt_wait_s + slot_wait_s) * Loop.later_factor),
            "Time to first token at this load.",
        )

    return Point(At.requests_per_s, Latency.ttft_ms if share < 1 else pl.lit(math.inf), Latency.tpot_ms)


POINTS = _points()
FIRST_CURVE = [(point.requests_per_s, point.ttft_ms) for point in POINTS]
LATER_CURVE = [(point.requests_per_s, point.tpot_ms) for point in POINTS]
Curve = Iterable[tuple[pl.Expr, pl.Expr]]


def _load_at(curve: Curve, limit_ms: pl.Expr) -> pl.Expr:
    """Where the curve first passes the limit; null if it never does."""
    return pl.coalesce(
        pl.when(low_ms > limit_ms)
        .then(low)
        .when(high_ms > limit_ms)
        .then(low + (high - low) * (1 - low_ms / limit_ms) / (1 - low_ms / high_ms))
        for (low, low_ms), (high, high_ms) in pairwise(curve)
    )


def load_within(ttft_ms: pl.Expr, tpot_ms: pl.Expr) -> pl.Expr:
    """`max_requests_per_s` under other limits than the row's."""
    return least(Saturation.saturation_requests_per_s, _load_at(FIRST_CURVE, ttft_ms), _load_at(LATER_CURVE, tpot_ms))


def _latency_at(curve: Curve, load: pl.Expr) -> pl.Expr:
    """Null from saturation on."""
    return pl.coalesce(
        pl.when(load < high).then(low_ms / (1 - (1 - low_ms / high_ms) * (load - low) / (high - low)))
        for (low, low_ms), (high, high_ms) in pairwise(curve)
    )


class Loaded(Load, only="inference queued"):
    first_limit_requests_per_s = formula(_load_at(FIRST_CURVE, Row.max_ttft_ms), "At the first token's limit.")
    later_limit_requests_per_s = formula(_load_at(LATER_CURVE, Row.max_tpot_ms), "At the later tokens' limit.")
    max_requests_per_s = redefine(
        least(Saturation.saturation_requests_per_s, first_limit_requests_per_s, later_limit_requests_per_s)
    )
    loaded_replicas = formula(1.0, "Over which the peak load spreads, at random.")
    offered_requests_per_s = formula(Row.requests_per_s / loaded_replicas, "What one of them gets.")
    loaded_ttft_ms = redefine(_latency_at(FIRST_CURVE, offered_requests_per_s))
    loaded_tpot_ms = redefine(
        when(
            offered_requests_per_s >= Saturation.saturation_requests_per_s,
            POINTS[-1].tpot_ms,
            _latency_at(LATER_CURVE, offered_requests_per_s),
        )
    )
