"""No input ends in a traceback. Seeded; set FUZZ_EXAMPLES for a longer run."""

import io
import json
import os
import zipfile

from conftest import EXAMPLES
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gauge_batch.catalog.models.architecture import model_types
from gauge_batch.catalog.models.config_json import read_config
from gauge_batch.catalog.models.inventory import Usage, inventory
from gauge_batch.catalog.models.overrides import with_overrides
from gauge_batch.catalog.models.shape import flat_shape
from gauge_batch.schema.column import NUMERIC_KINDS
from gauge_batch.schema.problems import CellError, InputError
from gauge_batch.schema.scenario import SCENARIO_COLUMNS
from gauge_batch.schema.settings import SETTING_COLUMNS
from gauge_batch.schema.tables import CATALOG_COLUMNS
from gauge_batch.sheets.cells import parse_cell, spelt
from gauge_batch.sheets.grid import EXACT, FAULT
from gauge_batch.sheets.load import Upload
from gauge_batch.sheets.numbers import Style
from gauge_batch.store.written_plan import load
from gauge_batch.workload.estimates import estimate

SCALE = int(os.environ.get("FUZZ_EXAMPLES", 60))
COLUMNS = [*SCENARIO_COLUMNS.values(), *CATALOG_COLUMNS.values(), *SETTING_COLUMNS.values()]
PIECES = [*"0189,,.. ;x+-%$eK:[]'\"#\n\t|_²٣", "..", "000", "128", "1e308", "nan", "gpt2", "H100", "bf16", EXACT, FAULT]
cells = st.lists(st.sampled_from(PIECES), min_size=1, max_size=7).map("".join) | st.text(min_size=1, max_size=8)
styles = st.builds(Style, st.sampled_from(["", ".", ","]), st.just(""), st.booleans())


@settings(max_examples=30 * SCALE)
@given(cells, st.sampled_from(COLUMNS), styles)
def test_a_cell_is_refused_or_gives_values_in_range_that_read_back(text, column, style):
    try:
        values = parse_cell(text, column, style)
    except CellError:
        return
    if column.kind in NUMERIC_KINDS and 0 < len(values) < 100:
        assert all(column.low <= value <= column.high for value in values)
        assert parse_cell(", ".join(map(spelt, values)), column, Style()) == values


@given(st.integers(1000, 2**24), st.sampled_from([",", ".", " ", "\u00a0", "'"]))
def test_a_grouped_length_is_that_number_or_a_question(number, mark):
    try:
        values = parse_cell(f"{number:,}".replace(",", mark), SCENARIO_COLUMNS["sequence_length"], Style())
    except CellError as error:
        assert "could be" in str(error)
    else:
        assert values == [number]


def loaded_or_refused(content, **more):
    try:
        loaded = load(Upload("sheet.csv", content), **more)
    except InputError as error:
        assert str(error)
        return None
    assert loaded.scenarios.height or loaded.source.errors
    return loaded


def table(names):
    rows = st.lists(st.lists(cells | st.sampled_from(["gpt2", "", "2", *names]), max_size=5), max_size=4)
    header = st.lists(st.sampled_from([*names, "", "own", "^own.*$", "*"]), max_size=4)
    return st.builds(
        lambda top, body, mark: "\n".join(mark.join(row) for row in [[names[0], *top], *body]).encode(),
        header,
        rows,
        st.sampled_from(",;\t"),
    )


@settings(max_examples=3 * SCALE)
@given(table(["model", *SCENARIO_COLUMNS]) | st.binary(max_size=40))
@example(b"model\n\n\n")
@example(b'""')
@example(b"sep=;\n")
def test_any_text_file(content):
    loaded = loaded_or_refused(content)
    if loaded and loaded.scenarios.height < 1000:
        assert estimate(loaded).height == loaded.scenarios.height


@settings(max_examples=SCALE)
@given(table(list(CATALOG_COLUMNS)), table(["setting", "value", *SETTING_COLUMNS]))
def test_any_catalogue_or_settings_file(catalog, settings_file):
    loaded_or_refused(b"model\ngpt2", catalog=Upload("gpus.csv", catalog))
    loaded_or_refused(b"model\ngpt2", settings_file=Upload("settings.csv", settings_file))


@settings(max_examples=SCALE)
@given(st.data())
def test_a_damaged_workbook(data):
    damaged = io.BytesIO()
    with zipfile.ZipFile(EXAMPLES / "owned-cluster.xlsx") as source, zipfile.ZipFile(damaged, "w") as target:
        victim = data.draw(st.sampled_from([name for name in source.namelist() if "theme" not in name]))
        for name in source.namelist():
            content = source.read(name)
            if name == victim:
                start = data.draw(st.integers(0, len(content)))
                content = content[:start] + data.draw(cells).encode() + content[start + data.draw(st.integers(0, 3)) :]
            target.writestr(name, content)
    loaded_or_refused(damaged.getvalue())


KEYS = [
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
    "layer_types",
    "sliding_window",
    "use_sliding_window",
    "max_window_layers",
    "num_experts",
    "num_experts_per_tok",
    "text_config",
    "quantization_config",
    "rope_scaling",
    "block_configs",
    "hybrid_override_pattern",
    "mlp_only_layers",
]
odd = st.sampled_from(
    [None, True, 0, -1, 3, 2.5, 10**30, float("nan"), "", "ME", [], [1], {}, {"quant_method": "awq"}, {"type": "yarn"}]
)


@settings(max_examples=10 * SCALE)
@given(st.sampled_from(model_types()), st.dictionaries(st.sampled_from(KEYS), odd, max_size=3))
@example("nemotron-nas", {"block_configs": ""})
def test_any_config(model_type, fields):
    shape = {
        "model_type": model_type,
        "hidden_size": 48,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "intermediate_size": 64,
    }
    try:
        model, _ = with_overrides(read_config(json.dumps(shape | fields).encode()), {})
    except CellError:
        return
    assert flat_shape(model)["parameters"] > 0
    assert inventory(model, Usage(2, 2, False, False, False, "", "flash"))["saved_bytes"] > 0
