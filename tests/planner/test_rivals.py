"""The chance that a pick is really the cheaper, against the normal distribution worked directly."""

import math
from statistics import NormalDist

import pytest
from conftest import market, planned, quote

RUN = {"model": "llama-3.2-1b", "gpus": 1, "train_tokens": "1T"}
LOAD = {"model": "llama-3.1-8b", "gpus": 1, "batch_size": 8, "output_length": 100}
BAND_DEVIATIONS = 1.2816  # four times in five


def pick(row, rent, **settings):
    return market([row], [quote("Alpha", 1), quote("Bravo", rent)], **settings).picks.row(0, named=True)


@pytest.mark.parametrize("rent", [1, 1.05, 1.2, 1.6])
def test_the_chance_follows_from_the_gap_and_both_bands(rent):
    found = pick(RUN, rent)
    spread = math.hypot(found["rival_band"], found["runner_up_rival_band"]) / BAND_DEVIATIONS
    assert found["chance"] == pytest.approx(NormalDist(0, spread).cdf(math.log(rent)), abs=0.025)
    assert found["too_close"] == (rent < 1.1)


def test_a_toss_up_needs_real_money():
    large, small, grid = (pick(RUN | {"train_tokens": tokens}, 1) for tokens in ("1T", "1B", None))
    assert [row["too_close"] for row in (large, small, grid)] == [True, False, False]
    # With equal costs, the other is cheaper half the time, by about 0.8 of the ratio's deviation.
    spread = math.sqrt(2) * large["rival_band"] / BAND_DEVIATIONS
    assert large["at_stake_usd"] / large["run_usd"] == pytest.approx(0.4 * spread, rel=0.25)
    assert small["at_stake_usd"] == pytest.approx(large["at_stake_usd"] / 1000)


@pytest.mark.parametrize(
    ("row", "rank_by"), [(RUN, "hourly"), (LOAD, "purchase"), (LOAD | {"requests_per_s": 0.1}, "rent")]
)
def test_a_bill_that_no_speed_can_change_leaves_no_doubt(row, rank_by):
    gpus = [quote("Alpha", 1, 10_000), quote("Bravo", 1.01, 10_100)]
    found = market([row], gpus, rank_by=rank_by).picks.row(0, named=True)
    assert (found["chance"], found["too_close"]) == (1, False)


@pytest.mark.parametrize("rank_by", ["rent", "hourly"])
def test_under_a_load_the_cost_moves_by_whole_replicas(rank_by):
    """Alpha's one replica is 90% full and the rival's speed is known, so Alpha loses if it needs a second."""
    alone = market([LOAD], [quote("Alpha", 1)]).picks.row(0, named=True)
    row = LOAD | {"group": "chat", "requests_per_s": 0.9 * alone["tokens_per_s_per_gpu"] / 100}
    rows = [row | {"gpu": "Alpha"}, row | {"gpu": "Bravo", "measured_tokens_per_s_per_gpu": 1e6}]
    found = market(rows, [quote("Alpha", 1), quote("Bravo", 1.5)], headroom=0, rank_by=rank_by).job_picks
    holds = NormalDist(0, alone["rival_band"] / BAND_DEVIATIONS).cdf(-math.log(0.9))
    assert found["chance"][0] == pytest.approx(holds, abs=0.025)


def test_a_close_job_has_both_its_options_to_benchmark():
    found = market([RUN, RUN | {"train_tokens": "1B"}], [quote("Alpha", 1), quote("Bravo", 1.01)])
    assert found.contests.select("pick", "gpu").rows() == [(0, "Alpha"), (0, "Bravo")]


def test_most_jobs_of_a_plain_sheet_are_not_too_close():
    models = ["llama-3.2-3b", "llama-3.1-8b", "qwen2.5-32b", "llama-3.1-70b"]
    rows = [{"model": model, "requests_per_s": load} for model in models for load in (1, 10, 100)]
    rows += [{"model": model, "method": "lora", "train_tokens": size} for model in models for size in ("100M", "5B")]
    assert 0 < planned(rows).job_picks["too_close"].mean() < 0.5


def test_a_latency_limit_magnifies_an_error_as_a_slower_gpu_shows():
    row = LOAD | {"batch_size": 64, "requests_per_s": 500, "max_tpot_ms": 40}
    free, held = (pick(row | {"max_tpot_ms": limit}, 1.2) for limit in (None, 40))
    assert free["slower_leverage"] == 1 and 0.5 < held["chance"] < free["chance"]
    slowness = math.exp(math.sqrt(2) * held["rival_band"])
    slower = quote("Alpha", 1, bandwidth_gbs=2000 / slowness, bf16_tflops=400 / slowness)
    left = market([row], [slower]).picks["max_requests_per_s"][0] / held["max_requests_per_s"]
    # Overheads do not slow with the data sheet, so that GPU loses a little less.
    foreseen, in_proportion = slowness ** -held["slower_leverage"], 1 / slowness
    assert foreseen <= left < in_proportion and left / foreseen < in_proportion / left
