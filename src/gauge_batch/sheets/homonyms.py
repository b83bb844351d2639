"""Headers that spell one of our columns, and that their values or their neighbours show to mean something else."""

import re
from collections.abc import Collection

import polars as pl

_YES, _NO = {"yes", "y", "true"}, {"no", "n", "false"}


def counts_any_users(header: str) -> bool:
    """Whether these may be all that a service has, and not those in flight."""
    return "user" in header.casefold() and not re.search("(?i)conc|simult", header)


def other_sense(name: str, header: str, values: pl.Series, beside: Collection[str | None]) -> str:
    """Why it is not `name`, if it is not. `beside` are the names of the table's other filled columns."""
    has_load, said = "requests_per_s" in beside, set(values.str.to_lowercase())
    match name:
        case "quantization" if said & _YES and said <= _YES | _NO:
            return "since it names no format; give that as precision"
        case "concurrent_users" if counts_any_users(header) and (has_load or name in beside):
            return "since these may be all your users; if they are in flight in one replica, name it concurrent_users"
        case "global_batch_size" if "/" in header and "b/s" in header.casefold().replace(" ", ""):
            return "since it is a bandwidth"
        case "gpus" if header.casefold().startswith("max"):
            return "since gpus is the count to use, and no limit"
        case "method" if has_load and "adapter" in header.casefold() and not {"mode", "optimizer"} & set(beside):
            return "since the sheet states a load; to serve adapters, give lora_adapters"
        case "sequence_length" if {"prompt_length", "output_length"} <= set(beside):
            return "since the prompt and the output give the length"
    return ""
