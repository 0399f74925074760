"""The `age` forecaster: what the time since maintenance says by itself."""

from typing import Self

import numpy as np
from pydantic import NonNegativeInt, model_validator

from modewatch.models.compiled import kernel
from modewatch.models.records import Array, Floats, Record, require


class AgeLaw(Record):
    """The law of a whole life, in ticks. Its passage table has rows for the ages in `ages`."""

    clock: tuple[NonNegativeInt, ...]
    """The kinds of maintenance that set the age to zero."""
    ages: Array
    """(A,) rising from 0."""
    hazards: Array
    """(A,) -log P(surviving a tick), from each age to the next. The last holds for ever."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.ages.ndim == 1 and len(self.ages) > 1 and self.ages[0] == 0, "ages must start at 0")
        require((np.diff(self.ages) > 0).all(), "ages must rise")
        require(self.hazards.shape == self.ages.shape and (self.hazards >= 0).all(), "one hazard per age")
        return self

    def exposure(self, ages: Floats) -> Floats:
        """-log P(life >= age)."""
        knots = np.concatenate(([0.0], np.cumsum(self.hazards[:-1] * np.diff(self.ages))))
        exposure: Floats = np.interp(ages, self.ages, knots)
        exposure += self.hazards[-1] * np.maximum(ages - self.ages[-1], 0)
        return exposure

    def table(self, grid: Floats) -> Floats:
        """(2A, G): for each age, survival from that age, then from an unknown age that is at least that.

        A machine met at random has each age with a probability that is proportional to P(life >= age).
        """
        exposure = self.exposure(self.ages)
        known = np.exp(exposure[:, None] - self.exposure(self.ages[:, None] + grid + 1))
        widths = np.diff(self.ages, append=2 * self.ages[-1] - self.ages[-2])
        met = np.triu(np.exp(np.minimum(exposure[:, None] - exposure, 0.0)) * widths)
        return np.vstack([known, met / met.sum(axis=1, keepdims=True) @ known])


@kernel
def age_weights(ages: Floats, age: Floats, least: Floats) -> Floats:
    """(M, 2A) entry weights for each `age`, or where that is NaN for an age of at least `least`."""
    weights = np.zeros((len(age), 2 * len(ages)))
    for row in range(len(age)):
        unknown = np.isnan(age[row])
        value = min(least[row] if unknown else age[row], ages[-1])
        below = min(np.searchsorted(ages, value, side="right"), len(ages) - 1) - 1
        share = (value - ages[below]) / (ages[below + 1] - ages[below])
        place = below + unknown * len(ages)
        weights[row, place], weights[row, place + 1] = 1 - share, share
    return weights
