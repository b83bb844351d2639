"""The page: a form made from the schema, and results drawn by the report's own templates."""

from collections.abc import Mapping

from gauge_batch.catalog.architecture import model_types
from gauge_batch.catalog.gpus import catalogue
from gauge_batch.catalog.models import presets
from gauge_batch.report import page
from gauge_batch.report.words import RENT_CREDIT
from gauge_batch.schema.scenario import SCENARIO_COLUMNS, Demand, Model, Placement, Work, columns_of
from gauge_batch.schema.settings import SETTING_COLUMNS
from gauge_batch.web.requests import PAGE_SCENARIOS, UPLOAD_BYTES, Refused, plan_in_time, read

_FIRST = [column for column in SCENARIO_COLUMNS.values() if column.label]
_LAST = "Demand, targets and ranking"
SETTINGS = ("rank_by", "units")


def render(query: Mapping[str, str], error: str = "") -> tuple[str, int]:
    """The page for the scenario in the address, and its status."""
    values = {name: value for name, value in query.items() if value.strip()}
    shown: dict[str, object] = {"sections": [], "cautions": [], "s": None}
    status, faulty = 200, []
    if values:
        try:
            scenario = {"id": "Scenario"} | {name: value for name, value in values.items() if name not in SETTINGS}
            loaded = read([scenario], PAGE_SCENARIOS, {name: values.get(name) for name in SETTINGS})
            plan = plan_in_time(loaded)
            ignored = [f"{name} is not a known field, and was ignored." for name in loaded.source.own_columns]
            shown = {
                "sections": page.sections(plan),
                "cautions": ignored + plan.cautions,
                "s": plan.settings,
            }
        except Refused as refused:
            error, status, faulty = str(refused), refused.status, [fault["field"] for fault in refused.fields]
    groups = {"Custom shape": Model, "Method and engine": Work, "Placement": Placement, _LAST: Demand}
    folded = {title: [x for x in columns_of(group).values() if not x.label] for title, group in groups.items()}
    folded[_LAST] += [SETTING_COLUMNS[name] for name in SETTINGS]
    html = (
        page.environment()
        .get_template("form.html")
        .render(
            values=values,
            error=error,
            faulty=faulty,
            main=[(column, column.label) for column in _FIRST],
            folded=folded,
            rent_credit=RENT_CREDIT,
            upload_mib=UPLOAD_BYTES // 2**20,
            suggestions={"model": list(presets()), "gpu": catalogue()["gpu"].to_list(), "model_type": model_types()},
            **shown,
        )
    )
    return html, status
