"""The user's offers. A row that cannot be read is refused, and the others go on."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from gauge_batch.catalog.gpus import gpu_spellings
from gauge_batch.schema.offers import OFFER_COLUMNS, OFFERS
from gauge_batch.schema.problems import CellError, InputError, Problem
from gauge_batch.schema.settings import Settings
from gauge_batch.sheets import skypilot
from gauge_batch.sheets.asides import without_asides
from gauge_batch.sheets.cells import COUNT_MARK, gpu_with_count, parse_cell
from gauge_batch.sheets.gpu_parts import doubt_parts
from gauge_batch.sheets.grid import FAULT, ROW, Grid, shown
from gauge_batch.sheets.headers import Headers
from gauge_batch.sheets.layout import HEADER_SEARCH_ROWS
from gauge_batch.sheets.money import ANY_DOLLAR, currency_code, currency_in, is_dollar, rate_of, sign_in
from gauge_batch.sheets.numbers import Style
from gauge_batch.sheets.plausible.prices import doubt_offers
from gauge_batch.sheets.reading import read_table
from gauge_batch.sheets.table import Table
from gauge_batch.sheets.turning import has_table
from gauge_batch.sheets.units import BRACKETS, PRICE_BASES, Unit, combined, factor, parse_unit, takes

MOST_OFFERS = 5000
_KEYS = ("gpu", "price")
_WRITTEN = [name for name in OFFER_COLUMNS if name not in ("spot_price", "price_unit")]
_A_FIGURE = rf"(^|[^\pL\d]|\pL{{3}})\d|^{FAULT}"  # as in USD2, but not Q3
_COMMITS = re.compile(r"reserv(ed|ation)|commit(ment|ted)?|contract|term")
_LENGTH = re.compile(r"(\d+|one|three)[ _-]?(?:(m)(?:o|th|onth)?|(y)(?:r|ear)?)s?")
Record = dict[str, Any]


class OwnOffers(NamedTuple):
    offers: pl.DataFrame  # `OFFERS`
    rows: pl.DataFrame  # as a written plan holds them
    problems: list[Problem]


def holds_offers(grid: Grid) -> bool:
    """A tab of the user's own may have our name and our headers, but no figure for a price."""
    turn = not _is_upright(grid)
    if not all(has_table(grid, OFFER_COLUMNS, (key,), turn) for key in _KEYS):
        return False
    rows = read_table(grid, OFFER_COLUMNS, ("gpu",), turn=turn).frame
    prices = rows.select(pl.selectors.by_name("price", "spot_price", require_all=False))
    return not any(x.count() for x in prices) or any(x.str.contains(_A_FIGURE).any() for x in prices)


def _is_upright(grid: Grid) -> bool:
    """Notes under a table, or a column of units, can name as many of our columns as its header does."""
    headers = Headers(OFFER_COLUMNS)
    return any(
        set(_KEYS) <= set(map(headers.name, row)) for row in grid.cells.drop(ROW).head(HEADER_SEARCH_ROWS).rows()
    )


def read_offers(grid: Grid, provider: str, gpus: pl.DataFrame, settings: Settings) -> OwnOffers | None:
    """`provider` is what the file's place says, for a catalogue that names none. None, if there are no rows."""
    table, spellings = read_table(grid, OFFER_COLUMNS, ("gpu",), turn=not _is_upright(grid)), gpu_spellings(gpus)
    if "price" not in table.positions:
        raise InputError("has no column named price, for one instance; give each term a row of its own")
    if table.frame.is_empty():
        return None
    if is_published := skypilot.is_catalogue(table):
        skypilot.as_offer_rows(table, provider, spellings)
    elif table.own:
        unused = ", ".join(table.headers[name] for name in table.own)
        table.problems.append(Problem("note", f"columns of the offers that are not used: {unused}", grid.name))
    if table.frame.height > MOST_OFFERS:
        raise InputError(f"has more than the limit of {MOST_OFFERS:,} offers")
    rows = [row for cells in table.frame.to_dicts() for row in _Reader(table, cells, spellings, settings).rows()]
    if not is_published:
        doubt_offers(table, rows, gpus, settings.currency)
        doubt_parts(table, spellings)
    offers = [
        row | {"gpus": row["gpus"] or 1, "by_gpu": not row["gpus"], "origin": "yours", "place": place}
        for place, row in enumerate(rows)
        if row[ROW] not in table.refused_rows
    ]
    if not offers:
        causes = [str(problem).removeprefix("error: ") for problem in table.problems if problem.severity == "error"]
        raise InputError("\n".join(["has no offer that can be used", *causes[:20]]))
    names = [*_WRITTEN, *(name for name in table.own if name in table.frame)]
    written = pl.DataFrame([pl.Series(name, [row.get(name) for row in rows], pl.Object) for name in names])
    return OwnOffers(pl.DataFrame(offers, schema=OFFERS), written, table.problems)


class _Reader:
    """One row. Each cell takes its standard form, or stays as it was typed."""

    def __init__(self, table: Table, cells: Record, spellings: dict[str, str], settings: Settings) -> None:
        self._table, self._cells, self._spellings, self._settings = table, cells, spellings, settings
        self._row: Record = dict.fromkeys(_WRITTEN) | {
            k: shown(v) if isinstance(v, str) else v for k, v in cells.items()
        }

    def rows(self) -> list[Record]:
        row = self._row
        for name in ("gpus", "available", "network_gbs"):
            self._take(name, self._plain)
        self._take("term", self._term)
        self._take("gpu", self._gpu)
        has_currency = self._take("currency", self._currency) and self._take("spot_currency", self._currency)
        for name in ("price", "spot_price") if has_currency else ():  # else it keeps the sign that it was typed with
            self._take(name, self._price)
        row["term"] = row["term"] or "on_demand"
        if not row["price"] and not row.get("spot_price"):
            self._table.refuse([row[ROW]], "price", "is blank")
        currency = row.get("spot_currency", row["currency"])
        spot = (
            [row | {"term": "spot", "price": row["spot_price"], "currency": currency}] if row.get("spot_price") else []
        )
        return [self._in_dollars(each) for each in [row] * bool(row["price"] or not spot) + spot]

    def _take(self, name: str, read: Callable[[str, str], object]) -> bool:
        try:
            self._row[name] = read(name, self._cells.get(name) or "")
        except CellError as error:
            column = name if name in self._table.positions else "price"
            self._table.refuse([self._row[ROW]], column, str(error), self._cells.get(column) or "")
            return False
        return True

    def _plain(self, name: str, text: str) -> Any:
        style = Style(self._table.decimal, self._table.units.get(name, ""), lists=False)
        return next(iter(parse_cell(text, OFFER_COLUMNS[name], style)), None)

    def _term(self, name: str, text: str) -> Any:
        """A bare number is in the header's unit, or else in months."""
        typed = BRACKETS.findall(self._table.headers.get(name, ""))
        units = [unit for bracket in typed if (unit := without_asides(bracket, OFFER_COLUMNS[name]))]
        said = " ".join([shown(text), *units * text.isdigit()]).casefold()
        if length := _LENGTH.fullmatch(_COMMITS.sub("", said).strip(" ()-_,")):
            text = "".join(length.groups("")).replace("one", "1").replace("three", "3")
        elif text.isdigit() and units:
            self._row[name] = said  # so it stays refused in the written plan
            raise CellError(f"is in {units[0]}, by its header; a commitment is for 1y or 3y")
        return self._plain(name, text)

    def _gpu(self, name: str, text: str) -> str:
        if not text:
            raise CellError("is blank")
        gpu, _, count = gpu_with_count(shown(text), self._spellings).partition(COUNT_MARK)
        if count and (self._row["gpus"] or int(count)) != int(count):
            raise CellError("disagrees with the gpus column")
        self._row["gpus"] = self._row["gpus"] or (int(count) if count else None)
        return gpu

    def _currency(self, name: str, _: str) -> str:
        """A spot price that names none is in that of the price beside it."""
        price, text = "price" if name == "currency" else "spot_price", self._cells.get("currency")
        stated = currency_code(shown(text)) if text else None
        typed = self._cells.get(price) or "", self._cells.get("price_unit") or ""
        header = self._table.headers.get(price, "")
        for where, sign in (("price, which is in", sign_in(*typed)), ("price's header, which says", sign_in(header))):
            if stated and sign not in (None, stated) and not (sign == ANY_DOLLAR and is_dollar(stated)):
                raise CellError(f"disagrees with the {where} {currency_in(sign or '')}")
        usual: str = self._settings.currency if price == "price" else self._row["currency"]
        sign = stated or sign_in(*typed, header) or usual
        if sign != ANY_DOLLAR:
            return sign
        if price == "spot_price" and is_dollar(usual):
            return usual
        self._row["is_any_dollar"] = True
        return "USD"

    def _price(self, name: str, text: str) -> Any:
        """For one instance. Its unit is the header's, then that of the row, then the cell's own."""
        if (price := self._plain(name, text)) is None:
            return None
        column, beside = OFFER_COLUMNS[name], shown(self._cells.get("price_unit") or "")
        self._row[name] += f" {beside}" * bool(beside)  # if it is refused, it stays so in the written plan
        beside = beside if parse_unit(column, beside) else f"per {beside}"
        if not parse_unit(column, beside):
            raise CellError(f"has a price_unit that is not known; {takes(column)}")
        header, own = self._table.units.get(name, ""), re.sub(r"^\D*?[\d.,' ]+", "", shown(text))
        texts = [header, beside, *[own] * bool(parse_unit(column, own))]
        unit, applied = (combined(column, *each) or Unit(None, {}) for each in (texts, (header, own)))
        if self._row["term"] == "purchase" and "time" in unit.dimensions:
            raise CellError("is for a period, but a purchase is priced outright")
        stated = filter(None, (parse_unit(column, each) for each in texts))
        bases = [base for each in stated for base in each.dimensions if base in PRICE_BASES]
        count = self._row["gpus"] if bases[-1:] == ["gpus"] and isinstance(self._row["gpus"], int | float) else 1
        return round(price * count * factor(column, unit) / factor(column, applied), 9)

    def _in_dollars(self, row: Record) -> Record:
        if row[ROW] in self._table.refused_rows:
            return row
        try:
            price_usd = row["price"] * rate_of(row["currency"], self._settings.usd_per_unit)
        except CellError as error:
            column = "currency" if self._cells.get("currency") else "price"
            self._table.refuse([row[ROW]], column, str(error), self._cells[column] or "")
            return row
        return row | {"price_usd": price_usd}
