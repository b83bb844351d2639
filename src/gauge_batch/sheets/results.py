"""A measured row that names a `result` file becomes one row for each figure in it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from gauge_batch.catalog.models.presets import find_preset
from gauge_batch.schema.problems import CellError, InputError, Limits
from gauge_batch.sheets.benchmarks import Run, reading, runs_of
from gauge_batch.sheets.cells import COUNT_MARK, gpu_with_count, parse_cell
from gauge_batch.sheets.files import read_bytes
from gauge_batch.sheets.grid import ROW, as_text, shown
from gauge_batch.sheets.numbers import Style
from gauge_batch.sheets.table import Table

Cells = dict[str, Any]
_SIZES = ("tp", "pp", "attention_dp", "ep", "prefill_gpus", "decode_gpus")
_ALIKE_FORMATS = {"float16": "bfloat16", "awq": "int4", "gptq": "int4"}
OTHER_LENGTH = 0.1  # a stated figure further than this from the file's is mentioned


def read_results(table: Table, folder: Path | None, gpus: Mapping[str, str]) -> None:
    """The row says what the file does not. The lengths, the concurrency and a draft's yield are as measured."""
    if "result" not in table.positions:
        return
    rows: list[Cells] = []
    for row in table.frame.iter_rows(named=True):
        if row["result"] is None or row.get("metric") is not None:
            rows.append(row)
            continue
        remarks: dict[str, None] = {}
        try:
            runs = runs_of(_content(folder, shown(row["result"])))
            found = [cells for run in runs for cells in _figures(table, row, run, gpus, remarks)]
        except (CellError, InputError) as error:
            table.refuse([row[ROW]], "result", str(error), row["result"])
            rows.append(row)
            continue
        rows += found
        for remark in filter(None, remarks):
            table.report("note", [row[ROW]], "result", remark, row["result"])
    names = list(dict.fromkeys([*table.frame.columns, "model", "metric", "value", *(n for row in rows for n in row)]))
    table.frame = pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String) | {ROW: table.frame.schema[ROW]})
    for name in names:
        if name != ROW and name not in table.positions:
            table.positions[name], table.headers[name], table.units[name] = table.positions["result"], name, ""


def _content(folder: Path | None, path: str) -> bytes:
    if folder is None:
        raise CellError("is a path, and files are not read here; give metric and value")
    return read_bytes(folder / path.replace("\\", "/"), Limits.file_bytes)


def _values(table: Table, cells: Mapping[str, Any], name: str) -> list[Any]:
    style = Style(table.decimal, "", False)
    return parse_cell(str(cells[name]), table.columns[name], style) if cells.get(name) else []


def _count(table: Table, cells: Mapping[str, Any], name: str) -> int | None:
    return next(map(int, _values(table, cells, name)), None)


def _hold_to_row(table: Table, row: Cells, run: Run, gpus: Mapping[str, str]) -> None:
    """A file that contradicts its row is more likely a mix-up than a label to be overruled."""
    models = [find_preset(shown(str(each.get("model") or ""))) for each in (row, run.cells)]
    if all(models) and len({(each.spec["hidden"], each.spec["layers"]) for each in models if each}) > 1:
        raise CellError(f"is a run of {run.cells['model']}, not of the row's model")
    if row.get("gpu") and run.cells.get("gpu"):
        with suppress(CellError):
            named = {gpu_with_count(shown(str(x["gpu"])), gpus).partition(COUNT_MARK)[0] for x in (row, run.cells)}
            if len(named) > 1:
                raise InputError(f"is a run on {run.cells['gpu']}, not on the row's gpu")
    for name in ("gpus", "tp", "pp"):
        own, stated = (_count(table, each, name) for each in (run.cells, row))
        # A file may describe one of several servers behind a router.
        if own and stated and (stated % own if name == "gpus" else stated != own):
            raise CellError(f"is a run with {name} {own}, not the row's {stated}")
    own_format, formats = _format(table, run), _values(table, row, "precision")
    if own_format and formats and len({_ALIKE_FORMATS.get(name, name) for name in (own_format, formats[0])}) > 1:
        raise CellError(f"is a run in {own_format}, not in the row's {formats[0]}")


def _format(table: Table, run: Run) -> str | None:
    """Of the weights, where the file or its checkpoint's name tells."""
    preset = find_preset(shown(str(run.cells.get("model") or "")))
    return next(iter(_values(table, run.cells, "precision")), preset.spec.get("quantised") if preset else None)


def _figures(table: Table, row: Cells, run: Run, gpus: Mapping[str, str], remarks: dict[str, None]) -> Iterator[Cells]:
    cells: Cells = row | {name: as_text(value) for name, value in run.cells.items() if value and not row.get(name)}
    if not cells.get("gpu"):
        raise CellError("does not say which GPU it ran on; give gpu, and gpus if there were several")
    _hold_to_row(table, row, run, gpus)
    if row.get("model") and not cells.get("precision") and (own_format := _format(table, run)):
        cells["precision"] = own_format
    own, stated = (_values(table, each, "framework") for each in (run.cells, cells))
    if own and own != stated:
        remarks[f"also holds runs of {own[0]}, which are passed over; leave framework blank to take them"] = None
        return
    in_cell = gpu_with_count(shown(cells["gpu"]), gpus).partition(COUNT_MARK)[2]
    tp, pp, groups, ep, prefill, decode = (_count(table, cells, name) for name in _SIZES)
    others = (pp or 1) * (groups or max((ep or 1) // (tp or ep or 1), 1))
    count = _count(table, cells, "gpus") or int(in_cell or (prefill or 0) + (decode or (tp or 1) * others * run.copies))
    is_split = bool(prefill or decode)
    if tp is None and (ranks := count // (others * run.copies)) > 1 and not is_split:
        servers = f"{run.copies} copies" if run.copies > 1 else "one server"
        tp, remarks[f"is taken for {servers} with tp {ranks}"] = ranks, None
    copies = 1 if is_split else count / ((tp or 1) * others)
    read = reading(run, (_count(table, cells, "batch_size") or 0) * copies)
    output = max(round(run.output_tokens), 1)
    measured = {name: run.cells[name] for name in ("draft_tokens", "acceptance_length") if run.cells.get(name)} | {
        "batch_size": max(round(read.in_flight / copies), 1),
        "sequence_length": max(round(run.prompt_tokens), 1) + output,
        "output_length": output,
    }
    for name, value in measured.items():
        if any(typed and abs(value / typed - 1) > OTHER_LENGTH for typed in _values(table, cells, name)[:1]):
            remarks[f"ran with another {name} than the row's, and its own is taken"] = None
    remarks |= dict.fromkeys((run.remark, read.remark))
    cells |= {name: as_text(value) for name, value in (measured | {"gpus": count, "tp": tp}).items()}
    for metric, figure in read.figures.items():
        each = figure / count if metric == "tokens_per_s_per_gpu" else figure
        named = {"id": f"{shown(cells['id'])}: {metric} at {measured['batch_size']}"} if cells.get("id") else {}
        yield (
            cells
            | named
            | {"metric": metric, "value": as_text(float(f"{each:.6g}"))}
            | ({"prompt_length": None} if "prompt_length" in cells else {})
        )
