"""Excel workbooks: stored values, with merged cells filled in and hidden rows noted."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, Any
from xml.etree.ElementTree import iterparse

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import SHEET_MAIN_NS

from gauge_batch.schema.offers import CURRENCY_WORDS
from gauge_batch.schema.problems import InputError, Limits
from gauge_batch.sheets.grid import EXACT, UNIT, Grid, as_text, check_size, fault, from_rows

Rows = dict[int, dict[int, str]]  # text by row number and position

_NO_VALUE = "is a formula with no stored value; open the file in a spreadsheet and save it, or paste values"
_CURRENCIES = {"¥", *(word for word, code in CURRENCY_WORDS.items() if code != "USD")}
_ROW, _FORMULA, _VALUE, _MERGE = (f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "f", "v", "mergeCell"))


@dataclass
class _Marks:
    """What openpyxl's streaming mode leaves out. Its other mode would make an object of every merged cell."""

    hidden_rows: set[int] = field(default_factory=set)
    merges: list[str] = field(default_factory=list)
    uncomputed: dict[tuple[int, int], str] = field(default_factory=dict)  # formulas by row and column


def _marks(part: IO[bytes]) -> _Marks:
    marks, number = _Marks(), 0
    for _, element in iterparse(part):
        if element.tag == _MERGE:
            marks.merges.append(element.attrib["ref"])
        elif element.tag == _ROW:
            number = int(element.get("r", number + 1))
            if element.get("hidden") in ("1", "true"):
                marks.hidden_rows.add(number)
            for column, cell in enumerate(element, 1):
                formula, value = cell.find(_FORMULA), cell.find(_VALUE)
                if formula is not None and (value is None or not (value.text or cell.get("t") == "str")):
                    place = coordinate_to_tuple(cell.attrib["r"]) if "r" in cell.attrib else (number, column)
                    marks.uncomputed[place] = formula.text or ""
            element.clear()
    return marks


@contextmanager
def _reading() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:  # a damaged archive or XML part can raise nearly anything
        raise InputError(f"is not a readable workbook ({type(error).__name__}); save it again as .xlsx") from None


class Workbook:
    def __init__(self, content: bytes, limits: Limits) -> None:
        self._limits = limits
        with _reading():
            self._archive = zipfile.ZipFile(io.BytesIO(content))
            parts = {part.filename: part.file_size for part in self._archive.infolist()}
            if "mimetype" in parts or "xl/workbook.bin" in parts:
                raise InputError("is an .ods or .xlsb file; save it as .xlsx or CSV")
            if sum(parts.values()) > limits.unpacked_bytes:
                raise InputError(f"unpacks to more than the limit of {limits.unpacked_bytes // 2**20} MiB")
            reader = ExcelReader(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
            reader.read()
            self._book: Any = reader.wb
            self._parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            sheets = sorted(self._book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
            self.names: list[str] = [sheet.title for sheet in sheets]

    def find(self, name: str) -> str | None:
        return next((own for own in self.names if own.strip().casefold() == name.strip().casefold()), None)

    def grid(self, name: str) -> Grid:
        with _reading(), self._archive.open(self._parts[name]) as part:
            rows, marks = self._values(name), _marks(part)
            for (number, column), formula in marks.uncomputed.items():
                rows.setdefault(number, {}).setdefault(column - 1, fault(_NO_VALUE, f"={formula}"))
            rows = dict(sorted(rows.items()))
            self._fill_merges(rows, marks.merges)
            return Grid(name, from_rows(rows, self._limits), hidden_rows=frozenset(marks.hidden_rows & rows.keys()))

    def _values(self, name: str) -> Rows:
        sheet, rows, widest, seen = self._book[name], Rows(), 0, 0
        sheet.reset_dimensions()  # the stated size is often wrong, or the whole sheet
        for number, cells in enumerate(sheet.iter_rows(), 1):
            seen += len(cells) or 1
            if seen > self._limits.cells:
                raise InputError(f"has more than the limit of {self._limits.cells:,} cells; split it")
            if row := {n: text for n, cell in enumerate(cells) if cell.value is not None and (text := _text(cell))}:
                rows[number], widest = row, max(widest, len(row))
                check_size(len(rows), widest, self._limits)
        return rows

    def _fill_merges(self, rows: Rows, merges: list[str]) -> None:
        """A value merged downwards belongs to each row; one merged sideways only to its first column."""
        numbers, filled = list(rows), 0
        for left, top, _, bottom in map(range_boundaries, merges):
            if left and top and bottom and (text := rows.get(top, {}).get(left - 1)):
                below = numbers[bisect_left(numbers, top) : bisect_right(numbers, bottom)]
                filled += len(below)
                if filled > self._limits.cells:
                    raise InputError(f"merges more than the limit of {self._limits.cells:,} cells")
                for number in below:
                    rows[number][left - 1] = text


@lru_cache(maxsize=256)
def _is_percent(number_format: str) -> bool:
    return "%" in re.sub(r'"[^"]*"|\\.', "", number_format)


@lru_cache(maxsize=256)
def _other_currency(number_format: str) -> str | None:
    """Such as the € of `[$€-407]`. Dollars are every column's own unit."""
    shown = re.sub(r"\[\$([^]-]*)[^]]*\]|\[[^]]*\]|_.", lambda found: found[1] or "", number_format.split(";")[0])
    return next((word for word in re.findall(r"[A-Z]{3}|[€£¥₹]", shown) if word.lower() in _CURRENCIES), None)


def _text(cell: Any) -> str | None:
    value = cell.value
    if cell.data_type == "e":
        return fault("is an error value in the spreadsheet", value)
    if type(value) in (int, float) and cell.has_style and _is_percent(cell.number_format):
        return f"{EXACT}{value * 100:.12g}%"
    if type(value) in (int, float) and cell.has_style and (currency := _other_currency(cell.number_format)):
        return f"{EXACT}{value:.15g}{UNIT}{currency}"
    return as_text(unescape(value) if isinstance(value, str) and "_x" in value else value)
