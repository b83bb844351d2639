"""A whole layer's weights, and those outside the layers."""

from gauge_batch.catalog.models.architecture import Architecture, Layer
from gauge_batch.catalog.models.mixers import Linear, mixers

DOWN = "down_proj w2 fc2 dense_4h_to_h c_proj output_linear"
_GATE = "gate_proj gate_up_proj w1 input_linear"
_UP = "up_proj gate_up_proj w3 input_linear fc1 dense_h_to_4h c_fc"


def _mlp(model: Architecture, role: str, outer: int, inner: int, copies: int = 1) -> list[Linear]:
    ups = {_UP: 2 * inner} if model.fused_gate_up else {_GATE: inner, _UP: inner} if model.gated else {_UP: inner}
    up = [Linear(role, names, outer, width, model.mlp_bias, copies) for names, width in ups.items()]
    return [*up, Linear(role, DOWN, inner, outer, model.mlp_bias, copies)]


def ffn_linears(model: Architecture, layer: Layer) -> list[Linear]:
    h = model.hidden
    if layer.ffn == "D":
        return _mlp(model, "mlp", h, layer.mlp_width)
    if layer.ffn == "-":
        return []
    bias = model.mlp_bias or model.router_bias
    found = [Linear("router", "gate", h, model.experts + model.shared_gate, bias, split=False)]
    found += _mlp(model, "expert", model.expert_latent or h, model.routed_width, model.experts)
    if model.shared_mlp_width:
        found += _mlp(model, "mlp", h, model.shared_mlp_width)
    if latent := model.expert_latent:
        found.append(Linear("mlp", "fc1_latent_proj", h, latent, split=False))
        found.append(Linear("mlp", "fc2_latent_proj", latent, h, split=False))
    return found


def side_linears(model: Architecture) -> list[Linear]:
    """Through a narrow width and back: the layer's own embedding, and its low-rank branch."""
    h, found = model.hidden, []
    for width, into, back in (
        (model.layer_input_width, "per_layer_input_gate", "per_layer_projection"),
        (model.branch_rank, "laurel.linear_left", "laurel.linear_right"),
    ):
        if width:
            found += [Linear("side", into, h, width, split=False), Linear("side", back, width, h, split=False)]
    return found


def linears(model: Architecture, layer: Layer) -> list[Linear]:
    mixing = [linear for mixer in mixers(model, layer) for linear in (*mixer.linears, *mixer.side)]
    return mixing + ffn_linears(model, layer) + side_linears(model)


def _stream_mixers(model: Architecture) -> tuple[int, int]:
    """Parameters that mix the residual streams: in each layer, and outside the layers."""
    h, m = model.hidden, model.streams
    if m == 1:
        return 0, 0
    if model.branch_rank:
        return m**3 + m**2 + (m + 3) * h, 2 * (m - 1) * h * h
    return 2 * ((m * m + 2 * m) * (m * h + 1) + 3), m * (m * h + 1) + 1


def vector_parameters(model: Architecture, layer: Layer) -> int:
    """Everything in a layer that is neither a matrix nor its bias."""
    halves = (layer.mixer != "-") + (layer.ffn != "-")
    total = model.norm_parameters * model.norms_per_layer * halves // 2 + model.layer_scalars
    total += model.hidden * (model.extra_norms + bool(model.layer_input_width)) + _stream_mixers(model)[0]
    total += model.expert_latent * model.latent_norm * (layer.ffn == "E")
    return total + sum(mixer.vectors for mixer in mixers(model, layer))


def linear_parameters(linear: Linear) -> int:
    return linear.weights + linear.bias * linear.outputs * linear.copies


def layer_parameters(model: Architecture, layer: Layer) -> int:
    return sum(map(linear_parameters, linears(model, layer))) + vector_parameters(model, layer)


def head_parameters(model: Architecture) -> int:
    return model.vocab * (model.embedding_width or model.hidden)


def position_parameters(model: Architecture) -> int:
    return (model.context + model.extra_positions) * model.hidden * model.learned_positions


def layer_table_parameters(model: Architecture) -> int:
    return model.layer_input_vocab * model.layers * model.layer_input_width


def outside_parameters(model: Architecture) -> int:
    h = model.hidden
    tables = head_parameters(model) * (2 - model.tied) + position_parameters(model) + model.extra_tokens * h
    tables += layer_table_parameters(model) + (h * model.layers + 1) * model.layer_input_width
    norms = model.norm_parameters * (1 + model.embedding_norm)
    return tables + norms + model.vocab * model.head_bias + 2 * h * model.embedding_width + _stream_mixers(model)[1]
