"""`batch_size` requests are always in flight. In one's lifetime the replica prefills that many prompts."""

import polars as pl

from gauge_batch.estimator.memory.engine_defaults import Defaults
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.steps.decode import DECODE, PerRequest, Stepping
from gauge_batch.estimator.steps.drafts import Ahead
from gauge_batch.estimator.steps.prefill import Prefill
from gauge_batch.estimator.steps.rates import longest_of
from gauge_batch.estimator.steps.serving import PerToken
from gauge_batch.estimator.steps.throughput import Throughput
from gauge_batch.schema.constants import Constant, Yours
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Framework, Recipe, Shape
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import Quantities, flag, formula, redefine
from gauge_batch.schema.scenario import Row


class Life(Quantities, only="inference"):
    """The parts of one request's time, as where one worker does it all. `pools.py` redefines what a split changes."""

    later_tokens = formula(Row.output_length - 1, "Of one request; its prefill yields the first.")
    decode_steps = formula(later_tokens / Ahead.yielded_tokens, "That yield those.", "steps")
    first_s = formula(Prefill.prefill_s, "The first token of a lone request.")
    pipelined_prefills = formula(
        (Row.pp * Constant.pipeline_busy_share).clip(1), "That a worker has under way at once.", "prefills"
    )
    stalling_share = formula(1 / pipelined_prefills, "Of another's prompt, that holds a request up.")
    pool_s = formula(0.0, "Between the prompts that a separate prefill pool finishes, at its busiest.")
    prompt_steps = formula(0.0, "That each prompt fills, if it has to ride along with the decoding.", "steps")
    admission_steps = formula(
        Constant.waiting_steps, "Already scheduled when a request reaches a busy engine.", "steps"
    )
    admission_s = formula(
        Constant.admission_ms_per_layer / 1e3 * Shape.blocks, "Its further wait, to be launched without CUDA graphs."
    )


class Chunking(Life, only="inference engine"):
    prompt_steps = redefine(
        when(
            Framework.mixes_prefill & ~Replica.is_split,
            Prefill.prefill_tokens / (Defaults.chunk_tokens * Row.attention_dp * Row.pp),
        )
    )


class OneBatch(Life, only="inference generate"):
    """One batch is prefilled together, so nothing waits."""

    stalling_share = redefine(0.0)
    admission_steps = redefine(0.0)
    admission_s = redefine(0.0)


def waiting_s(requests: pl.Expr, step_s: pl.Expr) -> pl.Expr:
    return least(requests - 1, 1.0) * (Life.admission_steps * step_s + Life.admission_s)


def held_back_s(requests: pl.Expr, step: Stepping) -> pl.Expr:
    """The further steps, where prompts come faster than the steps of decoding have room for their chunks."""
    bare_s = step.step_s - step.group_batch * PerRequest.request_step_s
    return ((requests - 1) * Life.prompt_steps - Life.decode_steps).clip(0) * bare_s


def lifetime_s(requests: pl.Expr, step: Stepping) -> pl.Expr:
    """Of one request among so many, unless a separate prefill pool holds it back."""
    stalls = (requests - 1) * Life.stalling_share * step.prompt_s + held_back_s(requests, step)
    return Life.first_s + waiting_s(requests, step.step_s) + stalls + Life.decode_steps * step.step_s


class Loop(Throughput, only="inference"):
    other_requests = formula(Row.batch_size - 1, "Whose prompts hold this one up at some time.", "requests")
    queued_prefills = formula(
        least(
            other_requests,
            least(other_requests, Constant.queue_depth * Life.pipelined_prefills)
            + other_requests * Constant.wave_share
            + other_requests / (1 + Life.decode_steps),
        ),
        "Those ahead of its own. Prompts that arrive together queue; with short outputs nearly all of them do.",
        "prefills",
    )
    stall_s = formula(Life.stalling_share * DECODE.prompt_s, "How long each of them holds it up.")
    unhindered_s = formula(lifetime_s(Row.batch_size, DECODE), "One whole request, if prefill keeps up.")
    cycle_s = formula(most(unhindered_s, Row.batch_size * Life.pool_s), "The estimated time of one whole request.")
    backlog_s = formula(0.0, "The wait for a separate prefill pool that cannot keep up.")
    ttft_s = formula(
        Life.first_s
        + queued_prefills * stall_s
        + waiting_s(Row.batch_size, DECODE.step_s)
        + held_back_s(Row.batch_size, DECODE)
        + backlog_s,
        "The estimated time to first token.",
    )
    request_s = formula(
        ttft_s * Yours.first_token_factor + (cycle_s - ttft_s) * Yours.time_factor,
        "One whole request, as your runs correct it.",
    )
    estimated_tokens_per_s_per_gpu = redefine(
        Replica.batches * Row.batch_size * Row.output_length / request_s / Row.gpus
    )
    stretch_factor = formula(
        estimated_tokens_per_s_per_gpu / Figure.tokens_per_s_per_gpu,
        "A measured throughput stretches the latencies with it.",
    )
    latency_factor = formula(
        when(Throughput.is_stated & ~Recipe.states_batch, pl.lit(None), stretch_factor),
        "That, or nothing where the measurement lacks its concurrency.",
    )
    first_factor = formula(latency_factor * Yours.first_token_factor, "All that stretches the first token.")
    later_factor = formula(latency_factor * Yours.time_factor, "All that stretches the tokens after it.")
    ttft_ms = redefine(1e3 * ttft_s * first_factor)
    tpot_ms = redefine(
        1e3
        * when(Life.later_tokens > 0, (cycle_s - ttft_s) / Life.later_tokens, DECODE.step_s / Ahead.yielded_tokens)
        * later_factor
    )
    step_time_ms = redefine(1e3 * DECODE.step_s * later_factor)
    decode_is_compute = flag(
        DECODE.matmul_s > DECODE.read_weights_s, "Whether a step multiplies for longer than it reads."
    )
    met_prefills = formula(
        1 + (other_requests * stall_s + cycle_s - unhindered_s) / Prefill.together_work_s,
        "The prefills that one request sits through.",
        "prefills",
    )
    longest_part = redefine(
        longest_of(
            compute=met_prefills * Prefill.prefill_compute_s
            + when(decode_is_compute, Life.decode_steps * DECODE.matmul_s),
            bandwidth=Life.decode_steps
            * (DECODE.group_batch * PerRequest.read_cache_s + when(decode_is_compute, 0.0, DECODE.read_weights_s)),
            communication=met_prefills * Prefill.prefill_link_s
            + Life.decode_steps * (DECODE.group_batch * PerToken.link_token_s + PerToken.link_step_s),
            overhead=Life.decode_steps * PerToken.floor_s,
        )
    )
