"""Weights, gradients and optimizer state in training, after sharding and offload."""

import polars as pl

from gauge_batch.estimator.graph import Formulas, c, most, when

HOST_PINNING_FACTOR = 1.5  # DeepSpeed's own allowance for pinned buffers and copies


def trained_parameters() -> Formulas:
    width = when(
        c.lora_targets == "qv",
        c.adapter_width_qv,
        when(c.lora_targets == "attention", c.adapter_width_attention, c.adapter_width_all),
    )
    stated = (c.parameters * c.trainable_params / 100).round()
    return {
        "trainable_parameters": when(c.adapters & (c.trainable_params == 100), c.lora_rank * width, stated),
        "trained_share": when(c.adapters, 0.0, c.trainable_params / 100),  # of the model's own weights
        "local_adapters": when(c.adapters, c.trainable_parameters * c.stage_share / c.tp),
        "local_trained": c.local_adapters + c.local_parameters * c.trained_share,
    }


def bytes_per_parameter() -> Formulas:
    pure, master = c.mixed_precision == "pure", c.mixed_precision == "master"
    has_master = master & ~c.adapters & (c.compute_bytes < 4)
    buffered = c.gradient_buffer & has_master
    half_buffer = buffered & c.float16_gradient_buffer & (c.precision == "float16")
    embeddings = when(c.adapters, 0.0, 1 - c.block_parameters / c.parameters)
    vectors_and_sides = when(c.adapters, 1 / c.lora_rank, c.factored_elements / c.parameters)
    wide_embeddings = when(c.wide_embedding_state, embeddings)
    eight_bit = c.quantised_state_bytes * (1 - wide_embeddings) + 8 * wide_embeddings
    return {
        "stored_bytes": when((c.mixed_precision == "autocast") & ~c.quantised, 4.0, c.compute_bytes),
        "trained_bytes": when(c.adapters, when(pure, c.compute_bytes, 4.0), c.stored_bytes),
        "gradient_element_bytes": when(buffered & ~half_buffer, 4.0, c.trained_bytes),
        "moment_bytes": when(pure, c.compute_bytes, 4.0),
        "master_bytes": when(has_master, 4.0) + when(half_buffer, 4.0),
        "state_per_parameter_bytes": c.master_bytes
        + c.moment_bytes * (c.moments + when(c.matrices_only, embeddings))  # Muon leaves those to AdamW
        + when(c.quantised_state_bytes > 0, eight_bit)
        + when(c.factored, 4 * vectors_and_sides),
    }


def _shard(stage: int) -> pl.Expr:
    return when(c.stage >= stage, c.shard_share, 1.0)


def sharded_state() -> Formulas:
    """ZeRO divides optimizer state from stage 1, gradients from 2 and weights at 3 (Rajbhandari et al.)."""
    expert_share = c.weight_share * c.rank_expert_parameters / c.local_parameters
    optimizer = c.local_trained * c.state_per_parameter_bytes
    return {
        "offloads_optimizer": c.offload != "none",
        "offloads_weights": c.offload == "all",
        "stage": when(c.offloads_weights, 3.0, c.zero),
        "shard_ranks": c.dp * c.cp,
        # Experts that are already spread by ep have fewer replicas to shard over.
        "shard_factor": 1 + expert_share * (c.expert_shards / c.tp - 1),
        "shard_share": when(c.shard_ranks > 1, c.shard_factor / c.shard_ranks, 1.0),
        "whole_weights_bytes": c.model_weights_bytes + c.local_adapters * c.trained_bytes,
        "whole_gradients_bytes": c.local_trained * c.gradient_element_bytes,
        "whole_optimizer_bytes": optimizer,
        "stepped_parameters": c.local_trained * _shard(1),
        "weights_bytes": when(c.offloads_weights, 0.0, c.whole_weights_bytes * _shard(3)),
        "gradients_bytes": when(c.offloads_optimizer & (c.stage >= 2), 0.0, c.whole_gradients_bytes * _shard(2)),
        "optimizer_bytes": when(c.offloads_optimizer, 0.0, c.whole_optimizer_bytes * _shard(1)),
        "host_memory_bytes": HOST_PINNING_FACTOR
        * when(
            c.offloads_optimizer,
            # The step runs on the host, on float32 gradients and a copy of the trained weights.
            c.stepped_parameters * (c.state_per_parameter_bytes + 4 + most(c.trained_bytes - c.master_bytes, 0.0))
            + when(c.offloads_weights, c.whole_weights_bytes * _shard(3)),
            None,
        ),
    }
