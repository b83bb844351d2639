"""The parameters of vision and audio encoders with their projectors, as transformers builds them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from math import prod
from typing import NamedTuple

from gauge_batch.catalog.models.architecture import Spec
from gauge_batch.catalog.models.keys import Config, count
from gauge_batch.schema.problems import CellError

COLOURS = 3
# Gemma 3n's file names its MobileNet and gives no shape: 300 million by that name, and 681 in the audio encoder.
GEMMA_3N_PARAMETERS = 981_000_000


class Encoder(NamedTuple):
    """`top` is the whole file, and `own` the encoder's part of it."""

    top: Config
    own: Config
    text_width: int
    width: int
    depth: int
    inner: int
    patch: int

    def size(self, keys: str, default: int) -> int:
        return count(self.top | self.own, keys, default)

    @property
    def pixels(self) -> int:
        return COLOURS * self.patch**2

    @property
    def patches(self) -> int:
        return (self.size("image_size", 224) // self.patch) ** 2

    @property
    def merged_width(self) -> int:
        return self.width * self.size("spatial_merge_size", 2) ** 2

    @property
    def plain_layers(self) -> int:
        """With biases, LayerNorms and a plain MLP."""
        return self.depth * (
            4 * _chain(self.width, self.width) + _chain(self.width, self.inner, self.width) + 4 * self.width
        )

    @property
    def gated_layers(self) -> int:
        """With RMS norms, a gated MLP and no biases."""
        return self.depth * self.width * (4 * self.width + 3 * self.inner + 2)


def _chain(*widths: int) -> int:
    """Matrices with biases, from each width to the next."""
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))


def _qwen2(e: Encoder) -> int:
    merger = 2 * e.width + _chain(e.merged_width, e.merged_width, e.text_width)
    return e.pixels * e.size("temporal_patch_size", 2) * e.width + e.plain_layers + merger


def _qwen2_5(e: Encoder) -> int:
    layers = e.gated_layers + e.depth * (5 * e.width + 2 * e.inner)
    return _qwen2(e) - e.plain_layers + layers - e.width


def _qwen3(e: Encoder, deep_stacks: bool = True) -> int:
    merger = 2 * e.merged_width + _chain(e.merged_width, e.merged_width, e.text_width)
    deep = len(e.own.get("deepstack_visual_indexes", (8, 16, 24))) * merger * deep_stacks
    return _qwen2(e) + (1 + e.size("num_position_embeddings", 2304)) * e.width + deep


def _gemma3(e: Encoder) -> int:
    return e.plain_layers + (e.pixels + e.patches + 4 + e.text_width) * e.width


def _gemma4(e: Encoder) -> int:
    head_norms = 2 * e.size("head_dim", 64)
    layers = e.gated_layers + e.depth * (2 * e.width + head_norms)
    vision = layers + (e.pixels + 2 * e.size("position_embedding_size", 10240) + e.text_width) * e.width
    return vision + (_gemma4_audio(e.top["audio_config"], e.text_width) if e.top.get("audio_config") else 0)


def _gemma4_audio(own: Config, text_width: int) -> int:
    width, out = count(own, "hidden_size", 1024), count(own, "output_proj_dims", 1536)
    first, second = own.get("subsampling_conv_channels", (128, 32))
    entry = 10 * first + (9 * first + 1) * second + first // 4 * second * width
    layer = width * (24 * width + 9 + count(own, "conv_kernel_size", 5)) + width // count(own, "num_attention_heads", 8)
    return int(entry + count(own, "num_hidden_layers", 12) * layer + _chain(width, out) + out * text_width)


def _llava(e: Encoder) -> int:
    return e.plain_layers + (e.pixels + e.patches + 6) * e.width + _chain(e.width, e.text_width, e.text_width)


def _llama4(e: Encoder) -> int:
    wide, narrow = e.size("projector_input_dim", 4096), e.size("projector_output_dim", 4096)
    adapter = e.inner * wide + narrow * narrow + e.size("vision_output_dim", 7680) * e.text_width
    return e.plain_layers + (e.pixels + e.patches + 6) * e.width + adapter


def _mllama(e: Encoder) -> int:
    gated = e.size("num_global_layers", 8)
    layers = (e.depth + gated) * (e.plain_layers // e.depth - 4 * e.width) + 2 * gated
    tiles = (len(e.own.get("supported_aspect_ratios") or range(8)) + 1) * e.size("max_num_tiles", 4)
    tables = (e.pixels + e.patches + 6 + tiles * (e.patches + 3)) * e.width + 3
    return layers + tables + _chain(e.size("vision_output_dim", 7680), e.text_width)


def _pixtral(e: Encoder) -> int:
    projector = (1 + e.merged_width + e.text_width) * e.width + e.text_width**2
    return e.gated_layers + (e.pixels + 1) * e.width + projector


def _kimi(e: Encoder) -> int:
    merged = e.width * prod(e.own.get("merge_kernel_size", (2, 2)))
    positions = e.size("init_pos_emb_height pos_emb_height", 64) * e.size("init_pos_emb_width pos_emb_width", 64)
    wider_heads = 4 * e.depth * e.width * (e.size("qkv_hidden_size", e.width) - e.width)
    layers = e.plain_layers + wider_heads
    return int(layers + (e.pixels + positions + 5) * e.width + _chain(merged, merged, e.text_width))


def _minimax(e: Encoder) -> int:
    inner, merged = e.size("projector_hidden_size", 6144), e.text_width * e.merged_width // e.width
    projector = _chain(e.width, inner, e.text_width) + _chain(merged, inner, e.text_width)
    return e.plain_layers + (e.pixels * e.size("temporal_patch_size", 2) + 2) * e.width + projector


# Each with its default width, depth, MLP width and patch.
_TOWERS: dict[str, tuple[Callable[[Encoder], int], tuple[int, int, int, int]]] = {
    "qwen2_vl": (_qwen2, (1280, 32, 5120, 14)),
    "qwen2_5_vl": (_qwen2_5, (1280, 32, 3420, 14)),
    **dict.fromkeys(("qwen3_vl", "qwen3_vl_moe"), (_qwen3, (1152, 27, 4304, 16))),
    **dict.fromkeys(("qwen3_5", "qwen3_5_moe"), (partial(_qwen3, deep_stacks=False), (1152, 27, 4304, 16))),
    "gemma3": (_gemma3, (768, 12, 3072, 16)),
    "gemma3n": (lambda e: GEMMA_3N_PARAMETERS, (1, 1, 1, 1)),
    "gemma4": (_gemma4, (768, 16, 3072, 16)),
    "llava": (_llava, (1024, 24, 4096, 14)),
    "llama4": (_llama4, (768, 34, 5632, 14)),
    "mllama": (_mllama, (1280, 32, 5120, 14)),
    **dict.fromkeys(("mistral3", "mistral_large3", "mistral"), (_pixtral, (1024, 24, 4096, 14))),
    **dict.fromkeys(("kimi_k25", "kimi_k3"), (_kimi, (1152, 27, 4304, 14))),
    "minimax_m3_vl": (_minimax, (1280, 32, 5120, 14)),
}
_KEYS = (
    "embed_dim hidden_size vt_hidden_size",
    "depth num_hidden_layers vt_num_hidden_layers",
    "intermediate_size vt_intermediate_size",
    "patch_size",
)


def read_towers(top: Config, text_width: int) -> Spec:
    if top.get("vision_config") is None:
        return {"remark": "its audio encoder is not counted"} if top.get("audio_config") else {}
    own = top["vision_config"]
    if known := _TOWERS.get(top["model_type"]):
        sizes = (count(own, keys, default) for keys, default in zip(_KEYS, known[1], strict=True))
        return {"tower_parameters": known[0](Encoder(top, own, text_width, *sizes))}
    with suppress(CellError):
        if all(stated := [count(own, keys, 0) for keys in _KEYS]):
            remark = "its vision tower is of a kind that is not known, and is counted as a plain one"
            return {"tower_parameters": _llava(Encoder(top, own, text_width, *stated)), "remark": remark}
    return {"remark": "its vision tower is of a kind that is not known, and is left out of the weights"}
