"""Running means of the readings since a machine was last renewed."""

from typing import NamedTuple, Self

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, model_validator

from modewatch.models.compiled import exact, inlined
from modewatch.models.records import Array, Flags, Floats, Ints, Record, require
from modewatch.models.tracking.steps import Steps

LATEST, SHORT, MEDIUM, LONG, LIFE, BASELINE = range(6)
"""The rows of a machine's means: its newest step, three exponential means, the mean since it was renewed,
and the mean of its first steps after that."""
ROWS = 6
_STEPS, _PARTIAL, _FIELDS = range(3)


class Signal(Record):
    """A number made from one channel."""

    channel: NonNegativeInt
    category: NonNegativeInt | None = None
    """If given, the signal is 1 for this code and 0 for the others."""
    compression: PositiveFloat | None = None
    """If given, the signal is asinh(reading / compression)."""


class Signals(Record):
    """S signals, each standardised by the believed mode. The belief in each mode is averaged after them."""

    signals: tuple[Signal, ...]
    centres: Array
    """(K, S). Rows differ where modes are operating regimes, whose effect is taken out to leave the wear."""
    spreads: Array
    """(K, S)."""
    limits: Array
    """(2, S) the range of standardised values, so that one wild reading cannot spoil a life's mean."""
    spans: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    """Of the exponential means, in steps."""
    baseline: PositiveFloat
    """How many first steps make the baseline."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.signals)
        require(self.centres.shape[1:] == (count,), "one centre per mode and signal is needed")
        require(self.spreads.shape == self.centres.shape, "one spread per mode and signal is needed")
        require((self.spreads > 0).all(), "spreads must be positive")
        require(self.limits.shape == (2, count), "two limits per signal are needed")
        return self


class _Plan(NamedTuple):
    centres: Floats
    precisions: Floats
    limits: Floats
    least_rates: Floats
    """(ROWS,) a mean weighs its n-th step by 1/n, but by no less than this."""
    last_steps: Floats
    """(ROWS,) a mean takes no step after this one."""


class Means(NamedTuple):
    values: Floats
    """(M, ROWS, S + K), or no rows if they were not asked for. Zero for a signal not seen yet."""
    steps: Floats
    """(M,) how many steps the means hold."""
    partial: Flags
    """(M,) true when the machine's life began before the means did."""


def measure(signals: tuple[Signal, ...], readings: Floats) -> Floats:
    """(M, S) the signals' values, before standardising."""
    values = readings.take([signal.channel for signal in signals], axis=1)
    for index, signal in enumerate(signals):
        column = values[:, index]
        if signal.category is not None:
            column[:] = np.where(np.isnan(column), np.nan, column == signal.category)
        elif signal.compression is not None:
            np.arcsinh(column / signal.compression, out=column)
    return values


@inlined
def _standardise(plan: _Plan, values: Floats, belief: Floats, out: Floats) -> None:
    count = len(values)
    for signal in range(count):
        out[signal] = 0.0
    for mode in range(len(belief)):
        out[count + mode] = belief[mode]
        for signal in range(count):
            residual = (values[signal] - plan.centres[mode, signal]) * plan.precisions[mode, signal]
            out[signal] += belief[mode] * min(max(residual, plan.limits[0, signal]), plan.limits[1, signal])
    for signal in range(count):
        if np.isnan(values[signal]):
            out[signal] = np.nan


@inlined
def _fold(plan: _Plan, counts: Floats, opened: Floats, settled: Floats, out: Floats) -> None:
    """The means that result from adding the open step to the settled ones."""
    size = len(counts)
    for mean in range(ROWS):
        least, last = plan.least_rates[mean], plan.last_steps[mean]
        source, target = settled[mean * size : (mean + 1) * size], out[mean * size : (mean + 1) * size]
        for signal in range(size):
            rate = max(least, 1 / (counts[signal] + 1))
            moved = source[signal] + rate * (opened[signal] - source[signal])
            target[signal] = moved if counts[signal] < last and not np.isnan(moved) else source[signal]


@exact
def _average(
    plan: _Plan,
    states: Floats,
    offset: int,
    steps: Steps,
    restarts: Ints,
    values: Floats,
    beliefs: Floats,
    out: Floats,
) -> tuple[Floats, Flags]:
    size = values.shape[1] + beliefs.shape[1]
    held, partial = np.empty(len(values)), np.empty(len(values), np.bool_)
    scratch = np.empty(ROWS * size)
    for row in range(len(values)):
        state = states[steps.machine[row], offset:]
        counts, opened = state[_FIELDS : _FIELDS + size], state[_FIELDS + size : _FIELDS + 2 * size]
        settled = state[_FIELDS + 2 * size : _FIELDS + (2 + ROWS) * size]
        if restarts[row]:
            state[: _FIELDS + (2 + ROWS) * size] = 0.0
            state[_PARTIAL] = restarts[row] < 0
        elif steps.elapsed[row]:
            _fold(plan, counts, opened, settled, scratch)
            for index in range(len(settled)):
                settled[index] = scratch[index]
            for signal in range(size):
                counts[signal] += not np.isnan(opened[signal])
            state[_STEPS] += 1
        _standardise(plan, values[row], beliefs[row], opened)
        if len(out):
            _fold(plan, counts, opened, settled, out[row])
        empty = True
        for value in steps.readings[row]:
            empty &= np.isnan(value)
        held[row], partial[row] = state[_STEPS] + (not empty), state[_PARTIAL] > 0
    return held, partial


class RunningMeans:
    """Its state is two fields, each signal's count of steps, the open step, and the settled means."""

    def __init__(self, signals: Signals, offset: int) -> None:
        self._signals = signals.signals
        self._plan = _Plan(
            signals.centres,
            1 / signals.spreads,
            signals.limits,
            np.array([1.0, *(min(1.0, 2 / (span + 1)) for span in signals.spans), 0.0, 0.0]),
            np.array([np.inf] * BASELINE + [signals.baseline]),
        )
        self._size = sum(signals.centres.shape)
        self._offset = offset
        self.end = offset + _FIELDS + (2 + ROWS) * self._size

    def advance(self, states: Floats, steps: Steps, restarts: Ints, beliefs: Floats, wanted: bool) -> Means:
        """`restarts` is 1 where a life begins, -1 where the means begin in mid-life, and otherwise 0."""
        out = np.empty((len(beliefs) if wanted else 0, ROWS * self._size))
        values = measure(self._signals, steps.readings)
        held, partial = _average(self._plan, states, self._offset, steps, restarts, values, beliefs, out)
        return Means(out.reshape(len(out), ROWS, self._size), held, partial)
