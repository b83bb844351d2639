"""Fit the constants in catalog/data/constants.toml to the measured runs.

python tools/fit.py            # show the fit
python tools/fit.py --write    # and store it
python tools/fit.py --holdout  # score each family with constants fitted without it
"""

import argparse
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import least_squares

from gauge_batch.estimator.graph import collect
from gauge_batch.jobs import workload
from gauge_batch.schema.tables import MEASURED_COLUMNS
from gauge_batch.sheets.load import load

ROOT = Path(__file__).resolve().parent.parent
CONSTANTS = ROOT / "src/gauge_batch/catalog/data/constants.toml"
# The only runs with expert parallelism in training are among the loose ones.
TABLES = {
    "training": pl.lit(True),
    "inference": pl.lit(True),
    "loose": (pl.col("ep") > 1) & (pl.col("mode") == "training"),
}
SPEED = ["tokens_per_s_per_gpu", "tpot_ms", "ttft_ms"]
# The usual scatter of each figure's logarithm, which weighs it against the others and the priors.
SCATTER = {
    "peak_reserved_bytes": 0.06,
    "device_used_bytes": 0.06,
    "kv_capacity_tokens": 0.02,
    "tokens_per_s_per_gpu": 0.12,
    "tpot_ms": 0.12,
    "ttft_ms": 0.3,
}
STEP = 1e-4


@dataclass(frozen=True)
class Parameter:
    constant: str
    owner: str  # empty for the value that all others share
    column: str  # which tells a row's owner
    prior: float | None  # none: pulled towards the shared value
    spread: float
    start: float


def parameters() -> list[Parameter]:
    found = []
    for name, entry in tomllib.loads(CONSTANTS.read_text())["constants"].items():
        if "fitted_on" in entry:
            column = "generation" if entry["belongs_to"] == "GPU generation" else "framework"
            found.append(Parameter(name, "", column, entry["prior"], entry["spread"], entry["prior"]))
            for owner in entry.get("own", {}):
                prior = entry.get("own_prior", {}).get(owner)
                found.append(Parameter(name, owner, column, prior, entry["spread"], prior or entry["prior"]))
    return found


class Runs:
    """The measured rows, ready to be estimated under many sets of constants at once."""

    def __init__(self) -> None:
        self.groups = []
        for table, used in TABLES.items():
            loaded = load(ROOT / f"tests/data/measured/{table}.csv", more_columns=MEASURED_COLUMNS)
            work = workload(loaded)
            measured = work.given.filter(used).select("scenario", "family", "metric", "value")
            placed = work.stated_placements().join(
                measured.filter(pl.col("metric").is_in(list(SCATTER))), on="scenario"
            )
            for kind in work.kinds:
                numbers = kind.scenarios.select(pl.exclude(set(placed.columns) - {"scenario"}))
                rows = placed.join(numbers, on="scenario").join(work.recipes, on="recipe")
                if rows.height:
                    self.groups.append((kind.graph, rows.join(work.gpus, on="gpu_index", how="left")))
        self.rows = pl.concat(rows.select("mode", "family", "metric", "gpu") for _, rows in self.groups)

    def log_errors(self, fitted: list[Parameter], logs: np.ndarray) -> np.ndarray:
        """One row of errors for each row of `logs`."""
        trials = pl.DataFrame(np.exp(logs), schema=[f"p{n}" for n in range(len(fitted))], orient="row")
        values: dict[str, pl.Expr] = {}
        for n, p in enumerate(fitted):
            own = pl.col(f"p{n}")
            values[p.constant] = (
                pl.when(pl.col(p.column) == p.owner).then(own).otherwise(values[p.constant]) if p.owner else own
            )
        errors = []
        for graph, rows in self.groups:
            crossed = trials.lazy().with_row_index("trial").join(rows.lazy().with_row_index("run"), how="cross")
            metrics = [metric for metric in SCATTER if metric in graph.formulas]
            estimate = pl.coalesce(pl.when(pl.col("metric") == metric).then(metric) for metric in metrics)
            derived = graph.derive(crossed.with_columns(**values), metrics)
            error = collect(derived.select("trial", "run", error=(estimate / pl.col("value")).log()))
            errors.append(error.sort("trial", "run")["error"].to_numpy().reshape(len(logs), rows.height))
        return np.hstack(errors)


def fit(runs: Runs, fitted: list[Parameter], used: np.ndarray, start: np.ndarray) -> np.ndarray:
    weights = used / np.array([SCATTER[metric] for metric in runs.rows["metric"]])
    shared = {p.constant: n for n, p in enumerate(fitted) if not p.owner}

    def residuals(logs: np.ndarray) -> np.ndarray:
        scaled = runs.log_errors(fitted, logs) * weights
        robust = np.sign(scaled) * np.sqrt(4 * (np.sqrt(1 + scaled**2) - 1) / 2)  # an outlier counts linearly
        pulls = [
            (logs[:, n] - (np.log(p.prior) if p.prior else logs[:, shared[p.constant]])) / p.spread
            for n, p in enumerate(fitted)
        ]
        return np.hstack([robust, np.stack(pulls, axis=1)])

    def jacobian(logs: np.ndarray) -> np.ndarray:
        trials = residuals(np.vstack([logs, logs + STEP * np.eye(len(logs))]))
        return (trials[1:] - trials[0]).T / STEP

    # A share cannot pass the whole.
    upper = [
        0.0 if re.search(r"(bandwidth|matmul|attention|overlap|network)_share|_gain|_spread", p.constant) else np.inf
        for p in fitted
    ]
    start = np.minimum(start, np.array(upper) - 1e-3)
    return least_squares(
        lambda logs: residuals(logs[None])[0], start, jacobian, (-np.inf, upper), ftol=1e-4, max_nfev=40
    ).x


def summary(rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    size = pl.col("error").abs() * 100
    quantiles = {
        name: size.quantile(share, "higher").round(1) for name, share in (("median", 0.5), ("p68", 0.68), ("p90", 0.9))
    }
    return rows.group_by(by).agg(n=pl.len(), **quantiles, bias=(pl.col("error").median() * 100).round(1)).sort(by)


def write(fitted: list[Parameter], logs: np.ndarray, runs: Runs) -> None:
    text = CONSTANTS.read_text()
    for p, value in zip(fitted, np.exp(logs), strict=True):
        key = rf"^own = [^\n]*?[ ]\"?{re.escape(p.owner)}\"? = " if p.owner else "^value = "
        pattern = rf"(\[constants\.{p.constant}\].*?{key})[\d.e-]+"
        text = re.sub(pattern, rf"\g<1>{float(f'{value:.3g}')}", text, count=1, flags=re.DOTALL | re.MULTILINE)
    text = text.partition("[speed_runs]")[0] + "[speed_runs]\n"
    for mode in ("training", "inference"):
        counts = runs.rows.filter(pl.col("metric").is_in(SPEED), mode=mode).group_by("gpu").len().sort("gpu")
        text += f"{mode} = {{ {', '.join(f'{gpu} = {count}' for gpu, count in counts.rows())} }}\n"
    CONSTANTS.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--holdout", action="store_true")
    arguments = parser.parse_args()
    pl.Config(
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        fmt_str_lengths=40,
    )
    runs, fitted = Runs(), parameters()
    logs = fit(runs, fitted, np.ones(runs.rows.height), np.log([p.start for p in fitted]))
    errors = runs.log_errors(fitted, logs[None])[0]
    print(f"{len(fitted)} values fitted to {runs.rows.height} figures")
    if arguments.write:
        write(fitted, logs, runs)
    if arguments.holdout:
        for family in runs.rows["family"].unique():
            left_out = (runs.rows["family"] == family).to_numpy()
            errors[left_out] = runs.log_errors(fitted, fit(runs, fitted, ~left_out, logs)[None])[0][left_out]
    rows = runs.rows.with_columns(error=pl.Series(np.expm1(errors)))
    print(summary(rows, "mode", "metric"), summary(rows, "mode", "metric", "family"), sep="\n\n")


if __name__ == "__main__":
    main()
