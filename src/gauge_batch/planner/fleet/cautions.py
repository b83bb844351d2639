"""The warnings that apply to a fleet."""

import polars as pl

from gauge_batch.catalog.offers import is_stale
from gauge_batch.planner.cautions import LICENCE, some
from gauge_batch.planner.fleet.fleet import Fleet
from gauge_batch.planner.fleet.pools import withheld_pools
from gauge_batch.planner.fleet.review import acquired, types
from gauge_batch.planner.fleet.supply import OWNED
from gauge_batch.planner.ranking.judging import Cost
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, figure, say
from gauge_batch.schema.offers import MARKET
from gauge_batch.schema.outputs import FITS
from gauge_batch.schema.quantity import names

STATED_GAP = 0.001
STATED_OVERRUN = 0.01
LONG_RUN_DAYS = 60


def of_fleet(market: Market, fleet: Fleet) -> list[str]:
    settings, found = market.settings, []

    def warn(which: pl.Series, sentence: str) -> None:
        if len(which):
            found.append(sentence.replace("{}", some(which.unique(maintain_order=True)), 1))

    own = market.work.inputs.offers.filter(origin="yours")
    warn(
        own.filter(~c.term.is_in(settings.allowed_terms))["term"],
        "Your offers for {} are left out by the setting terms.",
    )
    if fleet.lines.is_empty():
        return found
    lines, jobs = acquired(fleet.ledger), fleet.jobs
    bought = lines.filter(term="purchase")
    warn(jobs.filter(c.verdict_code > FITS)["job_name"], "{}: the fleet's only fit is tight; try it before signing.")
    warn(
        lines.filter(is_stale(c.as_of)).select(say("{} ({})", c.gpu, c.as_of)).to_series(),
        "The price of {} is over a year old; get a quote.",
    )
    weak = bought.filter(c.origin == MARKET, ~is_stale(c.as_of)).drop_nulls("as_of")
    weak = weak.join(market.gpus.filter("purchase_is_weak"), on="gpu", how="semi")
    warn(weak["gpu"], "The purchase price of {} rests on one weak source; get a quote.")
    for gpu, sale in bought.drop_nulls("sale").select("gpu", "sale").unique(maintain_order=True).rows():
        found.append(f"The sale of {gpu} {sale}; ask whether it can still be ordered and supported.")
    warn(lines.join(market.gpus.filter(c("class") == "consumer"), on="gpu", how="semi")["gpu"], f"{{}}: {LICENCE}.")
    warn(
        lines.filter(term="spot")["gpu"], "Spot {} can be taken away at any time, and the cost allows nothing for that."
    )
    unspared = fleet.ledger.unspared.join(market.gpus, on="gpu_index").sort("gpu")
    for gpu, months in unspared.select("gpu", "months").rows():
        found.append(f"For {months} month{'s' * (months > 1)} there is no room for a spare node among your {gpu}.")
    warn(
        jobs.filter(c.job_key.is_in(fleet.ledger.paused_for.implode()))["job_name"],
        "{}: on shared GPUs, the deadline holds only if another job's run can be paused; if not, plan them apart.",
    )
    warn(
        jobs.filter(c.job_key.is_in(fleet.ledger.overbooked.implode()))["job_name"],
        "{}: by their time_share they take turns, but their runs add up to more time than there is.",
    )
    if settings.budget_usd and not settings.buys:
        grown = market.evaluate(jobs.filter(~c.trains, c.most_gpus > c.total_gpus), names(Cost.budget_use))
        over = grown.filter(c.budget_use * c.most_gpus / c.total_gpus > 1)
        warn(over["job_name"], "{}: within the budget in the first month, and over it once the load has grown.")
        rent_usd = fleet.ledger.cash.filter(c.month == c.month.min(), ~c.term.is_in(["purchase", OWNED]))["paid_usd"]
        budgets = fleet.solution.legs.unique("job_key").select(c.runs_per_month.fill_null(1.0).clip(1).sum()).item()
        if (share := float(rent_usd.sum()) / (settings.budget_usd * budgets) - 1) >= STATED_OVERRUN:
            found.append(
                f"The fleet's first month of rent is {share:.0%} over its jobs' budgets. A budget is tested at the "
                "lowest rate on offer, without spares or whole instances."
            )
    warn(
        fleet.power.filter(c.racks.is_null()).select(say("{} ({} kW)", c.gpu, figure(c.unit_kw))).to_series(),
        f"One server or rack of {{}} needs more than a rack's {settings.rack_kw:g} kW.",
    )
    idle = market.gpus.filter(c.owned > 0).join(fleet.lines.filter(term=OWNED), on="gpu", how="anti")
    warn(idle["gpu"], "The fleet does not use your {}: no job runs there within its limits, or none saves by it.")
    slow = jobs.filter(c.days > LONG_RUN_DAYS, c.deadline_days.is_null())
    warn(
        slow.select(say("{} ({} days)", c.job_name, c.days.round())).to_series(),
        "{}: with no deadline_days, the cheapest way is this slow.",
    )
    found += withheld_pools(market, jobs)
    if (count := types(fleet.ledger)) > settings.max_gpu_types:
        found.append(
            f"max_gpu_types is {settings.max_gpu_types}, but no fewer than {count} GPU types can run the jobs."
        )
    if fleet.gap >= STATED_GAP:
        found.append(f"The solver stopped short: a fleet up to {fleet.gap:.1%} cheaper may exist.")
    return found
