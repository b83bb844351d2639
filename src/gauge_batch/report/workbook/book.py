"""Excel tables from frames. XlsxWriter stores a value beside each formula, so figures show in any viewer."""

import datetime
import io
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, zip_longest
from typing import Any, BinaryIO, NamedTuple

import polars as pl
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from gauge_batch.report.ownership import WRITTEN_ON

NO_PRICE = "no price"
WIDEST = 60
LINE_POINTS, TALLEST_POINTS = 14.5, 409
PRINTED_WIDTH = 215  # characters across a page that can still be read
PRINTED_ROWS = 100
NUMBER_FORMATS = {
    "whole": "#,##0", "one": "#,##0.0", "two": "#,##0.00", "rate": "#,##0.000", "percent": "0%",
    "change": "+0%;-0%;0%", "times": '0.00"×"', "general": "General", "factor": "0.0000", "matrix": "0",
}  # fmt: skip
VERDICT_COLOURS = {"fits": ("#DFF2E3", "#14602A"), "tight": ("#FDEEC5", "#6E4700"), "no": ("#FADCD9", "#951B14")}
VERDICT_COLOURS |= dict.fromkeys(("misses target", "over budget"), VERDICT_COLOURS["no"])
VERDICT_COLOURS |= dict.fromkeys(("unsupported", "no speed", "no price"), ("#E6E8EB", "#404A55"))
NAVY, SOFT = "#1D3C5E", "#55616F"
INPUT_STYLE = {"font_color": "#0000FF", "bg_color": "#FFFBE6"}


class Field(NamedTuple):
    """In `formula`, `{key}` is that field's cell in the same row, and `{rent}` and `{price}` the GPU's inputs."""

    header: str
    key: str
    style: str = "text"
    formula: str = ""
    missing: str | None = None  # what an empty value shows
    is_input: bool = False
    is_hidden: bool = False
    widest: int = WIDEST  # `prose` wraps here
    formulas: str = ""  # in place of `formula`, the frame's column that has each row's own


class Book:
    def __init__(self, file: BinaryIO, title: str) -> None:
        self._file, self._packed = file, io.BytesIO()  # a ZipFile that fails on a full disk complains again at exit
        self.book = xlsxwriter.Workbook(self._packed, {"in_memory": True, "nan_inf_to_errors": True})
        self.book.set_properties(
            {"title": re.sub(r"[\x00-\x1f]", " ", title), "created": datetime.datetime.fromisoformat(WRITTEN_ON)}
        )
        self.price_rows: dict[str, int] = {}
        self.offer_rows: dict[str, int] = {}  # on Inputs, of the published offers
        self._formats: dict[str, Any] = {}

    def close(self) -> None:
        self.book.close()
        self._file.write(self._packed.getbuffer())

    def format(self, **style: object) -> Any:
        key = repr(style)
        if key not in self._formats:
            self._formats[key] = self.book.add_format({"valign": "top", **style})
        return self._formats[key]

    def sheet(self, name: str) -> Any:
        sheet = self.book.get_worksheet_by_name(name)
        if sheet is None:
            sheet = self.book.add_worksheet(name)
            sheet.hide_gridlines(2)
            sheet.set_landscape()
            sheet.set_paper(9)
            sheet.fit_to_pages(1, 0)
            sheet.set_margins(0.4, 0.4, 0.5, 0.6)
            sheet.set_footer("&L&A&RPage &P of &N")
            sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        return sheet

    def text(self, sheet: Any, row: int, column: int, text: str, **style: object) -> None:
        if text[:1] in "=+-@'":  # stays text even when someone edits the cell
            style["quote_prefix"] = True
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take this for its own markup
            sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], self.format(**style))
        else:
            sheet.write_string(row, column, text, self.format(**style))

    def name(self, name: str, cells: str) -> None:
        self.book.define_name(name, f"={cells}")

    def shade(self, sheet: Any, cells: str, rule: Mapping[str, object], fill: str, ink: str) -> None:
        sheet.conditional_format(cells, {**rule, "format": self.book.add_format({"bg_color": fill, "font_color": ink})})

    def listing(
        self, name: str, frame: pl.DataFrame, fields: Sequence[Field], labels: int = 1, printed_rows: int = PRINTED_ROWS
    ) -> dict[str, str]:
        """A sheet that is one table, with its first `labels` columns frozen. As much prints as one page is wide.

        With no `printed_rows` no area is set, since LibreOffice prints one even on a hidden sheet.
        """
        ranges, widths = self.table(name, frame, fields)
        sheet = self.sheet(name)
        for column, (field, width) in enumerate(zip(fields, widths, strict=True)):
            sheet.set_column(column, column, width, None, {"hidden": field.is_hidden})
        sheet.freeze_panes(1, labels)
        sheet.repeat_rows(0)
        shown = (width * (not field.is_hidden) for field, width in zip(fields, widths, strict=True))
        columns, rows = sum(edge <= PRINTED_WIDTH for edge in accumulate(shown)), min(frame.height, printed_rows)
        if rows and (columns < len(fields) or rows < frame.height):
            sheet.print_area(0, 0, rows, columns - 1)
            part = f"{rows:,} of {frame.height:,} rows and {columns} of {len(fields)} columns"
            sheet.set_footer(f"&L&A: {part}; the file has the rest&RPage &P of &N")
        return ranges

    def table(
        self, name: str, frame: pl.DataFrame, fields: Sequence[Field], top: int = 0, title: str = ""
    ) -> tuple[dict[str, str], list[float]]:
        """Each field's range, and the width that it needs. A table with a `title` shares its sheet."""
        sheet, last = self.sheet(name), top + max(frame.height, 1)
        letters = {field.key: xl_col_to_name(n) for n, field in enumerate(fields)}
        header = {"bold": True, "font_color": "#FFFFFF", "bg_color": NAVY, "text_wrap": True}
        columns = [
            {"header": text, "header_format": self.format(**header | _alignment(field, n, is_header=True))}
            for n, (text, field) in enumerate(zip(_distinct(field.header for field in fields), fields, strict=True))
        ]
        options = {"name": re.sub(r"\W", "", title or name) + "Table", "style": "Table Style Light 1"}
        # A filter hides whole rows, and so belongs to a table that has its sheet to itself.
        sheet.add_table(top, 0, last, len(fields) - 1, options | {"columns": columns, "autofilter": not title})
        sheet.set_row(top, 32 if title else 46)  # two lines of text above the filter button
        widths = [self._column(sheet, frame, field, top + 1, column, letters) for column, field in enumerate(fields)]
        _heighten(sheet, frame, fields, top + 1)
        ranges = {key: f"'{name}'!${letter}${top + 2}:${letter}${last + 1}" for key, letter in letters.items()}
        for word, colours in VERDICT_COLOURS.items() if "status" in ranges else ():
            rule = {"type": "cell", "criteria": "==", "value": f'"{word}"'}
            self.shade(sheet, ranges["status"].partition("!")[2], rule, *colours)
        return ranges, widths

    def _column(
        self,
        sheet: Any,
        frame: pl.DataFrame,
        field: Field,
        first: int,
        column: int,
        letters: Mapping[str, str],
    ) -> float:
        values = frame[field.key].to_list()
        style = _alignment(field, column) | (INPUT_STYLE if field.is_input else {})
        if field.style in NUMBER_FORMATS:
            style["num_format"] = NUMBER_FORMATS[field.style]
            largest = max((abs(v) for v in values if isinstance(v, int | float)), default=0)
            longest = max(len(f"{largest:,.0f}") + 3 * (field.style != "whole"), len(field.missing or ""))
        else:
            longest = max((len(str(value)) for value in values if value is not None), default=0)
            style |= {"text_wrap": True} if field.style == "prose" else {}
        usual = self.format(**style)
        if field.formula or field.formulas:
            cells = {key: f"{letter}{{0}}" for key, letter in letters.items()}
            cells |= {"rent": "Inputs!$B${1}", "price": "Inputs!$C${1}"}
            own = frame[field.formulas].to_list() if field.formulas else [field.formula] * len(values)
            patterns = {formula: formula.format_map(cells) for formula in set(own)}
            gpus = frame["gpu"].to_list() if "gpu" in frame else [""] * len(values)
            for row, (value, gpu, formula) in enumerate(zip(values, gpus, own, strict=True), first):
                if value is not None or field.missing:
                    sheet.write_formula(
                        row,
                        column,
                        patterns[formula].format(row + 1, self.price_rows.get(gpu)),
                        usual,
                        field.missing if value is None else value,
                    )
        else:
            for row, value in enumerate(values, first):
                if isinstance(value, bool):
                    sheet.write_string(row, column, "yes" if value else "no", usual)
                elif isinstance(value, int | float):
                    sheet.write_number(row, column, value, usual)
                elif value and value[0] in "=+-@'<":
                    self.text(sheet, row, column, value, **style)
                elif value or field.missing:
                    sheet.write_string(row, column, value or field.missing, usual)
                elif field.is_input:
                    sheet.write_blank(row, column, None, usual)
        if field.style == "matrix":
            return max(longest - 1.0, 4.5)
        header = max(max(map(len, field.header.split()), default=0), len(field.header) // 2 + 1) + 4
        return float(min(max(longest + 3, header), field.widest))


class Stack:
    """Tables one under another on a sheet, each with its title."""

    def __init__(self, book: Book, name: str, row: int = 0) -> None:
        self.book, self.name, self.row, self.sheet = book, name, row, book.sheet(name)
        self._widths: list[float] = []

    def line(self, text: str, **style: object) -> None:
        self.book.text(self.sheet, self.row, 0, text, **style)
        self.row += 1

    def wrapped(self, text: str, first: int, last: int, points: float, **style: object) -> None:
        """Across these columns of the present row, which takes that height, since merged cells do not grow."""
        style |= {"text_wrap": True}
        self.sheet.merge_range(self.row, first, self.row, last, "", self.book.format(**style))
        self.sheet.set_row(self.row, points)
        self.book.text(self.sheet, self.row, first, text, **style)

    def table(self, title: str, frame: pl.DataFrame, fields: Sequence[Field], note: str = "") -> dict[str, str]:
        self.sheet.set_row(self.row, 20)
        self.line(title, bold=True, font_size=13, font_color=NAVY)
        if note:
            self.line(note, font_color=SOFT)
        ranges, widths = self.book.table(self.name, frame, fields, self.row, title)
        self.row += max(frame.height, 1) + 2
        self.widen(widths)
        return ranges

    def widen(self, widths: Sequence[float]) -> None:
        self._widths = [max(pair) for pair in zip_longest(self._widths, widths, fillvalue=0.0)]
        for column, width in enumerate(self._widths):
            self.sheet.set_column(column, column, width)


def _heighten(sheet: Any, frame: pl.DataFrame, fields: Sequence[Field], first: int) -> None:
    """Not every viewer fits a row to its wrapped text, and the lines then print over each other."""
    needs = [
        [len(textwrap.wrap(said or "", field.widest - 3)) for said in frame[field.key]]
        for field in fields
        if field.style == "prose"
    ]
    for row, lines in enumerate(zip(*needs, strict=True), first):
        if max(lines) > 1:
            sheet.set_row(row, min(LINE_POINTS * max(lines), TALLEST_POINTS))


def _alignment(field: Field, column: int, is_header: bool = False) -> dict[str, object]:
    if field.style == "matrix":
        return {"align": "center"} | ({"rotation": 90, "text_wrap": False} if is_header else {})
    return {"align": "right"} if field.style in NUMBER_FORMATS else {"align": "left", "indent": min(column, 1)}


def _distinct(headers: Iterable[str]) -> list[str]:
    """A table's headers must differ, and be plain, or Excel asks to repair the file."""
    found: list[str] = []
    for header in headers:
        text = re.sub(r"[\x00-\x1f]", " ", header)[:240] + " " * header.endswith("</r>")
        while text.casefold() in map(str.casefold, found):
            text += " (yours)"
        found.append(text)
    return found
