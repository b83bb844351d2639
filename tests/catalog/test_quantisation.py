"""Checkpoints as they are stored, on a model small enough to weigh by hand."""

import json

import pytest
from conftest import TINY, run

ATTENTION, MLP = 2 * 64 * 64 + 2 * 64 * 32, 3 * 64 * 96  # of one layer, of two
ALL = 2 * (ATTENTION + MLP + 128) + 2 * 100 * 64 + 64
INT4 = {"targets": ["Linear"], "weights": {"num_bits": 4, "type": "int", "group_size": 32, "symmetric": True}}


def weighed(*parts):
    """Bytes, where each part is so many weights at so many bits, and the rest take 16."""
    return pytest.approx(2 * ALL - sum(weights * (16 - bits) for weights, bits in parts) / 8, rel=0.001)


@pytest.fixture
def beside(config, tmp_path):
    def write(**settings):
        (tmp_path / "hf_quant_config.json").write_text(json.dumps({"quantization": settings}))
        return config(**TINY, model_type="llama")

    return write


@pytest.mark.parametrize(("excluded", "packed"), [
    (["lm_head"], 2 * (ATTENTION + MLP)),
    (["lm_head", "model.layers.0*"], ATTENTION + MLP),
    (["lm_head", "*self_attn*"], 2 * MLP),
    (["lm_head", "model.layers.1.mlp.down_proj"], 2 * (ATTENTION + MLP) - 64 * 96),
    (["lm_head", "re:.*mlp\\.(gate|up)_proj$"], 2 * (ATTENTION + 64 * 96)),
])  # fmt: skip
def test_names_wildcards_and_patterns_exclude_modules(estimate, beside, excluded, packed):
    row = estimate(model=beside(quant_algo="NVFP4", exclude_modules=excluded))
    assert (row["precision"], row["weights_bytes"]) == ("nvfp4", weighed((packed, 4.5)))


def test_each_module_may_have_its_own_format(estimate, beside):
    listed = {f"model.layers.{n}.mlp": {"quant_algo": "NVFP4"} for n in (0, 1)}
    listed["model.layers.0.self_attn.q_proj"] = {"quant_algo": "FP8"}
    row = estimate(model=beside(quant_algo="MIXED_PRECISION", quantized_layers=listed))
    assert row["weights_bytes"] == weighed((2 * MLP, 4.5), (64 * 64, 8))


def test_the_cache_takes_the_format_that_the_checkpoint_names_unless_the_row_has_one(estimate, beside):
    model = beside(quant_algo="FP8", kv_cache_quant_algo="FP8")
    named, stated = estimate({}, {"kv_precision": "bfloat16"}, model=model, sequence_length=10)
    assert (named["kv_cache_bytes"], stated["kv_cache_bytes"]) == (10 * 2 * 64, 10 * 2 * 64 * 2)
    assert "fp8" in named["notes"]


@pytest.mark.parametrize(("settings", "bits"), [
    ({"quant_method": "compressed-tensors", "config_groups": {"group_0": INT4}, "ignore": ["lm_head"]}, 4.5),
    ({"quant_method": "awq", "bits": 4, "group_size": 64}, 4 + 20 / 64),
    ({"quant_method": "bitsandbytes", "load_in_4bit": True}, 4.5),
    ({"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_use_double_quant": True}, 4.127),
])  # fmt: skip
def test_scales_count_by_their_block(estimate, config, settings, bits):
    row = estimate(model=config(**TINY, model_type="llama", quantization_config=settings))
    assert row["weights_bytes"] == weighed((2 * (ATTENTION + MLP), bits))


def test_an_exclusion_that_names_no_module_is_told(estimate, beside):
    row = estimate(model=beside(quant_algo="FP8", exclude_modules=["model.layers.0.novel_block"]))
    assert "novel_block" in row["notes"] and "may be larger" in row["notes"]


def test_an_unknown_method_is_refused(sheet, config):
    model = config(**TINY, model_type="llama", quantization_config={"quant_method": "aqlm"})
    result = run("estimate", sheet("model", model))
    assert result.exit_code == 1 and "A2" in result.stderr and "'aqlm', which is not modelled" in result.stderr
