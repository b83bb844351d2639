"""Sheets that the first release read keep their answers, or say why they do not."""

import pytest
from conftest import rows_of, run, workbook

M = "llama-3.1-8b"


def estimated(path, *options):
    return run("estimate", path, "--format", "csv", *options)


@pytest.mark.parametrize(("header", "values"), [
    ("Users", [20_000, 300, 5]),
    ("Expected users", [20_000, 300, 5]),
    ("Task", ["inference", "RAG", "summarisation"]),
    ("Quantization", ["yes", "no", "no"]),
    ("System", ["DGX H100", "Cluster B", "laptop"]),
    ("GB/s", [900, 600, 64]),
    ("Max GPUs", [16, 8, 8]),
    ("Adapter", ["LoRA"] * 3),
    ("Max context", ["128K", "32K", "32K"]),
])  # fmt: skip
def test_an_own_column_is_not_taken_for_a_later_one_of_ours(sheet, header, values):
    row = {"model": M, "requests_per_s": 5, "prompt_length": 1000, "output_length": 300}
    own, plain = (estimated(sheet(*rows)) for rows in ([row | {header: x} for x in values], [row] * 3))
    assert own.exit_code == 0 and own.stdout == plain.stdout and f"warning: E1: {header}" in own.stderr


@pytest.mark.parametrize(("title", "is_doubted"), [
    ("Candidate model(s)", False), ("Inference sizing (monthly)", True), ("DRAFT", False),
    ("Name,Q3 plan\nModel,Llama family\nTask,Sizing\nSystem,Support\n", False),
])  # fmt: skip
def test_a_title_changes_no_column(sheet, title, is_doubted):
    table = "model,gpu,requests_per_s,max_ttft_ms", f"{M},h100,20,500"
    titled = estimated(sheet(title, *table))
    assert titled.stdout == estimated(sheet(*table)).stdout
    assert not is_doubted or "is not applied" in titled.stderr


def test_a_table_whose_ids_spell_our_columns_stays_upright(sheet):
    path = sheet("name,model,notes", f"base model,{M},x", "draft model,llama-3.2-1b,y", "quant,mistral-7b,z")
    assert [row["id"] for row in rows_of(estimated(path))] == ["base model", "draft model", "quant"]


@pytest.mark.parametrize(("name", "headers"), [
    ("requests_per_s", ["QPS (forecast)", "QPS (2027)", "QPS (Q3, per s)", "RPS (steady state)", "QPS (worst case)"]),
    ("batch_size", ["Batch (per rank)", "Batch (baseline)", "Batch (power of 2)", "Batch (default: 1)", "Batch (v2)"]),
    ("gpus", ["GPUs (proposed)", "GPUs (leave blank to search)", "GPUs (1, 2, 4 or 8)", "GPUs (blank = auto)"]),
    ("output_length", ["Output length (new tokens)", "Output length (serving only)", "Sequence length (response)"]),
    ("sequence_length", ["Context (prompt + response)", "Context (see note 2)", "Context (e.g. 4,096)"]),
])  # fmt: skip
def test_a_common_remark_in_a_header_is_no_unit(sheet, name, headers):
    plain, *remarked = (estimated(sheet(f'model,gpu,"{x}"', f"{M},h100,2")) for x in (name, *headers))
    assert [(result.exit_code, result.stdout) for result in remarked] == [(0, plain.stdout)] * len(headers)


@pytest.mark.parametrize("header", [
    "Training tokens (e.g. 2B)", "Training tokens (default 1 million)", "Training tokens (planned, lakh)",
    "Deadline (hard, working days)", "GPUs (number of nodes)", "Batch size (current, tokens)",
])  # fmt: skip
def test_a_remark_does_not_hide_a_unit_beside_it(sheet, header):
    result = estimated(sheet(f'model,"{header}"', f"{M},2"))
    assert result.exit_code == 2 and "is not in a unit" in result.stderr


@pytest.mark.parametrize(("name", "word", "means"), [
    ("end_month", "Ongoing", ""), ("growth_per_year", "flat", "0"), ("draft_tokens", "off", "0"),
    ("runs_per_month", "one-off", ""),
])  # fmt: skip
def test_a_plain_word_among_figures_loses_no_row(sheet, name, word, means):
    worded, plain = (run("check", sheet(f"model,qps,{name}", f"{M},5,1", f"{M},5,{x}")) for x in (word, means))
    assert worded.exit_code == 0 and worded.stdout.splitlines()[1:] == plain.stdout.splitlines()[1:]


@pytest.mark.parametrize(("name", "rows"), [
    ("Offers", [["GPU", "Price", "Vendor"], ["H100", "call us", "Dell"], ["L4", "ask in Q3", "HPE"]]),
    ("Measured", [["Model", "Metric", "Value"], [M, "accuracy", 0.9], [M, "MMLU", 66]]),
    ("Measured", [["Model", "GPU", "Result"], [M, "H100", "pass"], [M, "L4", "N/A"]]),
])  # fmt: skip
def test_a_tab_with_our_name_and_headers_and_none_of_our_values_stays_the_users(name, rows):
    work = {"Scenarios": [["model", "gpu"], [M, "h100"]]}
    beside, plain = (estimated(workbook(work | more)) for more in ({name: rows}, {}))
    assert beside.exit_code == 0 and beside.stdout == plain.stdout and f"{name}: has no" in beside.stderr


def test_a_row_that_was_a_comment_is_not_planned_in_silence(sheet):
    assert "warning: row 2: starts with #" in estimated(sheet("id,model", f"#old,{M}", f"new,{M}")).stderr


def test_a_catalogues_own_column_does_not_stop_it(sheet):
    catalog = sheet("gpu,rent,NVLink,Currency", "H100,2.5,900 GB/s,US dollars", "L40S,1,no,US dollars")
    result = run("plan", sheet("model,gpu", f"{M},h100"), "--catalog", catalog, "--no-report", "--format", "csv")
    assert rows_of(result)[0]["usd_per_hour"] == 2.5 and "NVLink" in result.stderr


def test_an_upright_tab_comes_before_a_fuller_one_that_runs_sideways():
    cards = [["model", "mistral-7b", "gpt2"], ["precision", "bf16", "bf16"], ["framework", "vllm", "vllm"]]
    result = estimated(workbook({"Cards": cards, "Plan": [["model", "batch_size"], [M, 7]]}))
    assert [row["batch_size"] for row in rows_of(result)] == [7] and "warning: Plan" in result.stderr


def test_a_list_of_models_does_not_come_before_a_sideways_tab_of_work():
    work = [["model", M, "mistral-7b"], ["batch_size", 7, 9]]
    result = estimated(workbook({"Reference": [["Model", "Params", "Name"], ["gpt2", 0.1, "x"]], "Sizing": work}))
    assert [row["batch_size"] for row in rows_of(result)] == [7, 9]


@pytest.mark.parametrize(("lines", "read_as"), [
    (("Tokens,,", "Input,Output,Model", f"30000,500,{M}"), {"sequence_length": 30_500}),
    (("KV cache,", "Precision,Model", f"fp8,{M}"), {"precision": "bfloat16", "kv_cache_bytes": 2048 * 32 * 2 * 1024}),
    (("Batch size,", ",Model", f"64,{M}"), {"batch_size": 64}),
    (("Lengths (k tokens),", "Model,Context", f"{M},128"), {"sequence_length": 131_072}),
    (("model,cutoff_len,isl,osl", f"{M},32768,,", f"{M},,100,100"), {"sequence_length": 32_768}),
    (("model,max_num_seqs", *[f"{M},256"] * 3, f"{M},ask Bob", f"{M},same"), {"batch_size": 256}),
    (("model,gpu,Context,Context (planned)", f"{M},h100,4096,8192"), {"sequence_length": 4096}),
])  # fmt: skip
def test_what_does_speak_of_a_column_is_still_read(sheet, lines, read_as):
    first = rows_of(estimated(sheet(*lines)))[0]
    assert {name: first[name] for name in read_as} == read_as


@pytest.mark.parametrize(
    ("column", "sign"),
    [("optimizer", "adamw"), ("objective", "dpo"), ("global_batch_size", 64), ("framework", "torchtitan")],
)
def test_users_in_flight_leave_a_training_rows_batch_alone(sheet, column, sign):
    result = estimated(sheet(f"model,{column},batch_size,Concurrent users", f"{M},{sign},4,500", f"{M},,4,500"))
    assert [row["batch_size"] for row in rows_of(result)] == [4, 500] and "no part in training" in result.stderr


def test_a_whole_gpu_keeps_a_name_that_only_resembles_one_of_ours(sheet):
    catalog = sheet("gpu,memory_gib,bandwidth_gbs,bf16_tflops,usd_per_hour", "H100 GPU,40,1800,500,1.9")
    own, ours = rows_of(estimated(sheet("model,gpu", f"{M},H100 GPU", f"{M},h100"), "--catalog", catalog))
    assert (own["gpu"], ours["gpu"]) == ("H100 GPU", "h100-sxm-80gb") and own["limit_bytes"] <= 40 * 2**30 < ours[
        "limit_bytes"
    ]


def test_a_catalogue_may_say_where_its_figures_come_from(sheet):
    catalog = sheet("gpu,Rent (Lambda),Purchase price (from Dell),Memory (HBM3)", "H100,2.5,31000,80")
    result = run("plan", sheet("model,gpu", f"{M},h100"), "--catalog", catalog, "--no-report", "--format", "csv")
    assert (rows_of(result)[0]["usd_per_hour"], rows_of(result)[0]["purchase_usd"]) == (2.5, 31000)
