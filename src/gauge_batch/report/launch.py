"""The settings that reproduce an option in its framework, from templates/launch/<mode>/<framework>.txt."""

import json
import re
import shlex
from functools import cache

import jinja2
import polars as pl

from gauge_batch.schema.version import __version__


def bytecode_cache() -> jinja2.BytecodeCache | None:
    """Compiling the templates takes longer than planning a small sheet. Jinja keeps this private to the user."""
    try:
        return jinja2.FileSystemBytecodeCache(pattern=f"gauge-batch-{__version__}-%s.cache")
    except (OSError, RuntimeError):
        return None


@cache
def _environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("gauge_batch.report", "templates/launch"),
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: int(value) if isinstance(value, float) and value.is_integer() else value,
        auto_reload=False,
        bytecode_cache=bytecode_cache(),
    )
    templates.filters |= {"folder": _folder, "quote": _quoted, "json": _json}
    return templates


def _folder(model: str) -> str:
    """A program takes the folder of a config.json."""
    if model.endswith("config.json"):
        return model.replace("\\", "/").removesuffix("config.json").removesuffix("/") or "."
    return "MODEL" if model == "custom" or model.lower().endswith(".json") else model


def _quoted(model: str) -> str:
    """For the shell. A program would take a leading dash for a flag."""
    folder = _folder(model)
    return shlex.quote(f"./{folder}" if folder.startswith("-") else folder)


def _json(settings: dict[str, object]) -> str:
    """For the shell, without the settings that are None."""

    def stated(values: dict[str, object]) -> dict[str, object]:
        return {key: stated(x) if isinstance(x, dict) else x for key, x in values.items() if x is not None}

    return shlex.quote(json.dumps(stated(settings)))


def _lines(text: str) -> str:
    """A line of three dashes starts another command."""
    return "\n".join(filter(None, map(_one_line, text.split("\n---\n"))))


def _one_line(text: str) -> str:
    """A template has a line for each setting. Those from the first `#` on become one comment."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    first = next((n for n, line in enumerate(lines) if line.startswith("# ")), len(lines)) + 1
    return " ".join([*lines[:first], *(line.removeprefix("# ") for line in lines[first:])])


@cache
def _template(folder: str, framework: str) -> tuple[jinja2.Template, set[str]] | None:
    """With the names that it may read. `textbook` is arithmetic, and has no launcher."""
    templates = _environment()
    names = (name for name in (f"{folder}/{framework}.txt", f"{folder}/any.txt") if name in templates.list_templates())
    if not (name := next(names, None)):
        return None
    return templates.get_template(name), _read_by(name)


def _read_by(name: str) -> set[str]:
    """Every word in it, and in the templates that it names. Parsing it would take far longer."""
    templates = _environment()
    assert templates.loader
    source = templates.loader.get_source(templates, name)[0]
    return set(re.findall(r"\w+", source)).union(*map(_read_by, re.findall(r'"([\w/-]+\.txt)"', source)))


def commands(options: pl.DataFrame, folder: str = "") -> pl.Series:
    """One for each option that passes. Options that differ in nothing that it shows share one."""
    found = pl.Series("launcher", [None] * options.height, pl.String)
    for (mode, framework), rows in options.with_row_index("position").filter("passes").group_by("mode", "framework"):
        if chosen := _template(f"{folder}{mode}", str(framework)):
            template, read = chosen[0], sorted(chosen[1].intersection(options.columns))
            distinct = rows.group_by(read).agg("position")
            texts = [_lines(template.render(row)) for row in distinct.select(read).to_dicts()]
            spread = distinct.select("position", text=pl.Series(texts)).explode("position", empty_as_null=False)
            spread = spread.sort("position")
            found = found.scatter(spread["position"], spread["text"])
    return found
