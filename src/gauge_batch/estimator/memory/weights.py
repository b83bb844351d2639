"""What the fullest device holds of the model."""

from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Format, Shape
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
    expert_shards = formula(most(Row.tp, Row.ep), "Ways that the experts split.", "ranks")
    rank_expert_width = formula(Shape.expert_width * Row.ep / expert_shards, "One rank's part of an expert's width.")
    dense_parameters = formula(Shape.block_parameters - Shape.expert_parameters, "In the layers, experts aside.")
    active_expert_parameters = formula(Shape.expert_parameters * Shape.routed_share, "In the experts of one token.")
    rank_dense_parameters = formula(
        (dense_parameters - Shape.kv_projection_parameters - Shape.replicated_parameters) / Row.tp
        + Shape.kv_projection_parameters / kv_shards
        + Shape.replicated_parameters,
        "One tensor-parallel rank's part of all layers, experts aside.",
    )
    rank_expert_parameters = formula(Shape.expert_parameters / expert_shards, "One rank's part of all layers' experts.")
    local_block_parameters = formula(
        weight_share * (rank_dense_parameters + rank_expert_parameters), "This GPU's part of the layers."
    )
    local_head_parameters = formula(Shape.head_parameters / Row.tp, "This GPU's part of one vocabulary table.")
    local_outer_parameters = formula(
        when(
            Row.pp > 1,
            local_head_parameters,
            (Shape.parameters - Shape.block_parameters - Shape.position_parameters) / Row.tp,
        )
        + Shape.position_parameters,
        "This GPU's part of the embeddings and the head. Each end of a pipeline holds one table, tied or not.",
    )
    local_parameters = formula(local_block_parameters + local_outer_parameters, "All that this GPU works on.")


class Weights(Quantities):
    """Quantisation covers the blocks' matrices. Embeddings, norms, routers and the head stay in 16 bits."""

    stored_bytes = formula(Format.compute_bytes, "One weight that is not quantised.")
    own_format = flag(
        (Row.precision == Shape.checkpoint_format).fill_null(False), "Whether the checkpoint is in the row's format."
    )
    weight_bits = formula(
        when(own_format & (Shape.checkpoint_bits > 0), Shape.checkpoint_bits, Format.format_bits),
        "One quantised weight with its scales.",
    )
    format_saving_bytes = formula(
        when(Format.quantised, (1 - when(own_format, Shape.checkpoint_unquantised_share)) * (2 - weight_bits / 8)),
        "What the format saves on the average weight of a matrix.",
    )
    saving_bytes = formula(format_saving_bytes, "What is saved on that weight once it is loaded.")
    dense_weight_bytes = formula(
        stored_bytes
        - when(
            Format.experts_only & (Shape.experts > 0),
            0.0,
            saving_bytes * Shape.dense_linear_parameters / Rank.dense_parameters,
        ),
        "The average weight of a layer, experts aside.",
    )
    expert_weight_bytes = formula(
        stored_bytes - when(Shape.experts > 0, saving_bytes * Shape.expert_linear_parameters / Shape.expert_parameters),
        "The average weight of an expert.",
    )
    rank_dense_bytes = formula(Rank.rank_dense_parameters * dense_weight_bytes, "One rank's layers, experts aside.")
    rank_expert_bytes = formula(Rank.rank_expert_parameters * expert_weight_bytes, "One rank's experts.")
    block_weights_bytes = formula(Rank.weight_share * (rank_dense_bytes + rank_expert_bytes), "This GPU's layers.")
    model_weights_bytes = formula(
        block_weights_bytes + Rank.local_outer_parameters * stored_bytes, "This GPU's weights, before any sharding."
    )
