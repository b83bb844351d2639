"""Prefill and decode, and a closed loop of `batch_size` requests that interrupt each other."""

import polars as pl

from gauge_batch.estimator.graph import Formulas, c, least, most, when
from gauge_batch.estimator.links import bound_by, bus_bytes_per_s, latency_s, overlapped, ring_share
from gauge_batch.estimator.training_speed import attended_elements

PIPELINE_HOP_S = 0.5e-3  # handing a step to the next stage's process; assumed, not measured
PIPELINE_BUSY_SHARE = 0.8  # stages seldom have equal work; assumed, not measured


def _touched_share(tokens: pl.Expr) -> pl.Expr:
    """Of the experts. Routing is skewed, so a batch touches fewer than uniform draws would."""
    return 1 - (1 - c.routed_share) ** (tokens**c.routing_spread)


def _weights_s(tokens: pl.Expr) -> pl.Expr:
    blocks = (c.rank_dense_bytes + c.rank_expert_bytes * _touched_share(tokens)) * c.unpacking
    return (blocks + c.local_head_parameters * c.compute_bytes) / c.bytes_per_s


def _all_reduce_s(tokens: pl.Expr) -> pl.Expr:
    return 2 * c.blocks * (tokens * c.all_reduce_token_s + c.all_reduce_latency_s)


def per_token() -> Formulas:
    plain = c.plain_flops_per_s * c.matmul_ceiling * c.matmul_share * c.engine_matmul_share
    native = pl.coalesce(c.native_tflops * 1e12 / c.plain_flops_per_s, 1.0)
    native_format = c.native_tflops.is_not_null()
    gain = native**c.narrow_gain * when(c.quantised & ~native_format, c.weight_only_share, 1.0)
    dense = c.dense_parameters / when(c.experts_only & (c.experts > 0), 1.0, gain) / c.tp
    experts = c.active_expert_parameters / c.expert_matmul_share / gain / c.tp
    return {
        "matmul_token_s": 2 * (dense + experts) / plain,
        "head_token_s": 2 * c.local_head_parameters / plain,
        # Norms and residuals are not divided by tp.
        "traffic_token_s": c.token_passes * c.compute_bytes * (3 * c.hidden * c.blocks + c.summed_mlp_width / c.tp) / c.bytes_per_s,
        # Weight-only kernels expand and multiply a whole tile of rows, however few are there.
        "least_rows": when(c.quantised & ~native_format & ~c.experts_only, c.weight_only_rows, 1.0),
        "unpacking": when(c.quantised & ~native_format, c.unpacking_factor, 1.0),
        "all_reduce_token_s": 2 * ring_share(c.tp) * c.hidden * c.compute_bytes / bus_bytes_per_s(c.tp, 1.0) * c.all_reduce_factor,
        "all_reduce_latency_s": latency_s(c.tp, 1.0) * when(c.pcie | (c.tp > c.link_domain), 1.0, c.all_reduce_latency_share),
        "floor_s": c.layer_floor_us / 1e6 * c.floor_factor * (c.blocks + c.expert_layer_floor * c.expert_layers + c.blocks * when(c.latent, c.latent_floor, when(c.state_elements > 0, c.recurrent_floor)))
        + c.step_floor_ms / 1e3
        + PIPELINE_HOP_S * (c.pp - 1),
    }


def phases(static: bool) -> Formulas:
    """`static` is one batch through `generate`; the host then runs ahead of the GPU, or holds it up."""
    batch, prompt = c.step_batch, c.prompt_tokens * (c.batch_size if static else 1.0)
    mean = c.prompt_tokens + c.output_length / 2
    windowed = least(mean, c.window)
    cache = (mean * c.kv_elements + windowed * c.sliding_kv_elements) * c.kv_bytes / c.kv_shards
    states = 2 * c.state_elements * c.state_element_bytes / c.tp
    products = 2 * c.decode_attention_factor * (mean * c.full_attention_width + windowed * c.sliding_attention_width)
    scores = 3 * c.score_forward_bytes * c.heads * c.prompt_tokens * c.attention_layers / c.tp / c.bytes_per_s
    attention = 2 * attended_elements(c.prompt_tokens) / (c.attention_flops_per_s * c.tp) + scores
    decode = overlapped(c.read_weights_s, c.decode_matmul_s) + c.decode_attention_s + c.decode_link_s + batch * c.request_s
    prefill = overlapped(_weights_s(prompt), c.prefill_compute_s) + c.prefill_link_s
    return {
        "step_batch": c.batch_size / when(c.pipelines_overlap, least(c.batch_size, c.pp), 1.0),
        "read_weights_s": _weights_s(batch),
        "decode_matmul_s": most(batch, c.least_rows) * c.matmul_token_s + batch * c.head_token_s,
        "read_cache_s": batch * (cache + states) * c.cache_passes / c.bytes_per_s,
        "decode_attention_s": overlapped(c.read_cache_s, batch * products / (c.attention_flops_per_s * c.tp)),
        "decode_link_s": _all_reduce_s(batch),
        "request_s": c.request_us / 1e6 + c.traffic_token_s,
        "decode_s": (decode**4 + c.floor_s**4) ** 0.25 if static else (decode + c.floor_s) / when(c.pp > 1, PIPELINE_BUSY_SHARE, 1.0),
        "prefill_compute_s": prompt * (c.matmul_token_s + c.traffic_token_s + attention),
        "prefill_link_s": _all_reduce_s(prompt),
        "prefill_s": overlapped(prefill, c.floor_s) if static else prefill + c.floor_s,
    }


def closed_loop(static: bool) -> Formulas:
    """In one request's lifetime the replica prefills `batch_size` prompts and decodes its output."""
    steps = c.output_length - 1  # prefill yields the first token
    if static:
        prefills, ttft, cycle = pl.lit(1.0), c.prefill_s, c.prefill_s + steps * c.decode_s
    else:
        others = (c.batch_size - 1) / when(c.pipelines_overlap, most(c.pp * PIPELINE_BUSY_SHARE, 1.0), 1.0)
        prefills = 1 + others
        # Prompts that arrive together queue; with short outputs nearly all of them do.
        queued = least(others, least(others, c.queue_depth) + others * c.wave_share + others / (1 + steps))
        # Under load a new request also waits for the steps already scheduled, and runs without CUDA graphs.
        waiting = when(c.batch_size > 1, c.waiting_steps * c.decode_s + c.admission_ms_per_layer / 1e3 * c.blocks)
        ttft = c.prefill_s + queued * c.shared_prefill_s + waiting
        cycle = ttft + (others - queued) * c.shared_prefill_s + steps * c.decode_s
    decoding = steps * c.decode_s
    return {
        # A prefill that rides along with a decode step shares its floor.
        "shared_prefill_s": c.prefill_s - c.floor_s,
        "ttft_s": ttft,
        "cycle_s": cycle,
        "estimated_tokens_per_s_per_gpu": c.batch_size * c.output_length / c.cycle_s / (c.tp * c.pp),
        # A measured throughput stretches the latencies with it.
        "stretch": c.estimated_tokens_per_s_per_gpu / c.tokens_per_s_per_gpu,
        "ttft_ms": 1e3 * c.ttft_s * c.stretch,
        "tpot_ms": 1e3 * when(steps > 0, (c.cycle_s - c.ttft_s) / steps, c.decode_s) * c.stretch,
        "step_time_ms": 1e3 * c.decode_s * c.stretch,
        "bound": bound_by(
            compute=prefills * c.prefill_compute_s + when(c.decode_matmul_s > c.read_weights_s, steps * c.decode_matmul_s),
            bandwidth=steps * (c.read_cache_s + when(c.decode_matmul_s > c.read_weights_s, 0.0, c.read_weights_s)),
            communication=prefills * c.prefill_link_s + steps * c.decode_link_s,
            overhead=least(steps * c.floor_s, decoding),
        ),
    }
