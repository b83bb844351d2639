"""What the fullest device holds of the model, and the KV cache."""

import polars as pl

from gauge_batch.estimator.graph import Formulas, c, least, most, round_up, when

# mxfp4 kernels work on whole tiles of each expert's matrices.
TILE_INPUTS = 256
TILE_OUTPUTS = 128


def placement() -> Formulas:
    imbalance = when(
        c.pp <= 4,
        when(c.pp <= 2, when(c.pp > 1, c.imbalance_to_2, 1.0), c.imbalance_to_4),
        when(c.pp <= 8, c.imbalance_to_8, c.imbalance_to_128),
    )
    split = c.dense_parameters - c.kv_projection_parameters - c.replicated_parameters
    vocab_tables = c.parameters - c.block_parameters - c.position_parameters
    return {
        "dp": c.gpus / (c.tp * c.pp * c.cp),
        "stage_layers": (c.layers / c.pp).ceil(),
        "stage_share": c.stage_layers / c.layers,
        "weight_share": least(c.stage_share * imbalance, 1.0),
        "kv_shards": least(c.tp, c.kv_heads),  # past that, whole heads are replicated
        "expert_shards": most(c.tp, c.ep),
        "dense_parameters": c.block_parameters - c.expert_parameters,
        "rank_dense_parameters": split / c.tp + c.kv_projection_parameters / c.kv_shards + c.replicated_parameters,
        "rank_expert_parameters": c.expert_parameters / c.expert_shards,
        "local_block_parameters": c.weight_share * (c.rank_dense_parameters + c.rank_expert_parameters),
        "local_head_parameters": c.head_parameters / c.tp,
        # Each end of a pipeline holds one vocabulary table, tied or not.
        "local_outer_parameters": when(c.pp > 1, c.local_head_parameters, vocab_tables / c.tp) + c.position_parameters,
        "local_parameters": c.local_block_parameters + c.local_outer_parameters,
    }


def model_weights() -> Formulas:
    """Quantisation covers the blocks' matrices. Embeddings, norms, routers and the head stay in 16 bits."""
    own_format = (c.precision == c.checkpoint_format).fill_null(False)
    bits = when(own_format & (c.checkpoint_bits > 0), c.checkpoint_bits, c.format_bits)
    covered = 1 - when(own_format, c.checkpoint_unquantised_share)
    return {
        "bytes_saved_per_weight": when(c.quantised, covered * (2 - bits / 8)),
        "dense_weight_bytes": c.stored_bytes
        - when(c.experts_only & (c.experts > 0), 0.0, c.saving * c.dense_linear_parameters / c.dense_parameters),
        "expert_weight_bytes": c.stored_bytes
        - when(c.experts > 0, c.saving * c.expert_linear_parameters / c.expert_parameters),
        "saving": c.bytes_saved_per_weight,
        "rank_dense_bytes": c.rank_dense_parameters * c.dense_weight_bytes,
        "rank_expert_bytes": c.rank_expert_parameters * c.expert_weight_bytes,
        "block_weights_bytes": c.weight_share * (c.rank_dense_bytes + c.rank_expert_bytes),
        "model_weights_bytes": c.block_weights_bytes + c.local_outer_parameters * c.stored_bytes,
    }


def tile_padding_factor() -> pl.Expr:
    width = c.expert_width * c.ep / c.expert_shards
    factor = round_up(c.hidden, TILE_INPUTS) / c.hidden * round_up(width, TILE_OUTPUTS) / width
    return when(c.tile_padding & (c.experts > 0), factor, 1.0)


def kv_cache() -> Formulas:
    attention_share = (c.attention_layers / c.pp).ceil() / most(c.attention_layers, 1.0)
    return {
        "kv_scale_bytes": c.kv_bytes * most(c.stage_share, attention_share) / c.kv_shards,
        "state_bytes": c.state_elements * c.compute_bytes * c.stage_share / c.tp,
        # Some models keep the recurrent state wider than their weights.
        "wide_state_bytes": c.state_bytes * most(c.state_element_bytes / c.compute_bytes, 1.0),
        "sequence_kv_elements": c.sequence_length * c.kv_elements
        + least(c.sequence_length, c.window) * c.sliding_kv_elements,
        "kv_cache_bytes": c.batch_size * (c.sequence_kv_elements * c.kv_scale_bytes + c.state_bytes),
        "prompt_tokens": most(c.sequence_length - c.output_length, 1.0),
    }
