"""Presets by name, and a row's model with its overrides applied."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from gauge_batch.catalog import data_toml
from gauge_batch.catalog.architecture import Architecture, Spec, build, family
from gauge_batch.catalog.shape import flat_shape
from gauge_batch.schema.column import nearest
from gauge_batch.schema.problems import CellError
from gauge_batch.schema.scenario import SCENARIO_COLUMNS

OVERRIDES = {name: column.sets for name, column in SCENARIO_COLUMNS.items() if column.sets}
_SAME_SHAPE = r"instruct|chat|it|base|hf|bf16"
_FORMAT_SUFFIX = {"fp8": "fp8", "nvfp4": "nvfp4", "awq": "awq", "gptqint4": "gptq", "gptqint8": "int8"}


def presets() -> dict[str, Spec]:
    return data_toml("models.toml")


def _key(name: str) -> str:
    """Dots between digits stay, or Qwen3-1.7B would be Qwen3-17B."""
    name = re.sub(r"(?<=\d)[._](?=\d)", ".", name.casefold().rpartition("/")[2])
    return re.sub(r"[^a-z0-9.]+", "-", re.sub(r"^(meta|nvidia)[-_ ]", "", name))


def _joined(key: str) -> str:
    return re.sub(r"(?<!\d)-|-(?!\d)", "", key)


def _plain(key: str) -> str:
    return re.sub(rf"-({_SAME_SHAPE})(?=-|$)", "", key)


@cache
def _spellings() -> dict[str, str]:
    """From the most exact form to the loosest. A loose form must name one shape."""
    spellings: dict[str, str] = {}
    unversioned = re.compile(r"-(v[\d.]+|2[45]\d\d|8k|\d+e|a[\d.]+b)(?=-|$)")
    for form in (str, _plain, lambda key: unversioned.sub("", _plain(key))):
        found: dict[str, list[str]] = {}
        for name in presets():
            found.setdefault(_joined(form(_key(name))), []).append(name)
        for spelling, names in found.items():
            if all(presets()[name] == presets()[names[0]] for name in names):
                spellings.setdefault(spelling, names[0])
    return spellings | data_toml("model_aliases.toml")


def find_preset(text: str) -> tuple[str, Spec]:
    """The preset's name and spec. A suffix such as -FP8 on a known base names a quantised checkpoint."""
    key = _key(text)
    for spelling in (_joined(key), _joined(_plain(key))):
        if name := _spellings().get(spelling):
            return name, presets()[name]
    for suffix, precision in _FORMAT_SUFFIX.items():
        spelling = _joined(_plain(key))
        if spelling.endswith(suffix) and (name := _spellings().get(spelling.removesuffix(suffix))):
            return f"{name}-{suffix.upper()}", {
                **presets()[name],
                "quantised": precision,
                "quantised_bits": 0,
            }
    near = nearest(text.rpartition("/")[2], _spellings(), cutoff=0.6)
    raise CellError(
        f"is not a preset.{f' Did you mean {near}?' if near else ''} Run `gauge-batch models` for the "
        "list, or give the path of a config.json, or the shape columns"
    )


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
    if not any(model.linears(layer) for layer in set(model.stack)):
        raise CellError("has no layer with weights", "model")
