"""What each job may choose: a way to run and, for a run, whether on capacity or by the hour."""

from dataclasses import dataclass, replace

import polars as pl

from gauge_batch.planner.fleet.supply import OWNED, SHAPE, hosts, is_hourly, undominated
from gauge_batch.planner.fleet.timeline import DAYS_PER_MONTH, worth
from gauge_batch.schema.expressions import c, least, most, when
from gauge_batch.schema.settings import Settings

ON_CAPACITY = -1  # in place of the `offer` by whose hour a run is paid
SPLIT_JOBS = 10  # the largest services, which may run partly on owned GPUs and partly on another type
_OF_WAY = [
    "way", "job_key", "scenario", "gpu_index", "shape", "trains", "width", "gpus", "work", "turn", "once",
    "start_month", "last_month", "runs_per_month", "deadline_days", "allowed_days", "months_worth", "mean_grown",
    "peak_grown", "mean_load",
]  # fmt: skip


@dataclass(frozen=True)
class Choices:
    legs: pl.DataFrame  # a `choice` has one, or two where a service is split
    offers: pl.DataFrame
    hosts: pl.DataFrame
    covers: pl.DataFrame  # each `shape` of slot that holds `copies` of a job's `own`
    spills: pl.DataFrame  # for the shape of each run, its cheapest hours

    def among(self, legs: pl.DataFrame) -> "Choices":
        """Only these. A job's one choice is `settled` where nothing can keep it from running."""
        offers = self.offers.join(legs, on="gpu_index", how="semi", maintain_order="left")
        limitless = offers.filter(c.available.is_null())
        sure = when(
            c.offer == ON_CAPACITY,
            c.shape.is_in(self.hosts.join(limitless, on="pool", how="semi")["shape"].implode()),
            c.offer.is_in(limitless["offer"].cast(pl.Int64).implode()),
        )
        settled = (c.choice.n_unique().over("job_key") == 1) & sure.all().over("job_key")
        hosted = self.hosts.join(legs, on="shape", how="semi", maintain_order="left")
        return replace(self, legs=legs.with_columns(settled=settled), offers=offers, hosts=hosted)


def replicas(load: pl.Expr = c.load, grown: pl.Expr | None = None) -> pl.Expr:
    """Of a service's leg in a cell. A coarse cell takes the mean over its months, and at the peak the most."""
    at_peak = c.level == 0
    exact = c.work * load * (when(at_peak, c.most_grown, c.grown) if grown is None else grown) - c.relief
    count = least((exact - 1e-9).ceil().clip(when(c.relief > 0, 0.0, 1.0)).abs(), c.most_replicas)  # never -0
    return count * when(at_peak, 1.0, c.active) if grown is None else count


def busy(grown: pl.Expr) -> pl.Expr:
    """How many of a job's runs are under way, on average."""
    return when(c.once, c.work / c.allowed_days, c.runs_per_month * grown * c.work / DAYS_PER_MONTH)


def density(grown: pl.Expr = c.grown) -> pl.Expr:
    """The share of a lane that a job's runs need. Within a sum of 1, all end in time whenever they start."""
    return most(busy(grown), least(c.work / c.deadline_days, 1.0))


def own_lanes() -> pl.Expr:
    """That a job's runs would take if they shared none."""
    return (density() - 1e-9).ceil()


def choices(ways: pl.DataFrame, offers: pl.DataFrame, settings: Settings) -> Choices:
    offers = undominated(offers.join(ways, on="gpu_index", how="semi"))
    shapes = ways.select("shape", *SHAPE).unique()
    hosted = hosts(shapes, offers)
    priced = hosted.select("shape", "pool", "takes", "trains").join(offers, on="pool")
    hourly = priced.filter(is_hourly(), c.trains).with_columns(instances=(c.takes / c.size).ceil())
    hourly = hourly.filter((c.instances <= c.available).fill_null(True)).sort(c.instances * c.price_usd, "offer")
    unlimited = c.available.is_null()
    hourly = hourly.filter((unlimited.cum_sum() - unlimited).over("shape") == 0)
    hourly = hourly.select("shape", c.offer.cast(pl.Int64), "instances", "monthly_usd", "available")

    legs = ways.select(_OF_WAY).with_columns(relief=0.0, most_replicas=pl.lit(None, pl.Float64))
    months = when(c.once, worth(c.start_month, c.work / DAYS_PER_MONTH, settings), busy(c.mean_grown) * c.months_worth)
    by_hour = legs.join(hourly, on="shape").with_columns(usd=c.instances * c.monthly_usd * months)
    on_capacity = legs.join(priced.filter(~c.trains | ~is_hourly()), on="shape", how="semi")
    on_capacity = on_capacity.with_columns(offer=pl.lit(ON_CAPACITY, pl.Int64), usd=0.0)
    whole = pl.concat([on_capacity, by_hour.drop("monthly_usd", "available")], how="diagonal")
    whole = whole.sort("way", "offer").with_row_index("choice")
    every = pl.concat([whole, _split(whole, hosted, offers)], how="diagonal_relaxed").with_row_index("leg")
    covers = shapes.select(
        "gpu_index", own=c.shape, own_width=c.width, own_network=c.network, own_host_gib=c.host_gib
    ).join(shapes, on="gpu_index")
    covers = covers.filter(c.width >= c.own_width, c.network >= c.own_network, c.host_gib >= c.own_host_gib)
    spills = hourly.filter(unlimited).select("instances", "monthly_usd", own=c.shape, hourly_offer=c.offer)
    covers = covers.select("own", "shape", "trains", copies=c.width // c.own_width)
    return Choices(every, offers, hosted, covers, spills)


def _split(legs: pl.DataFrame, hosted: pl.DataFrame, offers: pl.DataFrame) -> pl.DataFrame:
    """A service that is too large for the owned GPUs fills all or half of them, and has the rest on another type."""
    owned = hosted.filter("is_owned").join(offers.filter(term=OWNED).select("pool", "available"), on="pool")
    room = owned.group_by("shape").agg(room=(c.size * c.available // c.takes).sum())
    services = legs.filter(~c.trains, c.turn.is_null())
    first = services.join(room, on="shape").join(pl.DataFrame({"filled": [1.0, 0.5]}), how="cross")
    first = first.with_columns(most_replicas=(c.room * c.filled).floor())
    first = first.filter(c.most_replicas > 0, c.most_replicas < c.work * c.peak_grown)
    first = first.sort(-c.most_replicas / c.work, "way").unique(["job_key", "gpu_index", "filled"], keep="first")
    largest = first.sort(-c.work * c.width, "job_key")["job_key"].unique(maintain_order=True).head(SPLIT_JOBS)
    first = first.filter(c.job_key.is_in(largest.implode())).sort("way", "filled").with_row_index("part")
    carried = first.select("job_key", "part", owned_type=c.gpu_index, carried_share=c.most_replicas / c.work)
    rest = services.join(carried, on="job_key").filter(c.gpu_index != c.owned_type)
    left_gpus = (c.work * (c.peak_grown - c.carried_share)).ceil() * c.width
    rest = rest.sort("part", left_gpus, "way").unique(["part", "gpu_index"], keep="first", maintain_order=True)
    rest = rest.drop("choice").with_row_index("choice", legs.height).with_columns(relief=c.carried_share * c.work)
    first = first.drop("choice").join(rest.select("part", "choice"), on="part")
    return pl.concat([first.select(legs.columns), rest.select(legs.columns)]).sort("choice", "relief")
