"""The less common keys of a config.json. A family names its readers under `reads` in families.toml."""

import math
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

from gauge_batch.catalog.models.architecture import Spec, family
from gauge_batch.catalog.models.keys import EXPERTS, INDEX, MAX_LAYERS, Config, count, counts
from gauge_batch.catalog.models.mixers import HEAVY_RATIO, SPARSE_RATIO
from gauge_batch.schema.problems import CellError

Reader = Callable[[Config, Spec], Spec]
READERS: dict[str, Reader] = {}
_LETTERS = {"full_attention": "F", "attention": "F", "sliding_attention": "S", "chunked_attention": "S"}


def _reader(read: Reader) -> Reader:
    READERS[read.__name__.removeprefix("_")] = read
    return read


def _pattern(each_layer: Iterable[str]) -> str:
    """The shortest unit that repeats into these letters."""
    letters = "".join(each_layer)[:MAX_LAYERS]
    return next(letters[:n] for n in range(1, len(letters) + 1) if (letters[:n] * len(letters)).startswith(letters))


def _flags(config: Config, **keys: str) -> dict[str, bool]:
    return {name: bool(config[key]) for name, key in keys.items() if key in config}


@_reader
def _biases(config: Config, spec: Spec) -> Spec:
    found = _flags(config, qkv_bias="attention_bias", output_bias="attention_bias", mlp_bias="mlp_bias")
    return found | _flags(config, head_bias="lm_head_bias")


@_reader
def _seed_biases(config: Config, spec: Spec) -> Spec:
    return _flags(config, qkv_bias="attention_bias", output_bias="attention_out_bias", mlp_bias="mlp_bias")


@_reader
def _use_bias(config: Config, spec: Spec) -> Spec:
    return _flags(config, qkv_bias="use_bias", output_bias="use_bias", mlp_bias="use_bias")


@_reader
def _layer_types(config: Config, spec: Spec) -> Spec:
    """A kind that is neither full nor sliding is the family's first mixer."""
    letters = dict.fromkeys(("linear_attention", "mamba", "conv", "indexed_attention"), spec["mixers"][0]) | _LETTERS
    if kinds := config.get("layer_types") or config.get("layers_block_type"):
        return {"mixers": _pattern(letters[kind] for kind in kinds)}
    if config.get("no_rope_layers"):
        return {"mixers": _pattern("FS"[rope] for rope in config["no_rope_layers"])}
    if period := count(config, "sliding_window_pattern full_attention_interval no_rope_layer_interval", 0):
        return {"mixers": spec["mixers"][0] * (min(period, MAX_LAYERS) - 1) + "F"}
    return {}


@_reader
def _qwen_window(config: Config, spec: Spec) -> Spec:
    if not config.get("use_sliding_window"):
        return {}
    full = min(config.get("max_window_layers", 28), spec["layers"])
    window = {"window": 4096} | counts(config, {"window": "sliding_window"})
    own = {"mixers": "F" * full + "S" * (spec["layers"] - full)}
    return window | own | dict(_layer_types(config, own))


@_reader
def _sparse_layers(config: Config, spec: Spec) -> Spec:
    listed = config.get("mlp_layer_types") or config.get("moe_layer_freq")
    if isinstance(listed, list):
        return {"ffns": _pattern("D" if kind in (0, "dense") else "E" for kind in listed), "dense_first": 0}
    step = count(config, "decoder_sparse_step interleave_moe_layer_step moe_layer_freq moe_layer_interval", 1)
    first, last = config.get("moe_layer_start_index", 0), config.get("moe_layer_end_index", -1) % spec["layers"]
    dense = config.get("mlp_only_layers") or ()
    routes = (n not in dense and not (n + 1) % step and first <= n <= last for n in range(spec["layers"]))
    return {"ffns": _pattern("DE"[has_experts] for has_experts in routes)}


@_reader
def _indexer(config: Config, spec: Spec) -> Spec:
    """A layer may reuse the selection of the last one that has an indexer."""
    if "index_topk" not in config and "index_heads" not in spec:
        return {}
    every, skipped = count(config, "index_topk_freq", 1), config.get("index_skip_topk_offset", 2)
    spaced = ("shared" if max(n - skipped + 1, 0) % every else "full" for n in range(spec["layers"]))
    kinds = config.get("indexer_types") or config.get("index_topk_pattern") or spaced
    return counts(config, INDEX) | {"mixers": _pattern("I" if kind in ("full", "F") else "R" for kind in kinds)}


@_reader
def _minimax_m3(config: Config, spec: Spec) -> Spec:
    sparse = config | (config.get("sparse_attention_config") or {})
    blocks = count(sparse, "index_topk_blocks sparse_topk_blocks", 16)
    found: dict[str, Any] = counts(sparse, INDEX) | counts(config, {"expert_width": "intermediate_size"})
    found["selected"] = blocks * count(sparse, "index_block_size sparse_block_size", 128)
    found["mlp_width"] = count(config, "dense_intermediate_size", family(spec["model_type"])["mlp_width"])
    found["mixers"] = _pattern("FB"[bool(on)] for on in sparse.get("sparse_attention_freq") or [0])
    return found | dict(_layer_types(config, {"mixers": "B"}))


@_reader
def _deepseek_v4(config: Config, spec: Spec) -> Spec:
    keys = {"q_rank": "q_lora_rank", "output_groups": "o_groups", "output_rank": "o_lora_rank", "streams": "hc_mult"}
    letters = {0: "W", SPARSE_RATIO: "C", HEAVY_RATIO: "H", "sliding_attention": "W"}
    letters |= {"compressed_sparse_attention": "C", "heavily_compressed_attention": "H"}
    if set((config.get("compress_rates") or {}).values()) - {SPARSE_RATIO, HEAVY_RATIO}:
        raise CellError(f"compresses its cache at rates other than {SPARSE_RATIO} and {HEAVY_RATIO}")
    kinds = config.get("layer_types") or config["compress_ratios"]
    return counts(config, keys | INDEX) | {"mixers": _pattern(letters[kind] for kind in kinds[: spec["layers"]])}


@_reader
def _layer_inputs(config: Config, spec: Spec) -> Spec:
    keys = {
        "layer_input_width": "hidden_size_per_layer_input",
        "layer_input_vocab": "vocab_size_per_layer_input",
        "borrowing_layers": "num_kv_shared_layers",
        "streams": "altup_num_inputs",
        "branch_rank": "laurel_rank",
    }
    return counts(config, keys) | _flags(config, borrowers_widen="use_double_wide_mlp")


@_reader
def _gemma4(config: Config, spec: Spec) -> Spec:
    found: dict[str, Any] = counts(config, {"full_head_dim": "global_head_dim"})
    found["mixers"] = _pattern((spec["mixers"] * spec["layers"])[: spec["layers"] - 1] + "F")
    if config.get("attention_k_eq_v"):
        found |= counts(config, {"full_kv_heads": "num_global_key_value_heads"}) | {"keys_are_values": True}
    if own := config.get("per_layer_config"):  # as transformers saves the same again
        found |= counts([*own.values()][-1], {"full_head_dim": "head_dim", "full_kv_heads": "num_key_value_heads"})
    if config.get("enable_moe_block"):  # the dense MLP stays, and works as a shared expert does
        found |= counts(config, EXPERTS)
        found |= {"ffns": "E", "shared_width": spec["mlp_width"], "extra_norms": 4, "router_bias": True}
    return found


@_reader
def _mimo(config: Config, spec: Spec) -> Spec:
    if count(config, "swa_num_attention_heads", spec["heads"]) != spec["heads"]:
        raise CellError("has another number of heads in its sliding layers, which is not modelled")
    found: dict[str, Any] = counts(config, {"value_dim": "v_head_dim", "head_dim": "swa_head_dim"})
    found |= {"full_kv_heads": spec["kv_heads"], "full_head_dim": spec["head_dim"]}
    found["kv_heads"] = count(config, "swa_num_key_value_heads", 2 * spec["kv_heads"])
    found["attention_sinks"] = "F" * bool(config.get("add_full_attention_sink_bias")) + "S"
    slides = config.get("hybrid_layer_pattern") or [n > 0 and (n + 1) % 6 > 0 for n in range(spec["layers"])]
    return found | {"mixers": _pattern("FS"[n] for n in slides)} | dict(_layer_types(config, spec))


@_reader
def _cross_attention(config: Config, spec: Spec) -> Spec:
    crossing = config.get("cross_attention_layers")
    return {"mixers": _pattern("FX"[n in crossing] for n in range(spec["layers"]))} if crossing else {}


@_reader
def _mamba_width(config: Config, spec: Spec) -> Spec:
    inner = count(config, "mamba_d_ssm", count(config, "mamba_expand", 2) * spec["hidden"])
    return {"state_head_dim": inner // spec["state_heads"]} | _flags(config, state_norm="mamba_rms_norm")


@_reader
def _granite_experts(config: Config, spec: Spec) -> Spec:
    """With no experts, the shared MLP is the layer's own."""
    return {} if spec["experts"] else {"ffns": "D", "mlp_width": spec["shared_width"], "shared_width": 0}


@_reader
def _jamba(config: Config, spec: Spec) -> Spec:
    def at(kind: str, period: int, offset: int) -> list[bool]:
        every, first = count(config, f"{kind}_layer_period", period), config.get(f"{kind}_layer_offset", offset)
        return [n % every == first for n in range(spec["layers"])]

    automatic = config.get("mamba_dt_rank", "auto") == "auto"
    return {
        "mixers": _pattern("JF"[attends] for attends in at("attn", 8, 4)),
        "ffns": _pattern("DE"[routes and spec["experts"] > 1] for routes in at("expert", 2, 1)),
        "step_rank": math.ceil(spec["hidden"] / 16) if automatic else count(config, "mamba_dt_rank", 0),
    }


@_reader
def _lfm2(config: Config, spec: Spec) -> Spec:
    width = count(config, "block_ff_dim", spec.get("mlp_width", 0))
    if config.get("block_auto_adjust_ff_dim", not spec.get("experts")):
        step, factor = count(config, "block_multiple_of", 256), config.get("block_ffn_dim_multiplier", 1)
        width = 2 * width // 3 if factor is None else math.ceil(int(factor * (2 * width // 3)) / step) * step
    attends = config.get("full_attn_idxs") or range(spec["layers"])
    found = {"mlp_width": width, "mixers": _pattern("VF"[n in attends] for n in range(spec["layers"]))}
    return found | dict(_layer_types(config, spec))


@_reader
def _kimi_linear(config: Config, spec: Spec) -> Spec:
    own = config.get("linear_attn_config") or {}
    keys = {"state_heads": "num_heads", "state_head_dim": "head_dim", "conv_kernel": "short_conv_kernel_size"}
    kinds = config.get("layer_types")
    full = [n + 1 for n, kind in enumerate(kinds) if kind == "full_attention"] if kinds else own["full_attn_layers"]
    return {
        **counts(own, keys),
        **_flags(config, gated_attention="mla_use_output_gate", latent_norm="latent_moe_use_norm"),
        "mixers": _pattern("KL"[n + 1 in full] for n in range(spec["layers"])),
        "extra_norms": 4 * bool(config.get("attn_res_block_size")),  # a norm and a query for each half of a layer
    }


@_reader
def _cohere_norms(config: Config, spec: Spec) -> Spec:
    return {"qk_norm": "all_heads" if config.get("use_qk_norm") else ""}


@_reader
def _llama4(config: Config, spec: Spec) -> Spec:
    keys = {"mlp_width": "intermediate_size_mlp"}
    keys |= dict.fromkeys(("expert_width", "shared_width"), "intermediate_size")
    return {"mlp_width": family("llama4")["mlp_width"]} | counts(config, keys)


@_reader
def _glm4(config: Config, spec: Spec) -> Spec:
    return {
        "qkv_bias": bool(config.get("attention_bias")),
        "qk_norm": "head" if config.get("use_qk_norm") else "",
    }


@_reader
def _nemotron_nas(config: Config, spec: Spec) -> Spec:
    sizes = []
    for block in config["block_configs"][:MAX_LAYERS]:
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
    halves = [{"M": "M-", "*": "F-", "-": "-D", "E": "-E"}[part] for part in parts[:MAX_LAYERS]]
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
        return bias | {"norms_per_layer": norms} | counts(config, {"kv_heads": "num_kv_heads"})
    norms = 1 if config.get("parallel_attn", True) else 2
    return bias | {"kv_heads": int(bool(config.get("multi_query", True))), "norms_per_layer": norms}


@_reader
def _opt(config: Config, spec: Spec) -> Spec:
    width = counts(config, {"embedding_width": "word_embed_proj_dim"})
    return {} if width.get("embedding_width") == spec["hidden"] else width


@_reader
def _dropout(config: Config, spec: Spec) -> Spec:
    return {"dropout": bool(config.get("attn_pdrop", 0.1))}
