"""The fleet as a mixed-integer programme.

Each job takes one choice: a way to run, on capacity or by the hour. Replicas are placed in pools, runs queue on lanes
that are placed like replicas, and a pool holds what is owned, bought, committed or rented in each period and level.
"""

from dataclasses import dataclass

import polars as pl

from gauge_batch.planner.fleet.choices import ON_CAPACITY, Choices, density, own_lanes, replicas
from gauge_batch.planner.fleet.programme import Programme, constant, times
from gauge_batch.planner.fleet.supply import OWNED, held, is_hourly
from gauge_batch.planner.fleet.timeline import Timeline
from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.settings import Settings

LEFT_OUT = 100  # a job, against one GPU type too many
_CELL = ["period", "level"]


@dataclass(frozen=True)
class Solution:
    """What is used, each with its `value`."""

    usd: float  # of what is acquired
    gap: float
    by_shortcut: bool  # the jobs were given their GPU types on averages, or by rough costs
    choices: Choices
    time: Timeline
    legs: pl.DataFrame
    holds: pl.DataFrame
    rents: pl.DataFrame
    placed: pl.DataFrame
    spares: pl.DataFrame
    queued: pl.DataFrame
    spilt: pl.DataFrame

    @property
    def jobs(self) -> int:
        return self.legs["job_key"].n_unique()


class Model:
    def __init__(
        self, choices: Choices, time: Timeline, settings: Settings, signed: pl.DataFrame | None = None
    ) -> None:
        """`signed` holds the `value` of instances of an `offer` that are acquired from month `start` in any case."""
        self._choices, self._time, self._settings, self._programme = choices, time, settings, Programme()
        self._cells = time.periods.join(time.levels, how="cross")
        self._legs = self._choose()
        self._limit_types()
        self._active = self._legs.join(time.months, on="scenario")
        self._placed = self._place()
        self._spares = self._keep_spares()
        self._holds, self._rents = self._acquire(signed)

    def solve(self, gap: float, tidy: bool = False, rounded: bool = False) -> Solution:
        answer = self._programme.solve(gap, tidy, rounded)
        used = (self._legs, self._holds, self._rents, self._placed, self._spares, self._queued, self._spilt)
        return Solution(answer.usd, answer.gap, False, self._choices, self._time, *map(answer.of, used))

    def _choose(self) -> pl.DataFrame:
        """A choice that is `settled` gets no variable."""
        legs, new = self._choices.legs, self._programme.variables
        free = legs.filter(~c.settled).select("job_key", "choice", "usd").unique("choice")
        taken = new(free, ["choice"], usd=c.usd, most=1, whole=1)
        jobs = free.select("job_key").unique()
        left_out = new(jobs, ["job_key"], shortfall=LEFT_OUT, most=1, whole=1)
        self._programme.at_most_zero(["job_key"], times(taken, 1), times(left_out, 1), constant(jobs, -1), exactly=True)
        new(pl.DataFrame({"one": 1}), ["one"], usd=float(legs.filter("settled")["usd"].sum()), least=1, most=1)
        return legs.join(taken.select("choice", "column"), on="choice", how="left", maintain_order="left")

    def _whenever(self, legs: pl.DataFrame, by: list[str], *covers: pl.DataFrame) -> None:
        """For each value of `by`, the `covers` add up to at least 1 if any of these legs is taken."""
        taken = legs.select(*by, "column", job_key=when(c.column.is_null(), -1, c.job_key.cast(pl.Int64))).unique()
        rows = taken.select(*by, "job_key").unique()
        self._programme.at_most_zero(
            [*by, "job_key"], times(taken, 1), *(times(rows.join(x, on=by), -1) for x in covers)
        )

    def _limit_types(self) -> None:
        owned = self._choices.offers.filter(term=OWNED)
        legs = self._legs.join(owned, on="gpu_index", how="anti")
        types = legs.select("gpu_index").unique()
        if types.height > self._settings.max_gpu_types:
            used = self._programme.variables(types, ["gpu_index"], most=1, whole=1)
            beyond = self._programme.variables(types.head(1), ["gpu_index"], shortfall=1, whole=1)
            self._whenever(legs, ["gpu_index"], used)
            allowed = constant(beyond, -self._settings.max_gpu_types)
            self._programme.at_most_zero([], times(used, 1), times(beyond, -1), allowed)

    def _place(self) -> pl.DataFrame:
        """Replicas of each shape in each pool: a service's at each level, and lanes for the whole day."""
        loads = self._active.filter(~c.trains, c.turn.is_null()).join(self._time.day, on="scenario")
        needs = [times(loads, replicas()), self._take_turns(), self._queue().with_columns(level=pl.lit(0, pl.UInt32))]
        wanted = pl.concat(
            need.select("shape", *_CELL, "factor") for need in (x.cast({"factor": pl.Float64}) for x in needs)
        )
        cells = wanted.filter(c.factor > 0).group_by("shape", *_CELL).agg(pl.len()).drop("len")
        keys = cells.join(self._choices.hosts, on="shape").join(self._time.periods, on="period")
        housing = self._choices.offers.filter(term=OWNED).select("pool", each_usd=c.monthly_usd / c.size)
        placed = self._programme.variables(
            keys.join(housing, on="pool", how="left"), ["shape", "pool", *_CELL], whole=c.whole,
            owned_usd=when(c.level == 0, c.takes * c.each_usd.fill_null(0.0) * c.worth),
            untidiness=c.takes * when(c.is_owned, 2, 4),
        )  # fmt: skip
        self._programme.at_most_zero(["shape", *_CELL], *needs, times(placed, -1))
        return placed

    def _take_turns(self) -> pl.DataFrame:
        """Jobs with one `time_share` label need slots for any one of them at its peak."""
        members = self._active.filter(c.turn.is_not_null(), c.offer == ON_CAPACITY)
        slots = members.select("turn", "period", "shape", "trains").unique()
        slots = self._programme.variables(slots, ["turn", "period", "shape"], whole=1, untidiness=1)
        room = members.select("leg", "turn", "period", own=c.shape).join(self._choices.covers, on="own")
        peak = when(c.trains, own_lanes(), replicas(pl.lit(1.0), c.most_grown))
        self._programme.at_most_zero(
            ["leg", "period"], times(members, peak), times(room.join(slots, on=["turn", "period", "shape"]), -c.copies)
        )
        return times(slots.join(self._time.levels, how="cross").filter(~c.trains | (c.level == 0)), 1)

    def _queue(self) -> pl.DataFrame:
        """A lane serves runs no wider than itself, whose shares of its time add up to at most 1.

        What no deadline ties to a lane may spill to the hour. Runs by the hour queue only where instances are limited.
        """
        programme, choices, by = self._programme, self._choices, ["offer", "period"]
        limited = choices.offers.drop_nulls("available")["offer"].cast(pl.Int64).implode()
        runs = self._active.filter(c.trains, ((c.offer == ON_CAPACITY) & c.turn.is_null()) | c.offer.is_in(limited))
        runs = runs.rename({"shape": "own"})
        kinds = runs.select(*by, "own").unique()
        lanes = programme.variables(kinds.rename({"own": "shape"}), [*by, "shape"], whole=1, untidiness=1)
        usable = kinds.join(choices.covers.filter("trains"), on="own").join(lanes, on=[*by, "shape"])
        self._queued = programme.variables(usable.select(*by, "own", "shape"), [*by, "own", "shape"], untidiness=0.01)
        loose = runs.filter(c.offer == ON_CAPACITY).with_columns(factor=density(c.grown) - density(pl.lit(0.0)))
        loose = loose.filter(c.factor > 0)
        spills = loose.select(*by, "own").unique().join(choices.spills, on="own").join(self._time.periods, on="period")
        self._spilt = programme.variables(spills, [*by, "own"], usd=c.instances * c.monthly_usd * c.worth)
        spilt = times(self._spilt, -1)
        programme.at_most_zero([*by, "own"], times(runs, density()), times(self._queued, -1), spilt)
        programme.at_most_zero([*by, "own"], times(self._spilt, 1), times(loose, -c.factor))
        programme.at_most_zero([*by, "shape"], times(self._queued, 1), times(lanes, -1))
        self._whenever(runs.filter(density(pl.lit(0.0)) > 0), [*by, "own"], usable)
        self._rented_lanes = lanes.filter(c.offer != ON_CAPACITY)
        return times(lanes.filter(c.offer == ON_CAPACITY), 1)

    def _keep_spares(self) -> pl.DataFrame:
        """For each type that serves: as many spare GPUs as the largest kind of instance acquired for it holds.

        Nothing is acquired only to be a spare for owned GPUs.
        """
        programme, hosts, count = (
            self._programme,
            self._choices.hosts.filter(~c.trains),
            self._settings.serving_spare_nodes,
        )
        hosts = hosts.with_columns(least_spare=when(c.is_owned, 0.0, c.spare).min().over("shape"))
        legs = self._active.filter(~c.trains, count > 0, replicas(pl.lit(1.0), c.most_grown) > 0)
        legs = legs.join(hosts.select("shape", "least_spare").unique(), on="shape")
        key = ["gpu_index", "period", "least_spare"]
        serves = programme.variables(legs.select(key).unique(), key, most=1, untidiness=0.01)
        self._whenever(legs, key, serves)
        larger = hosts.filter(~c.is_owned, c.spare > c.least_spare, count > 0)
        kind = ["gpu_index", "spare"]
        uses = programme.variables(larger.select(kind).unique(), kind, most=1, whole=1, untidiness=0.01)
        there = self._placed.join(larger.select("shape", "pool"), on=["shape", "pool"])
        peaks = legs.group_by("gpu_index", "period", "job_key").agg(
            most=(replicas(pl.lit(1.0), c.most_grown) * 2).max()
        )
        bounds = peaks.group_by("gpu_index", "period").agg(c.most.sum() * self._time.levels.height)
        programme.at_most_zero([*kind, "period"], times(there, 1), times(uses.join(bounds, on="gpu_index"), -c.most))

        pools = self._choices.hosts.select(
            "gpu_index", "pool", "is_owned", reach=when(c.by_gpu, float("inf"), c.size)
        ).unique()
        keys = serves.select("gpu_index", "period").unique().join(pools, on="gpu_index")
        # Pools that would do equally are taken in one order, or the spares would move from month to month.
        order = 1 + 0.1 * c.reach.is_infinite() + 0.1 * c.pool / (c.pool.max() + 1)
        spares = programme.variables(keys, ["pool", "period"], untidiness=when(c.is_owned, 1.5, order))
        own = serves.with_columns(spare=c.least_spare).filter(c.spare > 0)
        both = serves.join(uses, on="gpu_index", suffix="_of_use").filter(c.spare > c.least_spare)
        room = pl.concat(x.select(*key, "spare") for x in (own, both)).join(spares, on=["gpu_index", "period"])
        gpus = count * c.spare
        if_both = [times(both, gpus), times(both.with_columns(column=c.column_of_use), gpus), constant(both, -gpus)]
        programme.at_most_zero([*key, "spare"], times(own, gpus), *if_both, times(room.filter(c.reach >= c.spare), -1))
        return spares

    def _acquire(self, signed: pl.DataFrame | None) -> tuple[pl.DataFrame, pl.DataFrame]:
        programme, offers, levels = self._programme, self._choices.offers, self._time.levels
        lanes = self._placed.filter("trains").drop("level").join(levels, how="cross")
        spares = self._spares.join(levels.filter("is_on"), how="cross")
        uses = [times(self._placed.filter(~c.trains), c.takes), times(lanes, c.takes), times(spares, 1)]
        cells = pl.concat(use.select("pool", *_CELL) for use in uses).unique()

        starts = (
            cells.select("pool", "period").unique().join(self._time.periods, on="period").select("pool", start=c.first)
        )
        keys = held(offers.drop_nulls("months").join(starts, on="pool"), self._settings)
        fixed = keys.select("offer", "start", value=0.0).clear() if signed is None else signed
        keys = keys.join(fixed, on=["offer", "start"], how="left")
        holds = programme.variables(keys, ["offer", "start"], usd=c.usd, least=c.value.fill_null(0.0), whole=1).drop(
            "value"
        )
        holding = holds.join(self._time.periods, how="cross").filter(c.start <= c.first, c.first <= c.end)
        # On a coarse timeline a term may end within a period.
        holding = holding.with_columns(covered=((c.end - c.first + 1) / (c.last - c.first + 1)).clip(0, 1))

        keys = offers.filter(is_hourly()).join(cells, on="pool").join(self._cells, on=_CELL)
        rents = programme.variables(
            keys,
            ["offer", *_CELL],
            usd=c.monthly_usd * c.share * c.worth,
            whole=c.size > 1,
            most=c.available.fill_null(float("inf")),
        )
        owned = offers.filter(term=OWNED).join(cells, on="pool")
        programme.at_most_zero(
            ["pool", *_CELL], *uses, times(rents, -c.size), constant(owned, -c.size * c.available),
            times(holding.join(cells, on=["pool", "period"]), -c.size * c.covered),
        )  # fmt: skip
        self._respect_limits(holding.drop_nulls("available"), rents)
        return holds, rents

    def _respect_limits(self, holding: pl.DataFrame, rents: pl.DataFrame) -> None:
        limits = constant(holding.unique(["stock", "period"]), -c.available)
        self._programme.at_most_zero(["stock", "period"], times(holding, 1), limits)
        offers = self._choices.offers.select(c.offer.cast(pl.Int64), "pool", "size", "available")
        lanes = self._rented_lanes.join(offers, on="offer").join(
            self._choices.hosts.select("shape", "pool", "takes"), on=["shape", "pool"]
        )
        lanes = lanes.join(self._time.levels, how="cross")
        beside = rents.cast({"offer": pl.Int64}).join(lanes, on=["offer", *_CELL], how="semi")
        limits = constant(lanes.unique(["offer", *_CELL]), -c.available)
        self._programme.at_most_zero(
            ["offer", *_CELL], times(lanes, (c.takes / c.size).ceil()), times(beside, 1), limits
        )
