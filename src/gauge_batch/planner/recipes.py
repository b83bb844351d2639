"""A recipe is a model and the way it is run. Its defaults and facts are settled once for all its rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import polars as pl

from gauge_batch.catalog.architecture import Architecture
from gauge_batch.catalog.frameworks import formats, frameworks, optimizers
from gauge_batch.catalog.inventory import Usage, inventory
from gauge_batch.catalog.shape import flat_shape
from gauge_batch.estimator.graph import c, when
from gauge_batch.estimator.training_memory import GATHERED_INVENTORY

CHOICES = (
    "mode", "framework", "precision", "mixed_precision", "optimizer", "method", "lora_targets", "attention",
    "loss", "offload", "allocator", "kv_precision",
)  # fmt: skip
RECIPE_COLUMNS = (*CHOICES, "trainable_params", "lora_rank")
DEFAULT_LORA_RANK = 16


def recipe_keys() -> dict[str, pl.Expr]:
    """Beside `RECIPE_COLUMNS` and the shape, what the defaults depend on."""
    return {
        "has_train_tokens": c.train_tokens.is_not_null(),
        "splits_model": pl.any_horizontal(c("tp", "pp", "cp", "ep") > 1).fill_null(False),
    }


def text(condition: pl.Expr, then: str | pl.Expr, otherwise: str | pl.Expr | None = None) -> pl.Expr:
    """A choice between words, which `pl.when` alone would take for column names."""
    first, second = (value if isinstance(value, pl.Expr) else pl.lit(value, pl.String) for value in (then, otherwise))
    return pl.when(condition).then(first).otherwise(second)


def joined(*parts: pl.Expr) -> pl.Expr:
    """The sentences that are there, or null."""
    return pl.concat_str(parts, separator="; ", ignore_nulls=True).replace("", None)


def settle(given: pl.DataFrame, models: Sequence[Architecture]) -> pl.DataFrame:
    """Fill each recipe's blanks, say which, and join the facts that the formulas read."""
    used = given["shape"].unique(maintain_order=True)
    shapes = pl.DataFrame([_shape(models[n]) for n in used], infer_schema_length=None).with_columns(used)
    frame = given.lazy().join(shapes.lazy(), on="shape").with_columns(c(CHOICES).cast(pl.String))
    frame = frame.with_columns(c(RECIPE_COLUMNS).name.prefix("given_"))
    recipes = _noted(_filled(frame)).collect(engine="in-memory")
    return recipes.hstack(_inventories(recipes, models))


@lru_cache(maxsize=4096)
def _shape(model: Architecture) -> dict[str, object]:
    numbers = {name: v if isinstance(v, bool) else float(v) for name, v in flat_shape(model).items()}
    return numbers | {"checkpoint_format": model.quantised}


def _filled(frame: pl.LazyFrame) -> pl.LazyFrame:
    table = frameworks()
    never_serves = table.filter(c.mode == "inference", ~c.launches)["framework"].to_list()
    trains = (c.optimizer != "none") | c.method.is_not_null() | c.has_train_tokens
    trains |= c.framework.is_in(never_serves) & c.optimizer.is_null()
    training = c.mode == "training"
    integer = c.precision.is_in(formats().filter(c.quantised, c.training_bits < 16)["precision"].to_list())
    own_format = text(~training & (c.checkpoint_format != ""), c.checkpoint_format, "bfloat16")
    frame = (
        frame.with_columns(mode=c.mode.fill_null(text(trains, "training", "inference")))
        .with_columns(
            framework=c.framework.fill_null(text(training, text(c.splits_model, "megatron", "transformers"), "vllm")),
            precision=text(
                training & (c.method == "qlora") & ~integer.fill_null(False),
                "nf4",
                c.precision.fill_null(own_format),
            ),
        )
        .with_columns(method=text(training, c.method.fill_null(text(integer, "qlora", "full"))))
        .join(table.lazy(), on=["mode", "framework"])
        .join(formats().lazy(), on="precision")
        .with_columns(adapters=training & (c.method != "full"))
    )
    return (
        frame.with_columns(
            optimizer=text(training, c.optimizer.replace("none", None).fill_null("adamw"), "none"),
            mixed_precision=text(
                training, c.mixed_precision.fill_null(text(c.adapters, "master", c.default_mixed_precision))
            ),
            trainable_params=when(training, c.trainable_params.fill_null(100.0), None),
            lora_rank=when(c.adapters, c.lora_rank.fill_null(DEFAULT_LORA_RANK), None).cast(pl.Float64),
            lora_targets=text(c.adapters, c.lora_targets.fill_null("all")),
            attention=c.attention.fill_null(c.default_attention),
            loss=text(training, c.loss.fill_null(c.default_loss)),
            offload=c.offload.fill_null("none"),
            allocator=c.allocator.fill_null(c.default_allocator).fill_null("default"),
            kv_precision=text(
                ~training,
                c.kv_precision.fill_null(text(c.precision.is_in(["float32", "bfloat16"]), c.precision, "float16")),
            ),
            compute_bytes=when(c.precision == "float32", 4.0, 2.0),
            format_bits=when(training, c.training_bits, c.bits),
            quantised=c.quantised & (when(training, c.training_bits, c.bits) < 16),
        )
        .join(optimizers().lazy(), on="optimizer")
        .join(
            formats().lazy().select(kv_precision=c.precision, kv_bytes=_cache_bytes()),
            on="kv_precision",
            how="left",
        )
    )


def _cache_bytes() -> pl.Expr:
    return when(c.precision == "nvfp4", c.bits, c.nominal_bits) / 8


def _noted(frame: pl.LazyFrame) -> pl.LazyFrame:
    """`defaults` lists every blank that was filled. `recipe_notes` holds what a reader might not expect."""
    training = c.mode == "training"

    def blank(name: str) -> pl.Expr:
        return c(f"given_{name}").is_null()

    defaults = [
        text(blank(n) & c(n).is_not_null(), f"{n} " + c(n).cast(pl.String).str.strip_suffix(".0"))
        for n in RECIPE_COLUMNS
    ]
    stated_share = c.adapters & (c.trainable_params < 100)
    notes = joined(
        text(
            blank("framework") & training & c.splits_model,
            "planned with megatron, since the row sets tp, pp, cp or ep",
        ),
        text(
            blank("method") & c.adapters,
            pl.format("{} weights cannot take gradients, so this is planned with adapters (qlora)", "precision"),
        ),
        text(
            training & (c.precision == "nf4") & c.given_precision.ne_missing("nf4"),
            "qlora holds the base weights in nf4",
        ),
        text(training & (c.given_optimizer == "none"), "training needs an optimizer, so adamw is taken"),
        text(~training & (c.given_optimizer != "none"), "the optimizer plays no part in inference"),
        text(stated_share, "the adapters are sized by trainable_params, not by lora_rank"),
        text(
            training & ~c.adapters & ~(blank("lora_rank") & blank("lora_targets")),
            "lora_rank and lora_targets play no part without method lora",
        ),
        text(
            ~training & blank("precision") & c.quantised,
            pl.format("precision is the checkpoint's own, {}", "precision"),
        ),
        text(c.offload == "all", "offload all gathers weights as ZeRO-3 does"),
    )
    return frame.with_columns(defaults=pl.concat_str(defaults, separator=", ", ignore_nulls=True), recipe_notes=notes)


def _inventories(recipes: pl.DataFrame, models: Sequence[Architecture]) -> pl.DataFrame:
    wide = (c.mixed_precision == "autocast") & ~c.quantised & ~c.fused_kernels
    casts = ((c.mixed_precision == "autocast") | (c.adapters & (c.mixed_precision == "master"))) & ~c.fused_kernels
    usages = recipes.select(
        "shape",
        c.compute_bytes.cast(pl.Int64),
        stream=when(wide, 4, c.compute_bytes).cast(pl.Int64),
        autocast=(casts & (c.compute_bytes < 4)).fill_null(False),
        fused=c.fused_kernels.fill_null(False),
        fused_norms=(c.fused_kernels | c.fused_norms).fill_null(False),
        targets=c.lora_targets.fill_null(""),
        attention=c.attention,
    )
    distinct = usages.unique(maintain_order=True)
    facts = pl.DataFrame([_inventory(models[shape], Usage(*usage)) for shape, *usage in distinct.rows()])
    return usages.join(distinct.hstack(facts), on=usages.columns, maintain_order="left").select(facts.columns)


@lru_cache(maxsize=4096)
def _inventory(model: Architecture, use: Usage) -> dict[str, float]:
    own = half = inventory(model, use)
    if use.stream_bytes > use.compute_bytes:
        half = inventory(model, replace(use, stream_bytes=use.compute_bytes, autocast=False))
    both = own | {f"half_{name}": half[name] for name in GATHERED_INVENTORY}
    return {name: value if isinstance(value, bool) else float(value) for name, value in both.items()}
