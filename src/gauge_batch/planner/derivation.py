"""How one figure of one scenario comes about, down to the cells, the data and the constants."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from gauge_batch.calibration.corrections import ORIGIN, calibrated
from gauge_batch.catalog.constants import Entry
from gauge_batch.catalog.gpus import catalogue
from gauge_batch.catalog.inputs import Inputs
from gauge_batch.estimator.graph import Graph
from gauge_batch.estimator.memory.weights import Rank
from gauge_batch.planner.plan import make_plan
from gauge_batch.planner.ranking.details import layout
from gauge_batch.planner.ranking.judging import Cost, Why
from gauge_batch.planner.ranking.market import Market
from gauge_batch.schema.column import nearest, squash
from gauge_batch.schema.expressions import c
from gauge_batch.schema.facts import Format, Framework, Gpu, Optimizer, Price, Shape, Tensors
from gauge_batch.schema.frames import PLACEMENTS, Published
from gauge_batch.schema.outputs import Figure, Label, Load, Order, Size, Trust, Verdict
from gauge_batch.schema.problems import InputError
from gauge_batch.schema.quantity import DECLARED, Quantity, names, names_in
from gauge_batch.schema.scenario import SCENARIO_COLUMNS, SHAPE_NAMES, Row
from gauge_batch.schema.settings import SETTING_COLUMNS, Settings
from gauge_batch.workload.workload import Workload

FIGURES = names_in(Verdict, Figure, Trust, Load, Size, Order)
_STATED = names_in(Verdict, Figure, Trust, Load)  # those that `estimate` gives too


@dataclass(frozen=True)
class Term:
    quantity: Quantity
    value: object
    origin: str  # for an input: its cell, its file, or how it was fitted
    reads: tuple[str, ...]


@dataclass(frozen=True)
class Derivation:
    figure: pl.DataFrame  # one cell, as it is published
    option: Mapping[str, Any]  # the scenario's labels and its placement
    rank: int | None  # None: the placement is the row's own
    terms: Mapping[str, Term]  # from the figure down


def chosen_scenario(inputs: Inputs, row_id: str | None, variant: str | None) -> tuple[Inputs, int]:
    """The inputs cut down to the first scenario that matches, and how many do."""
    found = inputs.scenarios
    if row_id is not None and (found := found.filter(c.id == row_id)).is_empty():
        known = ", ".join(inputs.scenarios["id"].unique(maintain_order=True).head(10))
        raise InputError(f"no row that could be read has the id {row_id!r}; the first are {known}")
    for pair in filter(None, (variant or "").replace(" ", "").split(",")):
        values = c.variant.str.split(", ")
        if found.filter(values.list.contains(pair)).is_empty():
            raise InputError(f"no scenario has {pair}; the first variant is {found['variant'][0] or 'blank'}")
        found = found.filter(values.list.contains(pair))
    if found.is_empty():
        raise InputError("every row was refused")
    return replace(inputs, scenarios=found.head(1).with_columns(scenario=pl.lit(0, pl.UInt32))), found.height


def derivation(inputs: Inputs, figure: str, rank: int | None = None) -> Derivation:
    """For one scenario. With no `rank`, as `estimate` has the figure; if it has none, as the plan's pick has."""
    inputs = calibrated(inputs)
    if figure not in DECLARED:
        near = nearest(figure, {squash(name): name for name in FIGURES}, 0)
        raise InputError(f"{figure!r} is not an output column or a quantity. Did you mean {near}?")
    if rank is None and not _needs_a_plan(figure):
        market = Market(Workload(inputs))
        stated = _derived(market, market.work.stated_placements(), figure, None)
        if stated.figure.item() is not None or stated.option["gpu"]:
            return stated
    plan = make_plan(inputs, top=0)
    if (placed := plan.ranking.filter(c.place == (rank or 1))).is_empty():
        raise InputError(f"this scenario has only {plan.ranking.height} options")
    return _derived(plan.market, placed, figure, rank or 1)


def _needs_a_plan(figure: str) -> bool:
    if figure in FIGURES:
        return figure not in _STATED
    return DECLARED[figure][0].owner.__module__.split(".")[1] in ("search", "planner") or figure in names_in(Label)


def _derived(market: Market, placed: pl.DataFrame, figure: str, rank: int | None) -> Derivation:
    (kind,) = market.work.kinds
    # A rank follows from the cost, and a plan's reason says more than an estimate's.
    root = {"rank": names(Cost.cost)[0], "reason": names(Why.option_reason)[0]}.get(figure, figure) if rank else figure
    quantities = _behind(kind.graph, root, figure)
    known = market.work.described(
        market.evaluate(PLACEMENTS.of(placed), names(Row.gpu, Gpu.generation, Rank.dp))
    ).collect()
    row = market.evaluate(known, quantities)
    if figure == "rank":
        row = row.with_columns(placed["rank"])
    values = row.with_columns(layout=layout()).row(0, named=True)
    origins = _Origins(market.work.inputs, values, searched=rank is not None)
    terms = {
        name: Term(each, values[name], "" if each.formula is not None else origins.of(each), each.reads)
        for name, each in quantities.items()
    }
    if figure == "rank":
        terms = {
            figure: Term(DECLARED[figure][0], values[figure], "the place of this cost among the options", (root,))
        } | terms
    return Derivation(
        Published(figure).of(row.with_columns(c(root).alias(figure)) if figure == "reason" else row),
        values,
        rank,
        terms,
    )


def _behind(graph: Graph, root: str, figure: str) -> dict[str, Quantity]:
    found: dict[str, Quantity] = {}

    def visit(name: str) -> None:
        if name not in found:
            if (quantity := graph.quantity(name)) is None:
                only = (
                    " and ".join(sorted(DECLARED[name][0].only))
                    .replace("engine", "a serving engine")
                    .replace("decodes", "inference")
                    .replace("queued", "a row with a load")
                )
                raise InputError(f"{figure} is blank for this scenario: it is a figure of {only} alone")
            # What the user's runs correct has no formula that could be printed.
            found[name] = replace(quantity, formula=None, reads=()) if quantity.origin == ORIGIN else quantity
            for read in found[name].reads:
                visit(read)

    visit(root)
    return found


_STANDS_IN = {"batch_size": "concurrent_users", "precision": "quantization"}
_IMPLIED_BY = {"gpus": ("gpu",), "mode": ("task",), "method": ("task",), "output_length": ("input_output_length",)}


class _Origins:
    def __init__(self, inputs: Inputs, values: Mapping[str, Any], searched: bool) -> None:
        self._inputs, self._values, self._searched = inputs, values, searched
        self._given = inputs.scenarios.row(0, named=True)
        self._cells = inputs.source.rows.filter(c.job == self._given["job"]).collect().row(0, named=True)

    def of(self, quantity: Quantity) -> str:
        name, values = quantity.name, self._values
        if name == "gpus_per_node" and not self._address(name):
            return f"the GPU catalogue: {values['gpu']}"
        if name in SCENARIO_COLUMNS:
            return self._of_cell(name)
        if name in self._inputs.constants.entries:
            return self._of_constant(self._inputs.constants.entries[name])
        if name in SETTING_COLUMNS:
            is_default = getattr(self._inputs.settings, name) == getattr(Settings(), name)
            return "the setting's default" if is_default else "your setting"
        if quantity.owner in (Shape, Tensors):
            cells = filter(None, map(self._address, SHAPE_NAMES))
            return f"{quantity.origin}: {values['model']}, from {', '.join(cells)}"
        if quantity.owner in (Gpu, Price):
            if values["gpu"] is None:
                return "the row names no GPU"
            bundled = catalogue().filter(gpu=values["gpu"])[name].to_list()
            return f"{quantity.origin if bundled == [values[name]] else 'your own figures'}: {values['gpu']}"
        keys: dict[type, str] = {Framework: "framework", Optimizer: "optimizer", Format: "precision"}
        key = keys.get(quantity.owner)
        key = "kv_precision" if name in names(Format.kv_bytes) else key
        return f"{quantity.origin}: {values[key]}" if key else quantity.origin

    def _address(self, name: str) -> str:
        source = self._inputs.source
        if not self._cells.get(name):
            return ""
        return f"cell {source.sheet}{'!' * bool(source.sheet)}{source.places.cell(name, self._given['row'])}"

    def _of_cell(self, name: str) -> str:
        given = self._given.get(name)
        stand_in = _STANDS_IN.get(name, "")
        if address := (self._cells.get(stand_in) != "none" and self._address(stand_in)) or self._address(name):
            return address if given is None or given == self._values[name] else f"in place of {given}, {address}"
        implied = next(
            filter(None, map(self._address, _IMPLIED_BY.get(name, ("prompt_length", "input_output_length")))), ""
        )
        if given is not None and implied:
            return f"follows from {implied}"
        chosen = name == "gpu" or (
            SCENARIO_COLUMNS[name].searched
            and (name != "batch_size" or self._given["requests_per_s"] or self._given["global_batch_size"])
        )
        if self._values[name] is None:
            return "blank"
        return "chosen by the search" if chosen and self._searched else "the default for a blank"

    def _of_constant(self, entry: Entry) -> str:
        owner = self._values.get(names(entry.owner)[0])
        how = (
            f"fitted on {entry.fitted_on}"
            if entry.fitted_on
            else entry.set_by[0].lower() + entry.set_by[1:].rstrip(".")
        )
        return f"constants.toml{f', for {owner}' * (owner in entry.own)}: {how}"
