"""Rough costs, by which a market of many GPU types and a sheet of many jobs become a problem that solves quickly."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from gauge_batch.planner.fleet.choices import ON_CAPACITY, Choices, density
from gauge_batch.planner.fleet.supply import OWNED, held, is_hourly
from gauge_batch.planner.fleet.timeline import worth
from gauge_batch.schema.expressions import c, least, most, when
from gauge_batch.schema.settings import Settings

ALONE_TYPES = 2  # of the types that are kept, the best for all the jobs at once
UNSERVED_USD = 1e13


class Effort(NamedTuple):
    types: int
    open_jobs: int  # the dearest; each other job takes its roughly cheapest choice among the roughly best types
    gap: float  # at which the solver may stop, where jobs are many


FULL, BRISK = Effort(5, 60, 0.002), Effort(3, 12, 0.005)


def shortlisted(choices: Choices, settings: Settings, effort: Effort, also: Sequence[int] = ()) -> tuple[Choices, bool]:
    """And whether any job lost choices that the solver might have taken. The types in `also` stay."""
    legs = choices.legs
    owned = choices.offers.filter(term=OWNED)["gpu_index"].implode()
    many = legs["job_key"].n_unique() > effort.open_jobs
    if not many and legs.filter(~c.gpu_index.is_in(owned))["gpu_index"].n_unique() <= effort.types:
        return choices.among(legs), False
    rough, overheads = _rough_costs(choices, settings)
    best, near = _best_types(rough.filter(c.rough_usd.is_not_null()), overheads, owned.explode().to_list(), settings)
    kept = c.gpu_index.is_in(
        [*(best if many else near[: max(effort.types, len(best) + 1)]), *also]
    ) | c.gpu_index.is_in(owned)
    legs = legs.filter(kept.all().over("choice"))
    if many:
        cheapest = rough.filter(kept, c.is_sure).sort("rough_usd", "choice").unique("job_key", keep="first")
        small = cheapest.sort("rough_usd", "job_key", descending=True).slice(effort.open_jobs)
        on_owned = c.gpu_index.is_in(owned) & (c.offer == ON_CAPACITY) & (c.job_key.rank("dense") <= 5 * FULL.open_jobs)
        # A run keeps both ways of paying for its way, since that depends on the others' queue.
        stays = c.way.is_in(small["way"].implode()) & c.trains & (c.job_key.rank("dense") <= 5 * FULL.open_jobs)
        legs = legs.filter(
            ~c.job_key.is_in(small["job_key"].implode())
            | c.choice.is_in(small["choice"].implode())
            | stays
            | (on_owned & (pl.len().over("choice") == 1))
        )
    return choices.among(legs), many


def rough_total_usd(choices: Choices, settings: Settings) -> float:
    """Of every job on its best type, as if nothing were owned."""
    rough, overheads = _rough_costs(choices, settings)
    rough = rough.drop_nulls("rough_usd")
    best, _ = _best_types(rough, overheads, [], settings)
    each = rough.filter(c.gpu_index.is_in(best)).group_by("job_key").agg(c.rough_usd.min())
    return float(each["rough_usd"].sum()) + float(overheads.filter(c.gpu_index.is_in(best))["usd"].sum())


def _rough_costs(choices: Choices, settings: Settings) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each choice as if it paid for no GPU but its own; and for each type, its spare and half an instance."""
    horizon = pl.lit(settings.horizon_months)
    offers = held(choices.offers.with_columns(start=1, months=c.months.fill_null(1)), settings).filter(c.term != OWNED)
    offers = offers.select(
        "pool", "months", "available", hourly=is_hourly(), gpu_usd=c.usd / c.size / worth(c.start, c.end, settings)
    )
    rates = choices.hosts.join(offers, on="pool").with_columns(rate=c.gpu_usd * c.takes)
    terms = rates.group_by("shape", "hourly", "months").agg(c.rate.min(), is_sure=c.available.is_null().any())
    legs = choices.legs.filter(pl.len().over("choice") == 1)
    idle = most(least(c.months, horizon - c.start_month + 1) / (c.last_month - c.start_month + 1), 1.0)
    idle = when(c.months > 36, (horizon - c.start_month + 1) / (c.last_month - c.start_month + 1), idle)
    each = (
        legs.select("choice", "shape", "start_month", "last_month")
        .join(terms, on="shape")
        .group_by("choice")
        .agg(
            c.is_sure.any(),
            by_hour=when(c.hourly, c.rate, None).min(),
            holding=when(~c.hourly, c.rate * idle, None).min(),
        )
    )
    peak = when(c.trains, density(c.mean_grown), (c.work * c.mean_grown - 1e-9).ceil())
    mean = least(most(c.work * c.mean_grown * c.mean_load + 0.5, 1.0), peak)
    served = least(c.by_hour * mean, c.holding * peak, c.holding * mean + c.by_hour * (peak - mean) / 3)
    # A lane is seldom filled by others.
    usd = when(
        c.offer != ON_CAPACITY, c.usd, when(c.trains, c.holding * (peak + peak.ceil()) / 2, served) * c.months_worth
    )
    rough = legs.join(each, on="choice").with_columns(rough_usd=usd.round(2))
    extra = when(c.trains, 0.0, settings.serving_spare_nodes * c.spare) + when(
        c.by_gpu | (c.trains & c.hourly), 0.0, c.size / 2
    )
    overheads = rates.group_by("gpu_index", "trains").agg(
        usd=(extra * c.gpu_usd).min() * worth(pl.lit(1), horizon, settings)
    )
    return rough, overheads.group_by("gpu_index").agg(c.usd.max())


def _best_types(
    rough: pl.DataFrame, overheads: pl.DataFrame, owned: list[int], settings: Settings
) -> tuple[list[int], list[int]]:
    """The best set of types that are not owned, and all in the order in which they deserve the solver's time."""
    import numpy as np  # slow to import, and a grid needs no fleet

    least_usd = rough.group_by("job_key", "gpu_index").agg(c.rough_usd.min()).sort("gpu_index", "job_key")
    table = least_usd.pivot("gpu_index", index="job_key").sort("job_key").drop("job_key").fill_null(UNSERVED_USD)
    usd = {int(name): table[name].to_numpy() for name in table.columns}
    fixed_usd = dict(overheads.rows())
    at_home = np.minimum.reduce([np.full(table.height, UNSERVED_USD), *(usd.pop(n) for n in owned if n in usd)])

    def total(types: tuple[int, ...]) -> float:
        return float(np.minimum.reduce([at_home, *(usd[n] for n in types)]).sum() + sum(fixed_usd[n] for n in types))

    alone = sorted(((n,) for n in usd), key=total)
    pairs = [(a, b) for a in usd for b in usd if a < b and settings.max_gpu_types > 1]
    ranked = sorted([*alone, *pairs], key=total)
    best: tuple[int, ...] = ranked[0] if ranked else ()
    while more := [(*best, n) for n in usd if n not in best]:
        saving = total(best) - total(wider := min(more, key=total))
        if saving <= (0 if len(best) < settings.max_gpu_types else UNSERVED_USD / 2):
            break
        best = wider
    near = dict.fromkeys(n for types in (best, *alone[:ALONE_TYPES], *ranked) for n in types)
    return list(best), list(near)
