"""One cell's text becomes its values."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from gauge_batch.catalog.gpus import find_gpu
from gauge_batch.catalog.models.architecture import family, model_types
from gauge_batch.schema.column import NUMERIC_KINDS, Column, nearest, squash
from gauge_batch.schema.problems import CellError, Limits
from gauge_batch.sheets.grid import FAULT, HEADED, shown
from gauge_batch.sheets.numbers import Style, parse_numbers

COUNT_MARK = " × "  # joins a GPU to the count that its cell gave with it
SERVER_GPUS = 8  # in a DGX, and on most HGX boards
_BLANKS = {"", "-", "--", "–", "—", "n/a", "na", "n.a.", "null", "nan", "auto", "any", "default", "none"}
_FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "1", "on", "x"), True),
    **dict.fromkeys(("false", "no", "n", "0", "off"), False),
}


def parse_cell(text: str, column: Column, style: Style, find: Callable[[str], str] = str) -> list[Any]:
    """The cell's distinct values, in order; none for a blank. `find` looks up a model or a GPU."""
    if len(text) > Limits.cell_characters:
        raise CellError(f"is longer than the limit of {Limits.cell_characters:,} characters")
    if column.kind == "label":
        return [shown(text)]
    if text.startswith(FAULT):
        raise CellError(text.split(FAULT)[1])
    if HEADED in text:
        text, _, unit = text.partition(HEADED)
        style = replace(style, unit=unit)
    word = text.strip().casefold()
    if word in _BLANKS and word not in column.choices:
        return []
    if word in column.named:
        return [value for value in [column.named[word]] if value is not None]
    values: list[Any]
    if column.kind in NUMERIC_KINDS:
        values = parse_numbers(text, column, style)
    elif column.kind == "allocator" and ":" in text:
        values = [_allocator_settings(text)]
    elif column.name == "lora_targets" and "proj" in word:  # module names, not alternatives
        values = [_choice(text, column)]
    else:
        marks = r"[,;|\n]" if column.kind in ("model", "gpu") else r"[,;|\n/]"
        items = [item for part in re.split(marks, shown(text).strip("[]")) if (item := part.strip(" '\"\t\u00a0"))]
        if not items:
            raise CellError("holds no value")
        values = [_word(item, column, find) for item in dict.fromkeys(items)]
    values = list(dict.fromkeys(values))
    if len(values) > 1 and not style.lists:
        raise CellError("takes one value, not a list")
    return values


def _word(item: str, column: Column, find: Callable[[str], str]) -> str | bool:
    if column.kind in ("model", "gpu"):
        return find(item)
    if column.kind == "flag":
        if item.casefold() not in _FLAGS:
            raise CellError("is neither yes nor no")
        return _FLAGS[item.casefold()]
    if column.kind == "allocator":
        return _allocator({_choice(part, column) for part in item.split("+")})
    return _model_type(item) if column.name == "model_type" else _choice(item, column)


def choice_spellings(column: Column) -> dict[str, str]:
    return {squash(word): value for value, others in column.choices.items() for word in (value, *others)}


def _choice(item: str, column: Column) -> str:
    spellings = choice_spellings(column)
    key = squash(item.casefold().removeprefix("torch."))
    if key in spellings and not re.search(r"^-|\d[.,]\d", item):
        return spellings[key]
    # Two years are no slip for three, nor 32 bits for 8.
    alike = {word: value for word, value in spellings.items() if "8bit" not in word or "32bit" not in key}
    near = column.name != "term" and nearest(item, alike)
    raise CellError(f"is not known.{f' Did you mean {near}?' if near else ''} It takes {', '.join(column.choices)}")


def _model_type(item: str) -> str:
    name = {squash(name): name for name in model_types()}.get(squash(item).removesuffix("text"), item)
    family(name)
    return name


def _allocator(options: set[str]) -> str:
    return "+".join(sorted(options - {"default"})) or "default"


def _allocator_settings(text: str) -> str:
    """PyTorch's own form. A list of divisions by size, in brackets, counts as the option being on."""
    options = set()
    for setting in re.split("[,+]", re.sub(r"\[[^\[\]]*\]", "2", text.rpartition("=")[2].strip(" '\""))):
        key, _, value = (part.strip().casefold() for part in setting.partition(":"))
        if key not in ("expandable_segments", "roundup_power2_divisions"):
            raise CellError(f"sets {key!r}; only expandable_segments and roundup_power2_divisions are modelled")
        if not (value.isdigit() or value in ("", "true", "false")):
            raise CellError(f"gives {key} the value {value!r}, which PyTorch does not take")
        if value not in ("false", "0"):
            options.add(key)
    return _allocator(options)


def split_count(item: str, spellings: Mapping[str, str]) -> tuple[str, int | None]:
    """`8x H100` and `H100 x8` name the count too. The GPU stays as it was typed."""
    if squash(item) not in spellings:
        counted = re.fullmatch(r"(?P<n>[1-9]\d{0,5}) ?[x×*] ?(?P<gpu>.+)", item, re.IGNORECASE)
        counted = counted or re.fullmatch(r"(?P<gpu>.+?) ?[x×*] ?(?P<n>[1-9]\d{0,5})", item[:200], re.IGNORECASE)
        if counted and squash(counted["gpu"]) not in ("rt", "nvidiart"):
            return counted["gpu"], int(counted["n"])
    return item, None


def gpu_with_count(item: str, spellings: Mapping[str, str]) -> str:
    typed, count = split_count(item, spellings)
    gpu = find_gpu(typed, spellings)
    # An HGX board may also have four.
    if count and count < SERVER_GPUS and re.search("(?i)dgx" if count == 4 else "(?i)[dh]gx", typed):
        raise CellError(f"could be {count} GPUs or {count} servers; give the count of GPUs without DGX or HGX")
    return f"{gpu}{COUNT_MARK}{count}" if count else gpu


def spelt(value: object) -> str:
    """A value as `parse_cell` reads it back, whatever the file's style."""
    if isinstance(value, float):
        text = f"{value:.15g}"
        return f"{text}0" if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text) else text
    return str(value).lower() if isinstance(value, bool) else str(value)
