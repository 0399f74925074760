"""The `trend` forecaster: a small network from ages, beliefs and running means to weights over the bank."""

from collections.abc import Sequence
from functools import cache
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from modewatch.models.compiled import lean
from modewatch.models.hmm.vectorising import decay
from modewatch.models.records import Array, Floats, Record, require
from modewatch.models.tracking.means import ROWS
from modewatch.models.tracking.outlook import Outlook

LOCATION, SHARPNESS, SHAPES = range(3)
"""The network's outputs: where among the phases the weight lies, how tightly, and then free bumps."""
BUMPS = 8
OUTPUTS = SHAPES + BUMPS
_OLDEST = 4.0
"""Ages are capped at this many typical lives, so that no input strays far from what training saw."""


class Trend(Record):
    life: PositiveFloat
    """A typical life in steps, which scales the ages."""
    hidden: Array
    """(inputs + 1, H), biases last."""
    output: Array
    """(H + 1, OUTPUTS), biases last."""
    prior: Array
    """(P,) each phase's own log-weight."""
    confidence: PositiveFloat = 1.0
    """The power to which the weights are raised. Held-out forecasts set it, to calibrate the spread."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.hidden.ndim == 2 and self.prior.ndim == 1, "the network's arrays are misshapen")
        require(self.output.shape == (self.hidden.shape[1] + 1, OUTPUTS), "the layers do not fit together")
        return self

    def sees_means(self, kinds: int) -> bool:
        """False for a network of the times since maintenance alone."""
        return len(self.hidden) - 1 > count_time_inputs(kinds)

    def weights(self, outlook: Outlook, clock: Sequence[int], step: float) -> Floats:
        """(M, P) entry weights."""
        times = time_inputs(outlook, clock, step, self.life)
        means = (
            outlook.means if self.sees_means(outlook.last_maintenance.shape[1]) else outlook.means[:, :, :0]
        )
        means = np.ascontiguousarray(means).reshape(len(times), ROWS * means.shape[2])
        return mixtures(network_outputs(self.hidden, self.output, times, means), self.prior, self.confidence)


def count_time_inputs(kinds: int) -> int:
    return 3 * (3 + kinds)


def time_inputs(outlook: Outlook, clock: Sequence[int], step: float, life: float) -> Floats:
    """Three inputs for each age: itself, its logarithm and whether it is known.

    The ages are the steps in the means, that by the forecast's clock, that since any kind, and each kind's.
    """
    every = range(outlook.last_maintenance.shape[1])
    ages = np.column_stack([outlook.steps * step, outlook.age(clock), outlook.age(every), outlook.ages])
    known = ~np.isnan(ages)
    steps = np.minimum(np.where(known, ages, outlook.watched[:, None]) / step, _OLDEST * life)
    known[:, 0] = ~outlook.partial
    inputs = np.stack([steps / life, np.log1p(steps) / np.log1p(life), known], axis=2)
    return inputs.reshape(len(ages), 3 * ages.shape[1])


def mixtures(outputs: Floats, prior: Floats, confidence: float) -> Floats:
    """(M, P) the weights over the phases that these outputs stand for."""
    weights = np.empty((len(outputs), len(prior)))
    _spread_weights(outputs, prior, phase_shapes(len(prior)), confidence, weights)
    return weights


@cache
def phase_shapes(phases: int) -> Floats:
    """(1 + BUMPS, P): each phase's position from -2 to 2, then smooth bumps over the positions."""
    positions = np.linspace(-2.0, 2.0, phases)
    bumps = np.exp(-0.5 * ((positions - np.linspace(-2.0, 2.0, BUMPS)[:, None]) * (BUMPS - 1) / 3) ** 2)
    return np.vstack([positions, bumps])


@lean
def _accumulate(inputs: Floats, weights: Floats, first: int, out: Floats) -> None:
    """Add to `out` the product of the inputs with the rows of `weights` from `first` on."""
    index = 0
    # Four rows at a time, because loading and storing `out` costs more than the arithmetic.
    while index + 4 <= len(inputs):
        a, b, c, d, row = (
            inputs[index],
            inputs[index + 1],
            inputs[index + 2],
            inputs[index + 3],
            first + index,
        )
        for unit in range(len(out)):
            pair = a * weights[row, unit] + b * weights[row + 1, unit]
            out[unit] += pair + (c * weights[row + 2, unit] + d * weights[row + 3, unit])
        index += 4
    for rest in range(index, len(inputs)):
        for unit in range(len(out)):
            out[unit] += inputs[rest] * weights[first + rest, unit]


@lean
def spread_weight(outputs: Floats, prior: Floats, shapes: Floats, confidence: float, out: Floats) -> None:
    """The weights over the phases: a bell around the location, reshaped by the bumps."""
    precision, location = np.exp(min(outputs[SHARPNESS], 10.0)), outputs[LOCATION]
    for phase in range(len(out)):
        distance = shapes[0, phase] - location
        out[phase] = prior[phase] - 0.5 * precision * distance * distance
    _accumulate(outputs[SHAPES:], shapes, 1, out)
    top, total = out[0], 0.0
    for logit in out:
        top = logit if logit > top else top
    for phase in range(len(out)):
        out[phase] = decay(confidence * (out[phase] - top))
    for weight in out:
        total += weight
    for phase in range(len(out)):
        out[phase] *= 1 / total


@lean
def _respond(
    hidden: Floats, output: Floats, times: Floats, means: Floats, units: Floats, out: Floats
) -> None:
    for row in range(len(times)):
        for unit in range(len(units)):
            units[unit] = hidden[-1, unit]
        _accumulate(times[row], hidden, 0, units)
        _accumulate(means[row], hidden, times.shape[1], units)
        for unit in range(len(units)):
            units[unit] /= np.sqrt(1 + units[unit] * units[unit])
        for index in range(OUTPUTS):
            out[row, index] = output[-1, index]
        _accumulate(units, output, 0, out[row])


def network_outputs(hidden: Floats, output: Floats, times: Floats, means: Floats) -> Floats:
    """(M, OUTPUTS)."""
    out = np.empty((len(times), OUTPUTS))
    _respond(hidden, output, times, means, np.empty(hidden.shape[1]), out)
    return out


@lean
def _spread_weights(outputs: Floats, prior: Floats, shapes: Floats, confidence: float, out: Floats) -> None:
    for row in range(len(outputs)):
        spread_weight(outputs[row], prior, shapes, confidence, out[row])
