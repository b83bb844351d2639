"""The order of options, on made-up GPUs that differ only in price or in memory."""

import pytest
from conftest import CHAT, SMALL, TIGHT_GIB, market, planned, quote

from gauge_batch.planner import plan as planning


@pytest.mark.parametrize(
    ("rank_by", "column"),
    [("hourly", "usd_per_hour"), ("purchase", "purchase_usd"), ("speed", "days"), ("rent", "run_usd")],
)
def test_rank_by(plan, rank_by, column):
    figures = [
        row[column]
        for row in plan("--rank-by", rank_by, model="llama-3.2-3b", train_tokens="1B")
        if row["verdict"] == "fits"
    ]
    assert len(figures) == 10 and figures == sorted(figures)


ANYWHERE = {"model": "llama-3.1-8b", "gpus": 1}
PRICED = [quote("Alpha", 1, 30_000), quote("Bravo", 2, 10_000, node_kw=40), quote("Charlie", 3, 11_000)]


@pytest.mark.parametrize(("rank_by", "order"), [
    ("rent", ["Alpha", "Bravo", "Charlie"]), ("hourly", ["Alpha", "Bravo", "Charlie"]),
    ("purchase", ["Bravo", "Charlie", "Alpha"]),
    ("ownership", ["Charlie", "Alpha", "Bravo"]),  # Bravo's 5 kW a GPU cost more than its price saves
])  # fmt: skip
def test_each_way_of_ranking_uses_its_own_price(rank_by, order):
    assert market([ANYWHERE], PRICED, rank_by=rank_by).options["gpu"].to_list() == order


def test_speed_ranks_by_time_whatever_the_price():
    gpus = [quote("Alpha", 1), quote("Bravo", 50, bandwidth_gbs=4000), quote("Charlie", None, bandwidth_gbs=8000)]
    assert market([ANYWHERE], gpus, rank_by="speed").options["gpu"].to_list() == ["Bravo", "Alpha"]


def test_fits_comes_before_tight_then_the_unpriced_then_the_nearest_miss():
    sizes = {"Alpha": (9, 80), "Bravo": (1, TIGHT_GIB), "Charlie": (None, 80), "Delta": (0.5, 8), "Echo": (0.6, 14)}
    found = market([ANYWHERE], [quote(name, rent, memory_gib=gib) for name, (rent, gib) in sizes.items()], top=0)
    assert found.options.select("gpu", "rank", "verdict").rows() == [
        ("Alpha", 1, "fits"), ("Bravo", 2, "tight"), ("Charlie", None, "fits"), ("Echo", None, "no"),
        ("Delta", None, "no"),
    ]  # fmt: skip
    assert found.picks.select("smallest_gpu", "too_close", "runner_up_price_to_win").row(0) == ("Alpha", False, None)
    losers = {row["gpu"]: row for row in found.contenders.to_dicts()}
    assert losers["Bravo"]["why_not"].startswith("would win, but is not sure to fit")
    assert [gpu for gpu, row in losers.items() if row["is_cheaper"]] == ["Bravo", "Echo", "Delta"]
    assert [gpu for gpu, row in losers.items() if row["listed"]] == ["Alpha", "Bravo"]
    assert [(row["fits_gpus"], row["tight_gpus"]) for row in losers.values()][:4] == [
        (1, 1),
        (None, 1),
        (1, 1),
        (None, None),
    ]


def test_each_loser_says_by_how_much_and_why_fewer_will_not_do():
    gpus = [quote("Alpha", 2), quote("Bravo", 2.004), quote("Charlie", 3), quote("Delta", 1.9, memory_gib=12)]
    found = market([{"model": "llama-3.1-8b"}], gpus).contenders.filter("leads")
    why, fewer = (dict(found.select("gpu", name).rows()) for name in ("why_not", "why_not_fewer"))
    assert (why["Alpha"], why["Bravo"], why["Charlie"]) == (
        None,
        "within 1% of the winner",
        "the same work costs 50% more",
    )
    assert fewer.pop("Delta").startswith("on 1: needs") and set(fewer.values()) == {None}


def test_the_best_value_and_the_smallest_bill_may_differ():
    gpus = [quote("Alpha", 1, bandwidth_gbs=500), quote("Bravo", 1.5, bandwidth_gbs=3000)]
    found = market([ANYWHERE], gpus)
    assert found.picks.select("gpu", "smallest_gpu", "smallest_usd_per_hour").row(0) == ("Bravo", "Alpha", 1)
    assert found.smallest["gpu"].to_list() == ["Alpha"]


def test_eight_types_are_listed_before_any_second_layout():
    gpus = [quote(f"Type {letter * 4}", rent) for rent, letter in enumerate("ABCDEFGHI", 10)]
    listed = market([{"model": "llama-3.1-8b"}], gpus).contenders.filter("listed")
    assert listed["gpu"].to_list() == [gpu["gpu"] for gpu in gpus[:8]]


def test_a_layout_is_named_by_what_it_splits():
    row = {"model": "llama-3.2-1b", "gpu": "h100", "optimizer": "adamw", "gpus": 8, "checkpointing": "none"}
    usual = {"framework": "transformers"}
    sizes = [
        usual | {"zero": 0},
        usual | {"zero": 1, "checkpointing": "full"},
        {"tp": 2, "pp": 2, "cp": 2, "zero": 0},
        {"gpus": 1},
    ]
    assert planned([row | more for more in sizes]).picks["layout"].to_list() == [
        "dp 8",
        "ZeRO-1 · checkpointing full",
        "tp 2 · pp 2 · cp 2",
        "one GPU",
    ]


def test_top_keeps_so_many_of_each_scenario(monkeypatch):
    monkeypatch.setattr("gauge_batch.planner.plan.FIRST_OPTIONS", 3)
    found = market([ANYWHERE | {"batch_size": "1, 2"}], PRICED, top=2)
    assert found.options["rank"].to_list() == [1, 2, 1, 2]
    first, count = found.first_options
    assert (first["rank"].to_list(), count) == ([1, 2, 1], 4)


def test_the_runner_up_may_be_another_alternative_of_the_job():
    """Bravo holds the model only in int4, so it never competes with the bfloat16 row alone."""
    rows = [
        CHAT | {"id": gpu, "group": "chat", "gpu": gpu, "model": "llama-3.1-8b", "precision": precision}
        for gpu, precision in (("Alpha", "bfloat16"), ("Bravo", "int4"))
    ]
    pick = market(rows, [quote("Alpha", 1), quote("Bravo", 1.25, memory_gib=12)]).job_picks.row(0, named=True)
    assert (pick["gpu"], pick["runner_up_gpu"], pick["runner_up_gap"]) == ("Alpha", "Bravo", pytest.approx(0.25))


def test_the_runner_up_wins_just_below_its_stated_price():
    rows = [{"model": "llama-3.1-8b", "batch_size": 32}]
    pick = planned(rows).picks.row(0, named=True)
    for factor, winner in ((0.99, pick["runner_up_gpu"]), (1.01, pick["gpu"])):
        quote = [{"gpu": pick["runner_up_gpu"], "usd_per_hour": factor * pick["runner_up_price_to_win"]}]
        close = planned(rows, quote).picks.row(0, named=True)
        assert close["gpu"] == winner and close["chance"] == pytest.approx(0.5, abs=0.05)


def test_of_a_large_sheet_the_scenarios_that_jobs_count_are_opened_first(monkeypatch):
    monkeypatch.setattr(planning, "OPENED_SCENARIOS", 3)
    job = SMALL | {"precision": "bfloat16, float32, fp8", "requests_per_s": 500}
    assert planned([SMALL | {"batch_size": "1, 2, 4"}, job]).opened.to_list() == [0, 1, 5]


def test_options_are_the_same_in_slices(monkeypatch):
    whole = market([ANYWHERE], PRICED).options
    monkeypatch.setattr(planning, "DETAILED_AT_ONCE", 2)
    assert whole.height == 3 and market([ANYWHERE], PRICED).options.equals(whole)


def test_with_no_purchase_price_options_are_ordered_by_their_work_alone():
    gpus = [quote("Alpha", 1, None), quote("Bravo", 1, None, bandwidth_gbs=4000)]
    rows = [{"model": "llama-3.1-8b", "gpus": 16, "tp": 8, "pp": 2}]
    owning, renting = (market(rows, gpus, rank_by=way).ranking for way in ("ownership", "rent"))
    assert owning["score"].to_list() == renting["score"].to_list() and owning["rank"].null_count() == 2
