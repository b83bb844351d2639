"""Figures that look as if they were meant in another unit, or for a whole node, are used with a warning."""

import pytest

from gauge_batch.store.written_plan import load

M = "llama-3.1-8b"


@pytest.mark.parametrize(
    ("row", "doubted"),
    [
        ({"gpu": "DGX H100", "purchase_usd": 300_000}, "purchase_usd"), ({"gpu": "h100", "node_usd": 280}, "node_usd"),
        ({"gpu": "h100", "usd_per_hour": 24}, "usd_per_hour"), ({"gpu": "h100", "memory_gib": 640}, "memory_gib"),
        ({"gpu": "h100", "bf16_tflops": 1979}, "bf16_tflops"), ({"gpu": "a100", "owned": 8, "Kind": "PCIe"}, "Kind"),
        ({"gpu": "new", "memory_gib": 81_920, "bandwidth_gbs": 2000, "bf16_tflops": 400}, "memory_gib"),
        ({"gpu": "new", "memory_gib": 432, "bandwidth_gbs": 9000, "bf16_tflops": 4000, "usd_per_hour": 30}, None),
        ({"gpu": "h100", "usd_per_hour": 2.1, "purchase_usd": 27_000, "memory_gib": 79}, None),
        ({"gpu": "h100", "purchase_usd": 4_000_000, "currency": "JPY"}, None),
    ],
)  # fmt: skip
def test_a_catalogue_figure_far_from_the_bundled_one(sheet, row, doubted):
    loaded = load(sheet("model", M), catalog=sheet(row), settings={"exchange_rates": "JPY 0.007"})
    assert [problem.column for problem in loaded.source.warnings] == [doubted] * bool(doubted)


@pytest.mark.parametrize(
    ("lengths", "doubted"), [("8, 32, 128", True), ("8K, 32K", False), ("128", False), ("16..4096 x2", False)]
)
def test_contexts_that_look_like_thousands(sheet, lengths, doubted):
    warnings = load(sheet({"model": M, "context": lengths})).source.warnings
    assert ["write 8K" in problem.message for problem in warnings] == [True] * doubted


def test_a_term_that_is_not_modelled_is_not_taken_for_a_slip(sheet):
    offers = sheet("gpu,price,term", "h100,2,2 years", "h100,3,")
    (error,) = load(sheet("model", M), offers=offers).source.errors
    assert "It takes" in error.message and "Did you mean" not in error.message
