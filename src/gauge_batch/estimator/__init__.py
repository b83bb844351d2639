"""Formulas only: named Polars expressions. No files, no prices, no ranking."""

from functools import cache

import polars as pl

from gauge_batch.estimator import (
    device_memory,
    fixed_memory,
    links,
    serving_memory,
    serving_speed,
    support,
    training_memory,
    training_speed,
    training_state,
    weights,
)
from gauge_batch.estimator.graph import Formulas, c, most, when

WELL_MEASURED_RUNS = 10
UNMEASURED_LAYOUT_FACTOR = 1.5  # no run times serving through a pipeline or across nodes


@cache
def formulas(mode: str, bookkeeping: str) -> Formulas:
    """Every formula for rows of one mode and one kind of bookkeeping. Later groups replace earlier ones."""
    training = mode == "training"
    groups = [
        weights.placement(),
        weights.model_weights(),
        support.hardware_formats(),
        support.support(training),
        device_memory.training_cache() if training else device_memory.inference_cache(),
        device_memory.device(mode),
        device_memory.verdict(),
        links.links(),
        training_speed.rates(),
        *(_training(bookkeeping) if training else _inference(bookkeeping)),
        _confidence(mode),
    ]
    return {name: formula for group in groups for name, formula in group.items()}


def _training(bookkeeping: str) -> list[Formulas]:
    memory = {
        "autograd": training_memory.moments,
        "static": fixed_memory.llm_c,
        "textbook": fixed_memory.textbook_training,
    }[bookkeeping]
    return [
        training_state.trained_parameters(),
        training_state.bytes_per_parameter(),
        training_state.sharded_state(),
        training_memory.activations(),
        training_memory.buffers(),
        training_memory.gradients_in_flight(),
        memory(),
        training_speed.micro_batch(),
        training_speed.model_parallel(),
        training_speed.step(),
    ]


def _inference(bookkeeping: str) -> list[Formulas]:
    memory = {
        "engine": serving_memory.engine,
        "generate": serving_memory.generate,
        "textbook": fixed_memory.textbook_inference,
    }[bookkeeping]
    static = bookkeeping == "generate"
    return [
        weights.kv_cache(),
        serving_memory.inference_weights(),
        serving_memory.engine_defaults() if bookkeeping == "engine" else {},
        memory(),
        serving_speed.per_token(),
        serving_speed.work(static),
        serving_speed.phases(static),
        serving_speed.closed_loop(static),
    ]


def _confidence(mode: str) -> Formulas:
    # A device with no published rate for the type gets no speed.
    timed = c.plain_flops_per_s.is_not_null()
    measured = c.measured_tokens_per_s_per_gpu
    widening = when(c.speed_runs < WELL_MEASURED_RUNS, c.speed_band_factor, 1.0)
    if mode == "inference":
        widening = most(widening, when((c.pp > 1) | (c.tp > c.link_domain), UNMEASURED_LAYOUT_FACTOR))
    return {
        "tokens_per_s_per_gpu": pl.coalesce(measured, when(timed, c.estimated_tokens_per_s_per_gpu, None)),
        "speed_runs": c(f"{mode}_speed_runs"),
        "speed_band": when(measured.is_null(), c(f"{mode}_speed_band") * widening),
        "band_above": c(f"{mode}_band_above"),
        "band_below": c(f"{mode}_band_below"),
    }
