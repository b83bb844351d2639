"""From live tensors to the allocator's pool, the device's total, and the verdict."""

import polars as pl

from gauge_batch.estimator.graph import Formulas, c, least, most, when

GIB = 2**30
MIB = 2**20
# What is left of the allocator's cache under each option. Published reports give only the direction and
# rough size, so these are judgements, not fits.
EXPANDABLE_CACHE_SHARE = 0.25
ROUNDUP_CACHE_SHARE = 0.65

FITS, TIGHT, NO, UNSUPPORTED = range(4)
VERDICTS = ("fits", "tight", "no", "unsupported")


def training_cache() -> Formulas:
    options = when(c.allocator.str.contains("expandable"), EXPANDABLE_CACHE_SHARE, 1.0)
    options *= when(c.allocator.str.contains("roundup"), ROUNDUP_CACHE_SHARE, 1.0)
    groups = pl.sum_horizontal(size > 1 for size in (c.dp, c.tp, c.pp, c.cp, c.ep))
    # Blocks that another stream has touched come back late, so sharding caches more.
    share = c.cache_share + when(c.shards_gradients, c.sharded_cache_share)
    late = when(c.shards_gradients, c.gathered_bytes + c.reducing_bytes)
    state = when(c.shard_ranks > 1, c.local_trained * c.cached_gradient_bytes)
    large = c.logit_cache_share * c.logits_bytes + c.step_cache_share * c.step_bytes
    one_layer = (c.resident_bytes + c.gradients_bytes + c.in_flight_bytes) / c.stage_layers
    return {
        "cache_options": options,
        "split_cache_bytes": (share * c.activations_bytes + large + late + state) * c.cache_options,
        # Sequence parallelism gathers two inputs a layer, which its collectives may hold while the host runs ahead.
        "held_gathers_bytes": 2
        * c.rank_tokens
        * (c.tp - 1)
        * c.hidden
        * c.compute_bytes
        * least(c.stage_layers, c.layers_ahead),
        "cached_bytes": c.split_cache_bytes + c.gather_cache_share * c.held_gathers_bytes * c.cache_options,
        "stranded_bytes": c.stranded_share * c.split_cache_bytes,
        "overhead_bytes": c.context_bytes + groups * c.communicator_gib * GIB,
        # State is known nearly to the byte, and activations are not. The other two terms have sunk some
        # runs and spared their twins, so they widen the band and leave the estimate alone.
        "doubt_bytes": c.activation_band * (c.activations_bytes + c.logits_bytes)
        + when(c.tp > c.link_domain, c.held_gathers_bytes)
        + when(c.balances_stages & (c.pp > 1), one_layer),
    }


def inference_cache() -> Formulas:
    expandable = c.allocator.str.contains("expandable")
    return {
        "cached_bytes": c.generate_cache_share * c.transient_bytes * when(expandable, EXPANDABLE_CACHE_SHARE, 1.0),
        "stranded_bytes": c.generate_stranded_share * c.cached_bytes,
        "overhead_bytes": c.context_bytes,
        "doubt_bytes": pl.lit(0.0),
    }


def device(mode: str) -> Formulas:
    return {
        "context_bytes": c(f"{mode}_context_mib") * MIB,
        "needed_bytes": c.peak_allocated_bytes + c.stranded_bytes + c.overhead_bytes,
        "limit_bytes": c.capacity_bytes,
        # On a full device the allocator frees its cache and tries again.
        "device_used_bytes": least(
            c.peak_allocated_bytes + c.cached_bytes + c.overhead_bytes,
            when(c.capacity_bytes.is_not_null(), most(c.capacity_bytes, c.needed_bytes), None),
        ),
        "peak_reserved_bytes": c.device_used_bytes - c.overhead_bytes,
    }


def no_cache() -> Formulas:
    """For memory that is allocated once."""
    return dict.fromkeys(("cached_bytes", "stranded_bytes", "doubt_bytes"), pl.lit(0.0))


def verdict() -> Formulas:
    return {
        "fill": c.needed_bytes / c.limit_bytes.clip(1),
        "needed_high_bytes": c.needed_bytes * (1 + c.band_above) + c.doubt_bytes,
        "needed_low_bytes": c.needed_bytes * (1 - c.band_below),
        "memory_verdict": (c.needed_high_bytes > c.limit_bytes).cast(pl.Int8)
        + (c.needed_low_bytes > c.limit_bytes).cast(pl.Int8),
        "verdict_code": pl.when(c.unsupported).then(pl.lit(UNSUPPORTED, pl.Int8)).otherwise(c.memory_verdict),
    }
