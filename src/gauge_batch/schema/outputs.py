"""The columns that `estimate` and `plan` give to programs."""

from collections.abc import Iterable, Sequence

import polars as pl

MEMORY_FIGURES = {
    "parameters": "Of the whole model. Tied weights count once.",
    "active_parameters": "Those that one token uses.",
    "trainable_parameters": "Those that train; with adapters, the adapters.",
    "weights_bytes": "Weights, adapters included.",
    "gradients_bytes": "Gradients at their full size.",
    "optimizer_bytes": "Optimizer state and master weights.",
    "activations_bytes": "Activations at their own peak, logits and loss included.",
    "kv_cache_bytes": "The batch's KV cache and recurrent state (inference).",
    "peak_allocated_bytes": "Live tensors at the worst moment; not the sum of the parts.",
    "peak_reserved_bytes": "Plus the allocator's cache.",
    "device_used_bytes": "Plus context and communication buffers. For an engine, the least that this batch needs.",
    "needed_bytes": "What the job needs under pressure; the verdict compares it with `limit_bytes`.",
    "needed_low_bytes": "The low end of its error band; above the limit, the verdict is `no`.",
    "needed_high_bytes": "The high end; within the limit, the verdict is `fits`.",
    "limit_bytes": "What the job may use: the capacity, or less under an engine's memory share.",
    "capacity_bytes": "What the device really offers.",
    "host_memory_bytes": "Host memory for each GPU, with offload.",
    "kv_capacity_tokens": "Tokens that one replica's KV pool holds, with sliding layers counted as full.",
}
SPEED_FIGURES = {
    "ttft_ms": "Mean time to first token, with `batch_size` requests in flight.",
    "tpot_ms": "Mean time per output token, likewise.",
    "step_time_ms": "One optimizer step, or one decode step.",
    "mfu": "Model FLOPs utilisation, from 0 to 1 (training).",
    "bound": "What takes most time: `compute`, `bandwidth`, `communication` or per-layer `overhead`.",
    "speed_band": "Half-width of the error band on speed; wider for hardware with few measurements.",
}
FIGURES = {
    "verdict": "`fits`, `tight` (inside the error band), `no` or `unsupported`.",
    **MEMORY_FIGURES,
    "tokens_per_s_per_gpu": "Training: tokens consumed. Inference: tokens generated, prefill time included.",
    **SPEED_FIGURES,
}
SIZING_FIGURES = {
    "replicas": "Replicas that meet the load with its headroom; one where none is stated.",
    "total_gpus": "`replicas` × `gpus`.",
    "nodes": "Nodes that hold them, without spares.",
    "usd_per_hour": "To rent `total_gpus`.",
    "purchase_usd": "To buy `total_gpus`, each with its share of a host. The order is a separate figure.",
    "usd_per_mtok": "Rent per million tokens trained or generated; with a load, at its average.",
    "days": "To finish `train_tokens`.",
    "run_usd": "Rent for the whole run.",
    "user_facts": "Which of this GPU's figures are your own.",
}
LABELS = {
    "id": "As given; a repeated one is numbered.",
    "variant": "The values that tell apart the scenarios of one row.",
    "rank": "1 is best; empty where the option is ruled out or has no price.",
    "reason": "For anything but `fits`, and for any option without a rank: why.",
    "notes": "What was taken or ignored that a reader might not expect.",
}
_SCENARIO = (
    "model", "mode", "framework", "precision", "mixed_precision", "optimizer", "method", "batch_size",
    "sequence_length", "output_length", "grad_accum", "checkpointing",
)  # fmt: skip
_PLACEMENT = ("gpu", "gpus", "tp", "pp", "cp", "ep", "zero")
_FIGURES = tuple(FIGURES)[1:]
ESTIMATE_COLUMNS = ("id", "variant", *_SCENARIO, *_PLACEMENT, "verdict", "reason", *_FIGURES, "notes")
OPTION_COLUMNS = (
    "id", "variant", "rank", *_PLACEMENT, "verdict", "reason", *SIZING_FIGURES, *_SCENARIO, *_FIGURES, "notes",
)  # fmt: skip

ORDER_COLUMNS = (
    "job", "id", "variant", "gpu", "total_gpus", "nodes", "spare_nodes", "order_nodes", "order_gpus", "order_usd",
    "order_kw", "usd_per_hour", "rent_usd_per_year", "owned_usd_per_year", "break_even_utilisation", "payback_months",
)  # fmt: skip

_WHOLE = {
    *MEMORY_FIGURES, *_PLACEMENT[1:], "rank", "replicas", "total_gpus", "nodes", "batch_size", "sequence_length",
    "output_length", "grad_accum", "spare_nodes", "order_nodes", "order_gpus",
}  # fmt: skip
_TEXT = {*LABELS, *_SCENARIO, "job", "gpu", "verdict", "bound", "user_facts"} - _WHOLE
_LARGEST_WHOLE = 9e18  # past it a figure is held there, since 64 bits would wrap


def no_rows(names: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(schema=dict.fromkeys(names, pl.Float64)).select(rounded(names))


def rounded(names: Iterable[str]) -> list[pl.Expr]:
    """Counts and bytes as whole numbers, and the rest without the last digits' noise."""

    def one(name: str) -> pl.Expr:
        if name == "user_facts":
            return pl.col(name).cast(pl.String).replace("", None)
        if name in _TEXT:
            return pl.col(name).cast(pl.String)
        if name in _WHOLE:
            return pl.col(name).cast(pl.Float64).clip(0, _LARGEST_WHOLE).round().cast(pl.Int64)
        return pl.col(name).round(9)

    return [one(name) for name in names]
