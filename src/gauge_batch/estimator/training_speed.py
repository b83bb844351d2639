"""The time of a training step: arithmetic, memory traffic, collectives, the bubble and the optimizer."""

import math

import polars as pl

from gauge_batch.estimator.graph import Formulas, c, least, most, when
from gauge_batch.estimator.links import MESH_PEERS, bound_by, group, overlapped

HOST_OPTIMIZER_PARAMETERS_PER_S = 1.5e9  # one process's share of the host; assumed, not measured
STANDARD_LOSS_TRAFFIC_BYTES = 40  # each logit is widened, normalised and differentiated in separate passes
FUSED_LOSS_TRAFFIC_BYTES = 10


def attended_elements(length: pl.Expr) -> pl.Expr:
    """Multiply-adds of causal attention for the average token of a sequence."""
    window = least(length, c.window)
    return c.full_attention_width * length / 2 + c.sliding_attention_width * window * (1 - window / length / 2)


def rates() -> Formulas:
    sixteen = when(c.compute_bytes == 4, c.fp32_tflops, pl.coalesce(c.bf16_tflops, c.fp16_tflops))
    return {
        "plain_flops_per_s": sixteen * 1e12,
        "matmul_flops_per_s": c.plain_flops_per_s * c.matmul_ceiling * c.matmul_share,
        "attention_flops_per_s": c.plain_flops_per_s * c.matmul_ceiling * c.attention_share,
        "bytes_per_s": c.bandwidth_gbs * 1e9 * c.bandwidth_share,
        "active_expert_parameters": c.expert_parameters * c.routed_share,
    }


def micro_batch() -> Formulas:
    """One micro-batch on the fullest stage, forward and backward."""
    redo = when(c.checkpointing == "full", 1.0, when((c.checkpointing == "selective") & c.per_op_selective, 0.5))
    redo_attention = when(
        (c.checkpointing == "full") | ((c.checkpointing == "selective") & (c.attention != "flash")), 1.0
    )
    blocks = c.dense_parameters + c.active_expert_parameters / c.expert_efficiency
    # Kernels that store the scores also compute the masked half.
    attention = (
        2
        * attended_elements(c.sequence_length)
        * when(c.attention == "flash", 3.5 + redo_attention, 2 * (3 + redo_attention))
    )
    scores = c.score_saved_bytes * c.heads * c.sequence_length * c.attention_layers * (3 + redo_attention)
    widths = (c.hidden * (3 * c.layers + c.experts_per_token * c.expert_layers) + c.summed_mlp_width) * c.compute_bytes
    adapted = when(c.adapters, c.trainable_parameters / c.lora_rank * c.compute_bytes * c.adapter_passes)
    logits = c.vocab * when(c.loss == "fused", FUSED_LOSS_TRAFFIC_BYTES, STANDARD_LOSS_TRAFFIC_BYTES)
    # Each pass reads the weights; quantised ones are expanded first, and a gradient is added to the last one.
    weight_bytes = (c.compute_bytes + when(c.quantised, 2.5)) * (
        2 + c.redo
    ) + 3 * c.gradient_element_bytes * c.trained_share
    fp8 = when(c.is_fp8, 1 + (c.fp8_tflops * 1e12 / c.plain_flops_per_s - 1) * c.fp8_gain, 1.0)
    return {
        "redo": redo,
        # A pipeline gives the head's stage fewer layers, down to one.
        "head_share": most(1 / c.pp, 1 - (c.stage_layers - 1) * c.block_parameters / c.layers / c.head_parameters),
        "stage_tokens": c.rank_tokens * c.stage_share,
        "block_flops": c.stage_tokens
        * (2 * blocks * (2 + c.trained_share + c.redo) + when(c.adapters, 8 * c.trainable_parameters)),
        "head_flops": c.rank_tokens * 2 * c.head_parameters * (2 + c.trained_share) * c.head_share,
        "attention_flops": c.stage_tokens * attention,
        "traffic_bytes": c.stage_tokens
        * ((widths * c.elementwise_passes + adapted) * (3 + c.redo) + scores * c.score_passes)
        + c.rank_tokens * logits * c.head_share
        + c.local_block_parameters * weight_bytes,
        "fp8_speedup": fp8,
        "narrowness": 1 + c.narrow_matmul_width * c.tp.sqrt() / c.hidden,
        "arithmetic_s": (c.block_flops / c.fp8_speedup + c.head_flops) * c.narrowness / c.matmul_flops_per_s
        + c.attention_flops / (c.attention_flops_per_s * c.attention_kernel_share),
        "traffic_s": c.traffic_bytes / c.bytes_per_s,
        "launch_s": c.launch_ms_per_layer
        / 1e3
        * (c.blocks + c.expert_launch_factor * c.expert_layers)
        * c.stage_share
        * (3 + c.redo)
        / 3
        * when(c.tp > 1, c.tp_launch_factor, 1.0),
        "compute_s": overlapped(c.arithmetic_s + c.traffic_s, c.launch_s),
    }


def model_parallel() -> Formulas:
    """Collectives within one micro-batch."""
    tokens = c.batch_size * c.sequence_length
    passes, layers = 2 + c.redo, c.blocks * c.stage_share
    kv = tokens * (c.kv_elements + c.sliding_kv_elements) * c.compute_bytes / c.kv_shards
    # A hop between stages stays in the node only if the whole job does.
    hop_bytes_per_s = least(
        c.link_bytes_per_s / when(c.mesh, float(MESH_PEERS), 1.0),
        when(c.gpus <= c.link_domain, math.inf, c.port_bytes_per_s * c.network_share),
    )
    return {
        **group("tp", c.tp, 1.0, c.network_share),
        **group("cp", c.cp, c.tp, c.network_share),
        # All-to-all traffic cannot pool a node's ports as a ring can.
        **group("ep", c.ep, 1.0, c.network_share / c.link_domain),
        "hidden_bytes": tokens / c.cp * c.hidden * c.compute_bytes,
        # Two all-reduces a layer in each pass, each a reduce-scatter and an all-gather.
        "tp_gathers": 4 * passes * layers * c.tp_exposed_share,
        "tp_s": c.tp_gathers * (c.hidden_bytes * c.tp_gather_s_per_byte + c.tp_latency_s),
        # The ring passes K and V forward, and those with their gradients backward.
        "cp_bytes": (3 + c.redo) * kv * c.stage_share,
        "cp_hops": passes * layers * c.cp.sqrt(),
        "cp_s": c.cp_bytes * c.cp_gather_s_per_byte + c.cp_hops * c.cp_latency_s,
        "ep_exchanges": 2 * passes * c.expert_layers * c.stage_share * c.ep_exposed_share,
        "ep_bytes": c.hidden_bytes / c.tp * c.experts_per_token,
        "ep_s": c.ep_exchanges * (c.ep_bytes * c.ep_gather_s_per_byte + c.ep_latency_s),
        "hop_bytes": when(c.pp > 1, 2 * c.hidden_bytes / c.tp),
        "hop_s": when(c.pp > 1, c.stage_hop_ms / 1e3),
        "pp_s": c.hop_bytes / hop_bytes_per_s + c.hop_s,
        "group_s": c.tp_s + c.cp_s + c.ep_s,
        "slots": c.grad_accum + c.pp - 1,  # 1F1B fills and drains the pipeline once a step
        # No count of GPUs can make a step of this layout shorter.
        "least_step_s": c.slots * (c.compute_s + c.group_s),
    }


def step() -> Formulas:
    """ZeRO traffic hides behind computation as far as the framework overlaps it; the optimizer does not."""
    gradients = c.local_trained * when(c.gathers_half, c.compute_bytes, c.gradient_element_bytes)
    weights = c.whole_weights_bytes * least(c.compute_bytes / c.stored_bytes, 1.0)
    updated = c.local_trained * c.trained_bytes
    passes = when(c.pp > 1, 1.0, c.grad_accum)  # a pipeline keeps its weights gathered for the whole step
    moved = when(
        c.stage < 2,
        gradients + when(c.stage == 0, gradients, updated),
        passes * (gradients + when(c.stage == 3, 2 * weights, least(weights, updated))),
    )
    touched = c.gradient_element_bytes + 2 * (c.trained_bytes + c.state_per_parameter_bytes)
    host_link = c.host_link_gbs * 1e9
    return {
        "congested_share": c.network_share * (c.gpus / c.link_domain).clip(1) ** -c.congestion,
        **group("dp", c.shard_ranks, c.tp, c.congested_share),
        "moved_bytes": moved,
        "collectives": c.stage_layers * when(c.stage < 2, 2.0, 3 * passes),
        "streamed_bytes": when(c.offloads_weights, 2 * c.grad_accum * weights),
        "dp_s": c.moved_bytes * c.dp_gather_s_per_byte
        + c.collectives * c.dp_latency_s
        + c.streamed_bytes * c.shard_share / host_link,
        "hiding_passes": when(c.stage < 2, 2 / 3, c.grad_accum),  # the last backward pass, or all of them
        "exposed_s": c.dp_s - c.overlap_share * least(c.dp_s, c.compute_s * c.hiding_passes),
        "touched_bytes": touched * (1 + 2 * c.step_copies),
        "optimizer_s": c.stepped_parameters
        * when(
            c.offloads_optimizer,
            1 / HOST_OPTIMIZER_PARAMETERS_PER_S + 4 / host_link,
            c.touched_bytes / c.bytes_per_s,
        ),
        # Every step waits for the slowest GPU.
        "unsharded_step_s": (c.least_step_s + c.slots * c.pp_s + c.exposed_s) * (1 + c.straggling * c.gpus.log(2)),
        "step_time_s": c.unsharded_step_s + c.optimizer_s,
        "tokens_per_step_per_gpu": c.rank_tokens * c.grad_accum / c.pp,
        "estimated_tokens_per_s_per_gpu": c.tokens_per_step_per_gpu / c.step_time_s,
        "step_time_ms": 1e3 * c.tokens_per_step_per_gpu / c.tokens_per_s_per_gpu,
        # Six operations for each active parameter (four if frozen) and causal attention; recomputation earns nothing.
        "mfu": c.tokens_per_s_per_gpu
        * (
            (4 + 2 * c.trained_share) * (c.dense_parameters + c.active_expert_parameters + c.head_parameters)
            + 6 * attended_elements(c.sequence_length)
        )
        / when(c.is_fp8, c.fp8_tflops * 1e12, c.plain_flops_per_s),
        "bound": bound_by(
            compute=c.slots * c.arithmetic_s,
            bandwidth=c.slots * c.traffic_s + c.optimizer_s,
            communication=c.slots * (c.group_s + c.pp_s) + c.exposed_s,
            overhead=c.slots * (c.compute_s - c.arithmetic_s - c.traffic_s),
        ),
    }
