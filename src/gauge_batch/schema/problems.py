"""What can be wrong with an input, and the limits past which it is refused."""

import re
from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]


class InputError(ValueError):
    """The file or the call is unusable as a whole. The message says why and what to do."""


class RowsRefused(UserWarning):
    """Some rows could not be read, and are missing from the result."""


class CellError(ValueError):
    """One cell cannot be read. `column` names it where the caller cannot know."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


@dataclass(frozen=True)
class Problem:
    """An error refuses its rows, a warning doubts the answer, and a note only tells. Identical ones are merged."""

    severity: Severity
    message: str
    sheet: str = ""
    cell: str = ""
    column: str = ""
    value: str = ""
    count: int = 1
    more_cells: str = ""

    def __str__(self) -> str:
        where = "!".join(part for part in (self.sheet, self.cell) if part)
        what = f"{self.column} {shorten(self.value)!r}".lstrip() if self.value else self.column
        more = f" ({self.count} rows, also {self.more_cells})" if self.count > 1 else ""
        return ": ".join(part for part in (self.severity, where, what, self.message) if part) + more


def printable(text: object) -> str:
    """Without the characters that would drive a terminal, or that mark a stored cell."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufdd0-\ufdef]", " ", str(text))


def readable(name: str) -> str:
    """A file's name whose bytes are in another encoding than the system's."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def shorten(text: str, length: int = 60) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 256 * 2**20
    unpacked_bytes: int = 512 * 2**20
    rows: int = 2_000_000
    columns: int = 512
    cells: int = 50_000_000
    cell_characters: int = 32_000
    list_values: int = 10_000
    scenarios: int = 2_000_000
    config_bytes: int = 32 * 2**20  # a list of formats by module can take several MiB


PLAN_LIMITS = Limits(scenarios=100_000)
