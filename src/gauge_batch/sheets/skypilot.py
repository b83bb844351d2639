"""A SkyPilot catalogue file as a sheet of offers. It repeats each instance for every zone, and has its own names."""

import re
from pathlib import Path

import polars as pl

from gauge_batch.catalog.gpus import find_gpu
from gauge_batch.catalog.offers import published
from gauge_batch.schema.column import squash
from gauge_batch.schema.expressions import c, text, when
from gauge_batch.schema.problems import CellError, InputError
from gauge_batch.sheets.grid import ROW, shown_text
from gauge_batch.sheets.table import Table

_ITS_NAMES = {"a100": "a100-40gb", "rtxpro6000": "rtx-pro-6000"}
_PRICES = ("price", "spot_price")


def is_catalogue(table: Table) -> bool:
    return [squash(table.headers.get(name, "")) for name in ("gpu", "gpus")] == ["acceleratorname", "acceleratorcount"]


def provider_of(name: str, folder: Path | None) -> str:
    """SkyPilot keeps each cloud's file as `v7/aws/vms.csv`. A copy is named after itself."""
    place = folder.resolve() if folder and name == "vms.csv" else Path()
    is_cloud = place.name in published()["provider"] or re.fullmatch(r"v\d+", place.parent.name)
    return (place.name if is_cloud else Path(name).stem).casefold()


def _gpu(name: str, instance: str, provider: str, spellings: dict[str, str]) -> str | None:
    """One name covers several parts. The instance tells which, where we know it or it says so."""
    if (known := published().filter(provider=provider, instance=instance)).height:
        return str(known["gpu"][0])
    if squash(name) == "rtx6000":  # elsewhere it is a Quadro
        return "rtx-pro-6000" if provider == "nebius" else None
    name = _ITS_NAMES.get(squash(name), name)
    chip, _, size = name.partition("-")
    forms = [f"{chip} {form} {size}" for form in ("pcie", "nvl") if form in instance.casefold()]
    for spelling in (*forms, name):
        try:
            return find_gpu(spelling, spellings)
        except CellError:
            pass
    return None


def as_offer_rows(table: Table, provider: str, spellings: dict[str, str]) -> None:
    """Leaves in the table each instance with known GPUs once, at its cheapest region's prices."""
    if "instance" not in table.positions:
        raise InputError("has no InstanceType column")
    prices = [name for name in _PRICES if name in table.positions]
    rows = table.frame.select(
        ROW, shown_text(c.gpu), shown_text(c.instance),
        *(shown_text(c(name)).cast(pl.Float64, strict=False) for name in ("gpus", *prices)),
    ).filter(c.gpu.is_not_null(), c.gpus > 0)  # fmt: skip
    names = rows.select("gpu", c.instance.fill_null("")).unique().rows()
    found = pl.DataFrame(
        [(name, instance, _gpu(name, instance, provider, spellings)) for name, instance in names],
        dict.fromkeys(("gpu", "instance", "ours"), pl.String),
        orient="row",
    )
    rows = rows.join(found, on=["gpu", "instance"], how="left", maintain_order="left")
    unknown = ", ".join(rows.drop_nulls("instance").filter(c.ours.is_null())["gpu"].unique().sort())
    why = pl.coalesce(
        text(c.instance.is_null(), "prices a GPU apart from its host, and is skipped"),
        text(c.ours.is_null(), f"has an accelerator that is not in the catalogue ({unknown}), and is skipped"),
        text(c.gpus % 1 != 0, "has part of a GPU, and is skipped"),
    )
    for message, numbers in rows.group_by(why, maintain_order=True).agg(ROW).drop_nulls().iter_rows():
        table.report("note", numbers, "", message)
    networks = published().filter(provider=provider).group_by("instance").agg(c.network_gbs.max())
    cheapest = (
        rows.filter(why.is_null())
        .group_by("instance", "gpus", gpu=c.ours, maintain_order=True)
        .agg(c(ROW).first(), *(when(c(name) > 0, c(name), None).min().alias(name) for name in prices))
        .filter(pl.any_horizontal(c(prices).is_not_null()))
        .join(networks, on="instance", how="left", maintain_order="left")
    )
    table.frame = cheapest.select(
        ROW, "gpu", c.gpus.cast(pl.Int64).cast(pl.String), "instance", c(*prices, "network_gbs").cast(pl.String),
        provider=pl.lit(provider), currency=pl.lit("USD"),
    )  # fmt: skip
    table.decimal = "."
