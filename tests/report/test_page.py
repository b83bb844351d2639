from pathlib import Path

import pytest
from conftest import EXAMPLES, run
from playwright.sync_api import expect

from gauge_batch.report.page import data

NAMES = ["grid", "scenarios", "serving-purchase", "fine-tuning-budget", "owned-cluster"]
SWEEP = {
    "model": "llama-3.1-8b, qwen2.5-32b",
    "batch_size": "1, 8",
    "sequence_length": "2K, 8K",
    "optimizer": "none, adamw",
}
OVERLAPS = """() => [...document.querySelectorAll("svg.plot")].flatMap((plot) => {
  const boxes = [...plot.querySelectorAll("text")].map((text) => [text.textContent, text.getBoundingClientRect()]);
  const cross = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  return boxes.filter(([, a], n) => boxes.slice(n + 1).some(([, b]) => cross(a, b))).map(([text]) => text);
})"""


@pytest.fixture
def opened(browser):
    """Opens a report, and fails the test if it logs an error or asks for anything."""
    troubles, contexts = [], []

    def call(source, status=0, **options):
        assert run("plan", source).exit_code == status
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


def choose(page, **values):
    for name, value in values.items():
        page.locator(f"#controls [name={name}]").select_option(value)


@pytest.mark.parametrize("packed_from_bytes", [0, 10**9])
def test_any_cell_or_row_opens_its_scenario(opened, sheet, monkeypatch, plan, packed_from_bytes):
    monkeypatch.setattr(data, "PACKED_FROM_BYTES", packed_from_bytes)
    page = opened(sheet(SWEEP))
    panel = page.locator("#opened")
    expect(page.locator(".heat td[data-scenario]")).to_have_count(16)
    page.locator(".heat").get_by_title("Qwen2.5-32B · batch 8 · 2,048 tokens · adamw").click()
    best = plan(model="qwen2.5-32b", batch_size=8, sequence_length=2048, optimizer="adamw")[0]
    expect(panel.get_by_role("heading").first).to_be_in_viewport()
    assert (
        f"{best['gpus']} × {best['gpu']}"
        in panel.get_by_role("region", name="Options").locator("tbody tr").first.inner_text()
    )
    gradients = panel.locator(".legend tr", has_text="Gradients").inner_text()
    assert f"{best['gradients_bytes'] / 2**30:.1f} GiB" in gradients
    losers = panel.get_by_role("region", name="Cheaper GPUs").locator("td.why").all_inner_texts()
    assert len(losers) > 5 and all(losers) and "torchrun" in panel.locator("pre").first.inner_text()
    page.locator("#all-table tbody tr").first.locator("td.n").first.click()
    expect(panel.locator("h3")).to_have_text("Llama-3.1-8B · batch 1 · 2,048 tokens · serving")
    page.go_back()
    expect(panel.locator("h3")).to_contain_text("Qwen2.5-32B")
    panel.get_by_role("link", name="Close").click()
    expect(panel).to_be_hidden()


def test_filters_axes_and_measure_live_in_the_address(opened, sheet):
    page = opened(sheet(SWEEP))
    choose(page, only_optimizer="none", only_batch_size="1", y="model", x="sequence_length", measure="gpus", gpu="l40s")
    page.locator(".heat td[data-scenario]").last.click()
    page.get_by_role("link", name="Assumptions").click()
    shared = page.context.new_page()
    shared.goto(page.url)
    expect(shared.locator(".heat td[data-scenario]")).to_have_text(["1 GPUl40s"] * 2 + ["2 GPUsl40s"] * 2)
    assert shared.locator("#all-table tbody tr:visible").count() == 4
    assert shared.locator("#opened h3").inner_text() == "Qwen2.5-32B · batch 1 · 8,192 tokens · serving"
    choose(shared, measure="fits")
    shared.get_by_label("how many").fill("1")
    expect(shared.locator(".heat td[data-scenario]")).to_have_text(["✓ fitson 1"] * 2 + ["✕ noneeds 2"] * 2)


def test_each_rung_leads_to_a_map_of_what_it_runs(opened, sheet):
    page = opened(sheet(SWEEP))
    rungs = page.get_by_role("region", name="The ladder").locator("tbody tr").all()
    for rung in rungs:
        rung.get_by_role("link").click()
        expect(page.locator(".heat td.fits")).to_have_count(int(rung.locator("td").first.inner_text().split()[0]))
    page.get_by_role("region", name="By GPU type").get_by_role("link", name="h100-sxm-80gb").click()
    assert len(rungs) > 3 and page.get_by_role("region", name="h100-sxm-80gb").is_visible()


def test_sorting_by_keyboard_and_search(opened):
    page = opened(EXAMPLES / "scenarios.xlsx")
    rows = page.locator("#all-table tbody tr:visible")

    def rents():
        return [float(text[1:]) for text in rows.locator("> :nth-child(5)").all_inner_texts()]

    page.locator("#all th button", has_text="Rent an hour").focus()
    page.keyboard.press("Enter")
    assert len(rents()) == 17 and rents() == sorted(rents())
    page.keyboard.press("Enter")
    assert rents() == sorted(rents(), reverse=True)
    page.get_by_role("searchbox").fill("support-chat")
    assert rows.count() == 2


@pytest.mark.parametrize("name", NAMES)
def test_a_phone_gets_the_answer_first_with_or_without_scripts(opened, browser, name):
    phone = {"width": 375, "height": 812}
    page = opened(EXAMPLES / f"{name}.xlsx", viewport=phone)
    page.locator("#all-table a").last.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375 and page.evaluate(OVERLAPS) == []
    assert Path("reports", f"{name}.html").stat().st_size < 2e6
    with browser.new_context(java_script_enabled=False, viewport=phone) as context:
        plain = context.new_page()
        plain.goto(page.url)
        box = plain.locator(".conclusion").bounding_box()
        assert box["y"] + box["height"] < 400 and "$" in plain.locator(".conclusion").inner_text()
        assert plain.locator("#ladder, #fleet").first.is_visible() and not plain.locator("#controls").is_visible()


def test_refusals_and_misses_are_on_the_first_screen_and_are_not_green(opened, sheet):
    page = opened(
        sheet("id,model,gpu,requests_per_s,max_tpot_ms", "hasty,llama-3.1-8b,l4,5,1", "typo,lama,,,"), status=1
    )
    for alarm, words in zip(page.locator(".alarm").all(), ("B3: model 'lama'", "1 job has no answer"), strict=True):
        expect(alarm).to_be_in_viewport()
        expect(alarm).to_contain_text(words)
    expect(page.get_by_role("region", name="Options")).to_contain_text("misses target")
    assert (
        page.get_by_role("region", name="Options").locator(".fits").count()
        == page.locator("#unanswered .fits").count()
        == 0
    )


def test_what_speaks_against_the_headline_is_on_the_first_screen_and_said_once(opened, sheet):
    page = opened(sheet({"model": "llama-3.1-70b", "gpu": "l4", "batch_size": "32, 64"}))
    expect(page.get_by_text("slower than people read")).to_be_in_viewport()


def test_markup_in_a_label_stays_text(opened, sheet):
    label = "</script><img src=x onerror=console.log(1)><!--<script>{{7*7}}"
    page = opened(sheet({"id": label, "model": "llama-3.2-1b", "batch_size": "1, 2, 3, 4"}))
    page.locator(".heat a").last.click()
    assert page.locator("#opened h3").inner_text() == f"{label}: batch 4" and page.locator("img").count() == 0


def test_the_memory_bar_adds_up_to_the_figure_behind_the_verdict(opened, sheet):
    page = opened(sheet({"model": "llama-3.1-8b", "mode": "training", "gpu": "h100", "gpus": 8}))
    *parts, needed = (float(text.split()[0]) for text in page.locator(".legend td.n").all_inner_texts()[:-3])
    assert len(parts) == 5 and sum(parts) == pytest.approx(needed, abs=0.25)
