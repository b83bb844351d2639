"""What a group of GPUs gets from the links between them."""

import math
from typing import NamedTuple

import polars as pl

from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import Value, least, when
from gauge_batch.schema.facts import Gpu
from gauge_batch.schema.quantity import Quantities, flag, formula

MESH_PEERS = 7  # a mesh has one link to each, so a smaller group leaves some idle


class Link(Quantities):
    pcie = flag(Gpu.link == "pcie", "Whether the GPUs of a node share the host's lanes.")
    link_bytes_per_s = formula(
        1e9 * Gpu.link_gbs * when(pcie, Constant.pcie_pair_share, Constant.fast_link_share),
        "What a large collective reaches within a node.",
    )
    port_bytes_per_s = formula(1e9 * Gpu.network_gbs * Constant.port_share, "What it reaches on one network port.")


class Ring(NamedTuple):
    is_local: pl.Expr
    gather_s_per_byte: pl.Expr
    latency_s: pl.Expr
    near_ranks: pl.Expr


def _to_three_quarters(value: pl.Expr) -> pl.Expr:
    return value.sqrt() * value.sqrt().sqrt()  # several times quicker than a power


def ring(name: str, ranks: pl.Expr, stride: Value, network_share: Value = 1.0) -> Ring:
    """Declares a ring over `ranks` GPUs that sit `stride` apart. Those in one node use their ports in parallel."""

    class Group(Quantities, prefix=f"{name}_"):
        span_gpus = formula(ranks * stride, "From the ring's first GPU to its last.")
        sent_share = formula(1 - 1 / ranks, "Share of a tensor that each GPU sends in one gather.")
        doublings = formula(ranks.log(2), "The base-2 logarithm of the ring's size.", "doublings")
        is_local = flag(span_gpus <= Gpu.link_domain, "Whether the ring stays on the fast link.")
        near_ranks = formula(least(ranks, Gpu.link_domain / stride).clip(1), "Those of the ring in one node.")
        link_share = formula(
            when(
                Link.pcie,
                _to_three_quarters(2 / near_ranks.clip(2)),  # between the published best (0.3) and worst (1.9) hosts
                when(Gpu.mesh, ((near_ranks.clip(2) - 1) / MESH_PEERS).clip(upper_bound=1), 1.0),
            ),
            "Share of the link that the ring gets: PCIe crowds, and a mesh leaves links idle.",
        )
        bytes_per_s = formula(
            least(
                Link.link_bytes_per_s * link_share,
                when(is_local, math.inf, Link.port_bytes_per_s * network_share * near_ranks),
            ),
            "The ring's slowest hop.",
        )
        gather_s_per_byte = formula(
            sent_share / bytes_per_s, "One all-gather or reduce-scatter; an all-reduce is both."
        )
        latency_s = formula(
            doublings * when(is_local, Constant.hop_latency_s, Constant.network_latency_s),
            "The fixed time of one collective.",
        )

    return Ring(Group.is_local, Group.gather_s_per_byte, Group.latency_s, Group.near_ranks)
