"""The workbook that `init` writes: example rows, drop-downs and help."""

from typing import BinaryIO

import polars as pl

from gauge_batch.report.notices import settings_rows
from gauge_batch.report.workbook.book import Book, Field
from gauge_batch.schema.offers import OFFER_COLUMNS, TERMS
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.schema.settings import Settings
from gauge_batch.schema.source import OFFERS_SHEET, SCENARIOS_SHEET
from gauge_batch.schema.tables import CATALOG_COLUMNS

PREPARED_ROWS = 500
JOBS_SHEET, MORE_SHEET = "Jobs", "More columns"
GRID = {
    "model": "llama-3.1-8b, qwen2.5-32b, mixtral-8x7b, llama-3.1-70b",
    "precision": "bfloat16, int4",
    "batch_size": "1, 8",
    "sequence_length": "2048, 8192",
    "optimizer": "none, adamw, sgd",
}
JOBS = (
    {
        "id": "chat",
        "model": "meta-llama/Llama-3.1-70B",
        "mode": "inference",
        "precision": "bfloat16, fp8",
        "sequence_length": "2300",
        "output_length": "300",
        "requests_per_s": "20",
        "max_ttft_ms": "1500",
        "max_tpot_ms": "50",
        "latency_percentile": "95",
    },
    {
        "id": "fine-tune",
        "model": "meta-llama/Llama-3.1-8B",
        "mode": "training",
        "batch_size": "2",
        "sequence_length": "4096",
        "optimizer": "adamw",
        "method": "lora",
        "train_tokens": "500M",
        "deadline_days": "3",
    },
)
JOB_COLUMNS = list(dict.fromkeys(name for job in JOBS for name in job))


def write(models: list[str], gpus: list[str], file: BinaryIO) -> None:
    book = Book(file, "gauge-batch scenarios")
    lists = {"model": models, "gpu": gpus}
    sources = {
        name: f"=Lists!${letter}$2:${letter}${len(lists[name]) + 1}" for name, letter in zip(lists, "AB", strict=True)
    }
    _write_rows(book, SCENARIOS_SHEET, pl.DataFrame([GRID]), sources)
    _write_rows(book, JOBS_SHEET, pl.DataFrame(JOBS, schema=dict.fromkeys(JOB_COLUMNS, pl.String)), sources)
    quotes = ("gpu", "usd_per_hour", "purchase_usd", "node_kw", "owned")
    book.listing("GPUs", pl.DataFrame(schema=dict.fromkeys(quotes, pl.String)), [Field(name, name) for name in quotes])
    offers = ("gpu", "gpus", "provider", "term", "price", "currency")
    book.listing(OFFERS_SHEET, pl.DataFrame(schema=dict.fromkeys(offers, pl.String)), [Field(x, x) for x in offers])
    book.sheet(OFFERS_SHEET).set_column(0, len(offers) - 1, 16)
    book.sheet(OFFERS_SHEET).data_validation(1, 3, PREPARED_ROWS, 3, {"validate": "list", "source": list(TERMS)})
    settings = [
        (name, None, str(value).lower() if value not in (None, "") else None, meaning)
        for name, value, _, meaning in settings_rows(Settings())
    ]
    book.listing(
        "Settings",
        pl.DataFrame(settings, ["setting", "value", "default", "meaning"], orient="row"),
        [
            Field("Setting", "setting"),
            Field("Value", "value", is_input=True),
            Field("Default", "default"),
            Field("Meaning", "meaning", "prose"),
        ],
    )
    described = [
        ("any", "", "A list (1, 4, 16) or a range (1..64 x2) in a cell gives one scenario for each value.", "", ""),
        (SCENARIOS_SHEET, "", f"Is the sheet that is planned. Add any column from here or from {MORE_SHEET}.", "", ""),
        (JOBS_SHEET, "", f"Has rows with a load or a deadline. Plan it with --sheet {JOBS_SHEET}.", "", ""),
    ]
    columns = [(SCENARIOS_SHEET, column) for column in SCENARIO_COLUMNS.values()]
    columns += [("GPUs", x) for x in CATALOG_COLUMNS.values()] + [(OFFERS_SHEET, x) for x in OFFER_COLUMNS.values()]
    shown = {SCENARIOS_SHEET: (*GRID, *JOB_COLUMNS, "gpu", "gpus"), "GPUs": quotes, OFFERS_SHEET: offers}
    usual, more = (
        [
            (sheet, x.name, x.help, x.default, ", ".join(x.choices))
            for sheet, x in columns
            if (x.name in shown[sheet]) == is_usual
        ]
        for is_usual in (True, False)
    )
    described += usual
    names = ("On sheet", "Column", "Meaning", "If blank", "Takes")
    for title, rows in (("Help", described), (MORE_SHEET, more)):
        book.listing(title, pl.DataFrame(rows, names, orient="row"), [Field(name, name, "prose") for name in names])
    frame = pl.DataFrame(
        {name: [*values, *[None] * (len(lists["model"]) - len(values))] for name, values in lists.items()}
    )
    book.listing("Lists", frame, [Field("Presets", "model"), Field("Catalogue", "gpu")])
    book.sheet("GPUs").data_validation(
        1, 0, PREPARED_ROWS, 0, {"validate": "list", "source": sources["gpu"], "show_error": False}
    )
    book.sheet("GPUs").set_column(0, 4, 20)
    book.close()


def _write_rows(book: Book, title: str, rows: pl.DataFrame, sources: dict[str, str]) -> None:
    book.listing(title, rows, [Field(name, name) for name in rows.columns])
    sheet = book.sheet(title)
    for position, name in enumerate(rows.columns):
        column = SCENARIO_COLUMNS[name]
        source = sources.get(name) or list(column.choices)
        rule = (
            {"validate": "list", "source": source, "show_error": False} if source else {"validate": "any"}
        )  # lists are allowed too
        hint = column.help + (f" Blank: {column.default}." if column.default else "")
        sheet.data_validation(
            1, position, PREPARED_ROWS, position, rule | {"input_title": name, "input_message": hint[:255]}
        )
        # As text, so that Excel cannot turn a list into a number or a date.
        sheet.set_column(
            position,
            position,
            max(len(name) + 5, 14, *(len(text) + 3 for text in rows[name] if text)),
            book.format(num_format="@", indent=int(position > 0)),
        )
        for row, text in enumerate(rows[name], 1):
            if text:
                sheet.write_string(row, position, text)
