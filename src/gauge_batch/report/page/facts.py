"""What the page says in words about one scenario."""

from collections.abc import Iterator, Sequence

from gauge_batch.report import words
from gauge_batch.report.labels import model_title
from gauge_batch.report.words import Row, count, duration, figure, hardware, percent, placement, usd, whole, work_cost
from gauge_batch.schema.settings import Settings

Fact = tuple[str, str]


def subtitle(pick: Row) -> str:
    parts = (
        model_title(pick),
        f"{figure(pick['parameters'] / 1e9)} B parameters",
        f"{pick['mode']} with {pick['framework']}",
        pick["precision"],
        "tuned" * pick["is_tuned"],
        *([pick["objective"]] if pick["objective"] not in (None, "sft") else ()),
        *((pick["method"], pick["optimizer"]) if pick["trains"] else ()),
        pick["cached_prompt_share"] and f"{percent(pick['cached_prompt_share'])} of each prompt cached",
        pick["draft_tokens"] and f"{count(pick['draft_tokens'], 'drafted token')}",
        pick["lora_adapters"] and count(pick["lora_adapters"], "adapter"),
        f"{whole(pick['batch_size'])} × {whole(pick['sequence_length'])} tokens",
    )
    return " · ".join(filter(None, parts))


def facts(pick: Row, smallest: Row | None, what_ifs: Sequence[Row], settings: Settings) -> Iterator[Fact]:
    if pick["answered"]:
        yield from _of_answer(pick, smallest, settings)
    else:
        yield "No answer", f"The nearest is {hardware(pick)} ({pick['layout']}): {pick['reason']}."
    room = (
        pick["largest_batch"] and f"a batch of {whole(pick['largest_batch'])}",
        pick["largest_context"] and f"{whole(pick['largest_context'])} tokens of context",
    )
    if any(room):
        yield "Could hold", f"{', or '.join(filter(None, room)).capitalize()}, by memory alone."
    if pick["why_not_fewer"]:
        yield "Why not fewer", f"{_sentence(pick['why_not_fewer'])}."
    for row in what_ifs:
        outcome = f"no answer; {row['reason']}"
        if row["rank"]:
            other = (f" ({row['variant']})" if row["variant"] != pick["variant"] else "") + words.on_paper(row)
            change = percent(row["cost"] / pick["cost"] - 1, signed=True)
            outcome = (
                f"{hardware(row)}{other}, {work_cost(row)} ({change}); {count(row['order_nodes'], 'node')} to order"
            )
        yield "What if", f"{_sentence(row['change'])} → {outcome}."
    if pick["notes"]:
        yield "Notes", f"{pick['notes']}."


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _of_answer(pick: Row, smallest: Row | None, settings: Settings) -> Iterator[Fact]:
    own = ", from your own figures" * (words.quoted(pick) or pick["evidence"] == "yours")
    budget = "" if pick["runs_in_budget"] is None else f" The budget buys {count(pick['runs_in_budget'], 'run')}."
    yield "Best value", f"{hardware(pick)}, {placement(pick)}: {work_cost(pick)}{own}{words.on_paper(pick)}.{budget}"
    if pick["verdict"] == "tight":
        yield "Tight", f"{_sentence(pick['reason'])}."
    if smallest:
        run = f"; {work_cost(smallest)} in {duration(smallest['days'])}" if smallest["run_usd"] else ""
        bills = f"{usd(smallest['usd_per_hour'])} an hour against {usd(pick['usd_per_hour'])}"
        yield "Smallest bill", f"{hardware(smallest)}, {placement(smallest)}: {bills}{run}{words.on_paper(smallest)}."
    else:
        yield "Smallest bill", f"The same option, at {usd(pick['usd_per_hour'])} an hour."
    if margins := words.margins(pick):
        yield "Targets", f"{'. '.join(margins)}."
    if pick["max_requests_per_s"] and (pick["has_demand"] or words.has_limits(pick)):
        yield "Carries", _carries(pick)
    if pick["speed_band"]:
        basis = {
            "yours": "corrected by your runs on this GPU",
            "measured": f"with {count(pick['speed_runs'], 'published figure')} of {pick['mode']} on this GPU",
            "related": f"with published runs of {pick['mode']} on its generation, but none on this GPU",
            "spec": f"from the data sheet alone: no run of {pick['mode']} on its generation is known",
        }
        band = f"Speed is ±{percent(pick['speed_band'])}, {basis[pick['evidence']]}"
        yield "How sure", f"{band}. It is bound by {pick['bound']}."
    else:
        yield "How sure", "Speed is your own measurement."
    if pick["runner_up_gpu"]:
        yield "Runner-up", _runner_up(pick, settings)
    if pick["too_close"] and pick["both_tested"]:
        yield "Too close to call", "Your runs on both leave it open, so choose on price and terms."
    elif pick["too_close"]:
        loss = f"Choosing without a test is expected to lose about {words.round_usd(pick['at_stake_usd'], 2)}"
        period = "" if pick["run_usd"] or settings.buys else " a year"
        yield "Too close to call", f"{loss}{period}. Benchmark both, and plan again with --measured."


def _carries(pick: Row) -> str:
    most = pick["replicas"] * pick["max_requests_per_s"]
    said = f"Up to {words.rate(most)} of random arrivals"
    said += " within the limits" if words.has_limits(pick) else ", at saturation, since no latency limit is stated"
    if not pick["has_demand"]:
        return f"{said}{', with all these GPUs as one replica' * (pick['gpus'] > 1 and pick['batches'] == 1)}."
    said += f": {percent(most / pick['requests_per_s'] - 1)} above the peak."
    (first, ttft_ms, _), (later, tpot_ms, _) = words.latencies(pick)
    at_peak = f" At the peak: {first.lower()} {figure(ttft_ms)} ms; {later.lower()} {figure(tpot_ms)} ms."
    return said + at_peak * (tpot_ms is not None and not words.has_limits(pick))


def _runner_up(pick: Row, settings: Settings) -> str:
    other = f" (as {pick['runner_up_label']})" * (pick["runner_up_scenario"] != pick["scenario"])
    gap = percent(pick["runner_up_gap"], signed=True)
    said = f"{whole(pick['runner_up_total_gpus'])} × {pick['runner_up_gpu']}{other} at {gap}"
    said += words.on_paper(pick, "runner_up_evidence")
    if pick["runner_up_price_to_win"]:
        unit = {"purchase": "a GPU", "ownership": "a GPU-hour to own"}.get(settings.rank_by, "a GPU-hour")
        said += f"; it wins below {usd(pick['runner_up_price_to_win'])} {unit} (now {usd(pick['runner_up_price'])})"
    better = "quicker" if settings.rank_by == "speed" else "cheaper"
    return f"{said}. That {pick['gpu']} is really {better}: {words.chance(pick['chance'])}."
