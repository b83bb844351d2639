"""What the fullest device holds of the model."""

from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Format, Framework, Recipe, Shape
from gauge_batch.schema.quantity import Quantities, flag, formula
from gauge_batch.schema.scenario import Row


class Rank(Quantities):
    """The model, split by the layout."""

    dp = formula(Row.gpus / (Row.tp * Row.pp * Row.cp), "Data-parallel copies of the model.", "ranks")
    stage_layers = formula((Shape.layers / Row.pp).ceil(), "On the fullest pipeline stage.")
    stage_share = formula(stage_layers / Shape.layers, "That stage's share of the layers.")
    imbalance_factor = formula(
        when(
            Row.pp <= 4,
            when(Row.pp <= 2, when(Row.pp > 1, Shape.imbalance_to_2, 1.0), Shape.imbalance_to_4),
            when(Row.pp <= 8, Shape.imbalance_to_8, Shape.imbalance_to_128),
        ),
        "The heaviest stage over as many average layers.",
    )
    weight_share = formula(least(stage_share * imbalance_factor, 1.0), "That stage's share of the layers' weights.")
    kv_shards = formula(least(Row.tp, Shape.kv_heads), "Ways that the KV heads split; past that they repeat.", "ranks")
    sliding_kv_shards = formula(least(Row.tp, Shape.sliding_kv_heads), "The same, in the sliding layers.", "ranks")
    expert_shards = formula(most(Row.tp, Row.ep), "Ways that the experts split.", "ranks")
    rank_expert_width = formula(Shape.expert_width * Row.ep / expert_shards, "One rank's part of an expert's width.")
    dense_parameters = formula(Shape.block_parameters - Shape.expert_parameters, "In the layers, experts aside.")
    active_expert_parameters = formula(Shape.expert_parameters * Shape.routed_share, "In the experts of one token.")
    repeated_parameters = formula(
        Shape.kv_projection_parameters * (1 / kv_shards - 1 / Row.tp)
        + Shape.sliding_kv_projection_parameters * (1 / sliding_kv_shards - 1 / Row.tp),
        "What KV heads that repeat add to a rank's even part.",
    )
    rank_dense_parameters = formula(
        (dense_parameters - Shape.replicated_parameters) / Row.tp + repeated_parameters + Shape.replicated_parameters,
        "One tensor-parallel rank's part of all layers, experts aside.",
    )
    rank_expert_share = formula(
        (Shape.experts / Row.ep).ceil() / most(Shape.experts, 1.0) * Row.ep / expert_shards,
        "The fullest rank's share of the experts.",
    )
    rank_expert_parameters = formula(
        Shape.expert_parameters * rank_expert_share, "That rank's part of all layers' experts."
    )
    local_block_parameters = formula(
        weight_share * (rank_dense_parameters + rank_expert_parameters), "This GPU's part of the layers."
    )
    local_head_parameters = formula(Shape.head_parameters / Row.tp, "This GPU's part of one vocabulary table.")
    local_outer_parameters = formula(
        when(
            Row.pp > 1,
            local_head_parameters + Shape.layer_table_parameters / Row.tp,
            (Shape.parameters - Shape.block_parameters - Shape.position_parameters) / Row.tp,
        )
        + Shape.position_parameters,
        "This GPU's part of the embeddings and the head. Each end of a pipeline holds one table, tied or not.",
    )
    local_parameters = formula(local_block_parameters + local_outer_parameters, "All that this GPU works on.")
    local_tower_parameters = formula(
        Shape.tower_parameters / when(Framework.splits_tower, Row.tp, 1.0), "This GPU's part of the vision tower."
    )


class Packed(Quantities):
    """Bits of a weight as it is stored. Quantisation covers the layers' matrices, and of those not always all."""

    as_stored = flag(
        Recipe.own_format & (Shape.checkpoint_dense_bits > 0),
        "Whether the checkpoint's own settings say what is quantised.",
    )
    usual_bits = formula(least(Format.format_bits, 16.0), "A weight that the format covers; else 16.")
    usual_dense_bits = formula(
        when(Format.experts_only & (Shape.experts > 0), 16.0, usual_bits), "What the format makes of other matrices."
    )
    skips_experts = flag(
        Format.quantised
        & ((Row.precision == "nf4") | (Framework.quantises_linears_only & Row.precision.is_in(["int8", "int4"])))
        & ~(as_stored & (Shape.checkpoint_method != "bitsandbytes")),
        "Whether bitsandbytes quantises the model. It replaces linear layers, and routed experts are stacked tensors.",
    )
    dense_bits = formula(
        when(as_stored, Shape.checkpoint_dense_bits, usual_dense_bits), "Of the matrices that tp splits."
    )
    whole_bits = formula(
        when(as_stored, Shape.checkpoint_whole_bits, usual_dense_bits), "Of those that it leaves whole."
    )
    expert_bits = formula(
        when(skips_experts, 16.0, when(as_stored, Shape.checkpoint_expert_bits, usual_bits)), "Of the routed experts."
    )
    head_bits = formula(when(as_stored & ~Shape.tied, Shape.checkpoint_head_bits, 16.0), "Of the head.")


class Weights(Quantities):
    stored_bytes = formula(Format.compute_bytes, "One weight that is not quantised.")
    packed_share = formula(1.0, "What is left of quantisation's saving once the weights are loaded.")
    dense_saving_bytes = formula(
        ((Shape.dense_linear_parameters - Shape.whole_linear_parameters) / Row.tp + Rank.repeated_parameters)
        * (2 - Packed.dense_bits / 8)
        + Shape.whole_linear_parameters * (2 - Packed.whole_bits / 8),
        "What quantisation saves on one rank's layers, experts aside.",
    )
    rank_dense_bytes = formula(
        Rank.rank_dense_parameters * stored_bytes - packed_share * dense_saving_bytes,
        "One rank's layers, experts aside.",
    )
    all_expert_bytes = formula(
        Shape.expert_parameters * stored_bytes
        - packed_share * Shape.expert_linear_parameters * (2 - Packed.expert_bits / 8),
        "All the routed experts.",
    )
    rank_expert_bytes = formula(all_expert_bytes * Rank.rank_expert_share, "One rank's experts.")
    block_weights_bytes = formula(Rank.weight_share * (rank_dense_bytes + rank_expert_bytes), "This GPU's layers.")
    head_saving_bytes = formula(
        Rank.local_head_parameters * packed_share * (2 - Packed.head_bits / 8), "What a quantised head saves this GPU."
    )
    model_weights_bytes = formula(
        block_weights_bytes
        + (Rank.local_outer_parameters + Rank.local_tower_parameters) * stored_bytes
        - when(Row.pp == 1, head_saving_bytes),
        "This GPU's weights, before any sharding.",
    )
