"""Two plans side by side, for people."""

import polars as pl

from gauge_batch.report import words
from gauge_batch.schema.problems import printable

_SIDE = ("gpu", "total_gpus", "nodes", "usd_per_hour", "run_usd", "usd_per_mtok")
CAUSES_SHOWN = 12


def _some(causes: list[str]) -> str:
    return "; ".join(causes[:CAUSES_SHOWN]) + f"; and {len(causes) - CAUSES_SHOWN:,} more" * (
        len(causes) > CAUSES_SHOWN
    )


def _of_fleet(lines: pl.DataFrame, causes: list[str]) -> list[str]:
    changed = lines.filter(pl.col("change") != "unchanged")
    if changed.is_empty():
        return ["The fleet is unchanged."] * bool(lines.height)
    was, now = (float(lines[f"{side}_usd"].sum()) for side in ("old", "new"))
    told = [f"The fleet changed: {words.rough_usd(was)} → {words.rough_usd(now)}"]
    for row in changed.iter_rows(named=True):
        name = " ".join(filter(None, (row[key] for key in ("gpu", "provider", "instance", "term"))))
        sides = [
            f"{words.count(row[f'{side}_gpus'], 'GPU')}, {words.rough_usd(row[f'{side}_usd'])}"
            for side in ("old", "new")
            if row[f"{side}_usd"] is not None
        ]
        told.append(f"  {row['change']:8} {name}, from month {row['start_month']}: {' → '.join(sides)}")
    return [*told, f"  why      {_some(causes) or 'the price of a GPU that is in neither'}"]


def describe(
    changes: pl.DataFrame, conclusions: tuple[str, str] | None, fleet: pl.DataFrame, fleet_causes: list[str]
) -> str:
    def side(row: words.Row, which: str) -> str:
        gpu, count, nodes, hourly, run, per_mtok = (row[f"{which}_{name}"] for name in _SIDE)
        if gpu is None:
            return "no answer"
        work = f"{words.usd(run)} a run" if run else f"{words.usd(per_mtok)} per M tokens"
        return f"{count:,} × {gpu}, {words.count(nodes, 'node')}, {words.usd(hourly)} an hour, {work}"

    lines, changed = [], changes.filter(pl.col("change") != "unchanged")
    first_other = changed["main"].sum()
    for n, row in enumerate(changed.iter_rows(named=True)):
        if n == first_other:
            lines.append("Other scenarios:")
        winner = ", with a new winner" if row["change"] == "changed" and row["old_gpu"] != row["new_gpu"] else ""
        lines.append(f"{words.name(row)}: {row['change']}{winner}")
        lines += [
            f"  {label}  {side(row, which)}"
            for label, which, absent in (("was", "old", "added"), ("now", "new", "removed"))
            if row["change"] != absent
        ]
        if row["change"] == "changed":
            lines.append(f"  why  {row['causes'] or 'no input of this job or its GPUs differs'}")
    same = changes.filter(~pl.col("id").is_in(changed["id"].implode())).height
    if not lines:
        lines.append(f"No change in winner, nodes or rent for {words.count(same, 'id')}.")
        causes = changes["causes"].drop_nulls().str.split("; ").explode(empty_as_null=False).unique(maintain_order=True)
        lines += [f"  differs  {_some(causes.to_list())}"] * bool(len(causes))
    elif same:
        lines.append(f"{words.count(same, 'id')} unchanged.")
    lines[:0] = _of_fleet(fleet, fleet_causes)
    if conclusions:
        lines[:0] = ["The conclusion changed", f"  was  {conclusions[0]}", f"  now  {conclusions[1]}"]
    return "\n".join(map(printable, lines))
