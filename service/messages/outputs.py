"""Estimates and mode changes as JSON, and rejected messages as they came."""

from collections.abc import Sequence

import numpy as np
from pydantic_core import to_json

from modewatch.models.records import Floats
from modewatch.models.schema.times import format_time
from modewatch.service.fleet.engine import Announcement, Estimates
from modewatch.service.fleet.estimator import Estimator, column_of
from modewatch.service.messages.decoding import MAX_MESSAGE_BYTES
from modewatch.service.messages.envelopes import Messages
from modewatch.service.messages.routing import Rejection

_FORECAST = (
    b'"remaining_mean":%b,"remaining_p05":%b,"remaining_p50":%b,"remaining_p95":%b,'
    b'"risk_warning":%b,"risk_critical":%b'
)
_CHANGE = b'{"machine":%b,"time":%b,"from_mode":%b,"to_mode":%b,"severity":"%b","drivers":%b}'
_TRUTH = np.array([b"false", b"true"], object)


class OutputWriter:
    """Estimates are filled into a template by column, at a third of the cost of a dict for each."""

    def __init__(self, estimator: Estimator) -> None:
        self._model = model = estimator.model
        self._modes = np.array([*(to_json(mode.name) for mode in model.modes), b"null"], object)
        self._columns = [column_of(kind) for kind in estimator.targets]
        template = (
            b'{"machine":%b,"time":%b,"mode":%b,"confirmed_mode":%b,"partial":%b,"off":%b,"forecaster":%b,'
            b'"mode_probability":%b,"surprise":%b'
        )
        names: list[str | None] = [None, None]
        if forecaster := estimator.forecaster:
            names = [forecaster.name(partial=partial) for partial in (False, True)]
            kinds = (to_json(model.kinds[kind].name).replace(b"%", b"%%") for kind in forecaster.kinds)
            each = b",".join(kind + b":{" + _FORECAST + b"}" for kind in kinds)
            template += b"," + _FORECAST + b',"kinds":{' + each + b"}"
        self._forecasters = np.array([to_json(name) for name in names], object)
        self._template = template + b"}"

    def estimates(self, estimates: Estimates) -> list[bytes]:
        table, partial = estimates.table, estimates.table["partial"].astype(np.int64)
        if not len(table):
            return []
        forecasts = np.concatenate([table["remaining"], table["risk"]], axis=2)[:, self._columns]
        probability = np.minimum(table["belief"].max(axis=1), 1.0)
        numbers = np.column_stack([probability, table["surprise"], forecasts.reshape(len(table), -1)])
        texts = iter(to_json(numbers.ravel().tolist(), inf_nan_mode="null")[1:-1].split(b","))
        rows = zip(
            map(to_json, estimates.machines),
            self._times(table["time"]),
            self._modes[table["mode"]].tolist(),
            self._modes[table["confirmed_mode"]].tolist(),
            _TRUTH[partial].tolist(),
            _TRUTH[estimates.off.astype(np.int64)].tolist(),
            self._forecasters[partial].tolist(),
            *[texts] * numbers.shape[1],
            strict=True,
        )
        return list(map(self._template.__mod__, rows))

    def changes(self, announcements: Sequence[Announcement]) -> list[bytes]:
        times = self._times(np.array([announcement.time for announcement in announcements]))
        modes, severities = self._modes.tolist(), [mode.severity.encode() for mode in self._model.modes]
        return [
            _CHANGE
            % (to_json(machine), time, modes[before], modes[after], severities[after], to_json(drivers))
            for (machine, _, (_, before, after, drivers)), time in zip(announcements, times, strict=True)
        ]

    def _times(self, times: Floats) -> list[bytes]:
        distinct, which = np.unique(times, return_inverse=True)
        texts = [to_json(None if t != t else format_time(t, self._model.layout)) for t in distinct.tolist()]
        return [texts[index] for index in which.tolist()]


def rejected(
    messages: Messages, rejections: dict[int, Rejection]
) -> tuple[list[bytes | None], list[bytes | None], list[dict[str, str]]]:
    """Keys, values and headers. They are cut short, since one too large to write would stop the partition."""
    order = sorted(rejections)
    keys, values = (
        [None if (held := column[at]) is None else held[:MAX_MESSAGE_BYTES] for at in order]
        for column in (messages.keys, messages.values)
    )
    headers = [
        {
            "reason": str(rejections[at].reason),
            "detail": rejections[at].detail,
            "partition": str(messages.partition),
            "offset": str(messages.offsets[at]),
        }
        for at in order
    ]
    return keys, values, headers
