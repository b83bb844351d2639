"""What a sheet says beside its values: comments, strikes, footnotes and notes. None is applied or lost in silence."""

import pytest
import xlsxwriter

from gauge_batch.store.written_plan import load

M = "llama-3.1-8b"


def workbook(rows, change):
    """`change` takes the tab, and a function that makes a format."""
    with xlsxwriter.Workbook("a.xlsx") as book:
        tab = book.add_worksheet("S")
        for number, row in enumerate(rows):
            tab.write_row(number, 0, row)
        change(tab, lambda **properties: book.add_format(properties))
    return load("a.xlsx")


def warned(loaded):
    return [(problem.cell, problem.message) for problem in loaded.source.warnings]


@pytest.fixture
def offers(sheet):
    return lambda *lines: load(sheet("model", M), offers=sheet(*lines))


@pytest.mark.parametrize("price", ["20¹", "10²", "20③", "20₁"])
def test_a_footnote_is_no_digit(offers, price):
    loaded = offers("gpu,gpus,price¹", f"h100,8,{price}", "h100,8,24")
    assert loaded.offers.filter(origin="yours")["price_usd"].to_list() == [24]
    assert "raised figure" in loaded.source.errors[0].message


@pytest.mark.parametrize("typed", ["2×10⁹", "2 x 10^9", "2*10**9", "0.002·10¹²"])
def test_a_power_of_ten_in_a_cell(sheet, typed):
    assert load(sheet("model,train_tokens", f"{M},{typed}")).scenarios["train_tokens"].to_list() == [2e9]


def test_figures_raised_by_their_font_are_powers_and_footnotes_too():
    def change(tab, style):
        tab.write_rich_string("B1", "Training tokens (10", style(font_script=1), "9", ")")
        tab.write_rich_string("C3", "4", style(font_script=1), "1")

    loaded = workbook([["model", "", "batch"], [M, 2, 4], [M, 2, ""]], change)
    assert loaded.scenarios.select("train_tokens", "batch_size").rows() == [(2e9, 4)]
    assert [problem.cell for problem in loaded.source.errors] == ["C3"]


def test_what_is_struck_through_is_read_with_a_warning():
    def change(tab, style):
        tab.write("A3", M, style(font_strikeout=True))
        tab.write_rich_string("B4", style(font_strikeout=True), "4", " 8")
        tab.write("C2", "Bo", style(font_strikeout=True))

    loaded = workbook([["model", "batch", "owner"], [M, 1], [M, 2], [M]], change)
    (warning,) = loaded.source.warnings
    assert "struck through" in warning.message and (warning.cell, warning.count) == ("row 3", 2)
    assert loaded.scenarios["batch_size"].to_list() == [1, 2, 4, 8]


@pytest.mark.parametrize(
    ("cell", "comment", "said"),
    [
        ("B1", "Ana Diaz:\nweeks", "unit"), ("B2", "given in hours", "unit"), ("A2", "in FP8", "precision"),
        ("B1", "in days", None), ("A1", "weeks", None), ("B2", "Ana Diaz:\nplease check", None),
    ],
)  # fmt: skip
def test_a_comment_that_would_change_its_column_gets_a_warning(cell, comment, said):
    loaded = workbook([["model", "deadline"], [M, 3]], lambda tab, _: tab.write_comment(cell, comment))
    assert loaded.scenarios["deadline_days"].to_list() == [3]
    assert [(at, f"comment that names a {said}" in text) for at, text in warned(loaded)] == [(cell, True)] * bool(said)


def test_sideways_the_marks_turn_with_the_sheet():
    def change(tab, style):
        tab.write("C1", M, style(font_strikeout=True))
        tab.write_comment("A2", "in seconds")

    loaded = workbook([["model", M, M], ["ttft", 20, 30]], change)
    assert {cell for cell, _ in warned(loaded)} == {"column C", "A2"}


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["All rows: fp8", "model,batch", f"{M},4"], "precision"),
        (["model,batch", f"{M},4", "# served by SGLang"], "framework"),
        (["model,mode,notes", f"{M},training,with QLoRA"], "method"),
        (["model,batch", "# Training", f"{M},4"], "training"),
        (["All rows: fp8", "model,precision", f"{M},fp8"], None),
        (["Q4 plan in full, with bf16", "model,batch", f"{M},4"], None),
        (["model,notes", f"{M},like llama-3.1-8b-fp8 from the Q4 review"], None),
    ],
)
def test_prose_that_names_what_no_column_gives(sheet, lines, said):
    assert [said in text for _, text in warned(load(sheet(*lines)))] == [True] * bool(said)


def test_a_term_in_the_description_of_an_offer(offers):
    ((cell, text),) = warned(offers("gpu,gpus,price,Description", "h100,8,14,reserved for 3 years"))
    assert cell == "D2" and "names a term" in text


@pytest.mark.parametrize(
    ("header", "kept", "off"),
    [("Include?", "yes", "no"), ("Enabled", "TRUE", "FALSE"), ("Skip", "", "x"), ("Status", "no", "Withdrawn")],
)
def test_a_row_that_is_marked_off_is_read_with_a_warning(sheet, header, kept, off):
    loaded = load(sheet(f"model,batch,{header}", f"{M},1,{kept}", f"{M},2,{off}"))
    (warning,) = loaded.source.warnings
    assert (warning.cell, warning.count, loaded.scenarios.height) == ("C3", 1, 2)


@pytest.mark.parametrize(
    ("gpu", "header", "text", "meant"),
    [
        ("h100", "Variant", "PCIe", "h100-pcie-80gb"), ("8x a100", "Notes", "the 40 GB ones", "a100-sxm-40gb"),
        ("a100", "instance", "p4d.24xlarge", "a100-sxm-40gb"), ("a100", "SKU", "gpu_8x_a100_40gb", "a100-sxm-40gb"),
        ("a100", "instance", "p4de.24xlarge", None), ("h100", "Notes", "SXM; PCIe NICs; 2048 GB of RAM", None),
        ("l40s", "Notes", "PCIe 48GB", None), ("h200", "Notes", "with NVLink", None),
    ],
)  # fmt: skip
def test_another_part_of_the_same_chip_is_pointed_out(offers, sheet, gpu, header, text, meant):
    for loaded in (
        offers(f"gpu,price,{header}", f"{gpu},3,{text}"),
        load(sheet(f"gpu,model,{header}", f"{gpu},{M},{text}")),
    ):
        suggested = [said.split()[1].rstrip(",") for _, said in warned(loaded) if said.startswith("suggests")]
        assert suggested == [meant] * bool(meant)


def test_an_offer_may_be_available_in_words(offers):
    loaded = offers("gpu,gpus,price,Available?", "h100,8,20,no", "h100,8,24,In stock", "h100,8,25,3")
    assert loaded.offers.filter(origin="yours")["available"].to_list() == [0, None, 3]


@pytest.mark.parametrize(("header", "text"), [("Availability", "6 weeks"), ("Network", "Ethernet")])
def test_an_everyday_header_among_offers_does_not_stop_the_file(offers, header, text):
    loaded = offers(f"gpu,gpus,price,{header}", f"h100,8,24,{text}")
    assert loaded.offers.filter(origin="yours").height == 1 and [cell for cell, _ in warned(loaded)] == ["D1"]
