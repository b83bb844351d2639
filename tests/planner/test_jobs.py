"""Cases, alternatives and what the jobs add up to, worked by hand."""

import pytest
from conftest import CHAT, RUN, SMALL, market, planned, quote


def counted(*rows, **settings):
    return planned(list(rows), headroom=0, **settings).order.table().select("job", "id", "variant", "total_gpus").rows()


def test_a_job_is_sized_for_its_most_demanding_case():
    assert counted(CHAT | {"requests_per_s": "30, 120, 60"}) == [("chat", "chat", "requests_per_s=120", 78)]
    assert counted(RUN | {"train_tokens": "2B, 5B, 1B"})[0][2] == "train_tokens=5000000000"


def test_each_case_takes_its_best_alternative():
    """Twice the throughput halves the GPUs: 60 requests a second take 10 replicas of 6.2."""
    row = CHAT | {"requests_per_s": "30, 60", "measured_tokens_per_s_per_gpu": "465, 930"}
    ((*_, variant, gpus),) = counted(row)
    assert gpus == 20 and "requests_per_s=60" in variant and "=930" in variant
    assert planned([row]).job_picks.select("cases", "alternatives").row(0) == (2, 2)


@pytest.mark.parametrize(("cell", "hardest"), [
    ({"model": "llama-3.2-1b, llama-3.1-8b"}, "Llama-3.1-8B"), ({"sequence_length": "8192, 1024"}, "=8192"),
    ({"output_length": "50, 500"}, "=500"), ({"max_tpot_ms": "12, 100"}, "=12"),
])  # fmt: skip
def test_models_lengths_and_limits_are_cases(cell, hardest):
    assert counted({"model": "llama-3.1-8b", "gpu": "h100", "requests_per_s": 100} | cell)[0][2].endswith(hardest)


def test_the_case_that_needs_more_hardware_decides_though_its_run_is_cheaper():
    """The expert model has three times the parameters, and computes with a third as many."""
    found = planned([{"model": "qwen3-235b-a22b, llama-3.1-70b", "train_tokens": "1B", "gpu": "mi300x"}])
    assert found.picks["run_usd"].arg_max() == 1 and found.job_picks["scenario"].item() == 0


def test_an_order_that_misses_another_case_says_so():
    """Long outputs take many of the cheaper GPU, which is too slow for the first token of a long prompt."""
    gpus = [quote("Alpha", 1, memory_gib=12, bandwidth_gbs=8000), quote("Bravo", 100, bandwidth_gbs=20_000)]
    row = {"id": "job", "model": "llama-3.2-1b, llama-3.1-8b", "gpus": 1, "batch_size": 1, "requests_per_s": 0.01}
    assert market([row], gpus).cautions == []
    limited = row | {"model": "llama-3.2-1b", "sequence_length": 4096, "output_length": "2, 4000", "max_ttft_ms": 200}
    unlike = [quote("Alpha", 1, bf16_tflops=20, bandwidth_gbs=100), quote("Bravo", 1.5, bandwidth_gbs=100)]
    found = market([limited | {"requests_per_s": 0.1}], unlike)
    assert found.job_picks["gpu"].item() == "Alpha" and found.cautions[0].startswith(
        "job: the GPUs for the most demanding"
    )


def test_a_group_with_unlike_demands_gets_a_warning():
    rows = [CHAT | {"id": name, "group": "chat", "requests_per_s": load} for name, load in (("a", 10), ("b", 100))]
    assert [text[:30] for text in planned(rows).cautions if "group" in text] == ["chat: the rows of a group are "]
    assert not [text for text in planned([rows[0], rows[0] | {"id": "c"}]).cautions if "group" in text]


def test_cases_of_one_cost_give_way_to_the_larger():
    assert counted(CHAT | {"requests_per_s": "1, 3, 2"}) == [("chat", "chat", "requests_per_s=3", 2)]


def test_a_case_without_an_answer_leaves_the_job_without_one():
    found = planned([RUN | {"deadline_days": "20, 5"}, CHAT])
    assert found.job_picks.select("variant", "answered").rows() == [("deadline_days=5", False), (None, True)]
    assert found.order.table()["job"].to_list() == ["chat"]


def test_an_alternative_that_fails_does_no_harm():
    assert counted(CHAT | {"precision": "float32, fp8"}) == [("chat", "chat", "precision=fp8", 26)]


def test_the_rows_of_a_group_are_alternatives_each_at_its_hardest():
    slow = CHAT | {"id": "slow", "group": "either", "requests_per_s": "3, 40"}
    fast = slow | {"id": "fast", "requests_per_s": "40", "measured_tokens_per_s_per_gpu": 930}
    assert counted(slow, fast) == [("either", "fast", None, 14)]


def test_the_grid_keeps_its_lines_and_enters_no_total():
    found = planned([SMALL | {"id": "swept", "batch_size": "1, 16"}, CHAT], headroom=0)
    assert found.order.table().select("job", "variant").rows() == [("swept", "batch_size=16"), ("chat", None)]
    assert (found.order.total["total_gpus"], found.order.total["order_nodes"]) == (26, 5)
    assert found.grid.members.to_list() == [0, 1] and found.job_picks["id"].to_list() == ["chat"]


def test_jobs_on_one_type_could_share_nodes():
    found = planned([CHAT, CHAT | {"id": "other"}, RUN | {"gpu": "b200"}], headroom=0).order
    assert found.by_gpu.select("jobs", "nodes", "order_nodes", "pooled_nodes").rows() == [(2, 8, 10, 7), (1, 1, 1, 1)]
    assert found.summed_from(0)["order_usd"].sum() == pytest.approx(found.total["order_usd"])


def test_jobs_that_take_turns_need_only_the_larger_ones_nodes():
    rows = [RUN | {"id": name, "gpus": gpus, "time_share": "night"} for name, gpus in (("a", 8), ("b", 16))]
    assert planned(rows).order.lines.select("job_name", "order_nodes", "shared_with").rows() == [("b", 2, "a")]


def test_an_owned_cluster_runs_what_it_can_and_buys_the_rest():
    rows = [RUN | {"id": name, "gpus": gpus} for name, gpus in (("a", 16), ("b", 8), ("c", 16))]
    found = planned(rows, [{"gpu": "h100", "owned": 24}, {"gpu": "v100", "owned": 8}])
    assert found.owned.jobs["on_owned"].to_list() == [True, True, False]
    nodes = {
        gpu: counts for gpu, *counts in found.owned.gpus.select("gpu", "used_nodes", "free_nodes", "buy_nodes").rows()
    }
    assert nodes == {"h100-sxm-80gb": [3, 0, 2], "v100-sxm-16gb": [0, 1, 0]}


def test_owned_gpus_and_what_closes_the_gap():
    """Of 20 owned, 16 carry one run; the other 4 count towards the 16 of the second, which leaves 12 to buy."""
    rows = [
        RUN | {"id": name, "gpus": gpus, "deadline_days": days}
        for name, gpus, days in (("a", 16, 9), ("b", 16, 9), ("c", 8, 1))
    ]
    found = planned(rows, [{"gpu": "h100", "owned": 20, "node_usd": 200_000}]).owned
    assert found.jobs["status"].to_list() == [
        "runs on what is owned",
        "would run alone, but not beside the others",
        "does not run as stated",
    ]
    assert found.total == {"buy_nodes": 2, "buy_usd": 400_000, "jobs_on_owned": 1}
    assert found.gpus.select("owned_nodes", "used_nodes", "free_nodes").row(0) == (3, 2, 1)


def test_owned_gpus_go_first_to_jobs_with_no_other_choice_then_to_the_dearest_to_buy_for():
    gpus = [
        quote("Alpha", 1, 30_000, owned=1),
        quote("Bravo", 1, 10_000, owned=1, memory_gib=12),
        quote("Charlie", 1, 2000, memory_gib=12),
    ]
    small, large = (
        {"id": model, "model": model, "gpus": 1, "batch_size": 1, "requests_per_s": 0.01}
        for model in ("llama-3.2-1b", "llama-3.1-8b")
    )
    assert market([small, large], gpus).owned.jobs.select("gpu", "on_owned").rows() == [
        ("Bravo", True),
        ("Alpha", True),
    ]
    assert market([small, large], gpus[::2]).owned.jobs.select("gpu", "on_owned").rows() == [
        ("Charlie", False),
        ("Alpha", True),
    ]


def test_jobs_that_take_turns_hold_owned_gpus_once():
    rows = [RUN | {"id": name, "gpus": gpus, "time_share": "night"} for name, gpus in (("a", 8), ("b", 16))]
    found = planned(rows, [{"gpu": "h100", "owned": 16}]).owned
    assert found.total == {"buy_nodes": 0, "buy_usd": 0, "jobs_on_owned": 2} and found.gpus["used_gpus"].item() == 16
    apart = planned([rows[0], rows[1] | {"gpu": "b200"}], [{"gpu": "h100", "owned": 16}]).owned
    assert set(apart.jobs["status"]) == {"no one GPU type runs all the jobs that share its time"}


def test_a_job_that_owned_gpus_cannot_hold_is_bought_where_it_costs_least():
    gpus = [quote("Alpha", 1, 30_000, owned=4), quote("Bravo", 1, 10_000), quote("Charlie", 1, 20_000)]
    found = market([{"model": "llama-3.1-8b", "gpus": 8, "train_tokens": "1B"}], gpus).owned
    assert (
        found.jobs.select("gpu", "status").row(0) == ("Bravo", "needs a purchase") and found.total["buy_usd"] == 80_000
    )


def test_one_type_for_everything_has_a_premium_and_strands_what_it_cannot_run():
    rows = [
        {"id": name, "model": model, "gpus": 1, "batch_size": 8, "requests_per_s": 0.01}
        for name, model in (("small", "llama-3.2-1b"), ("large", "llama-3.1-8b"))
    ]
    found = market(rows, [quote("Alpha", 1, memory_gib=12), quote("Bravo", 3)]).standardised
    assert found.select("gpu", "jobs", "premium", "stranded", "usd_per_hour", "order_nodes").rows() == [
        ("Bravo", 2, 0.5, None, 6, 4),  # 3 + 3 against 1 + 3
        ("Alpha", 1, 0, "large", 1, 2),
    ]


def test_one_type_must_run_every_case_and_is_sized_for_the_hardest():
    row = {"id": "job", "model": "llama-3.2-1b, llama-3.1-8b", "gpus": 1, "batch_size": 8, "requests_per_s": 20}
    found = market([row], [quote("Alpha", 1, memory_gib=12), quote("Bravo", 3)])
    assert found.standardised.select("gpu", "usd_per_hour").rows() == [("Bravo", found.picks["usd_per_hour"][1])]
