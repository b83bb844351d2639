import itertools
import math
import random

import polars as pl
import pytest
from conftest import EXAMPLES, planned, rows_of, run
from polars.testing import assert_frame_equal

import gauge_batch
from gauge_batch.planner.ranking.market import Market
from gauge_batch.search import search as searching
from gauge_batch.search.candidates import Candidates
from gauge_batch.search.search import search
from gauge_batch.store.written_plan import load
from gauge_batch.workload.workload import Workload

GPUS = "l40s, a100-sxm-80gb, h100-sxm-80gb, gh200-96gb, gb200, mi300x"


def training_scenarios():
    pick = random.Random(3).choice
    rows = []
    for framework in ["transformers", "deepspeed", "llm-foundry", "nanotron"] * 8 + ["megatron", "torchtitan"] * 2:
        tokens, days = pick([(None, None), (1e10, None), (1e9, 30), (1e11, 5), (2e12, 20)])
        rows.append(
            {
                "model": pick(["llama-3.2-1b", "qwen2.5-7b", "llama-3.1-70b", "mixtral-8x7b"]),
                "framework": framework,
                "mode": "training",
                "batch_size": pick([1, 4]),
                "grad_accum": pick([1, 32]),
                "train_tokens": tokens,
                "deadline_days": days,
                "offload": pick(["none", "none", "optimizer"]),
            }
        )
    return pl.DataFrame(rows, infer_schema_length=None)


@pytest.mark.parametrize("rank_by", ["rent", "ownership", "hourly", "speed"])
def test_pruning_changes_no_gpus_best_option(rank_by):
    market = Market(Workload(load(training_scenarios(), settings={"only_gpus": GPUS, "rank_by": rank_by})))
    found = (search(market.work, market.searched_gpus(), exhaustive=flag) for flag in (False, True))
    pruned, whole = (market.ranked(market.priced(options)).filter("passes") for options in found)
    best = [frame.unique(["scenario", "gpu_index"], keep="first") for frame in (pruned, whole)]
    both = best[0].join(best[1], on=["scenario", "gpu_index"])
    assert both.height == best[1].height > 100
    assert (both["verdict_code"] == both["verdict_code_right"]).all()
    assert (both["score"] <= both["score_right"]).all()  # lower only where a deadline falls between two rungs
    fewest = [frame.group_by("scenario", "gpu_index").agg(pl.col("gpus").min()) for frame in (pruned, whole)]
    assert (
        fewest[0].join(fewest[1], on=["scenario", "gpu_index"]).filter(pl.col("gpus") > pl.col("gpus_right")).is_empty()
    )


FREE = pl.DataFrame(
    {
        "model": ["llama-3.1-8b, qwen2.5-32b, mixtral-8x7b"],
        "optimizer": "adamw",
        "batch_size": "1, 8",
        "grad_accum": "1, 16",
    }
)


def searched(rows, monkeypatch, rank_by="rent", **how):
    """The options with every miss, and how many candidates were evaluated for them."""
    market = Market(
        Workload(load(rows, settings={"only_gpus": "l40s, h100, mi300x", "rank_by": rank_by}), searched=True)
    )
    sizes, evaluated = [], Candidates.evaluated
    with monkeypatch.context() as patch:
        patch.setattr(
            Candidates, "evaluated", lambda self, keys, *rest: sizes.append(keys.height) or evaluated(self, keys, *rest)
        )
        options = search(market.work, market.searched_gpus(), every_miss=True, **how)
    return options.filter("listed").sort("scenario", "score", *options.columns[1:]), sum(sizes)


@pytest.mark.parametrize(("rank_by", "share"), [("rent", 0.01), ("speed", 0.07)])
def test_with_both_frameworks_pruning_saves_work_and_changes_no_best_or_smallest(monkeypatch, rank_by, share):
    (pruned, few), (whole, all_) = (searched(FREE, monkeypatch, rank_by, exhaustive=flag) for flag in (False, True))
    best = [
        frame.filter("meets_targets")
        .group_by("scenario", "gpu_index", "verdict_code")
        .agg(pl.col("score").first(), pl.col("gpus").min())
        .filter(verdict_code=0)
        .sort("scenario", "gpu_index")
        for frame in (pruned, whole)
    ]
    assert best[0].height == 36 and best[0].equals(best[1]) and few < share * all_


def test_each_count_that_is_too_few_shows_its_leanest_layout(plan, estimate):
    base = {"model": "qwen2.5-32b", "optimizer": "adamw", "framework": "deepspeed", "gpu": "l40s"}
    misses = {row["gpus"]: row["needed_bytes"] for row in plan("--top", 0, **base) if row["verdict"] == "no"}
    layouts = [{"zero": zero, "checkpointing": kept} for zero in (1, 2, 3) for kept in ("none", "full")]
    assert sorted(misses)[:4] == [1, 2, 4, 8]
    for gpus in (2, 8):
        assert misses[gpus] == min(row["needed_bytes"] for row in estimate(*layouts, **base, gpus=gpus))


@pytest.mark.parametrize("framework", ["deepspeed", "megatron"])
def test_no_count_that_is_passed_over_would_meet_the_deadline(plan, framework):
    base = {
        "model": "qwen2.5-7b",
        "gpu": "h100",
        "framework": framework,
        "grad_accum": 16,
        "train_tokens": "1T",
        "deadline_days": "9, 11, 13, 17",
    }
    for best in plan("--rank-by", "hourly", "--top", 1, **base):
        days = best["variant"].partition("=")[2]
        layout = {name: best[name] for name in ("tp", "pp", "cp", "zero", "checkpointing")}
        unit = math.lcm(8, best["tp"] * best["pp"] * best["cp"])
        assert (
            best["rank"] == 1
            and plan(**base | {"deadline_days": days}, **layout, gpus=best["gpus"] - unit)[0]["rank"] is None
        )


def test_a_deadline_that_nothing_meets_shows_the_largest_count(plan):
    (nearest,) = plan(
        model="llama-3.1-8b", gpu="h100", framework="deepspeed", grad_accum=64, train_tokens="100T", deadline_days=1
    )
    assert (nearest["gpus"], nearest["rank"]) == (8192, None)


def test_chunks_change_nothing_and_report_every_scenario(monkeypatch):
    rows = pl.DataFrame({"model": ["llama-3.1-8b"], "optimizer": "none, sgd", "batch_size": "1, 2"})
    whole, _ = searched(rows, monkeypatch)
    monkeypatch.setattr(searching, "CHUNK_CANDIDATES", 1)
    done = []
    assert_frame_equal(searched(rows, monkeypatch, progress=done.append)[0], whole, rel_tol=1e-12, abs_tol=0)
    assert done == [1] * 4


@pytest.mark.parametrize(
    ("base", "axes"),
    [
        (
            {"model": "mixtral-8x7b", "framework": "megatron", "gpus": 32, "grad_accum": 16, "sequence_length": 8192},
            {
                "tp": [1, 2, 4, 8],
                "pp": [1, 2, 4, 8, 16, 32],
                "cp": [1, 2, 4, 8],
                "ep": [1, 2, 4, 8],
                "zero": [0, 1],
                "virtual_stages": [1, 2, 4, 8],
                "checkpointing": ["none", "full"],
            },
        ),
        ({"model": "llama-3.1-70b", "gpus": 16, "batch_size": 64}, {"tp": [1, 2, 4, 8], "pp": [1, 2, 4, 8, 16]}),
    ],
)
def test_the_winner_is_the_best_of_every_layout_estimated_one_by_one(plan, estimate, base, axes):
    layouts = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    spare = [base["gpus"] / (x["tp"] * x["pp"] * x.get("cp", 1)) for x in layouts]
    valid = [x for x, dp in zip(layouts, spare, strict=True) if dp == 1 or (dp > 1 and "zero" in x)]
    fastest = max(
        row["tokens_per_s_per_gpu"] for row in estimate(*valid, **base, gpu="h100") if row["verdict"] == "fits"
    )
    assert plan(**base, gpu="h100")[0]["tokens_per_s_per_gpu"] == fastest


def test_with_no_demand_the_smallest_count_within_five_percent_wins(plan):
    base = {"model": "llama-3.1-8b", "mode": "training", "gpu": "b200", "grad_accum": 2}
    pinned = plan("--top", 1, **base, gpus="1, 2, 4, 8, 16, 32")
    lowest = min(row["usd_per_mtok"] for row in pinned if row["verdict"] == "fits")
    assert plan(**base)[0]["gpus"] == min(
        row["gpus"] for row in pinned if row["verdict"] == "fits" and row["usd_per_mtok"] <= 1.05 * lowest
    )


def test_a_deadline_gets_the_fewest_whole_nodes(plan):
    base = {"model": "llama-3.1-8b", "gpu": "h100", "train_tokens": "1T", "deadline_days": 10, "grad_accum": 16}
    best = plan("--rank-by", "hourly", **base)[0]
    assert best["days"] <= 10 and best["gpus"] % 8 == 0 and best["gpus"] > 64
    fewer = plan(**base, gpus=best["gpus"] - 8)[0]
    assert fewer["rank"] is None and "over the limit of 10" in fewer["reason"]


def test_the_ranking_keeps_the_contract(plan):
    rows = plan("--top", 0, model="llama-3.1-70b", batch_size=16)
    with_rank = [row for row in rows if row["rank"]]
    assert [row["rank"] for row in with_rank] == list(range(1, len(with_rank) + 1))
    order = [(row["verdict"] == "tight", row["usd_per_mtok"]) for row in with_rank]
    assert order == sorted(order)
    assert all(row["reason"] for row in rows if row["rank"] is None or row["verdict"] != "fits")
    assert {row["verdict"] for row in rows} >= {"fits", "no", "unsupported"}
    assert len({row["gpu"] for row in with_rank[:10]}) >= 3
    unpriced = next(row for row in rows if row["gpu"] == "h20" and row["verdict"] == "fits")
    assert (unpriced["rank"], unpriced["usd_per_hour"]) == (None, None) and "no rental price" in unpriced["reason"]
    assert plan(model="llama-3.1-70b", batch_size=16) == with_rank[:10]


def test_geforce_cards_are_searched_only_when_asked_for(plan):
    def gpus(*options, **row):
        return {found["gpu"] for found in plan("--top", 0, *options, model="llama-3.2-1b", **row)}

    assert "rtx-4090" not in gpus()
    assert "rtx-4090" in gpus("--include-consumer")
    assert gpus(gpu="4090") == gpus("--gpu", "RTX 4090") == {"rtx-4090"}
    assert gpus("--vendor", "AMD") == {"mi210", "mi250x", "mi300x", "mi325x", "mi350x", "mi355x", "r9700"}


def test_a_scenario_that_fits_nowhere_is_an_answer(plan):
    rows = plan(model="llama-3.1-405b", gpus=1)
    assert len(rows) == 10 and all(row["rank"] is None and row["verdict"] == "no" for row in rows)
    assert rows[0]["gpu"] == "mi355x" and "more than the" in rows[0]["reason"]


@pytest.mark.parametrize("row", [
    {}, {"gpu": "h100", "batch_size": 24}, {"method": "lora", "checkpointing": "full", "loss": "fused"},
    {"model": "llama-3.2-1b", "optimizer": "adamw", "checkpointing": "none", "batch_size": 1},
])  # fmt: skip
def test_the_largest_batch_and_context_are_the_last_that_fit(estimate, row):
    base = {"model": "llama-3.1-8b", "gpu": "l40s", "gpus": 1, "batch_size": 4, "sequence_length": 4096} | row
    pick = planned([base]).picks.row(0, named=True)
    batch, context = int(pick["largest_batch"]), int(pick["largest_context"])
    edges = (
        {"batch_size": batch},
        {"batch_size": batch + 1},
        {"sequence_length": context},
        {"sequence_length": context + 16},
    )
    assert [row["verdict"] == "fits" for row in estimate(*edges, **base)] == [True, False, True, False]
    assert context % 16 == 0


def test_the_largest_context_stops_at_the_models_own_and_none_is_held_where_nothing_fits():
    roomy, full = planned([{"model": "qwen3-8b, llama-3.1-70b", "gpu": "h100", "gpus": 1}]).picks.to_dicts()
    assert (roomy["largest_context"], full["largest_context"], full["largest_batch"]) == (40_960, None, None)


def test_plan_and_estimate_agree(estimate):
    options = gauge_batch.plan(EXAMPLES / "scenarios.csv", top=3).options
    given = (
        "model",
        "mode",
        "precision",
        "optimizer",
        "method",
        "batch_size",
        "sequence_length",
        "output_length",
        "grad_accum",
        "checkpointing",
        "gpu",
        "gpus",
        "tp",
        "pp",
        "cp",
        "ep",
        "zero",
        "virtual_stages",
        "framework",
    )
    figures = ("verdict", "needed_bytes", "tokens_per_s_per_gpu")
    assert gauge_batch.estimate(options.select(given)).select(figures).equals(options.select(figures))


def test_the_same_input_gives_the_same_bytes_in_either_twin():
    outputs = [
        run("plan", EXAMPLES / name, "--format", "csv", "--top", 0, "--no-report")
        for name in ("scenarios.csv", "scenarios.xlsx") * 2
    ]
    assert len({result.stdout for result in outputs}) == 1 and len(rows_of(outputs[0])) > 1000


def test_a_gpu_that_cannot_start_the_scenario_keeps_one_row_that_never_passes():
    market = Market(Workload(load(pl.DataFrame({"model": ["llama-3.2-1b"]}), settings={"only_gpus": "t4, l4"})))
    options = search(market.work, market.searched_gpus())
    named = options.with_columns(gpu=pl.lit(market.gpus["gpu"]).gather("gpu_index"))
    assert named.filter(gpu="t4").select("meets_targets", "listed", "distance").rows() == [(False, True, math.inf)]
    assert named.filter(gpu="l4")["meets_targets"].all()


@pytest.mark.parametrize(("row", "weight"), [
    ({"gpus": 1}, 3 * 6), ({"gpus": 1, "gpu": "l4"}, 8 * 6),
    ({"gpus": 1, "optimizer": "sgd", "framework": "transformers", "zero": 0, "checkpointing": "none"}, 3 * 33),
])  # fmt: skip
def test_a_chunk_holds_a_bounded_number_of_candidates(monkeypatch, row, weight):
    """Each scenario has one layout here, on three GPUs or on its own."""
    rows = pl.DataFrame([{"model": "llama-3.2-1b", "batch_size": "1, 2, 3, 4, 5, 6"} | row])
    for limit, sizes in ((3 * weight, [2, 3, 1]), (3 * weight + 1, [3, 3])):
        monkeypatch.setattr(searching, "CHUNK_CANDIDATES", limit)
        done = []
        searched(rows, monkeypatch, progress=done.append)
        assert done == sizes


def _best_of_each_gpu(rows, **how):
    market = Market(Workload(load(pl.DataFrame(rows), settings={"only_gpus": "l4, a100-sxm-40gb, h100, gb200"}), True))
    found = search(market.work, market.searched_gpus(), **how).filter("meets_targets", verdict_code=0)
    figures = pl.col("gpus", "total_gpus", "mtok_gpu_hours").min()
    best = found.group_by("scenario", "gpu_index").agg(figures, pl.col("score").filter("listed").sort())
    return best.sort("scenario", "gpu_index")


def test_passing_over_long_pipelines_changes_nothing_that_is_listed():
    """Stages are most uneven with few layers, a large head or layers that differ, and then more of them help most."""
    models = "llama-3.2-1b, gemma-2-2b, gpt-oss-20b, nemotron-super-49b, llama-3.1-405b"
    rows = {"model": [models], "batch_size": "1, 64, 512", "output_length": "1, 200"}
    pruned = _best_of_each_gpu(rows)
    assert pruned.height > 100 and pruned.equals(_best_of_each_gpu(rows, exhaustive=True))


@pytest.mark.parametrize("framework", ["vllm", "transformers"])
def test_under_a_load_long_pipelines_are_kept_where_they_matter(monkeypatch, framework):
    rows = {
        "model": ["qwen2.5-32b, llama-3.1-405b"], "framework": framework, "requests_per_s": "1, 300",
        "max_ttft_ms": "2000, 20000", "max_tpot_ms": 400,
    }  # fmt: skip
    pruned = _best_of_each_gpu(rows)
    monkeypatch.setattr("gauge_batch.search.serving.SHORT_GPUS", math.inf)
    assert (pruned["gpus"] > 8).any() and pruned.equals(_best_of_each_gpu(rows))


def test_where_only_tight_options_run_the_best_and_the_smallest_are_found():
    rows = pl.DataFrame(
        {"model": ["llama-3.1-8b"], "optimizer": "adamw", "framework": "deepspeed", "batch_size": "4, 6, 8, 12, 16, 20"}
    )
    market = Market(Workload(load(rows, settings={"only_gpus": GPUS})))

    def tight(**how):
        found = search(market.work, market.searched_gpus(), **how).filter("meets_targets", "listed")
        only = found.filter((pl.col("verdict_code") == 1).all().over("scenario", "gpu_index"))
        return only.group_by("scenario", "gpu_index").agg(pl.col("score", "gpus").min()).sort("scenario", "gpu_index")

    assert tight().height and tight().equals(tight(exhaustive=True))


def test_the_search_reaches_the_batch_that_fits_when_requests_are_shorter_than_the_window(plan):
    row = {"model": "gemma-3-27b", "gpu": "h100", "gpus": 1, "sequence_length": 512, "requests_per_s": 300}
    free, pinned = (plan(**row, batch_size=size)[0] for size in (None, 48))
    assert pinned["verdict"] == "fits" and free["total_gpus"] <= pinned["total_gpus"]


@pytest.mark.parametrize("row", [
    {"model": ["mixtral-8x7b, gpt-oss-120b"], "method": "full, lora"},
    {"model": ["llama-3.1-70b, llama-3.1-405b"], "method": "lora", "objective": "grpo"},
])  # fmt: skip
def test_pruning_holds_where_a_larger_count_can_take_more_memory(row):
    """FSDP pads experts, and GRPO's engines must divide the count."""
    rows = row | {"framework": "transformers", "train_tokens": 2e9, "deadline_days": "3, 30"}
    market = Market(Workload(load(pl.DataFrame(rows), settings={"only_gpus": "h100, h200, mi300x"})))
    found = (search(market.work, market.searched_gpus(), exhaustive=flag) for flag in (False, True))
    fitting = (options.filter("meets_targets", verdict_code=0) for options in found)
    pruned, whole = (each.group_by("scenario", "gpu_index").agg(pl.col("score").min()) for each in fitting)
    both = whole.join(pruned, on=["scenario", "gpu_index"])
    assert both.height == whole.height > 8 and (both["score_right"] <= both["score"]).all()
