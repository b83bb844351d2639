"""What a buyer asks of a fleet: what the other ways cost, what might beat it, and whether it survives being wrong."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple, TypeVar

import polars as pl

from gauge_batch.planner.fleet.ledger import Ledger
from gauge_batch.planner.fleet.model import Solution
from gauge_batch.planner.fleet.problem import Problem
from gauge_batch.planner.fleet.slowed import slowed
from gauge_batch.planner.fleet.supply import OWNED, is_hourly
from gauge_batch.planner.ranking.market import Market
from gauge_batch.planner.ranking.rivals import WORTH_TESTING_USD
from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.offers import MARKET

LOAD_ERROR, RENT_FALL, PRICE_RISE = 0.3, 0.25, 0.2
HOLDS_WITHIN = 0.05  # of the cost of the best fleet for that outcome
WORTH_A_LOOK = 0.03
PROVIDERS_COMPARED = 6
SOLVES_AT_ONCE = 2
In = TypeVar("In")
Out = TypeVar("Out")


class Rival(NamedTuple):
    kind: str  # "on_demand", "rented", "bought", "one_type", "provider" or "without"
    name: str  # the provider
    ledger: Ledger


class Challenger(NamedTuple):
    gpus: list[str]
    on_paper: bool  # else only its price is in doubt
    saving_usd: float


class Trial(NamedTuple):
    kind: str  # "load", "hourly_rent", "prices" or "speed"
    change: float
    usd: float
    regret: float | None  # over the best fleet for that outcome; None if the offers then run out
    late_jobs: int = 0
    slow_jobs: int = 0  # that miss a latency limit even with no load

    @property
    def holds(self) -> bool:
        return self.regret is not None and (self.regret <= HOLDS_WITHIN or self.regret * self.usd < WORTH_TESTING_USD)


def _each(work: Callable[[In], Out], items: Iterable[In]) -> list[Out]:
    with ThreadPoolExecutor(SOLVES_AT_ONCE) as pool:
        return list(pool.map(work, items))


def acquired(ledger: Ledger) -> pl.DataFrame:
    return ledger.lines.filter(c.term != OWNED)


def types(ledger: Ledger) -> int:
    owned = ledger.solution.choices.offers.filter(term=OWNED)
    return acquired(ledger).join(owned, on="gpu_index", how="anti")["gpu_index"].n_unique()


def rivals(problem: Problem, plan: Ledger, known: Iterable[Rival] = ()) -> list[Rival]:
    """Each restriction that the plan does not keep to already, and that some offer meets."""
    lines, providers = acquired(plan), problem.offers.filter(c.term != OWNED)["provider"].drop_nulls()
    # The plan's own providers first, then those with most offers.
    counted = providers.value_counts().sort(
        ~c.provider.is_in(lines["provider"].implode()), -c.count.cast(pl.Int64), "provider"
    )
    paid_most = lines.group_by("provider").agg(c.usd.sum().round()).sort(-c.usd, "provider")
    rules = [
        ("on_demand", "", c.term == "on_demand"),
        *[("rented", "", c.term != "purchase")] * (problem.offers["term"].is_in(["1y", "3y"]).any()),
        ("bought", "", c.term == "purchase"),
        *(("provider", name, c.provider.eq_missing(name)) for name in counted["provider"][:PROVIDERS_COMPARED]),
        *(("without", name, c.provider.ne_missing(name)) for name in paid_most["provider"].head(1).drop_nulls()),
    ]
    asked = [
        (kind, name, problem.with_offers(rule))
        for kind, name, rule in rules
        if not lines.select(rule.all()).item()
        and problem.offers.filter(rule, c.term != OWNED).height
        and name != MARKET
    ]
    if types(plan) > 1:
        asked.append(("one_type", "", replace(problem, settings=replace(problem.settings, max_gpu_types=1))))
    solved = {(x.kind, x.name): x.ledger for x in known}
    ledgers = _each(lambda x: solved.get(x[:2]) or Ledger(x[2].admitted().rival(), problem.settings), asked)
    found = [Rival(kind, name, ledger) for (kind, name, _), ledger in zip(asked, ledgers, strict=True)]
    found = [x for x in found if x.ledger.lines.height and (x.kind != "one_type" or types(x.ledger) <= 1)]
    totals = [round(x.ledger.usd) for x in found]
    return [
        x for n, x in enumerate(found) if x.kind not in ("provider", "rented", "without") or totals[n] not in totals[:n]
    ]


def winning_change(rival: Rival, plan: Ledger) -> float | None:
    """Of the prices that the rival rests on, at which it costs what the plan does. Both fleets stay as they are."""
    # No seller can cut the cost of power and hosting.
    paid_usd = c.usd - when(c.term == "purchase", c.billed * c.size * c.housing_usd_per_month * c.discount)
    moves = {
        "bought": when(c.term == "purchase", paid_usd),
        "on_demand": when(c.term == "on_demand", c.usd),
        "rented": when(~c.term.is_in(["purchase", OWNED]), c.usd),
        "provider": when(c.provider.eq_missing(rival.name), paid_usd),
        "without": when(c.provider.ne_missing(rival.name) & (c.term != OWNED), paid_usd),
    }.get(rival.kind)
    if moves is None:
        return None
    lever_usd = rival.ledger.cash.select(moves.sum()).item() - plan.cash.select(moves.sum()).item()
    lever_usd += rival.ledger.compared_usd - rival.ledger.usd
    change = (plan.compared_usd - rival.ledger.compared_usd) / lever_usd if lever_usd > 0 else -1
    return change if -0.9 < change < 0 else None


def challengers(problem: Problem, plan: Ledger, best: Solution) -> list[Challenger]:
    """What is left out for want of evidence, and would save money if it were as it seems. `best` is the rough plan."""
    problem = problem.with_offers(~c.doubted | (c.term != "purchase") | c.sale.is_null())

    def tried(on_paper: bool) -> Challenger | None:
        wider = problem.admitted(on_paper=on_paper, stale=True)
        if wider.rough_total_usd() > (1 - WORTH_A_LOOK / 3) * problem.admitted().rough_total_usd():
            return None
        solution = wider.rough(also=plan.lines["gpu_index"].to_list())
        unproven = solution.legs.join(problem.ways.filter("doubted"), on="way", how="semi")["gpu_index"].implode()
        lines = Ledger(solution, problem.settings).lines.join(plan.lines, on="offer", how="anti")
        gpus = lines.filter(c.gpu_index.is_in(unproven) if on_paper else c.doubted)["gpu"].unique().sort().to_list()
        saving_usd = (1 - solution.usd / best.usd) * plan.solution.usd
        return Challenger(gpus, on_paper, saving_usd) if gpus and saving_usd > WORTH_A_LOOK * plan.usd else None

    doubts = [True] * problem.ways["doubted"].any() + [False] * problem.offers["doubted"].any()
    return list(filter(None, _each(tried, doubts))) if best.usd else []


def trials(market: Market, problem: Problem, plan: Ledger, best: Solution) -> list[Trial]:
    """Each outcome, for a buyer who has signed the first month's lines and keeps to the plan's GPU types."""
    lines, taken = acquired(plan), plan.solution.legs["way"]
    problem = replace(problem, ways=problem.ways.with_columns(is_own=c.way.is_in(taken.implode())))
    signed = plan.solution.holds.filter(start=1).select("offer", "start", "value")
    in_plan = c.offer.is_in(lines["offer"].implode())
    alike = problem.offers.join(lines, on=["pool", "term"], how="semi")["offer"].implode()

    def kept(changed: Problem) -> Solution:
        changed = changed.with_offers(in_plan | is_hourly() | ~c.offer.is_in(alike))
        stuck = replace(changed, ways=changed.ways.filter("is_own")).rough(signed)
        # Work that outgrows its GPUs moves to others.
        return (
            stuck if stuck.jobs >= plan.solution.jobs else changed.rough(signed, also=plan.lines["gpu_index"].to_list())
        )

    def loaded(change: float) -> Problem:
        work = c.work * when(c.trains, 1.0, 1 + change)
        return replace(problem, ways=problem.ways.with_columns(c.runs_per_month * (1 + change), work=work))

    def priced(which: pl.Expr, change: float) -> Problem:
        more = when(which, change)
        housing_usd = when(c.term == "purchase", c.size * c.housing_usd_per_month)
        monthly_usd = c.monthly_usd + more * (c.monthly_usd - housing_usd)
        return replace(
            problem,
            offers=problem.offers.with_columns(c("price_usd", "outlay_usd") * (1 + more), monthly_usd=monthly_usd),
        )

    own = problem.ways.filter("is_own")
    speed_change = own.select((-c.tried_error.max()).exp() - 1).item()
    outcomes = [("load", change, loaded(change)) for change in (-LOAD_ERROR, LOAD_ERROR) if not own["once"].all()]
    if plan.solution.holds.height and problem.offers.filter(is_hourly()).height:
        outcomes.append(("hourly_rent", -RENT_FALL, priced(is_hourly(), -RENT_FALL)))
    if lines.height:
        outcomes.append(("prices", PRICE_RISE, priced(in_plan, PRICE_RISE)))
    missing = []
    if speed_change < -0.01:
        slower = slowed(market, problem)
        outcomes.append(("speed", speed_change, replace(problem, ways=slower)))
        missing = [slower.filter(c.is_own, c.misses, kind)["job_key"].n_unique() for kind in (c.trains, ~c.trains)]
    as_planned = kept(problem)
    # On the coarse timeline the plan may seem a little worse than the best, which no outcome should be blamed for.
    handicap_usd = max(as_planned.usd - best.usd, 0.0)

    def owned_usd(solution: Solution) -> float:
        """Of the owned GPUs, which the solver's total leaves out."""
        return Ledger(solution, problem.settings).owned_usd if OWNED in problem.offers["term"] else 0.0

    housed_usd = owned_usd(as_planned)

    def tried(outcome: tuple[str, float, Problem]) -> Trial:
        kind, change, changed = outcome
        stuck = kept(changed)
        scale = plan.solution.usd / as_planned.usd if as_planned.usd and plan.solution.usd else 1.0
        usd = plan.usd + (stuck.usd - as_planned.usd) * scale
        usd += (owned_usd(stuck) - housed_usd) * (plan.owned_usd / housed_usd if housed_usd else 1.0)
        lost_usd = (
            max(stuck.usd - changed.rough(also=plan.lines["gpu_index"].to_list()).usd - handicap_usd, 0.0) * scale
        )
        regret = lost_usd / max(usd - lost_usd, 1e-9) if stuck.jobs >= as_planned.jobs else None
        return Trial(kind, change, usd, regret, *missing * (kind == "speed"))

    return _each(tried, outcomes)
