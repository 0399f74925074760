"""From events in the order of their arrival to events in order of time, each once.

The open step and the one before are held back, and whatever else lies within the lateness. Anything that
belongs there is sorted in, so the later stages see what a sorted log would show them.
"""

import time as wall_clock
from typing import NamedTuple

import numpy as np

from modewatch.models.compiled import exact, lean
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.events import Events, Verdict
from modewatch.models.schema.layout import Layout
from modewatch.models.stages import clock_checks, holding
from modewatch.models.stages.clock import Clock
from modewatch.models.stages.clock_checks import ClockChecks
from modewatch.models.stages.holding import (
    COLUMN,
    NUMBER,
    START,
    STOP,
    TIME,
    VALUE,
    Cells,
    Holding,
    Ordered,
    Queue,
)
from modewatch.models.stages.state import Blobs, StateBlocks, States
from modewatch.models.stages.steps import PRESENT, any_known

_ACCEPTED, _REPEATED, _LATE, _CONFLICTING, _CLOCK_JUMP, _EMPTY = map(int, Verdict)
_BATCH = 65_536


class Judged(NamedTuple):
    """What became of each of N arrivals."""

    verdict: Ints
    """A `Verdict`."""
    newest: Flags
    """Its readings are later than all of the machine's before."""
    marked: Flags
    """It brought a mark that is news, whatever became of its readings."""


class _Admitting(NamedTuple):
    checks: ClockChecks
    holding: Holding
    marks_until: int
    """Marks after the newest reading count in the estimate up to this time. Others were entered ahead."""


@lean
def _drop_wrong_cells(
    plan: _Admitting, state: Floats, queue: Queue, time: float, now: float, wrong: tuple[float, float]
) -> None:
    """Those too far from this reading to share its clock, and later ones between the `wrong` times."""
    kept = queue.bounds[START]
    for cell in range(queue.bounds[START], queue.bounds[STOP]):
        held = queue.cells[cell, TIME]
        misdated = held > time and wrong[0] <= held <= wrong[1]
        if not (misdated or clock_checks.is_less_plausible(plan.checks, held, time, now)):
            holding.move(queue.cells, cell, kept)
            kept += 1
    queue.bounds[STOP] = kept
    holding.number_steps(plan.holding, state, queue, queue.bounds[START])


@lean
def _follow_corrected_clock(plan: _Admitting, state: Floats, queue: Queue, time: float, now: float) -> None:
    held, last = plan.holding, state[plan.checks.newest] + plan.checks.leap
    settled = state[held.settled] >= time
    if settled:
        state[held.settled], state[held.anchor] = np.nextafter(time, -np.inf), np.nan
        for kind in range(held.kinds):
            if state[held.marked + kind] > time:
                state[held.marked + kind] = state[held.settled]
    first = clock_checks.go_back(plan.checks, state, time, now, settled)
    _drop_wrong_cells(plan, state, queue, time, now, (first, last))
    # Rivals that came out of order may be held too, and may be later than this one.
    state[plan.checks.newest] = np.fmax(state[plan.checks.newest], holding.last_reading(queue))
    state[plan.marks_until] = np.nan


@lean
def _hold_readings(queue: Queue, time: float, values: Floats, new: Floats) -> tuple[int, int]:
    """The verdict, and where the values that are news went. `new` is scratch."""
    start, stop = holding.find(queue, time)
    for column in range(len(values)):
        new[column] = values[column]
    for held in range(start, stop):
        known = int(queue.cells[held, COLUMN])
        if known >= 0:
            if abs(values[known] - queue.cells[held, VALUE]) > 0:
                return _CONFLICTING, start
            new[known] = np.nan
    count = 0
    for value in new:
        count += not np.isnan(value)
    if not count:
        return _REPEATED, start
    first = holding.make_room(queue, start, count)
    cell = first
    for column in range(len(values)):
        if not np.isnan(new[column]):
            holding.put(queue.cells, cell, time, column, new[column])
            cell += 1
    return _ACCEPTED, first


@lean
def _admit_readings(
    plan: _Admitting,
    state: Floats,
    queue: Queue,
    events: Events,
    event: int,
    now: float,
    new: Floats,
    out: Ordered,
) -> int:
    checks, time = plan.checks, events.time[event]
    finding = clock_checks.judge_time(checks, state, time, now)
    if finding == clock_checks.IMPLAUSIBLE:
        return _CLOCK_JUMP
    if finding == clock_checks.CORRECTED:
        _follow_corrected_clock(plan, state, queue, time, now)
    elif np.isnan(state[checks.newest]):
        _drop_wrong_cells(plan, state, queue, time, now, (np.inf, np.inf))
    if holding.is_late(plan.holding, state, queue, time):
        return _LATE
    verdict, cell = _hold_readings(queue, time, events.values[event], new)
    if verdict == _ACCEPTED:
        before = state[checks.newest]
        clock_checks.follow_clock(checks, state, time, now)
        newest = state[checks.newest]
        holding.number_steps(plan.holding, state, queue, cell)
        arrived = queue.cells[cell, NUMBER]
        # A machine that goes on with new steps, long before a mark's time, has not had that maintenance yet.
        goes_on = newest != before and (
            cell == queue.bounds[START] or queue.cells[cell - 1, NUMBER] < arrived
        )
        if goes_on and state[plan.marks_until] > time + plan.holding.lateness + 2 * checks.step:
            state[plan.marks_until] = np.nan
        holding.settle_steps(plan.holding, state, queue, arrived, newest, events.machine[event], out)
    return verdict


@lean
def _admit_marks(
    plan: _Admitting, state: Floats, queue: Queue, events: Events, event: int, now: float, out: Ordered
) -> bool:
    """Whether any is news. One from before what is settled goes on at once, to correct the ages."""
    held, time, marks = plan.holding, events.time[event], events.marks[event]
    start, stop = holding.find(queue, time)
    for cell in range(start, stop):
        if queue.cells[cell, COLUMN] < 0:
            marks &= ~(1 << (-1 - int(queue.cells[cell, COLUMN])))
    news, late = 0, time < state[held.settled]
    for kind in range(held.kinds):
        if marks >> kind & 1 and not time <= state[held.marked + kind]:
            news |= 1 << kind
            if late:
                state[held.marked + kind] = time
            else:
                stop = holding.make_room(queue, stop, 1)
                holding.put(queue.cells, stop, time, -1 - kind, 1.0)
                holding.number_steps(held, state, queue, stop)
    if news and late:
        holding.add_row(out, events.machine[event], time, news)
    booked = clock_checks.leads_into_the_future(plan.checks, state[plan.checks.newest], time, now)
    if news and not (booked or state[plan.marks_until] > time):
        state[plan.marks_until] = time
    return news != 0


@exact
def _admit(
    plan: _Admitting,
    states: Floats,
    cells: Cells,
    offsets: Ints,
    events: Events,
    order: Ints,
    now: float,
    out: Ordered,
    kept: Cells,
) -> tuple[Judged, Ints]:
    """`order` sorts the events by machine. Also returns where each machine's kept cells start."""
    count = len(order)
    judged = Judged(np.empty(count, np.int64), np.zeros(count, np.bool_), np.zeros(count, np.bool_))
    queue = holding.new_queue()
    kept_offsets = np.zeros(len(offsets), np.int64)
    new, at = np.empty(events.values.shape[1]), 0
    for machine in range(len(states)):
        state = states[machine]
        holding.load(cells, offsets[machine], offsets[machine + 1], queue)
        holding.number_steps(plan.holding, state, queue, 0)
        while at < count and events.machine[order[at]] == machine:
            event, at = order[at], at + 1
            newest, reads = state[plan.checks.newest], any_known(events.values[event])
            if reads:
                verdict = _admit_readings(plan, state, queue, events, event, now, new, out)
                judged.newest[event] = verdict == _ACCEPTED and state[plan.checks.newest] != newest
            elif not events.marks[event]:
                verdict = _EMPTY
            elif clock_checks.refuses_mark(plan.checks, state, events.time[event], now):
                verdict = _CLOCK_JUMP
            else:
                verdict = _REPEATED
            if events.marks[event] and verdict != _CLOCK_JUMP:
                judged.marked[event] = _admit_marks(plan, state, queue, events, event, now, out)
            judged.verdict[event] = _ACCEPTED if verdict == _REPEATED and judged.marked[event] else verdict
            holding.settle_excess(plan.holding, state, queue, machine, out)
        kept_offsets[machine + 1] = holding.store(queue, kept, kept_offsets[machine])
    return judged, kept_offsets


@exact
def _show(plan: _Admitting, states: Floats, cells: Cells, offsets: Ints, out: Ordered) -> None:
    queue = holding.new_queue()
    for machine in range(len(states)):
        holding.load(cells, offsets[machine], offsets[machine + 1], queue)
        until = np.fmax(states[machine, plan.checks.newest], states[machine, plan.marks_until])
        holding.write_rows(queue.cells, 0, holding.find(queue, until)[1], machine, out)
        holding.add_row(out, machine, PRESENT, 0)


class Admission:
    def __init__(self, blocks: StateBlocks, layout: Layout, clock: Clock, lateness: float = 0.0) -> None:
        self._columns, kinds = len(layout.columns), len(layout.rows.kinds)
        starts = blocks.declare("held", settled=1, anchor=1, closed=1, marked=kinds)
        self._plan = _Admitting(
            ClockChecks.declare(blocks, clock, layout.timestamps, float(lateness)),
            Holding(clock.step, layout.rows.every_row_a_step, float(lateness), kinds, **starts),
            **blocks.declare("held", marks_until=1),
        )

    def admit(self, states: States, events: Events, now: float) -> tuple[Judged, Ordered]:
        """The verdicts, and the events that are now settled. `events.machine` indexes the states.

        `now` is the wall clock, which only helps to choose between two clocks of one machine.
        """
        (cells, offsets), count, machines = holding.unpack(states.held), len(events.time), len(states.rows)
        if events.values.shape != (count, self._columns):
            raise ValueError("the events need one value for each of the model's columns")
        if count and not 0 <= events.machine.min() <= events.machine.max() < machines:
            raise ValueError("each event's machine needs a state")
        out = Ordered.with_room(holding.count_rows(cells, machines) + 2 * count, self._columns)
        arriving = count * (self._columns + self._plan.holding.kinds)
        kept = np.empty(min(len(cells) + arriving, machines * holding.MOST_CELLS), holding.CELL)
        order = np.argsort(events.machine, kind="stable")
        judged, offsets = _admit(self._plan, states.rows, cells, offsets, events, order, now, out, kept)
        holding.pack(kept, offsets, states.held)
        return judged, out.filled()

    def held(self, states: States) -> Events:
        """The held events that count in an estimate. Each machine's end with one at the time `PRESENT`."""
        (cells, offsets), machines = holding.unpack(states.held), len(states.rows)
        out = Ordered.with_room(holding.count_rows(cells, machines) + machines, self._columns)
        _show(self._plan, states.rows, cells, offsets, out)
        return out.filled().events

    def can_hold(self, held: Blobs) -> bool:
        """Whether stored cells are safe for the kernels, which check no bounds."""
        cells = holding.unpack(held)[0]
        known = (-self._plan.holding.kinds <= cells["column"]) & (cells["column"] < self._columns)
        return bool((known & np.isfinite(cells["time"]) & np.isfinite(cells["value"])).all())

    def last_reading(self, states: States) -> Floats:
        return states.rows[:, self._plan.checks.newest]

    def last_values(self, states: States) -> Floats:
        """(M, columns) the readings at each machine's newest time."""
        held, values = self.held(states), np.full((len(states.rows), self._columns), np.nan)
        newest = held.take(held.reads & (held.time == self.last_reading(states)[held.machine]))
        values[newest.machine] = newest.values
        return values

    def newest(self, states: States) -> Floats:
        """The time of each machine's newest reading, or of a mark that came after it."""
        newest: Floats = np.fmax(self.last_reading(states), states.rows[:, self._plan.marks_until])
        return newest

    def resume_after(self, rows: Floats, oldest: Floats, newest: Floats) -> None:
        """Make machines with no readings take none from the times that they are known to have had."""
        clock_checks.resume_after(self._plan.checks, rows, oldest, newest)
        rows[:, self._plan.holding.settled] = newest


def on_a_wrong_clock(layout: Layout, clock: Clock, events: Events) -> Flags:
    """The events of a sorted log that the service would refuse for their times, or drop afterwards."""
    blocks, now = StateBlocks(), wall_clock.time()
    admission, wrong = Admission(blocks, layout, clock), np.zeros(len(events.time), np.bool_)
    firsts = np.flatnonzero(np.diff(events.machine, prepend=-1))
    stops = np.append(firsts[1:], len(wrong))
    # In a sorted log, only a history that spans the longest gap can hold one.
    doubtful = events.time[stops[: len(firsts)] - 1] - events.time[firsts] > clock.longest_gap
    for first, stop in zip(firsts[doubtful].tolist(), stops[: len(firsts)][doubtful].tolist(), strict=True):
        states, kept = blocks.blank(1), []
        for start in range(first, stop, _BATCH):
            batch = events.take(slice(start, min(start + _BATCH, stop)))
            _, settled = admission.admit(states, batch._replace(machine=np.zeros_like(batch.machine)), now)
            kept.append(settled.events.time)
        kept.append(holding.unpack(states.held)[0]["time"])
        wrong[first:stop] = ~np.isin(events.time[first:stop], np.concatenate(kept))
    return wrong
