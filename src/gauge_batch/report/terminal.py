"""What the commands print for people."""

import polars as pl

from gauge_batch.planner.plan import Plan
from gauge_batch.report import words
from gauge_batch.report.tables import plain
from gauge_batch.schema.problems import printable
from gauge_batch.schema.settings import UNIT_BYTES

JOBS_SHOWN = 20


def summary(plan: Plan) -> str:
    jobs = plan.picks.filter("counted")
    answered, unanswered = jobs.filter("answered"), jobs.filter(~pl.col("answered"))
    lines = [f"{words.count(plan.picks.height, 'scenario')} in {words.count(jobs.height, 'job')}.", ""]
    if answered.height:
        rows = [
            (
                words.name(row),
                words.hardware(row) + " (tight)" * (row["verdict"] == "tight") + " ~" * row["too_close"],
                words.work_cost(row) + " *" * (words.quoted(row) or row["measured_tokens_per_s_per_gpu"] is not None),
                f"{row['smallest_total_gpus']:,.0f} × {row['smallest_gpu']}, "
                f"{words.usd(row['smallest_usd_per_hour'])}/h"
                if row["smallest_gpu"]
                else "",
            )
            for row in answered.head(JOBS_SHOWN).iter_rows(named=True)
        ]
        lines.append(plain(("Job", "Best value", "Rent", "Smallest bill"), rows, widest=48))
        if answered.height > JOBS_SHOWN:
            lines.append(f"… and {answered.height - JOBS_SHOWN:,} more jobs")
        keys = {" ~": "~ too close to call against the runner-up", " *": "* uses your own figures"}
        lines += [key for mark, key in keys.items() if any(cell.endswith(mark) for row in rows for cell in row[1:])]
        total = plan.order.total
        price = (
            "no total price, since a GPU has none"
            if total["order_usd"] is None
            else f"{words.usd(total['order_usd'])} to buy"
        )
        rent = "" if total["usd_per_hour"] is None else f", or {words.usd(total['usd_per_hour'])} an hour to rent"
        lines += [
            "",
            (
                f"Order: {words.count(total['order_nodes'], 'node')} with spares, "
                f"{words.count(total['order_gpus'], 'GPU')}; {price}{rent}."
            ),
        ]
    if plan.owned:
        owned = plan.owned.total
        gap = (
            f"{words.count(owned['buy_nodes'], 'node')}, {words.usd(owned['buy_usd'])}"
            if owned["buy_nodes"]
            else "nothing"
        )
        lines.append(f"Owned cluster: runs {words.count(owned['jobs_on_owned'], 'job')} at once; to add: {gap}.")
    lines += [
        printable(f"No answer for {words.name(row)}: {row['gpu']}: {row['reason']}.")
        for row in unanswered.head(JOBS_SHOWN).iter_rows(named=True)
    ]
    if unanswered.height > JOBS_SHOWN:
        lines.append(f"… and {unanswered.height - JOBS_SHOWN:,} more with no answer")
    return "\n".join(lines)


def estimates(frame: pl.DataFrame, units: str) -> str:
    parts = {"Weights": "weights", "Gradients": "gradients", "Optimizer": "optimizer", "Activations": "activations",
             "KV cache": "kv_cache", "Allocated": "peak_allocated", "Needed": "needed", "Limit": "limit"}  # fmt: skip

    def amount(value: int | None) -> str:
        if value is None:
            return words.MISSING
        # Whole MiB are rounded down, as the frameworks' logs do.
        return f"{value // UNIT_BYTES[units]:,}" if units == "MiB" else f"{value / UNIT_BYTES[units]:,.2f}"

    rows = (
        (
            words.name(row),
            *(amount(row[f"{part}_bytes"]) for part in parts.values()),
            words.figure(row["tokens_per_s_per_gpu"]),
            row["gpu"],
            row["verdict"],
            row["reason"],
        )
        for row in frame.iter_rows(named=True)
    )
    table = plain(("Scenario", *parts, "Tokens/s/GPU", "GPU", "Verdict", "Reason"), rows, range(1, 10), widest=200)
    return f"Memory in {units} for each GPU.\n{table}"


def models(frame: pl.DataFrame) -> str:
    rows = (
        (
            name,
            kind,
            words.figure(total / 1e9),
            words.figure(active / 1e9),
            layers,
            words.whole(context),
            form,
        )
        for name, kind, total, active, layers, context, form in frame.rows()
    )
    return plain(("Model", "Type", "Parameters (B)", "Active (B)", "Layers", "Context", "Quantised"), rows, range(2, 6))


def gpus(frame: pl.DataFrame, units: str) -> str:
    def dated(row: words.Row, price: str, date: str) -> tuple[str, str]:
        return words.usd(row[price]), "yours" if price in row["user_facts"] else row[date]

    rows = (
        (
            row["gpu"],
            row["class"],
            words.size(row["capacity_bytes"], units),
            words.whole(row["bandwidth_gbs"]),
            words.whole(row["bf16_tflops"]),
            row["gpus_per_node"],
            *dated(row, "usd_per_hour", "rent_date"),
            *dated(row, "purchase_usd", "purchase_date"),
        )
        for row in frame.iter_rows(named=True)
    )
    return plain(
        (
            "GPU",
            "Class",
            "Usable",
            "GB/s",
            "bf16 TFLOPS",
            "A node",
            "Rent an hour",
            "As of",
            "Purchase",
            "As of",
        ),
        rows,
        (2, 3, 4, 5, 6, 8),
    )
