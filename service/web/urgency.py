"""Which machines need attention first. The API, the live page and the series limit share this order."""

import numpy as np

from modewatch.models.condition.judging import CONDITIONS, DUE_RISK, HEALTHY
from modewatch.models.records import Flags, Floats, Ints
from modewatch.service.status import Fleet

LEVELS = ("ok", "warning", "critical")
_OF_CONDITION = {
    "healthy": "ok",
    "unknown": "warning",
    "degrading": "warning",
    "abnormal": "critical",
    "critical": "critical",
}
"""As the alert rules have it: a warning is a ticket, and critical is a page."""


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


def in_condition(fleet: Fleet) -> dict[str, int] | None:
    """How many machines are in each condition, if the model gives one."""
    counts = np.bincount(fleet.estimates["condition"] + 1, minlength=len(CONDITIONS) + 1)[1:]
    return dict(zip(CONDITIONS, counts.tolist(), strict=True)) if fleet.model.health else None


def levels(fleet: Fleet) -> Ints:
    """(M,) indices into LEVELS: the worst of what the condition, the forecast and the confirmed mode say."""
    # The last entries serve the machines that have no condition or mode, whose index is -1.
    of_condition = np.array([*(LEVELS.index(_OF_CONDITION[name]) for name in CONDITIONS), 0])
    of_mode = np.array([*(LEVELS.index(mode.severity) for mode in fleet.model.modes), 0])
    estimates = fleet.estimates
    # After a repair the confirmed mode lags by some steps. A healthy machine that has left it is not urgent.
    has_left = (estimates["condition"] == HEALTHY) & (estimates["mode"] != estimates["confirmed_mode"])
    mode = np.where(has_left, -1, estimates["confirmed_mode"])
    # Nothing says that a machine with no readings is well.
    unread = np.isnan(estimates["last_reading"]) * LEVELS.index("warning")
    worst: Ints = np.maximum.reduce(
        [
            of_condition[estimates["condition"]],
            of_mode[mode],
            due_levels(fleet),
            unread,
        ]
    )
    return worst


def by_urgency(fleet: Fleet) -> Ints:
    """The machines' rows: the worst level first, then the shortest median time left.

    Ties, such as those of a model with no forecasts, go by condition, then risk, then deviation.
    """
    median = (
        fleet.estimates["remaining_p50"][:, 0] if fleet.model.forecasts else np.zeros(len(fleet.machines))
    )
    # An unknown median is NaN, which sorts last.
    condition, deviation = fleet.estimates["condition"], fleet.estimates["deviation"]
    return np.lexsort((-deviation, -headline_risks(fleet)[:, 0], -condition, median, -levels(fleet)))
