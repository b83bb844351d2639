"""Every GPU, count and layout for each scenario, reduced to the few options worth showing."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from gauge_batch.estimator.device_memory import UNSUPPORTED
from gauge_batch.estimator.graph import c, when
from gauge_batch.planner import shortlist
from gauge_batch.planner.candidates import FIGURES, KEPT, PAIR, Candidates
from gauge_batch.planner.layouts import layouts
from gauge_batch.planner.workload import Kind, Workload
from gauge_batch.schema.tables import Settings

Progress = Callable[[int], None]
CHUNK_CANDIDATES = 500_000  # layouts × GPUs at a time, which bounds the memory
CHUNKS_AT_ONCE = 2


def searched_gpus(settings: Settings) -> pl.Expr:
    """Which GPUs a blank `gpu` stands for. A GeForce card that the user owns, quotes or names is asked for."""
    if settings.only_gpus:
        asked = c.gpu.is_in(settings.only_gpus.split(", "))
    else:
        asked = (c("class") != "consumer") | (c.user_facts != "") | settings.include_consumer
    return asked & c.vendor.is_in(settings.vendors.split(", ")) if settings.vendors else asked


def search(
    work: Workload, *, every_miss: bool = False, exhaustive: bool = False, progress: Progress | None = None
) -> pl.DataFrame:
    """`exhaustive` skips all pruning, and exists so that tests can show that pruning changes no winner."""
    open_gpus = work.gpus.filter(searched_gpus(work.settings))["gpu_index"]

    def searched(kind: Kind, members: pl.DataFrame, families: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        step = Candidates(work, kind, members, families.filter(c.family.is_in(members["family"].implode())), open_gpus)
        options = shortlist.reduce(
            step.training(every_miss, exhaustive) if kind.training else step.serving(), every_miss
        )
        return options.select(KEPT), step.pairs.select("pair", *PAIR, "able").join(options, on="pair", how="anti")

    # Polars plans a query on one core, so a second chunk runs meanwhile.
    pool, found, missing = ThreadPoolExecutor(CHUNKS_AT_ONCE), [], []
    try:
        tasks = [
            (members.height, pool.submit(searched, kind, members, families))
            for kind, members, families in _chunks(work, open_gpus.len())
        ]
        for count, task in tasks:
            options, without = task.result()
            found.append(options)
            missing.append(without)
            if progress:
                progress(count)
    finally:
        pool.shutdown(cancel_futures=True)
    return pl.concat([*found, *_left_out(work, pl.concat(missing))], how="diagonal")


def _chunks(work: Workload, gpu_count: int) -> Iterator[tuple[Kind, pl.DataFrame, pl.DataFrame]]:
    for kind in work.kinds:
        members, families = layouts(kind, int(work.gpus.select(c.link_domain.max()).item()))
        sizes = members.join(families.group_by("family").len(), on="family", how="left", maintain_order="left")
        load = c.len.fill_null(1).cast(pl.Int64) * when(pl.lit(kind.scenarios["gpu_index"]).is_null(), gpu_count, 8)
        for chunk in sizes.with_columns(chunk=load.cum_sum() // CHUNK_CANDIDATES).partition_by("chunk"):
            yield kind, chunk.select("scenario", "family"), families


def _left_out(work: Workload, pairs: pl.DataFrame) -> list[pl.DataFrame]:
    """A GPU that has no layout for a scenario still gets one row, to say why."""
    rows = pairs.drop("pair").join(work.stated_placements().drop("gpu_index"), on="scenario")
    unable = (
        rows.filter(~c.able)
        .drop("able")
        .with_columns(verdict_code=pl.lit(UNSUPPORTED, pl.Int8), passes=False, miss=math.inf)
    )
    others = rows.filter("able").drop("able")
    return [unable, work.evaluate(others, FIGURES)] if others.height else [unable]
