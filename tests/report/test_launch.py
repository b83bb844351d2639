"""Launcher settings, against lines written by hand from each framework's flags."""

import shlex
import shutil

from conftest import EXAMPLES, planned

from gauge_batch.report.launch import commands

TRAIN = {"model": "llama-3.2-1b", "mode": "training", "gpu": "h100", "sequence_length": 1024, "batch_size": 2}
SERVE = {"model": "mixtral-8x7b", "gpu": "h100", "gpus": 8, "tp": 4, "pp": 2, "ep": 4, "batch_size": 16}
SERVE |= {"sequence_length": 4096, "gpu_memory_utilization": 0.85, "max_batched_tokens": 1000}
SPLIT = TRAIN | {"model": "mixtral-8x7b", "gpus": 128, "tp": 2, "pp": 4, "cp": 2, "ep": 8, "grad_accum": 3}
MIXTRAL = "mistralai/Mixtral-8x7B-v0.1"
CASES = {
    "vllm": (
        SERVE | {"precision": "fp8", "kv_precision": "fp8"},
        f"vllm serve {MIXTRAL} --tensor-parallel-size 4 --pipeline-parallel-size 2 --enable-expert-parallel "
        "--quantization fp8 --kv-cache-dtype fp8 --max-model-len 4096 --max-num-seqs 16 --max-num-batched-tokens 1000 "
        "--gpu-memory-utilization 0.85",
    ),
    "sglang": (
        SERVE,
        f"python -m sglang.launch_server --model-path {MIXTRAL} --tp-size 4 --pp-size 2 --ep-size 4 --dtype bfloat16 "
        "--context-length 4096 --max-running-requests 16 --chunked-prefill-size 1000 --mem-fraction-static 0.85",
    ),
    "tensorrt-llm": (
        SERVE,
        f"trtllm-serve {MIXTRAL} --tp_size 4 --pp_size 2 --ep_size 4 --max_seq_len 4096 --max_batch_size 16 "
        "--max_num_tokens 1000 --kv_cache_free_gpu_memory_fraction 0.85",
    ),
    "megatron": (
        SPLIT | {"zero": 1, "checkpointing": "full"},
        "torchrun --nnodes 16 --nproc-per-node 8 pretrain_gpt.py --tensor-model-parallel-size 2 "
        "--pipeline-model-parallel-size 4 --context-parallel-size 2 --expert-model-parallel-size 8 "
        "--expert-tensor-parallel-size 1 --sequence-parallel --use-distributed-optimizer --micro-batch-size 2 "
        "--global-batch-size 48 --seq-length 1024 --bf16 --recompute-granularity full --recompute-method uniform "
        "--recompute-num-layers 1",
    ),
    "torchtitan": (
        SPLIT | {"zero": 3, "checkpointing": "none"},
        "PYTORCH_ALLOC_CONF=expandable_segments:True torchrun --nnodes 16 --nproc-per-node 8 -m torchtitan.train "
        "--parallelism.data_parallel_shard_degree 8 --parallelism.tensor_parallel_degree 2 "
        "--parallelism.pipeline_parallel_degree 4 --parallelism.context_parallel_degree 2 "
        "--parallelism.expert_parallel_degree 8 --training.local_batch_size 2 --training.global_batch_size 48 "
        "--activation_checkpoint.mode none",
    ),
    "transformers": (
        TRAIN | {"gpus": 4, "zero": 3, "grad_accum": 5, "checkpointing": "full", "loss": "fused"},
        "torchrun --nnodes 1 --nproc-per-node 4 train.py --per_device_train_batch_size 2 "
        "--gradient_accumulation_steps 5 --bf16 --gradient_checkpointing --use_liger_kernel "
        '--fsdp "full_shard auto_wrap"',
    ),
    "deepspeed": (
        TRAIN | {"gpus": 16, "zero": 2, "pp": 1, "checkpointing": "none", "precision": "float16"},
        "torchrun --nnodes 2 --nproc-per-node 8 train.py --per_device_train_batch_size 2 "
        "--gradient_accumulation_steps 1 --fp16 --deepspeed ds.json",
    ),
    "nanotron": (
        TRAIN | {"gpus": 64, "tp": 2, "pp": 4, "zero": 1, "grad_accum": 5, "checkpointing": "none"},
        "parallelism: dp 8, tp 2, pp 4, pp_engine 1f1b, recompute_layer false; optimizer: zero_stage 1; tokens: "
        "micro_batch_size 2, batch_accumulation_per_replica 5, sequence_length 1024",
    ),
    "llm-foundry": (
        TRAIN | {"gpus": 8, "zero": 2, "grad_accum": 3, "checkpointing": "full"},
        "composer train.py train.yaml device_train_microbatch_size=2 global_train_batch_size=48 "
        "fsdp_config.sharding_strategy=SHARD_GRAD_OP fsdp_config.activation_checkpointing=true",
    ),
    "llm.c": (
        TRAIN | {"model": "gpt2", "gpus": 4, "zero": 1, "grad_accum": 8, "checkpointing": "selective"},
        "mpirun -np 4 ./train_gpt2cu -b 2 -t 1024 -d 65536 -z 1 -r 1 -w 1",
    ),
}


def launchers(rows):
    return commands(planned(rows).picks).to_list()


def test_each_frameworks_line():
    found = launchers([row | {"framework": name} for name, (row, _) in CASES.items()])
    assert [line.partition(" # ")[0] for line in found] == [line for _, line in CASES.values()]


def test_what_has_no_flag_is_said_beside_the_line():
    lora, generate = launchers(
        [
            TRAIN | {"gpus": 1, "method": "qlora", "lora_rank": 8},
            {"model": "gpt2", "gpu": "l4", "framework": "hf", "sequence_length": 512},
        ]
    )
    assert lora.endswith("weights in nf4 (master), flash attention; LoRA r=8 on all with double quantisation")
    assert generate.startswith('from_pretrained("openai-community/gpt2", device_map="auto") on 1 GPUs')


def test_arithmetic_and_what_does_not_run_have_none():
    assert launchers([TRAIN | {"framework": "textbook"}, SERVE | {"gpu": "t4"}]) == [None, None]


def test_a_models_path_stays_one_word(tmp_path):
    shutil.copytree(EXAMPLES / "models/own", tmp_path / "my $(model) & co")
    (line,) = launchers([{"model": "my $(model) & co/config.json", "gpu": "h100", "sequence_length": 512}])
    assert shlex.split(line)[:3] == ["vllm", "serve", "my $(model) & co"]
