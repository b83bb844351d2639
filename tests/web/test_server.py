"""Against a real `gauge-batch serve` on a free port of this machine."""

import json
import re
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pytest
from conftest import EXAMPLES, run

REQUEST = {
    "model_size": 7,
    "precision": "float16",
    "batch_size": 1,
    "sequence_length": 2048,
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "optimizer": "AdamW",
    "trainable_params": 100,
}


@pytest.fixture(scope="module")
def address():
    command = [sys.executable, "-m", "gauge_batch", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=EXAMPLES, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
        finally:
            server.terminate()
        assert "Traceback" not in server.stderr.read()


@pytest.fixture
def post(address):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(route, body):
        try:
            reply = opener.open(
                address + route, body if isinstance(body, bytes) else json.dumps(body).encode(), timeout=120
            )
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return reply.status, reply.read().decode()

    return call


def test_the_documented_request(post):
    status, text = post("/api/calculate", REQUEST)
    reply = json.loads(text)
    names = ("model_weights", "kv_cache", "activation_memory", "optimizer_memory", "gradients_memory", "total_memory")
    assert (status, [reply[name] for name in names]) == (
        200,
        ["14.00 GB", "1.07 GB", "30.60 GB", "56.00 GB", "28.00 GB", "128.60 GB"],
    )
    assert (reply["training_memory"], reply["total_params"]) == ("128.60 GB", 7 * 10**9)
    for item in reply["inference_gpus"] + reply["training_gpus"]:
        assert {"name", "memory_gb", "bandwidth_tbs", "price_usd", "performance_tflops"} <= set(item["gpu"])
        assert item["total_cost"] == item["num_gpus"] * item["gpu"]["price_usd"]
    assert reply["training_gpus"] and all(
        item["num_gpus"] * item["gpu"]["memory_gb"] > 128 for item in reply["training_gpus"]
    )


def test_torch_dtype_no_optimizer_and_other_columns(post):
    reply = json.loads(
        post(
            "/api/calculate", {"model": "llama-3.1-8b", "torch_dtype": "float32", "optimizer": "", "framework": "vllm"}
        )[1]
    )
    assert (reply["model_weights"], reply["optimizer_memory"]) == ("32.12 GB", "0.00 GB")
    assert reply["total_memory"] == reply["inference_memory"] and reply["training_gpus"]


def test_api_plan_returns_what_the_command_prints(post, sheet):
    scenarios = [{"id": "#a", "model": "qwen3-8b", "batch_size": [1, 8]}, {"model": "gpt2", "optimizer": "adamw"}]
    path = sheet("model,id,batch_size,optimizer", 'qwen3-8b,#a,"1, 8",', "gpt2,,,adamw")
    assert post("/api/plan", scenarios) == (200, run("plan", path, "--format", "json", "--no-report").stdout)


@pytest.mark.parametrize(
    ("route", "body", "status", "told"),
    [
        ("calculate", REQUEST | {"batch_size": -1}, 422, '"field": "batch_size"'),
        ("calculate", REQUEST | {"precision": {}}, 422, "precision"),
        ("calculate", REQUEST | {"batch_size": [1, 2]}, 422, "batch_size"),
        ("calculate", {"model": "gpt2", "batch_sise": 2}, 422, "batch_size"),
        ("calculate", REQUEST | {"torch_dtype": "int8"}, 422, "torch_dtype"),
        ("calculate", {"model_size": 7}, 422, "hidden_size"),
        ("calculate", {}, 422, "model"),
        ("calculate", [], 422, "object"),
        ("calculate", b"{", 400, "JSON"),
        ("calculate", b'{"model": "gpt2", "tp": NaN}', 422, "tp"),
        ("calculate", b"[" * 100_000, 400, "JSON"),
        ("plan", [{"model": "gpt2"}, {"model": "gpt2", "tp": "two"}], 422, '"index": 1'),
        ("plan", [1], 422, "object"),
        ("plan", [{"model": "gpt2", "batch_size": "1..9000"}], 422, "limit of 2,000"),
        ("plan", b" " * 3 * 2**20, 413, "1 MiB"),
        ("plan?rank_by=colour", [{"model": "gpt2"}], 422, "rank_by"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_names_its_field(post, route, body, status, told):
    reply = post(f"/api/{route}", body)
    assert reply[0] == status and told in reply[1]


@pytest.mark.parametrize("path", ["models/own/config.json", "models/own", str(EXAMPLES / "models/own/config.json")])
def test_a_request_cannot_make_the_server_read_a_file(post, path):
    there, absent = (post("/api/calculate", {"model": text}) for text in (path, path.replace("own", "nwo")))
    assert there[0] == absent[0] == 422


def test_a_small_request_overtakes_a_large_one(post):
    with ThreadPoolExecutor() as pool:
        large = pool.submit(
            post, "/api/plan?top=1", [{"model": "llama-3.1-8b", "optimizer": "adamw", "sequence_length": "1..2000"}]
        )
        assert [post("/api/calculate", REQUEST)[0] for _ in range(2)] == [200, 200]
        assert not large.done()
        assert large.result()[0] == 200


def test_the_page_in_chromium(browser, address, tmp_path):
    troubles = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", troubles.append)
        page.on("request", lambda request: request.url.startswith(address) or troubles.append(request.url))
        page.goto(address)
        assert page.get_by_label("Model", exact=True).input_value() == "meta-llama/Llama-3.1-8B"
        page.get_by_label("Model", exact=True).fill("llama-3.1-8b")
        page.get_by_label("Batch size").fill("8")
        page.get_by_role("button", name="Estimate and rank").click()
        page.wait_for_url(f"{address}/?model=llama-3.1-8b&batch_size=8")
        shared = context.new_page()
        shared.goto(page.url)
        assert shared.locator(".legend tbody tr").first.inner_text().split()[:3] == ["Weights", "15.0", "GiB"]
        assert shared.get_by_role("region", name="Options").locator("tbody tr").count() == 8

        page.get_by_text("Custom shape", exact=True).click()
        page.get_by_label("num_hidden_layers").fill("many")
        page.get_by_role("button", name="Estimate and rank").click()
        faulty = page.locator("[aria-invalid]")
        assert faulty.get_attribute("name") == "num_hidden_layers" and faulty.input_value() == "many"
        assert "'many'" in page.locator(f"#{faulty.get_attribute('aria-describedby')}").inner_text()
        assert page.get_by_label("Batch size").input_value() == "8"
        faulty.fill("4")
        page.get_by_role("button", name="Estimate and rank").click()
        assert "Llama-3.1-8B, modified (num_hidden_layers 4)" in page.locator(".scenario").inner_text()

        page.goto(f"{address}/?model=%3Cb%3Ex")
        assert "'<b>x': is not a preset" in page.locator("#model-error").inner_text()
        page.locator("input[type=file]").set_input_files(EXAMPLES / "grid.xlsx")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download the workbook").click()
        download.value.save_as(tmp_path / "plan.xlsx")
        assert "Ranking" in openpyxl.load_workbook(tmp_path / "plan.xlsx").sheetnames
        page.locator("input[type=file]").set_input_files(EXAMPLES / "fine-tuning-budget.csv")
        page.get_by_role("button", name="Show the report").click()
        assert "files are not read here" in page.get_by_role("alert").inner_text()
    assert troubles == []


def test_an_unknown_field_is_named_in_the_notes_and_another_unit_is_converted(post):
    scenario = {"model": "llama-3.1-8b", "gpu": "h100", "requests_per_min": 6000}
    status, text = post("/api/plan?top=1", [scenario | {"max_latency_ms": 5, "owner": "Ana"}])[:2]
    [told], [same] = (
        json.loads(text),
        json.loads(post("/api/plan?top=1", [{"model": "llama-3.1-8b", "gpu": "h100", "requests_per_s": 100}])[1]),
    )
    assert (
        status == 200 and "warning: max_latency_ms" in told["notes"] and "owner is not a known field" in told["notes"]
    )
    assert told["total_gpus"] == same["total_gpus"] > 1


def test_a_field_that_holds_fields_is_warned_of(post):
    status, text = post("/api/plan?top=1", [{"model": "llama-3.1-8b", "gpu": "h100", "limits": {"ttft_ms": 50}}])[:2]
    assert status == 200 and "warning: limits" in json.loads(text)[0]["notes"]


def test_each_scenario_may_spell_a_field_its_own_way(post):
    one = {"model": "llama-3.1-8b", "gpu": "h100"}
    rows = [one | {"requests_per_s": 100, "batch_size": 8}, one | {"requests_per_min": 6000, "batch": 8}]
    first, second = json.loads(post("/api/plan?top=1", rows)[1])
    assert first["total_gpus"] == second["total_gpus"] > 1 and second["batch_size"] == 8
    assert post("/api/plan", [one | {"batch_size": 8, "batch": 4}])[0] == 422
    status, text = post(
        "/api/plan?top=1", [one | {"gpus": 2}, {"model": "llama-3.1-8b", "device": "ios", "max_gpus": 4}]
    )
    assert status == 200 and "warning: max_gpus" in text


def test_nothing_of_a_list_is_lost(post):
    one = {"model": "llama-3.2-1b", "gpu": "h100"}
    status, text = post("/api/plan", [one | {"optimizer": [None, "adamw"]}])
    assert status == 422 and "null" in text
    assert post("/api/plan", [one | {"requests_per_s": [1.125, 2]}])[0] == 200
    assert post("/api/plan", [one | {"sequence_length": [4.096]}])[0] == 422
    rows = json.loads(post("/api/plan?only_gpus=h100&only_gpus=l40s", [{"model": "llama-3.2-1b"}])[1])
    assert {row["gpu"] for row in rows} == {"h100-sxm-80gb", "l40s"}


def test_the_form_shows_the_fleet_of_its_headline_and_keeps_the_addresss_fields(address, browser):
    page, troubles = browser.new_page(), []
    page.on("pageerror", troubles.append)
    page.goto(f"{address}/?model=llama-3.1-8b&gpu=h100&requests_per_s=50&isl=1000")
    assert "h100-sxm-80gb" in page.locator("#fleet").inner_text()
    assert page.locator("input[name=isl]").input_value() == "1000"
    page.locator("#jobs a").first.click()
    page.wait_for_timeout(200)
    assert troubles == []
