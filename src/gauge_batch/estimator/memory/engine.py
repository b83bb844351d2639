"""A serving engine. Its pool is what its rule leaves; the job needs the fixed part and its batch's blocks."""

import polars as pl

from gauge_batch.estimator.memory.cache import Cache
from gauge_batch.estimator.memory.device import GIB, MIB, Device
from gauge_batch.estimator.memory.engine_defaults import Defaults
from gauge_batch.estimator.memory.extras import Draft
from gauge_batch.estimator.memory.pages import Pages
from gauge_batch.estimator.memory.weights import Packed, Rank, Weights
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.steps.links import Link
from gauge_batch.estimator.support.formats import Native
from gauge_batch.schema.constants import Constant, Yours
from gauge_batch.schema.expressions import least, most, round_up, when
from gauge_batch.schema.facts import Format, Framework, Gpu, Shape
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import Quantities, flag, formula, redefine
from gauge_batch.schema.scenario import Row

# mxfp4 kernels work on whole tiles of each expert's matrices.
TILE_INPUTS = 256
TILE_OUTPUTS = 128
UNPACKED_REQUESTS = 8  # whose whole contexts vLLM makes room to unpack
FP4_GROUP = 32  # weights that share a scale


class Engine(Device, Weights, only="inference engine"):
    has_fp4_experts = flag(
        Packed.as_stored & (Shape.checkpoint_expert_format == "mxfp4"),
        "Whether an fp8 checkpoint's experts are in mxfp4.",
    )
    wide_scale_bytes = formula(
        when(
            has_fp4_experts & Native.is_nvidia,
            Shape.expert_linear_parameters / FP4_GROUP * (Constant.fp4_scale_bits / 8 - 1),
        ),
        "What the scales of such experts gain when they are loaded.",
    )
    tile_padding_factor = formula(
        when(
            (Format.tile_padding | has_fp4_experts) & (Shape.experts > 0),
            round_up(Shape.hidden, TILE_INPUTS)
            / Shape.hidden
            * round_up(Rank.rank_expert_width, when(Native.is_amd, Framework.amd_tile_outputs, TILE_OUTPUTS))
            / Rank.rank_expert_width,
            1.0,
        ),
        "Experts padded to whole tiles, over their own size.",
    )
    rank_expert_bytes = redefine(
        (Weights.all_expert_bytes + wide_scale_bytes) * Rank.rank_expert_share * tile_padding_factor
    )
    forward_token_bytes = formula(
        Format.compute_bytes
        * ((2 + Shape.gated) * Shape.dense_width / Row.tp + (1 + 2 * Shape.streams) * Shape.hidden),
        "Alive for one token in an MLP.",
    )
    expert_up_width = formula((1 + Shape.gated) * Rank.rank_expert_width, "Of an expert's first product on this GPU.")
    workspace_token_bytes = formula(
        Shape.experts_per_token
        * Format.compute_bytes
        * (most(expert_up_width, Shape.expert_io_width) + most(expert_up_width / 2, Shape.expert_io_width)),
        "The experts' workspace for one token.",
    )
    sampler_bytes = formula(
        Constant.sampler_bytes_per_logit * Shape.vocab * Defaults.request_slots
        + Defaults.chunk_tokens * 2 * Format.compute_bytes * Shape.hidden,
        "The sampler's peak, beside a chunk's hidden states.",
    )
    scores_bytes = formula(
        Cache.prompt_tokens * Cache.prompt_score_bytes, "A kernel that stores scores takes each prompt whole."
    )
    unpacked_bytes = formula(
        least(Framework.unpacked_tokens, UNPACKED_REQUESTS * Row.sequence_length)
        * when(Framework.expands_cache, 0.0, Shape.unpacked_width * Shape.heads / Row.tp * Format.compute_bytes),
        "Keys and values made from the cached latents, for the next chunk of a prompt to attend.",
    )
    images_bytes = formula(
        when(Shape.tower_parameters > 0, Defaults.chunk_tokens * Framework.image_token_kib * 1024),
        "The tower's peak on a chunk of images.",
    )
    activations_bytes = redefine(
        most(Defaults.chunk_tokens * forward_token_bytes, sampler_bytes, unpacked_bytes, images_bytes)
        + Defaults.chunk_tokens * Row.attention_dp * workspace_token_bytes
        + scores_bytes
    )
    graph_bytes = formula(Constant.graph_mib_per_layer * MIB * Rank.stage_layers, "CUDA graphs.")
    own_tokens = formula(
        round_up(Row.sequence_length + Draft.ahead_tokens, Pages.page_tokens) - Cache.shared_tokens,
        "What one request has to itself, in whole blocks.",
    )
    paged_tokens = formula(own_tokens * Replica.group_requests + Cache.shared_tokens, "One group's batch.")
    keeps_windows = flag(
        (Framework.prefix_keeps_windows & (Cache.cached_tokens > 0) & (Shape.index_elements == 0))
        | ~Framework.frees_windows
        | (Native.is_amd & ~Framework.amd_frees_windows),
        "Whether sliding layers keep every token. Compressed attention has pools of its own.",
    )
    window_tokens = formula(
        when(keeps_windows, own_tokens + Cache.shared_tokens, Shape.window + Pages.lag_tokens),
        "The most that a sliding layer holds of one request.",
    )
    request_state_bytes = formula(
        Cache.wide_state_bytes
        * (1 + when(Cache.cached_tokens > 0, (Framework.prefix_state_slots - 1) / (1 + Draft.ahead_tokens))),
        "One request's recurrent state, with the copies that a prefix cache takes.",
    )
    windowed_tokens = formula(
        least(paged_tokens, window_tokens * Replica.group_requests + Pages.unsettled_tokens),
        "What sliding layers hold of the batch, with the chunks in prefill.",
    )
    windowed_share = formula(windowed_tokens / paged_tokens, "Of what the other layers hold.")
    batch_cache_bytes = formula(
        (paged_tokens * Pages.paged_growing_elements + windowed_tokens * Pages.paged_window_elements)
        * Cache.kv_scale_bytes
        + Replica.group_requests * request_state_bytes,
        "What a full batch takes of the pool.",
    )
    rotary_bytes = formula(Shape.rotary_elements * Framework.rotary_element_bytes, "The rotary table, on every rank.")
    transient_bytes = redefine(batch_cache_bytes + activations_bytes + graph_bytes + rotary_bytes)
    doubt_bytes = redefine(
        when(Shape.tower_parameters > 0, (Constant.encoder_peak_gib * GIB - activations_bytes).clip(0)),
        "A vision tower's peak beyond the text model's. Towers differ, and few have been traced.",
    )
    peak_moment = redefine(pl.lit("a full batch"))
    peak_growing_bytes = redefine(batch_cache_bytes)
    group_bytes = formula(
        when(Link.pcie, Constant.plain_group_gib, Gpu.group_buffer_gib.fill_null(Constant.switched_group_gib)) * GIB,
        "Buffers of a tensor-parallel group.",
    )
    overhead_bytes = redefine(Device.context_bytes + when(Rank.expert_shards > 1, group_bytes))
    outside_pool_bytes = formula(Device.worker_bytes - batch_cache_bytes, "All that the engine holds but its pool.")
    pool_bytes = formula(
        least(
            Gpu.capacity_bytes - outside_pool_bytes,
            when(
                Defaults.static_pool,
                Defaults.applied_share * (Gpu.capacity_bytes - overhead_bytes) - Figure.weights_bytes - rotary_bytes,
                when(
                    Defaults.remainder_pool,
                    Defaults.memory_share * (Gpu.capacity_bytes - outside_pool_bytes),
                    # The context that is there before vLLM starts falls outside its share.
                    Defaults.memory_share * Gpu.capacity_bytes
                    - outside_pool_bytes
                    + Device.context_bytes
                    - Constant.profiled_context_mib * MIB,
                ),
            ),
        ),
        "The KV pool, by the engine's own rule.",
    )
    limit_bytes = redefine(outside_pool_bytes + pool_bytes)
    kv_capacity_tokens = redefine(
        when(
            Cache.token_cache_bytes > 0,
            (
                (pool_bytes - Replica.group_requests * request_state_bytes).clip(0)
                / ((Pages.paged_growing_elements + Pages.pooled_window_elements) * Cache.kv_scale_bytes)
                / Framework.block_tokens
            ).floor()
            * Framework.block_tokens
            * Replica.pool_groups,
            None,
        )
    )


class Taken(Quantities, only="inference engine"):
    """A batch takes the lesser of two sums: with its windows and the chunks under way, or with all its tokens."""

    shared_cache_bytes = formula(
        Cache.shared_tokens * Pages.paged_growing_elements * Cache.kv_scale_bytes,
        "A shared prefix, in the full layers.",
    )
    window_token_bytes = formula(Pages.paged_window_elements * Cache.kv_scale_bytes, "One token in the sliding layers.")
    unwindowed_bytes = formula(
        Engine.own_tokens * Pages.paged_growing_elements * Cache.kv_scale_bytes + Engine.request_state_bytes,
        "What one more request takes of the pool, sliding layers aside.",
    )


def _requests_in(pool_bytes: pl.Expr) -> pl.Expr:
    def within(fixed_tokens: pl.Expr, each_tokens: pl.Expr) -> pl.Expr:
        free_bytes = pool_bytes - Taken.shared_cache_bytes - fixed_tokens * Taken.window_token_bytes
        return free_bytes / (Taken.unwindowed_bytes + each_tokens * Taken.window_token_bytes)

    windowed, whole = (Pages.unsettled_tokens, Engine.window_tokens), (Cache.shared_tokens, Engine.own_tokens)
    return most(within(*windowed), within(*whole)).floor()


class Holds(Quantities, only="inference engine"):
    """How many requests of the row's length one attention group has room for."""

    sure_pool_bytes = formula(
        (Figure.limit_bytes / Yours.memory_factor - Device.doubt_bytes) / (1 + Device.band_above)
        - Engine.outside_pool_bytes,
        "What is left of the pool with the error band to spare.",
    )
    held_requests = formula(
        most(
            _requests_in(Engine.pool_bytes), when(Engine.batch_cache_bytes <= Engine.pool_bytes, Replica.group_requests)
        ),
        "That the pool holds.",
        "requests",
    )
    sure_requests = formula(_requests_in(sure_pool_bytes), "That it surely holds.", "requests")
