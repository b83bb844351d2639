"""What a plan concludes: the sentences and the ladder that the terminal, the page and the workbook lead with."""

from typing import Any

from gauge_batch.planner.fleet.fleet import Fleet
from gauge_batch.planner.grid.ladder import Rung, configuration
from gauge_batch.planner.plan import Plan
from gauge_batch.report import carried, fleet, words
from gauge_batch.report.labels import Namer
from gauge_batch.report.words import usd
from gauge_batch.schema.expressions import c
from gauge_batch.schema.settings import RANK_BY
from gauge_batch.schema.source import Source

PER_TOKEN = "what its work costs, against the best GPU for each scenario that it runs; 1.00× is the best."
MEGATRON = "training software that splits a model over GPUs, and takes more work to adopt."
EVIDENCE_WORDS = {
    "yours": "your measurement",
    "measured": "timings of this GPU",
    "related": "timings of similar GPUs",
    "spec": "the data sheet alone",
}


def conclusion(plan: Plan) -> list[str]:
    """A few sentences. A grid comes first."""
    grid = _of_grid(plan) if plan.grid.is_asked else []
    jobs = _of_jobs(plan, plan.fleet) if plan.fleet else []
    if not (grid and jobs):
        return [*(grid or jobs), *carried.sentence(plan)]
    if plan.fleet and plan.fleet.lines.height:
        which = f"the {count:,} jobs" if (count := plan.job_picks.height) > 1 else "the job"
        jobs[0] = f"For {which} with a demand, {jobs[0][0].lower()}{jobs[0][1:]}"
    return [grid[0], *jobs]


def _prices(rent_usd_per_hour: float | None, purchase_usd: float | None) -> str:
    known = [f"{usd(rent_usd_per_hour)} an hour to rent"] * (rent_usd_per_hour is not None)
    return " or ".join(known + [f"{usd(purchase_usd)} to buy"] * (purchase_usd is not None))


def _of_grid(plan: Plan) -> list[str]:
    grid = plan.grid
    size, which = len(grid.members), " with no stated demand" * (plan.job_picks.height > 0)
    every = {1: f"the scenario{which}", 2: f"both scenarios{which}"}.get(size, f"all {size:,} scenarios{which}")
    every += _within_budget(plan)
    if not (top := grid.top):
        none = f"any of the {size:,} scenarios{which}{_within_budget(plan)}" if size > 1 else every
        return [f"No hardware is sure to run {none}."]
    hardware, cost = configuration(top) + words.on_paper(top), _prices(top["usd_per_hour"], top["purchase_usd"])
    if grid.beyond:
        missing = "purchase price" if plan.settings.buys else "rent"
        share = every if top["scenarios"] == size else f"the most, {top['scenarios']:,} of {size:,} scenarios{which}"
        first = f"{hardware} runs {share}{f', at {cost}' * bool(cost)}, but its {missing} is not known; get a quote."
    elif top["scenarios"] == size:
        cheapest = f"The cheapest set of GPUs to {'buy' if plan.settings.buys else 'rent'}"
        first = f"{cheapest} that runs {every}{', one at a time,' * (size > 1)} is {hardware}, at {cost}."
    else:
        first = f"No set of GPUs runs {every}; the most is {top['scenarios']:,}, on {hardware}, at {cost}."
    return [first, *_beside_the_top(plan)]


def _within_budget(plan: Plan) -> str:
    return f" within the budget of {usd(plan.settings.budget_usd)}" if plan.settings.budget_usd else ""


def _beside_the_top(plan: Plan) -> list[str]:
    grid = plan.grid
    if (owned := grid.by_gpu.filter(c.owned > 0).sort("on_owned", descending=True, maintain_order=True)).height:
        best = owned.row(0, named=True)
        runs = (
            f"run {best['on_owned']:,} of them" if len(grid.members) > 1 else "run it" if best["on_owned"] else "do not"
        )
        return [f"The {best['owned']:,.0f} × {best['gpu']} that you own {runs}."]
    if not grid.ladder:
        return []
    top, *lower = (rung.row for rung in grid.landmarks)
    if lower := [top, *lower[-1:]] if grid.beyond else lower:
        unit = " to buy" if plan.settings.buys else " an hour"
        steps = (
            f"{configuration(row)} runs {row['scenarios']:,} of them for {usd(row['price'])}{unit}"
            + words.on_paper(row)
            for row in lower
        )
        return [f"{'At a known price' if grid.beyond else 'For less'}, {', and '.join(steps)}."]
    pick = plan.picks.filter("in_grid").row(0, named=True)
    if len(grid.members) > 1 or not pick["answered"] or words.hardware(pick) == configuration(top):
        return []
    best_value = f"{words.hardware(pick)}{words.on_paper(pick)}, at {words.work_cost(pick)}"
    return [f"Ranked by {RANK_BY[plan.settings.rank_by]}, the best is {best_value}."]


def _of_jobs(plan: Plan, found: Fleet) -> list[str]:
    jobs, missing = plan.job_picks, plan.left_out.height
    if found.lines.is_empty():
        which = f"any of the {jobs.height:,} jobs" if jobs.height > 1 else "the job"
        hardware = "No hardware that is on offer" if jobs["passes"].any() else "No hardware"
        return [f"{hardware} meets {which}{_within_budget(plan) or ' as stated'}."]
    short = f"That leaves out {missing:,} of the {jobs.height:,} jobs."
    return [*(said := fleet.conclusion(found))[:1], *[short] * bool(missing), *said[1:]]


def refusal(source: Source) -> str:
    """Nothing, if every row was understood."""
    cells = sum(problem.count for problem in source.errors)
    if cells == 1:
        return "1 cell was refused, so this answer leaves out all or part of its row."
    return f"{cells:,} cells were refused, so this answer leaves out all or part of their rows." if cells else ""


def ladder_rows(ladder: list[Rung], namer: Namer) -> list[dict[str, Any]]:
    return [
        row
        | {
            "rung": number,
            "configuration": configuration(row),
            "added": adds.size,
            "dropped": drops,
            "adds": namer.cover(adds),
            "left": leaves.size,
            "leaves": namer.cover(leaves) or "nothing",
            "rests_on": EVIDENCE_WORDS[row["evidence"]],
        }
        for number, (row, adds, drops, leaves) in enumerate(ladder, 1)
    ]


def ratio(value: float | None) -> str:
    return words.MISSING if value is None else f"{value:,.2f}×"
