"""A Markov chain over hidden states, which maintenance interrupts."""

from typing import Self

import numpy as np
from pydantic import NonNegativeInt, model_validator

from modewatch.models.records import Array, Distribution, Record, require


class Chain(Record):
    """P states: the modes themselves, or phases that split each mode into a block.

    After a reading in state i, maintenance comes before the next reading with probability `hazard[i]`.
    Otherwise the state moves by `transition`.
    """

    modes: tuple[NonNegativeInt, ...]
    """(P,) the mode whose emissions each state shares."""
    start: Distribution
    """(P,) the state at a new machine's first reading."""
    midlife: Distribution
    """(P,) the state at the first reading of a machine met in mid-life."""
    transition: Distribution
    """(P, P) P(next state | state, no maintenance)."""
    exits: Array
    """(P, kinds) P(maintenance of this kind before the next reading | state). Rows sum to less than 1."""
    resets: Array
    """(kinds, P, P) P(state at the first reading after this kind | state at the last reading before it)."""

    @property
    def hazard(self) -> Array:
        hazard: Array = self.exits.sum(axis=1)
        return hazard

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = len(self.modes)
        require(size and self.start.shape == self.midlife.shape == (size,), "one start per state is needed")
        require(self.transition.shape == (size, size), "the transitions must be square")
        require(self.exits.ndim == 2 and len(self.exits) == size, "one row of exits per state is needed")
        require((self.exits >= 0).all() and (self.hazard < 1).all(), "exits must sum to less than 1")
        kinds = self.exits.shape[1]
        require(self.resets.shape == ((kinds, size, size) if kinds else (0,)), "one reset per kind is needed")
        require(
            not kinds or ((self.resets >= 0).all() and np.allclose(self.resets.sum(axis=-1), 1.0)),
            "resets must be probabilities",
        )
        return self
