"""The columns of a scenario sheet. The reader, the defaults, the form, the starter and the manual follow from these."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from gauge_batch.schema.column import NUMERIC_KINDS, YEARLY, Column, Kind, words
from gauge_batch.schema.offers import HOURS_PER_MONTH
from gauge_batch.schema.quantity import FLAG, RATIO, TEXT, Quantities, given, names

DEFAULT_SEQUENCE_TOKENS = 2048
DEFAULT_OUTPUT_TOKENS = 256
MAX_TOKENS = 2**27
MAX_BATCH = 2**20
MAX_GPUS = 2**20

_LENGTH: dict[str, Any] = {"unit": "tokens", "high": MAX_TOKENS, "usual_low": 64, "measure": "tokens/request"}
_MEAN = "avg average mean typical"
_AT_MOST = "< ≤ = under within"
_FLOATS = {"float32": "fp32 f32 float 32 32bit single", "float16": "fp16 f16 half", "bfloat16": "bf16 bfloat",
           "fp8": "float8 e4m3 fp8e4m3 float8e4m3fn fp8e5m2 float8e5m2"}  # fmt: skip
_WEIGHTS = _FLOATS | {"int8": "8bit i8 w8a8 w8a16 8 q8 q80", "int4": "4bit i4 w4a16 4 q4", "nf4": "bnb4bit bnbnf4",
                      "awq": "awqint4 int4awq", "gptq": "gptqint4 int4gptq", "mxfp4": "", "nvfp4": "fp4"}  # fmt: skip
LOOSE_FORMATS = ("q8", "q80", "q4", "fp4")  # each names several formats, so a note says which is taken
_OWN = "the model's"
_SERVING: dict[str, Any] = {"only": "inference", "later": True}
_PERCENTILE: dict[str, Any] = _SERVING | {
    "unit": "%", "low": 0.5, "high": 99.99, "case": True, "measure": "%", "remarks": "p th",
    "named": {"median": 50.0, "mean": None, "average": None, "avg": None},
}  # fmt: skip
_IN_TIME: dict[str, Any] = {"case": True, "later": True}
_MONTH: dict[str, Any] = _IN_TIME | {"unit": "month", "high": 1200, "remarks": "m mo number from"}
_MONTH_DAYS = HOURS_PER_MONTH / 24
_HOW_OFTEN = {
    "once": None, "one-off": None, "daily": _MONTH_DAYS, "nightly": _MONTH_DAYS, "weekly": _MONTH_DAYS / 7,
    "monthly": 1, "quarterly": 1 / 3, "yearly": 1 / 12, "annually": 1 / 12,
}  # fmt: skip
OWN_HEAD, ADDED_HEAD = "mtp", "eagle"  # the drafts that are no model of their own


def cell(
    kind: Kind, help: str, default: str = "", aliases: str = "", choices: Mapping[str, str] | None = None,
    *, unit: str = "", borrowed: str = "", remarks: str = "", **more: Any,
) -> pl.Expr:  # fmt: skip
    """Spellings are set apart by spaces, and `more` holds the other fields of `Column`."""
    spellings = {value: words(others) for value, others in (choices or {}).items()}
    column = Column("", kind, help, default, words(aliases), choices=spellings, borrowed=words(borrowed),
                    remarks=words(f"{remarks} {'' if 'measure' in more else unit}"), **more)  # fmt: skip
    usual = {"flag": FLAG, "share": RATIO, "percent": "%"}.get(kind, "" if kind in NUMERIC_KINDS else TEXT)
    return given(help, unit or usual, detail=column)


# fmt: off
class Labels(Quantities, origin="sheet"):
    id = cell("label", "Your label, carried to every output.", "the row's number, from 1",
              "scenario name scenario_name scenario_id label job job_name")
    group = cell("label", "Rows with one label here are alternatives for one job: the order counts the best.",
                 aliases="alternatives alternative_group")
    time_share = cell("label", "Jobs with one label here take turns, so on one GPU type they need only the largest "
                      "job's GPUs.", "jobs run at the same time")


class Model(Quantities, origin="sheet"):
    model = cell("model", "A preset, a Hugging Face id, or the path of a config.json or its folder.",
                 aliases="model_name model_id model_name_or_path llm base_model hf_model", label="Model",
                 borrowed="model_path hf_id hf_model_id huggingface_id repo_id pretrained_model_name_or_path llm_model")
    model_size = cell("billions", "Billions of parameters, for a model known by size and shape alone.",
                      "counted from the shape", "params model_params billion_parameters", unit="billions", low=1e-4,
                      measure="parameters", high=1e5)
    model_type = cell("choice", "The architecture of a custom shape, as in config.json.", "llama", sets="model_type")
    hidden_size = cell("count", "Width of the residual stream.", _OWN, "hidden hidden_dim d_model n_embd",
                       unit="elements", high=2**20, usual_low=256, sets="hidden", remarks="d")
    num_hidden_layers = cell("count", "Layers.", _OWN, "layers num_layers n_layer n_layers", high=4096, sets="layers",
                             borrowed="num_decoder_layers decoder_layers")
    num_attention_heads = cell("count", "Query heads.", _OWN, "heads num_heads attention_heads n_head n_heads",
                               high=2**14, sets="heads", remarks="q query")
    num_key_value_heads = cell("count", "Key and value heads.", _OWN, "kv_heads num_kv_heads n_kv_heads", high=2**14,
                               sets="kv_heads")
    head_dim = cell("count", "Width of one head.", _OWN, "head_size", unit="elements", high=2**16, sets="head_dim")
    intermediate_size = cell("count", "Width of the MLP.", _OWN, "ffn_dim ffn_size ffn_hidden_size mlp_size",
                             unit="elements", high=2**22, usual_low=256, sets="mlp_width")
    vocab_size = cell("count", "Vocabulary.", _OWN, "vocab vocabulary", unit="tokens", high=2**24, usual_low=1000,
                      sets="vocab")
    tie_word_embeddings = cell("flag", "Whether the output head is the embedding.", _OWN,
                               "tied tied_embeddings tie_embeddings", sets="tied")
    max_position_embeddings = cell("count", "Longest context; set it to declare an extended one.", _OWN,
                                   "max_positions context_limit", sets="context", **_LENGTH)


class Work(Quantities, origin="sheet"):
    mode = cell("choice", "Training or inference.",
                "training if the row names an optimizer, a method, an objective, a global batch or train_tokens",
                "workload_type", {"training": "train finetune finetuning pretraining pretrain",
                                  "inference": "infer serving serve agg aggregated"})
    framework = cell("choice", "A named bundle of defaults and bookkeeping.",
                     "transformers in training, vllm in inference", "engine backend serving_engine",
                     {"transformers": "hf huggingface trainer hftransformers", "deepspeed": "", "torchtitan": "",
                      "megatron": "megatronlm megatroncore", "nanotron": "", "llm-foundry": "", "llm.c": "",
                      "vllm": "", "sglang": "sgl", "tensorrt-llm": "trtllm tensorrt", "textbook": ""},
                     borrowed="inference_engine serving_framework inference_framework")
    tuning = cell("choice", "default: the framework as it comes. tuned: set up as in a vendor's best recipe.",
                  "default", choices={"default": "defaults untuned stock", "tuned": "optimised optimized"},
                  fill="default", later=True)
    objective = cell("choice", "sft: any next-token training. dpo: batch_size counts pairs. grpo: it counts "
                     "completions of output_length.", "sft", "training_objective",
                     {"sft": "supervised pretraining pretrain nexttoken", "dpo": "", "grpo": ""}, fill="sft",
                     only="training", case=True, later=True)
    precision = cell("choice", "Number format of the weights.",
                     "a quantised checkpoint's own in inference, otherwise bfloat16",
                     "dtype torch_dtype data_type weight_dtype weight_precision",
                     _WEIGHTS, label="Precision", borrowed="weights_dtype weight_format weights_precision")
    mixed_precision = cell("choice", "pure: all state in precision. autocast: all state in float32. master: 16-bit "
                           "weights beside a float32 copy.", "master with adapters, otherwise the framework's",
                           choices={"pure": "", "autocast": "amp", "master": "masterweights"}, only="training")
    batch_size = cell("count", "Sequences in one replica at once: the micro-batch, or concurrent requests. Under a "
                      "load, the most that it admits.",
                      "1, or for a load as many as the cache holds; searched under a load or a global batch",
                      "batch bs micro_batch micro_batch_size mbs per_device_train_batch_size concurrency "
                      "concurrent_requests", unit="sequences", high=MAX_BATCH, searched=True,
                      label="Batch size", measure="sequences/gpu",
                      remarks="micro mini local replica rank concurrent users prompts peak",
                      borrowed="max_num_seqs max_batch_size micro_bs per_device_batch_size batch_size_per_gpu bsz "
                      "train_micro_batch_size_per_gpu local_batch_size per_gpu_batch_size")
    sequence_length = cell("count", "Tokens in a sequence: prompt, images and output together.", "2048",
                           "seq_len seq seq_length sequence sequence_len context context_length context_len ctx "
                           "ctx_len context_window max_seq_len max_seq_length max_model_len",
                           fill=DEFAULT_SEQUENCE_TOKENS, case=True, label="Sequence length (tokens)",
                           borrowed="context_size ctx_size n_ctx num_ctx max_context max_context_length max_length "
                           "cutoff_len max_sequence_length sequence_size",
                           remarks="total prompt input output completion response and plus with out peak window",
                           **_LENGTH)
    prompt_length = cell("count", "Prompt tokens; with output_length it stands for sequence_length.", "",
                         "isl prompt prompt_len prompt_tokens input_length input_len input_tokens "
                         "input_sequence_length", borrowed="prompt_size input_size in_len in_tokens tokens_in "
                         "random_input_len max_input_len prefill_tokens num_prefill_tokens input in", remarks=_MEAN,
                         **_LENGTH)
    output_length = cell("count", "How many of the tokens are generated (inference and grpo).",
                         "256, or half of a shorter sequence; in grpo, three quarters",
                         "osl output output_len output_tokens max_new_tokens generated_tokens output_sequence_length",
                         borrowed="token_size output_size out_len out_tokens tokens_out completion_tokens gen_len "
                         "generation_length response_length response_tokens random_output_len max_output_len "
                         "decode_tokens num_decode_tokens n_predict num_predict completion response out",
                         case=True, only="inference", remarks=f"generated response completion {_MEAN}", **_LENGTH)
    grad_accum = cell("count", "Micro-batches per optimizer step.",
                      "what global_batch_size leaves; else 1, or the least that the framework's pipeline takes",
                      "gradient_accumulation gradient_accumulation_steps grad_accum_steps grad_acc",
                      borrowed="ga gas acc_steps accumulation_steps grad_accumulation", remarks="steps",
                      unit="micro-batches", high=2**20, fill=1, only="training")
    global_batch_size = cell("count", "Sequences in one optimizer step, over all GPUs.", "follows from the layout",
                             "global_batch gbs effective_batch_size total_batch_size global_train_batch_size",
                             unit="sequences", high=2**24, only="training", later=True, measure="sequences",
                             remarks="total effective step", borrowed="batch_size_global batch_global batch_size_total")
    virtual_stages = cell("count", "Interleaved pipeline chunks in each stage.", "searched; 1 in estimate",
                          "vp vpp virtual_pipeline virtual_pipeline_model_parallel_size vp_size vpp_size",
                          unit="chunks", high=2**12,
                          only="training", searched=True, later=True)
    gpus_per_node = cell("count", "GPUs in a node, for this row only.", "the catalogue's", unit="GPUs", high=128,
                         later=True)
    optimizer = cell("choice", "The optimizer; none for inference.", "adamw in training", "optimiser optim",
                     {"adamw": "adam adamwfused fusedadam fusedadamw adamwtorchfused", "adamw_foreach": "adamwtorch",
                      "adamw_8bit": "quantizedadamw quantisedadamw qadamw adamwbnb8bit pagedadamw8bit adam8bit "
                                    "8bitadamw 8bitadam",
                      "sgd": "", "sgd_momentum": "sgdm momentum sgdwithmomentum", "adafactor": "", "lion": "",
                      "muon": "", "none": ""}, label="Optimizer (blank to serve)")
    trainable_params = cell("percent", "Percent of the parameters that train.", "100",
                            "trainable trainable_percent trainable_share", low=1e-6, high=100, fill=100.0,
                            only="training", in_recipe=True, measure="%", label="Trainable share (%)")
    method = cell("choice", "Full training, or adapters over frozen weights.", "full",
                  "training_method finetuning_method tuning_method peft",
                  {"full": "fullfinetune fullfinetuning fft", "lora": "", "qlora": ""}, only="training",
                  borrowed="adapter finetuning_type")
    lora_rank = cell("count", "Rank of the adapters.", "16", "lora_r", unit="elements", high=2**14, in_recipe=True,
                     remarks="r")
    lora_targets = cell("choice", "Which linear layers get adapters.", "all", "target_modules lora_target_modules",
                        {"qv": "qprojvproj", "attention": "attn qkvo qprojkprojvprojoproj", "all": "alllinear"})
    checkpointing = cell("choice", "Activation recomputation.", "plan tries none and full; estimate takes none",
                         "gradient_checkpointing activation_checkpointing grad_checkpointing recompute",
                         {"none": "no false off 0", "selective": "", "full": "yes true on 1"}, only="training",
                         searched=True)
    attention = cell("choice", "flash never stores the score matrix; eager does; math does in float32.",
                     "flash; eager in textbook", "attn attn_implementation attention_kernel",
                     {"flash": "flashattention flashattention2 flashattention3 flashattn flash2 fa2 fa3 sdpa",
                      "eager": "", "math": ""})
    loss = cell("choice", "Whole logits in float32, or a fused or chunked cross-entropy.", "the framework's",
                choices={"standard": "", "fused": "chunked liger"}, only="training")
    offload = cell("choice", "What moves to host memory.", "none", "cpu_offload offloading",
                   {"none": "no false off", "optimizer": "optimiser", "all": ""}, fill="none")
    allocator = cell("allocator", "PyTorch allocator options, joined by + or pasted as key:value,key:value.",
                     "the framework's", "pytorch_cuda_alloc_conf pytorch_alloc_conf",
                     {"default": "", "expandable_segments": "", "roundup_power2_divisions": ""})
    kv_precision = cell("choice", "Number format of the KV cache.",
                        "the one that a checkpoint names; otherwise 16-bit, or float32 for a float32 model",
                        "kv_dtype kv_cache_dtype kv_cache_precision",
                        _FLOATS | {"int8": "8bit", "int4": "4bit", "nvfp4": ""}, only="inference",
                        borrowed="kv_quantization kv_cache_quantization kv_quant kv_cache_quant")
    gpu_memory_utilization = cell("share", "The serving engine's share of memory.", "the framework's",
                                  "gpu_memory_utilisation mem_fraction_static gpu_mem_util", low=0.01, high=1)
    max_batched_tokens = cell("count", "The serving engine's prefill chunk.", "the framework's",
                              "max_num_batched_tokens chunked_prefill_size max_num_tokens", **_LENGTH)


class Features(Quantities, origin="sheet"):
    cached_prompt_share = cell("share", "Share of the prompt's tokens that the prefix cache already has.", "0",
                               "prefix_cache_hit_rate cache_hit_rate prefix_hit_rate", low=0, high=1, case=True,
                               **_SERVING)
    shared_prefix = cell("flag", "Whether those tokens are one prefix that all requests share, and so are stored once.",
                         "no", **_SERVING)
    draft_tokens = cell("count", "Speculative decoding: tokens drafted in a step; 0 for none.", "3, with a draft",
                        "num_speculative_tokens speculative_tokens max_draft_len", unit="tokens", low=0, high=64,
                        in_recipe=True, named={"off": 0, "no": 0}, **_SERVING)
    acceptance_length = cell("number", "Mean tokens that such a step yields, the target's own included.",
                             "as if 60% of drafted tokens were accepted", "accept_length mean_acceptance_length",
                             unit="tokens a step", high=65, in_recipe=True, case=True, **_SERVING)
    draft_model = cell("model", "A separate draft model; mtp for the model's own head; or eagle for an added one.",
                       "a head of one layer", "speculative_model", **_SERVING)
    lora_adapters = cell("count", "Adapters that a serving replica holds, at lora_rank.", "0", "max_loras",
                         unit="adapters", low=0, high=2**16, in_recipe=True, case=True, **_SERVING)


class Placement(Quantities, origin="sheet"):
    gpu = cell("gpu", "A catalogue id, or a name people use for it.", "searched",
               "gpu_type gpu_model gpu_name accelerator hardware device",
               borrowed="system gpu_sku card chip device_type accelerator_type hardware_type")
    gpus = cell("count", "Devices in the training job, or in one serving replica.", "searched",
                "num_gpus n_gpus gpu_count number_of_gpus no_of_gpus world_size", high=MAX_GPUS,
                measure="gpus", remarks="x total replica job peak", searched=True,
                borrowed="number_gpus num_gpu ngpus num_of_gpus gpus_count num_of_hardware num_hardware num_devices "
                "number_of_devices device_count num_accelerators accelerator_count gpu_qty gpu_quantity")
    tp = cell("count", "Tensor parallel size.", "searched", "tensor_parallel tensor_parallel_size tp_size",
              borrowed="tensor_model_parallel_size tensor_parallelism", unit="ranks", high=2**12, searched=True)
    pp = cell("count", "Pipeline parallel size.", "searched", "pipeline_parallel pipeline_parallel_size pp_size",
              borrowed="pipeline_model_parallel_size pipeline_parallelism", unit="ranks", high=2**12, searched=True)
    cp = cell("count", "Context parallel size.", "searched", "context_parallel context_parallel_size cp_size",
              borrowed="context_parallelism", unit="ranks", high=2**12, searched=True)
    ep = cell("count", "Expert parallel size.", "searched", "expert_parallel expert_parallel_size ep_size",
              borrowed="moe_ep_size moe_ep expert_model_parallel_size expert_parallelism", unit="ranks", high=2**12,
              searched=True)
    zero = cell("count", "ZeRO stage, 0 to 3. FSDP full sharding is 3.", "searched", "zero_stage", unit="stage", low=0,
                borrowed="ds_stage deepspeed_stage", high=3, remarks="zerostage", searched=True)


class Pools(Quantities, origin="sheet"):
    attention_dp = cell("count", "Data-parallel attention groups in a replica, each of tp GPUs. Experts are split over "
                        "them all.", "searched; ep / tp where ep is the larger", "attn_dp attn_dp_size dp_attention",
                        borrowed="attention_dp_size",
                        unit="groups", high=2**12, searched=True, **_SERVING)
    prefill_gpus = cell("count", "GPUs of a replica that only prefill; 0 for no split.", "searched for a large job",
                        low=0, high=MAX_GPUS, searched=True, **_SERVING)
    decode_gpus = cell("count", "Those that only decode; tp is then a decode worker's.", "the rest of gpus",
                       high=MAX_GPUS, **_SERVING)
    prefill_tp = cell("count", "Tensor parallel size of a prefill worker.", "tp", unit="ranks", high=2**12,
                      searched=True, **_SERVING)


class Demand(Quantities, origin="sheet"):
    requests_per_s = cell("number", "Peak load to serve.", "",
                          "qps rps peak_qps peak_rps requests_per_second requests_per_sec req/s requests/s "
                          "request_rate", borrowed="peak_load arrival_rate", low=1e-6, measure="requests/s",
                          remarks="peak total", case=True, only="inference")
    average_requests_per_s = cell("number", "Average load over a day, on which costs rest.", "the peak",
                                  "avg_qps average_qps avg_rps average_rps avg_requests_per_s", low=1e-6,
                                  borrowed="mean_qps mean_rps qps_avg rps_avg average_load", measure="requests/s",
                                  remarks="avg mean", case=True, only="inference")
    max_ttft_ms = cell("number", "Limit on the time to first token; under the peak load, if there is one.", "",
                       "max_ttft ttft ttft_ms ttft_limit ttft_slo", low=1e-3, usual_low=10, measure="ms",
                       borrowed="time_to_first_token first_token_latency", remarks=f"{_MEAN} {_AT_MOST}",
                       case=True, only="inference")
    max_tpot_ms = cell("number", "Limit on a request's time per output token, likewise.", "",
                       "max_tpot tpot tpot_ms tpot_limit tpot_slo itl max_itl", low=1e-3, usual_low=10,
                       borrowed="time_per_output_token inter_token_latency tbt", measure="ms/token",
                       remarks=f"{_MEAN} {_AT_MOST}", case=True, only="inference")
    latency_percentile = cell("number", "The percentile of requests that those limits hold for under a load, from 50.",
                              "the mean", "slo_percentile", borrowed="percentile", **_PERCENTILE)
    ttft_percentile = cell("number", "That of max_ttft_ms alone. A header such as p95_ttft_ms sets it.",
                           "latency_percentile", **_PERCENTILE)
    tpot_percentile = cell("number", "That of max_tpot_ms alone.", "latency_percentile", **_PERCENTILE)
    train_tokens = cell("quantity", "Tokens to train on.", "", "training_tokens dataset_tokens", high=1e18,
                        usual_low=1000, borrowed="tokens_to_train num_training_tokens total_training_tokens",
                        measure="tokens", remarks="total dataset", case=True, only="training")
    deadline_days = cell("number", "Days in which to finish them.", "", "deadline", low=1e-4, high=1e5, measure="days",
                         remarks=f"calendar {_AT_MOST}", case=True, only="training")
    runs_per_month = cell("number", "How often a training run is repeated.", "one run in all", "runs/month",
                          unit="runs a month", low=1e-3, high=1e5, measure="runs/month", only="training",
                          named=_HOW_OFTEN, **_IN_TIME)
    start_month = cell("count", "The job's first month, counted from 1.", "1", "first_month", **_MONTH)
    end_month = cell("count", "Its last month. A run with no deadline has until then.", "the horizon's last",
                     borrowed="last_month", named=dict.fromkeys(("ongoing", "open", "open-ended")), **_MONTH)
    growth_per_year = cell("share", "Of the load or of runs_per_month, from start_month on; 0.5 or 50%.", "0",
                           "annual_growth yearly_growth", low=-0.99, high=10, remarks=YEARLY, named={"flat": 0},
                           **_IN_TIME)
    measured_tokens_per_s_per_gpu = cell("number", "Throughput that you measured on the row's gpu, gpus and "
                                         "batch_size; it replaces the estimate. In serving, count output tokens alone.",
                                         "", "measured_throughput", low=1e-3,
                                         measure="tokens/s/gpu")


class Borrowed(Quantities, origin="sheet"):
    """Other tools' columns that are not quite one of ours. The reader folds them into those."""

    quantization = cell("choice", "Takes the place of precision, unless it is none.", "",
                        "quantisation quant quantization_method weight_quantization quant_type",
                        _WEIGHTS | {"none": "no off unquantized"}, later=True)
    concurrent_users = cell("count", "Requests in flight in one replica; it takes the place of batch_size.", "",
                            "users num_users concurrent_sessions simultaneous_users max_concurrency",
                            borrowed="concurrency conc concurrent_requests", unit="users", high=MAX_BATCH,
                            remarks="peak", measure="users", later=True)
    input_output_length = cell("count", "One length for both prompt_length and output_length.", "", "in_out_length",
                               later=True, **_LENGTH)
    task = cell("choice", "Stands for mode, and for method.", "", "task_type",
                {"training": "train pretrain pretraining sft finetune finetuning full", "lora": "", "qlora": "",
                 "inference": "infer serving serve"}, later=True)
# fmt: on


class Row(Labels, Model, Work, Features, Placement, Pools, Demand):
    """A scenario's cells, with their defaults filled in and with what the search chose."""


def columns_of(*groups: type[Quantities]) -> dict[str, Column]:
    return {each.name: replace(each.detail, name=each.name) for group in groups for each in group.declared}


SCENARIO_COLUMNS = columns_of(Labels, Model, Work, Features, Placement, Pools, Demand, Borrowed)
SHAPE_NAMES = tuple(columns_of(Model))
LAYOUT_NAMES = tuple(name for name, column in columns_of(Placement).items() if column.searched)
POOL_NAMES = tuple(name for name, column in columns_of(Pools).items() if column.searched)
SEARCHED_NAMES = tuple(name for name, column in SCENARIO_COLUMNS.items() if column.searched)
FOLDED_NAMES = (*names(Row.prompt_length, Row.decode_gpus), *columns_of(Borrowed))  # by the reader, into others
SETTLED_COLUMNS = {
    name: column for name, column in columns_of(Work, Features, Demand).items() if name not in FOLDED_NAMES
}
# Choices are settled once for all the rows that share them; numbers differ from row to row.
RECIPE_NAMES = tuple(
    name
    for name, column in SETTLED_COLUMNS.items()
    if not column.searched and (column.in_recipe or column.kind not in NUMERIC_KINDS)
)
ROW_NUMBERS = tuple(name for name in SETTLED_COLUMNS if name not in (*RECIPE_NAMES, *SEARCHED_NAMES))
