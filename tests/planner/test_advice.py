"""Fixes and what-ifs: each is checked by planning the row as it says."""

import math
from collections import Counter
from unittest import mock

import polars as pl
import pytest
from conftest import CHAT, SMALL, market, planned, quote, run

from gauge_batch.planner.advice import fixes
from gauge_batch.report.notices import remarks


def test_an_owned_clusters_known_answers(sheet):
    rows = sheet(
        "id,model,precision,sequence_length,output_length,batch_size,gpu,gpus,tp,requests_per_s",
        "long-context,llama-3.1-70b,bfloat16,131072,1000,8,a100-sxm-80gb,4,4,",
        "old-nodes,Qwen/Qwen2.5-7B,bfloat16,4096,400,16,v100-sxm-32gb,1,1,10",
    )
    found = planned(rows, [{"gpu": "a100-sxm-80gb", "owned": 32}, {"gpu": "v100-sxm-32gb", "owned": 16}])
    picks = {row["id"]: row for row in found.picks.to_dicts()}
    assert picks["long-context"]["verdict"] == "no" and "holds 3 of 8" in picks["long-context"]["reason"]
    assert picks["old-nodes"]["verdict"] == "unsupported"
    fixes = {(row["id"], row["change"]): row["effect"] for row in found.advice.fixes.to_dicts()}
    assert fixes["old-nodes", "precision float16"] == "may alter quality"
    assert fixes["long-context", "batch_size 3"] == "alters the job"


def test_a_fix_passes_when_the_user_applies_it_and_has_nothing_to_spare(plan):
    row = {
        "model": "llama-3.1-8b",
        "method": "lora",
        "gpu": "rtx-4090",
        "gpus": 1,
        "sequence_length": 8192,
        "checkpointing": "none",
    }
    fix = planned([row]).advice.fixes.row(0, named=True)
    cells = dict(change.split() for change in fix["change"].split(" + "))
    assert fix["effect"] == "" and len(cells) > 1
    assert plan(**row | cells)[0]["verdict"] == "fits"
    for left_out in cells:
        assert plan(**row | {name: value for name, value in cells.items() if name != left_out})[0]["verdict"] != "fits"


def test_what_ifs_answer_the_meetings_questions():
    found = planned(
        [CHAT | {"max_tpot_ms": 50}, {"id": "run", "model": "llama-3.1-8b", "gpu": "h100", "train_tokens": 2e9}],
        headroom=0,
    )
    asked = {row["change"]: row for row in found.advice.what_ifs.to_dicts()}
    assert asked["twice the load"]["replicas"] == 26 and "looser limits: max_tpot_ms 80" in asked
    assert asked["finish in half the time"]["days"] <= found.picks["days"][1] / 2


def offered(row, catalog=None):
    return {fix["change"]: fix for fix in planned([row], catalog).advice.fixes.to_dicts()}


def test_a_server_that_lacks_memory_is_offered_the_least_harmful_changes_first():
    fixes = offered({"model": "llama-3.1-8b", "gpu": "l4", "gpus": 1, "batch_size": 8, "sequence_length": 6144})
    assert [fix["effect"] for fix in fixes.values()] == ["other hardware", *["may alter quality"] * 3, "alters the job"]
    assert list(fixes)[:4] == [
        "leave the GPU count to the search",
        "kv_precision fp8",
        "precision fp8",
        "precision int4",
    ]
    assert list(fixes)[4].startswith("batch_size") and all(fix["passes"] for fix in fixes.values())


def test_a_fix_names_every_cell_that_it_takes():
    row = {"model": "llama-3.1-8b", "gpu": "l4", "gpus": 1, "tp": 1, "prompt_length": 60_000, "output_length": 1000}
    fixes = offered(row | {"precision": "bfloat16", "kv_precision": "bfloat16"})
    assert "leave the GPU count and the layout to the search" in fixes
    (cut,) = (fix for name, fix in fixes.items() if name.startswith("sequence_length"))
    assert cut["change"].endswith(f"(a prompt of {cut['sequence_length'] - 1000:.0f})")


def test_a_smaller_micro_batch_keeps_the_global_batch():
    row = {
        "model": "llama-3.2-1b",
        "optimizer": "adamw",
        "gpu": "l40s",
        "gpus": 1,
        "batch_size": 32,
        "grad_accum": 2,
        "sequence_length": 4096,
        "checkpointing": "none",
    }
    fix = offered(row)["batch_size 1, with grad_accum raised to match"]
    assert (fix["batch_size"], fix["grad_accum"], fix["effect"]) == (1, 64, "")


def test_training_that_lacks_memory_is_offered_offload_and_adapters():
    fixes = offered({"model": "llama-3.1-8b", "optimizer": "adamw", "gpu": "a100-sxm-80gb", "gpus": 1})
    assert list(fixes) == [
        "offload optimizer, with framework deepspeed",
        "offload all",
        "leave the GPU count to the search",
        "method lora",
        "method qlora",
    ]
    assert fixes["offload optimizer, with framework deepspeed"]["host_memory_bytes"] > 8e9 * 8


@pytest.mark.parametrize(("pinned", "most"), [
    ({"gpu": "l4"}, 3), ({}, 2), ({"gpu": "l4", "framework": "megatron"}, 2), ({"framework": "megatron"}, 1),
])  # fmt: skip
def test_every_set_of_so_many_changes_is_tried(pinned, most):
    row = {"model": "llama-3.1-405b", "optimizer": "adamw", "gpus": 1, "batch_size": 2} | pinned
    asked = []

    def record(market, sets):
        asked.append(sets)
        raise StopIteration

    with mock.patch.object(fixes, "_searched", record), pytest.raises(StopIteration):
        assert planned([row]).advice
    sizes = Counter(mask.bit_count() for mask in asked[0]["mask"])
    assert [sizes[n] for n in range(1, sizes[1] + 1)] == [
        math.comb(sizes[1], n) if n <= most else 1 for n in range(1, sizes[1] + 1)
    ]


def test_a_long_fix_is_trimmed_until_each_change_is_needed(plan):
    row = {
        "model": "llama-3.1-8b",
        "optimizer": "adamw",
        "gpus": 1,
        "sequence_length": 16384,
        "checkpointing": "none",
        "attention": "eager",
    }
    gpus = [quote("Alpha", 1, memory_gib=16)]
    found = market([row], gpus).advice.fixes.filter(pl.col("effect") != "other hardware")
    cells = dict(change.split() for change in found["change"][0].split(" + "))
    without = [row | {name: value for name, value in cells.items() if name != left_out} for left_out in ("", *cells)]
    assert len(cells) > 2 and (market(without, gpus).picks["verdict"] == "fits").to_list() == [True] + [False] * len(
        cells
    )


def test_what_ifs_let_the_deciding_cases_alternatives_compete_again():
    row = CHAT | {"requests_per_s": "10, 40", "measured_tokens_per_s_per_gpu": "465, 930", "average_requests_per_s": 5}
    (twice,) = planned([row, SMALL], headroom=0).advice.what_ifs.to_dicts()
    assert (twice["replicas"], twice["average_requests_per_s"], twice["base"]) == (13, 10, 3)  # 80 ÷ 6.2
    found = planned(
        [{"model": "llama-3.2-1b", "gpu": "h100", "train_tokens": "10B", "deadline_days": 10}], rank_by="hourly"
    )
    (half,) = found.advice.what_ifs.to_dicts()
    assert half["deadline_days"] == found.picks["days"].item() / 2 >= half["days"]


def test_a_limit_that_nothing_meets_can_only_be_dropped():
    fixes = offered(SMALL | {"max_tpot_ms": 0.1})
    assert [(change, fix["effect"]) for change, fix in fixes.items()] == [("drop the time limits", "alters the job")]


@pytest.mark.parametrize("demand", [{}, {"requests_per_s": 0.01}])
def test_what_would_put_a_scenario_on_the_gpus_that_you_own(demand):
    found = market(
        [{"model": "llama-3.1-8b", "batch_size": 1} | demand],
        [quote("Alpha", 9, memory_gib=12, owned=1), quote("Bravo", 1)],
    )
    assert found.advice.fixes.select("change", "target", "gpu", "total_gpus", "on_owned").rows() == [
        (f"precision {name}", "Alpha", "Alpha", 1, True) for name in ("fp8", "int4")
    ]


def test_twenty_scenarios_are_advised_and_a_jobs_comes_first():
    crowded = {"model": "llama-3.1-8b", "gpu": "l4", "gpus": 1, "sequence_length": 16384}
    sizes = ", ".join(map(str, range(4, 26)))
    found = planned([crowded | {"batch_size": sizes}, crowded | {"batch_size": 4, "requests_per_s": 1}])
    assert found.advice.fixes["base"].unique().sort().to_list() == [*range(19), 22]


def test_looser_limits_are_sixty_percent_looser_to_a_tenth():
    found = planned([{"model": "llama-3.1-8b", "gpu": "h100", "requests_per_s": 5, "max_tpot_ms": 20.33}])
    assert {"looser limits: max_tpot_ms 32.5", "twice the load"} < set(found.advice.what_ifs["change"])


def test_what_ifs_stop_at_their_limit_over_all_jobs(monkeypatch):
    monkeypatch.setattr("gauge_batch.planner.advice.what_ifs.WHAT_IF_SCENARIOS", 2)
    found = planned([SMALL | {"requests_per_s": load} for load in (1, 2, 3)])
    assert sorted(set(found.advice.what_ifs["base"])) == [0, 1]
    assert "What-ifs stop at their limit, so 1 job got none; plan those on their own." in remarks(found, 5)


PAIRS = {"id": "pairs", "model": "llama-3.3-70b", "method": "lora", "objective": "dpo", "gpu": "h100", "batch_size": 2}
PAIRS |= {"sequence_length": 4096, "train_tokens": 2e8, "deadline_days": 2}
ADAPTED = {"id": "experts", "model": "openai/gpt-oss-120b", "method": "lora", "gpu": "h200", "sequence_length": 4096}
ADAPTED |= {"train_tokens": 2e9}


@pytest.mark.parametrize(("row", "change", "cells"), [
    (PAIRS, "batch_size 1, with grad_accum raised to match", {"batch_size": 1, "grad_accum": 2}),
    (ADAPTED, "framework megatron", {"framework": "megatron"}),
])  # fmt: skip
def test_a_harmless_change_that_betters_an_answer_is_a_warning_and_holds(row, change, cells):
    found, changed = planned([row]), planned([row | cells])
    was, now = (each.picks.row(0, named=True) for each in (found, changed))
    saving = 1 - now["run_usd"] / was["run_usd"]
    cost = f"for {saving:.0%} less" if abs(saving) > 0.005 else "at the same cost"
    said = f"{row['id']}: with {change}, it fits on {now['total_gpus']:.0f} × {now['gpu']}, {cost}."
    assert said in found.cautions and not [caution for caution in changed.cautions if ": with " in caution[:20]]


def test_the_terminal_gives_the_first_fix_of_a_job_with_no_answer(sheet):
    row = {"model": "llama-3.1-8b", "optimizer": "adamw", "gpu": "h100", "gpus": 1, "train_tokens": 1e9}
    said = run("plan", sheet(row), "--no-report").stdout
    assert "Fix: offload optimizer, with framework deepspeed → 1 × h100-sxm-80gb." in said


def test_notes_past_the_limit_are_not_dropped_in_silence():
    found = planned(
        [
            {"model": "gpt2", "gpu": "l4", "sequence_length": 64} | x
            for x in ({"lora_rank": 8}, {"precision": "fp8"}, {"deadline_days": 1})
        ]
    )
    assert remarks(found, 1)[-1] == "More notes stand beside their scenarios." != remarks(found, 3)[-1]
