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
from gauge_batch.planner.plan import Plan
from gauge_batch.report import arithmetic, charts, launch, notices, words
from gauge_batch.report.grids import heat_maps
from gauge_batch.schema.settings import RANK_BY
from gauge_batch.schema.version import __version__

JOBS_SHOWN = 100
SCENARIOS_SHOWN = 2000
PROBLEMS_SHOWN = 100
RANKS_SHOWN = 8


def _asset(name: str) -> Markup:
    return Markup((files("gauge_batch.report") / "templates" / name).read_text(encoding="utf-8"))


def _bytecode_cache() -> jinja2.BytecodeCache | None:
    """Compiling the templates takes longer than planning a small sheet. Jinja keeps this private to the user."""
    try:
        return jinja2.FileSystemBytecodeCache(pattern=f"gauge-batch-{__version__}-%s.cache")
    except (OSError, RuntimeError):
        return None


@cache
def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("gauge_batch.report"), autoescape=True, undefined=jinja2.StrictUndefined,
        trim_blocks=True, lstrip_blocks=True, auto_reload=False, bytecode_cache=_bytecode_cache(),
    )  # fmt: skip
    script = _asset("report.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    templates.globals |= {
        "w": words,
        "charts": charts,
        "style": _asset("report.css"),
        "script": script,
        "script_hash": digest,
        "version": __version__,
    }
    return templates


def _grouped(frame: pl.DataFrame, key: str) -> dict[int, list[dict[str, Any]]]:
    groups: dict[int, list[dict[str, Any]]] = {}
    for row in frame.iter_rows(named=True):
        groups.setdefault(row[key], []).append(row)
    return groups


def _launched(options: pl.DataFrame) -> pl.DataFrame:
    return options.with_columns(launch.commands(options))


def sections(plan: Plan) -> list[dict[str, Any]]:
    """Everything that is shown about each featured scenario."""
    settings = plan.settings
    options, fixes, what_ifs = (
        _grouped(plan.contenders, "scenario"),
        _grouped(plan.advice.fixes, "base"),
        _grouped(plan.advice.what_ifs, "base"),
    )
    featured = pl.col("scenario").is_in(list(options))
    smallest = _grouped(_launched(plan.smallest.filter(featured)), "scenario")
    found = []
    for pick in (
        _launched(plan.picks.filter(featured)).sort("job_key", ~pl.col("counted"), "scenario").iter_rows(named=True)
    ):
        own = options[pick["scenario"]]
        listed = [row for row in own if row["rank"] or (not pick["answered"] and row["leads"])][:RANKS_SHOWN]
        seen = {row["gpu"] for row in listed}
        found.append({
            "pick": pick,
            "smallest": next(iter(smallest.get(pick["scenario"], [])), None),
            "listed": listed,
            "others": [row for row in own if row["leads"] and row["gpu"] not in seen],
            "fewer": [row for row in own if row["gpu"] == pick["gpu"] and not row["passes"] and pick["passes"]][:3],
            "frontier": charts.frontier(own, settings.rank_by),
            "fixes": fixes.get(pick["scenario"], []),
            "what_ifs": what_ifs.get(pick["scenario"], []),
            "launchers": [row["launcher"] for row in (pick, *smallest.get(pick["scenario"], []))],
            "steps": arithmetic.memory_steps(pick, settings) + arithmetic.sizing_steps(pick, settings),
        })  # fmt: skip
    return found


def render(plan: Plan) -> str:
    source = plan.source
    jobs = plan.picks.filter("counted")
    unanswered = jobs.filter(~pl.col("answered"))
    shown = sections(plan)
    maps, unmapped = heat_maps(plan.picks)
    in_play = pl.concat([plan.order.lines["gpu"], plan.picks["runner_up_gpu"], plan.picks["gpu"]]).drop_nulls().unique()
    priced = plan.gpus.filter(pl.col("gpu").is_in(in_play.implode()) | (pl.col("user_facts") != ""))
    return environment().get_template("report.html").render(
        source=source, s=plan.settings, ranked_by=RANK_BY[plan.settings.rank_by], total=plan.order.total,
        scenario_count=plan.picks.height, job_count=jobs.height,
        order=plan.order.lines.head(JOBS_SHOWN).to_dicts(), order_count=plan.order.lines.height,
        by_gpu=plan.order.by_gpu.to_dicts(),
        unanswered=unanswered.head(JOBS_SHOWN).to_dicts(), unanswered_count=unanswered.height,
        failed_alternatives=plan.picks.filter(answered=False, counted=False).height,
        close=plan.order.lines.filter("too_close")["job_name"].to_list(),
        fixes=_grouped(plan.advice.fixes, "base"), advised=ADVISED_SCENARIOS,
        rent_or_buy=charts.rent_or_buy(plan.order.total, plan.settings.life_years),
        standardised=plan.standardised.to_dicts(),
        owned=plan.owned, jobs_shown=JOBS_SHOWN,
        maps=maps, unmapped=unmapped, sections=shown, featured={section["pick"]["scenario"] for section in shown},
        scenarios=plan.picks.head(SCENARIOS_SHOWN).to_dicts(),
        errors=source.errors,
        problems=source.problems[:PROBLEMS_SHOWN],
        cautions=plan.cautions, method=notices.method(plan), settings=notices.settings_rows(plan.settings),
        prices=[(gpu, *notices.price_basis(gpu)) for gpu in priced.to_dicts()],
        price_date=plan.gpus["rent_date"].max(),
    )  # fmt: skip
