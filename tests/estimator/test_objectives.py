"""DPO and GRPO, fp8 storage, interleaving and tuning, against what follows from their definitions."""

import re

import pytest
from conftest import GIB, planned

from gauge_batch.report.launch import commands

BASE = {"model": "llama-3.2-3b", "gpu": "h200", "gpus": 1, "sequence_length": 2048, "mixed_precision": "pure"}
BASE |= {"optimizer": "adamw"}
PIPELINE = {"model": "llama-3.1-70b", "framework": "megatron", "gpu": "h200", "tp": 8, "pp": 4, "grad_accum": 8}


def test_dpo_runs_pairs_and_a_forward_pass_of_a_frozen_copy(estimate):
    plain, pairs = estimate({"batch_size": 8}, {"batch_size": 4, "objective": "dpo"}, **BASE)
    assert (pairs["weights_bytes"], pairs["activations_bytes"]) == (
        2 * plain["weights_bytes"],
        plain["activations_bytes"],
    )
    assert pairs["step_time_ms"] / plain["step_time_ms"] == pytest.approx(4 / 3, rel=0.05)
    assert pairs["speed_band"] > plain["speed_band"] and "no run has timed" in pairs["notes"]


def test_with_adapters_the_reference_takes_no_memory(estimate):
    plain, *others = estimate({}, {"objective": "dpo"}, {"objective": "grpo"}, **BASE, method="lora")
    assert [row["weights_bytes"] for row in others] == [plain["weights_bytes"]] * 2


def test_grpo_pays_for_generation_by_its_length_and_less_in_a_large_batch(estimate):
    base = BASE | {"objective": "grpo", "global_batch_size": 256}
    changes = ({"objective": "sft"}, {"output_length": 64}, {}, {"global_batch_size": 4})
    rows = estimate(*changes, **base)
    plain, short, usual, lone = (row["tokens_per_s_per_gpu"] for row in rows)
    assert plain * 0.75 > short > usual > 5 * lone
    assert [row["output_length"] for row in rows] == [None, 64, 1536, 1536]
    # Four completions cannot come faster than the weights stream, once for each token.
    assert rows[3]["step_time_ms"] > 1536 * 1e3 * 6.4e9 / 4.8e12


def test_grpo_needs_room_for_the_engines_copy(estimate):
    base = {"model": "llama-3.1-70b", "method": "lora", "gpu": "b300", "checkpointing": "full", "sequence_length": 512}
    plain, rollout = estimate({}, {"objective": "grpo"}, **base)
    assert plain["verdict"] == "fits" and rollout["peak_allocated_bytes"] > 2 * 2 * 70.5e9


GRPO = {"objective": "grpo", "checkpointing": "full", "loss": "fused", "prompt_length": 512, "output_length": 2048}


def test_the_engine_holds_a_quantised_model_in_16_bits(estimate):
    row = estimate(**GRPO, model="qwen2.5-32b", method="qlora", gpu="rtx-a6000")
    assert row["verdict"] == "no" and row["peak_allocated_bytes"] > (2 + 0.5) * 32.5e9


@pytest.mark.parametrize("precision", ["int8", "awq"])
def test_trl_hands_vllm_no_other_quantised_weights(estimate, precision):
    run = GRPO | {"model": "llama-3.1-8b", "method": "qlora", "precision": precision, "gpu": "h200"}
    refused, plain = estimate({}, {"objective": "dpo", "prompt_length": None, "output_length": None}, **run)
    assert (refused["verdict"], plain["verdict"]) == ("unsupported", "fits") and "to vLLM" in refused["reason"]


def test_engines_must_take_up_all_the_gpus(estimate):
    """Six GPUs make engines of two, which cannot hold 141 GB beside the trainer."""
    rows = estimate({"gpus": 4}, {"gpus": 6}, **GRPO, model="llama-3.1-70b", method="lora", gpu="h100", zero=3)
    assert [row["verdict"] for row in rows] == ["fits", "no"]


@pytest.mark.parametrize("run", [
    {"model": "qwen2.5-32b", "gpu": "h200", "gpus": 1}, {"model": "gemma-2-9b", "gpu": "l40s", "gpus": 1},
    {"model": "llama-3.1-70b", "gpu": "h100", "gpus": 4, "method": "qlora"},
])  # fmt: skip
def test_vllm_starts_with_the_share_that_the_launcher_gives_it(estimate, run):
    option = planned([GRPO | {"method": "lora", "batch_size": 1} | run]).first_options[0].head(1)
    tp, share = re.search(r"size of (\d+), with a gpu_memory_utilization of ([\d.]+)", commands(option)[0]).groups()
    served = estimate(
        model=run["model"], gpu=run["gpu"], tp=int(tp), gpu_memory_utilization=float(share), sequence_length=2560,
        max_batched_tokens=4096,
    )  # fmt: skip
    assert served["verdict"] in ("fits", "tight")


def test_more_memory_makes_generation_no_slower():
    run = GRPO | {"model": "qwen2.5-32b", "method": "lora", "gpu": "h100", "gpus": 8, "zero": 3, "batch_size": 1}
    run |= {"global_batch_size": 64}
    small, large = (planned([run], [{"gpu": "h100", "memory_gib": gib}]).options for gib in (120, 160))
    assert large["step_time_ms"].item() <= small["step_time_ms"].item()


def test_a_lone_completion_is_generated_with_its_group_of_eight(estimate):
    run = GRPO | {"model": "llama-3.1-8b", "method": "lora", "gpu": "h100"}
    one, eight = estimate({}, {"global_batch_size": 8}, **run)
    assert one["tokens_per_s_per_gpu"] == pytest.approx(eight["tokens_per_s_per_gpu"], rel=0.02)
    told = [" ".join(planned([run | {"train_tokens": 1e8} | x]).cautions) for x in ({}, {"global_batch_size": 8})]
    assert ["GRPO generates slowly" in said for said in told] == [True, False]


def test_padded_pairs_may_keep_a_mask_in_every_layer(estimate):
    """As traced in TRL: 2 bytes for each pair of tokens."""
    run = {"model": "llama-3.2-1b", "method": "lora", "loss": "fused", "sequence_length": 16384, "gpu": "h100"}
    row = estimate(**run, objective="dpo")
    assert row["verdict"] == "tight" and row["needed_high_bytes"] - row["needed_bytes"] > 16 * 2 * 2 * 16384**2


def test_a_framework_without_them_says_so(estimate):
    row = estimate(model="gpt2", framework="llm.c", objective="dpo", sequence_length=512, gpu="l4")
    assert (row["verdict"], row["reason"]) == ("unsupported", "llm.c has no objective dpo")


def test_frozen_weights_in_fp8_take_one_byte(estimate):
    row = estimate(model="llama-2-70b", framework="megatron", precision="fp8", method="lora", lora_targets="attention")
    assert row["weights_bytes"] == pytest.approx(65 * GIB, rel=0.01)  # as MLPerf's logs have it


def test_interleaving_divides_the_bubble_and_holds_more_activations(estimate):
    plain, mixed = estimate({}, {"virtual_stages": 5}, **PIPELINE, tuning="tuned", sequence_length=8192)
    assert plain["step_time_ms"] / mixed["step_time_ms"] == pytest.approx((8 + 3) / (8 + 3 / 5), rel=0.04)
    assert mixed["activations_bytes"] / plain["activations_bytes"] == pytest.approx(1 + 3 / 20, rel=0.01)


@pytest.mark.parametrize(("change", "told"), [
    ({"grad_accum": 6}, "multiple of pp=4"), ({"virtual_stages": 21}, "more than the 80 layers"),
    ({"pp": 1}, "needs a pp above 1"), ({"framework": "nanotron"}, "in megatron or torchtitan"),
])  # fmt: skip
def test_what_cannot_be_interleaved(estimate, change, told):
    row = estimate(**PIPELINE | {"virtual_stages": 2} | change)
    assert row["verdict"] == "unsupported" and told in row["reason"]


@pytest.mark.parametrize("row", [PIPELINE, BASE, {"model": "qwen3-30b-a3b", "gpu": "mi300x", "batch_size": 64}])
def test_the_default_is_slower_than_a_tuned_recipe_and_as_sure_to_fit(estimate, row):
    blank, plain, tuned = estimate({}, {"tuning": "default"}, {"tuning": "tuned"}, **row)
    assert blank["tokens_per_s_per_gpu"] == plain["tokens_per_s_per_gpu"] < 0.95 * tuned["tokens_per_s_per_gpu"]
    assert tuned["needed_high_bytes"] == plain["needed_high_bytes"]


def test_evidence_and_bands_by_what_was_measured(estimate):
    gpus = ("h100", "h800", "max-1100")
    rows = estimate(*({"gpu": gpu} for gpu in gpus), {"measured_tokens_per_s_per_gpu": 9}, {"gpu": None}, **BASE)
    assert [row["evidence"] for row in rows] == ["measured", "related", "spec", "yours", None]
    measured, related, spec, own, _ = (row["rival_band"] for row in rows)
    assert own < measured < related < spec and measured < rows[0]["speed_band"]
