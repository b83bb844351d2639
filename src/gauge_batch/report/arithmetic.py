"""The steps behind a pick, written out so that a sceptic can check them by hand."""

from collections.abc import Callable
from functools import partial

from gauge_batch.report.words import Row, count, figure, rough_usd, size, usd, whole
from gauge_batch.schema.settings import Settings


def memory_parts(row: Row) -> dict[str, float]:
    """The parts at the peak moment. They add up to `needed_bytes`."""
    parts = {
        "Weights": row["weights_bytes"],
        "Optimizer": row["optimizer_bytes"] or 0,
        "Gradients" if row["mode"] == "training" else "KV cache": row["peak_growing_bytes"],
        "Activations": row["peak_activations_bytes"],
    }
    return parts | {"Buffers and overhead": row["other_bytes"]}


def _exact(value: float) -> str:
    return f"{value:,.6g}" if value < 1000 else whole(value)


def _weights_step(row: Row, sized: Callable[[float], str]) -> str:
    held = whole(row["local_parameters"])
    if row["local_tower_parameters"] and row["bookkeeping"] != "textbook":
        held = f"({held} + {whole(row['local_tower_parameters'])} of the vision tower)"
    if row["quantised"] or (row["stores_fp8"] and row["adapters"]):
        bits = f"the layers' matrices at {_exact(row['dense_bits'])} bits"
        bits += f", routed experts at {_exact(row['expert_bits'])}" * bool(row["experts"]) + " and the rest at 16"
        bits = f"all at {_exact(row['nominal_bits'])} bits" if row["bookkeeping"] == "textbook" else bits
        step = f"{held}, with {bits}, = {sized(row['model_weights_bytes'])}"
    else:
        step = f"{held} × {_exact(row['stored_bytes'])} bytes = {sized(row['model_weights_bytes'])}"
    if row["local_adapter_parameters"]:
        step += f", + {whole(row['local_adapter_parameters'])} × {_exact(row['trained_bytes'])} bytes of adapters"
    if not row["trains"]:
        extras = {"draft": row["draft_dense_bytes"] + row["draft_expert_bytes"], "adapters": row["rank_adapter_bytes"]}
        step += "".join(f", + {sized(size_bytes)} of the {name}" for name, size_bytes in extras.items() if size_bytes)
    if row["reference_bytes"]:
        step += ", and as much again for the reference model"
    if row["offload"] == "all" and row["trains"]:
        return f"Weights: {step}, which wait on the host."
    if (row["weights_kept_share"] or 1) < 1:
        step += f", × {_exact(row['weights_kept_share'])} after sharding"
    return f"Weights: {step}" + (
        f" = {sized(row['weights_bytes'])}." if row["weights_bytes"] != row["model_weights_bytes"] else "."
    )


def memory_steps(row: Row, s: Settings) -> list[str]:
    """Every number here is a quantity of the estimator's own, as `explain` would print it."""
    sized = partial(size, units=s.units)
    steps = [
        f"The model has {whole(row['parameters'])} parameters; the fullest GPU works on "
        f"{whole(row['local_parameters'])} of them.",
        _weights_step(row, sized),
    ]
    if row["trains"]:
        for label, name, each in (
            ("Gradients", "gradients", "gradient_element_bytes"),
            ("Optimizer", "optimizer", "state_per_parameter_bytes"),
        ):
            if row[f"{name}_bytes"]:
                share = row[f"{name}_kept_share"]
                sharded = f" × {_exact(share)} after sharding" * (share < 1)
                steps.append(
                    f"{label}: {whole(row['local_trained_parameters'])} × {_exact(row[each])} bytes{sharded} = "
                    f"{sized(row[f'{name}_bytes'])}."
                )
        kept = (
            f"the layers keep {whole(row['kept_per_token_bytes'])} bytes of each of "
            f"{whole(row['rank_tokens'])} tokens, and the logits take {sized(row['logits_bytes'])}; "
        ) * (row["bookkeeping"] == "autograd")
        steps.append(f"Activations: {kept}{sized(row['activations_bytes'])} at their own peak.")
        if row["host_memory_bytes"]:
            steps.append(f"Offload needs {sized(row['host_memory_bytes'])} of host memory for each GPU.")
    else:
        state = f" + {whole(row['state_bytes'])} of recurrent state" if row["state_bytes"] else ""
        shared = f", with {whole(row['shared_tokens'])} shared tokens stored once," * (row["shared_tokens"] > 0)
        steps.append(
            f"KV cache: {count(row['group_requests'], 'request')} × ({whole(row['sequence_kv_elements'])} elements × "
            f"{_exact(row['kv_scale_bytes'])} bytes on this GPU{state}){shared} = {sized(row['kv_cache_bytes'])}."
        )
    total = " + ".join(sized(part).split()[0] for part in memory_parts(row).values() if part)
    steps.append(
        f"The peak is {row['peak_moment']}: {total} = {sized(row['needed_bytes'])}, against "
        f"{sized(row['limit_bytes'])} usable of {sized(row['capacity_bytes'])}."
    )
    return steps


def sizing_steps(row: Row, s: Settings) -> list[str]:
    if not row["passes"]:
        return []
    rate, source = (
        row["tokens_per_s_per_gpu"],
        "measured by you"
        if row["measured_tokens_per_s_per_gpu"]
        else "estimated"
        + f", with your runs' factor of {figure(row['your_time_factor'])}" * (row["your_time_factor"] != 1),
    )
    gpus = count(row["gpus"], "GPU")
    if row["mode"] == "training":
        steps = [
            (
                f"Batch size is the micro-batch: {whole(row['batch_size'])} × {whole(row['grad_accum'])} "
                f"accumulated × {whole(row['dp'])} data-parallel = a global batch of "
                f"{count(row['global_batch_size'], 'pair' if row['objective'] == 'dpo' else 'sequence')}."
            ),
            (
                f"A step takes {figure(row['step_time_ms'] / 1e3)} s: {figure(rate, 4)} tokens/s a GPU "
                f"({source}), MFU {row['mfu']:.0%}."
            ),
        ]
        if row["days"] is not None:
            kept = f" × {row['goodput_share']:.3f} left by failures" * (row["goodput_share"] < 1)
            speed = f"{figure(rate, 4)} × {gpus}{kept}"
            steps.append(f"{whole(row['train_tokens'])} tokens ÷ ({speed}) = {figure(row['days'])} days.")
    else:
        steps = _serving_steps(row, s, source)
    steps.append(
        f"That is {count(row['nodes'], 'node')} of {whole(row['gpus_per_node'])}; with "
        f"{count(row['spare_nodes'], 'spare')}, the order is {count(row['order_nodes'], 'node')}."
    )
    if row["mode"] != "training" and row["has_demand"]:
        steps.append(
            f"With one node down, there is room for {count(row['surviving_replicas'], 'replica')} and "
            f"{figure(row['surviving_requests_per_s'])} requests/s: the peak "
            f"{'holds' if row['survives'] else 'does not hold'}."
        )
    return steps + _rent_steps(row)


def _serving_steps(row: Row, s: Settings, source: str) -> list[str]:
    gpus, seconds, steps = count(row["gpus"], "GPU"), row["whole_request_s"], []
    full = row["tokens_per_s_per_gpu"] * row["gpus"] / row["output_length"]
    if row["ttft_ms"] is not None:
        steps.append(
            f"With {count(row['batch_size'], 'request')} always in flight, each takes {figure(row['ttft_ms'])} ms + "
            f"{whole(row['output_length'] - 1)} × {figure(row['tpot_ms'])} ms = {figure(seconds)} s."
        )
    steps.append(
        f"A replica of {gpus} then serves {figure(full, 4)} requests/s, or {figure(row['tokens_per_s_per_gpu'], 4)} "
        f"generated tokens/s a GPU ({source})."
    )
    if row["has_demand"]:
        each = figure(row["replica_requests_per_s"], 4)
        if row["max_requests_per_s"] < row["saturation_requests_per_s"]:
            steps.append(f"Under random arrivals its latency reaches a limit sooner, at {each} requests/s.")
        steps.append(
            f"A peak of {row['requests_per_s']:,.6g} requests/s + {s.headroom:.0%} headroom = "
            f"{row['sized_requests_per_s']:,.6g}; ÷ {each}, rounded up = {count(row['replicas'], 'replica')}, "
            f"{count(row['total_gpus'], 'GPU')}."
        )
    return steps


def _rent_steps(row: Row) -> list[str]:
    if row["usd_per_hour"] is None:
        return []
    steps = [
        f"Rent: {count(row['total_gpus'], 'GPU')} × ${row['usd_per_gpu_hour']:g} = {usd(row['usd_per_hour'])} an hour."
    ]
    if row["run_usd"] is not None:
        steps.append(f"For {figure(row['days'] * 24)} hours that is {rough_usd(row['run_usd'])}.")
    load = row["average_requests_per_s"] or row["requests_per_s"]
    basis = f"at an average of {load:,.6g} requests/s" if load else "at full use"
    kind = "trained" if row["mode"] == "training" else "generated (prompt tokens do not count)"
    return [*steps, f"{rough_usd(row['usd_per_mtok'])} per million tokens {kind}, {basis}."]
