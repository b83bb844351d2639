"""A scenario's own blanks, filled once its recipe is settled, and the notes that a reader needs."""

import polars as pl

from gauge_batch.estimator.memory.state import State
from gauge_batch.estimator.support.rules import Support
from gauge_batch.schema.expressions import c, joined, least, noted, plain, text, when
from gauge_batch.schema.facts import Recipe, Shape
from gauge_batch.schema.frames import SCENARIOS
from gauge_batch.schema.outputs import Label
from gauge_batch.schema.quantity import names
from gauge_batch.schema.scenario import (
    DEFAULT_OUTPUT_TOKENS,
    ROW_NUMBERS,
    SCENARIO_COLUMNS,
    SEARCHED_NAMES,
    Demand,
    Row,
    columns_of,
)
from gauge_batch.workload.recipes import with_plain_default

_DEMAND = columns_of(Demand)
PUBLISHED_FROM = names(State.micro_batches, State.global_batch, Support.caveat, Recipe.states_grad_accum)


def fewest_gpus(tp: pl.Expr, pp: pl.Expr, cp: pl.Expr, ep: pl.Expr) -> pl.Expr:
    """That hold one copy of the model. Experts spread over the tp and cp ranks first."""
    return tp * pp * cp * (ep / (tp * cp)).ceil()


def unsearched() -> list[pl.Expr]:
    """A row's own placement, with its blanks as they are when nothing is searched."""
    tp, pp, cp, ep = (size.fill_null(1.0) for size in (Row.tp, Row.pp, Row.cp, Row.ep))
    no_checkpointing = pl.lit("none", SCENARIOS.columns["checkpointing"])
    groups = when(Recipe.trains, pl.lit(None), Row.attention_dp.fill_null((ep / tp).ceil()))
    gpus = Row.gpus.fill_null(pl.coalesce(tp * pp * cp * groups, fewest_gpus(tp, pp, cp, ep)))
    share = Row.global_batch_size / Row.grad_accum / gpus * tp * pp * cp
    return [
        *(tp, pp, cp, ep),
        gpus,
        groups.alias("attention_dp"),
        when(Recipe.trains, pl.lit(None), Row.prefill_gpus.fill_null(0.0)).alias("prefill_gpus"),
        when(Recipe.trains, pl.lit(None), Row.prefill_tp.fill_null(tp)).alias("prefill_tp"),
        Row.zero.fill_null(0.0),
        Row.virtual_stages.fill_null(1.0),
        Row.batch_size.fill_null(when(Recipe.states_grad_accum & (share % 1 == 0), share, None)).fill_null(1.0),
        Row.checkpointing.fill_null(pl.when(Recipe.trains).then(no_checkpointing)),
    ]


def as_published() -> dict[str, pl.Expr]:
    """For rows with `PUBLISHED_FROM`: the cells that the layout decides, and the notes that it adds."""
    whole = when(State.micro_batches % 1 == 0, State.micro_batches, None)
    return {
        "zero": when(Recipe.trains, Row.zero, None),
        "grad_accum": when(Recipe.states_grad_accum, Row.grad_accum, whole),
        "global_batch_size": State.global_batch,
        "virtual_stages": when(Recipe.trains, Row.virtual_stages, None),
        "prefill_gpus": when(Row.prefill_gpus > 0, Row.prefill_gpus, None),
        "decode_gpus": when(Row.prefill_gpus > 0, Row.gpus - Row.prefill_gpus, None),
        "prefill_tp": when(Row.prefill_gpus > 0, Row.prefill_tp, None),
        "notes": noted(Label.notes, Support.caveat),
    }


def _states_demand_of(mode: str) -> pl.Expr:
    return pl.any_horizontal(c(name).is_not_null() for name, column in _DEMAND.items() if column.only == mode)


def _notes() -> pl.Expr:
    training, length = Recipe.trains, with_plain_default("sequence_length")
    return noted(
        c.shape_notes,
        c.recipe_notes,
        text(
            c.context_rule.is_null() & (Shape.context > 0) & (length > Shape.context),
            pl.format("sequence_length is past the model's context of {} tokens", Shape.context.cast(pl.Int64)),
        ),
        text(training & _states_demand_of("inference"), "load and latency limits play no part in training"),
        text(~training & _states_demand_of("training"), "train_tokens and deadline_days play no part in inference"),
        text(
            training & Row.deadline_days.is_not_null() & Row.train_tokens.is_null(),
            "deadline_days plays no part without train_tokens",
        ),
        text(
            (Row.batch_size == 1) & (Row.requests_per_s >= 1) & ~training,
            "batch_size 1 serves one request at a time in each replica; leave it blank to search it",
        ),
        text(Row.measured_tokens_per_s_per_gpu.is_not_null(), "throughput is your measurement"),
        text(
            ~training & Row.measured_tokens_per_s_per_gpu.is_not_null() & Row.batch_size.is_null(),
            "without the batch_size that it was measured at, latency is not known and memory is that of one request",
        ),
        text(
            ~training & Row.requests_per_s.is_null() & pl.any_horizontal(c("^.*_percentile$").is_not_null()),
            "without a load the limits apply to the mean latencies; the percentile sets max_requests_per_s alone",
        ),
        text(
            training & pl.any_horizontal(c("cached_prompt_share", "attention_dp", "prefill_gpus").is_not_null()),
            "a prefix cache, attention_dp and separate pools play no part in training",
        ),
    )


def with_defaults(rows: pl.LazyFrame) -> pl.LazyFrame:
    """For scenarios joined to their recipes. `defaults` lists every blank that was filled."""
    half = (with_plain_default("sequence_length") // 2).clip(1)
    filled = {name: with_plain_default(name) for name in (*ROW_NUMBERS, *SEARCHED_NAMES)}
    generated = when(
        Recipe.trains, (with_plain_default("sequence_length") * 3 // 4).clip(1), least(DEFAULT_OUTPUT_TOKENS, half)
    )
    filled["output_length"] = when(
        ~Recipe.trains | (Row.objective == "grpo"), Row.output_length.fill_null(generated), None
    )
    follows = {"grad_accum": Row.global_batch_size.is_not_null()}
    taken = [
        text(c(name).is_null() & ~follows.get(name, pl.lit(False)), f"{name} " + plain(filled[name]))
        for name in ROW_NUMBERS
        if SCENARIO_COLUMNS[name].fill is not None or name == "output_length"
    ]
    one = text(
        Row.batch_size.is_null() & when(Recipe.trains, Row.global_batch_size, Row.requests_per_s).is_null(),
        "batch_size 1",
    )
    return rows.with_columns(**filled, notes=_notes(), defaults=joined(c.defaults, one, *taken, separator=", "))
