"""From demand to replicas, nodes and days, worked by hand."""

import random

import polars as pl
import pytest
from conftest import CHAT, RUN, SMALL, planned

import gauge_batch


def test_forty_requests_a_second_take_five_nodes():
    plan = gauge_batch.plan(pl.DataFrame([CHAT]), headroom=0)
    assert plan.options.select("replicas", "total_gpus", "nodes").row(0) == (13, 26, 4)
    assert plan.order.select("job", "spare_nodes", "order_nodes", "order_gpus").row(0) == ("chat", 1, 5, 40)


def test_the_peak_sizes_and_the_average_costs():
    row = gauge_batch.plan(pl.DataFrame([CHAT | {"average_requests_per_s": 10}])).options.row(0, named=True)
    assert row["replicas"] == 15  # 44 ÷ 3.1
    assert row["usd_per_mtok"] == pytest.approx(30 * 4.41 / (10 * 300 * 3600) * 1e6)


@pytest.mark.parametrize(("load", "replicas"), [(0.01, 1), (3.1, 1), (3.11, 2), (31, 10), (31.01, 11)])
def test_replicas_round_up_and_no_further(load, replicas):
    assert planned([CHAT | {"requests_per_s": load}], headroom=0).options["replicas"][0] == replicas


@pytest.mark.parametrize(("gpus", "node_gpus", "load", "nodes"), [
    (2, 8, 12.4, 1),  # 4 replicas fill a node
    (4, 6, 18.6, 3),  # 3 replicas; two would need 8 GPUs, so each takes a node of its own
    (8, 8, 24.8, 2),
    (8, 6, 37.2, 6),  # 3 replicas of 2 nodes
])  # fmt: skip
def test_a_replica_is_never_split_over_nodes_that_it_need_not_span(gpus, node_gpus, load, nodes):
    row = CHAT | {"gpus": gpus, "tp": gpus, "requests_per_s": load}
    assert planned([row], [{"gpu": "h100", "gpus_per_node": node_gpus}], headroom=0).options["nodes"][0] == nodes


def test_a_run_takes_its_tokens_over_its_rate():
    row = planned([RUN], [{"gpu": "h100", "usd_per_hour": 2}]).options.row(0, named=True)
    assert (row["replicas"], row["total_gpus"], row["nodes"], row["days"]) == (1, 8, 1, 10)
    assert (row["usd_per_hour"], row["run_usd"]) == (16, 3840)
    assert row["usd_per_mtok"] == pytest.approx(3840 / 6912)


def test_a_deadline_that_is_just_met_passes_and_the_next_names_its_shortfall():
    met, missed = (
        planned([RUN | {"deadline_days": "10, 8"}])
        .options.unique("variant", keep="first", maintain_order=True)
        .to_dicts()
    )
    assert (met["rank"], met["reason"]) == (1, None)
    assert (missed["rank"], missed["verdict"], missed["reason"]) == (
        None,
        "fits",
        "takes 10 days, 2 over the limit of 8",
    )


@pytest.mark.parametrize(
    ("figure", "words"), [("ttft_ms", "time to first token"), ("tpot_ms", "time per output token")]
)
def test_each_latency_limit_holds_its_own_figure(estimate, figure, words):
    row = SMALL | {"batch_size": 8}
    reached = estimate(**row)[figure]
    within, over = planned([row | {f"max_{figure}": reached * factor} for factor in (1.01, 0.99)]).picks.to_dicts()
    assert (within["status"], over["status"]) == ("fits", "misses target")
    assert over["reason"].startswith(words) and ";" not in over["reason"]


def test_the_peak_survives_a_node_down_only_with_a_spare():
    """13 replicas on 4 nodes: three nodes hold 12, which serve 37.2 of the 40 requests a second."""
    bare, spared = (planned([CHAT], headroom=0, serving_spare_nodes=n).picks.row(0, named=True) for n in (0, 1))
    assert (bare["surviving_replicas"], bare["surviving_requests_per_s"], bare["survives"]) == (
        12,
        pytest.approx(37.2),
        False,
    )
    assert (spared["surviving_replicas"], spared["survives"]) == (16, True)
    wide = CHAT | {"gpus": 16, "tp": 8, "requests_per_s": 49.6}  # 2 replicas of 2 nodes, and a spare
    assert planned([wide], headroom=0).picks["surviving_replicas"][0] == 2


def test_the_global_batch_counts_every_copy_of_the_model():
    assert planned([RUN | {"batch_size": 2, "grad_accum": 3}]).picks["global_batch"][0] == 2 * 3 * 8


def loads(factor=1):
    pick = random.Random(5).choice
    rows = [
        {
            "model": pick(["llama-3.1-8b", "qwen3-32b", "mixtral-8x7b"]),
            "requests_per_s": factor * pick([0.5, 7, 90]),
            "max_tpot_ms": pick([15, 40, None]),
            "max_ttft_ms": pick([300, 3000]),
            "batch_size": pick([None, 16]),
        }
        for _ in range(12)
    ]
    rows += [
        {"model": "llama-3.1-8b", "train_tokens": factor * pick([1e9, 3e10, 5e11]), "deadline_days": pick([3, 20])}
        for _ in range(6)
    ]
    return pl.DataFrame(rows, infer_schema_length=None).with_row_index("id").with_columns(pl.col("id").cast(pl.String))


def test_every_ranked_option_meets_its_demand_and_targets():
    options = gauge_batch.plan(loads(), top=0).options.drop_nulls("rank").join(loads(), on="id")
    served = pl.col("max_requests_per_s") * pl.col("replicas")
    misses = (served < 1.0999 * pl.col("requests_per_s")) | (pl.col("loaded_tpot_ms") > pl.col("max_tpot_ms"))
    misses |= (pl.col("loaded_ttft_ms") > pl.col("max_ttft_ms")) | (pl.col("days") > pl.col("deadline_days"))
    assert options.height > 300 and options.filter(misses).is_empty()


def test_more_load_never_needs_fewer_gpus():
    less, more = (
        gauge_batch.plan(loads(factor), top=0)
        .options.filter(verdict="fits")
        .drop_nulls("rank")
        .unique(["id", "gpu"], keep="first")
        for factor in (1, 1.7)
    )
    both = less.join(more, on=["id", "gpu"])
    assert both.height > 100 and (both["total_gpus_right"] >= both["total_gpus"]).all()


def test_a_lower_price_never_lowers_a_rank():
    def ranks(price):
        options = gauge_batch.plan(
            loads(), top=0, catalog=pl.DataFrame({"gpu": ["a100"], "usd_per_hour": [price]})
        ).options
        return options.filter(gpu="a100-sxm-80gb").group_by("id").agg(pl.col("rank").min()).sort("id")["rank"]

    dear, cheap = ranks(2.5), ranks(1.2)
    assert (cheap <= dear).all() and (cheap < dear).any()


def test_totals_equal_the_sum_of_their_lines():
    found = planned(loads(), [{"gpu": gpu, "purchase_usd": 9000} for gpu in ("a10g", "h200-nvl-141gb")])
    for name in ("order_nodes", "order_gpus", "order_usd", "usd_per_hour", "order_kw", "owned_usd_per_year"):
        assert (
            found.order.total[name]
            == pytest.approx(sum(found.order.lines[name]))
            == pytest.approx(sum(found.order.by_gpu[name]))
        )
