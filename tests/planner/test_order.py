"""From demand to a purchase order, against cases worked by hand."""

import datetime
import random

import polars as pl
import pytest
from conftest import EXAMPLES, planned, run

import gauge_batch
from gauge_batch.planner.cautions import cautions

# 3.1 requests/s for a replica of two GPUs: 3.1 × 300 tokens ÷ 2.
CHAT = {
    "id": "chat",
    "model": "llama-3.1-70b",
    "precision": "fp8",
    "gpu": "h100",
    "gpus": 2,
    "batch_size": 32,
    "sequence_length": 2300,
    "output_length": 300,
    "requests_per_s": 40,
    "measured_tokens_per_s_per_gpu": 465,
}
SMALL = {"model": "llama-3.1-8b", "gpu": "h100", "gpus": 1}


def test_forty_requests_a_second_take_five_nodes():
    plan = gauge_batch.plan(pl.DataFrame([CHAT]), headroom=0)
    assert plan.options.select("replicas", "total_gpus", "nodes").row(0) == (13, 26, 4)
    assert plan.order.select("job", "spare_nodes", "order_nodes", "order_gpus").row(0) == ("chat", 1, 5, 40)


def test_the_peak_sizes_and_the_average_costs():
    row = gauge_batch.plan(pl.DataFrame([CHAT | {"average_requests_per_s": 10}])).options.row(0, named=True)
    assert row["replicas"] == 15  # 44 ÷ 3.1
    assert row["usd_per_mtok"] == pytest.approx(30 * 4.41 / (10 * 300 * 3600) * 1e6)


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
    line = planned([SMALL | {"gpus": 8}], quote, **settings).order.lines.row(0, named=True)
    assert line["owned_usd_per_year"] == pytest.approx(119_000)
    assert line["break_even_utilisation"] == pytest.approx(0.566, abs=0.001)
    assert line["payback_months"] == pytest.approx(320_000 / ((24 * 8760 - 39_000) / 12))
    assert planned([SMALL | {"gpus": 8}], quote, **settings, utilisation="50%").order.lines["payback_months"][0] is None


def test_power_racks_network_and_training_spares():
    found = planned([SMALL | {"mode": "training", "gpus": 80}], rack_kw=25)
    assert found.order.by_gpu.select("order_nodes", "nodes_per_rack", "racks").row(0) == (11, 2, 6)
    line = found.order.lines.row(0, named=True)
    assert line["order_kw"] == pytest.approx(11 * 8 * 0.7 * 1.8)
    assert line["network_usd"] / line["order_usd"] == pytest.approx(0.19)
    assert line["electricity_usd"] == pytest.approx(line["order_kw"] * 0.75 * 1.54 * 8760 * 0.12)


def test_alternatives_are_not_added_up():
    rows = [
        SMALL | {"id": "swept", "batch_size": "1, 16"},
        SMALL | {"id": "slow", "group": "either", "batch_size": "2"},
        SMALL | {"id": "fast", "group": "either", "batch_size": "8"},
    ]
    found = planned(rows)
    assert found.order.lines.select("job_name", "id", "variant").rows() == [
        ("swept", "swept", "batch_size=16"),
        ("either", "fast", None),
    ]
    assert found.order.total["order_nodes"] == 2


def test_jobs_that_take_turns_need_only_the_larger_ones_nodes():
    rows = [
        SMALL | {"id": name, "mode": "training", "gpus": gpus, "time_share": "night"}
        for name, gpus in (("a", 8), ("b", 16))
    ]
    assert planned(rows).order.lines.select("job_name", "order_nodes", "shared_with").rows() == [("b", 2, "a")]


def test_a_missing_price_never_becomes_zero():
    found = planned([SMALL, SMALL | {"gpu": "h200-nvl-141gb"}])
    assert found.order.total["order_usd"] is None and found.order.total["usd_per_hour"] == pytest.approx(4.41 + 3.705)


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


def test_a_budget_rules_out_with_its_shortfall(plan):
    rows = plan("--budget", "$5", model="llama-3.1-8b", train_tokens="2B")
    assert all(row["rank"] is None for row in rows)
    assert any(
        "over the limit of 5" in row["reason"]
        for row in plan("--budget", 5, "--top", 0, **SMALL | {"gpus": 8}, train_tokens="2B")
    )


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
    served = pl.col("tokens_per_s_per_gpu") * pl.col("total_gpus") / pl.col("output_length")
    misses = (served < 1.0999 * pl.col("requests_per_s")) | (pl.col("tpot_ms") > pl.col("max_tpot_ms"))
    misses |= (pl.col("ttft_ms") > pl.col("max_ttft_ms")) | (pl.col("days") > pl.col("deadline_days"))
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


def test_the_runner_up_wins_just_below_its_stated_price():
    rows = [{"model": "llama-3.1-8b", "batch_size": 32}]
    pick = planned(rows).picks.row(0, named=True)
    for factor, winner in ((0.99, pick["runner_up_gpu"]), (1.01, pick["gpu"])):
        quote = [{"gpu": pick["runner_up_gpu"], "usd_per_hour": factor * pick["runner_up_price_to_win"]}]
        close = planned(rows, quote).picks.row(0, named=True)
        assert close["gpu"] == winner and close["too_close"] and "32 requests in flight" in close["benchmark"]
    assert not planned(rows, [{"gpu": "h100", "usd_per_hour": 0.1}]).picks["too_close"][0]


def test_standardising_names_its_premium_and_what_it_strands():
    rows = [{"id": "small", "model": "llama-3.2-1b", "gpus": 1}, {"id": "large", "model": "llama-3.1-70b", "gpus": 1}]
    found = planned(rows, only_gpus="l4, b200")
    table = {row["gpu"]: row for row in found.standardised.to_dicts()}
    assert table["l4"]["stranded"] == "large"
    assert table["b200"]["stranded_jobs"] == 0 and table["b200"]["premium"] > 0


def test_an_owned_cluster_runs_what_it_can_and_buys_the_rest():
    rows = [SMALL | {"id": name, "mode": "training", "gpus": gpus} for name, gpus in (("a", 16), ("b", 8), ("c", 16))]
    found = planned(rows, [{"gpu": "h100", "owned": 24}, {"gpu": "v100", "owned": 8}])
    assert found.owned.jobs["on_owned"].to_list() == [True, True, False]
    nodes = {
        gpu: counts for gpu, *counts in found.owned.gpus.select("gpu", "used_nodes", "free_nodes", "buy_nodes").rows()
    }
    assert nodes == {"h100-sxm-80gb": [3, 0, 2], "v100-sxm-16gb": [0, 1, 0]}


def test_the_owned_cluster_examples_known_answers():
    found = planned(EXAMPLES / "owned-cluster.xlsx")
    picks = {row["id"]: row for row in found.picks.to_dicts()}
    assert picks["long-context"]["verdict"] == "no" and "holds 3 of 8" in picks["long-context"]["reason"]
    assert picks["old-nodes"]["verdict"] == "unsupported"
    fixes = {(row["id"], row["change"]): row["effect"] for row in found.advice.fixes.to_dicts()}
    assert fixes["old-nodes", "precision float16"] == "may alter quality"
    assert fixes["long-context", "batch_size 3"] == "alters the job"


def test_a_fix_passes_when_the_user_applies_it_and_has_nothing_to_spare(plan):
    row = {
        "model": "llama-3.1-8b",
        "method": "lora",
        "gpu": "rtx-4090",
        "gpus": 1,
        "sequence_length": 8192,
        "checkpointing": "none",
    }
    fix = planned([row]).advice.fixes.row(0, named=True)
    cells = dict(change.split() for change in fix["change"].split(" + "))
    assert fix["effect"] == "" and len(cells) > 1
    assert plan(**row | cells)[0]["verdict"] == "fits"
    for left_out in cells:
        assert plan(**row | {name: value for name, value in cells.items() if name != left_out})[0]["verdict"] != "fits"


def test_what_ifs_answer_the_meetings_questions():
    found = planned(
        [CHAT | {"max_tpot_ms": 50}, {"id": "run", "model": "llama-3.1-8b", "gpu": "h100", "train_tokens": 2e9}],
        headroom=0,
    )
    asked = {row["change"]: row for row in found.advice.what_ifs.to_dicts()}
    assert asked["twice the load"]["replicas"] == 26 and "looser limits: max_tpot_ms 80" in asked
    assert asked["finish in half the time"]["days"] <= found.picks["days"][1] / 2


def test_old_prices_and_geforce_cards_get_a_warning():
    plan = planned([SMALL, SMALL | {"gpu": "4090"}])
    fresh, later = (" ".join(cautions(plan.ranking, plan.gpus, datetime.date(year, 12, 1))) for year in (2026, 2027))
    assert "licence" in fresh and "h100" not in fresh
    assert "90 days old for h100-sxm-80gb (2026-11-28)" in later
