"""What a training framework holds beside the state and the activations."""

from gauge_batch.estimator.memory.activations import Activations, Token
from gauge_batch.estimator.memory.state import Each, State, Trained
from gauge_batch.estimator.memory.weights import Rank, Weights
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Format, Framework, Optimizer, Recipe, Shape, Tensors
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import Quantities, flag, formula
from gauge_batch.schema.scenario import Row


class Buffers(Quantities, only="training"):
    layer_share = formula(
        Shape.layer_parameters / Shape.block_parameters / Rank.weight_share,
        "The largest layer's share of this GPU's layers.",
    )
    local_layer_parameters = formula(Rank.local_block_parameters * layer_share, "This GPU's part of the largest layer.")
    is_spread = flag((State.shard_ranks > 1) | State.offloads_weights, "Whether state can be elsewhere than here.")
    shards_gradients = flag(is_spread & (State.stage >= 2), "Whether gradients are reduced layer by layer.")
    gathered_share = formula(
        when(Each.has_buckets, 1.0, least(Format.compute_bytes / Weights.stored_bytes, 1.0)),
        "Of a weight's stored bytes.",
    )
    gather_bytes = formula(
        (2 * Weights.block_weights_bytes * layer_share + Rank.local_outer_parameters * Weights.stored_bytes)
        * gathered_share
        + when(State.reference_bytes > 0, Rank.local_head_parameters * Format.compute_bytes),
        "The layer at work and the next one, beside the embeddings and any reference's head, which stay gathered.",
    )
    padded_buffer_factor = formula(
        (Constant.padded_buffer_share * State.padding_factor).clip(1), "How much padded experts enlarge FSDP's buffers."
    )
    doubled_share = formula(
        when(
            shards_gradients & ~Each.has_buckets,
            (gathered_share * State.padding_factor + State.shard_share - 1).clip(0),
        ),
        "Of the weights. At stage 2 FSDP keeps its shard beside the whole copy that it gathered.",
    )
    live_bytes = formula(
        State.whole_weights_bytes * gathered_share * least(Framework.live_parameters / Rank.local_parameters, 1.0),
        "What DeepSpeed leaves gathered because it will soon be used again.",
    )
    gathered_bytes = formula(
        when(
            is_spread & (State.stage == 3),
            most(gather_bytes * padded_buffer_factor, live_bytes),
            doubled_share * State.whole_weights_bytes,
        ),
        "Weights gathered from their shards.",
    )
    unsharded_bytes = formula(
        when(
            State.stays_whole & shards_gradients,
            when(State.stage == 3, State.whole_weights_bytes * gathered_share - gather_bytes).clip(0)
            + (4 * Trained.local_trained_parameters - Figure.gradients_bytes),
        ),
        "The rest of a stage's weights, and of its gradients in float32, where those stay whole.",
    )
    copy_bytes = formula(
        when((State.stage < 2) & ~Each.has_buckets & ~Framework.gradient_buffer, State.whole_gradients_bytes)
        + Trained.local_trained_parameters * Constant.gradient_copy_bytes,
        "Copies of the gradients for their reduction, such as DDP's buckets.",
    )
    bucket_bytes = formula(
        when(
            State.stage >= 2,
            Framework.reduce_bucket_elements,
            when(State.shard_ranks > 1, least(Framework.reduce_bucket_elements, Trained.local_trained_parameters)),
        )
        * Weights.stored_bytes,
        "DeepSpeed's bucket. From stage 2 it is made whole, however little trains and however few the GPUs.",
    )
    fixed_buffer_bytes = formula(
        when(
            Framework.gradient_buffer,
            (local_layer_parameters + when(Row.pp == 1, Rank.local_head_parameters))
            * Trained.trained_share
            * Format.compute_bytes,
        )
        + when((Row.precision == "fp8") & (State.stage < 3) & ~Recipe.stores_fp8, 2 * Rank.local_block_parameters),
        "16-bit gradients on their way to a float32 buffer, and fp8 weights with their transposes.",
    )
    flat_copy_bytes = formula(
        when(
            Each.is_flat & ~Each.has_master & ~State.offloads_optimizer, State.stepped_parameters * Each.trained_bytes
        ),
        "DeepSpeed steps a copy of its part of the weights, even where that is no wider than they are.",
    )
    receiving_bytes = formula(
        when(Framework.keeps_hop_buffers & (Row.pp > 1), 2 * Row.virtual_stages - (Row.pp == 2))
        * (Activations.rank_tokens * Shape.hidden * Format.compute_bytes)
        * State.micro_batches,
        "Room for each micro-batch's input to each chunk of the stage, and for its output's gradient.",
    )
    standing_bytes = formula(
        fixed_buffer_bytes + receiving_bytes + flat_copy_bytes + bucket_bytes + when(State.shard_ranks > 1, copy_bytes),
        "Buffers that are there at every moment.",
    )
    casts = flag(
        (Weights.stored_bytes > Format.compute_bytes) & ~Token.gathers_half,
        "Whether autocast keeps a 16-bit copy of each linear weight.",
    )
    cast_bytes = formula(
        when(
            casts,
            (Shape.dense_linear_parameters * Rank.stage_share + Shape.head_parameters) / Row.tp * Format.compute_bytes,
        )
        + when(Each.trained_bytes > Format.compute_bytes, Trained.local_adapter_parameters * Format.compute_bytes),
        "Autocast's copies of the weights and the adapters.",
    )
    head_cast_bytes = formula(when(casts, Rank.local_head_parameters * Format.compute_bytes), "Its copy of the head.")
    merged_layer_bytes = formula(
        Trained.merged_parameters
        / Shape.expert_layers.clip(1)
        * when(Token.gathers_half, Format.compute_bytes, Weights.stored_bytes),
        "One layer's experts with their adapters added in. No sharding divides this copy.",
    )
    saved_experts_bytes = formula(
        when(
            Each.has_buckets & is_spread & (State.stage == 3),
            Shape.expert_linear_parameters / Shape.expert_layers.clip(1) * Format.compute_bytes,
        ),
        "One layer's gathered experts. Their product saves a view of them, so DeepSpeed cannot free them.",
    )
    block_cast_bytes = formula(
        when(
            Activations.recomputes_all,
            0.0,
            (cast_bytes - head_cast_bytes)
            + most(merged_layer_bytes, saved_experts_bytes)
            * (Shape.expert_layers * Rank.stage_share)
            * Activations.in_flight_passes,
        ),
        "Copies of the layers that the backward pass needs, which checkpointing drops.",
    )
    layer_cast_bytes = formula(
        (cast_bytes - head_cast_bytes) / Rank.stage_layers + merged_layer_bytes, "Their copies of one layer."
    )
    dequantised_bytes = formula(
        when(Format.quantised, Shape.matrix_parameters * 2 * Format.compute_bytes * Shape.routed_share / Row.tp),
        "Scratch to expand one quantised matrix.",
    )
    largest_stepped_parameters = formula(
        when(
            Each.is_flat,
            State.stepped_parameters,
            when(Recipe.adapters, 0.0, least(Shape.tensor_parameters / Row.tp, State.stepped_parameters)),
        ),
        "In the largest tensor that this GPU updates.",
    )
    widened_parameters = formula(
        when(
            Each.has_buckets & (Each.master_bytes > 0),
            when(
                State.stage == 3,
                least(State.stepped_parameters, Constant.step_group_parameters),
                State.stepped_parameters,
            ),
        ),
        "Those whose 16-bit gradients DeepSpeed widens at once for the float32 master weights.",
    )
    step_bytes = formula(
        when(
            State.offloads_optimizer,
            0.0,
            State.stepped_parameters * when(Each.master_bytes > 0, 4.0, Each.trained_bytes) * Optimizer.step_copies
            + when(
                Optimizer.factored,
                largest_stepped_parameters * when(most(Each.trained_bytes, Each.master_bytes) < 4, 16.0, 8.0),
            )
            + when(Optimizer.matrices_only, 3 * 2 * Shape.matrix_parameters * Trained.trained_share / Row.tp)
            + 4 * widened_parameters,
        ),
        "The optimizer's temporaries in its step.",
    )
    resuming_bytes = formula(
        when(
            Framework.resumes_beside_state & (Optimizer.moments == 2) & ~State.offloads_optimizer & ~Recipe.adapters,
            Figure.gradients_bytes
            + State.stepped_parameters * (Each.moment_bytes * Optimizer.moments)
            + when(Shape.gated, 2 / 3 * Rank.local_block_parameters)
            * (Each.trained_bytes + when((State.stage == 0) & is_spread, Each.state_per_parameter_bytes))
            * State.weights_kept_share,
        ),
        "What loading a checkpoint adds to the state: second moments, and gate and up matrices as they are joined.",
    )
    largest_gradient_parameters = formula(
        when(Recipe.adapters, 0.0, Shape.tensor_parameters), "In the largest tensor that takes a gradient."
    )
    offloading_bytes = formula(
        when(
            Each.has_buckets & State.offloads_optimizer & (State.stage < 3),
            most(
                State.stepped_parameters * Each.trained_bytes,
                Figure.gradients_bytes
                + bucket_bytes
                + 2 * Each.trained_bytes * largest_gradient_parameters
                + 8 * least(largest_gradient_parameters, State.stepped_parameters),
            ),
        ),
        "DeepSpeed copies its part of the weights before it offloads that, and takes a gradient's norm in float64.",
    )


class Gradients(Quantities, only="training"):
    """Gradients appear layer by layer, unless accumulation or a permanent buffer holds them throughout."""

    holds_gradients = flag(Framework.gradient_buffer | (State.micro_batches > 1), "Whether they outlast a micro-batch.")
    held_bytes = formula(when(holds_gradients, Figure.gradients_bytes), "Gradients that are there throughout.")
    fresh_gradient_bytes = formula(
        when(
            Framework.gradient_buffer,
            0.0,
            when(Token.gathers_half, Format.compute_bytes, Each.trained_bytes) * Trained.trained_share,
        ),
        "One weight's gradient as the backward pass makes it.",
    )
    head_gradient_bytes = formula(Rank.local_head_parameters * fresh_gradient_bytes, "The head's gradient.")
    waiting_bytes = formula(
        when(Shape.tied | Buffers.shards_gradients, head_gradient_bytes),
        "A tied or sharded head's gradient, which waits for the embedding's.",
    )
    reducing_bytes = formula(
        when(
            Buffers.shards_gradients & ~Each.has_buckets,
            Buffers.local_layer_parameters
            * Trained.trained_share
            * (Format.compute_bytes + Each.gradient_element_bytes)
            * Buffers.padded_buffer_factor,
        ),
        "One layer's gradients while FSDP reduces them.",
    )
    last_layer_gradients_bytes = formula(
        when(holds_gradients | Buffers.shards_gradients, held_bytes + waiting_bytes, head_gradient_bytes),
        "Gradients there when the backward pass is in the last layer.",
    )
    unmoved_bytes = formula(
        when(
            Each.has_master & ((State.shard_ranks == 1) | (State.stage == 0)),
            Trained.local_trained_parameters * Constant.gradient_copy_bytes - Buffers.fixed_buffer_bytes,
        ).clip(0),
        "16-bit gradients that join the float32 buffer only after the backward pass, and are not DDP's buckets.",
    )
    first_layer_gradients_bytes = formula(
        when(
            holds_gradients,
            held_bytes + waiting_bytes + unmoved_bytes,
            Figure.gradients_bytes
            - (Buffers.local_layer_parameters + when(Shape.tied | (Row.pp > 1), 0.0, Rank.local_head_parameters))
            * (Figure.gradients_bytes / most(Trained.local_trained_parameters, 1.0) * Trained.trained_share),
        ),
        "Gradients there when it is in the first: all but that layer's and the embedding's.",
    )
    ffn_fresh_bytes = formula(
        Tensors.down_parameters * fresh_gradient_bytes / Rank.expert_shards, "A working MLP's own first gradient."
    )
    mixer_fresh_bytes = formula(
        when(holds_gradients, 0.0, Tensors.ffn_parameters) * fresh_gradient_bytes / Rank.expert_shards,
        "The MLP's gradients, by the time that the same layer's attention is at work.",
    )
    table_gradients_bytes = formula(
        head_gradient_bytes
        * when(
            Shape.tied & (Row.pp == 1),
            when(Buffers.head_cast_bytes > 0, 1.0, 2.0) + holds_gradients,
            holds_gradients | Buffers.shards_gradients,
        ),
        "A tied table's two gradients are summed into a third, unless autocast has made one a tensor of its own.",
    )
