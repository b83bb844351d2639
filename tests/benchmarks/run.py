"""Time the planner beside llm-analysis 0.2.2, in one run: python tests/benchmarks/run.py

Each time is of a whole process, and is set against the peer's rate just before and after it. The peer is installed
into its own environment, `.venv-peer`, on first use. Needs Linux, for the memory figure.
"""

import argparse
import compileall
import csv
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-m", "gauge_batch"]
MODELS = (
    "llama-3.2-1b", "llama-3.1-8b", "llama-3.1-70b", "mistral-7b", "mixtral-8x7b", "qwen2.5-7b", "qwen2.5-32b",
    "qwen3-30b-a3b", "minitron-8b", "nemotron-super-49b",
)  # fmt: skip
GPUS = ("a100-sxm-80gb", "h100-sxm-80gb", "h200-sxm-141gb", "l40s", "b200")
SERVING = {
    "framework": ["", "vllm", "sglang", "tensorrt-llm", "transformers"], "precision": ["", "bfloat16", "fp8", "int4"],
    "batch_size": ["", 1, 8, 32], "output_length": [16, 128, 200], "requests_per_s": ["", 0.5, 5, 200],
    "max_ttft_ms": ["", 400, 2000], "max_tpot_ms": ["", 20, 50],
}  # fmt: skip
TRAINING = {
    "framework": ["", "transformers", "deepspeed", "torchtitan", "megatron", "nanotron", "llm-foundry", "textbook"],
    "optimizer": ["adamw", "adamw", "adamw_8bit", "sgd"], "method": ["full", "full", "full", "lora"],
    "batch_size": [1, 2, 8], "grad_accum": [1, 4, 16], "checkpointing": ["", "none", "full"],
    "train_tokens": ["", 1e8, 2e9, 1e11], "deadline_days": ["", 3, 30],
}  # fmt: skip


def write_sheet(path, rows, pinned):
    """Distinct rows, half of them training. They are one grid, typed as rows."""
    placements = itertools.product(GPUS, (1, 8)) if pinned else [("", "")]
    lengths = range(512, 8192, 16)
    grid = list(itertools.product(MODELS, ("none", "adamw"), (1, 2, 4, 8, 16, 32), lengths, placements))
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(
            [
                "id",
                "model",
                "precision",
                "optimizer",
                "batch_size",
                "sequence_length",
                "gpu",
                "gpus",
                "tp",
                "zero",
            ]
        )
        for n, (model, optimizer, batch, length, (gpu, gpus)) in enumerate(random.Random(0).sample(grid, rows)):
            tp, zero = (gpus, "") if optimizer == "none" else ("", 3 if pinned else "")
            writer.writerow([f"row-{n}", model, "bfloat16", optimizer, batch, length, gpu, gpus, tp, zero])
    return path


def write_unlike(path, rows):
    """Every preset, in every framework, with loads, limits and deadlines. Some cannot run, and so get advice."""
    listed = subprocess.run([*COMMAND, "models", "--format", "csv"], check=True, capture_output=True, text=True)
    both = {"model": [row["model"] for row in csv.DictReader(listed.stdout.splitlines())]}
    both["sequence_length"] = [512, 1024, 2048, 4096, 8192]
    pick = random.Random(0).choice
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(both | SERVING | TRAINING))
        writer.writeheader()
        for _ in range(rows):
            writer.writerow({name: pick(cells) for name, cells in (both | pick([SERVING, TRAINING])).items()})


def timed(*command):
    """Seconds, and the most resident memory in GiB."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def peer_rate(python):
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parent.parent], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "llm-analysis==0.2.2"], check=True)
    script = Path(__file__).with_name("llm_analysis_rate.py")
    return float(subprocess.run([python, script], check=True, capture_output=True, text=True).stdout.split()[-1])


def against_peer(peer, repeats, *words):
    """The medians of the seconds and of the peer's evaluations in that time, and the most memory."""
    rates, runs = [peer_rate(peer)], []
    for _ in range(repeats):
        time_s, peak_gib = timed(*COMMAND, *words)
        rates.append(peer_rate(peer))
        runs.append((time_s, time_s * statistics.mean(rates[-2:]), peak_gib))
    times_s, evaluations, peaks_gib = zip(*runs, strict=True)
    return statistics.median(times_s), statistics.median(evaluations), max(peaks_gib)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, default=ROOT / ".venv-peer/bin/python", help="its Python")
    parser.add_argument("--large", type=int, default=1, metavar="N", help="runs of each plan of 10,000; 0 skips them")
    options = parser.parse_args()
    compileall.compile_dir(ROOT / "src", quiet=1)  # as pip does for the peer; some machines never cache bytecode
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Written by a child, or this process's size would count in the memory of those that it starts.
        if not os.fork():
            write_sheet(folder / "pinned.csv", 500_000, True)
            for rows in (1000, 10_000):
                write_sheet(folder / f"{rows} scenarios.csv", rows, False)
                write_unlike(folder / f"{rows} unlike rows.csv", rows)
            os._exit(0)
        os.wait()
        time_s, evaluations, _ = against_peer(options.peer, 5, "estimate", folder / "pinned.csv", "--format", "csv")
        print(f"llm-analysis: {evaluations / time_s:,.0f} evaluations a second, on {os.cpu_count()} cores")
        print(f"estimate, 500,000 rows: {time_s:.1f} s, {500_000 / evaluations:.0f} × its rate (target: at least 60)")

        def plan(path, repeats, target=""):
            time_s, evaluations, peak_gib = against_peer(options.peer, repeats, "plan", path, "--out", folder)
            figures = f"{time_s:.1f} s, {evaluations:,.0f} evaluations, {peak_gib:.2f} GiB"
            print(f"plan, {path.stem}: {figures}" + f" (at most {target})" * bool(target), flush=True)
            return time_s

        plan(ROOT / "examples/grid.csv", 5, "8,000")
        for kind, small, large in (("scenarios", "", "75,000 and 2 GiB"), ("unlike rows", "50,000", "")):
            small_s = plan(folder / f"1000 {kind}.csv", 3, small)
            if options.large:
                large_s = plan(folder / f"10000 {kind}.csv", options.large, large)
                print(f"  {large_s / small_s:.1f} times as long as 1,000 (at most 11)")


if __name__ == "__main__":
    main()
