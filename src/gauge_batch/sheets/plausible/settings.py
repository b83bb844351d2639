"""Settings that look meant in another unit or currency."""

import math
import re
from collections.abc import Mapping
from typing import Any

from gauge_batch.schema.settings import SETTING_COLUMNS, Settings
from gauge_batch.sheets.money import currency_in
from gauge_batch.sheets.plausible.scenarios import MOST_BARE_SHARE, as_a_share
from gauge_batch.sheets.table import Table

# For each setting, the range in which it looks meant in another unit.
_ODD_SETTINGS = {
    "life_years": (12, math.inf, "is in years, but looks like months"),
    "electricity_usd_per_kwh": (1, math.inf, "is in dollars a kWh, but looks like cents or a MWh"),
    "hosting_usd_per_kw_month": (1000, math.inf, "is for one kW, but looks like a rack's or a year's"),
    "discount_rate": (1e-9, 0.003, "is under 0.3% a year, and looks like a fraction with a % beside it"),
}


def doubt_settings(settings: Settings) -> list[str]:
    said = [f"headroom {as_a_share(settings.headroom)}"] * (settings.headroom >= MOST_BARE_SHARE)
    said += [
        f"{name}, {value:g}, {doubt}"
        for name, (low, high, doubt) in _ODD_SETTINGS.items()
        if low <= (value := getattr(settings, name)) <= high
    ]
    said += [
        f"exchange_rates makes one {code} worth ${rate:g}; if that is the {code} for one dollar, write {1 / rate:.4g}"
        for code, rate in settings.usd_per_unit.items()
        if code in ("EUR", "GBP", "CHF") and rate < 1
    ]
    return [f"the setting {each}" for each in said]


def doubt_bare_settings(table: Table, found: Mapping[str, Any], typed: Mapping[str, tuple[int, str]]) -> None:
    """`typed` has each one's row, and its name, unit and value as they stand there."""
    for name, (row, text) in typed.items():
        if name == "horizon_months" and found.get(name, 12) <= 10 and not re.search("(?i)mo|y(ea)?r|qu|we", text):
            table.report("warning", [row], "value", f"for {name} is taken as months; if it is years, write that")
        is_money = SETTING_COLUMNS[name].measure.startswith("usd")
        if is_money and currency_in(found.get("currency", "USD")) != "USD" and not currency_in(text):
            table.report("warning", [row], "value", f"for {name} is taken as US dollars, whatever the currency")
