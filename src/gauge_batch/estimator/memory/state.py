"""Weights, gradients and optimizer state in training, after sharding and offload."""

from gauge_batch.estimator.memory.peak import Memory
from gauge_batch.estimator.memory.weights import Rank, Weights
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import most, when
from gauge_batch.schema.facts import Format, Framework, Optimizer, Recipe, Shape
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import flag, formula, redefine
from gauge_batch.schema.scenario import Row


class Trained(Figure, only="training"):
    adapter_width = formula(
        when(
            Row.lora_targets == "qv",
            Shape.adapter_qv_width,
            when(Row.lora_targets == "attention", Shape.adapter_attention_width, Shape.adapter_all_width),
        ),
        "Inputs plus outputs of the matrices that get adapters.",
    )
    trainable_parameters = redefine(
        when(
            Recipe.adapters & (Row.trainable_params == 100),
            Row.lora_rank * adapter_width,
            (Shape.parameters * Row.trainable_params / 100).round(),
        )
    )
    trained_share = formula(
        when(Recipe.adapters, 0.0, Row.trainable_params / 100), "Share of the model's own weights that train."
    )
    local_adapter_parameters = formula(
        when(Recipe.adapters, trainable_parameters * Rank.stage_share / Row.tp), "This GPU's part of the adapters."
    )
    adapts_experts = flag(Recipe.adapters & (Row.lora_targets == "all"), "Whether any routed experts get adapters.")
    merged_parameters = formula(
        when(adapts_experts & Framework.runs_transformers, Shape.expert_linear_parameters),
        "Those of the experts, which peft copies whole to add their adapters in (tuners/lora/layer.py).",
    )
    local_trained_parameters = formula(
        local_adapter_parameters + Rank.local_parameters * trained_share, "Those that train on this GPU."
    )


class Each(Weights, only="training"):
    """Bytes for each parameter."""

    pure = flag(Row.mixed_precision == "pure", "Whether all state is in the row's precision.")
    has_master = flag(
        (Row.mixed_precision == "master") & ~Recipe.adapters & (Format.compute_bytes < 4),
        "Whether the optimizer keeps a float32 copy of the weights.",
    )
    half_buffer = flag(
        Framework.gradient_buffer & has_master & Framework.float16_gradient_buffer & (Row.precision == "float16"),
        "Whether gradients accumulate in 16 bits, beside a float32 shard.",
    )
    stored_bytes = redefine(when((Row.mixed_precision == "autocast") & ~Format.quantised, 4.0, Format.compute_bytes))
    trained_bytes = formula(
        when(Recipe.adapters, when(pure, Format.compute_bytes, 4.0), stored_bytes), "One weight that trains."
    )
    gradient_element_bytes = formula(
        when(Framework.gradient_buffer & has_master & ~half_buffer, 4.0, trained_bytes), "One weight's gradient."
    )
    moment_bytes = formula(when(pure, Format.compute_bytes, 4.0), "One element of an optimizer's moment.")
    has_buckets = flag(Framework.reduce_bucket_elements > 0, "Whether gradients are reduced in DeepSpeed's way.")
    is_flat = flag(
        has_buckets & ((stored_bytes < 4) | (Row.zero > 0)),
        "Whether the optimizer steps one long vector, as in DeepSpeed, and so has no rows and columns to factor.",
    )
    master_bytes = formula(when(has_master, 4.0) + when(half_buffer, 4.0), "The optimizer's float32 copies.")
    embedding_share = formula(
        when(Recipe.adapters, 0.0, 1 - Shape.block_parameters / Shape.parameters),
        "Share of the trained parameters that are embeddings.",
    )
    wide_state_share = formula(
        when(Framework.wide_embedding_state, embedding_share), "Share for which an 8-bit optimizer keeps float32 state."
    )
    state_per_parameter_bytes = formula(
        master_bytes
        + moment_bytes * (Optimizer.moments + when(Optimizer.matrices_only, embedding_share))
        + when(
            Optimizer.quantised_state_bytes > 0,
            Optimizer.quantised_state_bytes * (1 - wide_state_share) + 8 * wide_state_share,
        )
        + when(
            Optimizer.factored,
            4
            * when(is_flat, 1.0, when(Recipe.adapters, 1 / Row.lora_rank, Shape.factored_elements / Shape.parameters)),
        ),
        "Optimizer state for one trained parameter, its master copy included.",
    )


class State(Memory, only="training"):
    """ZeRO divides optimizer state from stage 1, gradients from 2 and weights at 3 (Rajbhandari et al.)."""

    offloads_optimizer = flag(Row.offload != "none", "Whether the optimizer runs on the host.")
    offloads_weights = flag(Row.offload == "all", "Whether the weights wait on the host.")
    stage = formula(
        when(offloads_weights, 3.0, most(Row.zero, when(offloads_optimizer, Framework.offload_least_zero))),
        "The ZeRO stage in effect.",
        "stage",
    )
    stays_whole = flag(
        Framework.pipeline_stays_whole & (Row.pp > 1), "Whether shards are gathered and reduced only once in a step."
    )
    micro_batches = formula(
        when(
            Recipe.states_grad_accum,
            Row.grad_accum,
            when(Row.virtual_stages > 1, Row.pp, most(Row.grad_accum, Row.pp - Framework.idle_stages)),
        ),
        "In one optimizer step: `grad_accum`, or for a blank the fewest that the pipeline's schedule takes.",
        "micro-batches",
    )
    most_micro_batches = formula(micro_batches, "That any count of GPUs gives this layout.", "micro-batches")
    global_batch = formula(Row.batch_size * micro_batches * Rank.dp, "In one optimizer step.", "sequences")
    shard_ranks = formula(Rank.dp * Row.cp, "GPUs over which ZeRO shards.")
    shard_factor = formula(
        1 + Rank.weight_share * Rank.rank_expert_parameters / Rank.local_parameters * (Rank.expert_shards / Row.tp - 1),
        "Enlarges a shard, since experts that ep has spread have fewer copies to shard over.",
    )
    keeps_experts_whole = flag(Framework.shards_whole_experts & (stage >= 2), "Whether each shard has whole experts.")
    padding_factor = formula(
        1
        + when(
            keeps_experts_whole,
            ((Shape.experts / shard_ranks).ceil() * shard_ranks / Shape.experts - 1)
            * (Shape.expert_parameters / Shape.block_parameters),
        ),
        "Enlarges what is sharded and gathered, where each GPU has room for as many whole experts as the fullest.",
    )
    shard_share = formula(
        when(shard_ranks > 1, shard_factor * padding_factor / shard_ranks, 1.0), "One GPU's share of what is sharded."
    )
    weights_kept_share = formula(when(stage >= 3, shard_share, 1.0), "One GPU's share of the weights.")
    gradients_kept_share = formula(when(stage >= 2, shard_share, 1.0), "One GPU's share of the gradients.")
    optimizer_kept_share = formula(when(stage >= 1, shard_share, 1.0), "One GPU's share of the optimizer's state.")
    whole_weights_bytes = formula(
        Weights.model_weights_bytes + Trained.local_adapter_parameters * Each.trained_bytes,
        "Weights and adapters, before ZeRO shards them.",
    )
    whole_gradients_bytes = formula(
        Trained.local_trained_parameters * Each.gradient_element_bytes, "Gradients, before ZeRO shards them."
    )
    whole_optimizer_bytes = formula(
        Trained.local_trained_parameters * Each.state_per_parameter_bytes, "Optimizer state, before ZeRO shards it."
    )
    stepped_parameters = formula(
        Trained.local_trained_parameters * optimizer_kept_share, "Those that this GPU's optimizer updates."
    )
    reference_bytes = formula(0.0, "A frozen copy of the model, before ZeRO shards it.")
    weights_bytes = redefine(when(offloads_weights, 0.0, (whole_weights_bytes + reference_bytes) * weights_kept_share))
    gradients_bytes = redefine(
        when(offloads_optimizer & (stage >= 2), 0.0, whole_gradients_bytes * gradients_kept_share)
    )
    optimizer_bytes = redefine(when(offloads_optimizer, 0.0, whole_optimizer_bytes * optimizer_kept_share))
    resident_bytes = redefine(weights_bytes + optimizer_bytes)
    host_memory_bytes = redefine(
        Constant.host_pinning_factor
        * when(
            offloads_optimizer,
            stepped_parameters
            * (Each.state_per_parameter_bytes + 4 + most(Each.trained_bytes - Each.master_bytes, 0.0))
            + when(offloads_weights, (whole_weights_bytes + reference_bytes) * weights_kept_share),
            None,
        ),
        "With offload the step runs on the host, on float32 gradients and a copy of the trained weights.",
    )


class FixedBatch(State, only="training global_batch"):
    most_micro_batches = redefine(Row.global_batch_size / Row.batch_size)
    micro_batches = redefine(most_micro_batches / Rank.dp, "What `global_batch_size` leaves to each copy of the model.")


class Compared(State, only="training reference"):
    reference_bytes = redefine(
        when(Recipe.adapters, 0.0, Weights.model_weights_bytes),
        "The reference model, before ZeRO shards it. With adapters it is the same model with those switched off.",
    )
