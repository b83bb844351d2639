"""Which of a workbook's tabs is which. None that looks like scenarios or prices is passed over in silence."""

import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from gauge_batch.catalog.models.presets import find_preset
from gauge_batch.schema.column import Column
from gauge_batch.schema.offers import OFFER_COLUMNS
from gauge_batch.schema.problems import InputError, Problem
from gauge_batch.schema.quantity import names_in
from gauge_batch.schema.scenario import SCENARIO_COLUMNS, Labels, Model
from gauge_batch.schema.settings import SETTING_COLUMNS
from gauge_batch.schema.source import MEASURED_SHEET, OFFERS_SHEET, SCENARIOS_SHEET
from gauge_batch.schema.tables import CATALOG_COLUMNS, MEASURED_COLUMNS
from gauge_batch.sheets.bearing import PRICE_HEADER
from gauge_batch.sheets.facts import PRICES
from gauge_batch.sheets.grid import ROW, Grid
from gauge_batch.sheets.headers import Headers
from gauge_batch.sheets.layout import HEADER_SEARCH_ROWS, find_header, known_columns, trimmed
from gauge_batch.sheets.measured import is_metric_like
from gauge_batch.sheets.reading import read_table
from gauge_batch.sheets.scenarios import KEYS
from gauge_batch.sheets.stated import stated_values
from gauge_batch.sheets.turning import has_table, upright

if TYPE_CHECKING:
    from gauge_batch.sheets.excel_file import Workbook

RUN_COLUMNS = SCENARIO_COLUMNS | MEASURED_COLUMNS
RUN_KEYS = (*KEYS, "result")
# Those of a written plan or of the starter that hold results or help.
_WRITTEN = {
    "Summary", "Problems", "Grid", "Cash flow", "Inputs", "Picks", "Ranking", "Why not", "Assumptions", "As understood",
    "Models", "Fleet", "Costs", "Order", "Fixes", "What if", "Alternatives", "Order by GPU", "Charts", "Memory",
    "Fixes and what-ifs", "One GPU type", "Owned nodes", "Owned jobs",
}  # fmt: skip
_OF_REFERENCE = re.compile(r"(?i)\b(lists?|lookups?|drop\W?downs?|results?)\b")  # in a tab's name
_TEXTS_TRIED = 100
_A_RUN = "give each figure a row of its own, with model, gpu, a metric of ours and its value"
_AN_AMOUNT = re.compile(r"^[$€£¥₹] ?\d|\d\W?[$€£¥₹]")
_A_GPU = re.compile(
    r"(?i)(\b|(?<=\dx)|_)(gpus?|g?[abhv][1-3]00|l40s?|[lt]4|a10g?|mi\d{3}\w?|rtx|[dh]gx|gaudi|[pg]\d\w*\.\d*xlarge)(\b|_)"
)


def _top(book: "Workbook", name: str) -> Grid:
    return book.grid(name, most_rows=2 * HEADER_SEARCH_ROWS)


def _named_columns(grid: Grid, columns: Mapping[str, Column], keys: Collection[str], turn: bool = False) -> set[str]:
    """Those of its header, if that has rows under it."""
    headers = Headers(columns)
    cells = upright(grid, headers, keys).cells if turn else trimmed(grid.cells)
    index = find_header(cells, headers, keys)
    if index is None or index == cells.height - 1:
        return set()
    return set(filter(None, map(headers.name, cells.drop(ROW).row(index))))


def holds_runs(grid: Grid) -> bool:
    try:
        table = read_table(grid, RUN_COLUMNS, RUN_KEYS, turn=True)
    except InputError:
        return has_table(grid, RUN_COLUMNS, ("metric", "result")) and has_table(grid, RUN_COLUMNS, KEYS)
    rows = table.frame
    # A tab of the user's own may have these headers too, over accuracies or passes and failures.
    names_files = "result" in rows and rows["result"].str.contains(r"\.\pL{3,5}$").any()
    return names_files or (
        {"metric", "value"} <= set(rows.columns) and any(map(is_metric_like, rows["metric"].unique()))
    )


def holds_catalog(grid: Grid) -> bool:
    return has_table(grid, CATALOG_COLUMNS, ("gpu",))


def holds_settings(grid: Grid) -> bool:
    headers = Headers(SETTING_COLUMNS)
    cells = (cell for row in grid.cells.drop(ROW).head(HEADER_SEARCH_ROWS).rows() for cell in row if cell)
    return any(headers.name(cell) or headers.misspelt(cell) for cell in cells)


def scenario_tab(book: "Workbook", sheet: str | None, columns: Mapping[str, Column]) -> Grid:
    """The first that is visible; is named Scenarios; names a key; has work; is upright; has most of our columns."""
    if sheet is not None:
        if found := book.find(sheet):
            return book.grid(found)
        raise InputError(f"has no sheet {sheet!r}; it has {', '.join(book.names)}")
    runs = book.find(MEASURED_SHEET)
    runs = runs if runs and holds_runs(book.grid(runs)) else None
    if runs and "metric" in columns:
        return book.grid(runs)
    usual = book.find(SCENARIOS_SHEET)
    if (
        usual
        and (usual not in book.hidden or book.is_written_plan)
        and has_table(grid := book.grid(usual), columns, KEYS, turn=True)
    ):
        return grid
    grids = [grid for name in book.names if has_table(grid := _top(book, name), columns, KEYS, turn=True)]
    if not grids:
        raise InputError(f"has no sheet with a column named {' or '.join(KEYS)}")

    others = {runs, *map(book.find, (OFFERS_SHEET, "GPUs", "Settings"))}

    def order(grid: Grid) -> tuple[int, ...]:
        read = upright(grid, headers := Headers(columns), KEYS)
        has_work = bool(_named_columns(read, columns, KEYS) - set(names_in(Labels, Model)))
        by_name = grid.name in others, grid.name in book.hidden, grid.name != usual
        lacks_key = not any(headers.name(cell) in KEYS for row in grid.cells.drop(ROW).rows() for cell in row)
        return *by_name, lacks_key, not has_work, read.turned, -known_columns(read, columns)

    return book.grid(min(grids, key=order).name)


def _doubt(grid: Grid) -> str:
    """Of a tab that holds no table of ours, and yet may hold something that bears on the answer."""
    cells = trimmed(grid.cells)
    texts = [text for row in cells.drop(ROW).rows() for text in row if text]
    if any(map(_A_GPU.search, texts)):
        if any(map(PRICE_HEADER.fullmatch, [grid.name, *texts])) or any(map(_AN_AMOUNT.search, texts)):
            return f"looks like prices, and is not read; a tab named {OFFERS_SHEET} with columns gpu and price would be"
        if grid.name.strip().casefold() == MEASURED_SHEET.casefold():
            return f"looks like measured runs, and is not read; {_A_RUN}"
        if grid.name.strip().casefold() in ("gpus", OFFERS_SHEET.casefold()):
            return "names GPUs, and is not read; head their column gpu"
    if stated := stated_values(cells, Headers(SETTING_COLUMNS)):
        return f"gives {', '.join(stated)}, and is not read; name the tab Settings to use it"
    if _OF_REFERENCE.search(grid.name):
        return ""
    headers = Headers(SCENARIO_COLUMNS)
    if stated := stated_values(cells, headers):
        return f"gives {', '.join(stated)}, and is not read; give each a column beside the scenarios"
    first = texts[:_TEXTS_TRIED]
    if set(map(headers.name, first)) - {None, *names_in(Labels)} and any(find_preset(text[:200]) for text in first):
        return "looks like scenarios, and is not read; head the models' column model, and choose it with --sheet"
    return ""


def _of_runs(grid: Grid, has_our_name: bool) -> str:
    """What a tab that holds runs on some GPU lacks."""
    columns = _named_columns(grid, RUN_COLUMNS, RUN_KEYS)
    if "gpu" not in columns:
        return ""
    if has_our_name:
        return _A_RUN
    return f"name the tab {MEASURED_SHEET} to use it" * ("result" in columns or {"metric", "value"} <= columns)


def passed_over(book: "Workbook", chosen: str, used: Collection[str], was_named: bool) -> list[Problem]:
    """`used` are the tabs that were read beside the `chosen` one."""
    problems = [
        Problem("note", "is hidden, and is read all the same", name)
        for name in (chosen, *used)
        if name in book.hidden and not book.is_written_plan
    ]
    others = []
    for name in book.names:
        if name == chosen or name in used or (book.is_written_plan and name in _WRITTEN):
            continue
        grid = _top(book, name)
        scenario = _named_columns(grid, SCENARIO_COLUMNS, KEYS, turn=True)
        is_catalog = _named_columns(grid, CATALOG_COLUMNS, ("gpu",)) & {*PRICES, "owned"}
        if is_catalog or "price" in _named_columns(grid, OFFER_COLUMNS, ("gpu",)):
            wanted = "GPUs" if is_catalog else OFFERS_SHEET
            needs = "give each price as a figure" if name == book.find(wanted) else f"name the tab {wanted} to use it"
            problems.append(Problem("warning", f"looks like prices, and is not read; {needs}", name))
        elif needs := _of_runs(grid, name == book.find(MEASURED_SHEET)):
            problems.append(Problem("warning", f"looks like measured runs, and is not read; {needs}", name))
        elif scenario:
            others.append(name + ", hidden" * (name in book.hidden))
        elif doubt := _doubt(grid):
            problems.append(Problem("warning", doubt, name))
    if others and not was_named:
        said = f"is the sheet that was read; --sheet chooses another ({'; '.join(others)})"
        problems.append(Problem("note" if chosen == book.find(SCENARIOS_SHEET) else "warning", said, chosen))
    return problems
