"""How published forecasts fared when maintenance came.

The forecast that is judged is the first of a life whose median lay within the warning horizon. It is chosen
without knowing the outcome, so its 90% interval should hold nine times in ten. The last forecast before
maintenance would always look too late.
"""

import numpy as np

from modewatch.models.model_file import Model
from modewatch.models.records import Floats, Ints
from modewatch.models.schema.events import Events
from modewatch.service.fleet.served_model import PerMachine
from modewatch.service.status import Counters, Outcome


def judge(model: Model, heads: PerMachine, events: Events, counters: Counters) -> None:
    """Count the outcomes among events that end in maintenance, given their machines' heads from before."""
    judged = set(np.flatnonzero(np.isnan(heads["last_reading"])).tolist())
    if model.layout.rows.every_row_a_step:
        _judge_intervals(events.machine, model.layout.rows.lengths(events.values), heads, judged, counters)
    else:
        _judge_marks(model, events, heads, judged, counters)


def _judge_intervals(
    machine: Ints, lengths: Floats, heads: PerMachine, judged: set[int], counters: Counters
) -> None:
    known = ~np.isnan(lengths)
    rows, firsts = np.unique(machine[known], return_index=True)
    for row, length in zip(rows.tolist(), lengths[known][firsts].tolist(), strict=True):
        if row not in judged:
            _count(length, heads["warning"][row], counters)
            heads["warning"][row] = np.nan


def _judge_marks(
    model: Model, events: Events, heads: PerMachine, judged: set[int], counters: Counters
) -> None:
    renews = np.array([kind.renews for kind in model.kinds], np.bool_)
    for at in np.flatnonzero(events.marks).tolist():
        row, time = int(events.machine[at]), float(events.time[at])
        known = heads["last_maintenance"][row]
        if time < heads["first_reading"][row] or (time < known[renews]).any():
            # It ended an earlier life, and says nothing of this one's warning.
            continue
        done = [
            k
            for index, k in enumerate(model.kinds)
            if events.marks[at] >> index & 1 and not time <= known[index]
        ]
        unplanned = any(not kind.planned for kind in done)
        if unplanned and row not in judged:
            _count(time - heads["warning"][row, 0], heads["warning"][row], counters)
        if unplanned or any(kind.renews for kind in done):
            heads["warning"][row] = np.nan
            # A life that starts and ends within one batch has had no forecast published.
            judged.add(row)


def note_warnings(model: Model, heads: PerMachine, estimates: PerMachine) -> None:
    quantiles = [estimates[f"remaining_{level}"][:, 0] for level in ("p05", "p50", "p95")]
    horizon = np.inf if model.layout.rows.every_row_a_step else model.horizons.warning
    first = np.isnan(heads["warning"][:, 0]) & (quantiles[1] <= horizon)
    heads["warning"][first] = np.column_stack([estimates["time"], *quantiles])[first]


def _count(truth: float, warning: PerMachine, counters: Counters) -> None:
    _, p05, p50, p95 = warning.tolist()
    if np.isnan(p50) or not truth >= 0:
        counters.outcomes[Outcome.UNWARNED] += 1
        return
    counters.outcomes[
        Outcome.SOONER if truth < p05 else Outcome.LATER if truth > p95 else Outcome.WITHIN
    ] += 1
    counters.forecast_error += abs(p50 - truth)
    counters.warning_time += truth
