"""Telling a wrong clock from a gap, and a corrected clock from a gateway that forwards what it has stored.

A leap is a move forward by more than the lateness and a few steps. Readings that then carry on behind the
leap are old news, unless three in a row do so and one of these shows that the leap was the mistake:

- fewer than three readings came after the leap;
- those that did fit exactly into the time that the new ones have skipped;
- they are dated in the future, and the new ones are of the present;
- they lie more than the longest gap from the new ones, and further from the present.
"""

from typing import NamedTuple

import numpy as np

from modewatch.models.compiled import inlined, lean
from modewatch.models.records import Floats
from modewatch.models.stages.clock import Clock
from modewatch.models.stages.state import StateBlocks
from modewatch.models.stages.steps import EARLY

PLAUSIBLE, CORRECTED, IMPLAUSIBLE = range(3)
"""A reading's time may be right, shows that the clock was wrong before, or cannot be right."""
READINGS_TO_TRUST_A_CLOCK = 3
_LEAP_STEPS = 4
_TRAVEL_SECONDS = 60.0
"""How long a reading of the present may take to arrive."""


class ClockChecks(NamedTuple):
    """The kernels' constants, and where their blocks start."""

    step: float
    leap: float
    longest_gap: float
    timestamps: bool
    newest: int
    oldest: int
    last_leap: int
    """Its start, its end, and the number of times read since. That is infinite once the leap is proved."""
    doubtful_leap: int
    """The start and end of the last one into the future, or further than the longest gap."""
    rivals: int
    """The first and last time, and the number, of the readings in a row that keep another clock."""
    disproved: int
    """The first and last time of the readings last found to be of a wrong clock."""

    @staticmethod
    def declare(blocks: StateBlocks, clock: Clock, timestamps: bool, lateness: float) -> "ClockChecks":
        starts = blocks.declare(
            "clock", newest=1, oldest=1, last_leap=3, doubtful_leap=2, rivals=3, disproved=2
        )
        return ClockChecks(
            clock.step, lateness + _LEAP_STEPS * clock.step, clock.longest_gap, timestamps, **starts
        )


@inlined
def _is_far(checks: ClockChecks, state: Floats, time: float) -> bool:
    """Whether a time is implausibly far from all of the machine's."""
    gap = checks.longest_gap
    return bool(time > state[checks.newest] + gap or time < state[checks.oldest] - gap)


@inlined
def is_less_plausible(checks: ClockChecks, time: float, than: float, now: float) -> bool:
    """Of two times too far apart for one clock, believe the one nearer to the present, or else to zero."""
    present = now if checks.timestamps else 0.0
    return abs(time - than) > checks.longest_gap and abs(time - present) > abs(than - present)


@inlined
def _is_new(checks: ClockChecks, state: Floats) -> bool:
    """Whether the machine has too few readings to be sure of its clock."""
    leap = checks.last_leap
    return not (state[leap] > -np.inf or state[leap + 2] >= READINGS_TO_TRUST_A_CLOCK)


@lean
def refuses_mark(checks: ClockChecks, state: Floats, time: float, now: float) -> bool:
    doubtful = _is_new(checks, state) and is_less_plausible(checks, state[checks.newest], time, now)
    return _is_far(checks, state, time) and not doubtful


@inlined
def _is_of_the_present(checks: ClockChecks, time: float, now: float) -> bool:
    return checks.timestamps and abs(time - now) <= checks.leap + _TRAVEL_SECONDS


@lean
def _count_rival(checks: ClockChecks, state: Floats, time: float) -> float:
    """The readings in a row on this other clock, counting a step's readings once."""
    first, last, count = checks.rivals, checks.rivals + 1, checks.rivals + 2
    if not (state[count] > 0 and state[first] - checks.leap <= time <= state[last] + checks.longest_gap):
        state[first], state[last], state[count] = time, time, 1
    elif time >= state[last] + (1 - EARLY) * checks.step:
        state[last], state[count] = time, state[count] + 1
    return float(state[count])


@lean
def _fits_the_gap(checks: ClockChecks, state: Floats) -> bool:
    """Whether the readings since the leap took as long as the rivals have skipped. A backlog skips none."""
    start, end, count = state[checks.last_leap], state[checks.last_leap + 1], state[checks.last_leap + 2]
    lasted = state[checks.newest] - end
    spare = state[checks.rivals] - start - lasted
    spacing = lasted / (count - 1)
    return bool(1.5 * min(spacing, checks.step) <= spare <= 3 * max(spacing, checks.step))


@lean
def _is_impossible(checks: ClockChecks, state: Floats, time: float, now: float) -> bool:
    """Whether the machine's clock cannot be right, given a reading at this earlier time."""
    start, end = state[checks.doubtful_leap], state[checks.doubtful_leap + 1]
    if np.isnan(start):
        return is_less_plausible(checks, state[checks.oldest], time, now) and time < state[checks.oldest]
    in_the_future = state[checks.newest] > now + checks.leap + _TRAVEL_SECONDS
    far = time < end and is_less_plausible(checks, end, time, now)
    return time > start and (far or (in_the_future and _is_of_the_present(checks, time, now)))


@lean
def _was_wrong(checks: ClockChecks, state: Floats, time: float, now: float) -> bool:
    """Count a reading that lies more than a leap behind the newest, and judge the newest by it."""
    newest, leap = state[checks.newest], checks.last_leap
    in_gap = state[leap] < time < state[leap + 1] and state[leap + 2] < np.inf
    impossible = _is_impossible(checks, state, time, now)
    if not (impossible or (in_gap and newest - time <= checks.longest_gap)):
        return False
    rivals = _count_rival(checks, state, time)
    if not (impossible or state[leap + 2] < READINGS_TO_TRUST_A_CLOCK or _fits_the_gap(checks, state)):
        # For good, or a backlog that comes in pieces would sooner or later fit.
        state[leap + 2] = np.inf
        return False
    return rivals >= READINGS_TO_TRUST_A_CLOCK


@lean
def judge_time(checks: ClockChecks, state: Floats, time: float, now: float) -> int:
    """Of a reading. `now` is the wall clock."""
    newest = state[checks.newest]
    if _is_new(checks, state) and is_less_plausible(checks, newest, time, now):
        return CORRECTED
    if time < newest - checks.leap:
        if _was_wrong(checks, state, time, now):
            return CORRECTED
        return IMPLAUSIBLE if _is_far(checks, state, time) else PLAUSIBLE
    if time > newest + checks.leap:
        seen = state[checks.disproved] <= time <= state[checks.disproved + 1]
        if seen and not _is_of_the_present(checks, time, now):
            return IMPLAUSIBLE
        if _is_far(checks, state, time) and _count_rival(checks, state, time) < READINGS_TO_TRUST_A_CLOCK:
            return IMPLAUSIBLE
    if not time <= newest:
        state[checks.rivals + 2] = 0
    return PLAUSIBLE


@lean
def follow_clock(checks: ClockChecks, state: Floats, time: float, now: float) -> None:
    """Take note of a reading that was admitted."""
    newest, leap = state[checks.newest], checks.last_leap
    if not time <= newest + checks.leap:
        state[leap], state[leap + 1], state[leap + 2] = -np.inf if np.isnan(newest) else newest, time, 0
        if time > newest + checks.longest_gap or (checks.timestamps and newest <= now < time):
            state[checks.doubtful_leap], state[checks.doubtful_leap + 1] = newest, time
    if not time <= newest:
        state[checks.newest] = time
        state[leap + 2] += 1
    if not time >= state[checks.oldest]:
        state[checks.oldest] = time


@lean
def go_back(checks: ClockChecks, state: Floats, time: float, settled: bool) -> None:
    """Follow the corrected clock. `settled` says that readings of the wrong one have been used for good."""
    leap = checks.last_leap
    if settled:
        state[checks.disproved], state[checks.disproved + 1] = state[leap + 1], state[checks.newest]
    if _is_new(checks, state) and abs(time - state[checks.newest]) > checks.longest_gap:
        state[checks.newest] = state[checks.oldest] = np.nan
    else:
        state[checks.newest], state[leap + 2] = np.nextafter(time, -np.inf), np.inf
    state[checks.rivals + 2], state[checks.doubtful_leap] = 0, np.nan


def trust(checks: ClockChecks, rows: Floats, oldest: Floats, newest: Floats) -> None:
    """Take these machines to have had readings from `oldest` to `newest`, on a clock beyond doubt."""
    rows[:, checks.oldest], rows[:, checks.newest] = oldest, newest
    rows[:, checks.last_leap + 2] = np.inf
