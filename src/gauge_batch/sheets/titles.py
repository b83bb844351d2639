"""What stands above a table. It is prose, so what it says of the rows is pointed out and never applied."""

import re

import polars as pl

from gauge_batch.schema.column import Column, words
from gauge_batch.sheets.grid import shown
from gauge_batch.sheets.money import currency_in
from gauge_batch.sheets.table import Table
from gauge_batch.sheets.units import factor, parse_unit, units_in

MOST_TITLES = 20
_TRAINS = re.compile(r"(?i).{0,100}\b(fine\W?tun|(pre\W?)?train|q?lora\b)")
_TELL_THE_MODE = set(words("mode task optimizer method objective global_batch_size train_tokens requests_per_s"))


def doubt_titles(table: Table, titles: pl.DataFrame) -> None:
    bare = [table.columns[name] for name, unit in table.units.items() if not unit]
    for row, *cells in titles.tail(MOST_TITLES).rows():
        for title in map(shown, filter(None, cells)):
            if _TRAINS.match(title) and "mode" in table.columns and not table.positions.keys() & _TELL_THE_MODE:
                said = "speaks of training, but no column says so; add a mode or an optimizer"
                table.report("warning", [row], "", said, title)
            units = units_in(title)
            if any(f"({unit})" in header for unit in units for header in table.headers.values()):
                continue
            if names := [each.name for each in bare if any(_would_change(each, unit) for unit in units)]:
                said = f"names a unit, which is not applied to {' or '.join(names)}; put it in the column's header"
                table.report("warning", [row], "", said, title)


def _would_change(column: Column, text: str) -> bool:
    if not column.measure or not (unit := parse_unit(column, text)):
        return False
    is_of_price = column.any_currency and (currency_in(text) not in (None, "USD") or "gpus" in unit.dimensions)
    return factor(column, unit) != 1 or is_of_price
