"""What cannot start, and why. A rule is a condition and the sentence that shows its values."""

import polars as pl

from gauge_batch.estimator.graph import Formulas, c, when

Rules = dict[str, tuple[pl.Expr, pl.Expr]]

QUANTISATION_GROUP = 128  # a 4-bit group cannot straddle two tensor-parallel ranks


def _say(text: str, *names: str) -> pl.Expr:
    return pl.format(text, *(c(name).cast(pl.String).str.strip_suffix(".0") for name in names))


def _lists(column: str, word: pl.Expr | str) -> pl.Expr:
    return c(column).str.split(" ").list.contains(word)


def hardware_formats() -> Formulas:
    """Whether the device multiplies in the weights' format, or only stores it."""
    return {
        "float_format": c.precision.is_in(["fp8", "mxfp4", "nvfp4"]),
        "is_fp8": c.precision == "fp8",
        "is_fp4": c.precision.is_in(["mxfp4", "nvfp4"]),
        "native_tflops": when(c.is_fp8, c.fp8_tflops, when(c.is_fp4, c.fp4_tflops, None)),
        "native_format": when(c.capacity_bytes.is_not_null(), c.native_tflops.is_not_null(), None),
        "is_nvidia": c.vendor.is_in(["nvidia", "unknown"]),
        "is_amd": c.vendor == "amd",
        "is_intel": c.vendor == "intel",
        **{f"runs_on_{vendor}": _lists("vendors", vendor) for vendor in ("amd", "intel")},
        **{f"has_{kind}": _lists("parallelism", kind) for kind in ("tp", "pp", "cp", "ep")},
        "is_bfloat16": c.precision == "bfloat16",
    }


def _scenario_rules(training: bool) -> Rules:
    rules = {
        "mode": (~c.launches, _say("{} does not do {}", "framework", "mode")),
        "format": (
            _lists("lacks_formats", c.precision),
            _say("{} does not run {} weights", "framework", "precision"),
        ),
    }
    if not training:
        return rules | {
            "context": (
                (c.context > 0) & (c.sequence_length > c.context) & (c.bookkeeping != "textbook"),
                _say(
                    "sequence_length {} is past the model's context limit of {} tokens; "
                    "max_position_embeddings declares an extended one",
                    "sequence_length",
                    "context",
                ),
            ),
            "serving_offload": (c.offload != "none", pl.lit("offload is modelled for training only")),
        }
    return rules | {
        "frozen": (
            c.quantised & ~c.adapters,
            _say("{} weights cannot take gradients; use method qlora", "precision"),
        ),
        "adapters": (c.adapters & ~c.adapters_supported, _say("{} has no adapters", "framework")),
        "offload": (
            (c.offload != "none") & ~_lists("offloads", c.offload),
            _say("{} has no offload {}", "framework", "offload"),
        ),
        "gpt2_only": (
            (c.bookkeeping == "static") & (c.gated | (c.experts > 0) | (c.kv_heads < c.heads)),
            _say("{} trains only GPT-2 shapes", "framework"),
        ),
    }


def _layout_rules(training: bool) -> Rules:
    rules = {
        kind: (
            (c(kind) > 1) & ~c(f"has_{kind}"),
            _say(f"{{}} cannot launch {kind}={{}} in {{}}", "framework", kind, "mode"),
        )
        for kind in ("tp", "pp", "cp", "ep")
    }
    rules |= {
        "heads": (c.heads % c.tp != 0, _say("tp={} does not divide the {} attention heads", "tp", "heads")),
        "kv_heads": (
            (c.kv_heads % c.tp != 0) & (c.tp % c.kv_heads != 0),
            _say("tp={} is neither a divisor nor a multiple of the {} KV heads", "tp", "kv_heads"),
        ),
        "stages": (c.pp > c.layers, _say("pp={} is more than the {} layers", "pp", "layers")),
        "no_experts": ((c.ep > 1) & (c.experts == 0), _say("ep={} needs a model with experts", "ep")),
        "experts": (c.experts % c.ep != 0, _say("ep={} does not divide the {} experts", "ep", "experts")),
        "expert_ranks": (
            (c.gpus / c.pp % c.ep != 0) | (c.expert_shards % c.ep != 0),
            _say("ep={} does not fit {} GPUs with tp={} and pp={}", "ep", "gpus", "tp", "pp"),
        ),
    }
    if not training:
        width = when(c.experts > 0, c.expert_width * c.ep / c.expert_shards, c.dense_width / c.tp)
        whole = when(c.experts > 0, c.expert_width, c.dense_width) % QUANTISATION_GROUP == 0
        # Checkpoints quantised in blocks or groups; a generic format can be made to suit the layout.
        grouped = c.precision.is_in(["awq", "gptq"]) & (c.bookkeeping == "engine")
        return rules | {
            "serving_zero": (
                c.zero > 0,
                _say("zero={} is for training; {} cannot launch it", "zero", "framework"),
            ),
            "groups": (
                grouped & whole & (width % QUANTISATION_GROUP != 0) & (c.experts > 0),
                _say("tp={} would split the experts' {} groups of 128; use ep", "tp", "precision"),
            ),
        }
    stages = (c.searched_zero + " " + c.pinned_zero).str.split(" ")
    return rules | {
        "zero": (
            ~pl.any_horizontal((c.zero == n) & stages.list.contains(str(n)) for n in range(4)),
            _say("{} has no zero={}", "framework", "zero"),
        ),
        "pipeline_zero": (
            (c.pp > 1) & (c.stage > c.pipeline_max_zero),
            _say("{} runs a pipeline only with zero 0 or 1", "framework"),
        ),
        "context_ranks": (
            (c.cp > 1) & (c.sequence_length % (2 * c.cp) != 0),
            _say("cp={} needs a sequence_length that is a multiple of twice that", "cp"),
        ),
    }


def _device_rules(training: bool) -> Rules:
    emulated = c.float_format & ~c.native_format
    rules = {
        "vendor": (
            (c.is_amd & ~c.runs_on_amd) | (c.is_intel & ~c.runs_on_intel),
            _say("{} does not run on {}", "framework", "gpu"),
        ),
        "bfloat16": (
            c.is_bfloat16 & c.bf16_tflops.is_null() & c.gpu_named,
            _say("{} has no bfloat16; use float16", "gpu"),
        ),
        "kernels": (
            ((c.feature_level < c.least_level) & ~c.is_bfloat16) | (c.needs_nvidia & ~c.is_nvidia),
            _say("{} has no kernels for {} weights", "gpu", "precision"),
        ),
    }
    if training:
        return rules | {"fp8": (c.is_fp8 & ~c.native_format, _say("{} cannot multiply in fp8", "gpu"))}
    # TensorRT-LLM's one exception is mxfp4, which it serves weight-only from Hopper on.
    refuses = (~c.emulates_floats & ~(c.experts_only & (c.feature_level >= 90))) | (c.is_fp8 & ~c.is_nvidia)
    return rules | {
        "native": (
            emulated & refuses & ~c.expands_floats,
            _say("{} cannot multiply in {}, which {} needs there", "gpu", "precision", "framework"),
        ),
        "kv_format": (
            (c.kv_bytes < 2) & (c.feature_level < 80),
            _say("{} has no kernels for a {} cache", "gpu", "kv_precision"),
        ),
    }


def support(training: bool) -> Formulas:
    groups = {
        "scenario": _scenario_rules(training),
        "layout": _layout_rules(training),
        "device": _device_rules(training),
    }
    rules = {name: rule for group in groups.values() for name, rule in group.items()}
    return {
        "gpu_named": c.capacity_bytes.is_not_null(),
        **{f"breaks_{name}": condition.fill_null(False) for name, (condition, _) in rules.items()},
        **{f"bad_{level}": pl.any_horizontal(f"breaks_{name}" for name in group) for level, group in groups.items()},
        "unsupported": c.bad_scenario | c.bad_layout | c.bad_device,
        "unsupported_reason": pl.coalesce(pl.when(c(f"breaks_{name}")).then(why) for name, (_, why) in rules.items()),
    }
