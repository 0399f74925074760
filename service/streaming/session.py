"""One connection to the cluster, from logging in to the first error."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from modewatch.models.errors import InputError
from modewatch.service.client.admin import Admin
from modewatch.service.client.connection import Interrupted
from modewatch.service.client.consumer import Member, Offset, SourceReader
from modewatch.service.client.producer import TransactionalProducer
from modewatch.service.messages.detours import Detours
from modewatch.service.messages.envelopes import Messages, Parcel, Place
from modewatch.service.messages.routing import Rejection
from modewatch.service.monitor import Monitor
from modewatch.service.settings import ServeSettings
from modewatch.service.status import Counters
from modewatch.service.streaming.outputs import rejected
from modewatch.service.streaming.topics import ensure_topics, ensure_ways_in

_WATCH_SECONDS = 1.0
_POLL_SECONDS = 0.2
log = logging.getLogger(__name__)


class Stopped(Exception):
    """The service was asked to stop while it waited."""


class Hanging(Interrupted):
    """The broker has lost track of a transaction."""


class _TopicsChanged(Interrupted):
    """The next session will find out what the change means."""


@dataclass
class Writer:
    """What one session hands to the next."""

    name: str
    """The transactional id."""
    unsettled: dict[int, Offset] | None
    """The offsets of a transaction whose end was not seen."""


class Session:
    """The clients, which `cleanup` closes."""

    def __init__(
        self,
        settings: ServeSettings,
        writer: Writer,
        monitor: Monitor,
        stop: threading.Event,
        cleanup: ExitStack,
        complain: Callable[[str, str], None],
    ) -> None:
        self._writer = writer
        self.settings, self._monitor, self._stop = settings, monitor, stop
        # A dead replica's open transaction holds up its successor until it times out, so both waits are one.
        patience = settings.session_timeout
        self.admin = cleanup.enter_context(closing(Admin(settings, patience)))
        self.partitions, self._counts = ensure_topics(self.admin, settings)
        self._counts |= ensure_ways_in(self.admin, settings, self.partitions)
        self.may_reroute = settings.topic("rerouted") in self._counts
        self._state_identity = self.admin.identity(settings.topic("state"))
        self._rejects_need_keys = self.admin.cleanup_policy(settings.topic("rejected")) != "delete"
        """A compacted topic refuses a message with no key."""
        self._producer = cleanup.enter_context(
            closing(TransactionalProducer(settings, writer.name, patience))
        )
        self.member = cleanup.enter_context(closing(Member(settings)))
        self._cleanup, self._complain = cleanup, complain
        self._source_reader: SourceReader | None = None
        self._asked = self._answered = self._polled = time.monotonic()

    def parcel(
        self, role: str, source: int, keys: Sequence[bytes | None], values: Sequence[bytes | None]
    ) -> Parcel:
        """Output goes to its input's partition number, which keeps each machine's in order."""
        topic = self.settings.topic(role)
        return Parcel(topic, source % self._counts[topic], keys, values)

    def rejects(self, topic: str, messages: Messages, rejections: dict[int, Rejection]) -> Parcel:
        """The parcel for the rejected topic. An example of each reason is logged."""
        for at, rejection in rejections.items():
            where = f"offset {messages.offsets[at]} of {topic} partition {messages.partition}"
            self._complain(rejection.reason, f"Rejected {where} ({rejection.reason}): {rejection.detail}")
        keys, values, headers = rejected(topic, messages, rejections)
        if self._rejects_need_keys:
            keys = [key or b"" for key in keys]
        return self.parcel("rejected", messages.partition, keys, values)._replace(headers=headers)

    def source_reader(self) -> SourceReader:
        if self._source_reader is None:
            self._source_reader = self._cleanup.enter_context(closing(SourceReader(self.settings)))
        return self._source_reader

    def accept_expiry(self, place: Place, offset: int, oldest: int, end: int) -> None:
        """The offset is no longer in its partition. Raises unless the user has accepted the loss."""
        problem = (
            f"the service stopped at offset {offset} of {place.topic} partition {place.partition}, which "
            f"now runs from {oldest} to {end}: events have expired unread, or the topic was replaced"
        )
        if not self.settings.skip_expired:
            raise InputError(
                f"{problem}. To go on from the oldest event that is left, start with --skip-expired."
            )
        log.warning("Going on from the oldest event, although %s.", problem)

    def commit(
        self,
        parcels: list[Parcel],
        offsets: dict[int, tuple[int, Detours]],
        sources: dict[Place, Offset] | None = None,
        note: str = "",
    ) -> dict[int, Offset]:
        """Each commit's note is unique, so a replica can tell whether another has had a partition since."""
        note = note or f"{uuid.uuid4().hex}@{self._state_identity}"
        noted = {at: Offset(offset, note + detours.note) for at, (offset, detours) in offsets.items()}
        self._writer.unsettled = noted
        try:
            self._producer.commit(
                [parcel for parcel in parcels if parcel.keys], noted, self.member.generation, sources
            )
        except Interrupted:
            self._monitor.count(Counters(aborts=1))
            raise
        self._writer.unsettled = None
        return noted

    def settled_offsets(self) -> dict[int, Offset]:
        """The group's offsets, once every earlier transaction has ended or timed out."""
        deadline = time.monotonic() + 2 * self.settings.session_timeout

        def waiting() -> None:
            self.waiting()
            if time.monotonic() > deadline:
                self._end_forgotten(commit=False)
                raise Hanging(
                    "it keeps a transaction open past its timeout. This replica has aborted any of its own. "
                    "If this recurs, use kafka-transactions.sh find-hanging and abort"
                )

        unsettled = self._writer.unsettled
        committed = self.member.committed({*(self.member.partitions or ()), *(unsettled or ())}, waiting)
        if unsettled is not None:
            # Otherwise the next commit could bring an aborted transaction's changes to life.
            self._end_forgotten(commit=bool(unsettled.items() & committed.items()))
        return committed

    def _end_forgotten(self, commit: bool) -> None:
        outputs = [(topic, at) for topic, count in self._counts.items() for at in range(count)]
        self._producer.end_forgotten(outputs, self.member.generation, commit)
        self._writer.unsettled = None

    def has_state_of(self, committed: Offset) -> bool:
        """Whether the state that was written with this offset went to the state topic as it is now."""
        return committed.note.partition(" ")[0].endswith(f"@{self._state_identity}")

    def waiting(self) -> None:
        """To be called often while the partitions are paused: it keeps our place in the group."""
        if self._stop.is_set():
            raise Stopped
        if time.monotonic() - self._polled > _POLL_SECONDS:
            self.member.poll(0)
            self._polled = time.monotonic()
            self.watch({})

    def watch(self, offsets: dict[int, int]) -> bool:
        """Whether the broker answers, for a consumer cannot tell a dead one from a quiet one."""
        self._monitor.beat()
        if time.monotonic() - self._asked > _WATCH_SECONDS:
            self._asked = time.monotonic()
            try:
                self.check(offsets)
            except _TopicsChanged:
                raise
            except Interrupted:
                # A leader's election or a quick restart is no reason to leave the group.
                if time.monotonic() - self._answered > self.settings.session_timeout:
                    raise
        return self._answered >= self._asked

    def check(self, offsets: dict[int, int]) -> None:
        """Make sure that the topics are as they were, and measure the lag behind these offsets."""
        events = self.settings.topic("events")
        if self.admin.partition_counts([events]).get(events) != self.partitions:
            raise _TopicsChanged(f"the partitions of {events} have changed")
        if self.admin.identity(self.settings.topic("state")) != self._state_identity:
            raise _TopicsChanged("the state topic has been deleted")
        if offsets:
            ends = self.admin.high_watermarks(events, offsets)
            self._monitor.lag = sum(max(0, ends[at] - offset) for at, offset in offsets.items())
        self._answered = time.monotonic()
