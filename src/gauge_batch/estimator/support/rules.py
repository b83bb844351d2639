"""What cannot start, and why: the rules that hold everywhere, and the sum of those and the checks."""

import polars as pl

from gauge_batch.estimator.memory.state import State
from gauge_batch.estimator.memory.weights import Rank
from gauge_batch.estimator.support.checks import (
    Caveats,
    DeviceChecks,
    Host,
    LayoutChecks,
    ScenarioChecks,
    ServingChecks,
    TrainingCaveats,
    TrainingChecks,
    rule,
)
from gauge_batch.estimator.support.claims import ClaimCaveats
from gauge_batch.estimator.support.formats import Native
from gauge_batch.estimator.support.serving import FeatureLayout, FeatureScenario, LoadCaveats, ServingCaveats
from gauge_batch.schema.expressions import noted, say, text, when
from gauge_batch.schema.facts import Format, Framework, Gpu, Recipe, Rules, Shape
from gauge_batch.schema.quantity import FLAG, TEXT, Quantities, flag, formula, redefine, varies
from gauge_batch.schema.scenario import Row


def any_broken(*groups: type[Quantities]) -> pl.Expr:
    return pl.any_horizontal(each.name for group in groups for each in group.declared)


def first_reason(*groups: type[Quantities]) -> pl.Expr:
    reasons = (pl.when(each.name).then(each.detail) for group in groups for each in group.declared)
    return when(Support.unsupported, pl.coalesce(reasons), None)


def every_caveat(*groups: type[Quantities]) -> pl.Expr:
    return noted(*(pl.when(each.name).then(each.detail) for group in groups for each in group.declared))


def lists(words: pl.Expr, word: pl.Expr | str) -> pl.Expr:
    return words.str.split(" ").list.contains(word)


class Has(Quantities):
    """Read off the lists once, so that the rules compare no text on the search's many rows."""

    has_tp = flag(lists(Framework.parallelism, "tp"), "Whether the framework has tensor parallelism.")
    has_pp = flag(lists(Framework.parallelism, "pp"), "Whether the framework has pipeline parallelism.")
    has_cp = flag(lists(Framework.parallelism, "cp"), "Whether the framework has context parallelism.")
    has_ep = flag(lists(Framework.parallelism, "ep"), "Whether the framework has expert parallelism.")
    has_vp = flag(lists(Framework.parallelism, "vp"), "Whether the framework can interleave a pipeline.")
    searches_vp = flag(has_vp & ~lists(Framework.pinned_parallelism, "vp"), "Whether a search may interleave it.")
    zero_stages = formula(Framework.searched_zero + " " + Framework.pinned_zero, "The framework's ZeRO stages.", TEXT)
    searches_pp = flag(has_pp & ~lists(Framework.pinned_parallelism, "pp"), "Whether a search may choose a pipeline.")
    least_level = formula(
        when(
            Native.is_amd,
            Rules.least_amd_level,
            when(Native.is_intel, Rules.least_intel_level, Rules.least_nvidia_level),
        ),
        "The oldest GPU of this maker that the recipe starts on.",
        "level",
    )


# fmt: off
class AnyScenario(Quantities):
    lacks_mode = rule(~Framework.launches, "The framework lacks the mode.",
                      "{} does not do {}", Row.framework, Row.mode)
    is_refused = rule(Rules.refusal.is_not_null(), "A rule refuses the recipe.", "{}", Rules.refusal)


class ServedScenario(Quantities, only="inference"):
    serves_offloaded = rule(Row.offload != "none", "Offload in inference.", "offload is modelled for training only")


class TrainedScenario(Quantities, only="training"):
    trains_frozen = rule(Format.quantised & ~Recipe.adapters, "Quantised weights are to train.",
                         "{} weights cannot take gradients; use method qlora", Row.precision)
    lacks_objective = rule((Row.objective != "sft") & (Framework.bookkeeping != "autograd"),
                           "The framework has next-token training alone.",
                           "{} has no objective {}", Row.framework, Row.objective)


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
    uneven_sliding_heads = rule((Shape.sliding_kv_heads % Row.tp != 0) & (Row.tp % Shape.sliding_kv_heads != 0),
                                "Nor do those of the sliding layers.",
                                "tp={} is neither a divisor nor a multiple of the {} KV heads",
                                Row.tp, Shape.sliding_kv_heads)
    few_experts = rule((Row.ep > 1) & (Row.ep > Shape.experts), "A rank would have no expert.",
                       "ep={} needs a model with experts, and as many", Row.ep)


class ServedLayout(Quantities, only="inference"):
    serves_sharded = rule(Row.zero > 0, "ZeRO in inference.",
                          "zero={} is for training; {} cannot launch it", Row.zero, Row.framework)


class TrainedLayout(Quantities, only="training"):
    uneven_expert_ranks = rule(
        (Row.gpus / Row.pp % Row.ep != 0) | (Rank.expert_shards % Row.ep != 0),
        "The GPUs of a stage do not make whole expert groups.",
        "ep={} does not fit {} GPUs with tp={} and pp={}", Row.ep, Row.gpus, Row.tp, Row.pp)
    lacks_zero = rule(~pl.any_horizontal((Row.zero == n) & lists(Has.zero_stages, str(n)) for n in range(4)),
                      "The framework lacks this ZeRO stage.",
                      "{} has no zero={}", Row.framework, Row.zero)
    shards_pipeline = rule((Row.pp > 1) & (State.stage > Framework.pipeline_max_zero),
                           "The ZeRO stage is too high for a pipeline.",
                           "{} runs a pipeline only with zero 0 or 1", Row.framework)
    lacks_vp = rule((Row.virtual_stages > 1) & (~Has.has_vp | (Row.pp == 1)), "There is no pipeline to interleave.",
                    "virtual_stages={} needs a pp above 1, in megatron or torchtitan", Row.virtual_stages)
    empty_chunks = rule((Row.virtual_stages > 1) & (Row.pp * Row.virtual_stages > Shape.layers + 2),
                        "A chunk would have no layer, nor the embedding or the head.",
                        "pp={} with virtual_stages={} is more than the {} layers",
                        Row.pp, Row.virtual_stages, Shape.layers)
    uneven_steps = rule(
        (State.micro_batches % 1 != 0) | (Recipe.states_grad_accum & (State.micro_batches != Row.grad_accum)),
        "The global batch does not multiply out.",
        "global_batch_size {} is not batch_size {} × {} copies of the model × {}", Row.global_batch_size,
        Row.batch_size, Rank.dp,
        text(Recipe.states_grad_accum, say("grad_accum {}", Row.grad_accum), "a whole grad_accum"))
    uneven_rounds = rule((Row.virtual_stages > 1) & (State.micro_batches % Row.pp != 0),
                         "An interleaved schedule takes micro-batches in rounds.",
                         "virtual_stages={} needs a grad_accum that is a multiple of pp={}", Row.virtual_stages, Row.pp)
    lacks_host = rule(Host.least_host_bytes > Gpu.fixed_host_gb * 1e9, "The host that is built in is too small.",
                      "offload takes {} GB of host memory for each GPU, and {} has {} GB beside its own",
                      (Host.least_host_bytes / 1e9).round(), Row.gpu, Gpu.fixed_host_gb)
    uneven_context = rule((Row.cp > 1) & (Row.sequence_length % (2 * Row.cp) != 0),
                          "The sequence does not split into two chunks a rank.",
                          "cp={} needs a sequence_length that is a multiple of twice that", Row.cp)


class AnyDevice(Quantities):
    lacks_bfloat16 = rule(Native.is_bfloat16 & Gpu.bf16_tflops.is_null() & Native.gpu_named, "The GPU lacks bfloat16.",
                          "{} has no bfloat16; use float16", Row.gpu)
    lacks_kernels = rule(
        Gpu.feature_level < Has.least_level, "The GPU is of a maker or an age that the recipe does not start on.",
        "{} {}", Row.gpu,
        text(Native.is_amd, Rules.amd_refusal, text(Native.is_intel, Rules.intel_refusal, Rules.nvidia_refusal)))


class TrainedDevice(Quantities, only="training"):
    lacks_fp8 = rule(Native.is_fp8 & ~Native.native_format, "The GPU lacks fp8.", "{} cannot multiply in fp8", Row.gpu)
# fmt: on


class Support(Quantities):
    bad_scenario = varies("Whether the scenario breaks a rule on any layout and GPU.", FLAG)
    bad_layout = varies("Whether the layout breaks a rule.", FLAG)
    bad_device = varies("Whether the GPU breaks a rule.", FLAG)
    unsupported = flag(bad_scenario | bad_layout | bad_device, "Whether the job cannot start.")
    unsupported_reason = varies("The first rule that it breaks.", TEXT)
    caveat = varies("What it takes to start this option, where that is more than its launcher.", TEXT)


class Served(Support, only="inference"):
    scenario = AnyScenario, ServedScenario, FeatureScenario, ScenarioChecks
    layout = AnyLayout, ServedLayout, FeatureLayout, LayoutChecks, ServingChecks
    bad_scenario = redefine(any_broken(*scenario))
    bad_layout = redefine(any_broken(*layout))
    bad_device = redefine(any_broken(AnyDevice, DeviceChecks))
    unsupported_reason = redefine(first_reason(*scenario, *layout, AnyDevice, DeviceChecks))
    caveat = redefine(every_caveat(Caveats, ClaimCaveats, ServingCaveats))


class Queued(Served, only="inference queued"):
    caveat = redefine(every_caveat(Caveats, ClaimCaveats, ServingCaveats, LoadCaveats))


class Trainable(Support, only="training"):
    scenario = AnyScenario, TrainedScenario, ScenarioChecks
    layout = AnyLayout, TrainedLayout, LayoutChecks, TrainingChecks
    bad_scenario = redefine(any_broken(*scenario))
    bad_layout = redefine(any_broken(*layout))
    bad_device = redefine(any_broken(AnyDevice, TrainedDevice, DeviceChecks))
    unsupported_reason = redefine(first_reason(*scenario, *layout, AnyDevice, TrainedDevice, DeviceChecks))
    caveat = redefine(every_caveat(Caveats, ClaimCaveats, TrainingCaveats))
