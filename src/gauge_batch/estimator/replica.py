"""How a serving replica's GPUs make workers, and how its requests spread over them."""

from gauge_batch.estimator.memory.weights import Rank
from gauge_batch.schema.expressions import most, when
from gauge_batch.schema.quantity import flag, formula, redefine
from gauge_batch.schema.scenario import Row


class Replica(Rank, only="inference"):
    """A worker is one copy of the model. Those of a split replica share a batch; otherwise each has its own."""

    is_split = flag(Row.prefill_gpus.fill_null(0) > 0, "Whether prefill and decoding have GPUs of their own.")
    worker_gpus = formula(Row.tp * Row.pp * Row.attention_dp, "Of one worker that decodes.")
    dp = redefine((Row.gpus - Row.prefill_gpus.fill_null(0)) / worker_gpus, "Workers that decode.")
    expert_shards = redefine(most(Row.tp * Row.attention_dp, Row.ep))
    sharing_workers = formula(when(is_split, dp, 1.0), "Those that share one batch.", "workers")
    batches = formula(when(is_split, 1.0, dp), "In the replica, each of `batch_size` requests.", "batches")
    pool_groups = formula(
        sharing_workers * Row.attention_dp, "Attention groups, each with a cache, for one batch.", "groups"
    )
    group_requests = formula((Row.batch_size / pool_groups).ceil(), "On the fullest of them.", "requests")
