"""Gathering admitted readings into the model's steps, and placing maintenance between them.

A step stays open until a later reading starts the next, so every later stage may see it again with more
sensors filled in. A mark waits until a reading later than itself, so a reading always comes before a mark
with the same time, in whichever order they arrive.
"""

from typing import NamedTuple

import numpy as np

from modewatch.models.compiled import exact, inlined
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.events import Events, Verdict
from modewatch.models.schema.layout import Layout
from modewatch.models.tracking import admission
from modewatch.models.tracking.clock import Clock

_NOW, _LAST_READING, _ANCHOR, _FIRST_READING, _FIELDS = range(5)
_EARLY = 0.25
"""A reading may come this share of a step early and still start the next step."""
_MOST_STEPS = 2.0**40
_ACCEPTED, _REPEATED, _CLOCK_JUMP = int(Verdict.ACCEPTED), int(Verdict.REPEATED), int(Verdict.CLOCK_JUMP)


class Steps(NamedTuple):
    """M rows, one for each event that brought a reading: the machine's open step as of that event."""

    event: Ints
    machine: Ints
    time: Floats
    elapsed: Ints
    """Steps since the step before, or since maintenance if that came later. 0 continues the open step."""
    first: Flags
    """True for the row that starts a machine's history."""
    marks: Ints
    """The kinds of maintenance done since the step before."""
    late_marks: Ints
    """Those of `marks` that were entered after readings that follow them."""
    last_reading: Floats
    first_reading: Floats
    last_maintenance: Floats
    """(M, kinds) when each kind was last done; NaN if never seen."""
    readings: Floats
    """(M, channels) the mean of the step's numbers, its newest categories and its counters' increases."""


class _Plan(NamedTuple):
    """The kernel's constants, and where each block starts in a machine's state."""

    step: float
    every_row_a_step: bool
    kinds: int
    averaged: Flags
    counters: Ints
    fields: int
    earliest: int
    latest: int
    """Two waiting marks are kept for each kind, since maintenance may be entered ahead of the readings."""
    done: int
    readings: int
    counts: int
    counter_values: int
    counter_times: int


@inlined
def _enter_marks(plan: _Plan, state: Floats, time: float, marks: int) -> bool:
    """Queue the marks that are news, and say whether any was. One from a wrong clock gives way."""
    news = False
    for kind in range(plan.kinds):
        earliest, latest, done = (
            state[plan.earliest + kind],
            state[plan.latest + kind],
            state[plan.done + kind],
        )
        if marks >> kind & 1 and not (
            time in (earliest, latest) or time <= done <= state[plan.fields + _LAST_READING]
        ):
            if not time < latest:
                state[plan.latest + kind] = time
            if not time > latest:
                state[plan.earliest + kind] = time
            news = True
    return news


@inlined
def _apply_marks(plan: _Plan, state: Floats, before: float, steps: Steps, row: int) -> float:
    """Let the marks from before this time take effect. Returns the time of the latest."""
    newest = -np.inf
    for kind in range(plan.kinds):
        earliest, latest = state[plan.earliest + kind], state[plan.latest + kind]
        if earliest < before:
            time, still_waiting = (latest, np.nan) if latest < before else (earliest, latest)
            state[plan.done + kind] = time
            state[plan.earliest + kind] = state[plan.latest + kind] = still_waiting
            steps.marks[row] |= 1 << kind
            if time < state[plan.fields + _LAST_READING]:
                steps.late_marks[row] |= 1 << kind
            newest = max(newest, time)
    return newest


@inlined
def _advance_anchor(plan: _Plan, state: Floats, time: float, maintained: float) -> int:
    """How many steps a reading at this time moves on. The anchor follows the readings' own rhythm."""
    anchor, last = state[plan.fields + _ANCHOR], state[plan.fields + _LAST_READING]
    if plan.every_row_a_step or not time > last or maintained > -np.inf:
        state[plan.fields + _ANCHOR] = time
        since = time - max(maintained, last if last < time else -np.inf) if maintained > -np.inf else 0.0
        return max(1, int(min(since / plan.step + _EARLY, _MOST_STEPS)))
    elapsed = np.floor(min((time - anchor) / plan.step + _EARLY, _MOST_STEPS))
    if elapsed < 1:
        return 0
    state[plan.fields + _ANCHOR] = max(anchor + elapsed * plan.step, time)
    return int(elapsed)


@inlined
def _empty_step(plan: _Plan, state: Floats) -> None:
    for channel in range(plan.counts - plan.readings):
        state[plan.readings + channel] = np.nan
        state[plan.counts + channel] = 0.0


@inlined
def _add(plan: _Plan, state: Floats, channel: int, value: float, weight: float) -> None:
    earlier = state[plan.counts + channel]
    state[plan.counts + channel] = earlier + weight
    if earlier == 0:
        state[plan.readings + channel] = value
    else:
        share = weight / (earlier + weight)
        state[plan.readings + channel] = (1 - share) * state[plan.readings + channel] + share * value


@inlined
def _gather(plan: _Plan, state: Floats, time: float, values: Floats) -> None:
    for column in range(len(values)):
        if np.isnan(values[column]):
            continue
        if plan.averaged[column]:
            _add(plan, state, column, values[column], 1.0)
        else:
            state[plan.readings + column] = values[column]
    for index, column in enumerate(plan.counters):
        value = values[column]
        if np.isnan(value):
            continue
        previous = state[plan.counter_values + index]
        steps = 1.0 if plan.every_row_a_step else (time - state[plan.counter_times + index]) / plan.step
        # What a counter did across its own reset is unknown, so that increase stays missing.
        if value >= previous and steps > 0:
            _add(plan, state, len(values) + index, (value - previous) / steps, steps)
        state[plan.counter_values + index], state[plan.counter_times + index] = value, time


@inlined
def _record(plan: _Plan, state: Floats, steps: Steps, row: int) -> None:
    steps.time[row] = state[plan.fields + _NOW]
    steps.last_reading[row] = state[plan.fields + _LAST_READING]
    steps.first_reading[row] = state[plan.fields + _FIRST_READING]
    for kind in range(plan.kinds):
        steps.last_maintenance[row, kind] = state[plan.done + kind]
    for channel in range(plan.counts - plan.readings):
        steps.readings[row, channel] = state[plan.readings + channel]


@exact
def _gather_events(
    plan: _Plan, states: Floats, events: Events, reads: Flags, verdict: Ints, steps: Steps
) -> None:
    row = 0
    for event in range(len(reads)):
        state, time = states[events.machine[event]], events.time[event]
        if reads[event]:
            steps.first[row] = np.isnan(state[plan.fields + _LAST_READING])
            if time != state[plan.fields + _LAST_READING]:
                maintained = _apply_marks(plan, state, time, steps, row)
                steps.elapsed[row] = _advance_anchor(plan, state, time, maintained)
                state[plan.fields + _NOW] = state[plan.fields + _LAST_READING] = time
            if steps.elapsed[row]:
                _empty_step(plan, state)
            if not state[plan.fields + _FIRST_READING] <= time:
                state[plan.fields + _FIRST_READING] = time
            _gather(plan, state, time, events.values[event])
            _record(plan, state, steps, row)
            row += 1
        if events.marks[event] and verdict[event] != _CLOCK_JUMP:
            if _enter_marks(plan, state, time, events.marks[event]):
                if verdict[event] == _REPEATED:
                    verdict[event] = _ACCEPTED
                if not state[plan.fields + _NOW] >= time:
                    state[plan.fields + _NOW] = time
            elif verdict[event] == _ACCEPTED and not reads[event]:
                verdict[event] = _REPEATED


@exact
def _close_with_marks(plan: _Plan, states: Floats, steps: Steps) -> None:
    for row in range(len(states)):
        state = states[row]
        steps.first[row] = np.isnan(state[plan.fields + _LAST_READING])
        _apply_marks(plan, state, np.nextafter(state[plan.fields + _NOW], np.inf), steps, row)
        if steps.marks[row] or steps.first[row]:
            steps.elapsed[row] = 1
            _empty_step(plan, state)
        _record(plan, state, steps, row)


class Stepper:
    """Admission and gathering. It needs no fitted model, so training and the tracker both start here."""

    def __init__(self, layout: Layout, clock: Clock) -> None:
        columns, counters = len(layout.columns), len(clock.counters)
        by_interval = layout.interval is not None
        self.kinds = 0 if by_interval else len(layout.kinds)
        self._longest_gap = clock.longest_gap
        self.channels = columns + counters
        sizes = [
            admission.FIELDS + columns,
            _FIELDS,
            *[self.kinds] * 3,
            *[self.channels] * 2,
            *[counters] * 2,
        ]
        *starts, self.width = np.cumsum(sizes).tolist()
        averaged = [c.categories is None and i not in clock.counters for i, c in enumerate(layout.columns)]
        self._plan = _Plan(
            clock.step,
            by_interval,
            self.kinds,
            np.array(averaged, np.bool_),
            np.array(clock.counters, np.int64),
            *starts,
        )

    def advance(self, states: Floats, events: Events) -> tuple[Ints, Steps]:
        """Each event's verdict, and the steps. The first `width` columns of `states` start as NaN."""
        plan = self._plan
        verdict, reads, admitted = admission.admit(states, *events, plan.step, self._longest_gap)
        event = np.flatnonzero(reads)
        steps = self._blank(event, events.machine[event])
        _gather_events(plan, states, events._replace(values=admitted), reads, verdict, steps)
        return verdict, steps

    def present(self, states: Floats) -> Steps:
        """One row for each row of `states`, a scratch copy: its open step, or an empty one after a mark."""
        rows = np.arange(len(states))
        steps = self._blank(rows, rows)
        _close_with_marks(self._plan, states, steps)
        return steps

    def _blank(self, event: Ints, machine: Ints) -> Steps:
        count = len(event)
        return Steps(
            event=event,
            machine=machine,
            time=np.empty(count),
            elapsed=np.zeros(count, np.int64),
            first=np.zeros(count, np.bool_),
            marks=np.zeros(count, np.int64),
            late_marks=np.zeros(count, np.int64),
            last_reading=np.empty(count),
            first_reading=np.empty(count),
            last_maintenance=np.empty((count, self.kinds)),
            readings=np.empty((count, self.channels)),
        )


def gather_steps(layout: Layout, clock: Clock, events: Events) -> tuple[Steps, Ints]:
    """The steps of a sorted log, and for each machine the marks that follow its last reading."""
    stepper = Stepper(layout, clock)
    states = np.full((int(events.machine.max(initial=-1)) + 1, stepper.width), np.nan)
    return stepper.advance(states, events)[1], stepper.present(states).marks


def on_a_wrong_clock(layout: Layout, clock: Clock, events: Events) -> Flags:
    """The events of a sorted log that the service would refuse for their times."""
    stepper = Stepper(layout, clock)
    states = np.full((int(events.machine.max(initial=-1)) + 1, stepper.width), np.nan)
    batches = (events.take(slice(start, start + 65_536)) for start in range(0, len(events.time), 65_536))
    wrong: Flags = np.concatenate([stepper.advance(states, batch)[0] for batch in batches]) == _CLOCK_JUMP
    return wrong
