"""The figures for the placement that each row states."""

from functools import reduce

import polars as pl

from gauge_batch.estimator.graph import c, when
from gauge_batch.planner.recipes import joined, text
from gauge_batch.planner.workload import Kind, Workload, unsearched
from gauge_batch.schema.outputs import ESTIMATE_COLUMNS, FIGURES, SPEED_FIGURES, rounded

COPIES_NOTE = "gpus is more than tp × pp, so it holds several copies of the model, each with this batch"


def applicable() -> list[pl.Expr]:
    """Blanks the figures that do not apply to a row."""
    return [
        *(when(c.tokens_per_s_per_gpu.is_not_null(), c(name), None).alias(name) for name in SPEED_FIGURES),
        *(when(c.mode == "training", c(name), None).alias(name) for name in ("trainable_parameters", "zero")),
    ]


def estimates(work: Workload) -> pl.LazyFrame:
    """One stream from scenarios to output rows, so that a large sheet is never held with its working."""
    parts = [_estimates(work, kind) for kind in work.kinds]
    return reduce(lambda first, second: first.merge_sorted(second, "scenario"), parts).drop("scenario")


def _estimates(work: Workload, kind: Kind) -> pl.LazyFrame:
    rows = kind.described.with_columns(unsearched())
    for facts, key in ((kind.recipes, "recipe"), (work.gpus, "gpu_index")):
        new = facts.lazy().select(pl.exclude(set(rows.collect_schema()) - {key}))
        rows = rows.join(new, on=key, how="left", maintain_order="left")
    rows = kind.graph.derive(rows, [*FIGURES, "verdict_reason"])
    absent = [pl.lit(None, pl.Float64).alias(name) for name in set(FIGURES) - set(rows.collect_schema())]
    copies = pl.lit(not kind.training) & (c.gpus > c.tp * c.pp) & (c.ep == 1)
    rows = rows.with_columns(absent).with_columns(
        applicable(), reason=c.verdict_reason, notes=joined(c.notes, text(copies, COPIES_NOTE))
    )
    return rows.select("scenario", *rounded(ESTIMATE_COLUMNS))
