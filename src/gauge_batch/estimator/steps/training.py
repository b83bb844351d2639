"""The time of a training step: arithmetic, memory traffic, collectives, the bubble and the optimizer."""

import math

from gauge_batch.estimator.memory.activations import Activations, Token
from gauge_batch.estimator.memory.buffers import Buffers
from gauge_batch.estimator.memory.state import Each, State, Trained
from gauge_batch.estimator.memory.weights import Rank
from gauge_batch.estimator.steps.links import MESH_PEERS, Link, ring
from gauge_batch.estimator.steps.rates import Rate, attended_elements, longest_of, overlapped
from gauge_batch.estimator.steps.throughput import Throughput
from gauge_batch.estimator.support.formats import Native
from gauge_batch.schema.constants import Constant, Yours
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Format, Framework, Gpu, Optimizer, Recipe, Shape, Tensors
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import Quantities, formula, redefine
from gauge_batch.schema.scenario import Row


class Micro(Quantities, only="training"):
    """One micro-batch on the fullest stage, forward and backward."""

    redo_share = formula(
        when(Activations.recomputes_all, 1.0, when(Activations.recomputes_per_op, 0.5)),
        "Share of the forward pass that is run again.",
    )
    redo_attention_share = formula(
        when(Activations.recomputes_all | ((Row.checkpointing == "selective") & (Row.attention != "flash")), 1.0),
        "Share of attention's forward pass that is run again.",
    )
    last_stage_layers = formula(
        when(Framework.balances_stages, 1.0, (Shape.layers / Row.pp).floor()),
        "Beside the head: an even share, unless the framework moves layers off that stage.",
    )
    head_share = formula(
        most(
            1 / Row.pp,
            1
            - (Rank.stage_layers - last_stage_layers)
            * (Rank.dense_parameters + Rank.active_expert_parameters)
            / Shape.layers
            / Shape.head_parameters,
        ),
        "Share of the head's work that holds up the slowest stage. Fewer layers beside it make up for the rest.",
    )
    stage_tokens = formula(Activations.rank_tokens * Rank.stage_share, "This GPU's work, as tokens through all layers.")
    reference_passes = formula(0.0, "Forward passes of a reference model.")
    forward_passes = formula(1 + redo_share + reference_passes, "Through the layers, for one micro-batch.")
    attention_passes = formula(1 + redo_attention_share + reference_passes, "Forward passes through attention.")
    expert_cost_factor = formula(
        (1 + Constant.narrow_expert_width / most(Rank.rank_expert_width, 1.0)) * Tensors.expert_work_factor,
        "How much their narrow matrices, and any that work unchosen, slow the experts.",
    )
    passed_adapter_parameters = formula(
        Figure.trainable_parameters
        * (
            1
            - when(Trained.adapts_experts, Shape.adapter_expert_width / Shape.adapter_all_width)
            * when(Framework.runs_transformers, 1.0, 1 - Shape.routed_share)
        ),
        "In the adapters that one token passes: not those of other experts, nor those that are merged.",
    )
    block_flops = formula(
        stage_tokens
        * (
            2
            * (Rank.dense_parameters + Rank.active_expert_parameters * expert_cost_factor)
            * (forward_passes + 1 + Trained.trained_share)
            + when(Recipe.adapters, 8 * passed_adapter_parameters)
            + 2 * Trained.merged_parameters * Shape.routed_share * expert_cost_factor
        ),
        "The layers' matrix products. Merged experts take a gradient, as if they trained.",
    )
    head_flops = formula(
        Activations.rank_tokens
        * (2 * Shape.head_parameters * (2 + Trained.trained_share + reference_passes))
        * head_share,
        "The head's matrix products.",
    )
    attention_flops = formula(
        stage_tokens
        * (
            2
            * attended_elements(Row.sequence_length)
            * when(Row.attention == "flash", 2.5 + attention_passes, 2 * (2 + attention_passes))
        ),
        "Attention. Kernels that store the scores also compute the masked half.",
    )
    activation_traffic_bytes = formula(
        (
            Shape.hidden * ((1 + 2 * Shape.streams) * Shape.layers + Shape.experts_per_token * Shape.expert_layers)
            + Shape.summed_mlp_width
        )
        * Format.compute_bytes
        * Constant.elementwise_passes
        + when(
            Recipe.adapters,
            passed_adapter_parameters / Row.lora_rank * Format.compute_bytes * Constant.adapter_passes,
        ),
        "Moved for one token in one pass, by element-wise kernels and adapters.",
    )
    score_traffic_bytes = formula(
        Tensors.score_saved_bytes
        * Shape.heads
        * Row.sequence_length
        * Shape.attention_layers
        * (2 + attention_passes)
        * Constant.score_passes,
        "Moved for one token's stored scores.",
    )
    logit_traffic_bytes = formula(
        Shape.vocab
        * when(Row.loss == "fused", Constant.fused_loss_traffic_bytes, Constant.standard_loss_traffic_bytes),
        "Moved for one token's logits.",
    )
    weight_traffic_bytes = formula(
        (Format.compute_bytes + when(Format.quantised, 2.5)) * (1 + forward_passes)
        + 3 * Each.gradient_element_bytes * Trained.trained_share,
        "Moved for one weight: each pass reads it, after expanding it if quantised, and its gradient is added up.",
    )
    traffic_bytes = formula(
        stage_tokens * (activation_traffic_bytes * (2 + forward_passes) + score_traffic_bytes)
        + Activations.rank_tokens * logit_traffic_bytes * head_share
        + Rank.local_block_parameters * weight_traffic_bytes
        + Trained.merged_parameters * Rank.stage_share * Format.compute_bytes * (2 * forward_passes + 3),
        "All that crosses memory outside the arithmetic's shadow.",
    )
    index_flops = formula(
        stage_tokens * Shape.index_attention_width * Row.sequence_length * attention_passes,
        "The indexers of sparse attention, which run forward only.",
    )
    fp8_factor = formula(
        when(Native.is_fp8, 1 + (Gpu.fp8_tflops * 1e12 / Rate.plain_flops_per_s - 1) * Constant.fp8_gain, 1.0),
        "How much fp8 speeds up the layers' products.",
    )
    narrowness_factor = formula(
        1 + Constant.narrow_matmul_width * Row.tp.sqrt() / Shape.hidden, "How much narrow matrices slow the products."
    )
    attention_s = formula(
        (attention_flops + index_flops)
        / Rate.attention_flops_per_s
        / when(Framework.native_attention | Recipe.is_tuned, 1.0, Constant.older_attention_share),
        "Attention, and any indexers.",
    )
    arithmetic_s = formula(
        (block_flops / fp8_factor + head_flops) * narrowness_factor / Rate.matmul_flops_per_s + attention_s,
        "Matrix products and attention.",
    )
    traffic_s = formula(traffic_bytes / Rate.bytes_per_s, "Kernels that are bound by memory bandwidth.")
    launch_s = formula(
        Constant.launch_ms_per_layer
        / 1e3
        * (Shape.blocks + Constant.expert_launch_factor * Shape.expert_layers)
        * Rank.stage_share
        * (2 + forward_passes)
        / 3,
        "The host's time to launch the kernels.",
    )
    compute_s = formula(overlapped(arithmetic_s + traffic_s, launch_s), "One micro-batch, collectives aside.")


class ComparedMicro(Micro, only="training reference"):
    reference_passes = redefine(1.0)


TENSOR = ring("tp", Row.tp, 1.0)
CONTEXT = ring("cp", Row.cp, Row.tp)
# All-to-all traffic cannot pool a node's ports as a ring can.
EXPERT = ring("ep", Row.ep, 1.0, 1 / Gpu.link_domain)


class Split(Quantities, only="training"):
    """Collectives within one micro-batch."""

    layer_passes = formula(
        (1 + Micro.forward_passes) * (Shape.blocks * Rank.stage_share),
        "Through a layer, forward or back, on this stage.",
    )
    hidden_bytes = formula(
        Activations.micro_tokens / Row.cp * Shape.hidden * Format.compute_bytes,
        "A micro-batch's hidden states, on one context-parallel rank.",
    )
    tp_gathers = formula(
        4 * layer_passes * Constant.tp_exposed_share,
        "Two all-reduces a layer in each pass, each a reduce-scatter and an all-gather.",
        "collectives",
    )
    tp_s = formula(tp_gathers * (hidden_bytes * TENSOR.gather_s_per_byte + TENSOR.latency_s), "Tensor parallelism.")
    cp_bytes = formula(
        (2 + Micro.forward_passes) * Activations.stage_keys_bytes,
        "The ring passes keys and values forward, and those with their gradients backward.",
    )
    cp_hops = formula(layer_passes * (Row.cp - 1), "Steps round that ring.", "collectives")
    cp_s = formula(
        overlapped(cp_bytes * CONTEXT.gather_s_per_byte, Micro.attention_s)
        - Micro.attention_s
        + cp_hops * (Constant.ring_step_us / 1e6),
        "Context parallelism. Each block of keys travels while the one before is attended.",
    )
    ep_exchanges = formula(
        2 * (1 + Micro.forward_passes) * Shape.expert_layers * Rank.stage_share * Constant.ep_exposed_share,
        "Tokens go to their experts and back, in each pass.",
        "collectives",
    )
    ep_bytes = formula(hidden_bytes / Row.tp * Shape.experts_per_token, "One GPU's tokens, once for each expert.")
    ep_s = formula(ep_exchanges * (ep_bytes * EXPERT.gather_s_per_byte + EXPERT.latency_s), "Expert parallelism.")
    group_s = formula(tp_s + cp_s + ep_s, "The collectives that hold up a micro-batch.")
    hop_bytes = formula(when(Row.pp > 1, 2 * hidden_bytes / Row.tp), "Handed to the next stage, and back.")
    hop_s = formula(when(Row.pp > 1, Constant.stage_hop_ms / 1e3), "The fixed time of that.")
    hop_bytes_per_s = formula(
        least(
            Link.link_bytes_per_s / when(Gpu.mesh, float(MESH_PEERS), 1.0),
            when(Row.gpus <= Gpu.link_domain, math.inf, Link.port_bytes_per_s),
        ),
        "Between stages. A hop stays in the node only if the whole job does.",
    )
    pp_s = formula(
        Row.virtual_stages * (hop_bytes / hop_bytes_per_s + hop_s) * Constant.hop_exposed_share,
        "Pipeline parallelism: a hop for each chunk.",
    )
    bubble_slots = formula(
        (Row.pp - 1) / Row.virtual_stages, "Lost while the pipeline fills and drains, once a step.", "micro-batches"
    )
    slots = formula(State.micro_batches + bubble_slots, "The length of a step.", "micro-batches")
    least_micro_s = formula(Micro.compute_s + group_s, "No count of GPUs makes this layout's micro-batch shorter.")
    congested_share = formula(
        (Row.gpus / Gpu.link_domain).clip(1) ** -Constant.congestion,
        "Share of the ports' rate that is left with this many nodes at work.",
    )


DATA = ring("dp", State.shard_ranks, Row.tp, Split.congested_share)
# An expert has fewer copies, which are further apart.
EXPERT_DATA = ring(
    "expert_dp", (State.shard_ranks * Row.tp / Rank.expert_shards).clip(1), Rank.expert_shards, Split.congested_share
)


class Step(Throughput, only="training"):
    """ZeRO traffic hides behind computation as far as the framework overlaps it; the optimizer does not."""

    sent_gradients_bytes = formula(
        Trained.local_trained_parameters
        * when(
            (Token.gathers_half & ~Framework.reduces_float32) | Recipe.is_tuned,
            Format.compute_bytes,
            Each.gradient_element_bytes,
        ),
        "The gradients as they are reduced.",
    )
    sent_weights_bytes = formula(
        State.whole_weights_bytes * Buffers.gathered_share,
        "The weights as they are gathered.",
    )
    updated_bytes = formula(
        Trained.local_trained_parameters * when(Recipe.stores_fp8 & ~Recipe.adapters, 1.0, Each.trained_bytes),
        "The weights that a step changes.",
    )
    reducing_passes = formula(
        when(State.stays_whole, 1.0, State.micro_batches), "In a step, where gradients are sharded."
    )
    weight_passes = formula(2 + Micro.reference_passes, "For which sharded weights are fetched, in a micro-batch.")
    moved_bytes = formula(
        when(
            State.stage < 2,
            sent_gradients_bytes + when(State.stage == 0, sent_gradients_bytes, updated_bytes),
            reducing_passes
            * (
                sent_gradients_bytes
                + when(State.stage == 3, weight_passes * sent_weights_bytes, least(sent_weights_bytes, updated_bytes))
            ),
        ),
        "Gathered or scattered among the data-parallel GPUs in a step.",
    )
    collectives = formula(
        Rank.stage_layers * when(State.stage < 2, 2.0, 3 * reducing_passes), "That move them.", "collectives"
    )
    streamed_bytes = formula(
        when(State.offloads_weights, weight_passes * State.micro_batches * sent_weights_bytes),
        "Weights fetched from the host in a step.",
    )
    moved_expert_share = formula(
        when(Recipe.adapters & (State.stage < 3), 0.0, Rank.weight_share * Rank.rank_expert_parameters)
        / Rank.local_parameters,
        "Of what is moved, the experts' part.",
    )
    dp_s = formula(
        (moved_bytes * when(Recipe.adapters & (State.stage < 3), 1.0, State.padding_factor))
        * ((1 - moved_expert_share) * DATA.gather_s_per_byte + moved_expert_share * EXPERT_DATA.gather_s_per_byte)
        + collectives * DATA.latency_s
        + streamed_bytes * State.shard_share / (Gpu.host_link_gbs * 1e9),
        "Data-parallel traffic, before any of it hides.",
    )
    hiding_passes = formula(
        when(State.stage < 2, when(Row.pp > 1, least(State.micro_batches, Row.pp), 1.0), State.micro_batches),
        "Micro-batches behind which it can hide: the last round, or with sharded gradients all.",
    )
    exposed_s = formula(
        dp_s - (1 - Constant.dp_exposed_share) * least(dp_s, Micro.compute_s * hiding_passes),
        "The part that does not hide.",
    )
    touched_bytes = formula(
        (Each.gradient_element_bytes + 2 * (Each.trained_bytes + Each.state_per_parameter_bytes))
        * (1 + 2 * Optimizer.step_copies),
        "What the optimizer reads and writes for one parameter.",
    )
    optimizer_s = formula(
        State.stepped_parameters
        * when(
            State.offloads_optimizer,
            1 / Constant.host_optimizer_parameters_per_s + 4 / (Gpu.host_link_gbs * 1e9),
            touched_bytes / Rate.bytes_per_s,
        ),
        "The optimizer's step.",
    )
    accumulating_s = formula(
        when(State.offloads_optimizer & (State.stage >= 2), 2 * (State.micro_batches - 1))
        * (State.stepped_parameters * Each.trained_bytes / (Gpu.host_link_gbs * 1e9)),
        "Gradients that wait on the host come back and go out again with each further micro-batch.",
    )
    passes_s = formula(
        (Split.slots * (Split.least_micro_s + Split.pp_s) + exposed_s) * (1 + Constant.straggling * Row.gpus.log(2)),
        "A step up to the optimizer. It waits for the slowest GPU.",
    )
    rollout_s = formula(0.0, "Generating the step's completions.")
    step_s = formula(passes_s + accumulating_s + optimizer_s + rollout_s, "One optimizer step.")
    step_tokens = formula(Activations.rank_tokens * State.micro_batches / Row.pp, "Consumed in a step, for each GPU.")
    estimated_tokens_per_s_per_gpu = redefine(step_tokens / (step_s * Yours.time_factor))
    step_time_ms = redefine(1e3 * step_tokens / Figure.tokens_per_s_per_gpu)
    model_token_flops = formula(
        (4 + 2 * Trained.trained_share)
        * (Rank.dense_parameters + Rank.active_expert_parameters + Shape.head_parameters)
        + 6 * attended_elements(Row.sequence_length),
        "Six for each active parameter, or four if it is frozen, and causal attention. Recomputation earns nothing.",
    )
    mfu = redefine(
        Figure.tokens_per_s_per_gpu
        * model_token_flops
        / when(Native.is_fp8, Gpu.fp8_tflops * 1e12, Rate.plain_flops_per_s)
    )
    longest_part = redefine(
        longest_of(
            compute=Split.slots * Micro.arithmetic_s,
            bandwidth=Split.slots * Micro.traffic_s + optimizer_s + rollout_s,
            communication=Split.slots * (Split.group_s + Split.pp_s) + exposed_s + accumulating_s,
            overhead=Split.slots * (Micro.compute_s - Micro.arithmetic_s - Micro.traffic_s),
        )
    )
