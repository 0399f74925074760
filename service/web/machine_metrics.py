"""The series that each machine has of its own."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from modewatch.models.records import Floats, Ints
from modewatch.service.status import Fleet
from modewatch.service.web.exposition import gauge, label

_UNIT = "in the log's time unit (seconds for timestamps)"


class MachineSeries:
    """The exposition of the given rows of a fleet, in pieces. It copies them, so the fleet can be freed."""

    def __init__(self, fleet: Fleet, rows: Ints) -> None:
        taken = Fleet._make(part[rows] if isinstance(part, np.ndarray) else part for part in fleet)
        self._fleet = taken._replace(machines=[fleet.machines[row] for row in rows.tolist()])
        self._machines = [label("machine", name) for name in self._fleet.machines]
        self._modes = [label("mode", mode.name) for mode in fleet.model.modes]
        self._kinds = [label("kind", kind.name) for kind in fleet.model.kinds]

    def __iter__(self) -> Iterator[str]:
        yield from self._condition()
        yield from self._mode()
        if self._fleet.model.forecasts is not None:
            yield from self._forecast()
        yield from self._times()

    def _each(self, name: str, meaning: str, values: ArrayLike) -> Iterator[str]:
        return self._split(name, meaning, [""], np.asarray(values)[:, None])

    def _split(self, name: str, meaning: str, labels: list[str], values: Floats) -> Iterator[str]:
        columns = zip(labels, values.T, strict=True)
        return gauge(f"modewatch_{name}", meaning, ((self._machines, *column) for column in columns))

    def _one_mode(self, name: str, meaning: str, mode: Ints) -> Iterator[str]:
        chosen = mode[:, None] == np.arange(len(self._modes))
        return self._split(name, meaning, self._modes, np.where(chosen, 1.0, np.nan))

    def _condition(self) -> Iterator[str]:
        fleet = self._fleet
        yield from self._each(
            "off", "1 if the machine said it is off and has sent no reading since.", fleet.off
        )
        yield from self._each(
            "partial_history", "1 if the estimate lacks part of the history.", fleet.partial
        )
        yield from self._each("surprise_ratio", "The share of recent readings that surprise.", fleet.surprise)
        yield from self._each(
            "last_heard_timestamp_seconds", "When its newest message was processed.", fleet.heard_at
        )

    def _mode(self) -> Iterator[str]:
        fleet = self._fleet
        yield from self._one_mode("mode_info", "The most probable mode.", fleet.mode)
        yield from self._one_mode(
            "confirmed_mode_info", "The mode that was last confirmed.", fleet.confirmed_mode
        )
        yield from self._split("mode_probability", "The probability of each mode.", self._modes, fleet.belief)
        yield from self._each(
            "mode_change_timestamp_seconds", "When its last mode change was confirmed.", fleet.changed_at
        )
        bad = [index for index, mode in enumerate(fleet.model.modes) if mode.severity != "ok"]
        yield from self._split(
            "bad_mode_entry_timestamp_seconds",
            "When a change into this mode was last confirmed, for modes of bad severity.",
            [self._modes[index] for index in bad],
            fleet.entered_at[:, bad],
        )

    def _forecast(self) -> Iterator[str]:
        fleet = self._fleet
        for name, statistic, values in (
            ("mean", "Mean", fleet.remaining_mean),
            ("p05", "5% quantile of the", fleet.remaining_p05),
            ("p50", "Median", fleet.remaining_p50),
            ("p95", "95% quantile of the", fleet.remaining_p95),
        ):
            yield from self._each(
                f"remaining_{name}", f"{statistic} time to maintenance, {_UNIT}.", values[:, 0]
            )
        for index, horizon in enumerate(("warning", "critical")):
            meaning = f"The probability of maintenance within the {horizon} horizon."
            yield from self._each(f"{horizon}_risk_ratio", meaning, fleet.risk[:, 0, index])
        yield from self._split(
            "kind_remaining_p50",
            f"Median time to each kind of maintenance, {_UNIT}.",
            self._kinds,
            fleet.remaining_p50[:, 1:],
        )
        yield from self._split(
            "kind_warning_risk_ratio",
            "The probability of each kind of maintenance within the warning horizon.",
            self._kinds,
            fleet.risk[:, 1:, 0],
        )

    def _times(self) -> Iterator[str]:
        """A count of cycles must not pass for a date, so the names say which clock the log has."""
        fleet, layout = self._fleet, self._fleet.model.layout
        suffix = "timestamp_seconds" if layout.timestamps else "time"
        yield from self._each(f"last_reading_{suffix}", "The time of its newest reading.", fleet.last_reading)
        yield from self._split(
            f"last_maintenance_{suffix}",
            "The time of its last maintenance of each kind.",
            self._kinds,
            fleet.last_maintenance,
        )
        # Without timestamps, nothing says that an interval column counts what the time does.
        if fleet.model.forecasts is not None and (layout.timestamps or layout.interval is None):
            median = fleet.time + fleet.remaining_p50[:, 0]
            yield from self._each(f"due_{suffix}", "The median time of its next maintenance.", median)
