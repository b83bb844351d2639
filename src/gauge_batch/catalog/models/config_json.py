"""A Hugging Face config.json, or a Mistral params.json, becomes a spec."""

import json
from typing import Any

from gauge_batch.catalog.models.architecture import Spec, family, model_types
from gauge_batch.catalog.models.keys import EXPERTS, LATENT, MAX_LAYERS, SIZES, STATE, Config, counts
from gauge_batch.catalog.models.quantisation import read_quantisation
from gauge_batch.catalog.models.readers import READERS
from gauge_batch.catalog.models.towers import read_towers
from gauge_batch.schema.problems import CellError

QUANTISATION_FILE = "hf_quant_config.json"


def read_config(content: bytes, beside: bytes | None = None) -> Spec:
    """`beside` is the model's `QUANTISATION_FILE`, which may be the only sign that it is quantised."""
    top = _parsed(content, "is")
    if isinstance(top, dict) and "model_type" not in top and {"dim", "n_layers", "n_heads"} <= set(top):
        top = _from_mistral(top)
    if not isinstance(top, dict) or not isinstance(top.get("model_type"), str):
        raise CellError("has no model_type, so it is not a model's config.json")
    extra = {} if beside is None else _parsed(beside, f"has an {QUANTISATION_FILE} that is")
    try:
        return _read(top, extra.get("quantization", extra))
    except CellError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise CellError(f"is not a valid {top['model_type']} config ({error!r})") from None


def _parsed(content: bytes, subject: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise CellError(f"{subject} not valid JSON ({error})") from None


def _from_mistral(params: Config) -> Config:
    experts = params["moe"] if isinstance(params.get("moe"), dict) else {}
    usual = {"sliding_window": None, "first_k_dense_replace": 0, "num_shared_experts": 0}
    renamed = {
        "model_type": "mistral_large3" if params.get("kv_lora_rank") else "mixtral" if experts else "mistral",
        "tie_word_embeddings": params.get("tied_embeddings"),
        "vision_config": params.get("vision_encoder"),
        "moe_layer_freq": experts.get("route_every_n"),
    }
    if isinstance(own := params.get("quantization"), dict):
        renamed["quantization_config"] = {"quant_method": str(own.get("qformat_weight")).partition("_")[0]}
    return usual | params | experts | renamed


def _read(top: Config, quantisation: Config) -> Spec:
    config = top | (top.get("text_config") or {})
    outer, inner = (part["model_type"].removesuffix("_text").removesuffix("_text_model") for part in (top, config))
    model_type = next((name for name in (outer, inner) if name in model_types()), outer)  # a wrapper's text model
    defaults = family(model_type)
    spec: dict[str, Any] = {"model_type": model_type}
    if top.get("text_config"):  # which leaves out what equals its type's default
        spec |= defaults.get("omitted", {})
    spec |= counts(config, SIZES)
    if "E" in defaults.get("ffns", "") or "state_size" in defaults:
        spec |= counts(config, EXPERTS)
    if "kv_rank" in defaults:
        spec |= counts(config, LATENT) | {"kv_heads": 0, "head_dim": 0}
    if "state_heads" in defaults:
        spec |= counts(config, STATE)
        if dtype := config.get("mamba_ssm_cache_dtype", config.get("mamba_ssm_dtype")):
            spec["state_bytes"] = 4 if dtype == "float32" else 2
    if "window" in defaults or defaults.get("mixers") == "S":
        spec |= counts(config, {"window": "attention_chunk_size sliding_window_size sliding_window"})
    # Where a wrapper and its text model disagree, there may be a head, so one is counted.
    if ties := [part["tie_word_embeddings"] for part in (top, config) if part.get("tie_word_embeddings") is not None]:
        spec["tied"] = all(ties)
    if spec.get("layers", 0) > MAX_LAYERS:
        raise CellError(f"has more than {MAX_LAYERS} layers")
    for name in defaults.get("reads", ()):
        spec |= READERS[name](config, defaults | spec)
    for name in ("hidden", "layers", "heads"):
        if name not in spec:
            raise CellError(f"lacks {SIZES[name].split()[0]}")
    if not (defaults | spec).get("mlp_width") and "layer_runs" not in spec:
        spec |= _usual_mlp(defaults | spec)
    spec |= _extended_context(config, defaults | spec)
    spec |= read_towers(top, spec["hidden"])
    own = top.get("quantization_config") or config.get("quantization_config") or config.get("compression_config")
    if own or quantisation:
        stored = read_quantisation(quantisation | (own or {}), config, spec)
        remarks = filter(None, (spec.get("remark"), stored.get("remark")))
        spec |= {**stored, "remark": "; ".join(remarks)}
    return spec


def _usual_mlp(spec: Spec) -> Spec:
    if spec.get("norm") == "layer":
        return {"mlp_width": 4 * spec["hidden"]}
    if spec.get("expert_width") and spec.get("ffns") == "E" and not spec.get("dense_first"):
        return {}
    raise CellError("lacks intermediate_size")


def _extended_context(config: Config, spec: Spec) -> Spec:
    """YaRN is switched on by editing the rope settings alone, and the engines honour that."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if rope.get("rope_type", rope.get("type")) != "yarn":
        return {}
    extended = int(rope.get("factor", 1) * rope.get("original_max_position_embeddings", spec["context"]))
    return {"context": max(spec["context"], min(extended, 2**27))}
