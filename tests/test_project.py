"""The public surface, the direction of imports, and a manual that stays true."""

import ast
import json
import re
import subprocess
import sys

import polars as pl
import pytest
from conftest import EXAMPLES, ROOT, run

import gauge_batch
from gauge_batch.cli import main
from gauge_batch.schema.frames import CONFIGURATION_TABLE, FLEET_TABLE, OPTION_TABLE, ORDER_TABLE
from gauge_batch.schema.offers import OFFER_COLUMNS
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.schema.settings import SETTING_COLUMNS
from gauge_batch.schema.tables import CATALOG_COLUMNS

PACKAGE = ROOT / "src/gauge_batch"
MAY_IMPORT = {
    "schema": set(),
    "catalog": {"schema"},
    "sheets": {"schema", "catalog"},
    "estimator": {"schema"},
    "workload": {"schema", "catalog", "estimator"},
    "calibration": {"schema", "catalog", "estimator", "workload"},
    "search": {"schema", "estimator", "workload"},
    "planner": {"schema", "catalog", "estimator", "workload", "calibration", "search"},
    "report": {"schema", "planner"},
    "store": {"schema", "catalog", "sheets"},
}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_one_way(layer):
    names = set()
    for path in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names |= {f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names}
    assert {name.split(".")[1] for name in names if name.startswith("gauge_batch.")} <= MAY_IMPORT[layer] | {layer}


@pytest.mark.parametrize(("arguments", "unwanted"), [
    (["--help"], "polars openpyxl jinja2"), (["plan", "--help"], "polars openpyxl jinja2"),
    (["plan", str(EXAMPLES / "fine-tuning-budget.csv")], "starlette uvicorn scipy"),
    (["plan", str(EXAMPLES / "grid.csv")], "numpy highspy openpyxl"),
])  # fmt: skip
def test_commands_import_only_what_they_need(arguments, unwanted):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "gauge_batch", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    assert not {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & set(unwanted.split())


def test_the_python_api(tmp_path):
    frame = pl.DataFrame({"model": ["gpt2", "nope"], "batch_size": [[1, 2], [1]], "sequence_length": 512})
    with pytest.warns(gauge_batch.RowsRefused, match="nope"):
        assert gauge_batch.estimate(frame)["parameters"].to_list() == [124_439_808] * 2
    with pytest.raises(gauge_batch.InputError, match="nope"):
        gauge_batch.plan(frame.tail(1))
    plan = gauge_batch.plan(frame.head(1), top=1, vendors="amd")
    assert plan.options["gpu"].to_list() == ["mi300x"] * 2 and plan.order.height == 1 and plan.problems == ()
    assert plan.configurations.select("gpu", "gpus", "scenarios", "rank").row(0) == ("mi300x", 1, 2, 1)
    assert [path.name for path in plan.write(tmp_path) if path.exists()] == ["scenarios.xlsx", "scenarios.html"]


def test_json_is_a_list_of_rows_and_parquet_holds_every_option(sheet):
    path = sheet("model", "llama-3.2-1b", name="s.csv")
    every = json.loads(run("plan", path, "--format", "json", "--top", 0, "--no-report").stdout)
    assert run("plan", path, "--format", "parquet", "--no-report").stdout == ""
    assert pl.read_parquet("reports/s.parquet").to_dicts() == every and len(every) > 40
    assert run("plan", path, "--format", "csv", "--output", path).exit_code == 2


def test_the_top_level_holds_only_the_fronts():
    found = {path.stem for path in PACKAGE.iterdir() if not path.name.startswith("__")}
    assert found - set(MAY_IMPORT) == {"api", "cli", "web", "py"}


def test_the_manual_names_every_column_command_and_option():
    manual = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md"))
    names = [
        *SCENARIO_COLUMNS,
        *CATALOG_COLUMNS,
        *SETTING_COLUMNS,
        *OPTION_TABLE.columns,
        *ORDER_TABLE.columns,
        *CONFIGURATION_TABLE.columns,
        *FLEET_TABLE.columns,
        *OFFER_COLUMNS,
        *main.commands,
    ]
    names += [
        max(option.opts, key=len)
        for command in main.commands.values()
        for option in command.params
        if option.opts[0][0] == "-"
    ]
    assert [name for name in names if not re.search(rf"`{re.escape(name)}[` ]", manual)] == []


def test_the_columns_page_is_what_the_schema_says():
    generated = subprocess.run(
        [sys.executable, ROOT / "tools/columns_page.py", "--print"], capture_output=True, check=True
    )
    assert generated.stdout.decode() == (ROOT / "docs/columns.md").read_text(encoding="utf-8")
