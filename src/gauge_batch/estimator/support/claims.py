"""Whether the throughput that a row states is too good to be true."""

from gauge_batch.estimator.queue.saturation import Admission, Saturation
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.steps.throughput import Throughput
from gauge_batch.estimator.support.checks import rule
from gauge_batch.schema.expressions import figure, text
from gauge_batch.schema.facts import Recipe
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import Quantities, absent, redefine, varies
from gauge_batch.schema.scenario import Row

SUSPECT_FACTOR = 2.5  # times the estimate; tuning alone seldom gives half of that


class Claim(Quantities):
    claimed_factor = varies("The throughput over the estimate; in serving at its concurrency, or else at the highest.")


class ServedClaim(Claim, only="inference"):
    claimed_factor = redefine(
        Figure.tokens_per_s_per_gpu
        * Row.gpus
        / Row.output_length
        * Saturation.full_cycle_s
        / (Replica.batches * Admission.admitted_requests)
    )


class TrainedClaim(Claim, only="training"):
    claimed_factor = redefine(Figure.tokens_per_s_per_gpu / Throughput.estimated_tokens_per_s_per_gpu)


class NoServedClaim(ServedClaim, only="inference unstated"):
    claimed_factor = absent("No row states a throughput, so the notes need no speed.")


class NoTrainedClaim(TrainedClaim, only="training unstated"):
    claimed_factor = absent("No row states a throughput, so the notes need no speed.")


class ClaimCaveats(Quantities):
    is_suspect = rule(
        Throughput.is_stated & (Claim.claimed_factor > SUSPECT_FACTOR),
        "A measured throughput is many times the estimate.",
        "your throughput is {} times the estimate, and may count {}several GPUs",
        figure(Claim.claimed_factor),
        text(Recipe.trains, "", "prompt tokens or "),
    )
