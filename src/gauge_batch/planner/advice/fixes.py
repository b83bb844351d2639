"""The smallest sets of changes that make a scenario pass, searched together with the what-ifs."""

from dataclasses import dataclass
from itertools import combinations

import polars as pl

from gauge_batch.planner.advice.changes import ANY_GPU, DROP_LIMITS, EFFECTS, as_cell, changes, read_of_the_pick
from gauge_batch.planner.advice.what_ifs import what_if_rows, worth_asking
from gauge_batch.planner.ranking.details import detailed
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, text, when
from gauge_batch.schema.frames import SCENARIOS
from gauge_batch.workload.workload import OF_ADVICE

ADVISED_SCENARIOS = 20  # for fixes, and as many again on owned GPUs
FIXES_SHOWN = 5
_ASKED = ("base", "target", "asked", "mask", "largest", "change", "effect")


@dataclass(frozen=True)
class Advice:
    """Each row has `base`, the scenario that it is about, and the figures of its best option."""

    fixes: pl.DataFrame
    what_ifs: pl.DataFrame
    jobs_without_what_ifs: int = 0


def advise(market: Market, picks: pl.DataFrame, not_on_owned: list[pl.Series]) -> Advice:
    if not not_on_owned and picks.select((c.passes & ~c.has_demand).all()).item():
        return Advice(pl.DataFrame(), pl.DataFrame())
    more = {"framework", "is_parallel", "days", "stretch_factor", "swells_batch", "prefill_gpus"}
    read = sorted(read_of_the_pick() | more)
    now = picks.select(
        "scenario", "job_key", "counted", "contends", "in_grid", "answered", "passes", c(read).name.prefix("now_")
    )
    rows = market.work.given.join(now, on="scenario", maintain_order="left")
    rows = rows.with_columns(base=c.scenario, **dict.fromkeys(OF_ADVICE, pl.lit(None, pl.Float64)))
    bases = _bases(market, rows, not_on_owned)
    contending, unasked = worth_asking(rows)
    asked = pl.concat([_changed(bases, _first_sets(bases)), what_if_rows(contending)], how="diagonal_relaxed")
    if asked.is_empty():
        return Advice(pl.DataFrame(), pl.DataFrame(), unasked)
    varied, first = _searched(market, asked)
    what_ifs = first.filter(c.mask.is_null()).sort(c.rank.is_null(), "verdict_code", "cost", "scenario")
    what_ifs = what_ifs.unique(["base", "change"], keep="first").sort("base", "change")
    fixes = _least(first.filter(c.mask.is_not_null(), c.passes))
    found = [detailed(varied, pl.concat([fixes.filter(_is_small()), what_ifs]))]
    large = fixes.join(fixes.filter(_is_small()), on="asked", how="anti").unique(
        "asked", keep="first", maintain_order=True
    )
    if large.height:
        found.append(detailed(*_trimmed(market, bases, large)))
    both = pl.concat(found, how="diagonal_relaxed").with_columns(
        c.effect.replace_strict(dict(enumerate(EFFECTS))), on_owned=c.total_gpus <= c.owned
    )
    fixes = both.filter(c.mask.is_not_null()).sort("base", "target", maintain_order=True)
    return Advice(fixes, both.filter(c.mask.is_null()), unasked)


def _searched(market: Market, asked: pl.DataFrame) -> tuple[Market, pl.DataFrame]:
    asked = asked.drop("scenario").with_row_index("scenario")
    varied, ranking = market.searched_again(asked.select(*market.work.given.columns, *OF_ADVICE))
    return varied, ranking.filter(c.place == 1).join(asked.select("scenario", *_ASKED), on="scenario")


def _is_small() -> pl.Expr:
    """Whether all of a set's own subsets were tried."""
    return c.mask.bitwise_count_ones() <= c.largest


def _trimmed(market: Market, bases: pl.DataFrame, sets: pl.DataFrame) -> tuple[Market, pl.DataFrame]:
    """Take changes out of long sets, the most harmful first, for as long as they still pass."""
    bits = pl.DataFrame({"bit": [0, *(1 << n for n in range(len(changes())))]})
    while True:
        fewer = (
            sets.select("asked", "mask", sure=c.verdict_code)
            .join(bits, how="cross")
            .filter(c.mask & c.bit == c.bit, c.mask != c.bit)
        )
        fewer = fewer.with_columns(c.mask - c.bit)
        varied, first = _searched(market, _changed(bases, fewer.select("asked", "mask")))
        passing = (
            first.join(fewer.drop("bit"), on=["asked", "mask"]).filter(c.passes, c.verdict_code <= c.sure).drop("sure")
        )
        shorter = passing.sort("asked", "mask").unique("asked", keep="first", maintain_order=True)
        if shorter["mask"].sum() == sets["mask"].sum():
            return varied, shorter
        sets = shorter


def _bases(market: Market, rows: pl.DataFrame, not_on_owned: list[pl.Series]) -> pl.DataFrame:
    """The scenarios to fix, each with the changes that apply to it as the bits of `applies`."""
    failing = (
        rows.filter(~c.passes)
        .sort(c.in_grid | ~c.counted, "scenario")
        .head(ADVISED_SCENARIOS)
        .with_columns(target=pl.lit(None, pl.String))
    )
    if not_on_owned:
        types = market.gpus.filter(c.owned > 0).select(target=c.gpu, max_gpus=c.owned)
        short = rows.filter(c.passes, c.scenario.is_in(pl.concat(not_on_owned).implode())).sort("in_grid", "scenario")
        pairs = short.drop("max_gpus").join(types, how="cross", maintain_order="left_right")
        pairs = pairs.filter(c.gpu.is_null() | (c.gpu == c.target)).head(ADVISED_SCENARIOS)
        failing = pl.concat([failing, pairs.with_columns(gpu=c.target).select(failing.columns)])
    old = market.gpus.filter(c.bf16_tflops.is_null())["gpu"].implode()
    # A fix keeps the framework of the option that it mends, so that only one is searched for each set of changes.
    framework = c.now_framework.cast(SCENARIOS.columns["framework"])
    bases = failing.with_columns(lacks_bfloat16=c.gpu.is_in(old), framework=framework)
    return bases.with_row_index("asked").with_columns(
        applies=pl.sum_horizontal(when(change.applies, 1 << n, 0).cast(pl.Int64) for n, change in enumerate(changes())),
        # A search over all GPUs, or over model-parallel layouts, is too slow to run for every set of three.
        largest=1 + c.gpu.is_not_null().cast(pl.Int8) + ~c.now_framework.is_in(["megatron", "torchtitan", "nanotron"]),
    )


def _first_sets(bases: pl.DataFrame) -> pl.DataFrame:
    """Every small set of changes that applies, and the sets that take them all in order up to some point."""
    count = len(changes())
    keys = bases.select("asked", "applies", "largest")
    sets = [sum(1 << n for n in chosen) for size in (1, 2, 3) for chosen in combinations(range(count), size)]
    small = keys.join(pl.DataFrame({"mask": sets}), how="cross").filter(c.mask & c.applies == c.mask, _is_small())
    running = keys.join(pl.DataFrame({"mask": [(2 << n) - 1 for n in range(count)]}), how="cross").with_columns(
        c.mask & c.applies
    )
    return pl.concat([small, running]).filter(c.mask > 0).select("asked", "mask").unique()


def _changed(bases: pl.DataFrame, sets: pl.DataFrame) -> pl.DataFrame:
    options = changes()
    varied = bases.join(sets, on="asked").sort("asked", "mask")
    taken = [c.mask & (1 << n) > 0 for n in range(len(options))]
    cells: dict[str, pl.Expr] = {}
    for on, change in zip(taken, options, strict=True):
        for name, value in change.cells.items():
            cells[name] = when(on, as_cell(value, varied.schema[name]), cells.get(name, c(name)))
    # A throughput was measured without the change. In serving, its distance from the estimate carries over.
    alters = [on for on, change in zip(taken, options, strict=True) if change.label is not DROP_LIMITS]
    outdated = c.measured_tokens_per_s_per_gpu.is_not_null() & pl.any_horizontal(alters)
    scaled = outdated & c.now_stretch_factor.is_not_null() & c.batch_size.is_not_null()
    return varied.with_columns(
        **cells,
        measured_tokens_per_s_per_gpu=when(outdated, pl.lit(None), c.measured_tokens_per_s_per_gpu),
        measured_factor=when(scaled, c.now_stretch_factor, None),
        change=pl.concat_str(
            *(text(on, change.label) for on, change in zip(taken, options, strict=True)),
            text(c.now_is_parallel, "framework " + c.now_framework),
            separator=" + ",
            ignore_nulls=True,
        )
        + text(scaled, " (scaled to your measurement)", text(outdated, " (by estimate, not your measurement)", "")),
        effect=pl.max_horizontal(when(on, change.effect, 0) for on, change in zip(taken, options, strict=True)),
    )


def _least(passing: pl.DataFrame) -> pl.DataFrame:
    """Drop each set that holds a smaller one that passes as surely, and keep the least harmful few."""
    key = ["asked"]
    others = passing.select(*key, other=c.mask, other_verdict=c.verdict_code)
    held = passing.join(others, on=key).filter(
        c.other != c.mask, c.mask & c.other == c.other, c.other_verdict <= c.verdict_code
    )
    least = passing.join(held, on="scenario", how="anti").sort(
        *key, "verdict_code", c.change.str.contains(ANY_GPU), "effect", c.mask.bitwise_count_ones(), "mask"
    )
    return least.filter(pl.int_range(pl.len()).over(key) < FIXES_SHOWN)
