"""Newer architectures, against counts that transformers 5.27.1 made on the meta device, and against counts by hand."""

import csv

import pytest
from conftest import DATA, GIB, TINY, rows_of, run

NEWER = list(csv.DictReader((DATA / "newer_models.csv").read_text().splitlines()))
EXACT = [row for row in NEWER if row["active_parameters"] and row["vision_parameters"]]
ATTENTION, MLP, OUTSIDE = 2 * 64 * 64 + 2 * 64 * 32, 3 * 64 * 96, 2 * 100 * 64 + 64
LATENT = {"first_k_dense_replace": 2, "q_lora_rank": 12, "kv_lora_rank": 8, "qk_nope_head_dim": 6,
          "qk_rope_head_dim": 2, "v_head_dim": 4}  # fmt: skip


def by_id(estimate, rows, **base):
    return zip(rows, estimate(*({"model": row["model"]} for row in rows), **base), strict=True)


def test_each_has_its_parameters_and_its_tower_in_the_weights(estimate):
    for counted, row in by_id(estimate, EXACT, precision="bfloat16"):
        assert row["parameters"] == int(counted["parameters"]), counted["model"]
        assert row["active_parameters"] == int(counted["active_parameters"]), counted["model"]
        loaded = int(counted["parameters"]) + int(counted["vision_parameters"])
        assert row["weights_bytes"] == pytest.approx(2 * loaded, rel=0.002), counted["model"]
        assert ("image tokens" in (row["notes"] or "")) == (counted["vision_parameters"] != "0"), counted["model"]


def test_each_cache_grows_as_counted(estimate):
    rows = [row for row in NEWER if "window is no shorter" not in row["basis"]]
    short, long = (by_id(estimate, rows, kv_precision="bfloat16", sequence_length=n) for n in (2**18, 2**19))
    for (counted, first), (_, second) in zip(short, long, strict=True):
        growth = (second["kv_cache_bytes"] - first["kv_cache_bytes"]) / 2**18
        assert growth == int(counted["kv_bytes_per_token_bf16"]), counted["model"]


def test_each_checkpoint_weighs_what_it_stores(estimate):
    for counted, row in by_id(estimate, [row for row in EXACT if row["text_weights_bytes"]]):
        stored = int(counted["text_weights_bytes"]) + 2 * int(counted["vision_parameters"])
        assert row["weights_bytes"] == pytest.approx(stored, rel=0.005), counted["model"]


@pytest.mark.parametrize(("fields", "layer", "cached"), [
    ({"model_type": "minimax_m2", "head_dim": 16, "num_local_experts": 4, "num_experts_per_tok": 2},
     ATTENTION + 64 + 32 + 4 * MLP + 4 * 64 + 128, 64),
    ({"model_type": "olmoe", "num_experts": 8, "num_experts_per_tok": 2},
     ATTENTION + 64 + 32 + 8 * MLP + 8 * 64 + 128, 64),
    ({"model_type": "apertus"}, ATTENTION + 32 + 2 * 64 * 96 + 2 + 128, 64),
    ({"model_type": "deepseek_v32", **LATENT, "index_n_heads": 3, "index_head_dim": 5},
     64 * 12 + 12 + 12 * 4 * 8 + 64 * 10 + 8 + 8 * 4 * 10 + 4 * 4 * 64 + MLP + 128
     + 12 * 3 * 5 + 64 * 5 + 2 * 5 + 64 * 3, 8 + 2 + 5),
])  # fmt: skip
def test_another_size_of_a_family_is_counted_as_by_hand(estimate, config, fields, layer, cached):
    row = estimate(model=config(**TINY | fields), sequence_length=10)
    assert (row["parameters"], row["kv_cache_bytes"]) == (2 * layer + OUTSIDE, 10 * 2 * cached * 2)


@pytest.mark.parametrize(("outer", "inner", "heads"), [(True, True, 0), (True, False, 1), (False, True, 1)])
def test_a_head_is_tied_only_if_wrapper_and_text_model_agree(estimate, config, outer, inner, heads):
    text = TINY | {"model_type": "mistral", "head_dim": 16, "tie_word_embeddings": inner}
    row = estimate(model=config(model_type="mistral3", tie_word_embeddings=outer, text_config=text))
    assert row["parameters"] == 2 * (ATTENTION + MLP + 128) + 64 + (1 + heads) * 100 * 64


def test_sparse_attention_is_faster_on_a_long_context_and_saves_no_memory(estimate):
    base = {"gpu": "b200", "gpus": 8, "tp": 8, "batch_size": 4, "sequence_length": 128_000}
    dense, sparse = estimate({"model": "deepseek-v3.1"}, {"model": "deepseek-v3.2"}, **base)
    assert sparse["tpot_ms"] < dense["tpot_ms"] and sparse["ttft_ms"] < dense["ttft_ms"]
    assert sparse["kv_cache_bytes"] > dense["kv_cache_bytes"]


def test_a_hybrid_slows_less_with_its_context(estimate):
    def slowing(model):
        lengths = ({"sequence_length": n} for n in (1024, 32768))
        short, long = estimate(*lengths, model=model, gpu="b300", batch_size=32)
        return long["tpot_ms"] / short["tpot_ms"]

    assert slowing("granite-4.0-h-small") < slowing("qwen3-30b-a3b")


def test_qlora_leaves_routed_experts_in_16_bits(estimate):
    row = estimate(model="qwen3-30b-a3b", method="qlora", lora_targets="attention", gpu="rtx-4090", gpus=1)
    assert row["weights_bytes"] == pytest.approx(56 * GIB, rel=0.02) and row["verdict"] == "no"


def hint(sheet, **cells):
    result = run("estimate", sheet({"model": "gpt2"} | cells), "--format", "csv")
    assert result.exit_code == 1 and not rows_of(result)
    return result.stderr.partition("Did you mean ")[2].partition("?")[0]


@pytest.mark.parametrize(("typed", "offered"), [
    ("lama-3.1-8b", "meta-llama/Llama-3.1-8B"), ("mixtrall-8x7b", "mistralai/Mixtral-8x7B-v0.1"),
    ("Qwen3-VL-3B", ""), ("llama-3.1-13b", ""), ("llama-5-8b", ""), ("gemma-4-9b", ""), ("deepseek-v9", ""),
])  # fmt: skip
def test_a_hint_is_never_another_size(sheet, typed, offered):
    assert hint(sheet, model=typed) == offered


@pytest.mark.parametrize(("typed", "offered"), [
    ("H1000", "h100-sxm-80gb"), ("h1oo", "h100-sxm-80gb"), ("A1000", ""), ("H300", ""), ("RTX 4070", ""),
    ("a100 96gb", ""), ("MI400X", ""),
])  # fmt: skip
def test_a_hint_is_never_another_chip(sheet, typed, offered):
    assert hint(sheet, gpu=typed) == offered


def test_a_makers_name_and_the_word_gpu_are_passed_over(estimate):
    assert estimate(model="gpt2", gpu="Nvidia H100 GPU")["gpu"] == "h100-sxm-80gb"
