"""The time of one prefill."""

import polars as pl

from gauge_batch.estimator.memory.engine_defaults import Defaults
from gauge_batch.estimator.steps.drafts import Ahead
from gauge_batch.estimator.steps.rates import Rate, attended_elements, overlapped
from gauge_batch.estimator.steps.serving import PerToken, Served, touched_share
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import most, when
from gauge_batch.schema.facts import Framework, Shape, Tensors
from gauge_batch.schema.quantity import Quantities, formula, redefine


class Prefiller(Quantities, only="decodes", prefix="prefiller_"):
    """The worker that prefills. Unless the replica is split, it is the one that decodes."""

    ranks = formula(Served.ranks, "Its tensor-parallel GPUs.")
    groups = formula(Served.groups, "Its attention groups.", "groups")
    dense_bytes = formula(Served.dense_bytes, "One rank's layers, experts aside.")
    expert_bytes = formula(Served.expert_bytes, "One rank's experts.")
    traffic_token_bytes = formula(PerToken.traffic_token_bytes, "One token's element-wise traffic.")
    link_token_s = formula(PerToken.link_token_s, "Sending one token's activations.")
    link_step_s = formula(PerToken.link_step_s, "The fixed time of a step's collectives.")


class Prefill(Quantities, only="decodes"):
    prefilled_prompts = formula(1.0, "In one prefill.", "prompts")
    prefill_tokens = formula(
        (Served.prompt_tokens - Served.cached_tokens) * prefilled_prompts, "Those that the prefix cache lacks."
    )
    prompt_chunks = formula(1.0, "Steps over which one prompt is prefilled.", "steps")
    chunk_prompts = formula(1.0, "The most that one chunk holds, and at least one.", "prompts")
    prefill_read_s = formula(
        (
            (Prefiller.dense_bytes + Prefiller.expert_bytes * touched_share(prefill_tokens / prompt_chunks))
            * PerToken.read_factor
            + PerToken.head_bytes
        )
        * (prompt_chunks / Rate.bytes_per_s),
        "Streaming the weights that a prefill touches, once for each chunk.",
    )
    prefill_traffic_bytes = formula(
        prefill_tokens
        * (
            Prefiller.traffic_token_bytes
            + 3
            * Tensors.score_forward_bytes
            * Shape.heads
            * Served.prompt_tokens
            * Shape.attention_layers
            / Prefiller.ranks
        ),
        "A prefill's element-wise traffic, and that of any stored scores.",
    )
    prefill_attention_flops = formula(
        (
            Served.prompt_tokens * attended_elements(Served.prompt_tokens)
            - Served.cached_tokens * attended_elements(most(Served.cached_tokens, 1.0))
        )
        * (2 * prefilled_prompts / Prefiller.ranks),
        "A prefill's causal attention. Its tokens still attend those that were cached.",
    )
    prefill_compute_s = formula(
        prefill_tokens * (PerToken.model_token_s / Prefiller.ranks + Ahead.drafted_token_s)
        + prefill_traffic_bytes / Rate.bytes_per_s
        + prefill_attention_flops / Rate.attention_flops_per_s
        + prefill_tokens
        * Shape.index_attention_width
        * (Served.prompt_tokens + Served.cached_tokens)
        / Rate.index_flops_per_s,
        "A prefill's products, traffic, attention and indexers, while every attention group has one.",
    )
    prefill_link_s = formula(
        prefill_tokens * Prefiller.link_token_s + prompt_chunks * Prefiller.link_step_s, "A prefill's collectives."
    )
    prefill_alone_s = formula(overlapped(prefill_read_s, prefill_compute_s), "Its reads and its products.")
    together_work_s = formula(prefill_alone_s + prefill_link_s, "A prefill in each group, without the fixed time.")
    lent_s = formula(
        prefill_tokens * PerToken.expert_token_s / Prefiller.ranks * (1 - 1 / Prefiller.groups),
        "What the other groups' GPUs take off a lone prefill, as its experts.",
    )
    prefill_work_s = formula(
        overlapped(prefill_read_s, prefill_compute_s - lent_s) + prefill_link_s, "One prefill without its fixed time."
    )
    prefill_launch_s = formula(
        Constant.prefill_launch_ms_per_layer
        / 1e3
        * (Shape.blocks + Constant.expert_launch_factor * Shape.expert_layers),
        "The host's time to launch a prefill, which runs without CUDA graphs. Routing to experts takes many kernels.",
    )
    prefill_s = formula(
        overlapped(prefill_work_s + prompt_chunks * PerToken.floor_s, prefill_launch_s), "One prefill alone."
    )


class Chunked(Prefill, only="decodes engine"):
    prompt_chunks = redefine((Prefill.prefill_tokens / Defaults.chunk_tokens).ceil())
    chunk_prompts = redefine(most(Defaults.chunk_tokens / Prefill.prefill_tokens, 1.0))


def riding_saving_s(read_s: pl.Expr, matmul_s: pl.Expr) -> pl.Expr:
    """What a lone prompt saves by riding along with such decode steps: the weights are read once for both."""
    read_s, matmul_s = Prefill.prompt_chunks * read_s, Prefill.prompt_chunks * matmul_s
    apart = Prefill.prefill_alone_s + overlapped(read_s, matmul_s)
    together = overlapped(most(Prefill.prefill_read_s, read_s), Prefill.prefill_compute_s + matmul_s)
    return when(Framework.mixes_prefill, apart - together)


class OneBatch(Prefill, only="decodes generate"):
    """`generate` takes the batch as a whole."""

    prefilled_prompts = redefine(Served.requests)
    prefill_s = redefine(overlapped(Prefill.prefill_work_s, PerToken.floor_s))
