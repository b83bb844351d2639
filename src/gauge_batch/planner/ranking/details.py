"""Every figure of the options that are shown, from the same formulas that ranked them."""

import polars as pl

from gauge_batch.estimator.memory.activations import Activations
from gauge_batch.estimator.memory.cache import Cache
from gauge_batch.estimator.memory.colocated import Colocated
from gauge_batch.estimator.memory.engine import Engine
from gauge_batch.estimator.memory.engine_defaults import Defaults
from gauge_batch.estimator.memory.extras import Adapters, Draft
from gauge_batch.estimator.memory.pages import Pages
from gauge_batch.estimator.memory.peak import Memory
from gauge_batch.estimator.memory.state import Each, State, Trained
from gauge_batch.estimator.memory.weights import Packed, Rank, Weights
from gauge_batch.estimator.queue.closed_loop import Loop
from gauge_batch.estimator.queue.open_loop import Queue
from gauge_batch.estimator.queue.saturation import Admission, Saturation
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.steps.rollout import Room
from gauge_batch.estimator.steps.throughput import Throughput
from gauge_batch.estimator.support.checks import Batch, Caveats, TrainingCaveats
from gauge_batch.estimator.support.formats import Native
from gauge_batch.estimator.support.verdict import Judged
from gauge_batch.planner.ranking.costs import NodeDown, Owning, PerGpu
from gauge_batch.planner.ranking.judging import Cost, Doubt, Why
from gauge_batch.planner.ranking.leverage import Leverage
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.constants import Yours
from gauge_batch.schema.expressions import c, joined, say, text
from gauge_batch.schema.facts import Format, Framework, Gpu, Price, Recipe, Shape
from gauge_batch.schema.frames import collect
from gauge_batch.schema.outputs import TIGHT, Figure, Load, Order, Size, Trust, Verdict
from gauge_batch.schema.quantity import Quantities, formula, names, names_in
from gauge_batch.schema.scenario import Row
from gauge_batch.search.sizing import Scored, Sized, SizedRun, SizedService
from gauge_batch.workload.defaults import PUBLISHED_FROM, as_published


class AtPeak(Quantities):
    other_bytes = formula(
        Figure.needed_bytes - Memory.resident_bytes - Memory.peak_growing_bytes - Memory.peak_activations_bytes,
        "Buffers and overhead at the worst moment: the rest of the need.",
    )


_JUDGED = names(Cost.passes, Cost.cost, Scored.score, Sized.time_score, Sized.has_demand, Judged.verdict_code)
_OUTLINE = names(
    Size.total_gpus, Why.option_reason, Scored.meets_targets, Verdict.verdict, Figure.tokens_per_s_per_gpu, Rank.dp
)
# The working that the reports, the advice and the launchers read, beside the published figures.
_WORKING = names(
    Memory.peak_moment, Memory.peak_growing_bytes, Memory.peak_activations_bytes, Rank.dp, Rank.expert_shards,
    Rank.stage_share, Rank.local_parameters, Weights.stored_bytes, Weights.model_weights_bytes, Packed.dense_bits,
    Packed.expert_bits, Rank.local_tower_parameters, Trained.local_trained_parameters, Trained.local_adapter_parameters,
    Each.trained_bytes, Each.gradient_element_bytes, Each.state_per_parameter_bytes, State.stage,
    State.weights_kept_share, State.gradients_kept_share, State.optimizer_kept_share, Activations.rank_tokens,
    Activations.kept_per_token_bytes, Activations.logits_bytes, Cache.sequence_kv_elements, Cache.kv_scale_bytes,
    Cache.state_bytes, Defaults.memory_share, Defaults.chunk_tokens, Format.quantised, Format.kv_bytes,
    Format.compute_bytes, Format.nominal_bits, Recipe.adapters, Throughput.speed_runs, Sized.spans_nodes,
    Recipe.stores_fp8, Recipe.is_tuned, State.reference_bytes, Room.engine_ranks, Batch.global_tokens,
    Activations.micro_tokens, Yours.time_factor, Framework.loss_chunk_tokens, SizedService.whole_request_s,
    SizedService.sized_requests_per_s, SizedService.replica_requests_per_s, Owning.spare_policy, Order.spare_nodes,
    Order.order_nodes, Order.order_usd, Cost.unit_price, Doubt.follows_speed, Doubt.exact_replicas, Why.option_reason,
    Row.gpu, Scored.meets_targets, Gpu.gpus_per_node, Price.usd_per_gpu_hour, Price.gpu_purchase_usd, Price.owned,
    PerGpu.owned_usd_per_gpu_hour, Replica.batches, Replica.group_requests, Replica.pool_groups, Cache.shared_tokens,
    Draft.draft_dense_bytes, Draft.draft_expert_bytes, Adapters.rank_adapter_bytes, Adapters.held_rank,
    Saturation.saturation_requests_per_s, Admission.admitted_requests, Queue.first_percentile, Queue.later_percentile,
    Loop.stretch_factor, SizedService.least_ttft_ms, SizedService.least_tpot_ms, SizedRun.goodput_share,
    TrainingCaveats.swells_batch, Leverage.slower_leverage, Leverage.faster_leverage,
)  # fmt: skip
_LAUNCHED = (
    *names(
        Shape.layers, Shape.hidden, Shape.heads, Shape.kv_heads, Shape.head_width, Shape.vocab, Shape.gated, Shape.tied,
        Shape.dense_width, Shape.experts, Shape.experts_per_token, Shape.expert_width, Shape.checkpoint_format,
        Shape.checkpoint_method, Shape.checkpoint_cache_format, Recipe.own_format, Rank.stage_layers,
        Cache.cached_tokens, Shape.sliding_kv_elements, Engine.windowed_share, Framework.prefix_state_slots,
        Gpu.generation, Room.engine_share, Colocated.fed_steps, TrainingCaveats.lacks_liger,
        Caveats.lacks_grouped_kernel, Native.is_nvidia, Shape.context,
        Caveats.takes_older_head, Pages.page_tokens, TrainingCaveats.loads_on_host, TrainingCaveats.breaks_liger,
    ),
    "family", "traits",
)  # fmt: skip


def layout() -> pl.Expr:
    """Such as `tp 4 · pp 2`, or `ZeRO-3 · checkpointing full`. A framework that the search chose comes first."""
    is_split = c.prefill_gpus.fill_null(0) > 0
    prefill = say("{} prefill", c.prefill_gpus) + text(c.prefill_tp > 1, say(" (tp {})", c.prefill_tp), "")
    parts = [
        text(c.is_parallel, c.framework),
        text(is_split, prefill + say(" + {} decode GPUs", c.gpus - c.prefill_gpus)),
        *(text(c(name) > 1, say(f"{name} {{}}", c(name))) for name in ("tp", "pp", "cp", "ep")),
        text(c.attention_dp > 1, say("attention dp {}", c.attention_dp)),
        text(c.virtual_stages > 1, say("interleaved {}", c.virtual_stages)),
        text(c.zero > 0, say("ZeRO-{}", c.zero)),
        text((c.dp > 1) & (c.zero == 0) & ~is_split, say("dp {}", c.dp)),
        text(c.global_batch_size.is_not_null(), say("micro-batch {}", c.batch_size)),
        text(c.checkpointing != "none", say("checkpointing {}", c.checkpointing)),
    ]
    return joined(*parts, separator=" · ").fill_null("one GPU")


def _status() -> pl.Expr:
    """The verdict is about memory alone. People see this, so that an option that is ruled out never reads `fits`."""
    by_budget = text(c.cost.is_null(), "no price", "over budget")
    ruled_out = text(c.meets_targets, by_budget, text(c.tokens_per_s_per_gpu.is_null(), "no speed", "misses target"))
    return text(c.passes | (c.verdict_code > TIGHT), c.verdict, ruled_out)


def outlined(market: Market, options: pl.DataFrame, *wanted: str) -> pl.LazyFrame:
    """With their labels, their `layout`, their `status` and its `reason`, and the `wanted` figures."""
    # A GPU with no layout at all was never evaluated, so the ranking's own figures are made again.
    figures = market.evaluate(options.drop(*_JUDGED, "total_gpus", strict=False), (*_JUDGED, *_OUTLINE, *wanted))
    return market.work.described(figures).with_columns(reason=c.option_reason, layout=layout(), status=_status())


def detailed(market: Market, options: pl.DataFrame) -> pl.DataFrame:
    published = names_in(Verdict, Figure, Trust, Load, Size, AtPeak, NodeDown)
    rows = outlined(market, options, *published, *_WORKING, *_LAUNCHED, *PUBLISHED_FROM)
    return collect(rows.with_columns(**as_published()), options.height)
