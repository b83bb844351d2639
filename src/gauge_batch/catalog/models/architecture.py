"""One decoder model, in the project's own terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from gauge_batch.catalog import data_toml
from gauge_batch.schema.problems import CellError

Spec = Mapping[str, Any]  # the fields of an Architecture that differ from its family's


class Layer(NamedTuple):
    mixer: str  # a letter of `mixers.MIXERS`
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
    # Where full attention differs from sliding attention.
    full_kv_heads: int = 0
    full_head_dim: int = 0
    keys_are_values: bool = False
    # The last layers may read an earlier layer's cache, and spend what that saves on a wider MLP.
    borrowing_layers: int = 0
    borrowers_widen: bool = False
    # Experts.
    experts: int = 0
    experts_per_token: int = 0
    expert_width: int = 0
    expert_latent: int = 0
    shared_experts: int = 0
    shared_width: int = 0
    shared_gate: bool = False
    router_bias: bool = False
    latent_norm: bool = False
    runs_every_expert: bool = False  # in transformers, which gives the unchosen ones a weight of zero
    # Latent attention.
    kv_rank: int = 0
    q_rank: int = 0
    nope_dim: int = 0
    rope_dim: int = 0
    value_dim: int = 0
    # Sparse and compressed attention.
    index_heads: int = 0
    index_dim: int = 0
    selected: int = 0  # entries of the cache that a query attends
    output_groups: int = 0
    output_rank: int = 0
    # Recurrent layers.
    state_heads: int = 0
    state_head_dim: int = 0
    state_size: int = 0
    state_groups: int = 0
    state_bytes: int = 2
    delta_key_heads: int = 0
    delta_key_dim: int = 0
    conv_kernel: int = 4
    step_rank: int = 0
    state_norm: bool = True
    # How a block is built.
    norm: str = "rms"
    norms_per_layer: int = 2
    qk_norm: str = ""
    activation: str = "gated"
    rotary: str = "whole"
    fused_qkv: bool = False
    fused_gate_up: bool = False
    gated_attention: bool = False
    attention_sinks: str = ""  # the mixers that have them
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
    extra_tokens: int = 0  # rows of the embedding that the head lacks
    extra_norms: int = 0  # in each layer
    layer_scalars: int = 0
    streams: int = 1  # copies of the residual stream
    branch_rank: int = 0  # of a low-rank branch beside attention; the streams are then mixed as AltUp does
    layer_input_width: int = 0  # of an embedding that each layer has of its own
    layer_input_vocab: int = 0
    tower_parameters: float = 0  # of the vision and audio encoders
    # A quantised checkpoint. Bits are means with scales, over matrices that may in part be left in 16 bits.
    quantised: str = ""
    quantised_by: str = ""
    dense_bits: float = 0
    whole_bits: float = 0  # of the matrices that tensor parallelism does not split
    expert_bits: float = 0
    head_bits: float = 0
    expert_format: str = ""  # where it is not `quantised`
    scale_block: int = 0  # inputs that share a scale, and so a GPU
    weights_only: bool = False  # activations stay in 16 bits, though the GPU could multiply in the format
    cache_format: str = ""
    grouped_mlp_step: int = 1  # to which its publisher pads the MLP of an AWQ or GPTQ checkpoint
    stated_parameters: float = 0
    remark: str = ""  # what had to be assumed in reading it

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
            if mixer == "F" and kv:
                kv = self.full_kv_heads or kv
            if n >= self.layers - self.borrowing_layers and mixer in "FS":
                mixer, width = mixer.lower(), width * (1 + self.borrowers_widen)
            stack.append(Layer(mixer if kv else "-", "-" if ffn == "D" and not width else ffn, kv, width))
        return stack

    @property
    def norm_parameters(self) -> int:
        return self.hidden * {"layer": 2, "layer_16bit": 2, "weightless": 0}.get(self.norm, 1)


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
    for key in ("reads", "modules", "omitted"):  # these say how to read its files
        stated.pop(key, None)
    stated["layer_runs"] = tuple(tuple(run) for run in stated.get("layer_runs", ()))
    return Architecture(**stated)
