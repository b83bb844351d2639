"""What a group of GPUs gets from the links between them."""

import polars as pl

from gauge_batch.estimator.graph import Value, c, least, most, when

FAST_LINK_SHARE = 0.8  # of the nominal rate, in large ring collectives
PCIE_PAIR_SHARE = 0.6  # two GPUs; more of them share the host's lanes
PCIE_CROWDING = 0.75  # between the published best (0.3) and worst (1.9) hosts
PORT_SHARE = 0.73
HOP_LATENCY_S = 6e-6  # for each doubling of a group within a node
NETWORK_LATENCY_S = 25e-6


def on_fast_link(ranks: pl.Expr, stride: Value) -> pl.Expr:
    return ranks * stride <= c.link_domain


def bus_bytes_per_s(ranks: pl.Expr, stride: Value, network_share: Value = 1.0) -> pl.Expr:
    """For a ring over `ranks` GPUs that sit `stride` apart. Those in one node use their ports in parallel."""
    together = most(least(ranks, c.link_domain / stride), 1.0)
    peers = most(together, 2.0)
    share = when(
        c.pcie,
        PCIE_PAIR_SHARE * (2 / peers) ** PCIE_CROWDING,
        FAST_LINK_SHARE * when(c.mesh, (peers - 1) / 7, 1.0).clip(upper_bound=1),  # one link to each peer
    )
    network = c.network_gbs * PORT_SHARE * network_share * together
    return 1e9 * least(c.link_gbs * share, when(on_fast_link(ranks, stride), None, network))


def latency_s(ranks: pl.Expr, stride: Value) -> pl.Expr:
    return ranks.log(2) * when(on_fast_link(ranks, stride), HOP_LATENCY_S, NETWORK_LATENCY_S)


def ring_share(ranks: pl.Expr) -> pl.Expr:
    """Of a tensor, what each GPU sends in one all-gather or reduce-scatter."""
    return 1 - 1 / ranks


def bound_by(**seconds: pl.Expr) -> pl.Expr:
    longest = most(*seconds.values())
    return pl.coalesce(pl.when(time == longest).then(pl.lit(name)) for name, time in seconds.items())


def overlapped(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """Two limits that work at once: the longer, and somewhat more where they are close."""
    return (first * first + second * second).sqrt()
