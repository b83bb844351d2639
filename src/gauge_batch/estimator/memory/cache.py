"""What inference holds beside its activations: the weights, the KV cache and any recurrent state."""

from gauge_batch.estimator.memory.extras import Adapters, Draft
from gauge_batch.estimator.memory.peak import Memory
from gauge_batch.estimator.memory.weights import Packed, Rank, Weights
from gauge_batch.estimator.replica import Replica
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Format, Framework, Shape, Tensors
from gauge_batch.schema.quantity import formula, redefine
from gauge_batch.schema.scenario import Row


class Cache(Memory, only="inference"):
    copied_weights_bytes = formula(
        when(
            Framework.copies_shared_experts & (Row.attention_dp > 1) & (Row.ep > 1),
            Shape.shared_expert_parameters * (1 - 1 / Row.tp) * Packed.dense_bits / 8 * Rank.weight_share,
        ),
        "The other ranks' parts of the shared experts, where each rank sends those its own tokens.",
    )
    weights_bytes = redefine(
        Weights.model_weights_bytes
        + copied_weights_bytes
        + Draft.draft_dense_bytes
        + Draft.draft_expert_bytes
        + Adapters.rank_adapter_bytes
    )
    resident_bytes = redefine(weights_bytes)
    prompt_tokens = formula(most(Row.sequence_length - Row.output_length, 1.0), "Of one request.")
    cached_tokens = formula(
        least(Row.cached_prompt_share.fill_null(0.0) * prompt_tokens, prompt_tokens - 1),
        "Of those, in the prefix cache. The last is always computed.",
    )
    shared_tokens = formula(
        when(Row.shared_prefix, (cached_tokens / Framework.block_tokens).floor() * Framework.block_tokens),
        "Stored once for all requests, in whole blocks.",
    )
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
        Shape.kv_elements / Rank.kv_shards + rank_index_elements + Draft.draft_cache_elements / Rank.stage_share,
        "What one rank keeps of every token.",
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
        state_bytes * most(Shape.state_element_bytes / Format.compute_bytes, 1.0) * (1 + Draft.ahead_tokens),
        "That state as it is kept: in some models wider than the weights, and once more for each drafted token.",
    )
    sequence_kv_elements = formula(
        Row.sequence_length * growing_elements + least(Row.sequence_length, Shape.window) * windowed_elements,
        "One whole sequence's cache on one rank, over all layers.",
    )
    kv_cache_bytes = redefine(
        Replica.group_requests * (sequence_kv_elements * kv_scale_bytes + state_bytes)
        - (Replica.group_requests - 1) * shared_tokens * growing_elements * kv_scale_bytes
    )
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
