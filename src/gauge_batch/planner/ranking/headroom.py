"""The largest batch, and the longest context, that a placement holds with its error band to spare."""

import polars as pl

from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.frames import PLACEMENTS
from gauge_batch.schema.outputs import FITS
from gauge_batch.schema.scenario import MAX_BATCH
from gauge_batch.workload.workload import Workload

LONGEST_TRIED_TOKENS = 2**24
_KEY = ["pick", "of_batch"]


def headroom(work: Workload, picks: pl.DataFrame) -> pl.DataFrame:
    """Adds `largest_batch` and `largest_context`, each with the other as the row has it."""
    base = picks.select(*PLACEMENTS.columns, "sequence_length", "context").with_row_index("pick")
    axes = base.join(pl.DataFrame({"of_batch": [True, False]}), how="cross")
    sizes = pl.DataFrame({"size": [float(2**n) for n in range(LONGEST_TRIED_TOKENS.bit_length())]})
    limits = axes.filter(~c.of_batch, c.context > 0).with_columns(size=c.context)
    doubled = _tried(
        work, pl.concat([axes.join(sizes, how="cross").filter(~c.of_batch | (c.size <= MAX_BATCH)), limits])
    )
    # Between two doublings memory is nearly a straight line. The guess and its neighbours are then checked.
    below = doubled.filter("fits").group_by(_KEY).agg(low=c.size.max(), spare=c.spare.max_by("size"))
    above = doubled.join(below.drop("spare"), on=_KEY).filter(c.size > c.low, c.spare < 0)
    above = above.group_by(_KEY).agg(high=c.size.min(), lack=-c.spare.min_by("size"))
    guess = c.low + (c.high - c.low) * c.spare / (c.spare + c.lack)
    step = when(c.of_batch, 1.0, 16 * c.cp)
    near = pl.concat_list(guess + step, guess, guess - step, guess * 1.02, guess * 0.98, guess * 0.9, guess * 0.75)
    guesses = (
        axes.join(below, on=_KEY).join(above, on=_KEY).with_columns(size=near).explode("size", empty_as_null=False)
    )
    checked = _tried(
        work,
        guesses.with_columns(size=((c.size / step).floor() * step).clip(1)).select(*axes.columns, "size"),
    )
    largest = (
        pl.concat([doubled, checked])
        .filter("fits")
        .group_by("pick")
        .agg(largest_batch=c.size.filter(c.of_batch).max(), largest_context=c.size.filter(~c.of_batch).max())
    )
    return picks.hstack(base.select("pick").join(largest, on="pick", how="left", maintain_order="left").drop("pick"))


def _tried(work: Workload, rows: pl.DataFrame) -> pl.DataFrame:
    changed = rows.with_columns(
        batch_size=when(c.of_batch, c.size, c.batch_size),
        sequence_length=when(c.of_batch, c.sequence_length, c.size),
    )
    figures = work.evaluate(changed, ["verdict_code", "needed_high_bytes", "limit_bytes"])
    return figures.select(*_KEY, "size", fits=c.verdict_code == FITS, spare=c.limit_bytes - c.needed_high_bytes)
