"""Whole lives between maintenance: which kinds begin one, and the law of their length."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from modewatch.models.forecast.age import AgeLaw
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.events import Events
from modewatch.models.schema.layout import SECONDS_IN
from modewatch.offline_training.forecasting.passages import Ticks, bits, history_ends
from modewatch.offline_training.forecasting.validation.folds import Fold

_EVIDENCE = 3.0
"""The gain in log-likelihood that a kind must bring to count as setting the age to zero."""
_SHARED_TIMES = 0.25
_REGULAR = 0.6
_PRIOR_EVENTS = 0.5
_KNOTS = 32
_STEEPEST_TAIL = 5.0


class Lives(NamedTuple):
    """Stretches of watched time between marks. Times are the log's."""

    machine: Ints
    start: Floats
    stop: Floats
    age: Floats
    """At the start; NaN if unknown."""
    ended: Flags
    """True when the target's maintenance ended the stretch."""

    def known_to(self, fold: Fold) -> "Lives":
        cut = fold.cut[self.machine]
        kept = self.start <= cut
        cut_short = self._replace(stop=np.minimum(self.stop, cut), ended=self.ended & (self.stop <= cut))
        return cut_short.take(kept)

    def take(self, rows: Flags) -> "Lives":
        return Lives._make(field[rows] for field in self)


class Histories(NamedTuple):
    """The events of a sorted log that bound lives: each machine's first reading, marks and last event."""

    machine: Ints
    time: Floats
    marks: Ints
    watched: Flags
    """True from the machine's first reading on. Earlier marks only date the life that the readings join."""
    goes_on: Flags
    """False where the history ends or an outage begins."""
    outages: Ints
    """The log's rows after which a machine went unheard for an unusually long time."""
    born: Floats
    """For each machine, when it was new; NaN if unknown."""

    @staticmethod
    def of(events: Events, first_readings: Ints, outages: Ints, born: Floats) -> "Histories":
        """`first_readings` holds each machine's first row with a reading, or a row past the end."""
        stops = history_ends(events, outages)
        bounds = stops | (events.marks != 0)
        bounds[outages + 1] = bounds[first_readings[first_readings < len(bounds)]] = True
        rows = np.flatnonzero(bounds)
        machine = events.machine[rows]
        watched = rows >= first_readings[machine]
        return Histories(machine, events.time[rows], events.marks[rows], watched, ~stops[rows], outages, born)

    def lives(self, ends: Sequence[int], clock: Sequence[int]) -> Lives:
        index = np.arange(len(self.time))
        latest = np.maximum.accumulate(np.where(self.marks & bits(clock), index, -1))
        dated = (latest >= 0) & (self.machine[latest] == self.machine)
        age = self.time - np.where(dated, self.time[latest], self.born[self.machine])
        rows = np.flatnonzero(self.watched & self.goes_on)
        ended = self.marks[rows + 1] & bits(ends) != 0
        return Lives(self.machine[rows], self.time[rows], self.time[rows + 1], age[rows], ended)

    def occurrences(self, kinds: Sequence[int]) -> Ints:
        """For each machine, how often one of these kinds followed a reading."""
        marked = self.watched & (self.marks & bits(kinds) != 0)
        return np.bincount(self.machine[marked], minlength=len(self.born))

    def period(self, kind: int, step: float) -> float | None:
        """The time between marks of a kind that keeps a calendar, which may skip dates."""
        rows = np.flatnonzero(self.marks & bits([kind]))
        gaps = np.diff(self.time[rows])[np.diff(self.machine[rows]) == 0]
        if len(gaps) < 8:
            return None
        period = float(np.quantile(gaps, 0.15, method="nearest"))
        # Random events keep to multiples of a step too, and of a day when only their dates are logged.
        if period < 8 * step or period in SECONDS_IN.values():
            return period if np.mean(np.abs(gaps - period) < 0.02 * period) >= 0.9 else None
        off = np.abs(gaps - np.maximum(np.round(gaps / period), 1) * period)
        return period if np.mean(off <= 0.02 * period) >= _REGULAR else None


def choose_clock(histories: Histories, ends: Sequence[int], kinds: int, tick: float) -> tuple[int, ...]:
    """The kinds whose marks, taken as age zero, best explain when the target's maintenance comes."""
    clock = list(ends)
    while others := [kind for kind in range(kinds) if kind not in clock]:
        present = _wear_likelihood(histories.lives(ends, clock), tick)
        gains = [_wear_likelihood(histories.lives(ends, [*clock, kind]), tick) - present for kind in others]
        if max(gains) < _EVIDENCE:
            break
        clock.append(others[int(np.argmax(gains))])
    return tuple(sorted(clock))


def wears(histories: Histories, ends: Sequence[int], clock: Sequence[int], tick: float) -> bool:
    """Whether the target's maintenance grows likelier with age, instead of striking at random."""
    lives = histories.lives(ends, clock)
    ageless = lives._replace(age=np.full(len(lives.age), np.nan))
    return _wear_likelihood(lives, tick) - _wear_likelihood(ageless, tick) >= _EVIDENCE


def prevented_by(
    histories: Histories, ends: Sequence[int], clock: Sequence[int], planned: Sequence[int]
) -> tuple[int, ...]:
    """The planned kinds that renew the part, and so censor the target's maintenance."""
    found = histories.marks[histories.marks & bits(ends) != 0]
    # Visits that share their times with the failures are where failures are found, not what forestalls them.
    if not len(found) or np.mean(found & bits(planned) != 0) > _SHARED_TIMES:
        return ()
    return tuple(kind for kind in clock if kind in planned and kind not in ends)


def _wear_likelihood(lives: Lives, tick: float) -> float:
    """The best log-likelihood of a hazard that rises with age (Weibull), and is flat where age is unknown."""
    known = ~np.isnan(lives.age)
    length = (lives.stop - lives.start) / tick
    flat = np.log(max(lives.ended.sum(), 1) / max(length.sum(), 1.0))
    total = float(flat * lives.ended[~known].sum() - np.exp(flat) * length[~known].sum())
    entry, ended = np.maximum(lives.age[known], 0) / tick + 0.5, lives.ended[known]
    leave, events = entry + length[known], int(ended.sum())
    if not events:
        return total
    scale = leave.max()

    def loss(shape: float) -> float:
        exposure = max(np.sum((leave / scale) ** shape - (entry / scale) ** shape), 1e-300)
        hazards = np.log(shape * events / exposure / scale) + (shape - 1) * np.log(leave[ended] / scale)
        return float(events - hazards.sum())

    return total - float(minimize_scalar(loss, bounds=(1.0, 12.0), method="bounded").fun)


def fit_age_law(lives: Lives, clock: Sequence[int], ticks: Ticks) -> AgeLaw:
    """Kaplan-Meier with late entry. Hazards are pooled between events, so that no age is ruled out."""
    flat = (lives.ended.sum() + _PRIOR_EVENTS) / (np.sum(lives.stop - lives.start) / ticks.size + 1)
    known = lives.age >= 0
    entry, ended = ticks.within(lives.age[known]), lives.ended[known]
    leave = ticks.within((lives.age + lives.stop - lives.start)[known])
    if not ended.any():
        return AgeLaw(clock=tuple(clock), ages=np.arange(2.0), hazards=np.full(2, flat))
    edges = _edges(leave[ended])
    # A stretch is at risk at the ages from just after its entry up to its end, and a new life at age 0 too.
    first = np.where(entry > 0, entry + 1, 0.0)
    upper = np.append(edges[1:], np.inf)
    at_risk = np.array(
        [
            (np.minimum(leave + 1, b) - np.maximum(first, a)).clip(0).sum()
            for a, b in zip(edges, upper, strict=True)
        ]
    )
    events = np.bincount(np.searchsorted(edges, leave[ended], side="right") - 1, minlength=len(edges))
    prior = _PRIOR_EVENTS / len(edges)
    chance = (events + prior) / (np.maximum(at_risk, events) + prior / min(flat, 0.5))
    ages = np.unique(np.concatenate([edges, np.round(np.linspace(0, leave.max() + 1, _KNOTS))]))
    hazards = -np.log1p(-chance)[np.searchsorted(edges, ages, side="right") - 1]
    # No life was seen this old, and a steep last hazard must not rule it out.
    hazards[-1] = min(hazards[-1], _STEEPEST_TAIL * flat)
    return AgeLaw(clock=tuple(clock), ages=ages, hazards=hazards)


def _edges(lengths: Floats) -> Floats:
    """Where the hazard may change: at quantiles of the lengths, and on both sides of a length that recurs."""
    bins = int(min(1 + np.sqrt(len(lengths)), 24))
    quantiles = np.quantile(lengths, np.arange(bins) / bins, method="lower")
    values, counts = np.unique(lengths, return_counts=True)
    spikes = values[counts >= max(3, len(lengths) / bins)]
    lead = np.floor(lengths.min() * np.array([0.0, 0.5, 0.8]))
    # The shortest life seen is not the shortest possible, so its bin starts earlier.
    return np.unique(np.concatenate([lead, quantiles[1:], spikes, spikes + 1]))
