"""Every figure of the options that are shown, from the same formulas that ranked them."""

import polars as pl

from gauge_batch.estimator.graph import c, collect
from gauge_batch.planner import candidates, launch
from gauge_batch.planner.estimates import applicable
from gauge_batch.planner.workload import Workload
from gauge_batch.schema.outputs import FIGURES, SIZING_FIGURES

_WORKING = (
    # The memory bar, and the arithmetic behind it.
    "peak_moment", "peak_growing_bytes", "peak_activations_bytes", "local_parameters",
    "local_trained",
    # From demand to the order.
    "sized_requests_per_s", "replica_requests_per_s", "spare_nodes", "order_nodes", "order_usd",
    "spans_nodes", "replicas_one_node_down", "cost_low", "cost_high", "option_reason", *launch.NEEDS,
)  # fmt: skip
_OF_GPU = (
    "gpu",
    "usd_per_gpu_hour",
    "gpu_purchase_usd",
    "owned_usd_per_gpu_hour",
    "gpus_per_node",
    "speed_runs",
    "owned",
)


def detailed(work: Workload, options: pl.DataFrame) -> pl.DataFrame:
    figures = work.evaluate(
        options.drop(candidates.FIGURES), [*candidates.FIGURES, *FIGURES, *SIZING_FIGURES, *_WORKING, *_OF_GPU]
    )
    words = work.scenarios.select(pl.exclude(set(figures.columns) - {"scenario"}))
    rows = figures.lazy().join(words, on="scenario", maintain_order="left").with_columns(applicable())
    return collect(rows.with_columns(reason=c.option_reason, layout=launch.layout()), options.height)
