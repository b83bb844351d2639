"""A replica with separate prefill and decode workers, assembled from the same steps."""

import polars as pl

from gauge_batch.estimator.memory.cache import Cache
from gauge_batch.estimator.memory.device import Device
from gauge_batch.estimator.memory.engine import Engine
from gauge_batch.estimator.memory.weights import Rank
from gauge_batch.estimator.queue.closed_loop import Life, Loop, lifetime_s
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.steps.decode import DECODE, stepping
from gauge_batch.estimator.steps.links import Link, ring
from gauge_batch.estimator.steps.prefill import Prefill, Prefiller
from gauge_batch.estimator.steps.serving import PerToken, Served, reducing_s, traffic_bytes
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Gpu, Shape
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import Quantities, formula, redefine
from gauge_batch.schema.scenario import Row

PROMPTS_HELD = 2  # by a prefill worker: one in work, and one on its way out
FIRST_GUESS_REQUESTS = 64
MOST_REQUESTS = 2**20
PREFILL = ring("prefill_ring", Row.prefill_tp, 1.0)


class PrefillWorker(Prefiller, only="decodes queued", prefix="prefiller_"):
    """It has one attention group. Where it is the smaller worker, scaling the decode worker's shares errs high."""

    ranks = redefine(when(Replica.is_split, Row.prefill_tp, Row.tp))
    groups = redefine(when(Replica.is_split, 1.0, Row.attention_dp))
    dense_bytes = redefine(Served.dense_bytes * Row.tp / ranks)
    expert_bytes = redefine(Served.expert_bytes * Row.tp * Row.attention_dp / (ranks * groups))
    traffic_token_bytes = redefine(traffic_bytes(ranks))
    link_token_s = redefine(
        when(Replica.is_split, PerToken.reduced_token_bytes * PREFILL.gather_s_per_byte, PerToken.link_token_s)
    )
    link_step_s = redefine(when(Replica.is_split, reducing_s(PREFILL), PerToken.link_step_s))


class Handover(Life, only="inference queued engine"):
    prefill_workers = formula(
        when(Replica.is_split, Row.prefill_gpus / (Row.prefill_tp * Row.pp), 1.0), "That share the prompts.", "workers"
    )
    sent_bytes = formula(
        (
            (
                Cache.prompt_tokens * Cache.growing_elements
                + least(Cache.prompt_tokens, Shape.window) * Cache.windowed_elements
            )
            * Cache.kv_scale_bytes
            + Cache.wide_state_bytes
        )
        * most(Row.tp / Row.prefill_tp, 1.0),
        "A prompt's cache, through the busiest GPU at either end.",
    )
    transfer_s = formula(
        sent_bytes / when(Row.gpus <= Gpu.link_domain, Link.link_bytes_per_s, Link.port_bytes_per_s),
        "Sending it, within the node if the whole replica is in one.",
    )
    first_s = redefine(Prefill.prefill_s + when(Replica.is_split, transfer_s + Constant.handover_ms / 1e3))
    stalling_share = redefine(when(Replica.is_split, 0.0, 1 / Life.pipelined_prefills))
    pool_s = redefine(
        when(Replica.is_split, most(Prefill.prefill_work_s / Life.pipelined_prefills, transfer_s) / prefill_workers)
    )


class PrefillMemory(Device, only="inference queued engine"):
    prefill_weights_bytes = formula(
        Figure.weights_bytes * Row.tp / Prefiller.ranks
        + Rank.weight_share * (Prefiller.expert_bytes - Served.expert_bytes * Row.tp / Prefiller.ranks),
        "On one GPU of a prefill worker.",
    )
    prefill_worker_bytes = formula(
        prefill_weights_bytes
        + (Figure.activations_bytes + PROMPTS_HELD * Handover.sent_bytes)
        + Engine.graph_bytes
        + Device.context_bytes
        + when(Row.prefill_tp > 1, Engine.group_bytes),
        "What that GPU needs.",
    )
    needed_bytes = redefine(most(Device.worker_bytes, when(Replica.is_split, prefill_worker_bytes)))


LONE = stepping("lone", pl.lit(1.0))


def _fed_requests(requests: pl.Expr, lifetime: pl.Expr) -> pl.Expr:
    """Where the line through a lone request's time, and this one, meets what the prefill pool can feed."""
    lone = lifetime_s(pl.lit(1.0), LONE)
    slope = (lifetime - lone) / (requests - 1)
    return when(Life.pool_s > slope, (lone - slope) / (Life.pool_s - slope), MOST_REQUESTS).clip(2, MOST_REQUESTS)


GUESSED = stepping("guessed", pl.lit(float(FIRST_GUESS_REQUESTS)))


class Guess(Quantities, only="inference queued"):
    guessed_requests = formula(FIRST_GUESS_REQUESTS * Replica.sharing_workers, "A first guess.", "requests")
    nearer_requests = formula(
        _fed_requests(guessed_requests, lifetime_s(guessed_requests, GUESSED)), "A second guess.", "requests"
    )


NEARER = stepping("nearer", Guess.nearer_requests / Replica.sharing_workers)


class Feed(Quantities, only="inference queued"):
    fed_requests = formula(
        when(
            Replica.is_split,
            _fed_requests(Guess.nearer_requests, lifetime_s(Guess.nearer_requests, NEARER)),
            MOST_REQUESTS,
        ),
        "The most that a separate prefill pool keeps in flight, queues aside.",
        "requests",
    )


FED = stepping("fed", least(Feed.fed_requests, Row.batch_size) / Replica.sharing_workers)


class Backlog(Loop, only="inference queued"):
    backlog_s = redefine(
        when(Replica.is_split, Loop.cycle_s - Loop.unhindered_s + Life.decode_steps * (DECODE.step_s - FED.step_s))
    )
