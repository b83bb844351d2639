"""The verdict, and for anything but `fits` its reason, with the shortfall in its own unit."""

from typing import cast

import polars as pl

from gauge_batch.estimator.memory.device import Device
from gauge_batch.estimator.memory.engine import Engine, Holds
from gauge_batch.estimator.memory.state import State
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.support.rules import Support
from gauge_batch.schema.constants import Yours
from gauge_batch.schema.expressions import figure, say, text, when
from gauge_batch.schema.facts import SETTING, Shape
from gauge_batch.schema.outputs import FITS, NO, TIGHT, UNSUPPORTED, VERDICTS, Figure, Verdict
from gauge_batch.schema.quantity import TEXT, Quantities, formula, redefine
from gauge_batch.schema.scenario import Row
from gauge_batch.schema.settings import UNIT_BYTES


class Shown(Quantities):
    unit_bytes = formula(
        cast(pl.Expr, SETTING.units).replace_strict(UNIT_BYTES, return_dtype=pl.Float64),
        "One of the units in which people read memory.",
    )


def size(value_bytes: pl.Expr) -> pl.Expr:
    return figure(value_bytes / Shown.unit_bytes) + (" " + SETTING.units)


class Judged(Verdict):
    fill_share = formula(Figure.needed_bytes / Figure.limit_bytes.clip(1), "The need over the limit.")
    memory_code = formula(
        (Figure.needed_high_bytes > Figure.limit_bytes).cast(pl.Int8)
        + (Figure.needed_low_bytes > Figure.limit_bytes).cast(pl.Int8),
        "How many ends of the error band are over the limit: 0 fits, 1 is tight, 2 is no.",
        "code",
    )
    verdict_code = formula(
        when(Support.unsupported, pl.lit(UNSUPPORTED, pl.Int8), memory_code), "That, or 3 if it cannot start.", "code"
    )
    verdict = redefine(verdict_code.replace_strict(dict(enumerate(VERDICTS)), default=None, return_dtype=pl.String))
    needed_words = formula(text(verdict_code != FITS, size(Figure.needed_bytes)), "A need in doubt, in words.", TEXT)
    limit_words = formula(text(verdict_code != FITS, size(Figure.limit_bytes)), "Its limit, in words.", TEXT)
    room_words = formula(pl.lit("the device offers"), "Whose limit it is.", TEXT)
    held_words = formula(pl.lit(""), "How much of the batch there is room for.", TEXT)
    memory_reason = formula(
        text(
            verdict_code == NO,
            pl.format(
                "needs {} a GPU, {} more than the {} that {}{}",
                needed_words,
                size(Figure.needed_bytes - Figure.limit_bytes),
                limit_words,
                room_words,
                held_words,
            ),
            text(
                verdict_code == TIGHT,
                pl.format(
                    "needs {} of the {} that {}, and the error band{} reaches {}",
                    needed_words,
                    limit_words,
                    room_words,
                    text(Yours.memory_factor > 1, ", as your runs widen it,", ""),
                    size(Figure.needed_high_bytes),
                ),
            ),
        ),
        "Why the memory is short or in doubt.",
        TEXT,
    )
    failed_reason = formula(
        text(
            (Yours.failed_bytes > Figure.limit_bytes) & (fill_share <= 1),
            pl.format("needs {}, and a run of yours that needed no more ran out of memory", needed_words),
        ),
        "Why it is `no` though the estimate is within the limit.",
        TEXT,
    )
    reason = redefine(
        text(verdict_code == UNSUPPORTED, Support.unsupported_reason, pl.coalesce(failed_reason, memory_reason))
    )


class JudgedRun(Judged, only="training autograd"):
    held_words = redefine(
        text(
            State.keeps_experts_whole & (State.shard_ranks >= Shape.experts),
            say(", and FSDP spreads {} experts over no more GPUs than that", Shape.experts),
            "",
        )
    )


class JudgedEngine(Judged, only="engine"):
    room_words = redefine(Row.framework + " can use")
    held_words = redefine(
        text(
            Figure.needed_bytes > Device.worker_bytes,
            ", in a prefill worker",
            text(
                (Engine.pool_bytes > 0) & (Judged.verdict_code == NO),
                say(": the cache holds {} of {} requests", Holds.held_requests * Replica.pool_groups, Row.batch_size),
                "",
            ),
        )
    )
