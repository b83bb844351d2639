"""Which of a table's columns are ours, judged by their headers and, where those leave doubt, by their values."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from gauge_batch.schema.column import NUMERIC_KINDS, squash
from gauge_batch.schema.problems import CellError, InputError, Problem, Severity, shorten
from gauge_batch.schema.source import OWN, Places, letter
from gauge_batch.sheets.bearing import PRICE_HEADER, TO_OFFERS, bears_on_answer
from gauge_batch.sheets.cells import choice_spellings, parse_cell
from gauge_batch.sheets.grid import Grid, shown
from gauge_batch.sheets.headers import PAIR, PAIRED_HEADER, Headers, Meaning, is_slip_of_name
from gauge_batch.sheets.homonyms import CEILING, EVERYDAY, MEASURED, is_half, other_sense
from gauge_batch.sheets.layout import Block
from gauge_batch.sheets.numbers import Style
from gauge_batch.sheets.units import BRACKETS, bare_key, takes

VALUES_TRIED = 200
GPUS_TRIED = 6  # each miss looks for a likeness
# Columns that can be told by their values, each with the others that would settle the matter.
_TELLING = {
    "task": ("mode",), "method": ("task",), "precision": ("quantization",), "term": (), "framework": (),
    "objective": (), "gpu": (),
}  # fmt: skip
_HELD = {"flag": "yes or no", "gpu": "GPUs", "share": "a share, such as 0.4 or 40%", "count": "whole numbers"}
_LENGTHS = ("prompt_length", "output_length", "input_output_length", "sequence_length")
Finders = Mapping[str, Callable[[str], str]]


@dataclass(frozen=True)
class Claim:
    position: int
    header: str
    name: str  # ours, or `OWN` and the header
    unit: str = ""
    percentile: str = ""  # that the header gives to a limit
    second: str = ""  # the column that takes the second half of each cell


def _are_rivals(first: str, second: str) -> bool:
    """As `QPS (current)` and `QPS (forecast)` are: alike but for a remark, and the second may be what counts."""
    is_alike = bare_key(first) == bare_key(second)
    return is_alike and bool(BRACKETS.search(first) and BRACKETS.search(second)) and not MEASURED.search(second)


class Naming:
    """A column of the user's own never stops the file, and one that may bear on the answer is never lost in silence."""

    def __init__(self, block: Block, headers: Headers, keys: Collection[str], grid: Grid, finders: Finders) -> None:
        self._block, self._headers, self._keys, self._finders = block, headers, keys, finders
        self._sheet, self._places, self._was_own = grid.name, Places(turned=grid.turned), grid.own_headers
        self.claims: dict[str, Claim] = {}
        self.problems: list[Problem] = []
        self.borrowed: list[Claim] = []

    def name_all(self, texts: Mapping[int, str]) -> None:
        """A column's own name comes before its other spellings, and those before other tools' names."""

        def turn(position: int) -> tuple[int, ...]:
            meant = self._headers.meaning(texts[position])
            exact = meant and bare_key(texts[position]) == squash(meant.name)
            is_pair = bool(PAIRED_HEADER.fullmatch(texts[position]))
            form = not (meant and meant.is_sure), not exact, bool(meant and meant.unit)
            is_list = bool(re.search(r"(?i)\blist\b", texts[position]))  # a list price gives way to any other
            return is_pair, is_list, *form, self._heads_section(position), bool(meant and meant.doubt), position

        for position in sorted(texts, key=turn):
            self._name(Claim(position, texts[position], ""))
        self.claims = dict(sorted(self.claims.items(), key=lambda item: item[1].position))

    def _name(self, claim: Claim) -> None:
        if "prompt_length" in self._headers.columns and PAIRED_HEADER.fullmatch(claim.header):
            cells = self._block.body[str(claim.position)]
            if cells.str.contains(r"[/x×:,]").any():
                return self._pair(claim, cells)
        limit = self._headers.at_percentile(claim.header)
        meant, percentile = limit or (self._headers.meaning(claim.header), "")
        if meant and meant.name in self.claims and (other := self._headers.borrowed.get(squash(claim.header))):
            meant = Meaning(other, is_sure=False)
        if meant is None or self._is_of_words(str(claim.position)):
            return self._unknown(claim)
        column, unit = self._headers.columns[meant.name], self._headers.unit(meant)
        is_sure = meant.is_sure and not column.later
        claim = replace(claim, name=meant.name, unit=unit or "", percentile=percentile)
        if meant.name == "gpu" and self._heads_price_list(claim.position):
            meant = meant._replace(doubt=f"pins each row's GPU; if it starts a list of prices, {TO_OFFERS}")
        if holder := self.claims.get(meant.name):
            is_rival_case = column.case and holder in self.borrowed and _are_rivals(holder.header, claim.header)
            is_double = (is_sure or is_rival_case) and unit is not None and column.kind != "label"
            if is_double and not self._heads_section(claim.position) and self._fits(claim) is not False:
                other = f"{self._cell(holder)} ({holder.header!r})"
                tables = ", or make one table of the two" * (meant.name in self._keys)
                raise self._fatal(claim, f"and {other} both mean {meant.name}; remove or rename one{tables}")
            return self._own(claim, f"since {holder.header!r} is {meant.name}", column.kind != "label")
        if meant.name == "prompt_length" and not meant.is_sure and (whole := self.claims.get("sequence_length")):
            return self._own(claim, f"since {whole.header!r} gives the whole length; remove that to use this", True)
        has_figures = self._values(claim).str.contains(r"\d").any
        if unit is None and column.kind not in NUMERIC_KINDS:
            return self._own(claim, f"since {meant.name} is that of the weights", True)
        if unit is None:
            is_a_price = meant.name in _LENGTHS and re.search(r"(?i)[$€£]|usd", meant.unit)  # of a million tokens
            if not (column.later or is_half(claim.header) or is_a_price) and has_figures():
                said = f"is not in a unit or sense that {meant.name} takes: {takes(column)}"
                if meant.name == "price" and re.search(r"(?i)reserv|commit|\d\W?(y|mo)", meant.unit):
                    raise self._fatal(claim, f"{said}. A commitment goes in a column named term")
                raise self._fatal(claim, f"{said}. If its brackets hold only a remark, remove them")
            return self._own(claim, f"since {meant.name} does not take {meant.unit!r}; {takes(column)}")
        is_prose = bare_key(claim.header) in EVERYDAY and (
            not has_figures() or self._values(claim).str.contains(r"\pL{3} .*\pL{3} .*\pL{3}").all()
        )
        if (not is_sure or is_prose) and meant.name not in self._keys and self._fits(claim) is False:
            held = ", ".join(column.choices) or _HELD.get(column.kind, "numbers")
            why = f"since it holds nothing that {meant.name} takes ({shorten(held, 100)})"
            return self._own(claim, why, column.kind in NUMERIC_KINDS and has_figures())
        if why := self._other_sense(claim, is_sure):
            return self._own(claim, why, True)
        self.claims[meant.name] = claim
        if meant.doubt:
            self.problems.append(Problem("warning", meant.doubt, self._sheet, self._cell(claim), claim.header[:80]))
        self.borrowed += [claim] * (not meant.is_sure and not percentile)
        return None

    def _other_sense(self, claim: Claim, is_sure: bool) -> str:
        """Why a column is the user's though some of its values fit. Stored sheets had these names before we did."""
        was_own = claim.header in self._was_own
        if is_sure and not was_own and not (claim.name == "sequence_length" and CEILING.search(claim.header)):
            return ""
        body, cells = self._block.body, self._block.body[str(claim.position)]
        bad = [text for text, fits in self._fitting(claim) if not fits]
        if was_own and (bad or claim.header != claim.name):
            return f"as when this plan was written; to use it, name it {claim.name} and give it only values of that"
        is_loose = claim.name == "task" or squash(claim.header) in self._headers.borrowed
        most_bad = 0 if "memory_gib" in self._headers.columns else cells.count() / 2  # a catalogue stops at any
        if is_loose and claim.name not in self._keys and bad and cells.is_in(bad).sum() > most_bad:
            return f"since {claim.name} does not take enough of its values"
        there = pl.all().is_not_null().filter(cells.is_not_null())
        # A length may be left out only if every row has another.
        filled = body.select(there.all() if claim.name == "sequence_length" else there.any()).row(0, named=True)
        others = (n for n in self._block.header if filled[n] and n != cells.name and not self._is_of_words(n))
        beside = [self._headers.name(self._block.header[n]) for n in others]
        return other_sense(claim.name, claim.header, self._values(claim), beside)

    def _is_of_words(self, position: str) -> bool:
        """As `Input` is, over `Text` or `PDF`."""
        cells = self._block.body[position]
        return is_half(self._block.header[position] or "") and not cells.str.contains(r"^\PL*\d").any()

    def _heads_section(self, position: int) -> bool:
        """Sideways, a name with no values does."""
        return self._places.turned and not self._block.body[str(position)].count()

    def _heads_price_list(self, position: int) -> bool:
        """Beyond an empty column, with prices beside it and nothing else of ours."""
        texts = {int(n): text for n, text in self._block.header.items() if text}
        after = [text for n, text in texts.items() if n > position]
        is_apart = position - 1 not in texts and position > min(texts) and not self._places.turned
        return is_apart and any(map(PRICE_HEADER.fullmatch, after)) and not self._headers.score(after)

    def _pair(self, claim: Claim, cells: pl.Series) -> None:
        """Benchmark tables give a request as 1024/128."""
        for name in _LENGTHS:
            if holder := self.claims.get(name):
                return self._own(claim, f"since {holder.header!r} is {name}", True)
        if len(odd := cells.filter(~cells.str.contains(PAIR))):
            return self._own(claim, f"since {shorten(shown(odd[0]), 40)!r} is not one pair, such as 1024/128", True)
        self.claims["prompt_length"] = replace(claim, name="prompt_length", second="output_length")
        self.borrowed.append(self.claims["prompt_length"])
        return None

    def _unknown(self, claim: Claim) -> None:
        near = self._headers.misspelt(claim.header)
        if not near or near in self.claims:
            like = self._filled_like(claim)
            why = f"though it holds values of {like}; if it is that, name it so" if like else ""
            return self._own(claim, why, bool(like))
        column, fits = self._headers.columns[near], self._fits(replace(claim, name=near))
        lacks_key = near in self._keys and not self.claims.keys() & set(self._keys)
        if lacks_key or (fits and not column.later and column.kind != "label" and is_slip_of_name(claim.header, near)):
            hint = f" ({takes(column)})" * bool(column.measure)
            advice = "Correct it, or give a column of your own a name less like it"
            raise self._fatal(claim, f"is not known. Did you mean {near}{hint}? {advice}")
        return self._own(claim, f"unless you meant {near}" if fits else "", bool(fits))

    def _filled_like(self, claim: Claim) -> str:
        """The column of ours that the sheet lacks, and whose words make up at least half of this one's."""
        values = self._values(claim)
        for name, rivals in _TELLING.items():
            if name in self._headers.columns and not self.claims.keys() & {name, *rivals}:
                tried = values.head(GPUS_TRIED if name == "gpu" else VALUES_TRIED)
                if 2 * self._count_known(name, tried) >= max(len(tried), 1):
                    return name
        return ""

    def _count_known(self, name: str, values: pl.Series) -> int:
        """How many are words of that column. A bare number could be anything."""
        known, find, count = choice_spellings(self._headers.columns[name]), self._finders.get(name), 0
        for text in values:
            if re.search(r"[^\W\d_]", text):
                with suppress(CellError):
                    count += squash(text) in known or bool(find and find(text[:60]))
        return count

    def _own(self, claim: Claim, why: str = "", matters: bool = False) -> None:
        name = OWN + claim.header[:255]
        if name.casefold() in map(str.casefold, self.claims):
            name = f"{name} ({letter(claim.position)})"
        self.claims[name] = Claim(claim.position, claim.header, name)
        values = self._values(claim)
        matters = matters or bears_on_answer(claim.header, values, beside_prices="gpu" in self._keys)
        severity: Severity = "warning" if matters and len(values) else "note"
        if why or severity == "warning":
            said = f"is a column of your own and is not used, {why or 'though it sounds as if it bears on the answer'}"
            self.problems.append(Problem(severity, said, self._sheet, self._cell(claim), claim.header[:80]))

    def _values(self, claim: Claim) -> pl.Series:
        return self._block.body[str(claim.position)].drop_nulls().head(50 * VALUES_TRIED).unique(maintain_order=True)

    def _fits(self, claim: Claim) -> bool | None:
        """Whether one of its values can be read with that meaning. None where all are blank."""
        found = None
        for _, found in self._fitting(claim):
            if found:
                break
        return found

    def _fitting(self, claim: Claim) -> Iterator[tuple[str, bool]]:
        """Each of its values that is not blank, and whether it can."""
        column, find = self._headers.columns[claim.name], self._finders.get(claim.name, str)
        for text in self._values(claim).head(VALUES_TRIED):
            for decimal in ".,":
                with suppress(CellError):
                    yield from [(text, True)] * bool(parse_cell(text, column, Style(decimal, claim.unit), find))
                    break
            else:
                yield text, False

    def _cell(self, claim: Claim) -> str:
        return self._places.at(claim.position, self._block.header_row)

    def _fatal(self, claim: Claim, message: str) -> InputError:
        where = f"{self._sheet}{'!' * bool(self._sheet)}{self._cell(claim)}"
        return InputError(f"{where}: column {claim.header[:80]!r} {message}")
