"""NASA C-MAPSS FD001 (Saxena et al. 2008) through Kafka, against `predict --last`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.datasets import DATASETS, turbofan_remaining
from benchmarks.streaming.workload import PARTITIONS, print_table
from tests.broker import Broker
from tests.serving import FIGURES, Topics, modewatch, predicted

CAP = 125


def metrics_difference(served, rows):
    modes = {sample.labels["machine"]: sample.labels["mode"] for sample in served.samples("mode_info")}
    assert modes == {row["machine"]: row["mode"] for row in rows}
    shown = {name: served.by_machine(name) for name in FIGURES[1:]}
    shown["mode_probability"] = {
        sample.labels["machine"]: sample.value
        for sample in served.samples("mode_probability")
        if sample.labels["mode"] == modes[sample.labels["machine"]]
    }
    assert all((row["machine"] in shown[name]) == bool(row[name]) for row in rows for name in FIGURES)
    return max(
        abs(shown[name][row["machine"]] - float(row[name])) for row in rows for name in FIGURES if row[name]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--model", type=Path, help="a model of FD001, to save training one")
    options = parser.parse_args()
    dataset = DATASETS["fd001"]
    log = options.data / dataset.test_logs[0]
    with tempfile.TemporaryDirectory() as folder:
        model = options.model or Path(folder, "model.json")
        if not options.model:
            modewatch("train", *dataset.train_arguments(options.data), "-o", model)
        rows = predicted(model, log, "--last", "--horizon", CAP)
        with Broker() as broker, (topics := Topics(broker, PARTITIONS)).serve(model) as served:
            served.ready()
            topics.publish(model, log, "--rate", 5000)
            differences = (
                metrics_difference(topics.caught_up(served), rows),
                topics.difference_from_predict(model, log),
            )
    errors = np.array([float(row["remaining_capped"]) for row in rows]) - turbofan_remaining(
        options.data, "fd001"
    ).clip(max=CAP)
    print_table(
        ["engines", "largest difference on /metrics", "on the estimates topic", "capped RMSE"],
        [
            [
                len(rows),
                *(f"{difference:.0e}" for difference in differences),
                f"{np.sqrt(np.mean(errors**2)):.1f}",
            ]
        ],
    )
    assert max(differences) < 1e-9


if __name__ == "__main__":
    main()
