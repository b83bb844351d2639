"""The warnings that apply to a plan."""

import datetime

import polars as pl

OLD_RENT_DAYS = 90
OLD_PURCHASE_DAYS = 365
LICENCE = "NVIDIA's GeForce driver licence excludes deployment in a data centre; check its current text before buying"


def _age_days(date: str, today: datetime.date) -> float:
    if not date[:4].isdigit():
        return float("inf")
    return (today - datetime.date.fromisoformat(f"{date}-07-01"[:10])).days


def cautions(ranking: pl.DataFrame, gpus: pl.DataFrame, today: datetime.date) -> list[str]:
    """About the GPUs that win a scenario. Only these depend on the day on which the plan is made."""
    winners = ranking.filter(pl.col("rank") == 1)
    used = gpus.join(winners, on="gpu_index", how="semi", maintain_order="left").to_dicts()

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
        scenarios = f"{tight:,} scenario{'s' * (tight > 1)}"
        found.append(f"The best option is tight, and may not fit, for {scenarios}; try it before signing.")
    return found
