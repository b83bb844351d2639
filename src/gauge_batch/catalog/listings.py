"""The presets and the GPUs, as the `models` and `gpus` commands list them."""

import polars as pl

from gauge_batch.catalog.models.architecture import build
from gauge_batch.catalog.models.presets import presets
from gauge_batch.catalog.models.shape import flat_shape


def model_list() -> pl.DataFrame:
    models = {name: build(spec) for name, spec in presets().items()}
    shapes = {name: flat_shape(model) for name, model in models.items()}
    return pl.DataFrame(
        {
            "model": name,
            "model_type": model.model_type,
            "parameters": round(shapes[name]["parameters"]),
            "active_parameters": round(shapes[name]["active_parameters"]),
            "num_hidden_layers": model.layers,
            "max_position_embeddings": model.context or None,
            "checkpoint_format": model.quantised or None,
        }
        for name, model in models.items()
    )


def gpu_list(gpus: pl.DataFrame) -> pl.DataFrame:
    return gpus.select(
        "gpu",
        "name",
        "vendor",
        "class",
        pl.col("capacity_bytes", "gpus_per_node").cast(pl.Int64),
        "bandwidth_gbs",
        "bf16_tflops",
        "fp8_tflops",
        "rent_low_usd",
        "rent_high_usd",
        "rent_date",
        "purchase_date",
        "user_facts",
        usd_per_hour="usd_per_gpu_hour",
        purchase_usd="gpu_purchase_usd",
    )
