"""`--measured`: the user's own runs correct what is near them."""

import csv
import io
import json
import random
import statistics

import openpyxl
import polars as pl
import pytest
from conftest import DATA, rows_of, run

import gauge_batch

SERVE = {"model": "llama-3.1-8b", "gpu": "h100", "gpus": 1, "batch_size": 16, "sequence_length": 2048}
TRAIN = SERVE | {"optimizer": "adamw", "gpus": 8, "zero": 3, "batch_size": 2}
RATE = "tokens_per_s_per_gpu"


def frame(rows):
    return pl.DataFrame(rows, infer_schema_length=None)


def slower(rows, metric=RATE, share=0.6):
    figures = gauge_batch.estimate(frame(rows))[metric] * (share if metric == RATE else 1 / share)
    return [row | {"metric": metric, "value": value} for row, value in zip(rows, figures, strict=True)]


def moved(rows, runs, column=RATE):
    before, after = (gauge_batch.estimate(frame(rows), measured=given) for given in (None, frame(runs)))
    return (after[column] / before[column]).to_list(), after


@pytest.mark.parametrize(
    ("base", "metric"), [(SERVE, RATE), (SERVE, "tpot_ms"), (TRAIN, RATE), (TRAIN, "step_time_ms")]
)
def test_four_slow_runs_move_their_neighbour_most_and_distant_work_least(base, metric):
    runs = slower(
        [base | {"batch_size": base["batch_size"] * n, "sequence_length": 1024 * k} for n in (1, 2) for k in (1, 4)],
        metric,
    )
    other_model = base | {"model": "qwen2.5-32b", "precision": "fp8"}
    rows = [
        base,
        other_model,
        base | {"gpu": "mi300x"},
        other_model | {"gpu": "mi300x"},
        TRAIN if base is SERVE else SERVE,
    ]
    (near, on_gpu, on_work, far, other_mode), after = moved(rows, runs)
    assert near == pytest.approx(0.6, rel=0.1) and near < on_gpu < on_work < far < other_mode == 1 and far > 0.85
    assert after["evidence"].to_list()[::2] == ["yours", "measured", "measured"]
    for band in ("speed_band", "rival_band"):
        narrowed, _ = moved(rows, runs, band)
        assert narrowed[0] < 0.6 and narrowed[3] > 0.95


def test_the_first_token_and_the_later_ones_are_corrected_apart():
    runs = slower([SERVE], "ttft_ms", 0.5) + slower([SERVE], "tpot_ms", 1.0)
    (first,), after = moved([SERVE], runs, "ttft_ms")
    assert first == pytest.approx(2, rel=0.08) and moved([SERVE], runs, "tpot_ms")[0] == [pytest.approx(1, abs=0.03)]
    ttft, tpot, rate = after.select("ttft_ms", "tpot_ms", RATE).row(0)
    assert rate == pytest.approx(16 * 256 / (ttft + 255 * tpot) * 1e3)


@pytest.mark.parametrize(("table", "family"), [("serving_contests", "splitwise"), ("training", "bigscience-a100")])
def test_a_fifth_of_a_study_that_we_miss_cuts_the_error_on_the_rest(table, family):
    rows = pl.read_csv(DATA / f"measured/{table}.csv", infer_schema=False).filter(family=family, metric=RATE)
    rows = rows.cast({"value": pl.Float64})
    given = pl.col("id").is_in(random.Random(1).sample(rows["id"].to_list(), round(rows.height / 5)))
    rest = rows.filter(~given)
    errors = [
        statistics.median((gauge_batch.estimate(rest, measured=runs)[RATE] / rest["value"] - 1).abs())
        for runs in (None, rows.filter(given))
    ]
    assert errors[1] < 0.75 * errors[0]


def test_a_run_that_failed_is_no_longer_called_a_fit(sheet):
    runs = sheet(TRAIN | {"metric": "fits", "value": 0})
    rows = sheet(TRAIN, TRAIN | {"model": "qwen2.5-7b"}, TRAIN | {"gpu": "b200"}, TRAIN | {"sequence_length": 128})
    result = run("estimate", rows, "--measured", runs, "--format", "csv")
    assert [row["verdict"] for row in rows_of(result)] == ["no", "fits", "fits", "fits"]
    assert "row 2 failed" in result.stderr and "a run of yours" in rows_of(result)[0]["reason"]


@pytest.mark.parametrize(
    ("row", "metric", "factor"),
    [(TRAIN, "peak_allocated_bytes", 1.1), (TRAIN, "device_used_bytes", 1.4), (SERVE, "kv_capacity_tokens", 0.7)],
)
def test_a_run_that_took_more_memory_raises_the_band_and_one_that_took_less_does_not(row, metric, factor):
    estimated = gauge_batch.estimate(frame([row]))[metric][0]
    worse, better = ([row | {"metric": metric, "value": estimated * by}] for by in (factor, 1 / factor))
    assert moved([row], worse, "needed_high_bytes")[0][0] > 1.05 and moved([row], better, "needed_high_bytes")[0] == [1]


def test_runs_that_correct_nothing_or_are_far_off_are_named(sheet):
    timed = {"metric": RATE, "value": 300}
    runs = sheet(SERVE | timed, SERVE | timed | {"gpu": None}, SERVE | timed | {"model": "llama-3.1-70b"}, SERVE)
    result = run("estimate", sheet(SERVE), "--measured", runs)
    assert result.exit_code == 1 and f"{runs.name}!F5: metric: is blank" in result.stderr
    assert "row 3, like 1 more, corrects nothing" in result.stderr and "row 2 is over 3 times as slow" in result.stderr


def test_a_throughput_that_is_too_good_to_be_true_shrinks_no_order(sheet):
    rows = sheet(SERVE)
    plain, result = run("estimate", rows), run("estimate", rows, "--measured", sheet(*slower([SERVE], share=8)))
    assert result.stdout == plain.stdout and "prompt tokens" in result.stderr


@pytest.fixture
def turned(sheet):
    """A plan whose winner the user measured at half its estimate."""
    job = sheet({"id": "chat", "model": "llama-3.1-8b", "requests_per_s": 400}, name="jobs.csv")
    quotes = sheet("gpu,usd_per_hour", "h100,3", "h200,3.6")
    options = ("--gpu", "h100", "--gpu", "h200", "--catalog", quotes, "--top", 1)
    (before,) = rows_of(run("plan", job, *options, "--format", "csv", "--no-report"))
    placed = {name: before[name] for name in ("model", "gpu", "gpus", "batch_size")}
    runs = sheet(*slower([placed | {"batch_size": before["batch_size"] // n} for n in (1, 2, 4)], share=0.5))
    return before, run("plan", job, *options, "--measured", runs), ("plan", job, *options, "--measured", runs)


def test_the_outputs_show_the_runs_and_the_decision_that_changed(turned, tmp_path):
    before, result, call = turned
    (after,) = rows_of(run(*call, "--format", "csv", "--no-report"))
    assert after["gpu"] != before["gpu"] and "Your runs change 1 of 1 decision" in " ".join(result.stdout.split())
    cells = [cell for row in openpyxl.load_workbook("reports/jobs.xlsx")["Summary"].values for cell in row if cell]
    for text in (result.stdout, (tmp_path / "reports/jobs.html").read_text(), " | ".join(map(str, cells))):
        assert all(f"{row['total_gpus']} × {row['gpu']}" in text for row in (before, after)) and "100% off" in text


def test_a_written_plan_keeps_the_runs(turned):
    _, _, call = turned
    again = run("plan", "reports/jobs.xlsx", "--top", 1, "--format", "csv", "--no-report")
    assert again.stdout == run(*call, "--format", "csv", "--no-report").stdout
    assert len(rows_of(run("validate", "reports/jobs.xlsx", "--format", "csv"))) == 3
    assert "[your measured runs]" in run("explain", "reports/jobs.xlsx", "tpot_ms").stdout


def test_a_sheet_named_measured_is_read_only_if_it_holds_runs():
    def book(*rows):
        made = openpyxl.Workbook()
        for tab, lines in ((made.active, [["model", "gpu"], ["gpt2", "l4"]]), (made.create_sheet("Measured"), rows)):
            for line in lines:
                tab.append(line)
        made.save("book.xlsx")
        return run("estimate", "book.xlsx", "--format", "csv")

    runs, other = book(["model", "gpu", "metric", "value"], ["gpt2", "l4", "tpot_ms", 5]), book(["rack", "kW"], [1, 2])
    assert [rows_of(result)[0]["evidence"] for result in (runs, other)] == ["yours", "related"]
    assert other.exit_code == 0 and "Measured" in other.stderr


@pytest.mark.parametrize("row", [{"requests_per_s": 4000, "batch_size": 64}, {"train_tokens": "50B", "method": "lora"}])
def test_a_close_call_prints_its_benchmark_and_a_sheet_that_can_be_read_back(sheet, tmp_path, row):
    twins = sheet("gpu,usd_per_hour,memory_gib,bandwidth_gbs,bf16_tflops", "Alpha,9,80,2000,400", "Bravo,9,80,2000,400")
    job = sheet({"model": "llama-3.1-8b", "gpus": 1} | row)
    call = ("plan", job, "--catalog", twins, "--gpu", "Alpha", "--gpu", "Bravo", "--no-report")
    printed = run(*call).stdout
    command = "vllm bench serve" if "requests_per_s" in row else "--max_steps 30"
    assert "an even chance" in printed and printed.count(command) == 2
    lines = [line.strip() for line in printed.partition("--measured runs.csv:\n")[2].strip().splitlines()]
    for name in (side.get("result") for side in csv.DictReader(io.StringIO("\n".join(lines)))):
        result = (
            '{"completed": 640, "total_input_tokens": 1146880, "total_output_tokens": 163840, "max_concurrency": 64, '
        )
        result += '"request_throughput": 5, "mean_ttft_ms": 1000, "mean_tpot_ms": 45}'
        (tmp_path / (name or "unused")).write_text(result)
    runs = sheet(*(line.replace("YOUR_FIGURE", "5000") for line in lines))
    again = run(*call, "--measured", runs, "--format", "csv")
    assert again.exit_code == 0 and {option["evidence"] for option in rows_of(again)} == {"yours"}
    assert "Benchmark both" not in run(*call, "--measured", runs).stdout


def test_a_benchmark_that_keeps_its_global_batch_holds_on_fewer_gpus(sheet):
    twins = sheet("gpu,usd_per_hour,memory_gib,bandwidth_gbs,bf16_tflops", "Alpha,9,80,2000,400", "Bravo,9,80,2000,400")
    job = {
        "model": "llama-3.1-8b",
        "framework": "megatron",
        "gpus": 64,
        "train_tokens": "50B",
        "global_batch_size": 512,
    }
    printed = run("plan", sheet(job), "--catalog", twins, "--gpu", "Alpha", "--gpu", "Bravo", "--no-report").stdout
    assert f"Your figure is {512 * 2048} tokens ÷ the GPUs used" in printed
    header = printed.partition("--measured runs.csv:\n")[2].split()[0].split(",")
    assert "global_batch_size" in header and "grad_accum" not in header


def test_a_run_with_one_figure_too_good_to_be_true_corrects_nothing(sheet, tmp_path):
    (own,) = gauge_batch.estimate(frame([SERVE | {"output_length": 101}])).to_dicts()
    ttft_ms, tpot_ms = own["ttft_ms"] / 10, own["tpot_ms"] / 2  # as with a warm prefix cache
    result = {
        "completed": 1, "total_input_tokens": 1947, "total_output_tokens": 101, "max_concurrency": 16,
        "request_throughput": 16e3 / (ttft_ms + 100 * tpot_ms), "mean_ttft_ms": ttft_ms, "mean_tpot_ms": tpot_ms,
    }  # fmt: skip
    (tmp_path / "run.json").write_text(json.dumps(result))
    call = ("estimate", sheet(SERVE), "--format", "csv")
    corrected = run(*call, "--measured", sheet(SERVE | {"result": "run.json"}))
    assert corrected.stdout == run(*call).stdout and "corrects nothing" in corrected.stderr
    run("plan", sheet(SERVE, name="job.csv"), "--measured", sheet(SERVE | {"result": "run.json"}))
    assert rows_of(run("estimate", "reports/job.xlsx", "--format", "csv")) == rows_of(corrected)


def test_a_whole_servers_throughput_is_doubted(sheet):
    pair = SERVE | {"gpus": 2, "tp": 2}
    doubled, near = (run("estimate", sheet(pair), "--measured", sheet(*slower([pair], share=x))) for x in (2, 1.3))
    assert "for one GPU" in doubled.stderr and "for one GPU" not in near.stderr


def test_runs_that_change_only_the_fleet_are_said_to(sheet):
    job = sheet(TRAIN | {"train_tokens": "50B"})
    told = " ".join(run("plan", job, "--measured", sheet(*slower([TRAIN])), "--no-report").stdout.split())
    assert "Your runs change the fleet. Without them: rent up to 8 × h100" in told
