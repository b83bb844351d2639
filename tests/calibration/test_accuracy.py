"""Holds the estimator to its limits, against measured runs."""

import csv
from functools import cache

import polars as pl
import pytest
from conftest import DATA, rows_of, run

import gauge_batch
from gauge_batch.calibration import contests

REPORTED = DATA / "measured/reported.csv"


@cache
def scored(table):
    result = run("validate", DATA / f"measured/{table}.csv", "--format", "csv")
    assert result.exit_code == 0, result.stderr
    return rows_of(result)


@pytest.mark.parametrize(("table", "metric", "median", "p90"), [
    ("traces", "peak_allocated_bytes", 0.01, 0.03), ("more_traces", "peak_allocated_bytes", 0.01, 0.03),
    ("training", "peak_allocated_bytes", 0.05, 0.15), ("inference", "peak_allocated_bytes", 0.05, 0.15),
    ("training", "peak_reserved_bytes", 0.08, 0.20), ("training", "device_used_bytes", 0.10, 0.25),
    ("inference", "weights_bytes", 0.01, 0.04), ("inference", "kv_capacity_tokens", 0.02, 0.10),
    ("training", "tokens_per_s_per_gpu", 0.12, 0.35), ("inference", "tpot_ms", 0.12, 0.35),
    ("inference", "ttft_ms", 0.30, 0.70), ("inference", "tokens_per_s_per_gpu", 0.15, 0.40),
    ("single_gpu", "peak_allocated_bytes", 0.05, 0.15), ("single_gpu", "peak_reserved_bytes", 0.08, 0.20),
    ("single_gpu", "device_used_bytes", 0.10, 0.25), ("dpo_traces", "peak_allocated_bytes", 0.01, 0.03),
    ("training_contests", "tokens_per_s_per_gpu", 0.12, 0.35), ("serving_contests", "tpot_ms", 0.20, 0.50),
    ("load", "max_requests_per_s", 0.20, 0.45), ("features", "tpot_ms", 0.20, 0.50),
    ("features", "tokens_per_s_per_gpu", 0.20, 0.50), ("family_traces", "peak_allocated_bytes", 0.01, 0.05),
    ("serving_contests", "tokens_per_s_per_gpu", 0.20, 0.50), ("training_contests", "peak_allocated_bytes", 0.05, 0.15),
])  # fmt: skip
def test_error_against_measurement(table, metric, median, p90):
    """The limits are the targets of docs/accuracy.md."""
    errors = sorted(abs(row["error"]) for row in scored(table) if row["metric"] == metric)
    assert errors[len(errors) // 2] <= median
    assert errors[int(0.9 * len(errors))] <= p90


@pytest.mark.parametrize(("table", "metric", "ratio", "wrong", "band"), [
    ("training_contests", "tokens_per_s_per_gpu", 0.10, 0.03, 0.25), ("serving_contests", "tpot_ms", 0.15, 0.08, 0.40),
    ("serving_contests", "tokens_per_s_per_gpu", 0.15, 0.08, 0.40),
])  # fmt: skip
def test_gpus_are_ranked_as_they_measure(table, metric, ratio, wrong, band):
    runs = pl.read_csv(DATA / f"measured/{table}.csv", infer_schema_length=None).filter(metric=metric)
    found = gauge_batch.estimate(runs)
    pairs = contests.pairs(runs.with_columns(found["rival_band"], error=found[metric] / pl.col("value") - 1))
    assert contests.quantile(pairs, pl.col("error"), 0.5) <= ratio
    assert contests.mean(pairs, pl.col("wrong_winner")) <= wrong
    assert contests.quantile(pairs, pl.col("band"), 0.5) <= band
    assert contests.mean(pairs, pl.col("miss") <= pl.col("band")) >= 0.7


def test_no_family_is_traced_far_above_its_estimate():
    """A median hides one family, such as Llama 4 with every expert at work, or experts under adapters."""
    short = [row["id"] for row in scored("family_traces") if row["error"] < -0.06]
    models = pl.read_csv(DATA / "measured/family_traces.csv").filter(pl.col("id").is_in(short))["model"]
    assert set(models) <= {"google/gemma-3n-E4B-it"}  # docs/accuracy.md states that miss


def test_a_rank_of_a_sharded_job_stays_under_the_top_of_its_band():
    runs = pl.read_csv(DATA / "measured/rank_traces.csv")
    found = gauge_batch.estimate(runs)
    outside_bytes = found["device_used_bytes"] - found["peak_reserved_bytes"]  # which a trace has none of
    assert runs.filter(runs["value"] + outside_bytes > found["needed_high_bytes"])["id"].to_list() == []


def test_each_study_counts_equally_and_a_tie_has_no_wrong_winner():
    runs = pl.DataFrame(
        {"family": list("aaabb"), "value": [100, 105, 200, 10, 20], "error": [0.1, 0, 0, 0, -0.6], "rival_band": 0.3}
    ).with_columns(pl.lit("same").alias(name) for name in ("mode", "contest", "metric"))
    pairs = contests.pairs(runs).sort("family", "error")
    assert pairs["error"].to_list() == pytest.approx([0, 0.1, 0.1, 1.5])
    assert pairs["wrong_winner"].null_count() == 1 and contests.mean(pairs, pl.col("wrong_winner")) == 0.5
    assert [contests.quantile(pairs, pl.col("error"), share) for share in (0.5, 0.6)] == pytest.approx([0.1, 1.5])


def test_few_fine_tunes_that_ran_are_said_to_lack_memory():
    verdicts = [row["verdict"] for row in scored("training_contests") if row["metric"] != "fits"]
    assert verdicts.count("no") <= 0.1 * len(verdicts)


def test_no_run_that_failed_is_called_a_fit():
    runs = [row for table in ("training", "inference") for row in scored(table) if row["metric"] == "fits"]
    ran = [row["verdict"] for row in runs if row["value"]]
    assert [row["id"] for row in runs if not row["value"] and row["verdict"] == "fits"] == []
    assert sum(verdict not in ("fits", "tight") for verdict in ran) <= 0.05 * len(ran)
    assert sum(row["verdict"] == "tight" for row in runs) <= 0.20 * len(runs)  # or `tight` would say nothing


def test_no_run_that_failed_at_the_edge_is_called_a_fit():
    failed = [row for row in scored("single_gpu") if row["metric"] == "fits" and not row["value"]]
    assert len(failed) > 20 and [row["id"] for row in failed if row["verdict"] == "fits"] == []


@pytest.mark.parametrize("case", [row["id"] for row in csv.DictReader(REPORTED.read_text().splitlines())])
def test_each_reported_mistake_is_within_its_tolerance(case):
    assert [row["within_tolerance"] for row in scored("reported") if row["id"] == case] == ["true"]


def test_validate_reports_the_error_of_a_users_runs(sheet):
    runs = sheet("model,metric,value,gpu", "gpt2,parameters,248879616,", "gpt2,ttft_ms,5,", "llama-3.1-70b,fits,1,l4")
    result = run("validate", runs)
    assert result.exit_code == 0
    lines = {line.split()[0]: line.split()[1:] for line in result.stdout.splitlines() if line}
    assert lines["parameters"] == ["1", "1", "50.0%", "50.0%", "-50.0%"]
    assert lines["ttft_ms"][:3] == ["1", "0", "100.0%"]  # no GPU, so no answer
    assert lines["fits"][3] == "100.0%"


def test_validate_names_a_bad_metric(sheet):
    result = run("validate", sheet("model,metric,value", "gpt2,weight_bytes,1", "gpt2,parameters,1"))
    assert result.exit_code == 1 and "B2" in result.stderr and "weights_bytes" in result.stderr


def test_memory_typed_in_gib_is_refused_and_not_taken_for_bytes(sheet):
    result = run("validate", sheet("model,gpu,metric,value", "gpt2,l4,device_used_bytes,62.5", "gpt2,l4,fits,1"))
    assert result.exit_code == 1 and "D2" in result.stderr and "too small for bytes" in result.stderr
