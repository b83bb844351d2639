"""What can be known of a serving layout before its batch is chosen."""

import polars as pl

from gauge_batch.estimator.memory.engine import Holds
from gauge_batch.estimator.queue.closed_loop import Life
from gauge_batch.estimator.queue.saturation import FULL, Admission, Saturation
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.steps.prefill import Prefill
from gauge_batch.schema.expressions import least, most
from gauge_batch.schema.facts import Recipe
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import Quantities, formula, redefine
from gauge_batch.schema.scenario import Row
from gauge_batch.search.sizing import SizedService, replicas_for

CONCURRENCIES = (1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)  # of one attention group


class Room(Quantities, only="inference loaded"):
    """What a layout has room for, and what it costs at best. These hold at any batch."""

    surely_held = formula(pl.lit(None, pl.Float64), "By one attention group, where that is known.", "requests")
    barely_held = formula(CONCURRENCIES[-1], "The most that one group may hold.", "requests")
    prefill_gpu_s = formula(Prefill.prefill_work_s * Replica.worker_gpus, "GPU time for one prompt.", "GPU-seconds")
    split_saving_share = formula(
        Figure.speed_band * Recipe.split_band_share.fill_null(1.0), "Of the GPUs, that separate pools must save."
    )
    decode_gpu_s = formula(
        Life.decode_steps * FULL.step_s * Row.gpus / Admission.admitted_requests,
        "GPU time for one request's later tokens, in a full batch.",
        "GPU-seconds",
    )


class Bounds(Quantities, only="inference loaded"):
    """At a line's fullest batch these hold for all its batches, and need little of the queue."""

    least_gpus = formula(
        Row.gpus * replicas_for(SizedService.sized_requests_per_s, Saturation.saturation_requests_per_s),
        "That carry the load, with every replica saturated.",
    )
    least_mtok_gpu_hours = formula(
        1e6 / 3600 * Row.gpus / (Saturation.saturation_requests_per_s * Row.output_length),
        "For a million tokens, at saturation.",
        "GPU-hours",
    )
    lone_use = formula(0.0, "A lone request's time over its limit, where the batch does not change it.")


class EngineBounds(Bounds, only="inference loaded engine"):
    lone_use = redefine(most(SizedService.ttft_use, SizedService.tpot_use, 0.0))


class EngineRoom(Room, only="inference loaded engine"):
    surely_held = redefine(least(Holds.sure_requests, CONCURRENCIES[-1]))
    barely_held = redefine(least(Holds.held_requests, CONCURRENCIES[-1]))
