"""The figures for the placement that each row states, and the columns that programs read."""

import polars as pl

from gauge_batch.estimator.graph import c, when
from gauge_batch.planner.recipes import joined, text
from gauge_batch.planner.workload import Workload
from gauge_batch.schema.outputs import ESTIMATE_COLUMNS, FIGURES, SPEED_FIGURES, rounded


def described(work: Workload, figures: pl.DataFrame) -> pl.LazyFrame:
    """Join evaluated rows to their scenarios, and blank the figures that do not apply."""
    words = work.scenarios.select(pl.exclude(set(figures.columns) - {"scenario"}))
    training = c.mode == "training"
    return (
        figures.lazy()
        .join(words, on="scenario", maintain_order="left")
        .with_columns(
            *(when(c.tokens_per_s_per_gpu.is_not_null(), c(name), None).alias(name) for name in SPEED_FIGURES),
            *(when(training, c(name), None).alias(name) for name in ("trainable_parameters", "zero")),
        )
    )


def estimates(work: Workload, more: tuple[str, ...] = ()) -> pl.DataFrame:
    figures = work.evaluate(work.stated_placements(), [*FIGURES, "verdict_reason", *more])
    copies = (c.mode == "inference") & (c.gpus > c.tp * c.pp) & (c.ep == 1)
    frame = described(work, figures).with_columns(
        reason=c.verdict_reason,
        notes=joined(
            c.notes,
            text(
                copies,
                "gpus is more than tp × pp, so it holds several copies of the model, each with this batch",
            ),
        ),
    )
    return frame.select(*rounded(ESTIMATE_COLUMNS), *more).collect()
