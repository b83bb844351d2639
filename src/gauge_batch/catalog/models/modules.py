"""A model's matrices under the names that its checkpoints give them, to match quantisation settings against."""

import re
from collections import defaultdict
from itertools import combinations, product
from typing import NamedTuple

import polars as pl

from gauge_batch.catalog.models.architecture import Architecture, Layer, family
from gauge_batch.catalog.models.layers import head_parameters, linears
from gauge_batch.catalog.models.mixers import Linear
from gauge_batch.schema.problems import CellError, shorten

MAX_PATTERNS = 2000  # that are not plain names
_PARENTS = {
    "attention": "self_attn",
    "mixer": "linear_attn",
    "mlp": "mlp",
    "shared": "mlp.shared_experts",
    "expert": "mlp.experts",
    "side": "",
}
_PREFIXES = ("", "model.", "model.language_model.", "language_model.model.", "language_model.", "backbone.")
_WRAPPERS = re.compile(r"^((model|language_model|backbone|transformer|decoder|gpt_neox)\.)+")
_OTHER_EXPERT = re.compile(r"experts\.[1-9]")
# What a list may name that is no matrix of the text model's layers.
_ELSEWHERE = re.compile(
    r"norm|gate\W*$|router|bias|embed|head|vis|audio|projector|merge|mtp|eh_proj|conv|in_proj_(a|b|ba)\W*$|A_log|\.D$"
)


class Module(NamedTuple):
    part: str  # dense, whole, expert or head
    weights: int


class Modules:
    """The first expert stands for all of a layer's."""

    def __init__(self, model: Architecture) -> None:
        self.all = [Module("head", head_parameters(model))]
        self._layers = model.layers
        named = [(0, "lm_head"), (0, "head")]
        parents = _PARENTS | family(model.model_type).get("modules", {})
        matrices = {layer: linears(model, layer) for layer in set(model.stack)}
        for n, layer in enumerate(model.stack):
            for linear in matrices[layer]:
                if linear.role != "router":
                    named += [(len(self.all), f"layers.{n}.{path}") for path in _paths(linear, layer, parents)]
                    part = "expert" if linear.role == "expert" else "dense" if linear.split else "whole"
                    self.all.append(Module(part, linear.weights))
        self._parts: dict[str, set[int]] = defaultdict(set)
        for index, name in named:
            steps = name.split(".")
            for start, end in combinations(range(len(steps) + 1), 2):
                self._parts[".".join(steps[start:end])].add(index)
        full = [(index, prefix + name) for index, name in named for prefix in _PREFIXES]
        self._names = pl.DataFrame(full, ["index", "name"], orient="row")
        self._patterns = 0

    def matching(self, pattern: str) -> set[int]:
        """A pattern is a name or a part of one, a wildcard, or a regular expression after `re:`."""
        if not pattern.startswith("re:") and "*" not in pattern:
            return self._parts.get(
                re.sub(r"^h\.", "layers.", _WRAPPERS.sub("", pattern)).removesuffix(".weight"), set()
            )
        self._patterns += 1
        if self._patterns > MAX_PATTERNS:
            raise CellError(f"has more than {MAX_PATTERNS:,} patterns in its quantisation settings")
        wildcard = re.escape(pattern).replace(r"\*", ".*") + r"(\.|$)"
        expression = pattern.removeprefix("re:") if pattern.startswith("re:") else wildcard
        try:  # Polars matches in linear time, so no file can make this hang
            found = self._names["name"].str.contains(f"^(?:{expression})")
        except pl.exceptions.ComputeError:
            raise CellError(f"has a pattern of modules that cannot be read: {shorten(pattern)}") from None
        return set(self._names["index"].filter(found))

    def should_match(self, pattern: str) -> bool:
        layer = re.search(r"layers\W+(\d+)", pattern)  # those past the last predict further tokens
        beyond = layer is not None and int(layer[1][:9]) >= self._layers
        return not (beyond or _ELSEWHERE.search(pattern) or _OTHER_EXPERT.search(pattern))


def _paths(linear: Linear, layer: Layer, parents: dict[str, str]) -> list[str]:
    role = "shared" if linear.role == "mlp" and layer.ffn == "E" and linear.split else linear.role
    folders = parents.get(role, parents["attention"]).split() or [""]
    numbers = ("0", "") if role == "expert" else ("",)
    return [".".join(filter(None, steps)) for steps in product(folders, numbers, linear.names.split())]
