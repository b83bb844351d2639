"""Which column a header means."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from gauge_batch.schema.column import NUMERIC_KINDS, Column, nearest, squash
from gauge_batch.schema.tables import MEASURED_COLUMNS
from gauge_batch.sheets.asides import doubt_asides, without_asides
from gauge_batch.sheets.periods import settled_period
from gauge_batch.sheets.units import BRACKETS, RAISED, bare_key, header_unit, is_whole_unit

_WORD = re.compile(r"[^\W_]+|[^\w\s]")
_FOOTNOTE = re.compile(rf"(?<![\d{RAISED}])[{RAISED}]+")  # after a figure it is a power
_LEADS = re.compile(r"(?i)^\s*(?:max(?:imum)?|target|required|expected|peak)[\W_]+")
_LISTS = ("providers", "vendors", "terms", "only_gpus", "exchange_rates")  # among the settings
_REVERSES = re.compile(r"(?i)\b(?:exclu|except|not allowed|banned|blocked|avoid)|(?:per|to the) (?:usd|\$|dollar)")
_SIGN = re.compile(r"[%$€£¥₹]")  # which `squash` would drop
_NO_OTHER = ("", "mixed", "total")
_HALVES = {
    name: re.compile(rf"(?i)(?<![a-z])(?:total )?(?:{words})(?:[ _](?:len(?:gth)?|size|only))*(?![a-z])")
    for name, words in (
        ("prompt_length", "prompt|input|isl|prefill|in(?= ?/)"),
        ("output_length", "output|osl|response|completion|generat(?:ed|ion)|decode|new(?=[ _]tok)|(?<=/)out"),
    )
}
_ADDS = re.compile(r"(?i)\+|\b(?:incl|plus\b|with\b|w/(?!o\b)|and\b)")
_LEAVES_OUT = re.compile(r"(?i)\b(?:excl(?:uding\b|uded\b|\.|\b)|without\b|w/o\b|minus\b)")
_MEAN = re.compile(r"(?i)^\s*(?:avg|average|mean|typical)[\W_]+")
_PERIOD = re.compile(r"(?i)^\s*(hourly|daily|weekly|monthly|yearly|annual)[\W_]+(.+)")
_TYPICAL = ("prompt_length", "output_length")  # whose mean is what we ask for
_OF_WEIGHTS = ("precision", "quantization")
_OTHER_TENSORS = re.compile(r"(?i)(?!.*(?<!master )weight).*\b(activation|optimi|grad|adapter|master|draft|kv|cache).*")
PERCENTILE = re.compile(
    r"(?i)(?<![a-z\d])(?:p(?P<p>[5-9]\d(?:[._]?9{1,2}|\.\d\d?)?)(?![\d.])|(?P<th>[5-9]\d(?:\.\d\d?)?)(?:th|st|nd|rd)"
    r"(?:[\W_]*(?:percentile|pct))?|median)"
)
PERCENTILE_OF = {"max_ttft_ms": "ttft_percentile", "max_tpot_ms": "tpot_percentile"}
_TOKENS = r"(?:[\W_]*(?:seq(?:uence)?|len(?:gths?)?|tokens?))*"
PAIRED_HEADER = re.compile(
    rf"(?i)(?:isl|in(?:put)?|prompt){_TOKENS} ?[/,:x×] ?(?:osl{_TOKENS}|(?:out(?:put)?|completion)(?=\W|_){_TOKENS})\W?"
)
# A comma takes a space after it, since 8,192 is one number.
PAIR = r"^(\d+(?:,\d{3})*[kK]?)(?: ?[/x×] ?|, )(\d+(?:,\d{3})*[kK]?)$"


class Meaning(NamedTuple):
    name: str
    unit: str = ""  # as the header has it
    is_sure: bool = True  # else it is another tool's name, or was pieced together
    doubt: str = ""  # a warning, where the header could mean something else


class Headers:
    def __init__(self, columns: Mapping[str, Column]) -> None:
        self.columns = columns
        self.spellings = {squash(word): c.name for c in columns.values() for word in c.aliases}
        self.spellings |= {squash(name): name for name in columns}
        self.borrowed = {squash(word): c.name for c in columns.values() for word in c.borrowed}
        self._names = self.borrowed | self.spellings
        self._rates = [c for c in columns.values() if "/" in c.measure and c.measure.startswith(("req", "run", "usd"))]
        self._known: dict[str, Meaning | None] = {}

    def meaning(self, header: str) -> Meaning | None:
        if header not in self._known:
            text = _FOOTNOTE.sub("", header[:200])
            text = text.replace("#", "num ") if text.strip().startswith("#") and "gpu" in text.lower() else text
            meant = self._named(text) or self._pieced(text)
            if meant and self.columns[meant.name].measure == "requests/s":
                unit, doubt = settled_period(text, meant.unit, meant.name == "requests_per_s")
                meant = Meaning(meant.name, unit, meant.is_sure and unit == meant.unit, doubt or meant.doubt)
            self._known[header] = meant
        return self._known[header]

    def _named(self, header: str) -> Meaning | None:
        bare, typed = BRACKETS.sub("", header), " ".join(BRACKETS.findall(header)).strip(" ,.")
        plain = self._names.get(squash(bare))
        if plain and (other := self._qualified(plain, bare, typed)):
            return other
        if not _SIGN.search(header) and (name := self._names.get(squash(header))):
            return Meaning(name, "", squash(header) in self.spellings)
        if not plain:
            return None
        bracket = without_asides(typed, self.columns[plain])
        unit, is_sure = " ".join([*_SIGN.findall(bare), bracket]).strip(), squash(bare) in self.spellings
        return Meaning(plain, unit, is_sure and bracket == typed, doubt_asides(typed, self.columns[plain]))

    def _qualified(self, plain: str, bare: str, typed: str) -> Meaning | None:
        """Another column than its words outside the brackets name, as in `Precision (KV cache)`."""
        if _ADDS.search(typed):
            return None
        if plain == "sequence_length":
            halves = [name for name, words in _HALVES.items() if words.search(typed)]
            if len(halves) == 1:
                rest, is_other = _LEAVES_OUT.subn("", _HALVES[halves[0]].sub("", typed))
                (half,) = _HALVES.keys() - halves if is_other else halves
                return Meaning(half, without_asides(rest, self.columns[half]), False)
        brackets = (x for x in (typed, without_asides(typed, self.columns[plain])) if squash(x) not in _NO_OTHER)
        both = (self._names.get(squash(f"{bracket} {word}")) for bracket in brackets for word in (bare, plain))
        return next((Meaning(name, is_sure=False) for name in both if name and name != plain), None)

    def _pieced(self, header: str) -> Meaning | None:
        """A name and then a unit with no brackets, such as `max_ttft_s`; or a unit alone, as `requests per hour`."""
        if len(header) > 60 or not any(map(str.isalpha, header)):
            return None
        if (bare := _MEAN.sub("", header)) != header and (meant := self.meaning(bare)) and meant.name in _TYPICAL:
            return meant._replace(is_sure=False)
        for text in dict.fromkeys((header, _LEADS.sub("", header), _PERIOD.sub(r"\2 (\1)", header))):
            for word in reversed(list(_WORD.finditer(BRACKETS.sub(lambda found: " " * len(found[0]), text)))):
                key, rest = squash(text[: word.end()]), text[word.end() :].strip(" _,:-")
                name = self._names.get(key)
                if name and word[0].isalnum() and self.columns[name].measure and header_unit(self.columns[name], rest):
                    return Meaning(name, rest, False)
        for column in self._rates:
            if (unit := header_unit(column, header)) and is_whole_unit(column, unit):
                return Meaning(column.name, header, False)
        return None

    def name(self, header: str | None) -> str | None:
        found = self.meaning(header) if header else None
        return found.name if found else None

    def at_percentile(self, header: str) -> tuple[Meaning, str] | None:
        """For a header such as `p95_ttft_ms`: the limit and the percentile."""
        if found := PERCENTILE.search(header[:200]):
            meant = self.meaning(header.replace(found[0], " ", 1))
            if meant and meant.name in PERCENTILE_OF:
                digits = re.sub(r"[._]", "", found["p"] or found["th"] or "50")
                percentile = f"{digits[:2]}.{digits[2:]}".rstrip(".")
                return meant._replace(unit=meant.unit.strip(" ,;"), is_sure=False), percentile
        return None

    def score(self, cells: Sequence[str | None]) -> int:
        return len(set(map(self.name, cells[:600])) - {None})

    def misspelt(self, header: str) -> str | None:
        """The known column that an unknown header is only a slip or two away from."""
        key = bare_key(header[:200])
        if len(key) < 4 or key in MEASURED_COLUMNS:  # a sheet of measured runs can be estimated as it is
            return None
        close = {spelling: name for spelling, name in self.spellings.items() if _is_slip(key, spelling, name)}
        return nearest(key, close, cutoff=0)

    def unit(self, meant: Meaning) -> str | None:
        """The unit that bare numbers take from the header; None if it cannot be honoured."""
        column = self.columns[meant.name]
        if not meant.unit or column.kind not in NUMERIC_KINDS:
            is_other = meant.name in _OF_WEIGHTS and _OTHER_TENSORS.fullmatch(meant.unit)
            return None if is_other or (meant.name in _LISTS and _REVERSES.search(meant.unit)) else ""
        # Over a rate, `(hours)` can only be per hour, though `(min)` may be the least.
        for text in (meant.unit, *[f"per {meant.unit}"] * (meant.unit.casefold() != "min")):
            if unit := header_unit(column, text):
                return text * unit.is_stated
        return None


def is_slip_of_name(header: str, name: str) -> bool:
    return _is_slip(bare_key(header[:200]), squash(name), name)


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
