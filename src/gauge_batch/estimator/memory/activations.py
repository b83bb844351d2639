"""What one micro-batch keeps alive in training. Sequence parallelism divides every activation by tp."""

from gauge_batch.estimator.memory.state import Each, State
from gauge_batch.estimator.memory.weights import Rank, Weights
from gauge_batch.schema.expressions import least, when
from gauge_batch.schema.facts import Format, Framework, Recipe, Shape, Tensors
from gauge_batch.schema.quantity import Quantities, flag, formula, redefine
from gauge_batch.schema.scenario import Row


class Token(Quantities, only="training"):
    """One token's tensors, in the precision in which the layers run."""

    gathers_half = flag(
        (State.stage >= 2) & (Weights.stored_bytes > Format.compute_bytes) & ~Each.has_buckets,
        "Whether float32 shards are gathered in 16 bits, so that the layers run without casts.",
    )
    used_stream_bytes = formula(
        when(gathers_half, Tensors.half_stream_bytes, Tensors.stream_bytes), "One token's residual stream."
    )
    used_saved_bytes = formula(
        when(gathers_half, Tensors.half_saved_bytes, Tensors.saved_bytes), "What all layers save of one token."
    )
    used_per_op_saved_bytes = formula(
        when(gathers_half, Tensors.half_per_op_saved_bytes, Tensors.per_op_saved_bytes),
        "What they save when only every second matrix product is kept.",
    )
    used_layer_saved_bytes = formula(
        when(gathers_half, Tensors.half_layer_saved_bytes, Tensors.layer_saved_bytes),
        "What the largest layer saves of one token.",
    )
    used_ffn_backward_bytes = formula(
        when(gathers_half, Tensors.half_ffn_backward_bytes, Tensors.ffn_backward_bytes),
        "Alive for one token in an MLP's backward pass.",
    )
    used_mixer_backward_bytes = formula(
        when(gathers_half, Tensors.half_mixer_backward_bytes, Tensors.mixer_backward_bytes),
        "Alive for one token in attention's backward pass.",
    )
    used_shared_input_bytes = formula(
        when(gathers_half, Tensors.half_shared_input_bytes, Tensors.shared_input_bytes),
        "A layer's input, where its norm shares it with the checkpoint.",
    )
    used_outside_bytes = formula(
        when(gathers_half, Tensors.half_outside_bytes, Tensors.outside_bytes),
        "What the last norm and the head save of one token.",
    )
    gathered_input_bytes = formula(
        2 * (Row.tp - 1) * Shape.hidden * Format.compute_bytes,
        "The other ranks' parts of a layer's two inputs, for each token of this rank.",
    )
    saved_input_bytes = formula(when(Framework.keeps_gathered_inputs, gathered_input_bytes), "Those that it saves.")
    routed_copy_bytes = formula(
        (Rank.expert_shards / Row.ep - 1) * (Shape.experts_per_token * Shape.expert_io_width * Format.compute_bytes),
        "One more copy of the routed tokens. Ranks that split an expert each take all its tokens.",
    )
    layer_routed_bytes = formula(
        routed_copy_bytes * when(Framework.fused_kernels, 1.0, 3.0), "Those that a layer of experts saves."
    )
    layer_scores_bytes = formula(
        when(gathers_half, Tensors.half_score_saved_bytes, Tensors.score_saved_bytes)
        * (Shape.heads * Row.sequence_length),
        "The attention scores that one layer saves of one token.",
    )
    kept_mask_bytes = formula(
        when(
            Row.checkpointing == "none",
            0.0,
            when(gathers_half, Tensors.half_mask_bytes, Tensors.mask_bytes) * Row.sequence_length,
        ),
        "One token's attention mask, which a checkpoint keeps.",
    )


class Activations(Quantities, only="training"):
    recomputes_all = flag(Row.checkpointing == "full", "Whether only each layer's input is kept.")
    recomputes_nothing = flag(Row.checkpointing == "none", "Whether every saved tensor is kept.")
    recomputes_per_op = flag(
        (Row.checkpointing == "selective") & Framework.per_op_selective,
        "Whether only every second matrix product is kept.",
    )
    micro_tokens = formula(Row.batch_size * Row.sequence_length, "In a micro-batch.")
    rank_tokens = formula(micro_tokens / (Row.cp * Row.tp), "One GPU's part of a micro-batch.")
    in_flight_passes = formula(
        least(State.micro_batches, Row.pp + when(Row.virtual_stages > 1, (Row.pp - 1) / Row.virtual_stages)),
        "Micro-batches that the first stage holds: one for each stage, and more when interleaved (Korthikanti et al.).",
    )
    kept_per_token_bytes = formula(
        when(
            recomputes_all,
            Shape.layers * Token.used_stream_bytes,
            when(
                recomputes_per_op,
                Token.used_per_op_saved_bytes,
                Token.used_saved_bytes
                + (Shape.layers * Token.saved_input_bytes + Shape.expert_layers * Token.layer_routed_bytes)
                + when(Recipe.adapters, Tensors.adapted_linears * Row.lora_rank * Format.compute_bytes)
                + when(recomputes_nothing, Shape.attention_layers * Token.layer_scores_bytes),
            ),
        ),
        "What all layers keep of one token until the backward pass.",
    )
    stage_keys_bytes = formula(
        micro_tokens
        * when(
            Shape.latent,
            (Shape.full_attention_width + Shape.selected_attention_width + Shape.sliding_attention_width) / Row.tp,
            (Shape.kv_elements + Shape.sliding_kv_elements) / Rank.kv_shards,
        )
        * (Format.compute_bytes * Rank.stage_share),
        "The whole sequences' keys and values, for this GPU's heads and layers. Training expands a latent.",
    )
    gathered_keys_bytes = formula(
        when(Framework.gathers_keys, stage_keys_bytes * (1 - 1 / Row.cp)), "Those that it gathers from other GPUs."
    )
    one_pass_bytes = formula(
        rank_tokens * (kept_per_token_bytes * Rank.stage_share + Token.kept_mask_bytes)
        + when(recomputes_nothing, gathered_keys_bytes),
        "What this GPU's layers keep of one micro-batch.",
    )
    in_flight_bytes = formula(one_pass_bytes * in_flight_passes, "What they keep of all micro-batches in flight.")
    own_kept_bytes = formula(
        when(
            recomputes_all | recomputes_per_op,
            Token.used_shared_input_bytes,
            Token.used_layer_saved_bytes + when(recomputes_nothing, Token.layer_scores_bytes),
        ),
        "The part of a working layer's tensors, for one token, that is counted among those kept.",
    )
    ffn_working_bytes = formula(
        rank_tokens
        * (
            (Token.used_ffn_backward_bytes + Token.layer_scores_bytes - own_kept_bytes)
            + 2 * Token.routed_copy_bytes
            + when(recomputes_all | recomputes_per_op, Token.saved_input_bytes + Token.layer_routed_bytes)
        ),
        "What an MLP's backward pass adds.",
    )
    backward_scores_bytes = formula(
        (Tensors.score_backward_bytes - when(Tensors.score_widens & (Row.precision == "float16"), 2.0))
        * (Shape.heads * Row.sequence_length),
        "One token's scores in the backward pass. In float16, CUDA's softmax widens inside the kernel.",
    )
    mixer_working_bytes = formula(
        rank_tokens * (Token.used_mixer_backward_bytes + backward_scores_bytes - own_kept_bytes)
        + when(recomputes_nothing, 1.0, 2.0)
        * gathered_keys_bytes
        / (Shape.attention_layers * Rank.stage_share).clip(1),
        "What attention's backward pass adds, with any gathered keys and their gradients.",
    )
    first_layer_bytes = formula(
        rank_tokens * (when(recomputes_all, Token.used_stream_bytes, own_kept_bytes) + Token.kept_mask_bytes),
        "What is still kept when the backward pass reaches the first layer.",
    )
    last_stage_passes = formula(
        least(State.micro_batches, Row.pp - (Row.pp - 1) / Row.virtual_stages),
        "Micro-batches that the last stage holds: one, and more when interleaved (Megatron-LM schedules.py).",
    )
    to_head_bytes = formula(
        one_pass_bytes * last_stage_passes + rank_tokens * Token.used_outside_bytes,
        "What is kept when the forward pass reaches the loss.",
    )
    logit_elements = formula(rank_tokens * Shape.vocab, "One GPU's part of a micro-batch's logits.")
    logits_bytes = formula(
        when(
            Row.loss == "fused",
            least(
                logit_elements * Framework.fused_logit_bytes,
                Framework.loss_chunk_tokens * Shape.vocab / Row.tp * Framework.standard_logit_bytes,
            )
            + rank_tokens * 4 * Shape.hidden,
            logit_elements * (Framework.standard_logit_bytes + when(Shape.softcap, Format.compute_bytes)),
        ),
        "The logits with the loss's copies of them.",
    )
    held_inputs_bytes = formula(
        when(
            Framework.sharded_adapters_hold_inputs & Recipe.adapters & (State.stage == 3),
            rank_tokens * Shape.layers * Token.used_stream_bytes,
        ),
        "One more hidden state for each layer, which FSDP's hooks on frozen weights keep.",
    )


class Pairs(Activations, only="training dpo"):
    micro_tokens = redefine(2 * Row.batch_size * Row.sequence_length, "In a micro-batch of pairs.")
