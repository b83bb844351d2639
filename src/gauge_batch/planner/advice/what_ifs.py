"""The questions that a meeting asks of a job that has an answer."""

import polars as pl

from gauge_batch.planner.advice.changes import (
    A_DRAFT,
    ASSUMED,
    DRAFT_CELLS,
    FUSED_LOSS,
    IN_PARALLEL,
    LEAST_BATCH,
    as_cell,
    changes,
    could_draft,
)
from gauge_batch.schema.expressions import c, text, when

WHAT_IF_SCENARIOS = 60  # of the first jobs
LOOSER = 1.6
LONG_PROMPT = 5  # times the output, from which a prefix cache is worth asking about


def worth_asking(rows: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """All the alternatives of a job's deciding case, since another may win under the new demand.

    And how many jobs are past the limit.
    """
    jobs = rows.filter(c.counted, c.answered).select("job_key", base=c.scenario, counted_days=c.now_days)
    demanding = c.now_requests_per_s.is_not_null() | c.now_days.is_not_null()
    rows = (
        rows.drop("base")
        .join(jobs, on="job_key", maintain_order="left")
        .filter(demanding, c.contends)
        .sort("job_key", "scenario")
    )
    first = rows.filter(pl.len().over("job_key") <= WHAT_IF_SCENARIOS).with_row_index("place")
    first = first.filter(c.place.max().over("job_key") < WHAT_IF_SCENARIOS).drop("place")
    return first, rows["job_key"].n_unique() - first["job_key"].n_unique()


def is_shaky(prefix: str = "") -> pl.Expr:
    """Whether an option may not fit, or fits only on so many GPUs that it would not train well."""
    return (c(f"{prefix}verdict") == "tight") | c(f"{prefix}swells_batch").cast(pl.Boolean).fill_null(False)


def _harmless(runs: pl.DataFrame) -> list[pl.DataFrame]:
    """Changes that leave a run as it is, where its answer is shaky or may be far too dear."""
    asked = {FUSED_LOSS: is_shaky("now_"), LEAST_BATCH: is_shaky("now_"), IN_PARALLEL: c.framework.is_null()}
    return [
        runs.filter(change.applies, asked[change.label]).with_columns(
            **{name: as_cell(value, runs.schema[name]) for name, value in change.cells.items()},
            change=pl.lit(change.label),
        )
        for change in changes()
        if isinstance(change.label, str) and change.label in asked
    ]


def what_if_rows(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(target=pl.lit(None, pl.String), effect=0)
    loads, limits = c("requests_per_s", "average_requests_per_s"), c("max_ttft_ms", "max_tpot_ms")
    # A pick in two pools may keep them, or an easier case would seem to cost more.
    is_split = c.now_prefill_gpus.fill_null(0) > 0
    serving = rows.filter(c.now_requests_per_s.is_not_null()).with_columns(split_band_share=when(is_split, 0.0, None))
    looser = [
        text(
            c(name).is_not_null(),
            f"{name} " + (c(name) * LOOSER).round(1).cast(pl.String).str.strip_suffix(".0"),
        )
        for name in ("max_ttft_ms", "max_tpot_ms")
    ]
    label = "looser limits: " + pl.concat_str(looser, separator=", ", ignore_nulls=True).first().over("job_key")
    estimated = serving.filter(c.measured_tokens_per_s_per_gpu.is_null(), c.now_bookkeeping == "engine")
    long_prompts = c.cached_prompt_share.is_null() & (c.now_sequence_length > LONG_PROMPT * c.now_output_length)
    return pl.concat(
        [
            serving.with_columns(loads * 2, change=pl.lit("twice the load")),
            serving.filter(pl.any_horizontal(limits.is_not_null())).with_columns(limits * LOOSER, change=label),
            estimated.filter(could_draft()).with_columns(**DRAFT_CELLS, change=pl.lit(A_DRAFT), effect=ASSUMED),
            estimated.filter(long_prompts).with_columns(
                cached_prompt_share=0.5,
                change=pl.lit("a prefix cache, if half of each prompt is in it"),
                effect=ASSUMED,
            ),
            rows.filter(c.counted_days.is_not_null()).with_columns(
                deadline_days=c.counted_days / 2, change=pl.lit("finish in half the time")
            ),
            *_harmless(rows.filter(c.counted_days.is_not_null(), c.measured_tokens_per_s_per_gpu.is_null())),
        ],
        how="vertical_relaxed",
    ).with_columns(mask=pl.lit(None, pl.Int64))
