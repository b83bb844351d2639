"""Measure scenarios on one CUDA GPU, and write rows that `gauge-batch validate` reads.

python tools/measure.py runs.csv --configs FOLDER --gpu h100-sxm-80gb --family own-h100 > measured.csv

Needs torch 2.11, transformers 5.27 and peft 0.22, or later, and a GPU that nothing else uses. Weights are random, so
nothing is downloaded: the model `Qwen/Qwen3-4B` is built from FOLDER/Qwen--Qwen3-4B.json, a copy of its config.json.
Exit status: 0, or 1 when a row was refused or failed for a reason other than memory.
"""

import argparse
import csv
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

Row = dict[str, str]
Figures = dict[str, float]

DEVICE = "cuda"
OPTIMIZERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "adamw": (torch.optim.AdamW, {"fused": True}),
    "adamw_foreach": (torch.optim.AdamW, {"foreach": True}),
    "sgd": (torch.optim.SGD, {"foreach": True}),
    "sgd_momentum": (torch.optim.SGD, {"foreach": True, "momentum": 0.9}),
}
LORA_TARGETS = {  # a fused projection stands in for the q and v inside it
    "all": "all-linear",
    "attention": r".*\.([qkvo]_proj|qkv_proj)",
    "qv": r".*\.(q_proj|v_proj|qkv_proj)",
}
# SDPA is what transformers runs unless told otherwise. It picks a fused kernel, but needs a mask for a sliding window.
ATTENTION = {"flash": "sdpa", "eager": "eager"}
CHOICES = {
    "mode": ("training", "inference"),
    "framework": ("transformers",),
    "precision": ("bfloat16", "float32"),
    "mixed_precision": ("pure", "autocast", "master"),
    "optimizer": tuple(OPTIMIZERS),
    "method": ("full", "lora"),
    "lora_targets": tuple(LORA_TARGETS),
    "checkpointing": ("none", "full"),
    "attention": tuple(ATTENTION),
    "allocator": ("default", "expandable_segments"),
    "gpus": ("1",),
}
COLUMNS = (
    *("id", "run", "family", "model", "mode", "framework", "precision", "mixed_precision", "batch_size"),
    *("sequence_length", "output_length", "grad_accum", "optimizer", "method", "lora_rank", "lora_targets"),
    *("checkpointing", "attention", "allocator", "gpu", "gpus", "metric", "value", "source", "note"),
)
SUFFIXES = {
    "fits": "fits",
    "peak_allocated_bytes": "alloc",
    "peak_reserved_bytes": "resv",
    "device_used_bytes": "used",
    "tokens_per_s_per_gpu": "tps",
    "ttft_ms": "ttft",
    "tpot_ms": "tpot",
}


def settle(given: Row) -> Row:
    """Spell out the defaults of docs/columns.md, and refuse what would be recorded without having been run."""
    row = {column: cell for column, cell in given.items() if cell}
    if unknown := [column for column in row if column not in COLUMNS]:
        raise ValueError(f"cannot measure {unknown}")
    row.setdefault("mode", "training" if "optimizer" in row or "method" in row else "inference")
    defaults = {"framework": "transformers", "precision": "bfloat16", "batch_size": "1", "sequence_length": "2048"}
    row = defaults | {"attention": "flash", "allocator": "default", "gpus": "1"} | row
    if row["mode"] == "inference":
        row.setdefault("output_length", str(min(256, int(row["sequence_length"]) // 2)))
        if not 1 < int(row["output_length"]) < int(row["sequence_length"]):
            raise ValueError("output_length must be above 1 and below sequence_length")
    else:
        if row.get("method") == "lora":
            row = {"mixed_precision": "master", "lora_rank": "16", "lora_targets": "all"} | row
        elif row.get("mixed_precision") == "master":
            raise ValueError("transformers keeps no master copy in full training")
        defaults = {"mixed_precision": "autocast", "optimizer": "adamw", "method": "full", "checkpointing": "none"}
        row = defaults | {"grad_accum": "1"} | row
    for column, allowed in CHOICES.items():
        if column in row and row[column] not in allowed:
            raise ValueError(f"{column} is {row[column]!r}, not one of {', '.join(allowed)}")
    return row


def build(row: Row, configs: Path) -> Any:
    fields = json.loads((configs / f"{row['model'].replace('/', '--')}.json").read_text())
    if "quantization_config" in fields:
        raise ValueError("cannot build a quantised checkpoint")
    wide = row["mode"] == "training" and row["mixed_precision"] == "autocast"
    with torch.device(DEVICE):
        model: Any = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(**fields),
            dtype=torch.float32 if wide else getattr(torch, row["precision"]),
            attn_implementation=ATTENTION[row["attention"]],
        )
    if row.get("checkpointing") == "full":
        model.activation_checkpointing_enable({"use_reentrant": False})
    if row.get("method") == "lora":
        targets = LORA_TARGETS[row["lora_targets"]]
        lora = peft.LoraConfig(r=int(row["lora_rank"]), target_modules=targets, task_type="CAUSAL_LM")
        model = peft.get_peft_model(model, lora, autocast_adapter_dtype=row["mixed_precision"] != "pure")
    return model.train(row["mode"] == "training")


def now() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def train(row: Row, model: Any, repeats: int) -> Figures:
    kind, options = OPTIMIZERS[row["optimizer"]]
    optimizer = kind([weight for weight in model.parameters() if weight.requires_grad], lr=1e-5, **options)
    batch, length, accumulated = (int(row[column]) for column in ("batch_size", "sequence_length", "grad_accum"))
    casts = row["mixed_precision"] != "pure" and row["precision"] != "float32"
    seconds = []
    # Two steps warm up: the first makes the optimizer's state, and the second is the first to run beside it.
    for _ in range(2 + repeats):
        start = now()
        for _ in range(accumulated):
            ids = torch.randint(model.config.vocab_size, (batch, length), device=DEVICE)
            with torch.autocast(DEVICE, torch.bfloat16, enabled=casts):
                loss = model(input_ids=ids, labels=ids, use_cache=False).loss  # drops the logits, as Trainer does
            loss.backward()
            del loss
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(now() - start)
    return {"tokens_per_s_per_gpu": round(batch * length * accumulated / statistics.median(seconds[2:]), 1)}


def generate(row: Row, model: Any, repeats: int) -> Figures:
    new = int(row["output_length"])
    shape = int(row["batch_size"]), int(row["sequence_length"]) - new
    model.generation_config.eos_token_id = None  # random weights must not stop early
    stamps: list[float] = []

    def stamp(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        stamps.append(now())
        return scores

    first, later = [], []
    # One whole call warms up, since kernels are chosen anew for each length.
    for _ in range(1 + repeats):
        ids = torch.randint(model.config.vocab_size, shape, device=DEVICE)
        stamps[:] = [now()]
        model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=new, do_sample=False, logits_processor=[stamp]
        )
        first.append(1e3 * (stamps[1] - stamps[0]))
        later.append(1e3 * (stamps[new] - stamps[1]) / (new - 1))
    return {"ttft_ms": round(statistics.median(first[1:]), 2), "tpot_ms": round(statistics.median(later[1:]), 2)}


def measure(row: Row, configs: Path, repeats: int) -> tuple[Figures, str]:
    """The figures of one run, and a remark on it."""
    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    torch._C._accelerator_setAllocatorSettings(f"expandable_segments:{row['allocator'] == 'expandable_segments'}")
    try:
        model = build(row, configs)
        # A checkpoint would load without the temporaries of random initialisation.
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        speed = (train if row["mode"] == "training" else generate)(row, model, repeats)
    except torch.OutOfMemoryError as error:
        print(f"{row['id']}: {error}", file=sys.stderr)
        return {"fits": 0}, "; out of memory"
    free, total = torch.cuda.mem_get_info()
    context = total - free - torch.cuda.memory_reserved()
    memory: Figures = {
        "fits": 1,
        "peak_allocated_bytes": torch.cuda.max_memory_allocated(),
        "peak_reserved_bytes": torch.cuda.max_memory_reserved(),
        "device_used_bytes": torch.cuda.max_memory_reserved() + context,
    }
    # On a full device the allocator frees its cache and tries again, which costs time.
    retries = torch.cuda.memory_stats()["num_alloc_retries"]
    return memory | speed, f"; allocator retries: {retries}" if retries else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sheet", type=Path, help="CSV of scenarios, each with an id and a model")
    parser.add_argument("--configs", type=Path, required=True, help="folder of OWNER--NAME.json files")
    parser.add_argument("--gpu", required=True, help="catalogue id of this GPU")
    parser.add_argument("--family", default="own", help="label of this study")
    parser.add_argument("--repeats", type=int, default=5, help="timed steps or calls, of which the median counts")
    parser.add_argument("--edge", action="store_true", help="also write `fits` for the runs that did fit")
    args = parser.parse_args()
    query = ["nvidia-smi", "--id=0", "--query-gpu=driver_version", "--format=csv,noheader"]
    versions = ", ".join(f"{library.__name__} {library.__version__}" for library in (torch, transformers, peft))
    versions += f", driver {subprocess.check_output(query, text=True).strip()}"
    # Each run has a process of its own, so no memory outlives it. Forking spares it the imports, as long as they
    # look for the GPU without starting CUDA.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["peft", "transformers.modeling_layers"])
    writer = csv.DictWriter(sys.stdout, COLUMNS, lineterminator="\n")
    writer.writeheader()
    status = 0
    for line, given in enumerate(csv.DictReader(args.sheet.read_text("utf-8-sig").splitlines()), 2):
        try:
            row = {"id": str(line - 1)} | settle(given)
            with ProcessPoolExecutor(1, processes) as pool:
                figures, remark = pool.submit(measure, row, args.configs, args.repeats).result()
        except Exception as error:  # model code can raise anything, and the other rows still run
            print(f"line {line}: {type(error).__name__}: {error}", file=sys.stderr)
            status = 1
            continue
        run = f"{args.family}-{row['id']}"
        row |= {"run": run, "family": args.family, "gpu": args.gpu, "source": "tools/measure.py"}
        for metric, value in figures.items():
            if args.edge or (metric, value) != ("fits", 1):
                name = f"{run}-{SUFFIXES[metric]}"
                writer.writerow(row | {"id": name, "metric": metric, "value": value, "note": versions + remark})
        sys.stdout.flush()
    return status


if __name__ == "__main__":
    sys.exit(main())
