"""What changed between two written plans, and which input or price did it."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from gauge_batch.schema.expressions import c, text
from gauge_batch.schema.problems import InputError
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.schema.settings import SETTING_COLUMNS
from gauge_batch.schema.source import (
    ABOUT_SHEET,
    CONCLUSION_LABEL,
    FLEET_SHEET,
    FORMAT_LABEL,
    INPUTS_SHEET,
    MEASURED_SHEET,
    OFFERS_SHEET,
    PICKS_SHEET,
    UNDERSTOOD_SHEET,
)
from gauge_batch.sheets.files import naming
from gauge_batch.store.written_plan import open_plan, records

if TYPE_CHECKING:
    from gauge_batch.sheets.excel_file import Workbook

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
_LINE = ["gpu", "provider", "instance", "term", "start_month"]
_OF_LINE = ("instances", "gpus", "usd")
_FLEET_SCHEMA = (
    dict.fromkeys(_LINE, pl.String)
    | {"start_month": pl.Int64, "change": pl.String}
    | {f"{side}_{name}": pl.Float64 if name == "usd" else pl.Int64 for name in _OF_LINE for side in ("old", "new")}
)
FIRST_FLEET_FORMAT = 3
_DEMAND = ("requests_per_s", "train_tokens")


class Difference(NamedTuple):
    jobs: pl.DataFrame  # one row for each id, and one for each of its other variants that changed, came or went
    conclusions: tuple[str, str] | None  # if they changed
    fleet: pl.DataFrame
    fleet_causes: list[str]


@dataclass(frozen=True)
class _Written:
    picks: dict[Key, Record]
    scenarios: dict[Key, Record]
    settings: Record
    gpus: dict[str, Record]
    runs: list[tuple[object, ...]]
    version: str
    format: str
    conclusion: str | None  # earlier releases stored none
    fleet: list[Record] | None  # likewise
    offers: Record  # what tells each from the others, and its price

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
                picks,
                scenarios,
                settings,
                gpus,
                runs,
                about["gauge-batch version"],
                about[FORMAT_LABEL],
                about.get(CONCLUSION_LABEL),
                _fleet(book, about),
                _offers(book),
            )
            for key in written.leads().values():
                _side(written, key)
        except (KeyError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"has been changed where it holds its results ({error}); plan it again first") from None
    return written


def _fleet(book: "Workbook", about: Record) -> list[Record] | None:
    if FLEET_SHEET in book.names:
        return [line for line in records(book, FLEET_SHEET, "gpu") if float(line["usd"]) >= 0]
    return [] if int(about[FORMAT_LABEL]) >= FIRST_FLEET_FORMAT else None


def _offers(book: "Workbook") -> Record:
    found: Record = {}
    for row in records(book, OFFERS_SHEET, "gpu") if OFFERS_SHEET in book.names else ():
        name = " ".join(filter(None, (row.get(key) for key in ("provider", "instance", "gpu", "term"))))
        more = "".join(f", {key} {row[key]}" for key in ("gpus", "available", "network_gbs") if row.get(key))
        found[name] = "; ".join(filter(None, [found.get(name), f"{row['price']} {row['currency']}{more}"]))
    inputs = [row for row in records(book, INPUTS_SHEET, "Setting") if row["Setting"].count(" · ") > 2]
    return found | {row["Setting"]: row["Acts"] for row in inputs}  # a published offer's price as planned is there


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


def _cells(plan: _Written, key: Key) -> Record:
    return {
        name: value
        for name, value in plan.scenarios.get(key, {}).items()
        if name in SCENARIO_COLUMNS or name == "parameters"
    }


def _cell_changes(old: _Written, new: _Written, old_key: Key, new_key: Key, label: str = "") -> list[str]:
    """A column that one release lacked is no difference."""
    before, after = _cells(old, old_key), _cells(new, new_key)
    if old.format != new.format:
        before, after = ({k: v for k, v in a.items() if k in b} for a, b in ((before, after), (after, before)))
    return _differences(before, after, label)


def _causes(old: _Written, new: _Written, old_key: Key, new_key: Key) -> str:
    found = _cell_changes(old, new, old_key, new_key)
    for gpu in dict.fromkeys((old.picks[old_key]["GPU"], new.picks[new_key]["GPU"])):
        found += (
            _differences(old.gpus.get(gpu, {}), new.gpus.get(gpu, {}), f"{gpu} ")
            if gpu in old.gpus
            else [f"{gpu} is new"]
        )
    return "; ".join(found + _shared_causes(old, new))


def _shared_causes(old: _Written, new: _Written) -> list[str]:
    """A setting that one release lacked is no difference."""
    before, after = ({k: v for k, v in a.settings.items() if k in b.settings} for a, b in ((old, new), (new, old)))
    found = _differences(before, after) + ["the measured runs differ"] * (old.runs != new.runs)
    releases = _differences({"version": old.version}, {"version": new.version}, "gauge-batch ")
    return found + (releases or ["another release wrote it"] * (old.format != new.format))


def _fleet_changes(old: _Written, new: _Written) -> tuple[pl.DataFrame, list[str]]:
    """Each line of either fleet; and every input that differs, since any of them may move any line."""
    if old.fleet is None or new.fleet is None:
        return pl.DataFrame(schema=_FLEET_SCHEMA), []

    def side(lines: list[Record], prefix: str) -> pl.DataFrame:
        rows = pl.DataFrame(lines, dict.fromkeys((*_LINE, *_OF_LINE), pl.String)).with_columns(
            pl.all().replace("", None)
        )
        rows = rows.with_columns(c("start_month", "instances", "gpus").cast(pl.Int64), c.usd.cast(pl.Float64))
        return rows.group_by(_LINE, maintain_order=True).agg(pl.col(_OF_LINE).sum().round(2).name.prefix(prefix))

    both = side(old.fleet, "old_").join(
        side(new.fleet, "new_"), on=_LINE, how="full", coalesce=True, nulls_equal=True, maintain_order="left_right"
    )
    same = pl.all_horizontal(pl.col(f"old_{name}") == pl.col(f"new_{name}") for name in _OF_LINE)
    change = text(
        c.old_usd.is_null(), "added", text(c.new_usd.is_null(), "removed", text(same, "unchanged", "changed"))
    )
    gpus = dict.fromkeys(line["gpu"] for line in (*old.fleet, *new.fleet))
    causes = [cause for gpu in gpus for cause in _differences(old.gpus.get(gpu, {}), new.gpus.get(gpu, {}), f"{gpu} ")]
    is_own = {
        name: " · " not in name or (name in old.offers and name in new.offers) for name in old.offers | new.offers
    }
    before, after = ({name: price for name, price in x.offers.items() if is_own[name]} for x in (old, new))
    causes[:0] = _differences(before, after, "offer ")
    for key in old.scenarios | new.scenarios:
        causes += (
            _cell_changes(old, new, key, key, f"{key[0]}: ")
            if key in old.scenarios and key in new.scenarios
            else [f"{key[0]} is {'new' if key in new.scenarios else 'gone'}"]
        )
    return both.with_columns(change=change).select(list(_FLEET_SCHEMA)), list(
        dict.fromkeys(causes + _shared_causes(old, new))
    )


def _stated(plan: _Written, key: Key) -> frozenset[tuple[str, str]]:
    return frozenset(cell for cell in _cells(plan, key).items() if cell[1])


def _renamed(old: _Written, new: _Written) -> _Written:
    """The old plan with the new one's names for the same cells. A variant names only what its row's lists vary."""
    names = {(key[0], _stated(new, key)): key for key in new.picks if key not in old.picks}
    same = {key: names.pop((key[0], _stated(old, key)), key) for key in old.picks if key not in new.picks}
    picks, scenarios = ({same.get(key, key): row for key, row in rows.items()} for rows in (old.picks, old.scenarios))
    return replace(old, picks=picks, scenarios=scenarios)


def _lead_pairs(old: _Written, new: _Written) -> list[tuple[Key | None, Key | None]]:
    """A job's counted scenarios. In a grid none is chosen over another, so there it is one that both plans have."""
    old_leads, new_leads = old.leads(), new.leads()
    shared = [key for key in (*new_leads.values(), *new.picks) if key in old.picks]
    kept = {key[0]: key for key in reversed(shared) if not any(map(_cells(new, key).get, _DEMAND))}
    return [
        (kept.get(name, old_leads.get(name)), kept.get(name, new_leads.get(name))) for name in new_leads | old_leads
    ]


def compare(old_path: Path, new_path: Path) -> Difference:
    old, new = _read(old_path), _read(new_path)
    old = _renamed(old, new)
    old_leads, new_leads = old.leads(), new.leads()
    pairs = _lead_pairs(old, new)
    leads = set(pairs)
    pairs += [(key, key) for key in new.picks if key in old.picks and (key, key) not in leads]
    led = {key for pair in leads for key in pair}
    pairs += [(None, key) for key in new.picks if key not in old.picks and key not in led and key[0] in old_leads]
    pairs += [(key, None) for key in old.picks if key not in new.picks and key not in led and key[0] in new_leads]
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
    differ = old.conclusion and new.conclusion and old.conclusion != new.conclusion
    conclusions = (old.conclusion or "", new.conclusion or "") if differ else None
    return Difference(pl.DataFrame(rows, schema=_SCHEMA), conclusions, *_fleet_changes(old, new))
