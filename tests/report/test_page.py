from pathlib import Path

import pytest
from conftest import EXAMPLES, run


@pytest.fixture
def opened(browser):
    """Opens a report, and fails the test if it logs an error or asks for anything."""
    troubles, contexts = [], []

    def call(source, **options):
        assert run("plan", source).exit_code == 0
        address = Path("reports", f"{source.stem}.html").resolve().as_uri()
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on("request", lambda request: request.url == address or troubles.append(request.url))
        page.goto(address)
        return page

    yield call
    for context in contexts:
        context.close()
    assert troubles == []


def test_sorting_by_keyboard_filtering_and_search(opened):
    page = opened(EXAMPLES / "scenarios.xlsx")
    rows = page.locator("#all tbody tr:visible")

    def rents():
        return [float(text[1:]) for text in rows.locator("> :nth-child(8)").all_inner_texts()]

    page.locator("#all th button", has_text="Rent an hour").focus()
    page.keyboard.press("Enter")
    assert len(rents()) == 17 and rents() == sorted(rents())
    page.keyboard.press("Enter")
    assert rents() == sorted(rents(), reverse=True)
    page.get_by_role("searchbox").fill("support-chat")
    assert rows.count() == 2
    page.get_by_role("searchbox").fill("")
    gpu = rows.first.locator("> :nth-child(4)").inner_text()
    page.locator("#all select").last.select_option(gpu)
    assert set(rows.locator("> :nth-child(4)").all_inner_texts()) == {gpu} and rows.count() < 17


@pytest.mark.parametrize("name", ["scenarios", "serving-purchase", "fine-tuning-budget", "owned-cluster"])
def test_a_phone_without_scripts_gets_the_answer_first_and_no_sideways_scroll(opened, name):
    page = opened(EXAMPLES / f"{name}.xlsx", java_script_enabled=False, viewport={"width": 375, "height": 812})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    tiles = page.locator(".tiles")
    assert all(word in tiles.text_content() for word in ("to buy", "No answer", "Too close to call"))
    assert tiles.bounding_box()["y"] + tiles.bounding_box()["height"] < 812
    assert not page.locator(".controls").is_visible()


def test_markup_in_a_label_stays_text(opened, sheet):
    label = "</script><img src=x onerror=console.log(1)>{{7*7}}"
    page = opened(sheet({"id": label, "model": "llama-3.2-1b", "batch_size": "1, 2"}))
    assert page.locator("#order tbody th a").inner_text() == label and page.locator("img").count() == 0


def test_a_sweep_is_a_grid_and_not_a_section_for_each_scenario(opened, sheet):
    page = opened(
        sheet(
            {
                "model": "llama-3.1-8b",
                "batch_size": "1..64 x2",
                "sequence_length": "1K..128K x2",
                "precision": "bf16, fp8",
            }
        )
    )
    assert page.locator("table.heat").count() == 2 and page.locator("table.heat tbody td").count() == 112
    assert page.locator("details.scenario").count() == 1
    assert "full export" in page.locator("#details").inner_text()


def test_the_memory_bar_adds_up_to_the_figure_behind_the_verdict(opened, sheet):
    page = opened(sheet({"model": "llama-3.1-8b", "mode": "training", "gpu": "h100", "gpus": 8}))
    *parts, needed = (float(text.split()[0]) for text in page.locator(".legend td").all_inner_texts()[:-2])
    assert len(parts) >= 4 and sum(parts) == pytest.approx(needed, abs=0.25)


def test_a_sweep_fits_the_page_and_its_failures_show_on_the_first_screen(opened, sheet):
    page = opened(sheet({"model": "qwen3-8b", "batch_size": "1, 8", "sequence_length": "1K..128K x2"}))
    assert page.locator(".scroll:has(.heat)").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert "rent per M tokens" in page.locator(".heat caption").inner_text()
    assert "4 alternatives ruled out" in page.locator(".tiles").inner_text()  # 64K and 128K are past its 40,960
