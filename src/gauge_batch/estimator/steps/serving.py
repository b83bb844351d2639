"""The time of one decode step and of one prefill."""

import polars as pl

from gauge_batch.estimator.memory.weights import Packed, Rank, Weights
from gauge_batch.estimator.steps.links import Link, ring
from gauge_batch.estimator.steps.rates import Rate, attended_elements, overlapped
from gauge_batch.estimator.support.formats import Native
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Format, Framework, Recipe, Shape, Tensors
from gauge_batch.schema.quantity import Quantities, flag, formula, redefine, varies
from gauge_batch.schema.scenario import Row


class Served(Quantities, only="decodes", prefix="served_"):
    """One copy of the model at work: a serving replica, or the engine inside a training step."""

    ranks = varies("Its tensor-parallel GPUs.")
    stages = varies("Its pipeline stages.", "stages")
    requests = varies("In flight on it.", "requests")
    dense_bytes = varies("One rank's layers, experts aside.")
    expert_bytes = varies("One rank's experts.")
    element_bytes = varies("One element of its cache.")
    rank_head_parameters = formula(Shape.head_parameters / ranks, "One rank's part of the head.")
    prompt_tokens = formula(most(Row.sequence_length - Row.output_length, 1.0), "Of one request.")
    index_elements = formula(
        Shape.index_elements * most(1 / element_bytes, 1.0), "One token's index keys, no narrower than a byte."
    )


class Replica(Served, only="decodes inference", prefix="served_"):
    ranks = redefine(Row.tp)
    stages = redefine(Row.pp)
    requests = redefine(Row.batch_size)
    dense_bytes = redefine(Weights.rank_dense_bytes)
    expert_bytes = redefine(Weights.rank_expert_bytes)
    element_bytes = redefine(Format.kv_bytes)


REPLICA = ring("replica", Served.ranks, 1.0)


def _narrow_share(bits: pl.Expr) -> pl.Expr:
    """By the bits that they save, so that a part in a wider format counts in part."""
    return when(Format.quantised, least((16 - bits) / (16 - Packed.usual_bits), 1.0))


class PerToken(Quantities, only="decodes"):
    weight_only = flag(
        Format.quantised & (Native.native_tflops.is_null() | (Packed.as_stored & Shape.checkpoint_weights_only)),
        "Whether weights are expanded before they are multiplied.",
    )
    format_factor = formula(
        when(
            weight_only,
            Constant.weight_only_share,
            pl.coalesce(Native.native_tflops * 1e12 / Rate.plain_flops_per_s, 1.0) ** Constant.narrow_gain,
        ),
        "The rate of products in the weights' format, against 16 bits.",
    )
    parameter_s = formula(
        2 / (Rate.matmul_flops_per_s * Constant.engine_matmul_share), "One token against one 16-bit weight."
    )
    narrow_dense_share = formula(_narrow_share(Packed.dense_bits), "Of the other matrices, those in the format.")
    narrow_expert_share = formula(_narrow_share(Packed.expert_bits), "Of the experts, those in the format.")
    model_token_s = formula(
        (
            Rank.dense_parameters * (1 + narrow_dense_share * (1 / format_factor - 1))
            + Rank.active_expert_parameters
            / Constant.expert_matmul_share
            * (1 + narrow_expert_share * (1 / format_factor - 1))
        )
        * parameter_s,
        "One token's products in all layers, on one GPU.",
    )
    matmul_token_s = formula(model_token_s / Served.ranks, "Those shared among the tensor-parallel GPUs.")
    traffic_token_bytes = formula(
        Constant.token_passes
        * Format.compute_bytes
        * ((1 + 2 * Shape.streams) * Shape.hidden * Shape.blocks + Shape.summed_mlp_width / Served.ranks),
        "One token's element-wise traffic. Norms and residuals are not divided by tp.",
    )
    head_bytes = formula(
        Served.rank_head_parameters * Format.compute_bytes - Weights.head_saving_bytes, "This GPU's part of the head."
    )
    least_rows = formula(
        when(weight_only & (narrow_dense_share > 0.5), Constant.weight_only_rows, 1.0),
        "Weight-only kernels expand and multiply a whole tile of rows, however few are there.",
        "rows",
    )
    read_factor = formula(when(weight_only, Constant.unpacking_factor, 1.0), "Time to read weights, over their bytes'.")
    reduced_token_bytes = formula(
        4 * Shape.blocks * Shape.hidden * Format.compute_bytes * Constant.all_reduce_factor,
        "Two all-reduces a layer for one token, each a reduce-scatter and an all-gather.",
    )
    link_token_s = formula(reduced_token_bytes * REPLICA.gather_s_per_byte, "Sending those bytes.")
    link_step_s = formula(
        2
        * Shape.blocks
        * REPLICA.latency_s
        * when(Link.pcie | ~REPLICA.is_local, 1.0, Constant.all_reduce_latency_share),
        "The fixed time of a step's all-reduces.",
    )
    floor_layers = formula(
        Shape.blocks
        * (1 + when(Shape.latent, Constant.latent_floor, when(Shape.state_elements > 0, Constant.recurrent_floor)))
        + Constant.expert_layer_floor * Shape.expert_layers,
        "The model's fixed time, as plain layers.",
    )
    model_floor_s = formula(
        Constant.layer_floor_us / 1e6 * Constant.floor_factor * floor_layers + Constant.step_floor_ms / 1e3,
        "The fixed time of a step on one stage.",
    )
    floor_s = formula(model_floor_s + Constant.pipeline_hop_s * (Served.stages - 1), "The fixed time of a step.")


def weights_read_bytes(tokens: pl.Expr) -> pl.Expr:
    """Of the layers. Routing is skewed, so a batch touches fewer experts than uniform draws would."""
    touched_share = 1 - (1 - Shape.routed_share) ** (tokens**Constant.routing_spread)
    return Served.dense_bytes + Served.expert_bytes * touched_share


class Decode(Quantities, only="decodes"):
    """One step at the mean length."""

    step_batch = formula(
        Served.requests / when(Framework.pipelines_overlap, least(Served.requests, Served.stages), 1.0),
        "Requests on one stage at once.",
        "requests",
    )
    mean_tokens = formula(Served.prompt_tokens + Row.output_length / 2, "In a request's cache, halfway through.")
    mean_window_tokens = formula(least(mean_tokens, Shape.window), "What a sliding layer sees of those.")
    mean_selected_tokens = formula(least(mean_tokens, Shape.selected_tokens), "What a sparse layer attends of those.")
    decode_weights_bytes = formula(weights_read_bytes(step_batch), "The layers' weights that the step reads.")
    decode_cache_bytes = formula(
        step_batch
        * (
            (
                (mean_tokens * Shape.read_full_elements + mean_selected_tokens * Shape.read_selected_elements)
                / least(Served.ranks, Shape.kv_heads)
                + mean_window_tokens * Shape.read_sliding_elements / least(Served.ranks, Shape.sliding_kv_heads)
                + mean_tokens * Served.index_elements
            )
            * Served.element_bytes
            + 2 * Shape.state_elements * Shape.state_element_bytes / Served.ranks
        ),
        "The cache that it reads, and the recurrent state that it reads and writes.",
    )
    decode_attention_flops = formula(
        step_batch
        * (2 * Shape.decode_attention_factor)
        * (
            mean_tokens * Shape.full_attention_width
            + mean_window_tokens * Shape.sliding_attention_width
            + mean_selected_tokens * Shape.selected_attention_width
        )
        / Served.ranks,
        "Each request's query against its cache.",
    )
    decode_attention_s = formula(
        decode_attention_flops / Rate.attention_flops_per_s
        + step_batch * 2 * Shape.index_attention_width * mean_tokens / Rate.index_flops_per_s,
        "That, and the indexers, which every tensor-parallel GPU runs whole.",
    )
    read_weights_s = formula(
        (decode_weights_bytes * PerToken.read_factor + PerToken.head_bytes) / Rate.bytes_per_s,
        "Streaming this GPU's weights once.",
    )
    decode_matmul_s = formula(
        most(step_batch, PerToken.least_rows) * PerToken.matmul_token_s
        + step_batch * Served.rank_head_parameters * PerToken.parameter_s,
        "The step's matrix products.",
    )
    cache_kernel_factor = formula(
        when(Recipe.is_tuned & ~Shape.latent, 1.0, Constant.cache_read_factor),
        "Each vendor has a good kernel for plain attention. Its default, and that for latents, may lag.",
    )
    read_cache_s = formula(decode_cache_bytes * cache_kernel_factor / Rate.bytes_per_s, "Streaming the cache.")
    decode_link_s = formula(step_batch * PerToken.link_token_s + PerToken.link_step_s, "The step's all-reduces.")
    decode_work_s = formula(
        overlapped(read_weights_s, decode_matmul_s)
        + overlapped(read_cache_s, decode_attention_s)
        + decode_link_s
        + step_batch * (Constant.request_us / 1e6 + PerToken.traffic_token_bytes / Rate.bytes_per_s),
        "The step without its fixed time.",
    )
    busy_share = formula(when(Served.stages > 1, Constant.pipeline_busy_share, 1.0), "Of the time, that a stage works.")
    decode_s = formula((decode_work_s + PerToken.floor_s) / busy_share, "One decode step.")


class Prefill(Quantities, only="decodes"):
    prefill_tokens = formula(Served.prompt_tokens, "In one prefill.")
    prefill_weights_bytes = formula(weights_read_bytes(prefill_tokens), "The layers' weights that a prefill reads.")
    prefill_traffic_bytes = formula(
        prefill_tokens
        * (
            PerToken.traffic_token_bytes
            + 3
            * Tensors.score_forward_bytes
            * Shape.heads
            * Served.prompt_tokens
            * Shape.attention_layers
            / Served.ranks
        ),
        "A prefill's element-wise traffic, and that of any stored scores.",
    )
    prefill_attention_flops = formula(
        prefill_tokens * 2 * attended_elements(Served.prompt_tokens) / Served.ranks, "A prefill's causal attention."
    )
    prefill_compute_s = formula(
        prefill_tokens * PerToken.matmul_token_s
        + prefill_traffic_bytes / Rate.bytes_per_s
        + prefill_attention_flops / Rate.attention_flops_per_s
        + prefill_tokens * Shape.index_attention_width * Served.prompt_tokens / Rate.index_flops_per_s,
        "A prefill's products, traffic, attention and indexers.",
    )
    prefill_link_s = formula(prefill_tokens * PerToken.link_token_s + PerToken.link_step_s, "A prefill's all-reduces.")
    prefill_work_s = formula(
        overlapped(
            (prefill_weights_bytes * PerToken.read_factor + PerToken.head_bytes) / Rate.bytes_per_s, prefill_compute_s
        )
        + prefill_link_s,
        "A prefill without its fixed time.",
    )
    prefill_launch_s = formula(
        Constant.prefill_launch_ms_per_layer
        / 1e3
        * (Shape.blocks + Constant.expert_launch_factor * Shape.expert_layers),
        "The host's time to launch a prefill, which runs without CUDA graphs. Routing to experts takes many kernels.",
    )
    prefill_s = formula(overlapped(prefill_work_s + PerToken.floor_s, prefill_launch_s), "One prefill alone.")


class OneBatch(Decode, Prefill, only="decodes generate"):
    """`generate` takes the batch as a whole. The host then runs ahead of the GPU, or holds it up."""

    prefill_tokens = redefine(Served.prompt_tokens * Served.requests)
    prefill_s = redefine(overlapped(Prefill.prefill_work_s, PerToken.floor_s))
    decode_s = redefine((Decode.decode_work_s**4 + PerToken.floor_s**4) ** 0.25)
