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
from modewatch.models.schema.times import format_times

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


class Findings(NamedTuple):
    """The N rows of evidence that are in use, rounded as in a reason. A sensor of texts has no numbers."""

    row: list[int]
    """The machine or moment that each belongs to."""
    place: Ints
    sensor: list[str]
    """Empty for a finding that is of no sensor."""
    finding: list[int]
    value: Floats
    low: Floats
    high: Floats
    since: Floats


class Reasons:
    """Each method takes the evidence of M machines or moments."""

    def __init__(self, model: Model) -> None:
        self._layout = model.layout
        # The last entry serves evidence that is of no sensor, whose channel is -1.
        self._names = np.array([*channel_names(model), ""], object)
        texts = [index for index, column in enumerate(model.layout.columns) if column.categories is not None]
        self._texts = {index: model.layout.columns[index].categories or () for index in texts}
        self._is_text = np.isin(np.arange(len(self._names)), texts)

    def texts(self, evidence: Floats) -> Texts:
        """(M,) such as "temp 120, usually 58 to 62, high since ...". None where there is no evidence."""
        reasons = np.full(len(evidence), None, object)
        rows, places = np.nonzero(~np.isnan(evidence[:, :, FINDING]))
        if len(rows):
            clauses = self._clauses(rounded(evidence[rows, places]))
            for place in range(evidence.shape[1]):
                some, more = rows[places == place], clauses[places == place]
                reasons[some] = reasons[some] + "; " + more if place else more
        return reasons

    def findings(self, evidence: Floats) -> Findings:
        row, place = np.nonzero(~np.isnan(evidence[:, :, FINDING]))
        items = rounded(evidence[row, place])
        channels = items[:, CHANNEL].astype(np.int64)
        value, low, high = np.where(self._is_text[channels], np.nan, items[:, VALUE : HIGH + 1].T)
        sensors, findings = self._names[channels].tolist(), items[:, FINDING].astype(np.int64).tolist()
        return Findings(row.tolist(), place, sensors, findings, value, low, high, items[:, SINCE])

    def records(self, evidence: Floats) -> list[list[dict[str, Any]]]:
        """For each, a list with the sensor, the finding, the value, its usual range and since when."""
        records: list[list[dict[str, Any]]] = [[] for _ in range(len(evidence))]
        found = self.findings(evidence)
        numbers = np.column_stack([found.value, found.low, found.high])
        columns = (
            found.row,
            found.sensor,
            found.finding,
            np.where(np.isnan(numbers), np.array(None), numbers).tolist(),
            format_times(found.since, self._layout),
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
        finding, channel = items[:, [FINDING, CHANNEL]].astype(np.int64).T
        numbers, is_age, is_text = items[:, VALUE : HIGH + 1], finding == found.AGE, self._is_text[channel]
        numbers[is_text, 1:] = np.nan
        # A range with one end, or with no width, is one number.
        numbers[:, 1] = np.where(np.isnan(numbers[:, 1]), numbers[:, 2], numbers[:, 1])
        numbers[~(numbers[:, 2] > numbers[:, 1]), 2] = np.nan
        words = _spelled(numbers, " {:.10g}".format)
        if is_age.any():
            words[is_age] = _spelled(numbers[is_age], lambda age: f" {duration(age, self._layout)}")
            words[is_age & np.isnan(numbers[:, 0]), 0] = " unknown"
        for row in np.flatnonzero(is_text & ~np.isnan(numbers[:, 0])).tolist():
            code = int(numbers[row, 0])
            words[row, 0] = f" {self._texts[channel[row]][code]!r}" if code >= 0 else " has a new value"
        columns = (self._names[channel], finding, *words.T, self._moments(items[:, SINCE]))
        return np.array(list(map(_clause, *(column.tolist() for column in columns))), object)

    def _moments(self, times: Floats) -> Texts:
        if not self._layout.timestamps:
            return _spelled(times, "{:.12g}".format)
        distinct, which = np.unique(times, return_inverse=True)
        texts: Texts = np.array([text or "" for text in format_times(distinct, self._layout)], object)[which]
        return texts


def _clause(name: str, finding: int, value: str, low: str, high: str, since: str) -> str:
    """Each number comes with the space before it, and what is unknown is empty."""
    opening, usual, began = _PHRASES[finding]
    span = low and f", {usual}{low}{high and ' to'}{high}"
    return f"{name}{opening}{value}{span}, {began} {since}" if since else f"{name}{opening}{value}{span}"


def _spelled(numbers: Floats, spell: Callable[[float], str]) -> Texts:
    """Few of the numbers differ, so each is spelled once. NaN is empty."""
    distinct, which = np.unique(numbers, return_inverse=True)
    texts: Texts = np.array(["" if n != n else spell(n) for n in distinct.tolist()], object)[which.ravel()]
    return texts.reshape(numbers.shape)
