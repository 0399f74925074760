"""How long each sensor may repeat itself or stay away, judged by how it behaved in training."""

import numpy as np

from modewatch.models.condition.health import NEVER, Habits
from modewatch.models.model_file import Model
from modewatch.models.records import Flags, Floats, Ints
from modewatch.offline_training.condition.data import ConditionData
from modewatch.offline_training.sensors.profiles import FEW_VALUES

_MARGIN, _SLACK = 3, 2
"""A run is a failure when it is this many times the longest that is usual, and this many steps more."""
_RUNS_PER_FAILURE = 10_000
_LONG_SHARE, _OFTEN = 0.25, 0.2
"""Where runs of a quarter of a history make up a fifth of the log, no length is suspect."""
_RESTS = 0.01
_JITTER = 0.02
"""As a share of the usual change between two steps."""
_LEAST_SILENCE = 100.0


def fit_habits(data: ConditionData, model: Model, shares: Floats) -> Habits:
    machine, layout, found = data.steps.machine, model.layout, []
    unmeasured = set(range(len(layout.columns))) - set(layout.measured)
    for sensor in model.sensors:
        values = data.steps.readings[:, sensor.channel]
        known = ~np.isnan(values)
        changes = np.abs(np.diff(values[known]))
        jitter = _JITTER * np.median(changes[changes > 0]) if changes.any() and not sensor.levels else 0.0
        rest, at_rest, elsewhere = _repeats(values[known], machine[known], jitter)
        absences = _longest(*_runs(known, machine, ~known), len(known))
        seen = values[known]
        if model.reads_text(sensor):
            seen = np.array([0.0, len(layout.columns[sensor.channel].categories or ())])
            # Names of jobs or products keep coming, unlike those of a few states.
            seen[0] = -1.0 * (seen[1] > FEW_VALUES)
        # Codes and mostly empty texts report events, where no news is good news. Facts never change.
        if sensor.channel in unmeasured or (model.reads_text(sensor) and known.mean() < 0.5):
            at_rest = elsewhere = absences = NEVER
        found.append(
            (rest, at_rest, elsewhere, absences, seen.min(initial=np.inf), seen.max(initial=-np.inf), jitter)
        )
    table = np.nan_to_num(np.array(found).T, posinf=0.0, neginf=0.0)
    gaps = data.steps.elapsed[~data.steps.first]
    life = np.median(np.bincount(data.life)) if data.failing else 0.0
    return Habits(
        rest=table[0],
        repeats=table[1:3],
        absences=table[3],
        seen=table[4:6],
        jitter=table[6],
        shares=shares,
        longest_silence=max(_MARGIN * float(np.quantile(np.append(gaps, 1), 0.9999)), life, _LEAST_SILENCE),
    )


def _repeats(values: Floats, machine: Ints, jitter: float) -> tuple[float, float, float]:
    """The value that repeats most, and the longest runs allowed there and elsewhere."""
    moved = np.abs(np.diff(values, prepend=np.inf)) > jitter
    values = values[np.maximum.accumulate(np.arange(len(values)) * moved)]
    repeated, counts = np.unique(values[1:][np.diff(values) == 0], return_counts=True)
    rest = float(repeated[counts.argmax()]) if len(counts) else 0.0
    values = np.where(np.abs(values - rest) <= jitter, rest, values)
    elsewhere = _longest(*_runs(values, machine, values != rest), int((values != rest).sum()))
    lengths, long = _runs(values, machine, values == rest)
    if counts.max(initial=0) < _RESTS * len(values):
        return rest, elsewhere, elsewhere
    # One long rest is no dead sensor if the machines rest there often.
    if np.count_nonzero(lengths > 1) > 10 * long.sum() and lengths[long].sum() <= _OFTEN * len(values):
        lengths, long = lengths.max(keepdims=True), np.zeros(1, np.bool_)
    return rest, max(_longest(lengths, long, len(values)), elsewhere), elsewhere


def _runs(values: Floats | Flags, machine: Ints, wanted: Flags) -> tuple[Ints, Flags]:
    """The lengths of the runs of equal values among those wanted, and which fill much of their history."""
    breaks = np.ones(len(values), np.bool_)
    breaks[1:] = (values[1:] != values[:-1]) | (machine[1:] != machine[:-1])
    starts = np.flatnonzero(breaks)
    lengths = np.diff(starts, append=len(values))
    long = (lengths > 1) & (lengths > _LONG_SHARE * np.bincount(machine)[machine[starts]])
    return lengths[wanted[starts]], long[wanted[starts]]


def _longest(lengths: Ints, long: Flags, steps: int) -> float:
    """The longest run to allow. A few very long ones are sensors that were dead in training."""
    if lengths[long].sum() > _OFTEN * steps:
        return NEVER
    lengths = np.sort(np.append(lengths[~long], 1))
    failures = min(len(lengths) // 100, 2) + len(lengths) // _RUNS_PER_FAILURE
    return float(_MARGIN * lengths[-1 - failures] + _SLACK)
