"""An architecture reduced to the flat numbers that formulas read."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import accumulate, pairwise

from gauge_batch.catalog.models.architecture import Architecture, Layer
from gauge_batch.catalog.models.layers import (
    DOWN,
    head_parameters,
    layer_parameters,
    layer_table_parameters,
    linear_parameters,
    linears,
    outside_parameters,
    position_parameters,
    vector_parameters,
)
from gauge_batch.catalog.models.mixers import Linear, mixers

ADAPTED_ROLES = {
    "qv": {"q", "v", "qkv"},
    "attention": {"q", "k", "v", "qkv", "o"},
    "all": {"q", "k", "v", "qkv", "o", "index", "mixer", "mlp", "expert", "side"},
}
PIPELINE_BANDS = ((2, 2), (3, 4), (5, 8), (9, 128))


def flat_shape(model: Architecture) -> dict[str, float]:
    layers = Counter(model.stack)
    return _parameters(model, layers) | _attention(model, layers) | _widths(model, layers) | _checkpoint(model)


def _parameters(model: Architecture, layers: Counter[Layer]) -> dict[str, float]:
    placed = [(linear, layer, count) for layer, count in layers.items() for linear in linears(model, layer)]

    def total(value: Callable[[Linear], float], kinds: str = "") -> float:
        return sum(value(linear) * count for linear, layer, count in placed if not kinds or layer.mixer in kinds)

    def kv_weights(linear: Linear) -> float:
        queries = model.heads * model.head_width * linear.inputs
        return {"k": linear.weights, "v": linear.weights, "qkv": linear.weights - queries}.get(linear.role, 0)

    sizes = {layer: layer_parameters(model, layer) for layer in layers}
    head, table, outside = head_parameters(model), layer_table_parameters(model), outside_parameters(model)
    blocks = sum(sizes[layer] * count for layer, count in layers.items())
    # A stated size stretches the blocks, and leaves the embeddings as they are.
    scale = (model.stated_parameters - outside) / blocks if model.stated_parameters else 1
    parameters = model.stated_parameters or outside + blocks
    experts = scale * total(lambda x: linear_parameters(x) * (x.role == "expert"))
    routed_share = model.experts_per_token / model.experts if experts else 1
    vectors = blocks - total(lambda x: x.weights)
    replicated = total(lambda x: x.weights * (not x.split))
    replicated += sum(vector_parameters(model, layer) * count for layer, count in layers.items())
    outputs = [x.inputs for x, _, _ in placed if x.role == "o"]
    downs, step = [x.inputs for x, _, _ in placed if (x.role, x.names) == ("mlp", DOWN)], model.grouped_mlp_step
    # Experts are stored with gate and up in one tensor.
    tensors = (x.weights * (1 + model.gated * (x.copies > 1)) for x, _, _ in placed)
    return {
        "parameters": parameters,
        "active_parameters": parameters - experts * (1 - routed_share),
        "block_parameters": parameters - outside,
        "head_parameters": head,
        "position_parameters": position_parameters(model),
        "layer_table_parameters": table,
        "tower_parameters": model.tower_parameters,
        "tied": model.tied,
        "expert_parameters": experts,
        "shared_expert_parameters": scale
        * sum(x.weights * count for x, layer, count in placed if (layer.ffn, x.role, x.split) == ("E", "mlp", True)),
        "routed_share": routed_share,
        "dense_linear_parameters": scale * total(lambda x: x.weights * (x.role not in ("expert", "router"))),
        "whole_linear_parameters": scale * total(lambda x: x.weights * (x.role != "router" and not x.split)),
        "expert_linear_parameters": scale * total(lambda x: x.weights * (x.role == "expert")),
        "kv_projection_parameters": scale * total(kv_weights, "FXBP"),
        "sliding_kv_projection_parameters": scale * total(kv_weights, "S"),
        "replicated_parameters": scale * replicated,
        "layer_parameters": scale * max(sizes.values()),
        "matrix_parameters": scale * max(x.weights for x, _, _ in placed),
        "tensor_parameters": max(head, table, *tensors),
        "factored_elements": vectors + total(lambda x: (x.inputs + x.outputs) * x.copies) + 2 * model.vocab,
        "split_width": math.gcd(*outputs, *downs),
        "padded_split_width": math.gcd(*outputs, *(math.ceil(width / step) * step for width in downs if not experts)),
        **{
            f"adapter_{targets}_width": sum(
                (x.inputs + x.outputs) * x.copies * count for x, _, count in placed if x.role in roles
            )
            for targets, roles in ADAPTED_ROLES.items()
        },
        **{
            f"adapter_{targets}_whole_width": sum(
                (model.hidden if x.split else x.inputs + x.outputs) * count
                for x, _, count in placed
                if x.role in roles - {"expert"}
            )
            for targets, roles in ADAPTED_ROLES.items()
        },
        "adapter_expert_width": total(lambda x: (x.inputs + x.outputs) * x.copies * (x.role == "expert")),
        **_stage_imbalance([sizes[layer] for layer in model.stack]),
    }


def _stage_imbalance(sizes: list[int]) -> dict[str, float]:
    """How far the heaviest pipeline stage outweighs as many average layers, where layers differ."""
    sums, count = [0, *accumulate(sizes)], len(sizes)

    def imbalance(stages: int) -> float:
        ends = [math.ceil(stage * count / stages) for stage in range(stages + 1)]
        heaviest = max(sums[end] - sums[start] for start, end in pairwise(ends))
        return heaviest / (ends[1] * sums[-1] / count)

    even = len(set(sizes)) == 1
    return {
        f"imbalance_to_{most}": 1.0 if even else max([1.0, *map(imbalance, range(least, min(most, count) + 1))])
        for least, most in PIPELINE_BANDS
    }


def _attention(model: Architecture, layers: Counter[Layer]) -> dict[str, float]:
    parts = [(mixer, count) for layer, count in layers.items() for mixer in mixers(model, layer)]
    stored, read, width = (defaultdict[str, float](float) for _ in range(3))
    kv_heads: dict[bool, int] = {}
    for mixer, count in parts:
        for view in mixer.views:
            stored[view.reach] += view.elements * view.stored * count
            read[view.reach] += view.elements * count
            width[view.reach] += view.width * count
            slides = view.reach == "sliding"
            kv_heads[slides] = max(kv_heads.get(slides, 1), mixer.kv_heads)
    full_heads = kv_heads.get(False) or kv_heads.get(True, 1)
    latent = model.kv_rank + model.rope_dim
    unpacks = bool(latent) and not stored["index"]
    return {
        "attention_layers": sum(count for mixer, count in parts if mixer.views),
        "kv_heads": full_heads,
        "sliding_kv_heads": kv_heads.get(True, full_heads),
        "kv_elements": stored["full"] + stored["selected"],
        "sliding_kv_elements": stored["sliding"],
        "index_elements": stored["index"],
        **{f"read_{reach}_elements": read[reach] for reach in ("full", "sliding", "selected")},
        **{f"{reach}_attention_width": width[reach] for reach in ("full", "sliding", "selected", "index")},
        "window": model.window if True in kv_heads else 0,
        "selected_tokens": max([0, *(mixer.selected_tokens for mixer, _ in parts)]),
        "sliding_layers": sum(count for mixer, count in parts if {x.reach for x in mixer.views} == {"sliding"}),
        "state_layers": sum(count for mixer, count in parts if mixer.state),
        "rotary_elements": model.context * (model.rope_dim or model.head_width) * (model.rotary != "none"),
        "state_elements": sum(mixer.state * count for mixer, count in parts),
        "state_parts": math.gcd(*(mixer.state_parts for mixer, _ in parts)),
        "state_element_bytes": model.state_bytes,
        "latent": bool(latent or model.output_rank),
        # One chunk's keys and values are still alive while the next one's are made.
        "unpacked_width": (2 * (model.nope_dim + model.value_dim) + model.head_width) * unpacks,
        # Decoding works on the latent itself, which is wider than a head.
        "decode_attention_factor": (latent + model.kv_rank) / (model.head_width + model.value_dim) if latent else 1,
    }


def _checkpoint(model: Architecture) -> dict[str, float]:
    return {
        "checkpoint_dense_bits": model.dense_bits,
        "checkpoint_whole_bits": model.whole_bits or model.dense_bits,
        "checkpoint_expert_bits": model.expert_bits or model.dense_bits,
        "checkpoint_head_bits": model.head_bits or 16,
        "checkpoint_block_width": model.scale_block,
        "checkpoint_weights_only": model.weights_only,
    }


def _widths(model: Architecture, layers: Counter[Layer]) -> dict[str, float]:
    expert_layers = sum(n for layer, n in layers.items() if layer.ffn == "E")
    routed = model.experts_per_token * model.routed_width + model.shared_mlp_width
    active = {x: {"D": x.mlp_width, "E": routed}.get(x.ffn, 0) for x in layers}
    return {
        "layers": model.layers,
        "blocks": sum(((x.mixer != "-") + (x.ffn != "-")) * n for x, n in layers.items()) / 2,
        "hidden": model.hidden,
        "heads": model.heads,
        "head_width": model.head_width,
        "vocab": model.vocab,
        "context": model.context,
        "softcap": model.softcap,
        "gated": model.gated,
        "streams": model.streams,
        "experts": model.experts if expert_layers else 0,
        "expert_layers": expert_layers,
        "experts_per_token": model.experts_per_token if expert_layers else 0,
        "expert_width": model.routed_width if expert_layers else 0,
        "expert_io_width": model.expert_latent or model.hidden,
        "dense_width": max(x.mlp_width if x.ffn == "D" else model.shared_mlp_width * (x.ffn == "E") for x in layers),
        "summed_mlp_width": sum(active[layer] * n for layer, n in layers.items()),
    }
