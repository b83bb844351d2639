"""No file of the user's is replaced, and no failure to write is silent."""

import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import openpyxl
import pytest
from conftest import DATA, SMALL, run

import gauge_batch
from gauge_batch.cli import streams

COMMAND = [sys.executable, "-m", "gauge_batch"]
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and limits on files")


def errors(done):
    return [line for line in done.stderr.splitlines() if not line.startswith(("note:", "warning:"))]


def test_a_workbook_or_page_of_the_users_is_kept_and_our_own_is_replaced(sheet):
    path = sheet(SMALL, name="one.csv")
    openpyxl.Workbook().save("one.xlsx")
    Path("one-plan.html").write_text("<title>Mine</title>")
    before = Path("one.xlsx").read_bytes()
    for _ in range(2):
        result = run("plan", path, "--out", ".")
        assert result.exit_code == 0 and "one.xlsx is yours" in result.stderr
        assert "Workbook: one-plan-2.xlsx" in result.stdout
    assert [file.name for file in gauge_batch.plan(path).write(".")] == ["one-plan-2.xlsx", "one-plan-2.html"]
    assert Path("one.xlsx").read_bytes() == before and Path("one-plan.html").read_text() == "<title>Mine</title>"


def test_a_plan_of_an_earlier_release_is_replaced_until_someone_edits_it(sheet):
    path, written = sheet(SMALL, name="one.csv"), Path("one.xlsx")
    written.write_bytes((DATA / "format-1.xlsx").read_bytes())
    assert "Workbook: one.xlsx" in run("plan", path, "--out", ".").stdout
    book = openpyxl.load_workbook(written)
    book["Summary"]["M1"] = "approved"
    book.save(written)
    assert "Workbook: one-plan.xlsx" in run("plan", path, "--out", ".").stdout
    assert openpyxl.load_workbook(written)["Summary"]["M1"].value == "approved"


@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_output_replaces_our_table_and_nothing_else(sheet, form):
    path = sheet(SMALL)
    Path("out").touch()
    assert [run("estimate", path, "--format", form, "-o", "out").exit_code for _ in range(2)] == [0, 0]
    for content in (
        '{"hidden_size": 64}',
        "model,gpu,gpus\nllama-3.1-8b,h100,1\n",
        '[{"model": "gpt2"}]',
        "gpu,gpus,provider,instance,term,instances\n",
        "PK",
        "PAR1",
    ):
        Path("out").write_text(content)
        result = run("estimate", path, "--format", form, "-o", "out")
        assert result.exit_code == 2 and "never overwritten" in result.stderr and Path("out").read_text() == content


def test_output_cannot_take_the_workbooks_place(sheet):
    result = run("plan", sheet(SMALL, name="one.csv"), "--format", "csv", "-o", "reports/one.xlsx")
    assert result.exit_code == 2 and not Path("reports/one.xlsx").exists()


@posix
@pytest.mark.parametrize("closed", ["stdout", "stderr"])
def test_a_closed_pipe_loses_neither_the_files_nor_the_status(sheet, closed):
    path = sheet(SMALL, SMALL | {"model": "lama-9"}, name="one.csv")
    with subprocess.Popen([*COMMAND, "plan", path], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        getattr(child, closed).close()
        said = (child.stderr if closed == "stdout" else child.stdout).read()
    assert child.returncode == 1 and "Traceback" not in said
    assert sorted(file.name for file in Path("reports").iterdir()) == ["one.html", "one.xlsx"]


@posix
@pytest.mark.parametrize("words", [["check", "a.csv"], ["estimate", "a.csv", "--format", "csv"], ["--help"]])
def test_a_full_disk_gives_one_line_and_status_2(sheet, words):
    sheet(SMALL, name="a.csv")
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, *words], stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 2 and len(errors(done)) == 1 and "No space left" in done.stderr


@posix
@pytest.mark.parametrize("words", [["--out", "out"], ["--no-report", "--format", "parquet", "-o", "out/x.parquet"]])
def test_a_file_that_cannot_be_finished_leaves_nothing(sheet, words):
    done = subprocess.run(
        [*COMMAND, "plan", sheet(SMALL), *words], capture_output=True, text=True, check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024)),
    )  # fmt: skip
    assert done.returncode == 2 and len(errors(done)) == 1 and "cannot write out/" in done.stderr
    assert not list(Path("out").iterdir())


@posix
def test_no_draft_outlives_a_request_to_stop(sheet):
    with subprocess.Popen([*COMMAND, "plan", sheet({"model": "llama-3.1-8b"})], stderr=subprocess.DEVNULL) as child:
        while not list(Path().glob("reports/.*.part")) and child.poll() is None:
            time.sleep(0.005)
        child.terminate()
    assert child.returncode == 128 + signal.SIGTERM and not list(Path("reports").iterdir())


@posix
def test_a_name_in_another_encoding_is_planned(sheet):
    assert run("plan", sheet(SMALL, name="caf\udce9.csv")).exit_code == 0
    assert len(list(Path("reports").iterdir())) == 2


def test_a_long_phase_shows_its_count_and_a_quick_one_nothing(monkeypatch, capsys):
    with streams.phase("Searching", 2000):
        pass
    assert not capsys.readouterr().err
    monkeypatch.setattr(streams, "LOG_TICK_S", 0.01)
    said = ""
    with streams.phase("Searching", 2000) as advance:
        advance(1000), advance(200)
        while "1,200" not in said:
            said += capsys.readouterr().err
    assert "Searching… 1,200 of 2,000, " in said
