"""The sentences that lead every output, and the arithmetic behind a pick."""

import math
import re

import pytest
from conftest import RUN, SMALL, market, planned, quote, run

from gauge_batch.report import arithmetic, terminal
from gauge_batch.report.answer import conclusion
from gauge_batch.report.labels import Namer

GPUS = [quote("Alpha", 1, 9_000, memory_gib=12), quote("Bravo", 3, 5_000)]
NODE = [{"gpu": "h100", "node_usd": 200_000, "usd_per_hour": 2}]
PAPER = " (speed from the data sheet alone)"
MODELS = {"model": "llama-3.2-1b, llama-3.1-8b, qwen2.5-32b"}


def test_a_grid_concludes_with_what_runs_it_all_and_what_less_buys():
    found = market([MODELS], GPUS)
    assert conclusion(found) == [
        "The cheapest set of GPUs to rent that runs all 3 scenarios, one at a time, is 1 × Bravo"
        f"{PAPER}, at $3.00 an hour to rent or $5,000 to buy.",
        f"For less, 1 × Alpha runs 1 of them for $1.00 an hour{PAPER}.",
    ]
    printed = terminal.summary(found)
    assert printed.index("Ladder") < printed.index("By GPU type") and "Order:" not in printed and "job" not in printed


@pytest.mark.parametrize(("gpus", "said"), [
    (GPUS[:1], "No set of GPUs runs all 3 scenarios; the most is 1, on 1 × Alpha"),
    ([quote("Alpha", 1, memory_gib=1)], "No hardware is sure to run any of the 3 scenarios."),
    ([quote("Alpha", None)], "1 × Alpha runs all 3 scenarios, at $10,000 to buy, but its rent is not known"),
    ([GPUS[0], quote("Bravo", None)], "get a quote. At a known price, 1 × Alpha runs 1 of them for $1.00 an hour."),
    ([GPUS[0] | {"owned": 2}, GPUS[1]], "The 2 × Alpha that you own run 1 of them."),
])  # fmt: skip
def test_a_grid_says_what_falls_short(gpus, said):
    assert said in " ".join(conclusion(market([MODELS | {"gpus": 1}], gpus))).replace(PAPER, "")


def test_jobs_conclude_with_what_to_acquire_and_whether_to_buy():
    """The run is 1,920 GPU-hours at 2.00. The server would be worth 80,000 after three of its five years."""
    free = dict.fromkeys(("discount_rate", "support_share", "electricity_usd_per_kwh", "hosting_usd_per_kw_month"), 0)
    first, second = conclusion(planned([RUN], NODE, **free, terms="on_demand, purchase"))
    assert first == "Rent up to 8 × h100-sxm-80gb by the hour: $3,840 in all."
    assert second == "Buying would cost 31 times as much."


def test_a_grid_beside_jobs_comes_first_and_is_not_in_their_total():
    first, second, _ = conclusion(planned([RUN, SMALL], NODE))
    assert "the scenario with no stated demand is 1 × h100-sxm-80gb" in first and "up to 8 × h100-sxm-80gb" in second


@pytest.mark.parametrize("demand", [{}, {"requests_per_s": 0.01}])
def test_a_budget_that_nothing_meets_is_named_as_the_cause(demand):
    found = market([{"model": "llama-3.2-1b"} | demand], [*GPUS, quote("Charlie", None)], budget_usd=700)
    assert "within the budget of $700.00." in conclusion(found)[0]
    assert found.picks.select("gpu", "status", "reason").row(0) == (
        "Alpha",
        "over budget",
        "costs 730 USD, 30 over the limit of 700",
    )
    assert found.contenders.filter(gpu="Charlie")["status"][0] == "no price"


def test_scenarios_are_labelled_by_their_values():
    rows = [
        {"id": name, "model": "llama-3.2-1b", "gpu": "l4", "batch_size": batch}
        for name, batch in ((None, "1"), ("7", "2"), ("mine", "4, 8"), ("alone", "3"))
    ]
    assert Namer(planned(rows)).frame["label"].to_list() == [
        "Llama-3.2-1B · batch 1", "7: Llama-3.2-1B · batch 2", "mine: batch 4", "mine: batch 8", "alone",
    ]  # fmt: skip


def test_the_configurations_table_prints_for_people_and_is_empty_when_all_is_refused(sheet):
    asked = ("--table", "configurations", "--no-report")
    lines = run("plan", sheet(SMALL), *asked).stdout.splitlines()
    assert lines[2].split()[:8] == ["1", "1", "×", "h100-sxm-80gb", "1", "1", "of", "1"]
    refused = run("plan", sheet("model", "nope"), *asked, "--format", "csv")
    assert refused.exit_code == 1 and refused.stdout.startswith("rank,gpu,gpus,") and refused.stdout.count("\n") == 1


@pytest.mark.parametrize("row", [SMALL | {"batch_size": 16}, RUN | {"zero": 3}, RUN | {"zero": 1, "method": "lora"}])
def test_the_arithmetic_multiplies_out(row):
    found = planned([row])
    steps = arithmetic.memory_steps(found.picks.row(0, named=True), found.settings)
    products = [step for step in steps if step.startswith(("Gradients", "Optimizer", "KV cache"))]
    assert products
    for step in products:
        *factors, gib = (float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*\.?\d*", step))
        assert math.prod(factors) / 2**30 == pytest.approx(gib, abs=0.051), step


def test_small_loads_keep_their_digits_in_a_label():
    found = planned([SMALL | {"requests_per_s": "0.00002, 8.333333333"}])
    assert [label.rpartition(" · ")[2] for label in Namer(found).frame["label"]] == [
        "2e-05 requests/s",
        "8.3333 requests/s",
    ]


def test_beside_a_grid_the_fleet_says_whom_it_is_for():
    grid, fleet, *_ = conclusion(planned([SMALL, SMALL | {"requests_per_s": 5}]))
    assert "with no stated demand" in grid and fleet.startswith("For the job with a demand, commit to ")


def test_a_deadline_that_the_speeds_error_would_break_is_said_beside_the_fleet(sheet, plan):
    row = {"model": "llama-3.1-8b", "method": "lora", "gpu": "h100", "gpus": 1, "train_tokens": 1e9}
    days = plan(**row)[0]["days"]
    near, far = (run("plan", sheet(row | {"deadline_days": days * x}), "--no-report").stdout for x in (1.03, 2))
    assert "1 job would miss its deadline" in " ".join(near.split()) and "deadline" not in far


def test_the_terminal_says_what_a_slower_gpu_would_cost_and_which_limit_it_would_break(sheet, estimate):
    row = {"model": "llama-3.1-8b", "gpu": "h100", "gpus": 1, "requests_per_s": 50}
    lone_ms = estimate(**row)["tpot_ms"]
    near, far = (
        " ".join(run("plan", sheet(row | {"max_tpot_ms": lone_ms * x}), "--no-report").stdout.split()) for x in (1.2, 3)
    )
    assert "1 job would miss its latency limit at any load" in near and "latency limit" not in far
    assert re.search(r"The total rises to \$[\d.,]+M? if these GPUs are \d+% slower", near)


def test_a_fleets_line_says_that_a_bare_number_is_a_job(sheet):
    rows = sheet("model,gpu,requests_per_s", "llama-3.1-8b,h100,5", "qwen2.5-7b,h100,5")
    assert "jobs 1, 2" in run("plan", rows, "--no-report", "--table", "fleet").stdout
