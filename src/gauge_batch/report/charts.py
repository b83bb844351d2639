"""Geometry for the page's charts. The templates draw it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from gauge_batch.report import words
from gauge_batch.report.arithmetic import memory_parts
from gauge_batch.report.words import Row

WIDTH, HEIGHT = 460, 270
LEFT, RIGHT, TOP, BOTTOM = 62, 446, 16, 226
COST_SPAN = 4  # the frontier chart leaves out options dearer than this many times the best
LABEL_CHARACTER_WIDTH = 6.2


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float
    end: float
    logarithmic: bool = False

    def at(self, value: float) -> float:
        scale = math.log if self.logarithmic else float
        share = (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        if self.logarithmic:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            multiples = (1, 2, 5) if self.high > 12 * self.low else (1, 1.5, 2, 3, 5, 7)
            values = [v for p in powers for m in multiples if self.low <= (v := m * 10.0**p) <= self.high]
            values = values[:: 1 if len(values) < 8 else 3 * math.ceil(len(values) / 21)]
        else:
            power = 10.0 ** math.floor(math.log10(self.high / 5))
            step = next(m * power for m in (1, 2, 5, 10) if self.high / (m * power) <= 6)
            values = [n * step for n in range(int(self.high / step) + 1)]
        return [(self.at(value), _short(value)) for value in values]


def _short(value: float) -> str:
    factor, suffix = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if value >= pair[0]), (1, ""))
    return f"{value / factor:.3g}{suffix}"


def memory_bar(row: Row) -> dict[str, Any]:
    """In percent of the bar's width."""
    span = max(row["capacity_bytes"] or 0, row["needed_high_bytes"]) / 99
    segments, start = [], 0.0
    for shade, (label, size_bytes) in enumerate(memory_parts(row).items()):
        if size_bytes > 0:
            segments.append(
                {
                    "shade": shade,
                    "label": label,
                    "bytes": size_bytes,
                    "x": round(start, 2),
                    "width": round(size_bytes / span, 2),
                }
            )
            start += size_bytes / span
    marks = {
        name: round(max(row[f"{name}_bytes"] or 0, 0) / span, 2)
        for name in ("needed_low", "needed_high", "limit", "capacity")
    }
    return {"segments": segments, **marks}


def _on_a_par(row: Row, first: Row) -> bool:
    return bool(row["rank"] and row["verdict"] == first["verdict"]) or not first["rank"]


def frontier(options: Sequence[Row], rank_by: str) -> dict[str, Any] | None:
    """Cost against latency or time, for the priced options that run."""
    first = options[0]
    if first["mode"] != "training":
        by_ttft = first["max_tpot_ms"] is None and first["max_ttft_ms"] is not None
        key, x_title = ("ttft_ms", "Time to first token (ms)") if by_ttft else ("tpot_ms", "Time per output token (ms)")
        limit = first[f"max_{key}"]
    elif first["has_demand"]:
        key, x_title, limit = "days", "Days to finish", first["deadline_days"]
    else:
        key, x_title, limit = "time_score", "Hours per million tokens", None
    measure = "usd_per_hour" if rank_by == "speed" else "cost"
    runs = [row for row in options if row["verdict_code"] < 2 and row[measure] and row[key]]
    if len(runs) < 2:
        return None
    best = runs[0][measure]
    shown = [row for row in runs if row[measure] <= COST_SPAN * best]
    xs = [row[key] for row in shown] + [limit] * (limit is not None)
    x = Axis(min(xs) / 1.6, max(xs) * 1.2, LEFT, RIGHT, logarithmic=True)
    y = Axis(0, max(row[measure] for row in shown) * 1.1, BOTTOM, TOP)
    edge: list[Row] = []
    for row in sorted((row for row in shown if _on_a_par(row, first)), key=lambda row: (row[key], row[measure])):
        if not edge or row[measure] < edge[-1][measure]:
            edge.append(row)
    labels: list[dict[str, Any]] = []
    for row in (runs[0], *edge[::-1]):
        text, left, top = words.hardware(row), x.at(row[key]), y.at(row[measure]) + 17
        width = LABEL_CHARACTER_WIDTH * len(text)
        left = min(max(left - width + 6, LEFT + 2), RIGHT - width)
        clear = all(
            abs(top - o["y"]) > 12 or left > o["x"] + o["width"] + 4 or left + width + 4 < o["x"] for o in labels
        )
        if clear and len(labels) < 4:
            labels.append({"text": text, "x": round(left, 1), "y": min(top, BOTTOM - 3), "width": width})
    unit = "for the run" if first["run_usd"] is not None else "an hour" if first["has_demand"] else "per M tokens"
    return {
        "x_ticks": x.ticks(),
        "y_ticks": y.ticks(),
        "x_title": f"{x_title}, log scale",
        "y_title": {"purchase": "USD to buy", "hourly": "USD an hour", "speed": "USD an hour"}.get(
            rank_by, f"USD {unit}"
        ),
        "limit": limit and x.at(limit),
        "points": [
            {
                "x": x.at(row[key]),
                "y": y.at(row[measure]),
                "rank": row["rank"] if _on_a_par(row, first) else None,
                "title": f"{words.hardware(row)}, {row['layout']}",
            }
            for row in shown[::-1]
        ],
        "edge": " ".join(f"{x.at(row[key])},{y.at(row[measure])}" for row in edge),
        "labels": labels,
    }


def rent_or_buy(total: Row, life_years: float) -> dict[str, Any] | None:
    if not total["order_usd"] or not total["rent_usd_per_year"] or total["running_usd_per_year"] is None:
        return None
    months = 12 * life_years
    rent, own = (
        total["rent_usd_per_year"] * life_years,
        total["order_usd"] + total["running_usd_per_year"] * life_years,
    )
    x, y = Axis(0, months, LEFT, RIGHT), Axis(0, 1.12 * max(rent, own), BOTTOM, TOP)
    crossing = total["payback_months"]
    return {
        "x_ticks": x.ticks(), "y_ticks": y.ticks(), "x_title": "Months", "y_title": "USD spent so far",
        "rent": (y.at(0), y.at(rent)), "own": (y.at(total["order_usd"]), y.at(own)),
        "crossing": crossing and (x.at(crossing), y.at(total["rent_usd_per_year"] * crossing / 12)),
        "rent_usd": rent, "own_usd": own,
    }  # fmt: skip


def shades(costs: pl.Expr, steps: int) -> pl.Expr:
    """From 0 for the cheapest, evenly in the logarithm. A small spread stays pale."""
    logs = costs.log()
    return ((logs - logs.min()) / (logs.max() - logs.min()).clip(1.0) * (steps - 1)).round().cast(pl.Int8)
