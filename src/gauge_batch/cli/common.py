"""Options, tables for programs and exit statuses that the commands share."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gauge_batch.cli.streams import deliver, phase, silence, tell
from gauge_batch.schema.problems import InputError, Problem
from gauge_batch.schema.settings import UNIT_BYTES

if TYPE_CHECKING:
    import polars as pl

Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
REFUSED, UNUSABLE, INTERRUPTED = 1, 2, 130
GC_THRESHOLD = 1_000_000
# Polars' allocator gives each thread an arena and soon returns freed pages, which the next query faults in again.
ALLOCATOR = f"narenas:{max((os.cpu_count() or 1) // 2, 1)},oversize_threshold:0,dirty_decay_ms:5000"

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

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().main(*args, **kwargs)
        except OSError as error:  # such as the help, on a full disk
            tell([f"error: {error}"])
            silence(sys.stdout)
            sys.exit(UNUSABLE)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="replace")  # a legacy console lacks some characters
        # A command makes few cycles. Looking for them as usual, and again at exit, takes a tenth of a short run.
        ctx.call_on_close(partial(_collect_as_before, gc.get_threshold()))
        gc.set_threshold(GC_THRESHOLD)
        atexit.register(gc.freeze)
        if "polars" not in sys.modules:  # which reads it on import
            os.environ.setdefault("_RJEM_MALLOC_CONF", ALLOCATOR)
        in_main = threading.current_thread() is threading.main_thread()
        if in_main:  # as an exception, it lets the drafts of files be removed
            before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, before))
        try:
            return super().invoke(ctx)
        except InputError as error:
            tell(f"error: {line}" for line in str(error).splitlines())
            ctx.exit(UNUSABLE)
        except KeyboardInterrupt:
            tell(["", "Interrupted; no file was left half written."])
            ctx.exit(INTERRUPTED)


def _collect_as_before(thresholds: tuple[int, int, int]) -> None:
    """What the command made counts as old, or the lower threshold would have all of it looked through at once."""
    gc.freeze()
    gc.unfreeze()
    gc.set_threshold(*thresholds)


def finish(problems: Iterable[Problem]) -> None:
    if any(problem.severity == "error" for problem in problems):
        raise click.exceptions.Exit(REFUSED)


def emit(frame: "pl.DataFrame | pl.LazyFrame", form: str, output: Path | None = None) -> None:
    from gauge_batch.report import tables
    from gauge_batch.report.files import write_whole

    if output:
        with phase("Writing"):
            write_whole({output: lambda file: tables.write(frame, form, file)})
        tell([f"Wrote {output}"])
    else:
        deliver(lambda file: tables.write(frame, form, file))
