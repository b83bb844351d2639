"""Fits the constants to measured runs: robust least squares on the logarithm of estimate over measurement."""

import math
from collections.abc import Collection, Iterable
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
from gauge_batch.schema.facts import Recipe
from gauge_batch.schema.frames import collect
from gauge_batch.schema.outputs import Figure, Load
from gauge_batch.schema.quantity import names, names_in
from gauge_batch.workload.workload import Workload

Vector = NDArray[np.float64]

SPEED = (*names(Figure.tokens_per_s_per_gpu, Figure.tpot_ms, Figure.ttft_ms), *names_in(Load))
# The usual scatter of each figure's logarithm, which weighs it against the others and the priors.
SCATTER = {
    "peak_reserved_bytes": 0.06,
    "device_used_bytes": 0.06,
    "kv_capacity_tokens": 0.02,
    "tokens_per_s_per_gpu": 0.12,
    "tpot_ms": 0.12,
    "ttft_ms": 0.3,
    "max_requests_per_s": 0.12,
    "loaded_tpot_ms": 0.15,
    "loaded_ttft_ms": 0.3,
}
STUDY_RUNS = 20  # a study with more figures of one kind weighs only as much as this many
CONTEST_WEIGHT = 1.5  # of a run's error against its contest's mean, beside that of its own error
FARTHEST = 3.0  # in a logarithm
STEP = 0.02  # in a logarithm, to each side. A smaller one would take the slope of a single block of the KV cache
TUNED = "tuned"


class _Unknown(NamedTuple):
    constant: str
    owner: str  # empty for the value that all others share, or TUNED for the factor on any
    entry: Entry

    @property
    def prior(self) -> float | None:
        """None: it is pulled towards the shared value."""
        if self.owner == TUNED:
            return self.entry.tuned_prior
        return self.entry.own_prior.get(self.owner) if self.owner else self.entry.prior

    @property
    def bounds(self) -> tuple[float, float]:
        """Of its logarithm. Tuning never slows a run."""
        if self.owner == TUNED:
            return (0.0, math.inf) if self.entry.tuned_prior > 1 else (-math.inf, 0.0)
        return -math.inf, math.log(self.entry.at_most)


class Fit:
    """Measured runs, ready to be estimated under many sets of constants at once."""

    def __init__(
        self,
        tables: Iterable[Inputs],
        constants: Constants,
        ratios_only: Collection[str] = (),
        unfitted: Iterable[str] = (),
    ) -> None:
        """The families in `ratios_only` are trusted to compare GPUs, and not for their level.

        The runs whose ids are in `unfitted` are only scored.
        """
        self._unfitted = list(unfitted)
        self._constants, self._ratios_only = constants, list(ratios_only)
        self._unknowns = [
            _Unknown(name, owner, entry)
            for name, entry in constants.entries.items()
            if entry.fitted_on
            for owner in ("", *entry.own, *[TUNED] * (entry.tuned_prior != 1))
        ]
        self._groups: list[tuple[Graph, pl.DataFrame, list[str]]] = []
        for table in tables:
            work = Workload(replace(table, constants=constants))
            measured = table.scenarios.filter(c.metric.is_in(list(SCATTER)))
            placed = work.stated_placements().join(
                measured.select("scenario", "id", "family", "contest", "metric", "value"), on="scenario"
            )
            for kind in work.kinds:
                # The recipes as settled, since a kind's own hold figures made from the old constants.
                rows = replace(kind, recipes=work.recipes).rows(placed.lazy())
                found = kind.on_gpus(rows, work.gpus).sort("scenario").collect()
                for part in found.with_columns(is_speed=c.metric.is_in(SPEED)).partition_by("is_speed"):
                    self._groups.append((kind.graph, part, part["metric"].unique().to_list()))
        described = ("id", "mode", "family", "contest", "metric", "value", "gpu", "generation", "tuning", "objective")
        self.runs = pl.concat(rows.select(described) for _, rows, _ in self._groups)

    @cached_property
    def _logs(self) -> Vector:
        start = np.log([unknown.prior or unknown.entry.prior for unknown in self._unknowns])
        return self._solved(np.ones(self.runs.height), start)

    def constants(self) -> Constants:
        """Those that it was given, with the fitted values to three digits."""
        entries = dict(self._constants.entries)
        for (name, owner, _), log in zip(self._unknowns, self._logs, strict=True):
            value, entry = float(f"{math.exp(log):.3g}"), entries[name]
            if owner == TUNED:
                entries[name] = replace(entry, tuned=value)
            else:
                entries[name] = (
                    replace(entry, own={**entry.own, owner: value}) if owner else replace(entry, value=value)
                )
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
            if owner == TUNED:
                values[name] = values[name] * when(Recipe.is_tuned, c(f"p{n}"), 1.0)
            else:
                values[name] = when(entry.owner == owner, c(f"p{n}"), values[name]) if owner else c(f"p{n}")
        errors = []
        for graph, rows, metrics in self._groups:
            estimated = pl.coalesce(pl.when(c.metric == metric).then(metric) for metric in metrics)
            # A load that a trial cannot carry at all counts as far off.
            missed = (estimated / c.value).log().clip(-FARTHEST, FARTHEST).fill_null(FARTHEST)
            crossed = trials.lazy().with_row_index("trial").join(rows.lazy().with_row_index("run"), how="cross")
            # A speed can depend on the memory that is left, but must not bend it.
            free = {name: x for name, x in values.items() if (metrics[0] in SPEED) == self._is_of_speed(name)}
            derived = graph.derive(crossed.with_columns(**free), metrics)
            error = collect(derived.select("trial", "run", error=missed), len(logs) * rows.height)
            errors.append(error.sort("trial", "run")["error"].to_numpy().reshape(len(logs), rows.height))
        return np.hstack(errors)

    def _is_of_speed(self, constant: str) -> bool:
        return self._constants.entries[constant].fitted_on.endswith("speed")

    @cached_property
    def _weights(self) -> Vector:
        share = (STUDY_RUNS / pl.len().over("family", "metric")).clip(upper_bound=1) * ~c.id.is_in(self._unfitted)
        return self.runs.select(share.sqrt() / c.metric.replace_strict(SCATTER)).to_series().to_numpy()

    @cached_property
    def _has_level(self) -> Vector:
        return (~self.runs["family"].is_in(self._ratios_only)).fill_null(True).cast(pl.Float64).to_numpy()

    @cached_property
    def _leads(self) -> Vector:
        """Turns errors into each contestant's error less the mean of its contest."""
        rows = self.runs.with_row_index("run").filter(c.contest.is_not_null(), c.metric.is_in(SPEED))
        contest = rows.select(c.run.min().over("family", "contest", "metric")).to_series().to_numpy()
        together = contest[:, None] == contest
        leads = np.zeros((self.runs.height, rows.height))
        leads[rows["run"].to_numpy()] = np.eye(rows.height) - together / together.sum(axis=0)
        return leads

    def _residuals(self, logs: Vector, errors: Vector, used: Vector) -> Vector:
        scaled = errors * (used * self._weights)
        scaled = np.hstack([scaled * self._has_level, CONTEST_WEIGHT * scaled @ self._leads])
        robust = np.sign(scaled) * np.sqrt(2 * (np.sqrt(1 + scaled**2) - 1))  # an outlier counts linearly
        shared = {unknown.constant: n for n, unknown in enumerate(self._unknowns) if not unknown.owner}
        pulls = [
            (logs[:, n] - (math.log(x.prior) if x.prior else logs[:, shared[x.constant]])) / x.entry.spread
            for n, x in enumerate(self._unknowns)
        ]
        return np.hstack([robust, np.stack(pulls, axis=1)])

    def _solved(self, used: Vector, start: Vector) -> Vector:
        def residual(logs: Vector) -> Vector:
            return self._residuals(logs[None], self._log_errors(logs[None]), used).ravel()

        def jacobian(logs: Vector) -> Vector:
            trials = np.vstack([logs + side * STEP * np.eye(len(logs)) for side in (1, -1)])
            above, below = np.split(self._residuals(trials, self._log_errors(trials), used), 2)
            return (above - below).T / (2 * STEP)

        lower, upper = np.array([unknown.bounds for unknown in self._unknowns]).T
        inside = np.clip(start, lower + 1e-3, upper - 1e-3)
        return cast(Vector, least_squares(residual, inside, jacobian, (lower, upper), ftol=1e-5, max_nfev=40).x)
