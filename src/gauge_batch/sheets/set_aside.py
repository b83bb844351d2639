"""What the user has hidden, struck through, merged or marked off. The cells are read as stored, and pointed out."""

import re

import polars as pl

from gauge_batch.schema.source import OWN
from gauge_batch.sheets.grid import ROW, Marks
from gauge_batch.sheets.table import Table

_STILL = "and is read all the same"
_REMEDY = "delete it to leave it out"
_ASKS_IN = re.compile(r"(?i)(is[ _])?(included?|enabled?|active|use|used|selected|keep|run|valid|in[ _]scope)\W*")
_ASKS_OUT = re.compile(r"(?i)(is[ _])?(excluded?|disabled?|inactive|skip(ped)?|ignored?|omit)\W*")
_NO, _YES = "false|no?|0|off", "true|y(es)?|1|on|x"
_DEAD = (
    "cancell?ed|withdrawn|expired|dropped|obsolete|superseded|rejected|declined|deleted|excluded|disabled|inactive"
    "|skip|ignore|do not use|out of (scope|stock)|sold out|unavailable"
)


def doubt_set_aside(table: Table, marks: Marks, header_row: int) -> None:
    ours = {position: name for position, name in table.names.items() if not name.startswith(OWN)}
    for position in sorted(marks.hidden_columns & ours.keys()):
        if table.frame[ours[position]].count():
            table.report("warning", [header_row], ours[position], f"is hidden, {_STILL}")
    if marks.hidden_rows or marks.struck:
        rows = set(table.frame[ROW])
        table.report("note", marks.hidden_rows & rows, "", f"is hidden or filtered out, {_STILL}")
        struck = {row for row, position in marks.struck if position in ours} & rows
        table.report("warning", struck, "", f"has text that is struck through, {_STILL}; {_REMEDY}")
    if marks.spans:
        _doubt_spans(table, marks, ours)
    for name in table.own:
        header = table.headers[name]
        off = [_DEAD, *[_NO] * bool(_ASKS_IN.fullmatch(header)), *[_YES] * bool(_ASKS_OUT.fullmatch(header))]
        marked = table.frame.select(ROW, name).filter(pl.col(name).str.contains(f"(?i)^({'|'.join(off)})$"))
        if marked.height:
            said = f"seems to set the row aside, which is read all the same; {_REMEDY}"
            table.report("warning", marked[ROW].to_list(), name, said, marked[name][0])


def _doubt_spans(table: Table, marks: Marks, ours: dict[int, str]) -> None:
    """A row of one cell is a heading."""
    rows = set(table.frame.filter(pl.sum_horizontal(pl.exclude(ROW).is_not_null()) > 1)[ROW])
    for position, name in ours.items():
        covered = {row for (row, first), last in marks.spans.items() if first < position <= last and first in ours}
        table.report("warning", covered & rows, name, "is merged with the cell to its left, and so is read as blank")
