"""Evidence in words and as records, in the sensors' own units."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modewatch.models.condition import evidence as found
from modewatch.models.condition.evidence import CHANNEL, FINDING, FINDINGS, HIGH, LOW, SINCE, VALUE
from modewatch.models.model_file import Model
from modewatch.models.records import Floats, Ints
from modewatch.models.schema.durations import duration
from modewatch.models.schema.times import format_time

Texts = NDArray[np.object_]


class _Phrase(NamedTuple):
    opening: str
    """Follows the sensor's name."""
    usual: str = "usually"
    since: str = "since"


_PHRASES = {
    found.READS_HIGH: _Phrase("", since="high since"),
    found.READS_LOW: _Phrase("", since="low since"),
    found.AVERAGES_HIGH: _Phrase(" averages", since="high since"),
    found.AVERAGES_LOW: _Phrase(" averages", since="low since"),
    found.OUTSIDE_TRAINING: _Phrase("", "in training"),
    found.IS_STUCK: _Phrase(" is stuck at", since="unchanged since"),
    found.IS_SILENT: _Phrase(" sends no readings", since="unchanged since"),
    found.AT_UPPER_LIMIT: _Phrase("", "upper limit", "passed since"),
    found.AT_LOWER_LIMIT: _Phrase("", "lower limit", "passed since"),
    found.AGE: _Phrase("age", "maintenance usually comes at"),
    found.UNDER_LOAD: _Phrase(" meanwhile"),
    found.LONG_SILENCE: _Phrase("too few readings after a long silence", since="back since"),
}


def channel_names(model: Model) -> list[str]:
    names = [column.name for column in model.layout.columns]
    return names + [f"{names[column]} increase" for column in model.clock.counters]


def rounded(evidence: Floats) -> Floats:
    """Values and ranges to the digits that tell them apart: two of the range's width, or else four."""
    numbers = evidence[..., VALUE : HIGH + 1]
    width = (evidence[..., HIGH] - evidence[..., LOW])[..., None]
    with np.errstate(all="ignore"):
        digit = np.floor(np.log10(np.fmax(np.abs(numbers), 1e-30)))
        of_range = np.floor(np.log10(width)) - 1
        # A value far from a narrow range needs no more digits than the distance does.
        of_distance = np.floor(np.log10(np.abs(numbers - evidence[..., LOW, None]))) - 2
        last = np.where(width > 0, np.clip(np.fmax(of_range, of_distance), digit - 9, None), digit - 3)
        stuck = evidence[..., FINDING] == found.IS_STUCK
        last[..., 0] = np.minimum(last[..., 0], digit[..., 0] - np.where(stuck, 5, 2))
        up, down = 10.0 ** np.maximum(-last, 0), 10.0 ** np.maximum(last, 0)
        result = evidence.copy()
        result[..., VALUE : HIGH + 1] = np.round(numbers * up / down) * down / up + 0.0
    return result


class Reasons:
    """Each method takes the evidence of M machines or moments."""

    def __init__(self, model: Model) -> None:
        self._layout = model.layout
        # The last entry serves evidence that is of no sensor, whose channel is -1.
        self._names = np.array([*channel_names(model), ""], object)
        texts = [index for index, column in enumerate(model.layout.columns) if column.categories is not None]
        self._texts = {index: model.layout.columns[index].categories or () for index in texts}

    def texts(self, evidence: Floats) -> Texts:
        """(M,) such as "temp 120, usually 58 to 62, high since ...". None where there is no evidence."""
        reasons = np.full(len(evidence), None, object)
        for place in range(evidence.shape[1]):
            rows = np.flatnonzero(~np.isnan(evidence[:, place, FINDING]))
            if len(rows):
                clauses = self._clauses(rounded(evidence[rows, place]))
                reasons[rows] = reasons[rows] + "; " + clauses if place else clauses
        return reasons

    def records(self, evidence: Floats) -> list[list[dict[str, Any]]]:
        """For each, a list with the sensor, the finding, the value, its usual range and since when."""
        records: list[list[dict[str, Any]]] = [[] for _ in range(len(evidence))]
        used = ~np.isnan(evidence[:, :, FINDING])
        items = rounded(evidence[used])
        channels = items[:, CHANNEL].astype(np.int64)
        numbers = np.where(np.isin(channels, list(self._texts))[:, None], np.nan, items[:, VALUE : HIGH + 1])
        columns = (
            np.nonzero(used)[0].tolist(),
            self._names[channels].tolist(),
            items[:, FINDING].astype(np.int64).tolist(),
            _spelled(numbers.ravel(), float, None).reshape(-1, 3).tolist(),
            _spelled(items[:, SINCE], lambda time: format_time(time, self._layout), None).tolist(),
        )
        for row, name, finding, (value, low, high), since in zip(*columns, strict=True):
            records[row].append(
                {
                    "sensor": name or None,
                    "finding": FINDINGS[finding],
                    "value": value,
                    "usual_low": low,
                    "usual_high": high,
                    "since": since,
                }
            )
        return records

    def _clauses(self, items: Floats) -> Texts:
        clauses = np.empty(len(items), object)
        groups = (
            items[:, FINDING].astype(np.int64) * len(self._names) + items[:, CHANNEL].astype(np.int64) + 1
        )
        for group in np.unique(groups).tolist():
            rows: Ints = np.flatnonzero(groups == group)
            finding, channel = divmod(group, len(self._names))
            clauses[rows] = self._alike(finding, channel - 1, items[rows])
        return clauses

    def _alike(self, finding: int, channel: int, items: Floats) -> list[str]:
        """The clauses for one finding on one channel."""
        phrase, layout, (value, low, high) = _PHRASES[finding], self._layout, items[:, VALUE : HIGH + 1].T
        spell: Callable[[float], str] = "{:.10g}".format
        if finding == found.AGE:
            spell = lambda age: duration(age, layout)  # noqa: E731
        elif channel in self._texts:
            texts, low, high = self._texts[channel], low * np.nan, high * np.nan
            spell = lambda code: repr(texts[int(code)]) if code >= 0 else "has a new value"  # noqa: E731
        first = np.where(np.isnan(low), high, low)
        opening = self._names[channel] + phrase.opening
        blank = f"{opening} unknown" if finding == found.AGE else opening
        parts = (
            _spelled(value, lambda number: f"{opening} {spell(number)}", blank),
            _spelled(first, lambda number: f", {phrase.usual} {spell(number)}", ""),
            _spelled(np.where(high > first, high, np.nan), lambda number: f" to {spell(number)}", ""),
            _spelled(items[:, SINCE], lambda time: f", {phrase.since} {self._moment(time)}", ""),
        )
        return list(map("".join, zip(*(part.tolist() for part in parts), strict=True)))

    def _moment(self, time: float) -> str:
        return str(format_time(time, self._layout)) if self._layout.timestamps else f"{time:.12g}"


def _spelled(numbers: Floats, spell: Callable[[float], Any], unknown: str | None) -> Texts:
    """Few of the numbers differ, so each is spelled once."""
    distinct, which = np.unique(numbers, return_inverse=True)
    texts: Texts = np.array([unknown if n != n else spell(n) for n in distinct.tolist()], object)[which]
    return texts
