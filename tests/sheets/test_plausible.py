"""Figures that look as if they were meant in another unit, or for a whole node, are used with a warning."""

import pytest

import gauge_batch
from gauge_batch.store.written_plan import load

M = "llama-3.1-8b"


@pytest.mark.parametrize(
    ("row", "doubted"),
    [
        ({"gpu": "DGX H100", "purchase_usd": 300_000}, "purchase_usd"), ({"gpu": "h100", "node_usd": 280}, "node_usd"),
        ({"gpu": "h100", "usd_per_hour": 24}, "usd_per_hour"), ({"gpu": "h100", "memory_gib": 640}, "memory_gib"),
        ({"gpu": "h100", "bf16_tflops": 1979}, "bf16_tflops"), ({"gpu": "a100", "owned": 8, "Kind": "PCIe"}, "Kind"),
        ({"gpu": "new", "memory_gib": 81_920, "bandwidth_gbs": 2000, "bf16_tflops": 400}, "memory_gib"),
        ({"gpu": "new", "memory_gib": 432, "bandwidth_gbs": 9000, "bf16_tflops": 4000, "usd_per_hour": 30}, None),
        ({"gpu": "h100", "usd_per_hour": 2.1, "purchase_usd": 27_000, "memory_gib": 79}, None),
        ({"gpu": "h100", "purchase_usd": 4_000_000, "currency": "JPY"}, None),
    ],
)  # fmt: skip
def test_a_catalogue_figure_far_from_the_bundled_one(sheet, row, doubted):
    loaded = load(sheet("model", M), catalog=sheet(row), settings={"exchange_rates": "JPY 0.007"})
    assert [problem.column for problem in loaded.source.warnings] == [doubted] * bool(doubted)


@pytest.mark.parametrize(
    ("lengths", "doubted"), [("8, 32, 128", True), ("8K, 32K", False), ("128", False), ("16..4096 x2", False)]
)
def test_contexts_that_look_like_thousands(sheet, lengths, doubted):
    warnings = load(sheet({"model": M, "context": lengths})).source.warnings
    assert ["write 8K" in problem.message for problem in warnings] == [True] * doubted


def test_a_term_that_is_not_modelled_is_not_taken_for_a_slip(sheet):
    offers = sheet("gpu,price,term", "h100,2,2 years", "h100,3,")
    (error,) = load(sheet("model", M), offers=offers).source.errors
    assert "It takes" in error.message and "Did you mean" not in error.message


OFFER = "provider,gpu,gpus,term"


def warnings_of(sheet, **files):
    loaded = load(sheet("model", "gpt2"), **{name: sheet(*lines) for name, lines in files.items()})
    return loaded, " ".join(str(problem) for problem in loaded.source.problems if problem.severity != "note")


@pytest.mark.parametrize(("lines", "price_usd", "warning"), [
    ((f"{OFFER},Price (incl. GPUs)", "A,h100,8,purchase,250000"), 250_000, ""),
    ((f"{OFFER},Price (incl. VAT)", "A,h100,8,purchase,250000"), 250_000, "before tax"),
    ((f"{OFFER},Price per GPU", "A,h100,8,purchase,250000"), 2_000_000, "times the market's"),
    ((f"{OFFER},Target price,Quote", "A,h100,8,,18,24"), 18, "Quote: is a column of your own"),
    ((f"{OFFER},Price,3-Year Reserved", "A,h100,8,,24,16"), 24, "Reserved: is a column of your own"),
    ((f"{OFFER},Price,No. of years", "A,h100,8,,24,3"), 24, "years: is a column of your own"),
    ((f"{OFFER},Price,Quote no.", "A,h100,8,,24,10423"), 24, ""),
    ((f"{OFFER},List price,Net price", "A,h100,8,,24,20"), 20, "List price"),
    ((f"{OFFER},Price,Net price", "A,h100,8,,24,20"), 24, "Net price"),
    ((f"{OFFER},List price,$/GPU/hr", "A,h100,8,,30,2"), 16, "List price"),
    ((f"{OFFER},Price (list),Price (quoted)", "A,h100,8,,30,20"), 20, "(list)"),
    ((f"{OFFER},Hourly rate", "A,h100,8,,24", "Minimum order is 16 nodes"), 24, "is not applied"),
    (("GPU (exclusive),instance,Price per GPU-hour", "h100,8x H100 SXM,2.5"), 2.5, ""),
    ((f"{OFFER},Price", "A,h100,8,1y,175200 p.a."), 20, ""),
    (("36-month commitment", "provider,gpu,gpus,price", "A,h100,8,16"), 16, "names a term"),
    (("gpu,instance,price", "h100,gpu_2x_h100_sxm5,6.38"), 6.38, "name says 2"),
    (("gpu,instance,price", "l4,g6.2xlarge,0.98"), 0.98, ""),
])  # fmt: skip
def test_a_quote_is_read_as_its_vendor_meant_or_doubted(sheet, lines, price_usd, warning):
    loaded, said = warnings_of(sheet, offers=lines)
    assert loaded.offers.filter(origin="yours")["price_usd"].to_list() == [pytest.approx(price_usd)]
    assert warning in said and bool(said) == bool(warning)


@pytest.mark.parametrize(("lines", "warning"), [
    (["Depreciation,36"], "looks like months"), (["Depreciation,36 months"], ""), (["Electricity,12"], "cents"),
    (["Hosting,5000"], "one kW"), (["Horizon,3"], "taken as months"), (["horizon_months,3"], ""),
    (["Horizon,3 years"], ""), (["Discount rate (%),0.08"], "under 0.3%"),
    (["Discount rate (vendor),15%"], "no discount"),
    (["Exchange rate,GBP 0.79"], "write 1.266"),
    (["Exchange rate,GBP 1.27", "Currency,GBP", "Hosting,150"], "US dollars"),
    (["Exchange rate,GBP 1.27", "Currency,GBP", "Hosting,$150"], ""),
])  # fmt: skip
def test_a_setting_that_looks_meant_in_another_unit_gets_a_warning(sheet, lines, warning):
    _, said = warnings_of(sheet, settings_file=["setting,value", *lines])
    assert warning in said and bool(said) == bool(warning)


@pytest.mark.parametrize(
    "line", ["Providers (excluded),Dell", "Terms (not allowed),spot", "Exchange rate (per USD),GBP 0.79"]
)
def test_brackets_that_reverse_a_setting_refuse_it(sheet, line):
    with pytest.raises(gauge_batch.InputError, match="not in a unit or sense"):
        warnings_of(sheet, settings_file=["setting,value", line])


@pytest.mark.parametrize(("lines", "warning"), [
    (("gpu,Owned,Site", "h100,8,London", "h100,8,Paris"), "is not added"),
    (("gpu,Owned (requested)", "h100,8"), "first month"), (("gpu,Owned (today)", "h100,8"), ""),
    (("gpu,Node power", "h100,700"), "looks like watts"),
    (("gpu,Purchase price (EUR)", "h100,250000"), "far from the bundled"),
])  # fmt: skip
def test_so_does_such_a_figure_in_a_catalogue(sheet, lines, warning):
    _, said = warnings_of(sheet, catalog=lines, settings_file=["setting,value", "exchange_rates,EUR 1.1"])
    assert warning in said and bool(said) == bool(warning)
