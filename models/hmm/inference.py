"""Filtering, smoothing and decoding, for any emissions.

Each function takes `start` (K,), `transition` (K, K), `log_likelihoods` (N, K) = log p(x_t | s_t), and
`offsets` (S + 1,), which cut the N steps into S independent sequences.
"""

from typing import NamedTuple

import numpy as np

from modewatch.models.compiled import inlined, kernel
from modewatch.models.hmm.vectorising import decay
from modewatch.models.records import Floats, Ints

# A belief below this is zero, so that dividing by a prediction cannot overflow.
_NEGLIGIBLE = 1e-280
# Above this evidence, nothing that `decay` rounded to zero could have mattered.
_SAFE = 1e-100


class Filtered(NamedTuple):
    belief: Floats
    """(N, K) P(s_t | x_1..t)."""
    log_likelihood: Floats
    """(S,) log p(x_1..T) of each sequence."""


class Smoothed(NamedTuple):
    occupancy: Floats
    """(N, K) P(s_t | x_1..T), the paper's gamma."""
    transitions: Floats
    """(K, K) the expected number of moves from each state to each, the sum of the paper's xi."""
    log_likelihood: Floats
    """(S,)"""


class Decoded(NamedTuple):
    path: Ints
    """(N,) the most probable sequence of states."""
    log_probability: Floats
    """(S,) log p(path, x_1..T) of each sequence."""


@inlined
def predict(belief: Floats, transition: Floats, out: Floats) -> None:
    """P(s_t+1 | x_1..t) from P(s_t | x_1..t). `out` must not be `belief`."""
    for after in range(len(out)):
        total = 0.0
        for before in range(len(belief)):
            total += belief[before] * transition[before, after]
        out[after] = total


@inlined
def condition(prior: Floats, log_likelihood: Floats, out: Floats) -> float:
    """P(s_t | x_1..t) from P(s_t | x_1..t-1). Returns log p(x_t | x_1..t-1). `out` may be `prior`."""
    # Scaling by a state that cannot be reached would let an outlier zero all the others.
    top = -np.inf
    for state in range(len(prior)):
        if prior[state] > 0 and log_likelihood[state] > top:
            top = log_likelihood[state]
    total = 0.0
    for state in range(len(prior)):
        out[state] = prior[state] * np.exp(min(log_likelihood[state] - top, 0.0))
        total += out[state]
    for state in range(len(prior)):
        out[state] /= total
    return float(top + np.log(total))


def forward(start: Floats, transition: Floats, log_likelihoods: Floats, offsets: Ints) -> Filtered:
    """The belief after each step, given only the steps so far."""
    return filter_rows(*_checked(start, transition, log_likelihoods, offsets))[0]


def smooth(start: Floats, transition: Floats, log_likelihoods: Floats, offsets: Ints) -> Smoothed:
    """The belief about each step, given its whole sequence."""
    return smooth_rows(*_checked(start, transition, log_likelihoods, offsets))


def viterbi(start: Floats, transition: Floats, log_likelihoods: Floats, offsets: Ints) -> Decoded:
    """The single most probable path through each sequence."""
    starts, transition, log_likelihoods, _, offsets = _checked(start, transition, log_likelihoods, offsets)
    with np.errstate(divide="ignore"):
        return Decoded(*_viterbi(np.log(starts), np.log(transition), log_likelihoods, offsets))


def filter_rows(
    starts: Floats, transition: Floats, log_likelihoods: Floats, rows: Ints, offsets: Ints
) -> tuple[Filtered, Floats]:
    """`forward` with a start for each sequence, where step t reads row `rows[t]` of the log-likelihoods.

    Also returns the predictions P(s_t | x_1..t-1). The caller answers for the shapes.
    """
    belief, predicted = np.empty((2, len(rows), len(transition)))
    scaled, tops = _scaled(log_likelihoods)
    totals = _forward(starts, transition, log_likelihoods, scaled, tops, rows, offsets, belief, predicted)
    return Filtered(belief, totals), predicted


def smooth_rows(
    starts: Floats, transition: Floats, log_likelihoods: Floats, rows: Ints, offsets: Ints
) -> Smoothed:
    """`smooth` with the arguments of `filter_rows`."""
    (belief, totals), revision = filter_rows(starts, transition, log_likelihoods, rows, offsets)
    occupancy = np.empty_like(belief)
    _backward(transition, belief, offsets, revision, occupancy)
    return Smoothed(occupancy, transition * (belief[:-1].T @ revision[1:]), totals)


def _checked(
    start: Floats, transition: Floats, log_likelihoods: Floats, offsets: Ints
) -> tuple[Floats, Floats, Floats, Ints, Ints]:
    transition = np.array(transition, np.float64, order="C")
    log_likelihoods = np.require(log_likelihoods, np.float64, ["C", "W"])
    offsets, states, steps = np.array(offsets, np.int64), len(start), len(log_likelihoods)
    if transition.shape != (states, states) or log_likelihoods.shape != (steps, states):
        raise ValueError("the start, transitions and log-likelihoods disagree on the number of states")
    if not len(offsets) or offsets[0] != 0 or offsets[-1] != steps or (np.diff(offsets) < 0).any():
        raise ValueError("offsets must rise from 0 to the number of steps")
    starts = np.tile(np.asarray(start, np.float64), (len(offsets) - 1, 1))
    return starts, transition, log_likelihoods, np.arange(steps), offsets


@kernel
def _scaled(log_likelihoods: Floats) -> tuple[Floats, Floats]:
    """Likelihoods over each row's largest, and the log of that. Apart from the recursion, this vectorises."""
    count, states = log_likelihoods.shape
    scaled, tops = np.empty((count, states)), np.empty(count)
    for row in range(count):
        top = log_likelihoods[row, 0]
        for state in range(1, states):
            top = max(top, log_likelihoods[row, state])
        tops[row] = top
        for state in range(states):
            scaled[row, state] = log_likelihoods[row, state] - top
    flat = scaled.reshape(count * states)
    for index in range(len(flat)):
        flat[index] = decay(flat[index])
    return scaled, tops


@kernel
def _forward(
    starts: Floats,
    transition: Floats,
    log_likelihoods: Floats,
    scaled: Floats,
    tops: Floats,
    rows: Ints,
    offsets: Ints,
    beliefs: Floats,
    predicted: Floats,
) -> Floats:
    states = len(transition)
    prior, belief, totals = np.empty(states), np.empty(states), np.zeros(len(starts))
    for sequence in range(len(starts)):
        for state in range(states):
            prior[state] = starts[sequence, state]
        total, product = 0.0, 1.0
        for step in range(offsets[sequence], offsets[sequence + 1]):
            row, evidence = rows[step], 0.0
            for state in range(states):
                predicted[step, state] = prior[state]
                belief[state] = prior[state] * scaled[row, state]
                evidence += belief[state]
            if evidence > _SAFE:
                total += tops[row]
            else:
                total += condition(prior, log_likelihoods[row], belief)
                evidence = 1.0
            # One logarithm serves many steps.
            product *= evidence
            if product < _SAFE:
                total, product = total + np.log(product), 1.0
            scale = 1 / evidence
            for state in range(states):
                share = belief[state] * scale
                beliefs[step, state] = belief[state] = share if share > _NEGLIGIBLE else 0.0
            predict(belief, transition, prior)
        totals[sequence] = total + np.log(product)
    return totals


@kernel
def _backward(
    transition: Floats, beliefs: Floats, offsets: Ints, revision: Floats, occupancy: Floats
) -> None:
    """Revise the beliefs from the end backwards.

    `revision` comes in as the predictions and leaves as occupancy over prediction, 0 at a sequence's start.
    """
    states = len(transition)
    later = np.empty(states)
    for sequence in range(len(offsets) - 1):
        first, last = offsets[sequence], offsets[sequence + 1] - 1
        for step in range(last, first - 1, -1):
            for state in range(states):
                support = 0.0
                for after in range(states):
                    support += transition[state, after] * later[after]
                occupancy[step, state] = beliefs[step, state] * (support if step < last else 1.0)
            for state in range(states):
                later[state] = occupancy[step, state] / max(revision[step, state], 1e-300)
                revision[step, state] = later[state] if step > first else 0.0


@kernel
def _viterbi(
    log_starts: Floats, log_transition: Floats, log_likelihoods: Floats, offsets: Ints
) -> tuple[Ints, Floats]:
    steps, states = log_likelihoods.shape
    path, totals = np.zeros(steps, np.int64), np.zeros(len(log_starts))
    origin = np.zeros((steps, states), np.int32)
    best, previous = np.empty(states), np.empty(states)
    for sequence in range(len(log_starts)):
        first, end = offsets[sequence], offsets[sequence + 1]
        for step in range(first, end):
            for after in range(states):
                top = log_starts[sequence, after] if step == first else -np.inf
                for before in range(states if step > first else 0):
                    if previous[before] + log_transition[before, after] > top:
                        top, origin[step, after] = previous[before] + log_transition[before, after], before
                best[after] = top + log_likelihoods[step, after]
            # Kept near 0, so that one enormous step does not round away the evidence of those after it.
            path[step] = np.argmax(best)
            totals[sequence] += best[path[step]]
            for state in range(states):
                previous[state] = best[state] - best[path[step]]
        for step in range(end - 1, first, -1):
            path[step - 1] = origin[step, path[step]]
    return path, totals
