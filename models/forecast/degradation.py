"""The `degradation` forecaster: a health index that rises along one path, at each machine's own rate."""

from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from modewatch.models.compiled import exact, inlined
from modewatch.models.forecast.guesses import LAWS, PROGRESS, Guesses, Posterior, Scatter
from modewatch.models.records import Array, Floats, Record, require
from modewatch.models.stages.means import ROWS, SHORT
from modewatch.models.stages.outlook import Outlook

LARGEST_SHIFT = 3.0
_FAR_OUTSIDE = 0.25
"""In widths of a signal's range in training. Half as far outside it, a machine starts to count as strange."""
_STRANGE_SHIFT, _STRANGE_STRETCH = -0.4, 1.3
"""A strange machine's law widens, above all on the early side. The shift is in its own spreads."""
_OVERDUE, _OVERDUE_SHARE, _DUE_LAWS = 0.15, 0.9, 6
"""An index this far past the worst in training is this likely to fail within the first few laws."""


class Correction(Record):
    """What other signals, such as a load, add to the index. It shifts the law by so many spreads."""

    weights: Array
    """(ROWS, signals) on the running means."""
    by_steps: tuple[float, float, float]
    """A constant, and weights on the steps as a share of a typical life and on their logarithm."""
    stretch: PositiveFloat
    """What is left of the law's spread."""


class Degradation(Record):
    index: Array
    """(signals + 1,) the health index as a weighted sum of the signals, with its constant last."""
    path: Array
    """The index at each share of life in `PROGRESS`."""
    life: float = Field(ge=1, le=1e12)
    """A typical life, in steps."""
    shortest: PositiveFloat
    """The shortest life in training."""
    worst: float
    """The highest index that any machine in training reached."""
    earlier: float
    """The usual mean of the logarithm of earlier lives, which may also end in other kinds of maintenance."""
    ranges: Array
    """(2, signals) of the short means in training."""
    scatter: Scatter
    correction: Correction | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        signals = self.index.size - 1
        require(self.index.ndim == 1 and self.ranges.shape == (2, signals), "the health index is misshapen")
        require(self.path.shape == PROGRESS.shape, "the path is misshapen")
        require(
            not self.correction or self.correction.weights.shape == (ROWS, signals), "a weight is missing"
        )
        return self


class Passage(NamedTuple):
    weights: Floats
    """(M, LAWS)."""
    strangeness: Floats
    """(M,) from 0 to 1: how far a machine is faster than any in training, or reads outside their range."""


class DegradationLaws:
    def __init__(self, record: Degradation, guesses: Guesses) -> None:
        self.record, self.guesses = record, guesses
        self._weighing = guesses.weigh(record.scatter, record.shortest)

    def table(self, steps: Floats) -> Floats:
        return self.guesses.table(steps, self.record.scatter)

    def posterior(self, outlook: Outlook) -> Posterior:
        """By the health index alone."""
        index = index_means(self.record.index, outlook.means)
        return self._weighing.posterior(
            index, outlook.steps, outlook.partial, outlook.earlier - [0, self.record.earlier]
        )


def passage(record: Degradation, outlook: Outlook, posterior: Posterior) -> Passage:
    """The posterior, corrected for a machine like those in training and widened for any other."""
    weights, faster, level = posterior
    outside = _outside(record.ranges, outlook.means) / _FAR_OUTSIDE
    strangeness = np.maximum(np.clip(2 * faster - 0.5, 0.0, 1.0), np.clip(outside - 0.5, 0.0, 0.5))
    shifts, stretch = np.zeros(len(weights)), 1.0
    if correction := record.correction:
        shifts, stretch = _shifts(correction, outlook, record.life), correction.stretch
    out = np.zeros_like(weights)
    _move(weights, shifts, stretch, 1 - strangeness, out)
    _move(weights, np.full(len(weights), _STRANGE_SHIFT), _STRANGE_STRETCH, strangeness, out)
    # A jump fits no guess, so the prior would prevail.
    overdue = _OVERDUE_SHARE * np.clip((level - record.worst) / _OVERDUE, 0.0, 1.0)
    out *= 1 - overdue[:, None]
    out[:, :_DUE_LAWS] += overdue[:, None] / _DUE_LAWS
    return Passage(out, np.maximum(strangeness, overdue))


def step_inputs(steps: Floats, life: float) -> Floats:
    """(M, 3) what `Correction.by_steps` weighs."""
    share = np.minimum(steps / life, 4.0)
    return np.column_stack([np.ones(len(steps)), share, np.log(share + 0.01)])


def _shifts(correction: Correction, outlook: Outlook, life: float) -> Floats:
    shifts = _weighted_sums(correction.weights, outlook.means)
    shifts += (step_inputs(outlook.steps, life) * correction.by_steps).sum(axis=1)
    return shifts.clip(-LARGEST_SHIFT, LARGEST_SHIFT)


@exact
def index_means(index: Floats, means: Floats) -> Floats:
    """(M, ROWS) the running means of the health index, from those of the signals."""
    out = np.full(means.shape[:2], index[-1])
    for row in range(len(means)):
        for signal in range(len(index) - 1):
            for mean in range(ROWS):
                out[row, mean] += index[signal] * means[row, mean, signal]
    return out


@exact
def _weighted_sums(weights: Floats, means: Floats) -> Floats:
    out = np.zeros(len(means))
    for row in range(len(means)):
        for mean in range(ROWS):
            for signal in range(weights.shape[1]):
                out[row] += weights[mean, signal] * means[row, mean, signal]
    return out


@exact
def _outside(ranges: Floats, means: Floats) -> Floats:
    """(M,) how far the furthest signal is outside its range, in widths of that."""
    out = np.zeros(len(means))
    for row in range(len(means)):
        for signal in range(ranges.shape[1]):
            low, high, mean = ranges[0, signal], ranges[1, signal], means[row, SHORT, signal]
            out[row] = max(out[row], max(low - mean, mean - high) / (high - low + 1))
    return out


@inlined
def _centre_and_spread(weights: Floats) -> tuple[float, float]:
    first = second = 0.0
    for law in range(LAWS):
        first, second = first + law * weights[law], second + law * law * weights[law]
    # A law stands for the times half way to its neighbours too.
    return first, np.sqrt(max(second - first * first, 0.0) + 1 / 12)


@exact
def centres_and_spreads(weights: Floats) -> Floats:
    """(2, M) of the weights' places among the laws."""
    out = np.empty((2, len(weights)))
    for row in range(len(weights)):
        out[0, row], out[1, row] = _centre_and_spread(weights[row])
    return out


@exact
def _move(weights: Floats, shifts: Floats, stretch: float, shares: Floats, out: Floats) -> None:
    """Add to `out` a share of each row, stretched about its centre and shifted by so many of its spreads."""
    for row in range(len(weights)):
        if shares[row] > 0:
            centre, spread = _centre_and_spread(weights[row])
            for law in range(LAWS):
                place = centre + shifts[row] * spread + stretch * (law - centre)
                place, weight = min(max(place, 0.0), LAWS - 1 - 1e-9), shares[row] * weights[row, law]
                out[row, int(place)] += weight * (1 - (place - int(place)))
                out[row, int(place) + 1] += weight * (place - int(place))
