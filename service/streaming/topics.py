"""The service's topics: creating them, and checking that they still fit together."""

import time
from contextlib import suppress

from modewatch.models.errors import InputError
from modewatch.service.client.admin import Admin, denied
from modewatch.service.client.connection import Interrupted
from modewatch.service.settings import KafkaSettings, ServeSettings

# Only closed segments are compacted, so small ones keep a restore short.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.bytes": str(16 << 20),
    "segment.ms": str(10 * 60 * 1000),
    "min.cleanable.dirty.ratio": "0.3",
}
_SPREAD_SECONDS = 3
"""For a change to a topic to reach the brokers."""
REGROWN_FIX = (
    "Adding partitions moves machines away from their state. Start afresh with a new --topic-prefix, "
    "and carry the history over with --warm-start."
)


def ensure_events_topic(admin: Admin, settings: KafkaSettings) -> int:
    """Returns its partition count."""
    topic = settings.topic("events")
    if topic not in admin.partition_counts([topic]):
        admin.create(topic, settings.partitions, {})
    return _counts(admin, [topic])[topic]


def ensure_topics(admin: Admin, settings: ServeSettings) -> tuple[int, dict[str, int]]:
    """Returns the events topic's partition count, and each output topic's."""
    partitions, state = ensure_events_topic(admin, settings), settings.topic("state")
    wanted = {
        state: _COMPACTED,
        settings.topic("estimates"): {} if settings.every_event else _COMPACTED,
        settings.topic("changes"): {},
        settings.topic("episodes"): {},
        settings.topic("rejected"): {},
    }
    if settings.topic("events") in (*wanted, settings.topic("rerouted")):
        raise InputError("--events-topic names one of the service's own topics. Choose another.")
    for topic in wanted.keys() - admin.partition_counts(list(wanted)):
        admin.create(topic, partitions, wanted[topic])
    counts = _counts(admin, list(wanted))
    # Otherwise the first episode, perhaps weeks from now, would stop the service.
    if unwritable := admin.forbidden(list(wanted), "WRITE"):
        raise denied(unwritable[0])

    def state_fits() -> bool:
        counts.update(_counts(admin, [state]))
        return counts[state] >= partitions and admin.cleanup_policy(state) in (None, "compact")

    if not state_fits() and not any(admin.high_watermarks(state, range(counts[state])).values()):
        # Made ahead of time, or by the broker for a curious consumer. Nothing in it can be harmed.
        admin.refit(state, partitions if counts[state] < partitions else None, _COMPACTED)
        deadline = time.monotonic() + _SPREAD_SECONDS
        while not state_fits() and time.monotonic() < deadline:
            time.sleep(0.1)
    if counts[state] != partitions:
        raise InputError(
            f"{settings.topic('events')} has {partitions} partitions but {state} has {counts[state]}, "
            f"and they must match. {REGROWN_FIX}"
        )
    if admin.cleanup_policy(state) not in (None, "compact"):
        raise InputError(
            f"{state} would lose machines' state to retention. Fix it with: kafka-configs.sh --alter "
            f"--bootstrap-server {settings.bootstrap_servers} --topic {state} "
            "--add-config cleanup.policy=compact"
        )
    return partitions, counts


def ensure_ways_in(admin: Admin, settings: ServeSettings, partitions: int) -> dict[str, int]:
    """The partition counts of the events and rerouted topics, of those that the service may and need write.

    Without sources it can do without either, and then rejects the events that it cannot reroute.
    """
    events, rerouted = settings.topic("events"), settings.topic("rerouted")
    if admin.forbidden([events], "WRITE"):
        if settings.source:
            raise denied(events)
        return {}
    if partitions == 1:
        return {events: partitions}
    with suppress(InputError):
        if rerouted not in admin.partition_counts([rerouted]):
            admin.create(rerouted, partitions, {"cleanup.policy": "delete"})
        if not admin.forbidden([rerouted], "READ", "WRITE") and admin.cleanup_policy(rerouted) in (
            None,
            "delete",
        ):
            return {events: partitions, **_counts(admin, [rerouted])}
    return {events: partitions}


def _counts(admin: Admin, topics: list[str]) -> dict[str, int]:
    counts = admin.partition_counts(topics)
    if missing := set(topics) - counts.keys():
        raise Interrupted(f"the broker does not list {', '.join(sorted(missing))} yet")
    return counts
