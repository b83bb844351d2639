"""The GPU catalogue, and the user's own facts laid over it."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any

import polars as pl

from gauge_batch.catalog import data_bytes
from gauge_batch.catalog.frameworks import floats
from gauge_batch.catalog.prices import purchases, rents
from gauge_batch.schema.column import squash
from gauge_batch.schema.problems import CellError
from gauge_batch.schema.tables import CATALOG_COLUMNS

SERVER_POWER_FACTOR = 1.8  # nameplate over the sum of the GPUs' ratings
RACK_SYSTEM_POWER_FACTOR = 1.39
NEW_GPU_NEEDS = ("memory_gib", "bandwidth_gbs", "bf16_tflops")
_NEW_GPU = {
    "aliases": "", "vendor": "unknown", "architecture": "unknown", "class": "datacenter", "link": "pcie",
    "link_gbs": 64.0, "link_domain": 8.0, "gpus_per_node": 8.0, "mesh": False, "network_gbs": 25.0,
    "matmul_ceiling": 0.7, "owned": 0.0, "gpu_kw": SERVER_POWER_FACTOR * 0.7, "offered": "",
}  # fmt: skip
_FILLERS = (
    "nvidia", "amd", "intel", "gpu", "card", "tesla", "geforce", "instinct", "tensor", "core", "accelerator",
    "graphics",
)  # fmt: skip
PRICE_COLUMNS = {"usd_per_hour": "usd_per_gpu_hour", "purchase_usd": "gpu_purchase_usd"}
_BASIS = {"usd_per_hour": ("rent_date", "rent_providers"), "purchase_usd": ("purchase_date", "purchase_basis")}


@cache
def _bundled() -> pl.DataFrame:
    gpus = floats(pl.read_csv(data_bytes("gpus.csv"), infer_schema_length=None))
    rack_system = pl.col("link_domain") > pl.col("gpus_per_node")
    power = pl.when(rack_system).then(RACK_SYSTEM_POWER_FACTOR).otherwise(SERVER_POWER_FACTOR)
    return (
        gpus.join(rents(), on="gpu", how="left", maintain_order="left")
        .join(purchases(gpus), on="gpu", how="left", maintain_order="left")
        .join(pl.read_csv(data_bytes("end_of_sale.csv")).drop("source"), on="gpu", how="left", maintain_order="left")
        .with_columns(
            capacity_bytes=(pl.col("reported_mib") - pl.col("driver_mib")) * 2**20,
            gpu_kw=power * pl.col("tdp_w") / 1000,
            link_gbs=pl.col("link_gbs").fill_null(pl.col("network_gbs")),  # one GPU a node
            owned=0.0,
            user_facts=pl.lit(""),
            offered=pl.lit(""),  # the prices that come from the user's offers
        )
        .drop("source", "note", "assumed")
    )


def catalogue(overrides: Iterable[Mapping[str, Any]] = ()) -> pl.DataFrame:
    """One row per GPU. Each override is a catalogue-file row whose `gpu` is an id; later ones win."""
    gpus = _bundled()
    merged: dict[str, dict[str, Any]] = {}
    for override in overrides:
        merged.setdefault(override["gpu"], {}).update({k: v for k, v in override.items() if v is not None})
    if merged:
        rows = {row["gpu"]: row for row in gpus.to_dicts()}
        for gpu, facts in merged.items():
            rows[gpu] = _overridden(rows.get(gpu) or {**_NEW_GPU, "name": gpu}, facts)
        gpus = pl.DataFrame(list(rows.values()), schema=gpus.schema)
    gpus = gpus.join(generations(), on="architecture", maintain_order="left").with_row_index("gpu_index")
    return gpus.with_columns(
        node_usd=pl.col("gpu_purchase_usd") * pl.col("gpus_per_node"),
        node_kw=pl.col("gpu_kw") * pl.col("gpus_per_node"),
    )


def _overridden(row: dict[str, Any], facts: Mapping[str, Any]) -> dict[str, Any]:
    """A price that is `kept` was the bundled one when a plan was written, and stays no quote of the user's."""
    offered = [name for name in PRICE_COLUMNS if f"{name}_offered" in facts]
    for name, (price, date) in facts.get("kept", {}).items():
        row = row | {PRICE_COLUMNS[name]: price} | dict(zip(_BASIS[name], (date, None), strict=True))
    facts = {name: value for name, value in facts.items() if name in CATALOG_COLUMNS}
    if "purchase_usd" in offered:
        facts.pop("node_usd", None)
    new = row | {PRICE_COLUMNS.get(name, name): value for name, value in facts.items()}
    new["offered"] = ", ".join(offered)
    new["vendor"] = new["vendor"].casefold()
    if row["link_domain"] == row["gpus_per_node"]:
        new["link_domain"] = new["gpus_per_node"]
    if "link_gbs" in facts and facts["link_gbs"] > _NEW_GPU["link_gbs"] and row["link"] in ("pcie", "none"):
        new["link"] = "fast"
    if "memory_gib" in facts:
        new["capacity_bytes"] = round(facts["memory_gib"] * 2**30)
    if "bf16_tflops" in facts:
        new["fp16_tflops"] = facts["bf16_tflops"]
    if "node_usd" in facts:
        new["gpu_purchase_usd"] = round(facts["node_usd"] / new["gpus_per_node"], 6)
    if "node_kw" in facts:
        new["gpu_kw"] = facts["node_kw"] / new["gpus_per_node"]
    quoted = [name for name, own in PRICE_COLUMNS.items() if new.get(own) != row.get(own) or name in offered]
    new["user_facts"] = ", ".join(quoted + sorted(set(facts) - {"gpu", "node_usd", *PRICE_COLUMNS}))
    return new


def changed_prices(rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """As overrides, those of a written plan's prices that differ from this release's own.

    `dates` in a row names the prices that were bundled ones then.
    """
    bundled = {row["gpu"]: row for row in _bundled().iter_rows(named=True)}
    found = []
    for row in rows:
        usual, dates = bundled.get(row["gpu"], {}), row.get("dates", {})
        prices = {name: row[name] for name, own in PRICE_COLUMNS.items() if name in row and row[name] != usual.get(own)}
        kept = {name: (prices.pop(name), dates[name]) for name in list(prices) if name in dates}
        if prices or kept:
            found.append({"gpu": row["gpu"], **prices} | ({"kept": kept} if kept else {}))
    return found


@cache
def generations() -> pl.DataFrame:
    return floats(pl.read_csv(data_bytes("generations.csv")))


def gpu_spellings(gpus: pl.DataFrame) -> dict[str, str]:
    names = gpus.select("gpu", "name", "aliases").rows()
    spellings = {squash(text): gpu for gpu, name, aliases in names for text in (name, *(aliases or "").split(";"))}
    spellings.pop("", None)
    return spellings | {squash(gpu): gpu for gpu, _, _ in names}


def find_gpu(text: str, spellings: Mapping[str, str], loosely: bool = True) -> str:
    """`loosely` passes over words such as Tesla or GPU."""
    close = (squash(text), re.sub("^(nvidia|amd|intel)", "", squash(text)))
    for candidate in (*close, *["".join(_tokens(text))] * loosely):
        if candidate in spellings:
            return spellings[candidate]
    near = similar_gpu(text, spellings)
    raise CellError(
        f"is not in the catalogue.{f' Did you mean {near}?' if near else ''} Run `gauge-batch gpus` for "
        "the list, or add it with --catalog"
    )


def _tokens(text: str) -> list[str]:
    """Without the words, spelt rightly or not, that tell no GPU from another."""
    found = re.findall(r"[a-z0-9]+", re.sub(r"(?<=\d) (?=gi?b\b)", "", text[:200].casefold()))
    return [token for token in found if not get_close_matches(token, _FILLERS, cutoff=0.8)]


def similar_gpu(text: str, spellings: Mapping[str, str]) -> str | None:
    """A GPU of the chip that `text` names, in whose own names all the rest of it is found too."""
    tokens = [_without_slips(token, spellings) for token in _tokens(text)]
    runs = [(start, end) for start in range(len(tokens)) for end in range(len(tokens), start, -1)]
    for start, end in runs:
        if (chip := "".join(tokens[start:end])) in spellings:
            rest = [*tokens[:start], *tokens[end:]]
            for gpu in dict.fromkeys([spellings[chip], *(x for x in spellings.values() if chip in x.split("-"))]):
                own = " ".join(spelling for spelling, named in spellings.items() if named == gpu)
                if all(_is_among(token, gpu, own) for token in rest):
                    return gpu
    return None


def _without_slips(token: str, spellings: Mapping[str, str]) -> str:
    """An O for a zero, or a key struck twice. Not in an A number: the A400 and the A1000 are real cards."""
    if token in spellings or re.fullmatch(r"a\d+", token):
        return token
    zeros = re.sub(r"(?<=\d)o+", lambda found: "0" * len(found[0]), token)
    singles = (zeros[:n] + zeros[n + 1 :] for n in range(1, len(zeros)) if zeros[n] == zeros[n - 1])
    return next((spelling for spelling in (zeros, *singles) if spelling in spellings), token)


def _is_among(token: str, gpu: str, own: str) -> bool:
    if re.search(r"\d", token):
        # A size may lack its unit, or its last zero: no H100 has 8 GB.
        forms = (f"{token}b", f"{token}gb", token.replace("gb", "0gb"))
        return any(form in gpu.split("-") for form in forms) or (len(token) > 3 and token in own)
    return len(token) > 2 and (token in own or bool(get_close_matches(token, gpu.split("-"), cutoff=0.65)))
