"""Titles, footnotes, notes and comments. What they say of the rows is pointed out, and never applied."""

import re
from collections.abc import Collection, Iterator
from itertools import islice, pairwise

import polars as pl

from gauge_batch.schema.column import squash, words
from gauge_batch.schema.expressions import c
from gauge_batch.schema.offers import OFFER_COLUMNS
from gauge_batch.schema.problems import Problem
from gauge_batch.schema.settings import SETTING_COLUMNS
from gauge_batch.sheets.bearing import TO_OFFERS
from gauge_batch.sheets.cells import choice_spellings
from gauge_batch.sheets.grid import IS_LONE, ROW, Marks, shown
from gauge_batch.sheets.header_rows import Cells, spread
from gauge_batch.sheets.headers import PERCENTILE, PERCENTILE_OF, Headers
from gauge_batch.sheets.layout import Block
from gauge_batch.sheets.money import currency_in
from gauge_batch.sheets.stated import stated_values
from gauge_batch.sheets.table import Table
from gauge_batch.sheets.units import BRACKETS, PRICE_BASES, combined, factor, is_unit_word, parse_unit, units_in

COMMENT = r"^(#($|[^\d])|//)"
MOST_TEXTS = 50  # of the rows around a table, of its comments, and of each column of the user's own
MOST_ROWS = 1000
_TRAINS = re.compile(r"(?i).{0,100}\b(fine\W?tun|(pre\W?)?train|q?lora\b)")
_NAMES_TRAINING = re.compile(r"(?i)\b(fine\W?tun(e|ing)|(pre\W?)?training)\b")  # and not what is pretrained
_TELL_THE_MODE = set(words("mode task optimizer method objective global_batch_size train_tokens"))
# Columns whose values can be told in prose, each with the others that would settle the matter.
_NAMEABLE = {
    "precision": ("quantization", "kv_precision"), "method": ("task", "lora_rank", "lora_adapters"), "framework": (),
    "term": (),
}  # fmt: skip
_EVERYDAY = {"bfloat16", "bf16", "full", "transformers", "textbook", "ondemand", "q4"}  # or else what a blank means
_A_QUOTE = re.compile(r"(?i)quote [a-z]")  # Quote B is not in billions
_AN_ID = re.compile(r"\S*[\d/]\S*")  # such as a model's, on a row of its own


def doubt_prose(table: Table, block: Block, marks: Marks, headers: Headers) -> None:
    titles = block.titles.filter(~c(ROW).is_in(_doubt_stated(table, block.titles, headers)))
    around = [*_texts(titles), *_texts(pl.concat([block.asides, _footnotes(block.body)]))]
    # Sideways, a title or a section's heading is a name with no values.
    headings = [name for name in table.own if table.places.turned and not table.frame[name].count()]
    all_serve = "requests_per_s" in table.positions and not table.frame["requests_per_s"].has_nulls()
    if "mode" in table.columns and not all_serve and not table.positions.keys() & _TELL_THE_MODE:
        _doubt_training(table, around, block.header_row, headings)
    doubted = [row for row, text in around if _doubt(table, row, "", text, table.units)]
    for above in titles.filter(c(ROW) == block.header_row - 1, ~c(ROW).is_in(doubted)).to_dicts():
        _doubt_groups(table, above.pop(ROW), spread(above, block.header))
    for name in table.own:
        if name in headings:
            _doubt(table, block.header_row, name, table.headers[name][:200], table.units)
        elif ":" in table.headers[name]:  # a note beside the header
            _doubt(table, block.header_row, "", table.headers[name][:200], table.units)
        for row, text in _texts(table.frame.select(ROW, name).head(MOST_ROWS)):
            if _doubt(table, row, name, text, table.units):
                break
    _doubt_comments(table, block.header_row, marks)


def _doubt_stated(table: Table, titles: pl.DataFrame, headers: Headers) -> list[int]:
    """Values above the header. Returns their rows."""
    stated = {
        f"its {name} is above the header, so is not read; make it a column": row
        for name, row in stated_values(titles, headers).items()
        if name not in table.positions
    }
    if titles.height and "model" in table.columns:
        offers = Headers(OFFER_COLUMNS)
        for row, *cells in titles.head(MOST_TEXTS).rows():
            if {"gpu", "price"} <= set(map(offers.name, cells)):
                stated[f"heads prices, which are not read here; {TO_OFFERS}"] = row
        for name, row in stated_values(titles, Headers(SETTING_COLUMNS)).items():
            if row not in stated.values():
                stated[f"its {name} is a setting, and is not read here; put it on a tab named Settings"] = row
    for said, row in stated.items():
        table.report("warning", [row], "", said)
    return list(stated.values())


def _doubt_training(table: Table, around: list[tuple[int, str]], header_row: int, headings: list[str]) -> None:
    said = "speaks of training, but no column says so; add a mode or an optimizer"
    if rows := {row: text for row, text in around if _TRAINS.match(text) and not _AN_ID.fullmatch(text)}:
        table.report("warning", rows, "", said, rows[min(rows)])
    elif heading := next((name for name in headings if _TRAINS.match(table.headers[name])), None):
        table.report("warning", [header_row], heading, said)
    elif _NAMES_TRAINING.search(table.sheet):
        table.problems.append(Problem("warning", f"has a name that {said}", table.sheet))


def _doubt_groups(table: Table, row: int, groups: Cells) -> None:
    """A unit in brackets that no column under it takes, or one that ends the group's name and would change them."""
    numeric = {str(n): name for n, name in table.names.items() if name in table.units and table.columns[name].measure}
    for group in dict.fromkeys(filter(None, groups.values())):
        under = [name for position, name in numeric.items() if groups.get(position) == group]
        group, last = group[:200], group[:200].split()[-1]
        lost = [unit for unit in BRACKETS.findall(group) if any(map(is_unit_word, unit.casefold().split()))]
        is_lost = any(not any(parse_unit(table.columns[name], unit) for name in under) for unit in lost)
        if names := under if is_lost else [x for x in _changed(table, last) if x in under and is_unit_word(last)]:
            table.report("warning", [row], "", _not_applied("unit", names), group)


def _not_applied(what: str, names: Collection[str]) -> str:
    return f"names a {what}, which is not applied to {' or '.join(dict.fromkeys(names))}; put it in the column's header"


def _doubt_comments(table: Table, header_row: int, marks: Marks) -> None:
    """A comment speaks of its own column. Its author's name takes a line."""
    names = table.names
    rows = {header_row, *table.frame[ROW]} if marks.comments else set()
    own = (place for place in sorted(marks.comments) if place[0] in rows and place[1] in names)
    for row, position in islice(own, MOST_TEXTS):
        name = names[position]
        for line in marks.comments[row, position].splitlines()[:MOST_TEXTS]:
            if len(line) > 2 and _doubt(table, row, name, line[:200], [name], "has a comment that "):
                break


def _footnotes(rows: pl.DataFrame) -> pl.DataFrame:
    """Of a table's first and last rows, the comments and those with one cell alone; and a first one with no figure."""
    text = pl.selectors.string()
    is_note = IS_LONE | pl.coalesce(text).str.contains(COMMENT)
    is_note |= (pl.int_range(pl.len()) == 0) & ~pl.any_horizontal(text.str.contains(r"\d"))
    return pl.concat([rows.head(MOST_TEXTS), rows.tail(MOST_TEXTS)]).filter(is_note)


def _texts(rows: pl.DataFrame) -> list[tuple[int, str]]:
    """The first few distinct ones with words. A letter or two could be anything."""
    if rows.is_empty():
        return []
    cells = rows.select(ROW, text=pl.concat_list(pl.exclude(ROW))).explode("text", empty_as_null=False)
    worded = cells.filter(c.text.str.contains(r"\pL{3}|[€£₹]|(?i)\bp\d\d"), c.text.is_first_distinct())
    return [(row, shown(text)[:200]) for row, text in worded.head(MOST_TEXTS).rows()]


def _doubt(table: Table, row: int, column: str, text: str, about: Collection[str], lead: str = "") -> bool:
    """`about` are the columns whose figures the text may qualify."""
    limits = [name for name in PERCENTILE_OF if name in about]
    if limits and PERCENTILE.search(text) and not any(name.endswith("_percentile") for name in table.positions):
        what, names = "percentile", limits
    else:
        what, names = "unit", [name for name in dict.fromkeys(_changed(table, text)) if name in about]
    if names:
        said = _not_applied(what, names)
    elif (names := list(_lacked(table, text))) and not _is_warned_of(table, column):
        said = f"names a {names[0]}, which is not applied; add a column for {' and one for '.join(names)}"
    else:
        return False
    table.report("warning", [row], column, lead + said, text * (text != table.headers.get(column)))
    return True


def _is_warned_of(table: Table, column: str) -> bool:
    """By its header, as one of the user's own."""
    warned = (problem.column for problem in table.problems if problem.severity == "warning")
    return column in table.own and table.headers[column][:80] in warned


def _lacked(table: Table, text: str) -> Iterator[str]:
    """The columns that the table lacks, and of which the text names a value."""
    parts = re.findall(r"[\w.-]+", text)
    said = {*map(squash, parts), *(squash(first + second) for first, second in pairwise(parts))} - _EVERYDAY
    for name, rivals in _NAMEABLE.items():
        if name in table.columns and not table.positions.keys() & {name, *rivals}:
            known = choice_spellings(table.columns[name])
            if any(word == squash(known[word]) or not (word.isalpha() or word.isdigit()) for word in said & set(known)):
                yield name


def _changed(table: Table, text: str) -> Iterator[str]:
    """The columns whose figures a unit in the text would change."""
    units = [] if _A_QUOTE.fullmatch(text) else [*units_in(text), text.lstrip("*# ")]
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
    if (code := currency_in(text)) not in (None, "USD") and "currency" not in table.positions:
        typed = header, *table.frame[name].drop_nulls().head(MOST_TEXTS)
        if code not in map(currency_in, typed):
            return True
    if not (unit := parse_unit(price, text)):
        return False
    stated = parse_unit(price, table.units[name])
    usual = {"gpus"} if table.columns[name].measure.startswith("usd/gpu") else {"nodes"}
    base = (stated.dimensions.keys() & PRICE_BASES if stated else None) or usual
    return bool(unit.dimensions.keys() & PRICE_BASES - base) and "price_unit" not in table.positions
