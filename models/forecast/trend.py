"""The `trend` forecaster: a small network from ages, beliefs and running means to weights over the bank."""

from collections.abc import Sequence
from functools import cache
from typing import Self

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, model_validator

from modewatch.models.compiled import lean
from modewatch.models.hmm.vectorising import WIDTH, decay, load, multiply_add, repeat, store
from modewatch.models.records import Array, Floats, Record, require
from modewatch.models.stages.means import ROWS
from modewatch.models.stages.outlook import Outlook

LOCATION, SHARPNESS, SHAPES = range(3)
"""The network's outputs: where among the laws the weight lies, how tightly, and then free bumps."""
BUMPS = 8
OUTPUTS = SHAPES + BUMPS
UNITS = 2 * WIDTH
"""In each network's hidden layer."""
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
    """(P,) each law's own log-weight."""
    confidence: PositiveFloat = 1.0
    """The power to which the weights are raised. Held-out forecasts set it, to calibrate the spread."""
    clock: tuple[NonNegativeInt, ...] | None = None
    """The kinds that set its own age to zero, if they are not the target's."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.hidden.ndim == 2 and self.prior.ndim == 1, "the network's arrays are misshapen")
        require(self.output.shape == (self.hidden.shape[1] + 1, OUTPUTS), "the layers do not fit together")
        require(self.hidden.shape[1] % UNITS == 0, f"each network has {UNITS} units")
        return self

    def sees_means(self, kinds: int) -> bool:
        """False for a network of the times since maintenance alone."""
        return len(self.hidden) - 1 > count_time_inputs(kinds)

    def weights(self, outlook: Outlook, clock: Sequence[int], step: float) -> Floats:
        """(M, P) entry weights."""
        times = time_inputs(outlook, clock if self.clock is None else self.clock, step, self.life)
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
    """(M, P) the weights over the laws that these outputs stand for."""
    weights = np.empty((len(outputs), len(prior)))
    _spread_weights(outputs, prior, law_shapes(len(prior)), confidence, weights)
    return weights


@cache
def law_shapes(laws: int) -> Floats:
    """(1 + BUMPS, P): each law's position from -2 to 2, then smooth bumps over the positions."""
    positions = np.linspace(-2.0, 2.0, laws)
    bumps = np.exp(-0.5 * ((positions - np.linspace(-2.0, 2.0, BUMPS)[:, None]) * (BUMPS - 1) / 3) ** 2)
    return np.vstack([positions, bumps])


@lean
def spread_weight(outputs: Floats, prior: Floats, shapes: Floats, confidence: float, out: Floats) -> None:
    """The weights over the laws: a bell around the location, reshaped by the bumps."""
    precision, location = np.exp(min(outputs[SHARPNESS], 10.0)), outputs[LOCATION]
    for law in range(len(out)):
        distance = shapes[0, law] - location
        out[law] = prior[law] - 0.5 * precision * distance * distance
    for bump in range(0, BUMPS, 2):
        one, other = outputs[SHAPES + bump], outputs[SHAPES + bump + 1]
        for law in range(len(out)):
            out[law] += one * shapes[1 + bump, law] + other * shapes[2 + bump, law]
    top, total = out[0], 0.0
    for logit in out:
        top = logit if logit > top else top
    for law in range(len(out)):
        out[law] = decay(confidence * (out[law] - top))
    for weight in out:
        total += weight
    for law in range(len(out)):
        out[law] *= 1 / total


@lean
def _add_layer(inputs: Floats, weights: Floats, width: int, sums: Floats) -> None:
    """Add to `sums` the product of the inputs with `weights`. Both are flat, with rows of this width.

    Unlike a BLAS product, this gives a row the same bits in any batch.
    """
    for network in range(0, width, UNITS):
        # Two rows at a time share each load of the weights. An odd last row pairs with itself.
        for upper in range(0, len(inputs), 2):
            lower = min(upper + 1, len(inputs) - 1)
            above, below = upper * width + network, lower * width + network
            a, b = load(sums, above), load(sums, above + WIDTH)
            c, d = load(sums, below), load(sums, below + WIDTH)
            for index in range(inputs.shape[1]):
                place = index * width + network
                left, right = load(weights, place), load(weights, place + WIDTH)
                one, other = repeat(inputs[upper, index]), repeat(inputs[lower, index])
                a, b = multiply_add(one, left, a), multiply_add(one, right, b)
                c, d = multiply_add(other, left, c), multiply_add(other, right, d)
            store(sums, above, a)
            store(sums, above + WIDTH, b)
            store(sums, below, c)
            store(sums, below + WIDTH, d)


@lean
def _squash(sums: Floats) -> None:
    for index in range(len(sums)):
        sums[index] /= np.sqrt(1 + sums[index] * sums[index])


def network_outputs(hidden: Floats, output: Floats, times: Floats, means: Floats) -> Floats:
    """(M, OUTPUTS)."""
    sums = np.tile(hidden[-1], (len(times), 1))
    _add_layer(times, hidden.ravel(), sums.shape[1], sums.ravel())
    _add_layer(means, hidden[times.shape[1] :].ravel(), sums.shape[1], sums.ravel())
    padded = np.zeros((len(output), UNITS))
    padded[:, :OUTPUTS] = output
    out = np.tile(padded[-1], (len(times), 1))
    _squash(sums.ravel())
    _add_layer(sums, padded.ravel(), UNITS, out.ravel())
    return out[:, :OUTPUTS].copy()


@lean
def _spread_weights(outputs: Floats, prior: Floats, shapes: Floats, confidence: float, out: Floats) -> None:
    for row in range(len(outputs)):
        spread_weight(outputs[row], prior, shapes, confidence, out[row])
