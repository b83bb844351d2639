"""The time of one decode step, at the mean length."""

from typing import NamedTuple

import polars as pl

from gauge_batch.estimator.steps.drafts import Ahead
from gauge_batch.estimator.steps.prefill import Prefill, riding_saving_s
from gauge_batch.estimator.steps.rates import Rate, overlapped
from gauge_batch.estimator.steps.serving import PerToken, Served, touched_share
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Framework, Recipe, Shape
from gauge_batch.schema.quantity import Quantities, formula, redefine
from gauge_batch.schema.scenario import Row


class PerRequest(Quantities, only="decodes"):
    """What each request of an attention group adds to a step."""

    mean_tokens = formula(Served.prompt_tokens + Row.output_length / 2, "In a request's cache, halfway through.")
    mean_window_tokens = formula(least(mean_tokens, Shape.window), "What a sliding layer sees of those.")
    mean_selected_tokens = formula(least(mean_tokens, Shape.selected_tokens), "What a sparse layer attends of those.")
    read_cache_bytes = formula(
        (
            (mean_tokens * Shape.read_full_elements + mean_selected_tokens * Shape.read_selected_elements)
            / least(Served.ranks, Shape.kv_heads)
            + mean_window_tokens * Shape.read_sliding_elements / least(Served.ranks, Shape.sliding_kv_heads)
            + mean_tokens * Served.index_elements
        )
        * Served.element_bytes
        + mean_tokens * Ahead.drafted_cache_bytes
        + (1 + Ahead.verified_tokens) * Shape.state_elements * Shape.state_element_bytes / Served.ranks,
        "Its cache, a cached prefix too, and the recurrent state that a step reads and writes.",
    )
    decode_attention_flops = formula(
        (2 * Shape.decode_attention_factor)
        * (
            mean_tokens * Shape.full_attention_width
            + mean_window_tokens * Shape.sliding_attention_width
            + mean_selected_tokens * Shape.selected_attention_width
        )
        / Served.ranks,
        "One query against its cache.",
    )
    decode_attention_s = formula(
        Ahead.verified_tokens
        * (
            decode_attention_flops / Rate.attention_flops_per_s
            + 2 * Shape.index_attention_width * mean_tokens / Rate.index_flops_per_s
        ),
        "Its queries, and the indexers, which every tensor-parallel GPU runs whole.",
    )
    cache_kernel_factor = formula(
        when(Recipe.is_tuned & ~Shape.latent, 1.0, Constant.cache_read_factor),
        "Each vendor has a good kernel for plain attention. Its default, and that for latents, may lag.",
    )
    read_cache_s = formula(read_cache_bytes * cache_kernel_factor / Rate.bytes_per_s, "Streaming its cache.")
    request_step_s = formula(
        overlapped(read_cache_s, decode_attention_s)
        + Ahead.verified_tokens * (PerToken.link_token_s + PerToken.traffic_token_bytes / Rate.bytes_per_s)
        + Constant.request_us / 1e6
        + Ahead.drafting_request_s,
        "All that it adds, beside its products.",
    )


class PerStep(Quantities, only="decodes"):
    read_dense_s = formula(
        (Served.dense_bytes * PerToken.read_factor + PerToken.head_bytes) / Rate.bytes_per_s,
        "Streaming this GPU's weights once, experts aside.",
    )
    read_experts_s = formula(
        (Served.expert_bytes + Ahead.drafted_expert_bytes) * PerToken.read_factor / Rate.bytes_per_s,
        "Streaming all its experts.",
    )
    head_token_s = formula(Served.rank_head_parameters * PerToken.parameter_s, "One token against the head.")
    busy_share = formula(when(Served.stages > 1, Constant.pipeline_busy_share, 1.0), "Of the time, that a stage works.")
    fixed_step_s = formula(PerToken.link_step_s + Ahead.drafting_fixed_s, "Collectives' latency, and drafting.")
    request_prompts = formula(Ahead.yielded_tokens / Row.output_length, "In a step, for each in flight.", "prompts")
    request_chunks = formula(Prefill.prompt_chunks * request_prompts, "The chunks of those.", "chunks")
    overlapping_stages = formula(
        when(Framework.pipelines_overlap, Served.stages, 1.0), "That work on different requests at once.", "stages"
    )
    blocking_s = formula(
        when(Served.prefills_too, 1 - 1 / (overlapping_stages * busy_share).clip(1))
        * (Prefill.prefill_work_s / Prefill.prompt_chunks),
        "No batch overtakes another in a pipeline, so all wait this much more while a chunk of prompt is crossing it.",
    )


class Stepping(NamedTuple):
    group_batch: pl.Expr
    read_weights_s: pl.Expr
    matmul_s: pl.Expr
    work_s: pl.Expr
    step_s: pl.Expr
    prompt_s: pl.Expr


def _alone(arrivals: pl.Expr) -> pl.Expr:
    """Steps that get any prompt, over the prompts, where so many arrive in a step at random."""
    return (1 - (-arrivals).exp()) / arrivals


def stepping(name: str, requests: pl.Expr) -> Stepping:
    """Declares the decode step of a worker that has so many requests in flight."""

    class Step(Quantities, only="decodes", prefix=f"{name}_"):
        stage_batch = formula(
            most(requests / PerStep.overlapping_stages, 1.0), "Requests on one stage at once.", "requests"
        )
        group_batch = formula(most(stage_batch / Served.groups, 1.0), "Those of one attention group.", "requests")
        read_weights_s = formula(
            PerStep.read_dense_s + PerStep.read_experts_s * touched_share(stage_batch * Ahead.verified_tokens),
            "Streaming the weights that the step touches.",
        )
        matmul_s = formula(
            most(group_batch * Ahead.verified_tokens, PerToken.least_rows) * PerToken.matmul_token_s
            + group_batch * Ahead.verified_tokens * PerStep.head_token_s,
            "The step's matrix products.",
        )
        work_s = formula(
            overlapped(read_weights_s, matmul_s) + group_batch * PerRequest.request_step_s + PerStep.fixed_step_s,
            "The step without the engine's fixed time.",
        )
        new_prompts = formula((requests - 1).clip(0) * PerStep.request_prompts, "That come in a step.", "prompts")
        blocked_s = formula(
            PerStep.blocking_s
            * least(most(new_prompts.log1p(), Constant.pipeline_bunched_share * new_prompts), Prefill.chunk_prompts),
            "Behind the fullest batch of prompts in a pipeline. They bunch while all its batches are held up.",
        )
        step_s = formula((work_s + PerToken.floor_s) / PerStep.busy_share + blocked_s, "One decode step.")
        prompt_chunks = formula(stage_batch * PerStep.request_chunks, "Of prompts, in the average step.", "chunks")
        lone_share = formula(
            when(Shape.experts > 0, _alone(prompt_chunks)),
            "Of a prompt, that other attention groups wait for with none of their own. Experts keep them in step.",
        )
        prompt_s = formula(
            lone_share * Prefill.prefill_work_s
            + (1 - lone_share) * Prefill.together_work_s / Served.groups
            - (lone_share + (1 - lone_share) / Served.groups)
            * _alone(prompt_chunks / Served.groups)
            * riding_saving_s(read_weights_s, matmul_s),
            "What another's prompt adds to it.",
        )

    class OneBatch(Step, only="decodes generate", prefix=f"{name}_"):
        stage_batch = redefine(Served.requests, "`generate` is taken to run full batches.")
        step_s = redefine(
            (Step.work_s**4 + PerToken.floor_s**4) ** 0.25,
            "In `generate` the host runs ahead of the GPU, or holds it up.",
        )

    return Stepping(Step.group_batch, Step.read_weights_s, Step.matmul_s, Step.work_s, Step.step_s, Step.prompt_s)


DECODE = stepping("decode", Served.requests)
