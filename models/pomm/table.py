"""The law of a first passage from every state, and its gradient, in time linear in its length."""

import numpy as np

from modewatch.models.compiled import exact
from modewatch.models.records import Flags, Floats, Ints

IMPOSSIBLE = 1e-100
"""The least probability of an observation: it keeps logarithms and gradients finite."""


class PassageTable:
    """beta(q, z) for a passage time T, counted in bins of 2 ** `doublings` steps.

    `taboo` (P, P) holds the moves that do not end the passage, and `hit` (P,) the chance of one that does.
    Row z - 1 is P(T falls in bin z | state) for z = 1..length, and row length + z is P(T outlasts z bins |
    state) for z = 0..length. Each row is scaled to a maximum of 1, so that long passages do not underflow.
    """

    def __init__(self, taboo: Floats, hit: Floats, length: int, doublings: int = 0) -> None:
        size = len(hit)
        absorbing = np.eye(size + 1)
        absorbing[:size, :size], absorbing[:size, size] = taboo, hit
        self._squares = squares(absorbing, doublings)
        self._step = np.ascontiguousarray(self._squares[-1, :size, :size])
        self._length = length
        self._ends = _powers(self._step, self._squares[-1, :size, size].copy(), length)
        self._lasts = _powers(self._step, np.ones(size), length + 1)
        self.rows: Floats = np.vstack([self._ends[0], self._lasts[0]])
        self.log_scales: Floats = np.concatenate(
            [np.log(scales).cumsum() for _, scales in (self._ends, self._lasts)]
        )

    def law(self, entry: Floats) -> Floats:
        """(length + 1,) the probability of each bin from these entry weights, then the mass beyond."""
        outcomes: Floats = self.rows @ entry * np.exp(self.log_scales)
        return np.append(outcomes[: self._length], outcomes[-1])

    def gradient(self, pulls: Floats) -> tuple[Floats, Floats]:
        """Turn a gradient by `rows` into gradients by `taboo` and `hit`, in one sweep for all passages."""
        size = len(self._step)
        by_ending, by_hit = _pull_back(self._step, *self._ends, pulls[: self._length])
        by_lasting, _ = _pull_back(self._step, *self._lasts, pulls[self._length :])
        by_squares = np.zeros_like(self._squares)
        by_squares[-1, :size, :size], by_squares[-1, :size, size] = by_ending + by_lasting, by_hit
        by_absorbing = squares_gradient(self._squares, by_squares)
        return by_absorbing[:size, :size], by_absorbing[:size, size]


def table_rows(steps: Ints, ended: Flags, length: int, doublings: int = 0) -> Ints:
    """The row of each passage: it ended after `steps`, or was still under way. Longer ones are censored."""
    bins = (steps - 1) >> doublings
    return np.where(ended & (bins < length), bins, length + np.minimum(steps >> doublings, length))


def squares(matrix: Floats, doublings: int) -> Floats:
    """(doublings + 1, P, P) the matrix to the powers 1, 2, 4, ..."""
    powers = np.empty((doublings + 1, *matrix.shape))
    powers[0] = matrix
    for level in range(doublings):
        powers[level + 1] = powers[level] @ powers[level]
    return powers


def squares_gradient(powers: Floats, by_powers: Floats) -> Floats:
    """Turn gradients by each of `squares` into one by the matrix: coarse time converts back exactly."""
    gradient: Floats = by_powers[-1]
    for level in reversed(range(len(powers) - 1)):
        gradient = by_powers[level] + gradient @ powers[level].T + powers[level].T @ gradient
    return gradient


@exact
def _powers(step: Floats, first: Floats, count: int) -> tuple[Floats, Floats]:
    """The vectors first, step @ first, ..., each divided by its maximum, and those divisors."""
    size = len(first)
    rows, scales = np.empty((count, size)), np.empty(count)
    for z in range(count):
        scale = IMPOSSIBLE
        for i in range(size):
            value = first[i]
            if z:
                value = 0.0
                for j in range(size):
                    value += step[i, j] * rows[z - 1, j]
            rows[z, i] = value
            scale = max(scale, value)
        scales[z] = scale
        for i in range(size):
            # Subnormal numbers are slow, and far too small to matter here.
            rows[z, i] = rows[z, i] / scale if rows[z, i] > 1e-200 else 0.0
    return rows, scales


@exact
def _pull_back(step: Floats, rows: Floats, scales: Floats, pulls: Floats) -> tuple[Floats, Floats]:
    """The gradients of sum(pulls * rows) by `step` and by the first vector of `_powers`."""
    count, size = rows.shape
    by_step, carried, pull = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    for z in range(count - 1, -1, -1):
        for i in range(size):
            pull[i] = (carried[i] + pulls[z, i]) / scales[z] if rows[z, i] > 0 else 0.0
            carried[i] = 0.0
        if z:
            for i in range(size):
                weight = pull[i]
                for j in range(size):
                    by_step[i, j] += weight * rows[z - 1, j]
                    carried[j] += weight * step[i, j]
    return by_step, pull
