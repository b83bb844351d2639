"""How figures are written for people. The page, the workbook's text and the terminal all use these."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from gauge_batch.schema.offers import CURRENCY_SIGNS
from gauge_batch.schema.outputs import NO
from gauge_batch.schema.settings import UNIT_BYTES, Settings

Row = Mapping[str, Any]
MISSING = "–"
ON_PAPER = "speed from the data sheet alone"
RENT_CREDIT = "GPU rental price data by gpurentalprices.com, CC BY 4.0"


class Currency(NamedTuple):
    code: str = "USD"
    sign: str = "$"
    usd_per_unit: float = 1.0


CURRENCY = ContextVar("currency", default=Currency())  # noqa: B039 (immutable)


def figure(value: float | None, digits: int = 3) -> str:
    """An estimate, to no more digits than it deserves."""
    if value is None or not math.isfinite(value):
        return MISSING
    places = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    text = f"{round(value, places):,.{max(places, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def whole(value: float | None) -> str:
    return MISSING if value is None else f"{value:,.0f}"


@contextmanager
def reading(settings: Settings) -> Iterator[None]:
    """Within this, sums of dollars are written in the reader's currency."""
    code = settings.currency
    token = CURRENCY.set(Currency(code, CURRENCY_SIGNS.get(code, f"{code}\u00a0"), settings.usd_per_unit[code]))
    try:
        yield
    finally:
        CURRENCY.reset(token)


def usd(value: float | None, cents_below: float = 1000) -> str:
    if value is None:
        return "no price"
    _, sign, usd_per_unit = CURRENCY.get()
    if 0 < (value := value / usd_per_unit) < 0.1:
        return sign + figure(value, 2)
    value += 1e-9  # half a cent rounds up, as it does in a spreadsheet
    return f"{sign}{value:,.2f}" if value < cents_below else f"{sign}{value:,.0f}"


def rough_usd(value: float | None) -> str:
    """For a cost that rests on estimated speed, where cents would claim too much."""
    return usd(value, cents_below=100)


def round_usd(value: float, digits: int = 3) -> str:
    """For a sentence: $2.14M."""
    _, sign, usd_per_unit = CURRENCY.get()
    value = float(f"{value / usd_per_unit:.{digits}g}")
    scale, suffix = next((pair for pair in ((1e9, "B"), (1e6, "M")) if value >= pair[0]), (1, ""))
    return f"{sign}{figure(value / scale, digits)}{suffix}" if value >= 10 else usd(value * usd_per_unit)


def percent(value: float | None, signed: bool = False) -> str:
    return MISSING if value is None else f"{round(value, 2) + 0:{'+' * signed},.0%}".replace("-", "−")


def size(value_bytes: float | None, units: str) -> str:
    if value_bytes is None:
        return MISSING
    value = value_bytes / UNIT_BYTES[units]
    return f"{value:,.0f} {units}" if units == "MiB" else f"{value:,.1f} {units}"


def duration(days: float | None) -> str:
    return f"{figure(days * 24)} hours" if days and days < 1 else f"{figure(days)} days"


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'s' * (number != 1)}"


def setting(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,.15g}" if isinstance(value, float | int) else str(value or MISSING)


def name(row: Row) -> str:
    return f"{row['id']} ({row['variant']})" if row["variant"] else str(row["id"])


def hardware(row: Row) -> str:
    """Replicas of something that cannot run would mean nothing."""
    return f"{row['total_gpus' if row['verdict'] in ('fits', 'tight') else 'gpus']:,.0f} × {row['gpu']}"


def on_paper(row: Row, key: str = "evidence") -> str:
    """What follows a pick whose speed nobody has measured."""
    return f" ({ON_PAPER})" if row[key] == "spec" else ""


def chance(value: float) -> str:
    """That the pick is really the better of two."""
    if not 0.05 < value < 0.95:
        return "almost certain" if value > 0.5 else "next to no chance"
    return "an even chance" if (tenths := round(10 * value)) == 5 else f"about {count(tenths, 'chance')} in 10"


def placement(row: Row) -> str:
    replicas = f"{count(row['replicas'], 'replica')} of " if row["verdict_code"] < NO and row["replicas"] > 1 else ""
    batch = (
        f" · up to {count(row['batch_size'], 'request')} at once"
        if row["mode"] != "training" and row["has_demand"]
        else ""
    )
    return f"{replicas}{row['layout']}{batch}"


def work_unit(row: Row) -> str:
    return "a run" if row["run_usd"] is not None else "an hour" if row["has_demand"] else "per M tokens"


def work_cost(row: Row) -> str:
    """The rent of the same work, in the unit that the row's demand calls for."""
    if row["usd_per_hour"] is None:
        return "no rental price"
    unit = work_unit(row)
    amount = usd(row["usd_per_hour"]) if unit == "an hour" else rough_usd(row["run_usd"] or row["usd_per_mtok"])
    return f"{amount} {unit}"


def latencies(row: Row) -> list[tuple[str, float | None, float | None]]:
    """Each latency that the limits apply to: what it is, its value and its limit."""
    prefix = "loaded_" * row["has_demand"]

    def title(words: str, percentile: float | None) -> str:
        return f"{words}, p{percentile:g}" if percentile and row["has_demand"] else words

    return [
        (title("First token", row["first_percentile"]), row[f"{prefix}ttft_ms"], row["max_ttft_ms"]),
        (title("Each later token", row["later_percentile"]), row[f"{prefix}tpot_ms"], row["max_tpot_ms"]),
    ]


def margins(row: Row) -> list[str]:
    """Each target with what the option reaches."""
    unit, targets = (
        ("days", [("Takes", row["days"], row["deadline_days"])]) if row["trains"] else ("ms", latencies(row))
    )
    return [
        f"{label}{':' * (',' in label)} {figure(own)} of {limit:,.6g} {unit}"
        for label, own, limit in targets
        if limit is not None and own is not None
    ]


def rate(requests_per_s: float | None) -> str:
    return f"{figure(requests_per_s)} requests/s"


def has_limits(row: Row) -> bool:
    return row["max_ttft_ms"] is not None or row["max_tpot_ms"] is not None


def yours(user_facts: str) -> str:
    """What the user has given for a GPU, in two or three words."""
    facts = set(user_facts.split(", ")) - {"", "owned"}
    if facts == {"purchase_usd"}:
        return "your purchase price"
    return "your quote" if "usd_per_hour" in facts else "your figures" * bool(facts)


def quoted(row: Row) -> bool:
    """Whether the row's rent rests on a price or a specification of the user's own."""
    return bool(set(row["user_facts"].split(", ")) - {"", "owned", "purchase_usd"})
