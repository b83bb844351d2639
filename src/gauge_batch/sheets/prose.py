"""Titles, footnotes and notes. What they say of the figures is pointed out, and never applied."""

import re
from collections.abc import Iterator

import polars as pl

from gauge_batch.schema.column import words
from gauge_batch.schema.expressions import c
from gauge_batch.schema.offers import OFFER_COLUMNS
from gauge_batch.sheets.grid import ROW, shown
from gauge_batch.sheets.headers import PERCENTILE, PERCENTILE_OF
from gauge_batch.sheets.money import currency_in
from gauge_batch.sheets.table import Table
from gauge_batch.sheets.units import PRICE_BASES, combined, factor, parse_unit, units_in

MOST_TEXTS = 50  # of the rows around a table, and of each column of the user's own
MOST_ROWS = 1000
_TRAINS = re.compile(r"(?i).{0,100}\b(fine\W?tun|(pre\W?)?train|q?lora\b)")
_TELL_THE_MODE = set(words("mode task optimizer method objective global_batch_size train_tokens requests_per_s"))


def doubt_prose(table: Table, titles: pl.DataFrame, others: pl.DataFrame, header_row: int) -> None:
    """`titles` are the rows above the table, and `others` the rest of those that hold no data."""
    above = _texts(titles)
    for row, text in above:
        if _TRAINS.match(text) and "mode" in table.columns and not table.positions.keys() & _TELL_THE_MODE:
            said = "speaks of training, but no column says so; add a mode or an optimizer"
            table.report("warning", [row], "", said, text)
    for row, text in (*above, *_texts(others)):
        _doubt(table, row, "", text)
    for name in table.own:
        if ":" in table.headers[name]:  # a note beside the header
            _doubt(table, header_row, "", table.headers[name][:200])
        for row, text in _texts(table.frame.select(ROW, name).head(MOST_ROWS)):
            if _doubt(table, row, name, text):
                break


def _texts(rows: pl.DataFrame) -> list[tuple[int, str]]:
    """The first few distinct ones with words. A letter or two could be anything."""
    if rows.is_empty():
        return []
    cells = rows.select(ROW, text=pl.concat_list(pl.exclude(ROW))).explode("text", empty_as_null=False)
    worded = cells.filter(c.text.str.contains(r"\pL{3}|[€£₹]|(?i)\bp\d\d"), c.text.is_first_distinct())
    return [(row, shown(text)[:200]) for row, text in worded.head(MOST_TEXTS).rows()]


def _doubt(table: Table, row: int, column: str, text: str) -> bool:
    limits = [name for name in PERCENTILE_OF if name in table.positions]
    if limits and PERCENTILE.search(text) and not any(name.endswith("_percentile") for name in table.positions):
        what, names = "percentile", limits
    else:
        what, names = "unit", list(dict.fromkeys(_changed(table, text)))
    if names:
        said = f"names a {what}, which is not applied to {' or '.join(names)}; put it in the column's header"
        table.report("warning", [row], column, said, text)
    return bool(names)


def _changed(table: Table, text: str) -> Iterator[str]:
    """The columns whose figures a unit in the text would change."""
    units = [*units_in(text), text.lstrip("*# ")]
    applied = [unit for unit in units if any(unit and unit in own for own in table.units.values())]
    for unit in (unit for unit in units if not any(unit in whole for whole in applied)):
        for name, own in table.units.items():
            column = table.columns[name]
            before, after = combined(column, own), combined(column, unit, own)
            is_scaled = column.measure and before and after and factor(column, before) != factor(column, after)
            if is_scaled or (column.any_currency and _changes_price(table, name, unit)):
                yield name


def _changes_price(table: Table, name: str, text: str) -> bool:
    """By its currency, or by what it is for."""
    price, header = OFFER_COLUMNS["price"], table.headers[name]
    if not (unit := parse_unit(price, text)):
        return False
    has_currency = "currency" in table.positions or currency_in(header) == currency_in(text)
    stated = parse_unit(price, table.units[name])
    usual = {"gpus"} if table.columns[name].measure.startswith("usd/gpu") else {"nodes"}
    base = (stated.dimensions.keys() & PRICE_BASES if stated else None) or usual
    is_other_base = bool(unit.dimensions.keys() & PRICE_BASES - base) and "price_unit" not in table.positions
    return is_other_base or (currency_in(text) not in (None, "USD") and not has_currency)
