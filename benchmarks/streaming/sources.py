"""Each format through Kafka under a gateway's key: events per CPU second, or kills against `predict`."""

import argparse
import random
import tempfile
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from statistics import median

from confluent_kafka import Producer
from kafka.protocol.consumer import OffsetSpec

from benchmarks.streaming.workload import PARTITIONS, cpu_seconds, print_table, simulate
from tests.broker import Broker
from tests.gateways import Registry, gateways, rows_of
from tests.serving import Topics, until

OWN, STRAY = "events topic", "events topic, no key"
SESSION_SECONDS = 3


def send(topics, role, messages, partitioner="consistent_random"):
    """With librdkafka, whose default partitioner is not the service's."""
    settings = {"bootstrap.servers": topics.broker.address, "partitioner": partitioner}
    producer = Producer(
        settings | {"enable.idempotence": True, "queue.buffering.max.messages": 0, "log_level": 3}
    )
    for key, value in messages:
        producer.produce(topics[role], value, key)
    assert producer.flush(120) == 0


class Way:
    """A way into the service: a format, or the events topic itself."""

    def __init__(self, name, registry):
        self.name, self._registry = name, registry
        self._format, self._encode = gateways(registry)["flat" if name in (OWN, STRAY) else name]
        self.role = "events" if name in (OWN, STRAY) else "plant"

    def messages(self, rows):
        messages = self._encode(rows)
        if self.role == "events":
            keys = [row.machine if self.name == OWN else None for row in rows]
            return list(zip(keys, (value for _, value in messages), strict=True))
        return messages

    def send(self, topics, messages):
        send(topics, self.role, messages, *["murmur2"] * (self.name == OWN))

    def options(self, topics):
        source = ("--source", f"{topics[self.role]}:{self._format}", "--schema-registry", self._registry.url)
        return source if self.role != "events" else ()


def cpu_rate(broker, model, way, messages, events):
    """On a backlog, from when the service is ready until the last estimate is committed."""
    topics = Topics(broker, PARTITIONS)
    topics.create(way.role)
    way.send(topics, messages)
    with topics.serve(model, *way.options(topics)) as served:
        until(lambda: "Following" in served.log, pause=0.002)
        before = cpu_seconds(served.process)
        topics.caught_up(served, way.role)
        used = cpu_seconds(served.process) - before
        assert served.total("rejected_messages_total") == 0
    with topics.admin() as admin:
        admin.delete_topics([topics[role] for role in {way.role, "events", "rerouted", "state"}])
    return events / used


def time_formats(broker, ways, log, options):
    rows, table = rows_of(log), []
    for way in ways:
        messages = way.messages(rows)
        rates = [cpu_rate(broker, options.model, way, messages, len(rows)) for _ in range(options.runs)]
        size = sum(len(value) for _, value in messages) / len(rows)
        table.append([way.name, f"{len(messages) / len(rows):.2g}", f"{size:.0f}", median(rates)])
    header = ["way in", "messages an event", "bytes an event", "events per CPU second", "of the first row"]
    print_table(header, [[*row, f"{rate:,.0f}", f"{rate / table[0][-1]:.2f}"] for *row, rate in table])


def kill_run(broker, way, log, options):
    """Two replicas, killed in turn while they work. Maintenance comes from a topic of its own."""
    topics, draw, rows = Topics(broker, PARTITIONS), random.Random(0), rows_of(log)
    marks = [
        (None, row._replace(fields={"maintenance": kind}).flat)
        for row in rows
        if (kind := row.fields.get("maintenance"))
    ]
    separate = way.role != "events"
    roles = [way.role, *["orders"] * separate]
    for role in roles:
        topics.create(role)
    if separate:
        topics.send(marks, "orders")
        rows = [
            row._replace(fields={k: v for k, v in row.fields.items() if k != "maintenance"}) for row in rows
        ]
    messages = way.messages([row for row in rows if row.fields])
    way.send(topics, messages)
    serving = (
        *way.options(topics),
        *["--source", topics["orders"]] * separate,
        "--session-timeout",
        SESSION_SECONDS,
    )
    total, midway = sum(topics.offsets(way.role).values()), 0
    with ExitStack() as stack:
        replicas = [stack.enter_context(topics.serve(options.model, *serving)) for _ in range(2)]
        for kill in range(options.kills):
            victim = until(lambda: [at for at in range(2) if _reads_sources(replicas[at])])[0]
            _await_writes(topics, lambda: _is_done(topics, way, total))
            # Most strike at once, inside the transaction. The others strike anywhere.
            time.sleep(draw.uniform(0, 0.5) * (kill % 3 == 2))
            replicas[victim].kill()
            midway += not _is_done(topics, way, total)
            replicas[victim] = stack.enter_context(topics.serve(options.model, *serving))
        topics.caught_up(replicas[0], *roles)
    difference = topics.difference_from_predict(options.model, log)
    assert difference < 1e-9
    assert topics.read("rejected") == []
    events, attempted = (topics.read("events", level) for level in ("read_committed", "read_uncommitted"))
    assert len({event.value for event in events}) == len(events)
    figures = (
        len(messages),
        midway,
        len(attempted) - len(events),
        len(topics.read("changes")),
        len(topics.read("episodes")),
    )
    return [way.name, *(f"{figure:,}" for figure in figures), f"{difference:.0e}"]


def _reads_sources(replica):
    return replica.is_ready() and replica.total("source_partitions")


def _await_writes(topics, is_done):
    """Returns within milliseconds of the next write to the events topic."""
    with topics.admin() as admin:

        def ends():
            found = admin.list_partition_offsets(dict.fromkeys(topics.places("events"), OffsetSpec.LATEST))
            return sum(held.offset for held in found.values())

        # A dead replica's transaction is ended with a marker in each partition.
        enough = ends() + 2 * PARTITIONS
        for turn in count(1):
            if ends() > enough or (turn % 500 == 0 and is_done()):
                return
            time.sleep(0.001)


def _is_done(topics, way, total):
    if way.role != "events":
        return topics.consumed(way.role) >= total
    return topics.consumed() >= total and topics.consumed("rerouted") >= sum(
        topics.offsets("rerouted").values()
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--ways", nargs="+", default=[STRAY, *gateways(None)])
    for name, default in {"machines": 1000, "events": 200_000, "runs": 1, "kills": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker() as broker, Registry() as registry:
        simulate(log := Path(folder, "log.csv"), options.machines, options.events // options.machines)
        if not options.kills:
            time_formats(broker, [Way(name, registry) for name in (OWN, *options.ways)], log, options)
            return
        header = ["way in", "messages", "kills before the end", "events written and aborted", "changes"]
        header += ["episodes' starts and ends", "largest difference in a final estimate"]
        print_table(header, (kill_run(broker, Way(name, registry), log, options) for name in options.ways))


if __name__ == "__main__":
    main()
