"""What followed each row of a log. A log of readings and a log of intervals tell it in different ways."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.rows import IntervalRows, ReadingRows, RowType
from modewatch.offline_training.histories.lives import LifeBounds, Lives
from modewatch.offline_training.histories.passages import Passages, TargetSpec, Ticks, bits, history_ends
from modewatch.offline_training.histories.sequences import LogSequences
from modewatch.offline_training.logs.log import Log

_SKIPPED = 5000
_TICKS_PER_INTERVAL = 50
_INTERVALS_REMEMBERED = 100.0


class TimeScales(NamedTuple):
    life: float
    """The typical number of steps over which a machine is watched between renewals."""
    typical_passage: float
    """A life or an interval, in the log's unit."""
    ticks: Ticks
    pace: float
    """Steps on the clock for each step of the sequences: above 1 where they skip routine gaps."""


class FollowUp(ABC):
    """All that training and evaluation do differently for the two types of row."""

    one_forecast_per_life: ClassVar[bool]

    def __init__(self, log: Log, breaks: Ints | None) -> None:
        self._layout, self._events, self._breaks = log.layout, log.events, breaks

    @abstractmethod
    def passages(self, rows: Ints, ends: Sequence[int], censors: Sequence[int] = ()) -> Passages:
        """From these rows to the next maintenance of a kind in `ends`."""

    @abstractmethod
    def informative(self, passages: Passages) -> Flags:
        """The passages of which anything is known."""

    @abstractmethod
    def passages_before(self, passages: Passages, time: Floats, cut: Floats) -> tuple[Flags, Passages]:
        """Which passages from these times count if the log stops at `cut`, and what is then known of each."""

    @abstractmethod
    def event_counts(self, bounds: LifeBounds, ends: Sequence[int]) -> Ints:
        """For each machine, how much maintenance of these kinds there is to learn from."""

    @abstractmethod
    def lives(self, bounds: LifeBounds, target: TargetSpec, rows: Ints) -> Lives:
        """The target's lives. `rows` are the readings that its forecasters learn from."""

    @abstractmethod
    def lives_before(self, lives: Lives, cut: Floats) -> Lives:
        """What is known of the lives if each machine's history stops at its `cut`."""

    @abstractmethod
    def scales(
        self, bounds: LifeBounds, headline: TargetSpec, sequences: LogSequences, step: float
    ) -> TimeScales:
        """The scales of time that all of a model's forecasts share."""

    def life_numbers(self, ends: Sequence[int], censors: Sequence[int]) -> Ints:
        """For each row, a number that it shares with the others up to the same maintenance or break."""
        closing = self._closing([*ends, *censors])
        numbers: Ints = np.cumsum(closing) - closing
        return numbers

    def _closing(self, kinds: Sequence[int]) -> Flags:
        maintained = self._layout.rows.maintained(self._events.marks & bits(kinds) != 0)
        return history_ends(self._events, self._breaks) | maintained


class ReadingFollowUp(FollowUp):
    """A passage runs to the next mark, which may be on the row itself.

    A mark of a kind in `censors`, a break or the end of the history censors it.
    """

    one_forecast_per_life = False

    def passages(self, rows: Ints, ends: Sequence[int], censors: Sequence[int] = ()) -> Passages:
        events, stops = self._events, np.flatnonzero(self._closing([*ends, *censors]))
        stop = stops[np.searchsorted(stops, rows)]
        return Passages(events.time[stop] - events.time[rows], events.marks[stop] & bits(ends) != 0)

    def informative(self, passages: Passages) -> Flags:
        return np.ones_like(passages.observed)

    def passages_before(self, passages: Passages, time: Floats, cut: Floats) -> tuple[Flags, Passages]:
        return time <= cut, passages.within(cut - time)

    def event_counts(self, bounds: LifeBounds, ends: Sequence[int]) -> Ints:
        return bounds.occurrences(ends)

    def lives(self, bounds: LifeBounds, target: TargetSpec, rows: Ints) -> Lives:
        return bounds.lives(target.ends, target.clock)

    def lives_before(self, lives: Lives, cut: Floats) -> Lives:
        cut = cut[lives.machine]
        cut_short = lives._replace(stop=np.minimum(lives.stop, cut), ended=lives.ended & (lives.stop <= cut))
        return cut_short.take(lives.start <= cut)

    def scales(
        self, bounds: LifeBounds, headline: TargetSpec, sequences: LogSequences, step: float
    ) -> TimeScales:
        lives = bounds.lives(headline.ends + headline.censors, ())
        unfinished = np.append(np.diff(lives.machine) != 0, True) & ~lives.ended
        count = max(1, int(np.sum(lives.ended | unfinished)))
        life = max(4.0, float(np.sum(lives.stop - lives.start)) / step / count)
        last_rows = sequences.row[sequences.bounds.offsets[1:] - 1]
        remaining, observed = self.passages(last_rows, headline.ends, headline.censors)
        last = remaining[observed] / step
        between_readings = bool(2 * np.sum(abs(last - np.round(last)) > 0.1) > len(last))
        return TimeScales(life, life * step, Ticks(step, between_readings), self._pace(sequences.row, step))

    def _pace(self, rows: Ints, step: float) -> float:
        stops = np.append(0, np.cumsum(history_ends(self._events, self._breaks)))
        # Neighbouring steps of one history, with no break between them and no rows that sampling skipped.
        joined = (np.diff(stops[rows]) == 0) & (np.diff(rows) < _SKIPPED)
        gaps = np.diff(self._events.time[rows])[joined]
        return max(1.0, float(gaps.mean()) / step) if len(gaps) else 1.0


class IntervalFollowUp(FollowUp):
    """A passage is the next row's length. That need not be in the clock's unit, so it is never cut short."""

    one_forecast_per_life = True

    def passages(self, rows: Ints, ends: Sequence[int], censors: Sequence[int] = ()) -> Passages:
        last = history_ends(self._events)
        following = self._layout.rows.lengths(self._events.values)[np.minimum(rows + 1, len(last) - 1)]
        observed = ~last[rows] & (following >= 0)
        return Passages(np.where(observed, following, 0.0), observed)

    def informative(self, passages: Passages) -> Flags:
        return passages.observed

    def passages_before(self, passages: Passages, time: Floats, cut: Floats) -> tuple[Flags, Passages]:
        return time < cut, passages

    def event_counts(self, bounds: LifeBounds, ends: Sequence[int]) -> Ints:
        return np.bincount(self._events.machine, minlength=len(bounds.born))

    def lives(self, bounds: LifeBounds, target: TargetSpec, rows: Ints) -> Lives:
        remaining, observed = self.passages(rows, target.ends)
        machine, start = self._events.machine[rows], self._events.time[rows]
        return Lives(machine, start, start + remaining, np.zeros(len(rows)), observed).take(observed)

    def lives_before(self, lives: Lives, cut: Floats) -> Lives:
        return lives.take(lives.start < cut[lives.machine])

    def scales(
        self, bounds: LifeBounds, headline: TargetSpec, sequences: LogSequences, step: float
    ) -> TimeScales:
        remaining = self.passages(sequences.row, headline.ends).remaining
        if not remaining.any():
            raise InputError(f"no interval in {self._layout.interval} is longer than 0. Check --interval.")
        typical = float(np.median(remaining[remaining > 0]))
        # A power of two keeps whole-numbered intervals on the grid.
        tick = float(2 ** np.floor(np.log2(typical / _TICKS_PER_INTERVAL)))
        return TimeScales(_INTERVALS_REMEMBERED, typical, Ticks(tick, between_readings=False), 1.0)


_BY_ROW_TYPE: Mapping[type[RowType], type[FollowUp]] = {
    ReadingRows: ReadingFollowUp,
    IntervalRows: IntervalFollowUp,
}


def follow_up_of(log: Log, breaks: Ints | None = None) -> FollowUp:
    return _BY_ROW_TYPE[type(log.layout.rows)](log, breaks)
