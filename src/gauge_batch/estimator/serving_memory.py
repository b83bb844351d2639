"""Memory in inference: `generate` with a growing cache, and the engines with a pool."""

import polars as pl

from gauge_batch.estimator.device_memory import GIB, MIB, no_cache
from gauge_batch.estimator.graph import Formulas, c, least, most, round_up, when
from gauge_batch.estimator.moments import Moment, peak
from gauge_batch.estimator.weights import tile_padding_factor

PLAIN_GROUP_GIB = 0.2  # vLLM's logged tensor-parallel buffers over PCIe
SWITCHED_GROUP_GIB = 1.85  # and on an H100's switch, which a row that names no GPU takes


def inference_weights() -> Formulas:
    return {
        "stored_bytes": c.compute_bytes,
        "weights_bytes": c.model_weights_bytes,
        "resident_bytes": c.weights_bytes,
    }


def _scores_per_token_bytes() -> pl.Expr:
    each = c.score_forward_bytes - when(c.score_widens & (c.precision == "float16"), 2.0)
    return (each * c.heads / c.tp + c.mask_bytes) * c.prompt_tokens


def generate() -> Formulas:
    """Transformers' greedy `generate`: the whole prompt in one pass, then a cache that is regrown each step."""
    tokens, cached = c.batch_size * c.prompt_tokens, c.sequence_length - 1
    mask = (c.mask_bytes + c.score_held_bytes * c.heads) * c.prompt_tokens
    per_token = most(c.ffn_forward_bytes + mask, c.mixer_forward_bytes + _scores_per_token_bytes())
    states = c.batch_size * c.wide_state_bytes
    # A sliding layer holds the whole prompt through prefill.
    prompt_cache = tokens * (c.kv_elements + c.sliding_kv_elements) * c.kv_scale_bytes + states
    layer_kv = (c.kv_elements + c.sliding_kv_elements) / most(c.attention_layers, 1.0)
    repeated = when(layer_kv < 2 * c.heads * c.head_width, 2 * c.heads * c.head_width)
    regrown = when(
        c.attention == "flash",
        layer_kv / 2 * c.kv_bytes,
        most(
            layer_kv / 2 * c.kv_bytes,
            when(
                c.attention == "math",
                2 * layer_kv * (4 - c.compute_bytes) + 4 * (repeated + c.heads * c.head_width),
                repeated * c.compute_bytes,
            )
            + c.score_forward_bytes * c.heads,
        ),
    )
    longest = when(c.kv_elements > 0, cached, least(cached, c.window))
    logits = c.batch_size * c.vocab
    dequantised = when(c.precision == "nf4", c.matrix_parameters * c.compute_bytes)
    return peak(
        {
            "prefill": Moment(prompt_cache, c.prefill_bytes, dequantised),
            "the last decode step": Moment(
                c.kv_cache_bytes + states - c.batch_size * c.state_bytes, c.decode_bytes, pl.lit(0.0)
            ),
        }
    ) | {
        # Transformers expands fp8 weights where the GPU cannot multiply in them.
        "saving": when(c.is_fp8 & ~c.native_format.fill_null(True), 0.0, c.bytes_saved_per_weight),
        "prefill_bytes": tokens * per_token + c.prompt_tokens * c.head_width * 2 * c.compute_bytes * c.batch_size,
        "decode_bytes": most(c.batch_size * longest * regrown + 4 * logits, (8 + c.compute_bytes) * logits),
        "activations_bytes": most(c.prefill_bytes, c.decode_bytes),
    }


def engine_defaults() -> Formulas:
    """vLLM 0.20 to 0.33, SGLang 1.0 and TensorRT-LLM of 2026 pick these by the device's memory."""
    gib = c.capacity_bytes.fill_null(80 * GIB) / GIB
    large = (gib >= 70) & (c.feature_level.fill_null(90) > 80)
    vllm = when(large, when(gib >= 160, 16384.0, 8192.0), 2048.0)
    sglang = when(gib < 60, when(gib < 20, 2048.0, 4096.0), when(gib < 160, 8192.0, 16384.0))
    graph_batch = when(gib < 60, when(gib < 20, 8.0, 128.0), when(gib < 160, 256.0, 512.0))
    # Its prefill graphs come to about 8 MiB for each of 50 sizes.
    reserve = 512 + 1.5 * c.chunk_tokens + 2 * graph_batch + when(c.latent, 1536.0, 400.0)
    static_share = 1 - most(c.reserve_mib + 128 * c.tp * c.pp, c.least_reserve_mib) * MIB / c.capacity_bytes
    static, remainder = c.pool_rule == "static", c.pool_rule == "remainder"
    return {
        "static_pool": static,
        "remainder_pool": remainder,
        # TensorRT-LLM does not chunk by default, so its budget must hold a whole prompt.
        "chunk_tokens": pl.coalesce(
            c.max_batched_tokens, when(static, sglang, when(remainder, most(c.prompt_tokens, 8192.0), vllm))
        ),
        "default_slots": when(large, 1024.0, 256.0),
        "request_slots": most(c.default_slots, c.batch_size),
        "reserve_mib": reserve,
        "least_reserve_mib": when(gib > 60, 10240.0),
        "memory_share": pl.coalesce(c.gpu_memory_utilization, when(c.static_pool, static_share, c.default_share)),
    }


def engine() -> Formulas:
    """The pool is what the engine's rule leaves; the job needs the fixed part and its batch's blocks."""
    e, chunk = c.compute_bytes, c.chunk_tokens
    up = (1 + c.gated) * c.expert_width * c.ep / c.expert_shards
    workspace = c.experts_per_token * e * (most(up, c.expert_io_width) + most(up / 2, c.expert_io_width))
    sampler = c.sampler_bytes_per_logit * c.vocab * c.request_slots + chunk * 2 * e * c.hidden
    window = least(c.paged_tokens, (c.window + c.block_tokens) * c.batch_size + chunk)
    token_bytes = (c.kv_elements + c.sliding_kv_elements) * c.kv_scale_bytes
    free = c.capacity_bytes - c.overhead_bytes
    return peak({"a full batch": Moment(c.batch_cache_bytes, c.activations_bytes, c.graph_bytes)}) | {
        "rank_expert_bytes": c.rank_expert_parameters * c.expert_weight_bytes * tile_padding_factor(),
        "forward_token_bytes": e * ((2 + c.gated) * c.dense_width / c.tp + 3 * c.hidden),
        "workspace_token_bytes": workspace,
        "scores_bytes": c.prompt_tokens
        * _scores_per_token_bytes(),  # a kernel that stores them takes each prompt whole
        "activations_bytes": most(chunk * c.forward_token_bytes, sampler)
        + chunk * c.workspace_token_bytes
        + c.scores_bytes,
        "paged_tokens": round_up(c.sequence_length, c.block_tokens) * c.batch_size,
        "graph_bytes": c.graph_mib_per_layer * MIB * c.stage_layers,
        "batch_cache_bytes": (c.paged_tokens * c.kv_elements + window * c.sliding_kv_elements) * c.kv_scale_bytes
        + c.batch_size * c.wide_state_bytes,
        "group_bytes": when(c.pcie, PLAIN_GROUP_GIB, c.group_buffer_gib.fill_null(SWITCHED_GROUP_GIB)) * GIB,
        "overhead_bytes": c.context_bytes + when(c.tp > 1, c.group_bytes),
        **no_cache(),
        "outside_pool_bytes": c.needed_bytes - c.batch_cache_bytes,
        "pool_bytes": least(
            c.capacity_bytes - c.outside_pool_bytes,
            when(
                c.static_pool,
                c.memory_share * free - c.weights_bytes,
                when(
                    c.remainder_pool,
                    c.memory_share * (c.capacity_bytes - c.outside_pool_bytes),
                    # The context that is there before vLLM starts falls outside its share.
                    c.memory_share * c.capacity_bytes
                    - c.outside_pool_bytes
                    + c.context_bytes
                    - c.profiled_context_mib * MIB,
                ),
            ),
        ),
        "limit_bytes": c.outside_pool_bytes + c.pool_bytes,
        "kv_capacity_tokens": when(
            token_bytes > 0,
            ((c.pool_bytes - c.batch_size * c.wide_state_bytes).clip(0) / token_bytes / c.block_tokens).floor()
            * c.block_tokens,
            None,
        ),
    }
