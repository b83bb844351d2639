"""Cells that say one thing together are joined, and scenarios whose cells contradict each other are refused."""

import polars as pl

from gauge_batch.catalog.frameworks import is_training
from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.scenario import DEFAULT_OUTPUT_TOKENS, DEFAULT_SEQUENCE_TOKENS, FOLDED_NAMES
from gauge_batch.sheets.cells import COUNT_MARK
from gauge_batch.sheets.grid import ROW
from gauge_batch.sheets.homonyms import counts_any_users
from gauge_batch.sheets.table import Table

Rule = tuple[str, pl.Expr, pl.Expr]  # the cell to blame, what is broken, and the message


def sensible(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    counted = pl.lit(None, pl.Int64)
    if frame["gpu"].unique().str.contains(COUNT_MARK).any():
        parts = c.gpu.str.extract_groups(rf"^(.*?)(?:{COUNT_MARK}(\d+))?$")
        frame = frame.with_columns(gpu=parts.struct[0], counted=parts.struct[1].cast(pl.Int64))
        counted = c.counted
    frame = _without(
        table, frame, [("gpus", c.gpus != counted, pl.format("disagrees with the {} in the gpu cell", counted))]
    )
    frame = _borrowed(table, frame)
    frame = _pools(table, _lengths(table, frame.with_columns(c.gpus.fill_null(counted))))
    shares = [name for name in table.units if name.endswith("_percentile")]
    frame = frame.with_columns((c(name) * when(c(name) < 1, 100.0, 1.0)).round(9) for name in shares)
    rules = [(name, c(name) < 50, pl.lit("must be a percentile from 50, such as 95")) for name in shares]
    return _without(table, frame, [*rules, *_of_work()]).drop("counted", *FOLDED_NAMES, strict=False)


def _without(table: Table, frame: pl.DataFrame, rules: list[Rule]) -> pl.DataFrame:
    for name, broken, message in rules:
        if name in table.positions and frame.select(broken.any()).item():
            bad = (
                frame.filter(broken).group_by(value=c(name).cast(pl.String), why=message, maintain_order=True).agg(ROW)
            )
            for value, why, rows in bad.iter_rows():
                table.report("error", rows, name, why, value and value.removesuffix(".0"))
            frame = frame.filter(~broken.fill_null(False))
    return frame


def _borrowed(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    """Other tools' columns, folded into ours."""

    def word(value: pl.Expr, name: str) -> pl.Expr:
        return value.cast(pl.String).cast(frame.schema[name], strict=False)

    if "quantization" in table.positions:
        overruled = frame.filter(word(c.quantization, "precision") != c.precision)
        table.report("note", overruled[ROW].to_list(), "quantization", "takes the place of precision")
        frame = frame.with_columns(precision=word(c.quantization, "precision").fill_null(c.precision))
    if "task" in table.positions:
        mode = word(
            when(c.task == "inference", pl.lit("inference"), pl.when(c.task.is_not_null()).then(pl.lit("training"))),
            "mode",
        )
        frame = _without(table, frame, [("task", mode != c.mode, pl.lit("disagrees with mode"))])
        frame = frame.with_columns(c.mode.fill_null(mode), c.method.fill_null(word(c.task, "method")))
    if "input_output_length" in table.positions:
        frame = frame.with_columns(c("prompt_length", "output_length").fill_null(c.input_output_length))
    if "concurrent_users" in table.positions:
        trained = frame.filter(is_training()).drop_nulls("concurrent_users")[ROW].to_list()
        table.report("note", trained, "concurrent_users", "plays no part in training")
        frame = frame.with_columns(concurrent_users=when(~is_training(), c.concurrent_users, None))
        rows = frame.drop_nulls("concurrent_users")
        said = "is taken as the requests in flight" + ", in place of batch_size" * (rows["batch_size"].count() > 0)
        is_vague = counts_any_users(table.headers["concurrent_users"])
        said += "; if these are all your users, give requests_per_s instead" * is_vague
        table.report("warning" if is_vague else "note", rows[ROW].to_list(), "concurrent_users", said)
        frame = frame.with_columns(batch_size=c.concurrent_users.fill_null(c.batch_size))
    return frame


def _lengths(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    output = pl.coalesce(c.output_length, c.sequence_length - c.prompt_length)
    summed = c.prompt_length + output.fill_null(DEFAULT_OUTPUT_TOKENS)
    length = pl.coalesce(c.sequence_length, summed)
    longest = length.fill_null(DEFAULT_SEQUENCE_TOKENS)
    frame = _without(table, frame, [
        ("prompt_length", output < 1, pl.lit("leaves no room for output in sequence_length")),
        ("sequence_length", c.sequence_length != summed, pl.format("is not prompt plus output, {}", summed)),
        ("output_length", c.output_length > longest, pl.format("is longer than the sequence of {} tokens", longest)),
    ])  # fmt: skip
    if not table.positions.keys() & {"prompt_length", "input_output_length"}:
        return frame
    guessed = frame.filter(c.prompt_length.is_not_null() & output.is_null())[ROW].to_list()
    table.report("note", guessed, "prompt_length", f"has no output_length, so {DEFAULT_OUTPUT_TOKENS} tokens are added")
    return frame.with_columns(sequence_length=length, output_length=pl.coalesce(output, length - c.prompt_length))


def _pools(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    """The GPUs, and those of them that only prefill, must make whole workers."""
    tp, pp, cp, groups = (c(name).fill_null(1) for name in ("tp", "pp", "cp", "attention_dp"))
    both = c.prefill_gpus + c.decode_gpus
    gpus = c.gpus.fill_null(both)
    prefill = c.prefill_gpus.fill_null(gpus - c.decode_gpus)
    decode, worker, prefill_worker = gpus - prefill.fill_null(0), tp * pp * groups, c.prefill_tp.fill_null(tp) * pp
    pool = "decode_gpus" if "decode_gpus" in table.positions else "prefill_gpus"
    frame = _without(table, frame, [
        (pool, c.gpus != both, pl.format("the two pools make {} GPUs, not {}", both, c.gpus)),
        ("prefill_gpus", (prefill > 0) & gpus.is_null(), pl.lit("needs decode_gpus or gpus beside it")),
        ("decode_gpus", c.decode_gpus.is_not_null() & gpus.is_null(), pl.lit("needs prefill_gpus or gpus beside it")),
        (pool, (prefill < 0) | (decode < 1), pl.format("leaves none of the {} GPUs to the other pool", gpus)),
        ("prefill_tp", c.prefill_tp.is_not_null() & prefill.is_null(), pl.lit("needs prefill_gpus and decode_gpus")),
        (pool, (prefill > 0) & ((decode % worker != 0) | (prefill % prefill_worker != 0)),
         pl.format("{} prefill and {} decode GPUs are not whole workers of {} and {}",
                   prefill, decode, prefill_worker, worker)),
        ("gpus" if "gpus" in table.positions else "gpu", decode % (tp * pp * cp) != 0,
         pl.format("{} GPUs are not a multiple of tp {} × pp {} × cp {}", decode, tp, pp, cp)),
        ("attention_dp", decode % worker != 0,
         pl.format("{} GPUs are not a multiple of tp × pp × attention_dp, {}", decode, worker)),
    ])  # fmt: skip
    return frame.with_columns(gpus=gpus, prefill_gpus=prefill)


def _of_work() -> list[Rule]:
    step = c.batch_size.fill_null(1) * c.grad_accum.fill_null(1)
    measured, is_measured = "measured_tokens_per_s_per_gpu", c.measured_tokens_per_s_per_gpu.is_not_null()
    has_limit = c.max_ttft_ms.is_not_null() | c.max_tpot_ms.is_not_null()
    return [
        ("global_batch_size", c.global_batch_size % step != 0,
         pl.format("is not a multiple of batch_size × grad_accum, {}", step)),
        ("average_requests_per_s", c.average_requests_per_s > c.requests_per_s.fill_null(0),
         pl.lit("needs a peak, requests_per_s, at least as high")),
        ("end_month", c.end_month < c.start_month, pl.format("is before start_month, {}", c.start_month)),
        ("acceptance_length", (c.draft_tokens > 0) & (c.acceptance_length > c.draft_tokens + 1),
         pl.format("is more than the {} drafted tokens and the target's own", c.draft_tokens)),
        (measured, is_measured & (c.gpu.is_null() | c.gpus.is_null()),
         pl.lit("needs the gpu and gpus that it was measured on")),
        (measured, is_measured & c.batch_size.is_null() & has_limit & ~is_training(),
         pl.lit("needs batch_size, the concurrency that it was measured at, before a latency limit can be judged")),
    ]  # fmt: skip
