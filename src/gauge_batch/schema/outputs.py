"""The figures that `estimate` and `plan` give to programs, in order. Their formulas redefine these declarations."""

from gauge_batch.schema.facts import Gpu, Price, Shape
from gauge_batch.schema.quantity import FLAG, RATIO, TEXT, Quantities, given, varies

FITS, TIGHT, NO, UNSUPPORTED = range(4)
VERDICTS = ("fits", "tight", "no", "unsupported")
EVIDENCE = ("yours", "measured", "related", "spec")  # from the strongest


class Label(Quantities, origin="the plan"):
    variant = given("The values that tell apart the scenarios of one row.", TEXT)
    rank = given("1 is best; empty where the option is ruled out or has no price.", "place")
    notes = given("What was taken or ignored that a reader might not expect.", TEXT)


class Job(Quantities, origin="the plan"):
    job = given("The row's id, or its group.", TEXT)


class Verdict(Quantities):
    verdict = varies("`fits`, `tight` (inside the error band), `no` or `unsupported`.", TEXT)
    reason = varies("For anything but `fits`, and for any option without a rank: why.", TEXT)


class Figure(Quantities):
    parameters = Shape.parameters
    active_parameters = Shape.active_parameters
    trainable_parameters = varies("Those that train; with adapters, the adapters.", only="training")
    weights_bytes = varies("Weights, adapters included.")
    gradients_bytes = varies("Gradients at their full size.", only="training")
    optimizer_bytes = varies("Optimizer state and master weights.", only="training")
    activations_bytes = varies("Activations at their own peak, logits and loss included.")
    kv_cache_bytes = varies("The batch's KV cache and recurrent state (inference).", only="inference")
    peak_allocated_bytes = varies("Live tensors at the worst moment; not the sum of the parts.")
    peak_reserved_bytes = varies("Live tensors and the allocator's cache.")
    device_used_bytes = varies(
        "Reserved memory, context and communication buffers. For an engine, the least that this batch needs."
    )
    needed_bytes = varies("What the job needs under pressure; the verdict compares it with `limit_bytes`.")
    needed_low_bytes = varies("The low end of the need's error band; above the limit, the verdict is `no`.")
    needed_high_bytes = varies("The high end of the need's error band; within the limit, the verdict is `fits`.")
    limit_bytes = varies("What the job may use: the capacity, or less under an engine's memory share.")
    capacity_bytes = Gpu.capacity_bytes
    host_memory_bytes = varies("Host memory for each GPU, with offload.", only="training")
    kv_capacity_tokens = varies(
        "Tokens that one replica's KV pool holds, with sliding layers counted as full.", only="engine"
    )
    tokens_per_s_per_gpu = varies("Training: tokens consumed. Inference: tokens generated, prefill time included.")
    ttft_ms = varies("Mean time to first token, with `batch_size` requests in flight.", only="inference")
    tpot_ms = varies("Mean time per output token, with `batch_size` requests in flight.", only="inference")
    step_time_ms = varies("One optimizer step, or one decode step.")
    mfu = varies("Model FLOPs utilisation, from 0 to 1 (training).", RATIO, only="training")
    bound = varies("What takes most time: `compute`, `bandwidth`, `communication` or per-layer `overhead`.", TEXT)
    speed_band = varies("Half-width of the error band on speed; wider for hardware with few measurements.", RATIO)


class Trust(Quantities):
    evidence = varies(
        "What the speed rests on: `yours` (your runs), `measured` (published runs of this GPU in this mode), `related` "
        "(of its generation) or `spec` (the data sheet alone). For a configuration, in the weakest mode that it runs.",
        TEXT,
    )
    rival_band = varies(
        "Its share of the error in a comparison with another GPU on the same work. Four times in five, the logarithm "
        "of two options' speed ratio is off by at most the root of the sum of their squared bands.",
        RATIO,
    )


class Load(Quantities):
    """Under random arrivals."""

    max_requests_per_s = varies(
        "The highest steady load that one replica carries within the row's limits; with none, at saturation.",
        only="inference",
    )
    loaded_ttft_ms = varies(
        "Time to first token at the row's percentile, under its peak load: spread over `replicas` in `plan`, all on "
        "one replica in `estimate`. Empty where the queue would grow without end.",
        only="queued",
    )
    loaded_tpot_ms = varies("A request's time per output token, likewise.", only="queued")


class Size(Quantities):
    """What `plan` adds."""

    replicas = varies("Replicas that meet the load with its headroom; one where none is stated.")
    total_gpus = varies("`replicas` × `gpus`.")
    nodes = varies("Nodes that hold them, without spares.")
    usd_per_hour = varies("To rent `total_gpus`.")
    purchase_usd = varies("To buy `total_gpus`, each with its share of a host. The order is a separate figure.")
    usd_per_mtok = varies("Rent per million tokens trained or generated; with a load, at its average.")
    days = varies("To finish `train_tokens`.")
    run_usd = varies("Rent for the whole run.")
    user_facts = Price.user_facts


class Configuration(Quantities, origin="the grid"):
    """A GPU type and count."""

    scenarios = given(
        "How many are `fits` and within their targets on at most this many GPUs, one at a time.", "scenarios"
    )
    tight_scenarios = given("How many more are `tight`.", "scenarios")
    grid_scenarios = given("How many there are.", "scenarios")
    frontier = given("True where nothing cheaper runs as many. These rows are the ladder.", FLAG)
    cost_ratio = given(
        "Its cost per token over the best that any GPU reaches, as a geometric mean over the scenarios that it runs.",
        RATIO,
    )
    evidence = Trust.evidence


class Line(Quantities, origin="the fleet"):
    """A line of the fleet."""

    provider = given("The offer's, or `market` for the bundled medians.", TEXT)
    instance = given("The offer's.", TEXT)
    term = given("`on_demand`, `spot`, `1y`, `3y`, `purchase` or `owned`.", TEXT)
    instances = given("How many, spares included; at the peak, for `on_demand` and `spot`.", "instances")
    spare_gpus = given("How many of its `gpus` are spare.")
    usd = given("Present value of all that the line costs over the horizon.")
    jobs = given("What runs on it.", TEXT)


class Order(Quantities):
    """A line of `Plan.order`."""

    total_gpus = Size.total_gpus
    nodes = Size.nodes
    spare_nodes = varies("Nodes kept against failures.")
    order_nodes = varies("Nodes to buy, spares included.")
    order_gpus = varies("GPUs in those nodes.")
    order_usd = varies("Price of those nodes, with a network if the job spans them.")
    order_kw = varies("Nameplate power of those nodes.")
    usd_per_hour = Size.usd_per_hour
    rent_usd_per_year = varies("Rent of `total_gpus` for the share of the year in which they work.")
    owned_usd_per_year = varies("The order written off over its life, and its running costs.")
    break_even_utilisation = varies("Share of the year above which owning is cheaper than renting.", RATIO)
    payback_months = varies("Until the rent saved repays the order; empty for never, or without both prices.")
