"""A grid becomes one table: its columns are named, and its rows of data are told from comments and totals."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from gauge_batch.catalog.models.presets import find_preset
from gauge_batch.schema.column import NUMERIC_KINDS, Column
from gauge_batch.schema.problems import InputError, Problem
from gauge_batch.schema.source import Places, letter
from gauge_batch.sheets.grid import EXACT, FAULT, HEADED, IS_LONE, ROW, Grid
from gauge_batch.sheets.headers import PAIR, PERCENTILE_OF, Headers
from gauge_batch.sheets.layout import Block, blocks, trimmed
from gauge_batch.sheets.naming import Claim, Finders, Naming
from gauge_batch.sheets.plausible.tables import doubt_bare, doubt_ceiling, doubt_outline
from gauge_batch.sheets.prose import COMMENT, doubt_prose
from gauge_batch.sheets.set_aside import doubt_set_aside
from gauge_batch.sheets.table import Table
from gauge_batch.sheets.turning import refuse_table_below, upright

_AMONG_OFFERS = "is a line of text among the offers, and is not applied to them"
_AMONG_ROWS = "is a heading or a footnote, and is not applied to the rows"
_TOTALS = r"(?i)^((grand |sub-?)?totals?|sum|summe|gesamt)\s*:?$"
# No model's name has these as words of its own.
_HEADING = (
    r"(?i)(^|\s)(models|scenarios|workloads|jobs|notes?|sources?|assumptions|serving|inference|(pre-?)?training"
    r"|fine-?tuning|from|the|of|in|is|are|all|by|at|20[23]\d)($|[\s:])"
)
_NUMBERING = r"(?i)^\W*\d+[.)]|\bq[1-4]\b|20[23]\d"
_OF_A_MODEL = r"(?i)[/\\]|\.json|\d ?[bm]\b"


def read_table(
    grid: Grid, columns: Mapping[str, Column], keys: Collection[str], finders: Finders | None = None, turn: bool = False
) -> Table:
    """With `turn`, the names may run down a column. `finders` tell whether a doubtful column holds what it says."""
    headers = Headers(columns)
    grid = upright(grid, headers, keys) if turn else replace(grid, cells=trimmed(grid.cells))
    if grid.turned and "model" in keys:
        refuse_table_below(grid, headers)
    found, outside = blocks(grid, headers, keys)
    if not found:
        raise InputError(f"has no column named {' or '.join(keys)}")
    table = _merged([_read_block(grid, block, headers, keys, finders or {}) for block in found])
    for message, rows in outside.items():
        table.report("note", rows, "", message)
    table.report("note", [block.header_row for block in found[1:]], "", "is another header, for the rows below it")
    if grid.turned:
        what = "scenarios" if "model" in keys else "offers"
        table.problems.append(Problem("note", f"the {what} are read from its columns, one in each", grid.name))
    table.decimal = _decimal_mark(table, grid.delimiter)
    return table


def _read_block(grid: Grid, block: Block, headers: Headers, keys: Collection[str], finders: Finders) -> Table:
    texts = {int(position): text for position, text in block.header.items() if text}
    last, spilt = max(texts), []
    for position in (int(n) for n, text in block.header.items() if not text and block.body[n].count()):
        if grid.delimiter and position > last and not grid.turned:
            spilt.append(position)
        else:
            texts[position] = f"Row {position + 1}" if grid.turned else f"Column {letter(position)}"
    naming = Naming(block, headers, keys, grid, finders)
    naming.name_all(texts)
    claims = naming.claims.values()
    positions = {claim.name: claim.position for claim in claims}
    table = Table(
        grid.name, headers.columns, block.body, positions, {claim.name: claim.header for claim in claims},
        {claim.name: claim.unit for claim in claims if claim.name in headers.columns},
        Places([(block.header_row, positions)], grid.turned), problems=naming.problems,
    )  # fmt: skip
    body = block.body if grid.from_program else _data_rows(table, block.body, keys)
    for position in spilt:
        rows = set(body.filter(pl.col(str(position)).is_not_null())[ROW]) - table.refused_rows
        table.spilt_rows |= rows
        table.refuse(rows, "", f"has a value in column {letter(position)}, past the last header; put a list in quotes")
    table.frame = body.select(ROW, **{name: str(position) for name, position in positions.items()})
    for claim in claims:
        if claim.percentile:
            stated = pl.when(pl.col(claim.name).is_not_null()).then(pl.lit(EXACT + claim.percentile))
            table.fill(PERCENTILE_OF[claim.name], stated, beside=claim.name)
        if claim.second:
            table.fill(claim.second, pl.col(claim.name).str.extract(PAIR, 2), beside=claim.name)
            table.frame = table.frame.with_columns(pl.col(claim.name).str.extract(PAIR, 1))
    is_planned = "model" in keys and "metric" not in table.columns  # a measured run may be of any length
    if is_planned:
        doubt_ceiling(table)
    if is_planned and not (grid.from_program or grid.turned):
        doubt_outline(table)
    if not grid.from_program:
        doubt_set_aside(table, grid.marks, block.header_row)
        doubt_prose(table, block, grid.marks, headers)
    if naming.borrowed:
        table.problems.append(Problem("note", f"headers read as ours: {_told(naming.borrowed)}", grid.name))
    return table


def _told(claims: list[Claim]) -> str:
    ordered = sorted(claims, key=lambda claim: claim.position)
    told = ", ".join(f"{x.header} as {' and '.join(filter(None, (x.name, x.second)))}" for x in ordered)
    return " ".join(told.split())  # a header may have several lines


def _merged(parts: list[Table]) -> Table:
    """Where the tables give a column different units, each cell takes its own table's."""
    if len(parts) == 1:
        return parts[0]
    table = replace(parts[0], positions={}, headers={}, units={}, problems=[], refused_rows=set(), spilt_rows=set())
    mixed = {
        name for part in parts for name in part.units if len({x.units[name] for x in parts if name in x.units}) > 1
    }
    frames = []
    for part in parts:
        doubt_bare(parts[0], part)
        for name, position in part.positions.items():
            table.positions.setdefault(name, position)
            table.headers.setdefault(name, name if name in mixed else part.headers[name])
        table.units |= part.units | dict.fromkeys(mixed, "")
        table.problems += [problem for problem in part.problems if problem not in table.problems]
        table.refused_rows |= part.refused_rows
        table.spilt_rows |= part.spilt_rows
        headed = [pl.col(name) + HEADED + part.units[name] for name in mixed if part.units.get(name)]
        frames.append(part.frame.with_columns(headed))
    table.frame = pl.concat(frames, how="diagonal")
    table.places = replace(table.places, tables=[part.places.tables[0] for part in parts])
    return table


def _data_rows(table: Table, body: pl.DataFrame, keys: Collection[str]) -> pl.DataFrame:
    def cell(name: str) -> pl.Expr:
        return pl.col(str(table.positions[name]))

    first = pl.coalesce(pl.selectors.string())
    lead = next((cell(name) for name in keys if name in table.positions), first)
    known = [cell(name) for name in table.positions if name in table.columns]
    is_comment = first.str.contains(COMMENT) & ~first.str.contains(r"^#[A-Z/0]+[!?A]$")
    # An Excel table's totals row counts what is in a column of text.
    is_count = lead.str.contains(rf"^({FAULT}|\d+$)") if "model" in table.positions or "gpu" in keys else pl.lit(False)
    is_total, is_footnote = pl.col("is_total"), pl.lit(False)
    is_heading = pl.when(IS_LONE & ("model" in keys)).then(
        first.str.contains(_HEADING) & ~first.str.contains(_OF_A_MODEL)
    )
    if "price" in table.positions:  # a lone sentence cannot be an offer
        is_footnote = IS_LONE & first.str.contains(r"(\S+ ){3}") & ~first.str.contains(r"[$€£]")
    kinds = {
        "is a comment, and is skipped": is_comment,
        "is a totals row, and is skipped": is_total & (lead.is_null() | (lead == first) | is_count),
        _AMONG_OFFERS: is_footnote,
        _AMONG_ROWS: is_heading,
        "describes the columns, and is skipped": _describes(table, body),
        "fills none of the known columns, and is skipped": pl.all_horizontal(text.is_null() for text in known),
    }
    why = pl.coalesce(pl.when(condition).then(pl.lit(message)) for message, condition in kinds.items())
    is_subtotal = first.str.ends_with(" Total") & (first.str.strip_suffix(" Total") == first.shift())  # Excel's
    marked = body.lazy().with_columns(is_total=first.str.contains(_TOTALS) | is_subtotal.fill_null(False))
    marked = marked.select(ROW, is_total, why=why, first=first, lead=lead)
    noticed = marked.filter(is_total | pl.col("why").is_not_null()).collect()
    skipped = noticed.drop_nulls("why")
    # An id such as #chat is a label, where its row names a model.
    tagged = pl.col("first").str.contains(r"^#[^\s#]") & (pl.col("lead") != pl.col("first"))
    models = [text for text in skipped.filter(tagged)["lead"].unique() if "/" in text or find_preset(text)]
    is_label = (tagged & pl.col("lead").is_in(models)).fill_null(False)
    said = "starts with #, and is read since it names a model; a space after the # makes it a comment"
    table.report("warning", skipped.filter(is_label)[ROW].to_list(), "", said)
    skipped = skipped.filter(~is_label)
    summed = noticed.filter(is_total).join(skipped, on=ROW, how="anti")[ROW]
    table.report(
        "warning", summed, "", "is named as a total, and is read as a row like the others; if it is one, delete it"
    )
    is_quote = (tagged & pl.col("lead").str.contains(r"\d") & ("gpu" in keys)).fill_null(False)  # as in #Q-1042
    has_figure = (pl.col("why") == _AMONG_ROWS) & pl.col("first").str.replace_all(_NUMBERING, "").str.contains(r"\d")
    is_doubted = is_quote | has_figure
    for message, doubted, rows in skipped.group_by("why", is_doubted, maintain_order=True).agg(ROW).rows():
        table.report("warning" if doubted or message == _AMONG_OFFERS else "note", rows, "", message)
    return body.filter(~pl.col(ROW).is_in(skipped[ROW].implode())) if skipped.height else body


def _describes(table: Table, body: pl.DataFrame) -> pl.Expr:
    """A first row with a phrase and no figure under each of our headers, though some take figures."""
    ours = [str(position) for name, position in table.positions.items() if name in table.columns]
    takes_figures = any(table.columns[name].kind in NUMERIC_KINDS for name in table.units)
    cells = body.select(ours).row(0) if body.height and takes_figures else [None]
    is_prose = all(text and " " in text and not re.search(r"\d", text) for text in cells)
    return (pl.int_range(pl.len()) == 0) & is_prose


def _decimal_mark(table: Table, delimiter: str) -> str:
    """The mark that the file's own fractions use, where they agree."""
    real = [n for n in table.units if table.columns[n].kind in ("number", "share", "percent", "billions")]

    def shows(pattern: str) -> bool:
        return any(table.frame[name].str.contains(rf"^\D*({pattern})\D*$").any() for name in real)

    comma = shows(r"0,\d+|\d+,\d\d?" if delimiter == ";" else r"0,\d+")
    point = shows(r"0\.\d+|\d+\.(\d\d?|\d{4,})")
    if comma != point:
        return "," if comma else "."
    return "." if delimiter == "," and not comma else ""
