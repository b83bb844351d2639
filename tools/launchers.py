"""Put the launcher lines through the frameworks' own argument parsers. No GPU is needed.

python tools/launchers.py --python OTHER/bin/python vllm sglang transformers deepspeed torchtitan megatron

The frameworks must be importable by that Python, at the releases that support.toml names. A parser takes the flags and
checks what it can without a device; it does not start the job. Without a GPU, vLLM needs
VLLM_TARGET_DEVICE=cpu.
"""

import argparse
import itertools
import json
import os
import shlex
import subprocess
import sys

LLAMA, EXPERTS = "llama-3.1-8b", "qwen3-30b-a3b"
SERVED = [
    {"model": LLAMA},
    {"model": LLAMA, "gpus": 4, "tp": 2, "pp": 1, "precision": "fp8", "kv_precision": "fp8"},
    {"model": LLAMA, "kv_precision": "nvfp4, int8, int4", "precision": "float16, nf4, awq"},
    {"model": "meta-llama/Llama-3.1-405B-Instruct-FP8", "gpus": 16, "tp": 8, "pp": 2},
    {"model": "nvidia/Llama-3.1-70B-Instruct-FP8", "kv_precision": "fp8, bfloat16"},
    {"model": EXPERTS, "gpus": 8, "tp": "1, 2, 8", "ep": "1, 8", "pp": 1},
    {"model": EXPERTS, "gpus": 8, "tp": "1, 2", "attention_dp": 4, "batch_size": 64},
    {"model": LLAMA, "gpus": 1, "draft_model": "mtp, eagle, llama-3.2-1b", "cached_prompt_share": 0.5},
    {"model": LLAMA, "gpus": 2, "lora_adapters": 4, "lora_rank": 24, "lora_targets": "qv, attention, all"},
    {"model": EXPERTS, "prefill_gpus": 4, "decode_gpus": 4, "prefill_tp": 2, "tp": 1, "ep": 4, "batch_size": 64},
    {"model": "Qwen/Qwen2.5-VL-7B-Instruct, Qwen/Qwen3.5-27B, gpt-oss-20b", "gpus": 2, "prefill_gpus": "0, 1"},
    {"model": "qwen3-0.6b", "batch_size": 20000, "sequence_length": 16},
]
TRAINED = [
    {"model": LLAMA, "gpus": 8, "zero": "0, 1, 2, 3", "checkpointing": "none, selective, full"},
    {"model": LLAMA, "gpus": 8, "optimizer": "adamw_foreach, adamw_8bit, sgd, sgd_momentum, adafactor, lion, muon"},
    {"model": LLAMA, "gpus": 8, "offload": "optimizer, all", "loss": "standard, fused"},
    {"model": LLAMA, "gpus": 8, "precision": "float32, float16, fp8", "mixed_precision": "pure, master, autocast"},
    {"model": LLAMA, "gpus": 8, "method": "lora, qlora", "attention": "flash, eager"},
    {"model": LLAMA, "gpus": "1, 8", "objective": "dpo, grpo", "method": "lora", "checkpointing": "none, full"},
    {"model": "microsoft/phi-2", "gpus": 1, "loss": "fused", "mixed_precision": "pure, autocast"},
    {"model": LLAMA, "gpus": 32, "tp": 2, "pp": 4, "cp": "1, 2", "sequence_length": "1024, 1021"},
    {
        "model": LLAMA,
        "gpus": 16,
        "tp": 2,
        "pp": 4,
        "virtual_stages": "2, 3",
        "global_batch_size": 64,
        "tuning": "tuned",
    },
    {"model": LLAMA, "gpus": 8, "precision": "fp8", "tuning": "tuned", "sequence_length": 32768},
    {"model": "llama-3.1-70b", "gpus": 192, "tp": 8, "pp": "3, 6, 24", "cp": 1},
    {"model": f"{EXPERTS}, gpt-oss-20b, deepseek-v2-lite", "gpus": 16, "tp": "1, 2", "ep": 8, "pp": "1, 2", "cp": 1},
]
PROGRAMS = {
    "vllm": "serve", "sglang": "sglang.launch_server", "transformers": "train.py", "deepspeed": "train.py",
    "torchtitan": "torchtitan.train", "megatron": "pretrain_gpt.py",
}  # fmt: skip


def lines(framework: str) -> list[dict]:
    import polars as pl

    from gauge_batch.planner.plan import make_plan
    from gauge_batch.report.launch import commands
    from gauge_batch.store.written_plan import load

    base = {"framework": framework, "gpu": "h200", "sequence_length": 1024}
    rows = SERVED if framework in ("vllm", "sglang") else [{"mode": "training"} | row for row in TRAINED]
    sheet = pl.DataFrame([{name: str(value) for name, value in (base | row).items()} for row in rows])
    picks = make_plan(load(sheet), 1).picks
    found = (
        picks.select("gpus", line=commands(picks).str.split("\n"))
        .explode("line")
        .drop_nulls()
        .unique(maintain_order=True)
        .to_dicts()
    )
    # A placeholder or a loop of the user's own has no parser to go through.
    return [row for row in found if not any(word in row["line"] for word in ("MY_CONFIG #", "ds.json", "no adapters"))]


def parse(framework: str, flags: list[str], gpus: int, remark: str) -> None:
    if framework == "vllm":
        from vllm.entrypoints.common.cli_args import make_arg_parser, validate_parsed_serve_args
        from vllm.utils.argparse_utils import FlexibleArgumentParser

        validate_parsed_serve_args(make_arg_parser(FlexibleArgumentParser()).parse_args(flags))
    elif framework == "sglang":
        from sglang.srt.server_args import ServerArgs

        ServerArgs.add_cli_args(parser := argparse.ArgumentParser(allow_abbrev=False))
        parser.parse_args(flags)
    elif framework == "torchtitan":
        from torchtitan.config import ConfigManager

        ConfigManager().parse_args(flags)
    elif framework == "megatron":
        import torch
        from megatron.training import arguments

        sys.argv[1:] = [
            *flags,
            "--tokenizer-type",
            "NullTokenizer",
            "--mock-data",
            "--train-iters",
            "1",
            "--lr",
            "1e-4",
        ]
        os.environ["WORLD_SIZE"] = str(gpus)
        arguments.get_device_arch_version, torch.cuda.get_device_capability = lambda: 9, lambda: (9, 0)  # an H200
        arguments.validate_args(arguments.parse_args())
    else:
        import trl
        from transformers import HfArgumentParser, TrainingArguments

        named = {"by DPO": trl.DPOConfig, "by GRPO": trl.GRPOConfig, "SFTTrainer": trl.SFTConfig}
        kind = next((kind for words, kind in named.items() if words in remark), TrainingArguments)
        parsed = vars(HfArgumentParser(kind, allow_abbrev=False).parse_args(flags))
        if config := parsed.pop("deepspeed"):  # which only DeepSpeed itself could check further
            json.loads(config)
        parsed["per_device_train_batch_size"] *= gpus  # one process stands for all
        kind(**parsed | {"use_cpu": True, "use_liger_kernel": False})


def check(framework: str, rows: list[dict]) -> None:
    """In the frameworks' own Python."""
    refused, before = 0, dict(os.environ)
    for row in rows:
        words = shlex.split(row["line"].replace("$NODE_RANK", "0").replace("$MASTER_ADDR", "127.0.0.1"), comments=True)
        os.environ.clear()
        os.environ.update(before | dict(word.split("=", 1) for word in itertools.takewhile(lambda w: "=" in w, words)))
        try:
            flags = words[words.index(PROGRAMS[framework]) + 1 :]
            parse(framework, flags, int(row["gpus"]), row["line"].partition(" # ")[2])
        except (Exception, SystemExit) as error:
            refused += 1
            print(f"REFUSED {error!r}\n  {row['line']}", file=sys.stderr)
    print(f"{framework}: {len(rows) - refused} of {len(rows)} lines taken", file=sys.stderr)
    sys.exit(bool(refused))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("frameworks", nargs="+", choices=list(PROGRAMS))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--inner", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inner:
        check(arguments.frameworks[0], json.load(sys.stdin))
    failed = False
    for name in arguments.frameworks:
        call = [arguments.python, __file__, name, "--inner"]
        failed |= bool(
            subprocess.run(call, input=json.dumps(lines(name)), text=True, stdout=subprocess.DEVNULL).returncode
        )
    sys.exit(failed)


if __name__ == "__main__":
    main()
