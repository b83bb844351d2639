"""The figures for the placement that each row states."""

from functools import reduce

import polars as pl

from gauge_batch.catalog.inputs import Inputs
from gauge_batch.schema.expressions import joined, text
from gauge_batch.schema.frames import ESTIMATE_TABLE, collect
from gauge_batch.schema.outputs import Figure, Label, Load, Trust, Verdict
from gauge_batch.schema.quantity import names_in
from gauge_batch.schema.scenario import Row
from gauge_batch.workload.defaults import PUBLISHED_FROM, as_published, unsearched
from gauge_batch.workload.workload import Kind, Workload

COPIES_NOTE = "gpus is more than tp × pp, so it holds several copies of the model, each with this batch"


def estimate(inputs: Inputs) -> pl.DataFrame:
    """One stream from scenarios to output rows, so that a large sheet is never held with its working."""
    if inputs.scenarios.is_empty():
        return ESTIMATE_TABLE.empty()
    work = Workload(inputs)
    parts = [_estimates(work, kind) for kind in work.kinds]
    merged = reduce(lambda first, second: first.merge_sorted(second, "scenario"), parts)
    return collect(merged.drop("scenario"), inputs.scenarios.height)


def _estimates(work: Workload, kind: Kind) -> pl.LazyFrame:
    rows = kind.described.with_columns(unsearched())
    facts = kind.recipes.lazy().select(pl.exclude(set(rows.collect_schema()) - {"recipe"}))
    rows = kind.on_gpus(rows.join(facts, on="recipe", how="left", maintain_order="left"), work.gpus)
    copies = (Row.gpus > Row.tp * Row.pp * Row.attention_dp) & (Row.prefill_gpus.fill_null(0) == 0)
    rows = kind.graph.derive(rows, (*names_in(Verdict, Figure, Trust, Load), *PUBLISHED_FROM)).with_columns(
        **as_published()
    )
    rows = rows.with_columns(notes=joined(Label.notes, text(copies, COPIES_NOTE)))
    return ESTIMATE_TABLE.of(rows, keep=["scenario"])
