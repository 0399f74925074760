"""A fixed bank of narrow negative-binomial laws, which the `trend` forecaster mixes."""

from typing import Self

import numpy as np
from pydantic import model_validator
from scipy.special import betainc

from modewatch.models.records import Array, Floats, Record, require


class Bank(Record):
    """In law j, T + 1 is the time to pass through `stages[j]` equal geometric stages in a row."""

    means: Array
    """(P,) E[T] in ticks."""
    stages: Array
    """(P,)."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.means.ndim == 1 and len(self.means) > 1, "a bank needs several laws")
        require(self.stages.shape == self.means.shape, "each law needs its number of stages")
        require(((self.stages >= 1) & (self.stages <= self.means + 1)).all(), "a stage takes a tick or more")
        return self

    def table(self, grid: Floats) -> Floats:
        """(P, G) P(T > t): the chance of fewer successes than stages in t + 1 trials."""
        stages, chance = self.stages[:, None], (self.stages / (self.means + 1))[:, None]
        spare = grid + 2 - stages
        return np.where(spare > 0, betainc(np.maximum(spare, 1), stages, 1 - chance), 1.0)
