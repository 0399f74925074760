"""How a column of readings becomes a variable of the mode model."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from modewatch.models.compiled import inlined, kernel
from modewatch.models.records import Floats, Ints, Record, require
from modewatch.models.schema.events import UNSEEN_CATEGORY


class Sensor(Record):
    name: str
    channel: NonNegativeInt
    """Its column among the readings: the layout's columns, then each counter's increase per step."""
    levels: int = Field(default=0, ge=0, le=4096)
    """The number of categories, or 0 for a continuous sensor."""
    labels: tuple[str, ...] = ()
    """The text of each level."""
    compression: PositiveFloat | None = None
    """A heavy-tailed reading x is modelled as asinh(x / compression)."""
    edges: tuple[float, ...] = ()
    """Cuts the readings into bands, each closed above. With none, a reading is its own level."""
    bands: tuple[int, ...] = ()
    """The level of each band, or -1 where training saw nothing."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.labels) == self.levels, "one label per level is needed")
        require(not (self.levels and self.compression), "only a continuous sensor can be compressed")
        require(self.levels or not self.edges, "only a categorical sensor can have bands")
        require(all(low < high for low, high in pairwise(self.edges)), "the edges must rise")
        require(len(self.bands) == len(self.edges) + bool(self.edges), "one level per band is needed")
        require(all(-1 <= level < self.levels for level in self.bands), "a band names an unknown level")
        return self

    def decode(self, encoded: Floats) -> Floats:
        """A continuous sensor's encoded values, back in the readings' unit."""
        return encoded if self.compression is None else self.compression * np.sinh(encoded)


class Encoder:
    """Turns readings (N, channels) into the mode model's values (N, sensors)."""

    def __init__(self, sensors: Sequence[Sensor]) -> None:
        self._channels = np.array([sensor.channel for sensor in sensors], dtype=np.int64)
        self._width = max((sensor.channel + 1 for sensor in sensors), default=0)
        self._levels = np.array([sensor.levels for sensor in sensors], dtype=np.int64)
        self._compressions = np.array([sensor.compression or 0.0 for sensor in sensors], dtype=np.float64)
        self._offsets = np.cumsum([0, *(len(sensor.bands) for sensor in sensors)], dtype=np.int64)
        self._bands = np.array([level for sensor in sensors for level in sensor.bands], dtype=np.float64)
        self._tops = np.array(
            [top for sensor in sensors if sensor.edges for top in (*sensor.edges, math.inf)], dtype=np.float64
        )

    def encode(self, readings: Floats) -> Floats:
        """NaN stays NaN, and a level that training never saw is -1."""
        if readings.shape[1] < self._width:
            raise ValueError(f"the sensors need {self._width} channels, not {readings.shape[1]}")
        encoded = np.empty((len(readings), len(self._channels)))
        _encode(
            np.ascontiguousarray(readings, dtype=np.float64),
            self._channels,
            self._levels,
            self._compressions,
            self._offsets,
            self._tops,
            self._bands,
            encoded,
        )
        return encoded

    def log_jacobian(self, readings: Floats) -> Floats:
        """(N,) what to add to the encoded values' log density to get that of the readings themselves."""
        total = np.zeros(len(readings))
        for index in np.flatnonzero(self._compressions):
            column = readings[:, self._channels[index]]
            total -= np.nan_to_num(np.log(np.hypot(column, self._compressions[index])))
        return total


@inlined
def _band(value: float, tops: Floats, low: int, high: int) -> int:
    """The first band from low to high whose top is not below the value."""
    while low < high:
        middle = (low + high) // 2
        if value > tops[middle]:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _encode(
    readings: Floats,
    channels: Ints,
    levels: Ints,
    compressions: Floats,
    offsets: Ints,
    tops: Floats,
    bands: Floats,
    encoded: Floats,
) -> None:
    for row in range(len(readings)):
        for sensor in range(len(channels)):
            value = readings[row, channels[sensor]]
            if math.isnan(value):
                pass
            elif compressions[sensor] > 0:
                # The bound keeps an absurd reading from overflowing into an infinite one.
                value = math.asinh(min(max(value / compressions[sensor], -1e300), 1e300))
            elif offsets[sensor + 1] > offsets[sensor]:
                value = bands[_band(value, tops, offsets[sensor], offsets[sensor + 1] - 1)]
            elif levels[sensor] and not (0 <= value < levels[sensor] and value == np.floor(value)):
                value = UNSEEN_CATEGORY
            encoded[row, sensor] = value
