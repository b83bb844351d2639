"""CSV and TSV, in any common encoding, with any common separator."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Sequence
from itertools import islice

import polars as pl

from gauge_batch.schema.problems import InputError, Limits
from gauge_batch.sheets.grid import ROW, Grid, check_size

DELIMITERS = ",;\t|"
SNIFFED_LINES = 200
_BATCH_ROWS = 20_000
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def decode(content: bytes) -> str:
    encodings = [encoding for mark, encoding in _MARKS if content.startswith(mark)][:1]
    start = content[:400]
    if not encodings and start.count(0) > len(start) / 4:
        encodings = ["utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"]
    for encoding in encodings or ("utf-8", "cp1252", "latin-1"):
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.lstrip("\ufeff").rstrip("\x1a")
    raise InputError("is neither text nor a workbook; save it as CSV UTF-8 or .xlsx")


def read_text(content: bytes, score: Callable[[Sequence[str | None]], int], limits: Limits) -> Grid:
    """The separator is the one under which some row reads best as a header, by `score`."""
    text = decode(content)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    check_size(text.count("\n") - 1, 1, limits)
    if stated := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text, re.IGNORECASE):
        delimiter, text = stated[1], text[stated.end() :]
        if delimiter not in DELIMITERS:
            raise InputError(f"sep={delimiter} is not a comma, semicolon, tab or bar")
    else:
        lines = [line[:20_000] for line in text[:1_000_000].lstrip("\n").split("\n")[:SNIFFED_LINES]]
        delimiter = max(DELIMITERS, key=lambda mark: max(score(line.split(mark)) for line in lines))
    cells = _quoted(text, delimiter, limits) if '"' in text else _plain(text, delimiter, limits)
    return Grid("", cells, delimiter)


def _plain(text: str, delimiter: str, limits: Limits) -> pl.DataFrame:
    """Without quotes a line is a row, and Polars can split them all at once."""
    content = text.encode()
    line = pl.col("line").str.strip_chars_end(delimiter)
    sizes = pl.scan_lines(content, name="line").select(
        rows=(line != "").sum(), marks=line.str.count_matches(delimiter, literal=True).max()
    )
    rows, marks = sizes.collect().row(0)
    check_size(rows, (marks or 0) + 1, limits)
    # The first line sets the width, and keeps the row numbers true whatever follows it.
    top = (delimiter.join(map(str, range((marks or 0) + 1))) + "\n").encode()
    cells = pl.scan_csv(
        top + content, separator=delimiter, quote_char=None, infer_schema=False, truncate_ragged_lines=True
    )
    return cells.with_row_index(ROW, 1).collect()


def _quoted(text: str, delimiter: str, limits: Limits) -> pl.DataFrame:
    # A quote in a comment must not open a cell.
    text = re.sub(
        r'(?m)^# [^\n]*"[^\n]*$',
        lambda line: line[0].replace('"', "'") if line[0].count('"') % 2 else line[0],
        text,
    )
    text = re.sub(rf'(?m)(?<=[^"\s{delimiter}]") +(?=[{delimiter}]|$)', "", text)  # padding after a closing quote
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    batches, count, width = [], 0, 1
    try:
        while rows := list(islice(reader, _BATCH_ROWS)):
            count += len(rows)
            batch = pl.Series("cells", rows, pl.List(pl.String))
            last_filled = pl.element().str.len_bytes().gt(0).arg_true().max() + 1
            width = max(width, batch.to_frame().select(pl.col("cells").list.agg(last_filled).max()).item() or 0)
            check_size(count, width, limits)
            batches.append(batch.list.head(width))
    except csv.Error as error:
        cause = "a quote is not closed, or has text after it"
        if "field limit" in str(error):
            cause = f"a cell is longer than the limit of {limits.cell_characters:,} characters, or {cause}"
        raise InputError(f"cannot be read at line {reader.line_num}: {cause}") from None
    cells = [pl.col("cells").list.get(n, null_on_oob=True).alias(str(n)) for n in range(width)]
    return pl.concat(batches).to_frame().select(cells).with_row_index(ROW, 1)
