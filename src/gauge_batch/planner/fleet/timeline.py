"""Time as the solver sees it: periods of months in which no demand changes, and levels of the day's load."""

import math
from dataclasses import dataclass
from functools import cache

import polars as pl

from gauge_batch.schema.expressions import Value, c, when
from gauge_batch.schema.offers import COMMITTED_MONTHS, HOURS_PER_MONTH
from gauge_batch.schema.settings import Settings

DAYS_PER_MONTH = HOURS_PER_MONTH / 24
DAY_LEVELS = 12  # two hours each, one on either side of the peak
COARSE_LEVELS = (0, 1, 4, 8)  # the first of those that each coarse level stands for
COARSE_PERIODS = 3
MOST_GROWTH = 1e4


def discount(months: pl.Expr, settings: Settings) -> pl.Expr:
    """What a dollar is worth that is paid so many months from now."""
    return pl.lit(1.0 + settings.discount_rate).pow(-months.cast(pl.Float64) / 12)


def worth(first: pl.Expr, months: Value, settings: Settings) -> pl.Expr:
    """The present value of a dollar a month from month `first`, each paid as its month starts."""
    length = pl.lit(0.0) + months
    if not settings.discount_rate:
        return length
    left = discount(length.floor(), settings)
    whole: pl.Expr = (1 - left) / (1 - (1 + settings.discount_rate) ** (-1 / 12))
    return discount(first - 1, settings) * (whole + (length % 1) * left)


def life_months(settings: Settings) -> int:
    return max(math.floor(settings.life_years * 12 + 0.5), 1)


@cache
def sharpness(average_share: float) -> float:
    """The k at which the mean of sin²ᵏ is this share of its peak."""
    low, high = 0.0, 1e6
    for _ in range(60):
        k = (low + high) / 2
        mean = math.exp(math.lgamma(k + 0.5) - math.lgamma(k + 1)) / math.sqrt(math.pi)
        low, high = (k, high) if mean > average_share else (low, k)
    return low


@dataclass(frozen=True)
class Timeline:
    periods: pl.DataFrame  # `period`, its `first` and `last` month, and the `worth` of a dollar in each of them
    levels: pl.DataFrame  # `level`, from the peak, its `share` of the time, and whether any load `is_on` in it
    months: pl.DataFrame  # for each `scenario` and period: the `active` share of it, `grown` and `most_grown`
    day: pl.DataFrame  # for each scenario and level in which it serves: its `load` over its peak

    @property
    def cells(self) -> int:
        return self.periods.height * self.levels.height


def timeline(demands: pl.DataFrame, settings: Settings, coarse: bool) -> Timeline:
    """`demands` has each scenario's months, growth and `average_share`. A coarse one averages over few cells."""
    active = demands.with_columns(month=pl.int_ranges(c.start_month, c.last_month + 1)).explode("month")
    grown = (1 + c.growth_per_year).pow((c.month - c.start_month) / 12).clip(upper_bound=MOST_GROWTH)
    active = active.select("scenario", "month", "growth_per_year", grown=grown)
    changes = {1, *demands["start_month"], *(demands["last_month"] + 1)}
    firsts = _with_renewals(changes | set(active.filter(c.growth_per_year != 0)["month"].unique()), settings)
    if coarse and len(firsts) > COARSE_PERIODS:
        # Whole years, so that commitments end with a period.
        firsts = list(
            range(1, settings.horizon_months + 1, 12 * math.ceil(settings.horizon_months / 12 / COARSE_PERIODS))
        )
    periods = pl.DataFrame({"first": firsts}).with_row_index("period")
    periods = periods.with_columns(last=c.first.shift(-1).fill_null(settings.horizon_months + 1) - 1)
    length = c.last - c.first + 1
    months = (
        active.with_columns(period=pl.lit(periods["last"]).search_sorted(c.month))
        .join(periods, on="period")
        .group_by("scenario", "period")
        .agg(c.grown.mean().round(9), most_grown=c.grown.max().round(9), active=pl.len() / length.first())
    )
    levels, day = _day(demands.filter(~c.trains), settings.utilisation, coarse)
    return Timeline(periods.with_columns(worth=worth(c.first, length, settings)), levels, months, day)


def _with_renewals(changes: set[int], settings: Settings) -> list[int]:
    """Capacity is acquired when demand changes, or when an earlier term runs out."""
    terms = [*COMMITTED_MONTHS.values(), life_months(settings)]
    firsts: list[int] = []
    for month in range(1, settings.horizon_months + 1):
        if month in changes or any(month - term in firsts for term in terms):
            firsts.append(month)
    return firsts


def _day(services: pl.DataFrame, utilisation: float, coarse: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The hours are sorted by load. A service with no average is at its peak for `utilisation` of them, then off."""
    shares = services["average_share"]
    fine = [n / DAY_LEVELS for n in range(DAY_LEVELS)] if (shares < 1).any() else [0.0]
    kept = [fine[n] for n in COARSE_LEVELS] if coarse and len(fine) > 1 else fine
    off = [utilisation] * (shares.has_nulls() and utilisation < 1)
    slices = pl.DataFrame({"since": sorted({*fine, *off})}).with_columns(
        share=c.since.shift(-1).fill_null(1.0) - c.since,
        level=(c.since.is_in([*kept, *off]).cum_sum() - 1).cast(pl.UInt32),
        step=(c.since * DAY_LEVELS + 1e-9).floor(),
    )
    distinct = shares.drop_nulls().unique()
    k = c.average_share.replace_strict(distinct, pl.Series(map(sharpness, distinct), dtype=pl.Float64), default=None)
    height = when(c.step > 0, ((c.step + 0.5) * math.pi / 2 / DAY_LEVELS).cos(), 1.0)
    day = (
        services.select("scenario", k=k)
        .join(slices, how="cross")
        .filter(c.k.is_not_null() | (c.since < utilisation))
        .group_by("scenario", "level")
        .agg(load=((height.pow(2 * c.k.fill_null(0.0)) * c.share).sum() / c.share.sum()).round(9))
    )
    levels = slices.group_by("level", maintain_order=True).agg(c.share.sum())
    return levels.with_columns(is_on=c.level.is_in(day["level"].unique().implode())), day
