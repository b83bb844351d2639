"""The half of a layer that mixes tokens: each kind's weights, and what it keeps of the past."""

from collections.abc import Callable
from functools import partial
from math import gcd
from typing import Literal, NamedTuple

from gauge_batch.catalog.models.architecture import Architecture, Layer

SPARSE_RATIO, HEAVY_RATIO = 4, 128  # tokens in one entry of a compressed cache


class Linear(NamedTuple):
    role: str  # q, k, v, qkv, o, index, mixer, mlp, expert, router or side
    names: str  # that checkpoints give it
    inputs: int
    outputs: int
    bias: bool = False
    copies: int = 1
    split: bool = True  # whether tensor parallelism divides it

    @property
    def weights(self) -> int:
        return self.inputs * self.outputs * self.copies


class View(NamedTuple):
    """One way in which a query looks back: at all tokens, a window, a selection, or the keys of an index."""

    reach: Literal["full", "sliding", "selected", "index"]
    elements: float  # of cache, for each token
    width: float  # multiply-adds, for each token
    stored: bool = True  # False for another layer's cache


class Mixer(NamedTuple):
    linears: tuple[Linear, ...] = ()  # the last gives the output
    vectors: int = 0  # parameters that are neither a matrix nor its bias
    side: tuple[Linear, ...] = ()  # of indexers, compressors and gates
    views: tuple[View, ...] = ()
    kv_heads: int = 0
    qkv: tuple[int, int, int] = (0, 0, 0)  # widths as the attention kernel takes them
    selected_tokens: int = 0
    state: int = 0  # elements for each sequence
    state_parts: int = 0  # into which the state can be split


def _attention(model: Architecture, layer: Layer, sliding: bool = False, own_cache: bool = True) -> Mixer:
    h, a, bias = model.hidden, model.heads, model.qkv_bias
    d = model.head_width if sliding else model.full_head_dim or model.head_width
    value_dim = model.value_dim or d
    q, k, v = a * d, layer.kv_heads * d, layer.kv_heads * value_dim
    inputs = [Linear("q", "q_proj", h, q * (1 + model.gated_attention), bias)]
    if model.fused_qkv:
        inputs = [Linear("qkv", "qkv_proj query_key_value c_attn", h, q + k + v, bias)]
    elif own_cache:
        inputs.append(Linear("k", "k_proj", h, k, bias))
        if sliding or not model.keys_are_values:
            inputs.append(Linear("v", "v_proj", h, v, bias))
    normed_heads = {"head": 1 + own_cache, "all_heads": a + layer.kv_heads}.get(model.qk_norm, 0)
    return Mixer(
        (*inputs, Linear("o", "o_proj out_proj dense c_proj", a * value_dim, h, model.output_bias)),
        normed_heads * d + a * (layer.mixer in model.attention_sinks),
        views=(View("sliding" if sliding else "full", k + v, a * (d + value_dim), own_cache),),
        kv_heads=layer.kv_heads,
        qkv=(q, k, v),
    )


def _cross(model: Architecture, layer: Layer) -> Mixer:
    """It attends the image alone, so no token of text adds to its cache. Two scalars gate the layer."""
    plain = _attention(model, layer)
    return plain._replace(vectors=2 * model.head_width + 2, views=())


def _latent(model: Architecture, layer: Layer) -> Mixer:
    h, a, cached = model.hidden, model.heads, model.kv_rank + model.rope_dim
    q, up, out = a * model.head_width, a * (model.nope_dim + model.value_dim), a * model.value_dim
    linears = (
        *([Linear("q", "q_a_proj", h, model.q_rank, split=False)] if model.q_rank else []),
        Linear("q", "q_b_proj" if model.q_rank else "q_proj", model.q_rank or h, q),
        Linear("k", "kv_a_proj_with_mqa", h, cached, split=False),
        Linear("v", "kv_b_proj", model.kv_rank, up),
        Linear("o", "o_proj", out, h),
    )
    gate = (Linear("q", "g_proj", h, out),) * model.gated_attention
    # The values are a view of the whole up-projection.
    return Mixer(linears, model.q_rank + model.kv_rank, gate, (View("full", cached, q + out),), 1, (q, q, up))


def _selecting(model: Architecture, dense: Mixer) -> Mixer:
    return dense._replace(views=(dense.views[0]._replace(reach="selected"),), selected_tokens=model.selected)


def _indexed(model: Architecture, mixer: Mixer, indexer: list[Linear], vectors: int, ratio: int = 1) -> Mixer:
    """An indexer scores every cached key to select what attention reads. Each GPU holds all of it."""
    keys = View("index", model.index_dim / ratio, model.index_heads * model.index_dim / ratio)
    whole = (linear._replace(split=False) for linear in indexer)
    return mixer._replace(side=(*mixer.side, *whole), vectors=mixer.vectors + vectors, views=(*mixer.views, keys))


def _index_queries(model: Architecture) -> list[Linear]:
    return [
        Linear("index", "indexer.wq_b", model.q_rank, model.index_heads * model.index_dim),
        Linear("index", "indexer.weights_proj indexers_proj", model.hidden, model.index_heads),
    ]


def _sparse_latent(model: Architecture, layer: Layer) -> Mixer:
    indexer = [*_index_queries(model), Linear("index", "indexer.wk", model.hidden, model.index_dim)]
    return _indexed(model, _selecting(model, _latent(model, layer)), indexer, 2 * model.index_dim)


def _block_sparse(model: Architecture, layer: Layer) -> Mixer:
    indexer = [
        Linear("index", "index_q_proj indexer.q_proj", model.hidden, model.index_heads * model.index_dim),
        Linear("index", "index_k_proj indexer.k_proj", model.hidden, model.index_dim),
    ]
    return _indexed(model, _selecting(model, _attention(model, layer)), indexer, 2 * model.index_dim)


def _compressed(model: Architecture, layer: Layer, ratio: int = 0) -> Mixer:
    """One head is both key and value. Beside a window, the past is kept as one entry for `ratio` tokens."""
    h, a, d = model.hidden, model.heads, model.head_width
    linears = (
        Linear("q", "wq_a q_a_proj", h, model.q_rank, split=False),
        Linear("q", "wq_b q_b_proj", model.q_rank, a * d),
        Linear("k", "wkv kv_proj", h, d, split=False),
        Linear("o", "wo_a o_a_proj", a * d, model.output_rank),
        Linear("o", "wo_b o_b_proj", model.output_groups * model.output_rank, h),
    )
    window = View("sliding", d, 2 * a * d)
    mixer = Mixer(linears, model.q_rank + d + a, views=(window,), kv_heads=1, qkv=(a * d, d, a * d))
    if not ratio:
        return mixer
    # Sparse entries overlap, so their compressors take each token twice, and the indexer has one of its own.
    sparse = ratio == SPARSE_RATIO
    width = 2 * (d + model.index_dim) if sparse else d
    unfinished = View("sliding", 2 * width * ratio * (1 + sparse) / max(model.window, 1), 0)
    mixer = mixer._replace(
        side=(Linear("index", "compressor.wkv compressor.kv_proj", h, 2 * width, split=False),),
        vectors=mixer.vectors + ratio * width + d,
        views=(window, unfinished, View("selected" if sparse else "full", d / ratio, 2 * a * d / ratio)),
        selected_tokens=model.selected * ratio * sparse,
    )
    return _indexed(model, mixer, _index_queries(model), model.index_dim, ratio) if sparse else mixer


def _scan(model: Architecture, gates: int, vectors: int, state_size: int, parts: int) -> Mixer:
    inner, conv = model.state_width, model.conv_width
    linears = (
        Linear("mixer", "in_proj in_proj_qkv in_proj_qkvz", model.hidden, inner + conv + gates),
        Linear("mixer", "out_proj", inner, model.hidden),
    )
    taps = conv * model.conv_kernel
    return Mixer(linears, taps + vectors, state=inner * state_size + taps, state_parts=parts)


def _mamba2(model: Architecture, layer: Layer) -> Mixer:
    heads, groups = model.state_heads, model.state_groups
    vectors = model.conv_width + 3 * heads + model.state_width * model.state_norm
    # A lone group is copied to every GPU.
    return _scan(model, heads, vectors, model.state_size, gcd(heads, groups) if groups > 1 else heads)


def _delta_net(model: Architecture, layer: Layer) -> Mixer:
    heads = model.state_heads
    parts = gcd(heads, model.delta_key_heads)
    return _scan(model, 2 * heads, 2 * heads + model.state_head_dim, model.delta_key_dim, parts)


def _kimi_delta(model: Architecture, layer: Layer) -> Mixer:
    h, heads, d, inner = model.hidden, model.state_heads, model.state_head_dim, model.state_width
    forget = Linear("mixer", "f_a_proj", h, d, split=False), Linear("mixer", "f_b_proj", d, inner)
    narrow_gate = Linear("mixer", "g_a_proj", h, d, split=False), Linear("mixer", "g_b_proj", d, inner)
    gate = (Linear("mixer", "g_proj", h, inner),) if model.gated_attention else narrow_gate
    taps = 3 * inner * model.conv_kernel
    return Mixer(
        (Linear("mixer", "q_proj k_proj v_proj", h, 3 * inner), Linear("mixer", "o_proj", inner, h)),
        taps + inner + heads + d,
        (*forget, *gate, Linear("mixer", "b_proj", h, heads)),
        state=inner * d + taps,
        state_parts=heads,
    )


def _mamba1(model: Architecture, layer: Layer) -> Mixer:
    h, inner, size, rank = model.hidden, model.state_width, model.state_size, model.step_rank
    return Mixer(
        (Linear("mixer", "in_proj", h, 2 * inner), Linear("mixer", "out_proj", inner, h)),
        inner * (model.conv_kernel + size + 2) + rank + 2 * size,
        (Linear("mixer", "x_proj", inner, rank + 2 * size), Linear("mixer", "dt_proj", rank, inner, True)),
        state=inner * (size + model.conv_kernel),
        state_parts=inner,
    )


def _convolution(model: Architecture, layer: Layer) -> Mixer:
    h = model.hidden
    linears = Linear("mixer", "in_proj", h, 3 * h), Linear("mixer", "out_proj", h, h)
    return Mixer(linears, h * model.conv_kernel, state=h * model.conv_kernel, state_parts=h)


Kind = Callable[[Architecture, Layer], Mixer]
MIXERS: dict[str, tuple[Kind, ...]] = {
    "-": (),
    "F": (_attention,),
    "S": (partial(_attention, sliding=True),),
    "f": (partial(_attention, own_cache=False),),
    "s": (partial(_attention, sliding=True, own_cache=False),),
    "X": (_cross,),
    "B": (_block_sparse,),
    "L": (_latent,),
    "I": (_sparse_latent,),
    "R": (lambda model, layer: _selecting(model, _latent(model, layer)),),  # reuses an earlier layer's selection
    "W": (_compressed,),
    "C": (partial(_compressed, ratio=SPARSE_RATIO),),
    "H": (partial(_compressed, ratio=HEAVY_RATIO),),
    "M": (_mamba2,),
    "P": (_mamba2, _attention),  # side by side
    "J": (_mamba1,),
    "D": (_delta_net,),
    "K": (_kimi_delta,),
    "V": (_convolution,),
}


def mixers(model: Architecture, layer: Layer) -> list[Mixer]:
    return [kind(model, layer) for kind in MIXERS[layer.mixer]]
