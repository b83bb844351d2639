"""CSV and TSV, in any common encoding, with any common separator."""

import csv
import io
import re
from collections.abc import Callable, Sequence

import polars as pl
from charset_normalizer import from_bytes

from gauge_batch.schema.problems import InputError, Limits
from gauge_batch.sheets.grid import ROW, Grid, check_size

DELIMITERS = ",;\t|"
SNIFFED_LINES = 200
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def read_text(content: bytes, score: Callable[[Sequence[str | None]], int], limits: Limits) -> Grid:
    """The separator is the one under which some row reads best as a header, by `score`."""
    # Only the start of the header is judged as prose: cells full of symbols make good UTF-8 look like Windows-1252.
    match = from_bytes(content, cp_isolation=ENCODINGS, steps=1, chunk_size=16, threshold=1.0).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError("is neither text nor a workbook; save it as CSV UTF-8 or .xlsx")
    text = re.sub(r"\r(?!\n)", "\n", text.lstrip("\ufeff").rstrip("\x1a"))
    check_size(text.count("\n"), 1, limits)
    if stated := re.match(r'"?sep=(.)"?[,;\t]*(?=\r?\n)', text, re.IGNORECASE):
        delimiter, text = stated[1], text[stated.end() :]
        if delimiter not in DELIMITERS:
            raise InputError(f"sep={delimiter} is not a comma, semicolon, tab or bar")
    else:
        top = text[:1_000_000].lstrip("\r\n").split("\n", SNIFFED_LINES)[:SNIFFED_LINES]
        lines = [line[:20_000].rstrip("\r") for line in top]
        marks = [mark for mark in DELIMITERS if mark == "," or any(mark in line for line in lines)]
        delimiter = max(marks, key=lambda mark: max(score(line.split(mark)) for line in lines)) if marks[1:] else ","
    if '"' not in text:
        whole = pl.read_csv(f"line\n{text}".encode(), separator="\0", quote_char=None, infer_schema=False)
        return Grid("", _cells(whole.to_series(), delimiter, limits), delimiter)
    rows = _unquoted(_with_tidy_quotes(text.replace("\r\n", "\n"), delimiter), delimiter, limits)
    return Grid("", _cells(rows, "\0", limits), delimiter)


def _with_tidy_quotes(text: str, delimiter: str) -> str:
    """A quote in a comment must not open a cell, and padding may follow a closing one."""
    text = re.sub(
        r'(?m)^# [^\n]*"[^\n]*$', lambda line: line[0].replace('"', "'") if line[0].count('"') % 2 else line[0], text
    )
    return re.sub(rf'(?m)(?<=[^"\s{delimiter}]") +(?=[{delimiter}]|$)', "", text)


def _unquoted(text: str, delimiter: str, limits: Limits) -> pl.Series:
    """One string a row, with NUL between its cells. Polars takes that several times faster than a list of cells."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return pl.Series(list(map("\0".join, reader)), dtype=pl.String)
    except csv.Error as error:
        cause = "a quote is not closed, or has text after it"
        if "field limit" in str(error):
            cause = f"a cell is longer than the limit of {limits.cell_characters:,} characters, or {cause}"
        raise InputError(f"cannot be read at line {reader.line_num}: {cause}") from None


def _cells(rows: pl.Series, mark: str, limits: Limits) -> pl.DataFrame:
    cells = pl.col("cells")
    numbered = rows.to_frame("cells").lazy().with_row_index(ROW, 1)
    filled = numbered.with_columns(cells.str.strip_chars_end(f"{mark} ")).filter(cells != "").collect().lazy()
    count, marks = filled.select(pl.len(), cells.str.count_matches(mark, literal=True).max()).collect().row(0)
    check_size(count, (marks or 0) + 1, limits)
    names = [str(position) for position in range((marks or 0) + 1)]
    split = cells.str.split_exact(mark, marks or 0).struct.rename_fields(names)
    return filled.with_columns(split).unnest("cells").collect()
