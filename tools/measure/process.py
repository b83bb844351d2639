"""One run, in a process of its own."""

import gc
import importlib
import os
import resource
import signal
import sys
import traceback
from collections import Counter
from pathlib import Path

from rows import Figures, Row

LONGEST_RUN_S = 100


def prepare() -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the libraries print, and the table is on standard output
    for module in ("launched", "transformers.trainer", "transformers.modeling_layers"):
        importlib.import_module(module)
    gc.freeze()


def measure(row: Row, configs: Path, repeats: int) -> tuple[Figures, str]:
    """The figures of one run, and a remark on it."""
    import launched
    import loops
    import torch
    import transformers

    signal.alarm(LONGEST_RUN_S)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    torch._C._accelerator_setAllocatorSettings(f"expandable_segments:{row['allocator'] == 'expandable_segments'}")
    run = loops.generate if row["mode"] == "inference" else launched.train if "launcher" in row else loops.train
    try:
        speed = run(row, configs, repeats)
    except torch.OutOfMemoryError as error:
        print(f"{row['id']}: {error}\n{''.join(traceback.format_tb(error.__traceback__)[-5:])}", file=sys.stderr)
        sizes = Counter(
            block["requested_size"]
            for segment in torch.cuda.memory_snapshot()
            for block in segment["blocks"]
            if block["state"] == "active_allocated"
        )
        heaviest = sorted(sizes.items(), key=lambda each: -each[0] * each[1])[:14]
        print(f"{row['id']}: alive:", *(f"{count} x {size:,} B;" for size, count in heaviest), file=sys.stderr)
        return {"fits": 0}, "; out of memory"
    except Exception:
        traceback.print_exc()
        raise
    free, total = torch.cuda.mem_get_info()
    context = total - free - torch.cuda.memory_reserved()
    memory: Figures = {
        "fits": 1,
        "peak_allocated_bytes": torch.cuda.max_memory_allocated(),
        "peak_reserved_bytes": torch.cuda.max_memory_reserved(),
        "device_used_bytes": torch.cuda.max_memory_reserved() + context,
    }
    if row.get("offload", "none") != "none":
        memory["host_memory_bytes"] = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On a full device the allocator frees its cache and tries again, which costs time.
    retries = torch.cuda.memory_stats()["num_alloc_retries"]
    return memory | speed, f"; allocator retries: {retries}" if retries else ""
