"""Taking over partitions: restoring their state, and rebuilding what is missing or another model's."""

import logging
from contextlib import closing
from dataclasses import dataclass, field

from modewatch.models.errors import InputError
from modewatch.service.client.consumer import Offset, Reader
from modewatch.service.fleet.engine import Engine
from modewatch.service.fleet.rebuilding import Rebuild, helped_by
from modewatch.service.fleet.records import OtherPartitions
from modewatch.service.fleet.shard import Shard
from modewatch.service.messages.detours import Detours
from modewatch.service.messages.envelopes import Messages, Parcel, Place, keys_of
from modewatch.service.messages.history import History
from modewatch.service.streaming.outputs import OutputWriter
from modewatch.service.streaming.session import Session
from modewatch.service.streaming.topics import REGROWN_FIX

_UNFINISHED = "rebuilding"
"""The offset's note while a first state is being written in several transactions."""
log = logging.getLogger(__name__)


@dataclass
class OwnedPartition:
    """A partition's state as of an offset."""

    shard: Shard
    committed: Offset | None
    offset: int = 0
    stale: set[str] = field(default_factory=set)
    """Machines whose stored tracker row is of no use to this model."""
    detours: Detours = field(default_factory=Detours)


class Takeover:
    def __init__(self, session: Session, engine: Engine, warm_start: History | None) -> None:
        self._session, self._engine, self._warm_start = session, engine, warm_start
        self._events, self._state = (session.settings.topic(role) for role in ("events", "state"))

    def take(self, committed: dict[int, Offset | None], in_doubt: bool) -> dict[int, OwnedPartition]:
        """The offsets must have been read first: once they are settled, no earlier owner can commit more.

        They are `in_doubt` after a hanging transaction was aborted, since its state may have been committed.
        """
        session = self._session
        partitions = {
            at: OwnedPartition(self._engine.new_shard(), offset) for at, offset in committed.items()
        }
        ends = session.admin.high_watermarks(self._state, partitions)
        with closing(Reader(session.settings)) as reader:
            for messages in reader.read(self._state, ends, session.waiting):
                self._restore(partitions[messages.partition], messages)
            for partition, owned in partitions.items():
                session.waiting()
                stored = len(owned.shard) > 0
                unfinished = not session.has_state_of(owned.committed) if owned.committed else not stored
                owned.detours = Detours.from_note(owned.committed.note if owned.committed else "")
                self._find_offset(partition, owned)
                if in_doubt and (held := int(owned.shard.rows.heads["offset"].max(initial=0))) > owned.offset:
                    log.warning("Partition %d resumes at its state's offset, %d.", partition, held)
                    owned.offset = held
                    self._commit([], partition, owned)
                self._engine.estimate(owned.shard.rows)
                self._rebuild(reader, partition, owned, everything=unfinished)
        return partitions

    def _restore(self, owned: OwnedPartition, messages: Messages) -> None:
        names = [(key or b"").decode(errors="replace") for key in messages.keys]
        latest = dict(zip(names, messages.values, strict=True))
        owned.shard.remove(machine for machine, record in latest.items() if record is None)
        try:
            rows, stale = self._engine.restore(
                {m: record for m, record in latest.items() if m and record is not None}
            )
        except OtherPartitions as error:
            raise InputError(
                f"{self._state} was written when {self._events} had {error.partitions} partitions, "
                f"and now it has {self._session.partitions}. {REGROWN_FIX}"
            ) from None
        owned.shard.put(rows)
        owned.stale.difference_update(latest)
        owned.stale.update(stale)

    def _find_offset(self, partition: int, owned: OwnedPartition) -> None:
        admin = self._session.admin
        oldest = admin.oldest_offsets(self._events, [partition])[partition]
        if owned.committed:
            owned.offset = owned.committed.offset
        elif len(owned.shard):
            # The broker forgets an idle group's offsets after a week. Each state record knows its own.
            owned.offset = int(owned.shard.rows.heads["offset"].max())
        else:
            owned.offset = oldest
        end = admin.high_watermarks(self._events, [partition])[partition]
        if oldest <= owned.offset <= end:
            return
        self._session.accept_expiry(Place(self._events, partition), owned.offset, oldest, end)
        owned.offset = oldest
        # In a topic that was replaced, the old offsets mean nothing.
        owned.detours = Detours()
        self._commit([], partition, owned)

    def _commit(self, parcels: list[Parcel], partition: int, owned: OwnedPartition, note: str = "") -> None:
        offsets = {partition: (owned.offset, owned.detours)}
        owned.committed = self._session.commit(parcels, offsets, note=note)[partition]

    def _rebuild(self, reader: Reader, partition: int, owned: OwnedPartition, everything: bool) -> None:
        session, engine = self._session, self._engine
        warm_start = self._warm_start and self._warm_start.of(
            lambda name: engine.router.home(name) == partition
        )
        helped = helped_by(warm_start, owned.shard) if warm_start else set()
        if not (owned.stale or helped or everything):
            return
        rebuild = Rebuild(engine, owned.shard, session.settings.max_machines if everything else 0)
        if warm_start:
            rebuild.take_history(warm_start, session.waiting)
        for messages in reader.read(self._events, {partition: owned.offset}, session.waiting):
            rebuild.take_messages(messages, owned.detours)
        # A state that holds readings which the rebuild lacks is better left as it is.
        wanted = owned.stale | {machine for machine in helped if not rebuild.loses_readings(machine)}
        wanted |= rebuild.machines - owned.shard.slots.keys() if everything else set()
        writer, left = OutputWriter(engine.served), len(wanted)
        # An offset with no note was set by someone else.
        served_before = owned.committed is None or bool(owned.committed.note)
        for rows, episodes in rebuild.finish(wanted, served_before):
            session.waiting()
            rows.heads["offset"] = owned.offset
            left -= len(rows.machines)
            estimates = engine.estimates_of(rows)
            parcels = [
                session.parcel(
                    "state", partition, keys_of(rows.machines), engine.records.write(rows.heads, rows.states)
                ),
                session.parcel(
                    "estimates", partition, keys_of(estimates.machines), writer.estimates(estimates)
                ),
                session.parcel("episodes", partition, keys_of(episodes.machines), writer.episodes(episodes)),
            ]
            self._commit(parcels, partition, owned, _UNFINISHED if everything and left else "")
            owned.shard.put(rows)
        owned.stale.clear()
        if wanted:
            log.info("Rebuilt %d machines of partition %d.", len(wanted), partition)
