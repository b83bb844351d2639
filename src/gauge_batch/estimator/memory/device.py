"""From live tensors to the allocator's pool, the device's total, and the error band."""

import polars as pl

from gauge_batch.estimator.memory.peak import Memory
from gauge_batch.estimator.memory.weights import Rank
from gauge_batch.schema.constants import Constant, Yours
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Gpu
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import RATIO, formula, redefine, varies
from gauge_batch.schema.scenario import Row

GIB = 2**30
MIB = 2**20


class Device(Memory):
    """Memory that is allocated once leaves no cache. Bookkeeping that does redefines the first three."""

    cached_bytes = formula(0.0, "The allocator's idle blocks.")
    stranded_bytes = formula(0.0, "The part of the allocator's cache that it cannot give back under pressure.")
    doubt_bytes = formula(0.0, "What widens the top of the error band, beyond a share of the need.")
    spared_bytes = formula(0.0, "What lowers the bottom of the error band, beyond a share of the need.")
    context_bytes = varies("The CUDA context and library handles.")
    overhead_bytes = varies("What the device holds outside the allocator: the context and communication buffers.")
    band_above = varies("How far the real need may lie above the estimate, as a share of it.", RATIO)
    band_below = varies("How far it may lie below.", RATIO)
    worker_bytes = formula(Figure.peak_allocated_bytes + stranded_bytes + overhead_bytes, "What such a GPU needs.")
    needed_bytes = redefine(worker_bytes)
    needed_high_bytes = redefine(
        most((needed_bytes * (1 + band_above) + doubt_bytes) * Yours.memory_factor, Yours.failed_bytes)
    )
    needed_low_bytes = redefine(most(needed_bytes * (1 - band_below) - spared_bytes, Yours.failed_bytes))
    limit_bytes = redefine(Gpu.capacity_bytes)
    # On a full device the allocator frees its cache and tries again.
    device_used_bytes = redefine(
        least(
            Figure.peak_allocated_bytes + cached_bytes + overhead_bytes,
            when(Gpu.capacity_bytes.is_not_null(), most(Gpu.capacity_bytes, needed_bytes), None),
        )
    )
    peak_reserved_bytes = redefine(device_used_bytes - overhead_bytes)


class TrainingDevice(Device, only="training"):
    communicators = formula(
        pl.sum_horizontal(Rank.dp > 1, Row.tp > 1, Row.pp > 1, Row.cp > 1, Row.ep > 1),
        "Groups of GPUs that this one belongs to.",
        "groups",
    )
    context_bytes = redefine(Constant.training_context_mib * MIB)
    overhead_bytes = redefine(context_bytes + communicators * Constant.communicator_gib * GIB)
    band_above = redefine(Constant.training_band_above)
    band_below = redefine(Constant.training_band_below)


class InferenceDevice(Device, only="inference"):
    context_bytes = redefine(Constant.inference_context_mib * MIB)
    overhead_bytes = redefine(context_bytes)
    band_above = redefine(Constant.inference_band_above)
    band_below = redefine(Constant.inference_band_below)
