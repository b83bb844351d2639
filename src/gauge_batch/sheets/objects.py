"""A program's objects become a grid, though they may spell one field in several ways."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import polars as pl

from gauge_batch.schema.column import NUMERIC_KINDS, squash
from gauge_batch.schema.problems import InputError, Limits
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.sheets.grid import HEADED, Grid, as_text, from_records
from gauge_batch.sheets.headers import Headers, Meaning
from gauge_batch.sheets.homonyms import EVERYDAY, other_sense

Record = Mapping[str, object]


def from_objects(records: Sequence[Record], limits: Limits) -> Grid:
    keys = list(dict.fromkeys(key for record in records for key in record))
    if len(keys) > limits.columns:
        raise InputError(f"has more than the limit of {limits.columns} fields")
    merged = _spelt_apart(keys, records)
    rows = []
    for record in records:
        row = {key: value for key, value in record.items() if key not in merged}
        for key, (name, unit) in merged.items():
            if text := as_text(record.get(key)):
                row[name] = text + HEADED + unit if unit else text
        rows.append(row)
    names = list(dict.fromkeys(merged[key][0] if key in merged else key for key in keys))
    return from_records(names, ([row.get(name) for name in names] for row in rows), limits)


def _spelt_apart(keys: Sequence[str], records: Sequence[Record]) -> dict[str, tuple[str, str]]:
    """The column and unit of each key that shares its meaning with another, where no object has both."""
    headers, spellings = Headers(SCENARIO_COLUMNS), defaultdict[str, dict[str, str]](dict)
    for key in keys:
        if (meant := headers.meaning(key)) and (unit := headers.unit(meant)) is not None:
            values = pl.Series([as_text(record.get(key)) for record in records], dtype=pl.String).drop_nulls()
            if _is_plainly(meant, key, values, [headers.name(other) for other in keys if other != key]):
                spellings[meant.name][key] = unit
    return {
        key: (name, unit)
        for name, units in spellings.items()
        if len(units) > 1 and all(sum(record.get(key) is not None for key in units) <= 1 for record in records)
        for key, unit in units.items()
    }


def _is_plainly(meant: Meaning, key: str, values: pl.Series, beside: Sequence[str | None]) -> bool:
    """A key that may be the caller's own is left to the reader, which judges it by its values and says so."""
    if SCENARIO_COLUMNS[meant.name].kind not in NUMERIC_KINDS:
        return meant.is_sure and squash(key) not in EVERYDAY
    is_loose = not meant.is_sure or SCENARIO_COLUMNS[meant.name].later
    return values.str.contains(r"^\W?\d").all() and not (is_loose and other_sense(meant.name, key, values, beside))
