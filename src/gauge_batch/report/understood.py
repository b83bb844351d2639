"""How a sheet was read, column by column and row by row."""

import polars as pl

from gauge_batch.report import words
from gauge_batch.report.notices import settings_rows
from gauge_batch.report.tables import plain
from gauge_batch.schema.problems import printable
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.schema.source import OWN, Source

ROWS_SHOWN = 1000
_SHOWN = {*SCENARIO_COLUMNS, "metric", "value"} - {"id"}


def describe(source: Source, scenarios: pl.LazyFrame | None) -> str:
    """`scenarios` has the defaults and notes of those that were understood, if any was."""
    columns = [
        (
            column.letter,
            column.header,
            "your own; carried to the workbook"
            if name.startswith(OWN)
            else name + (f", in {column.unit.removeprefix('in ')}" if column.unit else ""),
        )
        for name, column in source.columns.items()
    ]
    lines = [
        printable(source.name + (f", sheet {source.sheet}" if source.sheet else "")),
        "",
        plain(("Column", "Header", "Read as"), columns),
        "",
    ]
    understood, count = {}, 0
    if scenarios is not None:
        count = scenarios.select(pl.len()).collect().item()
        told = pl.col("defaults", "notes").drop_nulls().unique(maintain_order=True).head(3).str.join(" | ")
        rows = scenarios.group_by("row", maintain_order=True).agg(pl.col("id").first(), told, scenarios=pl.len())
        understood = {row["row"]: row for row in rows.head(ROWS_SHOWN).collect().iter_rows(named=True)}
    for cells in source.rows.head(ROWS_SHOWN).collect().iter_rows(named=True):
        read, place = understood.get(cells["row"]), source.places.at(None, cells["row"])
        lines.append(
            printable(
                f"{place[0].upper()}{place[1:]}: "
                + (f"{read['id']}, {words.count(read['scenarios'], 'scenario')}" if read else "refused")
            )
        )
        facts = {"read": "; ".join(f"{name} {text}" for name, text in cells.items() if text and name in _SHOWN)}
        facts |= {"defaults": read["defaults"], "notes": read["notes"]} if read else {}
        lines += [printable(f"  {label}: {text}") for label, text in facts.items() if text]
    row_count = source.rows.select(pl.len()).collect().item()
    if row_count > ROWS_SHOWN:
        lines.append(f"… and {row_count - ROWS_SHOWN:,} more rows")
    for override in source.gpu_overrides:
        said = [f"{name} {words.setting(value)}" for name, value in override.items() if name != "kept"]
        said += [f"{name} {words.setting(usd)} as in the plan" for name, (usd, _) in override.get("kept", {}).items()]
        lines.append(printable("GPU: " + "; ".join(said)))
    own = [f"{name} {words.setting(value)}" for name, value, yours, _ in settings_rows(source.settings) if yours]
    lines += [f"Settings: {'; '.join(own)}"] * bool(own)
    return "\n".join(
        [
            *lines,
            "",
            f"{words.count(count, 'scenario')} from {words.count(row_count, 'row')}.",
        ]
    )


def offers(rows: pl.DataFrame) -> str:
    cells = rows.filter(origin="yours").select(
        "gpu", pl.col("gpus").cast(pl.Int64), "provider", "instance", "term", pl.col("price_usd").round(4),
        pl.col("available").cast(pl.Int64), "network_gbs",
    )  # fmt: skip
    return f"Offers, with the price of one instance in dollars:\n{plain(cells.columns, cells.rows(), (1, 5, 6, 7))}"
