"""How much healthy machines differ, and each known machine's own baseline."""

from collections.abc import Sequence

import numpy as np

from modewatch.models.condition.health import NEVER, OWN_SPAN, SPANS, Baselines
from modewatch.models.records import Floats, Ints
from modewatch.offline_training.condition.data import ConditionData, group_means, parts, quantiles

_FLEET_REACH = 3.5
"""A healthy machine's offset is within this many of the fleet's standard deviations."""
_LEAST_PATIENCE = 4.0 * SPANS[OWN_SPAN]
_LEAST_VARIANCE = 0.05
_MOST_KNOWN = 2_000_000
"""Numbers, for the model file to stay small."""


def fit_baselines(data: ConditionData, residuals: Floats, names: Sequence[str] | None) -> Baselines:
    """From residuals against the fleet. `names` is None where a name means another machine in each log.

    What the first and the second half of a machine's healthy steps agree on is the machine's own.
    """
    machine, residuals = data.steps.machine[data.young], residuals[data.young]
    machines = int(data.steps.machine.max()) + 1
    offsets, counts = group_means(residuals, machine, machines)
    squares = _block_means(residuals - offsets[machine], machine) ** 2
    own = group_means(squares, machine, machines)[0]
    typical = np.maximum(quantiles(np.where(counts > 0, own, np.nan), [0.5])[0], 1 / SPANS[OWN_SPAN])
    squares /= typical
    variances = np.maximum(group_means(squares, machine, machines)[0], _LEAST_VARIANCE)
    halves, half_counts = group_means(residuals, parts(machine, 2), 2 * machines)
    half_variances = np.maximum(group_means(squares, parts(machine, 2), 2 * machines)[0], _LEAST_VARIANCE)
    between, noise = _components(halves, half_counts)
    noise = np.maximum(noise, 1.0)
    between_variances, variance_noise = _components(np.log(half_variances), half_counts)
    patience = np.clip(variance_noise / np.maximum(between_variances, 1e-12), _LEAST_PATIENCE, NEVER)
    offsets *= counts * between / (counts * between + noise)
    variances = variances ** (counts / (counts + patience))
    reach = _FLEET_REACH * np.sqrt(between)
    least, most = quantiles(variances, [0.05, 0.95])
    known = {}
    if names is not None and 2 * offsets.size <= _MOST_KNOWN and machines > 1:
        known = {names[m]: np.array([offsets[m], variances[m]]) for m in np.unique(machine).tolist()}
    sizes, lengths = np.bincount(machine), np.bincount(data.life[data.young])
    return Baselines(
        between=between,
        noise=noise,
        offsets=[np.minimum(offsets.min(axis=0), -reach), np.maximum(offsets.max(axis=0), reach)],
        variances=[np.minimum(least, 1.0), np.maximum(most, 1.0)],
        patience=patience,
        typical=typical,
        # The other half of the healthy steps is left for the ranges to be measured on.
        steps=float(np.median(sizes[sizes > 0])) / 2,
        young=float(np.median(lengths[lengths > 0])) if data.failing else NEVER,
        known=known,
    )


def _block_means(values: Floats, machine: Ints) -> Floats:
    """Each row's block's. It varies as the exponential mean of the same span does."""
    block = np.cumsum((np.arange(len(machine)) % SPANS[OWN_SPAN] == 0) | (np.diff(machine, prepend=-1) != 0))
    means: Floats = group_means(values, block, int(block[-1]) + 1)[0][block]
    return np.where(np.isnan(values), np.nan, means)


def _components(halves: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """The variance between machines, and n times that of a mean of n steps within one."""
    first, second, steps = halves[::2], halves[1::2], np.minimum(counts[::2], counts[1::2])
    both = steps > 0
    machines = np.maximum(both.sum(axis=0), 1)
    centre = ((first + second) / 2 * both).sum(axis=0) / machines
    between = ((first - centre) * (second - centre) * both).sum(axis=0) / np.maximum(machines - 1, 1)
    # The median of a normal law's square is 0.455 of its mean.
    noise = quantiles(np.where(both, (first - second) ** 2 / 2 * steps, np.nan), [0.5])[0] / 0.455
    return np.maximum(between, 0.0), noise
