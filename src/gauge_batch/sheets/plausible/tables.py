"""What a table's blanks and bare headers may have been meant to say. A sheet's tables are judged one by one."""

import re

import polars as pl

from gauge_batch.schema.expressions import c
from gauge_batch.sheets.grid import ROW
from gauge_batch.sheets.homonyms import CEILING
from gauge_batch.sheets.table import Table

_REMARKS = re.compile("(?i)comment|note|remark")


def doubt_ceiling(table: Table) -> None:
    """A model's limit in every request would fit nowhere."""
    if CEILING.search(table.headers.get("sequence_length", "")):
        beside = [name for name in ("requests_per_s", "prompt_length") if name in table.positions]
        rows = table.frame.filter(c.sequence_length.is_not_null(), pl.any_horizontal(False, c(beside).is_not_null()))
        said = "is taken as every request's length; if it is only a limit, give prompt_length and output_length"
        table.report("warning", rows[ROW], "sequence_length", said)


def doubt_outline(table: Table) -> None:
    """Merged cells that were saved as text leave a group's values in its first row, and so does typing by hand."""
    first = table.names[min(table.names)]
    is_of_groups = first in ("id", "group", "mode") or (first in table.own and not _REMARKS.search(first))
    if not is_of_groups or not table.frame[first].has_nulls() or table.frame[first][0] is None:
        return
    leading, following = table.frame.drop_nulls(first), table.frame.filter(c(first).is_null())
    ours = [name for name in table.positions if name in table.columns and table.columns[name].kind != "label"]
    if blank := [name for name in ours if not leading[name].has_nulls() and not following[name].count()]:
        said = f"leaves {', '.join(blank)} blank, and a blank takes its default; if it means as above, fill it in"
        table.report("warning", following[ROW], "", said)


def doubt_bare(above: Table, table: Table) -> None:
    """A header is often repeated without its row of units."""
    for name, unit in table.units.items():
        if not unit and above.units.get(name) and above.headers[name].startswith(table.headers[name]):
            said = f"is read with no unit, though a table above has {above.units[name]!r}; if it is the same, say so"
            table.report("warning", [table.places.tables[0][0]], name, said)
