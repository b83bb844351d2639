"""Models, GPUs, prices, frameworks and number formats: data files with their loaders."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


def data_bytes(name: str) -> bytes:
    return (files("gauge_batch.catalog") / "data" / name).read_bytes()


@cache
def data_toml(name: str) -> dict[str, Any]:
    return tomllib.loads(data_bytes(name).decode())
