"""Scenarios with their defaults filled, ready to be evaluated on any placement."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import polars as pl

from gauge_batch.catalog.architecture import Architecture
from gauge_batch.estimator import formulas
from gauge_batch.estimator.graph import Graph, c, collect, least, when
from gauge_batch.planner import costs, reasons, sizing
from gauge_batch.planner.recipes import RECIPE_COLUMNS, joined, recipe_keys, settle, text
from gauge_batch.schema.scenario import (
    DEFAULT_OUTPUT_TOKENS,
    DEFAULT_SEQUENCE_TOKENS,
    LAYOUT_NAMES,
    SCENARIO_COLUMNS,
)
from gauge_batch.schema.tables import Settings

PLACEMENT = ("gpu_index", *LAYOUT_NAMES, "checkpointing", "batch_size")  # what a search chooses
CHECKPOINTING = pl.Enum(list(SCENARIO_COLUMNS["checkpointing"].choices))
ROW_NUMBERS = (
    "sequence_length", "output_length", "grad_accum", "gpu_memory_utilization", "max_batched_tokens",
    "requests_per_s", "average_requests_per_s", "max_ttft_ms", "max_tpot_ms", "train_tokens", "deadline_days",
    "measured_tokens_per_s_per_gpu", "max_gpus",
)  # fmt: skip
_TRAINING_ONLY = ("train_tokens", "deadline_days")
_SERVING_ONLY = ("requests_per_s", "average_requests_per_s", "max_ttft_ms", "max_tpot_ms")


@lru_cache(maxsize=32)
def graph_for(mode: str, bookkeeping: str, settings: Settings) -> Graph:
    training = mode == "training"
    return Graph(
        formulas(mode, bookkeeping),
        sizing.demand(training, settings),
        sizing.targets(training, settings),
        sizing.scores(training, settings),
        costs.order(training, settings),
        reasons.reasons(training, bookkeeping == "engine", settings),
    )


@dataclass(frozen=True)
class Kind:
    """The scenarios that share one set of formulas."""

    training: bool
    graph: Graph
    recipes: pl.DataFrame
    described: pl.LazyFrame  # its scenarios, with their words

    @cached_property
    def scenarios(self) -> pl.DataFrame:
        return self.described.select("scenario", "recipe", *ROW_NUMBERS, *PLACEMENT).collect()

    def rows(self, placed: pl.LazyFrame) -> pl.LazyFrame:
        """Give rows of `scenario` and placement columns everything else about their scenario."""
        own = [name for name in ROW_NUMBERS if name not in placed.collect_schema()]
        numbers = self.scenarios.lazy().select("scenario", "recipe", *own)
        return placed.join(numbers, on="scenario").join(self.recipes.lazy(), on="recipe")


class Workload:
    def __init__(
        self, given: pl.DataFrame, models: Sequence[Architecture], gpus: pl.DataFrame, settings: Settings
    ) -> None:
        self.given, self.models, self.settings = given, models, settings
        self.gpus = gpus if "gpu_index" in gpus else costs.with_ownership(gpus, settings).with_row_index("gpu_index")
        keyed = given.with_columns(**recipe_keys())
        keys = ["shape", *RECIPE_COLUMNS, *recipe_keys()]
        stated = [name for name in keys if keyed[name].null_count() < keyed.height]
        first = keyed.lazy().unique(stated, maintain_order=True).select(keys).collect().with_row_index("recipe")
        self.recipes = settle(first, models)
        settled = self.recipes.lazy().select(
            "recipe",
            "bookkeeping",
            "context",
            "recipe_notes",
            "defaults",
            *RECIPE_COLUMNS,
        )
        numbered = keyed.lazy().select(stated).join(first.lazy(), on=stated, nulls_equal=True, maintain_order="left")
        rows = given.drop(RECIPE_COLUMNS).with_columns(numbered.select("recipe").collect().to_series()).lazy()

        def described(rows: pl.LazyFrame) -> pl.LazyFrame:
            return _row_defaults(rows.join(settled, on="recipe", maintain_order="left"))

        # Lazy, since a caller that wants figures alone should not pay for the words.
        self.scenarios = described(rows)
        index = dict(self.gpus.select("gpu", "gpu_index").rows())
        numbers = [
            c(*ROW_NUMBERS, *LAYOUT_NAMES, "batch_size").cast(pl.Float64),
            c.gpu.replace_strict(index, default=None, return_dtype=pl.UInt32).alias("gpu_index"),
        ]
        self.kinds = []
        for (mode, bookkeeping), recipes in self.recipes.sort("recipe").group_by(
            "mode", "bookkeeping", maintain_order=True
        ):
            graph = graph_for(str(mode), str(bookkeeping), settings)
            derived = graph.derive(recipes.lazy(), graph.formulas).collect(engine="in-memory")
            own = described(rows.filter(c.recipe.is_in(recipes["recipe"].implode()))).with_columns(numbers)
            self.kinds.append(Kind(mode == "training", graph, derived, own))

    def variant(self, given: pl.DataFrame) -> "Workload":
        return Workload(given, self.models, self.gpus, self.settings)

    def stated_placements(self) -> pl.DataFrame:
        return pl.concat(
            kind.scenarios.with_columns(unsearched()).select("scenario", *PLACEMENT) for kind in self.kinds
        )

    def evaluate(self, placed: pl.DataFrame, wanted: Collection[str]) -> pl.DataFrame:
        """Add these columns to rows of `scenario` and `PLACEMENT`, in their order. Null where one does not apply."""
        numbered = placed.with_row_index("position")
        inputs = [name for name in ("position", "scenario", *PLACEMENT, *ROW_NUMBERS) if name in numbered]
        names = [name for name in dict.fromkeys(wanted) if name not in placed]
        parts: list[pl.DataFrame] = []
        for kind in self.kinds:
            own = numbered.select(inputs).filter(c.scenario.is_in(kind.scenarios["scenario"].implode()))
            if own.height or (not parts and kind is self.kinds[-1]):
                rows = kind.graph.derive(
                    kind.rows(own.lazy()).join(self.gpus.lazy(), on="gpu_index", how="left"), names
                )
                there = rows.collect_schema()
                parts.append(collect(rows.select("position", *(name for name in names if name in there)), own.height))
        figures = pl.concat(parts, how="diagonal_relaxed").sort("position").drop("position")
        return placed.hstack(figures).with_columns(
            pl.lit(None, pl.Float64).alias(name) for name in names if name not in figures
        )


def fewest_gpus(tp: pl.Expr, pp: pl.Expr, cp: pl.Expr, ep: pl.Expr) -> pl.Expr:
    """That hold one copy of the model. Experts spread over the tp and cp ranks first."""
    return tp * pp * cp * (ep / (tp * cp)).ceil()


def unsearched() -> list[pl.Expr]:
    """A row's own placement, with its blanks as they are when nothing is searched."""
    tp, pp, cp, ep = (c(name).fill_null(1.0) for name in ("tp", "pp", "cp", "ep"))
    return [
        *(tp, pp, cp, ep),
        c.gpus.fill_null(fewest_gpus(tp, pp, cp, ep)),
        c.zero.fill_null(0.0),
        c.batch_size.fill_null(1.0),
        c.checkpointing.fill_null(pl.when(c.grad_accum.is_not_null()).then(pl.lit("none", CHECKPOINTING))),
    ]


def _row_defaults(rows: pl.LazyFrame) -> pl.LazyFrame:
    training = c.mode == "training"
    length = c.sequence_length.fill_null(DEFAULT_SEQUENCE_TOKENS)
    output = least(DEFAULT_OUTPUT_TOKENS, (length // 2).clip(1))
    there = rows.collect_schema()
    rows = rows.with_columns(
        pl.lit(None, kind).alias(name)
        for name, kind in (("max_gpus", pl.Float64), ("plan_notes", pl.String))
        if name not in there
    )
    notes = joined(
        c.shape_notes,
        c.recipe_notes,
        c.plan_notes,
        text(
            training & (c.context > 0) & (length > c.context),
            pl.format("sequence_length is past the model's context of {} tokens", c.context.cast(pl.Int64)),
        ),
        text(
            training & pl.any_horizontal(c(_SERVING_ONLY).is_not_null()),
            "load and latency limits play no part in training",
        ),
        text(
            ~training & pl.any_horizontal(c(_TRAINING_ONLY).is_not_null()),
            "train_tokens and deadline_days play no part in inference",
        ),
        text(
            training & c.deadline_days.is_not_null() & c.train_tokens.is_null(),
            "deadline_days plays no part without train_tokens",
        ),
        text(
            (c.batch_size == 1) & (c.requests_per_s >= 1) & ~training,
            "batch_size 1 serves one request at a time in each replica; leave it blank to search it",
        ),
        text(c.measured_tokens_per_s_per_gpu.is_not_null(), "throughput is your measurement"),
    )
    defaults = [
        c.defaults.replace("", None),
        text(c.sequence_length.is_null(), f"sequence_length {DEFAULT_SEQUENCE_TOKENS}"),
        text(c.output_length.is_null() & ~training, pl.format("output_length {}", output)),
        text(c.batch_size.is_null() & (training | c.requests_per_s.is_null()), "batch_size 1"),
        text(c.grad_accum.is_null() & training, "grad_accum 1"),
    ]
    return rows.with_columns(
        *(when(training, c(name), None).alias(name) for name in _TRAINING_ONLY),
        *(when(~training, c(name), None).alias(name) for name in _SERVING_ONLY),
        notes=notes,
        defaults=pl.concat_str(defaults, separator=", ", ignore_nulls=True),
        sequence_length=length,
        output_length=when(~training, c.output_length.fill_null(output), None),
        grad_accum=when(training, c.grad_accum.fill_null(1), None),
        checkpointing=when(training, c.checkpointing, None),
    )
