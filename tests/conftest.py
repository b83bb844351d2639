import csv
import io
import json
import os
import shutil
import subprocess
from itertools import count
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from gauge_batch.cli import main
from gauge_batch.planner.plan import make_plan
from gauge_batch.store.written_plan import load

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
DATA = Path(__file__).parent / "data"
GIB = 2**30
SMALL = {"model": "llama-3.1-8b", "gpu": "h100", "gpus": 1}
TIGHT_GIB = 17.7  # of a GPU on which vLLM's share is inside the error band of that model
TINY = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
        "intermediate_size": 96, "vocab_size": 100, "max_position_embeddings": 4096}  # fmt: skip
# Stated throughputs make these two rows arithmetic. A replica serves 465 × 2 ÷ 300 = 3.1 requests a second.
CHAT = {
    "id": "chat", "model": "llama-3.1-70b", "precision": "fp8", "gpu": "h100", "gpus": 2, "batch_size": 32,
    "sequence_length": 2300, "output_length": 300, "requests_per_s": 40, "measured_tokens_per_s_per_gpu": 465,
}  # fmt: skip
# 8 GPUs take 10 days, or 1,920 GPU-hours.
RUN = SMALL | {"id": "run", "gpus": 8, "train_tokens": 8 * 1000 * 864_000, "measured_tokens_per_s_per_gpu": 1000}


def run(*arguments):
    """The command, as a user meets it. An exception other than an exit fails the test."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def rows_of(result):
    def typed(name, text):
        for kind in () if name in ("id", "variant") else (int, float):
            try:
                return kind(text)
            except ValueError:
                pass
        return text or None

    return [
        {name: typed(name, text) for name, text in row.items()} for row in csv.DictReader(io.StringIO(result.stdout))
    ]


def workbook(tabs, change=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in tabs.items():
        tab = book.create_sheet(name)
        for row in rows:
            tab.append(row)
    if change:
        change(book)
    book.save("a.xlsx")
    return "a.xlsx"


def planned(rows, catalog=None, top=10, offers=None, **settings):
    """The planner's own `Plan`, for rows given as dicts, a frame or a path."""
    rows = pl.DataFrame(rows, infer_schema_length=None) if isinstance(rows, list) else rows
    catalog = catalog and pl.DataFrame(catalog, infer_schema_length=None)
    offers = offers and pl.DataFrame(offers, infer_schema_length=None)
    return make_plan(load(rows, catalog=catalog, offers=offers, settings=settings), top)


def quote(name, usd_per_hour, purchase_usd=10_000, **facts):
    """A made-up GPU. All are alike but for what is given, so their costs compare as their prices do."""
    specification = {"memory_gib": 80, "bandwidth_gbs": 2000, "bf16_tflops": 400, "node_kw": 8}
    return {"gpu": name, "usd_per_hour": usd_per_hour, "purchase_usd": purchase_usd} | specification | facts


def market(rows, gpus, **settings):
    """A plan on these GPUs alone."""
    return planned(rows, gpus, only_gpus=", ".join(gpu["gpu"] for gpu in gpus), **settings)


def program(name):
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed; .ci/run installs it")
    return path


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sheet(tmp_path):
    """Writes rows, given as dicts or as lines of text, to a new CSV file."""
    numbers = count()

    def write(*rows, name=None):
        path = tmp_path / (name or f"sheet{next(numbers)}.csv")
        with path.open("w", newline="", encoding="utf-8") as file:
            if isinstance(rows[0], str):
                file.write("\n".join(rows) + "\n")
            else:
                writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
                writer.writeheader()
                writer.writerows(rows)
        return path

    return write


@pytest.fixture
def config(tmp_path):
    def write(**fields):
        (tmp_path / "config.json").write_text(json.dumps(fields))
        return "config.json"

    return write


@pytest.fixture
def estimate(sheet):
    """Estimates a base row, or one row for each set of changes to it."""

    def call(*changes, **base):
        result = run("estimate", sheet(*[base | change for change in changes or [{}]]), "--format", "csv")
        assert result.exit_code == 0, result.stderr
        return rows_of(result) if changes else rows_of(result)[0]

    return call


@pytest.fixture
def plan(sheet):
    def call(*options, **row):
        result = run("plan", sheet(row), "--format", "csv", "--no-report", *options)
        assert result.exit_code == 0, result.stderr
        return rows_of(result)

    return call


@pytest.fixture(scope="session")
def browser():
    path = program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture(scope="session")
def recalculated(tmp_path_factory):
    """Opens a workbook in LibreOffice with its stored values dropped, and returns what Calc computes."""
    import openpyxl

    command, profile = program("localc"), tmp_path_factory.mktemp("profile")

    def call(path, edit=None):
        folder = tmp_path_factory.mktemp("calc")
        book = openpyxl.load_workbook(path)
        if edit:
            edit(book)
        book.save(folder / "in.xlsx")
        options = [f"-env:UserInstallation={profile.as_uri()}", "--headless", "--convert-to", "xlsx"]
        subprocess.run(
            [command, *options, "--outdir", folder / "out", folder / "in.xlsx"], check=True, capture_output=True
        )
        return folder / "out/in.xlsx"

    return call
