"""Peak memory is a maximum over moments, not a sum of parts."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from gauge_batch.schema.expressions import Value, c, most
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import TEXT, Quantities, Quantity, formula, redefine, varies


class Moment(NamedTuple):
    """Bytes alive on top of `resident_bytes`."""

    growing: pl.Expr  # gradients in training, the cache in inference
    activations: pl.Expr


def moment(when_it_is: str, growing: pl.Expr, activations: Value, buffers: Value = 0.0) -> pl.Expr:
    parts = Moment(growing, activations if isinstance(activations, pl.Expr) else pl.lit(activations))
    return formula(growing + activations + buffers, when_it_is, detail=parts)


class Memory(Figure):
    resident_bytes = varies("What stays on the device throughout: the weights, and any optimizer state.")
    transient_bytes = varies("What the worst moment adds to that.")
    peak_allocated_bytes = redefine(resident_bytes + transient_bytes)
    # The worst moment and its parts, so that a chart of them adds up.
    peak_moment = varies("The worst moment.", TEXT)
    peak_growing_bytes = varies("Gradients, or the cache, at the worst moment.")
    peak_activations_bytes = varies("Activations at the worst moment.")


def worst(moments: type[Quantities]) -> pl.Expr:
    return most(each.name for each in moments.declared)


def _at_worst(moments: type[Quantities], value: Callable[[Quantity], pl.Expr]) -> pl.Expr:
    return pl.coalesce(pl.when(c(each.name) == Memory.transient_bytes).then(value(each)) for each in moments.declared)


def worst_name(moments: type[Quantities]) -> pl.Expr:
    return _at_worst(moments, lambda each: pl.lit(each.meaning))


def worst_growing(moments: type[Quantities]) -> pl.Expr:
    return _at_worst(moments, lambda each: each.detail.growing)


def worst_activations(moments: type[Quantities]) -> pl.Expr:
    return _at_worst(moments, lambda each: each.detail.activations)


class Summed(Memory):
    """Unless a way of bookkeeping names its moments, every part is there throughout."""

    transient_bytes = redefine(Memory.peak_growing_bytes + Figure.activations_bytes)
    peak_moment = redefine(pl.lit("every part at once"))
    peak_activations_bytes = redefine(Figure.activations_bytes)


class SummedTraining(Memory, only="training"):
    peak_growing_bytes = redefine(Figure.gradients_bytes)


class SummedInference(Memory, only="inference"):
    peak_growing_bytes = redefine(Figure.kv_cache_bytes)
