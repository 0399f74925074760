"""The same job as a Quix Streams application with exactly-once processing, run in its own environment.

It keeps the tracker's state as raw bytes in Quix's state store, announces each change, and writes estimates
as often as the service does. Quix hands over one event at a time, and modewatch's tracker is built for
batches. So `--no-model` leaves out the model and keeps the rest: no application on Quix's stateful API, with
whatever implementation of the model, can be faster than that.
"""

import argparse
from datetime import datetime
from pathlib import Path

import numpy as np
from quixstreams import Application

from modewatch.models.model_file import load_model
from modewatch.models.schema.events import Events
from modewatch.models.tracking.fields import FORECAST_FIELDS
from modewatch.service.fleet.served_model import ServedModel

FIGURES = [field.name for field in FORECAST_FIELDS]


class Follower:
    def __init__(self, model, estimate_every, with_model):
        self.model, self.estimate_every, self.with_model = model, estimate_every, with_model
        self.served = ServedModel(model)
        self.tracker, self.states = self.served.tracker, self.served.tracker.start([""])
        self.blank = self.states.rows.tobytes()
        self.columns = [column.name for column in model.layout.columns]
        self.marks = {kind.name: 1 << bit for bit, kind in enumerate(model.kinds)}
        self.events = Events(
            np.zeros(1, np.int64), np.zeros(1), np.zeros((1, len(self.columns))), np.zeros(1, np.int64)
        )
        self.tracker.receive(self.states, self.events, 0.0)
        self.any_estimate = self.estimate({"machine": "printer-000000", "time": "2025-01-06T00:00:00Z"})
        self.seen = {}

    def follow(self, event, state):
        if not self.seen:
            print("Following", flush=True)
        stored, outputs = state.get_bytes("row") or self.blank, []
        time = datetime.fromisoformat(event["time"]).timestamp()
        values = [event.get(name, np.nan) for name in self.columns]
        if self.with_model:
            self.states.rows[0] = np.frombuffer(stored[: len(self.blank)])
            self.states.held[0] = stored[len(self.blank) :]
            self.events.time[0], self.events.values[0] = time, values
            self.events.marks[0] = self.marks.get(event.get("maintenance"), 0)
            changes = self.tracker.receive(self.states, self.events, time).changes
            outputs += [self.change(event, change) for change in changes]
            stored = self.states.rows.tobytes() + self.states.held[0]
        state.set_bytes("row", stored)
        count = self.seen[event["machine"]] = self.seen.get(event["machine"], 0) + 1
        if count % self.estimate_every == 0:
            outputs.append(self.estimate(event) if self.with_model else self.any_estimate)
        return outputs

    def change(self, event, change):
        before, after = self.model.modes[change.before], self.model.modes[change.after]
        modes = {"from_mode": before.name, "to_mode": after.name, "severity": after.severity}
        return {"machine": event["machine"], "time": event["time"], **modes, "drivers": change.drivers}

    def estimate(self, event):
        (row,) = self.served.present(self.states)
        figures = np.column_stack([row[name] for name in FIGURES]).tolist()
        headline, *kinds = (dict(zip(FIGURES, forecast, strict=True)) for forecast in figures)
        return {
            "machine": event["machine"],
            "time": event["time"],
            "mode": self.model.modes[row["mode"]].name,
            "confirmed_mode": self.model.modes[row["confirmed_mode"]].name,
            "mode_probability": float(row["belief"].max()),
            "partial": bool(row["partial"]),
            "surprise": float(row["surprise"]),
            **headline,
            "kinds": dict(zip(self.marks, kinds, strict=True)),
        }


def main():
    parser = argparse.ArgumentParser()
    for name in ("model", "broker", "events", "prefix", "folder"):
        parser.add_argument(name)
    parser.add_argument("--estimate-every", type=int, required=True)
    parser.add_argument("--no-model", action="store_true")
    options = parser.parse_args()
    follower = Follower(load_model(Path(options.model)), options.estimate_every, not options.no_model)
    app = Application(
        options.broker,
        consumer_group=options.prefix,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=5,
        commit_every=100_000,
        state_dir=options.folder,
        loglevel="WARNING",
    )
    estimates, changes = (app.topic(f"{options.prefix}.{role}") for role in ("estimates", "changes"))
    outputs = app.dataframe(app.topic(options.events)).apply(follower.follow, stateful=True, expand=True)
    outputs.filter(lambda output: "to_mode" in output).to_topic(changes)
    outputs.filter(lambda output: "to_mode" not in output).to_topic(estimates)
    app.run()


if __name__ == "__main__":
    main()
