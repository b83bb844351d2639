"""Options, output and exit statuses that the commands share."""

import io
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gauge_batch.schema.problems import InputError, Problem, printable
from gauge_batch.schema.settings import UNIT_BYTES

if TYPE_CHECKING:
    import polars as pl

Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
REFUSED, UNUSABLE, INTERRUPTED = 1, 2, 130

file_argument = click.argument("file", type=FILE)
sheet_option = click.option("--sheet", metavar="NAME", help="The workbook's sheet to read.")
catalog_option = click.option("--catalog", type=FILE, help="Add or override GPUs and prices.")
measured_option = click.option("--measured", type=FILE, help="Your own runs, which correct the estimates.")
offers_option = click.option("--offers", type=FILE, help="Your quotes, or a SkyPilot catalogue file.")
units_option = click.option(
    "--units", type=click.Choice(list(UNIT_BYTES), case_sensitive=False), metavar="[GiB|GB|MiB]",
    help="Unit of memory in what people read.  [default: GiB]",
)  # fmt: skip
output_option = click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write --format's rows to this file.",
)


def format_option(*forms: str) -> Callable[[Command], Command]:
    choices = click.Choice(["table", "csv", "json", *forms], case_sensitive=False)
    return click.option(
        "--format",
        "form",
        type=choices,
        default="table",
        show_default=True,
        help="For people, or for programs.",
    )


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="replace")  # a legacy console lacks some characters
        try:
            return super().invoke(ctx)
        except InputError as error:
            for line in str(error).splitlines():
                click.echo(f"error: {printable(line)}", err=True)
            ctx.exit(UNUSABLE)
        except KeyboardInterrupt:
            click.echo("\nInterrupted; no file was left half written.", err=True)
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:  # the reader, such as `head`, has what it wanted
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)


def tell(problems: Iterable[Problem | str]) -> None:
    if lines := [printable(problem) for problem in problems]:
        click.echo("\n".join(lines), err=True)


def finish(problems: Iterable[Problem]) -> None:
    if any(problem.severity == "error" for problem in problems):
        raise click.exceptions.Exit(REFUSED)


def emit(frame: "pl.DataFrame", form: str, output: Path | None = None) -> None:
    from gauge_batch.report import tables
    from gauge_batch.report.files import write_whole

    if output:
        write_whole({output: lambda file: tables.write(frame, form, file)})
        tell([f"Wrote {output}"])
        return
    sys.stdout.flush()
    try:
        tables.write(frame, form, sys.stdout.buffer)
    except OSError as error:  # Polars reports a closed pipe in its own words
        raise (
            BrokenPipeError if "Broken pipe" in str(error) else InputError(f"cannot write the output: {error}")
        ) from None
