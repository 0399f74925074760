"""What is late, repeated or from a wrong clock, judged by the records' own times.

A machine's part of the state is the fields below, then the value that each column had at the newest time.
"""

import numpy as np

from modewatch.models.compiled import exact, inlined
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.events import Verdict

NEWEST, PREVIOUS, OLDEST, SUSPECT, SUSPECTS, GAP_START, GAP_END, FIELDS = range(8)

READINGS_TO_TRUST_A_CLOCK = 3
"""This many readings in a row that agree on another clock outvote the machine's history."""
DOUBTFUL_GAP_STEPS = 100
"""Readings that carry on inside a gap this long show that the clock had jumped ahead and is now right."""
DOUBTFUL_LEAP_STEPS = 4
"""The same for a gap that only one reading has crossed."""

_ACCEPTED, _REPEATED, _LATE, _CONFLICTING, _CLOCK_JUMP, _EMPTY = map(int, Verdict)


@inlined
def _outvotes_history(state: Floats, time: float, longest_gap: float) -> bool:
    since = time - state[SUSPECT]
    if not (0 <= since <= longest_gap and state[SUSPECTS] > 0):
        state[SUSPECTS] = 1
    elif since > 0:
        state[SUSPECTS] += 1
    state[SUSPECT] = time
    return bool(state[SUSPECTS] >= READINGS_TO_TRUST_A_CLOCK)


@inlined
def _is_far(state: Floats, time: float, longest_gap: float) -> bool:
    return bool(time > state[NEWEST] + longest_gap or time < state[OLDEST] - longest_gap)


@inlined
def _judge_time(state: Floats, time: float, step: float, longest_gap: float) -> int:
    far = _is_far(state, time, longest_gap)
    leapt = state[NEWEST] - state[PREVIOUS] > DOUBTFUL_LEAP_STEPS * step
    if far or state[GAP_START] < time < state[GAP_END] or (leapt and state[PREVIOUS] < time < state[NEWEST]):
        # One reading is too few to vouch for its own clock.
        jumped = state[GAP_END] == state[NEWEST] and state[GAP_END] - state[GAP_START] > longest_gap
        lone = far and state[OLDEST] == state[NEWEST]
        if not (jumped or lone or _outvotes_history(state, time, longest_gap)):
            return _CLOCK_JUMP if far else _LATE
        state[GAP_START] = state[GAP_END] = np.nan
    elif time < state[NEWEST]:
        return _LATE
    if time > state[NEWEST] + DOUBTFUL_GAP_STEPS * step:
        state[GAP_START], state[GAP_END] = state[NEWEST], time
    if not state[OLDEST] <= time:
        state[OLDEST] = time
    state[SUSPECTS] = 0
    return _ACCEPTED


@inlined
def _judge_values(state: Floats, time: float, values: Floats, admitted: Floats) -> int:
    """Copy to `admitted` the values that are news."""
    if time != state[NEWEST]:
        state[PREVIOUS], state[NEWEST] = state[NEWEST], time
        for column in range(len(values)):
            state[FIELDS + column] = admitted[column] = values[column]
        return _ACCEPTED
    for column in range(len(values)):
        if abs(values[column] - state[FIELDS + column]) > 0:
            return _CONFLICTING
    verdict = _REPEATED
    for column in range(len(values)):
        admitted[column] = np.nan
        if np.isnan(state[FIELDS + column]) and not np.isnan(values[column]):
            state[FIELDS + column] = admitted[column] = values[column]
            verdict = _ACCEPTED
    return verdict


@inlined
def _holds_a_reading(values: Floats) -> bool:
    found = False
    for value in values:
        found |= not np.isnan(value)
    return found


@exact
def admit(
    states: Floats, machine: Ints, time: Floats, values: Floats, marks: Ints, step: float, longest_gap: float
) -> tuple[Ints, Flags, Floats]:
    """Each event's verdict, whether it brings a reading to use, and that reading's new values.

    This stage's fields come first in a row of `states`.
    """
    verdict = np.empty(len(time), np.int64)
    reads = np.zeros(len(time), np.bool_)
    admitted = np.empty_like(values)
    for event in range(len(time)):
        state = states[machine[event]]
        if _holds_a_reading(values[event]):
            verdict[event] = _judge_time(state, time[event], step, longest_gap)
            if verdict[event] == _ACCEPTED:
                verdict[event] = _judge_values(state, time[event], values[event], admitted[event])
            reads[event] = verdict[event] == _ACCEPTED
        elif marks[event] == 0:
            verdict[event] = _EMPTY
        else:
            verdict[event] = _CLOCK_JUMP if _is_far(state, time[event], longest_gap) else _ACCEPTED
    return verdict, reads, admitted
