"""A period in the header of a load may be its unit, or only when it is taken: `QPS (peak hour)` is still per second."""

import re

from gauge_batch.sheets.units import BRACKETS

_PER = r"(?<!per )(?<!/)(?<!/ )(?<!\ba )(?<!\ban )(?<!every )"
_PERIOD = re.compile(rf"(?i){_PER}\b(?:(?:min(?:ute)?|hour|hr|day|week|month|quarter|year)(?:s|ly)?|daily|annual)\b")
_PER_SECOND = re.compile(r"(?i)(?<![a-z])(?:[qr]ps|(?:/|per)[ _]?s(?:ec(?:ond)?)?)(?![a-z])")
_WHICH = r"busy|busiest|first|last|this|next|worst"
_PICKS_ONE = re.compile(rf"(?i)(?<![a-z])(?:{_WHICH}|peak|max|avg|average|mean|launch|current|final)(?![a-z])")


def settled_period(header: str, unit: str) -> tuple[str, str]:
    """The unit that is left, and a warning where the period could be read either way."""
    if not (found := _PERIOD.search(unit)):
        return unit, ""
    period, is_per_second = found[0].casefold(), _PER_SECOND.search(header.replace(found[0], ""))
    is_window, is_adverb = _PICKS_ONE.search(header), period.endswith(("ly", "annual"))
    if is_per_second and is_window:
        rest = re.sub(rf"(?i)\b(?:{_WHICH})\b", "", _PERIOD.sub("", unit))
        said = "is read as per second, as its name says; for another rate, name it as in Requests per day"
        return BRACKETS.sub(r"\1", rest).strip(" ,"), said * is_adverb
    said = f"is converted, with {period!r} taken as its unit; if its figures are per second, remove that word"
    return unit, said * bool(is_per_second or (is_window and not is_adverb))
