"""Fixes for what does not run, and what-ifs for what does. Each is a changed scenario, searched again."""

from itertools import combinations

import polars as pl

from gauge_batch.estimator.graph import c, when
from gauge_batch.planner.changes import ANY_GPU, EFFECTS, NOW, changes
from gauge_batch.planner.details import detailed
from gauge_batch.planner.recipes import text
from gauge_batch.planner.search import search
from gauge_batch.planner.shortlist import ranked
from gauge_batch.planner.workload import Workload

ADVISED_SCENARIOS = 20  # for fixes, and as many again on owned GPUs
WHAT_IF_SCENARIOS = 60
FIXES_SHOWN = 5
LOOSER = 1.6
_ASKED = ("base", "target", "asked", "mask", "largest", "change", "effect")


def advise(work: Workload, picks: pl.DataFrame, not_on_owned: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Fixes and what-ifs, each with `base`, the scenario that it is about, and its best option's figures."""
    now = picks.select("scenario", "job_key", "counted", "answered", "passes", c(NOW).name.prefix("now_"))
    rows = work.given.join(now, on="scenario", maintain_order="left").with_columns(
        base=c.scenario, max_gpus=pl.lit(None, pl.Float64)
    )
    bases = _bases(work, rows, not_on_owned)
    asked = pl.concat([_changed(bases, _first_sets(bases)), _what_if_rows(rows)], how="diagonal_relaxed")
    if asked.is_empty():
        return pl.DataFrame(), pl.DataFrame()
    varied, first = _searched(work, asked)
    what_ifs = first.filter(c.mask.is_null()).sort(c.rank.is_null(), "verdict_code", "cost", "scenario")
    what_ifs = what_ifs.unique(["base", "change"], keep="first").sort("base", "change")
    fixes = _least(first.filter(c.mask.is_not_null(), c.passes))
    found = [detailed(varied, pl.concat([fixes.filter(_is_small()), what_ifs]))]
    large = fixes.join(fixes.filter(_is_small()), on="asked", how="anti").unique(
        "asked", keep="first", maintain_order=True
    )
    if large.height:
        found.append(detailed(*_trimmed(work, bases, large)))
    both = pl.concat(found, how="diagonal_relaxed").with_columns(
        c.effect.replace_strict(dict(enumerate(EFFECTS))), on_owned=c.total_gpus <= c.owned
    )
    return both.filter(c.mask.is_not_null()).sort("base", "target", maintain_order=True), both.filter(c.mask.is_null())


def _searched(work: Workload, asked: pl.DataFrame) -> tuple[Workload, pl.DataFrame]:
    asked = asked.drop("scenario").with_row_index("scenario")
    varied = work.variant(asked.select(*work.given.columns, "max_gpus"))
    return varied, ranked(search(varied)).filter(c.place == 1).join(asked.select("scenario", *_ASKED), on="scenario")


def _is_small() -> pl.Expr:
    """Whether all of a set's own subsets were tried."""
    return c.mask.bitwise_count_ones() <= c.largest


def _trimmed(work: Workload, bases: pl.DataFrame, sets: pl.DataFrame) -> tuple[Workload, pl.DataFrame]:
    """Take changes out of long sets, the most harmful first, for as long as they still pass."""
    bits = pl.DataFrame({"bit": [0, *(1 << n for n in range(len(changes())))]})
    while True:
        fewer = (
            sets.select("asked", "mask", sure=c.verdict_code)
            .join(bits, how="cross")
            .filter(c.mask & c.bit == c.bit, c.mask != c.bit)
        )
        fewer = fewer.with_columns(c.mask - c.bit)
        varied, first = _searched(work, _changed(bases, fewer.select("asked", "mask")))
        passing = (
            first.join(fewer.drop("bit"), on=["asked", "mask"]).filter(c.passes, c.verdict_code <= c.sure).drop("sure")
        )
        shorter = passing.sort("asked", "mask").unique("asked", keep="first", maintain_order=True)
        if shorter["mask"].sum() == sets["mask"].sum():
            return varied, shorter
        sets = shorter


def _bases(work: Workload, rows: pl.DataFrame, not_on_owned: pl.DataFrame) -> pl.DataFrame:
    """The scenarios to fix, each with the changes that apply to it as the bits of `applies`."""
    failing = (
        rows.filter(~c.passes)
        .sort(~c.counted, "scenario")
        .head(ADVISED_SCENARIOS)
        .with_columns(target=pl.lit(None, pl.String))
    )
    owned = (
        rows.join(not_on_owned.head(ADVISED_SCENARIOS), on="scenario")
        .with_columns(gpu=c.target, max_gpus=c.owned)
        .drop("owned")
    )
    old = work.gpus.filter(c.bf16_tflops.is_null())["gpu"].implode()
    bases = pl.concat([failing, owned.sort("scenario", "target")]).with_columns(lacks_bfloat16=c.gpu.is_in(old))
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
            new = (value if isinstance(value, pl.Expr) else pl.lit(value)).cast(varied.schema[name])
            cells[name] = when(on, new, cells.get(name, c(name)))
    return varied.with_columns(
        **cells,
        measured_tokens_per_s_per_gpu=pl.lit(None, pl.Float64),  # it was measured without the change
        change=pl.concat_str(
            [text(on, change.label) for on, change in zip(taken, options, strict=True)],
            separator=" + ",
            ignore_nulls=True,
        ),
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


def _what_if_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """All of a job's alternatives compete again, since another may win under the new demand."""
    jobs = rows.filter(c.counted, c.answered).select("job_key", base=c.scenario, counted_days=c.now_days)
    demanding = c.now_requests_per_s.is_not_null() | c.now_days.is_not_null()
    rows = (
        rows.drop("base").join(jobs, on="job_key", maintain_order="left").filter(demanding).sort("job_key", "scenario")
    )
    rows = rows.filter(pl.int_range(pl.len()).max().over("job_key") < WHAT_IF_SCENARIOS).with_columns(
        target=pl.lit(None, pl.String), effect=0
    )
    loads, limits = c("requests_per_s", "average_requests_per_s"), c("max_ttft_ms", "max_tpot_ms")
    serving = rows.filter(c.now_requests_per_s.is_not_null())
    looser = [
        text(
            c(name).is_not_null(),
            f"{name} " + (c(name) * LOOSER).round(1).cast(pl.String).str.strip_suffix(".0"),
        )
        for name in ("max_ttft_ms", "max_tpot_ms")
    ]
    label = "looser limits: " + pl.concat_str(looser, separator=", ", ignore_nulls=True).first().over("job_key")
    return pl.concat(
        [
            serving.with_columns(loads * 2, change=pl.lit("twice the load")),
            serving.filter(pl.any_horizontal(limits.is_not_null())).with_columns(limits * LOOSER, change=label),
            rows.filter(c.counted_days.is_not_null()).with_columns(
                deadline_days=c.counted_days / 2, change=pl.lit("finish in half the time")
            ),
        ]
    ).with_columns(mask=pl.lit(None, pl.Int64))
