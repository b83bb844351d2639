"""The settings that reproduce an option in its framework, from templates/launch/<mode>/<framework>.txt."""

import shlex
from functools import cache

import jinja2
import polars as pl
from jinja2 import meta


@cache
def _environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("gauge_batch.report", "templates/launch"),
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: int(value) if isinstance(value, float) and value.is_integer() else value,
        auto_reload=False,
    )
    templates.filters["quote"] = _quoted
    return templates


def _quoted(path: str) -> str:
    """For the shell. A program takes the folder of a config.json, and would take a leading dash for a flag."""
    folder = (
        path.replace("\\", "/").removesuffix("config.json").removesuffix("/") if path.endswith("config.json") else path
    )
    return shlex.quote(f"./{folder}" if folder[:1] in "-" else folder)


@cache
def _template(mode: str, framework: str) -> tuple[jinja2.Template, list[str]] | None:
    """With the columns that it reads. `textbook` is arithmetic, and has no launcher."""
    name, templates = f"{mode}/{framework}.txt", _environment()
    if name not in templates.list_templates():
        return None
    return templates.get_template(name), sorted(_read_by(name))


def _read_by(name: str) -> set[str]:
    templates = _environment()
    assert templates.loader
    tree = templates.parse(templates.loader.get_source(templates, name)[0])
    included = [_read_by(other) for other in meta.find_referenced_templates(tree) if other]
    return meta.find_undeclared_variables(tree).union(*included)


def commands(options: pl.DataFrame) -> pl.Series:
    """One for each option that passes. Options that differ in nothing that it shows share one."""
    found = pl.Series("launcher", [None] * options.height, pl.String)
    for (mode, framework), rows in options.with_row_index("position").filter("passes").group_by("mode", "framework"):
        if chosen := _template(str(mode), str(framework)):
            template, read = chosen
            distinct = rows.group_by(read).agg("position")
            # A template has a line for each setting, and the command is one line.
            texts = [
                " ".join(filter(None, template.render(row).split("\n"))) for row in distinct.select(read).to_dicts()
            ]
            spread = distinct.select("position", text=pl.Series(texts)).explode("position", empty_as_null=False)
            spread = spread.sort("position")
            found = found.scatter(spread["position"], spread["text"])
    return found
