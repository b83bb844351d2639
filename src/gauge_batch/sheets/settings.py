"""Settings from all their sources, checked against each other and in their standard spellings."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from gauge_batch.catalog.gpus import find_gpu, gpu_spellings
from gauge_batch.schema.offers import OFFER_COLUMNS
from gauge_batch.schema.problems import CellError, InputError
from gauge_batch.schema.settings import SETTING_COLUMNS, Settings
from gauge_batch.sheets.cells import parse_cell
from gauge_batch.sheets.facts import parse_setting
from gauge_batch.sheets.money import currency_code, rate_of, standard_rates
from gauge_batch.sheets.numbers import Style


def _read(what: str, value: Any, read: Callable[[Any], Any]) -> Any:
    try:
        return read(value)
    except CellError as error:
        raise InputError(f"{what} {value!r} {error}") from None


def _listed(text: str) -> list[str]:
    return [word.strip() for word in re.split("[,;]", text) if word.strip()]


def settled(found: dict[str, Any], stated: Mapping[str, object]) -> Settings:
    for name, value in stated.items():
        if name not in SETTING_COLUMNS:
            raise InputError(f"{name!r} is not a setting; there are {', '.join(SETTING_COLUMNS)}")
        found = found | _read(f"setting {name}:", value, partial(parse_setting, name))
    settings = Settings(**found)
    terms = _read("setting terms:", settings.terms, lambda text: parse_cell(text, OFFER_COLUMNS["term"], Style()))
    settings = replace(
        settings,
        terms=", ".join(terms),
        providers=", ".join(_listed(settings.providers)),
        currency=_read("setting currency:", settings.currency, currency_code),
        exchange_rates=_read("setting exchange_rates:", settings.exchange_rates, standard_rates),
    )
    _read("setting currency:", settings.currency, lambda code: rate_of(code, settings.usd_per_unit))
    return settings


def with_known_gpus(settings: Settings, gpus: pl.DataFrame) -> Settings:
    vendors, spellings = sorted(set(gpus["vendor"])), gpu_spellings(gpus)
    makers = [word.casefold() for word in _listed(settings.vendors)]
    if unknown := [maker for maker in makers if maker not in vendors]:
        raise InputError(f"vendor {unknown[0]!r} is not known; there are {', '.join(vendors)}")
    only = [_read("GPU", word, lambda word: find_gpu(word, spellings)) for word in _listed(settings.only_gpus)]
    return replace(settings, vendors=", ".join(makers), only_gpus=", ".join(only))
