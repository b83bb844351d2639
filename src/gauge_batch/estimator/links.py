"""What a group of GPUs gets from the links between them."""

import math

import polars as pl

from gauge_batch.estimator.graph import Formulas, Value, c, least, most, when

FAST_LINK_SHARE = 0.8  # of the nominal rate, in large ring collectives
PCIE_PAIR_SHARE = 0.6  # two GPUs; more of them share the host's lanes
MESH_PEERS = 7  # a mesh has one link to each, so a smaller group leaves some idle
PORT_SHARE = 0.73
HOP_LATENCY_S = 6e-6  # for each doubling of a group within a node
NETWORK_LATENCY_S = 25e-6


def links() -> Formulas:
    return {
        "pcie": c.link == "pcie",
        "link_bytes_per_s": 1e9 * c.link_gbs * when(c.pcie, PCIE_PAIR_SHARE, FAST_LINK_SHARE),
        "port_bytes_per_s": 1e9 * c.network_gbs * PORT_SHARE,
    }


def group(name: str, ranks: pl.Expr, stride: Value, network_share: Value = 1.0) -> Formulas:
    """A ring over `ranks` GPUs that sit `stride` apart. Those in one node use their ports in parallel.

    `<name>_gather_s_per_byte` is the time of one all-gather or reduce-scatter; an all-reduce is both.
    """
    together, local = c(f"{name}_together"), c(f"{name}_local")
    peers = together.clip(2)
    # PCIe falls with the peers to the power 3/4, between the published best (0.3) and worst (1.9) hosts.
    crowding = (2 / peers).sqrt()
    share = when(c.pcie, crowding * crowding.sqrt(), when(c.mesh, ((peers - 1) / MESH_PEERS).clip(upper_bound=1), 1.0))
    link = c.link_bytes_per_s * share
    return {
        f"{name}_span": ranks * stride,
        f"{name}_sent_share": 1 - 1 / ranks,
        f"{name}_doublings": ranks.log(2),
        f"{name}_local": c(f"{name}_span") <= c.link_domain,
        f"{name}_together": least(ranks, c.link_domain / stride).clip(1),
        f"{name}_bytes_per_s": least(link, when(local, math.inf, c.port_bytes_per_s * network_share * together)),
        f"{name}_gather_s_per_byte": c(f"{name}_sent_share") / c(f"{name}_bytes_per_s"),
        f"{name}_latency_s": c(f"{name}_doublings") * when(local, HOP_LATENCY_S, NETWORK_LATENCY_S),
    }


def bound_by(**seconds: pl.Expr) -> pl.Expr:
    longest = most(*seconds.values())
    return pl.coalesce(pl.when(time == longest).then(pl.lit(name)) for name, time in seconds.items())


def overlapped(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """Two limits that work at once: the longer, and somewhat more where they are close."""
    return (first.pow(2) + second.pow(2)).sqrt()
