"""Batch planner for LLM hardware. The names in `__all__` are the whole public API."""

from typing import TYPE_CHECKING

from gauge_batch.schema.problems import InputError, Problem, RowsRefused
from gauge_batch.schema.version import __version__

if TYPE_CHECKING:
    from gauge_batch.api import Plan, estimate, plan

__all__ = ["InputError", "Plan", "Problem", "RowsRefused", "__version__", "estimate", "plan"]


def __getattr__(name: str) -> object:
    """Polars is imported on first use, so that `--help` answers at once."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gauge_batch import api

    return getattr(api, name)
