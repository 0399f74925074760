"""The events topic as a log: one row for each machine and time, with texts as they were sent."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from modewatch.models.model_file import Model
from modewatch.models.records import Flags, Ints
from modewatch.models.schema.events import UNSEEN_CATEGORY, Events
from modewatch.models.schema.layout import MACHINE_SEPARATOR, Layout
from modewatch.models.schema.marks import format_marks
from modewatch.models.schema.spelling import as_text, natural_order
from modewatch.models.tracking.tracker import Tracker
from modewatch.service.fleet.roster import Lineup
from modewatch.service.fleet.timing import complete_times
from modewatch.service.messages.decoding import Decoder
from modewatch.service.messages.envelopes import Messages
from modewatch.service.messages.names import Names
from modewatch.service.messages.routing import Router


class SeenLog(NamedTuple):
    machine: dict[str, NDArray[Any]]
    time: NDArray[Any]
    cells: dict[str, NDArray[Any]]
    """The readings and the maintenance. Texts are objects, with None for an empty cell."""
    machines: int
    unreadable: int
    """Messages that gave no event."""


class _Collected:
    def __init__(self, layout: Layout, router: Router) -> None:
        self._layout, self._decoder, self._names = layout, Decoder(layout, router), Names(layout)
        self.machines: dict[str, int] = {}
        self.parts = [self._decoder.decode(Messages(0, [], [], [])).events]
        self.later_times: dict[int, float] = {}
        self.unseen: dict[int, dict[str, Any]] = {}
        """The fields of the events that hold a text which the model has no code for."""
        self.count = self.unreadable = 0

    def add(self, messages: Messages) -> None:
        decoded = self._decoder.decode(messages)
        events = decoded.events
        self.unreadable += len(messages.offsets) - len(events.time)
        worded = [at for at, column in enumerate(self._layout.columns) if column.categories is not None]
        for at in np.flatnonzero((events.values[:, worded] == UNSEEN_CATEGORY).any(axis=1)).tolist():
            given = from_json(messages.values[events.machine[at]] or b"")
            self.unseen[self.count + at] = self._names.as_fields(given)
        self.later_times.update((self.count + at, time) for at, time in decoded.later_times.items())
        numbers = [self.machines.setdefault(name, len(self.machines)) for name in decoded.machines]
        self.parts.append(events._replace(machine=np.array(numbers, np.int64)))
        self.count += len(numbers)


def seen_log(model: Model, router: Router, topic: Iterable[Messages]) -> SeenLog:
    """Late readings are in it too. Of two values for one sensor and time, the first stays."""
    layout, found = model.layout, _Collected(model.layout, router)
    for messages in topic:
        found.add(messages)
    events, machines = Events._make(map(np.concatenate, zip(*found.parts, strict=True))), list(found.machines)
    found.parts.clear()
    if found.later_times or np.isnan(events.time).any():
        tracker = Tracker(model)
        complete_times(
            Lineup(events, np.arange(found.count)), found.later_times, tracker, tracker.start(machines)
        )
    rank = np.argsort(sorted(range(len(machines)), key=lambda at: natural_order(machines[at])))
    order = np.lexsort((events.time, rank[events.machine]))
    order = order[(events.reads | (events.marks != 0))[order]]
    machine, time = events.machine[order], events.time[order]
    is_new = np.ones(len(order), np.bool_)
    is_new[1:] = (machine[1:] != machine[:-1]) | (time[1:] != time[:-1])
    rows, count = np.cumsum(is_new) - 1, int(is_new.sum())

    cells = {}
    for at, column in enumerate(layout.columns):
        values = events.values[:, at] / layout.rows.scale(column.name)
        first = _first(order, rows, count, ~np.isnan(values))
        cells[column.name] = np.append(values, np.nan)[first]
        if column.categories is not None:
            codes = cells[column.name]
            texts = np.array([*column.categories, None], object)[
                np.nan_to_num(codes, nan=-1).astype(np.int64)
            ]
            for row in np.flatnonzero(codes == UNSEEN_CATEGORY).tolist():
                texts[row] = as_text(found.unseen[first[row]][column.name])
            cells[column.name] = texts
    fields = Names(layout).fields
    if layout.kinds:
        marks = np.zeros(count, np.int64)
        np.bitwise_or.at(marks, rows, events.marks[order])
        distinct, which = np.unique(marks, return_inverse=True)
        cells[fields.marks] = np.array([format_marks(m, layout) or None for m in distinct.tolist()], object)[
            which
        ]
    parts = [_parts(name, len(fields.machine)) for name in machines]
    named = np.array(parts, object).reshape(len(machines), len(fields.machine))[machine[is_new]]
    return SeenLog(
        dict(zip(fields.machine, named.T, strict=True)),
        time[is_new],
        cells,
        len(np.unique(machine)),
        found.unreadable,
    )


def _first(order: Ints, rows: Ints, count: int, holds: Flags) -> Ints:
    """For each row, the first event that holds a value, or -1."""
    first = np.full(count, -1)
    present, at = np.unique(rows[holds[order]], return_index=True)
    first[present] = order[holds[order]][at]
    return first


def _parts(machine: str, count: int) -> list[str | None]:
    if count == 1:
        return [machine]
    return [part.replace("%2F", MACHINE_SEPARATOR) or None for part in machine.split(MACHINE_SEPARATOR)]
