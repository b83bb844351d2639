"""Currencies as people name them, and their rates."""

import re
from collections.abc import Mapping

from gauge_batch.schema.offers import CURRENCY_WORDS
from gauge_batch.schema.problems import CellError

_RATE = re.compile(r"(?:1 ?)?([A-Za-z]{3}|[€£₹])(?:/?USD)?\s*[:=]?\s*\$?(\d+(?:[.,]\d+)?)(?: ?USD\b)?", re.IGNORECASE)


def currency_code(text: str) -> str:
    word = text.strip().casefold()
    if word in CURRENCY_WORDS or re.fullmatch("[a-z]{3}", word):
        return CURRENCY_WORDS.get(word, word.upper())
    raise CellError("is not a currency's code, such as USD or EUR")


def currency_in(text: str) -> str | None:
    """The one that a price or its header names."""
    words = re.findall(r"(?:us|c|a)?\$|[€£₹]|[a-z]+", text.casefold())
    found = (CURRENCY_WORDS.get(word) or CURRENCY_WORDS.get(word.removeprefix("k")) for word in words)
    return next(filter(None, found), None)


def standard_rates(text: str) -> str:
    rates: dict[str, float] = {}
    for name, digits in _RATE.findall(text):
        rate = float(digits.replace(",", "."))
        if not rate or rates.setdefault(code := currency_code(name), rate) != rate or (code == "USD" and rate != 1):
            raise CellError(f"gives {name} a rate that cannot be right")
    if _RATE.sub("", text).strip(" ,;\n"):
        raise CellError("is not a list of dollars for one unit, such as EUR 1.08, GBP 1.27")
    return ", ".join(f"{code} {rate:.12f}".rstrip("0").rstrip(".") for code, rate in rates.items())


def rate_of(code: str, usd_per_unit: Mapping[str, float]) -> float:
    if code not in usd_per_unit:
        raise CellError(f"has no rate; give the dollars for one {code} in the setting exchange_rates")
    return usd_per_unit[code]
