"""What an engine's way of paging adds to the model's own cache."""

from gauge_batch.estimator.memory.cache import Cache
from gauge_batch.estimator.memory.engine_defaults import Defaults
from gauge_batch.estimator.memory.extras import Draft
from gauge_batch.estimator.memory.weights import Rank
from gauge_batch.estimator.support.formats import Native
from gauge_batch.schema.expressions import most, round_up, when
from gauge_batch.schema.facts import Framework, Gpu, Shape
from gauge_batch.schema.quantity import Quantities, formula
from gauge_batch.schema.scenario import Row


class Pages(Quantities, only="inference engine"):
    """Where pages are of one size, a block of tokens is as large as a layer's state, and odd layers are padded."""

    state_tokens = formula(
        (Cache.wide_state_bytes / (1 + Draft.ahead_tokens) / Shape.state_layers)
        / (Cache.token_cache_bytes / Shape.attention_layers),
        "Whose keys and values in one layer take as much as one layer's state.",
    )
    page_tokens = formula(
        when(
            Framework.has_uniform_pages & (Shape.state_layers > 0) & (Shape.attention_layers > 0),
            round_up(state_tokens, Framework.block_tokens),
            most(
                Framework.block_tokens,
                when(Native.is_nvidia & (Gpu.feature_level == 100), Framework.blackwell_block_tokens),
            ),
        ),
        "In a block.",
    )
    expanded_elements = formula(
        when(Framework.expands_cache, Shape.read_full_elements / Row.tp - Shape.kv_elements)
        + when(Framework.caches_borrowers, (Shape.read_full_elements - Shape.kv_elements) / Rank.kv_shards),
        "What a token takes beyond the model's own count: a latent's keys and values, or layers that share a cache.",
    )
    pooled_window_elements = formula(
        when(Framework.caches_borrowers, Shape.read_sliding_elements / Rank.sliding_kv_shards, Cache.windowed_elements),
        "What the pool keeps of a token in the window.",
    )
    paged_growing_elements = formula(Cache.growing_elements + expanded_elements, "What the pool keeps of every token.")
    full_layers = formula(Shape.attention_layers - Shape.sliding_layers, "Those that see past a window.")
    paged_window_elements = formula(
        pooled_window_elements
        * when(
            Framework.has_uniform_pages & (full_layers > 0) & (Shape.sliding_layers > full_layers),
            round_up(Shape.sliding_layers, full_layers) / Shape.sliding_layers,
            1.0,
        ),
        "What a token in the window takes, with the sliding layers in whole groups.",
    )
    lag_tokens = formula(
        when(
            Framework.window_lag_tokens > 0,
            Framework.window_lag_tokens * (1 + Draft.ahead_tokens) + 2 * page_tokens,
            Framework.block_tokens,
        ),
        "What a sliding layer holds of a request beyond its window.",
    )
    unsettled_tokens = formula(
        Defaults.chunk_tokens * when(Framework.schedules_ahead, Row.pp + 1, 1.0),
        "In steps that are under way, for which sliding layers free nothing yet.",
    )
