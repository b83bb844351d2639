"""What qualifies a figure or a header: whose dollar, which tensor, bits or bytes, and the cells that it spans."""

import pytest
import xlsxwriter

from gauge_batch.schema.problems import InputError
from gauge_batch.store.written_plan import load

M = "llama-3.1-8b"
RATES = {"exchange_rates": "CAD 0.75, AUD 0.5, EUR 1.25"}


def workbook(rows, change=lambda tab, book: None):
    with xlsxwriter.Workbook("a.xlsx") as book:
        tab = book.add_worksheet("S")
        for number, row in enumerate(rows):
            tab.write_row(number, 0, row)
        change(tab, book)
    return load("a.xlsx")


def said(loaded):
    return [problem.message for problem in loaded.source.warnings]


@pytest.fixture
def offers(sheet):
    def read(*lines, **settings):
        loaded = load(sheet("model", M), offers=sheet(*lines), settings=RATES | settings)
        return loaded.offers.filter(origin="yours"), loaded

    return read


def test_a_value_merged_across_scenarios_belongs_to_each():
    def merge(tab, book):
        tab.merge_range("A1:D1", "Sizing")
        tab.merge_range("B3:C3", "fp8")
        tab.merge_range("B4:D4", 32768)

    loaded = workbook([[], ["Model", M, M, M], ["Precision"], ["Context"], ["Batch", 1, 2, 4]], merge)
    assert loaded.scenarios.select("precision", "sequence_length", "batch_size").rows() == [
        ("fp8", 32768, 1), ("fp8", 32768, 2), (None, 32768, 4),
    ]  # fmt: skip


def test_a_value_merged_across_columns_of_ours_is_pointed_out():
    loaded = workbook([["Model", "ISL", "OSL"], [M]], lambda tab, book: tab.merge_range("B2:C2", 1024))
    assert [(problem.cell, "merged" in problem.message) for problem in loaded.source.warnings] == [("C2", True)]


@pytest.mark.parametrize(
    ("header", "cell", "usd"),
    [
        ("Price (AUD)", "$32.00", 16), ("price", "$32.00 CAD", 24), ("price", "$32 AUD/hr", 16),
        ("Price ($ CAD/hr)", "32", 24), ("Price (CAD)", "US$32", 32), ("Price (EUR)", "$32", 32),
        ("Price (EUR excl. VAT)", "32", 40), ("Price (net)", "32", 32),
    ],
)  # fmt: skip
def test_a_dollar_is_whichever_the_sheet_names(offers, header, cell, usd):
    own, loaded = offers(f"gpu,gpus,{header}", f"h100,8,{cell}")
    assert (own["price_usd"].to_list(), said(loaded)) == ([usd], [])


def test_a_dollar_sign_is_in_doubt_for_a_buyer_with_another_dollar(offers, sheet):
    own, loaded = offers("gpu,gpus,price", "h100,8,$32", "h100,8,32", currency="CAD")
    assert own["price_usd"].to_list() == [32, 24]
    assert [(problem.cell, "US dollars" in problem.message) for problem in loaded.source.warnings] == [("C2", True)]
    assert offers("gpu,gpus,Price ($),currency", "h100,8,32,CAD")[0]["price_usd"].to_list() == [24]
    priced = load(sheet("model", M), catalog=sheet("gpu,rent", "h100,$4 CAD"), settings=RATES).gpus
    assert priced.filter(gpu="h100-sxm-80gb")["usd_per_gpu_hour"].item() == 3


@pytest.mark.parametrize(
    ("header", "cells", "usd"),
    [
        ("price,spot_price", ",€8", [10]), ("price,Spot price (EUR)", "24,8", [24, 10]),
        ("price,spot_price", "€24,8", [30, 10]), ("price,spot_price", "$32 CAD,$8", [24, 6]),
    ],
)  # fmt: skip
def test_a_spot_price_has_its_own_currency_or_else_that_beside_it(offers, header, cells, usd):
    assert offers(f"gpu,gpus,{header}", f"h100,8,{cells}")[0]["price_usd"].to_list() == usd


@pytest.mark.parametrize("title", ["Currency: EUR", "Price list 2027 - GBP", '"Prices (EUR, incl. VAT)"'])
def test_a_currency_in_a_title_is_pointed_out_unless_the_cells_have_it(offers, title):
    assert "not applied to price" in said(offers(title, "", "gpu,gpus,price", "h100,8,22")[1])[0]
    assert said(offers("Currency: EUR", "", "gpu,gpus,price", "h100,8,€22")[1]) == []


@pytest.mark.parametrize(("rate", "inverse"), [("INR 80", "0.0125"), ("CAD 1.6", "0.625"), ("MXN 20", "0.05")])
def test_a_rate_the_wrong_way_round_is_refused(sheet, rate, inverse):
    with pytest.raises(InputError, match=f"write {inverse}"):
        load(sheet("model", M), settings={"exchange_rates": rate})


@pytest.mark.parametrize(
    ("header", "cell", "term"),
    [
        ("term", "Reserved 1 year", "1y"), ("term", "Reserved (3 yr)", "3y"), ("term", "12-month", "1y"),
        ("term", "Annual", "1y"), ("term", "three year commit", "3y"), ("Term (years)", "3", "3y"),
        ("Term (months)", "12", "1y"), ("Term (weeks)", "12", None), ("Term (years)", "12", None),
        ("term", "3 months", None),
    ],
)  # fmt: skip
def test_a_term_has_its_unit(offers, header, cell, term):
    own, loaded = offers(f"gpu,price,{header}", "h100,2,", f"h100,2,{cell}")
    assert (own["term"].to_list()[1:], len(loaded.source.errors)) == ([term] * bool(term), not term)


@pytest.mark.parametrize(
    ("header", "cell", "gbs", "warned"),
    [
        ("Network", "100Gb", 12.5, 0), ("Network (Gb)", "100", 12.5, 0), ("Network", "3.2Tb", 400, 0),
        ("Network", "100GB", 100, 0), ("network_gbs", "400", 400, 0), ("Network", "400", 400, 1),
    ],
)  # fmt: skip
def test_a_network_in_gigabits(offers, header, cell, gbs, warned):
    own, loaded = offers(f"gpu,gpus,price,{header}", f"h100,8,20,{cell}")
    assert (own["network_gbs"].item(), len(said(loaded))) == (gbs, warned)


def test_an_offer_whose_reference_looks_like_a_comment_is_warned_of(offers):
    own, loaded = offers("Quote,gpu,price", "#Q-1042,h100,2", "# from the rep", "Q-1043,h100,3")
    assert (own.height, [problem.cell for problem in loaded.source.warnings]) == (1, ["row 2"])


@pytest.mark.parametrize(
    ("lines", "read"),
    [
        (["Precision (KV cache)", "fp8"], {"precision": None, "kv_precision": "fp8"}),
        (["Precision (weights),Quantization (KV cache)", "bf16,fp8"], {"precision": "bfloat16", "kv_precision": "fp8"}),
        (["Precision (mixed)", "fp16"], {"precision": "float16"}),
        (["Precision (weights and activations)", "fp8"], {"precision": "fp8"}),
        (["Sequence length (input),Output tokens", "4096,2048"], {"sequence_length": 6144}),
        (["Seq len (input),Seq len (output)", "4096,512"], {"sequence_length": 4608, "output_length": 512}),
        (["Sequence length (input + output)", "4096"], {"sequence_length": 4096}),
        (["Sequence length,", "Input,Output", "4096,512"], {"sequence_length": 4608, "output_length": 512}),
        (["GPU,", "Type,Count", "H100,4"], {"gpu": "h100-sxm-80gb", "gpus": 4}),
        (["Precision,", "KV cache,Weights", "fp8,fp16"], {"precision": "float16", "kv_precision": "fp8"}),
        (["Context", '"2,62,144"'], {"sequence_length": 262_144}),
        (["Requests per hour", '"3,60,000"'], {"requests_per_s": 100}),
    ],
)
def test_a_qualifier_chooses_the_column(sheet, lines, read):
    firsts = ["Model", *[""] * (len(lines) - 2), M]
    loaded = load(sheet(*map(",".join, zip(firsts, lines, strict=True))))
    assert (loaded.scenarios.select(list(read)).to_dicts(), said(loaded), loaded.source.errors) == ([read], [], [])


def test_a_list_is_not_taken_for_lakhs(sheet):
    assert load(sheet("model,batch", f'{M},"8,32,128"')).scenarios["batch_size"].to_list() == [8, 32, 128]


@pytest.mark.parametrize(
    ("header", "cell", "warning"),
    [
        ("Precision (optimizer states)", "fp32", "of the weights"), ("GPU (40GB)", "A100", "each cell"),
        ("GPU (PCIe)", "H100", "each cell"), ("GPU (x8)", "H100", "each cell"), ("GPU (e.g. H100)", "H100", ""),
        ("Annual growth", "5", "taken as 500%"), ("Annual growth", "500%", ""), ("Annual growth", "0.5", ""),
    ],
)  # fmt: skip
def test_a_qualifier_that_is_not_applied_is_pointed_out(sheet, header, cell, warning):
    loaded = load(sheet(f"Model,{header}", f"{M},{cell}"))
    assert [warning in message for message in said(loaded)] == [True] * bool(warning)
    assert loaded.scenarios["precision"].to_list() == [None]


@pytest.mark.parametrize(
    ("group", "ttft_ms", "warned"),
    [
        ("Latency / s", 20_000, 0), ('"Latency, sec"', 20_000, 0), ("Latency sec", 20, 1), ("Latency (tokens)", 20, 1),
        ("Plan B", 20, 0), ("Limits (draft)", 20, 0),
    ],
)  # fmt: skip
def test_a_groups_unit_is_applied_or_pointed_out(sheet, group, ttft_ms, warned):
    loaded = load(sheet(f",{group},", "Model,TTFT,TPOT", f"{M},20,1"))
    assert (loaded.scenarios["max_ttft_ms"].item(), len(said(loaded))) == (ttft_ms, warned)


@pytest.mark.parametrize(("shown", "growth"), [('0%" p.a."', 0.1), ('"+"0%', 0.1), ('0%" / month"', None)])
def test_a_percent_format_keeps_the_rest_of_its_unit(shown, growth):
    def write(tab, book):
        tab.write("B2", 0.1, book.add_format({"num_format": shown}))

    loaded = workbook([["Model", "growth_per_year"], [M]], write)
    assert (loaded.scenarios["growth_per_year"].item(), len(said(loaded))) == (growth, not growth)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("Pricing", [["GPU", "On-demand", "1 year"], ["H100", 2.99, 2.49]]),
        ("Clouds", [["GPU", "AWS"], ["H100", "$6.88"]]),
        ("Angebote", [["Anbieter", "GPU", "Preis"], ["A", "H100", "2,50 €"]]),
    ],
)
def test_a_tab_of_prices_is_told_by_its_name_or_its_amounts(name, rows):
    def add(tab, book):
        other = book.add_worksheet(name)
        for number, row in enumerate(rows):
            other.write_row(number, 0, row)

    assert "looks like prices" in said(workbook([["Model"], [M]], add))[0]


@pytest.mark.parametrize(
    ("lines", "read", "warning"),
    [
        (["Setting,Value ($k)", "budget,500", "horizon,24"], {"budget_usd": 500_000, "horizon_months": 24}, ""),
        (["Setting,Value (%)", "headroom,5"], {"headroom": 0.05}, ""),
        (["Setting,Value (EUR)", "electricity,0.3", "horizon,24"], {"electricity_usd_per_kwh": 0.3}, "not applied"),
        (["Setting,Value,Comment", "budget,500,GBP"], {"budget_usd": 500}, "not applied"),
        (["Setting,Value", "headroom,10"], {"headroom": 10}, "taken as 1000%"),
    ],
)
def test_a_unit_over_or_beside_the_settings(sheet, lines, read, warning):
    loaded = load(sheet("model", M), settings_file=sheet(*lines))
    assert {name: getattr(loaded.settings, name) for name in read} == read
    assert [warning in message for message in said(loaded)] == [True] * bool(warning)


def test_a_catalogue_figure_in_a_larger_unit_is_pointed_out(sheet):
    assert "far below" in said(load(sheet("model", M), catalog=sheet("gpu,bandwidth", "h200,4.8")))[0]
