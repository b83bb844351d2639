"""A stated global batch, the size of a step against its run, interleaving, and a row's own node."""

import itertools

import polars as pl
import pytest
from conftest import planned, quote, run

from gauge_batch.calibration.corrections import calibrated
from gauge_batch.planner.ranking.market import Market
from gauge_batch.search.search import search
from gauge_batch.store.written_plan import load
from gauge_batch.workload.workload import Workload

TUNE = {"model": "llama-3.2-3b", "gpu": "h100", "sequence_length": 1024, "global_batch_size": 96}


def test_estimate_derives_the_accumulation_or_says_why_it_cannot(estimate):
    rows = estimate(
        {"gpus": 4},
        {"gpus": 4, "batch_size": 8},
        {"gpus": 64},
        {"gpus": 4, "grad_accum": 2, "batch_size": 1},
        **TUNE,
        zero=3,
    )
    assert [(row["mode"], row["grad_accum"]) for row in rows[:3]] == [
        ("training", 24),
        ("training", 3),
        ("training", None),
    ]
    assert [row["verdict"] for row in rows] == ["fits", "fits", "unsupported", "unsupported"]
    assert "96 is not batch_size 1 × 4 copies of the model × grad_accum 2" in rows[3]["reason"]
    stated = estimate(**TUNE | {"global_batch_size": None}, zero=3, gpus=4, batch_size=8, grad_accum=3, mode="training")
    assert (stated["global_batch_size"], stated["step_time_ms"]) == (96, rows[1]["step_time_ms"])


def test_a_batch_that_can_never_multiply_out_is_refused_by_cell(sheet):
    result = run("plan", sheet(TUNE | {"batch_size": 5}), "--no-report")
    assert result.exit_code == 1 and "D2" in result.stderr and "multiple of batch_size × grad_accum, 5" in result.stderr


@pytest.mark.parametrize("pinned", [{}, {"batch_size": 3}, {"grad_accum": 4}, {"gpus": 8, "grad_accum": 4}])
def test_every_option_keeps_the_global_batch(plan, pinned):
    options = [row for row in plan("--top", 0, **TUNE | {"gpu": None} | pinned) if row["rank"]]
    assert len(options) > 20 and all(row.items() >= pinned.items() for row in options)
    for row in options:
        assert row["batch_size"] * row["grad_accum"] * row["gpus"] / (row["tp"] * row["pp"] * row["cp"]) == 96


def test_the_micro_batch_is_the_best_of_those_estimated_one_by_one(plan, estimate):
    base = TUNE | {"gpus": 2, "framework": "transformers"}
    axes = {"batch_size": (1, 2, 4, 8, 16), "zero": (0, 2, 3), "checkpointing": ("none", "full")}
    rows = estimate(*(dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())), **base)
    best = max((row for row in rows if row["verdict"] == "fits"), key=lambda row: row["tokens_per_s_per_gpu"])
    assert best["batch_size"] > 1 and plan(**base)[0]["tokens_per_s_per_gpu"] == best["tokens_per_s_per_gpu"]


def test_a_count_that_the_batch_does_not_suit_says_so(plan):
    (row,) = plan(**TUNE, gpus=7, framework="transformers")
    assert row["verdict"] == "unsupported" and "7 copies" in row["reason"]


@pytest.mark.parametrize("rank_by", ["rent", "speed"])
def test_pruning_changes_no_best_option_under_a_global_batch_or_the_users_runs(rank_by):
    rows = pl.DataFrame(
        {
            "model": ["llama-3.1-8b", "qwen2.5-32b", "llama-3.1-8b", "qwen2.5-7b"],
            "framework": ["megatron", "megatron", "deepspeed", "transformers"],
            "objective": [None, None, "dpo", "grpo"],
            "global_batch_size": [48, 256, 1024, 64],
            "train_tokens": [None, 1e11, 1e8, 1e9],
            "deadline_days": [None, 10, None, 5],
        }
    )
    runs = rows.head(1).with_columns(gpu=pl.lit("h100"), gpus=8, zero=1, metric=pl.lit("mfu"), value=0.7)
    inputs = calibrated(load(rows, runs=runs, settings={"only_gpus": "l40s, h100", "rank_by": rank_by}))
    market = Market(Workload(inputs))
    found = (search(market.work, market.searched_gpus(), exhaustive=flag) for flag in (False, True))
    pruned, whole = (
        market.ranked(market.priced(options)).filter("passes").unique(["scenario", "gpu_index"], keep="first")
        for options in found
    )
    both = pruned.join(whole, on=["scenario", "gpu_index"])
    assert both.height == whole.height >= 6 and (both["score"] <= both["score_right"]).all()


def test_no_step_is_larger_than_its_run(plan):
    row = {"model": "llama-3.1-8b", "batch_size": 8, "grad_accum": 4, "sequence_length": 4096, "train_tokens": "100M"}
    ranked = [option for option in plan("--rank-by", "speed", "--top", 0, **row) if option["rank"]]
    assert 50e6 < max(option["global_batch_size"] * 4096 for option in ranked) <= 100e6
    (pinned,) = plan("--top", 1, **row, gpu="h200", gpus=1024, framework="transformers")
    assert pinned["rank"] is None and "one step takes 134217728 tokens, more than the whole" in pinned["reason"]


@pytest.mark.parametrize(("cells", "is_warned"), [
    ({"gpus": 512}, False), ({"gpus": 520}, True), ({"gpus": 520, "global_batch_size": 520 * 16}, False),
    ({"gpus": 8, "train_tokens": 26_214_400}, False), ({"gpus": 8, "train_tokens": 26_000_000}, True),
])  # fmt: skip
def test_a_global_batch_past_16_million_tokens_or_a_hundredth_of_the_run_gets_a_warning(cells, is_warned):
    row = {"model": "llama-3.2-1b", "gpu": "h100", "framework": "hf", "batch_size": 1, "grad_accum": 16}
    found = planned([row | {"train_tokens": 10**12} | cells])
    assert any("state global_batch_size" in caution for caution in found.cautions) == is_warned
    assert ("global batch of" in (found.options["notes"][0] or "")) == is_warned


def test_a_pipeline_is_interleaved_where_it_has_the_micro_batches(plan):
    base = {"model": "llama-3.1-8b", "framework": "megatron", "gpu": "h200", "gpus": 4, "pp": 4, "tuning": "tuned"}
    rows = plan("--top", 1, **base, sequence_length=8192, grad_accum="1, 6, 8")
    assert [row["virtual_stages"] for row in rows] == [1, 1, 8]


def test_a_rows_own_node_sets_its_nodes_its_links_and_its_order(estimate):
    row = {"model": "llama-3.1-8b", "gpu": "Alpha", "gpus": 8, "train_tokens": "1B", "framework": "hf"}
    found = planned([row, row | {"gpus_per_node": 4}], [quote("Alpha", 1, link_gbs=300)], network_share=0.2)
    assert found.order.table().select("nodes", "order_usd", "order_kw").rows() == [(1, 80_000, 8), (2, 100_000, 8)]
    assert found.order.by_gpu.select("gpus_per_node", "node_usd").rows() == [(8, 80_000), (4, 40_000)]
    whole, split = estimate({}, {"gpus_per_node": 4}, model="llama-3.1-70b", gpu="h100", tp=8)
    assert split["tpot_ms"] > 1.2 * whole["tpot_ms"]


def test_estimate_derives_a_blank_micro_batch_from_a_stated_accumulation(estimate):
    (row,) = estimate({"gpus": 4, "grad_accum": 12}, **TUNE, zero=3)
    assert (row["batch_size"], row["grad_accum"], row["verdict"]) == (96 / 4 / 12, 12, "fits")
