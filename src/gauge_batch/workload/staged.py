"""Figures that many rows share."""

import polars as pl

CHECKED_FROM_ROWS = 500  # that will share them; below this, looking for uniform columns costs more than it saves


class Staged:
    """A frame that is joined to many rows. A column with one value throughout is not copied, but made again."""

    def __init__(self, frame: pl.DataFrame, key: str, rows: int) -> None:
        self._key, self.columns = key, frame.columns
        same = [x for x in frame.drop(key) if _is_uniform(x)] if frame.height and rows >= CHECKED_FROM_ROWS else []
        self.varying = frame.drop(x.name for x in same).rechunk().lazy()
        self._same = [pl.lit(x[0], x.dtype).alias(x.name) for x in same]

    def beside(self, rows: pl.LazyFrame, in_order: bool = False) -> pl.LazyFrame:
        return self.filled(rows.join(self.varying, on=self._key, maintain_order="left" if in_order else None))

    def filled(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.with_columns(self._same)


def _is_uniform(values: pl.Series) -> bool:
    if values.has_nulls():
        return values.null_count() == len(values)
    return bool(values[0] == values[-1] and (values == values[0]).all())
