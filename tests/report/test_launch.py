"""Launcher settings, against lines written by hand from each framework's flags. tools/launchers.py has them parsed."""

import json
import shlex
import shutil

import pytest
from conftest import EXAMPLES, planned

from gauge_batch.report.launch import commands

TRAIN = {"model": "llama-3.2-1b", "mode": "training", "gpu": "h100", "sequence_length": 1024, "batch_size": 2}
SERVE = {"model": "mixtral-8x7b", "gpu": "h100", "gpus": 8, "tp": 4, "pp": 2, "ep": 4, "batch_size": 16}
SERVE |= {"sequence_length": 4096, "gpu_memory_utilization": 0.85, "max_batched_tokens": 1000}
SPLIT = TRAIN | {"model": "mixtral-8x7b", "gpus": 128, "tp": 2, "pp": 4, "cp": 2, "ep": 8, "grad_accum": 3}
MIXTRAL = "mistralai/Mixtral-8x7B-v0.1"
MEETING = '--rdzv-backend c10d --rdzv-endpoint "$MASTER_ADDR:29500"'
CASES = {
    "vllm": (
        SERVE | {"precision": "fp8", "kv_precision": "fp8"},
        f"vllm serve {MIXTRAL} --tensor-parallel-size 4 --pipeline-parallel-size 2 --enable-expert-parallel "
        "--quantization fp8_per_tensor --kv-cache-dtype fp8 --max-model-len 4096 --max-num-seqs 16 "
        "--max-num-batched-tokens 1000 --gpu-memory-utilization 0.85",
    ),
    "sglang": (
        SERVE,
        f"python -m sglang.launch_server --model-path {MIXTRAL} --tp-size 4 --pp-size 2 --ep-size 4 --dtype bfloat16 "
        "--context-length 4096 --max-running-requests 16 --chunked-prefill-size 1000 --mem-fraction-static 0.85",
    ),
    "tensorrt-llm": (
        SERVE,
        f"trtllm-serve {MIXTRAL} --tp_size 4 --pp_size 2 --ep_size 4 --max_seq_len 4096 --max_batch_size 16 "
        "--max_num_tokens 1000 --enable_chunked_prefill --free_gpu_memory_fraction 0.85",
    ),
    "megatron": (
        SPLIT | {"zero": 1, "checkpointing": "full"},
        f"CUDA_DEVICE_MAX_CONNECTIONS=1 torchrun --nnodes 16 --nproc-per-node 8 {MEETING} pretrain_gpt.py "
        "--num-layers 32 --hidden-size 4096 --num-attention-heads 32 --group-query-attention --num-query-groups 8 "
        "--kv-channels 128 --ffn-hidden-size 14336 --swiglu --attention-dropout 0 --hidden-dropout 0 "
        "--num-experts 8 --moe-router-topk 2 "
        "--moe-ffn-hidden-size 14336 --moe-grouped-gemm --moe-aux-loss-coeff 1e-2 --normalization RMSNorm "
        "--position-embedding-type rope "
        "--disable-bias-linear --untie-embeddings-and-output-weights --vocab-size 32000 "
        "--max-position-embeddings 1024 --tensor-model-parallel-size 2 --pipeline-model-parallel-size 4 "
        "--context-parallel-size 2 --expert-model-parallel-size 8 --expert-tensor-parallel-size 1 "
        "--moe-token-dispatcher-type alltoall "
        "--sequence-parallel --use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather "
        "--micro-batch-size 2 --global-batch-size 48 --seq-length 1024 --no-create-attention-mask-in-dataloader "
        "--bf16 --optimizer adam --recompute-granularity full --recompute-method uniform --recompute-num-layers 1",
    ),
    "torchtitan": (
        SPLIT | {"model": "qwen3-30b-a3b", "zero": 3, "checkpointing": "none", "grad_accum": 5},
        f"PYTORCH_ALLOC_CONF=expandable_segments:True torchrun --nnodes 16 --nproc-per-node 8 {MEETING} "
        "-m torchtitan.train --module qwen3 --config qwen3_30b_a3b --parallelism.data_parallel_replicate_degree 1 "
        "--parallelism.data_parallel_shard_degree 8 --parallelism.tensor_parallel_degree 2 "
        "--parallelism.pipeline_parallel_degree 4 --parallelism.context_parallel_degree 2 "
        "--parallelism.expert_parallel_degree 8 --parallelism.num_pp_microbatches 5 "
        "--parallelism.pipeline_parallel_schedule 1F1B --parallelism.pipeline_parallel_first_stage_less_layers 0 "
        "--parallelism.pipeline_parallel_last_stage_less_layers 0 "
        "--training.num_tokens_per_microbatch_per_dp_rank 2048 "
        "--training.num_tokens_per_train_step 81920 --training.max_context_length 1024 "
        "--training.disable_cuda_graphs --optimizer.implementation fused activation-checkpoint:none",
    ),
    "transformers": (
        TRAIN | {"gpus": 4, "zero": 3, "grad_accum": 5, "checkpointing": "full", "loss": "fused"},
        "torchrun --nnodes 1 --nproc-per-node 4 train.py --per_device_train_batch_size 2 "
        "--gradient_accumulation_steps 5 --bf16 --optim adamw_torch_fused --use_liger_kernel --fsdp --fsdp_config "
        """'{"activation_checkpointing": true, "cpu_offload": false, "cpu_ram_efficient_loading": true, """
        """"reshard_after_forward": true}' """
        """--accelerator_config '{"gradient_accumulation_kwargs": {"sync_each_batch": true}}'""",
    ),
    "deepspeed": (
        TRAIN | {"gpus": 16, "zero": 2, "pp": 1, "checkpointing": "none", "precision": "float16"},
        f"torchrun --nnodes 2 --nproc-per-node 8 {MEETING} train.py --per_device_train_batch_size 2 "
        "--gradient_accumulation_steps 1 --fp16 --optim adamw_torch_fused --deepspeed "
        """'{"fp16": {"enabled": true}, "gradient_accumulation_steps": 1, "train_micro_batch_size_per_gpu": 2, """
        """"zero_optimization": {"stage": 2}}'""",
    ),
    "nanotron": (
        TRAIN | {"gpus": 64, "tp": 2, "pp": 4, "zero": 1, "grad_accum": 5, "checkpointing": "none"},
        "parallelism: dp 8, tp 2, pp 4, pp_engine 1f1b, tp_mode REDUCE_SCATTER, recompute_layer false; "
        "model: dtype bfloat16; optimizer: zero_stage 1, accumulate_grad_in_fp32 true, optimizer_factory.name adamW; "
        "tokens: micro_batch_size 2, batch_accumulation_per_replica 5, sequence_length 1024",
    ),
    "llm-foundry": (
        TRAIN | {"gpus": 8, "zero": 2, "grad_accum": 3, "checkpointing": "full"},
        "PYTORCH_ALLOC_CONF=expandable_segments:True composer -n 8 train.py train.yaml max_seq_len=1024 "
        "variables.max_seq_len=1024 "
        "device_train_microbatch_size=2 global_train_batch_size=48 precision=amp_bf16 optimizer.name=decoupled_adamw "
        "fsdp_config.sharding_strategy=SHARD_GRAD_OP fsdp_config.activation_checkpointing=true "
        "model.use_flash_attention_2=true",
    ),
    "llm.c": (
        TRAIN | {"model": "gpt2", "gpus": 4, "zero": 1, "grad_accum": 8, "checkpointing": "selective"},
        "mpirun -np 4 ./train_gpt2cu -e gpt2:d12 -b 2 -t 1024 -d 65536 -z 1 -r 1 -w 1",
    ),
}


def launchers(rows):
    return commands(planned(rows).picks).to_list()


def test_each_frameworks_line():
    found = launchers([row | {"framework": name} for name, (row, _) in CASES.items()])
    assert [line.partition(" # ")[0] for line in found] == [line for _, line in CASES.values()]


def test_what_an_estimate_assumed_is_a_flag_where_there_is_one():
    tuned = TRAIN | {"gpus": 8, "tp": 1, "pp": 1, "cp": 1}
    found = launchers(
        [
            tuned | {"optimizer": "adamw_8bit", "zero": 0, "allocator": "expandable_segments"},
            tuned | {"framework": "megatron", "precision": "fp8", "offload": "optimizer"},
            tuned | {"framework": "deepspeed", "offload": "all", "zero": 3},
            {"model": "nvidia/Llama-3.1-70B-Instruct-FP8", "gpu": "h200", "kv_precision": "bfloat16"},
        ]
    )
    trainer, megatron, deepspeed, served = (shlex.split(line, comments=True) for line in found)
    assert trainer[0] == "PYTORCH_ALLOC_CONF=expandable_segments:True" and "adamw_bnb_8bit" in trainer
    assert {"--fp8-format", "--optimizer-cpu-offload"} <= set(megatron)
    on_host = {"stage": 3, "offload_optimizer": {"device": "cpu"}, "offload_param": {"device": "cpu"}}
    assert json.loads(deepspeed[-1])["zero_optimization"] == on_host
    # Or the engine would take the fp8 cache that the checkpoint names.
    assert served[served.index("--kv-cache-dtype") + 1] == "bfloat16" and "--quantization" not in served


def test_what_has_no_flag_is_said_beside_the_line():
    lora, generate, packed = launchers(
        [
            TRAIN | {"gpus": 1, "method": "qlora", "lora_rank": 8},
            {"model": "gpt2", "gpu": "l4", "framework": "hf", "sequence_length": 512},
            {"model": "llama-3.1-8b", "gpu": "l4", "precision": "awq"},
        ]
    )
    remark = lora.partition(" # ")[2]
    assert all(words in remark for words in ("1024 tokens", "bnb_4bit_use_double_quant=True", "adapters of rank 8"))
    assert generate.startswith('from_pretrained("openai-community/gpt2", dtype="bfloat16"')
    assert packed.endswith("# Name a checkpoint of this model in awq.")


def test_interleaving_tuning_and_the_objective_are_in_the_line():
    deep = TRAIN | {"model": "llama-3.1-8b", "gpus": 8, "tp": 2, "pp": 4, "cp": 1, "global_batch_size": 64}
    even, uneven, paired, long = launchers(
        [
            deep | {"virtual_stages": 2, "tuning": "tuned", "precision": "fp8"},
            deep | {"virtual_stages": 3},
            TRAIN | {"gpus": 1, "objective": "dpo"},
            TRAIN | {"gpus": 1, "framework": "torchtitan", "sequence_length": 32768, "checkpointing": "full"},
        ]
    )
    assert "--num-layers-per-virtual-pipeline-stage 4" in even and "--global-batch-size 64" in even
    assert "--fp8-param-gather --tp-comm-overlap" in even
    assert "-layout 'Ett|" + "ttt|" * 8 + "tt|tt|ttL'" in uneven
    assert "Train by DPO in TRL" in paired and "--loss.num_chunks 32" in long


def test_a_server_across_nodes_says_how_they_meet():
    (line,) = launchers([{"model": "llama-3.1-405b", "gpu": "h100", "gpus": 16, "tp": 8, "pp": 2}])
    assert '--nnodes 2 --node-rank "$NODE_RANK" --master-addr "$MASTER_ADDR" # Run it on each node' in line


def test_arithmetic_and_what_does_not_run_have_none():
    assert launchers([TRAIN | {"framework": "textbook"}, SERVE | {"gpu": "t4"}]) == [None, None]


@pytest.mark.parametrize(("folder", "word"), [("my $(model) & co", "my $(model) & co"), ("--it's", "./--it's")])
def test_a_models_path_stays_one_word(tmp_path, folder, word):
    shutil.copytree(EXAMPLES / "models/own", tmp_path / folder)
    (line,) = launchers([{"model": f"{folder}/config.json", "gpu": "h100", "sequence_length": 512}])
    assert shlex.split(line)[:3] == ["vllm", "serve", word]


SGLANG = {"framework": "sglang", "gpu": "h200", "gpus": 1}


def test_sglangs_chunk_is_of_whole_pages():
    row = SGLANG | {"model": "llama-3.1-8b", "max_batched_tokens": 10_000}
    hopper, blackwell = launchers([row, row | {"gpu": "b200"}])
    assert "--chunked-prefill-size 10000 " in hopper and "--chunked-prefill-size 9984 " in blackwell


def test_sglangs_decode_server_keeps_no_states_for_requests_in_transfer():
    (line,) = launchers([SGLANG | {"model": "Qwen/Qwen3.5-27B", "gpus": 2, "prefill_gpus": 1, "batch_size": 4}])
    assert ["--disaggregation-decode-extra-slots 0" in server for server in line.splitlines()] == [False, True]


@pytest.mark.parametrize(("row", "flags"), [
    ({"model": "llama-3.1-8b"}, ""),
    ({"model": "openai/gpt-oss-20b"}, "--disable-radix-cache"),
    ({"model": "Qwen/Qwen3.5-27B"}, "--disable-radix-cache"),
    ({"model": "google/gemma-3-27b-it"}, "--disable-radix-cache --attention-backend flashinfer"),
    ({"model": "google/gemma-3-27b-it", "cached_prompt_share": 0.5}, "--swa-full-tokens-ratio 1"),
    ({"model": "google/gemma-3-27b-it", "sequence_length": 1024}, "--swa-full-tokens-ratio 1"),
    # A window of 128, a lag of 128 and two pages of 256 for each request, and two chunks: 19,456 of 65,536 tokens.
    ({"model": "deepseek-ai/DeepSeek-V4-Flash", "gpus": 2, "tp": 2, "pp": 1},
     "--disable-radix-cache --swa-full-tokens-ratio 0.2969"),
    ({"model": "Qwen/Qwen3.5-27B", "cached_prompt_share": 0.5}, "--max-mamba-cache-size 20"),
])  # fmt: skip
def test_sglang_is_told_to_size_its_pools_as_they_were_estimated(row, flags):
    (line,) = launchers([SGLANG | {"batch_size": 4, "sequence_length": 16_384} | row])
    assert " ".join(line.partition("--mem-fraction-static")[2].partition("#")[0].split()[1:]) == flags


def test_grpo_and_recurrent_layers_name_what_their_estimates_rest_on():
    run = TRAIN | {"gpu": "h200", "gpus": 1, "method": "lora", "batch_size": 1}
    grpo, hybrid = launchers([run | {"objective": "grpo"}, run | {"model": "Qwen/Qwen3.5-27B"}])
    # 0.9 of the device, less 2.5 GB of weights in 150.
    assert "gpu_memory_utilization of 0.88 and a longest sequence of 1024" in grpo
    assert "flash-linear-attention" in hybrid and "flash-linear-attention" not in grpo


def test_a_sharded_model_is_not_loaded_whole_where_it_has_no_room():
    run = TRAIN | {"model": "llama-3.1-70b", "zero": 3, "checkpointing": "full", "batch_size": 1}
    run |= {"framework": "transformers"}
    qlora = run | {"method": "qlora", "gpus": 8}
    full, small, roomy = launchers([run | {"gpus": 32}, qlora | {"gpu": "rtx-a5000"}, qlora | {"batch_size": 16}])
    assert '"cpu_ram_efficient_loading": true' in full and 'dtype="bfloat16"' in full
    assert ['device_map="cpu"' in line for line in (full, small, roomy)] == [False, True, False]


def test_the_script_is_told_what_sharding_needs_of_the_model():
    run = TRAIN | {"gpu": "b300", "gpus": 8, "zero": 3, "checkpointing": "full", "method": "lora"}
    oss = run | {"model": "gpt-oss-120b"}
    fsdp, deepspeed, tower = launchers(
        [oss, oss | {"framework": "deepspeed"}, run | {"model": "google/gemma-3-27b-it"}]
    )
    assert "dequantize=True" in fsdp and "dequantize" not in deepspeed and "this model in 16 bits" in deepspeed
    assert "get_text_config().use_cache = False" in tower and "use_cache" not in fsdp


def test_lines_go_round_what_fails_in_the_first_step():
    run = TRAIN | {"model": "llama-3.1-8b", "framework": "transformers", "gpu": "b300", "gpus": 8, "zero": 3}
    lora = run | {"method": "lora", "loss": "fused"}
    whole, sharded, offloaded, muon, audio = launchers([
        lora | {"zero": 0}, lora, run | {"offload": "all"}, run | {"framework": "deepspeed", "optimizer": "muon"},
        run | {"model": "google/gemma-4-E4B-it"},
    ])  # fmt: skip
    assert "--use_liger_kernel" in whole and "--use_liger_kernel" not in sharded and "SFTTrainer" in sharded
    assert offloaded.startswith("ACCELERATE_USE_FSDP=true FSDP_OFFLOAD_PARAMS=true torchrun")
    assert '"reduce_scatter": false' in muon and 'attn_implementation={"text_config": "sdpa"}' in audio


def test_lines_ask_for_what_the_defaults_would_refuse():
    run = TRAIN | {"gpu": "b300", "gpus": 16, "checkpointing": "full", "batch_size": 1, "sequence_length": 8192}
    sinks, window, flex = launchers([
        run | {"cp": 2, "ep": ep, "framework": framework, "model": model}
        for framework, model, ep in [
            ("megatron", "gpt-oss-20b", 8), ("megatron", "gemma-2-9b", 1), ("torchtitan", "gpt-oss-20b", 8)
        ]
    ])  # fmt: skip
    assert "--cp-comm-type a2a" in sinks and "--cp-comm-type all_gather" in window and "attn_backend to flex" in flex
    assert "--quick-geglu" in sinks and "--swiglu" not in sinks
    # 80 layers make 16 stages of 5, and no one size makes 24.
    piped = run | {"model": "llama-3.1-70b", "framework": "torchtitan", "pp": 4, "grad_accum": 8}
    two, six, four = launchers([piped | {"virtual_stages": n} for n in (2, 6, 4)])
    assert "layers_per_stage" not in two + six and "layers_per_stage 5 " in four and "24 even stages" in six


def test_one_gpu_runs_without_ddp_unless_its_state_is_sharded():
    one = TRAIN | {"gpus": 1}
    found = launchers([one | {"zero": 0}, one | {"offload": "all"}, one | {"framework": "deepspeed"}])
    assert found[0].startswith("CUDA_VISIBLE_DEVICES=0 python train.py ")
    assert [line.split()[0] for line in found[1:]] == ["torchrun", "torchrun"]


@pytest.mark.parametrize(("row", "flags"), [
    ({"objective": "dpo"}, "--bf16 true --activation_checkpointing false --max_length 2048"),
    ({"objective": "dpo", "loss": "fused", "mixed_precision": "pure", "checkpointing": "full"},
     "--bf16 false --activation_checkpointing true --max_length 2048"),
    ({"objective": "grpo", "precision": "float16"},
     "--fp16 true --activation_checkpointing false --generation_batch_size 8"),
    ({"model": "microsoft/phi-2", "loss": "fused"}, "--bf16 true --activation_checkpointing false --max_length 2048"),
])  # fmt: skip
def test_trl_is_told_what_it_would_otherwise_choose(row, flags):
    run = TRAIN | {"gpu": "h200", "gpus": 1, "zero": 0, "sequence_length": 2048, "checkpointing": "none"}
    (line,) = launchers([run | {"framework": "transformers"} | row])
    command, _, remark = line.partition(" # ")
    assert command.endswith(f"--gradient_accumulation_steps 1 {flags} --optim adamw_torch_fused") and "TRL" in remark


def test_engines_are_started_in_ways_that_they_take():
    one = {"gpu": "h200", "gpus": 1, "batch_size": 4}
    narrow, adapted, drafted, split = launchers(
        [
            one | {"model": "llama-3.1-70b", "framework": "sglang", "precision": "fp8"},
            one | {"model": "qwen3-30b-a3b", "framework": "sglang", "lora_adapters": 2},
            one | {"model": "google/gemma-3-27b-it", "draft_tokens": 3},
            {"model": "Qwen/Qwen3.5-27B", "gpu": "h200", "prefill_gpus": 1, "decode_gpus": 1, "batch_size": 4},
        ]
    )
    assert "--quantization" not in narrow and narrow.endswith("Name a checkpoint of this model in fp8.")
    assert "--moe-runner-backend triton" in adapted and '"method": "eagle",' in drafted
    assert [line.split()[0] for line in split.split("\n")] == ["VLLM_SSM_CONV_STATE_LAYOUT=DS"] * 2


def test_fsdp_gets_only_optimizers_that_step_its_shards():
    sharded = TRAIN | {"gpus": 4, "zero": 3, "framework": "transformers"}
    narrow, *others = launchers([sharded | {"optimizer": name} for name in ("adamw_8bit", "adafactor", "lion")])
    assert "--optim adamw_torch_8bit" in narrow
    for line, name in zip(others, ("an Adafactor that steps sharded tensors", "timm.optim.Lion"), strict=True):
        assert "--optim" not in line and name in line


def test_megatrons_fsdp_never_builds_the_whole_model_on_a_gpu():
    sharded, whole = launchers([TRAIN | {"framework": "megatron", "gpus": 8, "zero": zero} for zero in (3, 1)])
    assert "--init-model-with-meta-device" in sharded and "meta-device" not in whole


def test_generate_places_the_layers_as_they_were_planned():
    row = {"model": "llama-3.1-8b", "framework": "transformers", "gpu": "h100"}
    one, four = launchers([row | {"gpus": count, "pp": count} for count in (1, 4)])
    assert "device_map=0)" in one and "at most 8 layers on each GPU" in four and '"auto"' not in one + four


def test_llm_foundry_loads_frozen_weights_in_16_bits_and_can_checkpoint_them():
    row = TRAIN | {"framework": "llm-foundry", "gpus": 4, "zero": 3, "checkpointing": "full"}
    adapted, full = launchers([row | {"method": method} for method in ("lora", "full")])
    for key in ("master_weights_dtype=bf16", "activation_checkpointing_reentrant=false"):
        assert key in adapted and key not in full


def test_nanotron_accumulates_apart_only_beside_narrow_weights():
    row = TRAIN | {"framework": "nanotron", "model": "llama-3.2-1b"}
    narrow, wide = launchers([row | {"precision": name} for name in ("bfloat16", "float32")])
    assert "accumulate_grad_in_fp32 true" in narrow and "accumulate_grad_in_fp32 false" in wide


def test_deepspeed_is_told_each_mixed_precision_in_its_config_and_the_flag_agrees():
    run = TRAIN | {"gpus": 2, "zero": 0, "framework": "deepspeed"}
    pure, cast = (
        shlex.split(x, comments=True) for x in launchers([run | {"mixed_precision": x} for x in ("pure", "autocast")])
    )
    narrow, wide = (json.loads(words[-1]) for words in (pure, cast))
    assert "--bf16" in pure and narrow["bf16"]["bf16_optimizer_states"] and narrow["zero_optimization"]["stage"] == 1
    assert "--bf16" not in cast and wide["bf16"] == {"enabled": False} and wide["torch_autocast"]["enabled"]


def test_a_line_avoids_the_attention_that_would_fail_or_keep_every_score():
    row = {"model": "llama-3.2-1b", "framework": "transformers", "precision": "float16", "gpus": 1}
    changes = [{"gpu": "t4"}, {"gpu": "mi300x", "precision": "float32"}, {"gpu": "l4"}, {"model": "gemma-2-2b"}]
    turing, wide, ada, capped = launchers([row | {"gpu": "h100"} | change for change in changes])
    assert "PyTorch 2.14" in turing and "Repeat the KV heads" in wide and "every score" not in ada
    assert 'attn_implementation="flex_attention"' in capped


def test_a_line_has_the_settings_without_which_far_more_is_held():
    served = {"model": "llama-3.1-8b", "framework": "tensorrt-llm", "gpu": "h100", "gpus": 1, "lora_adapters": 4}
    sharded = TRAIN | {"framework": "megatron", "precision": "fp8", "gpus": 8, "zero": 3}
    adapted, gathered = launchers([served | {"lora_targets": "qv"}, sharded])
    config = json.loads(shlex.split(adapted)[1])["lora_config"]
    assert config["lora_target_modules"] == ["attn_q", "attn_k", "attn_v"] and config["max_cpu_loras"] == 4
    assert "--fp8-param-gather" in gathered


def test_sglang_has_room_for_the_tokens_that_a_head_drafts():
    row = {"model": "llama-3.1-8b", "framework": "sglang", "gpu": "h100", "gpus": 1, "draft_tokens": 3}
    short, whole = launchers([row | {"sequence_length": length} for length in (2300, 131_072)])
    assert "--context-length 2304 " in short and "--context-length 131072 " in whole


NO_VIDEO = """--limit-mm-per-prompt '{"video": 0}'"""


def test_vllms_line_turns_on_amds_kernels_where_a_model_needs_them():
    row = {"model": "deepseek-ai/DeepSeek-V4-Flash", "gpu": "mi300x", "gpus": 2}
    lines = launchers([row, row | {"gpu": "h200"}, row | {"model": "qwen3-8b"}])
    assert [line.startswith("VLLM_ROCM_USE_AITER=1 ") for line in lines] == [True, False, False]


def test_vllm_takes_video_only_where_the_estimate_has_room_for_it():
    gemma, qwen = ({"model": name, "gpu": "h200"} for name in ("google/gemma-4-31B-it", "Qwen/Qwen2.5-VL-7B-Instruct"))
    lines = launchers([gemma, gemma | {"max_batched_tokens": 2048}, qwen])
    assert [NO_VIDEO in line for line in lines] == [False, True, True]


def test_vllms_line_has_what_some_models_need_to_start_and_to_hold_their_batch():
    models = ("google/gemma-4-26B-A4B", "nvidia/NVIDIA-Nemotron-Nano-9B-v2", "nemotron-super-49b")
    seeing, hybrid, own_code = launchers([{"model": name, "gpu": "a100-sxm-80gb"} for name in models])
    assert NO_VIDEO in seeing and "--no-enable-prefix-caching" in hybrid
    assert "--trust-remote-code" in own_code and "--trust-remote-code" not in seeing + hybrid
