"""The layouts and GPU counts that a search may try."""

from collections.abc import Iterable

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.frames import PLACEMENTS
from gauge_batch.schema.scenario import LAYOUT_NAMES, POOL_NAMES
from gauge_batch.workload.defaults import fewest_gpus
from gauge_batch.workload.workload import Kind

MAX_SEARCHED_GPUS = 8192
MAX_REPLICA_GPUS = 256
# Every count to 8 nodes, then four for each doubling. A deadline is refined between them.
NODE_COUNTS = (*range(1, 8), *(n << k for k in range(1, 11) for n in (4, 5, 6, 7)))
PIPELINE_SIZES = (1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 64)
DOUBLINGS = tuple(2**k for k in range(9))
ATTENTION_GROUPS = (1, 2, 4, 8, 16, 32)
WIDEST_EXPERT_GPUS = 64  # of a serving worker
MOST_CHUNKS = 12  # of an interleaved stage
LONG_SHARD_TOKENS = 4096  # cp goes past 8 only while each GPU keeps this many tokens
# The parallel framework, where the row does not name it, is tried in the usual ways alone.
USUAL_WIDEST_TP = 8
USUAL_MICRO_BATCH = 4
USUAL_EXPERT_SIZES = (8, 64)
USUAL_SHARD_TOKENS = 8192  # cp comes after tp, unless each GPU keeps this many tokens of a sequence
AXES = (*LAYOUT_NAMES, *POOL_NAMES, "checkpointing", "virtual_stages", "batch_size")
_FACTS = (
    "heads",
    "kv_heads",
    "layers",
    "experts",
    "has_tp",
    "searches_pp",
    "searches_vp",
    "states_grad_accum",
    "has_cp",
    "has_ep",
    "searched_zero",
    "pipeline_max_zero",
    "offload",
    "is_parallel",
    "adapters",
    "objective",
)


def _axis(frame: pl.LazyFrame, name: str, values: pl.Series, allowed: pl.Expr) -> pl.LazyFrame:
    """Rows that pin `name` keep their value; the others get one row for each allowed value."""
    choices = values.alias("value").to_frame().lazy().with_row_index("nth")
    keep = when(c(name).is_null(), allowed, c.nth == 0)
    return frame.join(choices, how="cross").filter(keep).with_columns(c(name).fill_null(c.value)).drop("value", "nth")


def _numbers(values: Iterable[int]) -> pl.Series:
    return pl.Series(values, dtype=pl.Float64).unique().sort()


def layouts(kind: Kind, scenarios: pl.DataFrame, widest_link: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each scenario's `family`, and each family's layouts. Scenarios that differ only in size share one."""
    facts = scenarios.lazy().join(kind.recipes.lazy().select("recipe", *_FACTS), on="recipe", maintain_order="left")
    is_open = c.requests_per_s.is_not_null() | c.global_batch_size.is_not_null()
    searches_batch = c.batch_size.is_null() & is_open & c.measured_tokens_per_s_per_gpu.is_null()
    accumulation = when(c.states_grad_accum, c.grad_accum, None)
    tokens = c.sequence_length.cast(pl.Int64)  # only its powers of two and its long shards bear on the layouts
    described = facts.select(
        "scenario", "recipe", "gpu_index", *_FACTS, *LAYOUT_NAMES, *POOL_NAMES, "checkpointing", "virtual_stages",
        searches_batch=searches_batch, even_parts=when(c.has_cp, tokens & -tokens),
        cp_tokens=when(c.has_cp, tokens - tokens % LONG_SHARD_TOKENS),
        step_batch=c.global_batch_size / accumulation.fill_null(1.0),
        rounds=when(c.searches_vp, pl.coalesce(accumulation, c.global_batch_size), None),
    ).collect(engine="in-memory")  # fmt: skip
    # Until its layouts are found, a split replica is its decode pool.
    described = described.with_columns(
        c.gpus - c.prefill_gpus.fill_null(0), pp=when(c.prefill_gpus > 0, c.pp.fill_null(1), c.pp)
    )
    keys = described.columns[3:]
    families = described.select(keys).unique(maintain_order=True).with_row_index("family")
    members = described.join(families, on=keys, nulls_equal=True, maintain_order="left").select(
        "scenario", "recipe", "gpu_index", "family", "is_parallel", last_resort=c.adapters | (c.objective != "sft")
    )

    pinned = families["gpus"].drop_nulls().unique().cast(pl.Int64)
    divisors = [n for count in pinned for n in range(1, min(count, 4096) + 1) if count % n == 0]
    value, free = c.value, c.gpus.is_null()
    ranks = _pinned_ranks() * value
    room = when(free, ranks <= (MAX_SEARCHED_GPUS if kind.training else MAX_REPLICA_GPUS), c.gpus % ranks == 0)
    frame = families.lazy().with_columns(
        batch_size=pl.lit(None, pl.Float64),
        tp_pinned=c.tp.is_not_null(),
        zero_pinned=c.zero.is_not_null(),
        pinned_ranks=_pinned_ranks(),
    )
    splits_heads = (c.heads % value == 0) & ((c.kv_heads % value == 0) | (value % c.kv_heads == 0))
    splits_heads &= ~c.is_parallel | (value <= USUAL_WIDEST_TP)
    frame = _axis(frame, "tp", _numbers(range(1, widest_link + 1)), (value == 1) | (c.has_tp & splits_heads & room))
    frame = frame.with_columns(is_widest=c.tp == c.tp.max().over("family"))
    usual = ~free | value.is_in(_numbers(PIPELINE_SIZES).implode())
    frame = _axis(
        frame,
        "pp",
        _numbers([*PIPELINE_SIZES, *divisors]),
        (value == 1) | (c.searches_pp & (value <= c.layers) & usual & room),
    )
    splits_tokens = (c.even_parts >= 2 * value) & ((value <= 8) | (c.cp_tokens >= value * LONG_SHARD_TOKENS))
    splits_tokens &= ~c.is_parallel | c.is_widest | (c.cp_tokens >= value * USUAL_SHARD_TOKENS)
    frame = _axis(frame, "cp", _numbers(DOUBLINGS), (value == 1) | (c.has_cp & splits_tokens & room))
    frame = _training(frame, divisors, families["searches_batch"].any()) if kind.training else _serving(frame, divisors)
    extra = ("has_zero_1", "offloads", "states_grad_accum") if kind.training else ("gpus_pinned", "may_split")
    found = frame.select("family", *AXES, "ranks", "pinned_ranks", "tp_pinned", "zero_pinned", "searches_batch", *extra)
    return members, found.sort("family", *AXES).collect(engine="in-memory")


def _pinned_ranks() -> pl.Expr:
    return c.tp.fill_null(1.0) * c.pp.fill_null(1.0) * c.cp.fill_null(1.0) * c.attention_dp.fill_null(1.0)


def _spreads_experts(ways: pl.Expr) -> pl.Expr:
    return c.has_ep & (c.experts > 0) & (c.experts % ways == 0)


def _training(frame: pl.LazyFrame, divisors: list[int], searches_batch: bool) -> pl.LazyFrame:
    value = c.value
    spreads = _spreads_experts(value) & (~c.is_parallel | value.is_in(_numbers(USUAL_EXPERT_SIZES).implode()))
    # An ep up to tp spreads the experts no further than tp alone. At tp it spares copies of the routed tokens.
    spreads &= ((value > c.tp) | ((value == c.tp) & ~c.is_parallel)) & (c.gpus.is_null() | (c.gpus / c.pp % value == 0))
    frame = _axis(frame, "ep", _numbers([*DOUBLINGS, *divisors]), (value == 1) | spreads)
    frame = frame.with_columns(ranks=fewest_gpus(c.tp, c.pp, c.cp, c.ep))
    searched = c.searched_zero.str.contains(value.cast(pl.Int64).cast(pl.String), literal=True)
    searched &= (value > 0) | (c.ranks == c.tp * c.pp) | ~c.is_parallel  # see `is_useful_stage`
    stages = when(c.offload == "all", value == 3, searched & ((c.pp == 1) | (value <= c.pipeline_max_zero)))
    frame = _axis(frame, "zero", _numbers(range(4)), stages)
    frame = _axis(
        frame, "checkpointing", pl.Series(["none", "full"], dtype=PLACEMENTS.columns["checkpointing"]), pl.lit(True)
    )
    # Interleaving takes micro-batches in rounds of one for each stage, and chunks of equal size.
    interleaves = (c.pp > 1) & (c.rounds % c.pp == 0) & ((c.layers / c.pp).ceil() % value == 0)
    chunks = (value == 1) | (interleaves & (c.pp * value <= c.layers))
    frame = _axis(frame, "virtual_stages", _numbers(range(1, MOST_CHUNKS + 1)), chunks)
    # Where the accumulation is stated, only one micro-batch may suit a count, and it need be no power of two.
    usual = value.is_in(_numbers(DOUBLINGS).implode()) & (~c.is_parallel | (value <= USUAL_MICRO_BATCH))
    fills = c.searches_batch & (c.step_batch % value == 0) & (usual | c.states_grad_accum)
    largest = DOUBLINGS[-1] if searches_batch else 1
    frame = _axis(frame, "batch_size", _numbers(range(1, largest + 1)), (value == 1) | fills)
    return frame.with_columns(has_zero_1=c.searched_zero.str.contains("1"), offloads=c.offload != "none")


def _serving(frame: pl.LazyFrame, divisors: list[int]) -> pl.LazyFrame:
    """`serving.py` chooses the batch under a load, and tries separate pools."""
    value, free = c.value, c.gpus.is_null()
    frame = frame.with_columns(
        c.attention_dp.fill_null((c.ep / c.tp).ceil()), groups_pinned=c.attention_dp.is_not_null() | c.ep.is_not_null()
    )
    widest = c.tp * value
    grouped = (
        c.has_ep & (c.experts >= widest) & (c.pp == 1) & when(free, widest <= WIDEST_EXPERT_GPUS, widest == c.gpus)
    )
    grouped &= ~free | value.is_in(_numbers(ATTENTION_GROUPS).implode())
    frame = _axis(frame, "attention_dp", _numbers([*ATTENTION_GROUPS, *divisors]), (value == 1) | grouped)
    # Experts go whole to ranks, or are all split by tensor. Beside attention groups, the second is the last resort.
    shards = c.tp * c.attention_dp
    whole = frame.filter(c.ep.is_null(), shards > 1, _spreads_experts(shards)).with_columns(ep=shards)
    rest = frame.filter(c.ep.is_not_null() | (c.attention_dp == 1) | ~_spreads_experts(shards))
    frame = pl.concat([whole, rest.with_columns(c.ep.fill_null(1.0))]).with_columns(
        c.zero.fill_null(0.0), c.prefill_tp.fill_null(c.tp), ranks=shards * c.pp * c.cp, gpus_pinned=~free,
        may_split=free & c.prefill_gpus.is_null() & c.searches_batch & c.has_ep & (c.pp == 1),
    )  # fmt: skip
    is_split = c.prefill_gpus.fill_null(0) > 0
    # Pinned GPUs make one worker, unless the row's own sizes leave room for several.
    widest = c.ranks == c.ranks.max().over("family", (c.attention_dp > 1) & ~c.groups_pinned)
    return frame.filter(when(is_split, c.prefill_gpus % (c.prefill_tp * c.pp) == 0, free | widest)).with_columns(
        c.prefill_gpus.fill_null(0.0), gpus=c.gpus.fill_null(c.ranks) + c.prefill_gpus.fill_null(0), virtual_stages=1.0,
        batch_size=1.0,
    )  # fmt: skip


def is_useful_stage(every_stage: bool) -> pl.Expr:
    """For a layout at a count. ZeRO-1 is never larger or slower than stage 0, once there is anything to shard over."""
    alone = c.gpus == c.tp * c.pp
    return c.zero_pinned | when(alone, (c.zero == 0) | c.offloads, (c.zero > 0) | ~c.has_zero_1 | every_stage)


def with_fixed_batch(layouts: pl.LazyFrame) -> pl.LazyFrame:
    """Under a global batch, a layout's count divides `widest_gpus`, and a stated accumulation leaves it no choice."""
    copy, passes = c.tp * c.pp * c.cp, c.global_batch_size / c.batch_size
    only = when(c.states_grad_accum, copy * passes / c.grad_accum, None)
    return (
        layouts.filter(only.is_null() | ((only % c.ranks == 0) & c.gpus.fill_null(only).eq(only)))
        .with_columns(c.gpus.fill_null(only), widest_gpus=copy * passes / when(c.virtual_stages > 1, c.pp, 1.0))
        .drop("states_grad_accum")
    )


def takes_whole_steps() -> pl.Expr:
    return (c.widest_gpus % c.gpus == 0).fill_null(True)


def on_fast_link() -> pl.Expr:
    return c.tp_pinned | (c.tp <= c.link_domain)


def can_be_bought(gpus: pl.Expr) -> pl.Expr:
    """An even part of a node, or whole nodes. Sizes that a row pins may force something else."""
    node = c.gpus_per_node
    forced = (gpus == c.pinned_ranks) | ((node % c.pinned_ranks != 0) & (gpus <= node) & (gpus % c.pinned_ranks == 0))
    return (node % gpus == 0) | (gpus % node == 0) | forced


def count_ladder(ranks: pl.DataFrame) -> pl.DataFrame:
    """For each `ranks`, `pinned_ranks` and `gpus_per_node`: the counts to try, and their spacing as `unit`."""
    steps = pl.LazyFrame({"step": _numbers(range(1, 129))})
    rows = ranks.lazy().unique()
    multiple = rows.join(steps, how="cross").with_columns(gpus=c.ranks * c.step)
    keys = ranks.columns
    units = multiple.filter(c.gpus % c.gpus_per_node == 0).group_by(keys).agg(unit=c.gpus.min())
    small = multiple.filter(c.step.eq(1) | (c.gpus < c.gpus_per_node), can_be_bought(c.gpus)).join(units, on=keys)
    large = units.join(pl.LazyFrame({"nodes": _numbers(NODE_COUNTS)}), how="cross")
    large = large.with_columns(gpus=(c.nodes * c.gpus_per_node / c.unit).ceil() * c.unit).filter(
        c.gpus <= MAX_SEARCHED_GPUS
    )
    ladder = pl.concat([part.select(*keys, "gpus", "unit") for part in (small, large)])
    return ladder.unique().sort("gpus").collect(engine="in-memory")
