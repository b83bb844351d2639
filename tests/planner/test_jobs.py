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
