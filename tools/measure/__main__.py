"""Measure scenarios on one CUDA GPU, and write rows that `gauge-batch validate` reads.

python tools/measure runs.csv --configs FOLDER --gpu h100-sxm-80gb --family own-h100 > measured.csv

A training row with a `launcher`, as tools/edges.py writes it, runs that line's flags in the Trainer; others run in a
bare loop. Needs torch 2.11, transformers 5.27 and peft 0.22, or later, whatever else the launchers name, and a GPU that
nothing else uses. Weights are random, so nothing is downloaded: the model `Qwen/Qwen3-4B` is built from
FOLDER/Qwen--Qwen3-4B.json, a copy of its config.json.
Exit status: 0, or 1 when a row was refused or failed for a reason other than memory.
"""

import argparse
import csv
import multiprocessing
import subprocess
import sys
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import process
from rows import COLUMNS, settle

WAITING_PROCESSES = 3
SUFFIXES = {
    "fits": "fits",
    "peak_allocated_bytes": "alloc",
    "peak_reserved_bytes": "resv",
    "device_used_bytes": "used",
    "host_memory_bytes": "host",
    "tokens_per_s_per_gpu": "tps",
    "ttft_ms": "ttft",
    "tpot_ms": "tpot",
}


def fresh_process() -> ProcessPoolExecutor:
    """Each run has its own, so no memory outlives it. It makes its imports while earlier runs have the GPU."""
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    pool.submit(process.prepare)
    return pool


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sheet", type=Path, help="CSV of scenarios, each with an id and a model")
    parser.add_argument("--configs", type=Path, required=True, help="folder of OWNER--NAME.json files")
    parser.add_argument("--gpu", required=True, help="catalogue id of this GPU")
    parser.add_argument("--family", default="own", help="label of this study")
    parser.add_argument("--repeats", type=int, default=5, help="most timed steps or calls, of which the median counts")
    parser.add_argument("--edge", action="store_true", help="also write `fits` for the runs that did fit")
    args = parser.parse_args()
    query = ["nvidia-smi", "--id=0", "--query-gpu=driver_version", "--format=csv,noheader"]
    versions = ", ".join(f"{library} {version(library)}" for library in ("torch", "transformers", "peft"))
    versions += f", driver {subprocess.check_output(query, text=True).strip()}"
    waiting = deque(fresh_process() for _ in range(WAITING_PROCESSES))
    writer = csv.DictWriter(sys.stdout, COLUMNS, lineterminator="\n", extrasaction="ignore")
    writer.writeheader()
    status = 0
    for line, given in enumerate(csv.DictReader(args.sheet.read_text("utf-8-sig").splitlines()), 2):
        start = time.monotonic()
        try:
            row = {"id": str(line - 1)} | settle(given)
            waiting.append(fresh_process())
            with waiting.popleft() as pool:
                figures, remark = pool.submit(process.measure, row, args.configs, args.repeats).result()
        except Exception as error:  # model code can raise anything, and the other rows still run
            print(f"line {line}: {type(error).__name__}: {error}", file=sys.stderr)
            status = 1
            continue
        print(f"{row['id']}: took {time.monotonic() - start:.0f} s", file=sys.stderr)
        run = f"{args.family}-{row['id']}"
        row |= {"run": run, "family": args.family, "gpu": args.gpu, "source": "tools/measure"}
        for metric, value in figures.items():
            if args.edge or (metric, value) != ("fits", 1):
                name = f"{run}-{SUFFIXES[metric]}"
                writer.writerow(row | {"id": name, "metric": metric, "value": value, "note": versions + remark})
        sys.stdout.flush()
    return status


if __name__ == "__main__":
    sys.exit(main())
