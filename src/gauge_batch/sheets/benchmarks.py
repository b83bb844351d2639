"""The result files of serving benchmarks: vLLM's, SGLang's, guidellm's, AIPerf's and GenAI-Perf's."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gauge_batch.schema.problems import CellError

FULL_SHARE = 0.9  # of its slots, or of its offered load, that a steady run reaches
QUEUED = 1.25  # requests in flight, over those that are decoding
SLACK = 0.05  # by which the means of a run may overstate the requests in it
OVERCOUNT = 1.5  # GenAI-Perf 24.11 and 24.12 counted streamed output several times
MOST_FAILED_SHARE = 0.1
Json = Mapping[str, Any]


class Run(NamedTuple):
    """Means over a whole server. Lengths are as measured, since the nominal ones can be twice as long."""

    prompt_tokens: float
    output_tokens: float
    requests_per_s: float
    ttft_ms: float | None
    tpot_ms: float | None
    concurrency: float | None  # as asked for
    offered_per_s: float | None
    cells: Json  # what the file says of the scenario
    remark: str = ""
    copies: int = 1  # of the model, behind the one address


class Reading(NamedTuple):
    """A run as requests always in flight, with those of its figures that hold for such a loop."""

    in_flight: float
    figures: dict[str, float]
    remark: str


def runs_of(content: bytes) -> list[Run]:
    try:
        found = [run for document in _documents(content) for run in _runs(document)]
    except CellError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RecursionError):
        raise CellError("is not a whole result of vLLM, SGLang, guidellm or AIPerf, or completed no request") from None
    numbers = [value for run in found for value in run[:3]]
    if not found or not all(0 < value < math.inf for value in numbers):
        raise CellError("holds no run, or one that completed no request")
    return found


def _documents(content: bytes) -> list[Json]:
    """One object, or one on each line."""
    try:
        return [json.loads(content)]
    except json.JSONDecodeError:
        return [json.loads(line) for line in content.splitlines() if line.strip()]


def _runs(document: Json) -> Iterator[Run]:
    if "benchmarks" in document:
        model = document.get("config", {}).get("spec", {}).get("backend", {}).get("model")
        yield from (_of_guidellm(item, model) for item in document["benchmarks"])
    elif "input_config" in document:
        yield _of_aiperf(document)
    elif "total_input_tokens" in document:
        yield _of_bench_serve(document)
    else:
        raise CellError("is not a result of vllm bench serve, SGLang's benchmark, guidellm or AIPerf")


def _positive(value: Any) -> float | None:
    """Rates may be "inf" or "trace", and a saturated run can report a negative time."""
    return float(value) if isinstance(value, int | float) and 0 < value < math.inf else None


def _check_failures(failed: float | None, completed: float | None) -> None:
    if failed and completed and failed > MOST_FAILED_SHARE * (failed + completed):
        raise CellError(f"has {failed:,.0f} failed requests beside {completed:,.0f} completed; run it again")


def _of_bench_serve(result: Json) -> Run:
    """vLLM's and SGLang's share their keys."""
    _check_failures(result.get("failed"), result["completed"])
    if result.get("ramp_up_strategy"):
        raise CellError("has a rising rate, and so no steady figure; run it with --max-concurrency")
    # `--metadata` puts what the user knows of the placement at the top.
    cells = {name: result.get(name) for name in ("gpu", "gpus", "tp", "pp", "ep", "framework", "precision")}
    cells["model"] = result.get("tokenizer_id") or result.get("model_id")
    cells["acceptance_length"] = _positive(result.get("accept_length") or result.get("spec_decode_acceptance_length"))
    if result.get("spec_decode_num_drafts"):
        cells["draft_tokens"] = round(result["spec_decode_draft_tokens"] / result["spec_decode_num_drafts"])
    if server := result.get("server_info"):
        tp, pp = server.get("tp_size", 1), server.get("pp_size", 1)
        copies, groups = server.get("dp_size", 1), server.get("attn_dp_size") or 1
        if server.get("enable_dp_attention") and groups == 1:  # the older spelling
            copies, groups = 1, copies
        cells |= {
            "model": server.get("model_path"), "framework": "sglang", "gpus": tp * pp * copies, "tp": tp // groups,
            "pp": pp, "attention_dp": groups if groups > 1 else None,
            "draft_tokens": server.get("speculative_num_steps") if cells["acceptance_length"] else None,
            "ep": server.get("ep_size"), "precision": "fp8" if server.get("quantization") == "fp8" else None,
            "kv_precision": "fp8" if "fp8" in str(server.get("kv_cache_dtype")) else None,
        }  # fmt: skip
    return Run(
        result["total_input_tokens"] / result["completed"],
        result["total_output_tokens"] / result["completed"],
        float(result["request_throughput"]),
        _positive(result.get("mean_ttft_ms")),
        _positive(result.get("mean_tpot_ms")),
        _positive(result.get("max_concurrency")),
        _positive(result.get("request_rate")),
        cells,
        copies=max(int(result.get("dp") or 1), 1),
    )


def _of_guidellm(item: Json, model: str | None) -> Run:
    def mean(name: str) -> Any:
        return item["metrics"][name]["successful"]["mean"]

    totals = item["metrics"].get("request_totals") or item.get("request_totals") or {}
    _check_failures(totals.get("errored"), totals.get("successful"))
    strategy = (item.get("config") or item["args"])["strategy"]
    streams = {"synchronous": 1, "concurrent": strategy.get("streams") or strategy.get("max_concurrency")}
    return Run(
        float(mean("prompt_token_count")),
        float(mean("output_token_count")),
        float(mean("requests_per_second")),
        _positive(mean("time_to_first_token_ms")),
        _positive(mean("inter_token_latency_ms")),  # its time per output token may include the first
        _positive(streams.get(strategy["type_"])),
        _positive(strategy.get("rate")),
        {"model": model or item.get("worker", {}).get("backend_model")},
    )


def _of_aiperf(result: Json) -> Run:
    def mean(name: str) -> Any:
        return (result.get(name) or {}).get("avg")

    _check_failures(mean("error_request_count"), mean("request_count"))
    config = result["input_config"]
    phases = [phase for phase in config.get("phases", ()) if not phase.get("exclude_from_results")]
    load = (phases or [config.get("loadgen") or config.get("perf_analyzer", {}).get("stimulus") or config])[-1]
    tokenizer = config.get("tokenizer")
    names = config.get("model") or config.get("model_names")
    names = names or [item["name"] for item in config.get("models", {}).get("items", ())]
    run = Run(
        float(mean("input_sequence_length")),
        float(mean("output_sequence_length")),
        float(mean("request_throughput")),
        _positive(mean("time_to_first_token")),
        _positive(mean("inter_token_latency")),
        _positive(load.get("concurrency")),
        _positive(load.get("rate") or load.get("request_rate")),
        {"model": (isinstance(tokenizer, dict) and tokenizer.get("name")) or next(iter(names), None)},
    )
    asked = _positive(config.get("output_tokens_mean"))
    if asked and asked > 1 and run.tpot_ms and run.output_tokens > OVERCOUNT * asked:
        remark = f"counts {run.output_tokens:,.0f} output tokens where {asked:,.0f} were asked for, so those are taken"
        tpot_ms = run.tpot_ms * (run.output_tokens - 1) / (asked - 1)
        return run._replace(output_tokens=asked, tpot_ms=tpot_ms, remark=remark)
    return run


def reading(run: Run, slots: float | None) -> Reading:
    """Requests in flight follow from the rate and the time that each takes (Little's law). `slots` are the row's."""
    decoding = run.requests_per_s * (run.tpot_ms or 0) * (run.output_tokens - 1) / 1e3
    in_flight = decoding + run.requests_per_s * (run.ttft_ms or 0) / 1e3
    throughput = {"tokens_per_s_per_gpu": run.requests_per_s * run.output_tokens}
    tpot = {"tpot_ms": run.tpot_ms} if run.tpot_ms else {}
    if run.concurrency and not run.offered_per_s:
        if not (run.tpot_ms and run.ttft_ms):  # as without streaming
            return Reading(run.concurrency, throughput, "has no time for each token, so its throughput alone counts")
        if slots and decoding / slots <= 1 + SLACK < in_flight / slots and slots < QUEUED * decoding:
            remark = "was sent more requests than the row's batch_size and decoded no more, so its first tokens are"
            return Reading(slots, throughput | tpot, f"{remark} taken to have queued")
        if in_flight >= FULL_SHARE * run.concurrency:
            return Reading(run.concurrency, throughput | tpot | {"ttft_ms": run.ttft_ms}, "")
        remark = "was too short to keep its slots full, so it counts at its mean concurrency, and not its first tokens"
        # Where most were waiting, the server took fewer at a time than it was sent.
        return Reading(in_flight if in_flight < 2 * decoding else decoding, throughput | tpot, remark)
    if not run.tpot_ms:
        return Reading(in_flight, {}, "has neither a concurrency nor a time for each token, and is passed over")
    # A short run's rate strays from the one asked for, so an overload must also show as a queue.
    is_queued = in_flight > max(QUEUED * decoding, 2)
    if run.offered_per_s and (run.requests_per_s >= FULL_SHARE * run.offered_per_s or not is_queued):
        return Reading(in_flight, tpot, "has random arrivals, so only its time per output token counts")
    return Reading(decoding, throughput, "was overloaded, so only its throughput counts")
