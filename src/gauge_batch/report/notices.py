"""What a reader must be told beside the figures: totals, cautions and assumptions."""

import datetime
from dataclasses import asdict

import polars as pl

from gauge_batch.catalog.prices import RENT_CREDIT
from gauge_batch.planner.planning import Planned
from gauge_batch.report.words import Row, count, usd
from gauge_batch.schema.tables import RANK_BY, SETTING_COLUMNS, Settings

OLD_RENT_DAYS = 90
OLD_PURCHASE_DAYS = 365
LICENCE = "NVIDIA's GeForce driver licence excludes deployment in a data centre; check its current text before buying"


def _age_days(date: str, today: datetime.date) -> float:
    if not date[:4].isdigit():
        return float("inf")
    return (today - datetime.date.fromisoformat(f"{date}-07-01"[:10])).days


def cautions(plan: Planned, today: datetime.date | None = None) -> list[str]:
    """About the GPUs that win a scenario. Only these depend on the day on which the plan is made."""
    today = today or datetime.date.today()
    winners = plan.ranked.filter(pl.col("rank") == 1)
    used = plan.gpus.join(winners, on="gpu_index", how="semi", maintain_order="left").to_dicts()

    def old(price: str, date: str, days: int) -> str:
        return ", ".join(
            f"{gpu['gpu']} ({gpu[date]})"
            for gpu in used
            if gpu[date] and price not in gpu["user_facts"] and _age_days(gpu[date], today) > days
        )

    found = []
    if names := old("usd_per_hour", "rent_date", OLD_RENT_DAYS):
        found.append(f"Bundled rents are over {OLD_RENT_DAYS} days old for {names}; get a quote.")
    if names := old("purchase_usd", "purchase_date", OLD_PURCHASE_DAYS):
        found.append(f"Bundled purchase prices are over a year old for {names}; get a quote.")
    if names := ", ".join(gpu["gpu"] for gpu in used if gpu["class"] == "consumer"):
        found.append(f"{names}: {LICENCE}.")
    if names := ", ".join(gpu["gpu"] for gpu in used if gpu["link_domain"] > gpu["gpus_per_node"]):
        found.append(f"{names}: sold by the rack; the order counts only the nodes that it needs.")
    if tight := winners.filter(pl.col("verdict_code") > 0).height:
        found.append(
            f"The best option is tight, and may not fit, for {count(tight, 'scenario')}; try it before signing."
        )
    return found


def price_basis(gpu: Row) -> tuple[str, str]:
    """Where a GPU's rent and its purchase price come from."""
    rent = purchase = "none known"
    if "usd_per_hour" in gpu["user_facts"]:
        rent = "your quote"
    elif gpu["rent_date"]:
        rent = (
            f"median of {count(gpu['rent_providers'], 'provider')}, {usd(gpu['rent_low_usd'])} to "
            f"{usd(gpu['rent_high_usd'])}, {gpu['rent_date']}"
        )
    if "purchase_usd" in gpu["user_facts"]:
        purchase = "your quote"
    elif gpu["purchase_date"]:
        purchase = f"{gpu['purchase_basis']}, {gpu['purchase_date']}"
        if gpu["purchase_low_usd"] < gpu["purchase_high_usd"]:
            purchase += f"; sources give {usd(gpu['purchase_low_usd'])} to {usd(gpu['purchase_high_usd'])}"
    return rent, purchase


def settings_rows(settings: Settings) -> list[tuple[str, object, bool, str]]:
    """Name, value, whether it is the user's, and meaning."""
    defaults = asdict(Settings())
    return [
        (name, value, value != defaults[name], SETTING_COLUMNS[name].help) for name, value in asdict(settings).items()
    ]


def method(plan: Planned) -> dict[str, str]:
    return {
        "Ranking": (
            f"By {RANK_BY[plan.settings.rank_by]}, among priced options that run and meet every target; fits "
            "comes before tight. With no demand stated, a GPU's best option is its smallest count within 5% of "
            "its lowest cost."
        ),
        "Alternatives": (
            "The variants of one row, and the rows of one group, are alternatives: the order counts only the "
            "best. Whether a variant's quality is acceptable is for its owner to say."
        ),
        "Memory": (
            "Per GPU, on the fullest one, at the worst moment. The verdict is tight where the error band, which "
            "comes from measured runs, spans the limit. GB is 10⁹ bytes and GiB 2³⁰."
        ),
        "Speed": (
            "Latencies are means, not percentiles. The band held two in three measured runs when their study was "
            "left out of the fit, and is wider for GPUs and layouts with few measurements or none. Options whose "
            "cost bands overlap are too close to call."
        ),
        "Engines": (
            "Defaults are those of vLLM 0.20 to 0.33, SGLang 1.0 and TensorRT-LLM of 2026. Other releases can "
            "reserve several GiB more."
        ),
        "Rent or buy": (
            "Owning is the whole order, spares included, switched on all year. Renting is only the GPUs needed, "
            "at on-demand list prices; long contracts cost far less. Payback is never if it would take longer "
            "than the hardware's life."
        ),
        "Prices": f"US dollars. {RENT_CREDIT}.",
    }
