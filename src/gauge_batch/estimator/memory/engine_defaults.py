"""What a serving engine chooses when the row does not say."""

import polars as pl

from gauge_batch.estimator.memory.cache import Cache
from gauge_batch.estimator.memory.device import GIB, MIB
from gauge_batch.estimator.memory.extras import Draft
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.support.formats import Native
from gauge_batch.schema.expressions import most, when
from gauge_batch.schema.facts import Framework, Gpu, Shape
from gauge_batch.schema.quantity import Quantities, flag, formula
from gauge_batch.schema.scenario import Row

LEAST_GROUP_CHUNK_TOKENS = 2048


class Defaults(Quantities, only="engine"):
    """vLLM 0.20 to 0.33, SGLang 1.0 and TensorRT-LLM of 2026 pick these by the device's memory."""

    device_gib = formula(Gpu.capacity_bytes.fill_null(80 * GIB) / GIB, "The device's memory; 80 with no GPU named.")
    is_large = flag(
        (device_gib >= 70) & (Gpu.feature_level.fill_null(90) > 80), "Whether vLLM takes its larger defaults here."
    )
    static_pool = flag(Framework.pool_rule == "static", "Whether the pool is a share of free memory, less weights.")
    remainder_pool = flag(Framework.pool_rule == "remainder", "Whether the pool is a share of what all else leaves.")
    profiled_chunk_tokens = formula(
        when(is_large, when(device_gib >= 160, 16384.0, 8192.0), 2048.0), "vLLM's default prefill chunk."
    )
    static_chunk_tokens = formula(
        when(device_gib < 60, when(device_gib < 20, 2048.0, 4096.0), when(device_gib < 160, 8192.0, 16384.0)),
        "SGLang's default prefill chunk.",
    )
    usual_chunk_tokens = formula(
        when(
            static_pool,
            static_chunk_tokens,
            when(remainder_pool, most(Cache.prompt_tokens, 8192.0), profiled_chunk_tokens),
        ),
        "The engine's default prefill chunk, which in TensorRT-LLM holds a whole prompt.",
    )
    step_rows = formula(Replica.group_requests * (1 + Draft.ahead_tokens), "Of a decode step, in one group.", "rows")
    chunk_tokens = formula(
        pl.coalesce(
            Row.max_batched_tokens,
            most(
                (usual_chunk_tokens / Row.attention_dp).ceil(),
                LEAST_GROUP_CHUNK_TOKENS,
                when(static_pool, 0.0, step_rows),
            ),
        ),
        "The most that one attention group takes in a step. Groups share the default, since the experts get it all.",
    )
    request_slots = formula(
        most(when(is_large, 1024.0, 256.0), step_rows), "Rows that the sampler is sized for.", "rows"
    )
    usual_requests = formula(
        when(is_large, Framework.default_requests, Framework.small_default_requests),
        "The most that one attention group admits by default.",
        "requests",
    )
    graph_batch = formula(
        when(device_gib < 60, when(device_gib < 20, 8.0, 128.0), when(device_gib < 160, 256.0, 512.0)),
        "SGLang's largest batch with a CUDA graph.",
        "requests",
    )
    reserve_mib = formula(
        512 + 1.5 * chunk_tokens * Row.attention_dp + 2 * graph_batch + when(Shape.latent, 1536.0, 400.0),
        "What SGLang keeps back for activations and graphs; its prefill graphs take about 8 MiB for each of 50 sizes.",
    )
    least_reserve_mib = formula(when(device_gib > 60, 10240.0), "The least that SGLang keeps back.")
    memory_share = formula(
        pl.coalesce(
            Row.gpu_memory_utilization,
            when(
                static_pool,
                1
                - (
                    most(reserve_mib + 128 * Replica.worker_gpus, least_reserve_mib)
                    + when(Native.is_intel, Framework.intel_reserve_mib)
                )
                * MIB
                / Gpu.capacity_bytes,
                Framework.default_share,
            ),
        ),
        "The engine's share of memory.",
    )
    keeps_workspace = flag(
        Native.is_amd
        & (Row.sequence_length + when(Draft.is_head, Draft.ahead_tokens + 1) > Framework.amd_long_tokens)
        & (~Shape.latent | (Shape.heads / Row.tp).is_in([16.0, 128.0])),
        "Whether SGLang's AMD kernels run a long context; with latent attention they need 16 or 128 heads a GPU.",
    )
    applied_share = formula(
        memory_share * when(keeps_workspace, Framework.amd_long_share, 1.0),
        "The share as the engine applies it, which may be less than the one that it is given.",
    )
