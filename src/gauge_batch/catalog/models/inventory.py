"""The tensors that one token keeps alive in a model's layers, in bytes.

Each line was read off traces of the transformers 5.27 and peft 0.22 model code. `fused` kernels are those
of Megatron and its kin, which keep only the inputs of norms and activations.
"""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from gauge_batch.catalog.models.architecture import Architecture, Layer
from gauge_batch.catalog.models.layers import ffn_linears, layer_parameters, linears
from gauge_batch.catalog.models.mixers import Linear, Mixer, mixers
from gauge_batch.catalog.models.shape import ADAPTED_ROLES


class Activation(NamedTuple):
    """MLP-wide tensors, counted in elements of the compute type."""

    saved: float
    backward: float  # alive at the worst moment of its backward pass
    forward: float  # alive at once without gradients
    autocast_saved: float = 0  # more, where autocast widens a step to float32
    autocast_backward: float = 0


ACTIVATIONS = {
    "gated": Activation(3, 6, 3),
    "gated_clamped": Activation(6, 9, 6),
    "relu2": Activation(1, 5, 3, 2, 6),
    "relu": Activation(0, 3, 2),
    "gelu": Activation(1, 3, 2),
    "gelu_unfused": Activation(4, 7, 4, 3, 6),
    "xielu": Activation(4.5, 8, 5, 1, 1),
    "gelu_scripted": Activation(1, 7, 5, 0, 2),
}


@dataclass(frozen=True)
class Usage:
    """How a model is run, as far as it changes which tensors are kept."""

    compute_bytes: int
    stream_bytes: int  # of the residual stream
    autocast: bool
    fused: bool
    fused_norms: bool
    adapters: str  # the targets, or nothing in full training
    attention: str
    fp8_inputs: bool = False  # linears keep their inputs in fp8, as Transformer Engine's do
    runs_transformers: bool = False

    @property
    def trains(self) -> bool:
        return not self.adapters


class Part(NamedTuple):
    saved: float = 0
    backward: float = 0  # alive at the worst moment of the part's own backward pass
    forward: float = 0


def inventory(model: Architecture, use: Usage) -> dict[str, float]:
    layers = Counter(model.stack)
    e, r, h = use.compute_bytes, use.stream_bytes, model.hidden
    mixing = {layer: _mixers(model, use, layer) for layer in layers}
    ffns = {layer: _ffn(model, use, layer) for layer in layers}
    # A norm that keeps its input as it is shares that tensor with the checkpoint.
    shared_input = r * h * (_norm_input_bytes(model, use, r) == r)
    gradient = r * h * (2 - use.trains)
    last_norm = _norm(model, use, h, r) * (model.norms_per_layer == 4)
    roles = ADAPTED_ROLES.get(use.adapters, set())
    heaviest = max(layers, key=lambda layer: layer_parameters(model, layer))
    ffn_weights = [x.weights for x in ffn_linears(model, heaviest)] or [0]
    return {
        "stream_bytes": r * h * model.streams,
        "saved_bytes": sum((mixing[x].saved + ffns[x].saved) * n for x, n in layers.items()),
        "per_op_saved_bytes": sum(_per_op(model, use, x) * n for x, n in layers.items()),
        "layer_saved_bytes": max(mixing[x].saved + ffns[x].saved for x in layers),
        "ffn_backward_bytes": max(mixing[x].saved + ffns[x].backward for x in layers) + gradient - last_norm,
        "mixer_backward_bytes": max(mixing[x].backward for x in layers) + gradient,
        "shared_input_bytes": shared_input,
        "outside_bytes": (_norm(model, use, h, r) + e * h + h * model.dropout) * use.trains,
        "adapted_linears": sum(
            n * (model.experts_per_token if linear.copies > 1 else 1)
            for x, n in layers.items()
            for linear in linears(model, x)
            if linear.role in roles
        ),
        "expert_work_factor": model.experts / model.experts_per_token if _runs_every_expert(model, use) else 1,
        "down_parameters": ffn_weights[-1],
        "ffn_parameters": sum(ffn_weights),
        "ffn_forward_bytes": max(ffns[x].forward for x in layers),
        "mixer_forward_bytes": max(mixing[x].forward for x in layers),
        **_scores(model, use),
    }


def _runs_every_expert(model: Architecture, use: Usage) -> bool:
    return bool(model.runs_every_expert and use.runs_transformers and model.experts_per_token)


def _norm_input_bytes(model: Architecture, use: Usage, given_bytes: int) -> int:
    if use.fused_norms or model.norm == "layer_16bit":
        return use.compute_bytes
    return given_bytes if model.norm == "layer" and not use.autocast else 4


def _norm(model: Architecture, use: Usage, width: int, given_bytes: int) -> float:
    """Its input, and for the weight's gradient an unfused RMS norm's unscaled output."""
    unscaled = {"rms": given_bytes, "rms_float32": 4}.get(model.norm, 0) * use.trains * (not use.fused_norms)
    return width * (_norm_input_bytes(model, use, given_bytes) + unscaled)


def _inputs(use: Usage, readers: list[Linear], wide: bool = False, kept: bool = False) -> float:
    """What linears that read one tensor keep of it. Under autocast each casts its own copy."""
    if use.fp8_inputs:
        return readers[0].inputs
    keepers = sum(use.trains or x.role in ADAPTED_ROLES[use.adapters] for x in readers)
    copies = keepers if use.autocast and (wide or not use.trains) else min(keepers, 1) * (not kept)
    return copies * use.compute_bytes * readers[0].inputs


def _entry(model: Architecture, use: Usage, readers: list[Linear]) -> float:
    """The norms of half a layer, and the input of the linears behind them."""
    wide = model.norm != "layer_16bit" and not use.fused
    norms = _norm(model, use, model.hidden, use.stream_bytes) * model.norms_per_layer / 2
    return norms + _inputs(use, readers, wide) + model.hidden * model.dropout


def _mixers(model: Architecture, use: Usage, layer: Layer) -> Part:
    parts = [_mixer(model, use, mixer) for mixer in mixers(model, layer)]
    # Mixing several streams keeps them in float32 around both halves of a layer; not traced.
    streams = model.hidden * model.streams * (model.streams > 1)
    parts.append(Part(2 * (4 + use.stream_bytes) * streams, 16 * streams, 8 * streams))
    return Part(*map(sum, zip(*parts, strict=True)))


def _mixer(model: Architecture, use: Usage, mixer: Mixer) -> Part:
    e, h, (*firsts, last) = use.compute_bytes, model.hidden, mixer.linears
    entry = _entry(model, use, [x for x in firsts if x.inputs == h])
    entry += e * sum(x.outputs for x in mixer.side if x.role != "index")
    if mixer.state:
        # The scan kernels keep the projection, the convolution and the gated output; not traced.
        inner = e * (firsts[0].outputs + max(model.conv_width, last.inputs) + 2 * last.inputs)
        saved = entry + inner + _inputs(use, [last])
        return Part(saved, saved + inner, 3 * e * h + inner)
    (q, k, v), out = mixer.qkv, last.inputs
    saved = entry + (_norm(model, use, q + k, e) if model.qk_norm else 0) + 2 * e * q * model.gated_attention
    saved += _norm(model, use, model.q_rank + model.kv_rank, e) + e * (model.q_rank + model.kv_rank) * use.trains
    packed = e * (q + 2 * k) * model.fused_qkv
    if use.attention == "flash":
        saved += e * (q + k + v + out) + 4 * model.heads
        if model.fused_qkv and model.rotary != "none" and not use.fused:
            saved += e * (q + k)  # v is a view, and keeps the unrotated q and k alive
        output = _inputs(use, [last], kept=use.fused or model.rotary != "partial")
        backward, forward = saved + e * (4 * q + 2 * k) + 4 * q, e * (4 * q + k)
    else:
        saved += (4 if use.attention == "math" else e) * (2 * q + out)  # k and v repeated for every head
        output = _inputs(use, [last])
        repeated = 2 * e * q * (k < q)
        backward = saved
        forward = e * q + repeated if use.attention == "eager" else 6 * q + 8 * k + 12 * q * (k < q)
    return Part(saved + output, backward, 3 * e * h + forward + packed)


def _mlp(model: Architecture, use: Usage, down: Linear, element_bytes: int, casts: bool) -> Part:
    kind, width = ACTIVATIONS[model.activation], down.inputs
    if use.fused_norms and model.activation == "gelu_unfused":  # only transformers writes it out step by step
        kind = ACTIVATIONS["gelu"]
    if use.fused:
        clamped = 2 * (model.activation == "gated_clamped")  # a copy, made outside the fused kernel
        kind = Activation(1 + model.gated + clamped, 3 + 2 * model.gated + clamped, 2 + model.gated + clamped)
    keeps_input = use.trains or use.adapters == "all" or not kind.saved
    saved = kind.saved + kind.autocast_saved * casts + (1 / element_bytes if use.fp8_inputs else keeps_input)
    saved += casts and use.adapters == "all" and not kind.saved  # the adapter casts a copy of its own
    backward = kind.backward + kind.autocast_backward * casts
    forward = kind.forward + (model.fused_gate_up or down.copies > 1) * model.gated
    forward += down.bias and down.copies > 1  # an expert's bias is gathered for each token
    return Part(*(element_bytes * width * tensors for tensors in (saved, backward, forward)))


def _ffn(model: Architecture, use: Usage, layer: Layer) -> Part:
    matrices = ffn_linears(model, layer)
    if not matrices:
        return Part()
    e, h = use.compute_bytes, model.hidden
    dense = [x for x in matrices if x.role == "mlp" and x.split]
    entry = _entry(model, use, [x for x in matrices if x.role == "router"] + dense[:-1])
    entry += (model.extra_norms + bool(model.layer_input_width)) * _norm(model, use, h, use.stream_bytes)
    part = _mlp(model, use, dense[-1], e, use.autocast) if dense else Part()
    if use.autocast and use.adapters == "all" and dense and model.gated:
        part = part._replace(backward=part.backward + e * (dense[-1].inputs + 4 * h))  # float32 round trips
    # Every layer's own embedding waits beside the stream, as given and as projected.
    stream = e * h * (4 + 2 * model.dropout) + 2 * e * model.layers * model.layer_input_width
    stream += 3 * e * h * model.streams * (model.streams > 1)
    if layer.ffn == "D":
        return Part(entry + part.saved, entry + part.backward, stream + part.forward)
    down = [x for x in matrices if x.role == "expert"][-1]
    experts = (_every_expert if _runs_every_expert(model, use) else _routed_experts)(model, use, down)
    return Part(entry + part.saved + experts.saved, entry + part.saved + experts.backward, stream + experts.forward)


def _every_expert(model: Architecture, use: Usage, down: Linear) -> Part:
    """Each expert's copy of the token is kept as it is and weighted, and their outputs are summed at once."""
    each, copy = _mlp(model, use, down, use.compute_bytes, use.autocast), use.stream_bytes * model.hidden
    kept, n = copy + use.compute_bytes * model.hidden * (use.trains or use.adapters == "all"), model.experts
    return Part(n * (kept + each.saved), n * (kept + each.backward), n * (copy + each.forward))


def _routed_experts(model: Architecture, use: Usage, down: Linear) -> Part:
    # Autocast leaves grouped products alone, so experts run in the type of the stream.
    size, k = use.compute_bytes if use.fused else use.stream_bytes, model.experts_per_token
    routed = _mlp(model, use, down, size, False)
    copy = size * k * (model.expert_latent or model.hidden)
    gathered = copy / size if use.fp8_inputs else copy * (use.trains or use.adapters == "all")
    routing = 4 * model.experts + 32 * k
    # Fused kernels weigh a token inside its expert, and so need not keep what comes out.
    saved = routing + gathered + k * routed.saved + 2 * copy * (not use.fused)
    backward = max(routing + gathered + k * routed.backward, saved + 2 * copy)
    return Part(saved, backward, max(copy + k * routed.forward, 4 * copy))


def _per_op(model: Architecture, use: Usage, layer: Layer) -> float:
    """torchtitan's selective policy: the input, attention's output and every second matrix product."""
    products = linears(model, layer)[::2]
    outputs = sum(x.outputs * (model.experts_per_token if x.copies > 1 else 1) for x in products)
    return use.stream_bytes * model.hidden + use.compute_bytes * (outputs + model.heads * model.head_width)


def _scores(model: Architecture, use: Usage) -> dict[str, float]:
    """Bytes for each element of the score matrix; a mask has one element for all the heads."""
    e = use.compute_bytes
    views = [part.views for layer in set(model.stack) for part in mixers(model, layer)]
    masks = len({first.reach for first, *_ in filter(None, views)})
    dropped = (e + 1) * model.dropout
    if use.attention == "flash":
        saved = backward = forward = masks = 0
    elif use.attention == "math":
        saved, backward, forward, masks = 4 + 5 * model.dropout, 16, 9, 0
    elif use.fused or model.dropout:  # the softmax stays in the compute type
        saved = (4 if use.autocast and not use.fused else e) + dropped
        backward, forward = saved - dropped + 3 * e, 2 * e + 1
    else:
        saved = 4 + e * (e < 4) + e * model.softcap
        backward, forward = 16 + e * model.softcap, 8 + e * (e < 4)
    return {
        "score_saved_bytes": saved,
        "score_backward_bytes": backward,
        "score_forward_bytes": forward,
        "mask_bytes": masks * use.stream_bytes,
        "score_widens": use.attention == "eager" and use.stream_bytes < 4 and not (use.fused or model.dropout),
        # The older blocks return their attention weights, which then live through the MLP.
        "score_held_bytes": e * (use.attention == "eager" and model.norm == "layer"),
    }
