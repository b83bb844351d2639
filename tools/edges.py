"""Grow each set-up to the largest size that is called `fits`, and add its launcher line, for tools/measure.

python tools/edges.py setups.csv --gpu h100-sxm-80gb > runs.csv

A blank batch_size is grown, or else a blank sequence_length. A row that states both keeps them.
"""

import argparse
import sys
from pathlib import Path

import polars as pl
from polars import col as c

import gauge_batch
from gauge_batch.planner.plan import make_plan
from gauge_batch.report.launch import commands
from gauge_batch.store.written_plan import load

SIZES = 1024
TOKEN_STEP = 128


def largest(setups: pl.DataFrame) -> pl.DataFrame:
    tried = (
        setups.join(pl.select(size=pl.int_range(1, SIZES + 1)), how="cross", maintain_order="left_right")
        .with_columns(
            c.batch_size.fill_null(c.size.cast(pl.String)),
            c.sequence_length.fill_null((c.size * TOKEN_STEP).cast(pl.String)),
        )
        .drop("size")
        .unique(maintain_order=True)
    )
    verdicts = gauge_batch.estimate(tried.drop("id"))["verdict"]
    return tried.filter(verdicts == "fits").unique("id", keep="last", maintain_order=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sheet", type=Path, help="CSV of scenarios, each with an id")
    parser.add_argument("--gpu", required=True, help="catalogue id of the GPU")
    arguments = parser.parse_args()
    setups = pl.read_csv(arguments.sheet, infer_schema=False).with_columns(gpu=pl.lit(arguments.gpu), gpus=pl.lit("1"))
    runs = largest(setups)
    for name in setups.join(runs, on="id", how="anti")["id"]:
        print(f"{name}: no size fits", file=sys.stderr)
    picks = make_plan(load(runs), 1).picks
    lines = picks.select("id", launcher=commands(picks))
    print(runs.join(lines, on="id", maintain_order="left").write_csv(), end="")


if __name__ == "__main__":
    main()
