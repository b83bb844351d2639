"""The most that a replica serves at all: the closed loop, with as many requests as it admits."""

import polars as pl

from gauge_batch.estimator.memory.engine import Holds
from gauge_batch.estimator.memory.engine_defaults import Defaults
from gauge_batch.estimator.queue.closed_loop import Life, Loop, lifetime_s
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.steps.decode import stepping
from gauge_batch.estimator.steps.throughput import Throughput
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Recipe
from gauge_batch.schema.outputs import Load
from gauge_batch.schema.quantity import Quantities, flag, formula, redefine
from gauge_batch.schema.scenario import Row


class Admission(Quantities, only="inference"):
    has_cap = flag(Recipe.states_batch, "Whether `batch_size` limits the requests in flight.")
    admitted_requests = formula(Row.batch_size, "The most that are in flight at once, in one batch.", "requests")


class PlannedAdmission(Admission, only="inference loaded searched"):
    has_cap = redefine(
        Recipe.states_batch | ~Throughput.is_stated, "Under a load the search chooses a blank `batch_size`."
    )


class EngineAdmission(Admission, only="inference engine"):
    admitted_requests = redefine(
        when(
            Throughput.is_stated & Recipe.states_batch,
            Row.batch_size,
            least(
                when(Admission.has_cap, Row.batch_size, Defaults.usual_requests * Replica.pool_groups),
                Holds.held_requests * Replica.pool_groups,
            ).clip(1),
        )
    )


FULL = stepping("full", Admission.admitted_requests / Replica.sharing_workers)


class Saturation(Load, only="inference"):
    pace_factor = formula(
        Loop.request_s * Loop.stretch_factor / Loop.cycle_s,
        "What your runs or your throughput make of a request's time.",
    )
    full_cycle_s = formula(
        most(lifetime_s(Admission.admitted_requests, FULL), Admission.admitted_requests * Life.pool_s),
        "One whole request, with every slot taken.",
    )
    saturation_requests_per_s = formula(
        pl.coalesce(
            Row.measured_tokens_per_s_per_gpu * Row.gpus / Row.output_length,
            Replica.batches * Admission.admitted_requests / (full_cycle_s * pace_factor),
        ),
        "What one replica then serves. A measured throughput sets it.",
    )
    max_requests_per_s = redefine(saturation_requests_per_s)
