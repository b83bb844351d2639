"""Rent, purchase and ownership, worked by hand."""

import datetime

import pytest
from conftest import CHAT, RUN, SMALL, TIGHT_GIB, planned, quote, run

from gauge_batch.planner.cautions import cautions


def test_the_cost_of_owning_in_nvidias_course():
    """320,000 over 4 years, 3,000 of hosting and 4,500 a GPU: 119,000 a year, or 57% of a rent of 3.00."""
    quote = [{"gpu": "H100", "node_usd": 320_000, "node_kw": 10, "usd_per_hour": 3}]
    settings = {
        "life_years": 4,
        "hosting_usd_per_kw_month": 25,
        "licence_usd_per_gpu_year": 4500,
        "support_share": 0,
        "electricity_usd_per_kwh": 0,
    }
    line = planned([RUN], quote, **settings).order.lines.row(0, named=True)
    assert line["owned_usd_per_year"] == pytest.approx(119_000)
    assert line["break_even_utilisation"] == pytest.approx(0.566, abs=0.001)
    assert line["payback_months"] == pytest.approx(320_000 / ((24 * 8760 - 39_000) / 12))
    assert planned([RUN], quote, **settings, utilisation="50%").order.lines["payback_months"][0] is None


def test_power_racks_network_and_training_spares():
    found = planned([RUN | {"gpus": 80}], rack_kw=25)
    assert found.order.by_gpu.select("order_nodes", "nodes_per_rack", "racks").row(0) == (11, 2, 6)
    line = found.order.lines.row(0, named=True)
    assert line["order_kw"] == pytest.approx(11 * 8 * 0.7 * 1.8)
    assert line["network_usd"] / line["order_usd"] == pytest.approx(0.19)
    assert line["electricity_usd"] == pytest.approx(line["order_kw"] * 0.75 * 1.54 * 8760 * 0.12)


def test_a_missing_price_never_becomes_zero():
    total = planned([RUN, RUN | {"gpu": "Alpha"}], [quote("Alpha", 3, None)]).order.total
    assert total["order_usd"] is None and total["usd_per_hour"] == pytest.approx(8 * (4.41 + 3))


ROUND = {
    "life_years": 4, "support_share": 0.1, "electricity_usd_per_kwh": 0.1, "pue": 1.5, "power_draw_share": 0.5,
    "hosting_usd_per_kw_month": 100, "licence_usd_per_gpu_year": 1000, "network_share": 0.2,
}  # fmt: skip
NODE = [{"gpu": "h100", "node_usd": 200_000, "node_kw": 10, "usd_per_hour": 2}]


def test_every_part_of_a_years_cost():
    """Two nodes of 200,000, and a network that is a fifth of the whole."""
    found = planned([RUN | {"gpus": 16}], NODE, **ROUND, utilisation=0.9)
    expected = {
        "servers_usd": 400_000, "network_usd": 100_000, "order_usd": 500_000, "order_kw": 20,
        "electricity_usd": 13_140, "hosting_usd": 24_000, "support_usd": 50_000, "licences_usd": 16_000,
        "running_usd_per_year": 103_140, "owned_usd_per_year": 228_140, "rent_usd_per_year": 252_288,
        "break_even_utilisation": 228_140 / (32 * 8760), "payback_months": 12 * 500_000 / (252_288 - 103_140),
    }  # fmt: skip
    assert found.order.lines.select(list(expected)).row(0, named=True) == pytest.approx(expected)
    assert found.order.total["payback_months"] == pytest.approx(expected["payback_months"])
    assert found.options["purchase_usd"][0] == 400_000


def test_ownership_ranks_a_run_by_its_hours_at_the_cost_of_owning():
    """A GPU: 25,000 × (1/4 + 0.1) + 1.25 kW × (657 + 1,200) + 1,000 a year; 31,250 with its share of a network."""
    alone, networked = planned(
        [RUN | {"gpus": "8, 16"}], NODE, **ROUND, rank_by="ownership", failures_per_1000_node_days=0
    ).picks["cost"]
    assert alone == pytest.approx(1920 * 12_071.25 / 8760)
    assert networked == pytest.approx(1920 * (31_250 * 0.35 + 3_321.25) / 8760)


@pytest.mark.parametrize(("gpus", "spares"), [(32, 0), (40, 1), (112, 1), (120, 2)])
def test_training_spares_are_a_tenth_to_the_nearest_node(gpus, spares):
    assert planned([RUN | {"gpus": gpus}]).order.table()["spare_nodes"].item() == spares


def test_a_row_of_the_grid_has_no_spares():
    assert planned([SMALL]).order.table().select("spare_nodes", "order_nodes", "order_gpus").row(0) == (0, 1, 8)


@pytest.mark.parametrize(("row", "rank_by", "usd"), [
    (CHAT, "rent", 26 * 2 * 730),  # a month
    (RUN, "rent", 3840),  # the run
    (CHAT, "purchase", 5 * 200_000),  # the order, with its spare
    (CHAT, "ownership", 5 * 200_000),
])  # fmt: skip
def test_what_a_budget_limits(row, rank_by, usd):
    within, over = (planned([row], NODE, headroom=0, rank_by=rank_by, budget_usd=usd - less).picks for less in (0, 10))
    assert (within["rank"][0], over["rank"][0]) == (1, None)
    assert "USD, 10 over the limit of" in over["reason"][0]


def test_a_budget_buys_whole_runs():
    assert planned([RUN], NODE, budget_usd=11_000).picks["runs_in_budget"][0] == 2


def test_a_node_too_large_for_a_rack_has_no_count_of_racks():
    assert planned([RUN], NODE, rack_kw=9).order.total["racks"] is None
    assert planned([RUN], NODE, rack_kw=10).order.total["racks"] == 1


def test_the_users_quotes_and_gpus_win_and_are_marked(plan, sheet):
    catalog = sheet(
        "gpu,usd_per_hour,purchase_usd,memory_gib,bandwidth_gbs,bf16_tflops",
        "H100,$0.05,1000,,,",
        "Acme X1,0.01,,100,3000,500",
    )
    best = plan("--catalog", catalog, model="llama-3.1-8b")
    assert (best[0]["gpu"], best[0]["capacity_bytes"]) == ("Acme X1", 100 * 2**30)
    quoted = next(row for row in best if row["gpu"] == "h100-sxm-80gb")
    assert (quoted["usd_per_hour"], quoted["purchase_usd"], quoted["user_facts"]) == (
        0.05,
        1000,
        "usd_per_hour, purchase_usd",
    )


def test_a_misspelt_gpu_in_a_catalogue_is_not_taken_for_a_new_one(sheet):
    result = run("plan", sheet(SMALL), "--catalog", sheet("gpu,usd_per_hour", "h100-sxm-8gb,2"))
    assert result.exit_code == 2 and "A2" in result.stderr and "h100-sxm-80gb" in result.stderr


def test_a_budget_rules_out_with_its_shortfall(plan):
    rows = plan("--budget", "$5", model="llama-3.1-8b", train_tokens="2B")
    assert all(row["rank"] is None for row in rows)
    assert any(
        "over the limit of 5" in row["reason"]
        for row in plan("--budget", 5, "--top", 0, **SMALL | {"gpus": 8}, train_tokens="2B")
    )


def test_old_prices_and_geforce_cards_get_a_warning():
    plan = planned([SMALL, SMALL | {"gpu": "4090"}])
    fresh, later = (" ".join(cautions(plan.ranking, plan.gpus, datetime.date(year, 12, 1))) for year in (2026, 2027))
    assert "licence" in fresh and "h100" not in fresh
    assert "90 days old for h100-sxm-80gb (2026-11-28)" in later


@pytest.mark.parametrize(("today", "warned"), [("2027-02-26", False), ("2027-02-27", True)])
def test_a_rent_is_old_after_ninety_days(today, warned):
    plan = planned([SMALL])  # its rent is of 2026-11-28
    assert (
        any("rents" in text for text in cautions(plan.ranking, plan.gpus, datetime.date.fromisoformat(today))) == warned
    )


def test_a_quote_is_never_old_and_racks_and_tight_picks_are_flagged():
    quoted = planned([SMALL], NODE)
    assert cautions(quoted.ranking, quoted.gpus, datetime.date(2040, 1, 1)) == []
    plan = planned([SMALL | {"gpu": "gb200"}, SMALL | {"gpu": "Alpha"}], [quote("Alpha", 1, memory_gib=TIGHT_GIB)])
    found = " ".join(plan.cautions)
    assert "gb200: sold by the rack" in found and "may not fit, for 1 scenario;" in found
