"""What one GPU reaches, and the helpers that both kinds of step share."""

import polars as pl

from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Format, Gpu, Shape
from gauge_batch.schema.quantity import Quantities, formula


class Rate(Quantities):
    plain_flops_per_s = formula(
        when(Format.compute_bytes == 4, Gpu.fp32_tflops, pl.coalesce(Gpu.bf16_tflops, Gpu.fp16_tflops)) * 1e12,
        "The data sheet's dense rate in the activations' format; null if it gives none.",
    )
    burst_flops_per_s = formula(plain_flops_per_s * Gpu.matmul_ceiling, "Its best matrix product, while it is cool.")
    power_use = formula(
        (burst_flops_per_s / 1e12 / Constant.tflops_per_watt / Gpu.tdp_w).fill_null(0.0),
        "The power that this rate would take for long, over the card's limit.",
    )
    sustained_flops_per_s = formula(
        burst_flops_per_s / (1 + power_use**4).sqrt().sqrt(), "That rate, once the clock has fallen to the limit."
    )
    matmul_flops_per_s = formula(sustained_flops_per_s * Constant.matmul_share, "What a model's matrix products reach.")
    attention_flops_per_s = formula(
        sustained_flops_per_s * Constant.attention_share, "What the best attention kernel reaches."
    )
    index_flops_per_s = formula(
        attention_flops_per_s * pl.coalesce(Gpu.fp8_tflops * 1e12 / plain_flops_per_s, 1.0),
        "What the indexer of sparse attention reaches. It works in fp8 where the GPU has that.",
    )
    bytes_per_s = formula(
        Gpu.bandwidth_gbs * 1e9 * Constant.bandwidth_share, "The memory bandwidth that kernels reach."
    )


def attended_elements(length: pl.Expr) -> pl.Expr:
    """Multiply-adds of causal attention for the average token of a sequence."""
    window, selected = least(length, Shape.window), least(length, Shape.selected_tokens)
    return (
        Shape.full_attention_width * length / 2
        + Shape.sliding_attention_width * window * (1 - window / length / 2)
        + Shape.selected_attention_width * selected * (1 - selected / length / 2)
    )


def overlapped(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """Two limits that work at once: the longer, and somewhat more where they are close."""
    return (first.pow(2) + second.pow(2)).sqrt()


def longest_of(**seconds: pl.Expr) -> pl.Expr:
    """The name of the largest."""
    longest = most(*seconds.values())
    return pl.coalesce(pl.when(time == longest).then(pl.lit(name)) for name, time in seconds.items())
