"""Excel workbooks: stored values, with merged cells filled in and hidden rows noted."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

from gauge_batch.schema.problems import InputError, Limits
from gauge_batch.sheets.grid import EXACT, Grid, as_text, check_size, fault, from_rows

_NO_VALUE = "is a formula with no stored value; open the file in a spreadsheet and save it, or paste values"


class _Parser(WorkSheetParser):
    """openpyxl's streaming parser. Its public modes give either merges or bounded memory, never both."""

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        formula = element.find(FORMULA_TAG)
        empty_text = element.get("t") == "str" and element.find(VALUE_TAG) is not None
        if cell["value"] is None and formula is not None and not empty_text:
            cell["value"] = fault(_NO_VALUE, f"={formula.text or ''}")
        elif cell["data_type"] == "e":
            cell["value"] = fault("is an error value in the spreadsheet", cell["value"])
        return cell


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
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                parts = {part.filename: part.file_size for part in archive.infolist()}
            if "mimetype" in parts or "xl/workbook.bin" in parts:
                raise InputError("is an .ods or .xlsb file; save it as .xlsx or CSV")
            if sum(parts.values()) > limits.unpacked_bytes:
                raise InputError(f"unpacks to more than the limit of {limits.unpacked_bytes // 2**20} MiB")
            self._book: Any = openpyxl.load_workbook(io.BytesIO(content), read_only=True, keep_links=False)
            sheets = sorted(self._book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
            self.names: list[str] = [sheet.title for sheet in sheets]

    def find(self, name: str) -> str | None:
        return next((own for own in self.names if own.strip().casefold() == name.strip().casefold()), None)

    def grid(self, name: str) -> Grid:
        book, rows, cells = self._book, dict[int, dict[int, str]](), 0
        with _reading(), book[name]._get_source() as source:
            parser = _Parser(
                source,
                book[name]._shared_strings,
                True,
                book.epoch,
                book._date_formats,
                book._timedelta_formats,
            )
            percent = self._percent_styles()
            hidden = set()
            for number, parsed in parser.parse():
                row = {cell["column"] - 1: text for cell in parsed if (text := _text(cell, percent))}
                style = parser.row_dimensions.pop(str(number), {})
                if row:
                    rows[number], cells = row, max(cells, len(row))
                    check_size(len(rows), cells, self._limits)
                    if style.get("hidden") in ("1", "true"):
                        hidden.add(number)
            self._fill_merges(rows, parser.merged_cells.mergeCell if parser.merged_cells else ())
            return Grid(name, from_rows(rows, self._limits), hidden_rows=frozenset(hidden))

    def _percent_styles(self) -> set[int]:
        def is_percent(code: int) -> bool:
            custom = self._book._number_formats[code - 164] if code >= 164 else ""
            return code in (9, 10) or "%" in re.sub(r'"[^"]*"|\\.', "", custom)

        return {n for n, style in enumerate(self._book._cell_styles) if is_percent(style.numFmtId)}

    def _fill_merges(self, rows: dict[int, dict[int, str]], merges: Any) -> None:
        """A value merged downwards belongs to each row; one merged sideways only to its first column."""
        numbers, filled = sorted(rows), 0
        for merge in merges:
            position = merge.min_col - 1
            if text := rows.get(merge.min_row, {}).get(position):
                below = numbers[bisect_left(numbers, merge.min_row) : bisect_right(numbers, merge.max_row)]
                filled += len(below)
                if filled > self._limits.cells:
                    raise InputError(f"merges more than the limit of {self._limits.cells:,} cells")
                for number in below:
                    rows[number][position] = text


def _text(cell: dict[str, Any], percent_styles: set[int]) -> str | None:
    value = cell["value"]
    if type(value) in (int, float) and cell["style_id"] in percent_styles:
        return f"{EXACT}{value * 100:.12g}%"
    return as_text(unescape(value) if isinstance(value, str) and "_x" in value else value)
