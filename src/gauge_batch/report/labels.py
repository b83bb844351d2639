"""Scenarios named by their values, one at a time and in sets."""

from functools import cached_property

import polars as pl

from gauge_batch.planner.grid.patterns import Cover, Pattern
from gauge_batch.planner.plan import Plan
from gauge_batch.report import words
from gauge_batch.report.words import Row
from gauge_batch.schema.expressions import c, joined, text
from gauge_batch.schema.scenario import SHAPE_NAMES

MOST_VALUES_IN_LABEL = 6
_TITLES = {"mode": "work", "batch_size": "batch", "sequence_length": "tokens"}
# How a value reads in a label, and in a phrase. Any other column is its name and its value.
_IN_LABEL = {
    "mode": "{}", "model": "{}", "precision": "{}", "optimizer": "{}", "method": "{}", "framework": "{}", "gpu": "{}",
    "batch_size": "batch {}", "sequence_length": "{} tokens", "requests_per_s": "{} requests/s",
}  # fmt: skip
_IN_PHRASE = {
    "model": "of {}", "precision": "in {}", "optimizer": "with {}", "method": "by {}", "framework": "with {}",
    "gpu": "on {}", "batch_size": "at batch {}", "sequence_length": "at {} tokens",
}  # fmt: skip


def axis_title(axis: str) -> str:
    return _TITLES.get(axis, axis)


class Namer:
    def __init__(self, plan: Plan) -> None:
        self._plan, axes = plan, plan.grid.axes
        models = axes["model"].unique().to_list()
        short: dict[str, str] = {name: name if name.endswith(".json") else name.rpartition("/")[2] for name in models}
        self._models = short if len(set(short.values())) == len(short) else {}
        self.axes = [column.name for column in axes.drop("scenario") if column.n_unique() > 1]

    def value(self, axis: str, value: object) -> str:
        if axis == "model":
            return self._models.get(str(value), str(value))
        if axis == "mode":
            return "serving" if value == "inference" else "training"
        if isinstance(value, float):  # a converted unit leaves endless digits
            value = round(value, 4) if abs(value) >= 1 else float(f"{value:.4g}")
        return "blank" if value is None else words.setting(value)

    def spelt(self, axis: str, in_label: bool = False) -> pl.Expr:
        values = self._plan.grid.axes[axis].drop_nulls().unique()
        form = _IN_LABEL.get(axis, f"{axis} {{}}") if in_label else "{}"
        texts = [form.format(self.value(axis, value)) for value in values]
        if in_label and axis == "optimizer":
            texts = ["serving" if each == "none" else each for each in texts]
        return c(axis).replace_strict(values, pl.Series(texts, dtype=pl.String), default=None, return_dtype=pl.String)

    @cached_property
    def frame(self) -> pl.DataFrame:
        """`scenario` and its `label`: its id with what its row sweeps, or without an id all that sets it apart."""
        plan = self._plan
        typed = plan.source.rows.select("job", typed=c.id if "id" in plan.source.columns else pl.lit(None, pl.String))
        rows = plan.scenarios.select("scenario", "job", "id").join(typed, on="job", maintain_order="left").collect()
        is_named = c.typed.str.contains(r"\D").fill_null(False)
        # The optimizer says the mode already.
        shown = dict.fromkeys(
            ["model", *(axis for axis in self.axes if axis != "mode" or "optimizer" not in self.axes)]
        )
        values = [text(~is_named | (c(axis).n_unique().over("job") > 1), self.spelt(axis, True)) for axis in shown]
        told = pl.concat_list(values).list.drop_nulls().list.head(MOST_VALUES_IN_LABEL).list.join(" · ")
        rows = rows.join(plan.grid.axes, on="scenario", maintain_order="left")
        rows = rows.with_columns(
            label=joined(text(c.typed.is_not_null(), c.id), told.replace("", None), separator=": ")
        )
        return rows.select(
            "scenario", label=text(c.label.is_duplicated(), pl.format("{} (#{})", "label", c.scenario + 1), c.label)
        )

    def on(self, rows: pl.DataFrame, scenario: str = "scenario") -> pl.DataFrame:
        return rows.join(self.frame, left_on=scenario, right_on="scenario", how="left", maintain_order="left")

    def on_jobs(self, picks: pl.DataFrame) -> pl.DataFrame:
        """Each starts with the name by which the fleet knows it: its group's, or its number where it has no id."""
        is_unnamed = (c.id != c.job_name) | ~c.label.str.starts_with(c.id)
        return self.on(picks).with_columns(label=joined(text(is_unnamed, c.job_name), c.label, separator=": "))

    def _phrase(self, pattern: Pattern) -> tuple[str, str]:
        """The kind of work, if the pattern has one, and the rest: `training`, `of Llama-3.1-70B at 8,192 tokens`."""
        work, parts = "", []
        for axis, values, or_more in pattern:
            *first, last = (self.value(axis, value) for value in values)
            listed = " or ".join(filter(None, [", ".join(first), last]))
            if axis == "mode":
                work = listed
            elif (axis, values) == ("optimizer", ("none",)):
                work = "serving"
            else:
                work = work or "training" * (axis == "optimizer" and "none" not in values)
                parts.append(_IN_PHRASE.get(axis, f"with {axis} {{}}").format(listed) + " or more" * or_more)
        return work, " ".join(parts)

    def cover(self, cover: Cover) -> str:
        told = []
        for work, rest in map(self._phrase, filter(None, cover.patterns)):
            told.append(f"{work} {rest}".strip() if work else rest.partition(" ")[2])
        if cover.rest:
            work, rest = self._phrase(cover.shared)
            lead = [f"{cover.rest:,} more", work and f"in {work}"] if told else ["some", work]
            told.append(" ".join(filter(None, [*lead, rest])) if told or work or rest else "a mix")
        return "; ".join(told) or ("all" if cover.size else "")


def model_title(row: Row) -> str:
    """A preset whose shape was changed is no longer that model."""
    changes = [f"{name} {words.setting(row[name])}" for name in SHAPE_NAMES[1:] if row[name] is not None]
    if not changes:
        return str(row["model"])
    return f"{'custom shape' if row['model'] == 'custom' else row['model'] + ', modified'} ({', '.join(changes)})"
