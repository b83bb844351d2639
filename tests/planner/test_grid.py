"""The configurations and the ladder: by hand on made-up GPUs, and against a count of the options themselves."""

import itertools
import random
import re

import polars as pl
import pytest
from conftest import CHAT, TIGHT_GIB, market, planned, quote, rows_of, run

from gauge_batch.planner.grid.patterns import Describer, as_bits
from gauge_batch.report.answer import ladder_rows
from gauge_batch.report.labels import Namer

# Their weights take 2.3, 15 and 61 GiB.
MODELS = [{"model": "llama-3.2-1b, llama-3.1-8b, qwen2.5-32b"}]
GPUS = [quote("Alpha", 1, 9_000, memory_gib=12), quote("Bravo", 3, 5_000, memory_gib=48), quote("Charlie", 7, 40_000)]


def test_each_type_has_a_row_where_it_runs_more():
    table = market(MODELS, GPUS).grid.table()
    assert table.select("rank", "gpu", "gpus", "scenarios", "usd_per_hour", "purchase_usd", "frontier").rows() == [
        (1, "Bravo", 2, 3, 6, 10_000, True),
        (2, "Charlie", 1, 3, 7, 40_000, False),
        (3, "Alpha", 8, 3, 8, 72_000, False),
        (4, "Alpha", 2, 2, 2, 18_000, True),
        (5, "Bravo", 1, 2, 3, 5_000, False),
        (6, "Alpha", 1, 1, 1, 9_000, True),
    ]
    assert table.select("nodes", "grid_scenarios", "tight_scenarios", "evidence").unique().rows() == [(1, 3, 0, "spec")]


@pytest.mark.parametrize("rank_by", ["purchase", "ownership"])
def test_a_buyers_ladder_goes_by_the_purchase_price(rank_by):
    ladder = market(MODELS, GPUS, rank_by=rank_by).grid.ladder
    assert [(rung.row["gpu"], rung.row["gpus"], rung.row["price"]) for rung in ladder] == [
        ("Bravo", 1, 5000),
        ("Bravo", 2, 10_000),
    ]


def test_each_rung_says_what_it_adds_and_leaves_out():
    found = market(MODELS, GPUS)
    rows = ladder_rows(found.grid.ladder, Namer(found))
    assert [(row["configuration"], row["adds"], row["leaves"]) for row in rows] == [
        ("1 × Alpha", "Llama-3.2-1B", "Llama-3.1-8B or Qwen2.5-32B"),
        ("2 × Alpha", "Llama-3.1-8B", "Qwen2.5-32B"),
        ("2 × Bravo", "Qwen2.5-32B", "nothing"),
    ]
    assert found.grid.by_gpu.select("gpu", "on_one_gpu", "on_one_node", "gpus").rows() == [
        ("Bravo", 2, 3, 2),
        ("Charlie", 3, 3, 1),
        ("Alpha", 1, 3, 8),
    ]
    assert found.grid.matrix.select("Alpha", "Bravo").rows() == [(1, 1), (2, 1), (8, 2)]
    assert [rung.row["gpus"] for rung in found.grid.ladders["Alpha"]] == [1, 2, 8]


def test_a_rung_on_another_type_may_lose_a_scenario():
    rows = [
        {"model": "llama-3.2-1b", "gpu": gpu, "batch_size": batches}
        for gpu, batches in (("Alpha", "1"), ("Bravo", "1, 2"))
    ]
    assert "--gpu" in market(rows, GPUS).cautions[0]
    assert [(rung.adds.size, rung.drops, rung.leaves.size) for rung in market(rows, GPUS).grid.ladder] == [
        (1, 0, 2),
        (2, 1, 1),
    ]


def test_tight_and_missed_targets_do_not_count_as_run():
    rows = [
        {"model": "llama-3.2-1b, llama-3.1-8b", "gpus": 1},
        {"model": "llama-3.2-1b", "gpus": 1, "max_tpot_ms": 0.01},
    ]
    table = market(rows, [quote("Alpha", 1, memory_gib=TIGHT_GIB)]).grid.table()
    assert table.select("scenarios", "tight_scenarios", "grid_scenarios").rows() == [(1, 1, 3)]


def test_the_cost_ratio_is_a_geometric_mean_over_what_it_runs():
    """Bravo costs 4 times the best for the small model, which Alpha holds too, and is the best for the large."""
    rows = [{"model": "llama-3.2-1b, llama-3.1-8b", "gpus": 1}]
    gpus = [quote("Alpha", 1, memory_gib=12), quote("Bravo", 4), quote("Charlie", None)]
    assert market(rows, gpus).grid.table().select("gpu", "rank", "cost_ratio", "frontier").rows() == [
        ("Bravo", 1, 2, True), ("Alpha", 2, 1, True), ("Charlie", None, None, False),
    ]  # fmt: skip


def test_counts_are_doublings_and_then_whole_nodes():
    rows = [{"model": "llama-3.2-1b", "optimizer": "adamw", "gpus": "1, 3, 4, 5, 9, 12, 13"}]
    table = market(rows, [quote("Alpha", 1, gpus_per_node=6)]).grid.table().sort("gpus")
    assert table.select("gpus", "nodes", "scenarios").rows() == [
        (1, 1, 1),
        (4, 1, 3),
        (6, 1, 4),
        (12, 2, 6),
        (18, 3, 7),
    ]


def test_with_jobs_alone_the_grid_is_every_scenario_as_one_replica():
    grid = planned([CHAT | {"requests_per_s": "30, 300"}], budget_usd=1).grid
    assert not grid.is_asked and grid.table().select("gpus", "scenarios", "evidence").rows() == [(2, 2, "yours")]


def test_evidence_is_that_of_the_weakest_mode():
    rows = [{"model": "llama-3.2-1b", "optimizer": "none"}, {"model": "llama-3.1-70b", "optimizer": "sgd"}]
    table = planned(rows, only_gpus="h20, h100").grid.table().sort("gpu", "gpus")
    found = table.select("gpu", "evidence").rows()
    assert found == [("h100-sxm-80gb", "measured")] * 2 + [("h20", "measured"), ("h20", "related")]


def test_the_table_is_a_count_of_the_options(sheet):
    source = sheet(
        {
            "model": "llama-3.1-8b, qwen2.5-32b",
            "precision": "bf16, int4",
            "batch_size": "1, 8",
            "optimizer": "none, sgd",
        }
    )
    asked = (
        "plan",
        source,
        "--no-report",
        "--format",
        "csv",
        *(f"--gpu={gpu}" for gpu in ("l4", "l40s", "h100", "b200")),
    )
    options, table = rows_of(run(*asked, "--top", 0)), rows_of(run(*asked, "--table", "configurations"))

    def runs(row, *verdicts):
        own = (x for x in options if x["gpu"] == row["gpu"] and x["gpus"] <= row["gpus"] and x["rank"])
        return len({x["variant"] for x in own if x["verdict"] in verdicts})

    assert len(table) > 10
    for row in table:
        assert (row["scenarios"], row["scenarios"] + row["tight_scenarios"]) == (
            runs(row, "fits"),
            runs(row, "fits", "tight"),
        )
        beaten = any(x["usd_per_hour"] < row["usd_per_hour"] and x["scenarios"] >= row["scenarios"] for x in table)
        assert row["frontier"] == ("false" if beaten else "true") and row["cost_ratio"] >= 1


def test_what_a_configuration_runs_does_not_depend_on_the_ranking():
    rows = [{"model": "llama-3.1-8b", "batch_size": 8, "optimizer": "adamw"}]
    first, *others = (planned(rows, rank_by=name).grid.matrix for name in ("rent", "hourly", "purchase", "speed"))
    assert all(other.select(first.columns).equals(first) for other in others)


def test_a_rung_counts_what_it_runs_only_with_megatron():
    rows = [{"model": "llama-3.2-1b, llama-3.1-70b", "batch_size": 8, "sequence_length": 8192, "optimizer": "adamw"}]
    ladder = planned(rows, only_gpus="b300").grid.ladder
    assert [(rung.row["scenarios"], rung.row["parallel_scenarios"]) for rung in ladder] == [(1, 0), (2, 1)]


def test_a_grid_typed_as_rows_has_the_answer_of_its_lists():
    typed = [{"model": model} for model in MODELS[0]["model"].split(", ")]
    assert market(typed, GPUS).grid.table().equals(market(MODELS, GPUS).grid.table())


def test_the_landmarks_are_the_top_the_most_for_half_and_the_thriftiest():
    rows = [
        {"model": "llama-3.2-1b", "optimizer": "adamw", "gpus": gpus, "batch_size": batches}
        for gpus, batches in ((1, "1"), (2, "1, 2, 3"), (4, "1"), (8, "1"), (16, "1"), (24, "1"))
    ]
    assert [rung.row["gpus"] for rung in market(rows, [quote("Alpha", 1)]).grid.landmarks] == [24, 8, 2]


AXES = pl.DataFrame(itertools.product("abc", (1, 8, 64), (2048, 8192)), ["model", "batch", "tokens"], orient="row")


def matches(pattern):
    tests = (pl.col(axis) >= values[0] if or_more else pl.col(axis).is_in(values) for axis, values, or_more in pattern)
    return AXES.select(pl.all_horizontal(pl.col("batch") > 0, *tests)).to_series()


@pytest.mark.parametrize("pattern", [
    [("model", ("a", "c"), False)], [("batch", (8,), True), ("tokens", (8192,), False)],
    [("model", ("b",), False), ("batch", (1,), False), ("tokens", (2048,), False)], [],
])  # fmt: skip
def test_a_set_that_is_one_pattern_is_told_as_that(pattern):
    cover = Describer(AXES).cover(*as_bits(AXES, [pl.lit(matches(pattern))]))
    assert ([list(found) for found in cover.patterns], cover.rest) == ([pattern], 0)


def test_the_larger_pattern_comes_first_and_the_rest_is_what_it_shares():
    large, middle = [("model", ("a",), False)], [("model", ("b",), False), ("tokens", (8192,), False)]
    last = [("model", ("c",), False), ("batch", (1,), False), ("tokens", (2048,), False)]
    cover = Describer(AXES).cover(*as_bits(AXES, [pl.lit(matches(large) | matches(middle) | matches(last))]))
    assert ([list(found) for found in cover.patterns], cover.rest, list(cover.shared)) == ([large, middle], 1, last)


def test_a_long_axis_is_told_by_thresholds_alone():
    axes = pl.DataFrame({"tokens": range(100)})
    cover = Describer(axes).cover(*as_bits(axes, [pl.col("tokens") >= 49]))
    assert (cover.patterns, cover.rest) == ([(("tokens", (51,), True),)], 2)  # every fifth value is one


def test_the_words_for_any_set_are_true_of_it():
    chance, describer = random.Random(1), Describer(AXES)
    for _ in range(100):
        share = chance.random()
        chosen = left = pl.Series([chance.random() < share for _ in range(AXES.height)])
        cover = describer.cover(*as_bits(AXES, [pl.lit(chosen)]))
        for pattern in cover.patterns:
            assert not (matches(pattern) & ~chosen).any() and (matches(pattern) & left).any()
            left = left & ~matches(pattern)
        assert (cover.size, cover.rest) == (chosen.sum(), left.sum()) and not (left & ~matches(cover.shared)).any()
        assert len(cover.patterns) == 2 or not cover.rest


def test_no_pattern_has_a_needless_condition():
    chance, describer, checked = random.Random(2), Describer(AXES), 0
    for _ in range(200):
        chosen = pl.Series([chance.random() < 0.7 for _ in range(AXES.height)])
        for pattern in describer.cover(*as_bits(AXES, [pl.lit(chosen)])).patterns:
            single = [(axis, values[:1], or_more) for axis, values, or_more in pattern]
            for needed in single:
                checked += 1
                assert (matches([each for each in single if each != needed]) & ~chosen).any()
    assert checked > 200


@pytest.mark.parametrize(("count", "is_told"), [(24, True), (25, False)])
def test_words_are_used_for_up_to_24_values_of_an_axis(count, is_told):
    axes = pl.DataFrame({"model": [f"m{n}" for n in range(count)]})
    cover = Describer(axes).cover(*as_bits(axes, [pl.col("model") == "m3"]))
    assert cover.patterns == [(("model", ("m3",), False),)] * is_told


@pytest.mark.parametrize(("count", "is_told"), [(5, True), (6, False)])
def test_a_pattern_has_at_most_five_conditions(count, is_told):
    axes = pl.DataFrame({f"axis{n}": [str(row >> n & 1) for row in range(2**count)] for n in range(count)})
    cover = Describer(axes).cover(1)
    assert ([len(pattern) for pattern in cover.patterns], len(cover.shared)) == (([5], 0) if is_told else ([], 5))


def test_what_one_gpu_one_node_and_the_owned_gpus_run():
    found = market(MODELS, [GPUS[0] | {"owned": 2}, GPUS[1]]).grid
    reach = found.by_gpu.select("gpu", "gpus", "on_one_gpu", "on_one_node", "on_owned").rows()
    assert reach == [("Bravo", 2, 2, 3, 0), ("Alpha", 8, 1, 3, 2)]
    assert found.not_on_owned.to_list() == [2] and found.beyond is None
    assert [rung.row["gpus"] for rung in found.ladders["Alpha"]] == [1, 2, 8]


def test_a_top_rung_across_ethernet_is_warned_of_with_the_cheapest_that_is_not():
    """61 GiB of weights take 8 × 12 GiB, here in two servers, or one GPU of 80."""
    rows, small = [{"model": "qwen2.5-32b"}], quote("Alpha", 1, memory_gib=12, gpus_per_node=4)

    def warnings(network_gbs):
        gpus = [small | {"network_gbs": network_gbs}, quote("Charlie", 12)]
        return [said for said in market(rows, gpus).cautions if "Ethernet" in said]

    assert warnings(1.25) == [
        "8 × Alpha splits a model over 2 servers on ordinary Ethernet. "
        "The cheapest that does not is 1 × Charlie, at 1.50 times the price."
    ]
    assert warnings(25) == []


@pytest.mark.parametrize(
    ("bandwidth_gbs", "limit", "warned"),
    [(200, {}, True), (2000, {}, False), (200, {"max_tpot_ms": 1000}, False), (200, {"output_length": 1}, False)],
)
def test_a_top_rung_that_is_slower_than_people_read_is_warned_of(bandwidth_gbs, limit, warned):
    """Each token reads 64 GB of weights, which takes at least 320 ms at 200 GB/s."""
    found = market([{"model": "qwen2.5-32b"} | limit], [quote("Alpha", 1, bandwidth_gbs=bandwidth_gbs)])
    said = [re.match(r"1 × Alpha serves 1 scenario slower .* at (\d+) ms a token", each) for each in found.cautions]
    assert [320 < int(match[1]) < 640 for match in said if match] == [True] * warned


def test_a_rung_is_warned_of_though_it_is_no_scenarios_best_value():
    found = planned([{"model": "llama-3.1-8b", "batch_size": 8}], [{"gpu": "h200", "usd_per_hour": 0.5},
        {"gpu": "rtx-4090", "usd_per_hour": 0.4}], only_gpus="h200, rtx-4090")  # fmt: skip
    assert (found.picks["gpu"].item(), found.grid.top["gpu"]) == ("h200-sxm-141gb", "rtx-4090")
    assert any(said.startswith("rtx-4090: NVIDIA's GeForce") for said in found.cautions)


def test_whole_logits_that_ask_for_the_top_rung_are_named():
    row = {"model": "qwen3-8b", "optimizer": "adamw", "gpu": "h100", "batch_size": "1, 6", "sequence_length": 4096}
    whole, fused = (planned([row | {"framework": "transformers", "loss": loss}]) for loss in (None, "fused"))
    assert fused.grid.top["gpus"] < whole.grid.top["gpus"]
    assert [any("with loss fused" in said for said in each.cautions) for each in (whole, fused)] == [True, False]
