"""What the ranking compares, what it rules out, and why."""

from typing import cast

import polars as pl

from gauge_batch.estimator.memory.weights import Rank
from gauge_batch.estimator.steps.throughput import Throughput
from gauge_batch.estimator.support.checks import Batch
from gauge_batch.estimator.support.verdict import Judged
from gauge_batch.planner.ranking.costs import PerGpu
from gauge_batch.schema.expressions import figure, joined, least, most, say, text, when
from gauge_batch.schema.facts import SETTING, Offered, Price
from gauge_batch.schema.offers import HOURS_PER_MONTH
from gauge_batch.schema.outputs import TIGHT, Order, Size, Verdict
from gauge_batch.schema.quantity import TEXT, Quantities, flag, formula, redefine, varies
from gauge_batch.schema.scenario import Row
from gauge_batch.search.sizing import Scored, Sized, SizedRun, SizedService


class Cost(Quantities):
    """As when ranking by rent; the other ways redefine what differs."""

    unit_price = formula(Price.usd_per_gpu_hour, "The price of one GPU on which the ranking rests.", "USD")
    price_words = formula(pl.lit("rental price"), "What that price is called.", TEXT)
    weighed_score = formula(Scored.score, "The score, with what the layout adds to a GPU's price.", "score")
    cost = formula(weighed_score * unit_price, "What the ranking minimises.", "cost")
    lowest_usd_per_gpu_hour = formula(
        least(
            Price.usd_per_gpu_hour,
            Offered.committed_usd_per_gpu_hour,
            when(Offered.is_for_sale, PerGpu.owned_usd_per_gpu_hour, None),
        ),
        "To rent one GPU, or to own one for which you have a quote.",
    )
    budgeted_usd = formula(
        pl.coalesce(Size.run_usd, Size.total_gpus * lowest_usd_per_gpu_hour * HOURS_PER_MONTH),
        "What the budget limits: a run's rent, or a month's at the lowest rate that is offered.",
    )
    has_budget = flag(cast(pl.Expr, SETTING.budget_usd).is_not_null(), "Whether there is one.")
    budget_use = formula(budgeted_usd / SETTING.budget_usd, "That over the budget.")
    passes = flag(
        Scored.meets_targets & (~has_budget | (budget_use <= 1).fill_null(False)),
        "Whether it runs and meets its targets and the budget. With no price, it cannot be said to meet a budget.",
    )
    miss = formula(
        most(Scored.distance, when(has_budget, budget_use.log1p().fill_null(99).clip(0, 99))),
        "How far from that it is.",
        "score",
    )


class CostToOwn(Cost, only="ownership"):
    unit_price = redefine(PerGpu.owned_usd_per_gpu_hour)
    price_words = redefine(pl.lit("purchase price or node power"))
    weighed_score = redefine(
        Scored.score * when(Sized.spans_nodes, PerGpu.networked_ownership_factor.fill_null(1.0), 1.0)
    )
    budgeted_usd = redefine(Order.order_usd, "What the budget limits: the order.")


class CostToBuy(Cost, only="purchase"):
    unit_price = redefine(Price.gpu_purchase_usd)
    price_words = redefine(pl.lit("purchase price"))
    budgeted_usd = redefine(Order.order_usd, "What the budget limits: the order.")


class CostInTime(Cost, only="speed"):
    cost = redefine(when(Cost.unit_price.is_not_null(), Cost.weighed_score, None))


class Doubt(Quantities):
    """How the cost moves if the speed is not as estimated."""

    follows_speed = flag(pl.lit(True), "Whether the cost is in proportion to the time that the work takes.")
    exact_replicas = formula(
        pl.lit(None, pl.Float64), "That the load takes before rounding up, where they set the cost."
    )


_LOADED = SizedService.sized_requests_per_s / SizedService.replica_requests_per_s


class ServiceDoubt(Doubt, only="inference least_work"):
    exact_replicas = redefine(_LOADED)


class ServiceCountDoubt(Doubt, only="inference fewest_gpus"):
    follows_speed = redefine(pl.lit(False))
    exact_replicas = redefine(_LOADED)


class RunCountDoubt(Doubt, only="training fewest_gpus"):
    follows_speed = redefine(SizedRun.deadline_use.is_not_null() & Sized.spans_nodes)


def _over(use: pl.Expr, what: str, value: pl.Expr, limit: pl.Expr, unit: str) -> pl.Expr:
    sentence = f"{what} {{}} {unit}, {{}} over the limit of {{}}"
    return text(use > 1, pl.format(sentence, figure(value), figure(value - limit), figure(limit)))


class Why(Quantities):
    missed_targets = varies("Each target that it misses, with the shortfall in its own unit.", TEXT)
    option_reason = formula(
        joined(
            Verdict.reason,
            text(
                Judged.verdict_code <= TIGHT,
                joined(
                    missed_targets,
                    _over(Cost.budget_use, "costs", Cost.budgeted_usd, cast(pl.Expr, SETTING.budget_usd), "USD"),
                    text(~Throughput.timed, pl.format("{} has no published rate for {}", Row.gpu, Row.precision)),
                ),
            ),
            text(
                Scored.meets_targets & Cost.cost.is_null(),
                pl.format("no {} is known; give one with --catalog", Cost.price_words),
            ),
        ),
        "Why an option is not a plain `fits` with a rank.",
        TEXT,
    )


class WhyLate(Why, only="training"):
    missed_targets = redefine(
        joined(
            _over(SizedRun.deadline_use, "takes", Size.days, Row.deadline_days, "days"),
            text(
                (SizedRun.deadline_use > 1) & (Row.global_batch_size < 2 * Rank.dp * Row.batch_size),
                say("global_batch_size {} gives further copies of the model nothing to do", Row.global_batch_size),
            ),
            text(
                SizedRun.step_use > 1,
                say("one step takes {} tokens, more than the whole run's {}", Batch.global_tokens, Row.train_tokens),
            ),
        )
    )


class WhySlow(Why, only="inference"):
    missed_targets = redefine(
        text(Sized.has_demand, "even for a lone request, ", "")
        + joined(
            _over(SizedService.ttft_use, "time to first token is", SizedService.least_ttft_ms, Row.max_ttft_ms, "ms"),
            _over(SizedService.tpot_use, "time per output token is", SizedService.least_tpot_ms, Row.max_tpot_ms, "ms"),
        )
    )
