"""`init`, `models` and `gpus`."""

from functools import partial
from pathlib import Path

import click

from gauge_batch.cli import common
from gauge_batch.cli.streams import show
from gauge_batch.schema.problems import InputError


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), default="scenarios.xlsx")
@click.option("--force", is_flag=True, help="Replace the file if it is there.")
def init(file: Path, force: bool) -> None:
    """Write a starter workbook with drop-downs and help."""
    from gauge_batch.catalog.gpus import catalogue
    from gauge_batch.catalog.models.presets import presets
    from gauge_batch.report.files import write_whole
    from gauge_batch.report.workbook import starter

    if file.suffix.lower() != ".xlsx":
        raise InputError(f"{file} must end in .xlsx")
    if file.exists() and not force:
        raise InputError(f"{file} already exists; --force replaces it")
    write_whole({file: partial(starter.write, list(presets()), catalogue()["gpu"].to_list())})
    show(f"Wrote {file}. Edit it, then run: gauge-batch plan {file}")


@click.command()
@common.format_option()
def models(form: str) -> None:
    """List the model presets."""
    from gauge_batch.catalog.listings import model_list
    from gauge_batch.report import terminal

    frame = model_list()
    if form == "table":
        show(terminal.models(frame))
    else:
        common.emit(frame, form)


@click.command()
@common.format_option()
@common.catalog_option
@common.units_option
def gpus(form: str, catalog: Path | None, units: str | None) -> None:
    """List the GPUs with their usable memory and dated prices."""
    from gauge_batch.catalog.listings import gpu_list
    from gauge_batch.report import terminal
    from gauge_batch.report.words import RENT_CREDIT
    from gauge_batch.sheets.load import load_catalog

    frame = gpu_list(load_catalog(catalog))
    if form == "table":
        show(
            f"{terminal.gpus(frame, units or 'GiB')}\n\nUSD for one GPU; purchase includes its share of a "
            f"host. {RENT_CREDIT}."
        )
    else:
        common.emit(frame, form)
