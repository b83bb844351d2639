"""Which options are kept, on frames made by hand."""

import math

import polars as pl

from gauge_batch.schema.expressions import c
from gauge_batch.schema.outputs import FITS, NO, TIGHT, UNSUPPORTED
from gauge_batch.search.bar import Bar
from gauge_batch.search.ordering import tier
from gauge_batch.search.parallel import offered, to_beat, worth_trying
from gauge_batch.search.shortlist import front, kept, listed

PLAIN = dict.fromkeys(("tp", "pp", "cp", "ep", "zero", "batch_size", "time_score", "recipe", "checkpointing"), 1)
PLAIN |= {"virtual_stages": 1, "prefill_gpus": 0, "attention_dp": 1, "prefill_tp": 1}
PLAIN |= {"pair": 0, "near_enough": 1.0, "distance": 0.0, "spans_nodes": False, "verdict_code": FITS}


def options(**named):
    """Each is (GPUs, score), and then what else differs."""
    rows = []
    for name, (gpus, score, *more) in named.items():
        row = (
            PLAIN
            | {"name": name, "gpus": gpus, "total_gpus": gpus}
            | dict.fromkeys(("score", "merit", "mtok_gpu_hours"), score)
        )
        row |= more[0] if more else {}
        rows.append({"meets_targets": row["verdict_code"] <= TIGHT} | row)
    return pl.DataFrame(rows, infer_schema_length=None).with_columns(
        c.pair.cast(pl.UInt32), c("gpus", "total_gpus", "score", "merit").cast(float)
    )


def shown(frame, every_miss=False):
    return sorted(listed(frame, every_miss, c.meets_targets, c.distance)["name"])


def miss(distance, **more):
    return {"verdict_code": NO, "distance": distance} | more


def test_the_bar_is_the_best_on_as_few_gpus_of_the_same_pair():
    def bar_at(bar, tiers, gpus):
        return pl.DataFrame({"tier": tiers, "gpus": gpus}).select(bar.at(c.gpus)).to_series().to_list()

    known = options(a=(2, 5), b=(4, 6), c=(8, 3), d=(4, 9, {"pair": 2}), e=(4, 4, {"verdict_code": TIGHT}))
    bar = Bar(known.with_columns(tier=tier()))
    assert bar_at(bar, 0, [1, 2, 7, 8, 2**40]) == [math.inf, 5, 5, 3, 3]
    assert bar_at(bar, 1, [1, 2, 7, 8]) == [math.inf, 5, 4, 3]  # the tight must beat both kinds
    assert bar_at(bar, [2, 4, 4], [9, 3, 4]) == [math.inf, math.inf, 9]
    lower = bar.lowered_by(options(f=(4, 4.5), g=(16, 2)).with_columns(tier=tier()))
    assert bar_at(lower, [0, 0, 1, 1], [4, 16, 4, 16]) == [4.5, 2, 4, 2]


def test_three_that_fit_one_that_is_tight_and_the_smallest_of_each_are_listed():
    tight = {"verdict_code": TIGHT}
    frame = options(
        a=(64, 1),
        b=(32, 2),
        c=(16, 3),
        d=(8, 4),
        e=(4, 6, {"tp": 2}),
        f=(4, 5),
        g=(8, 1, tight),
        h=(4, 2, tight),
        i=(2, 3, tight),
        j=(1, 9, {"pair": 1}),
    )
    assert shown(frame) == list("abcfgij")


def test_one_layout_is_listed_once_and_ties_go_to_fewer_gpus_then_the_quicker():
    assert shown(options(a=(8, 2, {"batch_size": 2}), b=(8, 1, {"batch_size": 4}))) == ["b"]
    assert shown(options(a=(8, 1, {"batch_size": 2, "time_score": 2}), b=(8, 1, {"batch_size": 4}))) == ["b"]
    assert shown(options(a=(16, 1), b=(8, 1), c=(4, 1), d=(2, 1))) == list("bcd")


def test_more_gpus_must_be_cheaper_by_more_than_a_hair():
    near = {"near_enough": 1.05}
    assert shown(options(a=(2, 1.06, near), b=(4, 1.04, near), c=(8, 1, near), d=(4, 1.045, near | {"tp": 2}))) == list(
        "abd"
    )


def test_the_miss_that_is_listed_is_the_count_below_or_else_the_nearest():
    frame = options(
        a=(8, 1),
        b=(4, 1, miss(7)),
        c=(4, 1, miss(6, tp=2)),
        d=(2, 1, miss(5)),
        e=(16, 1, miss(1)),
        f=(8, 1, miss(1, tp=2)),
    )
    assert (shown(frame), shown(frame, every_miss=True)) == (list("ac"), list("acd"))
    assert shown(frame.filter(c.name != "a")) == ["f"]


def test_the_front_has_what_no_smaller_option_of_its_kind_beats():
    late = {"meets_targets": False}
    frame = options(
        a=(2, 5), b=(4, 5), c=(8, 4), d=(8, 4.5), e=(16, 9, {"spans_nodes": True}), f=(4, 9, {"verdict_code": TIGHT}),
        g=(2, 1, late | {"distance": 3.0}), h=(4, 2, late | {"distance": 2.0}), i=(8, 0.5, late | {"distance": 2.5}),
        j=(1, 1, miss(1)), k=(4, 9, {"pair": 1}),
    )  # fmt: skip
    assert sorted(front(frame)["name"]) == list("acefghk")


def test_what_is_on_a_front_is_kept_though_not_listed():
    frame = options(
        a=(64, 1), b=(32, 2), c=(16, 3), d=(8, 4), e=(4, 5), f=(8, 6, {"tp": 2, "total_gpus": 40, "mtok_gpu_hours": 1})
    )
    for serving, spare in ((False, ["d"]), (True, ["d", "f"])):
        assert kept(frame, False, serving, frame.height).filter(~c.listed)["name"].to_list() == spare


def test_the_parallel_framework_must_be_smaller_or_clearly_cheaper():
    usual = options(a=(8, 10), b=(4, 12, {"verdict_code": TIGHT}), c=(1, 10, {"pair": 1}), d=(8, 1, miss(1, pair=2)))
    tight = {"verdict_code": TIGHT}
    parallel = options(
        smaller=(4, 99), cheaper=(8, 6.6), alike=(8, 6.7), tight_alike=(4, 11, tight), tight_smaller=(2, 99, tight),
        beside_one=(1, 1, {"pair": 1}), needless_miss=(2, 1, miss(1)), only=(8, 99, {"pair": 2}),
        its_miss=(4, 1, miss(1, pair=2)), unable=(2, 1, {"pair": 2, "verdict_code": UNSUPPORTED}),
        none=(8, 1, miss(1, pair=3)),
    )  # fmt: skip
    assert offered(parallel, to_beat(usual))["name"].to_list() == [
        "smaller",
        "cheaper",
        "tight_smaller",
        "only",
        "its_miss",
    ]
    assert offered(options(cheaper=(9, 7.9), alike=(9, 8.1)), to_beat(options(a=(9, 10))))["name"].to_list() == [
        "cheaper"
    ]


def test_adapters_are_tried_with_it_only_where_nothing_runs():
    twins = pl.DataFrame({"scenario": [0, 1, 2], "last_resort": [False, True, True]})
    usual = pl.DataFrame({"scenario": [0, 1, 2], "verdict_code": [FITS, TIGHT, NO]})
    assert worth_trying(twins, usual)["scenario"].to_list() == [0, 2]
