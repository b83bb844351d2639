"""What inference holds beside its activations: the weights, the KV cache and any recurrent state."""

from gauge_batch.estimator.memory.peak import Memory
from gauge_batch.estimator.memory.weights import Rank, Weights
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Format, Shape, Tensors
from gauge_batch.schema.quantity import formula, redefine
from gauge_batch.schema.scenario import Row


class Cache(Memory, only="inference"):
    weights_bytes = redefine(Weights.model_weights_bytes)
    resident_bytes = redefine(weights_bytes)
    prompt_tokens = formula(most(Row.sequence_length - Row.output_length, 1.0), "Of one request.")
    attention_stage_share = formula(
        (Shape.attention_layers / Row.pp).ceil() / most(Shape.attention_layers, 1.0),
        "The fullest stage's share of the layers that have a cache.",
    )
    kv_scale_bytes = formula(
        Format.kv_bytes * most(Rank.stage_share, attention_stage_share),
        "What this GPU holds for each element of a tensor-parallel rank's cache.",
    )
    rank_index_elements = formula(
        Shape.index_elements * most(1 / Format.kv_bytes, 1.0),
        "One token's index keys, which are whole on every rank and no narrower than a byte.",
    )
    growing_elements = formula(
        Shape.kv_elements / Rank.kv_shards + rank_index_elements, "What one rank keeps of every token."
    )
    windowed_elements = formula(
        Shape.sliding_kv_elements / Rank.sliding_kv_shards, "What one rank keeps of a token while it is in the window."
    )
    token_cache_bytes = formula(
        (growing_elements + windowed_elements) * kv_scale_bytes, "One token's cache on this GPU."
    )
    state_bytes = formula(
        Shape.state_elements * Format.compute_bytes * Rank.stage_share / Row.tp, "One sequence's recurrent state."
    )
    wide_state_bytes = formula(
        state_bytes * most(Shape.state_element_bytes / Format.compute_bytes, 1.0),
        "That state as it is kept, which in some models is wider than the weights.",
    )
    sequence_kv_elements = formula(
        Row.sequence_length * growing_elements + least(Row.sequence_length, Shape.window) * windowed_elements,
        "One whole sequence's cache on one rank, over all layers.",
    )
    kv_cache_bytes = redefine(Row.batch_size * (sequence_kv_elements * kv_scale_bytes + state_bytes))
    prompt_score_bytes = formula(
        (
            (Tensors.score_forward_bytes - when(Tensors.score_widens & (Row.precision == "float16"), 2.0))
            * Shape.heads
            / Row.tp
            + Tensors.mask_bytes
        )
        * prompt_tokens,
        "One prompt token's attention scores and mask, where the kernel stores them.",
    )
