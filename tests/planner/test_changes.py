"""Which changes are tried for which rows, and what each sets."""

from functools import cache

import polars as pl
import pytest
from conftest import planned

from gauge_batch.planner.advice.changes import EFFECTS, JOB, changes, read_of_the_pick
from gauge_batch.schema.expressions import c

SERVE = {"model": "llama-3.2-1b", "gpu": "h100"}
TRAIN = SERVE | {"optimizer": "adamw", "gpus": 1}
ALWAYS = {"any GPU", "sequence_length 1024"}
SERVING = {"gpu_memory_utilization 0.95", "kv_precision fp8", "precision fp8", "precision int4"}
TUNING = {"allocator expandable_segments", "loss fused", "offload all", "leave the GPU count to the search"}
FULL = {"offload optimizer, with framework deepspeed", "optimizer adamw_8bit", "method lora", "method qlora"}
ROWS = [
    (SERVE, SERVING),
    (SERVE | {"precision": "fp8", "kv_precision": "fp8", "gpu_memory_utilization": 0.95}, {"precision int4"}),
    (SERVE | {"precision": "int4", "framework": "transformers", "attention": "eager"}, {"attention flash"}),
    (
        SERVE | {"precision": "float32", "framework": "transformers"},
        {"precision bfloat16", "precision fp8", "precision int4"},
    ),
    (SERVE | {"gpu": "v100", "precision": "bfloat16"}, SERVING | {"precision float16"}),
    (
        SERVE | {"batch_size": 8, "tp": 1, "max_ttft_ms": 900},
        SERVING | {"batch_size 2", "leave the layout to the search", "drop the time limits"},
    ),
    (SERVE | {"batch_size": 2, "requests_per_s": 1}, SERVING | {"let the concurrency be searched"}),
    (SERVE | {"requests_per_s": 1}, SERVING),
    (TRAIN, TUNING | FULL),
    (
        TRAIN | {"batch_size": 2, "checkpointing": "none"},
        TUNING | FULL | {"checkpointing full", "batch_size 1, with grad_accum raised to match"},
    ),
    (TRAIN | {"batch_size": 1, "checkpointing": "full", "method": "lora"}, TUNING | {"method qlora"}),
    (
        TRAIN | {"method": "qlora", "loss": "fused", "allocator": "expandable_segments"},
        {"offload all", "leave the GPU count to the search"},
    ),
    (TRAIN | {"optimizer": "sgd", "offload": "all"}, TUNING - {"offload all"} | {"method lora", "method qlora"}),
]


@cache
def tried():
    found = planned([row for row, _ in ROWS])
    now = found.picks.select(c(sorted(read_of_the_pick())).name.prefix("now_"))
    rows = found.market.work.given.hstack(now).with_columns(max_gpus=None, lacks_bfloat16=c.gpu.str.starts_with("v100"))
    labels = (pl.when(x.applies).then(pl.lit(x.label) if isinstance(x.label, str) else x.label) for x in changes())
    return rows.select(pl.concat_list(labels).list.drop_nulls()).to_series().to_list()


@pytest.mark.parametrize("number", range(len(ROWS)))
def test_a_change_is_tried_only_where_it_could_help(number):
    assert set(tried()[number]) == ROWS[number][1] | ALWAYS


def test_a_change_sets_what_its_label_says():
    for change in changes():
        name, _, value = str(change.label).partition(" ")
        if name in change.cells and " " not in value:
            assert str(change.cells[name]) == value
        if name in ("precision", "kv_precision", "method", "optimizer"):
            assert EFFECTS[change.effect] == "may alter quality"


@pytest.mark.parametrize(("held", "batch", "room", "length"), [
    (1, 1, 1024, 1024), (39, 39, 8191, 8191), (40, 10, 8192, 4096), (None, 10, None, 4096), (0, 10, 1023, 4096),
])  # fmt: skip
def test_a_job_is_cut_to_what_is_held_or_else_by_a_fixed_part(held, batch, room, length):
    now = {"now_largest_batch": held, "now_batch_size": 40, "now_largest_context": room, "now_sequence_length": 8192}
    cells = {name: value for change in changes() if change.effect == JOB for name, value in change.cells.items()}
    assert pl.DataFrame([now]).cast(pl.Float64).select(**cells).select("batch_size", "sequence_length").row(0) == (
        batch,
        length,
    )
