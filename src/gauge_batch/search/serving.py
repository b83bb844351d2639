"""The serving options that are worth evaluating: the layouts that could matter, and a few batches of each."""

import math

import polars as pl

from gauge_batch.estimator.queue.saturation import Saturation
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.support.verdict import Judged
from gauge_batch.schema.expressions import c, most, when
from gauge_batch.schema.frames import PLACEMENTS
from gauge_batch.schema.outputs import FITS, TIGHT, Figure
from gauge_batch.schema.quantity import DECLARED, names, names_in
from gauge_batch.schema.scenario import Row
from gauge_batch.search.bar import Bar
from gauge_batch.search.candidates import LINE, Candidates
from gauge_batch.search.layouts import can_be_bought, on_fast_link
from gauge_batch.search.ordering import tier
from gauge_batch.search.pools import split_pools
from gauge_batch.search.room import CONCURRENCIES, Bounds, Room
from gauge_batch.search.shortlist import LAYOUTS_PER_GPU
from gauge_batch.search.sizing import SizedService

NEAR_THE_LIMIT = (-2, -1, 0, 1, 3)  # places among those, from the first at which a full batch misses the limit
SHORT_GPUS = 8
EVEN_STAGES_SHARE = 0.75  # the least that more even stages leave of a pipeline's cost


_OF_ROOM = names(
    Judged.verdict_code, Judged.fill_share, Room.surely_held, Room.barely_held, Room.prefill_gpu_s, Replica.pool_groups,
    Row.gpus, Row.tp, Row.attention_dp, Row.max_tpot_ms, Row.max_ttft_ms, SizedService.sized_requests_per_s,
)  # fmt: skip
_BOUNDS = (*names_in(Bounds), "gpus")
WORKING = (
    *_OF_ROOM,
    *_BOUNDS,
    *names(Room.decode_gpu_s, Saturation.pace_factor, Figure.tpot_ms, Room.split_saving_share),
)


class Serving:
    def __init__(self, step: Candidates, by_time: bool, exhaustive: bool) -> None:
        self._step, self._by_time, self._takes_all = step, by_time, exhaustive or by_time
        self._wanted = [*PLACEMENTS.columns, *step.wanted]

    def options(self, every_miss: bool) -> pl.DataFrame:
        """Long pipelines are most of the layouts and seldom win, so the others go first and set the bar."""
        step = self._step
        layouts = step.layouts.lazy().with_columns(
            is_long=(c.pp > 1) & (c.gpus > SHORT_GPUS) & ~c.gpus_pinned & (not self._takes_all),
            base=c.layout.min().over("scenario", "tp", "ep", "attention_dp"),
        )
        lines = layouts.join(step.pairs.lazy().filter("able"), on="scenario")
        lines = lines.filter(on_fast_link(), c.gpus_pinned | can_be_bought(c.gpus))
        keys = lines.select(*LINE, "batch_size", "searches_batch", "may_split", "is_long", "base").collect()
        short, long = keys.filter(~c.is_long), keys.filter("is_long")
        if "loaded" not in step.graph.tags:
            return self._without_load(short, long)
        rooms, wanted = self._rooms(keys), [*self._wanted, *names(Room.split_saving_share)]
        found = self._step.varied(self._batches(short, rooms), wanted)
        if long.height and (long := self._promising(long, rooms, found, every_miss)).height:
            found = pl.concat([found, self._step.varied(self._batches(long, rooms), wanted)])
        pools = [] if self._by_time else split_pools(step, rooms, found, self._wanted, self._takes_all)
        return pl.concat([found.drop("split_saving_share"), *pools])

    def _without_load(self, short: pl.DataFrame, long: pl.DataFrame) -> pl.DataFrame:
        """With its batch fixed, a longer pipeline only adds room, so none is tried past one that fits and is dear."""
        staged = self._step.staged(self._step.layouts, [name for name in self._wanted if name in DECLARED])
        found = self._step.evaluated(short.select(*LINE, "base"), staged, [*self._wanted, "base"])
        sure = found.select("pair", "base", "gpus", "merit", is_sure=c.meets_targets & (c.verdict_code == FITS))
        sure = sure.filter("is_sure")
        bars = _last_listed(sure.filter(c.gpus <= SHORT_GPUS))
        longest = sure.filter(c.gpus == c.gpus.max().over(c.pair.cast(pl.UInt64) * 2**32 + c.base)).join(
            bars, on="pair"
        )
        long = long.join(longest.filter(c.merit * EVEN_STAGES_SHARE > c.bar), on=["pair", "base"], how="anti")
        more = [self._step.evaluated(long.select(LINE), staged, self._wanted)] if long.height else []
        return pl.concat([found.drop("base"), *more])

    def _promising(
        self, long: pl.DataFrame, rooms: pl.DataFrame, found: pl.DataFrame, every_miss: bool
    ) -> pl.DataFrame:
        """The lines that could be listed, be the cheapest replica of their size, or be a nearer miss."""
        fullest = rooms.select(*LINE, fullest=most(c.barely_held, 1.0) * c.pool_groups)
        keys = long.join(fullest, on=LINE, how="left").select(*LINE, batch_size=c.fullest.fill_null(c.batch_size))
        sure = found.filter(verdict_code=FITS).with_columns(tier=tier())
        passing = sure.filter("meets_targets")
        cheapest = Bar(passing.with_columns(merit=c.mtok_gpu_hours))
        nearest = Bar((passing if every_miss else sure).with_columns(merit=when(c.meets_targets, 0.0, c.distance)))
        bars = _last_listed(passing.group_by("pair", "gpus", "tp", "pp").agg(c.merit.min()))
        could_pass = (c.least_gpus <= c.bar.fill_null(math.inf)) | (c.least_mtok_gpu_hours < cheapest.at(c.gpus))
        could_matter = when(c.lone_use > 1, c.lone_use.log1p() < nearest.at(c.gpus), could_pass)
        bounds = self._step.varied(keys, _BOUNDS).with_columns(tier=tier(pl.lit(False)))
        bounds = bounds.join(bars, on="pair", how="left")
        return long.join(bounds.filter(could_matter.fill_null(True)), on=LINE, how="semi")

    def _rooms(self, keys: pl.DataFrame) -> pl.DataFrame:
        """Each line whose batch is searched, with one request in flight."""
        own = keys.filter("searches_batch").select(*LINE, "may_split")
        return self._step.varied(own, [*_OF_ROOM, "may_split", "gpus_per_node"])

    def _batches(self, lines: pl.DataFrame, rooms: pl.DataFrame) -> pl.DataFrame:
        """A larger batch carries more, unless it is what breaks the limit on each token."""
        stated = lines.filter(~c.searches_batch).select(*LINE, "batch_size")
        if stated.height == lines.height:
            return stated
        own = rooms.join(lines, on=LINE, how="semi").lazy()
        runs = own.filter(c.verdict_code <= TIGHT)
        usual = runs.join(
            pl.LazyFrame({"each": CONCURRENCIES}, {"each": pl.Float64}).with_row_index("nth"), how="cross"
        )
        usual = usual.filter((c.each <= c.barely_held) | (c.each == 1)).with_columns(batch_size=c.each * c.pool_groups)
        fullest = runs.filter(c.surely_held >= 1).with_columns(batch_size=c.surely_held * c.pool_groups)
        # Of the layouts that do not run, only each count's nearest miss can be shown.
        misses = own.filter(c.verdict_code > TIGHT).with_columns(batch_size=1.0)
        parts = [usual, fullest, misses]
        if not self._takes_all:
            misses = misses.sort("verdict_code", "fill_share", "layout").unique(["pair", "gpus"], keep="first")
            # The last of the usual batches may be tight, and the one before then serves if the fullest fails too.
            last = usual.filter((c.each * 2 > c.barely_held) | c.surely_held.is_null())
            parts = [last, fullest, misses, *self._near_the_limit(usual.filter(c.max_tpot_ms.is_not_null()))]
        searched = pl.concat(part.select(stated.columns) for part in parts).unique().collect(engine="in-memory")
        return pl.concat([stated, searched])

    def _near_the_limit(self, batches: pl.LazyFrame) -> list[pl.LazyFrame]:
        keys = batches.select(*LINE, "batch_size", "nth").collect(engine="in-memory")
        if keys.is_empty():
            return []
        timed = self._step.varied(keys, ["batch_size", "nth", *names(Figure.tpot_ms, Row.max_tpot_ms)])
        within = (c.tpot_ms <= c.max_tpot_ms).sum().over(c.pair.cast(pl.UInt64) * 2**32 + c.layout)
        return [timed.filter((c.nth.cast(pl.Int64) - within).is_in(NEAR_THE_LIMIT)).lazy()]


def _last_listed(layouts: pl.DataFrame) -> pl.DataFrame:
    """For each pair that has enough of them, as `bar`, the merit of the last that would be listed."""
    ordered = layouts.select("pair", bar=c.merit).sort("pair", "bar")
    is_first = c.pair.ne_missing(c.pair.shift())
    return ordered.filter(is_first.shift(LAYOUTS_PER_GPU - 1), c.pair == c.pair.shift(LAYOUTS_PER_GPU - 1))
