"""A solution as lines to order, what each costs month by month, and which jobs run on it."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from gauge_batch.planner.fleet.choices import ON_CAPACITY, busy, density, own_lanes, replicas
from gauge_batch.planner.fleet.model import Solution
from gauge_batch.planner.fleet.supply import OWNED, is_hourly
from gauge_batch.planner.fleet.timeline import DAYS_PER_MONTH, discount
from gauge_batch.schema.expressions import c, least, when
from gauge_batch.schema.settings import Settings

_LINE = ["offer", "start"]
_USE = {"offer": pl.UInt32, "start": pl.Int64, "month": pl.Int64, "instances": pl.Float64, "billed": pl.Float64}


def _used(rows: pl.DataFrame, **columns: pl.Expr | int) -> pl.DataFrame:
    return rows.with_columns(**columns).select(c(name).cast(kind) for name, kind in _USE.items())


@dataclass(frozen=True)
class Ledger:
    solution: Solution
    settings: Settings

    @cached_property
    def _months(self) -> pl.DataFrame:
        periods = self.solution.time.periods
        return periods.select("period", month=pl.int_ranges(c.first, c.last + 1)).explode("month")

    @cached_property
    def _active(self) -> pl.DataFrame:
        return self.solution.legs.join(self.solution.time.months, on="scenario")

    @cached_property
    def _peaks(self) -> pl.DataFrame:
        """What each pool holds of each shape at the peak: all that it `takes`, and the spare GPUs within runs."""
        spare = self.solution.choices.legs.group_by("shape").agg(spare_width=(c.width - c.gpus).max())
        return self.solution.placed.filter(level=0).join(spare, on="shape")

    @cached_property
    def _by_hour(self) -> pl.DataFrame:
        """Runs that are rented in each month: `billed` in instance-months, and the `lanes` that they queue on."""
        runs = self._active.filter(c.offer != ON_CAPACITY).join(self._months, on="period")
        left = (c.work / DAYS_PER_MONTH - (c.month - c.start_month)).clip(0, 1)
        runs = runs.with_columns(under_way=when(c.once, left, busy(c.grown)), share=density())
        spilt = self.solution.spilt.join(self._months, on="period").with_columns(
            offer=c.hourly_offer, shape=c.own, under_way=c.value, share=c.value
        )
        both = pl.concat(x.select("offer", "month", "shape", "instances", "under_way", "share") for x in (runs, spilt))
        sizes = self.solution.choices.legs.group_by("shape").agg(c.width.first(), spare_width=(c.width - c.gpus).max())
        rows = (
            both.filter(c.under_way > 0).join(sizes, on="shape").sort("offer", "month", -c.instances, "shape", "share")
        )
        queued = (c.share.cum_sum() - 1e-6).ceil().clip(1)
        return rows.with_columns(lanes=(queued - queued.shift(1).fill_null(0)).over("offer", "month"))

    @cached_property
    def _owned(self) -> pl.DataFrame:
        """The GPUs in use in each owned pool and period, and the share of the time for which each is paid."""
        on_capacity = self._active.filter(c.trains, c.offer == ON_CAPACITY)
        length = when(c.once, c.work / DAYS_PER_MONTH / (c.last_month - c.start_month + 1), busy(c.grown))
        working = on_capacity.group_by("gpu_index", "period").agg(working=(length * c.width).sum())
        peaks = self._peaks.join(working, on=["gpu_index", "period"], how="left").with_columns(gpus=c.value * c.takes)
        laned = when(c.trains, c.gpus).sum().over("gpu_index", "period")
        peaks = peaks.with_columns(paid=c.gpus * when(c.trains, least(c.working / laned, 1.0), 1.0))
        used = (
            peaks.filter("is_owned")
            .group_by("gpu_index", "pool", "period")
            .agg(c("gpus", "paid").sum(), serves=(~c.trains).any())
        )
        spares = self.solution.spares
        rows = used.join(
            spares.filter("is_owned").select("gpu_index", "pool", "period", spare=c.value),
            on=["gpu_index", "pool", "period"],
            how="full",
            coalesce=True,
        )
        rows = (
            rows.with_columns(c("gpus", "paid", "spare").fill_null(0.0))
            .group_by("gpu_index", "period")
            .agg(c("gpus", "paid", "spare").sum(), c.serves.any())
        )
        owned = (
            self.solution.choices.offers.filter(term=OWNED)
            .group_by("gpu_index")
            .agg(c.offer.min(), c.size.max(), owned=(c.size * c.available).sum())
        )
        kept = spares.group_by("gpu_index", "period").agg(kept=c.value.sum())
        rows = rows.join(owned, on="gpu_index").join(kept, on=["gpu_index", "period"], how="left")
        wanted = when(c.serves, (self.settings.serving_spare_nodes * c.size - c.kept.fill_null(0.0)).clip(0))
        free = c.owned - c.gpus - c.spare
        rows = rows.with_columns(more=when(free >= wanted, wanted), unspared=(free < wanted) & c.kept.is_null())
        return rows.with_columns(c("gpus", "paid", "spare") + when(c.more > 0, c.more), before=c.spare).with_columns(
            gpus=(c.gpus + c.before).round(3).ceil(), paid=c.paid + c.before
        )

    @property
    def unspared(self) -> pl.DataFrame:
        """The owned types that serve with no room for a spare, and in how many `months`."""
        months = self._owned.filter("unspared").join(self._months, on="period")
        return months.group_by("gpu_index").agg(months=pl.len())

    @property
    def paused_for(self) -> pl.Series:
        """The jobs whose runs share GPUs, and would be late if they waited for another job's run to end."""
        by = ["gpu_index", "period"]
        lanes = self._peaks.filter("trains").group_by(by).agg(lane_gpus=(c.value * c.width).sum())
        runs = self._active.filter(c.trains, c.offer == ON_CAPACITY, c.turn.is_null()).join(lanes, on=by)
        sharing = runs.filter((own_lanes() * c.width).sum().over(by) > c.lane_gpus + 1e-3)
        longest = sharing.sort(-c.work, "job_key")
        wait_days = when(c.job_key == c.job_key.first(), c.work.shift(-1), c.work.first()).over(by)
        return longest.filter(wait_days + c.work > c.deadline_days)["job_key"].unique()

    @property
    def overbooked(self) -> pl.Series:
        """The jobs that take turns on one GPU type, and whose runs would not fit one after another."""
        by = ["turn", "gpu_index", "period"]
        runs = self._active.filter(c.trains, c.offer == ON_CAPACITY, c.turn.is_not_null())
        room_gpus = (own_lanes() * c.width).max().over(by)
        return runs.filter((busy(c.grown) * c.width).sum().over(by) > room_gpus + 1e-6)["job_key"].unique()

    @cached_property
    def cash(self) -> pl.DataFrame:
        """For each line and month: its `instances` at the peak, those `billed` on average, and the money."""
        solution = self.solution
        holding = solution.holds.with_columns(month=pl.int_ranges(c.start, c.end + 1)).explode(
            "month", empty_as_null=False
        )
        rents = (
            solution.rents.sort("level")
            .group_by("offer", "period")
            .agg(instances=c.value.max(), billed=(c.value * c.share).sum())
        )
        parts = [
            _used(holding, instances=c.value, billed=c.value),
            _used(rents.join(self._months, on="period"), start=0),
            _used(self._by_hour, start=0, instances=c.lanes * c.instances, billed=c.under_way * c.instances),
            _used(
                self._owned.join(self._months, on="period"), start=0, instances=c.gpus / c.size, billed=c.paid / c.size
            ),
        ]
        use = pl.concat(parts).sort("billed").group_by(*_LINE, "month").agg(c("instances", "billed").sum().round(9))
        rows = use.join(solution.choices.offers, on="offer").sort(*_LINE, "month")
        rows = rows.join(
            solution.holds.select(*_LINE, "end", "credit_usd"), on=_LINE, how="left", maintain_order="left"
        )
        rows = rows.with_columns(
            paid_usd=c.billed * (c.monthly_usd + when(c.month == c.start, c.outlay_usd)),
            credited_usd=when((c.month == c.end).fill_null(False), c.billed * c.credit_usd),
        )
        usd = c.paid_usd * discount(c.month - 1, self.settings) - c.credited_usd * discount(c.month, self.settings)
        return rows.with_columns(usd=usd, discount=discount(c.month - 1, self.settings))

    @cached_property
    def usd(self) -> float:
        return float(self.cash["usd"].sum())

    @cached_property
    def owned_usd(self) -> float:
        return float(self.cash.filter(term=OWNED)["usd"].sum())

    @cached_property
    def owed_usd(self) -> float:
        """On commitments, after the horizon."""
        beyond = when(c.term != "purchase", (c.start + c.months - 1 - c.end) * c.value * c.monthly_usd)
        return float(self.solution.holds.select(beyond.sum()).item())

    @cached_property
    def compared_usd(self) -> float:
        """With what is owed after the horizon, where no job is left to use it."""
        return self.usd + float(self.solution.holds.select((c.value * c.unused_usd).sum()).item())

    @property
    def outlay_usd(self) -> float:
        """The price of all that is bought."""
        return float(self.solution.holds.select((c.value * c.outlay_usd).sum()).item())

    @cached_property
    def lines(self) -> pl.DataFrame:
        """Owned GPUs first, then what is bought, committed and rented."""
        sums = self.cash.group_by(_LINE).agg(
            c.instances.max(), c.usd.sum(), start_month=c.month.min(), end_month=c.month.max(), billed=c.billed.sum()
        )
        rows = sums.join(self.solution.choices.offers, on="offer").join(self._spare_gpus(), on=_LINE, how="left")
        rows = rows.with_columns(
            gpus=(c.instances * c.size).round(3).ceil(),
            instances=c.instances.round(3).ceil(),
            spare_gpus=c.spare_gpus.fill_null(0.0),
        )
        order = [c.term != OWNED, is_hourly(), c.start_month, c.term != "purchase", -c.months, "gpu_index", "offer"]
        return rows.sort(order).with_row_index("line")

    def _spare_gpus(self) -> pl.DataFrame:
        """A pool's spares are counted to what is rented all day, and then to what it held first, and its renewals."""
        solution = self.solution
        in_pools = pl.concat([
            solution.spares.filter(~c.is_owned).select("pool", "period", spare=c.value),
            self._peaks.filter(~c.is_owned).select("pool", "period", spare=c.value * c.spare_width),
        ]).group_by("pool", "period").agg(c.spare.sum())  # fmt: skip
        all_day = solution.rents.group_by("offer", "pool", "period").agg(
            start=pl.lit(0, pl.Int64),
            gpus=when(pl.len() >= solution.time.levels["is_on"].sum(), (c.value * c.size).min()),
        )
        holding = solution.holds.join(solution.time.periods, how="cross").filter(c.first.is_between(c.start, c.end))
        lines = pl.concat([all_day, holding.select("offer", "pool", "period", "start", gpus=c.value * c.size)])
        lines = lines.join(in_pools, on=["pool", "period"]).sort(c.start > 0, (c.start - 1) % 12, "start", "offer")
        earlier = (c.gpus.cum_sum() - c.gpus).over("pool", "period")
        counted = lines.select(*_LINE, "period", spare=(c.spare - earlier).clip(0, c.gpus)).join(
            self._months, on="period"
        )
        in_runs = (
            self._peaks.filter("is_owned").group_by("gpu_index", "period").agg(more=(c.value * c.spare_width).sum())
        )
        # An owned line shows the most GPUs that are in use, and so the spares of that month.
        owned = (
            self._owned.drop("more")
            .join(in_runs, on=["gpu_index", "period"], how="left")
            .with_columns(spare=c.spare + c.more.fill_null(0.0))
            .sort(-c.gpus, "spare", "period")
            .unique("offer", keep="first")
            .join(self._months, on="period")
        )
        parts = (
            counted,
            owned.with_columns(start=0),
            self._by_hour.with_columns(start=0, spare=c.lanes * c.spare_width),
        )
        every = pl.concat(
            part.select(c.offer.cast(pl.UInt32), c.start.cast(pl.Int64), "month", "spare") for part in parts
        )
        return every.group_by(*_LINE, "month").agg(c.spare.sum()).group_by(_LINE).agg(spare_gpus=c.spare.max().round())

    @cached_property
    def months(self) -> pl.DataFrame:
        """GPUs that the jobs need at the peak, those held and those rented then; and the present value spent so far."""
        needs = pl.concat([
            self._peaks.join(self._months, on="period").select("month", needed=c.value * (c.width - c.spare_width)),
            self._by_hour.select("month", needed=c.lanes * (c.width - c.spare_width)),
        ])  # fmt: skip
        gpus = c.instances * c.size
        sums = self.cash.group_by("month").agg(
            c("paid_usd", "credited_usd", "usd").sum(),
            held=gpus.filter(~is_hourly()).sum().round(),
            rented=gpus.filter(is_hourly()).sum().round(),
        )
        rows = self._months.drop("period").join(
            needs.group_by("month").agg(c.needed.sum().round()), on="month", how="left"
        )
        return (
            rows.join(sums, on="month", how="left")
            .sort("month")
            .with_columns(pl.exclude("month").fill_null(0.0))
            .with_columns(spent_usd=c.usd.cum_sum(), discount=discount(c.month - 1, self.settings))
        )

    @cached_property
    def on_lines(self) -> pl.DataFrame:
        """Each `leg` with each `line` that it runs on. Like replicas fill their pools in turn, the owned first."""
        solution, by = self.solution, ["shape", "period"]
        active = self._active.filter(c.offer == ON_CAPACITY)
        alone = active.filter(c.turn.is_null())
        queued = alone.filter("trains").rename({"shape": "own"}).join(solution.queued, on=["offer", "period", "own"])
        amounts = pl.concat([
            alone.filter(~c.trains).select("leg", *by, amount=replicas(pl.lit(1.0), c.grown)),
            queued.select("leg", *by, amount=c.value_right * density() / density().sum().over("own", *by)),
        ]).sort("amount", "leg", descending=[True, False]).filter(c.amount > 0)  # fmt: skip
        wanted = amounts.with_columns(high=c.amount.cum_sum().over(by)).with_columns(low=c.high - c.amount)
        room = self._peaks.sort(~c.is_owned, "pool").select(*by, "pool", "value", top=c.value.cum_sum().over(by))
        filled = wanted.join(room, on=by).filter(c.low < c.top - 1e-7, c.high > c.top - c.value + 1e-7)
        turns = (
            active.filter(c.turn.is_not_null())
            .select("leg", "period", own=c.shape)
            .join(solution.choices.covers, on="own")
            .join(room, on=by)
        )
        pools = (
            pl.concat(x.select("leg", "pool", "period") for x in (filled, turns))
            .unique()
            .join(self._months, on="period")
        )
        owned = c.pool.min().over("gpu_index", c.term == OWNED)
        homes = solution.choices.offers.select("pool", home=when(c.term == OWNED, owned, c.pool)).unique()
        billed = self.cash.select(*_LINE, "month", "term", home=c.pool).join(
            self.lines.select(*_LINE, "line"), on=_LINE
        )
        rented = solution.rents.join(self._months, on="period")
        billed = pl.concat([billed.filter(~is_hourly()), billed.join(rented, on=["offer", "month"], how="semi")])
        in_pools = pools.join(homes, on="pool").join(billed, on=["home", "month"])
        hourly = self.lines.filter(is_hourly()).select("line", c.offer.cast(pl.Int64))
        spilt = (
            alone.filter("trains")
            .join(solution.spilt.select("period", "hourly_offer", shape=c.own), on=by)
            .with_columns(offer=c.hourly_offer)
        )
        parts = (in_pools, solution.legs.join(hourly, on="offer"), spilt.join(hourly, on="offer"))
        found = pl.concat(part.select("leg", "line") for part in parts).unique()
        # A line that holds only spares is there for its type's services.
        idle = (
            self.lines.join(found, on="line", how="anti")
            .select("line", "gpu_index")
            .join(solution.legs.filter(~c.trains), on="gpu_index")
        )
        return pl.concat([found, idle.select("leg", "line")]).sort("line", "leg")
