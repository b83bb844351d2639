import pytest

SERVE = {"model": "llama-3.1-8b", "gpu": "h100", "sequence_length": 2048, "output_length": 512}
TRAIN = {"model": "llama-3.1-8b", "mode": "training", "gpu": "h100", "gpus": 8, "zero": 3, "sequence_length": 4096}


def test_decoding_cannot_beat_the_memory_bandwidth(estimate):
    row = estimate(**SERVE)
    least_ms = 1e3 * 2 * 7.5e9 / 3.35e12
    assert least_ms < row["tpot_ms"] < 2 * least_ms and row["bound"] == "bandwidth"


def test_throughput_agrees_with_the_latencies(estimate):
    row = estimate(**SERVE, batch_size=32, tp=2)
    seconds = (row["ttft_ms"] + 511 * row["tpot_ms"]) / 1e3
    assert row["tokens_per_s_per_gpu"] == pytest.approx(32 * 512 / seconds / 2)


def test_a_small_batch_reads_only_the_experts_that_it_touches(estimate):
    one, many = estimate({}, {"batch_size": 16}, **SERVE | {"model": "mixtral-8x7b", "gpu": "b200"})
    assert one["tpot_ms"] < 1e3 * one["weights_bytes"] / 7.7e12 < many["tpot_ms"]


def test_only_native_quantisation_speeds_up_prefill(estimate):
    wide, native, stored = estimate({}, {"precision": "fp8"}, {"precision": "int4"}, **SERVE)
    assert native["ttft_ms"] < wide["ttft_ms"] <= stored["ttft_ms"]
    assert stored["tpot_ms"] < wide["tpot_ms"]


def test_mfu_and_step_time_follow_from_the_throughput(estimate):
    row = estimate(**TRAIN, batch_size=2, grad_accum=4)
    flops = 6 * 7.505e9 + 6 * 32 * 4096 * 4096
    assert row["mfu"] == pytest.approx(row["tokens_per_s_per_gpu"] * flops / 989e12, rel=1e-3)
    assert row["step_time_ms"] == pytest.approx(1e3 * 8 * 4096 / row["tokens_per_s_per_gpu"])


@pytest.mark.parametrize(
    "change", [{"checkpointing": "full"}, {"offload": "optimizer"}, {"gpus": 512}, {"attention": "eager"}]
)
def test_what_slows_training(estimate, change):
    plain, slower = estimate({}, change, **TRAIN)
    assert slower["tokens_per_s_per_gpu"] < 0.95 * plain["tokens_per_s_per_gpu"]


def test_the_pipeline_bubble_shrinks_with_more_micro_batches(estimate):
    one, many = estimate({}, {"grad_accum": 61}, **TRAIN | {"gpus": 4, "pp": 4, "zero": 0})
    assert many["tokens_per_s_per_gpu"] / one["tokens_per_s_per_gpu"] == pytest.approx(4 * 61 / 64, rel=0.1)


def test_tensor_parallelism_over_pcie_is_bound_by_communication(estimate):
    assert estimate(**TRAIN | {"gpu": "h100-pcie-80gb", "tp": 8, "zero": 0})["bound"] == "communication"


def test_the_band_is_wider_without_measurements_and_gone_with_the_users_own(estimate):
    known, unknown, own = estimate({}, {"gpu": "gaudi3"}, {"gpus": 1, "measured_tokens_per_s_per_gpu": 99}, **SERVE)
    assert unknown["speed_band"] > known["speed_band"] > own["speed_band"] == 0
    assert own["tokens_per_s_per_gpu"] == 99 and "your measurement" in own["notes"]


@pytest.mark.parametrize(("framework", "low", "high"), [("megatron", 0.6, 0.75), ("nanotron", 0.85, 1.05)])
def test_the_stage_with_the_head_sets_a_pipelines_pace(estimate, framework, low, high):
    """Llama-3.1-8B's head is 2.4 layers' work: 34.4 in all, of which an even split gives the last stage 6.4."""
    run = TRAIN | {"model": "llama-3.1-8b", "framework": framework, "batch_size": 8, "grad_accum": 1024, "zero": 0}
    whole, staged = estimate({"gpus": 1}, {"gpus": 8, "pp": 8}, **run | {"sequence_length": 4096})
    assert low < staged["tokens_per_s_per_gpu"] / whole["tokens_per_s_per_gpu"] < high


def test_context_parallelism_sends_a_latents_expanded_keys(estimate):
    """61 layers of 128 heads of 192 + 128 in 16 bits, three times, through at most four ports of 50 GB/s."""
    run = {"model": "deepseek-ai/DeepSeek-V3", "framework": "megatron", "sequence_length": 131_072, "zero": 1}
    row = estimate(**TRAIN | run | {"gpus": 256, "tp": 2, "cp": 128, "ep": 256, "gpu": "h100"})
    assert row["step_time_ms"] > 1e3 * 3 * 61 * 131_072 * 128 * 320 * 2 / 2 / (4 * 50e9)


def test_sharded_experts_pool_no_ports(estimate):
    """With ep 8 each expert has one copy in a node. Its weights travel twice in 16 bits, and its gradients in 32."""
    run = {"model": "Qwen/Qwen3-235B-A22B", "framework": "torchtitan", "gpus": 256, "ep": 8}
    assert estimate(**TRAIN | run)["step_time_ms"] > 1e3 * 227e9 / 8 * (2 * 2 + 4) * (31 / 32) / 50e9


def test_offloaded_gradients_cross_to_the_host_and_back_in_each_micro_batch(estimate):
    """16 GB each way over PCIe 4, which carries at most 32 GB/s."""
    run = {"framework": "deepspeed", "gpu": "l40s", "gpus": 1, "zero": 2, "offload": "optimizer", "sequence_length": 64}
    one, many = estimate({}, {"grad_accum": 11}, **TRAIN | run)
    assert (many["step_time_ms"] - one["step_time_ms"]) / 10 > 1e3 * 2 * 16 / 32


def test_a_reference_pass_gathers_sharded_weights_once_more(estimate):
    """Short sequences on PCIe, so that the step is nearly all gathers."""
    run = TRAIN | {"model": "llama-3.1-70b", "method": "lora", "gpu": "l40s", "sequence_length": 64}
    plain, paired = estimate({}, {"objective": "dpo"}, **run)
    assert paired["step_time_ms"] / plain["step_time_ms"] == pytest.approx(3 / 2, rel=0.05)


def test_transformers_runs_llama_4_through_every_expert(estimate):
    scout = SERVE | {"model": "meta-llama/Llama-4-Scout-17B-16E-Instruct", "gpu": "b300", "sequence_length": 8704}
    plain, engine = estimate({"framework": "transformers"}, {"framework": "vllm"}, **scout)
    every_expert_ms = 1e3 * 8192 * 2 * (48 * 16 * 3 * 5120 * 8192) / 2.5e15
    assert plain["ttft_ms"] > every_expert_ms > engine["ttft_ms"]


def test_a_token_passes_only_the_adapters_of_its_own_experts(estimate):
    """128 experts' adapters of rank 256 have 13 billion parameters, and a token's 8 a sixteenth of them."""
    run = TRAIN | {"model": "qwen3-30b-a3b", "framework": "megatron", "gpu": "b300", "gpus": 1, "zero": 0}
    narrow, wide = estimate({"lora_rank": 1}, {"lora_rank": 256}, **run, method="lora", batch_size=4, grad_accum=64)
    all_adapters_s = 8 * 13e9 / 2.5e15
    assert 0 < 1 / wide["tokens_per_s_per_gpu"] - 1 / narrow["tokens_per_s_per_gpu"] < all_adapters_s
