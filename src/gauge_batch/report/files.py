"""Files are written whole or not at all, and never over the user's own."""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import polars as pl

from gauge_batch.report.ownership import is_free
from gauge_batch.schema.problems import InputError

if TYPE_CHECKING:
    from gauge_batch.planner.plan import Plan

Writer = Callable[[BinaryIO], object]


def output_paths(folder: Path, stem: str, inputs: Collection[Path]) -> tuple[tuple[Path, Path], list[Path]]:
    """The workbook and the report, and the files other than inputs for whose sake they take another name."""
    kept: list[Path] = []
    is_replanned = any(_is_among(folder / f"{stem}{suffix}", inputs) for suffix in (".xlsx", ".html"))
    first = ["-replanned"] if is_replanned else ["", "-plan"]
    endings = chain(first, (f"{first[-1]}-{number}" for number in count(2)))
    while True:
        name = stem + next(endings)
        paths = folder / f"{name}.xlsx", folder / f"{name}.html"
        if not (taken := [path for path in paths if _is_among(path, inputs) or not is_free(path)]):
            return paths, kept
        kept += [path for path in taken if not _is_among(path, inputs)]


def check_replaceable(path: Path, inputs: Iterable[Path]) -> None:
    if _is_among(path, inputs):
        raise InputError(f"{path} is an input, and is never overwritten")
    if not is_free(path):
        raise InputError(f"{path} is yours or has your edits, and is never overwritten; delete it, or name another")


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    try:
        return any(path.samefile(other) for other in others)
    except OSError:
        return False


def write_reports(plan: "Plan", workbook_path: Path, page_path: Path) -> None:
    from gauge_batch.report import page, workbook  # slow to import, and `estimate` needs neither

    plan.conclude()
    write_whole({
        workbook_path: lambda file: workbook.write(plan, file),
        page_path: lambda file: file.write(page.render(plan).encode(errors="replace")),
    })  # fmt: skip


def write_whole(writers: Mapping[Path, Writer]) -> None:
    """All are finished beside their targets before any takes its place, so the earlier files survive a failure."""
    drafts = {path: path.with_name(f".{path.name[:100]}.{os.getpid()}.part") for path in writers}
    path = None
    try:
        for path in writers:
            check_writable(path)
        for path, write in writers.items():
            with drafts[path].open("wb") as file:
                write(file)
        for path, draft in drafts.items():
            draft.replace(path)
    except PermissionError:
        raise InputError(f"cannot write {path}: it is open in another program, or read-only") from None
    except (OSError, pl.exceptions.ComputeError) as error:  # Polars reports a full disk in Parquet as the second
        raise InputError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from None
    finally:
        for draft in drafts.values():
            if os.path.lexists(draft):
                draft.unlink()


def check_writable(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            return
    except OSError as error:
        raise InputError(f"cannot write to the folder {path.parent}: {error.strerror}") from None
    if not path.is_file():
        raise InputError(f"cannot write {path}: it is not a plain file")
    if not path.stat().st_mode & stat.S_IWUSR:
        raise InputError(f"cannot write {path}: it is read-only")
    for lock in (f"~${path.name}", f".~lock.{path.name}#"):
        if path.with_name(lock).exists():
            raise InputError(
                f"cannot write {path}: it is open in a spreadsheet. Close it, or if it is not open delete {lock}"
            )
