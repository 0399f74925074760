"""Which variables get a lag, and which of their readings are too wild to predict the next from."""

import numpy as np

from modewatch.models.hmm.marginals import FARTHEST
from modewatch.models.hmm.model import Lag
from modewatch.offline_training.modes.sequences import Sequences

_MOST_SURVEYED = 200_000
_TAIL = 0.05
_LEAP = 3.0
"""In sizes of change that only the tail exceeds: about six deviations of normal changes."""


def lags_for(sequences: Sequences) -> tuple[Lag, ...]:
    """A lag for each variable that was ever read in two steps running, and changed between them."""
    stride = 1 + len(sequences.values) // _MOST_SURVEYED
    rows = np.arange(0, len(sequences.values), stride)
    rows = rows[~np.isin(rows, sequences.offsets)]
    lags = []
    for variable, level in enumerate(sequences.levels):
        now, before = sequences.values[rows, variable], sequences.values[rows - 1, variable]
        read = (np.abs(now) < FARTHEST) & (np.abs(before) < FARTHEST)
        changes = np.abs(now[read] - before[read])
        if not changes.any():
            continue
        if level:
            lags.append(Lag(variable=variable, low=0, high=level - 1, leap=level))
            continue
        low, high = np.quantile(before[read], [_TAIL, 1 - _TAIL])
        leap = _LEAP * np.quantile(changes[changes > 0], 1 - _TAIL)
        reach = (high - low) or leap
        lags.append(Lag(variable=variable, low=low - reach, high=high + reach, leap=leap))
    return tuple(lags)
