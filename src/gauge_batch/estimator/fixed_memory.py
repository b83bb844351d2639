"""Bookkeeping in which the peak is the sum of the parts: the textbook's, and llm.c's."""

import polars as pl

from gauge_batch.estimator.device_memory import no_cache
from gauge_batch.estimator.graph import Formulas, Value, c, least, most, round_up, when
from gauge_batch.estimator.moments import all_at_once


def textbook_layer_bytes() -> pl.Expr:
    """What one GPT layer saves for a token, at e bytes an element (after Korthikanti et al. 2022)."""
    e, h = c.compute_bytes, c.hidden
    stores_scores = (c.attention != "flash") & (c.checkpointing == "none")
    scores = when(stores_scores, (2 * e + 1) * c.heads * c.sequence_length)
    return when(c.checkpointing == "full", e * h, (4 * e + 2) * h + (12 * e * h + scores) / c.tp)


def _textbook(micro_batches: Value) -> Formulas:
    """Every parameter at the format's nominal bits."""
    tokens = micro_batches * c.sequence_length * c.batch_size
    return no_cache() | {
        "local_parameters": c.parameters * c.stage_share / c.tp,
        "model_weights_bytes": c.local_parameters * when(c.quantised, c.nominal_bits / 8, c.stored_bytes),
        "activations_bytes": c.stage_layers * tokens * textbook_layer_bytes(),
    }


def textbook_inference() -> Formulas:
    return _textbook(1.0) | all_at_once(c.kv_cache_bytes)


def textbook_training() -> Formulas:
    """Float32 gradients and moments."""
    factored = when(c.factored, 4 * c.factored_elements / c.parameters)
    return {
        **_textbook(least(c.grad_accum, c.pp)),
        **all_at_once(c.gradients_bytes),
        "gradient_element_bytes": pl.lit(4.0),
        "state_per_parameter_bytes": c.master_bytes + 4 * c.moments + c.quantised_state_bytes.floor() + factored,
    }


def llm_c() -> Formulas:
    """The buffers of train_gpt2.cu. `selective` is its `-r 1`, `full` its `-r 2`, `flash` its cuDNN build."""
    e, h, vocab = c.compute_bytes, c.hidden, round_up(c.vocab, c.pads_vocab_to)
    full, none = c.checkpointing == "full", c.checkpointing == "none"
    mlp = c.summed_mlp_width / c.layers
    scores = c.heads * c.sequence_length
    layer = (
        e * (6 * h + mlp)  # qkvr, atty, two residuals, fch
        + when(full, 0.0, 2 * e * h)  # ln1, ln2
        + when(none, e * mlp)  # fch_gelu
        + 16  # means and deviations of the norms
        + when(c.attention == "flash", 4 * c.heads, e * scores)
    )
    once = e * (3 * h + mlp) + 12 + when(none, 0.0, e * mlp) + e * most(3 * h, scores, vocab)
    return all_at_once(c.gradients_bytes) | {
        "local_parameters": c.parameters + (vocab - c.vocab) * h * (2 - c.tied),
        "model_weights_bytes": c.local_parameters * c.stored_bytes,
        "moment_bytes": pl.lit(4.0),
        "activations_bytes": c.batch_size * c.sequence_length * (c.layers * layer + once),
        **no_cache(),
    }
