"""The Hub's client reads its settings at import, so each case is a process of its own, against a stand-in."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import rows_of

TINY = {"model_type": "llama", "hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4,
        "intermediate_size": 256, "vocab_size": 100, "max_position_embeddings": 4096}  # fmt: skip
TINY_PARAMETERS = 2 * (4 * 128 * 128 + 3 * 128 * 256 + 2 * 128) + 2 * 100 * 128 + 128
REPOS = {
    "acme/tiny": {"config.json": TINY, "model.safetensors": {}},
    "acme/packed": {"config.json": TINY, "hf_quant_config.json": {"quantization": {"quant_algo": "NVFP4"}}},
    "acme/strange": {"config.json": {"model_type": "rwkv9"}},
    "acme/gated": {"config.json": TINY},
    "acme/empty": {},
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        repo, _, name = self.path.lstrip("/").partition("/resolve/")
        name, status, headers, body = name.partition("/")[2], 200, {"X-Repo-Commit": "a" * 40}, b""
        if self.server.is_down:
            status = 503
        elif repo not in REPOS:
            status, headers = 404, {"X-Error-Code": "RepoNotFound"}
        elif repo == "acme/gated" and self.headers["Authorization"] != "Bearer secret":
            status, headers = 401, {"X-Error-Code": "GatedRepo"}
        elif name not in REPOS[repo]:
            status, headers["X-Error-Code"] = 404, "EntryNotFound"
        else:
            body = json.dumps(REPOS[repo][name]).encode()
            headers["ETag"] = hashlib.sha1(body).hexdigest()
        self.send_response(status)
        for header in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.is_down = [], False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
        for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        yield server
        server.shutdown()


def command(*arguments, **variables):
    call = [sys.executable, "-m", "gauge_batch", *map(str, arguments)]
    return subprocess.run(call, env=os.environ | variables, capture_output=True, text=True, check=False)


def estimated(path, **variables):
    return command("estimate", path, "--format", "csv", **variables)


def test_config_files_alone_are_fetched_and_each_failure_names_its_cell_and_cause(hub, sheet):
    names = ["tiny", "packed", "strange", "gated", "empty", "absent"]
    result = estimated(sheet("model", *(f"acme/{name}" for name in names), "gpt2"))
    tiny, packed, _ = rows_of(result)
    assert (tiny["model"], tiny["parameters"], packed["precision"]) == ("acme/tiny", TINY_PARAMETERS, "nvfp4")
    causes = {"A4": "'rwkv9' is not known", "A5": "HF_TOKEN", "A6": "no config.json", "A7": "no such model"}
    lines = [line for line in result.stderr.splitlines() if line.startswith("error")]
    assert result.returncode == 1 and len(lines) == len(causes)
    assert all(cell in line and cause in line for line, (cell, cause) in zip(lines, causes.items(), strict=True))
    assert all(path.endswith(".json") for path in hub.asked if "/resolve/" in path)
    assert not any("gpt2" in path for path in hub.asked)


def test_the_token_the_cache_and_the_offline_switch_are_the_librarys(hub, sheet):
    assert estimated(sheet("model", "acme/gated", "acme/packed"), HF_TOKEN="secret").returncode == 0
    hub.asked.clear()
    result = estimated(sheet("model", "acme/gated", "acme/packed", "acme/tiny"), HF_HUB_OFFLINE="1")
    assert [row["precision"] for row in rows_of(result)] == ["bfloat16", "nvfp4"]
    assert "A4" in result.stderr and "HF_HUB_OFFLINE" in result.stderr and hub.asked == []


def test_a_hub_that_is_down_is_asked_once(hub, sheet):
    hub.is_down = True
    result = estimated(sheet("model", "acme/tiny", "acme/packed", "acme/gated", "gpt2"))
    assert len([path for path in hub.asked if "/resolve/" in path]) == 1
    assert result.returncode == 1 and len(rows_of(result)) == 1
    assert result.stderr.count("could not be fetched") == 3


def test_no_connection_refuses_the_cell_and_a_written_plan_needs_none(hub, sheet):
    path = sheet("model,gpu", "acme/tiny,l4", name="mine.csv")
    assert command("plan", path).returncode == 0
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        cut_off = {"HF_ENDPOINT": f"http://127.0.0.1:{unanswered.getsockname()[1]}", "HF_HOME": "elsewhere"}
        refused = estimated(path, **cut_off)
        again = command("plan", "reports/mine.xlsx", "--format", "csv", "--no-report", **cut_off)
    assert refused.returncode == 1 and "A2" in refused.stderr and "could not be fetched" in refused.stderr
    assert again.returncode == 0 and rows_of(again)[0]["parameters"] == TINY_PARAMETERS


def test_the_server_fetches_nothing(hub):
    script = "from gauge_batch.web import form; print(form.render({'model': 'acme/tiny'})[0])"
    page = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "fetches nothing" in page and hub.asked == []


def test_a_real_model(sheet, tmp_path):
    result = estimated(sheet("model,sequence_length", "distilbert/distilgpt2,512"), HF_HUB_CACHE=str(tmp_path))
    if "could not be fetched" in result.stderr or "HF_HUB_OFFLINE" in result.stderr:
        pytest.skip("the Hugging Face Hub is out of reach")
    assert rows_of(result)[0]["parameters"] == 81_912_576  # as transformers counts it
