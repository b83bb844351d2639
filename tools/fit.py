"""Fit the shipped constants to the measured runs.

python tools/fit.py                   # show the fit
python tools/fit.py --write           # and store it in catalog/data/constants.toml
python tools/fit.py --holdout         # score each study with constants fitted without it; takes some minutes
python tools/fit.py --holdout --plot  # and draw that in docs/accuracy.png
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

import polars as pl
import tomlkit
from polars import col as c

from gauge_batch.calibration import contests
from gauge_batch.calibration.corrections import calibrated
from gauge_batch.calibration.fit import SPEED, Fit
from gauge_batch.calibration.scores import score
from gauge_batch.catalog.constants import Constants, shipped
from gauge_batch.catalog.inputs import Inputs
from gauge_batch.sheets.load import load_inputs
from gauge_batch.workload.estimates import estimate

ROOT = Path(__file__).resolve().parent.parent
CONSTANTS = ROOT / "src/gauge_batch/catalog/data/constants.toml"
TIMED = c.metric.is_in(SPEED)
TARGETS = dict.fromkeys(("training", "inference", "training_contests", "serving_contests"), pl.lit(True))
# Our own runs stay an independent test of memory. Loose runs count only where nothing else covers their ground.
TABLES = TARGETS | {
    "single_gpu": TIMED,
    "load": pl.lit(True),
    "features": pl.lit(True),
    "grpo": TIMED,
    "loose": TIMED & (c.family == "torchao"),  # untuned training on AMD
    "training_loose": c.family == "gaudi2-megatron",
}
# The queue is for random arrivals. Evenly spaced ones have its mean time per token, and shorter waits and tails.
EVENLY_SPACED = (c.family == "guidellm-h100") & ((c.metric == "loaded_ttft_ms") | c.latency_percentile.is_not_null())
DRAWS = 3
RATIOS_ONLY = ["splitwise"]  # an engine of 2023, bound by its launches


def summary(rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    """With each study counting equally."""
    lines = []
    for key, own in rows.sort(by).group_by(by, maintain_order=True):
        figures = {f"p{n}": contests.quantile(own, c.error.abs(), n / 100) for n in (50, 68, 90)}
        figures["bias"] = contests.quantile(own, c.error, 0.5)
        if (pairs := contests.pairs(own.filter(TIMED))).height:
            figures |= {f"ratio p{n}": contests.quantile(pairs, c.error, n / 100) for n in (50, 90)}
            figures |= {"log ratio p80": contests.quantile(pairs, c.miss, 0.8)}
            figures |= {
                "band p50": contests.quantile(pairs, c.band, 0.5),
                "in band": contests.mean(pairs, c.miss <= c.band),
            }
            figures["wrong winner"] = contests.mean(pairs, c.wrong_winner)
        counts = {"studies": own["family"].n_unique(), "runs": own.height, "pairs": pairs.height}
        lines.append(
            dict(zip(by, key, strict=True)) | counts | {name: round(100 * x, 1) for name, x in figures.items()}
        )
    return pl.DataFrame(lines, infer_schema_length=None)


def write(constants: Constants) -> None:
    document = tomlkit.parse(CONSTANTS.read_text())
    for name, entry in constants.entries.items():
        if entry.fitted_on:
            stored = document["constants"][name]
            stored.update({"value": entry.value} | ({"tuned": entry.tuned} if "tuned" in stored else {}))
            stored.get("own", {}).update(entry.own)
    for mode, counts in constants.speed_runs.items():
        document["speed_runs"][mode] = tomlkit.inline_table()
        document["speed_runs"][mode].update(counts)
    CONSTANTS.write_text(tomlkit.dumps(document))


def plot(rows: pl.DataFrame) -> None:
    from matplotlib.figure import Figure

    panels = {
        ("training", "tokens_per_s_per_gpu"): "Training, tokens/s a GPU",
        ("inference", "tpot_ms"): "Time per output token, ms",
        ("inference", "tokens_per_s_per_gpu"): "Serving, tokens/s a GPU",
    }
    figure = Figure(figsize=(12, 4.3), layout="constrained")
    for axes, ((mode, metric), title) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        own = rows.filter(mode=mode, metric=metric)
        ends = pl.Series([own["value"].min() / 1.5, own["value"].max() * 1.5])
        axes.fill_between(ends, ends / 1.25, ends * 1.25, color="#D9DEE4", label="within 25%")
        for tuning, marker, colour in (("default", "o", "#1D5FA8"), ("tuned", "x", "#C2570C")):
            runs = own.filter(tuning=tuning)
            estimated = runs["value"] * (1 + runs["error"])
            axes.scatter(runs["value"], estimated, 12, colour, marker=marker, alpha=0.6, linewidths=0.8, label=tuning)
        axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, title=title, xlabel="Measured")
        axes.set_ylabel("Estimated without its study")
        axes.legend(loc="upper left", frameon=False)
    figure.savefig(ROOT / "docs/accuracy.png", dpi=100, metadata={"Software": None})


def taught(runs: Inputs, errors: pl.DataFrame) -> pl.DataFrame:
    """Each study's median error on four fifths of its runs, before and after `--measured` with the other fifth.

    The values are shifted so that the shipped constants miss them as far as the constants behind `errors` do.
    """
    shifted = score(runs).select("id", "estimate").join(errors, on="id").select("id", value=c.estimate / (1 + c.error))
    rows = runs.scenarios.filter(TIMED).drop("value").join(shifted, on="id", maintain_order="left")
    numbers = runs.source.rows.select("job", run=pl.coalesce(c("^own:run$"), c.id)).collect()
    lines = []
    for (family,), study in rows.join(numbers, on="job", maintain_order="left").group_by("family", maintain_order=True):
        names = study["run"].unique(maintain_order=True)
        for seed in range(DRAWS if len(names) >= 10 else 0):
            given = c.run.is_in(random.Random(seed).sample(names.to_list(), round(len(names) / 5)))
            rest = replace(runs, scenarios=study.filter(~given, c.metric != "ttft_ms"))
            corrected = calibrated(replace(rest, runs=replace(runs, scenarios=study.filter(given))))
            lines.append(
                (study["mode"][0], family, *(score(each)["error"].abs().median() for each in (rest, corrected)))
            )
    return pl.DataFrame(lines, ["mode", "family", "before", "after"], orient="row")


def table(name: str) -> Inputs:
    whole = load_inputs(ROOT / f"tests/data/measured/{name}.csv", measured=True)
    context = whole.source.rows.filter(pl.coalesce(c("^own:unmodelled$"), None).is_not_null()).collect()["job"]
    kept = TABLES[name] & (pl.lit(name not in ("load", "features")) | ~c.job.is_in(context.implode()))
    return replace(whole, scenarios=whole.scenarios.filter(kept))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("--write", "--holdout", "--plot"):
        parser.add_argument(flag, action="store_true")
    arguments = parser.parse_args()
    tables = {name: table(name) for name in TABLES}
    unfitted = tables["load"].scenarios.filter(EVENLY_SPACED)["id"]
    fit = Fit(tables.values(), shipped(), RATIOS_ONLY, unfitted)
    if arguments.write:
        write(fit.constants())
    bands = pl.concat(estimate(runs).select("id", "rival_band", table=pl.lit(name)) for name, runs in tables.items())
    rows = fit.errors(arguments.holdout).join(bands, on="id")
    targets = rows.filter(c.table.is_in(list(TARGETS)))
    if arguments.plot:
        plot(targets)
    by_run = rows.with_columns(family=pl.lit("all"), contest=None)
    parts = [
        summary(targets, "mode", "metric"),
        *(summary(rows.filter(table=name), "table", "metric") for name in ("load", "features")),
        summary(by_run, "table", "mode", "metric"),
        summary(rows, "metric", "family"),
    ]
    if arguments.holdout:
        studies = pl.concat(taught(tables[name], rows.select("id", "error")) for name in TARGETS)
        for by in (["mode"], ["mode", "family"]):
            parts.append(studies.group_by(by).agg((c("before", "after").mean() * 100).round(1)).sort(by))
    print(*(part.write_csv() for part in parts), sep="\n")


if __name__ == "__main__":
    main()
