"""Currencies as people name them, and their rates."""

import re
from collections.abc import Mapping

from gauge_batch.schema.offers import CURRENCY_WORDS
from gauge_batch.schema.problems import CellError

ANY_DOLLAR = "$"
_SIGNS = CURRENCY_WORDS | dict.fromkeys(("$", "dollar", "dollars"), ANY_DOLLAR)
_NEAR_A_DOLLAR = ("EUR", "GBP", "CHF")
MOST_KNOWN_USD = 1.2  # for one unit of the other currencies that we know
MOST_USD = 5  # for one unit of any at all
_RATE = re.compile(r"(?:1 ?)?([A-Za-z]{3}|[€£₹])(?:/?USD)?\s*[:=]?\s*\$?(\d+(?:[.,]\d+)?)(?: ?USD\b)?", re.IGNORECASE)


def currency_code(text: str) -> str:
    word = text.strip().casefold().removeprefix("us ")
    if word in CURRENCY_WORDS or re.fullmatch("[a-z]{3}", word):
        return CURRENCY_WORDS.get(word, word.upper())
    raise CellError("is not a currency's code, such as USD or EUR")


def _named(text: str) -> list[str]:
    """The codes, and `ANY_DOLLAR` for a word or a sign that does not say whose."""
    words = re.findall(r"(?:us|c|a)?\$|[€£₹]|[a-z]+", text.casefold())
    return list(filter(None, (_SIGNS.get(word) or _SIGNS.get(word.removeprefix("k")) for word in words)))


def sign_in(*texts: str) -> str | None:
    """The first currency that these name, from a price outwards. A dollar is whichever one the rest name."""
    codes = [code for text in texts for code in _named(text)]
    return next(filter(is_dollar, codes), ANY_DOLLAR) if codes[:1] == [ANY_DOLLAR] else next(iter(codes), None)


def is_dollar(code: str) -> bool:
    return code.endswith("D")


def currency_in(*texts: str) -> str | None:
    """As `sign_in`, with US dollars for any."""
    return "USD" if (sign := sign_in(*texts)) == ANY_DOLLAR else sign


def standard_rates(text: str) -> str:
    rates: dict[str, float] = {}
    for name, digits in _RATE.findall(text):
        rate = float(digits.replace(",", "."))
        if not rate or rates.setdefault(code := currency_code(name), rate) != rate or (code == "USD" and rate != 1):
            raise CellError(f"gives {name} a rate that cannot be right")
        if code not in _NEAR_A_DOLLAR and rate > (MOST_KNOWN_USD if code in CURRENCY_WORDS.values() else MOST_USD):
            raise CellError(f"makes one {code} worth ${rate:g}; for {rate:g} to the dollar, write {1 / rate:.4g}")
    if _RATE.sub("", text).strip(" ,;\n"):
        raise CellError("is not a list of dollars for one unit, such as EUR 1.08, GBP 1.27")
    return ", ".join(f"{code} {rate:.12f}".rstrip("0").rstrip(".") for code, rate in rates.items())


def rate_of(code: str, usd_per_unit: Mapping[str, float]) -> float:
    if code not in usd_per_unit:
        raise CellError(f"has no rate; give the dollars for one {code} in the setting exchange_rates")
    return usd_per_unit[code]
