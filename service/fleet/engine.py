"""What a batch of messages does to a shard. It works on a copy, which takes effect only once committed."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.events import Events, Verdict
from modewatch.models.schema.spelling import is_group
from modewatch.models.tracking.tracker import Change
from modewatch.service.fleet import outcomes
from modewatch.service.fleet.estimator import Estimator
from modewatch.service.fleet.records import REMEMBERED_CHANGES, RecordFormat, Table
from modewatch.service.fleet.roster import NO_ROOM, NO_SOURCE, Lineup, Roster
from modewatch.service.fleet.shard import Rows, Shard
from modewatch.service.fleet.timing import complete_times
from modewatch.service.messages.decoding import Decoded, Decoder
from modewatch.service.messages.envelopes import Messages
from modewatch.service.messages.routing import Rejection, Router
from modewatch.service.status import Counters, Reason

_REJECTIONS = {
    Verdict.LATE: Rejection(
        Reason.LATE, "its readings are older than the machine's newest. A mark still counts."
    ),
    Verdict.CONFLICTING: Rejection(
        Reason.CONFLICTING, "a sensor already has another value for this time. A mark still counts."
    ),
    Verdict.CLOCK_JUMP: Rejection(Reason.CLOCK_JUMP, "its time is too far from the machine's others."),
}
_FULL = Rejection(Reason.TOO_MANY_MACHINES, "raise --max-machines, add a replica, or retire old machines.")
_BATCH = 4096
_STATE_BYTES = 3 << 20


class Announcement(NamedTuple):
    machine: str
    time: float
    change: Change


class Estimates(NamedTuple):
    machines: list[str]
    table: Table
    off: Flags


class Result(NamedTuple):
    rows: Rows
    """The machines whose state must be stored."""
    retired: list[str]
    estimates: Estimates
    announcements: list[Announcement]
    rejections: dict[int, Rejection]
    """By position among the messages."""
    counters: Counters
    room: int
    """How many more machines this replica may take on."""

    def apply(self, shard: Shard) -> None:
        shard.remove(self.retired)
        shard.put(self.rows)


class Engine:
    def __init__(self, estimator: Estimator, router: Router, every_event: bool = False) -> None:
        self.estimator, self.model, self.router = estimator, estimator.model, router
        self.decoder = Decoder(self.model.layout, router)
        self.records = RecordFormat(self.model, estimator.width, router.partitions)
        self.most_machines = max(100, _STATE_BYTES // self.records.size)
        """How many machines one transaction should hold."""
        self.every_event = every_event
        self._sensors = {sensor.name: index for index, sensor in enumerate(self.model.sensors)}

    def new_shard(self) -> Shard:
        return Shard(self.estimator, self.records, self.router)

    def blank(self, machines: list[str]) -> Rows:
        return Rows(
            machines, *self.records.blank(len(machines)), np.zeros(len(machines), self.estimator.type)
        )

    def process(self, shard: Shard, messages: Messages, room: int, now: float) -> Result:
        decoded = self.decoder.decode(messages)
        roster, (events, sources), rows = self._prepare(shard, decoded, room)
        rejections = dict(decoded.rejections)
        if (crowded := events.machine == NO_ROOM).any():
            rejections.update(dict.fromkeys(decoded.events.machine[sources[crowded]].tolist(), _FULL))
            events, sources = events.take(~crowded), sources[~crowded]
        verdicts, changes, each = self._track(rows, events)
        counters = Counters(messages=len(messages.offsets), unknown_fields=decoded.unknown_fields)
        counters.repeated = _explain(verdicts, sources, decoded, rejections)
        counters.rejected = Counter(rejection.reason for rejection in rejections.values())
        counters.changes, counters.retired = len(changes), len(roster.retired)
        if roster.retired:
            # So that machines that come and go leave nothing behind.
            self.router.clear()

        # A mark counts even on a late or conflicting reading.
        marked = (events.marks != 0) & (verdicts != Verdict.REPEATED) & (verdicts != Verdict.CLOCK_JUMP)
        switched = np.isin(sources, list(decoded.off)) & ~np.isin(verdicts, [*_REJECTIONS, Verdict.REPEATED])
        news = np.flatnonzero((verdicts == Verdict.ACCEPTED) | marked | switched)
        rows.heads["heard_at"][events.machine[news]] = now
        rows.heads["offset"] = messages.offsets[-1] + 1
        _switch(
            rows.heads, events, sources, np.flatnonzero((verdicts == Verdict.ACCEPTED) | switched), decoded
        )
        announcements = self._announce(rows, events, changes, now)
        if self.model.forecasts:
            judged = news if self.model.layout.interval else np.flatnonzero(marked)
            outcomes.judge(self.model, rows.heads, events.take(judged), counters)
        self.settle(rows, roster.group_marks)

        fresh = np.zeros(len(rows.machines), np.bool_)
        fresh[events.machine[news]] = True
        if self.every_event:
            # A reading's own estimate is the newest, unless a mark or a switch came with it or after.
            fresh[events.machine[news]] = (marked | switched)[news]
        alive = np.array(sorted(roster.values()), np.int64)
        estimates = self._to_publish(rows, alive[fresh[alive]], each)
        kept = rows if len(alive) == len(rows.machines) else rows.take(alive)
        return Result(
            kept, sorted(roster.retired), estimates, announcements, rejections, counters, roster.room
        )

    def absorb(self, shard: Shard, decoded: Decoded, room: int, past: Shard) -> None:
        """Take past events straight into a shard, announcing nothing. Its estimates are left to `settle`."""
        roster, (events, _), rows = self._prepare(shard, decoded, room, past)
        self.estimator.tracker(rows.states).advance(events.take(events.machine != NO_ROOM), changes=False)
        for group, times in roster.group_marks.items():
            rows.heads["last_maintenance"][roster[group]] = times
        shard.remove(roster.retired)
        shard.put(rows.take(np.array(list(roster.values()), np.int64)))

    def settle(self, rows: Rows, group_marks: dict[str, Floats] | None = None) -> None:
        """Bring the estimates and the heads up to the tracker's rows."""
        heads, estimates = rows.heads, rows.estimates
        estimates[:] = self.estimator.present(rows.states)
        read = ~np.isnan(estimates["last_reading"])
        heads["last_reading"][read] = estimates["last_reading"][read]
        heads["first_reading"] = np.fmin(heads["first_reading"], estimates["first_reading"])
        known = estimates["last_maintenance"]
        heads["last_maintenance"] = np.where(np.isnan(known), heads["last_maintenance"], known)
        if group_marks:
            for row, machine in enumerate(rows.machines):
                if machine in group_marks:
                    heads["last_maintenance"][row] = group_marks[machine]
        if self.model.forecasts:
            outcomes.note_warnings(self.model, heads, estimates)

    def _prepare(
        self, shard: Shard, decoded: Decoded, room: int, past: Shard | None = None
    ) -> tuple[Roster, Lineup, Rows]:
        roster = Roster(self.model, shard, self.router, room, past)
        lineup = roster.line_up(decoded)
        slots = np.array(roster.slots, np.int64)
        if (slots >= 0).all():
            rows = shard.rows.take(slots)
        else:
            rows, known = self.blank(roster.machines), np.flatnonzero(slots >= 0)
            for array, held in zip(rows[1:], shard.rows.take(slots[known])[1:], strict=True):
                array[known] = held
        if decoded.later_times or np.isnan(decoded.events.time).any():
            newest = self.estimator.present(rows.states)["time"]
            complete_times(lineup, decoded.later_times, newest, self.model.layout)
        return roster, lineup, rows

    def _track(self, rows: Rows, events: Events) -> tuple[Ints, list[Change], list[tuple[Ints, Table]]]:
        """Verdicts, changes, and if every event is to have an estimate, the readings' rows and estimates."""
        tracker = self.estimator.tracker(rows.states)
        verdicts, changes, each = np.empty(len(events.time), np.int64), [], []
        for start in range(0, len(verdicts), _BATCH):
            piece = events.take(slice(start, start + _BATCH))
            tracked = tracker.advance(piece, outlook=self.every_event)
            verdicts[start : start + _BATCH] = tracked.verdict
            changes += [change._replace(event=start + change.event) for change in tracked.changes]
            if tracked.outlook is not None:
                each.append((piece.machine[tracked.read], self.estimator.estimate(tracked.outlook)))
        return verdicts, changes, each

    def _announce(self, rows: Rows, events: Events, changes: list[Change], now: float) -> list[Announcement]:
        """Enter the changes in their machines' heads."""
        heads, at = rows.heads, [change.event for change in changes]
        counts, times, modes = heads["changes"], heads["change_times"], heads["change_modes"]
        latest, announcements = {}, []
        for row, time, change in zip(
            events.machine[at].tolist(), events.time[at].tolist(), changes, strict=True
        ):
            place = counts[row] % REMEMBERED_CHANGES
            times[row, place], modes[row, place, 0], modes[row, place, 1] = time, change.before, change.after
            counts[row] += 1
            latest[row] = change.drivers
            announcements.append(Announcement(rows.machines[row], time, change))
        heads["entered_at"][events.machine[at], [change.after for change in changes]] = now
        heads["changed_at"][list(latest)], heads["drivers"][list(latest)] = now, -1
        for row, drivers in latest.items():
            heads["drivers"][row, : len(drivers)] = [self._sensors[name] for name in drivers]
        return announcements

    def estimates_of(self, rows: Rows) -> Estimates:
        return self._to_publish(rows, np.arange(len(rows.machines)), [])

    def _to_publish(self, rows: Rows, fresh: Ints, each: list[tuple[Ints, Table]]) -> Estimates:
        if self.router.parts > 1:
            fresh = fresh[[not is_group(rows.machines[row], self.model.layout) for row in fresh.tolist()]]
        which = np.concatenate([*(read for read, _ in each), fresh])
        table = np.concatenate([*(table for _, table in each), rows.estimates.take(fresh)])
        off = np.concatenate([np.zeros(len(which) - len(fresh), np.bool_), rows.heads["off"][fresh]])
        return Estimates([rows.machines[row] for row in which.tolist()], table, off)


def _explain(verdicts: Ints, sources: Ints, decoded: Decoded, rejections: dict[int, Rejection]) -> int:
    """Add the tracker's refusals, and count the repeats. A group's mark is used if any member uses it."""
    own = sources != NO_SOURCE
    best = np.full(len(decoded.machines), Verdict.EMPTY)
    np.minimum.at(best, sources[own], verdicts[own])
    for verdict, rejection in _REJECTIONS.items():
        rejections.update(dict.fromkeys(decoded.events.machine[best == verdict].tolist(), rejection))
    return int((best == Verdict.REPEATED).sum())


def _switch(heads: Table, events: Events, sources: Ints, taken: Ints, decoded: Decoded) -> None:
    """A machine is off from saying so until its next reading."""
    if not decoded.off and not heads["off"].any():
        return
    reads = np.asarray(~np.isnan(events.values).all(axis=1))
    for at in taken.tolist():
        off = decoded.off.get(int(sources[at]), False if reads[at] else None)
        if off is not None:
            heads["off"][events.machine[at]] = off
