"""The time of a training step: arithmetic, memory traffic, collectives, the bubble and the optimizer."""

import polars as pl

from gauge_batch.estimator.graph import Formulas, c, least, most, when
from gauge_batch.estimator.links import bound_by, bus_bytes_per_s, latency_s, overlapped, ring_share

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
        "pcie": c.link == "pcie",
        "plain_flops_per_s": sixteen * 1e12,
        "attention_flops_per_s": c.plain_flops_per_s * c.matmul_ceiling * c.attention_share,
        "bytes_per_s": c.bandwidth_gbs * 1e9 * c.bandwidth_share,
        "active_expert_parameters": c.expert_parameters * c.routed_share,
    }


def micro_batch() -> Formulas:
    """One micro-batch on the fullest stage, forward and backward."""
    redo = when(c.checkpointing == "full", 1.0, when((c.checkpointing == "selective") & c.per_op_selective, 0.5))
    redo_attention = when((c.checkpointing == "full") | ((c.checkpointing == "selective") & (c.attention != "flash")), 1.0)
    blocks = c.dense_parameters + c.active_expert_parameters / c.expert_efficiency
    # Kernels that store the scores also compute the masked half.
    attention = 2 * attended_elements(c.sequence_length) * when(c.attention == "flash", 3.5 + redo_attention, 2 * (3 + redo_attention))
    scores = c.score_saved_bytes * c.heads * c.sequence_length * c.attention_layers * (3 + redo_attention)
    widths = (c.hidden * (3 * c.layers + c.experts_per_token * c.expert_layers) + c.summed_mlp_width) * c.compute_bytes
    adapted = when(c.adapters, c.trainable_parameters / c.lora_rank * c.compute_bytes * c.adapter_passes)
    logits = c.vocab * when(c.loss == "fused", FUSED_LOSS_TRAFFIC_BYTES, STANDARD_LOSS_TRAFFIC_BYTES)
    # Each pass reads the weights; quantised ones are expanded first, and a gradient is added to the last one.
    weight_bytes = (c.compute_bytes + when(c.quantised, 2.5)) * (2 + c.redo) + 3 * c.gradient_element_bytes * c.trained_share
    matmul = c.plain_flops_per_s * c.matmul_ceiling * c.matmul_share / (1 + c.narrow_matmul_width * c.tp.sqrt() / c.hidden)
    fp8 = when(c.is_fp8, 1 + (c.fp8_tflops * 1e12 / c.plain_flops_per_s - 1) * c.fp8_gain, 1.0)
    return {
        "redo": redo,
        # A pipeline gives the head's stage fewer layers, down to one.
        "head_share": most(1 / c.pp, 1 - (c.stage_layers - 1) * c.block_parameters / c.layers / c.head_parameters),
        "stage_tokens": c.rank_tokens * c.stage_share,
        "block_flops": c.stage_tokens * (2 * blocks * (2 + c.trained_share + c.redo) + when(c.adapters, 8 * c.trainable_parameters)),
        "head_flops": c.rank_tokens * 2 * c.head_parameters * (2 + c.trained_share) * c.head_share,
        "attention_flops": c.stage_tokens * attention,
        "traffic_bytes": c.stage_tokens * ((widths * c.elementwise_passes + adapted) * (3 + c.redo) + scores * c.score_passes)
        + c.rank_tokens * logits * c.head_share
        + c.local_block_parameters * weight_bytes,
        "arithmetic_s": (c.block_flops / fp8 + c.head_flops) / matmul
        + c.attention_flops / (c.attention_flops_per_s * c.attention_kernel_share),
        "traffic_s": c.traffic_bytes / c.bytes_per_s,
        "launch_s": c.launch_ms_per_layer / 1e3 * (c.blocks + c.expert_launch_factor * c.expert_layers) * c.stage_share * (3 + c.redo) / 3 * when(c.tp > 1, c.tp_launch_factor, 1.0),
        "compute_s": overlapped(c.arithmetic_s + c.traffic_s, c.launch_s),
    }


def model_parallel() -> Formulas:
    """Collectives within one micro-batch."""
    hidden = c.batch_size * c.sequence_length / c.cp * c.hidden * c.compute_bytes
    passes, layers = 2 + c.redo, c.blocks * c.stage_share
    all_reduce = 2 * ring_share(c.tp) * hidden / bus_bytes_per_s(c.tp, 1.0, c.network_share) + 2 * latency_s(c.tp, 1.0)
    # The ring passes K and V forward, and those with their gradients backward, behind attention's arithmetic.
    kv = c.batch_size * c.sequence_length * (c.kv_elements + c.sliding_kv_elements) * c.compute_bytes / c.kv_shards
    ring = (3 + c.redo) * kv * c.stage_share * ring_share(c.cp) / bus_bytes_per_s(c.cp, c.tp, c.network_share)
    routed = hidden / c.tp * c.experts_per_token * ring_share(c.ep)
    # All-to-all traffic cannot pool a node's ports as a ring can.
    all_to_all = routed / bus_bytes_per_s(c.ep, 1.0, c.network_share / c.link_domain) + latency_s(c.ep, 1.0)
    stage_link = bus_bytes_per_s(pl.lit(2.0), c.gpus / 2, c.network_share)
    return {
        "tp_s": 2 * passes * layers * all_reduce * c.tp_exposed_share,
        "cp_s": ring + passes * layers * latency_s(c.cp, c.tp) * c.cp.sqrt(),
        "ep_s": 2 * passes * c.expert_layers * c.stage_share * all_to_all * c.ep_exposed_share,
        "hop_bytes": when(c.pp > 1, 2 * hidden / c.tp),
        "pp_s": c.hop_bytes / stage_link + when(c.pp > 1, c.stage_hop_ms / 1e3),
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
    nodes = most(c.gpus / c.link_domain, 1.0)
    bus = bus_bytes_per_s(c.shard_ranks, c.tp, c.network_share * nodes ** -c.congestion)
    touched = c.gradient_element_bytes + 2 * (c.trained_bytes + c.state_per_parameter_bytes)
    host_link = c.host_link_gbs * 1e9
    return {
        "moved_bytes": moved,
        "collectives": c.stage_layers * when(c.stage < 2, 2.0, 3 * passes),
        "window_s": c.compute_s * when(c.stage < 2, 2 / 3, c.grad_accum),
        "dp_s": ring_share(c.shard_ranks) * c.moved_bytes / bus + c.collectives * latency_s(c.shard_ranks, c.tp),
        "streamed_s": when(c.offloads_weights, 2 * c.grad_accum * weights * c.shard_share / host_link),
        "exposed_s": c.dp_s + c.streamed_s - c.overlap_share * least(c.dp_s + c.streamed_s, c.window_s),
        "touched_bytes": touched * (1 + 2 * c.step_copies),
        "optimizer_s": c.stepped_parameters
        * when(c.offloads_optimizer, 1 / HOST_OPTIMIZER_PARAMETERS_PER_S + 4 / host_link, c.touched_bytes / c.bytes_per_s),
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
