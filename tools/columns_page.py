"""Write docs/columns.md from the schema: python tools/columns_page.py [--print]"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gauge_batch.schema import offers, outputs, scenario, settings, tables
from gauge_batch.schema.column import Column
from gauge_batch.schema.quantity import meanings, names_in
from gauge_batch.schema.scenario import columns_of

PAGE = Path(__file__).resolve().parent.parent / "docs/columns.md"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows))


def meaning(column: Column) -> str:
    values = ", ".join(f"`{value}`" for value in column.choices)
    return f"{column.help} Values: {values}." if values else column.help


def inputs(columns: Mapping[str, Column]) -> str:
    return table(("Column", "Meaning", "If blank"), ((f"`{x.name}`", meaning(x), x.default) for x in columns.values()))


def figures(meanings: dict[str, str]) -> str:
    return table(("Column", "Meaning"), ((f"`{name}`", text) for name, text in meanings.items()))


def page() -> str:
    defaults = {name: "" if value is None else str(value) for name, value in vars(settings.Settings()).items()}
    assumed = ((f"`{name}`", meaning(x), defaults[name]) for name, x in settings.SETTING_COLUMNS.items())
    parts = [
        "# Columns",
        "`python tools/columns_page.py` writes this page from the schema. [Sheets](sheets.md) has the other "
        "spellings that headers and values may take.",
        "## Scenarios",
        "A row needs a `model`, or a shape: `hidden_size`, `num_hidden_layers` and `num_attention_heads`. Any cell "
        "but a label may hold a list. Columns of your own are carried to the workbook.",
        "### Labels", inputs(columns_of(scenario.Labels)),
        "### Model", inputs(columns_of(scenario.Model)),
        "### Work", inputs(columns_of(scenario.Work)),
        "### Serving features", inputs(columns_of(scenario.Features)),
        "### Placement",
        "`plan` searches what is blank. `estimate` takes a blank size as 1, `zero` as 0, and `gpus` as tp × pp × cp.",
        inputs(columns_of(scenario.Placement, scenario.Pools)),
        "### Demand", inputs(columns_of(scenario.Demand)),
        "### Other tools' columns", inputs(columns_of(scenario.Borrowed)),
        "## Your GPUs and quotes",
        "A `GPUs` sheet, or the file given to `--catalog`. A blank cell keeps the bundled figure.",
        inputs(tables.CATALOG_COLUMNS),
        "## Offers",
        "An `Offers` sheet, or the file given to `--offers`. See [the fleet](fleet.md#offers).",
        inputs(offers.OFFER_COLUMNS),
        "## Settings",
        "A `Settings` sheet or the file given to `--settings`, with the columns `setting` and `value`; or "
        "`--set NAME=VALUE`, which wins.",
        table(("Setting", "Meaning", "Default"), assumed),
        "## Measured runs",
        "`--measured` and `validate` read [a scenario sheet](your-runs.md) with these columns added.",
        figures({name: x.help for name, x in tables.MEASURED_COLUMNS.items()}),
        "## Output",
        "`estimate` and `plan` repeat the scenario's main columns with the defaults filled in, and the placement. "
        "Memory is in bytes, on the fullest device. Later releases may add columns, so read them by name.",
        figures(meanings(names_in(outputs.Label, outputs.Verdict, outputs.Figure, outputs.Trust, outputs.Load))),
        "`plan` also gives:",
        figures(meanings(names_in(outputs.Size))),
        "A row of `--table configurations` is a `gpu` and a count of `gpus`, with its `nodes`, `usd_per_hour` and "
        "`purchase_usd`. Its `rank` goes by more scenarios, then the lower price: the purchase price when ranking by "
        "purchase or ownership, and otherwise the rent. It also has:",
        figures(meanings(names_in(outputs.Configuration))),
        "A row of `--table fleet` has its `gpu`, `gpus`, `start_month` and `end_month`, the weakest `evidence` of its "
        "jobs, and:",
        figures(meanings(names_in(outputs.Line))),
        "A line of `Plan.order` has `job`, the `id` and `variant` that it counts, its `gpu`, and:",
        figures(meanings(names_in(outputs.Order))),
    ]  # fmt: skip
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    if "--print" in sys.argv:
        sys.stdout.buffer.write(page().encode())
    else:
        PAGE.write_text(page(), encoding="utf-8")
