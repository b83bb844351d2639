"""What a reader must be told beside the figures: the prices' basis, the settings and the method."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import polars as pl

from gauge_batch.report.words import RENT_CREDIT, Row, count, usd
from gauge_batch.schema.expressions import c
from gauge_batch.schema.frames import collect
from gauge_batch.schema.settings import RANK_BY, SETTING_COLUMNS, Settings
from gauge_batch.schema.source import OFFERED_BASIS, Source

if TYPE_CHECKING:
    from gauge_batch.planner.plan import Plan

KEPT = "as bundled when this plan was first written"
AS_INFERENCE = "the sheet has no sign of training, so it is planned as inference; add an optimizer to plan training"
DOUBTS_SHOWN = 5
NOTES_SHOWN = 8


def price_basis(gpu: Row) -> tuple[str, str]:
    """Where a GPU's rent and its purchase price come from."""
    rent = purchase = "none known"
    if "usd_per_hour" in gpu["user_facts"]:
        rent = OFFERED_BASIS if "usd_per_hour" in gpu["offered"] else "your quote"
    elif gpu["rent_date"] and not gpu["rent_providers"]:
        rent = f"{KEPT}, {gpu['rent_date']}"
    elif gpu["rent_date"]:
        rent = (
            f"median of {count(gpu['rent_providers'], 'provider')}, {usd(gpu['rent_low_usd'])} to "
            f"{usd(gpu['rent_high_usd'])}, {gpu['rent_date']}"
        )
    if "purchase_usd" in gpu["user_facts"]:
        purchase = OFFERED_BASIS if "purchase_usd" in gpu["offered"] else "your quote"
    elif gpu["purchase_date"] and not gpu["purchase_basis"]:
        purchase = f"{KEPT}, {gpu['purchase_date']}"
    elif gpu["purchase_date"]:
        purchase = f"{gpu['purchase_basis']}, {gpu['purchase_date']}"
        if gpu["purchase_low_usd"] < gpu["purchase_high_usd"]:
            purchase += f"; sources give {usd(gpu['purchase_low_usd'])} to {usd(gpu['purchase_high_usd'])}"
    return rent, purchase


def notes(scenarios: pl.LazyFrame, most: int) -> list[tuple[str, str, int, int]]:
    """Each distinct note once, with the first id that has it, and how many ids and scenarios do."""
    noted = scenarios.drop_nulls("notes").group_by("notes", maintain_order=True)
    return collect(noted.agg(c.id.first(), ids=c.id.n_unique(), scenarios=pl.len()).head(most)).rows()


def assumed_mode(given: pl.DataFrame, settled: pl.LazyFrame) -> list[str]:
    """Said once for a sheet that never raises the question. `settled` has each scenario's mode."""
    is_unsaid = given.height and given.select((c.mode.is_null() & c.optimizer.is_null()).all()).item()
    return [AS_INFERENCE] * (is_unsaid and settled.select((c.mode == "inference").all()).collect().item())


def remarks(plan: "Plan", most: int = NOTES_SHOWN) -> list[str]:
    """The notes on the scenarios and on the advice, as sentences."""
    assumed = [f"{said[0].upper()}{said[1:]}." for said in assumed_mode(plan.market.work.given, plan.scenarios)]
    noted = [f"In {count(many, 'scenario')}, {note}." for note, _, _, many in notes(plan.noted, most + 1)]
    noted[most:] = ["More notes stand beside their scenarios."] * (len(noted) > most)
    if unasked := plan.advice.jobs_without_what_ifs:
        noted.append(f"What-ifs stop at their limit, so {count(unasked, 'job')} got none; plan those on their own.")
    return assumed + noted


def doubts(source: Source) -> list[str]:
    """The reader's warnings, for the first screen."""
    said = [str(problem).removeprefix("warning: ") for problem in source.warnings]
    return said[:DOUBTS_SHOWN] + [f"… and {len(said) - DOUBTS_SHOWN:,} more."] * (len(said) > DOUBTS_SHOWN)


def settings_rows(settings: Settings) -> list[tuple[str, object, bool, str]]:
    """Name, value, whether it is the user's, and meaning."""
    defaults = asdict(Settings())
    return [
        (name, value, value != defaults[name], SETTING_COLUMNS[name].help) for name, value in asdict(settings).items()
    ]


def method(settings: Settings) -> dict[str, str]:
    return {
        "Ranking": (
            f"By {RANK_BY[settings.rank_by]}, among priced options that run and meet every target; fits "
            "comes before tight. With no demand stated, a GPU's best option is its smallest count within 5% of "
            "its lowest cost."
        ),
        "Grid": (
            "Rows with no demand are the grid: every scenario counts, and they run one at a time. A configuration runs "
            "those that are sure to fit, and meet their limits, on at most its GPUs. They enter no total."
        ),
        "Jobs": (
            "A row with a load or a run is a job. Its lists of models, lengths, loads and limits are cases, and it is "
            "sized for the most demanding. Its other lists, and the rows of its group, are alternatives, and the best "
            "counts. Whether an alternative's quality is acceptable is for its owner to say."
        ),
        "Memory": (
            "Per GPU, on the fullest one, at the worst moment. The verdict is tight where the error band, which "
            "comes from measured runs, spans the limit. GB is 10⁹ bytes and GiB 2³⁰."
        ),
        "Speed": (
            "Frameworks are taken as they come, unless a row says tuned. The "
            "band held two in three measured runs when their study was left out of the fit, and is wider for GPUs "
            "and work with no measurements."
        ),
        "Load": (
            "Requests arrive at random and spread at random over the replicas. Limits hold at the row's percentile, or "
            "for the mean. All requests have the row's lengths, and there are no bursts beyond chance: both make real "
            "tails longer."
        ),
        "Close calls": (
            "The chance that a pick beats its runner-up comes from the errors of published comparisons of two GPUs on "
            "the same work. A job is too close to call where that chance is under 65%, and a wrong choice is "
            "expected to lose $500 or more."
        ),
        "Engines": (
            "Defaults are those of vLLM 0.20 to 0.33, SGLang 1.0 and TensorRT-LLM of 2026. Other releases can "
            "reserve several GiB more."
        ),
        "Fleet": (
            "The cheapest that a solver finds for all the jobs together, in whole instances, with spares for each GPU "
            "type that serves. Owned GPUs come first, and cost their power and hosting. A purchase is on all the time "
            "and is credited with its book value at the end. Load follows a daily curve from its average to its peak. "
            "A GPU with no measured speed, or a price over a year old, enters only if you name, own or quote it, or "
            "nothing else serves."
        ),
        "Prices": f"In {settings.currency} unless marked USD, without tax, storage or traffic. {RENT_CREDIT}.",
    }
