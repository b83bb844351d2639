"""The closed form of the queue against an event simulation that has the same step times."""

import math
import statistics
from dataclasses import replace

import polars as pl
import pytest
from simulation import simulate, simulate_stages

from gauge_batch.catalog.constants import shipped
from gauge_batch.store.written_plan import load
from gauge_batch.workload.estimates import estimate
from gauge_batch.workload.workload import Workload

BASE = {"model": "llama-3.1-8b", "gpu": "h100", "gpus": 1, "max_batched_tokens": 8192}
WORK = {
    "chat": {"prompt_length": 1000, "output_length": 100, "batch_size": 256},
    "long prompts": {"prompt_length": 12000, "output_length": 100, "batch_size": 32},
    "long answers": {"prompt_length": 200, "output_length": 500, "batch_size": 128},
    "few slots": {"prompt_length": 500, "output_length": 60, "batch_size": 8},
    "one slot": {"prompt_length": 500, "output_length": 20, "batch_size": 1},
}
# The simulated engine schedules nothing ahead and has no host, so those constants are as theory has them.
IDEAL = {"arrival_steps": 1.5, "waiting_steps": 0.0, "admission_ms_per_layer": 0.0, "prefill_launch_ms_per_layer": 0.0}
PARTS = ["read_dense_s", "matmul_token_s", "head_token_s", "request_step_s", "floor_s"]
PARTS += ["prefill_compute_s", "prefill_tokens"]


def ideal(row):
    entries = dict(shipped().entries)
    entries |= {name: replace(entries[name], value=value, own={}) for name, value in IDEAL.items()}
    return replace(load(pl.DataFrame([BASE | row])), constants=replace(shipped(), entries=entries))


def served(row, requests_per_s, requests=12_000):
    work = Workload(ideal(row))
    read, matmul, head, each, floor, compute, tokens = (
        work.evaluate(work.stated_placements(), PARTS).select(PARTS).row(0)
    )

    def step_s(decoding, prompt_tokens):
        return math.hypot(read, decoding * (matmul + head) + compute * prompt_tokens / tokens) + decoding * each + floor

    sizes = (row["prompt_length"], row["output_length"], row["batch_size"], (BASE | row)["max_batched_tokens"])
    if "pp" in row:
        return simulate_stages(step_s, row["pp"], requests_per_s, *sizes, requests)
    return simulate(step_s, requests_per_s, *sizes, requests)


def figures(row, **more):
    return estimate(ideal(row | more)).row(0, named=True)


def at(values, percentile):
    return statistics.fmean(values) if percentile is None else statistics.quantiles(values, n=100)[percentile - 1]


@pytest.mark.parametrize("share", [0.2, 0.5, 0.75])
@pytest.mark.parametrize("work", WORK)
def test_latency_under_load_is_as_simulated(work, share):
    load_per_s = share * figures(WORK[work])["max_requests_per_s"]
    real = served(WORK[work], load_per_s)
    for percentile in (None, 90, 99):
        found = figures(WORK[work], requests_per_s=load_per_s, latency_percentile=percentile)
        assert found["loaded_tpot_ms"] == pytest.approx(at(real.tpot_ms, percentile), rel=0.2), percentile
        assert 0.6 < found["loaded_ttft_ms"] / at(real.ttft_ms, percentile) < 1.5, percentile


@pytest.mark.parametrize("work", WORK)
def test_the_queue_is_steady_just_below_saturation_and_grows_just_above(work):
    most = figures(WORK[work])["max_requests_per_s"]
    below, above = (served(WORK[work], share * most, 6000).ttft_ms for share in (0.88, 1.12))
    assert at(below[-1000:], None) < 3 * at(below[:1000], None) and at(above[-1000:], None) > 3 * at(above[:1000], None)


@pytest.mark.parametrize(("work", "limit", "times", "percentile"), [
    ("chat", "tpot", 3, 99), ("chat", "ttft", 6, 95), ("long prompts", "ttft", 4, 99), ("few slots", "ttft", 10, 95),
    ("long answers", "tpot", 1.4, None),
])  # fmt: skip
def test_the_highest_load_within_a_limit_is_where_the_simulation_passes_it(work, limit, times, percentile):
    limit_ms = times * figures(WORK[work], batch_size=1)[f"{limit}_ms"]
    most = figures(WORK[work], latency_percentile=percentile, **{f"max_{limit}_ms": limit_ms})["max_requests_per_s"]
    below, above = (at(getattr(served(WORK[work], share * most), f"{limit}_ms"), percentile) for share in (0.85, 1.2))
    assert below < limit_ms < above


@pytest.mark.parametrize(("chunk", "prompt", "output"), [(512, 12000, 100), (256, 4000, 50)])
def test_small_chunks_limit_the_load_as_simulated(chunk, prompt, output):
    row = {"max_batched_tokens": chunk, "prompt_length": prompt, "output_length": output, "batch_size": 32}
    most = figures(row)["max_requests_per_s"]
    below, above = (served(row, share * most, 2000).ttft_ms for share in (0.88, 1.5))
    assert at(below[-300:], None) < 3 * at(below[:300], None) and at(above[-300:], None) > 3 * at(above[:300], None)
    found = figures(row, requests_per_s=most / 2)
    assert found["loaded_tpot_ms"] == pytest.approx(at(served(row, most / 2, 2000).tpot_ms, None), rel=0.2)


@pytest.mark.parametrize(
    ("stages", "prompt", "output", "slots"),
    [(2, 2000, 200, 64), (4, 4000, 50, 64), (8, 1000, 100, 256), (16, 4000, 50, 512)],
)
def test_a_pipeline_errs_on_the_slow_side_of_the_simulation(stages, prompt, output, slots):
    """A batch that decodes cannot overtake a prompt."""
    row = {"model": "llama-3.1-70b", "precision": "fp8", "pp": stages, "gpus": stages, "batch_size": slots}
    row |= {"prompt_length": prompt, "output_length": output}
    most = figures(row)["max_requests_per_s"]
    steady = served(row, 0.9 * most, 1500).ttft_ms
    assert at(steady[-300:], None) < 3 * at(steady[:300], None)
    for share in (0.2, 0.75):
        real, found = served(row, share * most, 1500), figures(row, requests_per_s=share * most, latency_percentile=95)
        assert 0.9 < found["loaded_tpot_ms"] / at(real.tpot_ms, 95) < 4
        assert 0.6 < found["loaded_ttft_ms"] / at(real.ttft_ms, 95) < 3
