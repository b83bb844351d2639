"""`validate`, `diff` and `serve`."""

from pathlib import Path

import click

from gauge_batch.cli import common
from gauge_batch.cli.streams import phase, show, tell


@click.command(short_help="Score the estimator on your own measured runs.")
@common.file_argument
@click.option("--by", metavar="COLUMN", help="Also group by this column, such as family or gpu.")
@click.option(
    "--worst",
    type=click.IntRange(0, 10**9),
    default=5,
    show_default=True,
    metavar="N",
    help="List the largest misses.",
)
@common.format_option()
@common.sheet_option
@common.catalog_option
def validate(file: Path, by: str | None, worst: int, form: str, sheet: str | None, catalog: Path | None) -> None:
    """Score the estimator on FILE: a scenario sheet with `metric` (an output column, or fits) and `value`."""
    from gauge_batch.calibration.scores import score, summary
    from gauge_batch.report.scores import describe
    from gauge_batch.store.written_plan import load

    runs = load(file, sheet=sheet, catalog=catalog, measured=True)
    tell(runs.source.problems)
    with phase("Scoring"):
        rows = score(runs, by)
    if form == "table":
        show(describe(rows, summary(rows), worst))
    else:
        common.emit(rows, form)
    common.finish(runs.source.problems)


@click.command(short_help="Say what changed between two written plans, and why.")
@click.argument("old", type=common.FILE)
@click.argument("new", type=common.FILE)
@common.format_option()
@click.option(
    "--table",
    type=click.Choice(["jobs", "fleet"], case_sensitive=False),
    default="jobs",
    show_default=True,
    help="What --format csv or json prints.",
)
def diff(old: Path, new: Path, form: str, table: str) -> None:
    """Compare two workbooks that `plan` wrote: their fleets, and their jobs matched by id."""
    from gauge_batch.report.difference import describe
    from gauge_batch.store.difference import compare

    with phase("Comparing"):
        found = compare(old, new)
    if form == "table":
        show(describe(*found))
    else:
        common.emit(found.fleet if table == "fleet" else found.jobs, form)


@click.command(short_help="Plan one scenario in the browser, and serve the JSON API.")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
def serve(host: str, port: int) -> None:
    """Serve a page for one scenario at a time, and the JSON API. It has no log-in, so mind --host."""
    from gauge_batch.web.server import run

    run(host, port, lambda address: tell([f"Serving on {address} (Ctrl-C stops it)"]))
