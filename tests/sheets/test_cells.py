import pytest
from conftest import rows_of, run

from gauge_batch.schema.problems import CellError
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.sheets.cells import parse_cell
from gauge_batch.sheets.numbers import Style

READ = {
    "precision": {
        "BF16": ["bfloat16"],
        "torch.bfloat16": ["bfloat16"],
        "half": ["float16"],
        "4-bit": ["int4"],
        "int4, awq": ["int4", "awq"],
        "n/a": [],
        "-": [],
    },
    "optimizer": {
        "Quantized AdamW": ["adamw_8bit"],
        "paged_adamw_8bit": ["adamw_8bit"],
        "adam": ["adamw"],
        "None": ["none"],
    },
    "checkpointing": {"yes": ["full"], "TRUE": ["full"], "no, selective": ["none", "selective"]},
    "lora_targets": {"q_proj,v_proj": ["qv"], "qv, all": ["qv", "all"]},
    "allocator": {
        "expandable_segments:False": ["default"],
        "default, expandable_segments": ["default", "expandable_segments"],
        "roundup_power2_divisions:[256:1,>:8]": ["roundup_power2_divisions"],
    },
    "sequence_length": {
        "8K": [8192],
        "4,096": [4096],
        "4 096": [4096],
        "4.096": [4096],
        "4\u202f096": [4096],
        "8,192": [8192],
        "16,384": [16384],
        "131,072": [131072],
        "262,144": [262144],
        "1,048,576": [2**20],
        "2,300": [2300],
        "1,024, 2,048": [1024, 2048],
        "2048,4096": [2048, 4096],
        "128,256,512": [128, 256, 512],
        "4k,8k": [4096, 8192],
        "1K..4K x2": [1024, 2048, 4096],
        "512 tokens": [512],
        "1,5K": [1536],
    },
    "batch_size": {
        "1,4,16": [1, 4, 16],
        "1,4": [1, 4],
        "8.0": [8],
        "8,0": [8],
        "1,024": [1024],
        "1..3": [1, 2, 3],
        "1..64 x2": [1, 2, 4, 8, 16, 32, 64],
        "8..24 +8": [8, 16, 24],
        "[1; 2]": [1, 2],
        "1 4 16": [1, 4, 16],
    },
    "vocab_size": {"128,256": [128256]},
    "zero": {"ZeRO-3": [3], "stage 2": [2], "3,0": [3, 0]},
    "train_tokens": {
        "2B": [2e9],
        "1.5T": [1.5e12],
        "1,5T": [1.5e12],
        "2,000,000,000": [2e9],
        "2e9": [2e9],
        "2E+09": [2e9],
    },
    "model_size": {"7B": [7], "500M": [0.5], "7": [7], "7e9": [7]},
    "gpu_memory_utilization": {"0,9": [0.9], "90%": [0.9], "0.8,0.9": [0.8, 0.9]},
    "trainable_params": {"50%": [50], "0.5": [0.5]},
    "max_ttft_ms": {"50 ms": [50], "1.5 s": [1500], "1,500": [1500], "1,500.5": [1500.5]},
    "requests_per_s": {"120/min": [2], "40 req/s": [40]},
}
REFUSED = {
    "batch_size": {
        "0": "above zero",
        "-4": "above zero",
        "2.5": "whole",
        "1e30": "above the limit",
        "9" * 400: "above the limit",
        "64,128": "one number or a list",
        "8.000": "could be 8000 or 8",
        "1-8": "1..8",
        "two": "not a number",
        "1..9999 x1": "never reaches",
        "8..1": "rising range",
        "1..1000000": "limit of 10,000",
        "50%": "unit",
    },
    "sequence_length": {"256,512": "one number or a list", "1,024,2,048": "unclear"},
    "requests_per_s": {"2,5": "one number or two", "inf": "not a number"},
    "gpu_memory_utilization": {"90": "write 90%"},
    "precision": {"bflaot16": "Did you mean bfloat16", "16": "is not known"},
    "allocator": {"max_split_size_mb:128": "only expandable_segments"},
}


def cases(table):
    return [(name, text, expected) for name, texts in table.items() for text, expected in texts.items()]


@pytest.mark.parametrize(("name", "text", "values"), cases(READ))
def test_read(name, text, values):
    assert parse_cell(text, SCENARIO_COLUMNS[name], Style()) == values


@pytest.mark.parametrize(("name", "text", "told"), cases(REFUSED), ids=lambda value: value[:20])
def test_refused(name, text, told):
    with pytest.raises(CellError, match=told):
        parse_cell(text, SCENARIO_COLUMNS[name], Style())


def test_lists_expand_into_their_product_in_order_and_labels_do_not(estimate):
    rows = estimate(
        {"id": "a, b", "precision": "bf16, fp8", "batch_size": "1, 4"}, {}, model="gpt2", sequence_length=512
    )
    assert [(row["id"], row["precision"], row["batch_size"]) for row in rows] == [
        ("a, b", "bfloat16", 1),
        ("a, b", "bfloat16", 4),
        ("a, b", "fp8", 1),
        ("a, b", "fp8", 4),
        ("2", "bfloat16", 1),
    ]
    assert [row["variant"] for row in rows[3:]] == ["precision=fp8, batch_size=4", None]


def test_a_gpu_cell_may_hold_its_count(estimate):
    rows = estimate(
        *({"gpu": text} for text in ("8x H100", "A100 x 2", "MI300X", "RTX 4090", "4 × MI300X")), model="gpt2"
    )
    assert [(row["gpu"], row["gpus"]) for row in rows] == [
        ("h100-sxm-80gb", 8),
        ("a100-sxm-80gb", 2),
        ("mi300x", 1),
        ("rtx-4090", 1),
        ("mi300x", 4),
    ]


def test_prompt_and_output_add_up_and_header_units_apply(sheet):
    row = rows_of(
        run(
            "plan",
            sheet("Model,ISL (K),OSL,TPOT (s),GPU", "llama-3.1-8b,2,300,0.001,h100"),
            "--format",
            "csv",
            "--no-report",
        )
    )[0]
    assert (row["sequence_length"], row["output_length"]) == (2348, 300) and "limit of 1" in row["reason"]


@pytest.mark.parametrize(
    ("cells", "cell", "told"),
    [
        ({"sequence_length": 100, "output_length": 200}, "C2", "longer than the sequence"),
        ({"num_key_value_heads": 64}, "B2", "more than the 32 attention heads"),
        ({"gpus": 8, "tp": 3}, "B2", "not a multiple of tp 3"),
        ({"gpus": 4, "gpu": "8x H100"}, "B2", "disagrees"),
        ({"model": "lama-3.1-8b"}, "A2", "Did you mean meta-llama/Llama-3.1-8B"),
        ({"gpu": "H1000"}, "B2", "Did you mean h100"),
        ({"model": "", "model_size": 7}, "A2", "lacks hidden_size"),
        ({"id": "x" * 40_000}, "B2", "longer than the limit"),
        ({"measured_tokens_per_s_per_gpu": 9}, "B2", "needs the gpu"),
        (
            dict.fromkeys(("batch_size", "sequence_length", "grad_accum", "lora_rank"), "1..1000"),
            "B2",
            "limit of 2,000,000",
        ),
    ],
)
def test_nonsense_is_refused_by_cell(sheet, cells, cell, told):
    result = run("estimate", sheet({"model": "llama-3.1-8b"} | cells, {"model": "gpt2"}), "--format", "csv")
    assert result.exit_code == 1 and f"error: {cell}:" in result.stderr and told in result.stderr
    assert len(rows_of(result)) == 1


def test_repeated_ids_are_told_apart(sheet):
    result = run("estimate", sheet("id,model", "a,gpt2", "a,gpt2", "a (2),gpt2"), "--format", "csv")
    assert len({row["id"] for row in rows_of(result)}) == 3 and "A3: id 'a': is repeated" in result.stderr


def test_a_thousand_identical_errors_make_one_message(sheet):
    result = run("estimate", sheet("model,precision", *["gpt2,fp17"] * 1000), "--format", "csv")
    assert result.exit_code == 1 and result.stderr.count("\n") == 1 and "1000 rows" in result.stderr


def test_check_shows_how_a_sheet_was_understood(sheet, tmp_path):
    result = run("check", sheet("Name,Model Name,seq len,Owner", 'a,llama 3.1 8b,"4K, 8K",Ops', "b,nope,1,"))
    assert result.exit_code == 1 and not (tmp_path / "reports").exists()
    for told in (
        "seq len     sequence_length",
        "Row 2: a, 2 scenarios",
        "sequence_length 4096, 8192",
        "framework vllm",
        "Row 3: refused",
    ):
        assert told in result.stdout


@pytest.mark.parametrize("own", [
    {"objective": "cut support costs"}, {"Objectives": "dpo"}, {"tuning": "by the platform team"}, {"VP": "Sales"},
    {"gpus_per_node": "ask the vendor"}, {"global batch (avg)": 12},
])  # fmt: skip
def test_a_column_of_your_own_stays_yours_though_a_later_release_has_its_name(sheet, own):
    plain, with_own = (run("estimate", sheet({"model": "gpt2"} | more), "--format", "csv") for more in ({}, own))
    assert (with_own.exit_code, with_own.stdout) == (0, plain.stdout) and "of your own" in with_own.stderr


def test_where_some_of_its_values_fit_the_others_are_refused(sheet):
    result = run("estimate", sheet("model,objective", "gpt2,DPO", "gpt2,ppo"), "--format", "csv")
    assert result.exit_code == 1 and "B3" in result.stderr and rows_of(result)[0]["objective"] == "dpo"
