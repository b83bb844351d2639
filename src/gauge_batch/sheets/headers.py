"""Which column a header means."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from gauge_batch.schema.column import Column, nearest, squash
from gauge_batch.schema.tables import MEASURED_COLUMNS
from gauge_batch.sheets.numbers import unit_factor

_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
# In brackets, these would change what the figures mean.
_OTHER_MEANINGS = re.compile(
    r"\b(global|effective|avg|average|eur|gbp|chf|jpy|cny|inr|months?|years?|days?|hours?|min|minutes?|us|µs|node"
    r"|p9\d)\b|[€£¥]"
)

_PERCENTILE = re.compile(
    r"(?i)(?<![a-z\d])(?:p(?P<p>[5-9]\d(?:[._]?9{1,2}|\.\d\d?)?)(?![\d.])|(?P<th>[5-9]\d(?:\.\d\d?)?)(?:th|st|nd|rd)"
    r"(?:[\W_]*(?:percentile|pct))?|median)"
)
PERCENTILE_OF = {"max_ttft_ms": "ttft_percentile", "max_tpot_ms": "tpot_percentile"}


class Headers:
    def __init__(self, columns: Mapping[str, Column]) -> None:
        self.columns = columns
        self.spellings = {squash(word): c.name for c in columns.values() for word in c.aliases}
        self.spellings |= {squash(name): name for name in columns}

    def meaning(self, header: str) -> tuple[str | None, str]:
        """The column, and what the header adds in brackets."""
        header = (
            header[:200].replace("#", "num ")
            if header.strip().startswith("#") and "gpu" in header.lower()
            else header[:200]
        )
        bracket = " ".join(_BRACKETS.findall(header)).strip().casefold() or "%" * ("%" in header)
        if bracket != "%" and (name := self.spellings.get(squash(header))):
            return name, ""
        return self.spellings.get(squash(_BRACKETS.sub("", header))), bracket

    def at_percentile(self, header: str) -> tuple[str, str, str] | None:
        """For a header such as `p95_ttft_ms`: the limit, what it adds in brackets, and the percentile."""
        if found := _PERCENTILE.search(header[:200]):
            name, bracket = self.meaning(header.replace(found[0], " ", 1))
            if name in PERCENTILE_OF:
                digits = re.sub(r"[._]", "", found["p"] or found["th"] or "50")
                return name, bracket.strip(" ,;"), f"{digits[:2]}.{digits[2:]}".rstrip(".")
        return None

    def score(self, cells: Sequence[str | None]) -> int:
        return len({self.meaning(cell)[0] for cell in cells[:600] if cell} - {None})

    def misspelt(self, header: str) -> str | None:
        """The known column that an unknown header is only a slip or two away from."""
        key = squash(_BRACKETS.sub("", header[:200]))
        if len(key) < 4 or key in MEASURED_COLUMNS:  # a sheet of measured runs can be estimated as it is
            return None
        close = {spelling: name for spelling, name in self.spellings.items() if _is_slip(key, spelling, name)}
        return nearest(key, close, cutoff=0)

    def unit(self, name: str, bracket: str) -> str | None:
        """The unit that bare numbers take from the header; None if it cannot be honoured."""
        column = self.columns[name]
        if not bracket or column.kind in ("label", "model", "gpu", "choice", "allocator", "flag"):
            return ""
        if unit_factor(column, bracket) is not None:
            return bracket
        clash = _OTHER_MEANINGS.search(bracket)
        return None if clash and clash[0].rstrip("s") not in name else ""


def _is_slip(key: str, spelling: str, name: str) -> bool:
    if sorted(key) == sorted(spelling) and key[0] == spelling[0]:
        return True
    # Short words are one letter from many others: node and mode, layer and layers.
    shortest = 5 if spelling == squash(name) else 7
    if len(spelling) < shortest or abs(len(key) - len(spelling)) > 2:
        return False
    edits = SequenceMatcher(None, key, spelling).get_opcodes()
    distance = sum(max(i2 - i1, j2 - j1) for kind, i1, i2, j1, j2 in edits if kind != "equal")
    return distance <= (2 if len(spelling) >= 9 and key[:2] == spelling[:2] else 1)
