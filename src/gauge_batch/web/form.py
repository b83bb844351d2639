"""The page: a form made from the schema, and results drawn by the report's own templates."""

from collections.abc import Mapping
from typing import Any

from gauge_batch.catalog.gpus import catalogue
from gauge_batch.catalog.models.architecture import model_types
from gauge_batch.catalog.models.presets import presets
from gauge_batch.report import page
from gauge_batch.report.labels import Namer
from gauge_batch.report.page.data import opened_picks
from gauge_batch.report.words import RENT_CREDIT
from gauge_batch.schema.column import Column
from gauge_batch.schema.quantity import names_in
from gauge_batch.schema.scenario import (
    SCENARIO_COLUMNS,
    Demand,
    Features,
    Labels,
    Model,
    Placement,
    Pools,
    Work,
    columns_of,
)
from gauge_batch.schema.settings import SETTING_COLUMNS
from gauge_batch.web.requests import PAGE_SCENARIOS, UPLOAD_BYTES, Refused, plan_in_time, read, remarks

_FIRST = [column for column in SCENARIO_COLUMNS.values() if column.label]
_LAST = "Demand, targets and ranking"
SETTINGS = ("rank_by", "units")
STARTING_VALUES = {"model": "meta-llama/Llama-3.1-8B"}


def _results(values: Mapping[str, str]) -> dict[str, Any]:
    scenario = {name: value for name, value in values.items() if name not in SETTINGS}
    loaded = read([scenario], PAGE_SCENARIOS, {name: values.get(name) for name in SETTINGS})
    if unread := [name for name in loaded.source.own_columns if name in SCENARIO_COLUMNS]:
        faults = [{"field": name, "message": f"{name}: is not a value that it takes"} for name in unread]
        raise Refused("", faults)
    plan = plan_in_time(loaded)
    namer = Namer(plan)
    told = [f"{remark}." for remark in remarks(loaded)]
    jobs = {**page.of_jobs(plan, plan.fleet, namer), "alone": None} if plan.fleet else None  # those follow in full
    return page.of_scenarios(plan, namer, opened_picks(plan, namer)) | {
        "cautions": told + plan.cautions,
        "jobs": jobs,
        "fixes": {},
    }


def render(query: Mapping[str, str], error: str = "") -> tuple[str, int]:
    """The page for the scenario in the address, and its status."""
    values = {name: value for name, value in query.items() if value.strip()}
    shown: dict[str, object] = {"data": None}
    status, faults = 200, {}
    if values:
        try:
            shown = _results(values)
        except Refused as refused:
            status, faults = refused.status, {str(fault["field"]): fault["message"] for fault in refused.fields}
            at_fields = faults and faults.keys() <= {*SCENARIO_COLUMNS, *SETTINGS} - set(names_in(Labels))
            error = "Nothing was planned; see the marked fields." if at_fields else str(refused)
    groups = {
        "Custom shape": Model,
        "Method and engine": Work,
        "Serving features": Features,
        "Placement": Placement,
        _LAST: Demand,
    }
    folded = {title: [x for x in columns_of(group).values() if not x.label] for title, group in groups.items()}
    folded["Placement"] += columns_of(Pools).values()
    folded[_LAST] += [SETTING_COLUMNS[name] for name in SETTINGS]
    # Other tools' names in a shared address are read too, so they must show, and last to the next submit.
    shown_names = {column.name for columns in (_FIRST, *folded.values()) for column in columns}
    if others := [Column(name, "label", "") for name in values if name not in shown_names]:
        folded["From the address"] = others
    html = (
        page.environment()
        .get_template("form.html")
        .render(
            values=values or STARTING_VALUES,
            error=error,
            faults=faults,
            main=[(column, column.label) for column in _FIRST],
            folded=folded,
            rent_credit=RENT_CREDIT,
            upload_mib=UPLOAD_BYTES // 2**20,
            suggestions={"model": list(presets()), "gpu": catalogue()["gpu"].to_list(), "model_type": model_types()},
            **shown,
        )
    )
    return html, status
