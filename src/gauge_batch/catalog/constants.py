"""The estimator's constants as one value, which a fit can replace."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

import polars as pl

from gauge_batch.catalog import data_toml
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import text, when
from gauge_batch.schema.facts import Gpu, Recipe
from gauge_batch.schema.quantity import DeclarationError, names_in
from gauge_batch.schema.scenario import Row

BY_GENERATION = "GPU generation"
ROLLOUT_ENGINE = "vllm"


@dataclass(frozen=True)
class Entry:
    """constants.toml says what each field is for."""

    belongs_to: str
    value: float
    own: Mapping[str, float] = field(default_factory=dict)
    set_by: str = ""
    fitted_on: str = ""
    prior: float = 0
    own_prior: Mapping[str, float] = field(default_factory=dict)
    spread: float = 0
    at_most: float = math.inf
    tuned: float = 1
    tuned_prior: float = 1

    @property
    def varies(self) -> bool:
        return bool(self.own) or self.tuned_prior != 1

    @property
    def owner(self) -> pl.Expr:
        """The column that says whose value a row takes."""
        if self.belongs_to == BY_GENERATION:
            return Gpu.generation
        if self.belongs_to == "inference framework":  # in training, that of GRPO's engine
            return text(Recipe.trains, ROLLOUT_ENGINE, Row.framework)
        return Row.framework


@dataclass(frozen=True)
class Constants:
    entries: Mapping[str, Entry]
    speed_runs: Mapping[str, Mapping[str, int]]  # measured figures, by mode and GPU

    def __post_init__(self) -> None:
        if odd := set(self.entries) ^ set(names_in(Constant)):
            raise DeclarationError(f"constants that lack a declaration or a value: {', '.join(sorted(odd))}")

    def shared(self) -> dict[str, float]:
        """Those that are the same for every framework and GPU."""
        return {name: entry.value for name, entry in self.entries.items() if not entry.varies}

    def of_frameworks(self) -> list[pl.Expr]:
        return self._owned(by_generation=False)

    def of_gpus(self) -> list[pl.Expr]:
        columns = self._owned(by_generation=True)
        for mode, counts in self.speed_runs.items():
            runs = Row.gpu.replace_strict(counts, default=0, return_dtype=pl.Int64)
            columns += [
                runs.alias(f"{mode}_speed_runs"),
                runs.sum().over(Gpu.generation).alias(f"{mode}_related_runs"),
            ]
        return columns

    def _owned(self, by_generation: bool) -> list[pl.Expr]:
        return [
            (
                entry.owner.replace_strict(
                    {owner: float(value) for owner, value in entry.own.items()},
                    default=float(entry.value),
                    return_dtype=pl.Float64,
                )
                * (1.0 if by_generation else when(Recipe.is_tuned, entry.tuned, 1.0))
            ).alias(name)
            for name, entry in self.entries.items()
            if entry.varies and (entry.belongs_to == BY_GENERATION) == by_generation
        ]


@cache
def shipped() -> Constants:
    table = data_toml("constants.toml")
    return Constants({name: Entry(**entry) for name, entry in table["constants"].items()}, table["speed_runs"])
