"""Generation inside a step of GRPO, from the serving steps."""

from gauge_batch.estimator.memory.colocated import Colocated
from gauge_batch.estimator.memory.peak import Memory
from gauge_batch.estimator.memory.state import State
from gauge_batch.estimator.steps.decode import DECODE
from gauge_batch.estimator.steps.prefill import Prefill
from gauge_batch.estimator.steps.serving import Served
from gauge_batch.estimator.steps.training import Step
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import least, most
from gauge_batch.schema.facts import Format, Gpu, Shape
from gauge_batch.schema.quantity import Quantities, formula, redefine
from gauge_batch.schema.scenario import Row

ENGINE_SHARE = 0.9  # of the device, for the training state and the engine together
MOST_REQUESTS = 1024  # that vLLM admits at once


class Room(Quantities, only="grpo"):
    engine_room_bytes = formula(
        most(ENGINE_SHARE * Gpu.capacity_bytes - Memory.resident_bytes, Colocated.least_engine_bytes),
        "What the training state leaves to the engine on one GPU.",
    )
    engine_ranks = formula(
        least(
            2 ** (2 * Colocated.engine_weights_bytes / engine_room_bytes).log(2).ceil().clip(0),
            Colocated.widest_engine_ranks,
        ),
        "The fewest GPUs for one engine that leave half of that room to its cache.",
    )
    engine_completions = formula(
        most(State.global_batch * engine_ranks / Row.gpus, 1.0), "That one engine makes in a step.", "requests"
    )
    held_completions = formula(
        (engine_room_bytes - Colocated.engine_weights_bytes / engine_ranks)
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
        * Room.engine_completions
        * (Prefill.prefill_work_s + Row.output_length * DECODE.step_s / Served.requests)
    )
