"""A recipe is a model and the way it is run. Its defaults and facts are settled once for all its rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import polars as pl

from gauge_batch.catalog.constants import Constants
from gauge_batch.catalog.frameworks import formats, frameworks, is_training, optimizers
from gauge_batch.catalog.models.architecture import Architecture
from gauge_batch.catalog.models.inventory import Usage, inventory
from gauge_batch.catalog.models.shape import flat_shape
from gauge_batch.catalog.support import Case, applied, overruled
from gauge_batch.schema.column import NUMERIC_KINDS
from gauge_batch.schema.expressions import c, joined, most, plain, say, text, when
from gauge_batch.schema.facts import Drafter, Framework, Shape, Tensors
from gauge_batch.schema.quantity import names_in
from gauge_batch.schema.scenario import OWN_HEAD, RECIPE_NAMES, SCENARIO_COLUMNS, Row

DEFAULT_LORA_RANK = 16
DEFAULT_DRAFT_TOKENS = 3
DEFAULT_ACCEPTED_SHARE = 0.6  # of each drafted token; EAGLE-3 reaches about this on the random prompts of features.csv
USUAL_HEAD_WIDTHS = (64, 128, 256, 512)
PARALLEL_FRAMEWORK = "megatron"  # for training that names no framework and splits the model
PARALLEL_NOTE = (
    f"planned with {PARALLEL_FRAMEWORK}, which here needs fewer GPUs than transformers or is clearly cheaper"
)
_HALVED = [name.removeprefix("half_") for name in names_in(Tensors) if name.startswith("half_")]
_WORDS = [name for name in RECIPE_NAMES if SCENARIO_COLUMNS[name].kind not in (*NUMERIC_KINDS, "flag")]


def recipe_keys() -> dict[str, pl.Expr]:
    """Beside `RECIPE_NAMES` and the shape, what the defaults depend on."""
    return {
        "trains": is_training(),
        "states_global_batch": Row.global_batch_size.is_not_null(),
        "states_grad_accum": Row.grad_accum.is_not_null(),
        "states_batch": Row.batch_size.is_not_null(),
        "states_load": Row.requests_per_s.is_not_null(),
        "states_queue": pl.any_horizontal(c("max_ttft_ms", "max_tpot_ms", "prefill_gpus") > 0).fill_null(False),
        "splits_model": pl.any_horizontal(size > 1 for size in (Row.tp, Row.pp, Row.cp, Row.ep)).fill_null(False),
    }


def with_plain_default(name: str) -> pl.Expr:
    """The column with its declared `fill`, and blank in a mode where it plays no part."""
    column = SCENARIO_COLUMNS[name]
    value = c(name) if column.fill is None else c(name).fill_null(column.fill)
    return when(Row.mode == column.only, value, None).alias(name) if column.only else value


def settle(given: pl.DataFrame, models: Sequence[Architecture], constants: Constants, parallel: bool) -> pl.DataFrame:
    """Fill each recipe's blanks, say which, and join the facts that the formulas read.

    With `parallel`, training that is free to choose its framework gets a second recipe, `parallel_recipe`.
    """
    used = given["shape"].unique(maintain_order=True)
    shapes = pl.DataFrame([_shape(models[n]) for n in used], infer_schema_length=None).select(
        used, *names_in(Shape), "family", "traits"
    )
    rows = given.join(shapes, on="shape", maintain_order="left").with_columns(c(_WORDS).cast(pl.String))
    rows = rows.join(_drafters(given, models), on="draft_shape", how="left", maintain_order="left")
    rows = rows.with_columns(c(RECIPE_NAMES).name.prefix("given_"), mode=text(c.trains, "training", "inference"))
    free = c.trains & c.framework.is_null() & ~c.splits_model & _starts_in_parallel() & parallel
    rows = rows.with_columns(parallel_recipe=when(free, c.recipe + given.height, None), is_parallel=False)
    twins = rows.drop_nulls("parallel_recipe").with_columns(
        recipe=c.parallel_recipe, parallel_recipe=None, is_parallel=True
    )
    both = pl.concat([rows, twins], how="vertical_relaxed").lazy()
    filled = _filled(both).with_columns(constants.of_frameworks()).sort("recipe").collect(engine="in-memory")
    recipes = _noted(_ruled(filled).lazy().with_columns(_as_the_framework_keeps())).collect(engine="in-memory")
    return recipes.hstack(_inventories(recipes, models))


def _drafters(given: pl.DataFrame, models: Sequence[Architecture]) -> pl.DataFrame:
    used = given["draft_shape"].drop_nulls().unique()
    facts = {name: [_shape(models[n])[name.removeprefix("drafter_")] for n in used] for name in names_in(Drafter)}
    return pl.DataFrame(facts, dict.fromkeys(facts, pl.Float64)).with_columns(
        used, draft_family=pl.Series([models[n].model_type for n in used], dtype=pl.String)
    )


def _starts_in_parallel() -> pl.Expr:
    """Whether that framework has the row's optimizer and mixed precision. It offloads Adam alone."""
    adam = c.optimizer.is_null() | c.optimizer.is_in(["none", "adamw", "adamw_foreach"])
    other = c.optimizer.is_in(["sgd", "sgd_momentum", "lion", "muon"]) & (c.offload.fill_null("none") == "none")
    return (adam | other) & c.mixed_precision.ne_missing("autocast")


@lru_cache(maxsize=4096)
def _shape(model: Architecture) -> dict[str, object]:
    numbers = {name: v if isinstance(v, bool) else float(v) for name, v in flat_shape(model).items()}
    traits = {
        "experts": numbers["experts"],
        "biased": model.mlp_bias,
        "dropout": model.dropout,
        "rms_norm": model.norm.startswith("rms"),
        "latent": numbers["latent"],
        "grouped": numbers["kv_heads"] < numbers["heads"] and not numbers["latent"],
        "sparse": numbers["selected_tokens"],
        "recurrent": numbers["state_elements"],
        "sliding": numbers["sliding_kv_elements"],
        "all_sliding": 0 < numbers["sliding_layers"] == numbers["attention_layers"],
        "borrowing": model.borrowing_layers,
        "sinks": model.attention_sinks,
        "odd_heads": model.head_width not in USUAL_HEAD_WIDTHS,
        "tied": model.tied,
        "learned_positions": model.learned_positions,
        "blocks": model.scale_block,
        "weights_only": model.weights_only,
        "fbgemm": model.quantised_by == "fbgemm_fp8",
    }
    return numbers | {
        "checkpoint_format": model.quantised,
        "checkpoint_method": model.quantised_by,
        "checkpoint_expert_format": model.expert_format,
        "checkpoint_cache_format": model.cache_format,
        "family": model.model_type,
        "traits": " ".join(trait for trait, has in traits.items() if has),
    }


def _ruled(recipes: pl.DataFrame) -> pl.DataFrame:
    """With what the frameworks' sources say of each."""
    is_separate = c.drafter_parameters.is_not_null()
    features = joined(
        text(c.holds_adapters, "adapters"),
        text(c.holds_adapters & (c.lora_targets == "all") & (c.experts > 0), "expert_adapters"),
        text(c.drafts & ~c.has_own_head & ~is_separate, "added_head"),
        text(c.drafts & is_separate, "separate_draft"),
        text(c.drafts & is_separate & c.holds_adapters, "adapters_and_draft"),
        separator=" ",
    )
    cases = recipes.with_columns(stored_by=text(c.own_format, c.checkpoint_method), features=features).select(
        c(Case._fields).fill_null("")
    )
    distinct = cases.unique(maintain_order=True).with_row_index("case")
    found = pl.DataFrame([applied(Case(*case[1:])) for case in distinct.rows()], infer_schema_length=None)
    each = cases.join(distinct, on=Case._fields, maintain_order="left")["case"]
    own = found.select(c(f"ruled_{name}").cast(recipes.schema[name]).alias(name) for name in overruled())[each]
    ruled = recipes.with_columns(found.drop("^ruled_.*$").cast({pl.Null: pl.String})[each])
    return ruled.with_columns(fact.fill_null(recipes[fact.name]) for fact in own)


def _as_the_framework_keeps() -> list[pl.Expr]:
    """The model's cache and state. Without a latent cache, values are padded to the keys' width."""
    elements = 2 * Shape.heads * Shape.head_width * Shape.attention_layers
    return [
        when(Framework.expands_cache.fill_null(False), elements, Shape.read_full_elements).alias("read_full_elements"),
        most(Shape.state_element_bytes, Framework.least_state_bytes).alias("state_element_bytes"),
    ]


def _filled(frame: pl.LazyFrame) -> pl.LazyFrame:
    integer = c.precision.is_in(formats().filter(c.quantised, c.training_bits < 16)["precision"].to_list())
    own_format = text(~c.trains & (c.checkpoint_format != ""), c.checkpoint_format, "bfloat16")
    trainer = text(c.splits_model | c.is_parallel, PARALLEL_FRAMEWORK, "transformers")
    bits = when(c.trains, c.training_bits, c.bits)
    caches = formats().lazy().select(kv_precision=c.precision, kv_bytes=_cache_bytes())
    return (
        frame.with_columns(
            framework=c.framework.fill_null(text(c.trains, trainer, "vllm")),
            precision=text(
                c.trains & (c.method == "qlora") & ~integer.fill_null(False), "nf4", c.precision.fill_null(own_format)
            ),
        )
        .with_columns(method=c.method.fill_null(text(integer, "qlora", "full")))
        .join(frameworks().lazy(), on=["mode", "framework"])
        .join(formats().lazy(), on="precision")
        .with_columns(adapters=c.trains & (c.method != "full"), is_tuned=c.tuning.eq_missing("tuned"))
        .with_columns(stores_fp8=c.trains & (c.precision == "fp8") & c.fp8_parameters & (c.adapters | c.is_tuned))
        .pipe(_with_features)
        .with_columns(
            optimizer=text(c.trains, c.optimizer.replace("none", None).fill_null("adamw"), "none"),
            mixed_precision=c.mixed_precision.fill_null(text(c.adapters, "master", c.default_mixed_precision)),
            lora_rank=when(c.adapters | c.holds_adapters, c.lora_rank.fill_null(DEFAULT_LORA_RANK), None).cast(
                pl.Float64
            ),
            lora_targets=text(c.adapters | c.holds_adapters, c.lora_targets.fill_null("all")),
            attention=c.attention.fill_null(c.default_attention),
            loss=c.loss.fill_null(c.default_loss),
            allocator=c.allocator.fill_null(c.default_allocator).fill_null("default"),
            kv_precision=pl.coalesce(
                c.kv_precision,
                text(_takes_checkpoints_cache(), c.checkpoint_cache_format),
                text(c.precision.is_in(["float32", "bfloat16"]), c.precision, "float16"),
            ),
            compute_bytes=when(c.precision == "float32", 4.0, 2.0),
            format_bits=when(c.stores_fp8 & c.adapters, c.bits, bits),
            quantised=c.quantised & (bits < 16),
            own_format=(c.precision == c.checkpoint_format) & (bits < 16),
        )
        .with_columns(map(with_plain_default, RECIPE_NAMES))
        .join(optimizers().lazy(), on="optimizer")
        .join(caches, on="kv_precision", how="left")
    )


def _with_features(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Naming any of a draft's three cells turns it on."""
    named = pl.any_horizontal(c("draft_tokens", "acceptance_length", "draft_model").is_not_null())
    drafts = ~c.trains & named & c.draft_tokens.ne_missing(0)
    tokens = c.draft_tokens.fill_null(most(DEFAULT_DRAFT_TOKENS, c.acceptance_length.ceil()))
    usual = (1 - DEFAULT_ACCEPTED_SHARE ** (tokens + 1.0)) / (1 - DEFAULT_ACCEPTED_SHARE)
    return frame.with_columns(
        drafts=drafts,
        draft_tokens=when(drafts, tokens, None).cast(pl.Float64),
        acceptance_length=when(drafts, c.acceptance_length.fill_null(usual.round(2)), None),
        assumes_acceptance=drafts & c.acceptance_length.is_null(),
        has_own_head=c.draft_model.eq_missing(OWN_HEAD),
        holds_adapters=~c.trains & (c.lora_adapters.fill_null(0) > 0),
    )


def _takes_checkpoints_cache() -> pl.Expr:
    return (c.bookkeeping == "engine") & (c.precision == c.checkpoint_format) & (c.checkpoint_cache_format != "")


def _cache_bytes() -> pl.Expr:
    return when(c.precision == "nvfp4", c.bits, c.nominal_bits) / 8


def _noted(frame: pl.LazyFrame) -> pl.LazyFrame:
    """`defaults` lists every blank that was filled. `recipe_notes` holds what a reader might not expect."""
    training = c.trains

    def blank(name: str) -> pl.Expr:
        return c(f"given_{name}").is_null()

    defaults = [text(blank(n) & c(n).is_not_null(), f"{n} " + plain(c(n))) for n in RECIPE_NAMES]
    stated_share = c.adapters & (c.trainable_params < 100)
    notes = joined(
        text(c.is_parallel, PARALLEL_NOTE),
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
        text(~training & ~blank("objective"), "the objective plays no part in inference"),
        text(stated_share, "the adapters are sized by trainable_params, not by lora_rank"),
        text(
            training & ~c.adapters & ~(blank("lora_rank") & blank("lora_targets")),
            "lora_rank and lora_targets play no part without method lora",
        ),
        text(
            ~training & blank("precision") & c.quantised,
            pl.format("precision is the checkpoint's own, {}", "precision"),
        ),
        text(
            c.own_format & (c.checkpoint_expert_format != ""),
            pl.format("its experts are stored in {}", "checkpoint_expert_format"),
        ),
        text(
            blank("kv_precision") & _takes_checkpoints_cache(),
            pl.format("kv_precision is the checkpoint's own, {}", "kv_precision"),
        ),
        text(
            (c.checkpoint_format != "") & ~c.own_format,
            text(
                c.quantised,
                pl.format(
                    "the checkpoint is in {}, so this takes another one, in {}", "checkpoint_format", "precision"
                ),
                pl.format("the checkpoint is in {}, and is planned as widened from that", "checkpoint_format"),
            ),
        ),
        text(
            (c.tower_parameters > 0) & (c.bookkeeping != "textbook"),
            "the weights include the vision tower"
            + text(training, ", frozen", "")
            + "; image tokens are part of sequence_length",
        ),
        text(c.stores_fp8 & c.adapters, "the frozen weights are stored in fp8"),
        text(c.objective == "dpo", "dpo counts both sequences of a pair; no run has timed it"),
        text(
            c.objective == "grpo",
            "grpo generates with vllm on the same GPUs, and keeps a reference model; its figures are rough",
        ),
        text(
            c.assumes_acceptance,
            say(
                "a step of {} drafted tokens is taken to yield {}; measure acceptance_length on your own prompts",
                c.draft_tokens,
                c.acceptance_length,
            ),
        ),
        text(c.drafts & c.has_own_head, "draft_model mtp needs a checkpoint that has such a head"),
        text(c.drafts & blank("draft_model"), "the draft is taken for a head of one layer, which the model must have"),
        text(
            training
            & ~pl.all_horizontal(map(blank, ("draft_tokens", "acceptance_length", "draft_model", "lora_adapters"))),
            "drafts and served adapters play no part in training",
        ),
        text(c.holds_adapters, "served adapters count in memory; the time that they add is not modelled"),
        text(
            ~training & ~c.holds_adapters & ~blank("lora_rank"),
            "lora_rank plays no part in inference without lora_adapters",
        ),
        text(c.offload == "all", "offload all gathers weights as ZeRO-3 does"),
        c.rule_notes,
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
        targets=text(c.adapters, c.lora_targets, ""),
        attention=c.attention,
        fp8_inputs=((c.precision == "fp8") & c.fused_kernels & ~c.adapters).fill_null(False),
        runs_transformers=c.runs_transformers,
    )
    distinct = usages.unique(maintain_order=True)
    found = [_inventory(models[shape], Usage(*usage)) for shape, *usage in distinct.rows()]
    facts = pl.DataFrame(found).select(names_in(Tensors))
    return usages.join(distinct.hstack(facts), on=usages.columns, maintain_order="left").select(facts.columns)


@lru_cache(maxsize=4096)
def _inventory(model: Architecture, use: Usage) -> dict[str, float]:
    own = half = inventory(model, use)
    if use.stream_bytes > use.compute_bytes:
        half = inventory(model, replace(use, stream_bytes=use.compute_bytes, autocast=False))
    both = own | {f"half_{name}": half[name] for name in _HALVED}
    return {name: value if isinstance(value, bool) else float(value) for name, value in both.items()}
