"""Making machines' states afresh from past events, for a new model or a first start."""

import time
from collections.abc import Callable, Collection, Iterator

import numpy as np

from modewatch.service.fleet.engine import Engine
from modewatch.service.fleet.roster import marks_at
from modewatch.service.fleet.shard import Rows, Shard
from modewatch.service.messages.decoding import Decoded
from modewatch.service.messages.envelopes import Messages
from modewatch.service.messages.history import History

_EVENTS_AT_ONCE = 20_000


class Rebuild:
    """Past events go to a scratch shard and announce nothing. What the heads remember is kept."""

    def __init__(self, engine: Engine, shard: Shard, room: int) -> None:
        """The shard's own machines are always rebuilt, and others while there are fewer than `room`."""
        self._engine, self._shard, self._room = engine, shard, room
        self._scratch = engine.new_shard()

    @property
    def machines(self) -> list[str]:
        return self._scratch.machines

    def take_history(self, history: History, between: Callable[[], None]) -> None:
        for start in range(0, len(history.events.time), _EVENTS_AT_ONCE):
            between()
            events = history.events.take(slice(start, start + _EVENTS_AT_ONCE))
            machines = [history.machines[index] for index in events.machine.tolist()]
            self._absorb(Decoded(events, machines, [], {}, {}, {}, 0))

    def take_messages(self, messages: Messages) -> None:
        self._absorb(self._engine.decoder.decode(messages))

    def finish(self, machines: Collection[str]) -> Iterator[Rows]:
        """These machines' new rows, a transaction's worth at a time."""
        engine, names = self._engine, sorted(machines)
        for start in range(0, len(names), engine.most_machines):
            rows = engine.blank(names[start : start + engine.most_machines])
            for row, machine in enumerate(rows.machines):
                if (slot := self._scratch.slots.get(machine)) is not None:
                    past = self._scratch.rows
                    rows.heads[row], rows.states[row] = past.heads[slot], past.states[slot]
                if (slot := self._shard.slots.get(machine)) is not None:
                    rows.heads[row] = self._shard.rows.heads[slot]
            # The tracker ignores the marks that it has met already.
            each, columns = np.arange(len(rows.heads)), len(engine.model.layout.columns)
            engine.estimator.tracker(rows.states).advance(
                marks_at(each, rows.heads["last_maintenance"], columns)
            )
            engine.settle(rows)
            # So that a machine known from logs alone can be found silent.
            rows.heads["heard_at"] = np.nan_to_num(rows.heads["heard_at"], nan=time.time())
            yield rows

    def _absorb(self, decoded: Decoded) -> None:
        self._engine.absorb(self._scratch, decoded, self._room - len(self._scratch), self._shard)


def helped_by(history: History, shard: Shard) -> set[str]:
    """The machines with a partial history whose log goes further back than their state."""
    events, first = history.events, np.full(len(history.machines), np.inf)
    reads = ~np.isnan(events.values).all(axis=1)
    np.minimum.at(first, events.machine[reads], events.time[reads])
    rows = shard.rows
    return {
        machine
        for machine, earliest in zip(history.machines, first.tolist(), strict=True)
        if (slot := shard.slots.get(machine)) is not None
        and rows.estimates["partial"][slot]
        and earliest < np.nan_to_num(rows.estimates["first_reading"][slot], nan=np.inf)
    }
