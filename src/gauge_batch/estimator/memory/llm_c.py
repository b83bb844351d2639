"""The buffers of llm.c's train_gpt2.cu. `selective` is its `-r 1`, `full` its `-r 2`, `flash` its cuDNN build."""

from gauge_batch.estimator.memory.activations import Activations
from gauge_batch.estimator.memory.state import Each
from gauge_batch.estimator.memory.weights import Rank, Weights
from gauge_batch.schema.expressions import most, round_up, when
from gauge_batch.schema.facts import Format, Framework, Shape
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import formula, redefine
from gauge_batch.schema.scenario import Row


class Static(Figure, Rank, Each, only="training static"):
    padded_vocab_tokens = formula(round_up(Shape.vocab, Framework.pads_vocab_to), "The vocabulary as llm.c pads it.")
    mean_mlp_width = formula(Shape.summed_mlp_width / Shape.layers, "Of one layer's MLP.")
    local_parameters = redefine(
        Shape.parameters + (padded_vocab_tokens - Shape.vocab) * Shape.hidden * (2 - Shape.tied)
    )
    model_weights_bytes = redefine(local_parameters * Weights.stored_bytes)
    moment_bytes = redefine(4.0)
    static_layer_bytes = formula(
        Format.compute_bytes * (6 * Shape.hidden + mean_mlp_width)  # qkvr, atty, two residuals, fch
        + when(Activations.recomputes_all, 0.0, 2 * Format.compute_bytes * Shape.hidden)  # ln1, ln2
        + when(Activations.recomputes_nothing, Format.compute_bytes * mean_mlp_width)  # fch_gelu
        + 16  # means and deviations of the norms
        + when(Row.attention == "flash", 4 * Shape.heads, Format.compute_bytes * Shape.heads * Row.sequence_length),
        "One layer's buffers for one token.",
    )
    static_shared_bytes = formula(
        Format.compute_bytes * (3 * Shape.hidden + mean_mlp_width)
        + 12
        + when(Activations.recomputes_nothing, 0.0, Format.compute_bytes * mean_mlp_width)
        + Format.compute_bytes * most(3 * Shape.hidden, Shape.heads * Row.sequence_length, padded_vocab_tokens),
        "The buffers that all layers share, and the logits, for one token.",
    )
    activations_bytes = redefine(
        Row.batch_size * Row.sequence_length * (Shape.layers * static_layer_bytes + static_shared_bytes)
    )
