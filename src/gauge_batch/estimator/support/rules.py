"""What cannot start, and why. A rule is a condition, its meaning, and the sentence that shows its values."""

import polars as pl

from gauge_batch.estimator.memory.state import State
from gauge_batch.estimator.memory.weights import Rank
from gauge_batch.estimator.support.formats import Native
from gauge_batch.schema.expressions import say
from gauge_batch.schema.facts import Format, Framework, Gpu, Recipe, Shape
from gauge_batch.schema.quantity import FLAG, TEXT, Quantities, flag, formula, redefine, varies
from gauge_batch.schema.scenario import Row

QUANTISATION_GROUP = 128  # a 4-bit group cannot straddle two tensor-parallel ranks


def rule(broken: pl.Expr, meaning: str, sentence: str, *values: pl.Expr) -> pl.Expr:
    return formula(broken.fill_null(False), meaning, FLAG, detail=say(sentence, *values))


def any_broken(*groups: type[Quantities]) -> pl.Expr:
    return pl.any_horizontal(each.name for group in groups for each in group.declared)


def first_reason(*groups: type[Quantities]) -> pl.Expr:
    return pl.coalesce(pl.when(each.name).then(each.detail) for group in groups for each in group.declared)


def lists(words: pl.Expr, word: pl.Expr | str) -> pl.Expr:
    return words.str.split(" ").list.contains(word)


class Has(Quantities):
    """Read off the lists once, so that the rules compare no text on the search's many rows."""

    is_nvidia = flag(Gpu.vendor.is_in(["nvidia", "unknown"]), "Whether the GPU is taken for NVIDIA's.")
    is_amd = flag(Gpu.vendor == "amd", "Whether the GPU is AMD's.")
    is_intel = flag(Gpu.vendor == "intel", "Whether the GPU is Intel's.")
    runs_on_amd = flag(lists(Framework.makers, "amd"), "Whether the framework runs on AMD's GPUs.")
    runs_on_intel = flag(lists(Framework.makers, "intel"), "Whether the framework runs on Intel's GPUs.")
    has_tp = flag(lists(Framework.parallelism, "tp"), "Whether the framework has tensor parallelism.")
    has_pp = flag(lists(Framework.parallelism, "pp"), "Whether the framework has pipeline parallelism.")
    has_cp = flag(lists(Framework.parallelism, "cp"), "Whether the framework has context parallelism.")
    has_ep = flag(lists(Framework.parallelism, "ep"), "Whether the framework has expert parallelism.")
    zero_stages = formula(Framework.searched_zero + " " + Framework.pinned_zero, "The framework's ZeRO stages.", TEXT)
    is_grouped = flag(
        Row.precision.is_in(["awq", "gptq"]) & (Framework.bookkeeping == "engine"),
        "Whether the checkpoint is quantised in groups; a generic format can be made to suit the layout.",
    )


# fmt: off
class AnyScenario(Quantities):
    lacks_mode = rule(~Framework.launches, "The framework lacks the mode.",
                      "{} does not do {}", Row.framework, Row.mode)
    lacks_format = rule(lists(Framework.lacks_formats, Row.precision), "The framework lacks the weights' format.",
                        "{} does not run {} weights", Row.framework, Row.precision)


class ServedScenario(Quantities, only="inference"):
    past_context = rule(
        (Shape.context > 0) & (Row.sequence_length > Shape.context) & (Framework.bookkeeping != "textbook"),
        "The sequence is longer than the model takes.",
        "sequence_length {} is past the model's context limit of {} tokens; max_position_embeddings declares an "
        "extended one", Row.sequence_length, Shape.context)
    serves_offloaded = rule(Row.offload != "none", "Offload in inference.", "offload is modelled for training only")


class TrainedScenario(Quantities, only="training"):
    trains_frozen = rule(Format.quantised & ~Recipe.adapters, "Quantised weights are to train.",
                         "{} weights cannot take gradients; use method qlora", Row.precision)
    lacks_adapters = rule(Recipe.adapters & ~Framework.adapters_supported, "The framework lacks adapters.",
                          "{} has no adapters", Row.framework)
    lacks_offload = rule((Row.offload != "none") & ~lists(Framework.offloads, Row.offload),
                         "The framework lacks this offload.", "{} has no offload {}", Row.framework, Row.offload)
    lacks_shape = rule(
        (Framework.bookkeeping == "static") & (Shape.gated | (Shape.experts > 0) | (Shape.kv_heads < Shape.heads)),
        "The framework lacks this kind of layer.", "{} trains only GPT-2 shapes", Row.framework)


class AnyLayout(Quantities):
    lacks_tp = rule((Row.tp > 1) & ~Has.has_tp, "The framework lacks tensor parallelism.",
                    "{} cannot launch tp={} in {}", Row.framework, Row.tp, Row.mode)
    lacks_pp = rule((Row.pp > 1) & ~Has.has_pp, "The framework lacks pipeline parallelism.",
                    "{} cannot launch pp={} in {}", Row.framework, Row.pp, Row.mode)
    lacks_cp = rule((Row.cp > 1) & ~Has.has_cp, "The framework lacks context parallelism.",
                    "{} cannot launch cp={} in {}", Row.framework, Row.cp, Row.mode)
    lacks_ep = rule((Row.ep > 1) & ~Has.has_ep, "The framework lacks expert parallelism.",
                    "{} cannot launch ep={} in {}", Row.framework, Row.ep, Row.mode)
    uneven_heads = rule(Shape.heads % Row.tp != 0, "The heads do not split evenly.",
                        "tp={} does not divide the {} attention heads", Row.tp, Shape.heads)
    uneven_kv_heads = rule((Shape.kv_heads % Row.tp != 0) & (Row.tp % Shape.kv_heads != 0),
                           "The KV heads neither split nor repeat evenly.",
                           "tp={} is neither a divisor nor a multiple of the {} KV heads", Row.tp, Shape.kv_heads)
    empty_stages = rule(Row.pp > Shape.layers, "A stage would have no layer.",
                        "pp={} is more than the {} layers", Row.pp, Shape.layers)
    no_experts = rule((Row.ep > 1) & (Shape.experts == 0), "There are no experts to spread.",
                      "ep={} needs a model with experts", Row.ep)
    uneven_experts = rule(Shape.experts % Row.ep != 0, "The experts do not split evenly.",
                          "ep={} does not divide the {} experts", Row.ep, Shape.experts)
    uneven_expert_ranks = rule(
        (Row.gpus / Row.pp % Row.ep != 0) | (Rank.expert_shards % Row.ep != 0),
        "The GPUs of a stage do not make whole expert groups.",
        "ep={} does not fit {} GPUs with tp={} and pp={}", Row.ep, Row.gpus, Row.tp, Row.pp)


class ServedLayout(Quantities, only="inference"):
    serves_sharded = rule(Row.zero > 0, "ZeRO in inference.",
                          "zero={} is for training; {} cannot launch it", Row.zero, Row.framework)
    splits_groups = rule(
        Has.is_grouped & (Shape.experts > 0) & (Shape.expert_width % QUANTISATION_GROUP == 0)
        & (Rank.rank_expert_width % QUANTISATION_GROUP != 0),
        "A quantisation group would straddle two ranks.",
        "tp={} would split the experts' {} groups of 128; use ep", Row.tp, Row.precision)


class TrainedLayout(Quantities, only="training"):
    lacks_zero = rule(~pl.any_horizontal((Row.zero == n) & lists(Has.zero_stages, str(n)) for n in range(4)),
                      "The framework lacks this ZeRO stage.",
                      "{} has no zero={}", Row.framework, Row.zero)
    shards_pipeline = rule((Row.pp > 1) & (State.stage > Framework.pipeline_max_zero),
                           "The ZeRO stage is too high for a pipeline.",
                           "{} runs a pipeline only with zero 0 or 1", Row.framework)
    uneven_context = rule((Row.cp > 1) & (Row.sequence_length % (2 * Row.cp) != 0),
                          "The sequence does not split into two chunks a rank.",
                          "cp={} needs a sequence_length that is a multiple of twice that", Row.cp)


class AnyDevice(Quantities):
    lacks_vendor = rule((Has.is_amd & ~Has.runs_on_amd) | (Has.is_intel & ~Has.runs_on_intel),
                        "The framework does not run on this maker's GPUs.",
                        "{} does not run on {}", Row.framework, Row.gpu)
    lacks_bfloat16 = rule(Native.is_bfloat16 & Gpu.bf16_tflops.is_null() & Native.gpu_named, "The GPU lacks bfloat16.",
                          "{} has no bfloat16; use float16", Row.gpu)
    lacks_kernels = rule(
        ((Gpu.feature_level < Format.least_level) & ~Native.is_bfloat16) | (Format.needs_nvidia & ~Has.is_nvidia),
        "The GPU has no kernels for the weights' format.", "{} has no kernels for {} weights", Row.gpu, Row.precision)


class ServedDevice(Quantities, only="inference"):
    # TensorRT-LLM's one exception is mxfp4, which it serves weight-only from Hopper on.
    needs_native = rule(
        (Native.is_fp8 | Native.is_fp4) & ~Native.native_format & ~Framework.expands_floats
        & ((~Framework.emulates_floats & ~(Format.experts_only & (Gpu.feature_level >= 90)))
           | (Native.is_fp8 & ~Has.is_nvidia)),
        "The framework needs a GPU that multiplies in the weights' format.",
        "{} cannot multiply in {}, which {} needs there", Row.gpu, Row.precision, Row.framework)
    lacks_cache_kernels = rule((Format.kv_bytes < 2) & (Gpu.feature_level < 80),
                               "The GPU has no kernels for the cache's format.",
                               "{} has no kernels for a {} cache", Row.gpu, Row.kv_precision)


class TrainedDevice(Quantities, only="training"):
    lacks_fp8 = rule(Native.is_fp8 & ~Native.native_format, "The GPU lacks fp8.", "{} cannot multiply in fp8", Row.gpu)
# fmt: on


class Support(Quantities):
    bad_scenario = varies("Whether the scenario breaks a rule on any layout and GPU.", FLAG)
    bad_layout = varies("Whether the layout breaks a rule.", FLAG)
    bad_device = varies("Whether the GPU breaks a rule.", FLAG)
    unsupported = flag(bad_scenario | bad_layout | bad_device, "Whether the job cannot start.")
    unsupported_reason = varies("The first rule that it breaks.", TEXT)


class Served(Support, only="inference"):
    bad_scenario = redefine(any_broken(AnyScenario, ServedScenario))
    bad_layout = redefine(any_broken(AnyLayout, ServedLayout))
    bad_device = redefine(any_broken(AnyDevice, ServedDevice))
    unsupported_reason = redefine(
        first_reason(AnyScenario, ServedScenario, AnyLayout, ServedLayout, AnyDevice, ServedDevice)
    )


class Trainable(Support, only="training"):
    bad_scenario = redefine(any_broken(AnyScenario, TrainedScenario))
    bad_layout = redefine(any_broken(AnyLayout, TrainedLayout))
    bad_device = redefine(any_broken(AnyDevice, TrainedDevice))
    unsupported_reason = redefine(
        first_reason(AnyScenario, TrainedScenario, AnyLayout, TrainedLayout, AnyDevice, TrainedDevice)
    )
