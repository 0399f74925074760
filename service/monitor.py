"""The committed fleet and the service's health: written by the event loop, read by any thread."""

import copy
import dataclasses
import math
import threading
import time
from collections.abc import Iterable

import numpy as np

from modewatch.models.model_file import Model
from modewatch.models.schema.spelling import is_group
from modewatch.service.fleet.engine import Result
from modewatch.service.fleet.estimator import Estimator
from modewatch.service.fleet.records import REMEMBERED_CHANGES, Table
from modewatch.service.fleet.shard import Shard
from modewatch.service.status import COMMIT_SECONDS_BOUNDS, Counters, Fleet, Health, Machine, PastChange

STALLED_SECONDS = 300
"""The event loop reports in between any two waits, none of which is this long."""


class Monitor:
    """Readers hold the lock only to copy arrays, so they cannot hold up the event loop."""

    def __init__(self, estimator: Estimator, max_metric_machines: int) -> None:
        self.max_metric_machines = max_metric_machines
        self.lag = 0
        self._lock = threading.Lock()
        self._estimator = estimator
        self._shards: dict[int, Shard] = {}
        self._partition_count = 0
        self._counters = Counters()
        self._activity, self._ready = "starting", False
        self._turned = time.monotonic()
        self._committed_at = math.nan

    def beat(self) -> None:
        self._turned = time.monotonic()

    def report(self, activity: str, ready: bool = False) -> None:
        self.beat()
        with self._lock:
            self._activity, self._ready = activity, ready

    def show(self, estimator: Estimator, shards: dict[int, Shard], partition_count: int) -> None:
        """Change the model and the partitions at one stroke."""
        with self._lock:
            self._estimator, self._shards, self._partition_count = estimator, dict(shards), partition_count

    def count(self, counters: Counters) -> None:
        with self._lock:
            self._add(counters)

    def commit(self, results: Iterable[tuple[Shard, Result]], seconds: float) -> None:
        timing = Counters(commits=1, commit_seconds=seconds)
        timing.commits_within.update(bound for bound in COMMIT_SECONDS_BOUNDS if seconds <= bound)
        with self._lock:
            for shard, result in results:
                result.apply(shard)
                self._add(result.counters)
            self._add(timing)
            self._committed_at = time.time()

    def health(self) -> Health:
        alive = time.monotonic() - self._turned < STALLED_SECONDS
        with self._lock:
            return Health(
                alive=alive,
                ready=self._ready and alive,
                activity=self._activity,
                partitions=tuple(sorted(self._shards)),
                partition_count=self._partition_count,
                lag=self.lag,
                committed_at=self._committed_at,
                counters=copy.deepcopy(self._counters),
            )

    def fleet(self) -> Fleet:
        with self._lock:
            estimator = self._estimator
            parts = [shard.rows for shard in self._shards.values()]
            machines = [machine for rows in parts for machine in rows.machines]
            estimates = np.concatenate([np.empty(0, estimator.type), *(rows.estimates for rows in parts)])
            heads = _shown_heads(estimator.model, [rows.heads for rows in parts])
        if len(estimator.model.layout.machine) > 1:
            real = [row for row, name in enumerate(machines) if not is_group(name, estimator.model.layout)]
            machines, estimates = [machines[row] for row in real], estimates[real]
            heads = {name: column[real] for name, column in heads.items()}
        return _fleet(estimator.model, machines, heads, estimates)

    def machine(self, name: str) -> Machine | None:
        with self._lock:
            estimator = self._estimator
            shard = next((shard for shard in self._shards.values() if name in shard.slots), None)
            if shard is None or is_group(name, estimator.model.layout):
                return None
            rows = shard.rows.take(np.array([shard.slots[name]]))
        model, head = estimator.model, rows.heads[0]
        places = np.arange(max(0, head["changes"] - REMEMBERED_CHANGES), head["changes"]) % REMEMBERED_CHANGES
        changes = zip(
            head["change_times"][places].tolist(), head["change_modes"][places].tolist(), strict=True
        )
        return Machine(
            fleet=_fleet(model, [name], _shown_heads(model, [rows.heads]), rows.estimates),
            first_time=float(head["first_reading"]),
            history=tuple(
                PastChange(moment, model.modes[before].name, model.modes[after].name)
                for moment, (before, after) in changes
                if min(before, after) >= 0
            ),
            drivers=tuple(model.sensors[sensor].name for sensor in head["drivers"] if sensor >= 0),
            forecasts=estimator.laws(rows.states[0]),
        )

    def _add(self, counters: Counters) -> None:
        for field in dataclasses.fields(Counters):
            if more := getattr(counters, field.name):
                setattr(self._counters, field.name, getattr(self._counters, field.name) + more)


def _shown_heads(model: Model, heads: list[Table]) -> dict[str, Table]:
    empty = {
        **dict.fromkeys(("last_reading", "heard_at", "changed_at"), np.empty(0)),
        "last_maintenance": np.empty((0, len(model.kinds))),
        "entered_at": np.empty((0, len(model.modes))),
        "changes": np.empty(0, np.int64),
        "off": np.empty(0, np.bool_),
    }
    return {name: np.concatenate([none, *(part[name] for part in heads)]) for name, none in empty.items()}


def _fleet(model: Model, machines: list[str], heads: dict[str, Table], estimates: Table) -> Fleet:
    mean, p05, p50, p95 = np.moveaxis(estimates["remaining"], 2, 0)
    names = ("time", "partial", "surprise", "mode", "confirmed_mode", "belief", "risk")
    return Fleet(
        model=model,
        machines=machines,
        remaining_mean=mean,
        remaining_p05=p05,
        remaining_p50=p50,
        remaining_p95=p95,
        **heads,
        **{name: estimates[name] for name in names},
    )
