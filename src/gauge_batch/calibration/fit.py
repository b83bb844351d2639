"""Fits the constants to measured runs: robust least squares on the logarithm of estimate over measurement."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.optimize import least_squares

from gauge_batch.catalog.constants import Constants, Entry
from gauge_batch.catalog.inputs import Inputs
from gauge_batch.estimator.graph import Graph
from gauge_batch.schema.expressions import c, when
from gauge_batch.schema.frames import collect
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import names
from gauge_batch.workload.workload import Workload

Vector = NDArray[np.float64]

SPEED = names(Figure.tokens_per_s_per_gpu, Figure.tpot_ms, Figure.ttft_ms)
# The usual scatter of each figure's logarithm, which weighs it against the others and the priors.
SCATTER = {
    "peak_reserved_bytes": 0.06,
    "device_used_bytes": 0.06,
    "kv_capacity_tokens": 0.02,
    "tokens_per_s_per_gpu": 0.12,
    "tpot_ms": 0.12,
    "ttft_ms": 0.3,
}
STEP = 1e-4  # in a logarithm, for the slopes


class _Unknown(NamedTuple):
    constant: str
    owner: str  # empty for the value that all others share
    entry: Entry

    @property
    def prior(self) -> float | None:
        """None: it is pulled towards the shared value."""
        return self.entry.own_prior.get(self.owner) if self.owner else self.entry.prior


class Fit:
    """Measured runs, ready to be estimated under many sets of constants at once."""

    def __init__(self, tables: Iterable[Inputs], constants: Constants) -> None:
        self._constants = constants
        self._unknowns = [
            _Unknown(name, owner, entry)
            for name, entry in constants.entries.items()
            if entry.fitted_on
            for owner in ("", *entry.own)
        ]
        self._groups: list[tuple[Graph, pl.DataFrame]] = []
        for table in tables:
            work = Workload(replace(table, constants=constants))
            measured = table.scenarios.filter(c.metric.is_in(list(SCATTER)))
            placed = work.stated_placements().join(
                measured.select("scenario", "family", "metric", "value"), on="scenario"
            )
            for kind in work.kinds:
                # The recipes as settled, since a kind's own hold figures made from the old constants.
                rows = replace(kind, recipes=work.recipes).rows(placed.lazy())
                rows = rows.join(work.gpus.lazy(), on="gpu_index", how="left").sort("scenario")
                if (found := rows.collect()).height:
                    self._groups.append((kind.graph, found))
        self.runs = pl.concat(rows.select("mode", "family", "metric", "gpu") for _, rows in self._groups)

    @cached_property
    def _logs(self) -> Vector:
        start = np.log([unknown.prior or unknown.entry.prior for unknown in self._unknowns])
        return self._solved(np.ones(self.runs.height), start)

    def constants(self) -> Constants:
        """Those that it was given, with the fitted values to three digits."""
        entries = dict(self._constants.entries)
        for (name, owner, _), log in zip(self._unknowns, self._logs, strict=True):
            value, entry = float(f"{math.exp(log):.3g}"), entries[name]
            entries[name] = replace(entry, own={**entry.own, owner: value}) if owner else replace(entry, value=value)
        timed = self.runs.filter(c.metric.is_in(SPEED)).group_by("mode", "gpu").len().sort("gpu")
        runs = {mode: dict(timed.filter(mode=mode).drop("mode").rows()) for mode in self._constants.speed_runs}
        return Constants(entries, runs)

    def errors(self, held_out: bool = False) -> pl.DataFrame:
        """Each run's relative error. `held_out` scores each family with constants that were fitted without it."""
        errors = self._log_errors(self._logs[None])[0]
        for family in self.runs["family"].unique() if held_out else ():
            own = self.runs["family"].eq_missing(family).to_numpy()
            errors[own] = self._log_errors(self._solved(1.0 - own, self._logs)[None])[0][own]
        return self.runs.with_columns(error=pl.Series(np.expm1(errors)))

    def _log_errors(self, logs: Vector) -> Vector:
        """One row of errors for each row of `logs`."""
        trials = pl.DataFrame(np.exp(logs), schema=[f"p{n}" for n in range(len(self._unknowns))], orient="row")
        values: dict[str, pl.Expr] = {}
        for n, (name, owner, entry) in enumerate(self._unknowns):
            values[name] = when(entry.owner == owner, c(f"p{n}"), values[name]) if owner else c(f"p{n}")
        estimated = pl.coalesce(pl.when(c.metric == metric).then(metric) for metric in SCATTER)
        errors = []
        for graph, rows in self._groups:
            crossed = trials.lazy().with_row_index("trial").join(rows.lazy().with_row_index("run"), how="cross")
            derived = graph.derive(crossed.with_columns(**values), SCATTER)
            error = collect(derived.select("trial", "run", error=(estimated / c.value).log()))
            errors.append(error.sort("trial", "run")["error"].to_numpy().reshape(len(logs), rows.height))
        return np.hstack(errors)

    def _solved(self, used: Vector, start: Vector) -> Vector:
        weights = used / self.runs["metric"].replace_strict(SCATTER).to_numpy()
        shared = {unknown.constant: n for n, unknown in enumerate(self._unknowns) if not unknown.owner}

        def residuals(logs: Vector) -> Vector:
            scaled = self._log_errors(logs) * weights
            robust = np.sign(scaled) * np.sqrt(2 * (np.sqrt(1 + scaled**2) - 1))  # an outlier counts linearly
            pulls = [
                (logs[:, n] - (math.log(x.prior) if x.prior else logs[:, shared[x.constant]])) / x.entry.spread
                for n, x in enumerate(self._unknowns)
            ]
            return np.hstack([robust, np.stack(pulls, axis=1)])

        def residual(logs: Vector) -> Vector:
            return residuals(logs[None]).ravel()

        def jacobian(logs: Vector) -> Vector:
            trials = residuals(np.vstack([logs, logs + STEP * np.eye(len(logs))]))
            return cast(Vector, (trials[1:] - trials[0]).T / STEP)

        upper = np.log([unknown.entry.at_most for unknown in self._unknowns])
        solution = least_squares(
            residual,
            np.minimum(start, upper - 1e-3),
            jacobian,
            (-np.inf, upper),
            ftol=1e-4,
            max_nfev=40,
        )
        return cast(Vector, solution.x)
