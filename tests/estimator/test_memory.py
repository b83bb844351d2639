import random
import re

import polars as pl
import pytest
from conftest import GIB, planned, run

import gauge_batch

MIB = 2**20
P = 8_030_261_248  # Llama 3.1 8B
SEVEN_B = {
    "model_size": 7,
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "precision": "float16",
    "framework": "textbook",
}
TRAIN = {"model": "llama-3.1-8b", "mode": "training"}


def state(row):
    return row["weights_bytes"], row["gradients_bytes"], row["optimizer_bytes"]


def test_the_textbook_known_answer(estimate):
    serving, training = estimate({}, {"optimizer": "AdamW"}, **SEVEN_B)
    assert (serving["weights_bytes"], serving["kv_cache_bytes"]) == (14 * 10**9, 2**30)
    assert state(training) == (14 * 10**9, 28 * 10**9, 56 * 10**9)
    assert training["kv_cache_bytes"] is None
    assert training["activations_bytes"] == 32 * 2048 * (34 * 4096 + 5 * 32 * 2048)


@pytest.mark.parametrize(
    ("change", "per_token"),
    [
        ({"precision": "float32"}, 66 * 4096 + 9 * 32 * 2048),
        ({"attention": "flash"}, 34 * 4096),
        ({"checkpointing": "full"}, 2 * 4096),
        ({"tp": 4}, 10 * 4096 + (24 * 4096 + 5 * 32 * 2048) // 4),
    ],
)
def test_textbook_activations(estimate, change, per_token):
    assert estimate(**SEVEN_B | change, optimizer="adamw")["activations_bytes"] == 32 * 2048 * per_token


def test_llm_c_reproduces_its_log(estimate):
    changes = (
        {"checkpointing": "selective"},
        {},
        {"checkpointing": "full", "mixed_precision": "pure"},
        {"attention": "eager"},
    )
    logged, plain, lean, eager = estimate(*changes, model="gpt2", framework="llm.c", batch_size=4, sequence_length=1024)
    assert [size // MIB for size in state(logged)] == [237, 237, 3 * 124_475_904 * 4 // MIB]
    assert lean["optimizer_bytes"] // 2 // MIB == 474
    assert [row["activations_bytes"] // MIB for row in (plain, logged, lean, eager)] == [1590, 1326, 1182, 2739]
    assert logged["device_used_bytes"] / MIB == pytest.approx(3511, abs=1.5)


def test_units_choose_what_people_read(sheet):
    path = sheet("model,framework,batch_size,sequence_length", "gpt2,llm.c,4,1024")
    assert " 237 " in run("estimate", path, "--units", "MiB").stdout
    assert " 0.25 " in run("estimate", path, "--units", "GB").stdout


@pytest.mark.parametrize(
    ("change", "bytes_each"),
    [
        ({}, (4, 4, 8)),
        ({"mixed_precision": "pure"}, (2, 2, 4)),
        ({"mixed_precision": "master"}, (2, 2, 12)),
        ({"framework": "megatron"}, (2, 4, 12)),
        ({"framework": "megatron", "precision": "float16"}, (2, 2, 16)),
        ({"optimizer": "sgd"}, (4, 4, 0)),
        ({"optimizer": "lion"}, (4, 4, 4)),
        ({"trainable_params": 25}, (4, 1, 2)),
        ({"optimizer": "adamw_8bit", "framework": "torchtitan"}, (4, 4, 2.03125)),
        ({"framework": "deepspeed", "gpus": 8, "zero": 1}, (2, 2, 1.5)),
        ({"framework": "deepspeed", "gpus": 8, "zero": 2}, (2, 0.25, 1.5)),
        ({"framework": "deepspeed", "gpus": 8, "zero": 3}, (0.25, 0.25, 1.5)),
        ({"framework": "deepspeed", "zero": 2, "offload": "optimizer"}, (2, 0, 0)),
    ],
)
def test_bytes_for_each_parameter(estimate, change, bytes_each):
    assert state(estimate(**TRAIN | change)) == pytest.approx([P * size for size in bytes_each], abs=8)


def test_offload_says_what_the_host_needs(estimate):
    row = estimate(**TRAIN, framework="deepspeed", zero=3, offload="all")
    assert state(row) == (0, 0, 0)
    assert row["host_memory_bytes"] == 1.5 * 18 * P  # DeepSpeed's own estimator


def test_adapters(estimate):
    qv, integer = estimate({"method": "lora", "lora_targets": "qv", "lora_rank": 8}, {"precision": "int4"}, **TRAIN)
    assert qv["trainable_parameters"] == 32 * 8 * (4096 + 4096 + 4096 + 1024)
    assert qv["weights_bytes"] == 2 * P + 4 * qv["trainable_parameters"]
    assert integer["trainable_parameters"] == 41_943_040  # as peft prints it
    assert "adapters" in integer["notes"]


@pytest.mark.parametrize(("precision", "bits"), [("int4", 4.15625), ("nvfp4", 4.5), ("mxfp4", 4.25), ("fp8", 8)])
def test_quantisation_leaves_the_embeddings_at_16_bits(estimate, precision, bits):
    matrices = 6_979_321_856
    expected = matrices * bits / 8 + (P - matrices) * 2
    assert estimate(model="llama-3.1-8b", precision=precision)["weights_bytes"] == pytest.approx(expected, rel=1e-3)


def test_the_two_cases_that_calculators_miss(estimate):
    serving = estimate(model="llama-3.1-8b", batch_size=8, sequence_length=8192)
    assert (serving["weights_bytes"] + serving["kv_cache_bytes"]) / GIB == pytest.approx(23, abs=0.1)
    training = estimate(model="qwen2.5-0.5b", optimizer="adamw", mixed_precision="pure", batch_size=8)
    assert training["peak_allocated_bytes"] == pytest.approx(55_528_334_336, rel=0.005)


def test_allocator_options_change_only_what_is_reserved(estimate):
    options = (
        "default",
        "roundup_power2_divisions",
        "expandable_segments",
        "expandable_segments+roundup_power2_divisions",
        "expandable_segments:True,roundup_power2_divisions:16",
    )
    rows = estimate(*({"allocator": option} for option in options), **TRAIN, method="lora")
    default, roundup, expandable, both, pasted = (row["peak_reserved_bytes"] for row in rows)
    assert default > roundup > expandable > both == pasted
    assert len({row["peak_allocated_bytes"] for row in rows}) == 1


@pytest.mark.parametrize("framework", ["transformers", "vllm"])
def test_math_attention_overflows_one_max_1550_tile_and_fits_the_card(estimate, framework):
    rows = estimate(
        {"gpu": "max-1550"},
        {"gpu": "Max 1550 COMPOSITE"},
        model="llama-3.2-1b",
        framework=framework,
        attention="math",
        sequence_length=16384,
        output_length=1,
    )
    assert [row["verdict"] for row in rows] == ["no", "fits"]


@pytest.mark.parametrize(
    ("row", "told"),
    [
        ({"model": "llama-2-13b", "tp": 3}, "40 attention heads"),
        ({"gpu": "t4"}, "no bfloat16"),
        ({"model": "llama-2-7b", "sequence_length": 8192}, "limit of 4096"),
        ({"precision": "nf4"}, "does not run nf4"),
        ({"framework": "tensorrt-llm", "gpu": "mi300x"}, "mi300x is not a GPU that"),
        ({"cp": 2}, "cannot launch cp=2"),
        ({"framework": "tensorrt-llm", "precision": "fp8", "gpu": "a100"}, "cannot multiply in fp8"),
        ({**TRAIN, "precision": "fp8", "gpu": "a100"}, "cannot multiply in fp8"),
        ({"ep": 2}, "needs a model with experts"),
        ({**TRAIN, "framework": "nanotron", "zero": 3, "gpus": 8}, "no zero=3"),
        ({**TRAIN, "framework": "megatron", "zero": 3, "gpus": 8, "offload": "optimizer"}, "cannot step the shards"),
        ({**TRAIN, "framework": "llm-foundry", "checkpointing": "full"}, "needs two GPUs"),
        ({**TRAIN, "framework": "llm-foundry", "offload": "optimizer"}, "has no offload"),
        ({**TRAIN, "framework": "llm-foundry", "model": "gpt-oss-20b"}, "transformers 4.51"),
        ({"framework": "transformers", "model": "gemma-3-4b-it", "kv_precision": "int4"}, "no quantised cache"),
        ({**TRAIN, "framework": "vllm"}, "does not do training"),
        ({**TRAIN, "framework": "deepspeed", "pp": 2, "zero": 2}, "only with zero 0 or 1"),
        ({**TRAIN, "method": "full", "precision": "int4"}, "cannot take gradients"),
    ],
)
def test_what_cannot_start_is_unsupported_and_keeps_its_figures(estimate, row, told):
    found = estimate(**{"model": "llama-3.1-8b", "gpu": "h100"} | row)
    assert found["verdict"] == "unsupported" and told in found["reason"]
    assert found["weights_bytes"] > 0


def test_a_long_context_can_be_declared_and_is_only_a_note_in_training(estimate):
    declared, training = estimate(
        {"max_position_embeddings": 8192}, {"method": "qlora"}, model="llama-2-7b", sequence_length=8192, gpu="b200"
    )
    assert declared["verdict"] == training["verdict"] == "fits"
    assert "past the model's context" in training["notes"]


def test_the_largest_counts_do_not_wrap_into_a_fit(estimate):
    row = estimate(**TRAIN, batch_size=2**20, sequence_length=2**27, attention="eager", gpu="b200")
    assert row["verdict"] == "no" and row["peak_allocated_bytes"] > 10**18


def random_scenarios(count=1500):
    pick = random.Random(7).choice
    models = ("llama-3.2-1b", "qwen3-30b-a3b", "gemma-2-9b", "gpt2", "deepseek-v2-lite", "Nemotron-H-8B", "gpt-oss-20b")
    rows = []
    for _ in range(count):
        row = {
            "model": pick(models),
            "batch_size": pick([1, 2, 7, 32]),
            "sequence_length": pick([300, 1024, 5000]),
            "attention": pick(["flash", "eager", "math"]),
            "gpu": pick([None, "l4", "h100", "mi300x"]),
            "precision": pick(["bfloat16", "float32", "fp8", "int4"]),
            "tp": pick([1, 2]),
            "pp": pick([1, 3]),
        }
        if pick([True, False]):
            row |= {
                "mode": "training",
                "framework": pick(["transformers", "deepspeed", "megatron", "torchtitan", "textbook", "llm.c"]),
                "zero": pick(range(4)),
                "checkpointing": pick(["none", "selective", "full"]),
                "method": pick([None, "lora"]),
                "optimizer": pick(["adamw", "adafactor", "muon", "adamw_8bit"]),
                "loss": pick(["standard", "fused"]),
                "offload": pick(["none", "optimizer", "all"]),
                "grad_accum": pick([1, 4]),
            }
        else:
            row |= {
                "framework": pick(["vllm", "sglang", "tensorrt-llm", "transformers", "textbook"]),
                "output_length": 100,
            }
        rows.append(row | {"gpus": row["tp"] * row["pp"] * pick([1, 4])})
    return pl.DataFrame(rows, infer_schema_length=None)


@pytest.mark.parametrize("column", ["batch_size", "sequence_length"])
def test_more_tokens_never_need_less_memory(column):
    scenarios = random_scenarios()
    before, after = (gauge_batch.estimate(frame) for frame in (scenarios, scenarios.with_columns(pl.col(column) * 2)))
    for name in (
        "peak_allocated_bytes",
        "peak_reserved_bytes",
        "device_used_bytes",
        "needed_bytes",
        "activations_bytes",
    ):
        assert (after[name] >= before[name]).all(ignore_nulls=False), name


def test_allocated_is_at_most_reserved_is_at_most_used():
    found = gauge_batch.estimate(random_scenarios())
    assert (found["weights_bytes"] <= found["peak_allocated_bytes"]).all(ignore_nulls=False)
    assert (found["peak_allocated_bytes"] <= found["peak_reserved_bytes"]).all(ignore_nulls=False)
    assert (found["peak_reserved_bytes"] <= found["device_used_bytes"]).all(ignore_nulls=False)
    fitting = found.filter(verdict="fits")
    assert fitting.height > 100 and (fitting["device_used_bytes"] <= fitting["capacity_bytes"]).all()


@pytest.mark.parametrize(
    "split", [{"tp": 8}, {"pp": 4}, {"gpus": 16, "zero": 3}, {"gpus": 32, "tp": 2, "pp": 2, "ep": 8, "zero": 3}]
)
def test_shards_add_up_to_the_whole(estimate, split):
    whole, shard = estimate({}, split, model="mixtral-8x7b", mode="training", framework="torchtitan")
    for total, part in zip(state(whole), state(shard), strict=True):
        assert total <= part * shard["gpus"] <= 1.03 * total  # norms and routers are replicated


TITAN = {"model": "llama-3.1-70b", "mode": "training", "framework": "torchtitan", "gpus": 128, "tp": 2, "zero": 3}


@pytest.mark.parametrize("zero", [2, 3])
def test_a_torchtitan_pipeline_holds_its_stage_whole(estimate, zero):
    """A quarter of 70.6 billion parameters, gathered in 16 bits with their gradients in 32."""
    row = estimate(**TITAN | {"pp": 2, "zero": zero, "grad_accum": 4, "checkpointing": "full", "gpu": "h100"})
    assert row["peak_allocated_bytes"] > 70.6e9 / 4 * 6 and row["verdict"] == "no"


def test_torchtitan_keeps_the_whole_sequences_keys_and_values(estimate):
    """Each GPU has 4,096 tokens either way. 80 layers keep K and V of 4 heads of 128, in 16 bits."""
    short, long = estimate({"sequence_length": 4096}, {"sequence_length": 131_072, "cp": 32}, **TITAN)
    gathered_bytes = 80 * (131_072 - 4096) * 2 * 4 * 128 * 2
    assert long["activations_bytes"] - short["activations_bytes"] == pytest.approx(gathered_bytes, rel=0.02)


def test_an_interleaved_pipelines_last_stage_holds_more_beside_the_logits(estimate):
    """(7 − 1) × 3 + 1 chunks of a seventh of a stage, where the logits make this stage the fullest."""
    run = {"model": "gemma-2-9b", "mode": "training", "framework": "megatron", "sequence_length": 8192, "gpus": 3}
    plain, woven = estimate({"grad_accum": 1}, {"virtual_stages": 7, "grad_accum": 12}, **run | {"pp": 3})
    layers_bytes = 14 * 8192 * 2 * (3 * 14_336 + 4 * 3584)  # the least that 14 layers keep of a micro-batch
    assert woven["activations_bytes"] - plain["activations_bytes"] > (19 / 7 - 1) * layers_bytes


def test_beside_a_prefix_cache_sglang_keeps_whole_windows_and_more_states(estimate):
    def added_bytes(**row):
        row |= {"gpu": "b300", "batch_size": 4, "sequence_length": 16_000, "max_batched_tokens": 1024}
        rows = estimate({}, {"cached_prompt_share": 0.5}, **row)
        return rows[1]["peak_allocated_bytes"] - rows[0]["peak_allocated_bytes"]

    # Gemma 3 has 52 sliding layers of 16 heads of 128, with a window of 1,024.
    past_window_bytes = (4 * (16_000 - 1024 - 128) - 2 * 1024) * 52 * 2 * 16 * 128 * 2
    assert added_bytes(model="google/gemma-3-27b-it", framework="sglang") == pytest.approx(past_window_bytes, rel=0.01)
    assert added_bytes(model="google/gemma-3-27b-it", framework="vllm") == 0
    # Qwen3.5 has 48 recurrent layers of 48 heads of 128 × 128, in 32 bits.
    state_bytes = 48 * 48 * 128 * 128 * 4
    assert added_bytes(model="Qwen/Qwen3.5-27B", framework="sglang") == pytest.approx(4 * 4 * state_bytes, rel=0.1)


def test_offload_needs_a_host_that_holds_it(estimate):
    """70 billion parameters take over 1,100 GB for their master weights, moments and gradients."""
    run = {"model": "llama-3.1-70b", "framework": "deepspeed", "optimizer": "adamw", "offload": "all"}
    run |= {"checkpointing": "full"}
    one, four, shared = estimate({"gpu": "gh200"}, {"gpu": "gh200", "gpus": 4}, {"gpu": "gb10", "gpus": 8}, **run)
    assert (one["verdict"], four["verdict"], shared["verdict"]) == ("unsupported", "fits", "unsupported")
    assert "480 GB" in one["reason"]
    (told,) = (said for said in planned([run | {"gpu": "h100", "gpus": 16}]).cautions if "host memory" in said)
    assert "(1775 GiB)" in told  # 18 bytes a parameter, and half as much again for pinned copies
    assert planned([run], only_gpus="gh200").picks["gpus"].item() > 2


def test_fsdp_keeps_its_shard_beside_the_weights_that_it_leaves_gathered(estimate):
    run = {"model": "llama-3.1-8b", "method": "lora", "gpu": "h100", "gpus": 2, "sequence_length": 128}
    copied, gathered = estimate({"zero": 0}, {"zero": 2}, **run)
    assert gathered["peak_allocated_bytes"] - copied["peak_allocated_bytes"] == pytest.approx(16.06e9 / 2, rel=0.05)


def test_adafactor_has_nothing_to_factor_in_deepspeeds_flat_partition(estimate):
    row = estimate(model="llama-3.1-8b", optimizer="adafactor", framework="deepspeed", gpus=8, zero=2)
    assert row["optimizer_bytes"] == pytest.approx((4 + 4) * 8.03e9 / 8, rel=0.001)


# torchtitan's trainer at b5bcd76 on fake tensors, as one rank of a fake process group: its live tensors in GiB.
@pytest.mark.parametrize(("row", "traced_gib"), [
    ({"model": "llama-3.1-70b", "gpus": 64, "tp": 8, "batch_size": 2, "sequence_length": 7168, "grad_accum": 4}, 94.3),
    ({"model": "llama-3.1-8b", "gpus": 16, "pp": 2, "cp": 4, "sequence_length": 32768, "grad_accum": 128}, 81.2),
    ({"model": "qwen3-30b-a3b", "gpus": 32, "tp": 4, "batch_size": 2, "sequence_length": 8192}, 112.9),
    ({"model": "qwen3-30b-a3b", "gpus": 64, "pp": 2, "ep": 8, "batch_size": 2, "sequence_length": 8192,
      "grad_accum": 32}, 166.7),
])  # fmt: skip
def test_torchtitan_keeps_gathered_inputs_routed_copies_and_a_buffer_for_each_hop(estimate, row, traced_gib):
    found = estimate(framework="torchtitan", zero=3, checkpointing="none", gpu="b300", **row)
    assert found["peak_allocated_bytes"] == pytest.approx(traced_gib * GIB, rel=0.06)
    assert found["needed_high_bytes"] > 1.05 * traced_gib * GIB


def test_megatron_splits_the_context_of_sinks_by_their_kv_heads(estimate):
    run = {"model": "gpt-oss-20b", "framework": "megatron", "sequence_length": 65536, "gpu": "b300", "gpus": 16}
    even, uneven = estimate({"cp": 8}, {"cp": 16}, **run, ep=8, checkpointing="full")
    assert (even["verdict"], uneven["verdict"]) == ("fits", "unsupported") and "8 KV heads" in uneven["reason"]


def test_megatron_does_not_fit_where_it_could_not_resume(estimate):
    """Its own loading code, on meta tensors, took 156.2 GiB on 8 GPUs."""
    run = {"model": "mixtral-8x7b", "framework": "megatron", "gpu": "h200", "ep": 8, "zero": 1, "checkpointing": "full"}
    short, roomy = estimate({"gpus": 8}, {"gpus": 32}, **run, sequence_length=4096)
    assert (short["verdict"], roomy["verdict"]) == ("tight", "fits") and "resuming" not in (roomy["notes"] or "")
    told_gib = float(re.search(r"resuming from a checkpoint takes about (\d+) GiB", short["notes"])[1])
    assert told_gib - short["needed_bytes"] / GIB == pytest.approx(156.2 - short["peak_allocated_bytes"] / GIB, abs=2)


def test_megatron_shards_neither_sgd_nor_a_pipelines_weights(estimate):
    run = {"model": "llama-3.1-8b", "framework": "megatron", "gpu": "b300", "gpus": 8, "optimizer": "sgd_momentum"}
    rows = estimate({"zero": 0}, {"zero": 1}, {"zero": 3, "pp": 2, "optimizer": "adamw"}, **run)
    assert [row["verdict"] for row in rows] == ["fits", "unsupported", "unsupported"]
    assert planned([run]).options.filter(rank=1)["zero"].item() == 0


def test_the_band_covers_megatrons_own_fused_loss(estimate):
    """Traced at 76.0 GiB, which leaves no room for the device's overhead."""
    run = {"model": "qwen3-1.7b", "framework": "megatron", "gpu": "h100", "gpus": 8, "zero": 1, "loss": "fused"}
    assert estimate(**run, sequence_length=65536, checkpointing="full")["verdict"] == "tight"


# The Trainer with the launcher's flags, on fake tensors, as one rank of a fake process group: its live tensors in GiB.
@pytest.mark.parametrize(("row", "traced_gib"), [
    ({"model": "mixtral-8x22b", "gpus": 64}, 365.3), ({"model": "mixtral-8x7b", "gpus": 16}, 103.7),
    ({"model": "mixtral-8x22b", "gpus": 16, "method": "lora", "sequence_length": 16384}, 74.6),
    ({"model": "mixtral-8x7b", "gpus": 8, "framework": "deepspeed", "checkpointing": "none", "sequence_length": 2048},
     197.3),
])  # fmt: skip
def test_fsdp_pads_stacked_experts_and_deepspeed_keeps_them_gathered(estimate, row, traced_gib):
    run = {"framework": "transformers", "optimizer": "adamw", "zero": 3, "checkpointing": "full", "gpu": "h100"}
    found = estimate(**run | {"sequence_length": 4096} | row)
    assert found["peak_allocated_bytes"] == pytest.approx(traced_gib * GIB, rel=0.1) and found["verdict"] != "fits"


def test_where_more_gpus_only_pad_the_experts_the_miss_is_the_nearest_and_has_a_fix():
    run = {"model": "mixtral-8x7b", "framework": "transformers", "gpu": "h100", "train_tokens": 1e9}
    found = planned([run])
    assert found.options.select("gpus", "verdict").row(0) == (8, "no")
    assert "8 experts over no more GPUs" in found.options["reason"][0]
    assert "framework deepspeed" in found.advice.fixes["change"].to_list()


@pytest.mark.parametrize(("row", "traced_gib"), [
    ({"model": "llama-3.1-8b", "zero": 2, "grad_accum": 16, "sequence_length": 1024}, 29.9),
    ({"model": "qwen2.5-7b", "zero": 1, "sequence_length": 512}, 34.4),
    ({"model": "google/gemma-3-4b-it", "framework": "transformers", "offload": "none", "gpus": 4, "zero": 3,
      "loss": "fused", "sequence_length": 114688}, 97.4),
])  # fmt: skip
def test_the_band_covers_deepspeeds_offloading_and_a_long_windows_mask(estimate, row, traced_gib):
    run = {"framework": "deepspeed", "offload": "optimizer", "checkpointing": "full", "gpu": "h200", "gpus": 1}
    assert 1 < estimate(**run | row, optimizer="adamw")["needed_high_bytes"] / (traced_gib * GIB) < 1.15


@pytest.mark.parametrize(("model", "gpus", "traced_gib"), [("qwen2.5-7b", 1, 141.9), ("llama-2-7b", 8, 138.1)])
def test_nanotron_holds_its_16_bit_gradients_until_the_backward_pass_ends(estimate, model, gpus, traced_gib):
    """Traced with nanotron's accumulator around transformers' model."""
    row = estimate(model=model, framework="nanotron", gpu="h200", gpus=gpus, zero=0, checkpointing="full")
    assert row["peak_allocated_bytes"] / GIB == pytest.approx(traced_gib, rel=0.02) and row["verdict"] == "no"


@pytest.mark.parametrize(("row", "traced_gib"), [
    ({"model": "gemma-3-4b-it", "gpu": "l40s", "prompt_length": 100_000}, 52.1),
    ({"batch_size": 2, "prompt_length": 90_000}, 91.9),  # with one prompt padded
    ({"model": "MiniCPM3-4B", "gpu": "l4", "batch_size": 40, "prompt_length": 512, "output_length": 7680}, 24.0),
    ({"gpu": "l4", "batch_size": 18, "prompt_length": 512, "output_length": 7680, "kv_precision": "int4"}, 26.3),
    ({"framework": "llm-foundry", "gpus": 8, "zero": 3, "batch_size": 12, "sequence_length": 4096,
      "checkpointing": "full"}, 108.9),
    ({"framework": "llm-foundry", "gpus": 8, "zero": 3, "batch_size": 2, "sequence_length": 4096}, 81.2),
])  # fmt: skip
def test_the_band_covers_what_the_frameworks_own_code_was_traced_at(estimate, row, traced_gib):
    found = estimate(**{"model": "llama-3.1-8b", "framework": "transformers", "gpu": "h100"} | row)
    assert traced_gib < found["needed_high_bytes"] / GIB < 1.3 * traced_gib and found["verdict"] != "fits"
