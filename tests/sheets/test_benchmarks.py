"""Result files, made up in each tool's form. Each holds 8 requests in flight, of 900 tokens in and 101 out."""

import json

import pytest
from conftest import rows_of, run

from gauge_batch.store.written_plan import load

MODEL = "meta-llama/Llama-3.1-8B"
# A request takes 0.5 s + 100 × 15 ms = 2 s, so 8 in flight make 4 a second.
VLLM = {
    "model_id": "alias", "tokenizer_id": MODEL, "request_rate": "inf", "max_concurrency": 8, "completed": 80,
    "total_input_tokens": 72_000, "total_output_tokens": 8080, "request_throughput": 4, "mean_ttft_ms": 500,
    "mean_tpot_ms": 15, "mean_itl_ms": 99,
}  # fmt: skip
SGLANG = VLLM | {"tokenizer_id": None, "request_rate": float("inf"), "random_input_len": 1800}
SGLANG |= {"server_info": {"model_path": MODEL, "tp_size": 1, "api_key": "hidden"}}
MEANS = {
    "prompt_token_count": 900, "output_token_count": 101, "requests_per_second": 4, "time_to_first_token_ms": 500,
    "inter_token_latency_ms": 15, "time_per_output_token_ms": 20,
}  # fmt: skip
ITEM = {"metrics": {name: {"successful": {"mean": value}} for name, value in MEANS.items()}}
STRATEGY = {"strategy": {"type_": "concurrent", "streams": 8}}
GUIDELLM = {"config": {"spec": {"backend": {"model": MODEL}}}, "benchmarks": [ITEM | {"config": STRATEGY}]}
OLD_GUIDELLM = {"benchmarks": [ITEM | {"args": STRATEGY, "worker": {"backend_model": MODEL}}]}
AVERAGES = {
    name: {"avg": value}
    for name, value in zip(
        ("input_sequence_length", "output_sequence_length", "request_throughput", "time_to_first_token"),
        (900, 101, 4, 500),
        strict=True,
    )
} | {"inter_token_latency": {"avg": 15}}
PHASES = [{"concurrency": 1, "exclude_from_results": True}, {"concurrency": 8}]
AIPERF = AVERAGES | {"input_config": {"phases": PHASES, "tokenizer": {"name": MODEL}}}
GENAI = AVERAGES | {"input_config": {"model": [MODEL], "concurrency": 8, "request_rate": None, "tokenizer": "/a/path"}}
OVERCOUNTED = GENAI | {"output_sequence_length": {"avg": 501}, "inter_token_latency": {"avg": 3}}
OVERCOUNTED |= {"input_config": GENAI["input_config"] | {"output_tokens_mean": 101}}
WHOLE = {"tokens_per_s_per_gpu": 404, "tpot_ms": 15, "ttft_ms": 500}


@pytest.fixture
def read(sheet, tmp_path):
    def call(*documents, **cells):
        (tmp_path / "out").mkdir(exist_ok=True)
        (tmp_path / "out/run.json").write_text("\n".join(map(json.dumps, documents)))
        return load(sheet({"gpu": "h100", "result": "out/run.json"} | cells), measured=True)

    return call


def figures(loaded):
    return dict(loaded.scenarios.select("metric", "value").rows())


@pytest.mark.parametrize("document", [VLLM, SGLANG, GUIDELLM, OLD_GUIDELLM, AIPERF, GENAI, OVERCOUNTED])
def test_each_tool_gives_the_same_run(read, document):
    loaded = read(document)
    assert figures(loaded) == WHOLE and "hidden" not in str(loaded.source.rows.collect().rows())
    described = loaded.scenarios.select("model", "batch_size", "sequence_length", "output_length", "gpus")
    assert described.unique().rows() == [(MODEL, 8, 1001, 101, 1)]


@pytest.mark.parametrize(("change", "batch", "kept", "told"), [
    ({"max_concurrency": 16}, 8, ["tokens_per_s_per_gpu", "tpot_ms"], "too short"),
    ({"max_concurrency": 64, "mean_ttft_ms": 9000}, 6, ["tokens_per_s_per_gpu", "tpot_ms"], "too short"),
    ({"max_concurrency": None, "request_rate": 4.2}, 8, ["tpot_ms"], "random arrivals"),
    ({"max_concurrency": None, "request_rate": 9, "mean_ttft_ms": 9000}, 6, ["tokens_per_s_per_gpu"], "overloaded"),
    ({"max_concurrency": None}, 6, ["tokens_per_s_per_gpu"], "overloaded"),
    ({"mean_tpot_ms": 0}, 8, ["tokens_per_s_per_gpu"], "throughput alone"),
])  # fmt: skip
def test_a_run_that_is_no_steady_loop_gives_only_what_holds(read, change, batch, kept, told):
    loaded = read(VLLM | change)
    assert figures(loaded) == {name: WHOLE[name] for name in kept} and set(loaded.scenarios["batch_size"]) == {batch}
    assert told in str(loaded.source.problems[0])


@pytest.mark.parametrize(("cells", "placed"), [
    ({"gpus": 4, "tp": 2}, (4, 2, 4)), ({"gpu": "4x H100"}, (4, 4, 8)), ({"tp": 4, "batch_size": 64}, (4, 4, 8)),
])  # fmt: skip
def test_the_servers_figures_are_shared_among_its_gpus_and_copies(read, cells, placed):
    loaded = read(VLLM, **cells)
    assert loaded.scenarios.select("gpus", "tp", "batch_size").row(0) == placed
    assert figures(loaded)["tokens_per_s_per_gpu"] == 101


def test_a_file_may_hold_many_runs_and_its_own_placement(read):
    loaded = read(VLLM | {"gpu": "H200"}, VLLM | {"gpu": "B200", "tp": "2"}, gpu=None, model="llama-3-8b")
    assert loaded.scenarios.select("model", "gpu", "gpus").unique(maintain_order=True).rows() == [
        ("meta-llama/Meta-Llama-3-8B", "h200-sxm-141gb", 1),
        ("meta-llama/Meta-Llama-3-8B", "b200", 2),
    ]


@pytest.mark.parametrize(("content", "gpu", "told"), [
    (None, "h100", "cannot be read"), ("{broken", "h100", "not a whole result"), ("[1]", "h100", "is not a result"),
    (json.dumps(VLLM | {"completed": 0}), "h100", "not a whole result"), (json.dumps(VLLM), "", "which GPU"),
    ("", "h100", "holds no run"),
    (json.dumps(VLLM | {"failed": 40}), "h100", "40 failed"), (json.dumps(VLLM | {"gpu": "B200"}), "h100", "on B200"),
])  # fmt: skip
def test_a_bad_result_is_refused_by_cell_and_the_plan_goes_on(sheet, tmp_path, content, gpu, told):
    if content is not None:
        (tmp_path / "run.json").write_text(content)
    runs = sheet("gpu,result", f"{gpu},run.json")
    result = run("plan", sheet("model,gpu", "llama-3.1-8b,h100"), "--measured", runs, "--format", "csv")
    assert result.exit_code == 1 and "B2" in result.stderr and told in result.stderr and rows_of(result)


def test_a_result_of_another_model_is_refused_and_its_row_is_kept(read):
    loaded = read(VLLM, model="qwen2.5-32b")
    assert loaded.scenarios.is_empty() and "not of the row's model" in str(*loaded.source.errors)
    assert loaded.source.rows.collect()["model"].to_list() == ["Qwen/Qwen2.5-32B"]


def test_a_run_with_a_draft_brings_its_acceptance(read):
    drafted = {"spec_decode_acceptance_length": 2.4, "spec_decode_num_drafts": 100, "spec_decode_draft_tokens": 400}
    assert read(VLLM | drafted).scenarios.select("draft_tokens", "acceptance_length").unique().rows() == [(4, 2.4)]


@pytest.mark.parametrize(("document", "cells", "told"), [
    (VLLM | {"tp": "4"}, {"tp": 2}, "with tp 4, not the row's 2"),
    (SGLANG | {"server_info": {"model_path": MODEL, "dp_size": 2}}, {"gpus": 1}, "with gpus 2"),
    (VLLM | {"tokenizer_id": f"{MODEL}-FP8"}, {"model": MODEL, "precision": "bf16"}, "in fp8"),
    (VLLM | {"precision": "awq"}, {"precision": "fp8"}, "in awq"),
    (VLLM | {"ramp_up_strategy": "linear"}, {}, "rising rate"),
    (AIPERF | {"request_count": {"avg": 80}, "error_request_count": {"avg": 20}}, {}, "20 failed"),
    ({"benchmarks": [ITEM | {"args": STRATEGY, "request_totals": {"successful": 80, "errored": 20}}]}, {}, "20 failed"),
])  # fmt: skip
def test_a_file_that_contradicts_its_row_or_did_not_run_steadily_is_refused(read, document, cells, told):
    loaded = read(document, **cells)
    assert loaded.scenarios.is_empty() and told in str(loaded.source.errors[0])


def test_what_the_file_measured_is_not_lost_to_the_row(read):
    named = read(VLLM | {"tokenizer_id": f"{MODEL}-FP8", "tp": "2", "dp": "2"}, model=MODEL)
    assert named.scenarios.select("precision", "gpus", "batch_size").row(0) == ("fp8", 4, 4)
    for cells in ({"tp": 2}, {"gpu": "4x h100"}):
        assert read(VLLM | {"dp": "2"}, **cells).scenarios.select("gpus", "tp", "batch_size").row(0) == (4, 2, 4)
    drafted = read(VLLM | {"spec_decode_acceptance_length": 1.3}, draft_tokens=3, acceptance_length=2.8)
    assert set(drafted.scenarios["acceptance_length"]) == {1.3} and "acceptance" in str(drafted.source.problems[0])


def test_requests_past_the_rows_batch_are_a_queue_and_no_larger_batch(read):
    loaded = read(VLLM | {"max_concurrency": 12, "mean_ttft_ms": 1500}, batch_size=6)
    assert set(loaded.scenarios["batch_size"]) == {6} and "ttft_ms" not in figures(loaded)


def test_the_load_is_found_where_newer_genai_perf_keeps_it(read):
    config = {"model_names": [MODEL], "perf_analyzer": {"stimulus": {"concurrency": 8}}}
    assert figures(read(AVERAGES | {"input_config": config})) == WHOLE


@pytest.mark.parametrize(("metric", "typed", "value"), [
    ("device_used_bytes", "45 GiB", 45 * 2**30), ("peak_allocated_bytes", "500MB", 5e8), ("tpot_ms", "0.02 s", 20),
    ("mfu", "38%", 0.38), ("tokens_per_s_per_gpu", "7k tokens/s", 7000), ("max_requests_per_s", "90 rpm", 1.5),
    ("fits", "OOM", 0), ("fits", "Yes", 1),
])  # fmt: skip
def test_a_typed_figure_may_have_a_unit_of_its_metric(sheet, metric, typed, value):
    loaded = load(sheet({"model": MODEL, "gpu": "h100", "metric": metric, "value": typed}), measured=True)
    assert figures(loaded) == {metric: pytest.approx(value)}


@pytest.mark.parametrize(("cells", "told"), [
    ({"metric": "tpot_ms", "value": "20 GiB"}, "unit"), ({"metric": "mfu", "value": 38}, "over 1"),
    ({"metric": "p99_ttft_ms"}, "give the mean"), ({"metric": "ttft_ms", "latency_percentile": 99}, "is a mean"),
    ({"metric": "tpot_ms", "requests_per_s": 2}, "loaded_tpot_ms"),
])  # fmt: skip
def test_a_typed_figure_that_is_not_its_metric_is_refused(sheet, cells, told):
    loaded = load(sheet({"model": MODEL, "gpu": "h100", "value": 20} | cells), measured=True)
    assert loaded.scenarios.is_empty() and told in str(*loaded.source.errors)
