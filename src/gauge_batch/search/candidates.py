"""One chunk of scenarios with their GPUs and layouts, staged so that each candidate costs little to evaluate."""

from collections.abc import Collection

import polars as pl

from gauge_batch.estimator.support.rules import Support
from gauge_batch.estimator.support.verdict import Judged
from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.facts import Gpu
from gauge_batch.schema.frames import PLACEMENTS, collect
from gauge_batch.schema.quantity import DECLARED, names, names_in
from gauge_batch.search.layouts import with_fixed_batch
from gauge_batch.search.sizing import Floor, Scored, Sized
from gauge_batch.workload.staged import Staged
from gauge_batch.workload.workload import Kind, Workload

FIGURES = names(
    Judged.verdict_code, Scored.meets_targets, Scored.score, Scored.merit, Scored.near_enough, Scored.distance,
    Sized.time_score, Sized.total_gpus, Sized.has_demand, Sized.spans_nodes, Sized.mtok_gpu_hours,
)  # fmt: skip
LINE = ["pair", "layout"]
_VARIED = ("gpus", "prefill_gpus", "prefill_tp", "batch_size")
_OF_GPU = names(Gpu.gpus_per_node, Gpu.link_domain, Gpu.capacity_bytes)


class Candidates:
    """`members` has each scenario's `recipe` and `family`. A `pair` is a scenario on a GPU, under either recipe."""

    def __init__(
        self,
        work: Workload,
        kind: Kind,
        members: pl.DataFrame,
        families: pl.DataFrame,
        open_gpus: pl.Series,
        more: Collection[str] = (),
    ) -> None:
        """`more` names what will be evaluated beside the options' figures."""
        self.kind, self.graph = kind, kind.graph
        self.wanted = [*FIGURES, *names_in(Floor) * kind.training]
        own = kind.scenarios.lazy().drop("recipe").join(members.lazy(), on="scenario", maintain_order="left")
        named = own.select("scenario", "recipe", "gpu_index")
        anywhere = named.filter(c.gpu_index.is_null()).drop("gpu_index").join(open_gpus.to_frame().lazy(), how="cross")
        pairs = pl.concat([anywhere, named.drop_nulls()]).with_columns(pair=pair_number(work.gpus.height))
        rows = kind.on_gpus(kind.rows(pairs), work.gpus)
        keep = ["pair", "scenario", "recipe", "gpu_index", *_OF_GPU]
        unable = names(Support.bad_scenario, Support.bad_device)
        self._pair_facts = collect(self.graph.stage(rows, [*self.wanted, *more, *unable], [*keep, *unable]))
        self.pairs = self._pair_facts.select(*keep, able=~pl.any_horizontal(unable))
        sizes = ("global_batch_size", "grad_accum")
        hopeful = own.filter(c.scenario.is_in(self.pairs.filter("able")["scenario"].implode()))
        laid = hopeful.select("scenario", "recipe", "family", *sizes, own_batch=c.batch_size.fill_null(1.0)).join(
            families.lazy(), on="family", maintain_order="left_right"
        )
        laid = laid.with_columns(batch_size=when(c.searches_batch, c.batch_size, c.own_batch))
        if kind.training:
            laid = with_fixed_batch(laid)
        self.layouts = laid.drop(sizes).with_row_index("layout").collect()

    def staged(self, layouts: pl.DataFrame, wanted: Collection[str]) -> Staged:
        """What depends on the scenario and the layout alone, before the rows multiply by GPUs and counts."""
        keep = ["layout", *(name for name in PLACEMENTS.columns if name in layouts)]
        figures = collect(self.graph.stage(self.kind.rows(layouts.lazy()), wanted, keep), layouts.height)
        return Staged(figures, "layout", layouts.height)

    def evaluated(self, keys: pl.DataFrame, staged: Staged, wanted: Collection[str]) -> pl.DataFrame:
        """`keys` has a `layout` and a `pair` on each row, and may bring figures that are known already."""
        facts = self._pair_facts.lazy().select(pl.exclude(staged.columns))
        rows = self.graph.derive(staged.beside(keys.lazy().join(facts, on="pair")), wanted)
        return collect(rows.select(list(dict.fromkeys([*LINE, *wanted]))), keys.height)

    def varied(self, keys: pl.DataFrame, wanted: Collection[str]) -> pl.DataFrame:
        """As `evaluated`, for `keys` that may bring their own batch or pools in place of the layout's."""
        layouts = self.layouts.drop(name for name in _VARIED if name in keys).join(keys, on="layout", how="semi")
        return self.evaluated(keys, self.staged(layouts, [name for name in wanted if name in DECLARED]), wanted)


def pair_number(gpu_count: int) -> pl.Expr:
    return c.scenario * gpu_count + c.gpu_index
