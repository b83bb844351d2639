"""Excel workbooks: stored values, with merged cells filled in, and what is hidden, struck through or commented on."""

import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any
from xml.etree.ElementTree import ParseError, iterparse

from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import COMMENTS_NS, SHEET_MAIN_NS

from gauge_batch.schema.problems import InputError, Limits
from gauge_batch.sheets.grid import EXACT, GROUPED, UNIT, Grid, Marks, as_text, check_size, fault, from_rows
from gauge_batch.sheets.number_formats import shown_with
from gauge_batch.sheets.units import RAISED

Rows = dict[int, dict[int, str]]  # text by row number and position

_NO_VALUE = "is a formula with no stored value; open the file in a spreadsheet and save it, or paste values"
_ROW, _FORMULA, _VALUE, _MERGE, _COLUMN = (f"{{{SHEET_MAIN_NS}}}{x}" for x in ("row", "f", "v", "mergeCell", "col"))
_COMMENT = f"{{{SHEET_MAIN_NS}}}comment"
_RAISE = str.maketrans("0123456789", RAISED)
_EMPTY_ROWS = re.compile(rb'(?:<row r="[^>]*+(?:(?<=/)>|>(?:<c [^>]*+(?:(?<=/)>|></c>))*+</row>))++')
_UNDERSCORE = "\ufdd5"  # for an escaped one, which openpyxl would let pass as the start of an escape


@dataclass
class _Extras:
    """What openpyxl's streaming mode leaves out. Its other mode would make an object of every merged cell."""

    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    merges: list[str] = field(default_factory=list)
    uncomputed: dict[tuple[int, int], str] = field(default_factory=dict)  # formulas by row and column


def _extras(part: IO[bytes], blanks: tuple[str | None, ...], most_rows: int | None) -> _Extras:
    """A formula whose stored value is one of `blanks` was never computed."""
    extras, number = _Extras(), 0
    for _, element in iterparse(part):
        if element.tag == _MERGE:
            extras.merges.append(element.attrib["ref"])
        elif element.tag == _COLUMN and element.get("hidden") in ("1", "true"):
            extras.hidden_columns.update(range(int(element.attrib["min"]) - 1, min(int(element.attrib["max"]), 2**14)))
        elif element.tag == _ROW:
            number = int(element.get("r", number + 1))
            if most_rows and number > most_rows:
                break
            if element.get("hidden") in ("1", "true"):
                extras.hidden_rows.add(number)
            for column, cell in enumerate(element, 1):
                formula, value = cell.find(_FORMULA), cell.find(_VALUE)
                if formula is not None and (value is None or (value.text in blanks and cell.get("t") != "str")):
                    place = coordinate_to_tuple(cell.attrib["r"]) if "r" in cell.attrib else (number, column)
                    extras.uncomputed[place] = formula.text or ""
            element.clear()
    return extras


@contextmanager
def _reading() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:  # a damaged archive or XML part can raise nearly anything
        raise InputError(f"is not a readable workbook ({type(error).__name__}); save it again as .xlsx") from None


def _tidied(archive: zipfile.ZipFile) -> io.BytesIO:
    """Without rows that hold only formats, of which a sheet may have a million."""
    with zipfile.ZipFile(tidy := io.BytesIO(), "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            part = archive.read(name).replace(b"_x005F_", _UNDERSCORE.encode())
            copy.writestr(name, _EMPTY_ROWS.sub(b"", part) if "worksheets/" in name else part)
    return tidy


class Workbook:
    def __init__(self, content: bytes, limits: Limits) -> None:
        self._limits = limits
        self.is_written_plan = False
        with _reading():
            self._archive = zipfile.ZipFile(io.BytesIO(content))
            parts = {part.filename: part.file_size for part in self._archive.infolist()}
            if "mimetype" in parts or "xl/workbook.bin" in parts:
                raise InputError("is an .ods or .xlsb file; save it as .xlsx or CSV")
            if sum(parts.values()) > limits.unpacked_bytes:
                raise InputError(f"unpacks to more than the limit of {limits.unpacked_bytes // 2**20} MiB")
            self._archive = zipfile.ZipFile(tidy := _tidied(self._archive))
            content = tidy.getvalue()
            reader = ExcelReader(io.BytesIO(content), read_only=True, data_only=True, keep_links=False, rich_text=True)
            reader.read()
            self._book: Any = reader.wb
            self._parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            sheets = sorted(self._book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
            self.names: list[str] = [sheet.title for sheet in sheets]
            self.hidden = {sheet.title for sheet in sheets if sheet.sheet_state != "visible"}
            # A library that cannot compute stores 0 for each formula, and asks for this. A spreadsheet drops it.
            self._never_computed = b'fullCalcOnLoad="1"' in self._archive.read(reader.parser.workbook_part_name)

    def find(self, name: str) -> str | None:
        return next((own for own in self.names if own.strip().casefold() == name.strip().casefold()), None)

    def grid(self, name: str, most_rows: int | None = None) -> Grid:
        blanks = (None, "", *["0"] * (self._never_computed and not self.is_written_plan))
        with _reading(), self._archive.open(self._parts[name]) as part:
            (rows, struck), extras = self._values(name, most_rows), _extras(part, blanks, most_rows)
            for (number, column), formula in extras.uncomputed.items():
                rows.setdefault(number, {})[column - 1] = fault(_NO_VALUE, f"={formula}")
            rows = dict(sorted(rows.items()))
            spans = self._fill_merges(rows, extras.merges)
            hidden = frozenset(extras.hidden_rows & rows.keys()), frozenset(extras.hidden_columns)
            return Grid(name, from_rows(rows, self._limits), marks=Marks(*hidden, struck, self._comments(name), spans))

    def _values(self, name: str, most_rows: int | None) -> tuple[Rows, frozenset[tuple[int, int]]]:
        """And the cells that are struck through."""
        sheet, rows, widest, seen, struck = self._book[name], Rows(), 0, 0, list[tuple[int, int]]()
        sheet.reset_dimensions()  # the stated size is often wrong, or the whole sheet
        for number, cells in enumerate(sheet.iter_rows(max_row=most_rows), 1):
            seen += len(cells) or 1
            if seen > self._limits.cells:
                raise InputError(f"has more than the limit of {self._limits.cells:,} cells; split it")
            if row := {n: text for n, cell in enumerate(cells) if cell.value is not None and (text := _text(cell))}:
                rows[number], widest = row, max(widest, len(row))
                check_size(len(rows), widest, self._limits)
                struck += [(number, n) for n in row if _is_struck(cells[n])]
        return rows, frozenset(struck)

    def _comments(self, name: str) -> dict[tuple[int, int], str]:
        found = {}
        with suppress(KeyError, ParseError):  # most sheets have none, and the values stand without them
            links = get_rels_path(self._parts[name])  # type: ignore[no-untyped-call]
            for link in get_dependents(self._archive, links).find(COMMENTS_NS):
                for _, element in iterparse(io.BytesIO(self._archive.read(link.target))):
                    if element.tag == _COMMENT:
                        row, column = coordinate_to_tuple(element.attrib["ref"].partition(":")[0])
                        found[row, column - 1] = "".join(element.itertext())
        return found

    def _fill_merges(self, rows: Rows, merges: list[str]) -> dict[tuple[int, int], int]:
        """A value merged downwards belongs to each row. Returns the spans sideways, which depend on the layout."""
        numbers, filled, spans = list(rows), 0, {}
        for left, top, right, bottom in map(range_boundaries, merges):
            if left and top and bottom and (text := rows.get(top, {}).get(left - 1)):
                below = numbers[bisect_left(numbers, top) : bisect_right(numbers, bottom)]
                filled += len(below)
                if filled > self._limits.cells:
                    raise InputError(f"merges more than the limit of {self._limits.cells:,} cells")
                for number in below:
                    rows[number][left - 1] = text
                    if right and right > left:
                        spans[number, left - 1] = right - 1
        return spans


def _is_struck(cell: Any) -> bool:
    if isinstance(cell.value, CellRichText):
        return any(isinstance(run, TextBlock) and run.font.strike for run in cell.value)
    return bool(cell.has_style and cell.font.strike)


def _run_text(run: str | TextBlock) -> str:
    """A raised figure stays raised, or 20 with a footnote would be 201."""
    is_raised = isinstance(run, TextBlock) and run.font.vertAlign == "superscript"
    return str(run).translate(_RAISE) if is_raised else str(run)


def _text(cell: Any) -> str | None:
    value: Any = "".join(map(_run_text, cell.value)) if isinstance(cell.value, CellRichText) else cell.value
    if cell.data_type == "e":
        return fault("is an error value in the spreadsheet", value)
    if type(value) in (int, float) and cell.has_style:
        shown = shown_with(cell.number_format, value)
        if shown.is_percent:
            has_words = any(map(str.isalpha, shown.unit))
            return f"{EXACT}{value * 100:.12g}" + (f"{UNIT}% {shown.unit}" if has_words else "%")
        if shown.unit:
            return f"{EXACT}{value / shown.divisor:.15g}{UNIT}{shown.unit}"
        if shown.is_grouped and 1000 <= value < 1e15 and not value % 1:
            return f"{EXACT}{value:.0f}{GROUPED}"
    if isinstance(value, str):
        value = (unescape(value) if "_x" in value else value).replace(_UNDERSCORE, "_")
    return as_text(value)
