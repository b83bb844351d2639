"""Peak memory is a maximum over moments, not a sum of parts."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from gauge_batch.estimator.graph import Formulas, c, most


class Moment(NamedTuple):
    """Bytes alive on top of `resident_bytes`."""

    growing: pl.Expr  # gradients in training, the cache in inference
    activations: pl.Expr
    buffers: pl.Expr


def peak(moments: dict[str, Moment]) -> Formulas:
    """The peak, and the winning moment's name and parts, so that a chart of them adds up."""
    totals = {f"moment_{n}_bytes": m.growing + m.activations + m.buffers for n, m in enumerate(moments.values())}

    def at_peak(values: Sequence[pl.Expr]) -> pl.Expr:
        pairs = zip(totals, values, strict=True)
        return pl.coalesce(pl.when(c(total) == c.transient_bytes).then(value) for total, value in pairs)

    return totals | {
        "transient_bytes": most(*totals),
        "peak_allocated_bytes": c.resident_bytes + c.transient_bytes,
        "peak_moment": at_peak([pl.lit(name) for name in moments]),
        "peak_growing_bytes": at_peak([m.growing for m in moments.values()]),
        "peak_activations_bytes": at_peak([m.activations for m in moments.values()]),
    }


def all_at_once(growing: pl.Expr) -> Formulas:
    """For bookkeeping in which every part is there throughout."""
    return peak({"every part at once": Moment(growing, c.activations_bytes, pl.lit(0.0))})
