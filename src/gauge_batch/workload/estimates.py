"""The figures for the placement that each row states."""

from dataclasses import replace
from functools import reduce

import polars as pl

from gauge_batch.catalog.inputs import Inputs
from gauge_batch.schema.expressions import c, noted, text
from gauge_batch.schema.frames import ESTIMATE_TABLE, collect
from gauge_batch.schema.outputs import Figure, Label, Load, Trust, Verdict
from gauge_batch.schema.quantity import names_in
from gauge_batch.schema.scenario import Row
from gauge_batch.workload.defaults import PUBLISHED_FROM, as_published, unsearched
from gauge_batch.workload.recipes import recipe_keys
from gauge_batch.workload.staged import Staged
from gauge_batch.workload.workload import Kind, Workload

COPIES_NOTE = "gpus is more than tp × pp, so it holds several copies of the model, each with this batch"
SHARED_FROM_ROWS = 10  # for each setup; its working is held in memory, some 300 columns of it
_WANTED = (*names_in(Verdict, Figure, Trust, Load), *PUBLISHED_FROM)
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
    given = given.with_columns(setup=first)
    shares = given.select((c.scenario == c.setup).sum()).item() * SHARED_FROM_ROWS <= given.height
    work = Workload(replace(inputs, scenarios=given))
    parts = [_of_kind(work, kind, shares) for kind in work.kinds]
    return reduce(lambda first, second: first.merge_sorted(second, "scenario"), parts).drop("scenario")


def _of_kind(work: Workload, kind: Kind, shares: bool) -> pl.LazyFrame:
    rows = kind.described.with_columns(unsearched())
    rows = kind.graph.derive(_with_shared(work, kind, rows) if shares else _with_facts(work, kind, rows), _WANTED)
    copies = (Row.gpus > Row.tp * Row.pp * Row.attention_dp) & (Row.prefill_gpus.fill_null(0) == 0)
    rows = rows.with_columns(**as_published()).with_columns(notes=noted(Label.notes, text(copies, COPIES_NOTE)))
    return ESTIMATE_TABLE.of(rows, keep=["scenario"])


def _with_facts(work: Workload, kind: Kind, rows: pl.LazyFrame) -> pl.LazyFrame:
    facts = kind.recipes.lazy().select(pl.exclude(set(rows.collect_schema()) - {"recipe"}))
    return kind.on_gpus(rows.join(facts, on="recipe", how="left", maintain_order="left"), work.gpus)


def _with_shared(work: Workload, kind: Kind, rows: pl.LazyFrame) -> pl.LazyFrame:
    """Rows that differ only in their sizes share a `setup`, and what follows from that alone is worked out once."""
    own = (*_OF_ROW, "notes", "defaults")
    setups = rows.filter(c.scenario == c.setup).drop(own).collect()
    shared = kind.graph.stage(_with_facts(work, kind, setups.lazy()), _WANTED, setups.columns)
    staged = Staged(collect(shared, setups.height), "setup", work.given.height)
    return staged.beside(rows.select("setup", *own), in_order=True)
