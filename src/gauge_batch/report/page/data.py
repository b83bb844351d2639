"""The data from which the page's script draws a scenario, the filters and the heat map."""

import base64
import gzip
import json
import math
from typing import Any, NamedTuple

import polars as pl
from markupsafe import Markup

from gauge_batch.planner.plan import Plan
from gauge_batch.report import arithmetic, launch, words
from gauge_batch.report.benchmark import benchmarks
from gauge_batch.report.labels import Namer, axis_title
from gauge_batch.report.page.facts import facts, subtitle
from gauge_batch.report.words import Row
from gauge_batch.schema.expressions import c, joined, say, text, when
from gauge_batch.schema.outputs import NO
from gauge_batch.schema.settings import UNIT_BYTES, Settings

PACKED_FROM_BYTES = 1_400_000
_OWN_PEAKS = {"Gradients": "gradients_bytes", "Activations": "activations_bytes", "KV cache": "kv_cache_bytes"}


class Embedded(NamedTuple):
    media_type: str
    text: Markup


def grouped(frame: pl.DataFrame, key: str) -> dict[int, list[dict[str, Any]]]:
    groups: dict[int, list[dict[str, Any]]] = {}
    for row in frame.iter_rows(named=True):
        groups.setdefault(row[key], []).append(row)
    return groups


def _launched(options: pl.DataFrame, opened: pl.Series) -> pl.DataFrame:
    own = options.filter(c.scenario.is_in(opened.implode()))
    return own.with_columns(launch.commands(own))


def opened_picks(plan: Plan, namer: Namer) -> pl.DataFrame:
    fewer = plan.contenders.filter(c.place == 1).select("scenario", "why_not_fewer")
    picks = _launched(plan.picks, plan.opened).join(fewer, on="scenario", maintain_order="left")
    return namer.on(namer.on(picks, "runner_up_scenario").rename({"label": "runner_up_label"}))


def scenarios(plan: Plan, picks: pl.DataFrame) -> dict[int, dict[str, Any]]:
    settings, smallest = plan.settings, grouped(_launched(plan.smallest, plan.opened), "scenario")
    fixes, what_ifs = grouped(plan.advice.fixes, "base"), grouped(plan.advice.what_ifs, "base")
    found, tests = {}, benchmarks(plan)
    curves = {row["scenario"]: row for row in plan.curves.iter_rows(named=True)}
    for pick in picks.iter_rows(named=True):
        number = pick["scenario"]
        small = next(iter(smallest.get(number, [])), None)
        found[number] = {
            "label": pick["label"],
            "id": pick["id"],
            "subtitle": subtitle(pick),
            "facts": list(facts(pick, small, what_ifs.get(number, []), settings)),
            "fixes": [_fix(row, settings) for row in fixes.get(number, [])],
            "memory": _memory(pick, settings),
            "time": _time_axis(pick),
            "load": _load(pick, curves[number]) if number in curves else None,
            "unit": words.work_unit(pick),
            "steps": arithmetic.memory_steps(pick, settings) + arithmetic.sizing_steps(pick, settings),
            "defaults": pick["defaults"],
            "benchmark": tests[number].lines() if number in tests else [],
            "launchers": [
                (f"{role}, {words.hardware(row)} with {row['framework']}", row["launcher"])
                for role, row in (("Best value", pick), ("Smallest bill", small))
                if row and row["launcher"]
            ],
        }
    return found


def _fix(row: Row, settings: Settings) -> dict[str, object]:
    host = row["host_memory_bytes"] and f"and {words.size(row['host_memory_bytes'], settings.units)} on the host"
    return {
        "change": (row["change"], row["target"] and f"to run on the {row['target']} that you own"),
        "effect": row["effect"] or "same job",
        "option": (words.hardware(row) + words.on_paper(row), words.placement(row)),
        "status": row["status"],
        "needs": (words.size(row["needed_bytes"], settings.units), host or None),
        "rent": (words.work_cost(row), row["days"] and words.duration(row["days"])),
    }


def _memory(pick: Row, settings: Settings) -> dict[str, object]:
    """Each part at the peak and at its own largest: the peak may come before there are gradients."""

    def scaled(size_bytes: float | None) -> float:
        return round((size_bytes or 0) / UNIT_BYTES[settings.units], 3)

    parts = [
        (name, scaled(at_peak), scaled(max(at_peak, pick.get(_OWN_PEAKS.get(name, "")) or 0)))
        for name, at_peak in arithmetic.memory_parts(pick).items()
    ]
    marks = {
        name: scaled(pick[f"{name}_bytes"]) for name in ("needed", "needed_low", "needed_high", "limit", "capacity")
    }
    return {"gpu": pick["gpu"], "moment": pick["peak_moment"], "parts": parts, **marks}


def _load(pick: Row, curves: Row) -> dict[str, object]:
    """Latency against the load on all the replicas. The script draws the same curve through these points."""

    def short(values: list[float], factor: float = 1) -> list[float | None]:
        return [float(f"{value * factor:.4g}") if math.isfinite(value) else None for value in values]

    return {
        "loads": short(curves["loads"], pick["replicas"]),
        "peak": pick["requests_per_s"],
        "curves": [
            {"title": title, "ms": short(curves[name]), "limit": limit}
            for name, (title, _, limit) in zip(
                ("first", "later"), words.latencies({**pick} | {"has_demand": True}), strict=True
            )
        ],
    }


def _time_axis(pick: Row) -> tuple[str, str, float | None]:
    """The options' column that cost is drawn against, its title, and its limit."""
    if pick["trains"]:
        return (
            ("days", "Days to finish", pick["deadline_days"])
            if pick["has_demand"]
            else ("hours", "Hours per million tokens", None)
        )
    if pick["max_tpot_ms"] is None and pick["max_ttft_ms"] is not None:
        return "ttft_ms", "Time to first token (ms)", pick["max_ttft_ms"]
    return "tpot_ms", "Time per output token (ms)", pick["max_tpot_ms"]


def _options(plan: Plan) -> dict[str, list[Any]]:
    """By column, which packs far better than by row."""
    runs = c.verdict_code < NO
    layout = joined(text(runs & (c.replicas > 1), say("{} replicas of", c.replicas)), c.layout, separator=" ")
    figures = {
        "needed": c.needed_bytes / UNIT_BYTES[plan.settings.units],
        "limit": c.limit_bytes / UNIT_BYTES[plan.settings.units],
        "rent": when(c.passes, pl.coalesce(c.run_usd, when(c.has_demand, c.usd_per_hour, c.usd_per_mtok)), None),
        "per_mtok": when(c.passes, c.usd_per_mtok, None),
        "cost": when(runs, c.usd_per_hour if plan.settings.rank_by == "speed" else c.cost, None),
        "hours": when(runs & c.trains, c.time_score, None),
        "rate": when(runs & c.trains, c.tokens_per_s_per_gpu, None),
        "days": when(runs, c.days, None),
        # What misses a limit under a load misses it for a lone request too.
        **{
            name: when(runs, when(c.has_demand & c.meets_targets, c(f"loaded_{name}"), c(f"least_{name}")), None)
            for name in ("ttft_ms", "tpot_ms")
        },
    }
    return plan.contenders.select(
        "scenario", "gpu_index", "rank", "status", "why_not", "why_not_fewer",
        c("listed", "leads", "is_cheaper").cast(pl.UInt8),
        (c.passes & c.evidence.eq_missing("spec")).cast(pl.UInt8).alias("on_paper"),
        c("fits_gpus", "tight_gpus").cast(pl.Int64, strict=False),
        gpus=when(runs, c.total_gpus, c.gpus).cast(pl.Int64, strict=False),
        layout=joined(layout, text(~c.trains & c.has_demand, say("up to {} at once", c.batch_size)), separator=" · "),
        **{name: when(value.is_finite(), value.round_sig_figs(6), None) for name, value in figures.items()},
    ).to_dict(as_series=False)  # fmt: skip


def axes(plan: Plan, namer: Namer) -> list[dict[str, Any]]:
    """Each with its values in order, and the one that each scenario has. Those that rows sweep most come first."""
    values = plan.grid.axes.filter(c.scenario.is_in(plan.opened.implode())).join(
        plan.jobs.select("scenario", "job"), on="scenario", maintain_order="left"
    )
    found = []
    for axis in namer.axes:
        own = values.select(
            axis, "job", spelt=namer.spelt(axis).fill_null("blank"), label=namer.spelt(axis, in_label=True)
        )
        ordered = own.sort(axis, nulls_last=True) if own[axis].dtype.is_numeric() else own
        spellings, labels = ordered.select("spelt", "label").unique("spelt", maintain_order=True)
        if len(spellings) > 1:
            found.append({
                "name": axis,
                "title": axis_title(axis),
                "values": spellings.to_list(),
                "labels": labels.to_list(),
                "of": own["spelt"].cast(pl.Enum(spellings)).to_physical().to_list(),
                "weight": (
                    axis != "mode" or "optimizer" not in namer.axes,
                    own.select(c.spelt.n_unique().over("job").max()).item(), not own[axis].has_nulls(), len(spellings),
                ),
            })  # fmt: skip
    return found


def embedded(plan: Plan, described: dict[int, dict[str, Any]], filters: list[dict[str, Any]]) -> Embedded:
    yours = pl.Series(map(words.yours, plan.gpus["user_facts"]))
    gpus = plan.gpus.select(name=c.gpu, rent=c.usd_per_gpu_hour, purchase=c.gpu_purchase_usd, yours=yours)
    data = {
        "units": plan.settings.units,
        "currency": words.CURRENCY.get()._asdict(),
        "rankBy": plan.settings.rank_by,
        "gpus": gpus.to_dicts(),
        "numbers": list(described),
        "scenarios": list(described.values()),
        "options": _options(plan),
        "axes": filters,
    }
    plain = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c").encode(errors="replace")
    if len(plain) < PACKED_FROM_BYTES:
        return Embedded("application/json", Markup(plain.decode()))
    return Embedded("application/gzip", Markup(base64.b64encode(gzip.compress(plain, 4, mtime=0)).decode()))
