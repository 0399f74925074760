"""A million events through crashes, rebalances, a frozen replica and broker restarts, against `predict`."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.streaming.workload import PARTITIONS, print_table, simulate
from tests.broker import Broker
from tests.faults import FaultRun
from tests.serving import Topics

MACHINES = 200


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    for name, default in {"events": 1_000_000, "kills": 50, "broker-restarts": 3, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Broker() as broker:
        simulate(log := Path(folder, "log.csv"), MACHINES, options.events // MACHINES)
        topics = Topics(broker, PARTITIONS)
        topics.create("events")
        run = FaultRun(topics, options.model, log, options.seed)
        run.run(options.kills, options.broker_restarts)
        difference = topics.difference_from_predict(options.model, log)
        changes, written, episodes, episodes_written = (
            len(topics.read(role, level))
            for role in ("changes", "episodes")
            for level in ("read_committed", "read_uncommitted")
        )
        assert difference < 1e-9
        assert topics.read("rejected") == []
        figures = {
            "events": f"{sum(topics.offsets('events').values()):,}",
            "kills": run.done["kill"],
            "broker crashes": run.done["restart_broker"],
            "freezes": run.done["freeze"],
            "changes, all equal to predict's": f"{changes:,}",
            "changes written and aborted": f"{written - changes:,}",
            "episodes' starts and ends, all equal to predict's": f"{episodes:,}",
            "those written and aborted": f"{episodes_written - episodes:,}",
            "largest difference in a final estimate": f"{difference:.0e}",
        }
    print_table(list(figures), [figures.values()])


if __name__ == "__main__":
    main()
