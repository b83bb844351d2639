"""What changed between two written plans, and which input or price did it."""

import math
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from gauge_batch.schema.problems import InputError
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.schema.settings import SETTING_COLUMNS
from gauge_batch.schema.source import (
    ABOUT_SHEET,
    CONCLUSION_LABEL,
    INPUTS_SHEET,
    MEASURED_SHEET,
    PICKS_SHEET,
    UNDERSTOOD_SHEET,
)
from gauge_batch.sheets.files import naming
from gauge_batch.store.written_plan import open_plan, records

Record = dict[str, str]
Key = tuple[str, str]
_SIDE = {
    "gpu": pl.String,
    "total_gpus": pl.Int64,
    "nodes": pl.Int64,
    "usd_per_hour": pl.Float64,
    "run_usd": pl.Float64,
    "usd_per_mtok": pl.Float64,
}
_SCHEMA = {
    "id": pl.String,
    "variant": pl.String,
    "main": pl.Boolean,  # the id's own row, as against one of its other variants
    "change": pl.String,
    **{f"{side}_{name}": dtype for name, dtype in _SIDE.items() for side in ("old", "new")},
    "causes": pl.String,
}


@dataclass(frozen=True)
class _Written:
    picks: dict[Key, Record]
    scenarios: dict[Key, Record]
    settings: Record
    gpus: dict[str, Record]
    runs: list[tuple[object, ...]]
    version: str
    conclusion: str | None  # earlier releases stored none

    def leads(self) -> dict[str, Key]:
        """For each id, the scenario that the order counts, or else its first."""
        first = {key[0]: key for key in reversed(self.picks)}
        counted = {key[0]: key for key, row in self.picks.items() if row["Counted"] == "yes"}
        return {key[0]: counted.get(key[0], first[key[0]]) for key in self.picks}


def _read(path: Path) -> _Written:
    with naming(path.name):
        book = open_plan(path)
        try:
            picks, scenarios = (
                {(row["id"], row.get("Variant", "")): row for row in records(book, name, "id")}
                for name in (PICKS_SHEET, UNDERSTOOD_SHEET)
            )
            settings = {
                row["Setting"]: row["As planned"]
                for row in records(book, INPUTS_SHEET, "Setting")
                if row["Setting"] in SETTING_COLUMNS
            }
            gpus = {
                row["gpu"]: {"rent": row["Rent as planned"], "purchase price": row["Purchase as planned"]}
                for row in records(book, INPUTS_SHEET, "gpu")
            }
            for row in records(book, "GPUs", "gpu") if "GPUs" in book.names else ():
                gpus.setdefault(row.pop("gpu"), {}).update(row)
            about = {row["Topic"]: row["Assumption"] for row in records(book, ABOUT_SHEET, "Topic")}
            runs = book.grid(MEASURED_SHEET).cells.rows() if MEASURED_SHEET in book.names else []
            written = _Written(
                picks, scenarios, settings, gpus, runs, about["gauge-batch version"], about.get(CONCLUSION_LABEL)
            )
            for key in written.leads().values():
                _side(written, key)
        except (KeyError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"has been changed where it holds its results ({error}); plan it again first") from None
    return written


def _number(text: str | None) -> float | None:
    try:
        return number if math.isfinite(number := float(text or "")) else None
    except ValueError:
        return None


def _side(plan: _Written, key: Key | None) -> dict[str, object]:
    """Costs are worked out from the prices as planned, since the cells may have followed a later edit."""
    row = plan.picks[key] if key else {}
    if not row.get("Rank"):
        return dict.fromkeys(_SIDE)
    count, rent = int(row["GPUs needed"]), _number(plan.gpus[row["GPU"]]["rent"])
    days, hours = _number(row.get("Days")), _number(row.get("GPU-hours per M tokens"))
    return {
        "gpu": row["GPU"],
        "total_gpus": count,
        "nodes": int(row["Nodes with spares"]),
        "usd_per_hour": rent and round(count * rent, 6),
        "run_usd": rent and days and round(days * 24 * count * rent, 6),
        "usd_per_mtok": rent and hours and round(hours * rent, 9),
    }


def _differences(old: Record, new: Record, label: str = "") -> list[str]:
    return [
        f"{label}{name} {old.get(name) or 'blank'} → {new.get(name) or 'blank'}"
        for name in old | new
        if old.get(name, "") != new.get(name, "")
    ]


def _causes(old: _Written, new: _Written, old_key: Key, new_key: Key) -> str:
    before, after = (
        {
            name: value
            for name, value in plan.scenarios.get(key, {}).items()
            if name in SCENARIO_COLUMNS or name == "parameters"
        }
        for plan, key in ((old, old_key), (new, new_key))
    )
    found = _differences(before, after)
    for gpu in dict.fromkeys((old.picks[old_key]["GPU"], new.picks[new_key]["GPU"])):
        found += (
            _differences(old.gpus.get(gpu, {}), new.gpus.get(gpu, {}), f"{gpu} ")
            if gpu in old.gpus
            else [f"{gpu} is new"]
        )
    found += _differences(old.settings, new.settings) + ["the measured runs differ"] * (old.runs != new.runs)
    return "; ".join(found + _differences({"version": old.version}, {"version": new.version}, "gauge-batch "))


def compare(old_path: Path, new_path: Path) -> tuple[pl.DataFrame, tuple[str, str] | None]:
    """One row for each id, and one for each of its other variants that changed; and the conclusions, if they did."""
    old, new = _read(old_path), _read(new_path)
    old_leads, new_leads = old.leads(), new.leads()
    pairs = [(old_leads.get(name), new_leads.get(name)) for name in new_leads | old_leads]
    leads = set(pairs)
    pairs += [(key, key) for key in new.picks if key in old.picks and (key, key) not in leads]
    rows = []
    for old_key, new_key in pairs:
        before, after = _side(old, old_key), _side(new, new_key)
        change = "added" if not old_key else "removed" if not new_key else "unchanged" if before == after else "changed"
        if (main := (old_key, new_key) in leads) or change != "unchanged":
            name, variant = new_key or old_key or ("", "")
            sides = {
                f"{side}_{name}": value
                for side, values in (("old", before), ("new", after))
                for name, value in values.items()
            }
            causes = _causes(old, new, old_key, new_key) if old_key and new_key else ""
            rows.append(
                {
                    "id": name,
                    "variant": variant or None,
                    "main": main,
                    "change": change,
                    **sides,
                    "causes": causes or None,
                }
            )
    if old.conclusion and new.conclusion and old.conclusion != new.conclusion:
        return pl.DataFrame(rows, schema=_SCHEMA), (old.conclusion, new.conclusion)
    return pl.DataFrame(rows, schema=_SCHEMA), None
