"""The steps behind a pick, written out so that a sceptic can check them by hand."""

from functools import partial

from gauge_batch.report.words import Row, count, figure, rough_usd, size, usd, whole
from gauge_batch.schema.tables import Settings


def memory_parts(row: Row) -> dict[str, float]:
    """The parts at the peak moment. They add up to `needed_bytes`."""
    parts = {
        "Weights": row["weights_bytes"],
        "Optimizer": row["optimizer_bytes"] or 0,
        "Gradients" if row["mode"] == "training" else "KV cache": row["peak_growing_bytes"],
        "Activations": row["peak_activations_bytes"],
    }
    return parts | {"Buffers and overhead": row["needed_bytes"] - sum(parts.values())}


def memory_steps(row: Row, s: Settings) -> list[str]:
    sized = partial(size, units=s.units)
    held = row["local_parameters"]
    steps = [f"The model has {whole(row['parameters'])} parameters; the fullest GPU works on {whole(held)} of them."]

    def state(label: str, name: str, count_held: float) -> None:
        if row[name]:
            steps.append(
                f"{label}: {whole(count_held)} × {figure(row[name] / count_held, 4)} bytes{sharded} = "
                f"{sized(row[name])}."
            )

    sharded = ", after sharding" if row["zero"] and row["dp"] * row["cp"] > 1 else ""
    state("Weights", "weights_bytes", held)
    if row["mode"] == "training":
        state("Gradients", "gradients_bytes", row["local_trained"])
        state("Optimizer", "optimizer_bytes", row["local_trained"])
        tokens = row["batch_size"] * row["sequence_length"]
        steps.append(
            f"Activations and loss: {whole(tokens)} tokens × {whole(row['activations_bytes'] / tokens)} bytes "
            f"= {sized(row['activations_bytes'])} at their own peak."
        )
        if row["host_memory_bytes"]:
            steps.append(f"Offload needs {sized(row['host_memory_bytes'])} of host memory for each GPU.")
    else:
        per_token = row["kv_cache_bytes"] / row["batch_size"] / row["sequence_length"]
        steps.append(
            f"KV cache: {count(row['batch_size'], 'request')} × {whole(row['sequence_length'])} tokens × "
            f"{whole(per_token)} bytes = {sized(row['kv_cache_bytes'])}."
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
        "measured by you" if row["measured_tokens_per_s_per_gpu"] else "estimated",
    )
    gpus = count(row["gpus"], "GPU")
    if row["mode"] == "training":
        steps = [
            (
                f"Batch size is the micro-batch: {whole(row['batch_size'])} × {whole(row['grad_accum'])} "
                f"accumulated × {whole(row['dp'])} data-parallel = a global batch of "
                f"{count(row['global_batch'], 'sequence')}."
            ),
            (
                f"A step takes {figure(row['step_time_ms'] / 1e3)} s: {figure(rate, 4)} tokens/s a GPU "
                f"({source}), MFU {row['mfu']:.0%}."
            ),
        ]
        if row["days"] is not None:
            steps.append(
                f"{whole(row['train_tokens'])} tokens ÷ ({figure(rate, 4)} × {gpus}) = {figure(row['days'])} days."
            )
    else:
        seconds = row["batch_size"] * row["dp"] / row["replica_requests_per_s"]
        steps = [
            (
                f"Batch size is requests in flight in one replica: {whole(row['batch_size'])}. Each takes "
                f"{figure(row['ttft_ms'])} ms + {whole(row['output_length'] - 1)} × {figure(row['tpot_ms'])} ms = "
                f"{figure(seconds)} s ({source})."
            ),
            (
                f"A replica of {gpus} serves {whole(row['batch_size'] * row['dp'])} ÷ {figure(seconds)} s = "
                f"{figure(row['replica_requests_per_s'], 4)} requests/s, or {figure(rate, 4)} generated tokens/s "
                "a GPU."
            ),
        ]
        if row["has_demand"]:
            steps.append(
                f"A peak of {row['requests_per_s']:,.6g} requests/s + {s.headroom:.0%} headroom = "
                f"{row['sized_requests_per_s']:,.6g}; ÷ {figure(row['replica_requests_per_s'], 4)}, rounded "
                f"up = {count(row['replicas'], 'replica')}, {count(row['total_gpus'], 'GPU')}."
            )
    steps.append(
        f"That is {count(row['nodes'], 'node')} of {whole(row['gpus_per_node'])}; with "
        f"{count(row['spare_nodes'], 'spare')}, the order is {count(row['order_nodes'], 'node')}."
    )
    if row["mode"] != "training" and row["has_demand"]:
        left = row["replicas_one_node_down"] * row["replica_requests_per_s"]
        steps.append(
            f"With one node down, there is room for {count(row['replicas_one_node_down'], 'replica')} and "
            f"{figure(left)} requests/s: the peak "
            f"{'holds' if left >= row['requests_per_s'] else 'does not hold'}."
        )
    return steps + _rent_steps(row)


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
