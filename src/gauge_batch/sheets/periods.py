"""A period in the header of a load may be its unit, or only when it is taken: `QPS (peak hour)` is still per second."""

import re

from gauge_batch.sheets.units import BRACKETS

SPREAD_EVENLY = "is converted as if spread evenly, and that is taken as the peak; if it is higher, give that instead"
IN_A_LONG_PERIOD = r"(?i)(/|\b(per|a) ) ?(d|day|wk|week|mo|month|yr|year)\b|daily|weekly|monthly|rpd"  # in a cell
_PERIOD = re.compile(
    r"(?i)(?P<per>/ ?|(?<![a-z])(?:per|an?|every)[ _])?(?<![a-z])"
    r"(?P<period>(?:min(?:ute)?|hour|hr)(?:s|ly)?|(?P<long>(?:day|week|month|quarter|year)(?:s|ly)?|daily|annual))(?![a-z])"
)
_PER_SECOND = re.compile(r"(?i)(?<![a-z])(?:[qr]ps|(?:/|per)[ _]?s(?:ec(?:ond)?)?)(?![a-z])")
_WHICH = r"busy|busiest|first|last|this|next|worst"
_PICKS_ONE = re.compile(rf"(?i)(?<![a-z])(?:{_WHICH}|peak|max|avg|average|mean|launch|current|final)(?![a-z])")


def settled_period(header: str, unit: str, is_peak: bool) -> tuple[str, str]:
    """The unit that is left, and a warning where the period could be read either way."""
    if not (found := min(_PERIOD.finditer(unit), key=lambda each: bool(each["per"]), default=None)):
        return unit, ""
    is_per_second, is_window = _PER_SECOND.search(header), _PICKS_ONE.search(header)
    is_noun = not (found["per"] or found["period"].casefold().endswith(("ly", "annual")))
    is_spelt_out = found["per"] and (not found["long"] or "req" in unit.casefold())
    if is_per_second and is_window and not is_spelt_out:
        rest = re.sub(rf"(?i)\b(?:{_WHICH})\b", "", unit.replace(found[0], ""))
        said = "is read as per second, as its name says; for another rate, name it as in Requests per day"
        return BRACKETS.sub(r"\1", rest).strip(" ,"), said * (not is_noun)
    if is_per_second or (is_window and is_noun):
        return unit, f"is converted, with {found[0]!r} taken as its unit; if its figures are per second, remove that"
    return unit, SPREAD_EVENLY * bool(is_peak and found["long"])
