"""Conditions that only some frameworks or models are held to. support.toml says which, and on what source."""

import polars as pl

from gauge_batch.estimator.memory.activations import Activations
from gauge_batch.estimator.memory.buffers import Buffers
from gauge_batch.estimator.memory.peak import Memory
from gauge_batch.estimator.memory.state import Each, State, Trained
from gauge_batch.estimator.memory.weights import Packed, Rank
from gauge_batch.estimator.replica import Replica
from gauge_batch.estimator.support.formats import Native
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.expressions import figure, least, say, text, when
from gauge_batch.schema.facts import Drafter, Format, Framework, Gpu, Recipe, Rules, Shape
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import FLAG, TEXT, Quantities, Quantity, declare, formula
from gauge_batch.schema.scenario import Row

USUAL_GROUP = 128  # of an AWQ or GPTQ checkpoint whose own settings are not known
LEAST_EXPERT_GROUP = 32  # engines narrow the experts' groups as far as this, to suit a shard
VOCAB_PADDING = 64
LARGEST_USUAL_BATCH_TOKENS = 2**24  # that of Llama 3.1 405B
FEWEST_STEPS = 100
TOLD_PADDING = 1.2
FEW_COMPLETIONS = 16  # for each GPU
USUAL_HOST_GIB = 256  # for each GPU; instances.csv has more for few of them


def rule(broken: pl.Expr, meaning: str, sentence: str, *values: pl.Expr) -> pl.Expr:
    """A condition, its meaning, and the sentence that shows its values."""
    return formula(broken.fill_null(False), meaning, FLAG, detail=say(sentence, *values))


def check(name: str, broken: pl.Expr, meaning: str, sentence: str, *values: pl.Expr) -> pl.Expr:
    """A rule that holds where the table names it. The table's words fill the sentence's last gap."""
    words = Quantity(f"What the rule that checks `{name}` says.", TEXT, origin="support.toml", name=f"{name}_rule")
    # A flag of its own, so that no text is carried to the search's many rows.
    holds = Quantity(f"Whether a rule checks `{name}`.", FLAG, pl.col(words.name).is_not_null(), name=f"checks_{name}")
    for quantity in (words, holds):
        declare(quantity, owner=Rules)
    return rule(pl.col(holds.name) & broken, meaning, sentence, *values, pl.col(words.name))


class Scaled(Quantities):
    block_width = formula(
        when(Packed.as_stored, Shape.checkpoint_block_width, when(Row.precision.is_in(["awq", "gptq"]), USUAL_GROUP)),
        "Inputs that share a scale. A format that is made at loading suits any layout, and has 0.",
    )
    scaled_width = formula(
        when(Packed.as_stored, Shape.split_width, Shape.padded_split_width),
        "What those groups must divide, once tp has.",
    )


class Batch(Quantities, only="training"):
    global_tokens = formula(Activations.micro_tokens * State.micro_batches * Rank.dp, "In one optimizer step.")


class Host(Quantities, only="training"):
    least_host_bytes = formula(
        Figure.host_memory_bytes / Constant.host_pinning_factor, "What offload takes, with no room for pinned copies."
    )
    stacked_bytes = formula(Shape.expert_parameters * Format.compute_bytes, "The experts, as one process loads them.")


class Restart(Quantities, only="training"):
    resumed_bytes = formula(
        Figure.needed_bytes - Memory.transient_bytes + Buffers.resuming_bytes, "The need while a checkpoint loads."
    )


# fmt: off
class ScenarioChecks(Quantities):
    past_context = check(
        "context", (Shape.context > 0) & (Row.sequence_length > Shape.context),
        "The sequence is longer than the model takes.",
        "sequence_length {} is past the model's context limit of {} tokens; {}", Row.sequence_length, Shape.context)


class LayoutChecks(Quantities):
    has_pipeline = check("pipeline", Row.pp > 1, "A pipeline cannot take the model.", "pp={}: {}", Row.pp)
    has_context = check("split_context", Row.cp > 1, "The model's context cannot be split.", "cp={}: {}", Row.cp)
    repeats_kv_heads = check(
        "kv_heads", Shape.kv_heads % Row.tp != 0, "KV heads would have to repeat.",
        "tp={} does not divide the {} KV heads; {}", Row.tp, Shape.kv_heads)
    uneven_widths = check(
        "widths", (Shape.split_width % Row.tp != 0) | (Rank.rank_expert_width % 1 != 0),
        "A matrix does not split evenly.", "tp={} does not divide the width of each MLP; {}", Row.tp)
    uneven_state = check(
        "state_heads", Shape.state_parts % Row.tp != 0, "The recurrent state does not split evenly.",
        "tp={} does not divide the {} heads or groups of the recurrent layers; {}", Row.tp, Shape.state_parts)
    uneven_experts = check(
        "experts", Shape.experts % Row.ep != 0, "The experts do not split evenly.",
        "ep={} does not divide the {} experts; {}", Row.ep, Shape.experts)


class ServingChecks(Quantities, only="inference"):
    uneven_vocab = check(
        "vocab", (Shape.vocab / VOCAB_PADDING).ceil() * VOCAB_PADDING % Row.tp != 0,
        "The padded vocabulary does not split evenly.",
        "tp={} does not divide the vocabulary of {}; {}", Row.tp, Shape.vocab)
    splits_blocks = check(
        "blocks",
        (Row.tp > 1) & (Packed.dense_bits < 16) & (Scaled.block_width > 0)
        & (Scaled.scaled_width / Row.tp % Scaled.block_width != 0),
        "Weights that share a scale would straddle two ranks.",
        "tp={} would split the {} weights' groups of {}; {}", Row.tp, Row.precision, Scaled.block_width)
    splits_expert_blocks = check(
        "expert_blocks",
        (Rank.expert_shards > Row.ep) & (Scaled.block_width > 0) & (Rank.rank_expert_width % LEAST_EXPERT_GROUP != 0),
        "The experts' groups cannot be narrowed to suit a shard.",
        "tp={} would split the experts' {} groups; {}", Row.tp, Row.precision)
    partial_ep = check(
        "partial_ep", (Row.ep > 1) & (Row.ep < Rank.expert_shards), "Experts are spread over only some of the ranks.",
        "ep={} is less than the {} ranks; {}", Row.ep, Rank.expert_shards)
    partial_attention = check(
        "partial_attention", (Row.tp > 1) & (Row.attention_dp > 1), "Attention is split over only some of the ranks.",
        "attention_dp={} goes with tp={}; {}", Row.attention_dp, Row.tp)
    small_budget = check(
        "token_budget", Row.max_batched_tokens < Replica.group_requests, "A step has no token for each request.",
        "max_batched_tokens {} is less than the batch of {}; {}", Row.max_batched_tokens, Replica.group_requests)
    other_vocab = check(
        "draft_vocab", Recipe.drafts & (Drafter.vocab != Shape.vocab), "The draft has another vocabulary.",
        "the draft's vocabulary of {} is not the model's {}; {}", Drafter.vocab, Shape.vocab)
    drafts_pipeline = check(
        "draft_pipeline", Recipe.drafts & (Row.pp > 1), "A pipeline cannot take a draft.", "pp={}: {}", Row.pp)
    groups_attention = check(
        "attention_groups", Row.attention_dp > 1, "Attention cannot be data-parallel.",
        "attention_dp={}: {}", Row.attention_dp)
    scatters_tokens = check(
        "scattered_tokens", (Row.tp > 1) & (Row.attention_dp > 1) & (Row.ep > 1),
        "Each rank would send the experts its own part of a sequence.",
        "tp={} with attention_dp={} and ep={}: {}", Row.tp, Row.attention_dp, Row.ep)
    has_pools = check(
        "pools", Replica.is_split, "Prefill cannot have a pool of its own.",
        "prefill_gpus={} makes separate pools; {}", Row.prefill_gpus)
    pipes_pools = check(
        "piped_pools", Replica.is_split & (Row.pp > 1), "Separate pools cannot be pipelines.",
        "pp={} with separate pools: {}", Row.pp)
    splits_prefill_blocks = rule(
        Replica.is_split & (Row.prefill_tp > 1) & (Packed.dense_bits < 16) & (Scaled.block_width > 0)
        & (Scaled.scaled_width / Row.prefill_tp % Scaled.block_width != 0),
        "Weights that share a scale would straddle two ranks of a prefill worker.",
        "prefill_tp={} would split the {} weights' groups of {}", Row.prefill_tp, Row.precision, Scaled.block_width)


class TrainingChecks(Quantities, only="training"):
    few_micro_batches = check(
        "micro_batches", State.micro_batches < Row.pp - Framework.idle_stages,
        "The pipeline's schedule lacks micro-batches.",
        "pp={} needs a grad_accum of {} or more; {}", Row.pp, Row.pp - Framework.idle_stages)
    uneven_state_context = check(
        "state_context", Shape.state_parts % (Row.tp * Row.cp) != 0,
        "The recurrent state does not split with the context.",
        "tp × cp = {} does not divide the {} heads of the recurrent layers; {}", Row.tp * Row.cp, Shape.state_parts)
    uneven_context_heads = check(
        "context_heads", (Row.cp > 1) & (Shape.kv_heads % (Row.tp * Row.cp) != 0),
        "The KV heads do not split with the context.",
        "tp × cp = {} does not divide the {} KV heads; {}", Row.tp * Row.cp, Shape.kv_heads)
    unsharded_experts = check(
        "expert_ranks", (State.stage == 0) & (Row.tp * Row.cp % Row.ep != 0), "Copies of the model lend ep no ranks.",
        "ep={} needs zero 2 or 3; {}", Row.ep)
    splits_experts = check(
        "whole_experts", Row.tp > Row.ep, "An expert would be split.", "tp={} needs an ep as large; {}", Row.tp)
    uneven_micro_batch = check(
        "micro_batch", Row.batch_size * Row.sequence_length % (Row.tp * when(Row.cp > 1, 2 * Row.cp, 1.0)) != 0,
        "A micro-batch's tokens do not split evenly.",
        "a micro-batch of {} tokens does not split over tp={} and cp={}; {}",
        Row.batch_size * Row.sequence_length, Row.tp, Row.cp)
    uneven_sequence = check(
        "sequence", Row.sequence_length / Row.cp % Row.tp != 0, "The sequence does not split evenly.",
        "a sequence of {} tokens does not split over tp={}; {}", Row.sequence_length, Row.tp)
    checkpoints_alone = check(
        "lone_checkpointing", (Row.gpus == 1) & (Row.checkpointing != "none"), "Only sharding turns checkpointing on.",
        "checkpointing needs two GPUs or more; {}")
    shards_state = check("sharded_state", State.stage > 0, "The state cannot be sharded.", "zero={}: {}", State.stage)
    shards_weights = check("zero_3", State.stage == 3, "The weights cannot be sharded.", "zero=3: {}")


class DeviceChecks(Quantities):
    lacks_native = check(
        "native", ~Native.native_format, "The framework needs a GPU that multiplies in the weights' format.",
        "{} cannot multiply in {}, {}", Row.gpu, Row.precision)
    is_cdna2 = check("cdna2", Gpu.generation == "cdna2", "The GPU is of the MI200 series.", "on {}, {}", Row.gpu)
    is_gaudi = check("gaudi", Gpu.generation == "gaudi", "The GPU is a Gaudi.", "on {}, {}", Row.gpu)


class Caveats(Quantities):
    """These start, and the reader is told what it takes."""

    on_volta = check("volta", Native.is_nvidia & (Gpu.feature_level < 75), "The GPU is a Volta.", "on {}, {}", Row.gpu)
    on_blackwell = check(
        "blackwell", Native.is_nvidia & (Gpu.feature_level >= 100), "The GPU is a Blackwell.", "on {}, {}", Row.gpu)
    on_small_chip = check(
        "small_chip", Gpu.feature_level.is_in([89.0, 120.0]), "The GPU is an Ada, or a Blackwell of its kind.",
        "on {}, {}", Row.gpu)
    lacks_grouped_kernel = check(
        "grouped_kernel", (Native.is_nvidia & (Gpu.feature_level < 80)) | (Row.precision == "float32"),
        "FlashAttention does not run.", "on {} in {}, {}", Row.gpu, Row.precision)
    takes_older_head = check("older_head", Recipe.drafts, "The engine takes no EAGLE-3 head for this model.", "{}")
    asks_pipeline = check("asked_pipeline", Row.pp > 1, "There is a pipeline.", "pp={} {}", Row.pp)


class TrainingCaveats(Quantities, only="training"):
    asks_zero_1 = check("zero_1", State.stage == 1, "The optimizer alone is sharded.", "zero=1 {}")
    shards_optimizer = check(
        "sharded_optimizer", State.stage >= 2, "The optimizer cannot step FSDP's shards.",
        "{} at zero={} {}", Row.optimizer, State.stage)
    asks_selective = check(
        "selective", Row.checkpointing == "selective", "Some operations are recomputed.", "checkpointing selective {}")
    lacks_liger = check(
        "liger", (Row.loss == "fused") & (Row.objective == "sft"), "The Trainer cannot fuse it.", "loss fused {}")
    breaks_liger = check(
        "broken_liger",
        (Row.loss == "fused") & (Row.objective == "sft")
        & ((Shape.tower_parameters > 0) | (Trained.merged_parameters > 0)
           | (Recipe.adapters & (State.stage >= 2) & ~Each.has_buckets)),
        "Liger's fused loss would fail.", "loss fused {}")
    chunks_anyway = check(
        "chunked", (Row.loss == "standard") & (Row.objective != "sft"), "The library chunks this loss in any case.",
        "{} is planned with whole logits; {}", Row.objective)
    loads_on_host = check(
        "quantised_loading",
        Format.quantised & (State.stage == 3) & Buffers.is_spread
        & ((State.whole_weights_bytes + Figure.weights_bytes > Figure.peak_allocated_bytes)
           | (Row.objective == "grpo")),
        "The quantised model has no room on a GPU before it is sharded.",
        "each process loads the whole quantised model, {} GiB, before it is sharded; {}",
        (State.whole_weights_bytes / 2**30).round())
    stacks_on_host = check(
        "expert_loading", (State.stage >= 2) & (Host.stacked_bytes > USUAL_HOST_GIB * 2**30 / 2),
        "Loading takes more host memory than many servers have.",
        "each process may stack all the experts in host memory, {} GiB; {}", (Host.stacked_bytes / 2**30).round())
    pads_experts = rule(
        State.padding_factor > TOLD_PADDING, "The experts do not split evenly over the shards.",
        "FSDP pads {} experts to whole ones on {} GPUs, {} times the memory; framework deepspeed does not",
        Shape.experts, State.shard_ranks, figure(State.padding_factor))
    cannot_resume = rule(
        (Figure.needed_bytes <= Gpu.capacity_bytes) & (Restart.resumed_bytes > Gpu.capacity_bytes),
        "The run may start, and yet have no room to load its own checkpoint.",
        "resuming from a checkpoint takes about {} GiB, with the moments held twice; Megatron Bridge takes less",
        (Restart.resumed_bytes / 2**30).round())
    starves_engine = rule(
        (Row.objective == "grpo") & Row.global_batch_size.is_null() & (State.global_batch < FEW_COMPLETIONS * Row.gpus),
        "A small batch leaves the engine little to do at once.",
        "a global batch of {} makes generation slow; state global_batch_size, often 256 or more",
        State.global_batch)
    merges_experts = rule(
        Trained.merged_parameters > 0, "Adapters are added into copies of the experts.",
        "peft copies the experts to add their adapters in, and keeps {} copy; lora_targets attention avoids that",
        text(Activations.recomputes_all, "one layer's", "every layer's"))
    pads_sequence = check(
        "padded_sequence", Row.sequence_length / Row.cp % Row.tp != 0, "The sequence must be padded.",
        "with tp={}, {}", Row.tp)
    raises_grad_accum = rule(
        (State.micro_batches > Row.grad_accum) & Row.global_batch_size.is_null(), "A blank `grad_accum` is raised.",
        "grad_accum is {}, the least that a pipeline of {} stages takes in {}",
        State.micro_batches, Row.pp, Row.framework)
    uneven_nodes = rule(
        (Row.gpus > Gpu.gpus_per_node) & (Row.gpus % (Row.gpus / Gpu.gpus_per_node).ceil() != 0),
        "The nodes cannot each run as many processes.",
        "{} GPUs do not split evenly over nodes of {}, so give the last node a lower --nproc-per-node",
        Row.gpus, Gpu.gpus_per_node)
    strains_host = rule(
        Figure.host_memory_bytes > pl.coalesce(Gpu.fixed_host_gb * 1e9, USUAL_HOST_GIB * 2**30),
        "Offload takes more host memory than is usual.",
        "offload takes {} GiB of host memory for each GPU, which its server may not have",
        (Figure.host_memory_bytes / 2**30).round())
    swells_batch = rule(
        Row.global_batch_size.is_null() & (Rank.dp > 1)
        & (Batch.global_tokens > least(LARGEST_USUAL_BATCH_TOKENS, Row.train_tokens / FEWEST_STEPS)),
        "So many GPUs make a global batch that few would train with.",
        "{} GPUs make a global batch of {} million tokens{}; state global_batch_size to hold it down",
        Row.gpus, figure(Batch.global_tokens / 1e6),
        say(", so the run is {} steps", (Row.train_tokens / Batch.global_tokens).ceil()).fill_null(""))
# fmt: on
