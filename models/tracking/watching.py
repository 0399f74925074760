"""Confirming mode changes, and keeping count of readings that surprise the model."""

from typing import NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from modewatch.models.compiled import exact, inlined
from modewatch.models.records import Array, Flags, Floats, Ints, Record
from modewatch.models.tracking.steps import Steps

_CONFIRMED, _CANDIDATE, _STREAK, _COUNTED, _SURPRISE, _SURPRISED, _EVIDENCE, WIDTH = range(8)
SURPRISE_STEPS = 50


class Confirmation(Record):
    """A change is announced once the new mode has been this probable for this many steps in a row."""

    probability: float = Field(default=0.8, gt=0.5, lt=1)
    steps: PositiveInt = 3


class Surprise(Record):
    """A step surprises when -log P(its readings) exceeds the allowance plus the costs of its sensors."""

    costs: Array
    allowance: float


class Watched(NamedTuple):
    confirmed: Ints
    """(M,) the confirmed mode; -1 until there is one."""
    left: Ints
    """(M,) the mode that was left, where this row confirmed a change; otherwise -1."""
    surprise: Floats
    """(M,) the share of recent steps that surprised."""
    gain: Floats
    """(M,) what this row added to the log-likelihood of the machine's readings."""


@inlined
def _confirm(state: Floats, belief: Floats, probability: float, needed: int) -> int:
    """Count this step towards a change, and return the mode that was left if it confirms one."""
    mode = 0
    for other in range(len(belief)):
        if belief[other] > belief[mode]:
            mode = other
    if mode == state[_CONFIRMED] or belief[mode] < probability:
        return -1
    if mode != state[_CANDIDATE]:
        state[_CANDIDATE], state[_STREAK], state[_COUNTED] = mode, 0, 0
    state[_STREAK] += 1 - state[_COUNTED]
    state[_COUNTED] = 1
    if state[_STREAK] < needed and state[_CONFIRMED] >= 0:
        return -1
    left = int(state[_CONFIRMED])
    state[_CONFIRMED], state[_CANDIDATE] = mode, -1
    return left


@inlined
def _surprise(state: Floats) -> float:
    return float(state[_SURPRISE] + (state[_SURPRISED] - state[_SURPRISE]) * 2 / (SURPRISE_STEPS + 1))


@exact
def watch(
    states: Floats,
    offset: int,
    steps: Steps,
    beliefs: Floats,
    evidence: Floats,
    surprising: Flags,
    probability: float,
    needed: int,
) -> Watched:
    count = len(evidence)
    out = Watched(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count), np.empty(count))
    for row in range(count):
        state = states[steps.machine[row], offset : offset + WIDTH]
        if steps.first[row]:
            state[:] = 0.0
            state[_CONFIRMED] = state[_CANDIDATE] = -1
        elif steps.elapsed[row]:
            if not state[_COUNTED]:
                state[_CANDIDATE] = -1
            state[_SURPRISE] = _surprise(state)
            state[_COUNTED] = state[_EVIDENCE] = 0
        out.left[row] = _confirm(state, beliefs[row], probability, needed)
        out.confirmed[row] = state[_CONFIRMED]
        state[_SURPRISED] = surprising[row]
        out.surprise[row] = _surprise(state)
        out.gain[row] = evidence[row] - state[_EVIDENCE]
        state[_EVIDENCE] = evidence[row]
    return out


def confirmed_modes(states: Floats, offset: int) -> Ints:
    return np.nan_to_num(states[:, offset + _CONFIRMED], nan=-1).astype(np.int64)


@exact
def surprising(encoded: Floats, evidence: Floats, costs: Floats, allowance: float) -> Flags:
    out = np.empty(len(evidence), np.bool_)
    for row in range(len(evidence)):
        expected, present = allowance, False
        for sensor in range(len(costs)):
            if not np.isnan(encoded[row, sensor]):
                expected += costs[sensor]
                present = True
        out[row] = present and -evidence[row] > expected
    return out
