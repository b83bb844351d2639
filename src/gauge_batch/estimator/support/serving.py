"""What cannot start among the serving features, and what a reader must know of a replica's load."""

from gauge_batch.estimator.queue.open_loop import Loaded
from gauge_batch.estimator.queue.saturation import Saturation
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.support.checks import rule
from gauge_batch.schema.expressions import figure
from gauge_batch.schema.facts import Drafter, Framework, Gpu, Recipe, Shape
from gauge_batch.schema.quantity import Quantities
from gauge_batch.schema.scenario import Row

_NO_ENGINE = Framework.bookkeeping != "engine"


# fmt: off
class FeatureScenario(Quantities, only="inference"):
    lacks_features = rule(
        _NO_ENGINE & (Recipe.drafts | (Row.cached_prompt_share > 0) | (Row.lora_adapters > 0)),
        "A feature is modelled for the serving engines alone.",
        "a prefix cache, a draft and served adapters need vllm, sglang or tensorrt-llm, not {}", Row.framework)


class FeatureLayout(Quantities, only="inference"):
    lacks_pools = rule(
        _NO_ENGINE & ((Row.attention_dp > 1) | Replica.is_split), "The framework has one kind of worker.",
        "attention_dp and separate pools need vllm, sglang or tensorrt-llm, not {}", Row.framework)
    uneven_groups = rule(
        (Replica.dp % 1 != 0) | (Row.tp * Row.attention_dp % Row.ep != 0), "The GPUs do not make whole workers.",
        "ep={} does not fit {} GPUs with tp={}, pp={} and attention_dp={}",
        Row.ep, Row.gpus, Row.tp, Row.pp, Row.attention_dp)
    uneven_prefill_heads = rule(
        Replica.is_split & ((Shape.heads % Row.prefill_tp != 0)
                            | ((Shape.kv_heads % Row.prefill_tp != 0) & (Row.prefill_tp % Shape.kv_heads != 0))),
        "The heads do not split evenly over a prefill worker.",
        "prefill_tp={} does not suit the {} attention heads and {} KV heads",
        Row.prefill_tp, Shape.heads, Shape.kv_heads)
    uneven_draft_heads = rule(
        Recipe.drafts & (Drafter.heads % Row.tp != 0), "The draft's heads do not split evenly.",
        "tp={} does not divide the draft's {} attention heads", Row.tp, Drafter.heads)


class ServingCaveats(Quantities, only="inference"):
    uneven_worker_nodes = rule(
        ~_NO_ENGINE & (Replica.worker_gpus % (Replica.worker_gpus / Gpu.gpus_per_node).ceil() != 0),
        "The nodes cannot each run as many of a worker's ranks.",
        "{} GPUs do not split evenly over nodes of {}, so the engine needs more nodes than are priced, partly used",
        Replica.worker_gpus, Gpu.gpus_per_node)


class LoadCaveats(Quantities, only="inference queued"):
    is_overloaded = rule(
        Loaded.offered_requests_per_s >= Saturation.saturation_requests_per_s, "The load is past saturation.",
        "a replica serves at most {} requests/s, so under this load its queue grows without end",
        figure(Saturation.saturation_requests_per_s))
# fmt: on
