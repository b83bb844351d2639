"""The changes that might make a scenario pass, from the least harmful to the most."""

from functools import cache
from typing import Any, NamedTuple

import polars as pl

from gauge_batch.schema.expressions import c, say, text, when
from gauge_batch.workload.recipes import PARALLEL_FRAMEWORK

HARMLESS, HARDWARE, ASSUMED, QUALITY, JOB = range(5)
ANY_GPU = "any GPU"  # the last resort for a row that pinned one
EFFECTS = ("", "other hardware", "rests on an assumption", "may alter quality", "alters the job")

FUSED_LOSS, LEAST_BATCH = "loss fused", "batch_size 1, with grad_accum raised to match"
IN_PARALLEL = f"framework {PARALLEL_FRAMEWORK}"
DROP_LIMITS = "drop the time limits"
DRAFT_CELLS: dict[str, Any] = {"draft_tokens": 3, "acceptance_length": 2.0}
A_DRAFT = "speculative decoding, if a draft head of 3 tokens yields 2 a step"


def could_draft() -> pl.Expr:
    return (
        (c.now_bookkeeping == "engine")
        & c.max_tpot_ms.is_not_null()
        & c.now_draft_tokens.is_null()
        & c.draft_tokens.is_null()
    )


def could_spread_experts() -> pl.Expr:
    """The search tries that framework for adapters only where nothing else runs."""
    return c.now_adapters & (c.now_experts > 0) & (c.now_framework == "transformers")


class Change(NamedTuple):
    """`applies` and `label` read the scenario's first option as `now_<column>`; `cells` are the sheet's."""

    label: str | pl.Expr
    effect: int
    applies: pl.Expr
    cells: dict[str, object]


def as_cell(value: object, dtype: pl.DataType) -> pl.Expr:
    return (value if isinstance(value, pl.Expr) else pl.lit(value)).cast(dtype)


def _to(name: str, value: pl.Expr) -> pl.Expr:
    return pl.format(f"{name} {{}}", value.cast(pl.Int64))


@cache
def changes() -> list[Change]:
    training = c.now_mode == "training"
    tunable = training & (c.now_bookkeeping == "autograd")
    engine = c.now_bookkeeping == "engine"
    full = training & ~c.now_adapters
    may_offload = tunable & full & (c.now_offload == "none")
    in_trainer = c.now_framework == "transformers"  # which has no such setting of its own
    wide = ~c.now_quantised
    layout = dict.fromkeys(
        ("tp", "pp", "cp", "ep", "zero", "virtual_stages", "attention_dp", "prefill_gpus", "prefill_tp")
    )
    states_layout = pl.any_horizontal(c(name).is_not_null() for name in layout)
    free_count = say("leave the GPU count{} to the search", text(states_layout, " and the layout", ""))
    held = c.now_largest_batch.fill_null(0)
    batch = when(held.is_between(1, c.now_batch_size - 1), held, (c.now_batch_size / 4).ceil())
    room = c.now_largest_context.fill_null(0)
    length = when(
        room.is_between(c.now_sequence_length / 8, c.now_sequence_length - 1),
        room,
        c.now_sequence_length // 2,
    )
    # A row that is written as prompt and output takes no other sum.
    shorter = _to("sequence_length", length) + say(" (a prompt of {})", length - c.output_length).fill_null("")
    limits = ("max_ttft_ms", "max_tpot_ms", "deadline_days")
    return [
        Change(
            "allocator expandable_segments",
            HARMLESS,
            tunable & ~c.now_allocator.str.contains("expandable"),
            {"allocator": "expandable_segments"},
        ),
        Change("attention flash", HARMLESS, c.now_attention != "flash", {"attention": "flash"}),
        Change(FUSED_LOSS, HARMLESS, tunable & (c.now_loss == "standard"), {"loss": "fused"}),
        Change("checkpointing full", HARMLESS, training & (c.checkpointing != "full"), {"checkpointing": "full"}),
        Change("leave the layout to the search", HARMLESS, states_layout, {**layout}),
        Change(
            "gpu_memory_utilization 0.95",
            HARMLESS,
            engine & (c.now_memory_share < 0.95),
            {"gpu_memory_utilization": 0.95},
        ),
        Change(
            LEAST_BATCH,
            HARMLESS,
            training & (c.batch_size > 1),
            {"batch_size": 1, "grad_accum": when(c.global_batch_size.is_null(), c.now_grad_accum * c.batch_size, None)},
        ),
        Change(
            "let the concurrency be searched",
            HARMLESS,
            c.now_requests_per_s.is_not_null() & c.batch_size.is_not_null(),
            {"batch_size": None},
        ),
        Change("framework deepspeed", HARMLESS, full & in_trainer & (c.now_experts > 0), {"framework": "deepspeed"}),
        Change("offload optimizer", HARMLESS, may_offload & ~in_trainer, {"offload": "optimizer"}),
        Change(
            "offload optimizer, with framework deepspeed",
            HARMLESS,
            may_offload & in_trainer,
            {"offload": "optimizer", "framework": "deepspeed"},
        ),
        Change("offload all", HARMLESS, tunable & (c.now_offload != "all"), {"offload": "all", "zero": None}),
        Change(IN_PARALLEL, HARMLESS, could_spread_experts(), {"framework": PARALLEL_FRAMEWORK}),
        Change(free_count, HARDWARE, c.gpus.is_not_null(), {"gpus": None, **layout}),
        Change(ANY_GPU, HARDWARE, c.gpu.is_not_null() & c.max_gpus.is_null(), {"gpu": None}),
        Change(A_DRAFT, ASSUMED, could_draft(), DRAFT_CELLS),
        Change(
            "precision float16", QUALITY, (c.now_precision == "bfloat16") & c.lacks_bfloat16, {"precision": "float16"}
        ),
        Change(
            "precision bfloat16",
            QUALITY,
            c.now_precision.is_in(["float32", "fp8", "nf4"]) & (wide | (c.now_verdict == "unsupported")),
            {"precision": "bfloat16"},
        ),
        Change("kv_precision fp8", QUALITY, engine & (c.now_kv_bytes > 1), {"kv_precision": "fp8"}),
        Change(
            "optimizer adamw_8bit",
            QUALITY,
            full & c.now_optimizer.is_in(["adamw", "adamw_foreach"]),
            {"optimizer": "adamw_8bit"},
        ),
        Change("precision fp8", QUALITY, ~training & wide, {"precision": "fp8"}),
        Change(
            "precision int4",
            QUALITY,
            ~training & (wide | c.now_precision.is_in(["fp8", "int8"])),
            {"precision": "int4"},
        ),
        Change("method lora", QUALITY, full, {"method": "lora", "trainable_params": None}),
        Change(
            "method qlora", QUALITY, training & wide, {"method": "qlora", "precision": "nf4", "trainable_params": None}
        ),
        Change(
            _to("batch_size", batch),
            JOB,
            ~training & (c.batch_size > 1) & c.now_requests_per_s.is_null(),
            {"batch_size": batch},
        ),
        Change(shorter, JOB, length > c.now_output_length.fill_null(1), {"sequence_length": length}),
        Change(DROP_LIMITS, JOB, pl.any_horizontal(c(limits).is_not_null()), dict.fromkeys(limits)),
    ]


def read_of_the_pick() -> set[str]:
    """The columns that the changes read as `now_<column>`."""
    parts = [part for change in changes() for part in (change.label, change.applies, *change.cells.values())]
    read = {name for part in parts if isinstance(part, pl.Expr) for name in part.meta.root_names()}
    return {name.removeprefix("now_") for name in read if name.startswith("now_")}
