"""A unit is converted wherever it is written, or refused. It is never dropped."""

import openpyxl
import pytest
from conftest import run

from gauge_batch.schema.problems import InputError
from gauge_batch.sheets.load import load_catalog
from gauge_batch.store.written_plan import load

CONVERTED = {
    ("Training tokens", "train_tokens", 2): {
        "(in billions)": 2e9, "(Bil)": 2e9, "(B)": 2e9, "(MM)": 2e6, "(x1e9)": 2e9, "(10^9)": 2e9, "(000s)": 2e3,
        "(x 1M)": 2e6, "(in 1B)": 2e9,
    },
    ("Context", "sequence_length", 4): {"(thousands)": 4000, "(in K)": 4096, "(tokens)": 4},
    ("TTFT", "max_ttft_ms", 2): {
        "(secs)": 2000, "(second)": 2000, "(in seconds)": 2000, "[sec.]": 2000, "(s, max)": 2000, "(max) (s)": 2000,
        "(ms)": 2, "(minutes)": 120_000,
    },
    ("TTFT", "max_ttft_ms", 500_000): {"(μs)": 500},
    ("Deadline", "deadline_days", 48): {"(hrs)": 2, "(hr)": 2, "(wks)": 336, "(in weeks)": 336, "(mo)": 1461},
    ("Request rate", "requests_per_s", 8640): {
        "(hourly)": 2.4, "(daily)": 0.1, "(per hr)": 2.4, "(per min)": 144, "(mins)": 144, "(thousands)": 8_640_000,
    },
    ("trainable", "trainable_params", 0.25): {"(fraction)": 25, "(%)": 0.25},
}  # fmt: skip
CASES = [(*key, unit, value) for key, units in CONVERTED.items() for unit, value in units.items()]


def read(path, name):
    loaded = load(path)
    assert not loaded.source.errors
    return loaded.scenarios[name].item()


@pytest.mark.parametrize(("header", "name", "typed", "unit", "value"), CASES)
def test_in_a_header_or_the_row_under_it(sheet, header, name, typed, unit, value):
    assert read(sheet({"group": "", "model": "gpt2", f"{header} {unit}": typed}), name) == pytest.approx(
        value, rel=0.002
    )
    under = sheet({"group": "", "model": "", header: unit}, {"model": "gpt2", header: typed})
    assert read(under, name) == pytest.approx(value, rel=0.002)


@pytest.mark.parametrize(
    ("header", "name", "value"),
    [
        ("requests_per_h", "requests_per_s", 0.02), ("max_ttft_s", "max_ttft_ms", 72_000),
        ("deadline_hours", "deadline_days", 3),
    ],
)  # fmt: skip
def test_in_a_name(sheet, header, name, value):
    assert read(sheet({"model": "gpt2", header: 72}), name) == pytest.approx(value)


@pytest.mark.parametrize(
    ("name", "stored", "shown", "value"),
    [
        ("max_ttft_ms", 2, '0.0" s"', 2000), ("train_tokens", 2, '0"B"', 2e9), ("deadline_days", 2, r"0\ \w\k\s", 14),
        ("train_tokens", 2e9, '0.0,,,"B"', 2e9), ("sequence_length", 8192, '0,"K"', 8192),
        ("train_tokens", 500, '[>=1000]0.0,"B";0"M"', 5e8), ("train_tokens", 2000, '[>=1000]0.0,"B";0"M"', 2e9),
        ("max_ttft_ms", 1500, '[<1000]0" ms";0.0," s"', 1500), ("max_ttft_ms", 300, '[<1000]0" ms";0.0," s"', 300),
    ],
)  # fmt: skip
def test_in_a_number_format(name, stored, shown, value):
    book = openpyxl.Workbook()
    book.active.append(["model", name])
    book.active.append(["gpt2", stored])
    book.active["B2"].number_format = shown
    book.save("a.xlsx")
    assert read("a.xlsx", name) == value


@pytest.mark.parametrize(
    "header", ["Batch (tokens)", "Batch (total)", "TTFT (min)", "GPUs (nodes)", "Deadline (sprints)", "TTFT (frames)"]
)
def test_any_other_is_refused_in_either_place(sheet, header):
    name, unit = header.split()
    for rows in ([{"model": "gpt2", header: 2}], [{"model": "", name: unit}, {"model": "gpt2", name: 2}]):
        result = run("estimate", sheet(*rows))
        assert result.exit_code == 2 and header in result.stderr and not result.stdout


@pytest.mark.parametrize(
    ("header", "typed", "name", "value"),
    [
        ("Purchase price ($k)", 30, "purchase_usd", 30_000),
        ("Purchase price (USD thousands)", 30, "purchase_usd", 30_000),
        ("Rent (monthly)", 1460, "usd_per_hour", 2), ("Rent ($/mo)", 1460, "usd_per_hour", 2),
        ("Rent (cents)", 250, "usd_per_hour", 2.5), ("Memory (MB)", 80_000, "memory_gib", 80e9 / 2**30),
        ("Bandwidth (TBps)", 3, "bandwidth_gbs", 3000), ("node_power (watts)", 1800, "node_kw", 1.8),
        ("network_gbs", "400 Gb/s", "network_gbs", 50), ("network (Gbps)", 400, "network_gbs", 50),
    ],
)  # fmt: skip
def test_in_a_catalogue(sheet, header, typed, name, value):
    [read_as] = load(sheet({"model": "gpt2"}), catalog=sheet({"gpu": "h100", header: typed})).source.gpu_overrides
    assert read_as[name] == pytest.approx(value, rel=0.002)


@pytest.mark.parametrize("header", ["Rent (CAD)", "Rent (8 GPUs)"])
def test_a_price_of_something_else_is_refused(sheet, header):
    with pytest.raises(InputError, match=r"CAD|8 GPUs"):
        load(sheet({"model": "gpt2"}), catalog=sheet({"gpu": "h100", header: 2}))


def test_a_catalogue_row_with_no_gpu_says_so(sheet):
    with pytest.raises(InputError, match="blank"):
        load_catalog(sheet({"gpu": "", "usd_per_hour": 2}))


@pytest.mark.parametrize("typed", ["<2s", "≤ 2000", "<= 2 s", "under 2 seconds"])
def test_a_limit_may_say_that_it_is_one(sheet, typed):
    assert read(sheet({"model": "gpt2", "TTFT p99": typed}), "max_ttft_ms") == 2000


@pytest.mark.parametrize(
    "lines",
    [
        ["Which model,When it must be done,How much data", ",hours,billions", "gpt2,12,2"],
        ["gpt2,12,2", "Units,hours,billions"],
    ],
)
def test_in_a_row_that_is_not_next_to_the_header(sheet, lines):
    loaded = load(sheet("model,deadline,train_tokens", *lines))
    assert loaded.scenarios.select("deadline_days", "train_tokens").rows() == [(0.5, 2e9)]
    assert not loaded.source.errors


def test_beside_the_values_of_a_sideways_list(sheet):
    loaded = load(sheet("Model,gpt2,", "Deadline,12,hrs", "Training tokens,2,bn"))
    assert loaded.scenarios.select("deadline_days", "train_tokens").rows() == [(0.5, 2e9)] and not loaded.source.errors


@pytest.mark.parametrize("header", ["setting,value,unit,before", "setting,value,remark,before"])
def test_beside_a_setting(sheet, header):
    loaded = load(sheet({"model": "gpt2"}), settings_file=sheet(header, "budget,50,$k,1000", "horizon,2,years,"))
    assert (loaded.settings.budget_usd, loaded.settings.horizon_months) == (50_000, 24)


def test_a_settings_name_and_its_unit_cell_count_together_and_may_not_disagree(sheet):
    scenarios = sheet({"model": "gpt2"})
    assert load(scenarios, settings_file=sheet("setting,value,unit", "budget (k),50,USD")).settings.budget_usd == 50_000
    with pytest.raises(InputError, match="horizon_months"):
        load(scenarios, settings_file=sheet("setting,value,unit", "horizon (years),2,months"))


@pytest.mark.parametrize(("typed", "warnings"), [("60", 0), ("60%", 0), ("0.6", 1)])
def test_a_percent_sign_beside_a_setting_does_not_shrink_a_fraction(sheet, typed, warnings):
    loaded = load(sheet({"model": "gpt2"}), settings_file=sheet("setting,value,unit", f"utilisation,{typed},%"))
    assert (loaded.settings.utilisation, len(loaded.source.warnings)) == (pytest.approx(0.6), warnings)


def test_beside_a_setting_an_earlier_value_is_no_unit_and_an_unknown_unit_gets_a_warning(sheet):
    settings = sheet("setting,value,unit,before", "budget,50,,1000", "horizon,2,sprints,")
    loaded = load(sheet({"model": "gpt2"}), settings_file=settings)
    assert loaded.settings.budget_usd == 50
    assert "'sprints': is not applied to horizon_months" in str(*loaded.source.warnings)


def test_a_catalogue_column_of_figures_that_is_not_used_gets_a_warning(sheet):
    loaded = load(sheet({"model": "gpt2"}), catalog=sheet("gpu,Capex ($M)", "h100,0.03"))
    assert "Capex" in str(*loaded.source.warnings)


def test_a_round_figure_in_a_row_without_a_model_is_no_unit(sheet):
    loaded = load(sheet("model,train_tokens", "gpt2,", ",1000", "gpt2,5e9"))
    assert loaded.scenarios["train_tokens"].to_list() == [None, 5e9] and len(loaded.source.errors) == 1


def test_a_group_that_prices_a_catalogue_by_the_node_gets_a_warning(sheet):
    loaded = load(sheet({"model": "gpt2"}), catalog=sheet(",Per node", "gpu,Price per hour", "h100,24"))
    of_group, of_price = loaded.source.warnings
    assert "not applied to usd_per_hour" in of_group.message and "for one GPU" in of_price.message
