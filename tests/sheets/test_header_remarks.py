"""Words beside a header's name: which are units, which are remarks, and which change the column."""

import pytest
from conftest import run, workbook

from gauge_batch.store.written_plan import load

M = "llama-3.1-8b"


def read(path, *names, **more):
    loaded = load(path, **more)
    warnings = [problem.message for problem in loaded.source.problems if problem.severity == "warning"]
    return loaded.scenarios.select(names).row(0), " ".join(warnings)


@pytest.mark.parametrize(("header", "per_s", "warning"), [
    ("QPS (peak hour)", 7200, ""), ("Requests per second (busy hour)", 7200, ""), ("RPS (launch day)", 7200, ""),
    ("QPS (current year)", 7200, ""), ("Request rate (per s, peak hour)", 7200, ""),
    ("Daily peak QPS", 7200, "is read as per second"), ("Peak QPS (monthly)", 7200, "is read as per second"),
    ("QPS (hourly)", 2, "is converted"), ("Request rate (peak hour)", 2, "is converted"),
    ("Peak QPS (per hour)", 2, "is converted"), ("Request rate (hourly)", 2, ""), ("Peak hourly requests", 2, ""),
])  # fmt: skip
def test_a_period_in_which_a_load_is_taken_is_not_its_unit(sheet, header, per_s, warning):
    (load_per_s,), said = read(sheet(f'model,"{header}"', f"{M},7200"), "requests_per_s")
    assert load_per_s == per_s and warning in said and bool(said) == bool(warning)


def test_so_too_for_the_average_and_in_a_row_under_the_header(sheet):
    path = sheet("model,QPS,Average QPS (daily)", ",peak hour,", f"{M},200,100")
    assert read(path, "requests_per_s", "average_requests_per_s")[0] == (200, 100)


@pytest.mark.parametrize("header", ["QPS (US)", "TTFT (US)"])
def test_a_country_is_no_unit_of_time(sheet, header):
    assert run("check", sheet(f"model,{header}", f"{M},200")).exit_code == 2


@pytest.mark.parametrize(("header", "beside", "lengths"), [
    ("Context length (including output)", "osl", (4000, 1000)),
    ("Sequence length (incl. prompt)", "osl", (4000, 1000)),
    ("Context (with the response)", "osl", (4000, 1000)),
    ("Sequence length (max prompt)", "osl", (5000, 1000)),
    ("Sequence length (max response)", "isl", (5000, 4000)),
    ("Max length (new tokens)", "isl", (5000, 4000)),
])  # fmt: skip
def test_brackets_tell_the_whole_length_from_one_half(sheet, header, beside, lengths):
    path = sheet(f"model,{header},{beside}", f"{M},4000,1000")
    assert read(path, "sequence_length", "output_length")[0] == lengths


def test_a_measured_latency_is_no_limit(sheet):
    (limit_ms,), said = read(sheet("model,qps,TTFT (actual)", f"{M},5,90"), "max_ttft_ms")
    assert limit_ms is None and "measurement" in said


def test_a_remark_that_may_narrow_a_column_gets_a_warning(sheet):
    plain = sheet("model", M)
    assert "every row" in read(sheet("model,Batch size (training)", f"{M},4"), "model")[1]
    assert not read(sheet("model,optimizer,Grad accum (training only)", f"{M},adamw,4"), "model")[1]
    assert "first month" in read(plain, "model", catalog=sheet("gpu,Owned (2028)", "h100,16"))[1]
    assert "for a year" in read(plain, "model", settings_file=sheet("setting,value", "Budget (FY27),500000"))[1]


def test_a_range_over_a_time_may_hint_at_another_unit(sheet):
    result = run("check", sheet("model", M), "--settings", sheet("setting,value", "Horizon (1-5),3"))
    assert result.exit_code == 2 and "is not in a unit" in result.stderr


def test_a_remark_over_an_offers_term_is_no_unit(sheet):
    offers = sheet("gpu,gpus,Term (agreed),Price", "h100,8,12,20")
    assert load(sheet("model", M), offers=offers).offers.filter(origin="yours")["term"].to_list() == ["1y"]


@pytest.mark.parametrize(("name", "rows", "looks_like"), [
    ("Quotes", [["Provider", "Instance", "Price ($/hr)"], ["AWS", "p5.48xlarge", 55.04]], "prices"),
    ("Pricing", [["Provider", "Card type", "$/hr"], ["AWS", "L4", 0.8]], "prices"),
    ("Offers", [["Size", "Cost"], ["ND96isr_H100_v5", 98]], "prices"),
    ("Measured", [["gpu", "batch", "tokens/s"], ["h100", 8, 2500]], "measured runs"),
])  # fmt: skip
def test_a_tab_of_quotes_or_runs_that_is_not_read_gets_a_warning(name, rows, looks_like):
    assert f"looks like {looks_like}" in read(workbook({"Scenarios": [["model"], [M]], name: rows}), "model")[1]


def test_runs_that_stand_in_the_columns_of_their_tab_are_read():
    runs = [["model", M, M], ["gpu", "h100", "h200"], ["metric", "tpot_ms", "tpot_ms"], ["value", 9, 7]]
    assert load(workbook({"Scenarios": [["model"], [M]], "Measured": runs})).runs.scenarios["value"].to_list() == [9, 7]


@pytest.mark.parametrize(("lines", "name", "value", "warning"), [
    ((",Traffic (per day),", "Model,Peak QPS,Input tokens", f"{M},200,1000"), "requests_per_s", 200, "per second"),
    (("model,Peak QPS per day", f"{M},200"), "requests_per_s", 200, "per second"),
    (("model,Requests per day", f"{M},8.64M"), "requests_per_s", 100, "spread evenly"),
    (("model,Requests per day,Peak RPM", f"{M},864000,6000"), "requests_per_s", 100, "is not used"),
    (("model,QPS (Year 1)", f"{M},200"), "requests_per_s", 200, ""),
    ((",Per user", "Model,QPS", f"{M},2"), "requests_per_s", None, "is not used"),
    ((",Volume (thousands),", "Model,Requests per hour,Input tokens", f"{M},36,100"), "requests_per_s", 10, ""),
    ((",Volume (thousands),", "Model,Requests per hour,Input tokens", f"{M},36,100"), "sequence_length", 356, ""),
    ((",,Draft,", "Model,QPS,Model,Precision", f"{M},5,llama-3.2-1b,int4"), "precision", None, "that of the weights"),
    ((",Current,Target", "Model,TTFT,Peak QPS", f"{M},2500,100"), "max_ttft_ms", None, "measurement"),
    (("model,Context window,Input tokens", f"{M},8192,1000"), "output_length", 7192, "only a limit"),
    (("model,Context window,Input tokens,Output tokens", f"{M},8k,1000,200"), "sequence_length", 1200, "is not used"),
    (("model,Context (excl. output),Output", f"{M},1000,200"), "sequence_length", 1200, ""),
    (("model,Context (w/ output),Output", f"{M},1000,200"), "sequence_length", 1000, ""),
    (("model,GPUs (current),QPS", f"{M},24,5"), "gpus", 24, "that you own"),
    ((",Users (thousands),", "model,Seats,Requests per hour", f"{M},50,36000"), "requests_per_s", 10, "not applied"),
    (("model,Sequence length (in/output)", f"{M},1024"), "sequence_length", 1024, ""),
    (("Model (excluding embeddings),Precision (except lm_head)", f"{M},fp8"), "precision", "fp8", ""),
    (("model,max_seq_len,isl,osl", f"{M},32768,,", f"{M},1200,1000,200"), "sequence_length", 32768, "only a limit"),
    ((",Optimization,Load", "model,Precision,QPS", f"{M},fp8,5"), "precision", "fp8", ""),
    ((",Current limits,Load", "model,TTFT,QPS", f"{M},900,5"), "max_ttft_ms", 900, ""),
    (("model,Requests per day (peak),Requests per minute", f"{M},200000,600"), "requests_per_s", 10, "is not used"),
    (("model,gpu", f"{M},4x HGX H100"), "gpus", 4, ""),
    (("model,QPS (current),QPS (target)", f"{M},5,50"), "requests_per_s", 50, "is not used"),
    (("model,QPS (forecast),QPS (today)", f"{M},50,5"), "requests_per_s", 50, "is not used"),
    (("model,GPUs (max)", f"{M},64"), "gpus", 64, "no limit"),
    (("model,train_tokens,Deadline", f"{M},1B,2027"), "deadline_days", 2027, "a year or a date"),
    (("model,Global batch", f"{M},4194304"), "global_batch_size", 4194304, "looks like tokens"),
    (("model,train_tokens,Runs per month", f"{M},1B,quarterly"), "runs_per_month", 1 / 3, ""),
])  # fmt: skip
def test_a_planners_words_are_read_as_meant_or_doubted(sheet, lines, name, value, warning):
    (found,), said = read(sheet(*lines), name)
    assert found == pytest.approx(value) and warning in said and bool(said) == bool(warning)


@pytest.mark.parametrize(("lines", "warning"), [
    (("Name,Model,QPS", f"Chat,{M},50", f"Search,{M},50", f"Total,{M},100"), "named as a total"),
    (("Model,Year,QPS", f"{M},2027,20", f"{M},2028,50"), "all run at once"),
    (("Parameter,Low,Base,High", f"Model,{M},{M},{M}", "QPS,20,50,100"), "all run at once"),
    (("Model,Year,QPS,start_month,end_month", f"{M},2027,20,1,12", f"{M},2028,50,13,24"), ""),
    (("Use case #,Model,QPS", f"1,{M},20", f"2,{M},50"), ""),
    (("id,Model,Priority,QPS", f"1,{M},low,20", f"2,{M},high,50"), ""),
])  # fmt: skip
def test_rows_that_may_count_one_load_twice_get_a_warning(sheet, lines, warning):
    said = read(sheet(*lines), "model")[1]
    assert warning in said and bool(said) == bool(warning)


def test_two_forecasts_side_by_side_are_not_settled_by_their_order(sheet):
    result = run("check", sheet("model,QPS (current),QPS (forecast)", f"{M},5,50"))
    assert result.exit_code == 2 and "both mean requests_per_s" in result.stderr


def test_a_few_dgx_may_be_servers(sheet):
    result = run("check", sheet("model,gpu", f"{M},2x DGX H100", f"{M},8x HGX H100"))
    assert "2 GPUs or 2 servers" in result.stderr and "1 scenario from 2 rows" in result.stdout


def test_a_load_that_is_shown_with_a_comma_is_one_number():
    def formatted(book):
        book["Plan"]["B2"].number_format = "#,##0"

    assert read(workbook({"Plan": [["model", "QPS"], [M, 1200]]}, formatted), "requests_per_s") == ((1200,), "")
