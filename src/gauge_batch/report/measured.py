"""The user's runs beside the estimates, and the decisions that they changed, in words."""

import polars as pl

from gauge_batch.planner.fleet.fleet import Fleet
from gauge_batch.planner.measured import Measured
from gauge_batch.report import words
from gauge_batch.report.fleet import actions
from gauge_batch.report.labels import Namer
from gauge_batch.report.words import count, figure, percent
from gauge_batch.schema.expressions import c

RUN_HEADERS = ("Your run", "Figure", "Measured", "Estimated", "Off by", "Corrected")
CHANGE_HEADERS = ("Decision", "Without your runs", "With them")
_FIGURES = {
    "tokens_per_s_per_gpu": "tokens/s a GPU",
    "tpot_ms": "ms a token",
    "ttft_ms": "ms to first token",
    "max_requests_per_s": "most requests/s",
    "loaded_tpot_ms": "ms a token under load",
}


def summary(measured: Measured, fleet: Fleet | None) -> str:
    used = measured.runs.filter(used_for="speed")
    typical = f", on which the estimates were typically {percent(used.select(c.off.abs().median()).item())} off"
    timed = f"You measured {count(used.height, 'figure')} of speed{typical}. " * (used.height > 0)
    was = _order(measured.plain_fleet)
    changed = {
        f"{measured.changes.height:,} of {count(measured.decisions, 'decision')}": measured.changes.height,
        f"the fleet. Without them: {was}": was != _order(fleet),
    }
    return f"{timed}Your runs change {' and '.join(filter(changed.get, changed)) or 'no decision'}."


def _order(fleet: Fleet | None) -> str:
    return f"{actions(fleet.ledger)}, for {words.round_usd(fleet.usd)}" if fleet and fleet.lines.height else "no fleet"


def run_rows(runs: pl.DataFrame) -> list[tuple[str, ...]]:
    def shown(row: words.Row, name: str) -> str:
        if row["metric"] == "fits" and row[name] is not None:
            return "runs" if row[name] else "fails"
        return figure(row[name], 4)

    return [
        (
            f"{row['model'].rpartition('/')[2] or row['model']} on {row['gpus']:,.0f} × {row['gpu'] or 'no GPU'}, "
            f"batch {row['batch_size']:,.0f}, {row['sequence_length']:,.0f} tokens",
            _FIGURES.get(row["metric"], row["metric"]),
            shown(row, "value"),
            shown(row, "estimate"),
            percent(row["off"] if row["value"] and row["metric"] != "fits" else None, signed=True),
            shown(row, "corrected") if row["used_for"] == "speed" else "band raised" if row["used_for"] else "not used",
        )
        for row in runs.iter_rows(named=True)
    ]


def change_rows(changes: pl.DataFrame, namer: Namer) -> list[tuple[str, ...]]:
    def hardware(gpu: str | None, gpus: float) -> str:
        return f"{gpus:,.0f} × {gpu}" if gpu else "no answer"

    def change(row: words.Row) -> tuple[str, str]:
        before, after = hardware(row["was_gpu"], row["were_gpus"]), hardware(row["gpu"], row["total_gpus"])
        return before, after + ", in another layout" * (before == after)

    return [(row["label"], *change(row)) for row in namer.on(changes).iter_rows(named=True)]
