"""A misspelt or missing quantity fails loudly."""

import types

import polars as pl
import pytest

from gauge_batch.catalog.constants import shipped
from gauge_batch.estimator.graph import Graph
from gauge_batch.planner import plan  # noqa: F401 (declares the search's and the planner's quantities)
from gauge_batch.schema.constants import Constant
from gauge_batch.schema.outputs import Figure
from gauge_batch.schema.quantity import DECLARED, DeclarationError, Quantities, formula, names_in, redefine
from gauge_batch.schema.scenario import Row


@pytest.fixture(autouse=True)
def _own_declarations():
    before = {name: list(definitions) for name, definitions in DECLARED.items()}
    yield
    DECLARED.clear()
    DECLARED.update(before)


def test_a_misspelt_name_fails_where_it_is_written():
    with pytest.raises(AttributeError, match="batch_sise"):

        class Bad(Quantities):
            twice_tokens = formula(2 * Row.batch_sise, "Twice the batch.")


@pytest.mark.parametrize(
    ("name", "declaration", "told"),
    [
        ("twice_tokens", lambda: formula(2 * pl.col("anything"), "Twice."), "reads anything, which is not declared"),
        ("twice", lambda: formula(2 * Row.batch_size, "Twice."), "needs a meaning, and a unit"),
        ("twice_tokens", lambda: formula(2 * Row.batch_size, ""), "needs a meaning, and a unit"),
        ("cycle_s", lambda: formula(1.0, "Again."), "declared in Loop already"),
        ("needed_bites", lambda: redefine(1.0), "inherits no needed_bites"),
        ("needed_bytes", lambda: redefine(1.0), "two formulas"),
    ],
)
def test_a_faulty_declaration_is_refused(name, declaration, told):
    with pytest.raises(DeclarationError, match=told):
        types.new_class("Bad", (Figure,), exec_body=lambda body: body.__setitem__(name, declaration()))


def test_a_missing_input_is_an_error_that_names_it():
    rows = pl.LazyFrame({"gpus": [8.0], "tp": [2.0], "pp": [1.0]})
    with pytest.raises(DeclarationError, match="missing: cp, which is read by dp"):
        Graph(["training"], {}).derive(rows, ["dp"])
    with pytest.raises(DeclarationError, match="dpp is not a declared quantity"):
        Graph(["training"], {}).derive(rows, ["dpp"])
    assert Graph(["training"], {"cp": 2}).derive(rows, ["dp"]).collect()["dp"].item() == 2


def test_the_most_particular_formula_holds_and_another_modes_figure_is_blank():
    class Base(Quantities):
        sample_s = formula(1.0, "In general.")

    class Served(Base, only="inference"):
        sample_s = redefine(2.0)

    rows = pl.LazyFrame({"any": [0]})
    assert Graph(["training"], {}).derive(rows, ["sample_s", "tpot_ms"]).collect().row(0) == (0, 1.0, None)
    assert Graph(["inference"], {}).derive(rows, ["sample_s"]).collect().row(0) == (0, 2.0)

    class Timed(Base, only="speed"):
        sample_s = redefine(3.0)

    with pytest.raises(DeclarationError, match="rival formulas"):
        Graph(["inference", "speed"], {}).derive(rows, ["sample_s"])


def test_every_constant_is_read_and_says_how_it_was_set():
    read = {name for definitions in DECLARED.values() for each in definitions for name in each.reads}
    assert set(names_in(Constant)) - read == set()
    assert [name for name, entry in shipped().entries.items() if bool(entry.set_by) == bool(entry.fitted_on)] == []
