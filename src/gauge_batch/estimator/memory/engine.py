"""A serving engine. Its pool is what its rule leaves; the job needs the fixed part and its batch's blocks."""

import polars as pl

from gauge_batch.estimator.memory.cache import Cache
from gauge_batch.estimator.memory.device import GIB, MIB, Device
from gauge_batch.estimator.memory.extras import Draft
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
LEAST_GROUP_CHUNK_TOKENS = 2048
FP4_GROUP = 32  # weights that share a scale


class Defaults(Quantities, only="engine"):
    """vLLM 0.20 to 0.33, SGLang 1.0 and TensorRT-LLM of 2026 pick these by the device's memory."""

    device_gib = formula(Gpu.capacity_bytes.fill_null(80 * GIB) / GIB, "The device's memory; 80 with no GPU named.")
    is_large = flag(
        (device_gib >= 70) & (Gpu.feature_level.fill_null(90) > 80), "Whether vLLM takes its larger defaults here."
    )
    static_pool = flag(Framework.pool_rule == "static", "Whether the pool is a share of free memory, less weights.")
    remainder_pool = flag(Framework.pool_rule == "remainder", "Whether the pool is a share of what all else leaves.")
    profiled_chunk_tokens = formula(
        when(is_large, when(device_gib >= 160, 16384.0, 8192.0), 2048.0), "vLLM's default prefill chunk."
    )
    static_chunk_tokens = formula(
        when(device_gib < 60, when(device_gib < 20, 2048.0, 4096.0), when(device_gib < 160, 8192.0, 16384.0)),
        "SGLang's default prefill chunk.",
    )
    usual_chunk_tokens = formula(
        when(
            static_pool,
            static_chunk_tokens,
            when(remainder_pool, most(Cache.prompt_tokens, 8192.0), profiled_chunk_tokens),
        ),
        "The engine's default prefill chunk, which in TensorRT-LLM holds a whole prompt.",
    )
    step_rows = formula(Replica.group_requests * (1 + Draft.ahead_tokens), "Of a decode step, in one group.", "rows")
    chunk_tokens = formula(
        pl.coalesce(
            Row.max_batched_tokens,
            most(
                (usual_chunk_tokens / Row.attention_dp).ceil(),
                LEAST_GROUP_CHUNK_TOKENS,
                when(static_pool, 0.0, step_rows),
            ),
        ),
        "The most that one attention group takes in a step. Groups share the default, since the experts get it all.",
    )
    request_slots = formula(
        most(when(is_large, 1024.0, 256.0), step_rows), "Rows that the sampler is sized for.", "rows"
    )
    usual_requests = formula(
        when(is_large, Framework.default_requests, Framework.small_default_requests),
        "The most that one attention group admits by default.",
        "requests",
    )
    graph_batch = formula(
        when(device_gib < 60, when(device_gib < 20, 8.0, 128.0), when(device_gib < 160, 256.0, 512.0)),
        "SGLang's largest batch with a CUDA graph.",
        "requests",
    )
    reserve_mib = formula(
        512 + 1.5 * chunk_tokens * Row.attention_dp + 2 * graph_batch + when(Shape.latent, 1536.0, 400.0),
        "What SGLang keeps back for activations and graphs; its prefill graphs take about 8 MiB for each of 50 sizes.",
    )
    least_reserve_mib = formula(when(device_gib > 60, 10240.0), "The least that SGLang keeps back.")
    memory_share = formula(
        pl.coalesce(
            Row.gpu_memory_utilization,
            when(
                static_pool,
                1
                - (
                    most(reserve_mib + 128 * Replica.worker_gpus, least_reserve_mib)
                    + when(Native.is_intel, Framework.intel_reserve_mib)
                )
                * MIB
                / Gpu.capacity_bytes,
                Framework.default_share,
            ),
        ),
        "The engine's share of memory.",
    )
    keeps_workspace = flag(
        Native.is_amd
        & (Row.sequence_length > Framework.amd_long_tokens)
        & (~Shape.latent | (Shape.heads / Row.tp).is_in([16.0, 128.0])),
        "Whether SGLang's AMD kernels run a long context; with latent attention they need 16 or 128 heads a GPU.",
    )
    applied_share = formula(
        memory_share * when(keeps_workspace, Framework.amd_long_share, 1.0),
        "The share as the engine applies it, which may be less than the one that it is given.",
    )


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
            * round_up(Rank.rank_expert_width, TILE_OUTPUTS)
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
    activations_bytes = redefine(
        most(Defaults.chunk_tokens * forward_token_bytes, sampler_bytes)
        + Defaults.chunk_tokens * Row.attention_dp * workspace_token_bytes
        + scores_bytes
    )
    graph_bytes = formula(Constant.graph_mib_per_layer * MIB * Rank.stage_layers, "CUDA graphs.")
    own_tokens = formula(
        round_up(Row.sequence_length + Draft.ahead_tokens, Framework.block_tokens) - Cache.shared_tokens,
        "What one request has to itself, in whole blocks.",
    )
    paged_tokens = formula(own_tokens * Replica.group_requests + Cache.shared_tokens, "One group's batch.")
    keeps_windows = flag(
        Framework.prefix_keeps_windows & (Cache.cached_tokens > 0) & (Shape.index_elements == 0),
        "Whether sliding layers keep every token. Compressed attention has pools of its own.",
    )
    window_tokens = formula(
        when(keeps_windows, own_tokens + Cache.shared_tokens, Shape.window + Framework.block_tokens),
        "The most that a sliding layer holds of one request.",
    )
    request_state_bytes = formula(
        Cache.wide_state_bytes
        * (1 + when(Cache.cached_tokens > 0, (Framework.prefix_state_slots - 1) / (1 + Draft.ahead_tokens))),
        "One request's recurrent state, with the copies that a prefix cache takes.",
    )
    windowed_tokens = formula(
        least(paged_tokens, window_tokens * Replica.group_requests + Defaults.chunk_tokens),
        "What sliding layers hold of the batch, with one chunk in prefill.",
    )
    batch_cache_bytes = formula(
        (paged_tokens * Cache.growing_elements + windowed_tokens * Cache.windowed_elements) * Cache.kv_scale_bytes
        + Replica.group_requests * request_state_bytes,
        "What a full batch takes of the pool.",
    )
    transient_bytes = redefine(batch_cache_bytes + activations_bytes + graph_bytes)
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
                Defaults.applied_share * (Gpu.capacity_bytes - overhead_bytes) - Figure.weights_bytes,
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
                / Cache.token_cache_bytes
                / Framework.block_tokens
            ).floor()
            * Framework.block_tokens
            * Replica.pool_groups,
            None,
        )
    )


class Holds(Quantities, only="inference engine"):
    """How many requests of the row's length one attention group has room for."""

    request_cache_bytes = formula(
        (
            Engine.own_tokens * Cache.growing_elements
            + least(Engine.own_tokens, Engine.window_tokens) * Cache.windowed_elements
        )
        * Cache.kv_scale_bytes
        + Engine.request_state_bytes,
        "What one more request takes of the pool.",
    )
    free_pool_bytes = formula(
        Engine.pool_bytes
        - (Cache.shared_tokens * Cache.growing_elements + Defaults.chunk_tokens * Cache.windowed_elements)
        * Cache.kv_scale_bytes,
        "The pool, less a shared prefix and the sliding layers' chunk.",
    )
    held_requests = formula(
        most(
            (free_pool_bytes / request_cache_bytes).floor(),
            when(Engine.batch_cache_bytes <= Engine.pool_bytes, Replica.group_requests),
        ),
        "That the pool holds.",
        "requests",
    )
    sure_requests = formula(
        (
            (free_pool_bytes - Figure.limit_bytes * (1 - 1 / (1 + Device.band_above) / Yours.memory_factor))
            / request_cache_bytes
        ).floor(),
        "That it holds with the error band to spare.",
        "requests",
    )
