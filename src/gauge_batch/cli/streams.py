"""Standard output and standard error, either of which may be closed or full, and the progress of long phases."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

import click

from gauge_batch.schema.problems import InputError, Problem, printable

TERMINAL_TICK_S, LOG_TICK_S = 0.5, 5.0


def tell(lines: Iterable[Problem | str]) -> None:
    """On standard error. The work goes on though nobody listens."""
    if said := [printable(line) for line in lines]:
        _aside("\n".join(said) + "\n")


def show(text: str) -> None:
    deliver(lambda _: click.echo(text))


def deliver(write: Callable[[BinaryIO], object]) -> None:
    """On standard output. A reader that leaves early, such as `head`, changes no exit status."""
    if sys.stdout is None:
        raise InputError("cannot write the output: standard output is closed")
    try:
        sys.stdout.flush()
        write(sys.stdout.buffer)
        sys.stdout.flush()
    except OSError as error:
        silence(sys.stdout)
        if "Broken pipe" not in str(error):  # Polars gives no errno
            raise InputError(f"cannot write the output: {error.strerror or error}") from None
        tell(["note: the output was cut short, since its reader closed the pipe"])


def _aside(text: str) -> None:
    try:
        click.echo(text, err=True, nl=False)
    except OSError:
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """Or what is still buffered would fail again at exit, and Python would change the status."""
    with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def phase(label: str, total: int = 0) -> Iterator[Callable[[int], None]]:
    """Shows the label, the count done of `total` and the time: in place on a terminal, or else a line now and then.

    A quick phase shows nothing. Yields what to call with each further count.
    """
    in_place = sys.stderr is not None and sys.stderr.isatty()
    start, counts, ended = time.monotonic(), [0], threading.Event()

    def tick() -> None:
        line = ""
        while not ended.wait(TERMINAL_TICK_S if in_place else LOG_TICK_S):
            line = f"{label}…{f' {sum(counts):,} of {total:,},' * bool(total)} {time.monotonic() - start:.0f} s"
            _aside(f"\r{line}" if in_place else f"{line}\n")
        if line and in_place:
            _aside(f"\r{' ' * len(line)}\r")

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield counts.append
    finally:
        ended.set()
        ticker.join()
