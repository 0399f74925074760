"""The memory of 100,000 machines, and how long a replica takes to restore them."""

import argparse
import re
import time
from pathlib import Path

from benchmarks.streaming.workload import PARTITIONS, cpu_seconds, fleet, megabytes, print_table, send
from tests.broker import Broker
from tests.serving import Topics

MACHINES, EVENTS_EACH = 100_000, 3


def memory(served):
    for path in ("/metrics", "/api/machines"):
        assert served.get(path)[0] == 200
    return [f"{megabytes(served.process, field):.0f} MB" for field in ("VmRSS", "RssFile", "VmHWM")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    model = parser.parse_args().model
    with Broker() as broker:
        topics = Topics(broker, PARTITIONS)
        send(topics, model, fleet(model, MACHINES, MACHINES * EVENTS_EACH))
        with topics.serve(model) as served:
            rows = [["following", *memory(topics.caught_up(served)), "", "", ""]]
            assert served.stop() == 0
        began = time.monotonic()
        with topics.serve(model) as served:
            served.ready()
            took, used = time.monotonic() - began, cpu_seconds(served.process)
            restored, seconds = re.search(r"(\d+) machines restored in (\S+) s", served.log).groups()
            assert int(restored) == MACHINES
            rows.append(["restarted", *memory(served), f"{seconds} s", f"{took:.1f} s", f"{used:.1f} s"])
    print_table(
        [
            f"{MACHINES:,} machines",
            "resident",
            "of which libraries",
            "peak",
            "restore",
            "start to ready",
            "its CPU time",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
