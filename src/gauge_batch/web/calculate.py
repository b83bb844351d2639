"""`POST /api/calculate`, for clients written for Compute Gauge."""

from dataclasses import replace
from typing import Any

import polars as pl

from gauge_batch.catalog.frameworks import frameworks
from gauge_batch.catalog.inputs import Inputs
from gauge_batch.planner.plan import Plan, make_plan
from gauge_batch.schema.expressions import c
from gauge_batch.web.requests import Refused, read, remarks
from gauge_batch.workload.estimates import estimate
from gauge_batch.workload.workload import Workload

RANKED_GPUS = 10
_TRAINING_ONLY = ("zero", "cp", "offload")


def calculate(body: object) -> dict[str, Any]:
    if not isinstance(body, dict):
        raise Refused("the body must be one JSON object")
    if body.get("torch_dtype") in (None, "", body.get("precision")):
        body = {name: value for name, value in body.items() if name != "torch_dtype"}
    loaded = read([body], most=1)
    given = loaded.scenarios
    loaded = _with_rows(loaded, given.with_columns(c.framework.fill_null("textbook")))
    own_mode = Workload(loaded).recipes["mode"].item()
    both = _with_rows(loaded, pl.concat(_in_mode(loaded, mode, own_mode) for mode in ("inference", "training")))
    inference, training = estimate(both).to_dicts()
    own = training if own_mode == "training" else inference
    plan = make_plan(both)
    return {
        "model_weights": _gb(own["weights_bytes"]),
        "kv_cache": _gb(inference["kv_cache_bytes"]),
        "activation_memory": _gb(own["activations_bytes"]),
        "optimizer_memory": _gb(own["optimizer_bytes"]),
        "gradients_memory": _gb(own["gradients_bytes"]),
        "total_memory": _gb(own["peak_allocated_bytes"]),
        "inference_memory": _gb(inference["peak_allocated_bytes"]),
        "training_memory": _gb(training["peak_allocated_bytes"]),
        "total_params": own["parameters"],
        "inference_gpus": _ranked(plan, 0),
        "training_gpus": _ranked(plan, 1),
        "mode": own_mode,
        "framework": own["framework"],
        "notes": [*filter(None, [own["notes"], own["reason"]]), *remarks(loaded)],
    }


def _with_rows(loaded: Inputs, frame: pl.DataFrame) -> Inputs:
    return replace(loaded, scenarios=frame.drop("scenario").with_row_index("scenario"))


def _in_mode(loaded: Inputs, mode: str, own_mode: str) -> pl.DataFrame:
    """The same model in the other mode takes that mode's default framework, if its own lacks it."""
    row = loaded.scenarios
    cells: dict[str, object] = {"mode": mode}
    if mode != own_mode:
        cells |= dict.fromkeys((*_TRAINING_ONLY, "measured_tokens_per_s_per_gpu"))
        if frameworks().filter(mode=mode, framework=row["framework"].item(), launches=True).is_empty():
            cells["framework"] = None
    return row.with_columns(pl.lit(value, row.schema[name]).alias(name) for name, value in cells.items())


def _gb(size_bytes: int | None) -> str:
    return f"{(size_bytes or 0) / 1e9:.2f} GB"


def _ranked(plan: Plan, scenario: int) -> list[dict[str, Any]]:
    """Each GPU's best option. Clients expect numbers, so one with no purchase price is left out."""
    best = plan.ranking.filter(c.scenario == scenario, c.leads, c.rank.is_not_null()).join(
        plan.gpus, on="gpu_index", maintain_order="left"
    )
    return [
        {
            "gpu": {
                "name": row["name"], "memory_gb": round(row["capacity_bytes"] / 1e9, 1),
                "bandwidth_tbs": row["bandwidth_gbs"] / 1000, "price_usd": row["gpu_purchase_usd"],
                "performance_tflops": row["bf16_tflops"] or row["fp16_tflops"], "id": row["gpu"],
            },
            "num_gpus": int(row["total_gpus"]),
            "total_cost": row["total_gpus"] * row["gpu_purchase_usd"],
            "usd_per_hour": round(row["total_gpus"] * row["usd_per_gpu_hour"], 4),
            "verdict": "tight" if row["verdict_code"] else "fits",
        }
        for row in best.drop_nulls("gpu_purchase_usd").head(RANKED_GPUS).to_dicts()
    ]  # fmt: skip
