"""Finding the sensors that are stuck, silent or far outside training, before anything believes them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modewatch.models.compiled import inlined, lean
from modewatch.models.condition.health import Habits
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.sensors import Sensor
from modewatch.models.stages.state import StateBlocks
from modewatch.models.stages.steps import Steps, any_known

WORKING, FAR, STUCK, SILENT = range(4)
PERSISTS = 3
"""An odd reading is an outlier until this many steps in a row agree with it."""
_OUTSIDE, _FAR_OUTSIDE = 0.1, 1.0
"""In widths of the range that training saw."""
_LATEST, _CHANGED, _REPEATS, _ABSENT, _BEYOND = range(5)
_SLOTS = 5


class Checked(NamedTuple):
    """Of M rows and D sensors."""

    read: Flags
    """(M,) false for a row that only shows a machine after its maintenance."""
    faults: NDArray[np.int8]
    latest: Floats
    """The newest reading that differed from the one before, however old."""
    changed: Floats
    """When the reading last changed."""
    trusted: Floats
    """(M, channels) the readings without those of stuck sensors."""
    bounded: Floats
    """The same, with those that persist outside training moved to its edge. No mode takes them for wild."""
    outside: Flags
    """(M,) whether any was moved."""
    resumed: Floats
    """(M,) when the machine last came back from a long silence."""
    returns: Flags
    """(M,) true for the row at which it does."""


class _Checking(NamedTuple):
    """The kernel's constants, and where its blocks start."""

    channels: Ints
    rest: Floats
    jitter: Floats
    repeats: Floats
    absences: Floats
    seen: Floats
    widths: Floats
    longest_silence: float
    settled: int
    """Each sensor's slots, before the open step."""
    opened: int
    """The open step's readings, and then its time."""
    resumed: int
    returning: int
    """1 while the open step is the first after a long silence."""


@inlined
def _take(plan: _Checking, sensor: int, slots: Floats, value: float, time: float) -> None:
    if np.isnan(value):
        slots[_ABSENT] += 1
        return
    if abs(value - slots[_LATEST]) <= plan.jitter[sensor]:
        slots[_REPEATS] += 1
    else:
        slots[_LATEST], slots[_CHANGED], slots[_REPEATS] = value, time, 1
    beyond = _beyond(plan, sensor, value) > _OUTSIDE * plan.widths[sensor]
    slots[_ABSENT], slots[_BEYOND] = 0, slots[_BEYOND] + 1 if beyond else 0


@inlined
def _beyond(plan: _Checking, sensor: int, value: float) -> float:
    return float(max(plan.seen[0, sensor] - value, value - plan.seen[1, sensor]))


@inlined
def _fault(plan: _Checking, sensor: int, slots: Floats) -> int:
    if slots[_ABSENT] > plan.absences[sensor]:
        return SILENT
    if (
        slots[_REPEATS]
        > plan.repeats[int(abs(slots[_LATEST] - plan.rest[sensor]) > plan.jitter[sensor]), sensor]
    ):
        return STUCK
    far = _beyond(plan, sensor, slots[_LATEST]) > _FAR_OUTSIDE * plan.widths[sensor]
    return FAR if far and slots[_BEYOND] >= PERSISTS else WORKING


@lean
def _check(plan: _Checking, states: Floats, steps: Steps, slots: Floats, out: Checked) -> None:
    count = len(plan.channels)
    for row in range(len(out.read)):
        out.read[row] = any_known(steps.readings[row])
        state = states[steps.machine[row]]
        out.returns[row] = steps.elapsed[row] > plan.longest_silence and not steps.first[row]
        if steps.elapsed[row]:
            state[plan.returning] = out.returns[row]
        if state[plan.returning]:
            state[plan.resumed] = steps.last_reading[row]
        out.resumed[row] = state[plan.resumed]
        for sensor in range(count):
            at, channel = plan.settled + sensor * _SLOTS, plan.channels[sensor]
            if steps.first[row] or out.returns[row]:
                state[at + _LATEST], state[at + _CHANGED] = np.nan, np.nan
                state[at + _REPEATS], state[at + _ABSENT], state[at + _BEYOND] = 0, 0, 0
            elif steps.elapsed[row]:
                before = state[plan.opened + sensor]
                _take(plan, sensor, state[at : at + _SLOTS], before, state[plan.opened + count])
            for slot in range(_SLOTS):
                slots[slot] = state[at + slot]
            value = steps.readings[row, channel]
            state[plan.opened + sensor] = value
            if out.read[row]:
                _take(plan, sensor, slots, value, steps.last_reading[row])
            fault = _fault(plan, sensor, slots)
            # Maintenance may have put right what was far out, but only a reading shows that a sensor works.
            out.faults[row, sensor] = (
                WORKING if fault == FAR and steps.marks[row] and not out.read[row] else fault
            )
            out.latest[row, sensor], out.changed[row, sensor] = slots[_LATEST], slots[_CHANGED]
            if fault == STUCK:
                out.trusted[row, channel], out.bounded[row, channel] = np.nan, np.nan
            elif slots[_BEYOND] >= PERSISTS and not np.isnan(value):
                out.outside[row] = True
                if plan.widths[sensor]:
                    out.bounded[row, channel] = min(max(value, plan.seen[0, sensor]), plan.seen[1, sensor])
        state[plan.opened + count] = steps.last_reading[row]


class SensorChecks:
    def __init__(
        self, blocks: StateBlocks, habits: Habits, sensors: Sequence[Sensor], texts: Sequence[bool]
    ) -> None:
        """`texts` says which sensors read texts. One that training never saw is far from all others."""
        count = len(sensors)
        self._plan = _Checking(
            np.array([sensor.channel for sensor in sensors], np.int64),
            habits.rest,
            habits.jitter,
            habits.repeats,
            habits.absences,
            habits.seen,
            np.where(texts, 0.0, habits.seen[1] - habits.seen[0]),
            habits.longest_silence,
            **blocks.declare("checks", settled=_SLOTS * count, opened=count + 1, resumed=1, returning=1),
        )

    def advance(self, states: Floats, steps: Steps) -> Checked:
        rows, shape = len(steps.time), (len(steps.time), len(self._plan.channels))
        out = Checked(
            np.empty(rows, np.bool_),
            np.empty(shape, np.int8),
            np.empty(shape),
            np.empty(shape),
            steps.readings.copy(),
            steps.readings.copy(),
            np.zeros(rows, np.bool_),
            np.empty(rows),
            np.empty(rows, np.bool_),
        )
        _check(self._plan, states, steps, np.empty(_SLOTS), out)
        return out
