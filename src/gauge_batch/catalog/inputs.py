"""What one call works on, however it was read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from gauge_batch.catalog.constants import Constants, shipped
from gauge_batch.catalog.models.architecture import Architecture
from gauge_batch.schema.offers import OFFERS
from gauge_batch.schema.quantity import Quantity
from gauge_batch.schema.settings import Settings
from gauge_batch.schema.source import Source


@dataclass(frozen=True)
class Inputs:
    scenarios: pl.DataFrame  # `SCENARIOS`, and any columns of measured runs
    models: Sequence[Architecture]
    gpus: pl.DataFrame  # the catalogue with the user's facts laid over it
    source: Source
    offers: pl.DataFrame = field(default_factory=OFFERS.to_frame)  # that the fleet is drawn from
    constants: Constants = field(default_factory=shipped)
    runs: "Inputs | None" = None  # those that the user measured
    corrections: Mapping[str, Mapping[str, Quantity]] = field(default_factory=dict)  # that they call for, by mode

    @property
    def settings(self) -> Settings:
        return self.source.settings
