"""Which layouts and counts are tried, against lists written out by hand."""

import polars as pl
import pytest
from conftest import planned

from gauge_batch.search.layouts import count_ladder, layouts
from gauge_batch.store.written_plan import load
from gauge_batch.workload.workload import Workload


def tried(**row):
    """With no framework named, those of the parallel one."""
    work = Workload(load(pl.DataFrame([row])), parallel=True)
    (kind,) = work.kinds
    return layouts(kind, kind.scenarios.with_columns(recipe=kind.recipes["recipe"].max()), 16)[1]


def values(frame, name):
    return frame[name].unique().sort().to_list()


def test_tensor_parallelism_divides_the_heads():
    assert values(tried(model="llama-3.1-8b"), "tp") == [1, 2, 4, 8, 16]  # 32 heads, 8 for keys
    assert values(tried(model="qwen2.5-7b"), "tp") == [1, 2, 4]  # 28 and 4
    assert values(tried(model="llama-3.1-8b", optimizer="adamw", framework="transformers"), "tp") == [1]


def test_a_pipeline_has_a_layer_for_each_stage_and_a_replica_has_a_limit():
    assert values(tried(model="llama-3.2-1b"), "pp") == [1, 2, 3, 4, 5, 6, 8, 12, 16]  # 16 layers
    assert tried(model="llama-3.1-405b")["gpus"].max() == 256


def test_pinned_gpus_make_one_replica():
    assert tried(model="llama-3.1-8b", gpus=14).select("tp", "pp").rows() == [(1, 14), (2, 7)]
    assert tried(model="llama-3.1-8b", gpus=8, tp=2, pp=1).select("tp", "pp", "gpus").rows() == [(2, 1, 8)]


def test_the_concurrency_is_searched_only_under_a_load():
    assert values(tried(model="llama-3.1-8b"), "batch_size") == [1]
    searched = values(tried(model="llama-3.1-8b", requests_per_s=5), "batch_size")
    assert searched[:5] == [1, 2, 4, 8, 12] and searched[-1] == 512


def test_context_parallelism_goes_past_eight_only_for_long_sequences():
    row = {"model": "llama-3.1-8b", "optimizer": "adamw", "framework": "megatron"}
    assert values(tried(**row, sequence_length=32768), "cp") == [1, 2, 4, 8]
    assert values(tried(**row, sequence_length=65536), "cp") == [1, 2, 4, 8, 16]
    assert values(tried(**row, sequence_length=1004), "cp") == [1, 2]  # each GPU takes two equal pieces


def test_experts_are_spread_wider_than_tensors_in_training_and_as_wide_in_serving():
    training = tried(model="mixtral-8x7b", optimizer="adamw", framework="megatron", tp=2)
    assert values(training, "ep") == [1, 4, 8]
    assert values(tried(model="mixtral-8x7b", tp=4), "ep") == [1, 4]


def test_the_parallel_framework_is_tried_unasked_in_the_usual_ways_alone():
    found = tried(model="mixtral-8x7b", optimizer="adamw", sequence_length=16384)
    assert (values(found, "tp"), values(found, "ep")) == ([1, 2, 4, 8], [1, 8])
    assert (values(found.filter(tp=1), "cp"), values(found.filter(tp=8), "cp")) == ([1, 2], [1, 2, 4, 8])


def test_zero_stages_and_checkpointing():
    row = {"model": "llama-3.1-8b", "optimizer": "adamw", "framework": "deepspeed"}
    assert (values(tried(**row), "zero"), values(tried(**row), "checkpointing")) == ([0, 1, 2, 3], ["none", "full"])
    assert values(tried(**row, offload="all"), "zero") == [3]
    assert values(tried(**row | {"framework": "nanotron"}, pp=2), "zero") == [0, 1]


@pytest.mark.parametrize(("ranks", "pinned", "first"), [
    (1, 1, [1, 2, 4, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160]),
    (3, 1, [24, 48, 72, 96, 120, 144, 168]),
    (3, 3, [3, 6, 24, 48]),
    (16, 1, [16, 32, 48, 64, 80, 96, 112, 128, 160]),
])  # fmt: skip
def test_counts_are_even_parts_of_a_node_then_whole_nodes(ranks, pinned, first):
    counts = count_ladder(
        pl.DataFrame({"ranks": [ranks], "pinned_ranks": [pinned], "gpus_per_node": [8]}).cast(pl.Float64)
    )["gpus"]
    assert counts.head(len(first)).to_list() == first and 7000 < counts.max() <= 8192


def test_each_gpu_keeps_its_three_best_layouts_its_smallest_and_the_miss_below():
    options = planned(
        [
            {
                "model": "llama-3.1-70b",
                "optimizer": "adamw",
                "gpu": "b200",
                "framework": "deepspeed",
                "train_tokens": "1B",
                "deadline_days": 1000,
            }
        ],
        rank_by="speed",
    ).ranking
    fits, misses = options.filter(verdict_code=0), options.filter(~pl.col("passes"))
    assert fits.height == 4 and fits["gpus"][3] == 8 and misses["gpus"].to_list() == [4]


def test_the_search_is_given_no_price():
    work = Workload(load(pl.DataFrame({"model": ["gpt2"]})))
    assert [name for name in work.gpus.columns if "usd" in name] == []
