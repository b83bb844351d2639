"""The options of one chunk of scenarios, with the counts that cannot win pruned away."""

import math

import polars as pl

from gauge_batch.estimator.steps.training import Split, Step
from gauge_batch.estimator.support.rules import Support
from gauge_batch.estimator.support.verdict import Judged
from gauge_batch.schema.expressions import c, least, when
from gauge_batch.schema.frames import PLACEMENTS, collect
from gauge_batch.schema.outputs import FITS, TIGHT
from gauge_batch.schema.quantity import names
from gauge_batch.search.layouts import can_be_bought, count_ladder, on_fast_link
from gauge_batch.search.shortlist import without_idle_gpus
from gauge_batch.search.sizing import SECONDS_PER_DAY, Floor, Scored, Sized
from gauge_batch.workload.workload import Kind, Workload

FIGURES = names(
    Judged.verdict_code, Scored.meets_targets, Scored.score, Scored.merit, Scored.near_enough, Scored.distance,
    Sized.time_score, Sized.total_gpus, Sized.has_demand, Sized.spans_nodes,
)  # fmt: skip
PAIR = ["scenario", "gpu_index"]
_NEEDS = ("needed_bytes", "needed_low_bytes", "needed_high_bytes")
_TOPOLOGY = ["gpus_per_node", "link_domain"]


class Candidates:
    def __init__(
        self, work: Workload, kind: Kind, members: pl.DataFrame, families: pl.DataFrame, open_gpus: pl.Series
    ) -> None:
        self.kind, self.graph = kind, kind.graph
        own = kind.scenarios.lazy().drop("recipe").join(members.lazy(), on="scenario", maintain_order="left")
        anywhere = (
            own.filter(c.gpu_index.is_null())
            .select("scenario", "recipe")
            .join(open_gpus.to_frame().lazy(), how="cross")
        )
        pairs = pl.concat([anywhere, own.select("scenario", "recipe", "gpu_index").drop_nulls()])
        rows = kind.rows(pairs).join(work.gpus.lazy(), on="gpu_index")
        self.wanted = [*FIGURES, *names(Floor.merit_floor, Split.least_step_s, Step.step_tokens) * kind.training]
        wanted = [*self.wanted, *names(Support.bad_scenario, Support.bad_device)]
        facts = collect(self.graph.stage(rows, wanted, [*PAIR, "recipe", *_TOPOLOGY, "capacity_bytes"]))
        self.pair_facts = facts.with_row_index("pair")
        self.pairs = self.pair_facts.select(
            "pair", *PAIR, "recipe", *_TOPOLOGY, "capacity_bytes", able=~(c.bad_scenario | c.bad_device)
        )
        laid = own.select("scenario", "recipe", "family", own_batch=c.batch_size.fill_null(1.0)).join(
            families.lazy(), on="family", maintain_order="left_right"
        )
        self.layouts = (
            laid.with_columns(batch_size=when(c.searches_batch, c.batch_size, c.own_batch))
            .collect()
            .with_row_index("layout")
        )

    def _staged(self, layouts: pl.DataFrame, more: list[str]) -> pl.DataFrame:
        """What depends on the scenario and the layout alone, before the rows multiply by GPUs and counts."""
        keep = ["layout", *(name for name in PLACEMENTS.columns if name in layouts)]
        return collect(self.graph.stage(self.kind.rows(layouts.lazy()), [*self.wanted, *more], keep), layouts.height)

    def _evaluated(self, keys: pl.LazyFrame, staged: pl.DataFrame) -> pl.DataFrame:
        """`keys` has a `layout` and a `pair` on each row, and may bring figures that are known already."""
        facts = self.pair_facts.lazy().select(pl.exclude(staged.columns))
        rows = keys.join(staged.lazy(), on="layout").join(facts, on="pair")
        return collect(self.graph.derive(rows, self.wanted).select("pair", "layout", *PLACEMENTS.columns, *self.wanted))

    def serving(self) -> pl.DataFrame:
        keys = self.layouts.lazy().join(self.pairs.lazy().filter("able"), on="scenario")
        keys = keys.filter(on_fast_link(), c.gpus_pinned | can_be_bought(c.gpus)).select("layout", "pair")
        return self._evaluated(keys, self._staged(self.layouts, []))

    def training(self, every_miss: bool, exhaustive: bool) -> pl.DataFrame:
        staged = self._staged(self.layouts.drop("gpus"), ["offloads_optimizer", "train_tokens", "deadline_days"])
        pairs = self.pairs.lazy().filter("able")
        ladder = self._ladder(staged, pairs, exhaustive)
        if exhaustive:
            return self._evaluated(
                ladder.lazy().join(pairs, on=["scenario", *_TOPOLOGY]).select("layout", "pair", "gpus"),
                staged,
            )
        options = self._evaluated(self._first_counts(ladder, pairs, every_miss), staged)
        further = self._further_counts(options, ladder, staged).collect()
        if further.height:
            options = pl.concat([options, self._evaluated(further.lazy(), staged)])
        if (
            staged["deadline_days"].count()
            and (between := self._counts_between(options, ladder, staged).collect()).height
        ):
            options = pl.concat([options, self._evaluated(between.lazy(), staged)])
        return options

    def _ladder(self, staged: pl.DataFrame, pairs: pl.LazyFrame, exhaustive: bool) -> pl.DataFrame:
        """Each layout's counts on each kind of node, in order, with the memory that they need on any GPU."""
        nodes = pairs.select("scenario", *_TOPOLOGY).unique()
        linked = self.layouts.lazy().join(nodes, on="scenario").filter(on_fast_link())
        laid = (
            linked.join(staged.lazy().select("layout", "offloads_optimizer"), on="layout")
            .collect()
            .with_row_index("line")
        )
        keys = ["ranks", "pinned_ranks", "gpus_per_node"]
        free = (
            laid.lazy()
            .filter(c.gpus.is_null())
            .drop("gpus")
            .join(count_ladder(laid.select(keys)).lazy(), on=keys, maintain_order="left_right")
        )
        rungs = pl.concat([free, laid.lazy().drop_nulls("gpus").with_columns(unit=c.gpus)], how="diagonal")
        alone = c.gpus == c.tp * c.pp  # with nothing to shard over
        useful = when(
            alone,
            (c.zero == 0) | c.offloads_optimizer,
            pl.lit(True) if exhaustive else (c.zero > 0) | ~c.has_zero_1,
        )
        rungs = rungs.filter(c.zero_pinned | useful)  # ZeRO-1 is never larger or slower than stage 0
        counts = rungs.select(
            "line", "layout", "scenario", *_TOPOLOGY, "gpus", "unit", reach=least(c.link_domain, c.tp)
        ).collect()
        rows = (
            counts.lazy()
            .select("layout", "gpus", "reach")
            .unique()
            .with_columns(link_domain=c.reach)
            .join(staged.lazy(), on="layout")
        )
        needs = collect(self.graph.derive(rows, _NEEDS).select("layout", "gpus", "reach", *_NEEDS))
        return (
            counts.lazy()
            .join(needs.lazy(), on=["layout", "gpus", "reach"], maintain_order="left")
            .drop("reach")
            .collect()
        )

    def _first_counts(self, ladder: pl.DataFrame, pairs: pl.LazyFrame, every_miss: bool) -> pl.LazyFrame:
        """A layout's counts up to one node, and beyond that those where it first comes close and first fits.

        Memory falls with the count, so a rung is the first where the one before it needs more than the room.
        """
        low, high, where = c.needed_low_bytes, c.needed_high_bytes, ["scenario", *_TOPOLOGY]
        beyond_node = (c.line == c.line.shift()) & (c.gpus.shift() >= c.gpus_per_node)
        rungs = ladder.lazy().with_columns(
            last_low=when(beyond_node, low.shift(), math.inf),
            last_high=when(beyond_node, high.shift(), math.inf),
        )
        # Most rungs are no GPU's first, which a look among the distinct capacities shows before the rows multiply.
        rooms = pl.lit(self.pairs["capacity_bytes"].unique().sort())
        passes_one = (rooms.search_sorted(low) < rooms.search_sorted(c.last_low)) | (
            rooms.search_sorted(high) < rooms.search_sorted(c.last_high)
        )
        first = (
            rungs.filter(passes_one)
            .join(pairs, on=where)
            .filter(
                c.capacity_bytes.is_between(low, c.last_low, "left")
                | c.capacity_bytes.is_between(high, c.last_high, "left")
            )
        )
        # The leanest layout of each count shows why fewer GPUs will not do.
        lean = ladder.lazy().group_by(*where, "gpus").agg(low.min())
        lean = (
            ladder.lazy()
            .join(lean, on=[*where, "gpus", "needed_low_bytes"], maintain_order="left")
            .unique([*where, "gpus"], keep="first")
        )
        misses = lean.join(pairs, on=where).filter(low > c.capacity_bytes)
        if not every_miss:
            misses = misses.filter(c.gpus == c.gpus.max().over("pair"))
        return pl.concat(part.select("layout", "pair", "gpus", *_NEEDS) for part in (first, misses))

    def _further_counts(self, options: pl.DataFrame, ladder: pl.DataFrame, staged: pl.DataFrame) -> pl.LazyFrame:
        """The counts not yet tried of layouts that could still win, or pass with fewer GPUs than any so far."""
        safe = options.lazy().filter(c.meets_targets, c.verdict_code == FITS)
        best = (
            without_idle_gpus(safe, c.merit)
            .group_by("pair")
            .agg(to_beat=(c.merit / c.near_enough).min(), fewest=c.gpus.min())
        )
        runs = options.lazy().filter(c.verdict_code <= TIGHT).join(best, on="pair", how="left")
        could_win, line = (c.merit_floor < c.to_beat).fill_null(True), ["layout", "pair"]
        hopeful = runs.filter(could_win | (~c.meets_targets & (c.gpus < c.fewest))).select(line)
        lines = (
            runs.join(hopeful, on=line, how="semi")
            .group_by(line)
            .agg(
                c.fewest.first(),
                could_win=could_win.max_by("gpus"),
                first=c.gpus.min(),
                best_rate=(c.step_tokens / c.least_step_s).first(),
            )
        )
        due = staged.lazy().select("layout", rate=(c.train_tokens / c.deadline_days / SECONDS_PER_DAY).fill_null(0.0))
        # The top rung is tried even where it must miss the deadline, to show by how much.
        rungs = ladder.lazy().with_columns(top=c.line.ne_missing(c.line.shift(-1)))
        return (
            lines.join(due, on="layout")
            .join(self.pairs.lazy(), on="pair")
            .join(rungs, on=["layout", *_TOPOLOGY])
            .filter(c.gpus > c.first, c.could_win | (c.gpus < c.fewest), (c.gpus * c.best_rate >= c.rate) | c.top)
            .join(options.lazy(), on=[*line, "gpus"], how="anti")
            .select(*line, "gpus", *_NEEDS)
        )

    def _counts_between(self, options: pl.DataFrame, ladder: pl.DataFrame, staged: pl.DataFrame) -> pl.LazyFrame:
        """Under a deadline, every whole number of nodes below each layout's first passing rung."""
        due = staged.lazy().filter((c.train_tokens / c.deadline_days).is_not_null()).select("layout")
        tier = ["pair", "verdict_code"]
        first = (
            options.lazy()
            .filter("meets_targets")
            .join(due, on="layout")
            .group_by("layout", *tier)
            .agg(c.gpus.min(), c.merit.min())
        )
        # A rung is at most a quarter above the last, so only layouts that near the best can gain from it.
        first = first.filter((c.merit <= 1.25 * c.merit.min().over(tier)) | (c.gpus == c.gpus.min().over(tier)))
        spaced = first.join(self.pairs.lazy(), on="pair").join(ladder.lazy(), on=["layout", "gpus", *_TOPOLOGY])
        below = pl.int_ranges(
            (0.8 * c.gpus / c.unit).floor().cast(pl.Int64) + 1, (c.gpus / c.unit).ceil().cast(pl.Int64)
        )
        counts = spaced.select("layout", "pair", "unit", steps=below).explode("steps", empty_as_null=False)
        return counts.select("layout", "pair", gpus=c.steps * c.unit).unique()
