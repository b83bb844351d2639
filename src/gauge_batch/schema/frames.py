"""The frames that cross the borders between packages, and those that leave the program."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypeVar

import polars as pl

from gauge_batch.schema.column import NUMERIC_KINDS, Column
from gauge_batch.schema.facts import Gpu, Offered, Price
from gauge_batch.schema.outputs import Configuration, Figure, Job, Label, Line, Load, Order, Size, Trust, Verdict
from gauge_batch.schema.quantity import DECLARED, FLAG, TEXT, names, names_in
from gauge_batch.schema.scenario import FOLDED_NAMES, LAYOUT_NAMES, SCENARIO_COLUMNS, SEARCHED_NAMES, Pools, Row

AnyFrame = TypeVar("AnyFrame", pl.DataFrame, pl.LazyFrame)
DataType = pl.DataType | type[pl.DataType]

STREAMED_FROM_ROWS = 5000  # below this, setting up the stream takes longer than the work
# Formulas name their shared parts already, so the search for common subexpressions would only cost time.
PLAINLY = pl.QueryOptFlags(comm_subexpr_elim=False, comm_subplan_elim=False, cluster_with_columns=False)
_COUNTED = [
    "bytes",
    "parameters",
    "tokens",
    "GPUs",
    "ranks",
    "stage",
    "nodes",
    "replicas",
    "sequences",
    "micro-batches",
    "chunks",
    "groups",
    "place",
    "scenarios",
    "instances",
    "month",
]
_LARGEST_WHOLE = 9e18  # past it a figure is held there, since 64 bits would wrap


def collect(frame: pl.LazyFrame, rows: int = STREAMED_FROM_ROWS) -> pl.DataFrame:
    engine: Literal["streaming", "in-memory"] = "streaming" if rows >= STREAMED_FROM_ROWS else "in-memory"
    return frame.collect(engine=engine, optimizations=PLAINLY)


class Frame:
    """Columns with their types. `of` fails on a frame that lacks one, and drops all others but `keep`."""

    def __init__(self, columns: Mapping[str, DataType]) -> None:
        self.columns = dict(columns)

    def of(self, frame: AnyFrame, keep: Iterable[str] = ()) -> AnyFrame:
        return frame.select(*(self._column(name, kind) for name, kind in self.columns.items()), *keep)

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.columns)

    def _column(self, name: str, kind: DataType) -> pl.Expr:
        return pl.col(name).cast(kind)


class Published(Frame):
    """Counts and bytes are whole numbers, and other figures lose the last digits' noise."""

    def __init__(self, *quantities: str) -> None:
        super().__init__(
            {
                name: pl.Int64 if DECLARED[name][0].unit in _COUNTED else kind
                for name, kind in _typed(quantities).items()
            }
        )

    def _column(self, name: str, kind: DataType) -> pl.Expr:
        if kind == pl.Int64:
            return pl.col(name).cast(pl.Float64).clip(0, _LARGEST_WHOLE).round().cast(kind)
        value = pl.col(name).cast(kind)
        if name in names(Price.user_facts):
            return value.replace("", None)
        return value.round(9) if kind == pl.Float64 else value


def _typed(quantities: Iterable[str]) -> dict[str, DataType]:
    """Formulas work in floating point, where nothing can wrap around."""
    return {name: {TEXT: pl.String, FLAG: pl.Boolean}.get(DECLARED[name][0].unit, pl.Float64) for name in quantities}


def cell_type(column: Column) -> pl.DataType:
    if column.kind in NUMERIC_KINDS:
        return pl.Int64() if column.kind == "count" else pl.Float64()
    if column.kind == "choice" and column.choices:
        return pl.Enum(list(column.choices))
    return pl.Boolean() if column.kind == "flag" else pl.String()


# From `sheets`: each scenario as it was typed, null where its cell is blank. `job` counts the sheet's rows of data,
# `row` is the number that the sheet shows, and `shape` and `draft_shape` index the architectures.
SCENARIOS = Frame(
    dict.fromkeys(("scenario", "job", "row", "shape"), pl.UInt32)
    | {"variant": pl.String, "shape_notes": pl.String, "draft_shape": pl.UInt32}
    | {name: cell_type(column) for name, column in SCENARIO_COLUMNS.items() if name not in FOLDED_NAMES}
)
# From `catalog`: the two halves of a GPU.
HARDWARE = Frame({"gpu_index": pl.UInt32, "gpu": pl.String} | _typed(names_in(Gpu)))
PRICES = Frame({"gpu_index": pl.UInt32} | _typed(names_in(Price, Offered)))
# One way to run a scenario. `recipe` indexes the settled choices, the framework among them.
PLACEMENTS = Frame(
    dict.fromkeys(("scenario", "recipe", "gpu_index"), pl.UInt32)
    | {name: cell_type(x) if (x := SCENARIO_COLUMNS[name]).choices else pl.Float64 for name in SEARCHED_NAMES}
)
# From `search`. An option that is not `listed` is kept for a budget or a price that may call for it.
OPTIONS = Frame(
    PLACEMENTS.columns
    | dict.fromkeys(("total_gpus", "score", "time_score", "mtok_gpu_hours", "distance"), pl.Float64)
    | dict.fromkeys(("meets_targets", "has_demand", "listed"), pl.Boolean)
    | {"verdict_code": pl.Int8}
)
# From `planner/ranking`: the options in the order shown, by `place`.
RANKING = Frame(
    {
        name: kind
        for name, kind in OPTIONS.columns.items()
        if name not in ("listed", "meets_targets", "distance", "mtok_gpu_hours")
    }
    | dict.fromkeys(("cost", "miss"), pl.Float64)
    | dict.fromkeys(("place", "rank"), pl.Int64)
    | {"passes": pl.Boolean}
)

_LABELS = names(Row.id, Label.variant)
_REPEATED = names(
    Row.model, Row.mode, Row.framework, Row.precision, Row.mixed_precision, Row.optimizer, Row.method, Row.batch_size,
    Row.sequence_length, Row.output_length, Row.grad_accum, Row.checkpointing,
)  # fmt: skip
_JUDGED = (*names(Row.gpu), *LAYOUT_NAMES, *names_in(Verdict))
# Later columns go last, so that a program that reads by position keeps working.
_LAST = (
    *names(Label.notes, Row.tuning, Row.objective, Row.global_batch_size, Row.virtual_stages), *names_in(Trust, Load),
    *names_in(Pools), *names(Row.draft_tokens, Row.acceptance_length),
)  # fmt: skip
ESTIMATE_TABLE = Published(*_LABELS, *_REPEATED, *_JUDGED, *names_in(Figure), *_LAST)
OPTION_TABLE = Published(*_LABELS, *names(Label.rank), *_JUDGED, *names_in(Size), *_REPEATED, *names_in(Figure), *_LAST)
METRICS = ("fits", *(name for name in names_in(Figure, Load) if DECLARED[name][0].unit != TEXT))  # of a run
CONFIGURATION_TABLE = Published(
    *names(Label.rank, Row.gpu, Row.gpus, Size.nodes, Size.usd_per_hour, Size.purchase_usd), *names_in(Configuration)
)
FLEET_TABLE = Published(*names(
    Row.gpu, Line.provider, Line.instance, Line.term, Row.start_month, Line.instances, Row.gpus, Line.spare_gpus,
    Line.usd, Line.jobs, Trust.evidence, Row.end_month,
))  # fmt: skip
ORDER_TABLE = Published(*names(Job.job), *_LABELS, *names(Row.gpu), *names_in(Order))
