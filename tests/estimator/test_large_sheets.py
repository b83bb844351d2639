"""`estimate` shares work among alike rows and streams a long CSV. Neither may change a row."""

import itertools

import polars as pl
from conftest import run

import gauge_batch

AXES = {
    "model": ["llama-3.1-8b", "mixtral-8x7b"], "optimizer": ["none", "adamw"], "gpu": ["h100", None],
    "batch_size": [None, 1, 64], "sequence_length": [512, 40_000],
}  # fmt: skip
ROWS = pl.DataFrame(list(itertools.product(*AXES.values())), list(AXES), orient="row")


def test_a_row_among_alike_ones_gets_what_it_gets_with_a_setup_of_its_own():
    together = gauge_batch.estimate(pl.concat([ROWS] * 11)).head(ROWS.height)
    apart = gauge_batch.estimate(ROWS.with_columns(group=pl.int_range(pl.len()).cast(pl.String)))
    assert together.equals(apart) and set(together["verdict"]) >= {"fits", "no", None}


def test_a_long_csv_is_the_short_one_repeated_with_its_notes_and_its_text_defused(tmp_path):
    outputs = []
    for copies in (1, 110):
        rows = pl.concat([ROWS] * copies).with_columns(id=pl.format("={}", pl.int_range(pl.len())))
        rows.write_csv(path := tmp_path / f"{copies}.csv")
        outputs.append(run("estimate", path, "--format", "csv"))
    short, long = (result.stdout.splitlines() for result in outputs)
    assert long[: len(short)] == short and len(long) == 1 + 110 * ROWS.height and long[-1].startswith("'=")
    assert all("past the model's context" in result.stderr for result in outputs)
