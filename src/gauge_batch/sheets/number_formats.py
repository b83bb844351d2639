"""What a spreadsheet's number format shows beside the number."""

import re
from functools import lru_cache
from typing import NamedTuple

_PIECE = re.compile(r'"([^"]*)"|\\(.)|\[\$([^]-]*)[^]]*\]|\[[^]]*\]|[_*].|(?i:General|E[+-])|([^\d#?.,%@()\s+-])|.')
_MAGNITUDE = r"(?i)(?<![a-z])(k|mm?|mn|b|bn|t|thousands?|millions?|billions?)(?![a-z])"


class Shown(NamedTuple):
    unit: str
    is_percent: bool
    is_grouped: bool


@lru_cache(maxsize=256)
def shown_with(number_format: str) -> Shown:
    unit, digits = "", ""
    for piece in _PIECE.finditer(number_format):
        if piece[0] == ";":
            break
        if (text := next((group for group in piece.groups() if group is not None), None)) is None:
            unit, digits = unit + " ", digits + piece[0]
        else:
            unit += text
    unit = " ".join(unit.split()).strip("()- ")
    if re.search(r"[0#],+(?![,0#?])", digits):  # each such comma hides a thousand, so the stored number is whole
        unit = f"x1 {re.sub(_MAGNITUDE, '', unit)}".strip()
    return Shown(unit, "%" in digits, "#,#" in digits)
