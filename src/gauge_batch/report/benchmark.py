"""What to run on each side of a close call, and the sheet that brings the results back."""

import io
from typing import NamedTuple
from weakref import WeakKeyDictionary

import polars as pl

from gauge_batch.planner.plan import Plan
from gauge_batch.report import launch, tables, words
from gauge_batch.schema.expressions import c, say, text, when
from gauge_batch.schema.scenario import RECIPE_NAMES, SEARCHED_NAMES, SHAPE_NAMES

MOST_CONTESTS = 100
RUNS_FILE = "runs.csv"
_NAMES_GLOBAL_BATCH = ["megatron", "torchtitan", "llm-foundry", "llm.c"]  # whose step is the same on fewer GPUs
_SIZES = ("sequence_length", "output_length", "gpus_per_node", "cached_prompt_share")


class Benchmark(NamedTuple):
    commands: list[tuple[str, str]]  # each with where it runs
    sheet: str  # as CSV

    def lines(self) -> list[tuple[str, str]]:
        return [*self.commands, (f"Save this as {RUNS_FILE}, and plan again with --measured {RUNS_FILE}", self.sheet)]


_made: WeakKeyDictionary[Plan, dict[int, Benchmark]] = WeakKeyDictionary()


def benchmarks(plan: Plan) -> dict[int, Benchmark]:
    """By the scenario of the pick. The workbook, the page and the terminal share them."""
    if plan not in _made:
        _made[plan] = of_options(plan, plan.contests.head(2 * MOST_CONTESTS))
    return _made[plan]


def of_options(plan: Plan, sides: pl.DataFrame) -> dict[int, Benchmark]:
    """One for each `pick`."""
    if sides.is_empty():
        return {}
    sides = sides.with_columns(result=say("job{}-{}.json", c.job, c.gpu.str.replace_all(r"[^\w.-]", "_")))
    sides = sides.with_columns(replicas=pl.lit(1.0), keeps_step=c.framework.is_in(_NAMES_GLOBAL_BATCH))
    sides = sides.with_columns(launch.commands(sides), timing=launch.commands(sides, "benchmark/"))
    found = {}
    for (pick,), both in sides.group_by("pick", maintain_order=True):
        commands = []
        for row in both.drop_nulls("launcher").iter_rows(named=True):
            place = f"On {words.whole(row['gpus'])} × {row['gpu']}"
            if row["trains"]:
                line, _, remarks = row["launcher"].partition(" # ")
                fewer = " (fewer will do if it fits; change gpus below)" * (row["gpus"] > row["gpus_per_node"] * 2)
                commands.append((f"{place}{fewer}, train briefly", f"{line} {row['timing']} {remarks}".strip()))
            else:
                commands.append((f"{place}, start the server", row["launcher"]))
                commands += [("Then time it", row["timing"])] * bool(row["timing"])
        found[int(str(pick))] = Benchmark(commands, _sheet(plan, both))
    return found


def _sheet(plan: Plan, sides: pl.DataFrame) -> str:
    """The cells that the user typed, with each side's placement."""
    typed = plan.market.work.given[sides["scenario"]]
    placed = sides.select("mode", "framework", "gpu", *SEARCHED_NAMES, *_SIZES[:2])
    placed = placed.hstack(
        sides.select(
            grad_accum=when(c.keeps_step, pl.lit(None), c.grad_accum),
            global_batch_size=when(c.keeps_step, c.global_batch_size, None),
        )
    )
    placed = placed.with_columns(c(pl.Float64).cast(pl.Int64))
    has_file = ~sides["trains"] & sides["timing"].is_not_null()
    figure = {
        "result": pl.when(has_file).then(sides["result"]),
        "metric": text(pl.lit(~has_file), "tokens_per_s_per_gpu"),
        "value": text(pl.lit(~has_file), "YOUR_FIGURE"),
    }
    own = [name for name in (*SHAPE_NAMES, *RECIPE_NAMES, *_SIZES) if name not in placed]
    rows = typed.select(own).with_columns(c.model.replace("custom", None)).hstack(placed).with_columns(**figure)
    # The random prompts of SGLang's benchmark share no prefix.
    rows = rows.with_columns(when(c.framework != "sglang", c.cached_prompt_share, None))
    idle = ("cp", "ep", "pp", "virtual_stages", "attention_dp")
    needed = [x.name for x in rows if x.null_count() < len(x) and not (x.name in idle and (x == 1).all())]
    tables.write(rows.select(needed), "csv", content := io.BytesIO())
    return content.getvalue().decode().strip()
