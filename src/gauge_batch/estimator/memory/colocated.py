"""The engine that generates a policy's completions on the training GPUs, and sleeps during the update."""

import polars as pl

from gauge_batch.estimator.memory.buffers import Buffers
from gauge_batch.estimator.memory.device import GIB, MIB
from gauge_batch.estimator.memory.state import State
from gauge_batch.estimator.memory.weights import Rank
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Format, Framework, Shape
from gauge_batch.schema.quantity import Quantities, formula
from gauge_batch.schema.scenario import Row

WIDEST_TP = 32
CHUNK_TOKENS = 4096  # trl/generation/vllm_generation.py
GROUP_COMPLETIONS = 8  # of one prompt, by default in TRL


def _even_parts(count: pl.Expr) -> pl.Expr:
    """The largest power of two that divides it."""
    return 2.0 ** count.round().cast(pl.Int64).bitwise_trailing_zeros()


def working_bytes(ranks: pl.Expr, gpu_completions: pl.Expr) -> pl.Expr:
    """Of an engine over so many GPUs: a chunk of prompt or the sampler, then its graphs and its group."""
    width = Shape.dense_width + Shape.hidden + Shape.experts_per_token * most(Shape.expert_width, Shape.expert_io_width)
    logits = Shape.vocab * least(gpu_completions * ranks, CHUNK_TOKENS)
    return (
        most(3 * CHUNK_TOKENS * Format.compute_bytes * width, Constant.sampler_bytes_per_logit * logits)
        + (Constant.graph_mib_per_layer * Shape.layers + Constant.profiled_context_mib) * MIB
        + when(ranks > 1, Constant.switched_group_gib * GIB)
    )


class Colocated(Quantities, only="grpo"):
    engine_dense_bytes = formula(
        Rank.dense_parameters * Format.compute_bytes,
        "The engine's layers, experts aside. It takes the trainer's weights expanded, however that keeps them.",
    )
    engine_expert_bytes = formula(Shape.expert_parameters * Format.compute_bytes, "Its routed experts.")
    engine_weights_bytes = formula(
        (Shape.parameters + Shape.tower_parameters) * Format.compute_bytes, "Its own copy of the model."
    )
    widest_engine_ranks = formula(
        least(_even_parts(Row.gpus), WIDEST_TP, _even_parts(Shape.heads)),
        "The most GPUs over which one engine can split it. Engines of that size must take up all the GPUs.",
    )
    fed_steps = formula(
        when(Framework.runs_transformers, most(GROUP_COMPLETIONS / _even_parts(State.global_batch), 1.0), 1.0),
        "That one round of generation feeds. TRL generates whole groups.",
        "steps",
    )
    gpu_completions = formula(State.global_batch * fed_steps / Row.gpus, "In a round, for each GPU.", "requests")
    completion_cache_bytes = formula(
        Format.compute_bytes
        * (
            Row.sequence_length * (Shape.kv_elements + Shape.index_elements)
            + least(Row.sequence_length, Shape.window) * Shape.sliding_kv_elements
            + Shape.state_elements
        ),
        "One whole sequence's cache.",
    )
    engine_working_bytes = formula(
        working_bytes(widest_engine_ranks, gpu_completions), "The most that it holds beside its weights and cache."
    )
    beside_engine_bytes = formula(
        Buffers.standing_bytes
        + when(Framework.loads_quantised_whole & Format.quantised, State.whole_weights_bytes - State.weights_bytes),
        "What else the trainer holds. The engine starts before a quantised model is sharded.",
    )
    least_engine_bytes = formula(
        engine_weights_bytes / widest_engine_ranks
        + engine_working_bytes
        + Row.batch_size * completion_cache_bytes / most(least(widest_engine_ranks, Shape.kv_heads), 1.0),
        "What one GPU needs for the engine, with the cache of one micro-batch.",
    )
