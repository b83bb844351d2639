"""Excel tables from frames. XlsxWriter stores a value beside each formula, so figures show in any viewer."""

import datetime
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import polars as pl
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.utility import xl_col_to_name

NO_PRICE = "no price"
WIDEST = 60
PRINTED_WIDTH = 250  # characters across a page that can still be read
NUMBER_FORMATS = {
    "whole": "#,##0", "one": "#,##0.0", "two": "#,##0.00", "rate": "#,##0.000", "percent": "0%",
    "change": "+0%;-0%;0%", "general": "General",
}  # fmt: skip
VERDICT_COLOURS = {
    "fits": ("#DFF2E3", "#14602A"), "tight": ("#FDEEC5", "#6E4700"), "no": ("#FADCD9", "#951B14"),
    "unsupported": ("#E6E8EB", "#404A55"),
}  # fmt: skip
NAVY = "#1D3C5E"
INPUT_STYLE = {"font_color": "#0000FF", "bg_color": "#FFFBE6"}


class Field(NamedTuple):
    """In `formula`, `{key}` is that field's cell in the same row, and `{rent}` and `{price}` the GPU's inputs."""

    header: str
    key: str
    style: str = "text"
    formula: str = ""
    missing: str | None = None  # what an empty value shows
    is_input: bool = False


class Book:
    def __init__(self, file: BinaryIO, title: str) -> None:
        self.book = xlsxwriter.Workbook(file, {"in_memory": True, "nan_inf_to_errors": True})
        # A fixed date keeps the same plan the same bytes.
        self.book.set_properties(
            {"title": re.sub(r"[\x00-\x1f]", " ", title), "created": datetime.datetime(2026, 1, 1)}
        )
        self.price_rows: dict[str, int] = {}
        self._formats: dict[str, Any] = {}

    def close(self) -> None:
        try:
            self.book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError behind it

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

    def table(
        self,
        name: str,
        frame: pl.DataFrame,
        fields: Sequence[Field],
        top: int = 0,
        *,
        freeze: bool = True,
        title: str = "",
    ) -> dict[str, str]:
        """Write one table, and return each field's range."""
        sheet, last = self.sheet(name), top + max(frame.height, 1)
        letters = {field.key: xl_col_to_name(n) for n, field in enumerate(fields)}
        header = {"bold": True, "font_color": "#FFFFFF", "bg_color": NAVY, "text_wrap": True}
        columns = [
            {"header": text, "header_format": self.format(**header, **_alignment(field, n))}
            for n, (text, field) in enumerate(zip(_distinct(field.header for field in fields), fields, strict=True))
        ]
        options = {
            "name": re.sub(r"\W", "", title or name) + "Table",
            "style": "Table Style Light 1",
            "columns": columns,
        }
        sheet.add_table(top, 0, last, len(fields) - 1, options)
        sheet.set_row(top, 46)  # two lines of text above the filter button
        total_width = 0.0
        for column, field in enumerate(fields):
            width = self._column(sheet, frame, field, top + 1, column, letters)
            total_width += width
            if freeze:
                sheet.set_column(column, column, width)
            if field.key == "verdict":
                for word, (fill, ink) in VERDICT_COLOURS.items():
                    shade = self.book.add_format({"bg_color": fill, "font_color": ink})
                    sheet.conditional_format(
                        top + 1,
                        column,
                        last,
                        column,
                        {"type": "cell", "criteria": "==", "value": f'"{word}"', "format": shade},
                    )
        if freeze:
            sheet.freeze_panes(top + 1, 1)
            sheet.repeat_rows(top)
            sheet.repeat_columns(0)
            sheet.fit_to_pages(math.ceil(total_width / PRINTED_WIDTH), 0)
        return {key: f"'{name}'!${letter}${top + 2}:${letter}${last + 1}" for key, letter in letters.items()}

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
            style |= {"text_wrap": True} if longest > WIDEST and field.style == "prose" else {}
        usual = self.format(**style)
        if field.formula:
            pattern = field.formula.format_map(
                {key: f"{letter}{{0}}" for key, letter in letters.items()}
                | {"rent": "Inputs!$B${1}", "price": "Inputs!$C${1}"}
            )
            gpus = frame["gpu"].to_list() if "{1}" in pattern else [""] * len(values)
            for row, (value, gpu) in enumerate(zip(values, gpus, strict=True), first):
                if value is not None or field.missing:
                    sheet.write_formula(
                        row,
                        column,
                        pattern.format(row + 1, self.price_rows.get(gpu)),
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
        header = max(max(map(len, field.header.split()), default=0), len(field.header) // 2 + 1) + 4
        return float(min(max(longest + 3, header), WIDEST))


def _alignment(field: Field, column: int) -> dict[str, object]:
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
