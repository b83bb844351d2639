"""A bare training loop, and `generate`."""

import statistics
import time
from pathlib import Path
from typing import Any

import torch
from models import DEVICE, build, loaded
from rows import Figures, Row

OPTIMIZERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "adamw": (torch.optim.AdamW, {"fused": True}),
    "adamw_foreach": (torch.optim.AdamW, {"foreach": True}),
    "sgd": (torch.optim.SGD, {"foreach": True}),
    "sgd_momentum": (torch.optim.SGD, {"foreach": True, "momentum": 0.9}),
}


def now() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def train(row: Row, configs: Path, repeats: int) -> Figures:
    model = build(row, configs)
    if row["checkpointing"] == "full":
        model.activation_checkpointing_enable({"use_reentrant": False})
    loaded()
    kind, options = OPTIMIZERS[row["optimizer"]]
    optimizer = kind([weight for weight in model.parameters() if weight.requires_grad], lr=1e-5, **options)
    batch, length, accumulated = (int(row[column]) for column in ("batch_size", "sequence_length", "grad_accum"))
    casts = row["mixed_precision"] != "pure" and row["precision"] != "float32"
    seconds = []
    # Two steps warm up: the first makes the optimizer's state, and the second is the first to run beside it.
    for _ in range(2 + repeats):
        start = now()
        for _ in range(accumulated):
            ids = torch.randint(model.config.get_text_config().vocab_size, (batch, length), device=DEVICE)
            with torch.autocast(DEVICE, torch.bfloat16, enabled=casts):
                loss = model(input_ids=ids, labels=ids, use_cache=False).loss  # drops the logits, as Trainer does
            loss.backward()
            del loss
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(now() - start)
    return {"tokens_per_s_per_gpu": round(batch * length * accumulated / statistics.median(seconds[2:]), 1)}


def generate(row: Row, configs: Path, repeats: int) -> Figures:
    model = build(row, configs)
    loaded()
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
        ids = torch.randint(model.config.get_text_config().vocab_size, shape, device=DEVICE)
        stamps[:] = [now()]
        model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=new, do_sample=False, logits_processor=[stamp]
        )
        first.append(1e3 * (stamps[1] - stamps[0]))
        later.append(1e3 * (stamps[new] - stamps[1]) / (new - 1))
    return {"ttft_ms": round(statistics.median(first[1:]), 2), "tpot_ms": round(statistics.median(later[1:]), 2)}
