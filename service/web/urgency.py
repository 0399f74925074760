"""Which machines need attention first. The API, the live page and the series limit share this order."""

import numpy as np

from modewatch.models.records import Flags, Floats, Ints
from modewatch.service.status import Fleet

LEVELS = ("ok", "warning", "critical")

DUE_RISK = 0.5
"""Maintenance is due within a horizon once it is more likely than not. The alert rules use the same risk."""


def headline_risks(fleet: Fleet) -> Floats:
    """(M, 2) the risk within the warning and the critical horizon, and 0 where there is no forecast."""
    if fleet.model.forecasts is None:
        return np.zeros((len(fleet.machines), 2))
    risks: Floats = np.column_stack([fleet.estimates[f"risk_{level}"][:, 0] for level in LEVELS[1:]])
    return np.nan_to_num(risks)


def due(fleet: Fleet) -> Flags:
    """(M, 2) whether maintenance is due within the warning and the critical horizon."""
    return headline_risks(fleet) >= DUE_RISK


def due_levels(fleet: Fleet) -> Ints:
    """(M,) indices into LEVELS: the nearest horizon within which maintenance is due."""
    warning, critical = due(fleet).T
    return np.where(critical, 2, warning.astype(np.int64))


def levels(fleet: Fleet) -> Ints:
    """(M,) indices into LEVELS: the worse of what the forecast and the confirmed mode say."""
    # The last entry serves the machines that have no mode yet, whose index is -1.
    of_mode = np.array([*(LEVELS.index(mode.severity) for mode in fleet.model.modes), 0])
    worse: Ints = np.maximum(of_mode[fleet.estimates["confirmed_mode"]], due_levels(fleet))
    return worse


def by_urgency(fleet: Fleet) -> Ints:
    """The machines' rows: the worst level first, then the shortest median time left, then the most risk."""
    median = (
        fleet.estimates["remaining_p50"][:, 0] if fleet.model.forecasts else np.zeros(len(fleet.machines))
    )
    # An unknown median is NaN, which sorts last.
    return np.lexsort((-headline_risks(fleet)[:, 0], median, -levels(fleet)))
