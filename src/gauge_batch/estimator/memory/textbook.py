"""The calculator arithmetic: every parameter at its format's nominal bits, and the peak as the sum of the parts."""

from gauge_batch.estimator.memory.activations import Activations
from gauge_batch.estimator.memory.state import Each
from gauge_batch.estimator.memory.weights import Rank, Weights
from gauge_batch.schema.expressions import when
from gauge_batch.schema.facts import Format, Optimizer, Shape
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import formula, redefine
from gauge_batch.schema.scenario import Row


class Textbook(Rank, Weights, only="textbook"):
    local_parameters = redefine(Shape.parameters * Rank.stage_share / Row.tp)
    model_weights_bytes = redefine(
        local_parameters * when(Format.quantised, Format.nominal_bits / 8, Weights.stored_bytes)
    )
    textbook_scores_bytes = formula(
        when(
            (Row.attention != "flash") & (Row.checkpointing == "none"),
            (2 * Format.compute_bytes + 1) * Shape.heads * Row.sequence_length,
        ),
        "One token's attention scores and their dropout mask, in one layer.",
    )
    textbook_layer_bytes = formula(
        when(
            Row.checkpointing == "full",
            Format.compute_bytes * Shape.hidden,
            (4 * Format.compute_bytes + 2) * Shape.hidden
            + (12 * Format.compute_bytes * Shape.hidden + textbook_scores_bytes) / Row.tp,
        ),
        "What one GPT layer saves for a token (after Korthikanti et al. 2022).",
    )


class TextbookInference(Figure, only="inference textbook"):
    activations_bytes = redefine(
        Rank.stage_layers * Row.sequence_length * Row.batch_size * Textbook.textbook_layer_bytes
    )


class TextbookTraining(Figure, Each, only="training textbook"):
    """Float32 gradients and moments."""

    activations_bytes = redefine(
        Rank.stage_layers * (Activations.in_flight_passes * Activations.micro_tokens) * Textbook.textbook_layer_bytes
    )
    gradient_element_bytes = redefine(4.0)
    state_per_parameter_bytes = redefine(
        Each.master_bytes
        + 4 * Optimizer.moments
        + Optimizer.quantised_state_bytes.floor()
        + when(Optimizer.factored, 4 * Shape.factored_elements / Shape.parameters)
    )
