"""Fit the shipped constants to the measured runs.

python tools/fit.py            # show the fit
python tools/fit.py --write    # and store it in catalog/data/constants.toml
python tools/fit.py --holdout  # score each family with constants fitted without it
"""

import argparse
from dataclasses import replace
from pathlib import Path

import polars as pl
import tomlkit

from gauge_batch.calibration.fit import Fit
from gauge_batch.catalog.constants import Constants, shipped
from gauge_batch.sheets.load import load_inputs

ROOT = Path(__file__).resolve().parent.parent
CONSTANTS = ROOT / "src/gauge_batch/catalog/data/constants.toml"
# The only runs with expert parallelism in training are among the loose ones.
TABLES = {
    "training": pl.lit(True),
    "inference": pl.lit(True),
    "loose": (pl.col("ep") > 1) & (pl.col("mode") == "training"),
}


def summary(rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    size = pl.col("error").abs() * 100
    quantiles = {
        name: size.quantile(share, "higher").round(1) for name, share in (("median", 0.5), ("p68", 0.68), ("p90", 0.9))
    }
    return rows.group_by(by).agg(n=pl.len(), **quantiles, bias=(pl.col("error").median() * 100).round(1)).sort(by)


def write(constants: Constants) -> None:
    document = tomlkit.parse(CONSTANTS.read_text())
    for name, entry in constants.entries.items():
        if entry.fitted_on:
            document["constants"][name]["value"] = entry.value
            document["constants"][name].get("own", {}).update(entry.own)
    for mode, counts in constants.speed_runs.items():
        document["speed_runs"][mode] = tomlkit.inline_table()
        document["speed_runs"][mode].update(counts)
    CONSTANTS.write_text(tomlkit.dumps(document))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--holdout", action="store_true")
    arguments = parser.parse_args()
    tables = []
    for name, used in TABLES.items():
        table = load_inputs(ROOT / f"tests/data/measured/{name}.csv", measured=True)
        tables.append(replace(table, scenarios=table.scenarios.filter(used)))
    fit = Fit(tables, shipped())
    if arguments.write:
        write(fit.constants())
    rows = fit.errors(arguments.holdout)
    with pl.Config(tbl_rows=-1, tbl_formatting="MARKDOWN", tbl_hide_column_data_types=True, fmt_str_lengths=40):
        print(summary(rows, "mode", "metric"), summary(rows, "mode", "metric", "family"), sep="\n\n")


if __name__ == "__main__":
    main()
