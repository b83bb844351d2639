"""The fleet in words and rows, for the terminal, the page and the workbook alike."""

from typing import Any

import polars as pl

from gauge_batch.planner.fleet.fleet import Fleet
from gauge_batch.planner.fleet.ledger import Ledger
from gauge_batch.planner.fleet.review import HOLDS_WITHIN, Rival, Trial, acquired, winning_change
from gauge_batch.planner.fleet.supply import OWNED, is_hourly
from gauge_batch.planner.ranking.rivals import WORTH_TESTING_USD
from gauge_batch.report import words
from gauge_batch.report.words import Row, count, percent, round_usd, whole
from gauge_batch.schema.expressions import c
from gauge_batch.schema.offers import COMMITTED_MONTHS, HOURS_PER_MONTH, MARKET
from gauge_batch.schema.problems import shorten

TERM_WORDS = {
    OWNED: "owned", "purchase": "buy", "3y": "3 years", "1y": "1 year", "on_demand": "on demand", "spot": "spot",
}  # fmt: skip
_RIVALS = {
    "on_demand": "All on demand",
    "rented": "Rent, buy nothing",
    "bought": "All bought",
    "one_type": "One GPU type",
}
_LEVERS = {
    "on_demand": "hourly rents",
    "rented": "rents",
    "bought": "server prices",
    "provider": "its prices",
    "without": "those prices",
}
_OUTCOMES = {
    "load": "load is",
    "hourly_rent": "hourly rents are",
    "prices": "these prices are",
    "speed": "these GPUs are",
}
MOST_CLAUSES = 5
TOLD_BEYOND_SHARE = 0.1  # of the total
STEEP_FACTOR = 3  # of the total: more than slower GPUs cost without a limit to meet
JOBS_CHARACTERS = 120
RIVAL_HEADERS = ("Next best", "Costs", "Premium", "What it is")
TRIAL_HEADERS = ("If", "It costs", "Change", "The plan")


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _as_names(jobs: str) -> str:
    """Jobs with no id go by their numbers, which alone would read as a count."""
    numbers = jobs.split(", ")
    return f"job{'s' * (len(numbers) > 1)} {jobs}" if all(map(str.isdigit, numbers)) else jobs


def amount(line: Row, named: bool = True) -> str:
    """Such as `4 servers of 8 × h200`."""
    if line["size"] == 1 or line["term"] == OWNED:
        return f"{whole(line['gpus'])} × {line['gpu']}" if named else count(line["gpus"], "GPU")
    noun = (
        "instance"
        if line["term"] != "purchase"
        else "rack"
        if line["fails_together"] and line["size"] > 16
        else "server"
    )
    return f"{count(line['gpus'] / line['size'], noun)} of {whole(line['size'])}" + f" × {line['gpu']}" * named


def actions(ledger: Ledger) -> str:
    """What to do, with each offer's later lines folded into its first."""
    held = ledger.cash.group_by("stock", "month").agg(gpus=(c.instances * c.size).sum().round())
    most = held.sort("month").group_by("stock").agg(most=c.gpus.max(), by_month=c.month.get(c.gpus.arg_max()))
    renews = (c.start_month == c.end_month.min() + 1).any().over("stock")
    lines = ledger.lines.with_columns(renews=renews).filter(c.start_month == c.start_month.min().over("stock"))
    lines = lines.with_columns(c.gpus.sum().over("stock")).unique("stock", keep="first", maintain_order=True)
    clauses: list[str] = []
    last, bases = dict.fromkeys(("gpu", "provider", "term")), ledger.lines.filter(~is_hourly())["gpu"].to_list()
    rows = lines.join(most, on="stock", maintain_order="left").to_dicts()
    for line in rows[:MOST_CLAUSES]:
        term, what = line["term"], amount(line)
        where = (
            f" from {shorten(line['provider'], 30)}" if line["provider"] not in (None, MARKET, last["provider"]) else ""
        )
        when = f" in month {line['start_month']}" * (line["start_month"] > 1)
        grown = f" (growing to {whole(line['most'] / line['size'])} by month {line['by_month']})"
        grown *= line["most"] > line["gpus"]
        if term == last["term"] == OWNED:
            clauses[-1] = clauses[-1].replace(" that you own", f" and {what} that you own")
        elif term == OWNED:
            clauses.append(f"use {what} that you own")
        elif term == "purchase":
            clauses.append(f"buy {what}{where}{when}{grown}")
        elif term in COMMITTED_MONTHS:
            length = ("one year" if term == "1y" else "three years") + " at a time" * line["renews"]
            clauses.append(f"commit{when} to {what}{where} for {length}{grown}")
        else:
            more = line["gpu"] == last["gpu"] and line["gpu"] in bases
            what = amount(line, named=False).replace(" ", " more ", 1) if more else what
            how = "as spot" if term == "spot" else "at peaks" if more else "by the hour"
            if clauses and last["term"] == term and not where and clauses[-1].endswith(how):
                clauses[-1] = f"{clauses[-1].removesuffix(how)}and {what} {how}"
            else:
                clauses.append(f"rent up to {what}{where} {how}")
        last = line
    if len(rows) > MOST_CLAUSES:
        clauses.append(f"take {count(len(rows) - MOST_CLAUSES, 'more offer')}")
    return ", and ".join([", ".join(clauses[:-1]), clauses[-1]]) if len(clauses) > 1 else clauses[0]


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def conclusion(fleet: Fleet) -> list[str]:
    """What to do and what it costs; then rent against buying."""
    span = "in all" if fleet.jobs["once"].all() else f"over {count(fleet.settings.horizon_months, 'month')}"
    unmeasured = fleet.lines.filter(evidence="spec")["gpu"].unique(maintain_order=True).to_list()
    paper = f" ({', '.join(unmeasured)}: {words.ON_PAPER})" * bool(unmeasured)
    if acquired(fleet.ledger).is_empty():
        owned = _listed([amount(line) for line in fleet.lines.to_dicts()])
        return [
            f"Acquire nothing: {owned} that you own will do{paper}.",
            f"Their power and hosting cost {round_usd(fleet.usd)} {span}.",
        ]
    first = f"{_capital(actions(fleet.ledger))}{paper}: {round_usd(fleet.usd)} {span}."
    return [first, *_against_the_other_way(fleet), *_to_sign(fleet)]


def _to_sign(fleet: Fleet) -> list[str]:
    """Where much of what is ordered outlasts the horizon, the total is not the figure on the orders."""
    ledger, told_usd, last = fleet.ledger, TOLD_BEYOND_SHARE * fleet.usd, fleet.settings.horizon_months
    bought = f"The purchases cost {round_usd(ledger.outlay_usd)} outright; the total deducts their book value."
    owed = f"Another {round_usd(ledger.owed_usd)} is owed after month {last}."
    return [bought] * (float(ledger.cash["credited_usd"].sum()) > told_usd) + [owed] * (ledger.owed_usd > told_usd)


def _against_the_other_way(fleet: Fleet) -> list[str]:
    whole_rivals = {x.kind: x for x in reversed(fleet.rivals) if not fleet.strands(x.ledger)}
    buys = fleet.lines.filter(term="purchase")["usd"].sum() > acquired(fleet.ledger)["usd"].sum() / 2
    if buys:
        subject, rival = "Renting", whole_rivals.get("rented") or whole_rivals.get("on_demand")
    else:
        is_mixed = acquired(fleet.ledger)["term"].n_unique() > 1
        subject, rival = "Buying" + " it all" * is_mixed, whole_rivals.get("bought")
        buying = (x for x in whole_rivals.values() if "purchase" in x.ledger.lines["term"])
        cheapest = min(buying, key=lambda x: x.ledger.compared_usd, default=None)
        if cheapest and "purchase" not in fleet.lines["term"] and any(acquired(cheapest.ledger)["term"] != "purchase"):
            subject, rival = "Buying some, and renting the rest,", cheapest
    if not rival:
        return []
    premium, wins = fleet.premium(rival.ledger), _wins_if(rival, fleet)
    if premium < -0.005 and fleet.is_doubted(rival.ledger):
        return [
            f"{subject} might cost {percent(-premium)} less, but only on an old price, or an unproven speed or fit."
        ]
    more = (
        "about the same"
        if premium < 0.005
        else f"{percent(premium)} more"
        if premium < 2
        else f"{words.figure(1 + premium, 2)} times as much"
    )
    return [f"{subject} would cost {more}{f', and {wins}' * (bool(wins) and premium >= 0.005)}."]


def _wins_if(rival: Rival, fleet: Fleet) -> str:
    change = winning_change(rival, fleet.ledger)
    return f"wins if {_LEVERS[rival.kind]} are {percent(max(-change, 0.01))} lower" if change else ""


def rival_name(rival: Rival) -> str:
    return _RIVALS.get(rival.kind) or f"{'Without' if rival.kind == 'without' else 'Only'} {rival.name}"


def rival_rows(fleet: Fleet) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for rival in fleet.rivals:
        if stranded := fleet.strands(rival.ledger):
            rows.append((rival_name(rival), words.MISSING, words.MISSING, f"Cannot run {count(stranded, 'job')}."))
        else:
            premium = fleet.premium(rival.ledger)
            owed_usd = rival.ledger.owed_usd
            counted = ", which the premium counts" * (rival.ledger.compared_usd > rival.ledger.usd)
            told = [
                actions(rival.ledger),
                f"{round_usd(owed_usd)} more is owed after the horizon{counted}" * bool(owed_usd),
                _wins_if(rival, fleet),
                "rests on an old price, or an unproven speed or fit" * fleet.is_doubted(rival.ledger),
            ]
            more = percent(premium, signed=True) if premium < 2 else f"{words.figure(1 + premium, 2)}×"
            rows.append(
                (
                    rival_name(rival),
                    words.rough_usd(rival.ledger.usd),
                    more,
                    f"{_capital('; '.join(filter(None, told)))}.",
                )
            )
    return rows


def challenges(fleet: Fleet) -> list[str]:
    return [
        f"{_listed(gpus)}: worth a {'benchmark' if on_paper else 'quote'}, could save about {round_usd(saving_usd, 2)} "
        f"({percent(saving_usd / fleet.usd)}). Left out for its {words.ON_PAPER if on_paper else 'old price'}."
        for gpus, on_paper, saving_usd in fleet.challengers
    ]


def _outcome(trial: Trial) -> str:
    direction = "slower" if trial.kind == "speed" else "lower" if trial.change < 0 else "higher"
    return f"{_OUTCOMES[trial.kind]} {percent(abs(trial.change))} {direction}"


def _missed(trial: Trial) -> str:
    def told(jobs: int, one: str, several: str) -> list[str]:
        return [f"{count(jobs, 'job')} would miss {one if jobs == 1 else several}"] * bool(jobs)

    late = told(trial.late_jobs, "its deadline on the planned GPUs", "their deadlines on the planned GPUs")
    slow = told(trial.slow_jobs, "its latency limit at any load", "their latency limits at any load")
    return ", and ".join(late + slow)


def trial_rows(fleet: Fleet) -> list[tuple[str, ...]]:
    def verdict(trial: Trial) -> str:
        if trial.regret is None:
            return "Runs out of instances."
        missed = _missed(trial)
        if trial.holds:
            return f"The cost holds, but {missed}." if missed else "Holds."
        late = f" {_capital(missed)}." if missed else ""
        return f"Costs {percent(trial.regret)} more than the best fleet then.{late}"

    return [
        (_capital(_outcome(trial)), words.MISSING, words.MISSING, verdict(trial))
        if trial.regret is None
        else (_capital(_outcome(trial)), round_usd(trial.usd), percent(trial.usd / fleet.usd - 1, True), verdict(trial))
        for trial in fleet.trials
    ]


def survival(fleet: Fleet) -> str:
    late = [f"If {_outcome(trial)}, {_missed(trial)}." for trial in fleet.trials if _missed(trial)]
    return " ".join([*_overrun(fleet), _of_cost(fleet), *late])


def _overrun(fleet: Fleet) -> list[str]:
    """A choice that stays the best may still break a budget."""
    dearest = max((x for x in fleet.trials if x.regret is not None), key=lambda x: x.usd, default=None)
    if not dearest or dearest.usd - fleet.usd < max(HOLDS_WITHIN * fleet.usd, WORTH_TESTING_USD):
        return []
    is_steep = dearest.kind == "speed" and dearest.usd > STEEP_FACTOR * fleet.usd
    why = ", since a time limit is then barely within reach" * is_steep
    return [f"The total rises to {round_usd(dearest.usd)} if {_outcome(dearest)}{why}."]


def _of_cost(fleet: Fleet) -> str:
    if not fleet.trials:
        return ""
    holds = f"The choice stays within {percent(HOLDS_WITHIN)} of the best"
    if not (failed := [trial for trial in fleet.trials if not trial.holds]):
        return f"{holds} under each error that was tried."
    dearer = [f"{_outcome(x)} (by {percent(x.regret / (1 + x.regret))})" for x in failed if x.regret is not None]
    short = [_outcome(x) for x in failed if x.regret is None]
    risks = [f"Another fleet would be cheaper if {', or '.join(dearer)}."] * bool(dearer)
    risks += [f"The offers run out if {', or '.join(short)}."] * bool(short)
    advice = " Benchmark before you sign." * fleet.hangs_on_speed
    advice = " Nothing is committed, so you can still change." if fleet.solution.holds.is_empty() else advice
    return " ".join(risks) + advice


def line_rows(fleet: Fleet) -> list[dict[str, Any]]:
    def told(line: Row) -> dict[str, str]:
        first, last = line["start_month"], line["end_month"]
        hours = f"{words.figure(line['billed'] * HOURS_PER_MONTH)} hours in all" * (
            line["term"] in ("on_demand", "spot")
        )
        labels = (
            ["market median" if line["as_of"] else "your price"]
            if line["origin"] == MARKET
            else [line["provider"], line["instance"]]
        )
        return {
            "what": "up to " * bool(hours) + amount(line),
            "source": " · ".join(filter(None, [*labels, "with a network" * line["networked"]])) or "yours",
            "paid": TERM_WORDS[line["term"]],
            "span": f"{first}–{last}" if last > first else str(first),
            "each": ""
            if line["term"] == OWNED
            else words.usd(line["price_usd"]) + " an hour" * (line["term"] != "purchase"),
            "hours": hours,
            "for_jobs": shorten(_as_names(line["jobs"] or ""), JOBS_CHARACTERS),
        }

    return [line | told(line) for line in fleet.lines.to_dicts()]


def money_notes(fleet: Fleet) -> list[str]:
    """What the present value does not show."""
    settings, months = fleet.settings, fleet.ledger.months
    if fleet.jobs["once"].all() and fleet.solution.holds.is_empty():
        return []
    notes = [
        f"Costs are present values at {percent(settings.discount_rate)} a year. The cash is "
        f"{round_usd(float(months['paid_usd'].sum()))}, of which {round_usd(months['paid_usd'][0])} in the first month."
    ]
    if fleet.solution.by_shortcut:
        notes.append("GPU types were chosen on averaged demand; the amounts are worked out for each month.")
    if credit_usd := float(months["credited_usd"].sum()):
        notes.append(f"Purchases are credited with a book value of {round_usd(credit_usd)} at the end.")
    if owed_usd := fleet.ledger.owed_usd:
        notes.append(
            f"Commitments run past month {settings.horizon_months}, for {round_usd(owed_usd)} that is not counted."
        )
    return notes


def power(fleet: Fleet) -> str:
    def told(rows: pl.DataFrame) -> str:
        racks = (
            ""
            if rows["racks"].has_nulls()
            else f" in {count(float(rows['racks'].sum()), 'rack')} of {fleet.settings.rack_kw:g} kW"
        )
        return f"{count(float(rows['servers'].sum()), 'server')}, {words.figure(float(rows['kw'].sum()))} kW{racks}"

    parts = [
        f"{lead} {told(rows)}."
        for lead, rows in (
            ("To house:", fleet.power.filter(~c.is_owned)),
            ("Of your own, in use:", fleet.power.filter("is_owned")),
        )
        if rows.height
    ]
    return " ".join(parts) or "Nothing to house: power and racks are the provider's."


def runs_on(job: Row) -> str:
    """For a row of `Fleet.jobs`."""
    grown = f", growing to {whole(job['most_gpus'])}" * (job["most_gpus"] > job["total_gpus"])
    return f"{whole(job['total_gpus'])} × {job['gpu']}{grown}"


def paid_as(job: Row) -> str:
    return " + ".join("bought" if term == "purchase" else TERM_WORDS[term] for term in job["terms"] or ())
