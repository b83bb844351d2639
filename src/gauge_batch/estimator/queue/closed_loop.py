"""`batch_size` requests are always in flight. In one's lifetime the replica prefills that many prompts."""

from gauge_batch.estimator.steps.rates import longest_of
from gauge_batch.estimator.steps.serving import Decode, PerToken, Prefill
from gauge_batch.estimator.steps.throughput import Throughput
from gauge_batch.schema.constants import Constant, Yours
from gauge_batch.schema.expressions import least, when
from gauge_batch.schema.facts import Shape
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import flag, formula, redefine
from gauge_batch.schema.scenario import Row


class Loop(Throughput, only="inference"):
    decode_steps = formula(Row.output_length - 1, "Of one request; its prefill yields the first token.", "steps")
    shared_prefill_s = formula(
        Prefill.prefill_work_s, "A prefill that rides along with a decode step, and shares its floor."
    )
    other_prefills = formula(
        (Row.batch_size - 1) / (Row.pp * Constant.pipeline_busy_share).clip(1),
        "Of other requests, which hold this one up at some time.",
        "prefills",
    )
    queued_prefills = formula(
        least(
            other_prefills,
            least(other_prefills, Constant.queue_depth)
            + other_prefills * Constant.wave_share
            + other_prefills / (1 + decode_steps),
        ),
        "Those ahead of its own. Prompts that arrive together queue; with short outputs nearly all of them do.",
        "prefills",
    )
    admission_s = formula(
        when(
            Row.batch_size > 1,
            Constant.waiting_steps * Decode.decode_s + Constant.admission_ms_per_layer / 1e3 * Shape.blocks,
        ),
        "Under load a new request also waits for the steps already scheduled, and runs without CUDA graphs.",
    )
    ttft_s = formula(
        Prefill.prefill_s + queued_prefills * shared_prefill_s + admission_s, "The estimated time to first token."
    )
    cycle_s = formula(
        ttft_s + (other_prefills - queued_prefills) * shared_prefill_s + decode_steps * Decode.decode_s,
        "The estimated time of one whole request.",
    )
    request_s = formula(
        ttft_s * Yours.first_token_factor + (cycle_s - ttft_s) * Yours.time_factor, "That, as your runs correct it."
    )
    estimated_tokens_per_s_per_gpu = redefine(Row.batch_size * Row.output_length / request_s / (Row.tp * Row.pp))
    stretch_factor = formula(
        estimated_tokens_per_s_per_gpu / Figure.tokens_per_s_per_gpu,
        "A measured throughput stretches the latencies with it.",
    )
    later_factor = formula(stretch_factor * Yours.time_factor, "All that stretches the tokens after the first.")
    ttft_ms = redefine(1e3 * ttft_s * Yours.first_token_factor * stretch_factor)
    tpot_ms = redefine(1e3 * when(decode_steps > 0, (cycle_s - ttft_s) / decode_steps, Decode.decode_s) * later_factor)
    step_time_ms = redefine(1e3 * Decode.decode_s * later_factor)
    decode_is_compute = flag(
        Decode.decode_matmul_s > Decode.read_weights_s, "Whether a step multiplies for longer than it reads."
    )
    longest_part = redefine(
        longest_of(
            compute=(1 + other_prefills) * Prefill.prefill_compute_s
            + when(decode_is_compute, decode_steps * Decode.decode_matmul_s),
            bandwidth=decode_steps * (Decode.read_cache_s + when(decode_is_compute, 0.0, Decode.read_weights_s)),
            communication=(1 + other_prefills) * Prefill.prefill_link_s + decode_steps * Decode.decode_link_s,
            overhead=decode_steps * PerToken.floor_s,
        )
    )


class NoQueue(Loop, only="inference generate"):
    """One batch is prefilled together, so nothing waits."""

    other_prefills = redefine(0.0)
    ttft_s = redefine(Prefill.prefill_s)
