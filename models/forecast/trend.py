"""The `trend` forecaster: a small network from ages, beliefs and running means to weights over the bank."""

from functools import cache
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from modewatch.models.compiled import inlined, kernel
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

    def weights(self, outlook: Outlook, step: float) -> Floats:
        """(M, P) entry weights."""
        times = time_inputs(outlook, step, self.life)
        means = (
            outlook.means if self.sees_means(outlook.last_maintenance.shape[1]) else outlook.means[:, :, :0]
        )
        means = np.ascontiguousarray(means).reshape(len(times), ROWS * means.shape[2])
        return mixtures(network_outputs(self.hidden, self.output, times, means), self.prior, self.confidence)


def count_time_inputs(kinds: int) -> int:
    return 3 * kinds + 2


def time_inputs(outlook: Outlook, step: float, life: float) -> Floats:
    """For each kind, its age, the logarithm of that and whether it is known; then the steps averaged."""
    ages = outlook.ages
    known = ~np.isnan(ages)
    steps = np.column_stack([np.where(known, ages, outlook.watched[:, None]) / step, outlook.steps])
    steps = np.minimum(steps, _OLDEST * life)
    return np.hstack([steps / life, np.log1p(steps) / np.log1p(life), known])


def mixtures(outputs: Floats, prior: Floats, confidence: float) -> Floats:
    """(M, P) the weights over the phases that these outputs stand for."""
    return _mixtures(outputs, prior, phase_shapes(len(prior)), confidence)


@cache
def phase_shapes(phases: int) -> Floats:
    """(1 + BUMPS, P): each phase's position from -2 to 2, then smooth bumps over the positions."""
    positions = np.linspace(-2.0, 2.0, phases)
    bumps = np.exp(-0.5 * ((positions - np.linspace(-2.0, 2.0, BUMPS)[:, None]) * (BUMPS - 1) / 3) ** 2)
    return np.vstack([positions, bumps])


@inlined
def accumulate(inputs: Floats, weights: Floats, first: int, out: Floats) -> None:
    """Add to `out` the product of the inputs with the rows of `weights` from `first` on."""
    for index in range(len(inputs)):
        value = inputs[index]
        for unit in range(len(out)):
            out[unit] += value * weights[first + index, unit]


@inlined
def respond(units: Floats, output: Floats, outputs: Floats) -> None:
    """Squash the hidden units' sums in place, and compute the outputs from them."""
    for unit in range(len(units)):
        units[unit] /= np.sqrt(1 + units[unit] * units[unit])
    for index in range(len(outputs)):
        outputs[index] = output[-1, index]
    accumulate(units, output, 0, outputs)


@inlined
def spread_weight(outputs: Floats, prior: Floats, shapes: Floats, confidence: float, out: Floats) -> None:
    """The weights over the phases: a bell around the location, reshaped by the bumps."""
    precision = np.exp(min(outputs[SHARPNESS], 10.0))
    for phase in range(len(out)):
        distance = shapes[0, phase] - outputs[LOCATION]
        out[phase] = prior[phase] - 0.5 * precision * distance * distance
    accumulate(outputs[SHAPES:], shapes, 1, out)
    top, total = out[0], 0.0
    for logit in out:
        top = max(top, logit)
    for phase in range(len(out)):
        logit = confidence * (out[phase] - top)
        out[phase] = np.exp(logit) if logit > -25 else 0.0
        total += out[phase]
    for phase in range(len(out)):
        out[phase] /= total


@kernel
def network_outputs(hidden: Floats, output: Floats, times: Floats, means: Floats) -> Floats:
    outputs, units = np.empty((len(times), OUTPUTS)), np.empty(hidden.shape[1])
    for row in range(len(times)):
        for unit in range(len(units)):
            units[unit] = hidden[-1, unit]
        accumulate(times[row], hidden, 0, units)
        accumulate(means[row], hidden, times.shape[1], units)
        respond(units, output, outputs[row])
    return outputs


@kernel
def _mixtures(outputs: Floats, prior: Floats, shapes: Floats, confidence: float) -> Floats:
    weights = np.empty((len(outputs), len(prior)))
    for row in range(len(outputs)):
        spread_weight(outputs[row], prior, shapes, confidence, weights[row])
    return weights
