"""`explain` prints the figure that the other commands print, and arithmetic that comes to it."""

import csv
import io
import re

import pytest
from conftest import rows_of, run

ROWS = (
    "id,model,optimizer,batch_size,sequence_length,gpu,gpus,zero,framework,requests_per_s,train_tokens",
    "train,llama-3.1-8b,adamw,2,4096,h100,8,3,,,1B",
    'serve,llama-3.1-8b,,"4, 8",1000,h100,1,,,20,',
    "generate,qwen3-4b,,2,1000,l40s,1,,transformers,,",
    "book,gpt2,adamw,2,512,l4,1,,textbook,,",
    "c,gpt2,adamw,2,512,l4,1,,llm.c,,",
    "free,llama-3.1-8b,,,,,,,,,",
)


def explained(path, column, *options):
    result = run("explain", path, column, *options)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def printed(result, name):
    return next(row for row in csv.DictReader(io.StringIO(result.stdout)) if row["id"] == name)


@pytest.mark.parametrize("name", ["train", "serve", "generate", "book", "c"])
def test_every_figure_of_estimate_is_explained_as_it_is_printed(sheet, name):
    path = sheet(*ROWS)
    row = printed(run("estimate", path, "--format", "csv"), name)
    for column in ("verdict", "needed_bytes", "parameters", "tokens_per_s_per_gpu", "bound"):
        assert explained(path, column, "--id", name).startswith(f"{column} = {row[column]}\n")


@pytest.mark.parametrize(
    ("name", "column"), [("serve", "usd_per_mtok"), ("train", "run_usd"), ("free", "tpot_ms"), ("free", "rank")]
)
def test_a_figure_that_only_a_plan_has_is_the_picks(sheet, name, column):
    path = sheet(*ROWS)
    row = printed(run("plan", path, "--format", "csv", "--no-report"), name)
    text = explained(path, column, "--id", name)
    assert text.startswith(f"{column} = {row[column]}\n") and f"× {row['gpu']}" in text


def test_rank_and_variant_choose_the_option(sheet):
    path = sheet(*ROWS)
    third = [row for row in rows_of(run("plan", path, "--format", "csv", "--no-report")) if row["id"] == "free"][2]
    assert f"= {third['limit_bytes']}\n" in explained(path, "limit_bytes", "--id", "free", "--rank", 3)
    cache = explained(path, "kv_cache_bytes", "--id", "serve", "--variant", "batch_size=8")
    assert cache.startswith(f"kv_cache_bytes = {8 * 1000 * 2 * 32 * 8 * 128 * 2}\n")
    assert "first of 2 scenarios" in run("explain", path, "verdict", "--id", "serve").stderr


def test_it_reaches_cells_defaults_data_constants_and_settings(sheet):
    catalog = sheet("gpu,usd_per_hour", "h100,2")
    text = explained(sheet(*ROWS), "run_usd", "--id", "train", "--catalog", catalog, "--set", "life_years=3")
    lines = {line.split()[0]: line for line in reversed(text.splitlines()) if " — " in line}
    for name, told in {
        "batch_size": "= 2 sequences  — Sequences in one replica",
        "sequence_length": "[cell E2]",
        "grad_accum": "[the default for a blank]",
        "checkpointing": "[chosen by the search]",
        "hidden": "Llama-3.1-8B, from cell B2]",
        "bandwidth_gbs": "= 3350 GB/s",
        "bf16_tflops": "[the GPU catalogue: h100-sxm-80gb]",
        "usd_per_gpu_hour": "[your own figures: h100-sxm-80gb]",
        "matmul_share": "[constants.toml, for hopper: fitted on training speed]",
        "moments": "[optimizers.csv: adamw]",
    }.items():
        assert told in lines[name]
    assert "[your setting]" in explained(sheet(*ROWS), "owned_usd_per_year", "--set", "life_years=3")


def test_the_values_in_each_plain_formula_come_to_its_result(sheet):
    lines = explained(sheet(*ROWS), "run_usd", "--id", "train").splitlines()[3:]
    checked = 0
    for head, _, values in zip(lines, lines[1:], lines[2:], strict=False):
        if " — " in head and re.fullmatch(r" *= [-+*/(). \de]+", values):
            assert eval(values.strip()[2:]) == pytest.approx(float(head.split()[2]), rel=1e-5), head
            checked += 1
    assert checked > 40


def test_depth_limits_the_levels(sheet):
    def named(depth):
        text = explained(sheet(*ROWS), "needed_bytes", "--depth", depth)
        return [line.split()[0] for line in text.splitlines() if " — " in line]

    assert named(0) == ["needed_bytes"]
    assert named(1) == ["needed_bytes", "worker_bytes"]
    assert named(2) == [*named(1), "peak_allocated_bytes", "stranded_bytes", "overhead_bytes"]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["needed_bites"], "Did you mean needed_bytes"),
        (["tpot_ms", "--id", "train"], "figure of inference alone"),
        (["verdict", "--id", "nope"], "train, serve"),
        (["verdict", "--id", "serve", "--variant", "batch_size=5"], "batch_size=4"),
        (["verdict", "--rank", 999], "has only"),
    ],
)
def test_what_cannot_be_explained_says_why(sheet, arguments, told):
    result = run("explain", sheet(*ROWS), *arguments)
    assert (result.exit_code, result.stdout) == (2, "") and told in result.stderr


def test_an_input_says_where_its_value_came_from(sheet):
    def origin(name, figure="needed_bytes", *options, **cells):
        text = explained(sheet({"model": "llama-3.2-1b"} | cells), figure, *options)
        return next(line for line in text.splitlines() if line.split()[:1] == [name]).rpartition("[")[2][:-1]

    assert origin("sequence_length", prompt_length=100, output_length=10) == "follows from cell B2"
    assert origin("gpus", "usd_per_hour", gpu="2x h100") == "follows from cell B2"
    assert origin("batch_size", "needed_bytes", "--rank", 1) == "the default for a blank"
    assert origin("batch_size", "needed_bytes", "--rank", 1, requests_per_s=5) == "chosen by the search"
    assert origin("tp", "needed_bytes", "--rank", 1) == "chosen by the search"
    assert origin("tp") == "the default for a blank"
    assert origin("max_batched_tokens", gpu="h100") == "blank"
    assert origin("kv_bytes", "kv_cache_bytes", kv_precision="fp8").endswith(": fp8")
    assert origin("hidden", hidden_size=1024).endswith("from cell A2, cell B2")
    assert origin("life_years", "owned_usd_per_year") == "the setting's default"


def test_an_unknown_id_is_answered_with_the_first_ten_in_their_order(sheet):
    ids = list("qwertyuiopas")
    result = run("explain", sheet("id,model", *(f"{name},gpt2" for name in ids)), "verdict", "--id", "z")
    assert result.stderr.rstrip().endswith("the first are " + ", ".join(ids[:10]))


def test_a_plans_reason_and_a_rank_are_explained_by_what_decides_them(sheet):
    path = sheet("model,gpu,gpus,max_tpot_ms", "llama-3.1-8b,l4,1,1")
    assert "over the limit of 1" in explained(path, "reason", "--rank", 1).splitlines()[0]
    assert "over the limit" not in explained(path, "reason").splitlines()[0]
    assert "the place of this cost" in explained(sheet("model", "llama-3.1-8b"), "rank", "--rank", 2, "--depth", 1)


def test_a_figure_that_another_column_replaces_names_that_cell(sheet):
    path = sheet("model,batch,Concurrent Users,Input Output Length", "llama-3.1-8b,1,16,512")
    tree = explained(path, "kv_cache_bytes")
    assert re.search(r"batch_size = 16 .*\[cell C2\]", tree)
    assert re.search(r"sequence_length = 1,?024 .*\[follows from cell D2\]", tree)
