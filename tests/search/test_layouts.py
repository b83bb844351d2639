"""Which layouts and counts are tried, against lists written out by hand."""

import itertools

import polars as pl
import pytest
from conftest import planned

from gauge_batch.search.layouts import can_be_bought, count_ladder, is_useful_stage, layouts
from gauge_batch.store.written_plan import load
from gauge_batch.workload.workload import Workload


def tried(**row):
    """With no framework named, those of the parallel one."""
    work = Workload(load(pl.DataFrame([row])), searched=True)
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


def test_context_parallelism_goes_past_eight_only_for_long_sequences():
    row = {"model": "llama-3.1-8b", "optimizer": "adamw", "framework": "megatron"}
    assert values(tried(**row, sequence_length=32768), "cp") == [1, 2, 4, 8]
    assert values(tried(**row, sequence_length=65536), "cp") == [1, 2, 4, 8, 16]
    assert values(tried(**row, sequence_length=1004), "cp") == [1, 2]  # each GPU takes two equal pieces


def test_experts_are_spread_as_wide_as_tensors_in_training_and_over_attention_groups_in_serving():
    training = tried(model="mixtral-8x7b", optimizer="adamw", framework="megatron", tp=2)
    assert values(training, "ep") == [1, 2, 4, 8]
    assert values(tried(model="mixtral-8x7b", tp=4), "ep") == [1, 4, 8]
    assert values(tried(model="mixtral-8x7b", tp=4, attention_dp=1), "ep") == [1, 4]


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


def test_every_pipeline_size():
    found = tried(model="llama-3.1-405b", requests_per_s=5, tp=1)
    assert values(found, "pp") == [1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 64]


def test_past_eight_nodes_there_are_four_counts_for_each_doubling():
    counts = count_ladder(pl.DataFrame({"ranks": [1.0], "pinned_ranks": [1.0], "gpus_per_node": [1.0]}))["gpus"]
    assert counts.to_list() == [*range(1, 8), *(2**k * n // 4 for k in range(3, 13) for n in (4, 5, 6, 7))]
    assert counts.len() == 47


@pytest.mark.parametrize(
    "pinned", [{}, {"gpus": 48}, {"gpus": 32, "cp": 2}, {"gpus": 64, "pp": 2, "tp": 4}, {"pp": 64}]
)
def test_the_layouts_of_training_are_all_that_the_rules_allow(pinned):
    """Qwen3-235B has 64 heads, 4 for keys, 94 layers and 128 experts."""
    gpus, expected = pinned.get("gpus"), set()
    stages = [n for n in range(1, gpus + 1) if gpus % n == 0] if gpus else [1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 64]
    sizes = {"tp": [1, 2, 4, 8, 16], "pp": stages, "cp": [2**k for k in range(9)], "ep": [2**k for k in range(8)]}
    for tp, pp, cp, ep in itertools.product(
        *([pinned[name]] if name in pinned else all_ for name, all_ in sizes.items())
    ):
        has_room = gpus % (tp * pp * cp) == 0 and gpus // pp % ep == 0 if gpus else tp * pp * cp <= 8192
        if has_room and (ep == 1 or ep >= tp):
            expected.add((tp, pp, cp, ep))
    found = tried(model="qwen3-235b-a22b", optimizer="adamw", framework="megatron", sequence_length=2**21, **pinned)
    assert set(found.select(*sizes).rows()) == expected


def test_unasked_the_parallel_framework_spreads_many_experts_8_or_64_ways():
    assert values(tried(model="qwen3-235b-a22b", optimizer="adamw"), "ep") == [1, 8, 64]


@pytest.mark.parametrize(("gpus", "pinned_ranks", "is_sold"), [
    (4, 1, True), (6, 1, False), (6, 2, False), (6, 3, True), (6, 6, True), (9, 3, False), (12, 12, True),
    (12, 1, False), (24, 1, True), (7, 3, False),
])  # fmt: skip
def test_what_can_be_bought_of_a_node_of_eight(gpus, pinned_ranks, is_sold):
    row = pl.DataFrame({"gpus": [gpus], "pinned_ranks": [pinned_ranks], "gpus_per_node": [8]})
    assert row.select(can_be_bought(pl.col("gpus"))).item() == is_sold


@pytest.mark.parametrize(("facts", "stages"), [
    ({}, [1, 2, 3]), ({"has_zero_1": False}, [0, 1, 2, 3]), ({"gpus": 4}, [0]),
    ({"gpus": 4, "offloads": True}, [0, 1, 2, 3]), ({"gpus": 4, "zero_pinned": True}, [0, 1, 2, 3]),
])  # fmt: skip
def test_a_zero_stage_is_tried_where_it_has_something_to_shard(facts, stages):
    row = {"gpus": 8, "tp": 4, "pp": 1, "has_zero_1": True, "offloads": False, "zero_pinned": False} | facts
    rows = pl.DataFrame([row | {"zero": stage} for stage in range(4)])
    assert rows.filter(is_useful_stage(every_stage=False))["zero"].to_list() == stages


def test_tensor_parallelism_stays_on_the_fast_link_unless_pinned():
    row = {"model": "llama-3.1-405b", "gpu": "h100"}
    assert planned([row], top=0).options["tp"].max() == 8 and planned([row | {"tp": 16}]).options["tp"][0] == 16
