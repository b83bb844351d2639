"""Every GPU, count and layout for each scenario, reduced to the few options worth showing."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.frames import OPTIONS
from gauge_batch.schema.outputs import TIGHT, UNSUPPORTED
from gauge_batch.search.candidates import FIGURES, PAIR, Candidates
from gauge_batch.search.layouts import layouts
from gauge_batch.search.shortlist import kept
from gauge_batch.workload.workload import Kind, Workload

Progress = Callable[[int], None]
CHUNK_CANDIDATES = 500_000  # layouts × GPUs at a time, which bounds the memory
CHUNKS_AT_ONCE = 2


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
    options = _searched(work, [kind.scenarios for kind in work.kinds], open_gpus, every_miss, exhaustive, progress)
    # Training rows that name no framework and fit nowhere get model parallelism, if that helps.
    twins = work.recipes.select("recipe", "parallel_recipe").drop_nulls()
    runs = options.filter(c.verdict_code <= TIGHT)
    stuck = [
        kind.scenarios.join(twins, on="recipe", maintain_order="left")
        .join(runs, on="scenario", how="anti", maintain_order="left")
        .with_columns(recipe=c.parallel_recipe)
        for kind in work.kinds
    ]
    if not any(rows.height for rows in stuck):
        return options
    retried = _searched(work, stuck, open_gpus, every_miss, exhaustive, None)
    helped = retried.filter(c.verdict_code <= TIGHT).select("scenario").unique()
    return pl.concat([options.join(helped, on="scenario", how="anti"), retried.join(helped, on="scenario", how="semi")])


def _searched(
    work: Workload,
    scenarios: list[pl.DataFrame],
    open_gpus: pl.Series,
    every_miss: bool,
    exhaustive: bool,
    progress: Progress | None,
) -> pl.DataFrame:
    def searched(kind: Kind, members: pl.DataFrame, families: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        step = Candidates(work, kind, members, families.filter(c.family.is_in(members["family"].implode())), open_gpus)
        options = kept(step.training(every_miss, exhaustive) if kind.training else step.serving(), every_miss)
        return OPTIONS.of(options), step.pairs.select("pair", *PAIR, "recipe", "able").join(
            options, on="pair", how="anti"
        )

    # Polars plans a query on one core, so a second chunk runs meanwhile.
    pool, found, missing = ThreadPoolExecutor(CHUNKS_AT_ONCE), [], []
    try:
        tasks = [
            (members.height, pool.submit(searched, kind, members, families))
            for kind, members, families in _chunks(work, scenarios, open_gpus.len())
        ]
        for count, task in tasks:
            options, without = task.result()
            found.append(options)
            missing.append(without)
            if progress:
                progress(count)
    finally:
        pool.shutdown(cancel_futures=True)
    return OPTIONS.of(pl.concat([*found, *_left_out(work, pl.concat(missing))], how="diagonal"))


def _chunks(
    work: Workload, scenarios: list[pl.DataFrame], gpu_count: int
) -> Iterator[tuple[Kind, pl.DataFrame, pl.DataFrame]]:
    for kind, own in zip(work.kinds, scenarios, strict=True):
        if own.is_empty():
            continue
        members, families = layouts(kind, own, int(work.gpus.select(c.link_domain.max()).item()))
        sizes = members.join(families.group_by("family").len(), on="family", how="left", maintain_order="left")
        load = c.len.fill_null(1).cast(pl.Int64) * when(pl.lit(own["gpu_index"]).is_null(), gpu_count, 8)
        for chunk in sizes.with_columns(chunk=load.cum_sum() // CHUNK_CANDIDATES).partition_by("chunk"):
            yield kind, chunk.select("scenario", "recipe", "family"), families


def _left_out(work: Workload, pairs: pl.DataFrame) -> list[pl.DataFrame]:
    """A GPU that has no layout for a scenario still gets one row, to say why."""
    rows = (
        pairs.drop("pair")
        .join(work.stated_placements().drop("gpu_index", "recipe"), on="scenario")
        .with_columns(listed=True)
    )
    unable = (
        rows.filter(~c.able)
        .drop("able")
        .with_columns(verdict_code=pl.lit(UNSUPPORTED, pl.Int8), meets_targets=False, distance=math.inf)
    )
    others = rows.filter("able").drop("able")
    return [unable, work.evaluate(others, FIGURES)] if others.height else [unable]
