"""Generation inside a step of GRPO, from the serving steps."""

import polars as pl

from gauge_batch.estimator.memory.colocated import Colocated, working_bytes
from gauge_batch.estimator.memory.peak import Memory
from gauge_batch.estimator.steps.decode import DECODE
from gauge_batch.estimator.steps.links import ring
from gauge_batch.estimator.steps.prefill import Prefill
from gauge_batch.estimator.steps.rates import Rate
from gauge_batch.estimator.steps.serving import PerToken, Served, reducing_s, touched_share
from gauge_batch.estimator.steps.training import Step
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import least, most
from gauge_batch.schema.facts import Format, Gpu, Shape
from gauge_batch.schema.quantity import Quantities, formula, redefine
from gauge_batch.schema.scenario import Row

ENGINE_SHARE = 0.9  # of the device, for the training state and the engine together
MOST_REQUESTS = 1024  # that vLLM admits at once
PAIR = ring("engine_pair", pl.lit(2.0), 1.0)


class Room(Quantities, only="grpo"):
    engine_room_bytes = formula(
        most(
            ENGINE_SHARE * Gpu.capacity_bytes - Memory.resident_bytes - Colocated.beside_engine_bytes,
            Colocated.least_engine_bytes,
        ),
        "What the training state leaves to the engine on one GPU.",
    )
    engine_share = formula(
        most(
            (100 * engine_room_bytes / Gpu.capacity_bytes).floor(),
            (100 * Colocated.least_engine_bytes / Gpu.capacity_bytes).ceil(),
        )
        / 100,
        "Its `gpu_memory_utilization`.",
    )
    engine_free_bytes = formula(engine_room_bytes - Colocated.engine_working_bytes, "For its weights and its cache.")
    roomy_ranks = formula(
        2 * most(Colocated.engine_weights_bytes, Colocated.completion_cache_bytes) / engine_free_bytes,
        "The fewest GPUs for one engine that leave half of that to its cache.",
    )
    gpu_requests = formula(
        least(Colocated.gpu_completions, engine_free_bytes / Colocated.completion_cache_bytes),
        "About how many are in flight for each GPU, however wide the engine.",
        "requests",
    )
    lone_read_s = formula(
        (Colocated.engine_dense_bytes + Colocated.engine_expert_bytes * touched_share(gpu_requests.clip(1)))
        / Rate.bytes_per_s,
        "Streaming the weights in a decode step, on one GPU.",
    )
    widening_s = formula(
        gpu_requests
        * (Row.sequence_length / Row.output_length)
        * (PerToken.reduced_token_bytes * 2 * PAIR.gather_s_per_byte),
        "What each further GPU of an engine adds to a step's all-reduces, with those of the prompts.",
    )
    quickest_ranks = formula(
        least(
            ((reducing_s(PAIR) ** 2 + 2 * widening_s * lone_read_s).sqrt() - reducing_s(PAIR)) / (2 * widening_s),
            lone_read_s / (gpu_requests * PerToken.model_token_s),
            Shape.kv_heads,
            Gpu.link_domain,
        ),
        "Up to here, doubling an engine saves more in reading weights than it adds in all-reduces.",
    )
    engine_ranks = formula(
        least(2 ** most(roomy_ranks, quickest_ranks).log(2).ceil().clip(0), Colocated.widest_engine_ranks),
        "The GPUs of one engine.",
    )
    engine_completions = formula(
        most(Colocated.gpu_completions * engine_ranks, 1.0), "That one engine makes in a round.", "requests"
    )
    held_completions = formula(
        (
            engine_room_bytes
            - working_bytes(engine_ranks, Colocated.gpu_completions)
            - Colocated.engine_weights_bytes / engine_ranks
        )
        / (Colocated.completion_cache_bytes / least(engine_ranks, Shape.kv_heads)),
        "That its cache holds.",
        "requests",
    )


class Engine(Served, only="decodes grpo", prefix="served_"):
    ranks = redefine(Room.engine_ranks)
    stages = redefine(1.0)
    requests = redefine(least(Room.engine_completions, Room.held_completions, MOST_REQUESTS).clip(1))
    dense_bytes = redefine(Colocated.engine_dense_bytes / Room.engine_ranks)
    expert_bytes = redefine(Colocated.engine_expert_bytes / Room.engine_ranks)
    element_bytes = redefine(Format.compute_bytes)


class Rollout(Step, only="training grpo"):
    rollout_s = redefine(
        Constant.rollout_factor
        * (Room.engine_completions / Colocated.fed_steps)
        * (Prefill.prefill_work_s + Row.output_length * DECODE.step_s / Served.requests)
    )
