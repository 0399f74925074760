"""Where a machine is on a path of wear, and how fast it moves, from the running means of its health index.

The index is 0 when new and 1 at failure. A guess at the machine's age on the path and at its remaining time
says what each running mean should be, and is weighed by how well they agree. So the means are all the state
that this needs.
"""

from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat
from scipy.special import expit

from modewatch.models.compiled import exact, lean
from modewatch.models.records import Flags, Floats, Record
from modewatch.models.stages.means import LATEST, ROWS, SHORT, Signals, step_shares

PROGRESS = np.sin(np.linspace(0, np.pi / 2, 33))
"""The shares of life at which a path is given. They crowd towards the end, where it bends."""
LAWS = 56
"""How many remaining times are guessed. They are evenly spaced in log(time + offset)."""
_LONGEST, _OFFSET = 12.0, 0.03
"""In typical lives."""
_AGE_RATIOS = np.array([1.0, 0.4, 1.0, 1.0, 1.0, 1.0])
_HEAD_STARTS = np.array([0.0, 0.0, 0.15, 0.4, 0.8, 1.5])
"""A guess at the age on the path is a ratio of the steps seen, plus a head start in typical lives. A ratio
under 1 is wear that set in late. A head start is wear that maintenance left, or that came before the log."""
_ASTRAY = np.array([0.0, 0.35, 0.35, 0.2, 0.07, 0.03])
_MET_LATE = np.array([0.075, 0.01, 0.2, 0.325, 0.55, 1.0])
"""The prior weights of those ages: in a whole life that strays from the plain path, and in one met late."""
_STEP_GROWTH = 1.12
_LAGS = 24
_FREEDOM = 6
"""Of Student's t, by which the means are spread. That of short lives has one less, for whole powers."""


class Scatter(Record):
    """How machines stray from the path. Spreads of the index are in shares of its whole rise."""

    noise: PositiveFloat
    """From step to step."""
    wander: PositiveFloat
    memory: PositiveFloat
    """How long the wander lasts, in typical lives."""
    start: PositiveFloat
    """Of a new machine's level."""
    end: PositiveFloat
    """Of the level at failure."""
    astray: PositiveFloat
    """The odds that a life's wear does not run from its first step."""
    lives: PositiveFloat
    """Of the logarithm of a life's length."""
    habit: PositiveFloat
    """The odds that one earlier life, if long or short, is the machine's own way and not chance."""
    future: PositiveFloat
    """Of the logarithm of the remaining time, even when the past is known."""


class Posterior(NamedTuple):
    weights: Floats
    """(M, LAWS) P(remaining time | the means of the index)."""
    faster: Floats
    """(M,) the probability that the machine wears faster than any did in training."""
    level: Floats
    """(M,) the lower of the newest index and its short mean, which one wild reading cannot raise."""


class Weighing(NamedTuple):
    """All that turns the means of the index into weights over the guesses. The first axis is `steps`."""

    steps: Floats
    means: Floats
    """(steps, ROWS, guesses) as expected, and whitened."""
    whitenings: Floats
    """(steps, ROWS, ROWS) each makes the means' errors independent, with a spread of 1."""
    lengths: Floats
    """(steps, guesses) the logarithm of the whole life, as a share of a typical one."""
    priors: Floats
    """(2, guesses) for a whole life and a partial one."""
    inverses: Floats
    """(steps, guesses) of the whole life, which turn a density of its logarithm into one of its length."""
    lives: float
    habit: float
    start_precision: float
    end_precision: float
    highest: float
    """A higher index says no more than this, so that no reading is too bad to be believed."""
    shortest: float
    """As in `lengths`."""

    def posterior(self, index: Floats, steps: Floats, partial: Flags, earlier: Floats) -> Posterior:
        """`earlier` holds how many lives came before, and their mean as in `lengths`."""
        out = Posterior(
            np.zeros((len(index), LAWS)), np.empty(len(index)), index[:, [LATEST, SHORT]].min(axis=1)
        )
        _posterior(self, index, steps, partial, earlier, out)
        return out


class Guesses:
    """What a path implies for the means, at some numbers of steps. Others are interpolated."""

    def __init__(self, path: Floats, life: float, signals: Signals) -> None:
        self._life, self._offset = life, max(_OFFSET * life, 1.0)
        self.spacing = float(np.log1p(_LONGEST * life / self._offset)) / (LAWS - 1)
        self._remaining = self._offset * np.expm1(self.spacing * np.arange(LAWS))
        count = int(np.log(_LONGEST * life) / np.log(_STEP_GROWTH)) + 2
        self._steps = np.unique(np.round(_STEP_GROWTH ** np.arange(count)))
        self._lags, self._widths, self._shares = _lag_bins(self._steps, signals)
        ages = (self._steps[:, None] - 0.5) * _AGE_RATIOS + life * _HEAD_STARTS
        lengths = (ages[:, :, None] + self._remaining).reshape(len(ages), -1)
        self._logarithms, self._inverses = np.log(lengths / life), 1 / lengths
        self._means = np.zeros((len(ages), ROWS, lengths.shape[1]))
        even = np.interp(np.linspace(0, 1, 1025), PROGRESS, path)
        _expect(even, self._remaining, lengths, self._lags, self._shares, self._means)

    def place(self, steps: Floats) -> Floats:
        """Where these remaining times lie among the laws."""
        return np.log1p(np.maximum(steps, -0.5) / self._offset) / self.spacing

    def table(self, steps: Floats, scatter: Scatter) -> Floats:
        """(LAWS, G) P(T > t), a log-logistic law around each remaining time."""
        ahead = (np.arange(LAWS)[:, None] - self.place(steps + 0.5)) * self.spacing
        table: Floats = expit(ahead / (scatter.future * np.sqrt(3) / np.pi))
        return table

    def weigh(self, scatter: Scatter, shortest: float = 1.0) -> Weighing:
        distances = np.abs(self._lags[:, :, None] - self._lags[:, None, :])
        bins = scatter.wander**2 * np.exp(-distances / (scatter.memory * self._life))
        bins += scatter.noise**2 * np.eye(_LAGS) / np.maximum(self._widths, 1)[:, None]
        covariances = self._shares @ bins @ self._shares.transpose(0, 2, 1)
        # Early in a life all the means are one, and the expected ones are never exact.
        covariances += (0.05 * scatter.noise + 0.1 * scatter.wander) ** 2 * np.eye(ROWS)
        whitenings = np.linalg.inv(np.linalg.cholesky(covariances))
        whole = scatter.astray * _ASTRAY + (np.arange(len(_ASTRAY)) == 0)
        return Weighing(
            self._steps,
            whitenings @ self._means,
            whitenings,
            self._logarithms,
            np.array([np.outer(ages, np.gradient(self._remaining)).ravel() for ages in (whole, _MET_LATE)]),
            self._inverses,
            scatter.lives,
            scatter.habit,
            scatter.start**-2.0,
            scatter.end**-2.0,
            1 + 2 * scatter.end,
            np.log(shortest / self._life),
        )


def _lag_bins(steps: Floats, signals: Signals) -> tuple[Floats, Floats, Floats]:
    """Each history cut into bins, finest at its end: their middles, their widths, and each mean's shares."""
    places = np.linspace(0, 1, _LAGS + 1) ** 2.5
    edges = np.minimum(np.maximum(np.round(steps[:, None] * places), np.arange(_LAGS + 1)), steps[:, None])
    older = step_shares(signals, steps[:, None], steps[:, None] - edges)
    return (edges[:, 1:] + edges[:, :-1] - 1) / 2, np.diff(edges), -np.diff(older).transpose(1, 0, 2).copy()


@exact
def _expect(
    path: Floats, remaining: Floats, lengths: Floats, lags: Floats, shares: Floats, out: Floats
) -> None:
    for node in range(len(lengths)):
        for guess in range(lengths.shape[1]):
            for lag in range(_LAGS):
                used = 1 - (remaining[guess % LAWS] + lags[node, lag]) / lengths[node, guess]
                place = min(max(used, 0.0), 1 - 1e-12) * (len(path) - 1)
                level = path[int(place)] + (place - int(place)) * (path[int(place) + 1] - path[int(place)])
                for mean in range(ROWS):
                    out[node, mean, guess] += shares[node, mean, lag] * level


@lean
def _agreement(plan: Weighing, node: int, share: float, seen: Floats, ones: Floats, sums: Floats) -> None:
    """Each guess's whitened means, times those seen, times a constant index of 1, and times themselves."""
    sums[:] = 0.0
    with_seen, with_ones, squares = sums[0], sums[1], sums[2]
    for mean in range(ROWS):
        below, above, own, one = plan.means[node, mean], plan.means[node + 1, mean], seen[mean], ones[mean]
        for guess in range(len(squares)):
            expected = below[guess] + share * (above[guess] - below[guess])
            with_seen[guess] += expected * own
            with_ones[guess] += expected * one
            squares[guess] += expected * expected


@lean
def _likelihoods(plan: Weighing, seen: Floats, ones: Floats, sums: Floats, out: Floats) -> None:
    """Student's t, with the machine's own levels when new and at failure integrated out."""
    seen_seen = seen_ones = ones_ones = 0.0
    for mean in range(ROWS):
        seen_seen += seen[mean] * seen[mean]
        seen_ones += seen[mean] * ones[mean]
        ones_ones += ones[mean] * ones[mean]
    with_seen, with_ones, squares = sums[0], sums[1], sums[2]
    for guess in range(len(out)):
        # The level when new moves the means by 1 - expected, and that at failure by expected.
        along_end, both = with_seen[guess] - squares[guess], with_ones[guess] - squares[guess]
        along_start = seen_ones - with_seen[guess] - both
        start = plan.start_precision + ones_ones - with_ones[guess] - both
        end = plan.end_precision + squares[guess]
        inverse = 1 / (start * end - both * both)
        explained = (end * along_start - 2 * both * along_end) * along_start + start * along_end * along_end
        misfit = seen_seen - with_seen[guess] - along_end - explained * inverse
        fit = _FREEDOM / (_FREEDOM + abs(misfit))
        out[guess] = np.sqrt(abs(inverse)) * fit ** ((_FREEDOM + ROWS) // 2)


@exact
def _posterior(
    plan: Weighing, index: Floats, steps: Floats, partial: Flags, earlier: Floats, out: Posterior
) -> None:
    guesses = plan.priors.shape[1]
    seen, ones, sums, chances = np.empty(ROWS), np.empty(ROWS), np.empty((3, guesses)), np.empty(guesses)
    for row in range(len(index)):
        node = min(max(np.searchsorted(plan.steps, steps[row], side="right") - 1, 0), len(plan.steps) - 2)
        share = min(
            max((steps[row] - plan.steps[node]) / (plan.steps[node + 1] - plan.steps[node]), 0.0), 1.0
        )
        for mean in range(ROWS):
            seen[mean] = ones[mean] = 0.0
            for other in range(mean + 1):
                below, above = plan.whitenings[node, mean, other], plan.whitenings[node + 1, mean, other]
                seen[mean] += (below + share * (above - below)) * min(index[row, other], plan.highest)
                ones[mean] += below + share * (above - below)
        _agreement(plan, node, share, seen, ones, sums)
        _likelihoods(plan, seen, ones, sums, chances)
        _add_priors(plan, node, share, int(partial[row]), earlier[row], chances)
        out.faster[row] = _collect(plan, node, chances, sums[0], out.weights[row])


@lean
def _add_priors(
    plan: Weighing, node: int, share: float, partial: int, earlier: Floats, chances: Floats
) -> None:
    """A machine whose earlier lives were short is likely to have another such."""
    own = earlier[0] * plan.habit / (1 + earlier[0] * plan.habit)
    variance = plan.lives**2 * (1 - own * plan.habit / (1 + plan.habit))
    centre, precision = own * earlier[1], 1 / (variance * (_FREEDOM - 1))
    below, above, prior = plan.lengths[node], plan.lengths[node + 1], plan.priors[partial]
    inverses = plan.inverses[node + (share > 0.5)]
    for guess in range(len(chances)):
        deviation = below[guess] + share * (above[guess] - below[guess]) - centre
        square = deviation * deviation * precision
        # As in Weibull's law, a very short life is far likelier than a very long one.
        tail = (1 + square * 5 / 47) ** 24 if deviation > 0 else (1 + square) ** (_FREEDOM // 2)
        chances[guess] *= prior[guess] * inverses[guess] / tail


@lean
def _collect(plan: Weighing, node: int, chances: Floats, fast: Floats, weights: Floats) -> float:
    """Sum the guesses' probabilities over the ages. Returns that of a life shorter than any in training."""
    fast[:LAWS] = 0.0
    for first in range(0, len(chances), LAWS):
        own, lengths = chances[first : first + LAWS], plan.lengths[node, first : first + LAWS]
        for law in range(LAWS):
            weights[law] += own[law]
            fast[law] += own[law] * (lengths[law] < plan.shortest)
    total = faster = 0.0
    for law in range(LAWS):
        total, faster = total + weights[law], faster + fast[law]
    for law in range(LAWS):
        weights[law] *= 1 / total
    return faster / total
