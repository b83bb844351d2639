"""Why an option is not a plain `fits` with a rank, with the shortfall in its own unit."""

import polars as pl

from gauge_batch.estimator.device_memory import NO, TIGHT, UNSUPPORTED, VERDICTS
from gauge_batch.estimator.graph import Formulas, c, when
from gauge_batch.planner.recipes import joined, text
from gauge_batch.schema.tables import UNIT_BYTES, Settings


def figure(value: pl.Expr) -> pl.Expr:
    """Three significant digits, or a whole number above that."""
    rounded = when(value.abs() >= 100, value.round(0), value.round_sig_figs(3))
    return rounded.cast(pl.String).str.strip_suffix(".0")


def _over(use: pl.Expr, what: str, value: pl.Expr, limit: pl.Expr, unit: str) -> pl.Expr:
    sentence = f"{what} {{}} {unit}, {{}} over the limit of {{}}"
    return text(use > 1, pl.format(sentence, figure(value), figure(value - limit), figure(limit)))


def reasons(training: bool, engine: bool, settings: Settings) -> Formulas:
    def size(value: pl.Expr) -> pl.Expr:
        return figure(value / UNIT_BYTES[settings.units]) + f" {settings.units}"

    room = pl.format("{} can use", "framework") if engine else pl.lit("the device offers")
    short = pl.format(
        "needs {} a GPU, {} more than the {} that {}",
        size(c.needed_bytes),
        size(c.needed_bytes - c.limit_bytes),
        size(c.limit_bytes),
        room,
    )
    if engine:
        held = (c.pool_bytes / c.batch_cache_bytes * c.batch_size).floor()
        short += text(
            c.pool_bytes > 0,
            pl.format(": the cache holds {} of {} requests", figure(held), figure(c.batch_size)),
            "",
        )
    close = pl.format(
        "needs {} of the {} that {}, and the error band reaches {}",
        size(c.needed_bytes),
        size(c.limit_bytes),
        room,
        size(c.needed_high_bytes),
    )
    if training:
        missed = [_over(c.deadline_use, "takes", c.days, c.deadline_days, "days")]
    else:
        missed = [
            _over(c.ttft_use, "time to first token is", c.ttft_ms, c.max_ttft_ms, "ms"),
            _over(c.tpot_use, "time per output token is", c.tpot_ms, c.max_tpot_ms, "ms"),
        ]
    if settings.budget_usd:
        missed.append(_over(c.budget_use, "costs", c.budgeted_usd, pl.lit(settings.budget_usd), "USD"))
    price = {"purchase": "purchase price", "ownership": "purchase price or node power"}.get(
        settings.rank_by, "rental price"
    )
    untimed = c.tokens_per_s_per_gpu.is_null()
    return {
        "verdict": c.verdict_code.replace_strict(dict(enumerate(VERDICTS)), default=None, return_dtype=pl.String),
        "verdict_reason": text(
            c.verdict_code == UNSUPPORTED,
            c.unsupported_reason,
            text(c.verdict_code == NO, short, text(c.verdict_code == TIGHT, close)),
        ),
        "option_reason": joined(
            c.verdict_reason,
            *(text(c.verdict_code <= TIGHT, sentence) for sentence in missed),
            text(
                (c.verdict_code <= TIGHT) & untimed,
                pl.format("{} has no published rate for {}", "gpu", "precision"),
            ),
            text(c.passes & c.cost.is_null(), f"no {price} is known; give one with --catalog"),
        ),
    }
