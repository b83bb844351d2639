"""Time the planner beside llm-analysis 0.2.2, in one run: python tests/benchmarks/run.py

Each figure is the median of at least three whole processes. The peer is installed into its own environment,
`.venv-peer`, on first use. Needs Linux, for the memory figure.
"""

import argparse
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
REPEATS = 3
MODELS = (
    "llama-3.2-1b", "llama-3.1-8b", "llama-3.1-70b", "mistral-7b", "mixtral-8x7b", "qwen2.5-7b", "qwen2.5-32b",
    "qwen3-30b-a3b", "minitron-8b", "nemotron-super-49b",
)  # fmt: skip
GPUS = ("a100-sxm-80gb", "h100-sxm-80gb", "h200-sxm-141gb", "l40s", "b200")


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


def timed(*command, repeats=REPEATS):
    """Seconds, and the most resident memory in GiB."""
    times_s, peak_gib = [], 0
    for _ in range(repeats):
        with tempfile.TemporaryFile() as output:
            start = time.perf_counter()
            process = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            times_s.append(time.perf_counter() - start)
        if status:
            sys.exit(f"failed: {command}")
        peak_gib = max(peak_gib, usage.ru_maxrss / 2**20)
    return statistics.median(times_s), peak_gib


def peer_rate(python):
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parent.parent], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "llm-analysis==0.2.2"], check=True)
    script = Path(__file__).with_name("llm_analysis_rate.py")
    return float(subprocess.run([python, script], check=True, capture_output=True, text=True).stdout.split()[-1])


def in_turns(count, *measures):
    """Each measure's median. They take turns, so that a change in the machine's load falls on all."""
    turns = [[measure() for measure in measures] for _ in range(count)]
    return [statistics.median(figures) for figures in zip(*turns, strict=True)]


def seconds(*command):
    return lambda: timed(*command, repeats=1)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, default=ROOT / ".venv-peer/bin/python", help="its Python")
    peer = parser.parse_args().peer
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Written by a child, or this process's size would count in the memory of those that it starts.
        if not os.fork():
            for rows, pinned in ((500_000, True), (1000, False), (10_000, False)):
                write_sheet(folder / f"{rows}.csv", rows, pinned)
            os._exit(0)
        os.wait()
        estimate = seconds(*COMMAND, "estimate", folder / "500000.csv", "--format", "csv")
        rate, estimate_s = in_turns(7, lambda: peer_rate(peer), estimate)
        small_s, _ = timed(*COMMAND, "plan", folder / "1000.csv", "--out", folder)
        large_s, large_gib = timed(*COMMAND, "plan", folder / "10000.csv", "--out", folder)
        grid_s, _ = timed(*COMMAND, "plan", ROOT / "examples/grid.csv", "--out", folder)
        example = seconds(*COMMAND, "plan", ROOT / "examples/scenarios.xlsx", "--out", folder)
        example_s, import_s = in_turns(
            15, example, seconds(sys.executable, "-c", "import polars, openpyxl, jinja2, click")
        )
    print(f"llm-analysis: {rate:,.0f} evaluations a second, on {os.cpu_count()} cores")
    print(
        f"estimate, 500,000 rows: {estimate_s:.2f} s, {500_000 / estimate_s / rate:.0f} times the peer's rate "
        "(target: at least 50)"
    )
    print(
        f"plan, 10,000 scenarios: {large_s:.1f} s, {large_s * rate / 150_000:.2f} of the peer's time for "
        "150,000 (at most 1)"
    )
    print(
        f"  {large_s / small_s:.1f} times the {small_s:.1f} s for 1,000 (at most 11); {large_gib:.2f} GiB (at most 2)"
    )
    print(f"plan, the grid of 96: {grid_s:.2f} s")
    print(
        f"plan, the example: {example_s:.2f} s, {example_s / import_s:.1f} times the {import_s:.2f} s of the "
        "imports (at most 4)"
    )


if __name__ == "__main__":
    main()
