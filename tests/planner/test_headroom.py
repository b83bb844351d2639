"""The largest batch and context, against made-up memory curves whose answers are known."""

import polars as pl
import pytest

from gauge_batch.planner.ranking.headroom import headroom
from gauge_batch.schema.frames import PLACEMENTS

TOKENS = pl.col("batch_size") * pl.col("sequence_length")


class Curve:
    """Stands in for a workload."""

    def __init__(self, need, limit):
        self.need, self.limit = need, limit

    def evaluate(self, rows, _):
        assert (rows["batch_size"] >= 1).all() and (rows["sequence_length"] >= 1).all()
        over = (self.need > self.limit).cast(pl.Int8)
        return rows.with_columns(needed_high_bytes=self.need, limit_bytes=self.limit, verdict_code=over)


def largest(need, limit, **row):
    cells = {"batch_size": 1.0, "sequence_length": 1.0, "cp": 1.0, "context": 0.0} | row
    pick = pl.DataFrame([dict.fromkeys(PLACEMENTS.columns) | cells])
    return headroom(Curve(need, limit), pick).select("largest_batch", "largest_context").row(0)


@pytest.mark.parametrize(("limit", "row", "found"), [
    (100_000, {"batch_size": 10.0, "sequence_length": 1000.0}, (100, 10_000)),
    (5000, {"cp": 4.0}, (5000, 4992)),  # a context moves in steps of 16 for each rank
    (3, {}, (3, 2)),
    (1, {}, (1, 1)),
    (2**30, {"sequence_length": 2.0**20}, (1024, 2**24)),
])  # fmt: skip
def test_on_a_straight_line_the_answer_is_exact(limit, row, found):
    assert largest(TOKENS, limit, **row) == found


@pytest.mark.parametrize(("wall", "batch"), [
    (1945, 1945), (1944, 1944), (1943, 1943), (1942, 1905), (1904, 1749), (1748, 1458), (1457, 1024),
])  # fmt: skip
def test_where_memory_jumps_the_best_checked_guess_is_taken(wall, batch):
    """The line from 1,024 to 2,048 crosses at 1,944, and guesses are its neighbours, 98%, 90% and 75% of it."""
    need = pl.when(wall >= TOKENS).then(TOKENS.clip(upper_bound=1900)).otherwise(2048)
    assert largest(need, 1944.01)[0] == batch


def test_a_guess_that_falls_short_is_stretched_by_two_percent():
    need = pl.when(TOKENS < 2048).then(TOKENS.clip(upper_bound=1024)).otherwise(2048)
    assert largest(need, 1500.01)[0] == 1530
