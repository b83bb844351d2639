"""The report: one HTML file that needs nothing else."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import polars as pl
from markupsafe import Markup

from gauge_batch.planner.advice.fixes import ADVISED_SCENARIOS
from gauge_batch.planner.fleet.fleet import Fleet
from gauge_batch.planner.measured import Measured
from gauge_batch.planner.plan import Plan
from gauge_batch.report import answer, carried, fleet, launch, measured, notices, words
from gauge_batch.report.labels import Namer
from gauge_batch.report.page import charts, data
from gauge_batch.schema.expressions import c
from gauge_batch.schema.settings import RANK_BY
from gauge_batch.schema.version import __version__

JOBS_SHOWN = 100
PROBLEMS_SHOWN = 100
JOBS_DRAWN = 10  # in full, before any is opened
GRID_DRAWN = 3
SCRIPTS = ("elements", "tables", "charts", "scenario", "heat", "explorer")


def _asset(name: str) -> Markup:
    return Markup((files("gauge_batch.report") / "templates" / name).read_text(encoding="utf-8"))


@cache
def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("gauge_batch.report"), autoescape=True, undefined=jinja2.StrictUndefined,
        trim_blocks=True, lstrip_blocks=True, auto_reload=False, bytecode_cache=launch.bytecode_cache(),
    )  # fmt: skip
    script = Markup("\n").join(_asset(f"scripts/{name}.js") for name in SCRIPTS)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    templates.globals |= {
        "w": words,
        "charts": charts,
        "answer": answer,
        "fleet_words": fleet,
        "style": _asset("report.css"),
        "script": script,
        "script_hash": digest,
        "version": __version__,
    }
    return templates


def of_scenarios(plan: Plan, namer: Namer, picks: pl.DataFrame) -> dict[str, Any]:
    """What the templates need to show scenarios, in the report or under the form."""
    described, axes = data.scenarios(plan, picks), data.axes(plan, namer)
    return {
        "conclusion": answer.conclusion(plan),
        "described": described,
        "axes": axes,
        "data": data.embedded(plan, described, axes),
        "cautions": plan.cautions,
    }


def _of_grid(plan: Plan, namer: Namer) -> dict[str, Any]:
    grid = plan.grid
    rungs = answer.ladder_rows(grid.ladder, namer)
    buying = plan.settings.buys
    title = f"Dollars {'to buy' if buying else 'an hour to rent'}"
    missing = namer.on(plan.picks.filter("in_grid", ~c.answered))
    return {
        "size": len(grid.members),
        "rungs": rungs,
        "marked": [rung.row["price"] for rung in grid.landmarks],
        "chart": charts.ladder(rungs, [rung.row for rung in grid.landmarks], title),
        "types": [(row, answer.ladder_rows(grid.ladders[row["gpu"]], namer)) for row in grid.by_gpu.to_dicts()],
        "unanswered": missing.head(JOBS_SHOWN).to_dicts(),
        "unanswered_count": missing.height,
    }


def of_jobs(plan: Plan, found: Fleet, namer: Namer) -> dict[str, Any]:
    alone = namer.on_jobs(plan.job_picks.filter("answered"))
    return {
        "alone": alone.head(JOBS_SHOWN).to_dicts(),
        "alone_count": alone.height,
        "close": alone["too_close"].sum(),
        "unanswered": namer.on_jobs(plan.left_out.head(JOBS_SHOWN)).to_dicts(),
        "unanswered_count": plan.left_out.height,
        "fleet": _of_fleet(found, namer) if found.lines.height else None,
    }


def _of_fleet(found: Fleet, namer: Namer) -> dict[str, Any]:
    months, currency = found.ledger.months, words.CURRENCY.get()
    rivals = [x for x in found.rivals if x.kind in ("on_demand", "rented", "bought") and not found.strands(x.ledger)]
    ledgers = {"This fleet": found.ledger} | {fleet.rival_name(rival): rival.ledger for rival in rivals}
    curves = {name: (ledger.months["spent_usd"] / currency.usd_per_unit).to_list() for name, ledger in ledgers.items()}
    jobs = namer.on_jobs(found.jobs.head(JOBS_SHOWN))
    return {
        "usd": found.usd,
        "lines": fleet.line_rows(found),
        "notes": [*fleet.money_notes(found), fleet.power(found)],
        "rivals": fleet.rival_rows(found),
        "challenges": fleet.challenges(found),
        "survival": fleet.survival(found),
        "trials": fleet.trial_rows(found),
        "months": months.to_dicts(),
        "has_time": (months["needed"] > 0).sum() > 1,
        "capacity": charts.capacity(*(months[name].to_list() for name in ("needed", "held", "rented"))),
        "spending": charts.spending(curves, currency.code),
        "jobs": jobs.with_columns(launch.commands(jobs)).to_dicts(),
        "job_count": found.jobs.height,
    }


def _of_runs(runs: Measured, found: Fleet | None, namer: Namer) -> dict[str, Any]:
    changes, figures = (
        measured.change_rows(runs.changes.head(JOBS_SHOWN), namer),
        measured.run_rows(runs.runs.head(JOBS_SHOWN)),
    )
    tables = [
        ("Decisions that changed", measured.CHANGE_HEADERS, changes, runs.changes.height, 3),
        ("Measured against estimated", measured.RUN_HEADERS, figures, runs.runs.height, 2),
    ]
    return {"summary": measured.summary(runs, found), "tables": tables}


def render(plan: Plan) -> str:
    with words.reading(plan.settings):
        return _render(plan)


def _render(plan: Plan) -> str:
    namer, source = Namer(plan), plan.source
    picks = data.opened_picks(plan, namer)
    in_play = [
        plan.picks["gpu"],
        plan.fleet_table()["gpu"],
        plan.picks["runner_up_gpu"],
        pl.Series([rung.row["gpu"] for rung in plan.grid.ladder if plan.grid.is_asked], dtype=pl.String),
    ]
    priced = plan.gpus.filter(c.gpu.is_in(pl.concat(in_play).drop_nulls().unique().implode()) | (c.user_facts != ""))
    is_job = c.counted & ~c.in_grid
    drawn = picks.filter((is_job & (is_job.sum() <= JOBS_DRAWN)) | (c.in_grid & (c.in_grid.sum() <= GRID_DRAWN)))
    return environment().get_template("report.html").render(
        source=source, s=plan.settings, ranked_by=RANK_BY[plan.settings.rank_by], scenario_count=plan.picks.height,
        grid=_of_grid(plan, namer) if plan.grid.is_asked else None,
        jobs=of_jobs(plan, plan.fleet, namer) if plan.fleet else None,
        measured=_of_runs(plan.measured, plan.fleet, namer) if plan.measured else None,
        carried=carried, loads=carried.rows(plan, namer),
        advised=ADVISED_SCENARIOS,
        fixes=data.grouped(plan.advice.fixes, "base"),
        picks=picks.to_dicts(), drawn=drawn["scenario"].to_list(),
        top_cautions=plan.top_cautions, refusal=answer.refusal(source), problems=source.problems[:PROBLEMS_SHOWN],
        method=notices.method(plan.settings), settings=notices.settings_rows(plan.settings),
        prices=[(gpu, *notices.price_basis(gpu)) for gpu in priced.to_dicts()],
        notes=notices.remarks(plan), doubts=notices.doubts(source),
        price_date=plan.gpus["rent_date"].max(), **of_scenarios(plan, namer, picks),
    )  # fmt: skip
