"""Memory over a long run with scrapes, bad messages, and machines that come and go."""

import argparse
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.streaming.workload import PARTITIONS, fleet, megabytes, print_table, send
from tests.broker import Broker
from tests.serving import Topics

MACHINES, RATE, ROUND_SECONDS = 1000, 500, 10


def disturb(topics):
    names = [str(uuid.uuid4()) for _ in range(50)]
    readings = [
        (name, {"machine": name, "time": "2025-01-06T00:00:00Z", "cyan": 1, name: 1}) for name in names
    ]
    topics.send(readings + [(name, name.encode()) for name in names])
    topics.send((name, None) for name in names)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--minutes", type=int, default=20)
    options = parser.parse_args()
    history = fleet(options.model, MACHINES, RATE * 60 * options.minutes)
    with Broker() as broker, (topics := Topics(broker, PARTITIONS)).serve(options.model) as served:
        served.ready()
        began, memory = time.monotonic(), {}
        with ThreadPoolExecutor() as threads:
            sending = threads.submit(send, topics, options.model, history, RATE)
            for number in range(1, 60 * options.minutes // ROUND_SECONDS + 1):
                time.sleep(max(0, began + number * ROUND_SECONDS - time.monotonic()))
                disturb(topics)
                assert served.get("/metrics")[0] == served.get("/api/machines")[0] == 200
                if number * ROUND_SECONDS % 120 == 0:
                    memory[number * ROUND_SECONDS // 60] = megabytes(served.process)
            sending.result()
        totals = [
            topics.caught_up(served).total(name)
            for name in ("messages_total", "commit_duration_seconds_count")
        ]
    print_table(["minute", *memory], [["MB", *(f"{size:.1f}" for size in memory.values())]])
    print("\n{:,.0f} messages in {:,.0f} transactions.".format(*totals))


if __name__ == "__main__":
    main()
