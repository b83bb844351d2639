"""An architecture reduced to the flat numbers that formulas read."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import accumulate, pairwise

from gauge_batch.catalog.architecture import ATTENTION_KINDS, Architecture, Layer, Linear

ADAPTED_ROLES = {
    "qv": {"q", "v", "qkv"},
    "attention": {"q", "k", "v", "qkv", "o"},
    "all": {"q", "k", "v", "qkv", "o", "mixer", "mlp", "expert"},
}
PIPELINE_BANDS = ((2, 2), (3, 4), (5, 8), (9, 128))


def linear_parameters(linear: Linear) -> int:
    return linear.weights + linear.bias * linear.outputs * linear.copies


def layer_parameters(model: Architecture, layer: Layer) -> int:
    return sum(map(linear_parameters, model.linears(layer))) + model.vector_parameters(layer)


def flat_shape(model: Architecture) -> dict[str, float]:
    layers = Counter(model.stack)
    return _parameters(model, layers) | _attention(model, layers) | _widths(model, layers)


def _parameters(model: Architecture, layers: Counter[Layer]) -> dict[str, float]:
    h, width = model.hidden, model.embedding_width or model.hidden
    linears = [(linear, count) for layer, count in layers.items() for linear in model.linears(layer)]

    def total(value: Callable[[Linear], float]) -> float:
        return sum(value(linear) * count for linear, count in linears)

    sizes = {layer: layer_parameters(model, layer) for layer in layers}
    head = model.vocab * width
    positions = (model.context + model.extra_positions) * h * model.learned_positions
    outside = head * (2 - model.tied) + positions + model.vocab * model.head_bias
    outside += model.norm_parameters * (1 + model.embedding_norm) + 2 * h * model.embedding_width
    blocks = sum(sizes[layer] * count for layer, count in layers.items())
    # A stated size stretches the blocks, and leaves the embeddings as they are.
    scale = (model.stated_parameters - outside) / blocks if model.stated_parameters else 1
    parameters = model.stated_parameters or outside + blocks
    experts = scale * total(lambda x: linear_parameters(x) * (x.role == "expert"))
    routed_share = model.experts_per_token / model.experts if experts else 1
    vectors = blocks - total(lambda x: x.weights)
    replicated = total(lambda x: x.weights * (not x.split))
    replicated += sum(model.vector_parameters(layer) * count for layer, count in layers.items())
    kv_projections = sum(2 * h * x.kv_heads * model.head_width * n for x, n in layers.items() if x.mixer in "FS")
    return {
        "parameters": parameters,
        "active_parameters": parameters - experts * (1 - routed_share),
        "block_parameters": parameters - outside,
        "head_parameters": head,
        "position_parameters": positions,
        "tied": model.tied,
        "expert_parameters": experts,
        "routed_share": routed_share,
        "dense_linear_parameters": scale * total(lambda x: x.weights * (x.role not in ("expert", "router"))),
        "expert_linear_parameters": scale * total(lambda x: x.weights * (x.role == "expert")),
        "kv_projection_parameters": scale * kv_projections,
        "replicated_parameters": scale * replicated,
        "layer_parameters": scale * max(sizes.values()),
        "matrix_parameters": scale * max(x.weights for x, _ in linears),
        # Experts are stored with gate and up in one tensor.
        "tensor_parameters": max(head, *(x.weights * (1 + model.gated * (x.copies > 1)) for x, _ in linears)),
        "factored_elements": vectors + total(lambda x: (x.inputs + x.outputs) * x.copies) + 2 * model.vocab,
        "checkpoint_bits": model.quantised_bits,
        "checkpoint_unquantised_share": model.unquantised_share,
        **{
            f"adapter_{targets}_width": sum(
                (x.inputs + x.outputs) * x.copies * count for x, count in linears if x.role in roles
            )
            for targets, roles in ADAPTED_ROLES.items()
        },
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
    def count(kinds: str) -> int:
        return sum(n for layer, n in layers.items() if layer.mixer in kinds)

    def cached(kind: str) -> int:
        return sum(2 * x.kv_heads * model.head_width * n for x, n in layers.items() if x.mixer == kind)

    latent = model.kv_rank + model.rope_dim
    product_width = model.heads * (model.head_width + (model.value_dim or model.head_width))
    state = model.state_width * (model.state_size or model.delta_key_dim)
    return {
        "attention_layers": count(ATTENTION_KINDS),
        "kv_heads": 1 if latent else max([1, *(x.kv_heads for x in layers if x.mixer in "FS")]),
        "kv_elements": cached("F") + latent * count("L"),
        "sliding_kv_elements": cached("S"),
        "window": model.window if count("S") else 0,
        "state_elements": count("MD") * (state + model.conv_width * model.conv_kernel),
        "state_element_bytes": model.state_bytes,
        "latent": bool(latent),
        # Multiply-adds for one query against one key, summed over layers.
        "full_attention_width": product_width * count("FL"),
        "sliding_attention_width": product_width * count("S"),
        # Decoding works on the latent itself, which is wider than a head.
        "decode_attention_factor": model.heads * (latent + model.kv_rank) / product_width if latent else 1,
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
        "experts": model.experts if expert_layers else 0,
        "expert_layers": expert_layers,
        "experts_per_token": model.experts_per_token if expert_layers else 0,
        "expert_width": model.routed_width if expert_layers else 0,
        "expert_io_width": model.expert_latent or model.hidden,
        "dense_width": max(x.mlp_width if x.ffn == "D" else model.shared_mlp_width * (x.ffn == "E") for x in layers),
        "summed_mlp_width": sum(active[layer] * n for layer, n in layers.items()),
    }
