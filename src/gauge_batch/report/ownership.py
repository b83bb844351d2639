"""Whether a file is as we wrote it. No other is ever replaced."""

import csv
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from gauge_batch.schema.frames import CONFIGURATION_TABLE, ESTIMATE_TABLE, FLEET_TABLE, OPTION_TABLE

TITLE = "GPU plan:"  # leads the titles of the workbook and the report
WRITTEN_ON = "2026-01-01T00:00:00Z"  # a fixed date keeps the same plan the same bytes; saving the file changes it
HEAD_BYTES = 2**16
_TABLES = (ESTIMATE_TABLE, OPTION_TABLE, CONFIGURATION_TABLE, FLEET_TABLE)
_KEY = re.compile(r'"(\w+)":(?:"(?:[^"\\]|\\.)*"|[^,}]*)([,}])')


def is_free(path: Path) -> bool:
    """Nothing would be lost by writing there."""
    try:
        if not path.is_file():
            return True
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
        if head.startswith(b"PK"):
            return _is_our_workbook(path)
        if head.startswith(b"PAR1"):
            return _is_our_table(pl.read_parquet_schema(path))
    except (OSError, KeyError, zipfile.BadZipFile, pl.exceptions.PolarsError):
        return False
    text = head.decode(errors="replace")
    if text.strip() in ("", "[]"):
        return True
    if text.startswith("<"):
        return f"<title>{TITLE}" in text
    return _is_our_table(_first_keys(text) if text.startswith("[{") else next(csv.reader(text.splitlines()[:1])))


def _is_our_workbook(path: Path) -> bool:
    with zipfile.ZipFile(path) as package, package.open("docProps/core.xml") as part:
        properties = part.read(HEAD_BYTES).decode(errors="replace")
    return f"<dc:title>{TITLE}" in properties and f"{WRITTEN_ON}</dcterms:modified>" in properties


def _first_keys(text: str) -> Iterable[str]:
    for key, end in _KEY.findall(text):
        yield key
        if end == "}":
            return


def _is_our_table(columns: Iterable[str]) -> bool:
    """Earlier releases had fewer columns, though never under three quarters; a sheet of the user's has far fewer."""
    names = set(columns)
    return any(names <= table.columns.keys() and len(names) >= 0.75 * len(table.columns) for table in _TABLES)
