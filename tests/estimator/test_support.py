"""What starts where. Each row of support.csv was read in a framework's source."""

import csv
from functools import cache

import pytest
from conftest import DATA, planned, rows_of, run

from gauge_batch.catalog import data_toml
from gauge_batch.catalog.support import Case, rules
from gauge_batch.schema.quantity import DECLARED

TABLE = DATA / "measured/support.csv"
CASES = list(csv.DictReader(TABLE.read_text().splitlines()))
OUT_OF_MEMORY = ("bnb_experts", "eager_only", "amd_fraction")  # these start, and then fail


@cache
def verdicts():
    return {row["id"]: row for row in rows_of(run("estimate", TABLE, "--format", "csv"))}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['id']}-{case['family']}")
def test_a_placement_starts_as_the_source_says(case):
    row = verdicts()[case["id"]]
    if case["value"] == "1":
        assert row["verdict"] in ("fits", "tight"), row["reason"]
    else:
        assert row["verdict"] == ("no" if case["family"] in OUT_OF_MEMORY else "unsupported") and row["reason"]


def test_each_rule_has_a_release_a_cause_and_known_keys():
    releases, facts = data_toml("support.toml")["releases"], data_toml("frameworks.toml")
    for rule in rules():
        assert rule.source.split()[0] in releases and rule.says, rule
        assert {*rule.when, *rule.unless} <= set(Case._fields), rule
        assert set(rule.sets) <= {*facts["inference"]["vllm"], *facts["training"]["transformers"]}, rule


def test_each_check_that_the_table_names_is_a_formula():
    declared = {name.removeprefix("checks_") for name in DECLARED if name.startswith("checks_")}
    assert {rule.check for rule in rules() if rule.check} == declared


def test_the_search_ranks_only_what_starts():
    row = {"model": "llama-3.2-1b", "precision": "float16", "sequence_length": 512}
    ranked = {
        engine: set(planned([row | {"framework": engine}], top=100).options.drop_nulls("rank")["gpu"])
        for engine in ("sglang", "tensorrt-llm")
    }
    assert {"t4", "mi300x"} <= ranked["sglang"] and "v100-sxm-32gb" not in ranked["sglang"]
    assert "l4" in ranked["tensorrt-llm"] and ranked["tensorrt-llm"].isdisjoint({"t4", "mi300x"})


EXPERTS_FP8 = {"model": "Qwen/Qwen3-30B-A3B-FP8"}
TENSORRT = {"model": "llama-3.1-8b", "framework": "tensorrt-llm"}
NVFP4_CACHE = {"model": "llama-3.1-8b", "framework": "sglang", "kv_precision": "nvfp4", "gpu": "b200"}
GROUPED = EXPERTS_FP8 | {"gpus": 4, "tp": 2, "attention_dp": 2, "ep": 4, "lora_adapters": 2}


@pytest.mark.parametrize(("row", "mended", "cause"), [
    (EXPERTS_FP8 | {"framework": "sglang", "gpu": "a100-sxm-80gb"}, {"gpu": "l40s"}, "fp8 experts"),
    ({"model": "nvidia/Llama-3.1-70B-Instruct-FP8", "framework": "sglang", "gpu": "mi300x"}, {"gpu": "mi355x"},
     "Model Optimizer"),
    ({"model": "gpt-oss-20b", "kv_precision": "fp8", "gpu": "a100-sxm-80gb"}, {"gpu": "h100"}, "fp8 cache"),
    ({"model": "microsoft/Phi-3-mini-4k-instruct", "kv_precision": "fp8", "gpu": "a40"}, {"model": "qwen3-8b"},
     "fp8 cache"),
    ({"model": "tiiuae/falcon-7b", "lora_adapters": 2}, {"lora_adapters": 0}, "serves no adapters"),
    (GROUPED, {"lora_targets": "attention"}, "no adapters on the experts"),
    (GROUPED | {"framework": "sglang"}, {"tp": 4, "attention_dp": 1}, "attention_dp=2"),
    ({"model": "gpt-oss-20b", "framework": "sglang", "lora_adapters": 2}, {"lora_targets": "qv"}, "mxfp4 experts"),
    ({"model": "llama-3.1-8b", "framework": "sglang", "lora_adapters": 2, "draft_model": "llama-3.2-1b"},
     {"draft_model": "eagle"}, "separate draft"),
    ({"model": "qwen3-8b", "precision": "fp8", "gpu": "mi210"}, {"model": "Qwen/Qwen3-30B-A3B-FP8"}, "in blocks"),
    ({"model": "nvidia/Qwen3.6-27B-NVFP4", "gpu": "mi300x"}, {"gpu": "h100"}, "Marlin"),
    ({"model": "nvidia/Gemma-4-26B-A4B-NVFP4", "gpu": "a100-sxm-80gb"}, {"kv_precision": "bfloat16"}, "fp8 cache"),
    ({"model": "deepseek-ai/DeepSeek-V2-Lite", "kv_precision": "nvfp4"}, {"kv_precision": "fp8"}, "latent cache"),
    ({"model": "gpt-oss-20b", "kv_precision": "nvfp4"}, {"model": "qwen3-8b"}, "nvfp4 cache"),
    ({"model": "qwen3-8b", "pp": 2, "gpus": 4, "prefill_gpus": 2}, {"pp": 1}, "into a pipeline"),
    ({"model": "Qwen/Qwen3.5-27B", "draft_model": "Qwen/Qwen3.5-4B"}, {"draft_model": "mtp"}, "use draft_model mtp"),
    (NVFP4_CACHE | {"gpu": "h200"}, {"gpu": "b200"}, "nvfp4 cache"),
    (NVFP4_CACHE | {"gpus": 2, "prefill_gpus": 1}, {"prefill_gpus": 0}, "between them"),
    (NVFP4_CACHE | {"draft_model": "llama-3.2-1b"}, {"draft_model": "eagle"}, "separate draft"),
    (NVFP4_CACHE | {"model": "gpt-oss-20b"}, {"kv_precision": "fp8"}, "sliding layers"),
    (NVFP4_CACHE | {"model": "deepseek-ai/DeepSeek-V2-Lite"}, {"kv_precision": "fp8"}, "this model's attention"),
    (EXPERTS_FP8 | {"pp": 2, "draft_tokens": 3}, {"model": "qwen3-8b"}, "in a pipeline"),
    (TENSORRT | {"model": "gemma-2-9b"}, {"model": "qwen3-8b"}, "no gemma2 models"),
    (TENSORRT | {"model": "Qwen/Qwen2.5-7B-Instruct-AWQ"}, {"framework": "vllm"}, "made by awq"),
    (TENSORRT | {"kv_precision": "nvfp4"}, {"gpu": "b200"}, "nvfp4 cache"),
    (TENSORRT | {"pp": 2, "draft_tokens": 3}, {"pp": 1}, "no draft in a pipeline"),
    (TENSORRT | {"model": "google/gemma-4-31B-it", "gpus": 2, "prefill_gpus": 1}, {"model": "qwen3-8b"}, "pools"),
])  # fmt: skip
def test_a_serving_feature_is_refused_only_where_the_engine_refuses_it(estimate, row, mended, cause):
    refused, started = estimate(row, row | mended, gpu="h200")
    assert refused["verdict"] == "unsupported" and cause in refused["reason"]
    assert started["verdict"] == "fits"


SMALL_RUN = {"model": "qwen3-0.6b", "optimizer": "adamw", "sequence_length": 1024, "framework": "megatron"}


def test_megatron_is_planned_with_stored_scores_where_it_has_no_fused_attention(estimate):
    volta = SMALL_RUN | {"gpu": "v100-sxm-32gb", "precision": "float16"}
    fused, eager = estimate(volta, volta | {"attention": "eager"})
    assert fused["verdict"] == "unsupported" and "use attention eager" in fused["reason"] and eager["verdict"] == "fits"
    blank, stated = estimate({}, {"attention": "eager"}, **SMALL_RUN, gpu="h100", precision="float32")
    assert blank["needed_bytes"] == stated["needed_bytes"] and "eager attention is planned" in blank["notes"]


def test_the_band_covers_a_second_copy_of_frozen_fp8_weights(estimate):
    row = SMALL_RUN | {"model": "llama-3.1-70b", "precision": "fp8", "method": "lora", "checkpointing": "full"}
    stock, tuned = estimate({}, {"tuning": "tuned"}, **row, gpu="h200")
    assert (stock["verdict"], tuned["verdict"]) == ("tight", "fits")  # MLPerf has run the second
    assert stock["needed_high_bytes"] - tuned["needed_high_bytes"] == pytest.approx(68.45e9, rel=0.01)
