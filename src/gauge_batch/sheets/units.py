"""Units as people write them, and the factor from one to a column's own.

A unit is a magnitude and some dimensions. Each dimension that it names must be one of the column's, on the same side
of the "per"; one that it leaves out is taken as the column has it. So `daily` will do for requests a second.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from gauge_batch.schema.column import Column, squash
from gauge_batch.schema.offers import CURRENCY_WORDS, HOURS_PER_MONTH

BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
PRICE_BASES = {"gpus", "nodes"}  # the dimensions that say what a price is for
_HOUR_S = 3600.0
_MONTH_S = HOURS_PER_MONTH * _HOUR_S
_BYTE_PREFIXES = {"k": "kilo", "m": "mega", "g": "giga", "t": "tera"}
# Each dimension's words, with their sizes. A plural is known with its singular.
_SIZES: dict[str, dict[str, float]] = {
    "time": {
        "ns nanosecond": 1e-9, "us μs usec μsec microsecond": 1e-6, "ms msec milli millisec millisecond": 1e-3,
        "s sec second": 1, "min minute": 60, "h hr hour": _HOUR_S, "d day": 24 * _HOUR_S, "w wk week": 168 * _HOUR_S,
        "mo mth mon month": _MONTH_S, "qtr quarter": 3 * _MONTH_S, "y yr year annum": 12 * _MONTH_S,
    },
    "bytes": {"byte": 1, "bit": 1 / 8}
    | {f"{short}b {long}byte {short}byte": 1e3**n for n, (short, long) in enumerate(_BYTE_PREFIXES.items(), 1)}
    | {f"{short}bit {long}bit": 1e3**n / 8 for n, (short, long) in enumerate(_BYTE_PREFIXES.items(), 1)}
    | {f"{short}ib {long[:2]}bibyte": 1024.0**n for n, (short, long) in enumerate(_BYTE_PREFIXES.items(), 1)},
    "power": {"w watt": 1, "kw kilowatt": 1e3, "mw megawatt": 1e6},
    "energy": {"kwh": 1, "mwh": 1e3},
    "operations": {"gflop gigaflop": 1e9, "tflop teraflop": 1e12, "pflop petaflop": 1e15},
    "money": {" ".join(CURRENCY_WORDS): 1, "cent ct ¢": 0.01},
    "ratio": {"% percent pct percentage": 0.01, "fraction ratio share proportion": 1},
    "tokens": {"token tok": 1},
    "requests": {"request req query queries call sequence seq sample example": 1},
    "users": {"user session": 1},
    "runs": {"run": 1},
    "gpus": {"gpu device card accelerator": 1},
    "nodes": {"node server instance": 1},
    "parameters": {"param parameter": 1},
}  # fmt: skip
_MAGNITUDES = {
    "k thousand thou": 1e3, "m mm mn mil mio mln million": 1e6, "b g bn bil bln billion": 1e9, "t tn trillion": 1e12,
    "hundred": 100,
}  # fmt: skip
_BINARY = {"k": 2.0**10, "ki": 2.0**10, "m": 2.0**20}  # of tokens in a sequence
_PHRASES = {
    "hourly": "/h", "daily": "/d", "weekly": "/wk", "monthly": "/mo", "quarterly": "/qtr", "yearly": "/yr",
    "annual": "/yr", "annually": "/yr", "rps": "req/s", "qps": "req/s", "rpm": "req/min", "qpm": "req/min",
    "rph": "req/h", "rpd": "req/d", "gbps": "gbit/s", "mbps": "mbit/s", "tbps": "tbit/s", "gbe": "gbit/s",
}  # fmt: skip
_PER = {"/", "per", "a", "an", "every"}
_REMARKS = {"in", "of", "the", "max", "maximum", "limit", "target", "slo", "sla", "optional", "required", "approx",
            "est", "estimated", "expected", "count", "size", "degree"}  # fmt: skip
_NUMBER = r"[x×*]? ?(?:10 ?(?:\^|\*\*) ?\d\d?|1e\+?\d\d?|1(?:[,.' ]?000)+s?)(?!\d)|'?000(?:,?000)*'?s?(?!\d)|x1(?!\d)"
_PIECE = re.compile(rf"(?P<number>{_NUMBER})|0 ?(?:-|–|to|\.\.) ?100%?|(?:us|c|a)\$|[^\W\d_]+|[^\s;:.)\]+_-]")
_ONE_OF = re.compile(r"(?<![\w.,^])(?:[x×*] ?)?1 ?(?=(?:[kmbt]|bn|thousand|[mb]illion|trillion)\b)")  # × 1M
_EXAMPLES = {
    "time": "ms, s, hours, days or months",
    "bytes": "MB, GB, GiB or Gbit",
    "power": "W or kW",
    "ratio": "% or fraction",
}


class Unit(NamedTuple):
    magnitude: float | None
    dimensions: dict[str, tuple[int, float]]  # 1 or -1, and the size

    @property
    def is_stated(self) -> bool:
        """Remarks alone, such as `max`, state none."""
        return bool(self.magnitude or self.dimensions)


def bare_key(header: str) -> str:
    """A header as spellings are compared, without its brackets."""
    return squash(BRACKETS.sub("", header))


def _by_word(sizes: dict[str, float]) -> dict[str, float]:
    plain = {word: size for words, size in sizes.items() for word in words.split()}
    return {f"{word}s": size for word, size in plain.items() if len(word) > 1} | plain


_WORDS = {dimension: _by_word(sizes) for dimension, sizes in _SIZES.items()}
_SCALES = _by_word(_MAGNITUDES)


def folded(text: str, column: Column | None = None) -> str:
    """In lower case, once all is kept that the case or a raised figure tells: Gb/s is bits, and GBps bytes."""
    if column and column.measure.startswith("gb/s"):  # over a size, Gb is only careless
        text = re.sub(r"([KMGT])b\b(?! ?/)", r"\1bit", text)
    if column and "usd" not in column.measure:  # the country, and no microseconds
        text = re.sub(r"\bUS\b", "USA", text)
    elif column:
        text = re.sub(r"(?i)\bp\.?a\b\.?", "/yr", re.sub(r"(?i)\bpcm\b", "/mo", text))
    if column and column.measure == "requests/s":  # where a small m may be a minute
        text = re.sub(r"(?<=\d) ?M\b", " million", text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", re.sub("10(?=[³⁶⁹¹])", "10^", text))
    if "/" in text or "ps" in text:
        text = re.sub(r"([KMGT])Bps", r"\1B/s", re.sub(r"([KMGT])b(?= ?/ ?s|ps)(?:ps| ?/ ?s(?:ec)?)", r"\1bit/s", text))
    return text.casefold()


def _number(piece: str) -> float:
    if power := re.search(r"(?:\^|\*\*|e\+?) ?(\d+)", piece):
        return 10.0 ** int(power[1])
    return 10.0 ** piece.count("0")


def _pieces(text: str, remarks: frozenset[str]) -> Iterator[tuple[int, str | float]]:
    """Each word or number, with 1, or with -1 from a "per" to the next comma or bracket."""
    side, last = 1, ""
    text = _ONE_OF.sub("", re.sub(r"\b0 ?(-|–|to|\.\.) ?1\b", "fraction", text))
    for found in _PIECE.finditer(text):
        piece = "%" if found[0].startswith("0") and "100" in found[0] and not found["number"] else found[0]
        if found["number"]:
            yield side, _number(piece)
        elif piece in _PER:
            side = -1
        elif piece in ",([":
            side = side if last in _PER else 1
        elif piece in _PHRASES and piece not in remarks:
            yield from _pieces(_PHRASES[piece], remarks)
        else:
            yield side, piece
        last = piece


@lru_cache(maxsize=1024)
def _own(measure: str) -> dict[str, tuple[int, float]]:
    return {
        dimension: (side, words[str(piece)])
        for side, piece in _pieces(measure, frozenset())
        for dimension, words in _WORDS.items()
        if piece in words
    }


def _measure(column: Column) -> str:
    return column.measure or "fraction" * (column.kind == "share")


def _scales(column: Column) -> dict[str, float]:
    """A K in a batch could be 1,000 or 1,024, so other counts take only whole words."""
    own = _own(_measure(column))
    if column.kind == "count" and "tokens" in own:
        return {word: size for word, size in _SCALES.items() if len(word) > 2} | _BINARY
    if column.kind in ("quantity", "billions") or own.keys() & {"money", "users"}:
        return _SCALES
    if column.kind == "count" or "requests" in own or "tokens" in own:
        thousand = {"k": 1e3} if column.kind == "number" else {}
        return {word: size for word, size in _SCALES.items() if len(word) > 2} | thousand
    return {"k": 1e3} if column.kind == "number" else {}


def parse_unit(column: Column, text: str) -> Unit | None:
    """None if the column cannot take it."""
    own, scales = _own(_measure(column)), _scales(column)
    remarks = frozenset((*column.remarks, *re.findall("[a-z]+", " ".join(column.remarks).casefold())))
    names = {*column.name.split("_"), *(alias for alias in column.aliases if alias.isalpha())}
    magnitude, dimensions = None, dict[str, tuple[int, float]]()

    def dimension_of(word: str, side: int) -> str | None:
        return next((name for name in own if word in _WORDS[name] and own[name][0] == side), None)

    for side, piece in _pieces(folded(text[:200], column), remarks):
        word, scale = (piece, None) if isinstance(piece, str) else ("", piece)
        if word and not dimension_of(word, side):
            if word in remarks or word in _REMARKS or (word in names and not (own and is_unit_word(word))):
                continue
            word, scale = ("", scales[word]) if word in scales else (word[1:], scales.get(word[0]))  # kUSD, Mtok
            if scale is None:
                return None
        if scale is not None:
            if side < 0 or magnitude is not None:
                return None
            magnitude = scale
        if word:
            name = dimension_of(word, side)
            if name is None or (CURRENCY_WORDS.get(word, "USD") != "USD" and not column.any_currency):
                return None
            size = _WORDS[name][word]
            if dimensions.setdefault(name, (side, size))[1] != size:
                return None
    return Unit(magnitude, dimensions)


def header_unit(column: Column, text: str) -> Unit | None:
    """Over a latency, `min` is more likely the least than minutes."""
    return (
        None if column.measure.startswith("ms") and re.search(r"\bmin\b", text.casefold()) else parse_unit(column, text)
    )


def combined(column: Column, *texts: str) -> Unit | None:
    """From the header's inwards: each later one overrules the earlier in what it states."""
    magnitude, dimensions = None, dict[str, tuple[int, float]]()
    for text in filter(None, texts):
        if (unit := parse_unit(column, text)) is None:
            return None
        magnitude, dimensions = unit.magnitude or magnitude, dimensions | unit.dimensions
    return Unit(magnitude, dimensions)


def factor(column: Column, unit: Unit) -> float:
    own, found = _own(_measure(column)), unit.magnitude or 1.0
    for name, (side, size) in unit.dimensions.items():
        found *= (size / own[name][1]) ** side
    return found / 1e9 if column.kind == "billions" and unit.magnitude else found


def units_in(sentence: str) -> list[str]:
    """The parts of a title that may be a unit: its brackets, and what follows an "in" or a "per", longest first."""
    found = [inside for inside in BRACKETS.findall(sentence[:200]) if inside]
    for phrase in re.findall(r"(?i)\b(?=((?:in|per) [^;:()\[\]]+))", sentence[:200]):
        parts = phrase.rstrip(". ").split()[:5]
        found += [" ".join(parts[:count]).rstrip(",") for count in range(len(parts), 1, -1)]
    return found


def is_unit_word(word: str) -> bool:
    return any(word in words for words in _WORDS.values())


def is_whole_unit(column: Column, unit: Unit) -> bool:
    """Whether it says what is counted and in what time, as `requests per hour` does, and so needs no name."""
    own = _own(_measure(column))
    return own.get("time", (1,))[0] < 0 and {next(iter(own)), "time"} <= unit.dimensions.keys()


def takes(column: Column) -> str:
    """For a message."""
    measure = _measure(column)
    others = [_EXAMPLES[name] for name in _own(measure) if name in _EXAMPLES]
    others = others[:-1] if measure.startswith(("gb/s", "tflop/s")) else others  # nobody gives these by the hour
    return f"it is in {measure or 'plain numbers'}" + f", and converts from {'; '.join(others)}" * bool(others)
