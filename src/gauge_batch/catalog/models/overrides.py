"""A row's model with its shape columns applied, or a model made of those alone."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gauge_batch.catalog.models.architecture import Architecture, Spec, build, family
from gauge_batch.catalog.models.layers import linears
from gauge_batch.catalog.models.shape import flat_shape
from gauge_batch.schema.problems import CellError
from gauge_batch.schema.scenario import SCENARIO_COLUMNS

OVERRIDES = {name: column.sets for name, column in SCENARIO_COLUMNS.items() if column.sets}


def with_overrides(spec: Spec | None, row: Mapping[str, Any]) -> tuple[Architecture, list[str]]:
    """The model that a row describes, and the defaults that it took."""
    stated = {field: row[column] for column, field in OVERRIDES.items() if row.get(column) is not None}
    size = round(row["model_size"] * 1e9) if row.get("model_size") else 0
    notes: list[str] = []
    if spec is None:
        model = _custom(stated, size, notes)
    else:
        if stated.get("model_type", spec["model_type"]) != spec["model_type"]:
            return with_overrides(None, _sizes(build(spec)) | {k: v for k, v in row.items() if v is not None})
        model = build({**spec, **stated})
        _refuse_idle_overrides(model, row)
    _check(model)
    notes += filter(None, [model.remark])
    if size:
        counted = flat_shape(model)
        if size <= counted["parameters"] - counted["block_parameters"]:
            raise CellError("is smaller than the embeddings of this shape", "model_size")
        if not 0.1 < size / counted["parameters"] < 10:
            raise CellError(f"is far from the {counted['parameters'] / 1e9:.3g} billion of this shape", "model_size")
        if abs(size / counted["parameters"] - 1) > 0.02:
            notes.append(f"model_size replaces the {counted['parameters'] / 1e9:.3g} billion counted from the shape")
        model = replace(model, stated_parameters=size)
    return model, notes


def _sizes(model: Architecture) -> dict[str, Any]:
    """A model as shape columns, to be built again as another type."""
    if model.experts or model.layer_runs or model.state_heads or model.kv_rank:
        raise CellError(f"cannot change the type of a {model.model_type} model; give a custom shape", "model_type")
    sizes = {column: getattr(model, field) for column, field in OVERRIDES.items()}
    return sizes | {"head_dim": model.head_width, "num_key_value_heads": model.kv_heads or model.heads}


def _custom(stated: dict[str, Any], size: int, notes: list[str]) -> Architecture:
    needed = ("hidden_size", "num_hidden_layers", "num_attention_heads")
    if missing := [column for column in needed if OVERRIDES[column] not in stated]:
        raise CellError(f"is blank, and the shape lacks {', '.join(missing)}", "model")
    defaults = family(stated.get("model_type", "llama"))
    spec = {"model_type": "llama", "kv_heads": 0, "context": 0, "mlp_width": 1} | stated
    if defaults.get("learned_positions") and "context" not in stated:
        spec["context"] = defaults["context"]
    model = build(spec)
    if "mlp_width" not in stated:
        _check(model)
        model = replace(model, mlp_width=_mlp_width(model, size))
    taken = {
        "model_type": model.model_type,
        "num_key_value_heads": model.heads,
        "intermediate_size": model.mlp_width,
        "vocab_size": model.vocab,
    }
    listed = [f"{column} {value}" for column, value in taken.items() if OVERRIDES[column] not in stated]
    if model.experts:
        listed.append(f"{model.experts_per_token} of {model.experts} experts")
    if model.window:
        listed.append(f"a sliding window of {model.window}")
    if model.state_heads or model.kv_rank:
        listed.append(f"{model.model_type}'s default mixers")
    if listed:
        notes.append(f"custom shape takes {', '.join(listed)}")
    return model


def _mlp_width(model: Architecture, size: int) -> int:
    """The width that gives the stated size, or else the customary one."""
    narrow, wider = (flat_shape(replace(model, mlp_width=width))["parameters"] for width in (1, 2))
    if size > narrow and wider > narrow:
        return min(1 + round((size - narrow) / (wider - narrow)), 64 * model.hidden)
    return math.ceil(8 * model.hidden / 3 / 256) * 256 if model.gated else 4 * model.hidden


def _refuse_idle_overrides(model: Architecture, row: Mapping[str, Any]) -> None:
    idle = ("intermediate_size", "num_key_value_heads") if model.layer_runs else ()
    for column in idle:
        if row.get(column) is not None:
            raise CellError("cannot override a model whose layers each have their own size", column)


def _check(model: Architecture) -> None:
    kv_heads = max(layer.kv_heads for layer in model.stack) if model.layers else 0
    if kv_heads > model.heads:
        raise CellError(f"{kv_heads} KV heads are more than the {model.heads} attention heads", "num_key_value_heads")
    if kv_heads and model.heads % kv_heads:
        raise CellError(f"{kv_heads} KV heads do not divide the {model.heads} attention heads", "num_key_value_heads")
    if not (model.head_dim or model.kv_rank) and model.hidden % model.heads:
        raise CellError(
            f"{model.heads} heads do not divide hidden_size {model.hidden}; give head_dim",
            "num_attention_heads",
        )
    if any(layer.ffn == "E" for layer in model.stack) and not 0 < model.experts_per_token <= model.experts:
        raise CellError(f"routes each token to {model.experts_per_token} of {model.experts} experts", "model")
    if not any(linears(model, layer) for layer in set(model.stack)):
        raise CellError("has no layer with weights", "model")
