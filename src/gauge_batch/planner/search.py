"""Every GPU, count and layout for each scenario, reduced to the few options worth showing."""

import math
from collections.abc import Callable

import polars as pl

from gauge_batch.estimator.device_memory import FITS
from gauge_batch.estimator.graph import c, when
from gauge_batch.planner import shortlist
from gauge_batch.planner.layouts import AXES, can_be_bought, count_ladder, default_layout, layouts, on_fast_link
from gauge_batch.planner.workload import PLACEMENT, Kind, Workload, collect
from gauge_batch.schema.tables import Settings

Progress = Callable[[int], None]
CHUNK_CANDIDATES = 600_000  # layouts × GPUs at a time, which bounds the memory
FIGURES = ("verdict_code", "passes", "score", "time_score", "cost", "near_enough", "miss", "total_gpus", "has_demand")
KEPT = ("scenario", *PLACEMENT, *FIGURES)
_PAIR = ["scenario", "gpu_index"]
_TOPOLOGY = ["gpus_per_node", "link_domain"]


def searched_gpus(settings: Settings) -> pl.Expr:
    """Which GPUs a blank `gpu` stands for. A GeForce card that the user owns, quotes or names is asked for."""
    if settings.only_gpus:
        asked = c.gpu.is_in(settings.only_gpus.split(", "))
    else:
        asked = (c("class") != "consumer") | (c.user_facts != "") | settings.include_consumer
    return asked & c.vendor.is_in(settings.vendors.split(", ")) if settings.vendors else asked


def search(work: Workload, *, every_miss: bool = False, exhaustive: bool = False, progress: Progress | None = None) -> pl.DataFrame:
    """`exhaustive` skips all pruning, and exists so that tests can show that pruning changes no winner."""
    found = []
    open_gpus = work.gpus.filter(searched_gpus(work.settings))["gpu_index"]
    for kind in work.kinds:
        members, families = layouts(kind, int(work.gpus.select(c.link_domain.max()).item()))
        sizes = members.join(families.group_by("family").len(), on="family", how="left", maintain_order="left")
        load = (c.len.fill_null(1).cast(pl.Int64) * when(kind.scenarios["gpu_index"].is_null(), open_gpus.len(), 8)).cum_sum()
        for chunk in sizes.with_columns(chunk=load // CHUNK_CANDIDATES).partition_by("chunk"):
            step = _Chunk(work, kind, chunk.select("scenario", "family"), families, open_gpus)
            options = step.training(every_miss, exhaustive) if kind.training else step.serving()
            options = shortlist.reduce(options, every_miss)
            found += [options, step.left_out(options)]
            if progress:
                progress(chunk.height)
    return pl.concat(part.select(KEPT) for part in found if part.height)


class _Chunk:
    def __init__(self, work: Workload, kind: Kind, members: pl.DataFrame, families: pl.DataFrame, open_gpus: pl.Series) -> None:
        self.work, self.kind, self.graph = work, kind, kind.graph
        own = kind.scenarios.lazy().join(members.lazy(), on="scenario", maintain_order="left")
        self.own = own
        anywhere = own.filter(c.gpu_index.is_null()).select("scenario").join(open_gpus.to_frame().lazy(), how="cross")
        pairs = pl.concat([anywhere, own.select(_PAIR).drop_nulls()])
        rows = kind.rows(pairs).join(work.gpus.lazy(), on="gpu_index")
        checked = self.graph.derive(rows, ["bad_scenario", "bad_device"])
        self.pairs = collect(checked.select(*_PAIR, *_TOPOLOGY, "capacity_bytes", able=~(c.bad_scenario | c.bad_device)))
        laid = own.select("scenario", "family", own_batch=c.batch_size.fill_null(1.0)).join(families.lazy(), on="family", maintain_order="left_right")
        self.layouts = laid.with_columns(batch_size=when(c.searches_batch, c.batch_size, c.own_batch)).collect().with_row_index("layout")
        self.wanted = ["layout", *KEPT, *["score_floor", "least_step_s", "tokens_per_step_per_gpu"] * kind.training]

    def _staged(self, layouts: pl.DataFrame, more: list[str]) -> pl.DataFrame:
        """What depends on the scenario and the layout alone, before the rows multiply by GPUs and counts."""
        return collect(self.graph.stage(self.kind.rows(layouts.lazy()), [*self.wanted, *more]))

    def _evaluated(self, keys: pl.LazyFrame, staged: pl.DataFrame) -> pl.DataFrame:
        rows = keys.join(staged.lazy(), on="layout").join(self.work.gpus.lazy(), on="gpu_index")
        return collect(self.graph.derive(rows, self.wanted).select(self.wanted))

    def serving(self) -> pl.DataFrame:
        keys = self.layouts.lazy().join(self.pairs.lazy().filter("able"), on="scenario")
        keys = keys.filter(on_fast_link(), c.gpus_pinned | can_be_bought(c.gpus)).select("layout", "gpu_index")
        return self._evaluated(keys, self._staged(self.layouts, []))

    def training(self, every_miss: bool, exhaustive: bool) -> pl.DataFrame:
        staged = self._staged(self.layouts.drop("gpus"), ["needed_low_bytes", "needed_high_bytes", "offloads_optimizer", "train_tokens", "deadline_days"])
        pairs = self.pairs.lazy().filter("able")
        ladder = self._ladder(staged, pairs)
        rungs = ladder.lazy().join(pairs, on=["scenario", *_TOPOLOGY]).select("layout", "gpu_index", "gpus")
        if exhaustive:
            return self._evaluated(rungs, staged)
        options = self._evaluated(self._first_counts(ladder, pairs, every_miss), staged)
        further = self._further_counts(options, ladder, staged).collect()
        if further.height:
            options = pl.concat([options, self._evaluated(further.lazy(), staged)])
        between = self._counts_between(options, ladder, staged).collect()
        return pl.concat([options, self._evaluated(between.lazy(), staged)]) if between.height else options

    def _ladder(self, staged: pl.DataFrame, pairs: pl.LazyFrame) -> pl.DataFrame:
        """Each layout's counts on each kind of node, with the memory that they need on any GPU."""
        nodes = pairs.select("scenario", *_TOPOLOGY).unique()
        laid = self.layouts.lazy().join(nodes, on="scenario").filter(on_fast_link()).collect()
        keys = ["ranks", "pinned_ranks", "gpus_per_node"]
        free = laid.lazy().filter(c.gpus.is_null()).drop("gpus").join(count_ladder(laid.select(keys)).lazy(), on=keys)
        counts = pl.concat([free, laid.lazy().drop_nulls("gpus").with_columns(unit=c.gpus)], how="diagonal")
        counts = counts.select("layout", *_TOPOLOGY, "gpus", "unit", "zero_pinned").collect()
        rows = counts.lazy().select("layout", "gpus").unique().join(staged.lazy(), on="layout")
        needs = self.graph.derive(rows.with_columns(link_domain=c.tp), ["needed_low_bytes", "needed_high_bytes"]).select(
            "layout", "gpus", "scenario", low=c.needed_low_bytes, high=c.needed_high_bytes,
            idle_zero=(c.zero > 0) & (c.gpus == c.tp * c.pp) & ~c.offloads_optimizer,  # nothing to shard over
        )  # fmt: skip
        ladder = counts.lazy().join(collect(needs).lazy(), on=["layout", "gpus"]).filter(c.zero_pinned | ~c.idle_zero)
        return ladder.drop("zero_pinned", "idle_zero").collect()

    def _first_counts(self, ladder: pl.DataFrame, pairs: pl.LazyFrame, every_miss: bool) -> pl.LazyFrame:
        """A layout's counts up to one node, and beyond that those where it first comes close and first fits.

        Memory falls with the count, so a rung is the first where the one before it needs more than the room.
        """
        line = ["layout", *_TOPOLOGY]
        rungs = ladder.lazy().sort(*line, "gpus")
        same_line = pl.all_horizontal(c(name) == c(name).shift() for name in line)
        beyond_node = same_line & (c.gpus.shift() >= c.gpus_per_node)
        rungs = rungs.with_columns(last_low=when(beyond_node, c.low.shift(), math.inf), last_high=when(beyond_node, c.high.shift(), math.inf))
        room = pairs.group_by("scenario", *_TOPOLOGY).agg(most=c.capacity_bytes.max(), least=c.capacity_bytes.min())
        rungs = rungs.join(room, on=["scenario", *_TOPOLOGY]).filter(c.low <= c.most, c.last_high > c.least)
        first = rungs.join(pairs, on=["scenario", *_TOPOLOGY]).filter(
            c.capacity_bytes.is_between(c.low, c.last_low, "left") | c.capacity_bytes.is_between(c.high, c.last_high, "left")
        )
        # The leanest layout of each count shows why fewer GPUs will not do.
        lean = ladder.lazy().sort("low", "layout").unique(["scenario", *_TOPOLOGY, "gpus"], keep="first")
        misses = lean.join(pairs, on=["scenario", *_TOPOLOGY]).filter(c.low > c.capacity_bytes)
        if not every_miss:
            misses = misses.group_by(_PAIR).agg(c("layout", "gpus").max_by("gpus"))
        return pl.concat(part.select("layout", "gpu_index", "gpus") for part in (first, misses))

    def _further_counts(self, options: pl.DataFrame, ladder: pl.DataFrame, staged: pl.DataFrame) -> pl.LazyFrame:
        """The counts not yet tried of layouts that could still win, or pass with fewer GPUs than any so far."""
        safe = options.lazy().filter(c.passes, c.verdict_code == FITS)
        best = shortlist.without_idle_gpus(safe).group_by(_PAIR).agg(to_beat=(c.score / c.near_enough).min(), fewest=c.gpus.min())
        tried = options.lazy().filter(c.verdict_code <= FITS + 1).group_by("layout", "gpu_index").agg(
            c("scenario", "least_step_s", "tokens_per_step_per_gpu").first(),
            tried=c.gpus.max(),
            least_tried=c.gpus.min(),
            floor=c.score_floor.max_by("gpus"),
            settled=(c.verdict_code == FITS).any(),
        )
        hopeful = tried.join(best, on=_PAIR, how="left").with_columns(could_win=(c.floor < c.to_beat).fill_null(True))
        hopeful = hopeful.filter(c.could_win | (c.tried < c.fewest))
        due = staged.lazy().select("layout", rate=c.train_tokens / c.deadline_days / 86400)
        least = (c.rate * c.least_step_s / c.tokens_per_step_per_gpu).fill_null(0.0)
        return (
            hopeful.join(due, on="layout")
            .join(self.pairs.lazy(), on=_PAIR)
            .join(ladder.lazy().with_columns(top=c.gpus.max().over("layout", *_TOPOLOGY)), on=["layout", *_TOPOLOGY])
            .filter(c.gpus > c.tried, c.could_win | (c.gpus < c.fewest), (c.gpus >= least) | (c.gpus == c.top))
            .select("layout", "gpu_index", "gpus")
        )

    def _counts_between(self, options: pl.DataFrame, ladder: pl.DataFrame, staged: pl.DataFrame) -> pl.LazyFrame:
        """Under a deadline, every whole number of nodes below each layout's first passing rung."""
        due = staged.lazy().filter((c.train_tokens / c.deadline_days).is_not_null()).select("layout")
        first = options.lazy().filter("passes").join(due, on="layout").group_by("layout", "gpu_index", "verdict_code").agg(c.gpus.min(), c.score.min(), c.scenario.first())
        # A rung is at most a quarter above the last, so only layouts that near the best can gain from it.
        first = first.filter((c.score <= 1.25 * c.score.min().over(*_PAIR, "verdict_code")) | (c.gpus == c.gpus.min().over(*_PAIR, "verdict_code")))
        spaced = first.join(self.pairs.lazy(), on=_PAIR).join(ladder.lazy(), on=["layout", "gpus", *_TOPOLOGY])
        below = pl.int_ranges((0.8 * c.gpus / c.unit).floor().cast(pl.Int64) + 1, (c.gpus / c.unit).ceil().cast(pl.Int64))
        counts = spaced.select("layout", "gpu_index", "unit", steps=below).explode("steps", empty_as_null=False)
        return counts.select("layout", "gpu_index", gpus=c.steps * c.unit).unique()

    def left_out(self, options: pl.DataFrame) -> pl.DataFrame:
        """A GPU that cannot start a scenario still gets one row, to say why."""
        missing = self.pairs.select(_PAIR).join(options, on=_PAIR, how="anti")
        if missing.is_empty():
            return missing
        plain = self.own.select("scenario", **default_layout(pl.lit(self.kind.training))).collect()
        return self.work.evaluate(missing.join(plain, on="scenario").select(*_PAIR, *AXES), FIGURES)
