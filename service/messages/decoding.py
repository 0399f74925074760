"""From messages to events. Each message is decoded alone, so a bad one cannot disturb its neighbours."""

from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import ValidationError, from_json

from modewatch.models.errors import InputError
from modewatch.models.events import Events
from modewatch.models.layout import Layout
from modewatch.models.records import Ints
from modewatch.models.spelling import as_text, is_group, missing_spellings, name_key, quoted
from modewatch.service.messages.envelopes import Messages, Unreadable
from modewatch.service.messages.fields import Fields, event_validator, is_plain_number, time_reader
from modewatch.service.messages.routing import Rejection, Router
from modewatch.service.status import Reason

MAX_MESSAGE_BYTES = 65_536
MAX_DEPTH = 200
"""The JSON parser's own limit."""
_CHUNK = 1024
"""Readings are moved into an array this often, while they are still in the processor's cache."""


class Decoded(NamedTuple):
    """N usable messages in their order. The dicts are keyed by position among those N."""

    events: Events
    """`events.machine` is each event's position among the messages given. A NaN time is to be counted."""
    machines: list[str]
    retirements: list[int]
    """Tombstones."""
    off: dict[int, bool]
    later_times: dict[int, float]
    """The second meaning of a local time in the hour that the clocks repeat."""
    rejections: dict[int, Rejection]
    """By position among the messages that were given."""
    unknown_fields: int


class Decoder:
    def __init__(self, layout: Layout, router: Router) -> None:
        self.router = router
        self._layout = layout
        self._fields = fields = Fields.of(layout)
        self._validator = event_validator(layout)
        self._read_time = time_reader(layout)
        self._known = frozenset(fields.names)
        by_key = {name_key(name): name for name in (layout.tag, layout.value, *fields.names)}
        self._field = lru_cache(maxsize=4096)(lambda name: by_key.get(name_key(name)))
        self._plain = np.array([is_plain_number(column, layout) for column in layout.columns], np.bool_)
        self._missing = list(missing_spellings(layout.missing)[1])
        self._blank = self._validator.validate_python({})

    def decode(self, messages: Messages) -> Decoded:
        fields, count = self._fields, len(messages.offsets)
        events = Events(
            np.arange(count),
            np.zeros(count),
            np.empty((count, len(fields.readings))),
            np.zeros(count, np.int64),
        )
        found = Decoded(events, [], [], {}, {}, {}, 0)
        unknown = sum(self._decode_chunk(messages, start, found) for start in range(0, count, _CHUNK))
        if self._missing:
            events.values[np.isin(events.values, self._missing) & self._plain] = np.nan
        self._reject_senseless(found)
        return _without_rejected(found)._replace(unknown_fields=unknown)

    def _decode_chunk(self, messages: Messages, start: int, found: Decoded) -> int:
        """Fill in `found`, as yet one row for every message, and count the unknown fields."""
        fields, router, partition = self._fields, self.router, messages.partition
        validate, read_time, width = self._validator.validate_json, self._read_time, len(self._known)
        machine_of, time_of = itemgetter(*fields.machine), itemgetter(*fields.time)
        # The marks come along so that the getter gives a tuple even for a single sensor.
        numbers_of = itemgetter(fields.marks, *fields.readings)
        checked, machines, off_field = router.checked, found.machines, fields.off
        numbers: list[float] = []
        times: list[float] = []
        unknown, rows = 0, slice(start, start + _CHUNK)
        for row, (key, value) in enumerate(
            zip(messages.keys[rows], messages.values[rows], strict=True), start
        ):
            try:
                if value is None:
                    event = self._blank
                    found.retirements.append(row)
                elif len(value) > MAX_MESSAGE_BYTES:
                    raise Rejection(
                        Reason.TOO_LARGE, f"{len(value)} bytes; the limit is {MAX_MESSAGE_BYTES}."
                    )
                elif len(event := validate(value)) > width:
                    event, strangers = self._with_other_fields(event, value)
                    unknown += strangers
                spelled, spelled_time = machine_of(event), time_of(event)
                machine = checked.get((partition, key, spelled)) or router.check(partition, key, spelled)
                if event[off_field] is not None:
                    found.off[row] = event[off_field]
                if (value is None or row in found.off) and self._is_bare(event):
                    time = 0.0
                else:
                    time, later = read_time(spelled_time)
                    if later > time:
                        found.later_times[row] = later
            except (Rejection, ValidationError, InputError) as error:
                found.rejections[row] = self._explain(error, value)
                event, machine, time = self._blank, "", 0.0
            machines.append(machine)
            times.append(time)
            numbers += numbers_of(event)
        table = np.fromiter(numbers, np.float64, len(numbers)).reshape(len(times), -1)
        found.events.time[rows], found.events.marks[rows] = times, table[:, 0]
        found.events.values[rows] = table[:, 1:]
        return unknown

    def _is_bare(self, event: dict[str, Any]) -> bool:
        """With no reading and no mark, it needs no time."""
        return not event[self._fields.marks] and all(np.isnan(event[name]) for name in self._fields.readings)

    def _with_other_fields(self, event: dict[str, Any], value: bytes) -> tuple[dict[str, Any], int]:
        """Take in the long form and known names in another spelling, and count the rest."""
        others = event.keys() - self._known
        if not any(len(name) <= 256 and self._field(name) for name in others):
            return event, len(others)
        given = from_json(value)
        named = {self._field(name[:256]) or name: held for name, held in given.items()}
        tag, reading = self._layout.tag, self._layout.value
        if tag in named.keys() - self._known and reading in named.keys() - self._known:
            name = as_text(named.pop(tag))[:256]
            named[self._field(name) or name] = named.pop(reading)
        event = self._validator.validate_python(named)
        return event, len(event) - len(self._known)

    def _explain(self, error: Rejection | ValidationError | InputError, value: bytes | None) -> Rejection:
        if isinstance(error, Rejection):
            return Rejection(error.reason, error.detail)
        if isinstance(error, InputError):
            return Rejection(Reason.BAD_TIME, f"{quoted(self._fields.time[0])}: {error}")
        if isinstance(value, Unreadable):
            return Rejection(Reason.TOO_LARGE, "a whole batch expands past 64 MiB, or predates Kafka 0.11.")
        first = error.errors(include_input=False, include_url=False)[0]
        if "recursion limit" in first["msg"]:
            return Rejection(Reason.TOO_DEEP, f"nested more than {MAX_DEPTH} deep. An event is flat.")
        if not first["loc"]:
            return Rejection(Reason.MALFORMED, f"{first['msg']}. An event is one JSON object in UTF-8.")
        field = first["loc"][0]
        if field == self._fields.off:
            return Rejection(Reason.BAD_VALUE, f"{quoted(field)} must be true or false.")
        reason = Reason.BAD_MACHINE if field in self._fields.machine else Reason.BAD_TIME
        return Rejection(reason, f"{quoted(field)} must be a text or a finite number.")

    def _reject_senseless(self, found: Decoded) -> None:
        reads = ~np.isnan(found.events.values).all(axis=1)
        bare = {*found.off, *found.retirements}
        empty = Rejection(
            Reason.EMPTY, "it holds neither a sensor that the model knows nor a maintenance mark."
        )
        for row in np.flatnonzero(~reads & (found.events.marks == 0)).tolist():
            if row not in bare:
                found.rejections.setdefault(row, empty)
        if self.router.parts > 1:
            groups = {name for name in set(found.machines) if is_group(name, self._layout)}
            vague = Rejection(
                Reason.BAD_MACHINE, f"a reading needs all of {', '.join(self._fields.machine)}."
            )
            for row in np.flatnonzero(reads).tolist():
                if found.machines[row] in groups:
                    found.rejections.setdefault(row, vague)


def _without_rejected(found: Decoded) -> Decoded:
    if not found.rejections:
        return found
    kept: Ints = np.delete(found.events.machine, list(found.rejections))
    position = {row: index for index, row in enumerate(kept.tolist())}
    return found._replace(
        events=found.events.take(kept),
        machines=[found.machines[row] for row in position],
        retirements=[position[row] for row in found.retirements if row in position],
        off={position[row]: off for row, off in found.off.items() if row in position},
        later_times={position[row]: time for row, time in found.later_times.items() if row in position},
    )
