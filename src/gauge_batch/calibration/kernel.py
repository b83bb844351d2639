"""A Gaussian process over the logarithm of measured over estimated time: near runs correct most, far ones least."""

from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gauge_batch.calibration.features import SETUP, SIZES, WORDS

Matrix = NDArray[np.float64]

# The estimator's error splits into what all runs share, and what a generation or one GPU has of its own. Of the first
# and the last, a part is particular to the work. Comparisons of GPUs leave about half of the variance unshared.
EVERYWHERE, ON_THE_WORK, ON_THE_GENERATION, ON_THE_GPU, ON_BOTH = 0.1, 0.2, 0.1, 0.3, 0.3
NOISE = 0.07  # a run's own scatter, as a share of that variance


def _same(first: pl.Series, second: pl.Series) -> NDArray[np.bool_]:
    codes = pl.concat([first, second]).rank("dense").fill_null(0).to_numpy()
    return np.asarray(codes[: len(first), None] == codes[len(first) :])


def _apart(first: pl.Series, second: pl.Series) -> Matrix:
    logs = [sizes.fill_null(1).log().to_numpy() for sizes in (first, second)]
    return np.asarray(np.abs(logs[0][:, None] - logs[1]))


def likeness(rows: pl.DataFrame, runs: pl.DataFrame, features: Collection[str]) -> Matrix:
    """From 0 to 1, for each row and each run."""

    def product(words: dict[str, float]) -> Matrix:
        each = [np.where(_same(rows[name], runs[name]), 1.0, left) for name, left in words.items()]
        return np.asarray(np.prod(each, axis=0))

    sizes = [left ** _apart(rows[name], runs[name]) for name, left in SIZES.items() if name in features]
    work = product(WORDS) * np.prod(sizes, axis=0)
    alike = EVERYWHERE + ON_THE_WORK * work + ON_THE_GENERATION * _same(rows["generation"], runs["generation"])
    return np.asarray(product(SETUP) * (alike + _same(rows["gpu"], runs["gpu"]) * (ON_THE_GPU + ON_BOTH * work)))


class Process:
    """There may be several times to correct, such as the first token's and the others'. `between` is their covariance.

    Each run has a `miss`, which is a mix of the times' own misses in the shares of its row of `mixes`.
    """

    def __init__(
        self, runs: pl.DataFrame, misses: Matrix, mixes: Matrix, between: Matrix, features: Collection[str]
    ) -> None:
        self._runs, self._features, self._between = runs, features, between
        self._towards = mixes @ between
        among = self._towards @ mixes.T
        self._inverse = np.linalg.inv(likeness(runs, runs, features) * among + NOISE * np.diag(np.diag(among)))
        self._weights = self._inverse @ misses
        self._range = min(misses.min(), 0.0), max(misses.max(), 0.0)

    def factor(self, rows: pl.DataFrame, time: int) -> Matrix:
        """Never further than the runs themselves went."""
        shared = likeness(rows, self._runs, self._features) * self._towards[:, time]
        return np.exp(np.clip(shared @ self._weights, *self._range))

    def doubt(self, rows: pl.DataFrame, time: int) -> Matrix:
        """The spread that is left, as a share of that before."""
        shared = likeness(rows, self._runs, self._features) * self._towards[:, time]
        explained = ((shared @ self._inverse) * shared).sum(axis=1) / self._between[time, time]
        return np.asarray(np.sqrt(np.clip(1 - explained + NOISE, NOISE, 1)))
