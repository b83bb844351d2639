"""Quotes as people type them, and SkyPilot's catalogue."""

from pathlib import Path

import openpyxl
import pytest
from conftest import RUN, rows_of, run

HOURS = 240  # of one node, for `RUN`


@pytest.fixture
def priced(sheet):
    def call(offers, *options):
        path = offers if isinstance(offers, Path) else sheet(*offers)
        return run("plan", sheet(RUN), "--offers", path, "--table", "fleet", "--format", "csv", "--no-report", *options)

    return call


@pytest.mark.parametrize("offers", [
    ["gpu,gpus,price,currency", "H100,8,20,EUR"],
    ["GPU;GPUs;Term;Price", "h100;8;On Demand;20,00 €"],
    ["gpu,price (EUR)", "8x H100,20"],
    ["gpu,price,currency", "h100,2.5,eur"],
    ["gpu,gpus,Price per GPU-hour (EUR)", "h100,8,2.5"],
    ["gpu,gpus,Monthly price,Cur.", "h100,8,14600,EUR"],
    ["GPU,H100,A100", "GPUs,8,8", "Price (EUR),20,30"],
    [',,"Per GPU, EUR"', "gpu,gpus,price", "h100,8,2.5"],
])  # fmt: skip
def test_a_price_in_euros_is_converted_or_refused(priced, offers):
    (line,) = rows_of(priced(offers, "--set", "exchange_rates=EUR 1.1"))
    assert line["usd"] == pytest.approx(22 * HOURS)
    refused = priced(offers)
    assert refused.exit_code == 2 and "exchange_rates" in refused.stderr


@pytest.mark.parametrize(
    ("shown", "code"), [("#,##0.00 [$€-407]", "EUR"), ("[$$-1009]0", "CAD"), ("[$$-en-AU]0", "AUD")]
)
def test_a_currency_in_a_number_format_is_read(priced, shown, code):
    book = openpyxl.Workbook()
    book.active.append(["gpu", "gpus", "price"])
    book.active.append(["h100", 8, 20])
    book.active["C2"].number_format = shown
    book.save("quotes.xlsx")
    (line,) = rows_of(priced(Path("quotes.xlsx"), "--set", f"exchange_rates={code} 1.1"))
    assert line["usd"] == pytest.approx(22 * HOURS)


@pytest.mark.parametrize("offers", [
    ["gpu,gpus,Price per GPU-hour", "h100,8,2.5"],
    ["gpu,gpus,Price ($/GPU/hr)", "h100,8,2.5"],
    ["gpu,price", "8x H100,$2.50/GPU/h"],
    ["gpu,gpus,price,unit", "h100,8,2.5,per GPU-hour"],
    ["gpu,gpus,price,Billed per", "h100,8,2.5,GPU"],
    ["gpu,gpus,price ($k),per", "h100,8,1.825,GPU-month"],
    ["gpu,gpus,price per GPU,unit", "h100,8,20,per node-hour"],
])  # fmt: skip
def test_a_price_for_one_gpu_is_multiplied(priced, offers):
    result = priced(offers)
    assert rows_of(result)[0]["usd"] == pytest.approx(20 * HOURS) and "price '" not in result.stderr


def test_references_and_parts_of_the_host_get_no_warning(priced):
    result = priced(["#,gpu,gpus,price,Quote no,vCPUs,Valid until,Region", "1,h100,8,20,4711,192,01.02.2027,us-east-1"])
    assert rows_of(result)[0]["usd"] == pytest.approx(20 * HOURS) and "is not used" not in result.stderr


def test_a_price_unit_survives_in_the_written_plan(sheet):
    offers = sheet("gpu,gpus,price,unit", "h100,8,2.5,per GPU-hour", "h100,8,1,per rack")
    assert run("plan", sheet(RUN, name="a.csv"), "--offers", offers).exit_code == 1
    again = run("plan", "reports/a.xlsx", "--table", "fleet", "--format", "csv", "--no-report")
    assert again.exit_code == 1 and rows_of(again)[0]["usd"] == pytest.approx(20 * HOURS)


@pytest.mark.parametrize(("offers", "said"), [
    (["gpu,gpus,price", "h100,8,2.5"], "looks like the price of one"),
    (["gpu,gpus,term,price", "h100,8,purchase,30000"], "looks like the price of one"),
    (["gpu,price", "h100,24"], "looks like the price of several"),
    (["gpu,gpus,price,upfront", "h100,8,20,85000"], "upfront"),
    (["gpu,gpus,price,spot", "h100,8,20,yes"], "spot"),
    (["gpu,gpus,price,Shipping", "h100,8,20,$900"], "Shipping"),
    (["gpu,gpus,price,Surcharge", "h100,8,20,5%"], "Surcharge"),
    (["gpu,gpus,price,VAT", "h100,8,20,excluded"], "VAT"),
    (["gpu,gpus,price,Tenancy", "h100,8,20,shared"], "Tenancy"),
    (["gpu,gpus,price,notes", "h100,2,3.2,price is per GPU"], "not applied to price"),
    (["Prices in EUR", "gpu,gpus,price", "h100,8,20"], "not applied to price"),
])  # fmt: skip
def test_what_would_make_a_quote_mislead_gets_a_warning(priced, offers, said):
    assert any(line.startswith("warning") and said in line for line in priced(offers).stderr.splitlines())


def test_a_bad_offer_is_refused_by_its_cell_and_the_others_are_used(priced):
    result = priced(["gpu,gpus,term,price", "h100,8,2y,1", "h100,8,,", "h100,8,purchase,9/hour", "h100,8,,16"])
    assert result.exit_code == 1 and rows_of(result)[0]["usd"] == pytest.approx(16 * HOURS)
    assert [cell in result.stderr for cell in ("C2", "D3", "D4")] == [True] * 3


def test_a_skypilot_catalogue_is_read_as_it_is(priced):
    path = Path("v7/acme/vms.csv")
    path.parent.mkdir(parents=True)
    path.write_text(
        "InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,GpuInfo,Price,SpotPrice,Region\n"
        "big,H100,8.0,192,2048,\"{'Gpus': []}\",60,20,west\nbig,H100,8.0,192,2048,,50,,east\n"
        "plain,,,2,8,,0.1,0.03,east\nodd,Inferentia2,1,4,16,,0.7,,east\n"
    )
    result = priced(path)
    (line,), (spot,) = rows_of(result), rows_of(priced(path, "--set", "terms=spot"))
    assert (line["provider"], line["instance"], line["usd"]) == ("acme", "big", pytest.approx(50 * HOURS))
    assert (spot["term"], spot["usd"]) == ("spot", pytest.approx(20 * HOURS)) and "Inferentia2" in result.stderr


def test_a_named_provider_brings_its_own_prices_and_a_misspelt_one_is_refused(sheet):
    def call(name):
        return run("plan", sheet(RUN), "--set", f"providers={name}", "--table=fleet", "--format=csv", "--no-report")

    assert {line["provider"] for line in rows_of(call("Lambda"))} == {"lambda"}
    assert call("lamda").exit_code == 2 and "Did you mean lambda?" in call("lamda").stderr


def test_quotes_side_by_side_are_read_as_in_rows_and_a_fault_is_named_by_its_own_cell(priced):
    across = ["Item,Quote A,Quote B,Quote C", "Supplier,Ay,Bee,Cee", "GPU,H100,H100,H100", "GPUs,8,8,8"]
    result = priced([*across, "Price,24,20,soon"])
    assert rows_of(result) == rows_of(priced(["provider,gpu,gpus,price", "Ay,h100,8,24", "Bee,h100,8,20"]))
    assert "D5: price" in result.stderr and "warning" not in result.stderr


def test_notes_under_a_table_of_quotes_do_not_turn_it(priced):
    (line,) = rows_of(priced(["GPU,GPUs,Price", "H100,8,20", "Supplier,Ay,", "Currency,USD,", "Term,on demand,"]))
    assert line["usd"] == pytest.approx(20 * HOURS)
