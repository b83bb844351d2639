"""A mixed-integer programme stated as tables, and solved by HiGHS."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import highspy
import numpy as np
import numpy.typing as npt
import polars as pl

from gauge_batch.schema.expressions import Value, c

Vector = npt.NDArray[np.float64]
EXACT_GAP = 1e-5
MOST_NODES = 300  # of branch and bound. A limit on time would make the answer depend on the machine.
OWNED_WEIGHT = 0.02  # so that owned GPUs come first whatever their power costs, but are not wasted
_OPTIONS = {"output_flag": False, "threads": 1, "mip_max_nodes": MOST_NODES}
# These cost a large programme more time than they save.
_HURRIED = {
    "mip_allow_restart": False, "mip_heuristic_run_rins": False, "mip_heuristic_run_root_reduced_cost": False,
    "mip_heuristic_run_feasibility_jump": False, "mip_pscost_minreliable": 2,
}  # fmt: skip
_TRAITS = ("usd", "owned_usd", "shortfall", "untidiness", "least", "most", "whole")


class Answer(NamedTuple):
    values: Vector
    usd: float  # of what is acquired
    gap: float  # the share by which a better answer might cost less

    def of(self, variables: pl.DataFrame) -> pl.DataFrame:
        """Those that are used, with their `value`. One that has no column is a constant 1."""
        value = pl.lit(pl.Series(self.values)).gather(c.column).fill_null(1.0).round(5)
        return variables.with_columns(value=value).filter(c.value > 0).drop("column")


def times(variables: pl.DataFrame, factor: Value) -> pl.DataFrame:
    """Terms of a constraint."""
    return variables.with_columns(factor=factor)


def constant(rows: pl.DataFrame, amount: Value) -> pl.DataFrame:
    return rows.with_columns(factor=amount, column=pl.lit(None, pl.UInt32))


class Programme:
    def __init__(self) -> None:
        self._columns: list[pl.DataFrame] = []
        self._terms: list[pl.LazyFrame] = []
        self._width = 0

    def variables(self, keys: pl.DataFrame, order: Sequence[str], **traits: Value) -> pl.DataFrame:
        """One for each row, numbered as `column`.

        A `shortfall` is minimised before all else, and `untidiness` only among answers that acquire the same.
        """
        stated = dict.fromkeys(_TRAITS, 0.0) | {"most": math.inf} | traits
        numbered = keys.sort(order).with_row_index("column", self._width)
        self._columns.append(numbered.with_columns(**stated).select(c(_TRAITS).cast(pl.Float64)))
        self._width += keys.height
        return numbered

    def at_most_zero(self, by: Sequence[str], *terms: pl.DataFrame, exactly: bool = False) -> None:
        """For each value of `by`, of the sum of the terms' `factor` × `column`."""
        parts = [term.lazy().select(*by, c.column, c.factor.cast(pl.Float64)) for term in terms]
        rows = pl.concat(parts, how="vertical_relaxed").group_by(*by, "column").agg(c.factor.sum().round(9))
        number = pl.struct(by).rle_id() if by else pl.lit(0, pl.UInt32)
        self._terms.append(
            rows.sort(*by, "column").select(
                "column", "factor", exactly=exactly, row=number.cast(pl.Int64) + len(self._terms) * 2**32
            )
        )

    def solve(self, gap: float, tidy: bool, rounded: bool) -> Answer:
        """`rounded` first lets instances be fractions, and then looks for whole numbers only near those."""
        columns = pl.concat(self._columns)
        usd, owned_usd, shortfall, untidiness, least, most, _ = (np.array(columns[name]) for name in _TRAITS)
        solver = _Solver(columns, pl.concat(pl.collect_all(self._terms, engine="in-memory")), gap > EXACT_GAP)
        cost = usd + OWNED_WEIGHT * owned_usd
        served = np.where(shortfall > 0, 0, most)
        values = solver.near_fractions(cost, least, served, gap) if rounded else None
        if values is None:
            values = solver.minimum(cost, least, served, gap)
        if values is None:
            start = solver.minimum(shortfall, least, most, 0)
            assert start is not None, "leaving every job out is always possible"
            solver.limit(shortfall, shortfall @ start + 0.5)
            values = solver.minimum(cost, least, most, gap, start)
        assert values is not None
        reached = solver.gap
        if tidy:
            free = (untidiness > 0) & (usd == 0)
            tidier = solver.minimum(
                untidiness, np.where(free, least, values), np.where(free, most, values), 1e-6, values
            )
            values = values if tidier is None else tidier
        return Answer(values, float(usd @ values), reached)


class _Solver:
    def __init__(self, columns: pl.DataFrame, terms: pl.DataFrame, hurried: bool) -> None:
        terms = terms.with_columns(c.row.rle_id())
        rows = terms.group_by("row", maintain_order=True).agg(
            c.exactly.first(), limit=-c.factor.filter(c.column.is_null()).sum(), size=c.column.count()
        )
        terms, self.gap = terms.drop_nulls("column"), 0.0
        model = highspy.HighsLp()
        model.num_col_, model.num_row_ = columns.height, rows.height
        model.col_cost_, model.col_lower_, model.col_upper_ = (columns[x].to_numpy() for x in ("usd", "least", "most"))
        model.row_upper_ = rows["limit"].to_numpy()
        model.row_lower_ = np.where(rows["exactly"], rows["limit"], -math.inf)
        model.a_matrix_.format_ = highspy.MatrixFormat.kRowwise
        model.a_matrix_.start_ = [0, *rows["size"].cum_sum().to_list()]
        model.a_matrix_.index_, model.a_matrix_.value_ = terms["column"].to_list(), terms["factor"].to_list()
        self._highs = highspy.Highs()  # type: ignore[no-untyped-call]
        for name, value in (_OPTIONS | (_HURRIED if hurried else {})).items():
            self._highs.setOptionValue(name, value)
        self._highs.passModel(model)
        self._keep_whole(columns["whole"].to_numpy() > 0)

    def limit(self, factors: Vector, most: float) -> None:
        (used,) = factors.nonzero()
        self._highs.addRow(-math.inf, most, len(used), used.astype(np.int32), factors[used])

    def near_fractions(self, cost: Vector, least: Vector, most: Vector, gap: float) -> Vector | None:
        whole = self._whole
        self._keep_whole(whole & ~((cost > 0) & (most > 1)))
        loose = self.minimum(cost, least, most, gap)
        self._keep_whole(whole)
        if loose is None:
            return None
        bound = float(cost @ loose) * (1 - self.gap)
        low, high = np.floor(loose + 1e-6), np.ceil(loose - 1e-6)
        values = self.minimum(cost, np.where(whole, low, least), np.where(whole, high, most), gap)
        if values is not None:
            self.gap = 1 - bound / float(cost @ values) if bound else 0.0
        return values

    def _keep_whole(self, whole: npt.NDArray[np.bool_]) -> None:
        self._whole = whole
        self._highs.changeColsIntegrality(len(whole), np.arange(len(whole), dtype=np.int32), whole.astype(np.uint8))

    def minimum(
        self, cost: Vector, least: Vector, most: Vector, gap: float, start: Vector | None = None
    ) -> Vector | None:
        highs, every = self._highs, np.arange(len(cost), dtype=np.int32)
        highs.setOptionValue("mip_rel_gap", gap)
        highs.changeColsCost(len(cost), every, cost / max(cost.max() / 1e6, 1))  # it warns of larger ones
        highs.changeColsBounds(len(cost), every, least, most)
        highs.clearSolver()
        if start is not None:
            highs.setSolution(len(cost), every, start)
        highs.run()
        info = highs.getInfo()
        if info.primal_solution_status != highspy.kSolutionStatusFeasible:
            return start
        self.gap = min(info.mip_gap, 1.0) if self._whole.any() and info.objective_function_value > 0 else 0.0
        values = np.array(highs.getSolution().col_value)
        return np.where(self._whole, values.round(), values.clip(0))
