"""The event loop on Kafka. Each turn is one transaction:

1. Fetch until the commit interval has passed or the batch is full.
2. Advance copies of the batch's machines. What is committed stays as it is.
3. Write their states, estimates, changes, episodes and rejects, and the input offsets under the
   group's generation. Add the events that must be rerouted, and those taken from the sources.
4. Commit. The broker refuses if another replica has been given the partitions since.
5. Only now put the copies in place, where HTTP sees them.

Any error ends the session. The next one fences the old producer, which settles its transaction one way or
the other. It then reads the group's offsets, writes that outcome's markers in case the broker did not,
restores each partition whose offset is not the very one last committed here, and rewinds.
"""

import logging
import threading
import time
import uuid
from contextlib import ExitStack, suppress

import numpy as np

from modewatch.service.client.connection import Interrupted
from modewatch.service.client.consumer import Rebalanced
from modewatch.service.client.partitioners import HASHES
from modewatch.service.fleet.engine import Engine, Result
from modewatch.service.fleet.shard import Rows
from modewatch.service.messages.envelopes import Messages, Parcel, keys_of
from modewatch.service.messages.routing import Router
from modewatch.service.monitor import Monitor
from modewatch.service.reloading import ModelSource
from modewatch.service.settings import ServeSettings
from modewatch.service.sources.merging import compile_merge
from modewatch.service.status import Counters, Reason
from modewatch.service.streaming.backlog import Backlog
from modewatch.service.streaming.intake import Formats, Intake, Taken
from modewatch.service.streaming.outputs import OutputWriter
from modewatch.service.streaming.rerouting import Rerouter
from modewatch.service.streaming.session import Hanging, Session, Stopped, Writer
from modewatch.service.streaming.takeover import OwnedPartition, Takeover

_FOLLOWING, _WAITING = "following the topic", "waiting for the broker"
_RETRY_SECONDS = 0.5
_LONGEST_POLL = 0.2
_QUIET_SECONDS = 60
"""A complaint of one kind is logged no more often than this."""
log = logging.getLogger(__name__)


class Stream:
    def __init__(
        self,
        settings: ServeSettings,
        models: ModelSource,
        monitor: Monitor,
        stop: threading.Event,
        formats: Formats,
    ) -> None:
        self._settings, self._models, self._monitor, self._stop = settings, models, monitor, stop
        self._formats = formats
        name = f"{settings.topic_prefix}-{settings.instance_id or uuid.uuid4()}"
        # An earlier process of this name may have died inside a transaction.
        self._writer = Writer(name, {} if settings.instance_id else None)
        self._owned: dict[int, OwnedPartition] = {}
        self._complained: dict[str, float] = {}
        self._engine: Engine | None = None
        self._offsets_in_doubt = False

    def run(self) -> None:
        self._monitor.report(_WAITING)
        compile_merge()
        while not self._stop.is_set():
            with ExitStack() as cleanup, suppress(Stopped):
                try:
                    session = Session(
                        self._settings, self._writer, self._monitor, self._stop, cleanup, self._complain
                    )
                    while not self._stop.is_set():
                        with suppress(Rebalanced):
                            self._serve_assignment(session)
                except Interrupted as error:
                    self._monitor.report(_WAITING)
                    hanging = isinstance(error, Hanging)
                    self._complain("hanging" if hanging else "broker", f"Waiting for the broker: {error}.")
                    if hanging:
                        self._owned, self._offsets_in_doubt = {}, True
            self._stop.wait(_RETRY_SECONDS)
        self._monitor.report("stopping")

    def _serve_assignment(self, session: Session) -> None:
        """Until the partitions, the sources' partitions or the model change."""
        member = session.member
        while member.partitions is None:
            self._monitor.report("joining the group")
            member.poll(_LONGEST_POLL)
            session.waiting()
        member.pause()
        loaded = self._models.current
        engine = self._engine
        if not engine or engine.served is not loaded.served or engine.router.partitions != session.partitions:
            router = Router(
                loaded.served.model.layout, session.partitions, HASHES[self._settings.partitioner]
            )
            engine = self._engine = Engine(loaded.served, router, self._settings.every_event)
            self._owned = {}

        self._monitor.report("restoring")
        began, wanted = time.monotonic(), member.partitions
        committed = session.settled_offsets()
        events = self._settings.topic("events")
        oldest = session.admin.oldest_offsets(events, wanted)
        ends = session.admin.high_watermarks(events, wanted)
        self._owned = {
            at: owned
            for at, owned in self._owned.items()
            if at in wanted
            and owned.committed
            and owned.committed == committed.get(at)
            and session.has_state_of(owned.committed)
            and oldest[at] <= owned.offset <= ends[at]
        }
        if missing := {at: committed.get(at) for at in wanted if at not in self._owned}:
            self._owned |= Takeover(session, engine, loaded.warm_start).take(missing, self._offsets_in_doubt)
            self._offsets_in_doubt = False
            self._monitor.count(Counters(restores=1))
        intake = None
        if 0 in wanted and (self._formats or session.may_reroute):
            intake = Intake(session, self._formats, engine.model.layout, engine.router, self._complain)
        member.start(self._offsets())
        self._monitor.lag, self._monitor.sources = 0, {}
        session.check(self._offsets())
        shards = {at: owned.shard for at, owned in self._owned.items()}
        self._monitor.show(engine.served, shards, session.partitions)
        self._monitor.report(_FOLLOWING, ready=True)
        self._complained.pop("broker", None)
        machines, seconds = sum(map(len, shards.values())), time.monotonic() - began
        log.info("Following partitions %s, with %d machines restored in %.1f s.", wanted, machines, seconds)
        self._follow(session, engine, intake)

    def _follow(self, session: Session, engine: Engine, intake: Intake | None) -> None:
        settings, writer = self._settings, OutputWriter(engine.served)
        held = [owned.shard.rows.held for owned in self._owned.values()]
        backlog = Backlog(min(map(engine.most_machines, held or [engine.blank([]).held])), engine.every_event)
        rerouter, due = Rerouter(engine, self._owned, session.may_reroute), time.monotonic()
        while not self._stop.is_set() and self._models.current.served is engine.served:
            self._fill(session, backlog, due, intake.patience if intake else _LONGEST_POLL)
            batch, offsets = backlog.take(session.member.positions())
            taken = intake.take() if intake else Taken([], {}, [])
            if offsets != self._offsets() or taken.offsets:
                due = time.monotonic() + settings.commit_interval
                written = self._commit(session, rerouter, writer, batch, offsets, taken)
                if batch:
                    cells = np.concatenate([rows.held for rows in written] or [engine.blank([]).held])
                    count = sum(len(messages.offsets) for messages in batch)
                    backlog.learn(count, len(cells), engine.most_machines(cells))
            answers = session.watch(self._offsets())
            self._monitor.report(_FOLLOWING if answers else _WAITING, ready=answers)
            if intake:
                self._monitor.sources = intake.health
                if intake.is_outdated:
                    return

    def _fill(self, session: Session, backlog: Backlog, due: float, patience: float) -> None:
        """Wait for the commit's turn. While the broker has more, go on: large batches catch up faster."""
        member = session.member
        if not backlog.is_full:
            backlog.add(member.poll(min(patience, _LONGEST_POLL)))
        while not (backlog.is_full or self._stop.is_set()):
            wait, behind = due - time.monotonic(), member.is_far_behind()
            if wait <= 0 and not behind:
                return
            backlog.add(fetched := member.poll(_LONGEST_POLL if behind else min(wait, _LONGEST_POLL)))
            if wait <= 0 and not fetched:
                return

    def _commit(
        self,
        session: Session,
        rerouter: Rerouter,
        writer: OutputWriter,
        batch: list[Messages],
        offsets: dict[int, int],
        taken: Taken,
    ) -> list[Rows]:
        """Returns the machines whose states it wrote."""
        began, owned = time.monotonic(), self._owned
        room = self._settings.max_machines - sum(len(each.shard) for each in owned.values())
        done = rerouter.process(batch, room, caught_up=not session.member.is_far_behind())
        parcels = [*taken.parcels, *(session.parcel("rerouted", m.partition, *m[2:]) for m in done.rerouted)]
        for messages, result in done.results:
            parcels += _parcels(session, rerouter.engine, writer, messages, result)
        if done.rerouted or any(
            Reason.WRONG_PARTITION in result.counters.rejected for _, result in done.results
        ):
            # If the topic has just grown, these messages are in their place and must not be used up.
            session.check({})
        # The first partition's note tells the next session whether the sources' share was committed.
        moved = {
            at: (offset, done.detours[at])
            for at, offset in offsets.items()
            if (offset, done.detours[at]) != (owned[at].offset, owned[at].detours)
            or (at == 0 and taken.offsets)
        }
        for at, committed in session.commit(parcels, moved, taken.offsets).items():
            owned[at].committed, (owned[at].offset, owned[at].detours) = committed, moved[at]
        results = [(owned[messages.partition].shard, result) for messages, result in done.results]
        counts = [*taken.counts, Counters(rerouted=sum(len(m.offsets) for m in done.rerouted))]
        self._monitor.commit(results, time.monotonic() - began, counts)
        return [result.rows for _, result in results]

    def _offsets(self) -> dict[int, int]:
        return {partition: owned.offset for partition, owned in self._owned.items()}

    def _complain(self, kind: str, message: str) -> None:
        if time.monotonic() >= self._complained.get(kind, 0.0):
            self._complained[kind] = time.monotonic() + _QUIET_SECONDS
            log.warning("%s", message)


def _parcels(
    session: Session, engine: Engine, writer: OutputWriter, messages: Messages, result: Result
) -> list[Parcel]:
    partition, rows = messages.partition, result.rows
    gone = keys_of(sorted(set(result.retired).difference(rows.machines)))
    changed = [announcement.machine for announcement in result.announcements]
    return [
        session.parcel(
            "state", partition, keys_of(rows.machines), engine.records.write(rows.heads, rows.states)
        ),
        session.parcel(
            "estimates", partition, keys_of(result.estimates.machines), writer.estimates(result.estimates)
        ),
        *(session.parcel(role, partition, gone, [None] * len(gone)) for role in ("state", "estimates")),
        session.parcel("changes", partition, keys_of(changed), writer.changes(result.announcements)),
        session.parcel(
            "episodes", partition, keys_of(result.episodes.machines), writer.episodes(result.episodes)
        ),
        session.rejects(session.settings.topic("events"), messages, result.rejections),
    ]
