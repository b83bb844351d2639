"""Fleets worked by hand and by brute force. Stated throughputs and free housing make them arithmetic."""

import itertools
import math
import random

import polars as pl
import pytest
from conftest import CHAT, RUN, SMALL, planned, quote

from gauge_batch.planner.fleet.review import winning_change
from gauge_batch.report import fleet as told

PLAIN = dict.fromkeys(
    ("discount_rate", "headroom", "support_share", "electricity_usd_per_kwh", "hosting_usd_per_kw_month",
     "serving_spare_nodes", "network_share", "failures_per_1000_node_days", "training_spare_share"), 0,
)  # fmt: skip
HOURS = 36 * 730
# A replica is one GPU, and serves 1,000 ÷ 100 = 10 requests a second.
SERVICE = SMALL | {
    "batch_size": 32,
    "sequence_length": 600,
    "output_length": 100,
    "measured_tokens_per_s_per_gpu": 1000,
}


def service(gpus, **more):
    return SERVICE | {"requests_per_s": 10 * gpus} | more


def offer(price, term="on_demand", gpus=8, **more):
    return {"gpu": "h100", "gpus": gpus, "term": term, "price": price} | more


def fleet(rows, offers=None, catalog=None, **settings):
    return planned(rows, catalog, offers=offers, **PLAIN | settings).fleet


def lines(found, *more):
    return found.table().select("term", "instances", *more).rows()


def test_a_single_run_is_rented_for_its_hours():
    found = fleet([RUN], [offer(16), offer(10, "1y"), offer(200_000, "purchase")])
    assert lines(found) == [("on_demand", 1)] and found.usd == pytest.approx(240 * 16)


def test_whole_instances_are_billed():
    half = RUN | {"gpus": 4}
    assert fleet([half], [offer(16)]).usd == pytest.approx(480 * 16)
    assert fleet([service(9)], [offer(16)]).usd == pytest.approx(2 * 16 * HOURS)


def test_small_jobs_share_a_node_and_one_spare():
    rows = [service(1, id=name) for name in "abc"]
    found = fleet(rows, [offer(200_000, "purchase")], serving_spare_nodes=1)
    assert lines(found, "gpus", "spare_gpus", "jobs") == [("purchase", 2, 16, 8, "a, b, c")]


@pytest.mark.parametrize(("settings", "usd"), [
    ({}, 200_000 * 3 / 5),
    ({"residual_share": 0.25}, 150_000 * 3 / 5),
    ({"discount_rate": 0.1}, 200_000 - 80_000 / 1.1**3),
    ({"life_years": 2}, 200_000 + 100_000),
])  # fmt: skip
def test_a_purchase_is_credited_with_its_book_value(settings, usd):
    assert fleet([service(8)], [offer(200_000, "purchase")], **settings).usd == pytest.approx(usd)


@pytest.mark.parametrize(("months", "term", "usd"), [
    ({}, "3y", 8 * HOURS),
    ({"end_month": 12}, "1y", 12 * 12 * 730),
    ({"end_month": 6}, "on_demand", 20 * 6 * 730),
    ({"start_month": 31}, "3y", 8 * 6 * 730),  # charged to the horizon's end
])  # fmt: skip
def test_the_term_follows_the_months(months, term, usd):
    found = fleet([service(8, **months)], [offer(20), offer(12, "1y"), offer(8, "3y")])
    assert lines(found, "start_month") == [(term, 1, months.get("start_month", 1))] and found.usd == pytest.approx(usd)


def test_the_base_is_committed_and_the_peak_rented():
    """At a mean of half the peak the load is sin². A GPU pays to commit if it is needed over 60% of the day."""
    found = fleet([service(100, average_requests_per_s=500)], [offer(1, gpus=1), offer(0.6, "3y", gpus=1)])
    needed = [max(math.ceil(100 * math.sin(math.pi * minute / 1440) ** 2), 1) for minute in range(1440)]
    best = min(0.6 * held + sum(max(n - held, 0) for n in needed) / 1440 for held in range(101))
    (_, held), (_, rented) = lines(found)
    assert held + rented == 100 and 30 <= held <= 40 and found.usd == pytest.approx(best * HOURS, rel=0.01)


def test_capacity_is_added_as_the_load_grows():
    """8 GPUs double in a year: over 8 from month 2, and over 16 from month 14."""
    found = fleet([service(8, growth_per_year=1)], [offer(8, "3y")], horizon_months=18)
    assert lines(found, "start_month") == [("3y", 1, 1), ("3y", 1, 2), ("3y", 1, 14)]
    assert found.usd == pytest.approx(8 * 730 * (18 + 17 + 5))


def test_the_cheapest_quote_is_taken_as_far_as_it_goes_in_its_currency():
    offers = [offer(20, provider="A"), offer(10, provider="B", available=2, currency="EUR"), offer(30, provider="C")]
    found = fleet([service(24)], offers, exchange_rates="EUR 1.1")
    assert sorted(found.table().select("provider", "instances").rows()) == [("A", 1), ("B", 2)]
    assert found.usd == pytest.approx((20 + 22) * HOURS)
    assert [(told.rival_name(x), round(x.ledger.usd / HOURS)) for x in found.rivals if not found.strands(x.ledger)] == [
        ("Only A", 60),
        ("Only C", 90),
    ]


def test_a_run_across_nodes_needs_the_network():
    offers = [offer(10, provider="slow", network_gbs=3), offer(5, gpus=4), offer(20, provider="fast")]
    assert lines(fleet([RUN | {"gpus": 16}], offers), "provider") == [("on_demand", 2, "fast")]
    found = planned([RUN | {"gpus": 16}], offers=offers[:2])
    assert found.fleet_table().is_empty() and "network" in found.left_out["reason"].item()


@pytest.mark.parametrize(("deadline_days", "servers"), [(30, 1), (10, 2)])
def test_repeated_runs_queue_where_their_deadlines_allow(deadline_days, servers):
    rows = [RUN | {"id": name, "runs_per_month": 1, "deadline_days": deadline_days} for name in "ab"]
    assert lines(fleet(rows, [offer(200_000, "purchase")])) == [("purchase", servers)]


def test_jobs_that_take_turns_hold_their_gpus_once():
    rows = [service(gpus, id=name, time_share="day") for name, gpus in (("a", 8), ("b", 16))]
    assert lines(fleet(rows, [offer(200_000, "purchase")])) == [("purchase", 2)]


def test_utilisation_is_the_share_of_the_day_for_a_load_with_no_average():
    assert fleet([service(8)], [offer(16)], utilisation=0.25).usd == pytest.approx(16 * HOURS / 4)


def test_owned_gpus_come_first_though_their_power_costs_more_than_a_rent():
    found = fleet([service(20)], [offer(0.1, gpus=1)], [{"gpu": "h100", "owned": 16}], electricity_usd_per_kwh=0.3)
    assert lines(found, "gpus") == [("owned", 2, 16), ("on_demand", 4, 4)]
    assert told.conclusion(found)[0].startswith("Use 16 × h100-sxm-80gb that you own, and rent up to 4 more GPUs")


def test_a_runs_days_allow_for_failures_at_its_size():
    small, large = (planned([RUN | {"gpus": n}]).picks["days"].item() * n / 80 for n in (16, 4096))
    assert 1 < small < 1.02 < 1.1 < large < 1.5


def test_a_new_gpu_with_no_power_can_be_bought():
    gpu = quote("Alpha", None, None, node_usd=100_000, node_kw=None)
    assert lines(fleet([service(8, gpu="Alpha")], catalog=[gpu])) == [("purchase", 1)]


def test_a_gpu_known_only_from_its_data_sheet_is_a_challenger_until_it_is_named():
    row = {"model": "llama-3.1-8b", "requests_per_s": 300}
    found = planned([row], vendors="intel, amd", terms="purchase")
    assert "spec" not in found.fleet_table()["evidence"]
    named = planned([row | {"gpu": "max-1550"}], terms="purchase")
    assert named.fleet_table()["evidence"].to_list() == ["spec"] and "data sheet" in told.conclusion(named.fleet)[0]


def test_a_part_past_its_end_of_sale_gets_a_warning():
    assert any("sale of h100" in text for text in planned([CHAT], offers=[offer(200_000, "purchase")]).cautions)


def test_the_winning_price_makes_the_two_ways_cost_the_same():
    """Renting is 4 × 26,280 = 105,120, and buying 120,000."""
    found = fleet([service(8)], [offer(4), offer(200_000, "purchase")])
    assert told.conclusion(found)[1] == "Buying would cost 14% more, and wins if server prices are 12% lower."


def test_a_sellers_winning_price_does_not_cut_power_and_hosting():
    def quotes(change):
        return [offer(4, provider="Cloud"), offer(200_000 * (1 + change), "purchase", provider="Shop")]

    def shop(found):
        return next(rival for rival in found.rivals if rival.kind == "bought")._replace(kind="provider", name="Shop")

    first = fleet([service(8)], quotes(0), hosting_usd_per_kw_month=100)
    change = winning_change(shop(first), first.ledger)
    below, above = (fleet([service(8)], quotes(change + x), hosting_usd_per_kw_month=100) for x in (-0.01, 0.01))
    assert (lines(below), lines(above)) == ([("purchase", 1)], [("on_demand", 1)])


@pytest.mark.parametrize(("quoted", "said"), [
    (offer(200_000, "purchase"), "The purchases cost $200,000 outright; the total deducts their book value."),
    (offer(10, "3y"), "Another $219,000 is owed after month 6."),  # 30 months of 730 hours
])  # fmt: skip
def test_the_conclusion_says_what_outlasts_the_horizon(quoted, said):
    assert told.conclusion(fleet([service(8)], [quoted], horizon_months=6))[1:] == [said]
    assert told.conclusion(fleet([service(8)], [quoted], life_years=3))[1:] == []


@pytest.mark.parametrize(("deadline_days", "warned"), [(3, True), (12, False)])
def test_a_deadline_that_needs_another_run_paused_is_warned_of(deadline_days, warned):
    """A run of a day can wait out one of ten only if it has eleven."""
    long = RUN | {"id": "long", "runs_per_month": 1, "deadline_days": 30}
    short = long | {"id": "short", "train_tokens": RUN["train_tokens"] / 10, "deadline_days": deadline_days}
    found = planned([long, short], offers=[offer(200_000, "purchase")], **PLAIN)
    assert lines(found.fleet) == [("purchase", 1)]
    assert [said.split(":")[0] for said in found.cautions if "paused" in said] == ["short"] * warned


def test_an_owned_line_shows_the_spares_of_its_fullest_month():
    rows = [service(4, id="a"), service(10, id="b", start_month=7)]
    found = planned(rows, [{"gpu": "h100", "owned": 16}], only_gpus="h100", **PLAIN | {"serving_spare_nodes": 1})
    assert lines(found.fleet, "gpus", "spare_gpus") == [("owned", 2, 14, 0)]
    assert "For 30 months there is no room for a spare node among your h100-sxm-80gb." in found.cautions


def test_owned_gpus_cost_less_if_the_load_falls():
    found = fleet([service(10)], catalog=[{"gpu": "h100", "owned": 16}], hosting_usd_per_kw_month=100, only_gpus="h100")
    shares = {trial.change: trial.usd / found.usd for trial in found.trials if trial.kind == "load"}
    assert shares == pytest.approx({-0.3: 0.7, 0.3: 1.3})


def test_a_budget_is_tested_at_the_rate_of_an_offered_commitment():
    """8 GPUs for 730 hours: $5,840 as committed, and $23,360 on demand."""
    quotes = [offer(32), offer(8, "3y")]
    assert lines(fleet([service(8)], quotes, budget_usd=6000, only_gpus="h100")) == [("3y", 1)]
    for settings in ({"budget_usd": 5800}, {"budget_usd": 6000, "terms": "on_demand"}):
        assert lines(fleet([service(8)], quotes, only_gpus="h100", **settings)) == []


@pytest.mark.parametrize(("budget_usd", "warned"), [(10_000, True), (50_000, False)])
def test_a_load_that_outgrows_the_budget_is_warned_of(budget_usd, warned):
    """It starts at $5,840 a month, and grows nearly eightfold."""
    found = planned([service(8, growth_per_year=1)], offers=[offer(1, gpus=1)], **PLAIN, budget_usd=budget_usd)
    assert any("once the load has grown" in said for said in found.cautions) == warned


@pytest.mark.parametrize(("runs", "warned"), [(1, False), (2, True)])
def test_turns_that_take_more_than_the_month_are_warned_of(runs, warned):
    rows = [RUN | {"id": name, "runs_per_month": runs, "time_share": "lab"} for name in "ab"]  # ten days each
    found = planned(rows, offers=[offer(200_000, "purchase")], **PLAIN)
    assert [said.split(":")[0] for said in found.cautions if "take turns" in said] == ["a, b"] * warned


def test_alternatives_for_different_months_are_warned_of():
    rows = [service(8, group="bot"), service(8, group="bot", start_month=13, end_month=24)]
    assert any("its demand differs" in said for said in planned(rows, offers=[offer(16)], **PLAIN).cautions)


def test_spares_are_counted_once_where_two_lines_could_hold_them():
    rows = [service(10), RUN | {"end_month": 1, "gpu": "a100"}]
    quotes = [offer(100_000, "purchase"), offer(1, "1y", gpus=None), offer(16, gpu="a100")]
    found = fleet(rows, quotes, serving_spare_nodes=1).table().filter(gpu="h100-sxm-80gb", start_month=1)
    assert found.height == 2 and (found["gpus"] - found["spare_gpus"]).sum() == 10


def test_a_price_that_an_offer_overrules_is_warned_of():
    def warnings(rent_usd):
        return planned([CHAT], [{"gpu": "h100", "usd_per_hour": rent_usd}], offers=[offer(24)]).source.warnings

    assert "gives way to your lowest offer, $3.00" in warnings(2)[0].message and warnings(3) == []


def test_a_commitment_is_regretted_if_the_load_falls():
    trials = {(x.kind, x.change): x for x in fleet([service(100)], [offer(2, gpus=1), offer(1, "3y", gpus=1)]).trials}
    assert trials["load", -0.3].regret == pytest.approx(100 / 70 - 1) and not trials["load", -0.3].holds
    assert trials["load", 0.3].usd == pytest.approx(130 * HOURS) and trials["load", 0.3].holds


def test_there_is_no_fleet_without_jobs():
    assert planned([SMALL]).fleet_table().is_empty()


@pytest.mark.parametrize("seed", range(8))
def test_the_solver_agrees_with_brute_force(seed):
    """Two services and a year: servers are bought at once or when the second ends, and the rest is rented."""
    draw = random.Random(seed)
    rows = [
        service(draw.randint(1, 30), id=name, start_month=start, end_month=end)
        for name, start, end in (("a", 1, 12), ("b", 1, draw.randint(2, 11)))
    ]
    hourly = {size: size * draw.uniform(0.6, 1.6) for size in (1, 8)}
    bought = {size: size * draw.uniform(20_000, 45_000) for size in (4, 8)}
    offers = [offer(price, gpus=n) for n, price in hourly.items()] + [
        offer(p, "purchase", n) for n, p in bought.items()
    ]

    def month_usd(gpus, fours, eights):
        short = gpus - 4 * fours - 8 * eights
        rent_usd = 730 * min(hourly[8] * n + hourly[1] * max(short - 8 * n, 0) for n in range(9))
        return rent_usd + (fours * bought[4] + eights * bought[8]) / 60

    (a, b), months = (row["requests_per_s"] // 10 for row in rows), rows[1]["end_month"]
    held = list(itertools.product(range(16), range(9)))
    later_usd = {each: month_usd(a, *each) for each in held}
    best = min(
        months * month_usd(a + b, *first)
        + (12 - months) * min(usd for later, usd in later_usd.items() if later[0] >= first[0] and later[1] >= first[1])
        for first in held
    )
    assert fleet(rows, offers, horizon_months=12).usd == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_what_holds_of_every_fleet(seed):
    draw = random.Random(seed)
    rows = [
        service(
            gpus := draw.randint(1, 40), id=f"s{n}", average_requests_per_s=gpus * draw.choice([3, 6, 10]),
            start_month=draw.randint(1, 4), growth_per_year=draw.choice([0, 0.5]),
        )
        for n in range(2)
    ]  # fmt: skip
    offers = [offer(draw.uniform(16, 30)), offer(draw.uniform(8, 20), "1y"), offer(draw.uniform(2e5, 4e5), "purchase")]
    settings = {"horizon_months": 12, "discount_rate": 0.1, "serving_spare_nodes": 1}
    found = fleet(rows, offers, **settings)
    for month in found.ledger.months.to_dicts():
        needed = sum(
            math.ceil(row["requests_per_s"] / 10 * (1 + row["growth_per_year"]) ** (since / 12) - 1e-9)
            for row in rows
            if (since := month["month"] - row["start_month"]) >= 0
        )
        assert month["needed"] == needed and month["held"] + month["rented"] >= needed + 8 * bool(needed)
    assert found.table()["usd"].sum() == pytest.approx(found.usd) == found.ledger.months["spent_usd"][-1]
    assert fleet(rows, [*offers, offer(draw.uniform(2, 4), gpus=1)], **settings).usd <= found.usd * (1 + 1e-4)
    limited = [offers[0], offers[1] | {"available": 1}, offers[2] | {"available": 1}]
    assert fleet(rows, limited, **settings).usd >= found.usd * (1 - 1e-4)


def test_many_jobs_are_all_placed_and_the_same_each_time():
    rows = [service(n % 7 + 1, id=f"s{n}", start_month=n % 5 + 1, growth_per_year=0.2) for n in range(70)]
    offers = [offer(20), offer(12, "1y")]
    first, second = (fleet(rows, offers, horizon_months=12) for _ in range(2))
    assert first.table().equals(second.table()) and first.solution.jobs == 70
    assert first.ledger.months.select((pl.col("held") + pl.col("rented") >= pl.col("needed")).all()).item()


def test_rounding_a_large_fleet_stays_within_its_stated_gap_of_a_full_search(monkeypatch):
    rows = [service(9 * n % 40 + 1, id=f"s{n}", start_month=n % 3 + 1) for n in range(10)]
    rows += [RUN | {"id": f"r{n}", "runs_per_month": n, "deadline_days": 20} for n in (1, 2, 5)]
    offers = [offer(20), offer(12, "1y")]
    with monkeypatch.context() as patch:
        patch.setattr("gauge_batch.planner.fleet.problem.FEW_JOBS", 99)
        exact = fleet(rows, offers, horizon_months=12)
    monkeypatch.setattr("gauge_batch.planner.fleet.solver.MANY_WHOLE", 0)
    rounded = fleet(rows, offers, horizon_months=12)
    assert rounded.usd * (1 - rounded.gap) <= exact.usd * 1.0001 <= rounded.usd * 1.0002 and rounded.gap < 0.02
    assert (rounded.table()["instances"] > 0).all() and (rounded.solution.holds["value"] % 1 == 0).all()


def test_max_gpu_types_trades_cost_for_one_type():
    rows = [
        {"id": model, "model": model, "gpus": 1, "batch_size": 8, "requests_per_s": 0.01}
        for model in ("llama-3.2-1b", "llama-3.1-8b")
    ]
    gpus = [quote("Alpha", 1, None, memory_gib=12), quote("Bravo", 3, None)]
    two, one = (fleet(rows, catalog=gpus, only_gpus="Alpha, Bravo", max_gpu_types=n) for n in (2, 1))
    assert (two.usd, one.usd) == pytest.approx((4 * HOURS, 6 * HOURS))
    assert [(x.kind, x.ledger.usd) for x in two.rivals] == [("one_type", pytest.approx(one.usd))]


def test_a_poor_rounding_of_growing_demand_is_searched_further(monkeypatch):
    """In fractions the cheap instance of 64 wins, and rounded up it is far too large."""
    rows = [service(3, growth_per_year=0.5)]
    offers = [offer(64, "1y", gpus=64), offer(2, "1y", gpus=1)]
    found = fleet(rows, offers, horizon_months=12)
    assert set(found.table()["gpus"] / found.table()["instances"]) == {1} and found.gap < 1e-4
    monkeypatch.setattr("gauge_batch.planner.fleet.solver.MANY_VARIABLES", 0)
    monkeypatch.setattr("gauge_batch.planner.fleet.solver.FAIR_GAP", 1.0)
    rounded = fleet(rows, offers, horizon_months=12)
    assert rounded.usd * (1 - rounded.gap) <= found.usd * 1.0001 and rounded.usd > 2 * found.usd


def test_naming_a_few_types_finds_no_cheaper_fleet_than_the_whole_market():
    serves = {"sequence_length": 4200, "output_length": 200, "requests_per_s": 15, "max_tpot_ms": 60}
    chat = {"sequence_length": 1250, "output_length": 250, "requests_per_s": 10, "max_tpot_ms": 80}
    tune = {"sequence_length": 4096, "train_tokens": 2e9, "deadline_days": 5, "runs_per_month": 2}
    rows = [{"model": "llama-3.1-70b"} | chat, {"model": "llama-3.1-8b"} | serves, {"model": "llama-3.1-8b"} | tune]
    owned = [{"gpu": "a100-sxm-80gb", "owned": 16}, {"gpu": "l40s", "owned": 8}]
    whole, few = (planned(rows, owned, only_gpus=x).fleet for x in ("", "a100-sxm-80gb, l40s, mi300x, rtx-a5000"))
    assert whole.solution.usd <= few.solution.usd * (1 + 1e-6)


def test_a_commitment_that_outlasts_every_job_counts_in_full():
    offers = [offer(32), offer(20, "3y")]
    ends, goes_on = (fleet([service(8, end_month=month)], offers, horizon_months=12) for month in (12, None))
    assert lines(ends) == [("on_demand", 1)] and lines(goes_on) == [("3y", 1)]
    bought = fleet([service(8, end_month=12)], [offer(1, "3y"), offer(1e5, "purchase")], horizon_months=12)
    assert told.conclusion(bought)[1].startswith("Renting would cost 31% more")  # 26,280 against a fifth of the price


def test_a_rack_that_the_site_cannot_power_gets_a_warning():
    rows, offers = [service(8, gpu="gb200")], [offer(3_000_000, "purchase", 72, gpu="gb200")]
    weak, strong = (planned(rows, offers=offers, rack_kw=kw) for kw in (40, 140))
    assert any("(120 kW) needs more than a rack's 40 kW" in text for text in weak.cautions)
    assert "in 1 rack of 140 kW" in told.power(strong.fleet)


def test_a_budget_takes_a_quote_to_buy_at_what_it_costs_to_own():
    """$100,000 over five years is $1,667 a month, and the market's rent is over ten times that."""
    assert lines(fleet([service(8)], [offer(100_000, "purchase")], budget_usd=3000, life_years=5)) == [("purchase", 1)]


def test_rent_that_passes_the_budgets_gets_a_warning():
    """One GPU is $1,460 a month, and its instance eight times that."""
    over, within = (planned([service(1)], offers=[offer(16)], **PLAIN, budget_usd=usd) for usd in (5840, 12_000))
    assert any("100% over its jobs' budgets" in text for text in over.cautions)
    assert not any("budgets" in text for text in within.cautions)


def test_a_wider_run_is_kept_where_its_spare_node_weighs_less():
    row = {"model": "qwen2.5-32b", "global_batch_size": 1024, "sequence_length": 4096, "train_tokens": "100B"}
    sooner, later = (planned([row | {"deadline_days": days}], offers=[offer(22)]).fleet.usd for days in (10, 14))
    assert later <= sooner * 1.001


@pytest.mark.parametrize("row", [
    {"requests_per_s": 200, "max_tpot_ms": 12, "max_ttft_ms": 1000, "latency_percentile": 95, "prefill_gpus": 0},
    {"train_tokens": "20B", "deadline_days": 10, "runs_per_month": 1, "global_batch_size": 512},
])  # fmt: skip
def test_the_trial_of_slower_gpus_costs_what_planning_for_them_does(row):
    """By the hour nothing is signed, and f times the work within 1/f of the limits is what such GPUs would face."""
    row, offers = {"model": "llama-3.1-8b"} | row, [offer(2, gpus=None)]
    (trial,) = (x for x in fleet([row], offers).trials if x.kind == "speed")
    slowness = 1 / (1 + trial.change)
    harder = {name: row[name] / slowness for name in ("max_tpot_ms", "max_ttft_ms", "deadline_days") if name in row}
    harder |= {"requests_per_s": 200 * slowness} if "requests_per_s" in row else {}
    work = slowness if "train_tokens" in row else 1
    assert trial.usd == pytest.approx(fleet([row | harder], offers).usd * work, rel=0.02)
    assert not trial.late_jobs and not trial.slow_jobs


def test_the_best_fleet_without_the_main_provider_is_shown_and_may_be_the_case_for_buying():
    """Only one server is for sale, so Bravo's hours make up the rest: 110,000 + 5 × 26,280 against 8 × 26,280."""
    offers = [offer(4, provider="Alpha"), offer(5, provider="Bravo")]
    offers.append(offer(110_000 / 0.6, "purchase", provider="Seller", available=1))
    found = fleet([service(16)], offers)
    (without,) = (row for row in told.rival_rows(found) if row[0] == "Without Alpha")
    assert without[1:3] == ("$241,400", "+15%")
    assert told.conclusion(found)[1].startswith("Buying some, and renting the rest, would cost 15% more")


def test_offload_is_not_placed_on_an_instance_whose_host_is_too_small():
    """8 billion parameters take 180 GiB. Of AWS's RTX PRO 6000s, those sold singly come with 64 or 128."""
    run = {"model": "llama-3.1-8b", "framework": "deepspeed", "train_tokens": 1e8, "gpus": 1, "gpu": "rtx-pro-6000"}
    found = [fleet([run | x], providers="aws") for x in ({"method": "lora"}, {"offload": "optimizer"})]
    assert [each.table()["instance"].item() for each in found] == ["g7e.2xlarge", "g7e.12xlarge"]
    # One L40S of four has the whole 384 GiB to itself, and none has the 1,775 of a 70B model.
    run |= {"gpu": "l40s", "offload": "all"}
    assert fleet([run], providers="aws").table()["instance"].item() == "g6e.12xlarge"
    (reason,) = planned([run | {"model": "llama-3.1-70b"}], providers="aws").left_out["reason"]
    assert "GiB of host memory" in reason


def test_a_rival_costs_what_planning_under_its_restriction_does():
    runs = [("llama-3.1-70b", 1e8, 30, 2), ("llama-3.1-8b", 1e8, 30, 2), ("llama-3.1-8b", 1e9, 7, 1)]
    runs.append(("qwen2.5-32b", 1e10, 30, None))
    names = ("model", "train_tokens", "deadline_days", "runs_per_month")
    rows = [dict(zip(names, run, strict=True), sequence_length=4096) for run in runs]
    rows.append({"model": "llama-3.1-70b", "sequence_length": 2048, "requests_per_s": 1})
    rows.append({"model": "mixtral-8x7b", "sequence_length": 2048, "requests_per_s": 1, "max_tpot_ms": 50})
    (bought,) = (x.ledger for x in planned(rows).fleet.rivals if x.kind == "bought")
    assert bought.usd == pytest.approx(planned(rows, terms="purchase").fleet.usd, rel=0.01)
