"""A Hugging Face config.json becomes a spec. Only this file knows those keys."""

import json
import math
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from itertools import groupby
from typing import Any

from gauge_batch.catalog.architecture import Spec, build, family, model_types
from gauge_batch.schema.problems import CellError

Config = dict[str, Any]

_COUNTS = {
    "hidden": ("hidden_size", "n_embd", "n_embed"),
    "layers": ("num_hidden_layers", "n_layer"),
    "heads": ("num_attention_heads", "n_head"),
    "kv_heads": ("num_key_value_heads",),
    "head_dim": ("head_dim", "attention_head_dim"),
    "mlp_width": ("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size"),
    "vocab": ("vocab_size",),
    "context": ("max_position_embeddings", "n_positions"),
}
_EXPERT_COUNTS = {
    "experts": ("num_local_experts", "num_experts", "n_routed_experts"),
    "experts_per_token": ("num_experts_per_tok", "experts_per_token"),
    "expert_width": ("moe_intermediate_size",),
    "expert_latent": ("moe_latent_size",),
    "shared_experts": ("n_shared_experts",),
    "shared_width": ("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"),
    "dense_first": ("first_k_dense_replace",),
}
_LATENT_COUNTS = {
    "kv_rank": ("kv_lora_rank",),
    "q_rank": ("q_lora_rank",),
    "nope_dim": ("qk_nope_head_dim",),
    "rope_dim": ("qk_rope_head_dim",),
    "value_dim": ("v_head_dim",),
}
_STATE_COUNTS = {
    "state_heads": ("mamba_num_heads", "linear_num_value_heads"),
    "state_head_dim": ("mamba_head_dim", "linear_value_head_dim"),
    "state_size": ("ssm_state_size",),
    "state_groups": ("n_groups",),
    "delta_key_heads": ("linear_num_key_heads",),
    "delta_key_dim": ("linear_key_head_dim",),
    "conv_kernel": ("conv_kernel", "linear_conv_kernel_dim"),
}
_MAY_BE_ZERO = {"dense_first", "shared_experts", "shared_width", "q_rank", "window", "expert_latent"}
_NULL_MEANS_NONE = {"q_rank", "window", "shared_experts", "kv_heads"}
_MAX_LAYERS = 4096


Reader = Callable[[Config, Spec], Spec]
_READERS: dict[str, Reader] = {}


def _reader(read: Reader) -> Reader:
    """Lets a family name this function under `reads`."""
    _READERS[read.__name__.removeprefix("_")] = read
    return read


def read_config(content: bytes) -> Spec:
    try:
        top = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise CellError(f"is not valid JSON ({error})") from None
    if not isinstance(top, dict) or not isinstance(top.get("model_type"), str):
        raise CellError("has no model_type, so it is not a model's config.json")
    try:
        return _read(top)
    except CellError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise CellError(f"is not a valid {top['model_type']} config ({error!r})") from None


def _read(top: Config) -> Spec:
    config = top | (top.get("text_config") or {})
    model_type = top["model_type"].removesuffix("_text")
    if model_type not in model_types():  # a wrapper around a known text model
        model_type = config["model_type"].removesuffix("_text")
    defaults = family(model_type)
    spec: dict[str, Any] = {"model_type": model_type} | _counts(config, _COUNTS)
    if "E" in defaults.get("ffns", "") or "state_size" in defaults:
        spec |= _counts(config, _EXPERT_COUNTS)
    if "kv_rank" in defaults:
        spec |= _counts(config, _LATENT_COUNTS) | {"kv_heads": 0, "head_dim": 0}
    if "state_heads" in defaults:
        spec |= _counts(config, _STATE_COUNTS)
        if dtype := config.get("mamba_ssm_cache_dtype", config.get("mamba_ssm_dtype")):
            spec["state_bytes"] = 4 if dtype == "float32" else 2
    if "window" in defaults or defaults.get("mixers") == "S":
        spec |= _counts(config, {"window": ("attention_chunk_size", "sliding_window")})
    if config.get("tie_word_embeddings") is not None:
        spec["tied"] = bool(config["tie_word_embeddings"])
    if spec.get("layers", 0) > _MAX_LAYERS:
        raise CellError(f"has more than {_MAX_LAYERS} layers")
    for name in defaults.get("reads", ()):
        spec |= _READERS[name](config, defaults | spec)
    for name in ("hidden", "layers", "heads"):
        if name not in spec:
            raise CellError(f"lacks {_COUNTS[name][0]}")
    if not (defaults | spec).get("mlp_width") and "layer_runs" not in spec:
        spec |= _usual_mlp(defaults | spec)
    spec |= _extended_context(config, defaults | spec)
    if config.get("quantization_config"):
        spec |= _quantisation(config["quantization_config"], spec)
    return spec


def _counts(config: Config, table: Mapping[str, tuple[str, ...]]) -> dict[str, int]:
    found = {}
    for name, keys in table.items():
        key = next((key for key in keys if config.get(key) is not None), None)
        if key is None:
            if name in _NULL_MEANS_NONE and any(key in config for key in keys):
                found[name] = 0
            continue
        value, low = config[key], 0 if name in _MAY_BE_ZERO else 1
        if type(value) not in (int, float) or not low <= value <= 2**27 or value % 1:
            raise CellError(f"has {key} = {str(value)[:40]}, which is not a usable count")
        found[name] = int(value)
    return found


def _usual_mlp(spec: Spec) -> Spec:
    if spec.get("norm") == "layer":
        return {"mlp_width": 4 * spec["hidden"]}
    if spec.get("expert_width") and spec.get("ffns") == "E" and not spec.get("dense_first"):
        return {}
    raise CellError("lacks intermediate_size")


def _pattern(letters: str) -> str:
    """The shortest unit that repeats into these letters."""
    count = len(letters)
    return next(letters[:n] for n in range(1, count + 1) if (letters[:n] * count)[:count] == letters)


@_reader
def _biases(config: Config, spec: Spec) -> Spec:
    found = {}
    if "attention_bias" in config:
        found = dict.fromkeys(("qkv_bias", "output_bias"), bool(config["attention_bias"]))
    return found | ({"mlp_bias": bool(config["mlp_bias"])} if "mlp_bias" in config else {})


@_reader
def _layer_types(config: Config, spec: Spec) -> Spec:
    letters = {
        "full_attention": "F",
        "sliding_attention": "S",
        "chunked_attention": "S",
        "linear_attention": "D",
    }
    if config.get("layer_types"):
        return {"mixers": _pattern("".join(letters[kind] for kind in config["layer_types"][:_MAX_LAYERS]))}
    if config.get("no_rope_layers"):
        return {"mixers": _pattern("".join("FS"[rope] for rope in config["no_rope_layers"][:_MAX_LAYERS]))}
    keys = ("sliding_window_pattern", "full_attention_interval", "no_rope_layer_interval")
    if period := _counts(config, {"period": keys}).get("period"):
        return {"mixers": spec["mixers"][0] * (min(period, _MAX_LAYERS) - 1) + "F"}
    return {}


@_reader
def _qwen_window(config: Config, spec: Spec) -> Spec:
    if not config.get("use_sliding_window"):
        return {}
    full = min(config.get("max_window_layers", 28), spec["layers"])
    window = {"window": 4096} | _counts(config, {"window": ("sliding_window",)})
    return window | {"mixers": "F" * full + "S" * (spec["layers"] - full)} | dict(_layer_types(config, spec))


@_reader
def _sparse_layers(config: Config, spec: Spec) -> Spec:
    keys = ("decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_freq")
    step, dense = _counts(config, {"step": keys}).get("step", 1), config.get("mlp_only_layers") or ()
    return {"ffns": _pattern("".join("D" if n in dense or (n + 1) % step else "E" for n in range(spec["layers"])))}


@_reader
def _llama4(config: Config, spec: Spec) -> Spec:
    keys = {"mlp_width": ("intermediate_size_mlp",)}
    keys |= dict.fromkeys(("expert_width", "shared_width"), ("intermediate_size",))
    return {"mlp_width": family("llama4")["mlp_width"]} | _counts(config, keys)


@_reader
def _glm4(config: Config, spec: Spec) -> Spec:
    return {
        "qkv_bias": bool(config.get("attention_bias")),
        "qk_norm": "head" if config.get("use_qk_norm") else "",
    }


@_reader
def _nemotron_nas(config: Config, spec: Spec) -> Spec:
    sizes = []
    for block in config["block_configs"][:_MAX_LAYERS]:
        attention, ffn = block["attention"], block["ffn"]
        if attention.get("replace_with_linear") or ffn.get("replace_with_linear"):
            raise CellError("replaces a block with a linear layer, which is not modelled")
        kv_heads = 0 if attention.get("no_op") else spec["heads"] // attention["n_heads_in_group"]
        width = 0 if ffn.get("no_op") else math.ceil(int(2 * ffn["ffn_mult"] * spec["hidden"] / 3) / 256) * 256
        if not (0 <= kv_heads <= spec["heads"] and 0 <= width <= 2**27):
            raise CellError("has a block with an impossible size")
        sizes.append((int(kv_heads), width))
    return {"layer_runs": [[len(list(run)), *size] for size, run in groupby(sizes)], "layers": len(sizes)}


@_reader
def _nemotron_h(config: Config, spec: Spec) -> Spec:
    letters = {
        "mamba": "M",
        "linear_attention": "M",
        "attention": "*",
        "full_attention": "*",
        "moe": "E",
        "mlp": "-",
    }
    parts = config.get("hybrid_override_pattern") or [letters[kind] for kind in config["layers_block_type"]]
    halves = [{"M": "M-", "*": "F-", "-": "-D", "E": "-E"}[part] for part in parts[:_MAX_LAYERS]]
    return {
        "layers": len(halves),
        "mixers": "".join(h[0] for h in halves),
        "ffns": "".join(h[1] for h in halves),
    }


@_reader
def _falcon(config: Config, spec: Spec) -> Spec:
    bias = dict.fromkeys(("qkv_bias", "output_bias", "mlp_bias"), bool(config.get("bias")))
    if config.get("new_decoder_architecture"):
        norms = 1 if config.get("num_ln_in_parallel_attn") == 1 else 2
        return bias | {"norms_per_layer": norms} | _counts(config, {"kv_heads": ("num_kv_heads",)})
    norms = 1 if config.get("parallel_attn", True) else 2
    return bias | {"kv_heads": int(bool(config.get("multi_query", True))), "norms_per_layer": norms}


@_reader
def _opt(config: Config, spec: Spec) -> Spec:
    width = _counts(config, {"embedding_width": ("word_embed_proj_dim",)})
    return {} if width.get("embedding_width") == spec["hidden"] else width


@_reader
def _dropout(config: Config, spec: Spec) -> Spec:
    return {"dropout": bool(config.get("attn_pdrop", 0.1))}


def _extended_context(config: Config, spec: Spec) -> Spec:
    """YaRN is switched on by editing the rope settings alone, and the engines honour that."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if rope.get("rope_type", rope.get("type")) != "yarn":
        return {}
    extended = int(rope.get("factor", 1) * rope.get("original_max_position_embeddings", spec["context"]))
    return {"context": max(spec["context"], min(extended, 2**27))}


def _quantisation(settings: Config, spec: Spec) -> Spec:
    method = settings.get("quant_method")
    found: dict[str, Any]
    if method in ("awq", "gptq"):
        bits, group = settings.get("bits", 4), settings.get("group_size", 128)
        scales = (16 + bits) / group if group > 0 else 0
        found = {"quantised": method if bits <= 4 else "int8", "quantised_bits": bits + scales}
    elif method in ("fp8", "fbgemm_fp8", "mxfp4"):
        found = {"quantised": method.removeprefix("fbgemm_")}
    elif method == "bitsandbytes":
        found = {"quantised": "nf4" if settings.get("load_in_4bit") else "int8"}
    elif method == "modelopt" and settings.get("quant_algo") in ("FP8", "NVFP4"):
        found = {"quantised": settings["quant_algo"].lower()}
    elif method == "compressed-tensors":
        weights = next(iter(settings["config_groups"].values()))["weights"]
        float4 = "mxfp4" if weights.get("group_size") == 32 else "nvfp4"
        formats = {("float", 8): "fp8", ("float", 4): float4, ("int", 8): "int8", ("int", 4): "int4"}
        found = {"quantised": formats[weights.get("type", "int"), weights["num_bits"]]}
        if weights.get("type", "int") == "int" and (weights.get("group_size") or 0) > 0:
            found["quantised_bits"] = weights["num_bits"] + 20 / weights["group_size"]
    else:
        raise CellError(f"is quantised by {method!r}, which is not modelled; use the base model and set precision")
    if not 0 <= found.get("quantised_bits", 0) <= 32:
        raise CellError("has an impossible number of bits")
    skipped = settings.get("modules_to_not_convert") or settings.get("ignore") or []
    if method != "mxfp4" and (share := _skipped_share(spec, skipped)):  # mxfp4 covers only experts anyway
        found["unquantised_share"] = share
    return found


def _skipped_share(spec: Spec, patterns: list[str]) -> float:
    """The share of the block matrices that a checkpoint leaves in 16 bits."""
    model = build(spec)
    # Regular expressions here are only ever wildcards and anchors, and are not run as the file's own code.
    globs = [p.removeprefix("re:").replace(".*", "*").replace("\\", "").strip("^$") for p in patterns]
    exact = {glob.partition("layers.")[2] for glob in globs}
    wild = [f"*{glob.strip('*')}.*" for glob in globs if "*" in glob or "layers." not in glob][:64]
    skipped = total = 0
    for n, layer in enumerate(model.stack):
        for linear in model.linears(layer):
            if linear.role == "router":
                continue
            parent = {"mlp": "mlp", "expert": "mlp.experts", "mixer": "linear_attn"}.get(linear.role, "self_attn")
            if linear.role == "mlp" and layer.ffn == "E":
                parent = "mlp.shared_experts"
            leaf = linear.role if parent == "self_attn" else "down" if linear.outputs == model.hidden else "up"
            name = f"{n}.{parent}.{leaf}_proj"
            total += linear.weights
            if {name, f"{n}.{parent}", str(n)} & exact or any(fnmatchcase(f"model.layers.{name}.", w) for w in wild):
                skipped += linear.weights
    return round(skipped / max(total, 1), 6)
