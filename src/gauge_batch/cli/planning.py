"""`plan`, `estimate` and `check`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gauge_batch.cli import common
from gauge_batch.cli.streams import phase, show, tell
from gauge_batch.schema.problems import PLAN_LIMITS, InputError
from gauge_batch.schema.settings import RANK_BY

if TYPE_CHECKING:
    import polars as pl

NOTES_SHOWN = 20
set_option = click.option(
    "--set", "assignments", multiple=True, metavar="NAME=VALUE", help="Any setting, such as rack_kw=20."
)
rank_by_option = click.option(
    "--rank-by", metavar=f"[{'|'.join(RANK_BY)}]", help="What the ranking minimises.  [default: rent]"
)
settings_option = click.option(
    "--settings", "settings_file", type=common.FILE, help="A file of settings and their values."
)


def _assigned(assignments: tuple[str, ...], **named: object) -> dict[str, object]:
    """The settings of `--set`, and over them those that have an option of their own."""
    if bad := [text for text in assignments if "=" not in text]:
        raise click.UsageError(f"--set takes NAME=VALUE, not {bad[0]!r}")
    pairs = (text.split("=", 1) for text in assignments)
    return {name.strip(): value for name, value in pairs} | {name: value for name, value in named.items() if value}


def _output(output: Path | None, form: str, default: Path, inputs: list[Path]) -> Path | None:
    from gauge_batch.report.files import check_replaceable

    if output and form == "table":
        raise click.UsageError("--output needs --format csv, json or parquet")
    output = output or (default if form == "parquet" else None)
    if output:
        check_replaceable(output, inputs)
    return output


def _report_paths(out: Path, stem: str, inputs: list[Path], output: Path | None) -> tuple[Path, Path]:
    """Settled before the search, so that no work is lost to a folder that cannot be written."""
    from gauge_batch.report.files import check_writable, output_paths

    paths, kept = output_paths(out, stem, inputs)
    tell(f"note: {path} is yours or has your edits, so it is kept and the plan takes another name" for path in kept)
    for path in paths:
        if output and output.resolve() == path.resolve():
            raise InputError(f"{output} is where the workbook or the report goes; give --output another name")
        check_writable(path)
    return paths


def _notes(given: "pl.DataFrame", scenarios: "pl.LazyFrame") -> list[str]:
    from gauge_batch.report.notices import assumed_mode, notes

    return [f"note: {said}" for said in assumed_mode(given, scenarios)] + [
        f"note: {'id ' * name.isdigit()}{name}{f' and {count - 1:,} more' * (count > 1)}: {note}"
        for note, name, count, _ in notes(scenarios, NOTES_SHOWN)
    ]


@click.command(short_help="Rank every GPU, count and layout; write a workbook and a report.")
@common.file_argument
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="reports",
    show_default=True,
    help="Folder for the workbook and the report.",
)
@common.format_option("parquet")
@click.option(
    "--table",
    type=click.Choice(["options", "configurations", "fleet"], case_sensitive=False),
    default="options",
    show_default=True,
    help="What --format prints: each scenario's options, what each GPU type and count runs, or what to acquire.",
)
@common.output_option
@click.option(
    "--top",
    type=click.IntRange(0, 10**9),
    metavar="N",
    help="Options kept for each scenario; 0 keeps all.  [default: 10; all in parquet]",
)
@click.option("--no-report", is_flag=True, help="Skip the workbook and the report.")
@common.sheet_option
@common.catalog_option
@common.measured_option
@common.offers_option
@settings_option
@rank_by_option
@click.option("--vendor", multiple=True, help="Search only this maker's GPUs; may be repeated.")
@click.option("--gpu", multiple=True, help="Search only this GPU; may be repeated.")
@click.option("--budget", metavar="USD", help="Most that one job may cost: a run's rent, or a month's.")
@click.option("--include-consumer", is_flag=True, default=None, help="Also search GeForce cards.")
@set_option
@common.units_option
def plan(
    file: Path, out: Path, form: str, table: str, output: Path | None, top: int | None, no_report: bool,
    sheet: str | None, catalog: Path | None, settings_file: Path | None, vendor: tuple[str, ...], gpu: tuple[str, ...],
    measured: Path | None, offers: Path | None, budget: str | None, assignments: tuple[str, ...], **named: object,
) -> None:  # fmt: skip
    """Try every GPU, count and layout for each scenario in FILE (.csv, .tsv or .xlsx), and rank them."""
    from gauge_batch.planner.plan import DEFAULT_TOP, make_plan
    from gauge_batch.report import terminal
    from gauge_batch.report.files import write_reports
    from gauge_batch.schema.frames import CONFIGURATION_TABLE, FLEET_TABLE, OPTION_TABLE
    from gauge_batch.store.written_plan import load

    settings = _assigned(assignments, **named, vendors=",".join(vendor), only_gpus=",".join(gpu), budget_usd=budget)
    inputs = [path for path in (file, catalog, settings_file, measured, offers) if path]
    of_options = table == "options"
    output = _output(output, form, out / f"{file.stem}{'' if of_options else f'-{table}'}.parquet", inputs)
    with phase("Reading"):
        loaded = load(
            file, sheet=sheet, catalog=catalog, settings_file=settings_file, settings=settings, runs=measured,
            offers=offers, limits=PLAN_LIMITS,
        )  # fmt: skip
    tell(loaded.source.problems)
    count = loaded.scenarios.height
    if not count:
        tell(["Every row was refused, so nothing was planned."])
        if form != "table" and not output:
            frames = {"options": OPTION_TABLE, "configurations": CONFIGURATION_TABLE, "fleet": FLEET_TABLE}
            common.emit(frames[table].empty(), form)
        raise click.exceptions.Exit(common.REFUSED)
    paths = () if no_report else _report_paths(out, file.stem, inputs, output)
    with phase("Searching", count) as advance:
        planned = make_plan(loaded, (0 if form == "parquet" else DEFAULT_TOP) if top is None else top, advance)
    concludes = paths or table == "fleet" or (form == "table" and of_options)
    with phase("Choosing the fleet, and advising" if paths else "Choosing the fleet"):
        if paths:
            planned.conclude()
        cautions = planned.cautions if concludes else planned.ranking_cautions
        if table == "fleet":
            cautions = [*cautions, *terminal.left_out(planned)]
    tell([*_notes(loaded.scenarios, planned.noted), *(f"warning: {caution}" for caution in cautions)])
    if paths:
        with phase("Writing the workbook and the report"):
            write_reports(planned, *paths)
    written = [f"{label}: {path}" for label, path in zip(("Workbook", "Report"), paths, strict=False)]
    if form == "table":
        views = {"options": terminal.summary, "configurations": terminal.configurations, "fleet": terminal.fleet}
        with phase("Summing up"):
            shown = views[table](planned)
        show("\n".join([shown, *[""] * bool(written), *written]))
    else:
        with phase("Listing"):
            rows = (
                planned.options if of_options else planned.fleet_table() if table == "fleet" else planned.grid.table()
            )
        common.emit(rows, form, output)
        tell(written)
    common.finish(loaded.source.problems)


@click.command(short_help="Figures for the placement that each row states; no search.")
@common.file_argument
@common.format_option("parquet")
@common.output_option
@common.sheet_option
@common.catalog_option
@common.measured_option
@common.units_option
def estimate(
    file: Path,
    form: str,
    output: Path | None,
    sheet: str | None,
    catalog: Path | None,
    measured: Path | None,
    units: str | None,
) -> None:
    """One row for each scenario in FILE, in order. A blank size is 1, and a row with no gpu still gets its memory."""
    from gauge_batch.calibration.corrections import calibrated
    from gauge_batch.schema.frames import STREAMED_FROM_ROWS, collect
    from gauge_batch.store.written_plan import load
    from gauge_batch.workload.estimates import estimates

    output = _output(
        output,
        form,
        Path("reports", f"{file.stem}-estimates.parquet"),
        [path for path in (file, catalog, measured) if path],
    )
    with phase("Reading"):
        loaded = calibrated(load(file, sheet=sheet, catalog=catalog, runs=measured, settings={"units": units}))
    tell(loaded.source.problems)
    if loaded.corrections:
        from gauge_batch.planner.measured import doubts, runs_compared

        tell(f"warning: {doubt}" for doubt in doubts(runs_compared(loaded)))
    with phase("Estimating"):
        rows, count = estimates(loaded), loaded.scenarios.height
        # A long CSV goes out as it is worked out, and is never held whole.
        rows = rows if form == "csv" and count > STREAMED_FROM_ROWS else collect(rows, count).lazy()
        said = _notes(loaded.scenarios, rows)
    tell(said)
    if form == "table":
        from gauge_batch.report import terminal

        show(terminal.estimates(rows.collect(), loaded.source.settings.units))
    else:
        common.emit(rows, form, output)
    common.finish(loaded.source.problems)


@click.command(short_help="Derive one figure, down to its cells, data and constants.")
@common.file_argument
@click.argument("column")
@click.option("--id", "row_id", metavar="ID", help="The row.  [default: the first]")
@click.option("--variant", metavar="NAME=VALUE,…", help="One scenario of a row with lists.  [default: the first]")
@click.option("--rank", type=click.IntRange(1, 10**9), metavar="N", help="Explain this option of the plan.")
@click.option("--depth", type=click.IntRange(0, 10**9), metavar="N", help="Levels below the figure.  [default: all]")
@common.sheet_option
@common.catalog_option
@common.measured_option
@common.offers_option
@settings_option
@rank_by_option
@set_option
@common.units_option
def explain(
    file: Path, column: str, row_id: str | None, variant: str | None, rank: int | None, depth: int | None,
    sheet: str | None, catalog: Path | None, measured: Path | None, settings_file: Path | None,
    offers: Path | None, assignments: tuple[str, ...], **named: object,
) -> None:  # fmt: skip
    """Derive COLUMN, an output figure or any quantity behind one, for one scenario of FILE.

    The figure is `estimate`'s, for the placement that the row states. With --rank, or if only `plan` has the figure,
    it is that of the plan's option.
    """
    from gauge_batch.planner.derivation import chosen_scenario, derivation
    from gauge_batch.report.derivation import describe
    from gauge_batch.store.written_plan import load

    settings = _assigned(assignments, **named)
    loaded = load(
        file, sheet=sheet, catalog=catalog, runs=measured, offers=offers, settings_file=settings_file, settings=settings
    )
    tell(loaded.source.problems)
    scenario, matches = chosen_scenario(loaded, row_id, variant)
    if matches > 1:
        tell([f"note: this is the first of {matches:,} scenarios; --id and --variant choose another"])
    show(describe(derivation(scenario, column, rank), depth, loaded.settings.units))
    common.finish(loaded.source.problems)


@click.command(short_help="Show how each column and row was understood, without planning.")
@common.file_argument
@common.sheet_option
@common.catalog_option
@common.measured_option
@common.offers_option
@settings_option
def check(
    file: Path,
    sheet: str | None,
    catalog: Path | None,
    measured: Path | None,
    offers: Path | None,
    settings_file: Path | None,
) -> None:
    """Show how each column and row of FILE was understood, and the defaults that it takes."""
    from gauge_batch.report import understood
    from gauge_batch.store.written_plan import load
    from gauge_batch.workload.workload import Workload

    with phase("Reading"):
        loaded = load(file, sheet=sheet, catalog=catalog, runs=measured, offers=offers, settings_file=settings_file)
    for lead, each in (("", loaded), ("\nMeasured runs: ", loaded.runs)):
        if each:
            scenarios = Workload(each).scenarios if each.scenarios.height else None
            show(lead + understood.describe(each.source, scenarios))
    if loaded.source.offer_rows is not None:
        show(f"\n{understood.offers(loaded.offers)}")
    tell(loaded.source.problems)
    common.finish(loaded.source.problems)
