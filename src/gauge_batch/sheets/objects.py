"""A program's objects become a grid, though they may spell one field in several ways."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from gauge_batch.schema.problems import InputError, Limits
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.sheets.grid import HEADED, Grid, as_text, from_records
from gauge_batch.sheets.headers import Headers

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
            spellings[meant.name][key] = unit
    return {
        key: (name, unit)
        for name, units in spellings.items()
        if len(units) > 1 and all(sum(record.get(key) is not None for key in units) <= 1 for record in records)
        for key, unit in units.items()
    }
