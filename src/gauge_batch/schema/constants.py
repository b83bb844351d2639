"""The estimator's constants. catalog/data/constants.toml holds their values, and how each was set."""

from gauge_batch.schema.quantity import RATIO, Quantities, formula, given


class Constant(Quantities, origin="constants.toml"):
    cache_share = given("The allocator's cache, as a share of the activations.")
    sharded_cache_share = given("The further share that is cached when gradients are sharded.")
    logit_cache_share = given("The allocator's cache, as a share of the logits.")
    gather_cache_share = given(
        "The allocator's cache under tensor parallelism, as a share of the layers' gathered inputs."
    )
    stranded_share = given("Share of the allocator's cache that cannot be given back under pressure.")
    communicator_gib = given("NCCL's buffers for one group of GPUs.")
    prefill_band = given("What generate's prefill may strand beyond that, as a share of what it allocates.", RATIO)
    gradient_band = given("What gradients may strand when they land among the activations, as a share of them.", RATIO)
    padded_buffer_share = given("Of the buffers that FSDP is charged, those that padded experts enlarge at once.")
    window_mask_share = given("1 where `flash` may be PyTorch's SDPA, which needs a mask for a sliding window.", RATIO)
    step_cache_share = given("Cache left by the optimizer's temporaries, as a share of them.")
    cached_gradient_bytes = given("Cache left by gradient reduction, in bytes a parameter.")
    gradient_copy_bytes = given("A whole 16-bit copy of the gradients beside a float32 buffer, for each parameter.")
    requantised_element_bytes = given("Alive for an element of one layer's cache while generate quantises it again.")
    cache_scale_bytes = given("The scale and zero of generate's quantised cache, for each element.")
    generate_cache_share = given(
        "The allocator's cache in generate, as a share of what it allocates beside the weights."
    )
    encoder_peak_gib = given("What a vision tower holds at once, on its largest image.")
    graph_mib_per_layer = given("An engine's CUDA graphs, for each layer.", "MiB a layer")
    bandwidth_share = given("Share of the memory bandwidth that kernels reach.")
    matmul_share = given("Share of the best measured matrix product that a model's own reach.")
    attention_share = given("Share of the best measured matrix product that a flash attention kernel reaches.")
    floor_factor = given("Scales the per-layer floor of a decode step.")
    tflops_per_watt = given("What a generation sustains for each watt of a card's limit.", "TFLOP/s a watt")
    older_attention_share = given("FlashAttention 2 against the generation's best attention kernel.")
    elementwise_passes = given("Times that each activation crosses memory in one pass, outside matrix products.")
    narrow_matmul_width = given(
        "The width at which matrix products reach half their rate; tp narrows them by its root."
    )
    stage_hop_ms = given("Time to hand a micro-batch to the next pipeline stage and back, beside its bytes.")
    score_passes = given("Times that stored attention scores cross memory in one pass.")
    adapter_passes = given("Times that the inputs and outputs of adapters cross memory in one pass.")
    narrow_expert_width = given("The width at which experts' products reach half the dense rate, in training.")
    fp8_gain = given("Share of fp8's extra rate that training realises.", RATIO)
    launch_ms_per_layer = given("Host time to launch one layer, forward and backward.")
    expert_launch_factor = given("Further launch time of a layer with experts, against a plain layer's.")
    ring_step_us = given("Fixed time of one step round context parallelism's ring.")
    hop_exposed_share = given("Share of the pipeline's hops that does not hide behind computation.")
    tp_exposed_share = given("Time of tensor-parallel collectives, against an unhidden ring.")
    ep_exposed_share = given("Time of the experts' all-to-all, against sending every copy unhidden.")
    congestion = given("The network's rate falls with the number of nodes, to this power.", "exponent")
    dp_exposed_share = given("Share of data-parallel traffic that shows even where it could hide.")
    rollout_factor = given("GRPO's generation over its steps, for the longest completion and the weights' transfer.")
    tuned_saving_share = given("The most of its activations and gradients that a tuned recipe saves.")
    straggling = given("Slowdown for each doubling of the GPUs.", RATIO)
    engine_matmul_share = given("Rate of matrix products in inference against training.")
    narrow_gain = given("fp8 and fp4 products speed up by the ratio of the peak rates, to this power.", "exponent")
    weight_only_share = given("Rate of weight-only kernels against 16-bit ones.")
    unpacking_factor = given("Time to read weight-only formats, against their bytes.")
    expert_matmul_share = given("Rate of experts' matrix products against dense ones, in inference.")
    routing_spread = given("A batch touches as many experts as this power of it would by uniform draws.", "exponent")
    token_passes = given("Times that each activation crosses memory outside matrix products.")
    cache_read_factor = given("Time of a generation's lesser kernels to read the cache, against its bytes.")
    layer_floor_us = given("Fixed time of one layer in a step.")
    expert_layer_floor = given("Further fixed time of a layer with experts, against a plain layer's.", RATIO)
    latent_floor = given("Further fixed time of a layer with latent attention, against a plain layer's.", RATIO)
    recurrent_floor = given("Further fixed time of a layer in a recurrent model, against a plain layer's.", RATIO)
    weight_only_rows = given("Rows that a weight-only kernel multiplies at the least.", "rows")
    all_reduce_factor = given("Time of an engine's all-reduce bytes, against a large ring's.")
    step_floor_ms = given("Fixed time of a step.")
    request_us = given("Scheduling and sampling, for each request in a step.")
    all_reduce_latency_share = given("An engine's small all-reduce on a fast link, against NCCL's.")
    queue_depth = given("Prefills that a new request finds ahead of it.", "requests")
    wave_share = given("Share of the other requests in flight that arrive together with a new one.")
    waiting_steps = given("Decode steps that a new request waits for in a closed loop.", "steps")
    arrival_steps = given("Those for a random arrival at a busy engine: the rest of one, and its own.", "steps")
    admission_ms_per_layer = given(
        "A new request's further wait under load, for launching its prefill without CUDA graphs."
    )
    prefill_launch_ms_per_layer = given("Host time to launch one layer of a prefill.")
    draft_step_us = given("Fixed time of drafting one token, beside that of the draft's layers.")
    dispatch_us = given("Fixed time of sending a layer's tokens from the attention groups to the experts, and back.")
    handover_ms = given("Fixed time of passing a request from a prefill worker to a decode worker.")
    training_context_mib = given("The CUDA context and library handles, in training.")
    inference_context_mib = given("The CUDA context and library handles, in inference.")
    fp4_scale_bits = given("What a scale of the fp4 experts in an fp8 checkpoint takes, once loaded on NVIDIA's GPUs.")
    profiled_context_mib = given("The part of the context that counts within an engine's share.")
    sampler_bytes_per_logit = given("The sampler's peak, for each logit.", "bytes")
    training_band_above = given(
        "How far the real need in training may lie above the estimate, as a share of it.", RATIO
    )
    activation_band = given("How much further, as a share of the activations with the logits counted twice.", RATIO)
    training_band_below = given(
        "How far the real need in training may lie below the estimate, as a share of it.", RATIO
    )
    inference_band_above = given(
        "How far the real need in inference may lie above the estimate, as a share of it.", RATIO
    )
    inference_band_below = given(
        "How far the real need in inference may lie below the estimate, as a share of it.", RATIO
    )
    training_speed_band = given("Half-width of the error band on training speed.", RATIO)
    inference_speed_band = given("Half-width of the error band on serving speed.", RATIO)
    training_rival_band = given("A measured GPU's share of the error in a comparison of training speeds.", RATIO)
    inference_rival_band = given("A measured GPU's share of the error in a comparison of serving speeds.", RATIO)
    related_factor = given("Widens the bands of a GPU of which only relatives are measured.")
    spec_factor = given("Widens the bands of a GPU known by its data sheet alone.")
    expandable_cache_share = given("What expandable_segments leaves of the allocator's cache.")
    roundup_cache_share = given("What roundup_power2_divisions leaves of the allocator's cache.")
    host_pinning_factor = given("Host memory for offload, against the tensors that it holds.")
    step_group_parameters = given("Those that DeepSpeed's ZeRO-3 steps at a time.")
    host_optimizer_parameters_per_s = given("An offloaded optimizer step, on one process's share of the host.")
    standard_loss_traffic_bytes = given("Memory traffic of the standard loss, for each logit.")
    fused_loss_traffic_bytes = given("Memory traffic of a fused loss, for each logit.")
    plain_group_gib = given("An engine's tensor-parallel buffers over PCIe.")
    switched_group_gib = given("An engine's tensor-parallel buffers in a row that names no GPU.")
    pipeline_hop_s = given("Handing a decode step to the next stage's process.")
    pipeline_busy_share = given(
        "Share of the time that a serving pipeline's stages work, since they seldom have equal shares."
    )
    pipeline_bunched_share = given("Of the prompts that come in a step, those in a busy pipeline's fullest batch.")
    untimed_factor = given(
        "Widens the bands of offload, DPO, GRPO, an assumed acceptance, and serving over stages, pools or nodes."
    )
    fast_link_share = given("Share of a fast link's nominal rate that large ring collectives reach.")
    pcie_pair_share = given("Share of PCIe's nominal rate that two GPUs reach.")
    port_share = given("Share of a network port's nominal rate that collectives reach.")
    hop_latency_s = given("A collective's latency within a node, for each doubling of its group.")
    network_latency_s = given("A collective's latency across nodes, for each doubling of its group.")


class Evidence(Quantities, origin="constants.toml"):
    training_speed_runs = given("Measured figures of training speed on this GPU.", "runs")
    inference_speed_runs = given("Measured figures of serving speed on this GPU.", "runs")
    training_related_runs = given("Measured figures of training speed on GPUs of its generation.", "runs")
    inference_related_runs = given("Measured figures of serving speed on GPUs of its generation.", "runs")


class Yours(Quantities, prefix="your_"):
    """What the user's runs change. `calibration/corrections.py` replaces these formulas where there are any."""

    time_factor = formula(1.0, "What your runs make of the time of a training step, or of an output token.")
    first_token_factor = formula(1.0, "What they make of the time to first token.")
    doubt_share = formula(1.0, "What they leave of the doubt about the speed.")
    memory_factor = formula(1.0, "How far they raise the top of the memory's error band.")
    failed_bytes = formula(0.0, "The most memory that one of them ran out of, though it needed no more than this.")
