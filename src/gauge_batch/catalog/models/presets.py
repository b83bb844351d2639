"""Presets by name, and what to suggest for a name that is none."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache
from typing import NamedTuple

from gauge_batch.catalog import data_toml
from gauge_batch.catalog.models.architecture import Spec

_SAME_SHAPE = r"instruct|chat|it|base|hf|bf16"
_FORMAT_SUFFIX = {"fp8": "fp8", "nvfp4": "nvfp4", "awq": "awq", "gptqint4": "gptq", "gptqint8": "int8"}
_OF_CHECKPOINT = (
    "quantised", "quantised_by", "dense_bits", "whole_bits", "expert_bits", "head_bits", "expert_format", "scale_block",
    "weights_only", "cache_format",
)  # fmt: skip
_NUMBER = re.compile(r"(?:(?<![a-z])[a-z])?\d+(?:\.\d+)?(?:[bmt](?![a-z]))?")  # 3.1, 8b, a3b, v3


class Preset(NamedTuple):
    name: str
    spec: Spec
    inferred: bool = False  # its format is read off its name, so the checkpoint's own files would know better


def presets() -> dict[str, Spec]:
    return data_toml("models.toml")


def _key(name: str) -> str:
    """Dots between digits stay, or Qwen3-1.7B would be Qwen3-17B."""
    name = re.sub(r"(?<=\d)[._](?=\d)", ".", name.casefold().rpartition("/")[2])
    name = re.sub(r"[-_ ]v(?=[\d.]+[-_ ]\d+b$)", "-", name)  # as in Llama v3.1 70B
    return re.sub(r"[^a-z0-9.]+", "-", re.sub(r"^(meta|nvidia)[-_ ]", "", name))


def _joined(key: str) -> str:
    return re.sub(r"(?<!\d)-|-(?!\d)", "", key)


def _plain(key: str) -> str:
    return re.sub(rf"-({_SAME_SHAPE})(?=-|$)", "", key)


def _unversioned(key: str) -> str:
    """A v after a size marks a revision; in DeepSeek-V4 it names the model."""
    return re.sub(r"-((?<=[\db]-)v[\d.]+|2[45]\d\d|8k|\d+e|a[\d.]+b)(?=-|$)", "", _plain(key))


@cache
def _spellings() -> dict[str, str]:
    """From the most exact form to the loosest. A loose form must name one shape."""
    spellings: dict[str, str] = {}
    for form in (str, _plain, _unversioned):
        found: dict[str, list[str]] = {}
        for name in presets():
            found.setdefault(_joined(form(_key(name))), []).append(name)
        for spelling, names in found.items():
            if all(presets()[name] == presets()[names[0]] for name in names):
                spellings.setdefault(spelling, names[0])
    return spellings | data_toml("model_aliases.toml")


def find_preset(text: str) -> Preset | None:
    """A suffix such as -FP8 on a known base names a quantised checkpoint."""
    key, publisher = _key(text), text.casefold().rpartition("/")[0]
    plain = _joined(_plain(key))
    suffix = next((suffix for suffix in _FORMAT_SUFFIX if plain.endswith(suffix)), "")
    name = _spellings().get(_joined(key)) or _spellings().get(plain)
    # Each publisher quantises in its own way.
    if name and not (suffix and publisher and not name.casefold().startswith(f"{publisher}/")):
        if "bf16" in key and presets()[name].get("quantised"):
            return Preset(f"{name}-BF16", _unquantised(name), inferred=True)
        # Beside a -BF16 checkpoint, the one without that suffix may be quantised.
        return Preset(name, presets()[name], inferred=bool(publisher) and "bf16" in _key(name) and "bf16" not in key)
    base = _spellings().get(plain.removesuffix(suffix))
    if not (suffix and (base or name)):
        return None
    precision = _FORMAT_SUFFIX[suffix]
    remark = (
        f"by its name, all the layers' matrices are taken to be in {precision}; its own config.json may say that some "
        "stay in 16 bits"
    )
    spec = {**_unquantised(base or str(name)), "quantised": precision, "remark": remark}
    return Preset(f"{base}-{suffix.upper()}" if base and not publisher else text, spec, inferred=True)


def _unquantised(name: str) -> Spec:
    return {field: value for field, value in presets()[name].items() if field not in _OF_CHECKPOINT}


def suggestion(text: str) -> str | None:
    """A preset of which `text` may be a slip of the keys. It has the same size, and contradicts no number."""
    key = _plain(_key(text[:200]))
    numbers, words = set(_NUMBER.findall(key)), _words(key)

    def near() -> Iterator[str]:
        for name in presets():
            own = _NUMBER.findall(_plain(_key(name)))
            needed = [number for number in own if re.fullmatch(r"x?[\d.]+[bmt]", number)][:1] or own
            if set(needed) <= numbers <= set(own):
                others = _words(_unversioned(_key(name)))
                if len(words) == len(others) and all(map(_is_slip, words, others)):
                    yield name

    return min(near(), key=len, default=None)


def _words(key: str) -> list[str]:
    return re.findall(r"[a-z]+", _NUMBER.sub(" ", key))


def _is_slip(typed: str, word: str) -> bool:
    return typed == word or (len(word) > 3 and SequenceMatcher(None, typed, word).ratio() >= 0.75)
