"""Sheets as other people lay them out and name their columns. Nothing that looks like an input is lost in silence."""

import openpyxl
import pytest
import xlsxwriter
from conftest import rows_of, run, workbook

import gauge_batch
from gauge_batch.store.written_plan import load

M = "llama-3.1-8b"


def cells(path, *names):
    loaded = load(path)
    assert not loaded.source.errors
    return loaded.scenarios.select(names).rows()


@pytest.mark.parametrize(
    "lines",
    [
        ["id,a,b", f"model,{M},{M}", "batch_size,16,4", "sequence_length,4096,512"],
        ["name,unit,a,b", f"model,,{M},{M}", "batch_size,,16,4", "sequence_length,tokens,4096,512"],
        ["id,model,batch,seq_len", f"a,{M},16,4096", "", "id,model,seq_len,batch", f"b,{M},512,4"],
        ["Serving", "id,model,batch,seq", f"a,{M},16,4096", "", "More", "id,seq,model,batch,gpu", f"b,512,{M},4,l4"],
        ["id,model,Work,", ",,Batch,Sequence length", f"a,{M},16,4096", f"b,{M},4,512"],
        [",,Work,", "id,model,Batch,Sequence length", f"a,{M},16,4096", f"b,{M},4,512"],
        ["id,model,batch,seq_len", f"a,{M},16,4096", f"b,{M},4,512", "Total,2,20,"],
        ["ID,Name,Model,Batch,Seq len,Content", f"a,Chat,{M},16,4096,faq", f"b,Search,{M},4,512,wiki"],
    ],
    ids=["turned", "turned with units", "two tables", "titled tables", "names below", "groups above", "total", "own"],
)  # fmt: skip
def test_every_layout_gives_the_same_scenarios(sheet, lines):
    assert cells(sheet(*lines), "id", "batch_size", "sequence_length") == [("a", 16, 4096), ("b", 4, 512)]


def test_a_list_of_names_and_values_is_one_scenario(sheet):
    loaded = load(sheet("parameter,value", f"model_name,{M}", "num_decoder_layers,4", "micro_batch_size,8"))
    assert loaded.scenarios.select("num_hidden_layers", "batch_size").rows() == [(4, 8)]
    assert not loaded.source.own_columns


@pytest.mark.parametrize("group", ["Latency (s)", "Latency in seconds"])
@pytest.mark.parametrize(("above", "below"), [("model", ""), ("", "model"), ("model", "model")])
def test_a_group_gives_its_unit_to_the_limits_under_it(sheet, group, above, below):
    path = sheet(f"{above},{group},", f"{below},TTFT,TPOT", f"{M},2,0.05")
    assert cells(path, "max_ttft_ms", "max_tpot_ms") == [(2000, 50)] and not load(path).source.warnings


@pytest.mark.parametrize(
    ("title", "header", "warned"),
    [
        ("Time limits in weeks", "deadline", "deadline_days"), ("All counts in millions; Q3", "train_tokens", "unit"),
        ("Fine-tuning", "batch", "training"), ("Plans in Europe (draft)", "deadline", None),
        ("Time limits in days", "deadline", None), ("Fine-tuning", "train_tokens", None),
    ],
)  # fmt: skip
def test_a_title_is_not_applied_but_pointed_out_where_it_would_matter(sheet, title, header, warned):
    value = 30_000 if header == "train_tokens" else 3
    loaded = load(sheet(title, f"model,{header}", f"{M},{value}"))
    assert value in loaded.scenarios.select("deadline_days", "train_tokens", "batch_size").row(0)
    assert [warned in str(problem) for problem in loaded.source.warnings] == [True] * bool(warned)


def test_a_group_gives_its_percentile_too(sheet):
    path = sheet(',"Latency, p99 (s)",', "model,TTFT,TPOT", f"{M},2,0.05")
    assert cells(path, "max_ttft_ms", "ttft_percentile", "tpot_percentile") == [(2000, 99, 99)]


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["All limits are p99", "model,ttft", f"{M},2"], "percentile"),
        (["model,ttft", f"{M},2", "# times in seconds"], "unit"),
        (["model,ttft,notes", f"{M},2,in seconds"], "unit"),
        (["model,ttft,Note: times in seconds", f"{M},2"], "unit"),
        (["Parameter,Value,Notes", f"model,{M},", "ttft,2,seconds"], "unit"),
        (["model,ttft (s),notes", f"{M},0.002,in seconds"], None),
        (["model,ttft,owner,notes", f"{M},2,Ana,in review per Bo"], None),
    ],
    ids=["title", "footnote", "notes", "beside", "turned", "as the header says", "plain"],
)
def test_what_a_note_says_of_the_figures_gets_a_warning(sheet, lines, said):
    loaded = load(sheet(*lines))
    assert loaded.scenarios["max_ttft_ms"].to_list() == [2]
    told = [problem.message.split()[2] for problem in loaded.source.warnings if "not applied" in problem.message]
    assert told == [f"{said},"] * bool(said)


@pytest.mark.parametrize(
    ("own", "warns"),
    [
        ({"Type": "training"}, True), ({"Kind": "LoRA", "mode": "training"}, True), ({"Format": "fp8"}, True),
        ({"Unit": "weeks"}, True), ({"Start": 7}, True), ({"Type": "chat"}, False), ({"Business unit": "EU"}, False),
        ({"Team": "inference", "mode": "inference"}, False),
    ],
    ids=str,
)  # fmt: skip
def test_a_column_of_your_own_is_also_judged_by_its_values(sheet, own, warns):
    assert bool(load(sheet({"model": M} | own)).source.warnings) == warns


@pytest.mark.parametrize(
    ("row", "read_as"),
    [
        ({"isl": 4000, "osl": 500}, {"sequence_length": 4500, "output_length": 500}),
        ({"prompt_size": 3000, "token_size": 200}, {"sequence_length": 3200, "output_length": 200}),
        ({"Input Output Length": 1024}, {"sequence_length": 2048, "output_length": 1024}),
        ({"Hardware": "Nvidia H100 GPU", "Num of Hardware": 4}, {"gpu": "h100-sxm-80gb", "gpus": 4}),
        ({"gpu_model": "L40S", "number_gpus": "2.0"}, {"gpu": "l40s", "gpus": 2}),
        ({"task": "pre_train", "mbs": 2, "gbs": 64}, {"mode": "training", "batch_size": 2, "global_batch_size": 64}),
        ({"Quantization": "INT4", "Batch Size": 1, "Concurrent Users": 50}, {"precision": "int4", "batch_size": 50}),
        ({"Avg input tokens": 900, "Avg output tokens": 100}, {"sequence_length": 1000, "output_length": 100}),
        ({"adapter": "qlora"}, {"mode": "training", "method": "qlora"}),
        ({"backend": "trtllm", "mode": "agg"}, {"framework": "tensorrt-llm", "mode": "inference"}),
        ({"model": "llama3", "size": "70b"}, {"parameters": 70_553_706_496}),
    ],
    ids=lambda row: next(iter(row)),
)
def test_other_tools_names(estimate, row, read_as):
    found = estimate(**{"model": M} | row)
    assert {name: found[name] for name in read_as} == read_as


def test_a_typical_prompt_does_not_refuse_a_row_that_states_its_context(sheet):
    path = sheet({"model": M, "Context": "8k", "Avg input tokens": 900, "Avg output tokens": 100})
    assert cells(path, "sequence_length", "output_length") == [(8192, 100)]
    assert "whole length" in str(*load(path).source.warnings)


def test_estimate_in_python_warns_of_a_column_that_may_matter(sheet):
    with pytest.warns(UserWarning, match="Latency budget"):
        gauge_batch.estimate(sheet({"model": M, "Latency budget": 900}))


def test_what_was_assumed_is_said(sheet):
    said = run("estimate", sheet({"model": M, "batch": 1, "Concurrent Users": 50})).stderr
    assert "requests in flight" in said and "planned as inference" in said
    assert not run("estimate", sheet({"model": M, "optimizer": "none"})).stderr


def test_a_column_that_sounds_important_is_on_the_first_screen_and_a_plain_one_is_not(sheet, tmp_path):
    result = run("plan", sheet({"model": M, "gpu": "h100", "Latency budget": 900, "Owner": "Ana"}, name="a.csv"))
    assert (
        result.exit_code == 0 and "warning: C1: Latency budget" in result.stderr and "warning: D1" not in result.stderr
    )
    assert "Latency budget" in (tmp_path / "reports/a.html").read_text(encoding="utf-8").partition("<nav")[0]
    assert "Latency budget" in openpyxl.load_workbook("reports/a.xlsx")["Summary"]["A4"].value


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("Chats per day", 900), ("Queries per month (M)", 30), ("Msgs/hr", 40), ("DAU", 1000), ("Seats", 400),
        ("nnodes", 2), ("Wall time", "24h"), ("Uptime", "99.9%"), ("bf16", "true"), ("enable_prefix_caching", "yes"),
        ("Interconnect", "PCIe"), ("Input/Output", "3/1"), ("SKU", "8x H100"), ("Stack", "vLLM"), ("Stage", "DPO"),
        ("8192", "x"), ("Due date", "2027-03-01"), ("Instance", "p5.48xlarge"), ("Tenants", 20),
    ],
)  # fmt: skip
def test_an_unused_column_of_load_time_or_layout_gets_a_warning(sheet, header, cell):
    loaded = load(sheet({"model": M, header: cell}))
    assert loaded.scenarios.height == 1
    assert [(warning.cell, warning.column) for warning in loaded.source.warnings] == [("B1", header)]


def test_the_same_words_over_names_get_no_warning(sheet):
    own = {"Clients": "Acme", "Stage": "pilot", "Cost centre": 4090, "Priority": 1, "Flash": "news", "SKU": "ML-7"}
    assert not load(sheet({"model": M} | own)).source.warnings


@pytest.mark.parametrize("header", ["ISL/OSL", "ISL, OSL", "Input / Output Length", "Prompt/completion (tokens)"])
def test_both_lengths_in_one_cell(sheet, header):
    pairs = ["1024/128", "128, 2048", "8,192 / 1k", "500x100"]
    path = sheet(*({"model": M, header: pair} for pair in pairs))
    assert cells(path, "sequence_length", "output_length") == [(1152, 128), (2176, 2048), (9216, 1024), (600, 100)]


@pytest.mark.parametrize("cell", ["128,128", "3:1", "128/128, 1024/128", "0.15/0.60"])
def test_what_is_not_one_pair_of_lengths_is_left_out_with_a_warning(sheet, cell):
    loaded = load(sheet({"model": M, "Input/Output Length": cell}))
    assert loaded.scenarios["sequence_length"].to_list() == [None]
    assert "is not one pair" in str(*loaded.source.warnings)


def test_a_pair_of_lengths_gives_way_to_our_column_and_survives_a_written_plan(sheet):
    loaded = load(sheet({"model": M, "ISL/OSL": "1024/128", "gen_len": 64}))
    assert loaded.scenarios["output_length"].to_list() == [64] and "'gen_len'" in str(*loaded.source.warnings)
    assert run("plan", sheet({"model": M, "gpu": "h100", "ISL/OSL": "1024/128"}, name="a.csv")).exit_code == 0
    assert cells("reports/a.xlsx", "sequence_length", "output_length") == [(1152, 128)]


def test_a_visible_tab_wins_and_every_other_that_could_matter_is_named():
    tabs = {
        "Scenarios": [["model"], ["gpt2"]], "Q3": [["id", "model"], ["q3", M]], "Settings": [["Author", "Ana"]],
        "GPU prices": [["gpu", "usd_per_hour"], ["h100", 2]],
    }  # fmt: skip

    def hide(book):
        book["Scenarios"].sheet_state, book.active = "hidden", 1

    result = run("estimate", workbook(tabs, hide), "--format", "csv")
    assert result.exit_code == 0 and [row["id"] for row in rows_of(result)] == ["q3"]
    assert all(said in result.stderr for said in ("Scenarios, hidden", "warning: GPU prices", "note: Settings"))


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([["Sequence length", 8192], ["Batch size", 16]], "gives sequence_length, batch_size"),
        ([["Precision: fp8"]], "gives precision"),
        ([["horizon_months", 24]], "name the tab Settings"),
        ([["Item", "Qty", "Unit price"], ["XE9680 8x H100", 2, 250_000]], "looks like prices"),
        ([["gpu", "result"], ["H100", "run.json"]], "name the tab Measured"),
        ([["Item", "Monthly"], ["8x H100", 15_000]], "looks like prices"),
    ],
)
def test_a_tab_of_assumptions_or_with_a_quote_gets_a_warning(rows, said):
    (warning,) = load(workbook({"Jobs": [["model"], [M]], "Other": rows})).source.warnings
    assert warning.sheet == "Other" and said in warning.message


def test_a_tab_with_our_name_that_lists_gpus_in_its_own_way_gets_a_warning():
    (warning,) = load(workbook({"Jobs": [["model"], [M]], "GPUs": [["Card", "We own"], ["H100", 16]]})).source.warnings
    assert warning.sheet == "GPUs" and "is not read" in warning.message


def test_a_tab_of_other_things_gets_none():
    other = [["Author", "Ana"], ["Context", "the spring review"], ["Lunch", "Price"], ["Soup", 4]]
    assert not load(workbook({"Jobs": [["model"], [M]], "Other": other})).source.problems


def test_values_above_the_header_get_a_warning_and_do_not_turn_the_sheet(sheet):
    loaded = load(sheet("Sequence length,8192", "Precision,fp8", "Author,Ana", "", "model,batch", f"{M},4"))
    assert loaded.scenarios["batch_size"].to_list() == [4] and not loaded.source.errors
    first, second = map(str, loaded.source.warnings)
    assert "its sequence_length is above the header" in first and "its precision" in second


def test_sideways_the_heading_of_a_section_may_be_a_name_of_ours(sheet):
    path = sheet(",a,b", "MODEL,,", f"Model,{M},gpt2", "WORKLOAD,,", "Batch,1,2")
    assert cells(path, "id", "batch_size") == [("a", 1), ("b", 2)]


def test_a_hidden_column_is_read_with_a_warning():
    path = workbook(
        {"S": [["model", "gpu"], [M, "l4"]]}, lambda b: setattr(b["S"].column_dimensions["B"], "hidden", True)
    )
    assert cells(path, "gpu") == [("l4",)] and "is hidden" in load(path).source.warnings[0].message


def test_a_list_that_excel_took_for_a_number_is_refused_with_both_readings():
    path = workbook(
        {"S": [["model", "batch_size"], [M, 64128]]}, lambda b: setattr(b["S"]["B2"], "number_format", "#,##0")
    )
    assert "write 64128, or 64, 128" in load(path).source.errors[0].message


def test_the_zero_that_a_library_stores_for_a_formula_is_no_value():
    with xlsxwriter.Workbook("a.xlsx") as book:
        tab = book.add_worksheet()
        tab.write_row(0, 0, ["model", "optimizer", "zero"])
        tab.write_row(1, 0, [M, "adamw", "=1+2"])
    assert "formula with no stored value" in load("a.xlsx").source.errors[0].message


def test_odd_ids_are_planned_and_come_back_from_the_workbook(sheet):
    ids = ["#chat", "#ML-12", "a_x000D_b"]
    assert (
        run("plan", sheet(*({"id": name, "model": "gpt2", "gpu": "l4"} for name in ids), name="a.csv")).exit_code == 0
    )
    assert cells("reports/a.xlsx", "id") == [(name,) for name in ids]


def test_a_header_alone_is_not_read_sideways(sheet):
    assert "has a header but no scenarios" in run("estimate", sheet("id,model,precision,batch_size")).stderr
