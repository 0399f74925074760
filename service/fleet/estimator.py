"""A model made ready to serve: from tracker rows to the estimates that are published and shown."""

import copy

import numpy as np

from modewatch.models.forecast.forecaster import Forecaster
from modewatch.models.model_file import Model
from modewatch.models.records import Floats
from modewatch.models.schema.events import Events
from modewatch.models.tracking.outlook import Outlook
from modewatch.models.tracking.tracker import Tracker
from modewatch.service.fleet.records import Table
from modewatch.service.status import Survival

_BATCH = 1024
"""Outlooks are large, so they are made and reduced to estimates this many at a time."""


class Estimator:
    """It holds no machine's state, so any thread may use it. Making one compiles every kernel."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._tracker = Tracker(model)
        self.width = self._tracker.states.shape[1]
        self.forecaster = Forecaster(model) if model.forecasts else None
        self.targets: list[int | None] = [None, *self.forecaster.kinds] if self.forecaster else []
        """The headline, then the kinds that have a forecast."""
        self._forecasts = 1 + len(model.kinds) if self.forecaster else 0
        self.type = np.dtype(
            [
                *((name, np.float64) for name in ("time", "last_reading", "first_reading", "surprise")),
                ("last_maintenance", np.float64, (len(model.kinds),)),
                ("belief", np.float64, (len(model.modes),)),
                ("remaining", np.float64, (self._forecasts, 4)),  # The mean, p05, p50 and p95.
                ("risk", np.float64, (self._forecasts, 2)),
                ("mode", np.int64),
                ("confirmed_mode", np.int64),
                ("partial", np.bool_),
            ],
            align=True,
        )
        self._rehearse()

    def tracker(self, states: Floats) -> Tracker:
        """A tracker that advances these rows in place."""
        tracker = copy.copy(self._tracker)
        tracker.states = states
        return tracker

    def present(self, states: Floats) -> Table:
        tracker, slots = self.tracker(states), np.arange(len(states))
        parts = [
            self.estimate(tracker.outlook(slots[at : at + _BATCH])) for at in range(0, len(slots), _BATCH)
        ]
        return np.concatenate(parts) if parts else np.empty(0, self.type)

    def estimate(self, outlook: Outlook) -> Table:
        estimates = np.empty(len(outlook.time), self.type)
        estimates["remaining"] = estimates["risk"] = np.nan
        for name in self.type.names or ():
            if name not in ("remaining", "risk"):
                estimates[name] = getattr(outlook, name)
        if self.forecaster:
            horizons = (self.model.horizons.warning, self.model.horizons.critical)
            forecasts = self.forecaster.forecasts(outlook, self.targets, horizons)
            for kind, forecast in zip(self.targets, forecasts, strict=True):
                estimates["remaining"][:, column_of(kind)] = np.column_stack(forecast[:4])
                estimates["risk"][:, column_of(kind)] = forecast.risk
        unread = np.isnan(outlook.last_reading)
        if unread.any():
            for name in ("belief", "remaining", "risk", "surprise"):
                estimates[name][unread] = np.nan
            estimates["mode"][unread] = estimates["confirmed_mode"][unread] = -1
            estimates["partial"][unread] = True
        return estimates

    def laws(self, state: Floats) -> tuple[Survival, ...]:
        """One machine's forecasts in full. A kind with no forecast has an empty law."""
        outlook = self.tracker(state[None]).outlook(np.zeros(1, np.int64))
        if not self.forecaster or np.isnan(outlook.last_reading[0]):
            return ()
        laws = [Survival(np.empty(0), np.empty(0))] * self._forecasts
        for kind in self.targets:
            times, survival = self.forecaster.survival(outlook, kind)
            laws[column_of(kind)] = Survival(times, survival[0])
        return tuple(laws)

    def _rehearse(self) -> None:
        """Compiling after joining the group would stall its partitions, and perhaps lose them."""
        states = np.full((2, self.width), np.nan)
        values = np.zeros((2, len(self.model.layout.columns)))
        times = np.array([0.0, 1000 * self.model.clock.step])
        self.tracker(states).advance(Events(np.arange(2), times, values, np.zeros(2, np.int64)))
        self.present(np.vstack([states, np.full(self.width, np.nan)]))


def column_of(kind: int | None) -> int:
    """Where a kind's forecast stands among an estimate's."""
    return 0 if kind is None else 1 + kind
