"""The few words in which formulas are written."""

import polars as pl

Value = pl.Expr | float

c = pl.col  # for the working columns of a frame; formulas use declared names
most = pl.max_horizontal
least = pl.min_horizontal


def when(condition: pl.Expr, then: Value, otherwise: Value | None = 0.0) -> pl.Expr:
    return pl.when(condition).then(then).otherwise(otherwise)


def round_up(value: pl.Expr, step: Value) -> pl.Expr:
    return (value / step).ceil() * step


def text(condition: pl.Expr, then: str | pl.Expr, otherwise: str | pl.Expr | None = None) -> pl.Expr:
    """A choice between words, which `pl.when` alone would take for column names."""
    first, second = (value if isinstance(value, pl.Expr) else pl.lit(value, pl.String) for value in (then, otherwise))
    return pl.when(condition).then(first).otherwise(second)


def joined(*parts: pl.Expr, separator: str = "; ") -> pl.Expr:
    """The sentences that are there, or null."""
    return pl.concat_str(parts, separator=separator, ignore_nulls=True).replace("", None)


def noted(*parts: pl.Expr) -> pl.Expr:
    """As `joined`, for sentences that few rows have. Polars works out a branch only on the rows that take it."""
    return when(pl.any_horizontal(part.is_not_null() for part in parts), joined(*parts), None)


def plain(value: pl.Expr) -> pl.Expr:
    """As text, and a whole number without its point."""
    return value.cast(pl.String).str.strip_suffix(".0")


def say(sentence: str, *values: pl.Expr) -> pl.Expr:
    return pl.format(sentence, *map(plain, values))


def figure(value: pl.Expr) -> pl.Expr:
    """Three significant digits, or a whole number above that."""
    return plain(when(value.abs() >= 100, value.round(0), value.round_sig_figs(3)))
