"""The settings that reproduce an option in its framework."""

import polars as pl

from gauge_batch.estimator.graph import c, when
from gauge_batch.planner.recipes import text


def _say(template: str, *values: str | pl.Expr) -> pl.Expr:
    columns = (c(value) if isinstance(value, str) else value for value in values)
    return pl.format(template, *(column.cast(pl.String).str.strip_suffix(".0") for column in columns))


def _flag(flag: str, name: str) -> pl.Expr:
    return text(c(name) > 1, _say(f"{flag} {{}}", name))


def _words(*parts: pl.Expr | str) -> pl.Expr:
    return pl.concat_str([pl.lit(p) if isinstance(p, str) else p for p in parts], separator=" ", ignore_nulls=True)


def layout() -> pl.Expr:
    """Such as `tp 4 · pp 2`, or `ZeRO-3 · checkpointing full`."""
    parts = [
        *(_flag(name, name) for name in ("tp", "pp", "cp", "ep")),
        text(c.zero > 0, _say("ZeRO-{}", "zero")),
        text((c.dp > 1) & (c.zero.fill_null(0) == 0), _say("dp {}", "dp")),
        text(c.checkpointing != "none", _say("checkpointing {}", "checkpointing")),
    ]
    return pl.concat_str(parts, separator=" · ", ignore_nulls=True).replace("", "one GPU")


def _serving() -> dict[str, pl.Expr]:
    model, share = c.model, c.memory_share.round(3)
    named = c.precision.is_in(["fp8", "awq", "gptq", "mxfp4"])
    dtype = text(c.quantised, text(named, _say("--quantization {}", "precision")), _say("--dtype {}", "precision"))
    checkpoint = text(c.quantised & (c.precision != "fp8"), _say("# needs a checkpoint in {}", "precision"))
    narrow_cache = c.kv_bytes < 2
    return {
        "vllm": _words(
            "vllm serve", model, _say("--tensor-parallel-size {}", "tp"), _flag("--pipeline-parallel-size", "pp"),
            _flag("--data-parallel-size", "dp"), text(c.ep > 1, "--enable-expert-parallel"), dtype,
            text(narrow_cache, _say("--kv-cache-dtype {}", "kv_precision")),
            _say("--max-model-len {} --max-num-seqs {}", "sequence_length", "batch_size"),
            _say("--max-num-batched-tokens {} --gpu-memory-utilization {}", "chunk_tokens", share), checkpoint,
        ),
        "sglang": _words(
            "python -m sglang.launch_server --model-path", model, _say("--tp-size {}", "tp"), _flag("--pp-size", "pp"),
            _flag("--ep-size", "ep"), _flag("--dp-size", "dp"), dtype, text(narrow_cache, "--kv-cache-dtype fp8_e4m3"),
            _say("--context-length {} --max-running-requests {}", "sequence_length", "batch_size"),
            _say("--chunked-prefill-size {} --mem-fraction-static {}", "chunk_tokens", share), checkpoint,
        ),
        "tensorrt-llm": _words(
            "trtllm-serve", model, _say("--tp_size {}", "tp"), _flag("--pp_size", "pp"), _flag("--ep_size", "ep"),
            _say("--max_seq_len {} --max_batch_size {}", "sequence_length", "batch_size"),
            _say("--max_num_tokens {} --kv_cache_free_gpu_memory_fraction {}", "chunk_tokens", share),
            _say("# weights in {}, cache in {}", "precision", "kv_precision"),
        ),
        "transformers": _say(
            'from_pretrained("{}", device_map="auto") on {} GPUs, weights in {}, {} attention',
            model, "gpus", "precision", "attention",
        ),
    }  # fmt: skip


def _training() -> dict[str, pl.Expr]:
    full, selective = c.checkpointing == "full", c.checkpointing == "selective"
    options = [
        text(c.allocator.str.contains("expandable"), "expandable_segments:True"),
        text(c.allocator.str.contains("roundup"), "roundup_power2_divisions:16"),
    ]
    environment = text(
        c.allocator != "default",
        "PYTORCH_ALLOC_CONF=" + pl.concat_str(options, separator=",", ignore_nulls=True),
    )
    torchrun = _words(environment, _say("torchrun --nnodes {} --nproc-per-node {}", "nodes", (c.gpus / c.nodes).ceil()))
    half = text(c.compute_bytes == 2, text(c.precision == "float16", "--fp16", "--bf16"))
    trainer = _words(
        _say("train.py --per_device_train_batch_size {} --gradient_accumulation_steps {}", "batch_size", "grad_accum"),
        text(c.mixed_precision != "pure", half), text(full, "--gradient_checkpointing"),
        text(c.loss == "fused", "--use_liger_kernel"),
    )  # fmt: skip
    recipe = _words(
        _say(
            "# {} tokens, {}, weights in {} ({}), {} attention",
            "sequence_length",
            "optimizer",
            "precision",
            "mixed_precision",
            "attention",
        ),
        text(c.adapters, _say("; LoRA r={} on {}", "lora_rank", "lora_targets")),
        text(c.precision == "nf4", "with double quantisation"),
        text(c.offload != "none", _say("; offload {}", "offload")),
    ).str.replace_all(" ;", ";")
    sharding = text(c.stage == 3, "full_shard", text(c.stage == 2, "shard_grad_op", "no_shard"))
    fsdp = text(c.stage >= 2, _say('--fsdp "{} auto_wrap"', sharding))
    return {
        "transformers": _words(torchrun, trainer, fsdp, recipe + text(c.stage == 1, "; ZeroRedundancyOptimizer", "")),
        "deepspeed": _words(
            torchrun,
            trainer,
            "--deepspeed ds.json",
            recipe + _say("; zero_optimization.stage {}, {} pipeline stages", "stage", "pp"),
        ),
        "megatron": _words(
            torchrun,
            _say("pretrain_gpt.py --tensor-model-parallel-size {} --pipeline-model-parallel-size {}", "tp", "pp"),
            _flag("--context-parallel-size", "cp"),
            _flag("--expert-model-parallel-size", "ep"),
            text(c.ep > 1, _say("--expert-tensor-parallel-size {}", c.expert_shards / c.ep)),
            text(c.tp > 1, "--sequence-parallel"),
            text(c.stage > 0, "--use-distributed-optimizer"),
            text(c.stage == 3, "--use-megatron-fsdp"),
            _say(
                "--micro-batch-size {} --global-batch-size {} --seq-length {}",
                "batch_size",
                "global_batch",
                "sequence_length",
            ),
            half,
            text(full, "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1"),
            text(selective, "--recompute-granularity selective"),
            recipe,
        ),
        "torchtitan": _words(
            torchrun,
            "-m torchtitan.train",
            _say("--parallelism.data_parallel_{}_degree {}", text(c.stage > 0, "shard", "replicate"), "dp"),
            *(
                _flag(f"--parallelism.{word}_parallel_degree", name)
                for word, name in (("tensor", "tp"), ("pipeline", "pp"), ("context", "cp"), ("expert", "ep"))
            ),
            text(c.stage == 2, "--parallelism.fsdp_reshard_after_forward never"),
            _say("--training.local_batch_size {} --training.global_batch_size {}", "batch_size", "global_batch"),
            _say("--activation_checkpoint.mode {}", "checkpointing"),
            recipe,
        ),
        "nanotron": _say(
            "parallelism: dp {}, tp {}, pp {}, pp_engine 1f1b, recompute_layer {}; optimizer: zero_stage {}; "
            "tokens: micro_batch_size {}, batch_accumulation_per_replica {}, sequence_length {}",
            "dp",
            "tp",
            "pp",
            full,
            "stage",
            "batch_size",
            "grad_accum",
            "sequence_length",
        ),
        "llm-foundry": _words(
            _say(
                "composer train.py train.yaml device_train_microbatch_size={} global_train_batch_size={}",
                "batch_size",
                "global_batch",
            ),
            _say(
                "fsdp_config.sharding_strategy={} fsdp_config.activation_checkpointing={}",
                sharding.str.to_uppercase(),
                full,
            ),
            recipe,
        ),
        "llm.c": _say(
            "mpirun -np {} ./train_gpt2cu -b {} -t {} -d {} -z {} -r {} -w {}",
            "gpus",
            "batch_size",
            "sequence_length",
            c.global_batch * c.sequence_length,
            "stage",
            when(full, 2, when(selective, 1, 0)),
            (c.mixed_precision == "master").cast(pl.Int8),
        ),
    }


NEEDS = (
    "dp", "stage", "memory_share", "chunk_tokens", "quantised", "kv_bytes", "compute_bytes", "adapters",
    "expert_shards", "global_batch",
)  # fmt: skip


def with_launcher(options: pl.DataFrame) -> pl.DataFrame:
    """`textbook` is arithmetic and has no launcher."""
    used = set(options.select("mode", "framework").unique().rows())
    tables = {
        mode: table()
        for mode, table in (("training", _training), ("inference", _serving))
        if any(m == mode for m, _ in used)
    }
    commands = [
        text((c.mode == mode) & (c.framework == framework), tables[mode][framework])
        for mode, framework in sorted(used)
        if framework in tables[mode]
    ]
    return options.with_columns(launcher=text(c.passes, pl.coalesce(*commands, pl.lit(None, pl.String))))
