"""Every GPU, count and layout for each scenario, reduced to the few options worth keeping."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.frames import OPTIONS
from gauge_batch.schema.outputs import UNSUPPORTED
from gauge_batch.schema.settings import GOALS
from gauge_batch.search.bar import Bar
from gauge_batch.search.candidates import FIGURES, Candidates
from gauge_batch.search.layouts import layouts
from gauge_batch.search.parallel import offered, to_beat, worth_trying
from gauge_batch.search.serving import WORKING, Serving
from gauge_batch.search.shortlist import kept
from gauge_batch.search.training import Training
from gauge_batch.workload.workload import Kind, Workload

Progress = Callable[[int], None]
CHUNK_CANDIDATES = 3_000_000  # layouts × GPUs at a time, which bounds the memory
CHUNKS_AT_ONCE = min(max(pl.thread_pool_size(), 2), 4)
PINNED_GPU_WEIGHT = 8  # a scenario on one GPU still has its layouts to stage


class _Chunk(NamedTuple):
    kind: Kind
    members: pl.DataFrame  # each scenario once for each of its recipes
    families: pl.DataFrame


def search(
    work: Workload,
    open_gpus: pl.Series,
    *,
    every_miss: bool = False,
    exhaustive: bool = False,
    progress: Progress | None = None,
) -> pl.DataFrame:
    """`OPTIONS`, with a blank `gpu` standing for `open_gpus`.

    `exhaustive` skips all pruning, and exists so that tests can show that pruning changes no winner.
    """

    by_time = GOALS[work.settings.rank_by] == "least_time"

    def training(step: Candidates, rivals: Bar | None = None) -> pl.DataFrame:
        return Training(step, by_time, rivals, exhaustive).options(every_miss)

    def searched(chunk: _Chunk) -> tuple[pl.DataFrame, pl.DataFrame]:
        more = WORKING if "loaded" in chunk.kind.graph.tags else ()
        step = Candidates(work, chunk.kind, chunk.members.filter(~c.is_parallel), chunk.families, open_gpus, more)
        options = training(step) if chunk.kind.training else Serving(step, by_time, exhaustive).options(every_miss)
        usual = options.height
        if (twins := worth_trying(chunk.members.filter("is_parallel"), options)).height:
            rivals = to_beat(options)
            parallel = training(Candidates(work, chunk.kind, twins, chunk.families, open_gpus), rivals)
            options = pl.concat([options, offered(parallel, rivals)])
        options = kept(options, every_miss, not chunk.kind.training, usual)
        return OPTIONS.of(options), step.pairs.join(options, on="pair", how="anti")

    # Polars plans a query on one core, so other chunks run meanwhile.
    pool, found, missing = ThreadPoolExecutor(CHUNKS_AT_ONCE), [], []
    try:
        for chunk, task in [(chunk, pool.submit(searched, chunk)) for chunk in _chunks(work, open_gpus.len())]:
            options, without = task.result()
            found.append(options)
            missing.append(without)
            if progress:
                progress(chunk.members["scenario"].n_unique())
    finally:
        pool.shutdown(cancel_futures=True)
    return OPTIONS.of(pl.concat([*found, *_left_out(work, pl.concat(missing))], how="diagonal"))


def _chunks(work: Workload, gpu_count: int) -> Iterator[_Chunk]:
    for kind in work.kinds:
        twins = kind.scenarios.join(kind.recipes.select("recipe", "parallel_recipe").drop_nulls(), on="recipe")
        both = pl.concat([kind.scenarios, twins.with_columns(recipe=c.parallel_recipe).drop("parallel_recipe")])
        members, families = layouts(kind, both.sort("scenario", "recipe"), int(work.gpus["link_domain"].sort()[-1]))
        sizes = members.join(families.group_by("family").len(), on="family", how="left", maintain_order="left")
        # In a chunk of one recipe most facts are uniform, and so cost nothing.
        sizes = sizes.sort(c.recipe.min().over("scenario"), maintain_order=True)
        # Most layouts of training are pruned, and most of serving are evaluated.
        weight = when(c.gpu_index.is_null(), gpu_count, PINNED_GPU_WEIGHT) * (1 if kind.training else 6)
        load = ((c.len.fill_null(1) + 32 * kind.training).cast(pl.Int64) * weight).cum_sum()
        for chunk in (
            sizes.with_columns(chunk=load // CHUNK_CANDIDATES)
            .with_columns(c.chunk.max().over("scenario"))
            .partition_by("chunk")
        ):
            own = families.filter(c.family.is_in(chunk["family"].implode()))
            yield _Chunk(kind, chunk.select("scenario", "recipe", "family", "is_parallel", "last_resort"), own)


def _left_out(work: Workload, pairs: pl.DataFrame) -> list[pl.DataFrame]:
    """A GPU that has no layout for a scenario still gets one row, to say why."""
    stated = work.stated_placements().drop("gpu_index").with_columns(listed=True)
    rows = pairs.select("scenario", "gpu_index", "able").join(stated, on="scenario")
    unable = rows.filter(~c.able).with_columns(
        verdict_code=pl.lit(UNSUPPORTED, pl.Int8), meets_targets=False, distance=math.inf
    )
    others = rows.filter("able")
    return [unable, work.evaluate(others, FIGURES)] if others.height else [unable]
