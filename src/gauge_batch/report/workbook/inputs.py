"""The sheets that `plan` reads back: inputs, scenarios, measured runs, catalogue overrides and config shapes."""

import json

import polars as pl

from gauge_batch.planner.plan import Plan
from gauge_batch.report import notices
from gauge_batch.report.workbook.book import NAVY, SOFT, Book, Field
from gauge_batch.schema.column import NUMERIC_KINDS
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.schema.settings import LIVE_SETTINGS, SETTING_COLUMNS
from gauge_batch.schema.source import (
    INPUTS_SHEET,
    LIST_PRICE_LABEL,
    MEASURED_SHEET,
    MODELS_SHEET,
    OFFERS_SHEET,
    OWN,
    SCENARIOS_SHEET,
    Source,
)
from gauge_batch.schema.tables import CATALOG_COLUMNS, MEASURED_COLUMNS

_TOP = 3
_NAME_WIDTH = 34
_NUMBER = r"^(0|[1-9]\d{0,14})(\.\d{0,8}[1-9])?$"


def write_inputs(book: Book, plan: Plan) -> None:
    """One block: the settings, then the prices. Cost formulas read nothing else but the user's offers."""
    sheet = book.sheet(INPUTS_SHEET)
    book.text(sheet, 0, 0, "Inputs: edit the blue cells", bold=True, font_size=14, font_color=NAVY)
    book.text(
        sheet,
        1,
        0,
        "Costs follow at once. To rank again, save this workbook and run gauge-batch plan on it.",
        font_color=SOFT,
    )
    rows = sorted(notices.settings_rows(plan.settings), key=lambda row: row[0] not in LIVE_SETTINGS)
    values = pl.Series([value for _, value, _, _ in rows], dtype=pl.Object)
    settings = pl.DataFrame({
        "setting": [row[0] for row in rows], "value": values, "planned": values, "changed": 0,
        "acts": ["at once" if row[0] in LIVE_SETTINGS else "on a new plan" for row in rows],
        "source": ["yours" if row[2] else "default" for row in rows], "meaning": [row[3] for row in rows],
    })  # fmt: skip
    first, _ = book.table(INPUTS_SHEET, settings, [
        Field("Setting", "setting"), Field("Value", "value", "general", is_input=True), Field("Acts", "acts"),
        Field("As planned", "planned", "general"), Field("Source", "source"),
        Field("Changed", "changed", "whole", "=IF({value}={planned},0,1)"), Field("Meaning", "meaning"),
    ], _TOP, "Settings")  # fmt: skip
    for row, name in enumerate(settings["setting"], _TOP + 2):
        if SETTING_COLUMNS[name].kind in NUMERIC_KINDS:
            book.name(name, f"{INPUTS_SHEET}!$B${row}")

    top = _write_published(book, plan, _TOP + settings.height + 2)
    rungs = [rung.row["gpu"] for rung in plan.grid.ladder] if plan.grid.is_asked else []
    used = pl.col("gpu").is_in([*plan.fleet_table()["gpu"], *rungs])
    gpus = plan.gpus.sort(~used, "gpu_index")
    basis = [f"Rent: {rent}. Purchase: {purchase}." for rent, purchase in map(notices.price_basis, gpus.to_dicts())]
    prices = gpus.with_columns(
        planned_rent="usd_per_gpu_hour", planned_price="gpu_purchase_usd", changed=0, basis=pl.Series(basis)
    )
    second, _ = book.table(
        INPUTS_SHEET,
        prices,
        [
            Field("gpu", "gpu"),
            Field("Rent (USD/h)", "usd_per_gpu_hour", "rate", is_input=True),
            Field("Purchase (USD)", "gpu_purchase_usd", "whole", is_input=True),
            Field("Rent as planned", "planned_rent", "rate"),
            Field("Purchase as planned", "planned_price", "whole"),
            Field(
                "Changed",
                "changed",
                "whole",
                "=IF(AND({usd_per_gpu_hour}={planned_rent},{gpu_purchase_usd}={planned_price}),0,1)",
            ),
            Field("Basis, for one GPU with its share of the host", "basis"),
        ],
        top,
        "Prices",
    )
    book.price_rows = {gpu: row for row, gpu in enumerate(prices["gpu"], top + 2)}
    book.name("input_block", f"{INPUTS_SHEET}!$A${_TOP + 1}:$C${top + 1 + prices.height}")
    book.name("changed_settings", first["changed"])
    book.name("changed_prices", second["changed"])
    for column, width in enumerate((_NAME_WIDTH, 14, 16, 15, 15, 12, 110)):
        sheet.set_column(column, column, width)
    sheet.set_row(0, 24)
    sheet.freeze_panes(2, 1)


def _write_published(book: Book, plan: Plan, top: int) -> int:
    """The fleet's bundled offers that no GPU's own price gives, and any that were repriced. Returns the next row."""
    prices = dict(plan.source.list_prices)
    if plan.fleet:
        prices |= dict(plan.fleet.published_prices.select("name", "price_usd").rows())
    if not prices:
        return top
    rows = pl.DataFrame({"name": list(prices), "usd": list(prices.values()), "changed": 0}).with_columns(planned="usd")
    cells, _ = book.table(INPUTS_SHEET, rows, [
        Field(LIST_PRICE_LABEL, "name", "prose", widest=_NAME_WIDTH),
        Field("Price (USD)", "usd", "rate", is_input=True), Field("Price as planned", "planned", "rate"),
        Field("Changed", "changed", "whole", "=IF({usd}={planned},0,1)"),
    ], top, "Published")  # fmt: skip
    book.name("changed_published", cells["changed"])
    book.offer_rows = {name: row for row, name in enumerate(prices, top + 2)}
    return top + rows.height + 2


def changed_inputs(book: Book, plan: Plan) -> str:
    """A formula for how many inputs differ from those that were planned on."""
    names = ["changed_settings", "changed_prices", *["changed_published"] * bool(book.offer_rows)]
    if (offers := plan.source.offer_rows) is not None:
        total = sum(price for price in offers["price"] if isinstance(price, float))
        names.append(f"IF(ABS(SUM(offer_prices)-{total:.6f})>0.00001,1,0)")
    return f"SUM({','.join(names)})"


def write_offers(book: Book, rows: pl.DataFrame) -> None:
    styles = {"gpus": "whole", "available": "whole", "price": "general", "network_gbs": "general"}
    fields = [
        Field(name.removeprefix(OWN), name, styles.get(name, "text"), is_input=name == "price") for name in rows.columns
    ]
    book.name("offer_prices", book.listing(OFFERS_SHEET, rows, fields)["price"])


def _write_rows(book: Book, sheet: str, source: Source) -> None:
    rows = source.rows.drop("job", "row").collect()
    fields = [Field(name.removeprefix(OWN), name, widest=100) for name in rows.columns]
    typed = [_with_numbers(rows[name]) if _may_be_number(name) else rows[name] for name in rows.columns]
    book.listing(sheet, pl.DataFrame(typed), fields)


def write_source(book: Book, plan: Plan) -> None:
    _write_rows(book, SCENARIOS_SHEET, plan.source)
    if runs := plan.market.work.inputs.runs:
        _write_rows(book, MEASURED_SHEET, runs.source)
    specs = [name for name in CATALOG_COLUMNS if name not in ("usd_per_hour", "purchase_usd", "node_usd")]
    merged: dict[str, dict[str, object]] = {}
    for override in plan.source.gpu_overrides:
        merged.setdefault(override["gpu"], {}).update({name: override[name] for name in specs if name in override})
    if facts := [row for row in merged.values() if len(row) > 1]:
        frame = pl.DataFrame(facts, infer_schema_length=None)
        book.listing("GPUs", frame, [Field(name, name) for name in specs if name in frame])
    if configs := plan.source.config_specs:
        shapes = pl.DataFrame(
            sorted((path, json.dumps(spec)) for path, spec in configs.items()),
            ["model", "shape"],
            orient="row",
        )
        book.listing(MODELS_SHEET, shapes, [Field("model", "model"), Field("shape", "shape")], printed_rows=0)


def _may_be_number(name: str) -> bool:
    return name.startswith(OWN) or (SCENARIO_COLUMNS | MEASURED_COLUMNS)[name].kind != "label"


def _with_numbers(texts: pl.Series) -> pl.Series:
    """Text that a number would show unchanged becomes that number."""
    numeric = texts.str.contains(_NUMBER) & (texts.str.len_bytes() <= 15)
    return pl.Series(
        texts.name,
        [float(text) if number else text for text, number in zip(texts, numeric, strict=True)],
        dtype=pl.Object,
    )
