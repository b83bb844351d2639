"""One decoder model, in the project's own terms, and the parts that its layers are made of."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from gauge_batch.catalog import data_toml
from gauge_batch.schema.problems import CellError

Spec = Mapping[str, Any]  # the fields of an Architecture that differ from its family's

ATTENTION_KINDS = "FSL"  # full, sliding, latent; M is Mamba-2, D Gated DeltaNet, - nothing


class Linear(NamedTuple):
    role: str  # q, k, v, qkv, o, mixer, mlp, expert or router
    inputs: int
    outputs: int
    bias: bool = False
    copies: int = 1
    split: bool = True  # whether tensor parallelism divides it

    @property
    def weights(self) -> int:
        return self.inputs * self.outputs * self.copies


class Layer(NamedTuple):
    mixer: str
    ffn: str  # D dense, E experts, - nothing
    kv_heads: int
    mlp_width: int


@dataclass(frozen=True)
class Architecture:
    """Zero stands for "none", or for the usual value where there is one."""

    model_type: str
    hidden: int
    layers: int
    heads: int
    vocab: int
    mlp_width: int = 0
    kv_heads: int = 0
    head_dim: int = 0
    context: int = 0
    tied: bool = False
    # One letter a layer, repeated to the model's depth.
    mixers: str = "F"
    ffns: str = "D"
    dense_first: int = 0
    window: int = 0
    layer_runs: tuple[tuple[int, int, int], ...] = ()  # (layers, KV heads, MLP width) where layers differ
    # Experts.
    experts: int = 0
    experts_per_token: int = 0
    expert_width: int = 0
    expert_latent: int = 0
    shared_experts: int = 0
    shared_width: int = 0
    shared_gate: bool = False
    # Latent attention.
    kv_rank: int = 0
    q_rank: int = 0
    nope_dim: int = 0
    rope_dim: int = 0
    value_dim: int = 0
    # Mamba-2 and Gated DeltaNet.
    state_heads: int = 0
    state_head_dim: int = 0
    state_size: int = 0
    state_groups: int = 0
    state_bytes: int = 2
    delta_key_heads: int = 0
    delta_key_dim: int = 0
    conv_kernel: int = 4
    # How a block is built.
    norm: str = "rms"
    norms_per_layer: int = 2
    qk_norm: str = ""
    activation: str = "gated"
    rotary: str = "whole"
    fused_qkv: bool = False
    fused_gate_up: bool = False
    gated_attention: bool = False
    attention_sinks: bool = False
    qkv_bias: bool = False
    output_bias: bool = False
    mlp_bias: bool = False
    head_bias: bool = False
    softcap: bool = False
    dropout: bool = False
    learned_positions: bool = False
    extra_positions: int = 0
    embedding_norm: bool = False
    embedding_width: int = 0
    # A quantised checkpoint.
    quantised: str = ""
    quantised_bits: float = 0
    unquantised_share: float = 0  # of the weights that its format would cover
    stated_parameters: float = 0

    @property
    def head_width(self) -> int:
        return self.nope_dim + self.rope_dim or self.head_dim or self.hidden // self.heads

    @property
    def gated(self) -> bool:
        return self.activation.startswith("gated")

    @property
    def routed_width(self) -> int:
        return self.expert_width or self.mlp_width

    @property
    def shared_mlp_width(self) -> int:
        return self.shared_width or self.shared_experts * self.routed_width

    @property
    def state_width(self) -> int:
        return self.state_heads * self.state_head_dim

    @property
    def conv_width(self) -> int:
        keys = self.state_groups * self.state_size + self.delta_key_heads * self.delta_key_dim
        return self.state_width + 2 * keys

    @cached_property
    def stack(self) -> list[Layer]:
        sizes = [(kv, width) for count, kv, width in self.layer_runs for _ in range(count)]
        stack = []
        for n in range(self.layers):
            kv, width = sizes[n % len(sizes)] if sizes else (self.kv_heads or self.heads, self.mlp_width)
            mixer, ffn = self.mixers[n % len(self.mixers)], self.ffns[n % len(self.ffns)]
            if mixer == "S" and not self.window:
                mixer = "F"
            if n < self.dense_first:
                ffn = "D"
            stack.append(Layer(mixer if kv else "-", "-" if ffn == "D" and not width else ffn, kv, width))
        return stack

    def mixer_linears(self, layer: Layer) -> list[Linear]:
        h, a = self.hidden, self.heads
        q, k = a * self.head_width, layer.kv_heads * self.head_width
        if layer.mixer in "FS":
            out = Linear("o", q, h, self.output_bias)
            if self.fused_qkv:
                return [Linear("qkv", h, q + 2 * k, self.qkv_bias), out]
            widths = {"q": q * (1 + self.gated_attention), "k": k, "v": k}
            return [*(Linear(role, h, width, self.qkv_bias) for role, width in widths.items()), out]
        if layer.mixer == "L":
            return [
                *([Linear("q", h, self.q_rank, split=False)] if self.q_rank else []),
                Linear("q", self.q_rank or h, q),
                Linear("k", h, self.kv_rank + self.rope_dim, split=False),
                Linear("v", self.kv_rank, a * (self.nope_dim + self.value_dim)),
                Linear("o", a * self.value_dim, h),
            ]
        if layer.mixer in "MD":
            gates = self.state_heads * (2 if layer.mixer == "D" else 1)
            return [
                Linear("mixer", h, self.state_width + self.conv_width + gates),
                Linear("mixer", self.state_width, h),
            ]
        return []

    def ffn_linears(self, layer: Layer) -> list[Linear]:
        h = self.hidden
        if layer.ffn == "D":
            return self._mlp("mlp", h, layer.mlp_width)
        if layer.ffn == "-":
            return []
        linears = [Linear("router", h, self.experts + self.shared_gate, self.mlp_bias, split=False)]
        linears += self._mlp("expert", self.expert_latent or h, self.routed_width, self.experts)
        if self.shared_mlp_width:
            linears += self._mlp("mlp", h, self.shared_mlp_width)
        if latent := self.expert_latent:
            linears += [Linear("mlp", h, latent, split=False), Linear("mlp", latent, h, split=False)]
        return linears

    def _mlp(self, role: str, outer: int, inner: int, copies: int = 1) -> list[Linear]:
        ups = [2 * inner] if self.fused_gate_up else [inner] * (1 + self.gated)
        up = [Linear(role, outer, width, self.mlp_bias, copies) for width in ups]
        return [*up, Linear(role, inner, outer, self.mlp_bias, copies)]

    def linears(self, layer: Layer) -> list[Linear]:
        return self.mixer_linears(layer) + self.ffn_linears(layer)

    @property
    def norm_parameters(self) -> int:
        return self.hidden * {"layer": 2, "layer_16bit": 2, "weightless": 0}.get(self.norm, 1)

    def vector_parameters(self, layer: Layer) -> int:
        """Everything in a layer that is neither a matrix nor its bias."""
        halves = (layer.mixer != "-") + (layer.ffn != "-")
        total = self.norm_parameters * self.norms_per_layer * halves // 2
        if layer.mixer in "FS":
            normed_heads = {"head": 2, "all_heads": self.heads + layer.kv_heads}.get(self.qk_norm, 0)
            total += normed_heads * self.head_width + self.heads * self.attention_sinks
        elif layer.mixer == "L":
            total += self.q_rank + self.kv_rank
        elif layer.mixer == "M":
            total += self.conv_width * (self.conv_kernel + 1) + 3 * self.state_heads + self.state_width
        elif layer.mixer == "D":
            total += self.conv_width * self.conv_kernel + 2 * self.state_heads + self.state_head_dim
        return total


def model_types() -> list[str]:
    return sorted(data_toml("families.toml"))


@cache
def family(model_type: str) -> dict[str, Any]:
    entry = data_toml("families.toml").get(model_type)
    if entry is None:
        raise CellError(
            f"model_type {model_type!r} is not known. Give the shape instead: leave model blank, set "
            "model_type to the nearest known one, and fill hidden_size, num_hidden_layers, "
            "num_attention_heads, num_key_value_heads, intermediate_size and vocab_size"
        )
    own = {key: value for key, value in entry.items() if key != "like"}
    return (family(entry["like"]) if "like" in entry else {}) | own


def build(spec: Spec) -> Architecture:
    stated = family(spec["model_type"]) | dict(spec)
    stated.pop("reads", None)
    stated["layer_runs"] = tuple(tuple(run) for run in stated.get("layer_runs", ()))
    return Architecture(**stated)
