"""The engine that generates a policy's completions on the training GPUs, and sleeps during the update."""

from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Format, Shape
from gauge_batch.schema.quantity import Quantities, formula
from gauge_batch.schema.scenario import Row

WIDEST_TP = 32


class Colocated(Quantities, only="grpo"):
    engine_bits = formula(
        when(Format.quantised, Format.format_bits, 8 * Format.compute_bytes), "A weight in the layers."
    )
    engine_dense_bytes = formula(
        (Shape.block_parameters - Shape.expert_parameters) * engine_bits / 8, "The engine's layers, experts aside."
    )
    engine_expert_bytes = formula(Shape.expert_parameters * Format.compute_bytes, "Its routed experts.")
    engine_weights_bytes = formula(
        engine_dense_bytes
        + engine_expert_bytes
        + (Shape.parameters - Shape.block_parameters + Shape.tower_parameters) * Format.compute_bytes,
        "Its own copy of the model.",
    )
    widest_engine_ranks = formula(
        least(2 ** (Row.gpus + 0.5).log(2).floor(), WIDEST_TP, 2 ** (Shape.heads.cast(int).bitwise_trailing_zeros())),
        "The most GPUs over which one engine can split it.",
    )
    completion_cache_bytes = formula(
        Format.compute_bytes
        * (
            Row.sequence_length * (Shape.kv_elements + Shape.index_elements)
            + least(Row.sequence_length, Shape.window) * Shape.sliding_kv_elements
            + Shape.state_elements
        ),
        "One whole sequence's cache.",
    )
    least_engine_bytes = formula(
        engine_weights_bytes / widest_engine_ranks
        + Row.batch_size * completion_cache_bytes / most(least(widest_engine_ranks, Shape.kv_heads), 1.0),
        "What one GPU needs for the engine, with the cache of one micro-batch.",
    )
