"""What pinned or owned GPUs carry, in words."""

from gauge_batch.planner.plan import Plan
from gauge_batch.report import words
from gauge_batch.report.labels import Namer
from gauge_batch.report.words import Row, count, figure, whole

TITLE = "What these GPUs carry"
HEADERS = ("Serving", "On", "Requests/s", "Its peak", "How")
NOTE = (
    "The highest steady load within the row's limits, with the GPUs to itself, in their best layout, and no headroom."
)


def _hardware(row: Row) -> str:
    return f"{'your ' * row['is_owned']}{whole(row['held'])} × {row['gpu']}"


def _how(row: Row) -> str:
    if row["carried_requests_per_s"] is None:
        return str(row["reason"] or f"one replica takes {count(row['gpus'], 'GPU')}")
    said = words.placement({**row, "replicas": row["copies"]}) + words.on_paper(row)
    return (
        said
        + ("; tight" if row["verdict"] == "tight" else "")
        + "; no latency limit is stated" * (not words.has_limits(row))
    )


def rows(plan: Plan, namer: Namer) -> list[tuple[str, ...]]:
    if plan.carried.is_empty():
        return []
    return [
        (
            row["label"],
            _hardware(row),
            figure(row["carried_requests_per_s"] or 0),
            figure(row["peak_requests_per_s"]),
            _how(row),
        )
        for row in namer.on(plan.carried, "base").iter_rows(named=True)
    ]


def sentence(plan: Plan) -> list[str]:
    """For the conclusion of a sheet that asks nothing else."""
    if plan.picks.height > 1 or plan.carried.is_empty():
        return []
    row = plan.carried.sort("carried_requests_per_s", descending=True, nulls_last=True).row(0, named=True)
    if row["carried_requests_per_s"] is None:
        return []
    within = "within the limits" if words.has_limits(row) else "at saturation"
    split = f", as {whole(row['copies'])} replicas of {count(row['gpus'], 'GPU')}" * (row["copies"] > 1)
    return [f"On {_hardware(row)}, it can serve up to {words.rate(row['carried_requests_per_s'])} {within}{split}."]
