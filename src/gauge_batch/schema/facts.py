"""What the catalogue tells the formulas about a model, a GPU, a framework, a number format and an optimizer."""

from dataclasses import fields
from types import SimpleNamespace
from typing import cast

import polars as pl

from gauge_batch.schema.quantity import FLAG, RATIO, TEXT, Quantities, Quantity, declare, given
from gauge_batch.schema.scenario import Row
from gauge_batch.schema.settings import SETTING_COLUMNS, Settings


class Shape(Quantities, origin="the model's shape"):
    """A model as flat numbers. Formulas never see its type."""

    parameters = given("Of the whole model. Tied weights count once.")
    active_parameters = given("Those that one token uses.")
    block_parameters = given("In the layers: all but the embeddings, the head and the last norm.")
    head_parameters = given("In one vocabulary table.")
    position_parameters = given("In learned position embeddings.")
    layer_table_parameters = given("In the embeddings that each layer has of its own.")
    tower_parameters = given("In the vision and audio encoders, which are no part of `parameters`.")
    tied = given("Whether the head is the embedding.", FLAG)
    expert_parameters = given("In the routed experts.")
    shared_expert_parameters = given("In the experts that every token passes.")
    routed_share = given("Share of the experts that one token visits.")
    dense_linear_parameters = given("In the layers' matrices, experts and routers aside.")
    whole_linear_parameters = given("In those of them that tensor parallelism leaves whole.")
    expert_linear_parameters = given("In the experts' matrices.")
    kv_projection_parameters = given("In the key and value projections of the layers that see the whole sequence.")
    sliding_kv_projection_parameters = given("In those of the sliding layers.")
    replicated_parameters = given("Those that tensor parallelism leaves whole on every rank: norms and routers.")
    layer_parameters = given("In the largest layer.")
    matrix_parameters = given("In a layer's largest matrix.")
    tensor_parameters = given("In the largest tensor, the head included.")
    factored_elements = given("Rows, columns and vectors, for which a factored optimizer keeps a number each.")
    checkpoint_format = given("The format of a quantised checkpoint, or nothing.", TEXT)
    checkpoint_method = given("The tool or method that wrote it.", TEXT)
    checkpoint_expert_format = given("The format of its experts, where that is another.", TEXT)
    checkpoint_cache_format = given("The format that it names for the KV cache, or nothing.", TEXT)
    checkpoint_dense_bits = given("The mean weight of its split matrices, experts aside; 0 if it is not known.")
    checkpoint_whole_bits = given("The mean weight of the matrices that tensor parallelism leaves whole.")
    checkpoint_expert_bits = given("The mean weight of its experts.")
    checkpoint_head_bits = given("A weight of its head.")
    checkpoint_block_width = given("Inputs that share a scale; 0 if a whole row or tensor does.")
    checkpoint_weights_only = given("Whether its activations stay in 16 bits beside narrow floats.", FLAG)
    adapter_qv_width = given("Inputs plus outputs of the query and value matrices.")
    adapter_attention_width = given("Inputs plus outputs of attention's matrices.")
    adapter_all_width = given("Inputs plus outputs of all the layers' matrices.")
    adapter_qv_whole_width = given("The sides of the query and value matrices that tensor parallelism leaves whole.")
    adapter_attention_whole_width = given("Those of attention's matrices.")
    adapter_all_whole_width = given("Those of all the layers' matrices, experts aside.")
    adapter_expert_width = given("Inputs plus outputs of the routed experts' matrices.")
    imbalance_to_2 = given("The heavier of 2 stages over as many average layers.", RATIO)
    imbalance_to_4 = given("The heaviest of 3 or 4 stages over as many average layers.", RATIO)
    imbalance_to_8 = given("The heaviest of 5 to 8 stages over as many average layers.", RATIO)
    imbalance_to_128 = given("The heaviest of 9 or more stages over as many average layers.", RATIO)
    attention_layers = given("Those with a KV cache.")
    kv_heads = given("Key and value heads; 1 with latent attention.")
    sliding_kv_heads = given("Key and value heads of the sliding layers.")
    kv_elements = given("Cached for one token, over the layers that see the whole sequence.")
    sliding_kv_elements = given("Cached for one token, over the layers with a sliding window.")
    index_elements = given("Index keys of sparse attention for one token, over all layers.")
    read_full_elements = given("Of each past token, read by the layers that attend all of them.")
    read_sliding_elements = given("Of each token in the window, read by the sliding layers.")
    read_selected_elements = given("Of each selected token, read by the sparse layers.")
    selected_tokens = given("The most that a sparse layer attends; 0 without one.")
    window = given("What a sliding layer sees; 0 without one.", "tokens")
    sliding_layers = given("Those that see a window alone.")
    state_layers = given("Those with a recurrent state.")
    rotary_elements = given("In a rotary table for the whole context.")
    state_elements = given("Recurrent state of one sequence, over all layers.")
    state_parts = given("Into which that state can be split: its heads, or their groups.", "parts")
    state_element_bytes = given("One element of the recurrent state.")
    latent = given("Whether attention caches a latent in place of keys and values.", FLAG)
    unpacked_width = given("Alive for a token and head while latents become keys and values; 0 if they never do.")
    full_attention_width = given("Multiply-adds of one query against one key, over the full layers.")
    sliding_attention_width = given("Multiply-adds of one query against one key, over the sliding layers.")
    selected_attention_width = given("Multiply-adds of one query against one selected key, over the sparse layers.")
    index_attention_width = given("Multiply-adds with which the indexers score one key.")
    decode_attention_factor = given("Attention's work in decoding over that in prefill; a latent is wider than a head.")
    layers = given("Of the model.")
    blocks = given("Layers, with one that has only a mixer or only an MLP as a half.", "layers")
    hidden = given("Width of the residual stream.", "elements")
    heads = given("Query heads.")
    head_width = given("Of one head.")
    vocab = given("Vocabulary.", "tokens")
    context = given("The longest sequence; 0 for no limit.", "tokens")
    softcap = given("Whether logits and scores pass through a soft cap.", FLAG)
    gated = given("Whether the MLP has a gate.", FLAG)
    streams = given("Copies of the residual stream.", "streams")
    split_width = given("The greatest common divisor of the widths that tensor parallelism splits, experts aside.")
    padded_split_width = given(
        "The same in a published AWQ or GPTQ checkpoint, which may pad the MLP, or beside experts leave it in 16 bits."
    )
    experts = given("Routed experts in a layer.")
    expert_layers = given("Those with routed experts.")
    experts_per_token = given("Routed experts that one token visits.", "experts")
    expert_width = given("Inside one expert.")
    expert_io_width = given("Of an expert's input and output.")
    dense_width = given("Of the widest MLP that every token passes.")
    summed_mlp_width = given("Of the MLPs that one token passes, over all layers.")


class Drafter(Quantities, origin="the draft model's shape", prefix="drafter_"):
    """A separate draft model. Each figure is null without one."""

    parameters = given("Of the whole draft model.")
    active_parameters = given("Those that one token uses.")
    layers = given("Of the draft model.")
    heads = given("Its query heads.")
    kv_heads = given("Its key and value heads.")
    kv_elements = given("Cached for one token, over its layers that see the whole sequence.")
    sliding_kv_elements = given("Over its other layers.")
    vocab = given("Its vocabulary.", "tokens")


class Tensors(Quantities, origin="the tensors of the model's layers"):
    """What one token keeps alive. A `half_` figure holds where float32 weights are gathered in 16 bits."""

    stream_bytes = given("The residual stream.")
    saved_bytes = given("Saved for the backward pass by all layers, scores aside.")
    per_op_saved_bytes = given("Saved by all layers when only every second matrix product is kept.")
    layer_saved_bytes = given("Saved by the largest layer.")
    ffn_backward_bytes = given("Alive at the worst moment of one MLP's backward pass.")
    mixer_backward_bytes = given("Alive at the worst moment of one attention's backward pass.")
    shared_input_bytes = given("The layer's input, where its norm shares it with the checkpoint.")
    outside_bytes = given("Saved by the last norm and the head.")
    score_saved_bytes = given("Saved for each element of the score matrix.")
    mask_bytes = given("For each element of the attention mask.")
    half_stream_bytes = given("The residual stream, in 16 bits.")
    half_saved_bytes = given("Saved by all layers, in 16 bits.")
    half_per_op_saved_bytes = given("Saved when every second matrix product is kept, in 16 bits.")
    half_layer_saved_bytes = given("Saved by the largest layer, in 16 bits.")
    half_ffn_backward_bytes = given("Alive in one MLP's backward pass, in 16 bits.")
    half_mixer_backward_bytes = given("Alive in one attention's backward pass, in 16 bits.")
    half_shared_input_bytes = given("The input shared with the checkpoint, in 16 bits.")
    half_outside_bytes = given("Saved by the last norm and the head, in 16 bits.")
    half_score_saved_bytes = given("Saved for each score, in 16 bits.")
    half_mask_bytes = given("For each element of the mask, in 16 bits.")
    adapted_linears = given("Matrices with an adapter that a token passes.", "matrices")
    expert_work_factor = given("Experts that work on a token, over those that it is routed to.")
    down_parameters = given("In the largest layer's last MLP matrix.")
    ffn_parameters = given("In the largest layer's MLP.")
    ffn_forward_bytes = given("Alive at once in an MLP without gradients.")
    mixer_forward_bytes = given("Alive at once in attention without gradients, scores aside.")
    score_backward_bytes = given("Alive for each score in the backward pass.")
    score_forward_bytes = given("Alive for each score without gradients.")
    score_widens = given("Whether the softmax widens the scores to float32.", FLAG)
    score_held_bytes = given("For each score that an older block returns, and so holds through the MLP.")


class Gpu(Quantities, origin="the GPU catalogue"):
    """All that a search knows of a GPU. Every figure is null in a row that names none."""

    vendor = given("The maker.", TEXT)
    architecture = given("The chip's design, which its close relatives share.", TEXT)
    generation = given("The GPUs with which it shares fitted constants.", TEXT)
    feature_level = given("NVIDIA's compute capability × 10, or its equivalent.", "level")
    capacity_bytes = given("What the device really offers.")
    bandwidth_gbs = given("Memory bandwidth.")
    fp32_tflops = given("Dense float32 rate.")
    fp16_tflops = given("Dense float16 rate.")
    bf16_tflops = given("Dense bfloat16 rate; null without the format.")
    fp8_tflops = given("Dense fp8 rate; null without the format.")
    fp4_tflops = given("Dense fp4 rate; null without the format.")
    matmul_ceiling = given("Its best measured matrix product over the data sheet's rate.", RATIO)
    link = given("The kind of link between the GPUs of a node.", TEXT)
    link_gbs = given("That link's rate, one direction.")
    link_domain = given("GPUs that the link joins.", "GPUs")
    mesh = given("Whether each pair has its own link, with no switch.", FLAG)
    network_gbs = given("Between nodes, for each GPU, one direction.")
    host_link_gbs = given("To host memory.")
    fixed_host_gb = given("Host memory for each GPU, where it is built in; 0 if it is the GPU's own.", "GB")
    gpus_per_node = Row.gpus_per_node  # the catalogue's, where the row leaves it blank
    tdp_w = given("Its power limit; null if that is not known.", "W")
    group_buffer_gib = given("An engine's tensor-parallel buffers on its kind of switch.")


class Price(Quantities, origin="the price list"):
    """What a GPU costs. The search never sees these."""

    usd_per_gpu_hour = given("Rent of one GPU.")
    gpu_purchase_usd = given("Price of one GPU with its share of a host.")
    node_usd = given("Price of a whole node.")
    gpu_kw = given("Nameplate power of one GPU with its share of a host.")
    node_kw = given("Nameplate power of a whole node.")
    owned = given("GPUs of this kind that you own.", "GPUs")
    user_facts = given("Which of this GPU's figures are your own.", TEXT)


class Offered(Quantities, origin="your offers"):
    committed_usd_per_gpu_hour = given("The lowest rent of one GPU with a commitment, in the allowed terms.")
    is_for_sale = given("Whether one of them is to buy it.", FLAG)


class Framework(Quantities, origin="frameworks.toml"):
    launches = given("Whether it has this mode at all.", FLAG)
    bookkeeping = given("Which formulas count its memory.", TEXT)
    parallelism = given("The ways in which it splits a model.", TEXT)
    pinned_parallelism = given("Those of them that a row must ask for.", TEXT)
    searched_zero = given("The ZeRO stages that a search tries.", TEXT)
    pinned_zero = given("More stages, which a row may ask for.", TEXT)
    pipeline_max_zero = given("The highest stage beside a pipeline.", "stage")
    offload_least_zero = given("The stage to which offload raises a lower one.", "stage")
    idle_stages = given("Pipeline stages for which its schedule needs no micro-batch.", "stages")
    quantises_linears_only = given("Whether its integer formats are bitsandbytes', which pass over experts.", FLAG)
    loads_quantised_whole = given("Whether each GPU first loads all of a quantised model, sharded or not.", FLAG)
    runs_transformers = given("Whether its models are those of transformers, with peft's adapters.", FLAG)
    fused_kernels = given("Whether its kernels keep only the inputs of norms and activations.", FLAG)
    per_op_selective = given("Whether selective checkpointing keeps every second matrix product.", FLAG)
    pads_vocab_to = given("The multiple to which it pads the vocabulary.", "tokens")
    balances_stages = given("Whether it moves layers off the stage with the head.", FLAG)
    pipeline_stays_whole = given("Whether a pipeline's sharded weights and gradients are whole in a step.", FLAG)
    shards_whole_experts = given("Whether it shards stacked experts by whole experts, and pads the rest.", FLAG)
    keeps_hop_buffers = given("Whether a pipeline has buffers to receive into for every micro-batch of a step.", FLAG)
    keeps_gathered_inputs = given("Whether tp saves its products' inputs as gathered, and not a shard of them.", FLAG)
    layer_rotary_bytes = given("For each token and element of a head, where every layer may have a rotary table.")
    gathers_keys = given("Whether context parallelism gathers all keys and values on each GPU.", FLAG)
    reduces_float32 = given("Whether gradients are reduced in float32, though the layers run in 16 bits.", FLAG)
    gradient_buffer = given("Whether gradients accumulate in one permanent float32 buffer.", FLAG)
    float16_gradient_buffer = given("Whether in float16 that buffer is 16-bit, beside a float32 shard.", FLAG)
    reduce_bucket_elements = given("DeepSpeed's reduction bucket; 0 for DDP's buckets or FSDP's units.")
    live_parameters = given("The most that ZeRO-3 leaves gathered for reuse; 0 if it leaves none.")
    wide_embedding_state = given("Whether an 8-bit optimizer keeps float32 state for embeddings.", FLAG)
    sharded_adapters_hold_inputs = given("Whether its hooks on frozen shards keep each layer's input.", FLAG)
    standard_logit_bytes = given("Alive for each logit with the standard loss.")
    fused_logit_bytes = given("Alive for each logit with a fused loss.")
    doubted_logit_bytes = given("What some of its fused losses take beyond that.")
    loss_chunk_tokens = given("The most whose logits a chunked loss holds at once.")
    resumes_beside_state = given("Whether loading a checkpoint makes new moments before it frees the old.", FLAG)
    fp8_parameters = given("Whether it can store weights in fp8 alone, with no 16-bit copy.", FLAG)
    native_attention = given("Whether its attention kernels are written for each generation of GPU.", FLAG)
    pool_rule = given("How an engine sizes its KV pool.", TEXT)
    default_share = given("An engine's share of memory, unless the row says.")
    block_tokens = given("In one block of an engine's KV pool.")
    blackwell_block_tokens = given("The least in a block on NVIDIA's B200 and its kin.")
    expands_cache = given("Whether keys and values are cached for each head, in place of their latent.", FLAG)
    caches_borrowers = given("Whether layers that read another's cache get room for one of their own.", FLAG)
    frees_windows = given("Whether sliding layers drop the tokens that leave their window.", FLAG)
    amd_frees_windows = given("Whether they do so on AMD's GPUs too.", FLAG)
    window_lag_tokens = given("How far past its window a request gets before they do; 0 for a block.")
    least_state_bytes = given("The narrowest element that it keeps a recurrent state in.")
    sizes_draft_as_model = given("Whether a separate draft's layers get as much cache as the model's.", FLAG)
    prefix_state_slots = given("Recurrent states for each request, beside a prefix cache.", "states")
    prefix_keeps_windows = given("Whether sliding layers keep every token, beside a prefix cache.", FLAG)
    pipelines_overlap = given("Whether its pipeline stages work on different requests at once.", FLAG)
    default_requests = given("The most that an engine admits at once, unless it is told.", "requests")
    small_default_requests = given("The same on a small or older GPU.", "requests")
    mixes_prefill = given("Whether each step that prefills a chunk also decodes.", FLAG)
    pads_adapter_rank = given("Whether it holds adapters at the next power of two of their rank.", FLAG)
    pads_adapter_width = given("Whether it keeps room for each adapted matrix as if it were the widest.", FLAG)
    adapts_tables = given("Whether adapters on all matrices also take room for the embedding and the head.", FLAG)
    rotary_element_bytes = given("One element of its rotary table, which it makes for the model's whole context.")
    has_uniform_pages = given("Whether all kinds of layer share pages of one size, in groups of one size.", FLAG)
    schedules_ahead = given("Whether it keeps a step in flight for each stage, and one more.", FLAG)
    copies_shared_experts = given("Whether shared experts are whole on each rank beside tp, attention_dp and ep.", FLAG)
    splits_tower = given("Whether tensor parallelism splits a vision tower's weights.", FLAG)
    amd_tile_outputs = given("The multiple to which it pads an mxfp4 expert's width on AMD's GPUs.", "elements")
    image_token_kib = given("A tower's peak for each token, where it encodes a chunk of images at once.", "KiB")
    unpacked_tokens = given("The most whose latents it turns back into keys and values at once, in a prefill.")
    amd_long_share = given("What is left of that share on AMD's GPUs, past `amd_long_tokens`.")
    amd_long_tokens = given("The context past which that holds.")
    intel_reserve_mib = given("What it keeps back on Intel's GPUs beyond its usual reserve.")


class Format(Quantities, origin="formats.csv"):
    quantised = given("Whether weights are stored in fewer than 16 bits.", FLAG)
    nominal_bits = given("A weight without its scales.")
    format_bits = given("A weight with its scales, in this mode.")
    experts_only = given("Whether it covers the experts alone, where there are any.", FLAG)
    tile_padding = given("Whether its kernels pad each matrix to whole tiles.", FLAG)
    compute_bytes = given("One element of an activation.")
    kv_bytes = given("One element of the KV cache.")


class Optimizer(Quantities, origin="optimizers.csv"):
    moments = given("Full-size tensors of state for each parameter.", "tensors")
    quantised_state_bytes = given("8-bit state for each parameter, with its scales.")
    factored = given("Whether it keeps a number for each row and column.", FLAG)
    matrices_only = given("Whether it leaves embeddings to AdamW, and orthogonalises matrices.", FLAG)
    step_copies = given("Temporary copies of the state in a step.", "tensors")


class Recipe(Quantities, origin="the row's cells"):
    trains = given("Whether the mode is training.", FLAG)
    adapters = given("Whether adapters train over frozen weights.", FLAG)
    own_format = given("Whether the row runs a quantised checkpoint in that checkpoint's format.", FLAG)
    is_tuned = given("Whether the row is set up as in a vendor's best recipe.", FLAG)
    stores_fp8 = given("Whether training keeps the layers' weights in fp8 alone.", FLAG)
    states_grad_accum = given("Whether the row gives `grad_accum`.", FLAG)
    states_batch = given("Whether the row gives `batch_size`.", FLAG)
    drafts = given("Whether decoding is speculative.", FLAG)
    assumes_acceptance = given("Whether its `acceptance_length` is the default.", FLAG)
    has_own_head = given("Whether the draft is the model's own multi-token head.", FLAG)
    measured_factor = given("Where advice changes a row whose throughput was measured: its estimate over that.")
    split_band_share = given("Where a what-if tries separate pools: the share of the speed's band that they must save.")
    max_gpus = given("The most GPUs that the job may take, where advice looks for room on those you own.")


class Rules(Quantities, origin="support.toml"):
    """What the frameworks' sources say of a recipe. `estimator/support/checks.py` declares more, one for each check."""

    refusal = given("Why it cannot start on any GPU; null if it can.", TEXT)
    least_nvidia_level = given("The oldest of NVIDIA's GPUs that it starts on.", "level")
    least_amd_level = given("The oldest of AMD's.", "level")
    least_intel_level = given("The oldest of Intel's.", "level")
    nvidia_refusal = given("What an older GPU of NVIDIA's lacks.", TEXT)
    amd_refusal = given("What an older GPU of AMD's lacks.", TEXT)
    intel_refusal = given("What an older GPU of Intel's lacks.", TEXT)


def _settings_as_columns() -> Settings:
    for setting in fields(Settings):
        column = SETTING_COLUMNS[setting.name]
        unit = setting.metadata["unit"] or {"choice": TEXT, "label": TEXT, "flag": FLAG}.get(column.kind, "")
        declare(Quantity(column.help, unit, origin="settings", name=setting.name, owner=Settings))
    return cast(Settings, SimpleNamespace(**{name: pl.col(name) for name in SETTING_COLUMNS}))


SETTING = _settings_as_columns()  # typed as the settings, so that mypy and an editor follow each name
