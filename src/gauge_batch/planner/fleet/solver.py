"""HiGHS, and the steps by which a large programme gets a good answer quickly."""

import itertools
import math
from typing import Any

import highspy
import numpy as np
import numpy.typing as npt
import polars as pl

from gauge_batch.schema.expressions import c

Vector = npt.NDArray[np.float64]
Mask = npt.NDArray[np.bool_]
MOST_NODES = 300  # of branch and bound. A limit on time would make the answer depend on the machine.
MOST_ROOT_ROUNDS = 50  # of cuts before the first branch, once the gap is not poor
FRACTIONS_GAP, FAIR_GAP, POOR_GAP = 0.002, 0.01, 0.05
MANY_VARIABLES = 1000  # from which the last per cent of a month-by-month fleet can take minutes
LUMPY_NODES, LUMPY_ROUNDS = 30, 4
MANY_WHOLE = 200  # variables, from which a hurried answer searches only among those that weigh much
OWNED_WEIGHT = 0.02  # so that owned GPUs come first whatever their power costs, but are not wasted
_OPTIONS = {"output_flag": False, "threads": 1}
# These cost a large programme more time than they save.
_HURRIED = {
    "mip_allow_restart": False, "mip_heuristic_run_rins": False, "mip_heuristic_run_root_reduced_cost": False,
    "mip_heuristic_run_feasibility_jump": False, "mip_pscost_minreliable": 2,
}  # fmt: skip


def solved(
    columns: pl.DataFrame, terms: pl.DataFrame, gap: float, hurried: bool, tidy: bool, rounded: bool
) -> tuple[pl.Series, float, float]:
    """The values, what they acquire in dollars, and the gap that was reached."""
    traits = ("usd", "owned_usd", "shortfall", "untidiness", "least", "most")
    usd, owned_usd, shortfall, untidiness, least, most = (np.array(columns[name]) for name in traits)
    solver, cost = Solver(columns, terms, hurried), usd + OWNED_WEIGHT * owned_usd
    served = np.where(shortfall > 0, 0, most)
    is_large = hurried and columns["whole"].sum() > MANY_WHOLE
    enough = POOR_GAP if hurried else FAIR_GAP if len(cost) > MANY_VARIABLES else gap

    def cheapest(most: Vector, start: Vector | None = None) -> Vector | None:
        found = solver.lumps_first(cost, least, most, gap) if is_large else None
        if found is None and rounded:
            found = solver.near_fractions(cost, least, most, max(gap, FRACTIONS_GAP))
            if found is not None and solver.gap > enough:
                found = solver.bettered(cost, least, most, gap, found)
        return solver.minimum(cost, least, most, gap, start) if found is None else found

    if (values := cheapest(served)) is None:
        start = solver.minimum(shortfall, least, most, 0)
        assert start is not None, "leaving every job out is always possible"
        solver.limit(shortfall, shortfall @ start + 0.5)
        values = cheapest(most, start)
    assert values is not None
    reached = solver.gap
    if tidy:
        free = (untidiness > 0) & (usd == 0)
        tidier = solver.minimum(untidiness, np.where(free, least, values), np.where(free, most, values), 1e-6, values)
        values = values if tidier is None else tidier
    return pl.Series(values), float(usd @ values), reached


def _scale(cost: Vector) -> float:
    return float(max(cost.max() / 1e6, 1))  # HiGHS warns of larger costs


class Solver:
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
        self._terms = [terms[name].to_numpy() for name in ("row", "column", "factor")]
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

    def bettered(self, cost: Vector, least: Vector, most: Vector, gap: float, last: Vector) -> Vector | None:
        """A search from the last answer, whose bound still holds. It counts its work, not the time."""
        bound, rounds = float(cost @ last) * (1 - self.gap), itertools.count()

        def watch(event: Any) -> None:
            is_stuck = not event.data_out.mip_node_count and next(rounds) >= MOST_ROOT_ROUNDS
            event.interrupt(is_stuck and min(self.gap, event.data_out.mip_gap) <= POOR_GAP)

        self._highs.cbMipInterrupt.subscribe(watch)
        values = self.minimum(cost, least, most, gap, last)
        self._highs.cbMipInterrupt.unsubscribe(watch)
        if values is not None and bound:
            self.gap = min(self.gap, max(1 - bound / float(cost @ values), 0.0))
        return values

    def lumps_first(self, cost: Vector, least: Vector, most: Vector, gap: float) -> Vector | None:
        """Searches for whole numbers only where one more or less moves the total by `gap`, and rounds the rest up."""
        whole, choices = self._whole, self._whole & (most <= 1)
        try:
            self._keep_whole(whole & False)
            if (loose := self.minimum(cost, least, most, gap)) is None:
                return None
            step = gap * float(cost @ loose)
            lumps = choices | (whole & (self._worths(cost) > step))
            self._keep_whole(choices)
            if (chosen := self.minimum(cost, least, most, gap)) is None:
                return None
            best, _ = self._rounded_up(
                cost, np.where(choices, chosen, least), np.where(choices, chosen, most), whole, step
            )
            for _ in range(LUMPY_ROUNDS):
                self._keep_whole(lumps)
                if (lumped := self.minimum(cost, least, most, gap, best, LUMPY_NODES)) is None:
                    return None
                bound = float(cost @ lumped) * (1 - self.gap)
                low, high = np.where(lumps, lumped, least), np.where(lumps, lumped, most)
                found, dear = self._rounded_up(cost, low, high, whole, step)
                best = min((x for x in (found, best) if x is not None), key=cost.dot, default=None)
                if best is not None and (not dear.any() or cost @ best - bound < 2 * step):
                    break
                lumps |= dear
            else:
                self._keep_whole(whole)
                return self.minimum(cost, least, most, gap, best, LUMPY_NODES)
            self.gap = max(1 - bound / float(cost @ best), 0.0) if bound else 0.0
            return best
        finally:
            self._keep_whole(whole)

    def _worths(self, cost: Vector) -> Vector:
        """Of one of each variable, at the last answer's shadow prices. What it uses and what it gives both count it."""
        rows, columns, factors = self._terms
        prices = np.array(self._highs.getSolution().row_dual)[rows] * _scale(cost)
        return (cost + np.bincount(columns, np.abs(factors * prices), len(cost))) / 2

    def _rounded_up(
        self, cost: Vector, least: Vector, most: Vector, whole: Mask, step: float
    ) -> tuple[Vector | None, Mask]:
        """A third of the fractions at a time, the nearest first, and what is needed before what is acquired for it.

        Also those whose rounding cost more than `step`.
        """
        self._keep_whole(whole & False)
        least, dear, nearest, before = least.copy(), whole & False, np.array([], int), math.inf
        while (found := self.minimum(cost, least, most, 0)) is not None:
            dear[nearest], before = cost @ found > before + step, float(cost @ found)
            raised = np.ceil(found - 1e-6)
            if not (parts := whole & (raised - found > 1e-6)).any():
                return np.where(whole, raised, found), dear
            (places,) = (parts & (cost == 0) if (parts & (cost == 0)).any() else parts).nonzero()
            nearest = places[np.argsort((raised - found)[places], kind="stable")][: len(places) // 3 + 1]
            least[nearest] = raised[nearest]
        dear[nearest] = True
        return None, dear

    def _keep_whole(self, whole: Mask) -> None:
        self._whole = whole
        self._highs.changeColsIntegrality(len(whole), np.arange(len(whole), dtype=np.int32), whole.astype(np.uint8))

    def minimum(
        self,
        cost: Vector,
        least: Vector,
        most: Vector,
        gap: float,
        start: Vector | None = None,
        nodes: int = MOST_NODES,
    ) -> Vector | None:
        highs, every = self._highs, np.arange(len(cost), dtype=np.int32)
        highs.setOptionValue("mip_rel_gap", gap)
        highs.setOptionValue("mip_max_nodes", nodes)
        highs.changeColsCost(len(cost), every, cost / _scale(cost))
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
