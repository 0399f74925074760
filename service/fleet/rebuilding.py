"""Making machines' states afresh from past events, for a new model or a first start."""

import time
from collections.abc import Callable, Collection, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from modewatch.models.condition.episodes import Episodes
from modewatch.models.records import Floats
from modewatch.service.fleet.engine import Engine
from modewatch.service.fleet.episodes import NewEpisodes
from modewatch.service.fleet.roster import marks_at
from modewatch.service.fleet.shard import Rows, Shard
from modewatch.service.messages.decoding import Decoded
from modewatch.service.messages.detours import Detours
from modewatch.service.messages.envelopes import Messages
from modewatch.service.messages.history import History

_EVENTS_AT_ONCE = 20_000
_JOINING_STEPS = 4
"""Events that start within this many steps of a log's end carry on from it."""


class Rebuilt(NamedTuple):
    rows: Rows
    episodes: NewEpisodes
    """What brings the episodes that were announced into line with those that are open now."""


class Rebuild:
    """Past events go to a scratch shard and announce nothing. What the heads remember is kept."""

    def __init__(self, engine: Engine, shard: Shard, room: int) -> None:
        """The shard's own machines are always rebuilt, and others while there are fewer than `room`."""
        self._engine, self._shard, self._room = engine, shard, room
        self._scratch = engine.new_shard()
        self._logged_until: dict[str, float] = {}
        self._resumed: dict[str, float] = {}
        """For the machines in the logs, the time of the first later reading among the messages."""
        self._expired: bool | None = None

    @property
    def machines(self) -> list[str]:
        return self._scratch.machines

    def take_history(self, history: History, between: Callable[[], None]) -> None:
        for start in range(0, len(history.events.time), _EVENTS_AT_ONCE):
            between()
            events = history.events.take(slice(start, start + _EVENTS_AT_ONCE))
            machines = [history.machines[index] for index in events.machine.tolist()]
            self._absorb(Decoded(events, machines, [], {}, {}, {}, 0))
        last = self._engine.tracker.admission.last_reading(self._scratch.rows.states).tolist()
        self._logged_until = {name: end for name, end in zip(self.machines, last, strict=True) if end == end}

    def take_messages(self, messages: Messages, detours: Detours) -> None:
        """All that the topic still holds, from its oldest on, after any logs."""
        if self._expired is None and messages.offsets:
            self._expired = messages.offsets[0] > 0
        decoded = self._engine.decoder.decode(detours.split(messages)[0])
        if len(self._resumed) < len(self._logged_until):
            for at in np.flatnonzero(decoded.events.reads).tolist():
                machine, moment = decoded.machines[at], float(decoded.events.time[at])
                if moment > self._logged_until.get(machine, np.inf):
                    self._resumed.setdefault(machine, moment)
        self._absorb(decoded)

    def loses_readings(self, machine: str) -> bool:
        """Whether readings that the machine has had are neither in the logs nor left on the topic."""
        return self._ends_early(machine) or self._resumes_late(machine)

    def finish(self, machines: Collection[str], served_before: bool = False) -> Iterator[Rebuilt]:
        """These machines' new rows, a transaction's worth at a time.

        If the messages were `served_before`, a machine whose record is lost has had its episodes announced.
        """
        engine, names, past = self._engine, sorted(machines), self._scratch.rows
        at_once = engine.most_machines(past.held)
        for start in range(0, len(names), at_once):
            rows = engine.blank(names[start : start + at_once])
            for row, machine in enumerate(rows.machines):
                # A history that ends early would show the machine's past as its present.
                if (slot := self._scratch.slots.get(machine)) is not None and not self._ends_early(machine):
                    rows.heads[row], rows.tracked[row], rows.held[row] = (
                        past.heads[slot],
                        past.tracked[slot],
                        past.held[slot],
                    )
                if (slot := self._shard.slots.get(machine)) is not None:
                    rows.heads[row] = self._shard.rows.heads[slot]
            told = np.isnan(rows.heads["heard_at"]) & (served_before and self._expired is not None)
            self._complete(rows)
            concerned, news = engine.announce_episodes(rows, Episodes.join([]))
            untold = ~told[news.machine]
            yield Rebuilt(rows, NewEpisodes(list(compress(concerned, untold)), news.take(untold)))

    def _ends_early(self, machine: str) -> bool:
        if (known := self._shard.slots.get(machine)) is None or (
            slot := self._scratch.slots.get(machine)
        ) is None:
            return False
        end = self._engine.tracker.admission.last_reading(self._scratch.rows.states)[slot]
        # A new model may not read the very last tag.
        return bool(end < self._shard.rows.heads["last_reading"][known] - self._engine.model.clock.step / 2)

    def _resumes_late(self, machine: str) -> bool:
        joined = self._logged_until.get(machine, np.nan) + _JOINING_STEPS * self._engine.model.clock.step
        return bool(self._expired) and self._resumed.get(machine, np.nan) > joined

    def _complete(self, rows: Rows) -> None:
        """Add what the heads know and the events no longer show."""
        engine, heads, now = self._engine, rows.heads, time.time()
        tracker, each, columns = engine.tracker, np.arange(len(heads)), len(engine.model.layout.columns)
        # The tracker ignores the marks that it has met already.
        tracker.receive(rows.states, marks_at(each, heads["last_maintenance"], columns), now)
        tracker.resume_after(rows.states, heads["first_reading"], heads["last_reading"])

        logged = np.array([self._logged_until.get(machine, np.nan) for machine in rows.machines])
        # Another model may date the same change a little later in its step.
        announced = np.fmax.reduce(heads["change_times"], axis=1) + 0.99 * engine.model.clock.step
        heads["quiet_until"] = np.fmax.reduce(
            [heads["quiet_until"], announced, np.where(logged <= heads["last_reading"], np.nan, logged)]
        )
        resumed = np.array([self._resumed[m] if self._resumes_late(m) else np.nan for m in rows.machines])
        if engine.model.kinds and not np.isnan(resumed).all():
            renewals = tracker.outlook(rows.states).last_maintenance[:, tracker.renews]
            tracker.mark_partial(rows.states, np.fmax.reduce(renewals, axis=1, initial=-np.inf) < resumed)
        # The doubt from any earlier rebuild must not colour the estimates.
        heads["episode_doubt"] = np.nan
        engine.settle(rows)
        engine.ledger.set_adrift(heads, self._steps_seen(rows, resumed))
        engine.ledger.show_carried(heads, rows.estimates)
        # So that a machine known from logs alone can be found silent.
        heads["heard_at"] = np.nan_to_num(heads["heard_at"], nan=now)

    def _steps_seen(self, rows: Rows, resumed: Floats) -> Floats:
        """How many of each machine's latest steps the rebuild had without a break. Infinite if it had all."""
        heads, estimates, step = rows.heads, rows.estimates, self._engine.model.clock.step
        since = np.fmax(estimates["first_reading"], resumed)
        lately = np.minimum(estimates["steps"], (estimates["last_reading"] - since) / step)
        # The count starts again with each life, which says nothing of what came before an older episode.
        seen = np.fmax(lately, (heads["episode_start"] - since) / step)
        return np.where(since <= heads["first_reading"] + step, np.inf, seen)

    def _absorb(self, decoded: Decoded) -> None:
        self._engine.absorb(self._scratch, decoded, self._room - len(self._scratch), self._shard)


def helped_by(history: History, shard: Shard) -> set[str]:
    """The machines with a partial history whose log goes further back than their state."""
    events, first = history.events, np.full(len(history.machines), np.inf)
    reads = events.reads
    np.minimum.at(first, events.machine[reads], events.time[reads])
    rows = shard.rows
    return {
        machine
        for machine, earliest in zip(history.machines, first.tolist(), strict=True)
        if (slot := shard.slots.get(machine)) is not None
        and rows.estimates["partial"][slot]
        and earliest < np.nan_to_num(rows.estimates["first_reading"][slot], nan=np.inf)
    }
