"""Running a model over a log, for `predict` and the Python API."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from modewatch.models.compiled import in_parallel
from modewatch.models.errors import InputError
from modewatch.models.forecast.forecaster import Forecast, Forecaster, ModeForecaster
from modewatch.models.model_file import Model
from modewatch.models.records import Floats, Ints
from modewatch.models.schema.events import Events, Verdict
from modewatch.models.tracking.outlook import Outlook
from modewatch.models.tracking.tracker import Change, Tracker
from modewatch.offline_training.hindsight import look_back
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.logs.reading import match_kinds
from modewatch.offline_training.logs.writing import Labels, TableColumn, Times

_ROWS_PER_PART = 100_000
_FORECAST_COLUMNS = ("remaining_mean", "remaining_p05", "remaining_p50", "remaining_p95")
_HORIZON_COLUMNS = ("risk", "remaining_capped")


@dataclass(frozen=True, kw_only=True)
class PredictionOptions:
    """Each field is the `modewatch predict` option of that name."""

    last: bool = False
    changes: bool = False
    hindsight: bool = False
    horizon: float | None = None
    kind: str | None = None
    target_mode: str | None = None

    def __post_init__(self) -> None:
        if self.kind and self.target_mode:
            raise InputError("--kind and --target-mode ask for different forecasts. Give one of them.")
        shaping = self.last or self.horizon or self.kind or self.target_mode
        if sum(map(bool, (self.changes, self.hindsight, shaping))) > 1:
            raise InputError(
                "--changes and --hindsight each write a table of their own. Give no other option."
            )
        if self.horizon is not None and not 0 < self.horizon < np.inf:
            raise InputError(f"--horizon cannot be {self.horizon}: give a length of time above 0.")


class Prediction(NamedTuple):
    table: dict[str, TableColumn]
    notes: list[str]


class _Part(NamedTuple):
    estimates: list[Floats]
    """Rows of machine, time, mode, its probability and the forecast's columns."""
    changes: list[Change]
    wrong_clocks: int


def predict(model: Model, log: Log, options: PredictionOptions) -> Prediction:
    notes = list(log.notes[1:])
    if options.hindsight:
        return Prediction(look_back(model, log), notes)
    forecast = _forecasting(model, options)
    names = _FORECAST_COLUMNS + (_HORIZON_COLUMNS if options.horizon else ())

    def estimate(machine: Ints, outlook: Outlook) -> Floats:
        columns = np.full((4 + len(names), len(machine)), np.nan)
        columns[:4] = machine, outlook.time, outlook.mode, outlook.mode_probability
        if forecast:
            *moments, risk, capped = forecast(outlook)
            columns[4:] = np.vstack([*moments, risk.T, capped.T])
        return columns

    def run(bounds: tuple[int, int]) -> _Part:
        events = log.events.take(slice(*bounds))
        first = int(events.machine[0])
        tracker, estimates, changes, verdicts = Tracker(model), [], [], Counter[int]()
        slots = events._replace(machine=events.machine - first)
        every_row = not (options.last or options.changes)
        for rows, tracked in tracker.follow(slots, outlook=every_row, changes=options.changes):
            verdicts[Verdict.CLOCK_JUMP] += int(np.sum(tracked.verdict == Verdict.CLOCK_JUMP))
            changes += [
                change._replace(event=bounds[0] + int(rows[change.event])) for change in tracked.changes
            ]
            if tracked.outlook:
                estimates.append(estimate(events.machine[rows[tracked.read]], tracked.outlook))
        if options.last:
            present = np.unique(slots.machine)
            estimates.append(estimate(present + first, tracker.outlook(present)))
        return _Part(estimates, changes, verdicts[Verdict.CLOCK_JUMP])

    parts = in_parallel(run, _split(log.events))
    refused = sum(part.wrong_clocks for part in parts)
    if refused:
        notes.append(f"{refused} rows were left out: their times are from a wrong clock.")
    if options.changes:
        return Prediction(_changes_table(model, log, [c for part in parts for c in part.changes]), notes)
    batches = [rows for part in parts for rows in part.estimates]
    machine, time, mode, probability, *figures = in_parallel(np.concatenate, zip(*batches, strict=True))
    table: dict[str, TableColumn] = {
        "machine": Labels(machine.astype(np.int64), log.machines),
        "time": Times(time, log.layout),
        "mode": Labels(mode.astype(np.int64), [mode.name for mode in model.modes]),
        "mode_probability": probability,
        **dict(zip(names, figures, strict=True)),
    }
    return Prediction(table, notes)


def _forecasting(model: Model, options: PredictionOptions) -> Callable[[Outlook], Forecast] | None:
    horizons = [options.horizon] if options.horizon else []
    if options.target_mode is not None:
        return ModeForecaster(model, model.find_mode(str(options.target_mode)), horizons).forecast
    if not (model.forecasts or options.kind or horizons):
        return None
    forecaster, kind = Forecaster(model), None
    if options.kind is not None:
        kind, *others = match_kinds(model.layout, [options.kind])
        if others:
            names = ", ".join(model.layout.kinds[index] for index in (kind, *others))
            raise InputError(f"--kind {options.kind} could be any of {names}. Name one of them.")
    return lambda outlook: forecaster.forecast(outlook, kind, horizons)


def _split(events: Events) -> list[tuple[int, int]]:
    """Ranges of rows that keep each machine whole."""
    cuts = np.searchsorted(events.machine, events.machine[::_ROWS_PER_PART])
    return list(pairwise([*np.unique(cuts).tolist(), len(events.time)]))


def _changes_table(model: Model, log: Log, changes: list[Change]) -> dict[str, TableColumn]:
    event, before, after = np.array([change[:3] for change in changes], np.int64).reshape(-1, 3).T
    names = [mode.name for mode in model.modes]
    return {
        "machine": Labels(log.events.machine[event], log.machines),
        "time": Times(log.events.time[event], log.layout),
        "from_mode": Labels(before, names),
        "to_mode": Labels(after, names),
        "severity": Labels(after, [mode.severity for mode in model.modes]),
        "drivers": Labels(np.arange(len(changes)), ["; ".join(change.drivers) for change in changes]),
    }
