"""A partially observable Markov model (POMM): an HMM whose states each emit one letter for certain."""

from typing import Self

import numpy as np
from pydantic import NonNegativeInt, model_validator

from modewatch.models.errors import InputError
from modewatch.models.pomm.table import PassageTable
from modewatch.models.records import Distribution, Floats, Ints, Record, require

# Discounting time this slightly gives shares of time for periodic and reducible chains too.
_DISCOUNT = 1 - 1e-9


class Pomm(Record):
    """P states. Those that emit the same letter form its block."""

    letters: tuple[NonNegativeInt, ...]
    """(P,) the letter that each state emits."""
    start: Distribution
    """(P,)"""
    transition: Distribution
    """(P, P)"""

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = len(self.letters)
        require(self.start.shape == (size,), "one start per state is needed")
        require(self.transition.shape == (size, size), "the transitions must be square")
        return self

    @classmethod
    def from_hmm(cls, start: Floats, transition: Floats, emission: Floats) -> Self:
        """The POMM that gives every sequence the same probability as an HMM with emissions (K, letters).

        It has one state for each pair of a hidden state and a letter which that state can emit.
        """
        states, letters = np.nonzero(emission)
        emitted = emission[states, letters]
        return cls(
            letters=tuple(letters.tolist()),
            start=start[states] * emitted,
            transition=transition[np.ix_(states, states)] * emitted,
        )

    def entry(self, letter: int) -> Floats:
        """(P,) sigma: how the time spent in a letter's block is shared among its states in the long run."""
        visits = np.linalg.solve(np.eye(len(self.letters)) - _DISCOUNT * self.transition.T, self.start)
        inside: Floats = np.where(np.equal(self.letters, letter), np.maximum(visits, 0), 0)
        if not inside.any():
            raise InputError(f"the model never emits letter {letter}. Start the passage from one it emits.")
        return inside / float(inside.sum())

    def passage_law(self, source: int, target: int, length: int) -> Floats:
        """(length + 1,) P(T = 1), ..., P(T = length), P(T > length), from `source` to the next `target`."""
        arrives = np.equal(self.letters, target)
        table = PassageTable(self.transition * ~arrives, self.transition @ arrives, length)
        return table.law(self.entry(source))

    def sample(self, sequences: int, length: int, seed: int = 0) -> Ints:
        """(sequences, length) letters drawn from the model."""
        draws = np.random.default_rng(seed).random((length, sequences, 1))
        thresholds = np.cumsum(np.vstack([self.transition, self.start]), axis=1)[:, :-1]
        states = np.full((length + 1, sequences), len(self.letters))
        for step, draw in enumerate(draws):
            states[step + 1] = (thresholds[states[step]] <= draw).sum(axis=1)
        letters: Ints = np.array(self.letters)[states[1:].T]
        return letters
