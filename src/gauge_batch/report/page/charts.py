"""Geometry for the charts that need no script. The templates draw it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gauge_batch.report.words import Row

WIDTH, HEIGHT = 460, 270
LEFT, RIGHT, TOP, BOTTOM = 62, 446, 16, 226
MOST_TICKS = 8
FAR_ABOVE = 8
LABEL_CHARACTER_WIDTH, LABEL_HEIGHT = 7.5, 15


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float
    end: float
    logarithmic: bool = False
    least_step: float = 0

    def at(self, value: float) -> float:
        scale = math.log if self.logarithmic else float
        share = (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        if self.logarithmic:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            choices = (
                [v for p in powers for m in multiples if self.low <= (v := m * 10.0**p) <= self.high]
                for multiples in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))
            )
            values = next((ticks for ticks in choices if len(ticks) <= MOST_TICKS), [])
        else:
            power = 10.0 ** math.floor(math.log10(self.high / 5))
            step = next(m * power for m in (1, 2, 5, 10) if self.high / (m * power) <= 6)
            step = max(step, self.least_step)
            values = [n * step for n in range(int(self.high / step) + 1)]
        return [(self.at(value), _short(value)) for value in values]


def _short(value: float) -> str:
    factor, suffix = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if value >= pair[0]), (1, ""))
    return f"{value / factor:.3g}{suffix}"


def ladder(rungs: Sequence[Row], named_first: Sequence[Row], price_title: str) -> dict[str, Any] | None:
    """Scenarios against price. Labels stand above and left of their steps, which is clear of the line."""
    rungs = [rung for rung in rungs if rung["price"] > 0]
    if len(rungs) < 2:
        return None
    size = rungs[0]["grid_scenarios"]
    x = Axis(rungs[0]["price"] / 1.5, rungs[-1]["price"] * 1.3, LEFT, RIGHT, logarithmic=True)
    y = Axis(0, size * 1.05, BOTTOM, TOP, least_step=1)
    points = [{"x": x.at(rung["price"]), "y": y.at(rung["scenarios"]), **rung} for rung in rungs]
    first = [row["price"] for row in named_first]
    labels: list[dict[str, Any]] = []
    # The top rung is the conclusion, so no other label may take its place.
    for point in sorted(points, key=lambda point: (point is not points[-1], point["price"] not in first)):
        width = LABEL_CHARACTER_WIDTH * len(point["configuration"])
        left, base = point["x"] - width - 6, point["y"] - 4
        if left < LEFT:  # below and to the right is clear too
            left, base = point["x"] + 6, point["y"] + LABEL_HEIGHT - 1
        apart = (
            abs(base - o["y"]) >= LABEL_HEIGHT or left > o["x"] + o["width"] or left + width < o["x"] for o in labels
        )
        # A label between two close points would seem to name the wrong one.
        crowded = sum(math.dist((point["x"], point["y"]), (o["x"], o["y"])) < LABEL_HEIGHT for o in points) > 1
        if all(apart) and (point["price"] in first or not crowded) and base < BOTTOM + 2 and left + width < WIDTH:
            anchor = "end" if left < point["x"] else "start"
            at = left + width * (anchor == "end")
            labels.append(
                {
                    "text": point["configuration"],
                    "x": left,
                    "y": round(base, 1),
                    "width": width,
                    "at": round(at, 1),
                    "anchor": anchor,
                }
            )
    steps = "".join(f"H{point['x']}V{point['y']}" for point in points[1:])
    return {
        "x_ticks": x.ticks(), "y_ticks": y.ticks(), "x_title": price_title, "y_title": f"Scenarios run, of {size:,}",
        "path": f"M{points[0]['x']} {points[0]['y']}{steps}H{RIGHT}", "points": points, "labels": labels,
    }  # fmt: skip


def _steps(values: Sequence[float], x: Axis, y: Axis) -> str:
    return f"M{LEFT} {y.at(values[0])}" + "".join(f"V{y.at(value)}H{x.at(n)}" for n, value in enumerate(values, 1))


def _months(count: int) -> tuple[Axis, list[tuple[float, str]]]:
    x, step = Axis(0, count, LEFT, RIGHT), next(n for n in (1, 3, 6, 12, 24, 48) if count / n <= MOST_TICKS)
    return x, [(x.at(month), str(month)) for month in range(0, count + 1, step)]


def capacity(needed: Sequence[float], held: Sequence[float], rented: Sequence[float]) -> dict[str, Any]:
    """GPUs in each month: what is held, with what is rented at the peak on top, against what is needed."""
    both = [a + b for a, b in zip(held, rented, strict=True)]
    (x, x_ticks), y = _months(len(both)), Axis(0, 1.1 * max(*both, 1), BOTTOM, TOP, least_step=1)
    closed = f"V{BOTTOM}H{LEFT}Z"
    return {
        "x_ticks": x_ticks, "y_ticks": y.ticks(), "x_title": "Months", "y_title": "GPUs",
        "both": _steps(both, x, y) + closed, "held": _steps(held, x, y) + closed, "needed": _steps(needed, x, y),
    }  # fmt: skip


def spending(curves: Mapping[str, Sequence[float]], currency: str) -> dict[str, Any]:
    """The first curve is the plan's. One far above it would flatten it, and is left out."""
    limit = FAR_ABOVE * max(next(iter(curves.values())))
    shown = {name: values for name, values in curves.items() if max(values) <= limit}
    x, x_ticks = _months(len(next(iter(curves.values()))))
    y = Axis(0, 1.08 * max(*map(max, shown.values()), 1), BOTTOM, TOP)
    paths = {
        name: f"M{LEFT} {BOTTOM}" + "".join(f"L{x.at(n)} {y.at(value)}" for n, value in enumerate(values, 1))
        for name, values in shown.items()
    }
    return {"x_ticks": x_ticks, "y_ticks": y.ticks(), "x_title": "Months", "y_title": currency, "paths": paths}
