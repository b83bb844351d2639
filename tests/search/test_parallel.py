"""When a row that names no framework is offered Megatron-LM."""

import polars as pl
import pytest
from conftest import planned, run

LARGE = {"model": "llama-3.1-70b", "optimizer": "adamw", "batch_size": 8, "sequence_length": 8192}


def test_a_large_run_gets_the_framework_that_needs_fewer_gpus(plan, estimate):
    free, usual = (plan(**LARGE, gpu="b300", framework=name) for name in (None, "transformers"))
    smallest = min((row for row in free if row["verdict"] == "fits"), key=lambda row: row["gpus"])
    assert (smallest["gpus"], smallest["framework"]) == (8, "megatron") and "planned with megatron" in smallest["notes"]
    assert min(row["gpus"] for row in usual if row["verdict"] == "fits") > 8
    assert {row["framework"] for row in usual} == {"transformers"}
    layout = {name: smallest[name] for name in ("gpu", "gpus", "tp", "pp", "cp", "zero", "checkpointing", "framework")}
    assert estimate(**LARGE, **layout)["needed_bytes"] == smallest["needed_bytes"]


@pytest.mark.parametrize("row", [
    {"model": "llama-3.1-8b", "optimizer": "adamw"},
    {"model": "llama-3.1-8b", "method": "lora", "sequence_length": 8192},
    {"model": "llama-3.2-1b", "optimizer": "adamw", "sequence_length": 8192, "batch_size": "1, 8"},
    {"model": "llama-3.1-8b", "batch_size": 4, "sequence_length": 4096, "grad_accum": 8, "train_tokens": "2B"},
])  # fmt: skip
def test_a_small_fine_tune_stays_with_transformers(row):
    assert set(planned([row]).picks["framework"]) == {"transformers"}


def test_each_offer_is_smaller_or_a_fifth_cheaper_than_transformers_on_its_gpu():
    rows = [LARGE | {"model": "llama-3.1-8b, qwen2.5-32b, mixtral-8x7b", "batch_size": "1, 8"}]
    free, usual = (
        planned([rows[0] | named], top=0, only_gpus="l40s, h100, b200").options.filter(verdict="fits")
        for named in ({}, {"framework": "transformers"})
    )
    offers = free.filter(framework="megatron")
    rivals = offers.join(usual, on=["variant", "gpu"]).filter(pl.col("gpus_right") <= pl.col("gpus"))
    assert offers.height > 10 and rivals.height > 0
    assert (rivals["usd_per_mtok"] < 0.8 * rivals["usd_per_mtok_right"]).all()
    kept = free.filter(framework="transformers").select("variant", "gpu").unique()
    assert kept.height == usual.select("variant", "gpu").n_unique()


def test_it_takes_over_where_nothing_else_fits_even_for_adapters(plan):
    for method in ("full", "lora"):
        best = plan(model="llama-3.1-70b", method=method, sequence_length=131072, gpu="h100")[0]
        assert (best["rank"], best["framework"]) == (1, "megatron")


def test_where_neither_fits_the_shortfall_is_that_of_transformers(plan):
    assert [(row["verdict"], row["framework"]) for row in plan(**LARGE, gpu="l4", gpus=2)] == [("no", "transformers")]


def test_a_saving_that_is_too_small_to_be_offered_is_told():
    job = {"model": "qwen3-32b", "sequence_length": 4096, "train_tokens": 1e10, "deadline_days": 14}
    job |= {"global_batch_size": 256}
    free, named = (planned([job | more], only_gpus="mi300x, gh200-96gb") for more in ({}, {"framework": "megatron"}))
    saving = 1 - named.picks["usd_per_mtok"][0] / free.picks["usd_per_mtok"][0]
    assert free.picks["framework"][0] == "transformers" and 0.1 < saving < 1 / 3
    (told,) = (int(caution.split("%")[0][-2:]) / 100 for caution in free.cautions if "megatron" in caution)
    assert saving - 0.03 < told <= round(saving, 2)  # unasked, only its usual layouts are tried
    assert not any("megatron" in caution for caution in named.cautions)


def test_a_jobs_notes_are_those_of_the_framework_that_wins_it(sheet):
    job = {"model": "gpt-oss-120b", "optimizer": "adamw", "sequence_length": 4096, "train_tokens": 2e9}
    path = sheet(job | {"id": "free"}, job | {"id": "held", "framework": "transformers"})
    told = run("plan", path, "--gpu", "h200", "--no-report").stderr.splitlines()
    free, held = (next(line for line in told if line.startswith(f"note: {name}:")) for name in ("free", "held"))
    assert "planned with megatron" in free and "SDPA" not in free and "SDPA" in held
