"""From demand to replicas and nodes, the targets that an option must meet, and what orders one GPU's options."""

import polars as pl

from gauge_batch.estimator.memory.activations import Activations
from gauge_batch.estimator.memory.state import State
from gauge_batch.estimator.queue.closed_loop import Life, Loop
from gauge_batch.estimator.queue.open_loop import POINTS, Loaded
from gauge_batch.estimator.queue.saturation import Saturation
from gauge_batch.estimator.steps.throughput import Throughput
from gauge_batch.estimator.steps.training import Split, Step
from gauge_batch.estimator.support.checks import Batch
from gauge_batch.estimator.support.verdict import Judged
from gauge_batch.schema.constants import Yours
from gauge_batch.schema.expressions import most, when
from gauge_batch.schema.facts import SETTING, Framework, Gpu, Recipe
from gauge_batch.schema.outputs import TIGHT, Figure, Load, Size
from gauge_batch.schema.quantity import FLAG, RATIO, Quantities, absent, flag, formula, redefine, varies
from gauge_batch.schema.scenario import Row

SECONDS_PER_DAY = 86400
SAVE_S = RESTART_S = 300  # for a checkpoint, and after a failure (arXiv 2410.21680)
SAME_CAPACITY = 0.02  # loads that differ by less count as equal, and the smaller batch wins
LONGEST_WAIT_MS = 1e9  # stands for a queue without end
NEAR_ENOUGH = 1.05  # with no demand, the smallest count within this of a GPU's lowest cost is its best


class Sized(Size):
    has_demand = varies("Whether the row states a load, or tokens to train on.", FLAG)
    paid_tokens_per_s = varies("The tokens that the GPUs are paid for: at the average load, or else at full use.")
    total_gpus = redefine(Size.replicas * Row.gpus)
    spans_nodes = flag(Row.gpus > Gpu.gpus_per_node, "Whether one replica is larger than a node.")
    node_replicas = formula((Gpu.gpus_per_node / Row.gpus).floor(), "That one node holds.")
    replica_nodes = formula((Row.gpus / Gpu.gpus_per_node).ceil(), "That one replica takes.")
    # A replica that fits in a node is never split over two.
    nodes = redefine(when(spans_nodes, Size.replicas * replica_nodes, (Size.replicas / node_replicas).ceil()))
    busy_tokens_per_s = formula(Figure.tokens_per_s_per_gpu * total_gpus, "What all the GPUs do at full use.")
    mtok_gpu_hours = formula(1e6 / 3600 / Figure.tokens_per_s_per_gpu, "For a million tokens.", "GPU-hours")
    count_use = formula(total_gpus / Recipe.max_gpus, "The GPUs over the most allowed.")
    target_use = varies("The largest of the figures over their limits; 0 with no limit.")
    work_score = varies("GPU time for the same work: the load, the run, or else a million tokens.", "score")
    time_score = varies("The time of the run, of a million tokens, or of one request.", "score")


class SizedRun(Sized, only="training"):
    replicas = redefine(1.0)
    has_demand = redefine(Row.train_tokens.is_not_null())
    failures_per_s = formula(
        when(has_demand & Sized.spans_nodes, Sized.nodes * SETTING.failures_per_1000_node_days / 1e3 / SECONDS_PER_DAY),
        "Of any of a run's nodes. Within one node they cost under 1%, and are left out.",
        "failures/s",
    )
    saving_share = formula(
        (SAVE_S * failures_per_s / 2).sqrt(), "Of the time, at the best interval between checkpoints (Young, 1974)."
    )
    goodput_share = formula(
        ((1 - RESTART_S * failures_per_s - saving_share) / (1 + saving_share)).clip(0.05),
        "What checkpoints, restarts and lost work leave of the time.",
    )
    paid_tokens_per_s = redefine(Sized.busy_tokens_per_s * goodput_share)
    days = redefine(Row.train_tokens / paid_tokens_per_s / SECONDS_PER_DAY)
    step_use = formula(Batch.global_tokens / Row.train_tokens, "One optimizer step's tokens over the whole run's.")
    deadline_use = formula(days / Row.deadline_days, "The run's days over its deadline.")
    target_use = redefine(most(Sized.count_use, deadline_use, step_use, 0.0))
    work_score = redefine(Sized.mtok_gpu_hours * (Row.train_tokens / 1e6).fill_null(1.0) / goodput_share)
    time_score = redefine(work_score / Row.gpus)


def replicas_for(load: pl.Expr, each: pl.Expr) -> pl.Expr:
    return (load / each - 1e-9).ceil().clip(1).fill_null(1.0)  # rounding error must not buy a replica


class SizedService(Sized, only="inference"):
    """With no load there is one replica, and the limits apply to `batch_size` requests in flight."""

    sized_requests_per_s = formula(Row.requests_per_s * (1 + SETTING.headroom), "The peak load with its headroom.")
    replica_requests_per_s = formula(
        Figure.tokens_per_s_per_gpu * Row.gpus / Row.output_length, "What one replica is counted on to serve."
    )
    replicas = redefine(1.0)
    has_demand = redefine(Row.requests_per_s.is_not_null())
    paid_tokens_per_s = redefine(
        pl.coalesce(
            pl.coalesce(Row.average_requests_per_s, Row.requests_per_s) * Row.output_length, Sized.busy_tokens_per_s
        )
    )
    days = absent("A service has no end.")
    least_ttft_ms = formula(Figure.ttft_ms, "The time to first token that more replicas would not lower.")
    least_tpot_ms = formula(Figure.tpot_ms, "Likewise for each later token.")
    ttft_use = formula(least_ttft_ms / Row.max_ttft_ms, "That time to first token over its limit.")
    tpot_use = formula(least_tpot_ms / Row.max_tpot_ms, "That time per output token over its limit.")
    target_use = redefine(most(Sized.count_use, ttft_use, tpot_use, 0.0))
    whole_request_s = formula(Loop.request_s * Loop.stretch_factor, "One whole request.")
    work_score = redefine(Sized.mtok_gpu_hours)
    time_score = redefine(whole_request_s)


class SizedLoad(SizedService, only="inference loaded"):
    """Enough replicas meet any limit that a lone request meets."""

    replica_requests_per_s = redefine(
        when(Load.max_requests_per_s > 0, Load.max_requests_per_s, Saturation.saturation_requests_per_s),
        "What one replica carries within the limits, or at all if it cannot meet them.",
    )
    replicas = redefine(replicas_for(SizedService.sized_requests_per_s, replica_requests_per_s))
    mtok_gpu_hours = redefine(1e6 / 3600 * Row.gpus / (replica_requests_per_s * Row.output_length))
    least_ttft_ms = redefine(POINTS[0].ttft_ms)
    least_tpot_ms = redefine(POINTS[0].tpot_ms)
    work_score = redefine(Sized.total_gpus)
    time_score = redefine(
        (mtok_gpu_hours.log() / SAME_CAPACITY).round(), "Among equal counts, that with more room comes first."
    )


class Spread(Loaded, only="inference queued loaded searched"):
    loaded_replicas = redefine(Size.replicas)


class QuickestLoad(SizedLoad, only="inference loaded least_time"):
    time_score = redefine(
        (pl.coalesce(Load.loaded_ttft_ms, LONGEST_WAIT_MS) + Life.later_tokens * Load.loaded_tpot_ms) / 1e3
    )


class Scored(Quantities):
    """As for the least work; the other goals redefine what differs."""

    meets_targets = flag(
        (Judged.verdict_code <= TIGHT) & (Sized.target_use <= 1) & Throughput.timed,
        "Whether it runs, has a speed, and is within its latency limits, or its deadline and its run's size.",
    )
    distance = formula(
        when(
            Judged.verdict_code <= TIGHT,
            Sized.target_use.log1p(),
            100.0 * Judged.verdict_code + Judged.fill_share.log1p().round(2),
        ),
        "How far from passing: missed targets come first, then memory, then what cannot start.",
        "score",
    )
    merit = formula(Sized.work_score, "What more GPUs must lower to be worth a look.", "score")
    score = formula(Sized.work_score, "What orders one GPU's options, without its price.", "score")
    near_enough = formula(
        when(Sized.has_demand, 1.0, NEAR_ENOUGH), "A smaller count wins within this of the lowest score.", RATIO
    )


class ScoredByCount(Scored, only="fewest_gpus"):
    score = redefine(Sized.total_gpus)


class ScoredByTime(Scored, only="least_time"):
    merit = redefine(Sized.time_score)
    score = redefine(Sized.time_score)
    near_enough = redefine(1.0)


class Floor(Quantities, only="training"):
    """Bounds on `work_score`, by which the search passes over layouts and counts."""

    allowed_hours = formula(
        when(Row.train_tokens.is_not_null(), Row.deadline_days * 24, None), "Until the deadline.", "hours"
    )
    fills_pipeline = flag(
        ~Recipe.states_grad_accum & Framework.idle_stages.is_finite(), "Whether a pipeline raises `grad_accum`."
    )
    slot_work = formula(
        when(
            Row.measured_tokens_per_s_per_gpu.is_null(),
            Row.train_tokens.fill_null(1e6) * Row.pp / Activations.rank_tokens / 3600 * (1 - 1e-9) * Yours.time_factor,
        ),
        "The work score for each second of a micro-batch, less rounding error. A measured speed allows no bound.",
        "score",
    )
    ideal_work = formula(
        slot_work * Split.least_micro_s * (1 + Split.bubble_slots / State.most_micro_batches),
        "No count of this layout takes less.",
        "score",
    )
    # Traffic grows with the count, unless a mesh has idle links, weights come from the host or experts are padded.
    work_floor = formula(
        when(
            (~Gpu.mesh | (State.shard_ranks * Row.tp >= Gpu.link_domain))
            & ~State.offloads_weights
            & (State.padding_factor == 1),
            slot_work * Step.passes_s / State.micro_batches,
            ideal_work,
        ),
        "No larger count of this layout takes less.",
        "score",
    )
