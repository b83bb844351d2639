"""Constants are a value: other ones change the estimate, and the fit recovers them."""

from dataclasses import replace

import polars as pl
import pytest

from gauge_batch.calibration.fit import Fit
from gauge_batch.catalog.constants import shipped
from gauge_batch.store.written_plan import load
from gauge_batch.workload.estimates import estimate

ROWS = pl.DataFrame({"model": "llama-3.1-8b", "gpu": "h100", "batch_size": [1, 2, 4, 8, 16, 32]})


def with_value(constants, name, **fields):
    return replace(constants, entries={**constants.entries, name: replace(constants.entries[name], **fields)})


def test_other_constants_give_another_estimate_and_leave_the_shipped_ones_alone():
    inputs = load(ROWS)
    before = estimate(inputs)["needed_bytes"]
    larger = with_value(inputs.constants, "inference_context_mib", value=512 + 100)
    assert (estimate(replace(inputs, constants=larger))["needed_bytes"] - before).to_list() == [100 * 2**20] * 6
    assert estimate(inputs)["needed_bytes"].equals(before)


def test_the_fit_recovers_a_constant_from_runs_made_with_it():
    fixed = {name: replace(entry, fitted_on="") for name, entry in shipped().entries.items()}
    start = with_value(replace(shipped(), entries=fixed), "step_floor_ms", fitted_on="speed", own={}, spread=100)
    truth = estimate(replace(load(ROWS), constants=with_value(start, "step_floor_ms", value=7.0)))["tpot_ms"]
    runs = ROWS.with_columns(metric=pl.lit("tpot_ms"), value=truth, family=pl.Series(list("aaabbb")))
    fit = Fit([load(runs, measured=True)], start)
    assert fit.constants().entries["step_floor_ms"].value == pytest.approx(7.0, rel=0.01)
    assert fit.constants().speed_runs["inference"] == {"h100-sxm-80gb": 6}
    assert fit.errors(held_out=True)["error"].abs().max() < 0.01
