import csv
import json

import pytest
from conftest import DATA, GIB, TINY, rows_of, run

COUNTED = list(csv.DictReader((DATA / "parameters.csv").read_text().splitlines()))
ATTENTION = 2 * 64 * 64 + 2 * 64 * 32
MLP = 3 * 64 * 96
OUTSIDE = 2 * 100 * 64 + 64


def test_every_preset_has_the_parameters_and_cache_that_transformers_counts(estimate):
    rows = estimate(*({"model": row["model"]} for row in COUNTED), sequence_length=10_000, precision="bfloat16")
    for counted, row in zip(COUNTED, rows, strict=True):
        sliding = min(10_000, int(counted["sliding_window"] or 0)) * int(counted["sliding_kv_elements_per_token"])
        elements = 10_000 * int(counted["kv_elements_per_token"]) + sliding + int(counted["recurrent_state_elements"])
        expected = (int(counted["parameters"]), int(counted["active_parameters"]), 2 * elements)
        assert (row["parameters"], row["active_parameters"], row["kv_cache_bytes"]) == expected, counted["model"]


@pytest.mark.parametrize(("text", "preset"), [
    ("llama-3.1-8b", "meta-llama/Llama-3.1-8B"), ("llama 3.1 8b", "meta-llama/Llama-3.1-8B"),
    ("Meta-Llama-3.1-8B-Instruct", "meta-llama/Llama-3.1-8B"), ("llama3-70b", "meta-llama/Meta-Llama-3-70B"),
    ("meta-llama/Llama-2-7b-chat-hf", "meta-llama/Llama-2-7b-hf"), ("mixtral-8x7b", "mistralai/Mixtral-8x7B-v0.1"),
    ("Qwen/Qwen2.5-7B-Instruct", "Qwen/Qwen2.5-7B"), ("qwen3 1.7b", "Qwen/Qwen3-1.7B"),
    ("Mistral-7B-Instruct-v0.1", "mistralai/Mistral-7B-v0.1"), ("gpt2", "openai-community/gpt2"),
])  # fmt: skip
def test_short_names_resolve(estimate, text, preset):
    assert estimate(model=text)["model"] == preset


def test_a_dot_is_part_of_a_size(sheet):
    assert run("estimate", sheet("model", "qwen3-17b")).exit_code == 1


@pytest.mark.parametrize(("fields", "layer"), [
    ({"model_type": "llama"}, ATTENTION + MLP + 128),
    ({"model_type": "llama", "attention_bias": True}, ATTENTION + MLP + 128 + 64 + 32 + 32 + 64),
    ({"model_type": "qwen2"}, ATTENTION + MLP + 128 + 64 + 32 + 32),
    ({"model_type": "qwen3", "head_dim": 32}, 2 * ATTENTION + MLP + 128 + 64),
    ({"model_type": "mixtral", "num_local_experts": 4}, ATTENTION + 4 * MLP + 4 * 64 + 128),
    ({"model_type": "olmo2"}, ATTENTION + MLP + 128 + 64 + 32),
    ({"model_type": "deepseek_v3", "first_k_dense_replace": 2, "q_lora_rank": None, "kv_lora_rank": 8,
      "qk_nope_head_dim": 6, "qk_rope_head_dim": 2, "v_head_dim": 4},
     64 * 4 * 8 + 64 * 10 + 8 + 8 * 4 * 10 + 4 * 4 * 64 + MLP + 128),
])  # fmt: skip
def test_a_config_is_counted_as_by_hand(estimate, config, fields, layer):
    assert estimate(model=config(**TINY | fields))["parameters"] == 2 * layer + OUTSIDE


def test_parameters_are_those_of_the_text_model(estimate, config):
    model = config(model_type="gemma3", text_config=TINY | {"head_dim": 16}, vision_config={"hidden_size": 999})
    assert estimate(model=model)["parameters"] == 2 * (ATTENTION + MLP + 4 * 64 + 32) + 100 * 64 + 64


def test_a_hybrid_config_with_a_bare_infinity(estimate, config):
    mamba = {"mamba_num_heads": 4, "mamba_head_dim": 8, "ssm_state_size": 16, "n_groups": 1, "conv_kernel": 4}
    model = config(
        **TINY, **mamba, model_type="nemotron_h", head_dim=16, hybrid_override_pattern="M*-", limit=float("inf")
    )
    mixer = 64 * (32 + 64 + 4) + 64 * 5 + 3 * 4 + 32 + 32 * 64
    assert estimate(model=model)["parameters"] == mixer + ATTENTION + 2 * 64 * 96 + 3 * 64 + OUTSIDE


def test_per_layer_sizes_and_skipped_halves(estimate, config):
    blocks = [
        {"attention": {"n_heads_in_group": 2}, "ffn": {"ffn_mult": 6.0}},
        {"attention": {"no_op": True}, "ffn": {"ffn_mult": 7.0}},
    ]
    row = estimate(model=config(**TINY, model_type="nemotron-nas", block_configs=blocks), sequence_length=10)
    assert row["parameters"] == ATTENTION + 3 * 64 * (256 + 512) + 3 * 64 + OUTSIDE
    assert row["kv_cache_bytes"] == 10 * 2 * 32 * 2


def test_null_is_not_absent(estimate, config):
    def cache(**fields):
        shape = TINY | {"model_type": "mistral", "max_position_embeddings": 8192}
        return estimate(model=config(**shape, **fields), sequence_length=8192)["kv_cache_bytes"]

    assert (cache(), cache(sliding_window=None)) == (4096 * 256, 8192 * 256)


def test_a_quantised_checkpoint_keeps_its_own_bits_and_exclusions(estimate, config):
    settings = {"quant_method": "gptq", "bits": 4, "group_size": 32, "modules_to_not_convert": ["self_attn"]}
    row = estimate(model=config(**TINY, model_type="llama", quantization_config=settings))
    assert row["precision"] == "gptq"
    assert row["weights_bytes"] == pytest.approx(2 * MLP * 4.625 / 8 + 2 * (2 * ATTENTION + 256 + OUTSIDE), abs=1)


@pytest.mark.parametrize(("text", "told"), [
    ('{"model_type": "rwkv9"}', "'rwkv9' is not known. Give the shape instead"), ("{broken", "not valid JSON"),
    ("[1]", "no model_type"), (json.dumps(TINY | {"model_type": "llama", "hidden_size": -4}), "hidden_size = -4"),
])  # fmt: skip
def test_a_bad_config_is_refused_by_cell(sheet, tmp_path, text, told):
    (tmp_path / "config.json").write_text(text)
    result = run("estimate", sheet("model", "config.json", "gpt2"), "--format", "csv")
    assert result.exit_code == 1 and "A2" in result.stderr and told in result.stderr
    assert len(rows_of(result)) == 1


def test_a_custom_shape_says_what_it_took(estimate):
    row = estimate(hidden_size=4096, num_hidden_layers=32, num_attention_heads=32)
    assert row["parameters"] == 6_738_415_616  # Llama 2 7B
    assert "intermediate_size 11008" in row["notes"] and "vocab_size 32000" in row["notes"]


def test_another_model_type_keeps_the_presets_sizes(estimate):
    row = estimate(model="llama-2-7b", model_type="qwen2")
    assert row["parameters"] == 6_738_415_616 + 32 * 3 * 4096  # with biases on q, k and v


def test_rents_are_medians_of_providers_and_a_lone_small_one_gives_none():
    gpus = {row["gpu"]: row for row in rows_of(run("gpus", "--format", "csv"))}
    assert gpus["gh200-96gb"]["usd_per_hour"] == 3.02  # of 2.29, 3.02 and 6.50
    assert gpus["h100-pcie-80gb"]["usd_per_hour"] == 2.94  # the marketplace's 1.99 is left out
    assert gpus["a10g"]["usd_per_hour"] == 1.006  # one provider, but a large one
    assert [gpus[gpu]["usd_per_hour"] for gpu in ("a30", "gb300", "mi355x", "h20")] == [None] * 4
    assert gpus["h100-sxm-80gb"]["purchase_usd"] == round(250_142 / 8)
    assert gpus["h100-sxm-80gb"]["capacity_bytes"] / GIB == pytest.approx(79.18, abs=0.01)


def test_models_lists_every_preset():
    listed = run("models").stdout
    assert all(row["model"] in listed for row in COUNTED)
