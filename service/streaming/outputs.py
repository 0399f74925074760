"""Estimates, mode changes and episodes as JSON, and rejected messages as they came."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from modewatch.models.condition.evidence import FINDING
from modewatch.models.records import Floats
from modewatch.models.schema.times import format_times
from modewatch.models.tracking.fields import CONDITION_FIELDS, FORECAST_FIELDS, STATE_FIELDS, Field
from modewatch.service.fleet.changes import Announcement
from modewatch.service.fleet.engine import NewEstimates
from modewatch.service.fleet.episodes import NewEpisodes
from modewatch.service.fleet.served_model import ServedModel
from modewatch.service.messages.decoding import MAX_MESSAGE_BYTES
from modewatch.service.messages.envelopes import Messages
from modewatch.service.messages.routing import Rejection

_CHANGE = b'{"machine":%b,"time":%b,"from_mode":%b,"to_mode":%b,"severity":"%b","drivers":%b}'
_EPISODE = b'{"machine":%b,"start":%b,"end":%b,"condition":%b,"stage":%b,"reason":%b,"evidence":%b}'
_TRUTH = np.array([b"false", b"true"], object)


class OutputWriter:
    """Estimates are filled into a template by column, at a third of the cost of a dict for each."""

    def __init__(self, served: ServedModel) -> None:
        self._model = model = served.model
        self._reasons = served.reasons
        self._labels = {
            name: np.array([*map(to_json, texts), b"null"], object) for name, texts in served.labels.items()
        }
        self._forecasts = [0, *(1 + kind for kind in served.kinds)] if model.forecasts else []
        template, figures = b'{"machine":%b,' + _slots(STATE_FIELDS), _slots(FORECAST_FIELDS)
        if model.forecasts:
            kinds = (to_json(model.kinds[kind].name).replace(b"%", b"%%") for kind in served.kinds)
            template += (
                b"," + figures + b',"kinds":{' + b",".join(k + b":{" + figures + b"}" for k in kinds) + b"}"
            )
        self._template = template + b"," + _slots(CONDITION_FIELDS) + b"}"

    def estimates(self, estimates: NewEstimates) -> list[bytes]:
        table = estimates.table
        if not len(table):
            return []
        columns = [self._texts(field, table[field.name]) for field in STATE_FIELDS]
        columns += [self._texts(f, table[f.name][:, at]) for at in self._forecasts for f in FORECAST_FIELDS]
        columns += [self._texts(field, table[field.source]) for field in CONDITION_FIELDS]
        return list(map(self._template.__mod__, zip(map(to_json, estimates.machines), *columns, strict=True)))

    def changes(self, announcements: Sequence[Announcement]) -> list[bytes]:
        times = self._times(np.array([change.time for _, change in announcements]))
        modes, severities = (
            self._labels["mode"].tolist(),
            [mode.severity.encode() for mode in self._model.modes],
        )
        return [
            _CHANGE
            % (to_json(machine), time, modes[before], modes[after], severities[after], to_json(drivers))
            for (machine, (_, _, before, after, drivers)), time in zip(announcements, times, strict=True)
        ]

    def episodes(self, episodes: NewEpisodes) -> list[bytes]:
        table = episodes.table
        if not episodes.machines:
            return []
        columns = (
            map(to_json, episodes.machines),
            self._times(table.start),
            self._times(table.end),
            self._labels["condition"][table.condition].tolist(),
            self._labels["stage"][table.stage].tolist(),
            self._explained(table.evidence, self._reasons.texts, b"null"),
            self._explained(table.evidence, self._reasons.records, b"[]"),
        )
        return list(map(_EPISODE.__mod__, zip(*columns, strict=True)))

    def _texts(self, field: Field[Any], values: NDArray[Any]) -> list[bytes]:
        if field.form == "number":
            return to_json(values.tolist(), inf_nan_mode="null")[1:-1].split(b",")
        if field.form == "time":
            return self._times(values)
        if field.form == "reason":
            return self._explained(values, self._reasons.texts, b"null")
        if field.form == "evidence":
            return self._explained(values, self._reasons.records, b"[]" if self._model.health else b"null")
        choices = _TRUTH if field.form == "flag" else self._labels[field.name]
        texts: list[bytes] = choices[values.astype(np.int64)].tolist()
        return texts

    def _explained(
        self, evidence: Floats, spell: Callable[[Floats], Iterable[object]], without: bytes
    ) -> list[bytes]:
        """Most machines have no evidence, and cost next to nothing."""
        texts, rows = [without] * len(evidence), np.flatnonzero(~np.isnan(evidence[:, :1, FINDING]))
        if len(rows):
            for row, spelled in zip(rows.tolist(), spell(evidence[rows]), strict=True):
                texts[row] = to_json(spelled)
        return texts

    def _times(self, times: Floats) -> list[bytes]:
        distinct, which = np.unique(times, return_inverse=True)
        texts = to_json(format_times(distinct, self._model.layout))[1:-1].split(b",")
        return [texts[index] for index in which.tolist()]


def _slots(fields: Sequence[Field[Any]]) -> bytes:
    return b",".join(to_json(field.name) + b":%b" for field in fields)


def rejected(
    topic: str, messages: Messages, rejections: dict[int, Rejection]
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
            "topic": topic,
            "partition": str(messages.partition),
            "offset": str(messages.offsets[at]),
        }
        for at in order
    ]
    return keys, values, headers
