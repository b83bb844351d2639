"""The figures for the placement that each row states."""

from dataclasses import replace
from functools import reduce

import polars as pl

from gauge_batch.catalog.inputs import Inputs
from gauge_batch.schema.expressions import c, joined, text
from gauge_batch.schema.frames import ESTIMATE_TABLE, collect
from gauge_batch.schema.outputs import Figure, Label, Load, Trust, Verdict
from gauge_batch.schema.quantity import names_in
from gauge_batch.schema.scenario import Row
from gauge_batch.workload.defaults import PUBLISHED_FROM, as_published, unsearched
from gauge_batch.workload.recipes import recipe_keys
from gauge_batch.workload.staged import Staged
from gauge_batch.workload.workload import Kind, Workload

COPIES_NOTE = "gpus is more than tp × pp, so it holds several copies of the model, each with this batch"
_OF_ROW = ("scenario", "job", "row", "id", "variant", "batch_size", "sequence_length", "output_length")


def estimate(inputs: Inputs) -> pl.DataFrame:
    return collect(estimates(inputs), inputs.scenarios.height)


def estimates(inputs: Inputs) -> pl.LazyFrame:
    """One stream from scenarios to output rows, so that a large sheet is never held with its working."""
    if inputs.scenarios.is_empty():
        return ESTIMATE_TABLE.empty().lazy()
    given = inputs.scenarios
    alike = [x.name for x in given.drop(_OF_ROW) if x.null_count() < len(x)]
    first = c.scenario.min().over(*alike, pl.sum_horizontal(x * 2**n for n, x in enumerate(recipe_keys().values())))
    work = Workload(replace(inputs, scenarios=given.with_columns(setup=first)))
    parts = [_of_kind(work, kind) for kind in work.kinds]
    return reduce(lambda first, second: first.merge_sorted(second, "scenario"), parts).drop("scenario")


def _of_kind(work: Workload, kind: Kind) -> pl.LazyFrame:
    """Rows that differ only in their sizes share a `setup`, and what follows from that alone is worked out once."""
    own, wanted = (*_OF_ROW, "notes", "defaults"), (*names_in(Verdict, Figure, Trust, Load), *PUBLISHED_FROM)
    rows = kind.described.with_columns(unsearched())
    setups = rows.filter(c.scenario == c.setup).drop(own).collect()
    facts = kind.recipes.lazy().select(pl.exclude(set(setups.columns) - {"recipe"}))
    shared = kind.graph.stage(kind.on_gpus(setups.lazy().join(facts, on="recipe"), work.gpus), wanted, setups.columns)
    staged = Staged(collect(shared, setups.height), "setup", work.given.height)
    copies = (Row.gpus > Row.tp * Row.pp * Row.attention_dp) & (Row.prefill_gpus.fill_null(0) == 0)
    rows = kind.graph.derive(staged.beside(rows.select("setup", *own), in_order=True), wanted)
    rows = rows.with_columns(**as_published()).with_columns(notes=joined(Label.notes, text(copies, COPIES_NOTE)))
    return ESTIMATE_TABLE.of(rows, keep=["scenario"])
