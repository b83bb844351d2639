"""One copy of the model at work, and what each of its tokens costs."""

import polars as pl

from gauge_batch.estimator.memory.cache import Cache
from gauge_batch.estimator.memory.weights import Packed, Rank, Weights
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.steps.links import Link, Ring, ring
from gauge_batch.estimator.steps.rates import Rate
from gauge_batch.estimator.support.formats import Native
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import least, most, when
from gauge_batch.schema.facts import Format, Shape, Tensors
from gauge_batch.schema.quantity import Quantities, flag, formula, redefine, varies
from gauge_batch.schema.scenario import Row


class Served(Quantities, only="decodes", prefix="served_"):
    """One copy of the model at work: a serving replica, or the engine inside a training step."""

    ranks = varies("Its tensor-parallel GPUs.")
    groups = formula(1.0, "Its data-parallel attention groups, each of so many GPUs.", "groups")
    stages = varies("Its pipeline stages.", "stages")
    requests = varies("In flight on it.", "requests")
    dense_bytes = varies("One rank's layers, experts aside.")
    expert_bytes = varies("One rank's experts.")
    element_bytes = varies("One element of its cache.")
    rank_head_parameters = formula(Shape.head_parameters / ranks, "One rank's part of the head.")
    prompt_tokens = formula(most(Row.sequence_length - Row.output_length, 1.0), "Of one request.")
    prefills_too = flag(pl.lit(True), "Whether prompts pass through the GPUs that decode.")
    cached_tokens = formula(0.0, "Of those, in the prefix cache.")
    index_elements = formula(
        Shape.index_elements * most(1 / element_bytes, 1.0), "One token's index keys, no narrower than a byte."
    )


class Worker(Served, only="decodes inference", prefix="served_"):
    ranks = redefine(Row.tp)
    stages = redefine(Row.pp)
    groups = redefine(Row.attention_dp)
    requests = redefine(most(Row.batch_size / Replica.sharing_workers, 1.0))
    prefills_too = redefine(~Replica.is_split)
    cached_tokens = redefine(Cache.cached_tokens)
    dense_bytes = redefine(Weights.rank_dense_bytes)
    expert_bytes = redefine(Weights.rank_expert_bytes)
    element_bytes = redefine(Format.kv_bytes)


REPLICA = ring("replica", Served.ranks, 1.0)
ALL_GROUPS = ring("groups", Served.ranks * Served.groups, 1.0)


def traffic_bytes(ranks: pl.Expr) -> pl.Expr:
    """Of one token. Norms and residuals are not divided by tp."""
    width = (1 + 2 * Shape.streams) * Shape.hidden * Shape.blocks + Shape.summed_mlp_width / ranks
    return Constant.token_passes * Format.compute_bytes * width


def reducing_s(group: Ring) -> pl.Expr:
    """The fixed time of a step's all-reduces."""
    return (
        2 * Shape.blocks * group.latency_s * when(Link.pcie | ~group.is_local, 1.0, Constant.all_reduce_latency_share)
    )


def _narrow_share(bits: pl.Expr) -> pl.Expr:
    """By the bits that they save, so that a part in a wider format counts in part."""
    return when(Format.quantised, least((16 - bits) / (16 - Packed.usual_bits), 1.0))


class PerToken(Quantities, only="decodes"):
    weight_only = flag(
        Format.quantised & (Native.native_tflops.is_null() | (Packed.as_stored & Shape.checkpoint_weights_only)),
        "Whether weights are expanded before they are multiplied.",
    )
    format_factor = formula(
        when(
            weight_only,
            Constant.weight_only_share,
            pl.coalesce(Native.native_tflops * 1e12 / Rate.plain_flops_per_s, 1.0) ** Constant.narrow_gain,
        ),
        "The rate of products in the weights' format, against 16 bits.",
    )
    parameter_s = formula(
        2 / (Rate.matmul_flops_per_s * Constant.engine_matmul_share), "One token against one 16-bit weight."
    )
    narrow_dense_share = formula(_narrow_share(Packed.dense_bits), "Of the other matrices, those in the format.")
    narrow_expert_share = formula(_narrow_share(Packed.expert_bits), "Of the experts, those in the format.")
    expert_token_s = formula(
        Rank.active_expert_parameters
        * Tensors.expert_work_factor
        / Constant.expert_matmul_share
        * (1 + narrow_expert_share * (1 / format_factor - 1))
        * parameter_s,
        "One token's products in its experts, on one GPU.",
    )
    model_token_s = formula(
        Rank.dense_parameters * (1 + narrow_dense_share * (1 / format_factor - 1)) * parameter_s + expert_token_s,
        "One token's products in all layers, on one GPU.",
    )
    matmul_token_s = formula(model_token_s / Served.ranks, "Those shared among the tensor-parallel GPUs.")
    traffic_token_bytes = formula(traffic_bytes(Served.ranks), "One token's element-wise traffic.")
    head_bytes = formula(
        Served.rank_head_parameters * Format.compute_bytes - Weights.head_saving_bytes, "This GPU's part of the head."
    )
    least_rows = formula(
        when(weight_only & (narrow_dense_share > 0.5), Constant.weight_only_rows, 1.0),
        "Weight-only kernels expand and multiply a whole tile of rows, however few are there.",
        "rows",
    )
    read_factor = formula(when(weight_only, Constant.unpacking_factor, 1.0), "Time to read weights, over their bytes'.")
    reduced_token_bytes = formula(
        4 * Shape.blocks * Shape.hidden * Format.compute_bytes * Constant.all_reduce_factor,
        "Two all-reduces a layer for one token, each a reduce-scatter and an all-gather.",
    )
    dispatch_token_s = formula(
        when(
            Served.groups > 1,
            2
            * Shape.expert_layers
            * Shape.hidden
            * Format.compute_bytes
            * Constant.all_reduce_factor
            * least(
                Served.groups,
                Shape.experts_per_token / Served.ranks * when(ALL_GROUPS.is_local, 1.0, ALL_GROUPS.near_ranks),
            )
            * ALL_GROUPS.gather_s_per_byte,
        ),
        "A token of each group, to its experts and back: all are gathered, or go all to all, which pools no ports.",
    )
    link_token_s = formula(reduced_token_bytes * REPLICA.gather_s_per_byte + dispatch_token_s, "Sending all that.")
    link_step_s = formula(
        reducing_s(REPLICA)
        + when(Served.groups > 1, Shape.expert_layers * (Constant.dispatch_us / 1e6 + ALL_GROUPS.latency_s)),
        "The fixed time of a step's collectives.",
    )
    floor_layers = formula(
        Shape.blocks
        * (1 + when(Shape.latent, Constant.latent_floor, when(Shape.state_elements > 0, Constant.recurrent_floor)))
        + Constant.expert_layer_floor * Shape.expert_layers,
        "The model's fixed time, as plain layers.",
    )
    model_floor_s = formula(
        Constant.layer_floor_us / 1e6 * Constant.floor_factor * floor_layers + Constant.step_floor_ms / 1e3,
        "The fixed time of a step on one stage.",
    )
    floor_s = formula(model_floor_s + Constant.pipeline_hop_s * (Served.stages - 1), "The fixed time of a step.")


def touched_share(tokens: pl.Expr) -> pl.Expr:
    """Of the experts. Routing is skewed, so a batch touches fewer than uniform draws would."""
    share = Shape.routed_share * Tensors.expert_work_factor
    return when((share > 0) & (share < 1), 1 - (1 - share) ** (tokens**Constant.routing_spread), share)
