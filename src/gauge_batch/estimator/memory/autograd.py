"""The peak of a PyTorch training step: the largest of its moments, each on top of what is resident."""

import polars as pl

from gauge_batch.estimator.memory.activations import Activations, Token
from gauge_batch.estimator.memory.buffers import Buffers, Gradients
from gauge_batch.estimator.memory.colocated import Colocated
from gauge_batch.estimator.memory.device import Device
from gauge_batch.estimator.memory.peak import Memory, moment, worst, worst_activations, worst_growing, worst_name
from gauge_batch.estimator.memory.state import State, Trained
from gauge_batch.estimator.memory.weights import Rank
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Format, Framework, Gpu, Recipe, Shape
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import Quantities, formula, redefine
from gauge_batch.schema.scenario import Row


class Passing(Quantities, only="autograd"):
    """Parts that several moments share."""

    pass_buffer_bytes = formula(
        Buffers.standing_bytes + Buffers.gathered_bytes + Buffers.unsharded_bytes, "Buffers there in either pass."
    )
    layer_buffer_bytes = formula(
        pass_buffer_bytes
        + Gradients.reducing_bytes
        + Buffers.dequantised_bytes
        + Buffers.merged_layer_bytes / (2 + Shape.gated),
        "Buffers there in a layer's backward pass, where merged experts take a whole gradient.",
    )
    last_layer_buffer_bytes = formula(
        layer_buffer_bytes + Buffers.block_cast_bytes + when(Activations.recomputes_all, Buffers.layer_cast_bytes),
        "Those in the last layer, with autocast's copies.",
    )
    first_layer_buffer_bytes = formula(
        layer_buffer_bytes + Buffers.layer_cast_bytes, "Those in the first layer, with autocast's copy."
    )
    logit_copy_bytes = formula(
        when(Row.loss == "standard", Activations.logit_elements * Format.compute_bytes),
        "The gradient of the logits, under the standard loss.",
    )
    narrow_head_bytes = formula(
        when(Buffers.head_cast_bytes > 0, Buffers.head_cast_bytes * Trained.trained_share),
        "The head's gradient in 16 bits, before autocast widens it.",
    )
    wide_head_bytes = formula(
        when(
            (Row.loss == "fused") & (Framework.fused_logit_bytes == 0) & ~Buffers.casts,
            4 * Rank.local_head_parameters * Trained.trained_share,
        ),
        "The head's gradient in float32, as a chunked loss adds it up (TRL's kernels/chunked_logprob.py).",
    )
    reference_pass_bytes = formula(0.0, "Activations alive while a reference model scores the micro-batch.")
    reference_buffer_bytes = formula(0.0, "The copies of weights that are alive then.")
    engine_bytes = formula(0.0, "What generation by an engine on the same GPUs adds.")


class ReferencePass(Passing, only="autograd dpo"):
    """It follows the model's own forward pass, whose tensors are kept meanwhile."""

    reference_pass_bytes = redefine(
        Activations.to_head_bytes
        + Activations.logits_bytes
        + when(Row.loss == "standard", Activations.logit_elements * (4 - Format.compute_bytes))
        + Activations.rank_tokens * Token.used_stream_bytes
    )
    reference_buffer_bytes = redefine(Buffers.head_cast_bytes + Buffers.block_cast_bytes + Buffers.gathered_bytes)


class GenerationPass(Passing, only="autograd grpo"):
    engine_bytes = redefine(Colocated.least_engine_bytes + Colocated.beside_engine_bytes)


class TrainingMoments(Quantities, only="autograd"):
    """Memory changes evenly from layer to layer, so the worst layer is the last or the first."""

    forward_end_bytes = moment(
        "the end of the forward pass",
        Gradients.held_bytes,
        Activations.to_head_bytes
        + (Activations.logits_bytes - Passing.logit_copy_bytes)
        + Activations.rank_tokens * Token.used_stream_bytes,
        Passing.pass_buffer_bytes
        + when(Recipe.adapters, Buffers.head_cast_bytes + Buffers.block_cast_bytes, Buffers.cast_bytes),
    )
    loss_bytes = moment(
        "the loss",
        Gradients.held_bytes,
        Activations.to_head_bytes + Activations.logits_bytes,
        Passing.pass_buffer_bytes + Buffers.head_cast_bytes + Buffers.block_cast_bytes,
    )
    reference_loss_bytes = moment(
        "the reference model's loss",
        Gradients.held_bytes,
        Passing.reference_pass_bytes,
        Passing.pass_buffer_bytes + Passing.reference_buffer_bytes,
    )
    generation_bytes = moment("generation", pl.lit(0.0), 0.0, Passing.engine_bytes)
    head_backward_bytes = moment(
        "backward through the head",
        Gradients.held_bytes + Gradients.head_gradient_bytes,
        Activations.to_head_bytes + when(Passing.narrow_head_bytes == 0, Passing.logit_copy_bytes),
        Passing.pass_buffer_bytes + Buffers.block_cast_bytes + Passing.narrow_head_bytes + Passing.wide_head_bytes,
    )
    last_mlp_bytes = moment(
        "backward through the last MLP",
        Gradients.last_layer_gradients_bytes,
        Activations.in_flight_bytes + Activations.ffn_working_bytes + Activations.held_inputs_bytes,
        Passing.last_layer_buffer_bytes + Gradients.ffn_fresh_bytes,
    )
    first_mlp_bytes = moment(
        "backward through the first MLP",
        Gradients.first_layer_gradients_bytes,
        Activations.first_layer_bytes + Activations.ffn_working_bytes,
        Passing.first_layer_buffer_bytes + Gradients.ffn_fresh_bytes,
    )
    last_attention_bytes = moment(
        "backward through the last attention",
        Gradients.last_layer_gradients_bytes,
        Activations.in_flight_bytes + Activations.mixer_working_bytes + Activations.held_inputs_bytes,
        Passing.last_layer_buffer_bytes + Gradients.mixer_fresh_bytes,
    )
    first_attention_bytes = moment(
        "backward through the first attention",
        Gradients.first_layer_gradients_bytes,
        Activations.first_layer_bytes + Activations.mixer_working_bytes,
        Passing.first_layer_buffer_bytes + Gradients.mixer_fresh_bytes,
    )
    backward_end_bytes = moment(
        "the end of the backward pass",
        Figure.gradients_bytes + Gradients.unmoved_bytes,
        0.0,
        Passing.pass_buffer_bytes + Gradients.table_gradients_bytes,
    )
    loading_bytes = moment(
        "loading the quantised model, before it is sharded",
        pl.lit(0.0),
        0.0,
        when(Framework.loads_quantised_whole & Format.quantised, State.whole_weights_bytes - Memory.resident_bytes),
    )
    optimizer_step_bytes = moment(
        "the optimizer step", Figure.gradients_bytes, 0.0, Buffers.standing_bytes + Buffers.step_bytes
    )


class Autograd(Device, only="training autograd"):
    activations_bytes = redefine(
        most(
            Activations.to_head_bytes + Activations.logits_bytes,
            Activations.in_flight_bytes
            + most(Activations.ffn_working_bytes, Activations.mixer_working_bytes)
            + Activations.held_inputs_bytes,
        )
    )
    transient_bytes = redefine(worst(TrainingMoments))
    peak_moment = redefine(worst_name(TrainingMoments))
    peak_growing_bytes = redefine(worst_growing(TrainingMoments))
    peak_activations_bytes = redefine(worst_activations(TrainingMoments))

    option_share = formula(
        when(Row.allocator.str.contains("expandable"), Constant.expandable_cache_share, 1.0)
        * when(Row.allocator.str.contains("roundup"), Constant.roundup_cache_share, 1.0),
        "What the allocator's options leave of its cache.",
    )
    split_cache_bytes = formula(
        (
            (Constant.cache_share + when(Buffers.shards_gradients, Constant.sharded_cache_share)) * activations_bytes
            + (Constant.logit_cache_share * Activations.logits_bytes + Constant.step_cache_share * Buffers.step_bytes)
            + when(Buffers.shards_gradients, Buffers.gathered_bytes + Gradients.reducing_bytes)
            + when(State.shard_ranks > 1, Trained.local_trained_parameters * Constant.cached_gradient_bytes)
        )
        * option_share,
        "The allocator's idle blocks. Those that another stream has touched come back late, so sharding leaves more.",
    )
    held_gathers_bytes = formula(
        Activations.rank_tokens * Token.gathered_input_bytes * Rank.stage_layers,
        "Sequence parallelism gathers two inputs a layer, which its collectives may hold while the host runs ahead.",
    )
    cached_bytes = redefine(split_cache_bytes + Constant.gather_cache_share * held_gathers_bytes * option_share)
    stranded_bytes = redefine(Constant.stranded_share * split_cache_bytes)
    masked_layers = formula(
        when(Row.attention == "flash", Shape.attention_layers)
        * when(
            Row.objective != "sft",
            1.0,
            when(
                (Shape.sliding_kv_elements > 0) & (Row.sequence_length >= Shape.window),
                Shape.sliding_kv_elements / (Shape.kv_elements + Shape.sliding_kv_elements),
            ),
        ),
        "Sliding layers whose window the sequence fills; or all, since DPO and GRPO pad their batches.",
        "layers",
    )
    window_mask_bytes = formula(
        Constant.window_mask_share
        * Activations.rank_tokens
        * (
            when(Activations.recomputes_all, least(masked_layers, 1.0), masked_layers)
            * Format.compute_bytes
            * (Row.sequence_length + 2 * Shape.heads * Shape.head_width)
            + when(masked_layers > 0, Row.sequence_length)
        ),
        "What SDPA alone keeps: a mask, and in those layers a copy of it, and keys and values for every head.",
    )
    transposed_bytes = formula(
        when(Recipe.stores_fp8 & ~Recipe.is_tuned, Rank.local_block_parameters * State.weights_kept_share),
        "Transposes of frozen fp8 weights, which Transformer Engine may keep (its module/base.py).",
    )
    spared_bytes = redefine(
        when(
            Recipe.is_tuned,
            Constant.tuned_saving_share * (Memory.peak_activations_bytes + Memory.peak_growing_bytes),
        ),
        "Vendors' recipes recompute or offload some activations and narrow the gradients, which no column says.",
    )
    # State is known nearly to the byte, and activations are not. The other terms have sunk some runs and spared their
    # twins, so they widen the band and leave the estimate alone.
    step_doubt_bytes = formula(
        Constant.activation_band * (activations_bytes + Activations.logits_bytes)
        + Constant.gradient_band * Figure.gradients_bytes
        + window_mask_bytes
        + transposed_bytes
        + when(Row.loss == "fused", Framework.doubted_logit_bytes) * Activations.logit_elements
        + Framework.layer_rotary_bytes * Rank.stage_layers * Row.sequence_length * Shape.head_width
        + when(State.stage == 2, Buffers.bucket_bytes * (1 + Buffers.casts))  # DeepSpeed's copies of it, as traced
        + when(Row.tp > Gpu.link_domain, Constant.stranded_share * held_gathers_bytes)
        + when(
            Framework.balances_stages & (Row.pp > 1),
            (Memory.resident_bytes + Figure.gradients_bytes + Activations.in_flight_bytes) / Rank.stage_layers,
        ),
        "What a step may take beyond the estimate, apart from a share of it.",
    )
    # Today's releases have these moments, and those of most published runs did not.
    passing_doubt_bytes = formula(
        most(Buffers.resuming_bytes, Buffers.offloading_bytes)
        - Memory.transient_bytes
        - Device.band_above * Device.worker_bytes,
        "What makes the band's top cover loading a checkpoint, or handing state to the host.",
    )
    doubt_bytes = redefine(most(step_doubt_bytes, passing_doubt_bytes))
