"""The columns of a scenario sheet."""

from gauge_batch.schema.column import Column, by_name, words

DEFAULT_SEQUENCE_TOKENS = 2048
DEFAULT_OUTPUT_TOKENS = 256
MAX_TOKENS = 2**27
MAX_BATCH = 2**20
MAX_GPUS = 2**20

_TOKENS = {"tokens": 1.0, "token": 1.0, "tok": 1.0}
_MS = {"ms": 1.0, "msec": 1.0, "milliseconds": 1.0, "s": 1e3, "sec": 1e3, "seconds": 1e3}
_DAYS = {"d": 1.0, "day": 1.0, "days": 1.0, "w": 7.0, "week": 7.0, "weeks": 7.0, "h": 1 / 24, "hours": 1 / 24}
_RATE = {
    f"{noun}{per}": factor
    for noun in ("", "req", "requests")
    for per, factor in {"/s": 1, "/sec": 1, "/min": 1 / 60, "/h": 1 / 3600, "/hour": 1 / 3600}.items()
} | {"rps": 1.0, "qps": 1.0, "rpm": 1 / 60}
_FLOATS = {
    "float32": words("fp32 f32 float 32 32bit single"),
    "float16": words("fp16 f16 half"),
    "bfloat16": words("bf16 bfloat"),
    "fp8": words("float8 e4m3 fp8e4m3 float8e4m3fn fp8e5m2 float8e5m2"),
}

LABELS = (
    Column(
        "id", "label", "Your label, carried to every output.", "the row's number, from 1",
        words("scenario name scenario_name scenario_id label job job_name"),
    ),
    Column(
        "group", "label", "Rows with one label here are alternatives: the order counts the best.",
        aliases=words("alternatives alternative_group"),
    ),
    Column(
        "time_share", "label",
        "Jobs with one label here take turns, so on one GPU type they need only the largest job's nodes.",
        "jobs run at the same time",
    ),
)  # fmt: skip

SHAPE = (
    Column(
        "model", "model", "A preset, a Hugging Face id that a preset covers, or the path of a config.json.",
        aliases=words("model_name model_id model_name_or_path llm base_model hf_model"),
    ),
    Column(
        "model_size", "billions", "Billions of parameters, for a model known by size and shape alone.",
        "counted from the shape", words("params model_params billion_parameters"), low=1e-4, high=1e5,
    ),
    Column("model_type", "choice", "The architecture of a custom shape, as in config.json.", "llama"),
    Column("hidden_size", "count", "Width of the residual stream.", "the model's",
           words("hidden hidden_dim d_model n_embd"), high=2**20, usual_low=256),
    Column("num_hidden_layers", "count", "Layers.", "the model's",
           words("layers num_layers n_layer n_layers"), high=4096),
    Column("num_attention_heads", "count", "Query heads.", "the model's",
           words("heads num_heads attention_heads n_head n_heads"), high=2**14),
    Column("num_key_value_heads", "count", "Key and value heads.", "the model's",
           words("kv_heads num_kv_heads n_kv_heads"), high=2**14),
    Column("head_dim", "count", "Width of one head.", "the model's", words("head_size"), high=2**16),
    Column("intermediate_size", "count", "Width of the MLP.", "the model's",
           words("ffn_dim ffn_size ffn_hidden_size mlp_size"), high=2**22,
           usual_low=256),
    Column("vocab_size", "count", "Vocabulary.", "the model's", words("vocab vocabulary"), high=2**24,
           usual_low=1000),
    Column("tie_word_embeddings", "flag", "Whether the output head is the embedding.", "the model's",
           words("tied tied_embeddings tie_embeddings")),
    Column("max_position_embeddings", "count", "Longest context; set it to declare an extended one.",
           "the model's", words("max_positions context_limit"), high=MAX_TOKENS, usual_low=64, units=_TOKENS),
)  # fmt: skip

WORK = (
    Column(
        "mode", "choice", "Training or inference.",
        "training if the row names an optimizer, a method or train_tokens", words("workload_type"),
        {"training": words("train finetune finetuning pretraining pretrain"),
         "inference": words("infer serving serve")},
    ),
    Column(
        "framework", "choice", "A named bundle of defaults and bookkeeping.",
        "transformers in training, vllm in inference", words("engine backend serving_engine"),
        {"transformers": words("hf huggingface trainer hftransformers"), "deepspeed": (),
         "torchtitan": (), "megatron": words("megatronlm megatroncore"), "nanotron": (),
         "llm-foundry": (), "llm.c": (), "vllm": (), "sglang": (),
         "tensorrt-llm": words("trtllm tensorrt"), "textbook": ()},
    ),
    Column(
        "precision", "choice", "Number format of the weights.",
        "a quantised checkpoint's own in inference, otherwise bfloat16",
        words("dtype torch_dtype data_type weight_dtype weight_precision"),
        _FLOATS | {"int8": words("8bit i8 w8a8 w8a16 8"), "int4": words("4bit i4 w4a16 4"),
                   "nf4": words("bnb4bit bnbnf4"), "awq": words("awqint4 int4awq"),
                   "gptq": words("gptqint4 int4gptq"), "mxfp4": (), "nvfp4": ()},
    ),
    Column(
        "mixed_precision", "choice",
        "pure: all state in precision. autocast: all state in float32. master: 16-bit weights beside a "
        "float32 copy.",
        "master with adapters, otherwise the framework's",
        choices={"pure": (), "autocast": words("amp"), "master": words("masterweights")},
    ),
    Column(
        "batch_size", "count", "Sequences in one replica at once: the micro-batch, or concurrent requests.",
        "1; searched where a load is stated",
        words("batch bs micro_batch micro_batch_size mbs per_device_train_batch_size concurrency "
              "concurrent_requests"), high=MAX_BATCH,
    ),
    Column(
        "sequence_length", "count", "Tokens in a sequence, prompt and output together.", "2048",
        words("seq_len seq seq_length sequence sequence_len context context_length context_len ctx "
              "ctx_len context_window max_seq_len max_seq_length max_model_len"),
        high=MAX_TOKENS, usual_low=64, units=_TOKENS,
    ),
    Column(
        "prompt_length", "count", "Prompt tokens; with output_length it stands for sequence_length.",
        aliases=words("isl prompt prompt_len prompt_tokens input_length input_len input_tokens "
                      "input_sequence_length"), high=MAX_TOKENS, usual_low=64, units=_TOKENS,
    ),
    Column(
        "output_length", "count", "How many of the tokens are generated (inference).",
        "256, or half of a shorter sequence",
        words("osl output output_len output_tokens max_new_tokens generated_tokens "
              "output_sequence_length"), high=MAX_TOKENS, usual_low=64, units=_TOKENS,
    ),
    Column("grad_accum", "count", "Micro-batches per optimizer step.", "1",
           words("gradient_accumulation gradient_accumulation_steps grad_accum_steps grad_acc"), high=2**20),
    Column(
        "optimizer", "choice", "The optimizer; none for inference.", "adamw in training",
        words("optimiser optim"),
        {"adamw": words("adam adamwfused fusedadam fusedadamw adamwtorchfused"),
         "adamw_foreach": words("adamwtorch"),
         "adamw_8bit": words("quantizedadamw quantisedadamw qadamw adamwbnb8bit pagedadamw8bit adam8bit "
                             "8bitadamw 8bitadam"),
         "sgd": (), "sgd_momentum": words("sgdm momentum sgdwithmomentum"), "adafactor": (), "lion": (),
         "muon": (), "none": ()},
    ),
    Column("trainable_params", "percent", "Percent of the parameters that train.", "100",
           words("trainable trainable_percent trainable_share"), low=1e-6, high=100),
    Column("method", "choice", "Full training, or adapters over frozen weights.", "full",
           words("training_method finetuning_method tuning_method peft"),
           {"full": words("fullfinetune fullfinetuning fft"), "lora": (), "qlora": ()}),
    Column("lora_rank", "count", "Rank of the adapters.", "16", words("lora_r"), high=2**14),
    Column("lora_targets", "choice", "Which linear layers get adapters.", "all",
           words("target_modules lora_target_modules"),
           {"qv": words("qprojvproj"), "attention": words("attn qkvo qprojkprojvprojoproj"),
            "all": words("alllinear")}),
    Column(
        "checkpointing", "choice", "Activation recomputation.", "plan tries none and full; estimate takes none",
        words("gradient_checkpointing activation_checkpointing grad_checkpointing recompute"),
        {"none": words("no false off 0"), "selective": (), "full": words("yes true on 1")},
    ),
    Column(
        "attention", "choice", "flash never stores the score matrix; eager does; math does in float32.",
        "flash; eager in textbook", words("attn attn_implementation attention_kernel"),
        {"flash": words("flashattention flashattention2 flashattention3 flashattn flash2 fa2 fa3 sdpa"),
         "eager": (), "math": ()},
    ),
    Column("loss", "choice", "Whole logits in float32, or a fused or chunked cross-entropy.",
           "the framework's", choices={"standard": (), "fused": words("chunked liger")}),
    Column("offload", "choice", "What moves to host memory.", "none", words("cpu_offload offloading"),
           {"none": words("no false off"), "optimizer": words("optimiser"), "all": ()}),
    Column(
        "allocator", "allocator", "PyTorch allocator options, joined by + or pasted as key:value,key:value.",
        "the framework's", words("pytorch_cuda_alloc_conf pytorch_alloc_conf"),
        {"default": (), "expandable_segments": (), "roundup_power2_divisions": ()},
    ),
    Column("kv_precision", "choice", "Number format of the KV cache.", "16-bit, or float32 for a float32 model",
           words("kv_dtype kv_cache_dtype kv_cache_precision"),
           _FLOATS | {"int8": words("8bit"), "int4": words("4bit"), "nvfp4": ()}),
    Column("gpu_memory_utilization", "share", "The serving engine's share of memory.", "the framework's",
           words("gpu_memory_utilisation mem_fraction_static gpu_mem_util"), low=0.01, high=1),
    Column("max_batched_tokens", "count", "The serving engine's prefill chunk.", "the framework's",
           words("max_num_batched_tokens chunked_prefill_size max_num_tokens"), high=MAX_TOKENS,
           usual_low=64, units=_TOKENS),
)  # fmt: skip

PLACEMENT = (
    Column("gpu", "gpu", "A catalogue id, or a name people use for it.", "searched",
           words("gpu_type gpu_model gpu_name accelerator hardware device")),
    Column("gpus", "count", "Devices in the training job, or in one serving replica.", "searched",
           words("num_gpus n_gpus gpu_count number_of_gpus no_of_gpus world_size"), high=MAX_GPUS,
           units={"gpus": 1, "gpu": 1, "x": 1}),
    Column("tp", "count", "Tensor parallel size.", "searched",
           words("tensor_parallel tensor_parallel_size tp_size"), high=2**12),
    Column("pp", "count", "Pipeline parallel size.", "searched",
           words("pipeline_parallel pipeline_parallel_size pp_size"), high=2**12),
    Column("cp", "count", "Context parallel size.", "searched",
           words("context_parallel context_parallel_size cp_size"), high=2**12),
    Column("ep", "count", "Expert parallel size.", "searched",
           words("expert_parallel expert_parallel_size ep_size"), high=2**12),
    Column("zero", "count", "ZeRO stage, 0 to 3. FSDP full sharding is 3.", "searched",
           words("zero_stage"), low=0, high=3, units={"zero": 1, "zero-": 1, "stage": 1, "zerostage": 1}),
)  # fmt: skip

DEMAND = (
    Column("requests_per_s", "number", "Peak load to serve.",
           aliases=words("qps rps peak_qps peak_rps requests_per_second requests_per_sec req/s requests/s "
                         "request_rate"), low=1e-6, units=_RATE),
    Column("average_requests_per_s", "number", "Average load, on which tokens are costed.", "the peak",
           words("avg_qps average_qps avg_rps average_rps avg_requests_per_s"), low=1e-6, units=_RATE),
    Column("max_ttft_ms", "number", "Limit on the mean time to first token.",
           aliases=words("max_ttft ttft ttft_ms ttft_limit ttft_slo"), low=1e-3, usual_low=10, units=_MS),
    Column("max_tpot_ms", "number", "Limit on the mean time per output token.",
           aliases=words("max_tpot tpot tpot_ms tpot_limit tpot_slo itl max_itl"), low=1e-3, usual_low=10, units=_MS),
    Column("train_tokens", "quantity", "Tokens to train on.",
           aliases=words("training_tokens dataset_tokens"), high=1e18, usual_low=1000, units=_TOKENS),
    Column("deadline_days", "number", "Days in which to finish them.", aliases=words("deadline"),
           low=1e-4, high=1e5, units=_DAYS),
    Column("measured_tokens_per_s_per_gpu", "number",
           "Throughput that you measured on the row's gpu and gpus; it replaces the estimate.",
           aliases=words("measured_throughput"), low=1e-3, units={"tokens/s": 1, "tok/s": 1}),
)  # fmt: skip

SCENARIO_COLUMNS = by_name((*LABELS, *SHAPE, *WORK, *PLACEMENT, *DEMAND))
SHAPE_NAMES = tuple(column.name for column in SHAPE)
LAYOUT_NAMES = ("gpus", "tp", "pp", "cp", "ep", "zero")
