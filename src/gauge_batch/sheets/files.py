"""Opens a file by what it holds, whatever it is called."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gauge_batch.schema.column import Column
from gauge_batch.schema.problems import InputError, Limits
from gauge_batch.sheets.grid import Grid
from gauge_batch.sheets.headers import Headers
from gauge_batch.sheets.text_file import read_text

if TYPE_CHECKING:
    from gauge_batch.sheets.excel_file import Workbook

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Say which file an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit_bytes + 1) if path.stat().st_size <= limit_bytes else None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot be read ({getattr(error, 'strerror', None) or error})") from None
    if content is None or len(content) > limit_bytes:
        raise InputError(f"is larger than the limit of {limit_bytes // 2**20} MiB")
    return content


def open_content(content: bytes, name: str, columns: Mapping[str, Column], limits: Limits) -> "Grid | Workbook":
    if content.startswith(_OLD_OFFICE):
        raise InputError("is an old .xls file or is encrypted; save it as .xlsx without a password, or as CSV")
    if content.startswith(b"PK\x03\x04"):
        from gauge_batch.sheets.excel_file import Workbook  # openpyxl is slow to import

        return Workbook(content, limits)
    if not content or content.isspace():
        raise InputError("is empty")
    if name.lower().endswith((".xls", ".ods", ".xlsb", ".numbers")):
        raise InputError("is not in a format that can be read; save it as .xlsx or CSV")
    return read_text(content, Headers(columns).score, limits)
