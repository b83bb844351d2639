"""The peak of a PyTorch training step: the largest of its moments, each on top of what is resident."""

import polars as pl

from gauge_batch.estimator.graph import Formulas, c, least, most, when
from gauge_batch.estimator.moments import Moment, peak

# Inventory columns that also come with a `half_` prefix, for weights that are gathered in 16 bits.
GATHERED_INVENTORY = (
    "stream_bytes", "saved_bytes", "per_op_saved_bytes", "layer_saved_bytes", "ffn_backward_bytes",
    "mixer_backward_bytes", "shared_input_bytes", "outside_bytes", "score_saved_bytes", "mask_bytes",
)  # fmt: skip
STEP_GROUP_ELEMENTS = 1e9  # DeepSpeed's ZeRO-3 steps this many parameters at a time


def activations() -> Formulas:
    """Per micro-batch. Sequence parallelism divides every activation by tp."""
    full, none = c.checkpointing == "full", c.checkpointing == "none"
    per_op = (c.checkpointing == "selective") & c.per_op_selective
    scores = c.heads * c.sequence_length
    adapters = when(c.adapters, c.adapted_linears * c.lora_rank * c.compute_bytes)
    stored = c.used_saved_bytes + adapters + when(none, c.attention_layers * c.layer_scores_bytes)
    # In float16, CUDA's softmax widens inside the kernel and skips one copy.
    backward_scores = c.score_backward_bytes - when(c.score_widens & (c.precision == "float16"), 2.0)
    standard = c.standard_logit_bytes + when(c.softcap, c.compute_bytes)
    own = when(full | per_op, c.used_shared_input_bytes, c.used_layer_saved_bytes + when(none, c.layer_scores_bytes))
    mask = when(none, 0.0, c.used_mask_bytes * c.sequence_length)
    return {
        "gathers_half": (c.stage >= 2) & (c.stored_bytes > c.compute_bytes),
        **{f"used_{name}": when(c.gathers_half, c(f"half_{name}"), c(name)) for name in GATHERED_INVENTORY},
        "rank_tokens": c.batch_size * c.sequence_length / (c.cp * c.tp),
        "layer_scores_bytes": c.used_score_saved_bytes * scores,
        "kept_per_token_bytes": when(
            full, c.layers * c.used_stream_bytes, when(per_op, c.used_per_op_saved_bytes, stored)
        ),
        "one_pass_bytes": c.rank_tokens * (c.kept_per_token_bytes * c.stage_share + mask),
        # With 1F1B the first stage holds a micro-batch for each stage.
        "in_flight_bytes": c.one_pass_bytes * least(c.grad_accum, c.pp),
        "ffn_working_bytes": c.rank_tokens * (c.used_ffn_backward_bytes + c.layer_scores_bytes - own),
        "mixer_working_bytes": c.rank_tokens * (c.used_mixer_backward_bytes + backward_scores * scores - own),
        "first_layer_bytes": c.rank_tokens * (when(full, c.used_stream_bytes, own) + mask),
        "to_head_bytes": c.one_pass_bytes + c.rank_tokens * c.used_outside_bytes,
        "logit_elements": c.rank_tokens * c.vocab,
        "logits_bytes": when(
            c.loss == "fused",
            c.logit_elements * c.fused_logit_bytes + c.rank_tokens * 4 * c.hidden,
            c.logit_elements * standard,
        ),
        # FSDP's hooks on frozen weights keep one more hidden state for each layer.
        "held_inputs_bytes": when(
            c.sharded_adapters_hold_inputs & c.adapters & (c.stage == 3),
            c.rank_tokens * c.layers * c.used_stream_bytes,
        ),
    }


def buffers() -> Formulas:
    """What a framework holds beside the state and the activations."""
    deepspeed = c.reduce_bucket_elements > 0
    ddp = (c.stage < 2) & ~deepspeed & ~c.gradient_buffer
    gathered_ratio = when(c.stored_bytes > c.compute_bytes, c.compute_bytes / c.stored_bytes, 1.0)
    layer_share = c.layer_parameters / c.block_parameters / c.weight_share
    bucket = least(c.reduce_bucket_elements, c.local_trained) * c.compute_bytes
    casts = (c.stored_bytes > c.compute_bytes) & ~c.gathers_half
    linear = (c.dense_linear_parameters * c.stage_share + c.head_parameters) / c.tp
    scratch = (c.local_layer_parameters + when(c.pp == 1, c.local_head_parameters)) * c.trained_share
    state_sized = c.stepped_parameters * when(c.master_bytes > 0, 4.0, c.trained_bytes)
    largest = when(c.adapters, 0.0, least(c.tensor_parameters / c.tp, c.stepped_parameters))
    return {
        "local_layer_parameters": c.local_block_parameters * layer_share,
        "spread": (c.shard_ranks > 1) | c.offloads_weights,
        "shards_gradients": c.spread & (c.stage >= 2),
        # The unit at work and the next one, beside the embeddings, which stay gathered.
        "gather_bytes": (2 * c.block_weights_bytes * layer_share + c.local_outer_parameters * c.stored_bytes)
        * gathered_ratio,
        "gathered_bytes": when(c.spread & (c.stage == 3), c.gather_bytes),
        "copy_bytes": when(ddp, c.whole_gradients_bytes) + bucket + c.local_trained * c.gradient_copy_bytes,
        "fixed_buffer_bytes": when(c.gradient_buffer, scratch * c.compute_bytes)  # 16-bit weight gradients
        + when((c.precision == "fp8") & (c.stage < 3), 2 * c.local_block_parameters),  # and the transpose
        "standing_bytes": c.fixed_buffer_bytes + when(c.shard_ranks > 1, c.copy_bytes),
        "resident_bytes": c.weights_bytes + c.optimizer_bytes,
        # Autocast keeps a 16-bit copy of each linear weight; checkpointing drops the blocks' copies.
        "cast_bytes": when(casts, linear * c.compute_bytes)
        + when(c.trained_bytes > c.compute_bytes, c.local_adapters * c.compute_bytes),
        "head_cast_bytes": when(casts, c.local_head_parameters * c.compute_bytes),
        "block_cast_bytes": when(c.checkpointing == "full", 0.0, c.cast_bytes - c.head_cast_bytes),
        "layer_cast_bytes": (c.cast_bytes - c.head_cast_bytes) / c.stage_layers,
        "dequantised_bytes": when(c.quantised, c.matrix_parameters * 2 * c.compute_bytes * c.routed_share / c.tp),
        "step_bytes": when(
            c.offloads_optimizer,
            0.0,
            state_sized * c.step_copies
            + when(c.factored, largest * when(c.trained_bytes < 4, 16.0, 8.0))
            + when(c.matrices_only, 3 * 2 * c.matrix_parameters * c.trained_share / c.tp)
            # 16-bit gradients are widened for the float32 master weights.
            + when(
                deepspeed & (c.master_bytes > 0),
                4 * when(c.stage == 3, least(c.stepped_parameters, STEP_GROUP_ELEMENTS), c.stepped_parameters),
            ),
        ),
    }


def gradients_in_flight() -> Formulas:
    """Gradients appear layer by layer, unless accumulation or a permanent buffer holds them throughout."""
    fresh = when(c.shards_gradients, c.compute_bytes, c.trained_bytes) * c.trained_share
    return {
        "holds_gradients": c.gradient_buffer | (c.grad_accum > 1),
        "held_bytes": when(c.holds_gradients, c.gradients_bytes),
        "fresh_gradient_bytes": when(c.gradient_buffer, 0.0, fresh),
        "head_gradient_bytes": c.local_head_parameters * c.fresh_gradient_bytes,
        # A tied or sharded head's gradient waits for the embedding's.
        "waiting_bytes": when(c.tied | c.shards_gradients, c.head_gradient_bytes),
        "reducing_bytes": when(
            c.shards_gradients & (c.reduce_bucket_elements == 0),
            c.local_layer_parameters * c.trained_share * (c.compute_bytes + c.gradient_element_bytes),
        ),
    }


def _block_moments(name: str, working: pl.Expr, done: pl.Expr) -> dict[str, Moment]:
    """Memory changes evenly from layer to layer, so the worst is the last or the first."""
    temporary = c.standing_bytes + c.gathered_bytes + c.reducing_bytes + c.dequantised_bytes
    own = done * c.fresh_gradient_bytes / c.expert_shards
    recast = when(c.checkpointing == "full", c.layer_cast_bytes)
    share = c.gradients_bytes / most(c.local_trained, 1.0) * c.trained_share
    missing = (c.local_layer_parameters + when(c.tied | (c.pp > 1), 0.0, c.local_head_parameters)) * share
    return {
        f"backward through the last {name}": Moment(
            when(c.holds_gradients | c.shards_gradients, c.held_bytes + c.waiting_bytes, c.head_gradient_bytes),
            c.in_flight_bytes + working + c.held_inputs_bytes,
            temporary + c.block_cast_bytes + recast + own,
        ),
        f"backward through the first {name}": Moment(
            when(c.holds_gradients, c.held_bytes + c.waiting_bytes, c.gradients_bytes - missing),
            c.first_layer_bytes + working,
            temporary + c.layer_cast_bytes + own,
        ),
    }


def moments() -> Formulas:
    standing, none = c.standing_bytes + c.gathered_bytes, pl.lit(0.0)
    standard = c.loss == "standard"
    forward_logits = c.logits_bytes - when(standard, c.logit_elements * c.compute_bytes)
    narrow_head = when(c.head_cast_bytes > 0, c.head_cast_bytes * c.trained_share)
    # A tied table's two gradients are summed into a third, unless autocast has made one a tensor of its own.
    summed = when(c.head_cast_bytes > 0, 1.0, 2.0) + c.holds_gradients
    table_gradients = when(c.tied & (c.pp == 1), summed, c.holds_gradients | c.shards_gradients)
    return peak(
        {
            "the end of the forward pass": Moment(
                c.held_bytes,
                c.to_head_bytes + forward_logits + c.rank_tokens * c.used_stream_bytes,
                standing + when(c.adapters, c.head_cast_bytes + c.block_cast_bytes, c.cast_bytes),
            ),
            "the loss": Moment(
                c.held_bytes,
                c.to_head_bytes + c.logits_bytes,
                standing + c.head_cast_bytes + c.block_cast_bytes,
            ),
            "backward through the head": Moment(
                c.held_bytes + c.head_gradient_bytes,
                c.to_head_bytes + when(standard & (narrow_head == 0), c.logit_elements * c.compute_bytes),
                standing + c.block_cast_bytes + narrow_head,
            ),
            **_block_moments("MLP", c.ffn_working_bytes, c.down_parameters),
            **_block_moments("attention", c.mixer_working_bytes, when(c.holds_gradients, 0.0, c.ffn_parameters)),
            "the end of the backward pass": Moment(
                c.gradients_bytes, none, standing + c.head_gradient_bytes * table_gradients
            ),
            "the optimizer step": Moment(c.gradients_bytes, none, c.standing_bytes + c.step_bytes),
        }
    ) | {
        "activations_bytes": most(
            c.to_head_bytes + c.logits_bytes,
            c.in_flight_bytes + most(c.ffn_working_bytes, c.mixer_working_bytes) + c.held_inputs_bytes,
        )
    }
