"""The estimator's errors on measured runs, for people."""

import polars as pl

from gauge_batch.report import words
from gauge_batch.report.tables import plain
from gauge_batch.schema.expressions import c


def describe(rows: pl.DataFrame, scored: pl.DataFrame, worst: int) -> str:
    def percent(value: float | None) -> str:
        return words.MISSING if value is None else f"{value:.1%}"

    parts = []
    figures = {
        False: {"Median": "median", "90th percentile": "p90", "Bias": "bias"},
        True: {"Failed, called fits": "false_fits", "Ran, called no": "false_no", "Called tight": "tight"},
    }
    for verdicts, columns in figures.items():
        lines = [
            (
                " ".join(filter(None, (row["metric"], row["group"]))),
                row["runs"],
                row["answered"],
                *(percent(row[key]) for key in columns.values()),
            )
            for row in scored.filter((c.metric == "fits") == verdicts).iter_rows(named=True)
        ]
        if lines:
            parts.append(plain(("Figure", "Runs", "Answered", *columns), lines, range(1, 6)))
    if limited := rows["within_tolerance"].count():
        outside = rows.filter(~c.within_tolerance)["id"].head(20).to_list()
        parts.append(
            f"{rows['within_tolerance'].sum()} of {limited} within their tolerance"
            + (f"; outside: {', '.join(outside)}" if outside else "")
        )
    if worst and (missed := rows.filter(c.error != 0)).height:
        misses = missed.sort(c.error.abs(), descending=True, maintain_order=True).head(worst).iter_rows(named=True)
        lines = [
            (
                row["id"],
                row["metric"],
                words.figure(row["value"], 4),
                words.figure(row["estimate"], 4),
                percent(row["error"]),
            )
            for row in misses
        ]
        parts.append(plain(("Largest misses", "Figure", "Measured", "Estimated", "Error"), lines, (2, 3, 4)))
    return "\n\n".join(parts)
