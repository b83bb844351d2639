"""One chip is sold as several parts. A short name is read as the usual one, and the rest of its row may say another."""

import re
from collections.abc import Mapping
from functools import cache

import polars as pl

from gauge_batch.catalog.gpus import find_gpu, similar_gpu
from gauge_batch.catalog.offers import published
from gauge_batch.schema.problems import CellError
from gauge_batch.sheets.cells import split_count
from gauge_batch.sheets.grid import ROW, shown
from gauge_batch.sheets.table import Table
from gauge_batch.sheets.units import BRACKETS

MOST_PAIRS = 200  # of a GPU and a text, in each column
_PART = r"(?i)(pci-?e|sxm)|(nvl|\d+ ?gi?b)(?:\b|_)"
_OF_EACH = re.compile(r"(?i)(\W*(pci-?e|sxm\d?|nvl|\d+ ?gi?b|[x×] ?\d+|\d+ ?[x×])){1,4}")  # in the column's header


def doubt_parts(table: Table, spellings: Mapping[str, str]) -> None:
    said = " ".join(BRACKETS.findall(table.headers.get("gpu", "")))
    if _OF_EACH.fullmatch(said):
        table.report("warning", [table.places.tables[0][0]], "gpu", "is not applied; put it in each cell", said)
    for name in (name for name in (*table.own, "instance") if {name, "gpu"} <= set(table.frame.columns)):
        is_telling = pl.col(name).str.contains(_PART) | pl.col(name).str.to_lowercase().is_in(list(_gpu_by_instance()))
        telling = table.frame.select(ROW, "gpu", name).drop_nulls().filter(is_telling)
        pairs = telling.group_by("gpu", name, maintain_order=True).agg(ROW)
        for cell, text, rows in pairs.head(MOST_PAIRS).iter_rows():
            chip, _ = split_count(shown(cell), spellings)
            try:
                read = find_gpu(chip, spellings)
            except CellError:
                continue
            if (other := _part(chip, shown(text)[:200], spellings) or read) != read:
                said = f"suggests {other}, but {shown(cell)} is read as {read}; name the part in the gpu cell"
                table.report("warning", rows, name, said, text)


@cache
def _gpu_by_instance() -> dict[str, str]:
    """Those with a name, such as p4d.24xlarge, and not only a description."""
    return {name.casefold(): gpu for name, gpu in published().select("instance", "gpu").rows() if " " not in name}


def _part(chip: str, text: str, spellings: Mapping[str, str]) -> str | None:
    """Sizes that no part of this chip has are those of the host."""
    if known := _gpu_by_instance().get(text.casefold()):
        return known
    words = [re.sub("[ -]|i(?=b)", "", "".join(found).lower()) for found in re.findall(_PART, text)]
    if not (words := [word for word in words if similar_gpu(f"{chip} {word}", spellings)]):
        return None
    try:
        return find_gpu(whole := " ".join([chip, *words]), spellings)
    except CellError:
        return similar_gpu(whole, spellings)
