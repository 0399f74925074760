"""Taking over partitions: restoring their state, and rebuilding what is missing or another model's."""

import logging
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from modewatch.models.errors import InputError
from modewatch.service.client.consumer import Offset, Reader
from modewatch.service.fleet.engine import Engine
from modewatch.service.fleet.rebuilding import Rebuild, helped_by
from modewatch.service.fleet.records import Signature
from modewatch.service.fleet.shard import Rows, Shard
from modewatch.service.messages.envelopes import Messages, keys_of
from modewatch.service.messages.history import History
from modewatch.service.messages.outputs import OutputWriter
from modewatch.service.streaming.session import Session
from modewatch.service.streaming.topics import REGROWN_MEND

_UNFINISHED = "rebuilding"
"""The offset's note while a first state is being written in several transactions."""
log = logging.getLogger(__name__)


@dataclass
class Holding:
    """A partition's state as of an offset."""

    shard: Shard
    committed: Offset | None
    offset: int = 0
    stale: set[str] = field(default_factory=set)
    """Machines whose stored tracker row is of no use to this model."""


class Takeover:
    def __init__(self, session: Session, engine: Engine, warm_start: History | None) -> None:
        self._session, self._engine, self._warm_start = session, engine, warm_start
        self._events, self._state = (session.settings.topic(role) for role in ("events", "state"))

    def take(self, committed: dict[int, Offset | None], in_doubt: bool) -> dict[int, Holding]:
        """The offsets must have been read first: once they are settled, no earlier owner can commit more.

        They are `in_doubt` after a hanging transaction was aborted, since its state may have been committed.
        """
        session = self._session
        holdings = {at: Holding(self._engine.new_shard(), offset) for at, offset in committed.items()}
        ends = session.admin.high_watermarks(self._state, holdings)
        with closing(Reader(session.settings)) as reader:
            for messages in reader.read(self._state, ends, session.waiting):
                self._restore(holdings[messages.partition], messages)
            for partition, holding in holdings.items():
                session.waiting()
                stored = len(holding.shard) > 0
                unfinished = not session.has_state_of(holding.committed) if holding.committed else not stored
                self._find_offset(partition, holding)
                if (
                    in_doubt
                    and (held := int(holding.shard.rows.heads["offset"].max(initial=0))) > holding.offset
                ):
                    log.warning("Partition %d resumes at its state's offset, %d.", partition, held)
                    holding.offset = held
                    holding.committed = session.commit([], {partition: held})[partition]
                rows = holding.shard.rows
                rows.estimates[:] = self._engine.estimator.present(rows.states)
                self._rebuild(reader, partition, holding, everything=unfinished)
        return holdings

    def _restore(self, holding: Holding, messages: Messages) -> None:
        records, shard = self._engine.records, holding.shard
        latest = dict(zip(messages.keys, messages.values, strict=True))
        groups: dict[Signature | None, dict[str, bytes]] = defaultdict(dict)
        ours = groups[records.signature]
        for key, record in latest.items():
            machine = (key or b"").decode(errors="replace")
            holding.stale.discard(machine)
            if record is None:
                shard.remove([machine])
            elif len(record) == records.size and record.startswith(records.prefix):
                ours[machine] = record
            elif machine:
                groups[Signature.read(record)][machine] = record
        for signature, written in groups.items():
            shard.put(self._rows(signature, written, holding.stale))

    def _rows(self, signature: Signature | None, written: dict[str, bytes], stale: set[str]) -> Rows:
        engine, machines = self._engine, list(written)
        if signature is None:
            log.warning("%s holds %d damaged records. Their machines are rebuilt.", self._state, len(written))
            stale.update(machines)
            return engine.blank(machines)
        if signature.partitions != self._session.partitions:
            raise InputError(
                f"{self._state} was written when {self._events} had {signature.partitions} partitions, "
                f"and now it has {self._session.partitions}. {REGROWN_MEND}"
            )
        heads, states = engine.records.read(signature, list(written.values()))
        if states is None:
            stale.update(machines)
            return engine.blank(machines)._replace(heads=heads)
        return Rows(machines, heads, states, np.zeros(len(machines), engine.estimator.type))

    def _find_offset(self, partition: int, holding: Holding) -> None:
        admin = self._session.admin
        oldest = admin.oldest_offsets(self._events, [partition])[partition]
        if holding.committed:
            holding.offset = holding.committed.offset
        elif len(holding.shard):
            # The broker forgets an idle group's offsets after a week. Each state record knows its own.
            holding.offset = int(holding.shard.rows.heads["offset"].max())
        else:
            holding.offset = oldest
        end = admin.high_watermarks(self._events, [partition])[partition]
        if oldest <= holding.offset <= end:
            return
        problem = (
            f"the service stopped at offset {holding.offset} of {self._events} partition {partition}, which "
            f"now runs from {oldest} to {end}: events have expired unread, or the topic was replaced"
        )
        if not self._session.settings.skip_expired:
            raise InputError(
                f"{problem}. To go on from the oldest event that is left, start with --skip-expired."
            )
        log.warning("Going on from the oldest event, although %s.", problem)
        holding.offset = oldest
        holding.committed = self._session.commit([], {partition: oldest})[partition]

    def _rebuild(self, reader: Reader, partition: int, holding: Holding, everything: bool) -> None:
        session, engine = self._session, self._engine
        warm_start = self._warm_start and self._warm_start.of(
            lambda name: engine.router.home(name) == partition
        )
        wanted = holding.stale | (helped_by(warm_start, holding.shard) if warm_start else set())
        if not (wanted or everything):
            return
        rebuild = Rebuild(engine, holding.shard, session.settings.max_machines if everything else 0)
        if warm_start:
            rebuild.take_history(warm_start, session.waiting)
        for messages in reader.read(self._events, {partition: holding.offset}, session.waiting):
            rebuild.take_messages(messages)
        wanted |= rebuild.machines - holding.shard.slots.keys() if everything else set()
        writer, left = OutputWriter(engine.estimator), len(wanted)
        for rows in rebuild.finish(wanted):
            session.waiting()
            rows.heads["offset"] = holding.offset
            left -= len(rows.machines)
            estimates = engine.estimates_of(rows)
            parcels = [
                session.parcel("state", partition, keys_of(rows.machines), engine.records.write(*rows[1:3])),
                session.parcel(
                    "estimates", partition, keys_of(estimates.machines), writer.estimates(estimates)
                ),
            ]
            note = _UNFINISHED if everything and left else ""
            holding.committed = session.commit(parcels, {partition: holding.offset}, note)[partition]
            holding.shard.put(rows)
        holding.stale.clear()
        if wanted:
            log.info("Rebuilt %d machines of partition %d.", len(wanted), partition)
