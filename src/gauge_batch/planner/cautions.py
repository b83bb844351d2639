"""The warnings that apply to a plan."""

import datetime
from collections.abc import Sequence

import polars as pl

from gauge_batch.estimator.support.checks import TrainingCaveats
from gauge_batch.estimator.support.claims import SUSPECT_FACTOR, ClaimCaveats
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.expressions import c, say
from gauge_batch.schema.facts import Gpu
from gauge_batch.schema.outputs import FITS, Figure
from gauge_batch.schema.quantity import names as quantities
from gauge_batch.workload.recipes import PARALLEL_FRAMEWORK

OLD_RENT_DAYS = 90
OLD_PURCHASE_DAYS = 365
NAMES_SHOWN = 5
TOLD_SAVING = 0.1
POOL_GPUS = 8
_DEMAND = ("requests_per_s", "train_tokens", "runs_per_month", "start_month", "end_month", "growth_per_year")
LICENCE = "NVIDIA's GeForce driver licence excludes deployment in a data centre; check its current text before buying"
_OF_RUNS = (
    (TrainingCaveats.swells_batch, "so many GPUs make a global batch too large to train well; state global_batch_size"),
    (TrainingCaveats.starves_engine, "GRPO generates slowly in so small a batch; state global_batch_size"),
    (
        TrainingCaveats.stacks_on_host,
        "each GPU's process may load all the experts into host memory; check the server's, or name framework deepspeed",
    ),
)


def some(names: pl.Series) -> str:
    return ", ".join(names.head(NAMES_SHOWN)) + " and others" * (len(names) > NAMES_SHOWN)


def of_the_rows(given: pl.DataFrame, ranking: pl.DataFrame, jobs: pl.DataFrame) -> list[str]:
    """Where the answer may not be to the question that the rows meant to ask."""
    found, rows = [], jobs.join(given.select("scenario", "gpu", *_DEMAND), on="scenario")
    if rows.filter("in_grid")["gpu"].drop_nulls().n_unique() > 1:
        found.append(
            "A scenario that names a GPU counts as run on that type alone. To compare types on the same scenarios, "
            "leave gpu blank and choose them with --gpu."
        )
    rows = rows.filter(~c.in_grid).sort("scenario")
    demands = pl.struct(_DEMAND).n_unique().over("job_key")
    if len(names := rows.filter("contends").filter(demands > 1, c.counted)["job_name"]):
        found.append(
            f"{some(names)}: the rows of a group are alternatives, so the cheapest counts though its demand differs."
        )
    options = ranking.filter("passes").join(rows.filter(c.cases > 1), on="scenario")
    ordered = options.filter("counted", c.rank == 1).select("job", "job_name", "gpu_index", "cases", most=c.total_gpus)
    within = options.select("job", "gpu_index", "case", "total_gpus").join(ordered, on=["job", "gpu_index"])
    short = within.filter(c.total_gpus <= c.most).filter(c.case.n_unique().over("job") < c.cases).sort("job")
    if len(names := short["job_name"].unique(maintain_order=True)):
        found.append(
            f"{some(names)}: the GPUs for the most demanding case do not run every other case; see each one's own."
        )
    return found


def of_replicas(given: pl.DataFrame, ranking: pl.DataFrame, jobs: pl.DataFrame) -> list[str]:
    """Where a pinned count reads like all that the job has, and is taken as one replica's."""
    pinned = given.filter(c.gpus >= POOL_GPUS, c.requests_per_s.is_not_null(), c.tp.is_null(), c.prefill_gpus.is_null())
    if pinned.is_empty():
        return []
    first = ranking.filter(c.rank == 1, c.total_gpus > c.gpus).join(pinned, on="scenario", how="semi")
    if not len(named := first.join(jobs.filter("counted"), on="scenario").sort("scenario")["job_name"]):
        return []
    return [
        f"{some(named)}: gpus is taken as the size of each of several replicas, with no separate pools. "
        "Leave it blank to try other sizes, which may cost far less."
    ]


def of_runs(market: Market, ranking: pl.DataFrame, jobs: pl.DataFrame) -> list[str]:
    """The caveats of the jobs' picks that a reader should not have to look for."""
    counted = ranking.filter(rank=1).join(jobs.filter(c.counted, ~c.in_grid), on="scenario").sort("scenario")
    if counted.is_empty():
        return []
    rows = market.evaluate(counted, quantities(*(check for check, _ in _OF_RUNS)))
    found = ((rows.filter(check.cast(pl.Boolean))["job_name"], said) for check, said in _OF_RUNS)
    return [f"{some(named)}: {said}." for named, said in found if len(named)]


def of_hosts(market: Market, ranking: pl.DataFrame) -> list[str]:
    """Hosts of one GPU type differ tenfold, so the need is always told. One that is built in is in the verdict."""
    offloading = market.work.given.filter(c.offload != "none").select("scenario", "id")
    if offloading.is_empty():
        return []
    first = ranking.filter(rank=1).join(offloading, on="scenario").sort("scenario")
    hosts = market.evaluate(first, quantities(Figure.host_memory_bytes, Gpu.fixed_host_gb))
    hosts = hosts.filter(c.host_memory_bytes.is_not_null(), c.fixed_host_gb.is_null())
    if hosts.is_empty():
        return []
    most = hosts.group_by("id", maintain_order=True).agg(gib=((c.host_memory_bytes * c.gpus).max() / 2**30).ceil())
    named = most.sort("gib", descending=True, maintain_order=True).select(say("{} ({} GiB)", c.id, c.gib)).to_series()
    return [f"{some(named)}: offload takes this much host memory in all, however few the GPUs; check the servers'."]


def of_throughputs(market: Market, ranking: pl.DataFrame) -> list[str]:
    measured = market.work.given.drop_nulls("measured_tokens_per_s_per_gpu").select("scenario", "id")
    if measured.is_empty():
        return []
    first = ranking.filter(place=1).join(measured, on="scenario").sort("scenario")
    suspect = market.evaluate(first, quantities(ClaimCaveats.is_suspect))
    if not len(named := suspect.filter(ClaimCaveats.is_suspect.cast(pl.Boolean))["id"].unique(maintain_order=True)):
        return []
    return [
        f"{some(named)}: the measured throughput is over {SUSPECT_FACTOR} times the estimate. It may count several "
        "GPUs, or in serving prompt tokens too; give it for one GPU."
    ]


def of_withheld(market: Market, withheld: pl.DataFrame, ranking: pl.DataFrame, jobs: pl.DataFrame) -> list[str]:
    """Where the parallel framework would cost a job less, by too little to be offered unasked."""
    if withheld.is_empty() or market.settings.rank_by != "rent":
        return []
    on_offer = market.gpus.join(market.work.inputs.offers, on="gpu", how="semi").select("gpu_index", "gpu")
    picks = ranking.filter(rank=1).join(jobs.filter(c.counted, ~c.in_grid), on="scenario")
    rows = withheld.filter(verdict_code=FITS).join(picks.select("scenario", "job_name", pick=c.cost), on="scenario")
    rows = rows.join(on_offer, on="gpu_index").with_columns(saving=1 - c.cost / c.pick).filter(c.saving >= TOLD_SAVING)
    best = rows.sort("scenario", "cost", "gpus", "gpu").unique("scenario", keep="first", maintain_order=True)
    if best.is_empty():
        return []
    named = best.select(say("{} ({}% less on {} × {})", c.job_name, (100 * c.saving).round(), c.gpus, c.gpu))
    advice = "would be cheaper, but is more work to adopt; name it as framework"
    return [f"{some(named.to_series())}: {PARALLEL_FRAMEWORK} {advice}."]


def _age_days(date: str, today: datetime.date) -> float:
    if not date[:4].isdigit():
        return float("inf")
    return (today - datetime.date.fromisoformat(f"{date}-07-01"[:10])).days


def cautions(
    ranking: pl.DataFrame, gpus: pl.DataFrame, today: datetime.date, buys: bool = False, rungs: Sequence[int] = ()
) -> list[str]:
    """About the GPUs that win a scenario, and those of `rungs`. Only these depend on the day of the plan."""
    winners = ranking.filter(pl.col("rank") == 1)
    used = gpus.filter(c.gpu_index.is_in([*winners["gpu_index"].unique(), *rungs])).to_dicts()

    def old(price: str, date: str, days: int) -> str:
        return ", ".join(
            f"{gpu['gpu']} ({gpu[date]})"
            for gpu in used
            if gpu[date] and price not in gpu["user_facts"] and _age_days(gpu[date], today) > days
        )

    found = []
    if names := old("usd_per_hour", "rent_date", OLD_RENT_DAYS):
        found.append(f"Bundled rents are over {OLD_RENT_DAYS} days old for {names}; get a quote.")
    if names := old("purchase_usd", "purchase_date", OLD_PURCHASE_DAYS):
        found.append(f"Bundled purchase prices are over a year old for {names}; get a quote.")
    if names := ", ".join(gpu["gpu"] for gpu in used if gpu["class"] == "consumer"):
        found.append(f"{names}: {LICENCE}.")
    if names := ", ".join(gpu["gpu"] for gpu in used if gpu["link_domain"] > gpu["gpus_per_node"]):
        found.append(f"{names}: sold by the rack; the prices count only the nodes that are needed.")
    if names := ", ".join(gpu["gpu"] for gpu in used if gpu["sale"] and buys):
        found.append(f"{names}: past the end of sale, or thought to be; ask whether it can still be ordered.")
    if tight := winners.filter(pl.col("verdict_code") > 0).height:
        scenarios = f"{tight:,} scenario{'s' * (tight > 1)}"
        found.append(f"The best option is tight, and may not fit, for {scenarios}; try it before signing.")
    return found
