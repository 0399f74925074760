"""Which modes are ways of working, whose effect on the readings says nothing of health."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from modewatch.models.records import Floats, Ints
from modewatch.offline_training.condition.data import ConditionData, group_means

_APART = 5.0
"""Between regimes, some signal jumps by this many of its spreads."""
_SELDOM_YOUNG = 1 / 3
_FEWEST_STEPS = 5
_VISITS = 3


def find_regimes(data: ConditionData, values: Floats, modes: int) -> Ints:
    """(K,) each mode's regime.

    A mode that young machines seldom show is wear, and joins the nearest that they do. Modes that overlap
    join each other, unless healthy machines go back and forth between them: they may be slices of one drift.
    """
    young = data.young
    counts, young_counts = (np.bincount(among, minlength=modes) for among in (data.modes, data.modes[young]))
    working = young_counts >= np.maximum(_SELDOM_YOUNG * young.mean() * counts, _FEWEST_STEPS)
    if not working.any():
        return np.zeros(modes, np.int64)
    centres, seen = group_means(values, data.modes, modes)
    variances = group_means((values - centres[data.modes]) ** 2, data.modes, modes)[0]
    variances += 1e-6 * np.var(centres, axis=0) + 1e-300
    gaps = np.abs(centres[:, None] - centres) / np.sqrt((variances[:, None] + variances) / 2)
    distances = (gaps * (seen[:, None] * seen > 0)).max(axis=2, initial=0.0)
    joined = (distances < _APART) & working & working[:, None]
    if not data.failing:
        revisited = _visits(data, modes) >= _VISITS
        joined &= ~(revisited & revisited[:, None])
    for mode in np.flatnonzero(~working):
        joined[mode, np.where(working, distances[mode], np.inf).argmin()] = True
    regimes: Ints = connected_components(joined, directed=False)[1].astype(np.int64)
    return regimes


def _visits(data: ConditionData, modes: int) -> Floats:
    """(K,) in how many tenths of its history a machine that knows a mode typically enters it."""
    enters = data.steps.first | (np.diff(data.modes, prepend=-1) != 0)
    tenths = np.column_stack([data.modes, data.steps.machine, data.progress * 10]).astype(np.int64)
    visits = np.unique(tenths[enters], axis=0)
    visitors = np.unique(visits[:, :2], axis=0)
    each: Floats = np.bincount(visits[:, 0], minlength=modes) / np.bincount(
        visitors[:, 0], minlength=modes
    ).clip(1)
    return each
