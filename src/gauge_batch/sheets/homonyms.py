"""Headers that spell one of our columns, and that their values or their neighbours show to mean something else."""

import re
from collections.abc import Collection

import polars as pl

from gauge_batch.sheets.units import bare_key

# Spellings of ours that are also ordinary words, and so may head a column of prose.
EVERYDAY = {"context", "prompt", "output", "sequence", "engine", "backend", "device", "hardware", "hidden", "batch"}
# These mean a length only as one of a pair. Alone, `Response` may be a time, and `Completion` a share.
_HALF_WORDS = {"input", "in", "out", "completion", "response"}
MEASURED = re.compile(r"(?i)actual|measured|observed|\bcurrent|today|baseline")
LIMITS = re.compile(r"(?i)max|limit|sl[ao]\b|target")
CEILING = re.compile(r"(?i)window|limit|max")  # over a length, these may be the model's limit
_BOTH = {"prompt_length", "output_length"}
_YES, _NO = {"yes", "y", "true"}, {"no", "n", "false"}


def is_half(header: str) -> bool:
    return bare_key(header) in _HALF_WORDS and "tok" not in header.casefold()


def counts_any_users(header: str) -> bool:
    """Whether these may be all that a service has, and not those in flight."""
    return "user" in header.casefold() and not re.search("(?i)conc|simult", header)


def other_sense(name: str, header: str, values: pl.Series, beside: Collection[str | None]) -> str:
    """Why it is not `name`, if it is not. `beside` are the other columns that are filled in its rows."""
    has_load, said = "requests_per_s" in beside, set(values.str.to_lowercase())
    match name:
        case "quantization" if said & _YES and said <= _YES | _NO:
            return "since it names no format; give that as precision"
        case "concurrent_users" if counts_any_users(header) and (has_load or name in beside):
            return "since these may be all your users; if they are in flight in one replica, name it concurrent_users"
        case "global_batch_size" if "/" in header and "b/s" in header.casefold().replace(" ", ""):
            return "since it is a bandwidth"
        case "end_month" if header.casefold().startswith("last") and "start_month" not in beside:
            return "since it may be last month's figure; if it is the job's last month, name it end_month"
        case "gpus" if header.casefold().startswith("max"):
            return "since gpus is the count to use, and no limit"
        case "method" if has_load and "adapter" in header.casefold() and not {"mode", "optimizer"} & set(beside):
            return "since the sheet states a load; to serve adapters, give lora_adapters"
        case "max_ttft_ms" | "max_tpot_ms" if MEASURED.search(header) and not LIMITS.search(header):
            return f"since it seems to be a measurement; if it is a limit, name it {name}"
        case "prompt_length" | "output_length" if is_half(header) and _BOTH - {name, *beside}:
            return f"since the other of prompt and output is missing; if it counts tokens, name it {name}"
        case "average_requests_per_s" if not has_load:
            return "since there is no peak beside it; give that as requests_per_s"
        case "sequence_length" if _BOTH.issubset(beside):
            return "since the prompt and the output give the length"
    return ""
