"""Prefix caches, drafts, attention groups, split pools and served adapters, each against the same row without it."""

import pytest
from conftest import GIB, SMALL, planned, rows_of, run

CHAT = SMALL | {"prompt_length": 4000, "output_length": 200, "batch_size": 16}
DEEPSEEK = {"model": "deepseek-v3", "gpu": "h200", "gpus": 8, "sequence_length": 4096, "batch_size": 64}
TOKEN_BYTES = 32 * 2 * 8 * 128 * 2  # of Llama-3.1-8B's cache


def test_a_cached_prefix_saves_prefill_and_neither_reading_nor_memory(estimate):
    cold, warm, short = estimate({}, {"cached_prompt_share": 0.75}, {"prompt_length": 1000}, **CHAT | {"batch_size": 1})
    # The last quarter of a prompt attends to more than a prompt of that length does.
    assert short["ttft_ms"] < warm["ttft_ms"] < 0.4 * cold["ttft_ms"]
    assert warm["step_time_ms"] == cold["step_time_ms"] and warm["needed_bytes"] <= cold["needed_bytes"]
    assert warm["kv_cache_bytes"] == cold["kv_cache_bytes"]


def test_a_prefix_is_stored_once_only_where_the_row_says_that_it_is_shared(estimate):
    apart, shared = estimate({}, {"shared_prefix": "yes"}, **CHAT, cached_prompt_share=0.8)
    assert apart["kv_cache_bytes"] - shared["kv_cache_bytes"] == pytest.approx(15 * 3200 * TOKEN_BYTES, rel=0.01)


def test_a_separate_draft_brings_its_weights_and_its_cache(estimate):
    plain, drafted = estimate({}, {"draft_model": "llama-3.2-1b"}, **CHAT)
    assert drafted["weights_bytes"] - plain["weights_bytes"] == pytest.approx(2 * 1_235_814_400, rel=0.001)
    assert drafted["kv_cache_bytes"] / plain["kv_cache_bytes"] == pytest.approx(1 + 16 * 64 / (32 * 128), rel=0.01)
    assert drafted["parameters"] == plain["parameters"] and "acceptance_length" in drafted["notes"]


def test_a_drafts_gain_fades_as_the_batch_grows(estimate):
    short = SMALL | {"prompt_length": 100, "output_length": 400}
    draft = {"draft_tokens": 3, "acceptance_length": 2.5}
    gains = []
    for batch in (1, 64, 512):
        plain, drafted = estimate({}, draft, **short, batch_size=batch)
        gains.append(plain["tpot_ms"] / drafted["tpot_ms"])
    assert 2.5 > gains[0] > gains[1] > gains[2] and gains[0] > 1.5 and gains[2] < 1.1


def test_a_step_cannot_yield_more_than_it_drafted_and_one(sheet):
    result = run("estimate", sheet(CHAT | {"draft_tokens": 2, "acceptance_length": 3.5}, CHAT), "--format", "csv")
    assert result.exit_code == 1 and "acceptance_length" in result.stderr and len(rows_of(result)) == 1


def test_attention_groups_stop_the_latent_cache_being_copied_to_every_rank(estimate):
    copied, grouped, implied = estimate(
        {"tp": 8}, {"tp": 1, "attention_dp": 8, "ep": 8}, {"tp": 1, "ep": 8}, **DEEPSEEK
    )
    assert copied["kv_cache_bytes"] == 8 * grouped["kv_cache_bytes"] == 64 * 4096 * 61 * 576 * 2
    assert grouped["weights_bytes"] > copied["weights_bytes"] + 10 * GIB  # each group has all of attention
    assert implied["attention_dp"] == 8 and implied["needed_bytes"] == grouped["needed_bytes"]


def test_separate_pools_keep_prompts_out_of_the_decode_steps(estimate):
    whole, split = estimate({}, {"gpus": None, "prefill_gpus": 1, "decode_gpus": 1}, **CHAT, requests_per_s=2)
    assert split["gpus"] == 2 and split["loaded_tpot_ms"] < 0.9 * whole["loaded_tpot_ms"]
    lone, handed = estimate({}, {"gpus": 2, "prefill_gpus": 1}, **CHAT | {"batch_size": 1})
    assert handed["ttft_ms"] - lone["ttft_ms"] > 1e3 * 4000 * TOKEN_BYTES / 450e9  # NVLink at its very best


def test_a_prefill_pool_that_cannot_keep_up_sets_the_load(estimate):
    long = CHAT | {"prompt_length": 16000, "output_length": 20, "gpus": None, "decode_gpus": 1}
    one, three = estimate({"prefill_gpus": 1}, {"prefill_gpus": 3}, **long)
    assert three["max_requests_per_s"] == pytest.approx(3 * one["max_requests_per_s"], rel=0.02)


def test_pools_that_do_not_add_up_are_refused(sheet):
    result = run("estimate", sheet(CHAT | {"gpus": 4, "prefill_gpus": 1, "decode_gpus": 2}, CHAT))
    assert result.exit_code == 1 and "decode_gpus" in result.stderr


def test_served_adapters_count_in_the_weights(estimate):
    plain, adapted = estimate({}, {"lora_adapters": 10, "lora_rank": 16}, **CHAT)
    assert adapted["weights_bytes"] - plain["weights_bytes"] == 10 * 41_943_040 * 2  # PEFT's count at rank 16
    assert adapted["kv_capacity_tokens"] < plain["kv_capacity_tokens"]


@pytest.mark.parametrize(("engine", "targets", "sides"), [
    ("vllm", "qv", 32 * (8192 + 2 * 5120)),  # the keys' room comes with them
    ("sglang", "all", 41_943_040 / 16 + 2 * (4096 + 128_256)),
    ("tensorrt-llm", "qv", 32 * 3 * 8192),
    ("tensorrt-llm", "all", 32 * 7 * (4096 + 14_336)),
])  # fmt: skip
def test_an_engine_keeps_more_room_than_its_adapters_fill(estimate, engine, targets, sides):
    adapters = {"lora_adapters": 10, "lora_rank": 16, "lora_targets": targets}
    plain, adapted = estimate({}, adapters, **CHAT | {"framework": engine})
    assert adapted["weights_bytes"] - plain["weights_bytes"] == 10 * 16 * sides * 2


def test_the_features_need_an_engine(estimate):
    for row in estimate({"draft_tokens": 2}, {"cached_prompt_share": 0.5}, **CHAT, framework="transformers"):
        assert row["verdict"] == "unsupported" and "vllm" in row["reason"]


SCOUT = {"model": "meta-llama/Llama-4-Scout-17B-16E-Instruct"}


@pytest.mark.parametrize(("row", "pool_gib"), [
    ({"model": "openbmb/MiniCPM3-4B", "sequence_length": 32_768}, 29.06),
    ({"model": "google/gemma-4-31B-it", "sequence_length": 170_000}, 26.3),
    ({"model": "gemma-3-27b", "sequence_length": 131_072}, 18.0),
    ({"model": "Qwen/Qwen3.5-27B", "sequence_length": 2048, "output_length": 1024}, 294 / 1024),
])  # fmt: skip
def test_one_request_takes_what_vllms_own_cache_planner_asks_for(sheet, row, pool_gib):
    """The figures are those of vLLM 0.35's planner, run on a CPU with a chunk of 8,192 tokens."""
    told = run("explain", sheet(row | {"gpu": "h100"}), "batch_cache_bytes", "--depth", 0).stdout
    assert float(told.split()[2]) / 2**30 == pytest.approx(pool_gib, rel=0.04)


def test_vllm_copies_shared_experts_beside_tp_groups_and_ep(estimate):
    own, other = estimate({}, {"framework": "sglang"}, **SCOUT, gpu="h200", gpus=4, tp=2, attention_dp=2, ep=4)
    assert own["weights_bytes"] - other["weights_bytes"] == 48 * 3 * 5120 * 8192 * 2 / 2


def test_the_rotary_table_is_as_long_as_the_models_context(estimate):
    whole, cut = estimate({}, {"max_position_embeddings": 2**20}, **SCOUT, gpu="h200", gpus=2, tp=2)
    assert whole["needed_bytes"] - cut["needed_bytes"] == pytest.approx(9 * 2**20 * 128 * 2, abs=2)


@pytest.mark.parametrize(("row", "traced_gib"), [
    ({"model": "google/gemma-3-27b-it", "gpu": "b200"}, 6.74),
    ({"model": "google/gemma-3n-E4B-it", "gpu": "h100"}, 5.63),
    # 11.0 to unpack the latents, and 3.6 for the experts.
    ({"model": "deepseek-ai/DeepSeek-V3", "gpu": "h200", "gpus": 8, "attention_dp": 8, "ep": 1}, 14.6),
])  # fmt: skip
def test_activations_cover_traces_of_vllms_own_modules(estimate, row, traced_gib):
    activations_bytes = estimate(**row, sequence_length=32_768, batch_size=64)["activations_bytes"]
    assert activations_bytes / 2**30 == pytest.approx(traced_gib, rel=0.02)


@pytest.mark.parametrize(("row", "built_gib"), [
    ({"model": "nvidia/Qwen3.5-122B-A10B-NVFP4"}, 4.70),
    ({"model": "nvidia/DeepSeek-V3.1-NVFP4", "gpus": 8, "tp": 8}, 2.89),
    ({"model": "deepseek-ai/DeepSeek-R1", "gpus": 8, "tp": 8}, 1.54),
])  # fmt: skip
def test_a_models_own_head_weighs_what_vllm_builds(estimate, row, built_gib):
    plain, drafted = estimate({}, {"draft_model": "mtp"}, **row, gpu="b200")
    assert (drafted["weights_bytes"] - plain["weights_bytes"]) / 2**30 == pytest.approx(built_gib, rel=0.07)


def test_a_head_on_a_last_stage_has_an_embedding_of_its_own(estimate):
    rows = estimate(*({"pp": pp, "draft_tokens": n} for pp in (1, 2) for n in (0, 3)), model="qwen3-8b")
    whole, piped = (rows[n + 1]["weights_bytes"] - rows[n]["weights_bytes"] for n in (0, 2))
    assert piped - whole == pytest.approx(151_936 * 4096 * 2)


def test_gpt_oss_weighs_on_amd_what_vllm_builds_there(estimate):
    rows = estimate({}, {"gpus": 8, "tp": 8}, model="gpt-oss-120b", gpu="mi300x")
    assert [row["weights_bytes"] / 2**30 for row in rows] == pytest.approx([68.59, 11.31], rel=0.01)


def test_a_tower_that_vllm_leaves_to_transformers_is_whole_on_each_rank(estimate):
    whole, split = estimate({}, {"framework": "sglang"}, model="google/gemma-3n-E4B-it", gpus=2, tp=2)
    assert whole["weights_bytes"] - split["weights_bytes"] == pytest.approx(981e6, rel=0.01)


def test_a_vision_towers_peak_makes_a_full_small_gpu_tight(estimate):
    full, roomy = estimate({"gpu": "l4"}, {"gpu": "l40s"}, model="Qwen/Qwen3-VL-8B-Instruct", sequence_length=15_000)
    assert (full["verdict"], roomy["verdict"]) == ("tight", "fits") and full["needed_bytes"] < full["limit_bytes"]


def test_the_acceptance_is_published_as_it_was_planned(estimate):
    assert estimate(model="qwen3-8b", acceptance_length=1.4)["acceptance_length"] == 1.4
    assert estimate(model="qwen3-8b", acceptance_length="1.5 tokens")["acceptance_length"] == 1.5


def test_a_whole_nodes_throughput_in_training_is_doubted(estimate):
    run = {"model": "llama-3.1-8b", "optimizer": "adamw", "gpu": "h100", "gpus": 8, "zero": 3}
    one, node = estimate(*({"measured_tokens_per_s_per_gpu": x} for x in (6600, 53_000)), **run)
    assert "several GPUs" in node["notes"] and "several GPUs" not in one["notes"]
    assert any("several GPUs" in said for said in planned([run | {"measured_tokens_per_s_per_gpu": 53_000}]).cautions)


def test_a_count_that_becomes_several_replicas_is_pointed_out():
    row = {"model": "llama-3.1-70b", "gpu": "h100", "gpus": 8}
    light, heavy = (planned([row | {"requests_per_s": load}]).cautions for load in (1, 100))
    assert [any("each of several replicas" in said for said in told) for told in (light, heavy)] == [False, True]
