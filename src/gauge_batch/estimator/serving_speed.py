"""Prefill and decode, and a closed loop of `batch_size` requests that interrupt each other."""

import polars as pl

from gauge_batch.estimator.graph import Formulas, c, least, most, when
from gauge_batch.estimator.links import bound_by, group, overlapped
from gauge_batch.estimator.training_speed import attended_elements

PIPELINE_HOP_S = 0.5e-3  # handing a step to the next stage's process; assumed, not measured
PIPELINE_BUSY_SHARE = 0.8  # stages seldom have equal work; assumed, not measured


def _weights_bytes(tokens: pl.Expr) -> pl.Expr:
    """Of the blocks. Routing is skewed, so a batch touches fewer experts than uniform draws would."""
    touched = 1 - (1 - c.routed_share) ** (tokens**c.routing_spread)
    return c.rank_dense_bytes + c.rank_expert_bytes * touched


def per_token() -> Formulas:
    native = pl.coalesce(c.native_tflops * 1e12 / c.plain_flops_per_s, 1.0)
    gain = native**c.narrow_gain * when(c.weight_only, c.weight_only_share, 1.0)
    dense = c.dense_parameters / when(c.experts_only & (c.experts > 0), 1.0, c.format_gain)
    experts = c.active_expert_parameters / c.expert_matmul_share / c.format_gain
    mixer_floor = when(c.latent, c.latent_floor, when(c.state_elements > 0, c.recurrent_floor))
    layers = c.blocks * (1 + mixer_floor) + c.expert_layer_floor * c.expert_layers
    return {
        **group("tp", c.tp, 1.0),
        "weight_only": c.quantised & c.native_tflops.is_null(),
        "format_gain": gain,
        "parameter_s": 2 / (c.matmul_flops_per_s * c.engine_matmul_share),
        "model_token_s": (dense + experts) * c.parameter_s,
        "matmul_token_s": c.model_token_s / c.tp,
        # Norms and residuals are not divided by tp.
        "traffic_token_bytes": c.token_passes * c.compute_bytes * (3 * c.hidden * c.blocks + c.summed_mlp_width / c.tp),
        "head_bytes": c.local_head_parameters * c.compute_bytes,
        # Weight-only kernels expand and multiply a whole tile of rows, however few are there.
        "least_rows": when(c.weight_only & ~c.experts_only, c.weight_only_rows, 1.0),
        "unpacking": when(c.weight_only, c.unpacking_factor, 1.0),
        # Two all-reduces a layer, each a reduce-scatter and an all-gather.
        "reduced_token_bytes": 4 * c.blocks * c.hidden * c.compute_bytes * c.all_reduce_factor,
        "link_token_s": c.reduced_token_bytes * c.tp_gather_s_per_byte,
        "link_step_s": 2 * c.blocks * c.tp_latency_s * when(c.pcie | ~c.tp_local, 1.0, c.all_reduce_latency_share),
        "model_floor_s": c.layer_floor_us / 1e6 * c.floor_factor * layers + c.step_floor_ms / 1e3,
        "floor_s": c.model_floor_s + PIPELINE_HOP_S * (c.pp - 1),
    }


def work(static: bool) -> Formulas:
    """What one GPU reads and computes in a decode step at the mean length, and in a prefill."""
    mean = c.prompt_tokens + c.output_length / 2
    windowed = least(mean, c.window)
    cache = (mean * c.kv_elements + windowed * c.sliding_kv_elements) * c.kv_bytes / c.kv_shards
    states = 2 * c.state_elements * c.state_element_bytes / c.tp
    products = 2 * c.decode_attention_factor * (mean * c.full_attention_width + windowed * c.sliding_attention_width)
    scores = 3 * c.score_forward_bytes * c.heads * c.prompt_tokens * c.attention_layers / c.tp
    return {
        "step_batch": c.batch_size / when(c.pipelines_overlap, least(c.batch_size, c.pp), 1.0),
        "decode_weights_bytes": _weights_bytes(c.step_batch),
        "decode_cache_bytes": c.step_batch * (cache + states) * c.cache_passes,
        "decode_attention_flops": c.step_batch * products / c.tp,
        "prefill_tokens": c.prompt_tokens * (c.batch_size if static else 1.0),
        "prefill_weights_bytes": _weights_bytes(c.prefill_tokens),
        "prefill_traffic_bytes": c.prefill_tokens * (c.traffic_token_bytes + scores),
        "prefill_attention_flops": c.prefill_tokens * 2 * attended_elements(c.prompt_tokens) / c.tp,
        "busy_share": when(c.pp > 1, PIPELINE_BUSY_SHARE, 1.0),
    }


def phases(static: bool) -> Formulas:
    """`static` is one batch through `generate`; the host then runs ahead of the GPU, or holds it up."""
    batch = c.step_batch
    attention = overlapped(c.read_cache_s, c.decode_attention_flops / c.attention_flops_per_s)
    requests = batch * (c.request_us / 1e6 + c.traffic_token_bytes / c.bytes_per_s)
    decode = overlapped(c.read_weights_s, c.decode_matmul_s) + attention + c.decode_link_s + requests
    weights = (c.prefill_weights_bytes * c.unpacking + c.head_bytes) / c.bytes_per_s
    prefill = overlapped(weights, c.prefill_compute_s) + c.prefill_link_s
    return {
        "read_weights_s": (c.decode_weights_bytes * c.unpacking + c.head_bytes) / c.bytes_per_s,
        "decode_matmul_s": most(batch, c.least_rows) * c.matmul_token_s
        + batch * c.local_head_parameters * c.parameter_s,
        "read_cache_s": c.decode_cache_bytes / c.bytes_per_s,
        "decode_link_s": batch * c.link_token_s + c.link_step_s,
        "decode_s": (decode**4 + c.floor_s**4) ** 0.25 if static else (decode + c.floor_s) / c.busy_share,
        "prefill_compute_s": c.prefill_tokens * c.matmul_token_s
        + c.prefill_traffic_bytes / c.bytes_per_s
        + c.prefill_attention_flops / c.attention_flops_per_s,
        "prefill_link_s": c.prefill_tokens * c.link_token_s + c.link_step_s,
        "prefill_s": overlapped(prefill, c.floor_s) if static else prefill + c.floor_s,
    }


def closed_loop(static: bool) -> Formulas:
    """In one request's lifetime the replica prefills `batch_size` prompts and decodes its output."""
    steps = c.output_length - 1  # prefill yields the first token
    others, queued = c.other_prefills, c.queued_prefills
    # Under load a new request also waits for the steps already scheduled, and runs without CUDA graphs.
    waiting = when(c.batch_size > 1, c.waiting_steps * c.decode_s + c.admission_ms_per_layer / 1e3 * c.blocks)
    prefills = 1 + others
    return {
        # A prefill that rides along with a decode step shares its floor.
        "shared_prefill_s": c.prefill_s - c.floor_s,
        "other_prefills": pl.lit(0.0) if static else (c.batch_size - 1) / (c.pp * PIPELINE_BUSY_SHARE).clip(1),
        # Prompts that arrive together queue; with short outputs nearly all of them do.
        "queued_prefills": least(others, least(others, c.queue_depth) + others * c.wave_share + others / (1 + steps)),
        "ttft_s": c.prefill_s if static else c.prefill_s + queued * c.shared_prefill_s + waiting,
        "cycle_s": c.ttft_s + (others - queued) * c.shared_prefill_s + steps * c.decode_s,
        "estimated_tokens_per_s_per_gpu": c.batch_size * c.output_length / c.cycle_s / (c.tp * c.pp),
        # A measured throughput stretches the latencies with it.
        "stretch": c.estimated_tokens_per_s_per_gpu / c.tokens_per_s_per_gpu,
        "ttft_ms": 1e3 * c.ttft_s * c.stretch,
        "tpot_ms": 1e3 * when(steps > 0, (c.cycle_s - c.ttft_s) / steps, c.decode_s) * c.stretch,
        "step_time_ms": 1e3 * c.decode_s * c.stretch,
        "bound": bound_by(
            compute=prefills * c.prefill_compute_s
            + when(c.decode_matmul_s > c.read_weights_s, steps * c.decode_matmul_s),
            bandwidth=steps * (c.read_cache_s + when(c.decode_matmul_s > c.read_weights_s, 0.0, c.read_weights_s)),
            communication=prefills * c.prefill_link_s + steps * c.decode_link_s,
            overhead=steps * c.floor_s,
        ),
    }
