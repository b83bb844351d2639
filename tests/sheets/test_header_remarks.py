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
    ("Peak QPS (per hour)", 2, ""), ("Request rate (hourly)", 2, ""), ("Peak hourly requests", 2, ""),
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
