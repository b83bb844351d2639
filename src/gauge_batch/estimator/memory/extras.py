"""What a serving replica loads beside its model: a draft, and adapters."""

import polars as pl

from gauge_batch.estimator.memory.weights import Packed, Rank, Weights
from gauge_batch.schema.expressions import Value, least, most, when
from gauge_batch.schema.facts import Drafter, Format, Framework, Recipe, Shape
from gauge_batch.schema.quantity import Quantities, flag, formula
from gauge_batch.schema.scenario import Row

LEAST_PADDED_RANK = 8


class Draft(Quantities, only="inference"):
    """A head is one more layer of the model, behind a projection. It shares the embedding and the output head."""

    ahead_tokens = formula(Row.draft_tokens.fill_null(0.0), "Drafted in a step.")
    is_separate = flag(Recipe.drafts & Drafter.parameters.is_not_null(), "Whether the draft is a model of its own.")
    is_head = flag(Recipe.drafts & ~is_separate, "Whether it is a head.")
    has_wide_head = flag(
        Recipe.has_own_head & Packed.as_stored & (Shape.checkpoint_format == "nvfp4"),
        "Whether the checkpoint leaves its own head in 16 bits, as those in nvfp4 do.",
    )
    head_layer_bytes = formula(
        when(
            Recipe.has_own_head & ~has_wide_head,
            Weights.rank_dense_bytes,
            Rank.rank_dense_parameters * Format.compute_bytes,
        )
        / Shape.blocks
        + (2 * Shape.hidden**2 + when(Row.pp > 1, Rank.local_head_parameters)) * Format.compute_bytes,
        "One rank's part of a head, experts aside. An added one is not quantised. A last stage lacks its embedding.",
    )
    draft_dense_bytes = formula(
        when(is_separate, Drafter.parameters * Format.compute_bytes / Row.tp, when(is_head, head_layer_bytes)),
        "One rank's part of the draft, a head's experts aside. A separate one is taken to be in 16 bits.",
    )
    draft_expert_bytes = formula(
        when(
            is_head, when(has_wide_head, Rank.rank_expert_parameters * Format.compute_bytes, Weights.rank_expert_bytes)
        )
        / most(Shape.expert_layers, 1.0),
        "A head's experts, on one rank.",
    )
    layer_cache_elements = formula(
        (Shape.kv_elements / Rank.kv_shards + Shape.sliding_kv_elements / Rank.sliding_kv_shards + Shape.index_elements)
        / most(Shape.attention_layers, 1.0),
        "What one rank keeps of a token in a mean layer of the model.",
    )
    draft_cache_elements = formula(
        when(
            is_separate,
            most(
                (Drafter.kv_elements + Drafter.sliding_kv_elements) / least(Row.tp, Drafter.kv_heads),
                when(Framework.sizes_draft_as_model, Drafter.layers * layer_cache_elements),
            ),
            when(is_head, layer_cache_elements),
        ),
        "What one rank keeps of every token for the draft.",
    )


def _for_targets(qv: Value, attention: Value, every: Value) -> pl.Expr:
    return when(Row.lora_targets == "qv", qv, when(Row.lora_targets == "attention", attention, every))


class Adapters(Quantities, only="inference"):
    held_rank = formula(
        when(
            Framework.pads_adapter_rank & (Row.lora_rank > 1),
            most(2 ** (Row.lora_rank - 0.5).log(2).ceil(), LEAST_PADDED_RANK),
            Row.lora_rank,
        ),
        "The rank at which the engine holds each adapter.",
        "elements",
    )
    adapted_whole_width = formula(
        _for_targets(Shape.adapter_qv_whole_width, Shape.adapter_attention_whole_width, Shape.adapter_all_whole_width),
        "Sides of the adapted matrices that every rank holds whole.",
    )
    adapted_expert_width = formula(when(Row.lora_targets == "all", Shape.adapter_expert_width), "Those of experts.")
    adapted_split_width = formula(
        _for_targets(Shape.adapter_qv_width, Shape.adapter_attention_width, Shape.adapter_all_width)
        - adapted_whole_width
        - adapted_expert_width,
        "Those that tp splits.",
    )
    unused_adapter_width = formula(
        _for_targets(
            Shape.attention_layers * Shape.hidden
            + (Shape.kv_elements + Shape.sliding_kv_elements) / 2 / Rank.kv_shards,
            0.0,
            when(Framework.adapts_tables, 2 * Shape.hidden + Shape.vocab * (1 + 1 / Row.tp)),
        ),
        "Room that an engine keeps beside the targets: for the keys, which it packs with them, or for the tables.",
    )
    padded_adapter_width = formula(
        Shape.layers
        * _for_targets(3.0, 4.0, 4 + when(Shape.dense_width > 0, 2 + Shape.gated))
        * (
            Shape.hidden
            + most(Shape.heads * Shape.head_width, when(Row.lora_targets == "all", Shape.dense_width)) / Row.tp
        ),
        "One rank's sides, if each adapted matrix were the widest.",
    )
    rank_adapter_width = formula(
        most(
            adapted_whole_width + adapted_split_width / Row.tp + unused_adapter_width,
            when(Framework.pads_adapter_width, padded_adapter_width),
        )
        + adapted_expert_width / Row.ep,
        "What one rank holds of an adapter of rank 1.",
    )
    rank_adapter_bytes = formula(
        (Row.lora_adapters * held_rank * Format.compute_bytes).fill_null(0.0) * rank_adapter_width * Rank.stage_share,
        "This GPU's part of the served adapters.",
    )
