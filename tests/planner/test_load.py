"""Serving under a load: percentiles, replicas, splits, the question in reverse, and measurements."""

import math
import re

import polars as pl
import pytest
from conftest import SMALL, planned, rows_of, run

import gauge_batch
from gauge_batch.search.search import search

CHAT = SMALL | {"prompt_length": 1000, "output_length": 200, "requests_per_s": 100}
OPEN = {name: value for name, value in CHAT.items() if name != "gpus"}
LONG = {"model": "qwen2.5-32b", "gpu": "h200", "prompt_length": 12000, "output_length": 200, "max_tpot_ms": 15}


def test_replicas_hold_the_limits_at_the_peak_and_one_less_would_not(plan, estimate):
    limits = {"max_ttft_ms": 200, "max_tpot_ms": 15, "latency_percentile": 99, "batch_size": 128}
    pick = plan("--set", "headroom=0", **CHAT, **limits)[0]
    assert pick["replicas"] == math.ceil(100 / pick["max_requests_per_s"]) > 2
    enough, short = estimate(*({"requests_per_s": 100 / (pick["replicas"] - n)} for n in (0, 1)), **CHAT, **limits)
    assert enough["loaded_ttft_ms"] == pytest.approx(pick["loaded_ttft_ms"])
    assert pick["loaded_ttft_ms"] <= 200 and pick["loaded_tpot_ms"] <= 15
    assert short["loaded_ttft_ms"] > 200 or short["loaded_tpot_ms"] > 15


def test_a_higher_percentile_takes_more_gpus(plan):
    counts = [plan(**CHAT, max_ttft_ms=120, latency_percentile=at)[0]["total_gpus"] for at in ("mean", "p90", 99.9)]
    assert counts[0] < counts[1] < counts[2]


@pytest.mark.parametrize("header", ["p95_ttft_ms", "TTFT p95 (ms)", "P95 TTFT", "max_ttft_ms_p95"])
def test_a_header_gives_its_limit_a_percentile_of_its_own(estimate, header):
    row = CHAT | {"requests_per_s": 8, "max_tpot_ms": 30}
    named, mean, tail = (
        estimate(**row | more)
        for more in ({header: 150}, {"max_ttft_ms": 150}, {"max_ttft_ms": 150, "latency_percentile": 95})
    )
    assert named["loaded_ttft_ms"] == tail["loaded_ttft_ms"] > mean["loaded_ttft_ms"]
    assert named["loaded_tpot_ms"] == mean["loaded_tpot_ms"] < tail["loaded_tpot_ms"]


def test_a_written_plan_keeps_percentiles_and_drafts(sheet):
    path = sheet(CHAT | {"p99_ttft_ms": 300, "draft_model": "llama-3.2-1b", "cached_prompt_share": "40%"}, name="s.csv")
    first = run("plan", path, "--format", "csv")
    assert rows_of(run("plan", "reports/s.xlsx", "--format", "csv", "--no-report")) == rows_of(first) != []


def test_past_saturation_there_is_no_first_token_time(estimate):
    row = estimate(**CHAT)
    assert row["max_requests_per_s"] < 100 and row["loaded_ttft_ms"] is None and "without end" in row["notes"]


def test_a_split_is_offered_only_to_a_job_that_fills_it_and_gains_by_it(plan):
    large, small = (plan(**LONG, requests_per_s=load) for load in (30, 0.2))
    whole = plan(**LONG, requests_per_s=30, prefill_gpus=0)[0]
    assert large[0]["prefill_gpus"] and large[0]["total_gpus"] < (1 - large[0]["speed_band"]) * whole["total_gpus"]
    assert not any(row["prefill_gpus"] for row in small + plan(**OPEN))


SUPPORT = {
    "model": "llama-3.1-70b", "gpu": "h100", "precision": "fp8", "prompt_length": 1500, "output_length": 300,
    "requests_per_s": 40, "max_ttft_ms": 1500, "latency_percentile": 95,
}  # fmt: skip


def test_pools_that_a_looser_limit_loses_are_named_with_a_layout_that_can_be_pinned(plan):
    tighter, looser = (planned([SUPPORT | {"max_tpot_ms": limit_ms}]) for limit_ms in (30, 36))
    assert tighter.picks["prefill_gpus"][0] > 0 and tighter.picks["total_gpus"][0] < looser.picks["total_gpus"][0]
    assert not any("separate pools" in caution for caution in tighter.cautions)
    (said,) = (caution for caution in looser.cautions if "separate pools" in caution)
    layout = dict(re.findall(r"(\w+) (\d+)[,)]", said.partition("(")[2]))
    assert f"only {plan(**SUPPORT, max_tpot_ms=36, **layout)[0]['total_gpus']} × h100" in said


def test_an_easier_case_of_a_job_in_two_pools_costs_no_more():
    made = planned([SUPPORT | {"max_tpot_ms": 30}])
    looser = made.advice.what_ifs.filter(pl.col("change").str.starts_with("looser"))
    assert looser["cost"][0] <= made.picks["cost"][0]


def test_slower_gpus_cost_no_more_under_a_looser_limit():
    fleets = (planned([SUPPORT | {"max_tpot_ms": limit_ms}], terms="1y").fleet for limit_ms in (35, 36, 37))
    costs_usd = [round(trial.usd) for fleet in fleets for trial in fleet.trials if trial.kind == "speed"]
    assert len(costs_usd) == 3 and costs_usd == sorted(costs_usd, reverse=True)


def test_a_buyer_who_is_told_to_benchmark_is_shown_how_on_the_fleets_gpu(sheet):
    path = sheet({name: value for name, value in SUPPORT.items() if name != "gpu"} | {"max_tpot_ms": 50})
    offers = sheet("provider,gpu,gpus,term,price", "A,h200,8,purchase,310000", "B,h100,8,1y,18.4")
    printed = " ".join(run("plan", path, "--offers", offers, "--no-report").stdout.split())
    assert "Benchmark before you sign" in printed and "as the fleet runs it" in printed
    assert re.search(r"On \d × (\S+), start the server", printed)[1] in printed.partition(": $")[0]


def test_attention_groups_are_searched_for_a_latent_model_alone(plan):
    load = {"gpu": "h200", "sequence_length": 8192, "output_length": 2000, "requests_per_s": 50}
    assert plan(model="deepseek-v3", pp=1, **load)[0]["attention_dp"] > 1
    assert {row["attention_dp"] for row in plan(model="llama-3.1-70b", **load)} == {1}


def test_pruning_under_a_load_changes_no_winner():
    rows = [
        OPEN | {"max_tpot_ms": 12, "latency_percentile": 99},
        OPEN | {"model": "qwen3-30b-a3b", "max_ttft_ms": 400},
        LONG | {"requests_per_s": 20},
    ]
    market = planned(rows).market

    def fewest(**how):
        found = search(market.work, market.searched_gpus(), **how).filter("meets_targets", verdict_code=0)
        return found.group_by("scenario").agg(pl.col("total_gpus").min()).sort("scenario").rows()

    assert fewest() == fewest(exhaustive=True) != []


def test_pinned_and_owned_gpus_say_what_they_carry(plan):
    row = SMALL | {"prompt_length": 1000, "output_length": 200, "p99_ttft_ms": 500, "gpus": 8}
    (pinned,) = planned([row]).carried["carried_requests_per_s"]
    owned = planned([row | {"gpus": None, "requests_per_s": 5}], [{"gpu": "h100", "owned": 8}]).carried
    assert owned["carried_requests_per_s"].to_list() == [pinned]
    within, beyond = (
        plan("--set", "headroom=0", **row | {"gpus": None, "requests_per_s": share * pinned})[0]
        for share in (0.98, 1.02)
    )
    assert within["total_gpus"] == 8 < beyond["total_gpus"]


def test_a_measured_throughput_without_its_concurrency_passes_no_latency_limit(sheet):
    measured = CHAT | {"measured_tokens_per_s_per_gpu": 2000}
    result = run("plan", sheet(measured | {"max_tpot_ms": 50}, measured), "--format", "csv", "--no-report")
    (kept,) = rows_of(result)
    assert result.exit_code == 1 and "batch_size" in result.stderr
    assert kept["max_requests_per_s"] == 2000 / 200 and kept["replicas"] == 11 and kept["tpot_ms"] is None


def test_no_fix_drops_a_measured_throughput():
    slow = CHAT | {"measured_tokens_per_s_per_gpu": 200, "batch_size": 32, "max_tpot_ms": 20}
    made = planned([slow])
    assert not made.picks["answered"].any()
    assert made.advice.fixes.is_empty() or (made.advice.fixes["tokens_per_s_per_gpu"] == 200).all()


def test_a_throughput_many_times_the_estimate_may_count_prompts():
    usual = gauge_batch.estimate(pl.DataFrame([CHAT | {"batch_size": 32}]))["tokens_per_s_per_gpu"][0]
    for factor in (1.2, 6):
        made = planned([CHAT | {"batch_size": 32, "measured_tokens_per_s_per_gpu": factor * usual}])
        assert any("prompt tokens" in caution for caution in made.cautions) == (factor == 6)


def test_advice_may_suggest_a_feature_and_says_what_it_assumes(estimate):
    lone = estimate(**CHAT | {"batch_size": 1})["tpot_ms"]
    fixes = planned([CHAT | {"max_tpot_ms": 0.8 * lone}]).advice.fixes
    drafts = fixes.filter(pl.col("change").str.contains("draft"))
    assert drafts.height and drafts["effect"].str.contains("assum").all()


def test_the_concurrency_is_searched_only_under_a_load(plan):
    assert {row["batch_size"] for row in plan(**SMALL)} == {1}
    assert plan(**CHAT)[0]["batch_size"] > plan(**CHAT, max_tpot_ms=9)[0]["batch_size"] > 1
