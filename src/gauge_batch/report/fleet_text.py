"""The fleet in a terminal."""

import textwrap

import polars as pl

from gauge_batch.planner.fleet.fleet import Fleet
from gauge_batch.report import fleet, words
from gauge_batch.report.labels import Namer
from gauge_batch.report.tables import WIDTH, plain
from gauge_batch.schema.problems import printable

LINES_SHOWN = 12
JOBS_SHOWN = 20


def _prose(*sentences: str) -> str:
    return textwrap.fill(printable(" ".join(filter(None, sentences))), WIDTH)


def fleet_parts(found: Fleet, most: int | None = LINES_SHOWN) -> list[str]:
    if found.lines.is_empty():
        return []
    lines = fleet.line_rows(found)
    rows = [
        (
            x["what"],
            x["source"],
            x["paid"],
            x["span"],
            words.whole(x["spare_gpus"]),
            words.rough_usd(x["usd"]),
            x["for_jobs"],
        )
        for x in lines[:most]
    ]
    if rest := lines[len(rows) :]:
        rows.append(
            (
                words.count(len(rest), "more line"),
                "see --table fleet",
                "",
                "",
                "",
                words.rough_usd(sum(x["usd"] for x in rest)),
                "",
            )
        )
    rows += [("Total", "", "", "", "", words.rough_usd(found.usd), "")] * (len(rows) > 1)
    table = plain(("Fleet", "From", "Term", "Months", "Spare GPUs", "Costs", "For"), rows, (4, 5), 44, wrap_last=28)
    parts = [f"{table}\n{_prose(*fleet.money_notes(found), fleet.power(found))}"]
    if rivals := fleet.rival_rows(found):
        parts.append(plain(fleet.RIVAL_HEADERS, rivals, (1, 2), wrap_last=66))
    return [*parts, "\n".join(map(_prose, [fleet.survival(found), *fleet.challenges(found)]))]


def jobs_table(found: Fleet, alone: pl.DataFrame, namer: Namer) -> str:
    """`alone` has each job's pick."""
    if found.lines.is_empty():
        return ""
    picks = {
        row["job_key"]: row for row in alone.join(found.jobs.head(JOBS_SHOWN), on="job_key", how="semi").to_dicts()
    }

    def hardware(row: words.Row, said: str) -> str:
        marks = {
            f"with {row['framework']}": row["is_parallel"],
            "in two pools": row["prefill_gpus"],
            "(tight)": row["verdict"] == "tight",
            "†": row["evidence"] == "spec",
        }
        return " ".join([said, *(mark for mark in marks if marks[mark])])

    rows = [
        (
            job["label"],
            hardware(job, fleet.runs_on(job)) + f", {words.duration(job['days'])}" * job["trains"],
            hardware(pick, words.hardware(pick)) + " ~" * pick["too_close"],
            words.work_cost(pick) + " *" * (words.quoted(pick) or pick["evidence"] == "yours"),
        )
        for job in namer.on_jobs(found.jobs.head(JOBS_SHOWN)).to_dicts()
        for pick in [picks[job["job_key"]]]
    ]
    lines = [plain(("Job", "In the fleet", "Best value alone", "Its rent"), rows, widest=80)]
    lines += [f"… and {found.jobs.height - JOBS_SHOWN:,} more jobs"] * (found.jobs.height > JOBS_SHOWN)
    keys = {"~": "too close to call against the runner-up", "†": words.ON_PAPER, "*": "uses your own figures"}
    marks = {word.rstrip(",") for row in rows for cell in row[1:] for word in cell.split()}
    return "\n".join([*lines, *(f"{mark} {key}" for mark, key in keys.items() if mark in marks)])
