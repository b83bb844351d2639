"""Transformers' greedy `generate`: the whole prompt in one pass, then a cache that is regrown each step."""

from gauge_batch.estimator.memory.cache import Cache
from gauge_batch.estimator.memory.device import Device
from gauge_batch.estimator.memory.peak import moment, worst, worst_activations, worst_growing, worst_name
from gauge_batch.estimator.memory.weights import Weights
from gauge_batch.estimator.support.formats import Native
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Format, Gpu, Shape, Tensors
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import Quantities, formula, redefine
from gauge_batch.schema.scenario import Row

LEAST_MXFP4_LEVEL = 75  # transformers quantizers/quantizer_mxfp4.py


class Generating(Quantities, only="generate"):
    prefill_token_bytes = formula(
        most(
            Tensors.ffn_forward_bytes
            + (Tensors.mask_bytes + Tensors.score_held_bytes * Shape.heads) * Cache.prompt_tokens,
            Tensors.mixer_forward_bytes + Cache.prompt_score_bytes,
        ),
        "Alive for one prompt token in the worse half of a layer.",
    )
    prefill_bytes = formula(
        Row.batch_size * Cache.prompt_tokens * prefill_token_bytes
        + Cache.prompt_tokens * Shape.head_width * 2 * Format.compute_bytes * Row.batch_size,
        "Activations of the whole batch's prompts, with their rotary tables.",
    )
    layer_kv_elements = formula(
        (Shape.kv_elements + Shape.sliding_kv_elements) / most(Shape.attention_layers, 1.0),
        "One token's keys and values in one layer.",
    )
    repeated_kv_elements = formula(
        when(layer_kv_elements < 2 * Shape.heads * Shape.head_width, 2 * Shape.heads * Shape.head_width),
        "Those repeated for every query head, as kernels other than flash need them.",
    )
    token_unpacked_bytes = formula(
        when(
            Shape.unpacked_width > 0, Shape.heads * (Shape.unpacked_width + Shape.head_width) / 2 * Format.compute_bytes
        ),
        "A latent's projection and the keys joined from it. Each step makes them again for every cached token.",
    )
    regrown_bytes = formula(
        most(
            layer_kv_elements / 2 * Format.kv_bytes,
            when(
                Row.attention == "flash",
                token_unpacked_bytes,
                when(
                    Row.attention == "math",
                    2 * layer_kv_elements * (4 - Format.compute_bytes)
                    + 4 * (repeated_kv_elements + Shape.heads * Shape.head_width),
                    repeated_kv_elements * Format.compute_bytes,
                )
                + Tensors.score_forward_bytes * Shape.heads,
            ),
        ),
        "What a decode step copies of each cached token, in the layer at work.",
    )
    longest_cache_tokens = formula(
        when(Shape.kv_elements > 0, Row.sequence_length - 1, least(Row.sequence_length - 1, Shape.window)),
        "In the longest layer's cache at the last step.",
    )
    decode_bytes = formula(
        most(
            Row.batch_size * longest_cache_tokens * regrown_bytes + 4 * (Row.batch_size * Shape.vocab),
            (8 + Format.compute_bytes) * (Row.batch_size * Shape.vocab),
        ),
        "Activations of the last decode step: in a layer, or in the logits.",
    )
    masks_bytes = formula(
        when(
            (Row.attention == "flash")
            & ((Row.batch_size > 1) | ((Shape.window > 0) & (Cache.prompt_tokens > Shape.window))),
            Row.batch_size
            * Cache.prompt_tokens
            * (Cache.prompt_tokens * (1 + Format.compute_bytes) + repeated_kv_elements * Format.compute_bytes),
        ),
        "What SDPA adds for a padded batch or past a window: a mask, its copy, and keys and values for every head.",
    )
    products_bytes = formula(
        when(Row.precision == "int8", Row.batch_size * Cache.prompt_tokens * (4 * Shape.dense_width + Shape.hidden)),
        "bitsandbytes' 32-bit products, by its source. The published runs show less.",
    )
    requantising_bytes = formula(
        when(
            Format.kv_bytes < 2,
            Row.batch_size * longest_cache_tokens * layer_kv_elements * Constant.requantised_element_bytes
            + Figure.kv_cache_bytes / Format.kv_bytes * Constant.cache_scale_bytes,
        ),
        "A quantised cache's scales, and the copies of one layer as it is quantised again.",
    )


class GenerateMoments(Quantities, only="generate"):
    # A sliding layer holds the whole prompt through prefill.
    prefill_peak_bytes = moment(
        "prefill",
        Row.batch_size * (Cache.prompt_tokens * Cache.token_cache_bytes + Cache.wide_state_bytes),
        Generating.prefill_bytes,
        when(Row.precision == "nf4", Shape.matrix_parameters * Format.compute_bytes),
    )
    decode_peak_bytes = moment(
        "the last decode step",
        Figure.kv_cache_bytes + Row.batch_size * (Cache.wide_state_bytes - Cache.state_bytes),
        Generating.decode_bytes,
    )


class Generate(Device, Weights, only="inference generate"):
    packed_share = redefine(
        when(
            (Native.is_fp8 & ~Native.native_format.fill_null(True))
            | (Native.is_mxfp4 & (Gpu.feature_level < LEAST_MXFP4_LEVEL)),
            0.0,
            1.0,
        ),
        "What is left of quantisation's saving. Transformers expands narrow floats where it has no kernels for them.",
    )
    activations_bytes = redefine(most(Generating.prefill_bytes, Generating.decode_bytes))
    transient_bytes = redefine(worst(GenerateMoments))
    peak_moment = redefine(worst_name(GenerateMoments))
    peak_growing_bytes = redefine(worst_growing(GenerateMoments))
    peak_activations_bytes = redefine(worst_activations(GenerateMoments))
    expandable_share = formula(
        when(Row.allocator.str.contains("expandable"), Constant.expandable_cache_share, 1.0),
        "What the allocator's options leave of its cache.",
    )
    cached_bytes = redefine(Constant.generate_cache_share * transient_bytes * expandable_share)
    stranded_bytes = redefine(Constant.stranded_share * cached_bytes)
    # Each layer's cache lands in the blocks that prefill's large tensors left, and splits them. Decoding frees and
    # retries, so this counts only as far as prefill is the peak.
    prefill_doubt_bytes = formula(
        most(
            Constant.prefill_band * expandable_share * GenerateMoments.prefill_peak_bytes,
            Generating.masks_bytes + Generating.products_bytes,
        ),
        "What prefill may take beyond its estimate.",
    )
    doubt_bytes = redefine(
        most(
            GenerateMoments.prefill_peak_bytes + prefill_doubt_bytes,
            GenerateMoments.decode_peak_bytes + Generating.requantising_bytes,
        )
        - transient_bytes
    )
