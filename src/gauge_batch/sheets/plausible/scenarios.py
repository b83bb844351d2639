"""Figures of an unlikely size, and rows that may count one load twice."""

import re

import polars as pl

from gauge_batch.schema.expressions import c
from gauge_batch.sheets.grid import ROW
from gauge_batch.sheets.periods import IN_A_LONG_PERIOD, SPREAD_EVENLY
from gauge_batch.sheets.table import Table

MOST_BARE_SHARE = 2  # from here, a share with no % is more likely a percentage
SHORT_SEQUENCE_TOKENS = (64, 256)  # a column that starts under the first and ends by the second may be in K
_IN_SECONDS = "is taken as milliseconds, but looks like seconds; if so, put (s) in the header"
_UNLIKELY = {
    "deadline_days": (c.deadline_days >= 2000, "is taken as a number of days, but looks like a year or a date"),
    "global_batch_size": (
        c.global_batch_size >= 2**18,
        "is taken as sequences, but looks like tokens; divide it by the sequence length",
    ),
    "max_ttft_ms": (c.max_ttft_ms <= 10, _IN_SECONDS),
    "max_tpot_ms": (c.max_tpot_ms < 1, _IN_SECONDS),
    "train_tokens": (c.train_tokens < 20_000, "is taken as so few tokens; for millions or billions, add M or B"),
}
_OF_CASES = re.compile(r"(?i)\b(?:(?P<counted>year|fy|quarter|period|phase)|(?<!use[ -])case|scenario|forecast)\b")
_A_CASE = (
    r"\b((fy ?)?20[23]\d|fy ?\d\d|(y|year |phase )\d|today|next year|pessimistic|optimistic|conservative|aggressive)\b"
    r"|^(low|base|high|best|worst)( case)?$"
)


def doubt_scenarios(table: Table, scenarios: pl.DataFrame) -> None:
    if "sequence_length" in table.positions:
        _doubt_lengths(table, scenarios)
    if "requests_per_s" in table.positions and not table.positions.keys() & {"start_month", "group", "time_share"}:
        _doubt_cases(table)
    _doubt_growth(table, scenarios)
    if "requests_per_s" in table.positions:
        totals = table.frame.filter(c.requests_per_s.str.contains(IN_A_LONG_PERIOD))
        table.report("warning", totals[ROW], "requests_per_s", SPREAD_EVENLY)
    for name, (is_unlikely, said) in _UNLIKELY.items():
        table.report("warning", _bare(table, scenarios, name, is_unlikely, unit=r"\pL{2}")[ROW], name, said)


def _bare(table: Table, scenarios: pl.DataFrame, name: str, is_unlikely: pl.Expr, unit: str) -> pl.DataFrame:
    """The scenarios with such a figure, where neither its header nor its cell has a `unit`."""
    if name not in table.positions or table.units[name] or (found := scenarios.filter(is_unlikely)).is_empty():
        return scenarios.clear()
    return found.join(table.frame.filter(~c(name).str.contains(unit)), on=ROW, how="semi")


def _doubt_cases(table: Table) -> None:
    """Rows for years, or for a low and a high forecast, would all be bought at once."""
    loaded = table.frame.drop_nulls("requests_per_s")
    headed = {name: found for name in table.own if (found := _OF_CASES.search(table.headers[name]))}
    for name in (name for name in table.positions if name == "id" or name in headed):
        pattern = _A_CASE + r"|^\W?\d$" * bool(name in headed and headed[name]["counted"])
        cases = loaded.select(ROW, case=c(name).str.to_lowercase().str.extract(pattern, 0)).drop_nulls()
        if cases["case"].n_unique() > 1:
            said = (
                "seems to tell years or cases apart, but each row is a job, and all run at once. To size for the "
                "largest, list the loads in one cell; for a load that changes, give start_month and end_month"
            )
            return table.report("warning", cases[ROW], name, said)
    return None


def _doubt_lengths(table: Table, scenarios: pl.DataFrame) -> None:
    """Contexts of 8, 32 and 128 would fit anywhere."""
    under, most = SHORT_SEQUENCE_TOKENS
    short = scenarios.select(ROW, "sequence_length").filter(c.sequence_length < under, c.sequence_length.max() <= most)
    if short.height:
        tokens = short["sequence_length"][0]
        said = f"is taken as {tokens} tokens; for thousands, write {tokens}K"
        table.report("warning", short[ROW].to_list(), "sequence_length", said, str(tokens))


def _doubt_growth(table: Table, scenarios: pl.DataFrame) -> None:
    if (high := _bare(table, scenarios, "growth_per_year", c.growth_per_year >= MOST_BARE_SHARE, unit="%")).height:
        table.report("warning", high[ROW], "growth_per_year", as_a_share(high["growth_per_year"][0]))


def as_a_share(value: float) -> str:
    return f"is taken as {value:.0%}; for a percentage, write {value:g}%"
