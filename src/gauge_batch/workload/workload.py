"""Scenarios bound to their recipes, their GPUs and their formulas."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import polars as pl

from gauge_batch.catalog.inputs import Inputs
from gauge_batch.estimator.graph import Graph
from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.facts import Recipe
from gauge_batch.schema.frames import HARDWARE, PLACEMENTS, collect
from gauge_batch.schema.quantity import names
from gauge_batch.schema.scenario import LAYOUT_NAMES, POOL_NAMES, RECIPE_NAMES, ROW_NUMBERS
from gauge_batch.schema.settings import GOALS
from gauge_batch.workload.defaults import unsearched, with_defaults
from gauge_batch.workload.recipes import recipe_keys, settle

_NODE = "row_gpus_per_node"  # the row's own, until `on_gpus` lays it over the GPU's
OF_ADVICE = names(Recipe.max_gpus, Recipe.measured_factor, Recipe.split_band_share)
_NUMBERS = (*(_NODE if name == "gpus_per_node" else name for name in ROW_NUMBERS), *OF_ADVICE)
_KIND = ("mode", "bookkeeping", "objective", "states_global_batch", "is_queued", "is_loaded")
_TAGS = {"dpo": ("dpo", "reference"), "grpo": ("grpo", "reference", "decodes"), "sft": (), None: ("decodes",)}


@dataclass(frozen=True)
class Kind:
    """The scenarios that share one set of formulas."""

    training: bool
    graph: Graph
    recipes: pl.DataFrame
    described: pl.LazyFrame  # its scenarios, with their words
    states_nodes: bool  # whether any of them has its own `gpus_per_node`

    @cached_property
    def scenarios(self) -> pl.DataFrame:
        return self.described.select(*PLACEMENTS.columns, *_NUMBERS, "trains", "states_grad_accum").collect()

    def rows(self, placed: pl.LazyFrame) -> pl.LazyFrame:
        """Give rows of `scenario`, `recipe` and a placement everything else about their scenario."""
        there = placed.collect_schema()
        numbers = self.scenarios.lazy().select("scenario", *(name for name in _NUMBERS if name not in there))
        return placed.join(numbers, on="scenario").join(self.recipes.lazy(), on="recipe")

    def on_gpus(self, rows: pl.LazyFrame, gpus: pl.DataFrame) -> pl.LazyFrame:
        """Give such rows the facts of their GPU, in a node of the row's own size where it has one."""
        facts = gpus.lazy().select(pl.exclude(set(rows.collect_schema()) - {"gpu_index"}))
        rows = rows.join(facts, on="gpu_index", how="left", maintain_order="left")
        if not self.states_nodes:
            return rows
        node = pl.coalesce(_NODE, "gpus_per_node")
        return rows.with_columns(
            (c(name) * node / c.gpus_per_node for name in ("node_usd", "node_kw") if name in gpus),
            link_domain=when(c.link_domain == c.gpus_per_node, node, c.link_domain),
            gpus_per_node=node,
        )


class Workload:
    """It holds no price. If it is `searched`, training rows that name no framework get a second recipe."""

    def __init__(self, inputs: Inputs, searched: bool = False) -> None:
        self._searched = searched
        self.inputs, self.given, self.settings = inputs, inputs.scenarios, inputs.settings
        self.gpus = HARDWARE.of(inputs.gpus).with_columns(inputs.constants.of_gpus())
        keyed = self.given.with_columns(**recipe_keys())
        keys = ["shape", "draft_shape", *RECIPE_NAMES, *recipe_keys()]
        stated = [name for name in keys if keyed[name].null_count() < keyed.height]
        first = keyed.lazy().unique(stated, maintain_order=True).select(keys).collect().with_row_index("recipe")
        self.recipes = settle(first, inputs.models, inputs.constants, searched).with_columns(
            is_queued=~c.trains & (c.states_load | c.states_queue), is_loaded=~c.trains & c.states_load
        )
        numbered = keyed.lazy().select(stated).join(first.lazy(), on=stated, nulls_equal=True, maintain_order="left")
        self._rows = self.given.drop(RECIPE_NAMES).with_columns(numbered.select("recipe").collect().to_series()).lazy()
        self._rows = self._rows.with_columns(
            pl.lit(None, pl.Float64).alias(name) for name in OF_ADVICE if name not in self.given
        )
        # Lazy, since a caller that wants figures alone should not pay for the words.
        self.scenarios = self._described(self._rows)
        self.kinds = [self._kind(recipes) for recipes in self.recipes.partition_by(_KIND)]

    def graph(self, *tags: str) -> Graph:
        """With no tags, for the formulas that hold in any mode."""
        rank_by = self.settings.rank_by
        values = self.inputs.constants.shared() | asdict(self.settings)
        corrections = {name: new for tag in tags for name, new in self.inputs.corrections.get(tag, {}).items()}
        return Graph((*tags, rank_by, GOALS[rank_by]), values, corrections)

    def _described(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        words = (
            "recipe",
            "trains",
            "is_parallel",
            "states_grad_accum",
            "bookkeeping",
            "context",
            "context_rule",
            "recipe_notes",
            "defaults",
            *RECIPE_NAMES,
        )
        return with_defaults(rows.join(self.recipes.lazy().select(words), on="recipe", maintain_order="left"))

    def _kind(self, recipes: pl.DataFrame) -> Kind:
        mode, bookkeeping, objective, fixed_batch, queued, loaded = recipes.select(_KIND).row(0)
        holds = {"global_batch": fixed_batch, "queued": queued, "loaded": loaded, "searched": self._searched}
        holds["unstated"] = not self.given["measured_tokens_per_s_per_gpu"].count()
        graph = self.graph(mode, bookkeeping, *_TAGS[objective], *(tag for tag in holds if holds[tag]))
        index = dict(self.gpus.select("gpu", "gpu_index").rows())
        own = self._described(self._rows.filter(c.recipe.is_in(recipes["recipe"].implode())))
        own = own.rename({"gpus_per_node": _NODE}).with_columns(
            c(*_NUMBERS, *LAYOUT_NAMES, *POOL_NAMES, "batch_size", "virtual_stages").cast(pl.Float64),
            gpu_index=c.gpu.replace_strict(index, default=None, return_dtype=pl.UInt32),
        )
        states_nodes = self.given["gpus_per_node"].is_not_null().any()
        return Kind(mode == "training", graph, collect(graph.anticipate(recipes.lazy()), 0), own, states_nodes)

    def is_parallel(self) -> pl.Expr:
        """Whether a row's `recipe` is such a second one."""
        return c.recipe.is_in(self.recipes.filter("is_parallel")["recipe"].implode())

    def variant(self, scenarios: pl.DataFrame) -> "Workload":
        return Workload(replace(self.inputs, scenarios=scenarios), searched=True)

    def stated_placements(self) -> pl.DataFrame:
        return pl.concat(PLACEMENTS.of(kind.scenarios.with_columns(unsearched())) for kind in self.kinds)

    def described(self, placed: pl.DataFrame) -> pl.LazyFrame:
        """Give placements their scenario's labels, settled choices and notes."""
        keys = placed.lazy().select("scenario", "recipe").unique()
        words = self._described(keys.join(self._rows.drop("recipe"), on="scenario"))
        new = words.select(pl.exclude(set(placed.columns) - {"scenario", "recipe"}))
        return placed.lazy().join(new, on=["scenario", "recipe"], maintain_order="left")

    def evaluate(self, placed: pl.DataFrame, wanted: Iterable[str], gpus: pl.DataFrame | None = None) -> pl.DataFrame:
        """Add quantities to rows of `PLACEMENTS`, which may also change a row's numbers.

        `gpus` stands in for this workload's own, with more that is known about each.
        """
        numbered = placed.with_row_index("position")
        inputs = numbered.select(name for name in ("position", *PLACEMENTS.columns, *_NUMBERS) if name in numbered)
        new = [name for name in dict.fromkeys(wanted) if name not in placed]
        facts = self.gpus if gpus is None else gpus
        parts: list[pl.DataFrame] = []
        for kind in self.kinds:
            own = inputs.filter(c.recipe.is_in(kind.recipes["recipe"].implode()))
            if own.height or (not parts and kind is self.kinds[-1]):
                rows = kind.graph.derive(kind.on_gpus(kind.rows(own.lazy()), facts), new)
                parts.append(collect(rows.select("position", *new), own.height))
        return placed.hstack(pl.concat(parts, how="vertical_relaxed").sort("position").drop("position"))
