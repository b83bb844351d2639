"""Headings, blocks and blanks around a table: each is read as meant, or pointed out."""

import pytest
from conftest import workbook

from gauge_batch.schema.problems import InputError
from gauge_batch.store.written_plan import load

M, BIG = "llama-3.1-8b", "llama-3.1-70b"


def warnings(loaded):
    return "\n".join(map(str, loaded.source.warnings))


@pytest.mark.parametrize(("lines", "expected"), [
    (("Model,Input,Output", f"{M},8000,500"), {"sequence_length": [8500], "output_length": [500]}),
    (("Model,In,Out", f"{M},8000,500"), {"sequence_length": [8500], "output_length": [500]}),
    (("Model,Prompt,Completion", f"{M},8000,2000"), {"sequence_length": [10_000], "output_length": [2000]}),
    (("Model,Peak RPM,Avg RPM", f"{M},600,120"), {"requests_per_s": [10], "average_requests_per_s": [2]}),
    ((f"Parameter,{M},{BIG}", "Precision,fp8,int4", "Batch,8,16"), {"batch_size": [8, 16]}),
    ((f"Parameter,{M}", "Batch,8"), {"batch_size": [8]}),
    (("Parameter,Unit,Chat", f"Model,,{M}", "TTFT,s,2", "TPOT,〃,0.05"), {"max_tpot_ms": [50]}),
    (("Parameter,Chat,Assumption / source", f"Model,{M},Chosen by us", "QPS,10,Logs"), {"requests_per_s": [10]}),
    ((f"Model,{M},", "QPS,6,from the logs"), {"requests_per_s": [6]}),
    (("Scenario,Chat,Help", f"Model,{M},{BIG}", "QPS,10,2"), {"requests_per_s": [10, 2]}),
    (("Model,Batch", "Small models,", f"{M},8", "Large models,", f"{BIG},4"), {"batch_size": [8, 4]}),
    (("Model,QPS", f"{M},6", ",", "Notes,", "Source: the logs,"), {"requests_per_s": [6]}),
    (("Model,QPS", f"{M},6", ",", "Q2 2027,", "Model,QPS", f"{M},12"), {"requests_per_s": [6, 12]}),
    (("Team,Model,QPS", f"Ads,{M},4", "Ads Total,,4", "Grand Total,,4"), {"requests_per_s": [4]}),
    (("Model,Batch", "A preset or an id,Requests at once", f"{M},4"), {"batch_size": [4]}),
    (("Model,Framework", "Llama v3.1 8B,vLLM 0.6.3"), {"framework": ["vllm"]}),
    (("Model,Max seq len,Input,Max new tokens", f"{M},8192,Text + image,300"), {"sequence_length": [8192]}),
    (("Scenario,Model", "Support chat,Mistral Nemo"), {"id": ["Support chat"]}),
    (("GPU,Model,TP", f"H100,{M},2", f",{M},"), {"tp": [2, None]}),
    (("Model,Offload", f"{M},optimizer"), {"offload": ["optimizer"]}),
    ((f"Model,{M}", ",", "Offload,optimizer", "Optimizer,adamw"), {"offload": ["optimizer"]}),
])  # fmt: skip
def test_it_is_read_as_meant(sheet, lines, expected):
    loaded = load(sheet(*lines))
    assert loaded.scenarios.select(list(expected)).to_dict(as_series=False) == expected
    assert not loaded.source.errors and not warnings(loaded)


@pytest.mark.parametrize(
    "header", ["Response", "Completion", "Input", "Response (ms)", "Response (avg)", "Avg RPM", "Output ($/M)", "Out"]
)
def test_half_of_a_pair_is_not_used_and_stops_nothing(sheet, header):
    loaded = load(sheet(f"Model,{header}", f"{M},80"))
    assert loaded.scenarios.select("sequence_length", "output_length").rows() == [(None, None)]
    assert "is not used" in str(loaded.source.problems[0])


def test_prices_of_input_and_output_are_no_lengths(sheet):
    loaded = load(sheet(",API price,", "Model,Input,Output", f"{M},3,15"))
    assert loaded.scenarios.select("sequence_length", "output_length").rows() == [(None, None)]


@pytest.mark.parametrize(("lines", "warning"), [
    ((f"Model,{M},{BIG}", "Traffic (per minute),,", "Request rate,600,120"), "A2: Traffic (per minute): names a unit"),
    ((f"Model,{M}", "QPS,3", "Targets (p99),", "TTFT,2000"), "names a percentile"),
    (("All runs in FP8,", f"Model,{M}", "QPS,3"), "names a precision"),
    (("Fine-tuning calculator,", ",", f"Model,{M}", "Batch,8"), "speaks of training"),
    (("Model,QPS,Batch", f"{M},5,", "Training,,", f"{M},,8"), "speaks of training"),
    (("Model,Batch", f"{M},8", "All at sequence length 32768,"), "row 3: is a heading or a footnote"),
    (("Mode,Model", f"Training,{M}", f",{BIG}"), "row 3: leaves mode blank"),
    (("Team,Model,QPS,Batch", f"Ads,{M},10,4", f",{BIG},,4"), "leaves requests_per_s blank"),
    (("Model,Request rate", ",per min", f"{M},600", ",", "Model,Request rate", f"{M},120"), "B5: requests_per_s"),
    (("GPU,Price per hour,", "H100,2.5,", ",,", "Name,Model,QPS", f"chat,{M},10"), "row 1: heads prices"),
    (("Precision,GPU", "fp8,H100", ",", "Model,Batch", f"{M},8"), "its precision is above the header"),
    (("Headroom,30%", ",", "Model,QPS", f"{M},3"), "its headroom is a setting"),
    (("Model,QLoRA,Optimizer", f"{M},yes,adamw"), "QLoRA: is a column of your own"),
    (("Model,INT4", f"{M},x"), "INT4: is a column of your own"),
    (("Model,H100", f"{M},2"), "H100: is a column of your own"),
    (("Model,Config", f"{M},8xH100 TP8"), "Config: is a column of your own"),
    (("Model,QPS,TTFT", f"{M},3,2"), "looks like seconds"),
    (("Model,QPS,TPOT", f"{M},3,0.05"), "looks like seconds"),
    (("Model,Training tokens", f"{M},30"), "add M or B"),
    (("Model,QPS", f"{M},500000/day"), "spread evenly"),
])  # fmt: skip
def test_what_is_not_applied_is_pointed_out(sheet, lines, warning):
    loaded = load(sheet(*lines))
    assert warning in warnings(loaded) and not loaded.source.errors


@pytest.mark.parametrize("model", ["Mistral Large", "mixtral", "Llama 71B for the chat"])
def test_an_unknown_model_alone_in_its_row_is_refused_and_no_heading(sheet, model):
    (error,) = load(sheet("Model,Batch", f"{M},8", f"{model},")).source.errors
    assert error.cell == "A3" and "is not a preset" in error.message


def test_a_limit_is_doubted_in_the_table_that_has_it(sheet):
    lines = "Model,QPS,Sequence length", f"{M},5,2048", ",,", "Model,QPS,Context window", f"{M},5,8192"
    assert [problem.cell for problem in load(sheet(*lines)).source.warnings] == ["C5"]


def test_a_price_list_beside_the_scenarios_is_doubted(sheet):
    loaded = load(sheet("Model,QPS,,GPU,Price per hour", f"{M},10,,H100,2.5"))
    assert "pins each row's GPU; if it starts a list of prices" in warnings(loaded)


def test_a_table_under_a_list_of_values_is_refused_with_its_row(sheet):
    with pytest.raises(InputError, match="a table from row 4"):
        load(sheet(f"Model,{M}", "Precision,fp8", ",", "Batch size,Sequence length", "8,2048"))


def test_an_upright_table_with_no_header_for_its_models_is_not_turned(sheet):
    with pytest.raises(InputError, match="no column named model"):
        load(sheet("Scenario,Model used", f"chat,{M}", f"rag,{BIG}"))


def test_a_merged_unit_covers_each_column():
    rows = [["Model", "QPS", "TTFT", "TPOT"], [None, None, "seconds"], [M, 3, 2, 0.05]]
    loaded = load(workbook({"S": rows}, lambda book: book["S"].merge_cells("C2:D2")))
    assert loaded.scenarios.select("max_ttft_ms", "max_tpot_ms").rows() == [(2000, 50)]


@pytest.mark.parametrize(("tabs", "warning"), [
    ({"S": [["Name", "Model"], ["a", M]], "Traffic": [["Name", "QPS", "TTFT"], ["a", 10, 500]]}, "Traffic: gives"),
    ({"S": [["Model"], [M]], "Runs": [["Checkpoint", "Deadline"], [BIG, 7]]}, "Runs: looks like scenarios"),
    ({"Fine-tuning": [["Model", "Batch"], [M, 3]]}, "has a name that speaks of training"),
])  # fmt: skip
def test_a_tab_that_says_more_than_its_rows_is_pointed_out(tabs, warning):
    assert warning in warnings(load(workbook(tabs)))
