"""Moving marks to where the readings recovered, if they were booked well before or after that.

Where the machine stood still for the repair, its life ended when it stopped.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.durations import duration
from modewatch.models.schema.spelling import counted
from modewatch.offline_training.histories.passages import bits
from modewatch.offline_training.histories.stops import Marks
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.preparation.surroundings import Surroundings, clear_mean, known_mean, some

_FEWEST = 5
_LATEST, _EARLIEST = 0.7, 0.3
"""How far from its mark a recovery is looked for, as shares of a life."""
_SHARP = 2.5
"""In standard deviations of the same difference elsewhere."""
_AT_ONCE = 500


def with_true_times(log: Log, step: float, planned: Collection[int]) -> Log:
    """Each unplanned kind is tried alone, since it may have its own signs, and then all together."""
    kinds = [kind for kind in range(len(log.layout.rows.kinds)) if kind not in planned]
    if log.options.as_booked or np.count_nonzero(log.events.marks & bits(kinds)) < _FEWEST:
        return log
    reads = log.events.reads
    read = np.flatnonzero(reads)
    every = Marks.of(log.events, read, bits(kinds), step)
    lives = (
        np.diff(log.events.time[every.rows])[every.follows[1:]] if every.follows.any() else every.steps * step
    )
    if not len(lives):
        return log
    near, shifts = Surroundings.of(log, every.rows, float(np.median(lives)), step), []
    marks = log.events.marks.copy()
    for group in dict.fromkeys([*(bits([kind]) for kind in kinds), bits(kinds)]):
        rows = every.rows[marks[every.rows] & group != 0]
        lags = _lags(near, rows, every.rows)
        rows, lags = rows[lags != 0], lags[lags != 0]
        targets = np.array(
            [_last_reading(log, read, *pair) for pair in zip(rows, lags * near.width, strict=True)], np.int64
        )
        moved = marks[rows] & group
        marks[rows] &= ~group
        np.bitwise_or.at(marks, targets, moved)
        shifts += (log.events.time[rows] - log.events.time[targets]).tolist()
    usual = float(np.median(shifts)) if shifts else 0.0
    # Signs that outlast some failures are no proof that those were booked early, unless most do.
    if not usual or (usual < 0 and len(shifts) < 0.6 * len(every.rows)):
        return log
    note = (
        f"{counted(len(shifts), 'event')} were booked about {duration(abs(usual), log.layout)} "
        f"{'after' if usual > 0 else 'before'} the readings recovered or the machine stopped, so they count "
        "from then. --as-booked turns that off."
    )
    events = log.events._replace(marks=marks).take(reads | (marks != 0))
    return replace(log, events=events, notes=(*log.notes, note))


def _last_reading(log: Log, read: Ints, row: int, lag: float) -> int:
    events = log.events
    first, stop = np.searchsorted(events.machine, events.machine[row] + np.arange(2))
    end = first + np.searchsorted(events.time[first:stop], events.time[row] + lag, side="right")
    return int(read[np.searchsorted(read, end) - 1])


def _lags(near: Surroundings, rows: Ints, every: Ints) -> Ints:
    """The bins from each mark to its recovery. All are 0 unless marks and recoveries clearly pair up."""
    none = np.zeros(len(rows), np.int64)
    if len(rows) < _FEWEST or not len(near.centre):
        return none
    if len(some(rows)) < len(rows) and not _lags(near, some(rows), every).any():
        return none
    directions, stands = _signs(near, near.around(some(rows)))
    for wear in directions:
        pieces = np.array_split(rows, 1 + len(rows) // _AT_ONCE)
        score = np.concatenate([_along(near.around(piece).clip(-4, 4), wear) for piece in pieces])
        lags, found, recoveries = _pair(near, score, rows, every, stands=stands)
        if found.mean() > 0.25:
            break
    else:
        return none
    off, marked = np.abs(lags) > 1, np.flatnonzero(near.log.events.marks)
    seen = sum(len(_offsets(near, row, marked)) for row in rows.tolist())
    if found.mean() < 0.75 or off.sum() < max(_FEWEST, 0.2 * len(rows)) or recoveries > 1.3 * seen:
        return none
    # Bookings are late or early by habit. What only happens about once in a life falls on either side.
    habit = abs(np.sign(lags[off]).mean()) >= 0.9
    return lags * off if habit and np.ptp(np.quantile(lags[off], [0.25, 0.75])) <= near.reach / 3 else none


def _signs(near: Surroundings, sample: Floats) -> tuple[list[Floats], bool]:
    """The directions in which readings may fall as a life ends, and whether that is into a standstill."""
    at = near.reach - 1
    first, last = at - int(_LATEST * near.reach), at + int(_EARLIEST * near.reach)
    clear = clear_mean(sample)[first : last + 1]
    peak = int(np.linalg.norm(clear, axis=1).argmax())
    with np.errstate(divide="ignore", invalid="ignore"):
        level = np.abs(1 + sample * near.spread / near.centre)
    idle, low = (np.count_nonzero(level < share, axis=(0, 1)) for share in (0.1, 0.5))
    stands = (clear[peak] != 0) & (idle > 0.8 * low) & ((level[:, first + peak] < 0.1).mean(axis=0) > 0.3)
    if stands.any():
        return [np.sign(near.centre) * stands], True
    change = np.nan_to_num(known_mean(_from_next(sample)[:, at + 2]) - known_mean(sample[:, at - 2]))
    # Where wear is steady, a new machine is as far from the usual readings as a worn one.
    # But what begins at the mark, such as running in, is no wear.
    return [
        wear for wear in (clear[peak], -clear[peak]) if wear.any() and 2 * change @ wear < wear @ wear
    ], False


def _from_next(values: Floats) -> Floats:
    """With each unknown bin taking the next that is known."""
    filled = values.copy()
    for place in range(values.shape[1] - 2, -1, -1):
        np.copyto(filled[:, place], filled[:, place + 1], where=np.isnan(filled[:, place]))
    return filled


def _along(values: Floats, wear: Floats) -> Floats:
    weight = ~np.isnan(values) @ wear**2
    score: Floats = np.nan_to_num(values) @ wear / np.where(weight > wear @ wear / 4, weight, np.nan)
    return score


def _offsets(near: Surroundings, row: int, others: Ints) -> Floats:
    """In bins, of those among the others that lie within reach on the row's machine."""
    events, at = near.log.events, int(np.searchsorted(others, row))
    others = others[max(0, at - 4 * near.reach) : at + 4 * near.reach]
    offsets: Floats = (
        events.time[others[events.machine[others] == events.machine[row]]] - events.time[row]
    ) / near.width
    return offsets.compress(np.abs(offsets) < near.reach)


def _pair(
    near: Surroundings, score: Floats, rows: Ints, every: Ints, *, stands: bool
) -> tuple[Ints, Flags, int]:
    """Each mark's lag, whether it has one, and how many recoveries lie around all the marks."""
    span, at, known = max(3, near.reach // 10), near.reach - 1, ~np.isnan(score)
    padded = np.pad(_from_next(score), ((0, 0), (span - 1, span)), constant_values=np.nan)
    means = known_mean(sliding_window_view(padded, span, axis=1), axis=2)
    before = means[:, : score.shape[1]]
    fall = np.nan_to_num(before - means[:, span:]) * known
    noise = 1.5 * np.median(np.abs(fall[fall != 0])) if fall.any() else 0.0
    sharp = fall > max(_SHARP * noise, 0.5 * np.median(fall.max(axis=1)))
    around = sliding_window_view(np.pad(fall, ((0, 0), (span, span))), 2 * span + 1, axis=1)
    # A fall from the usual readings is the onset of something, and no recovery.
    sharp &= (around.argmax(axis=2) == span) & (stands | (before > fall / 4))
    lags, found = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.bool_)
    for index, row in enumerate(rows.tolist()):
        own, others = np.flatnonzero(sharp[index]) - at, _offsets(near, row, every)
        own = own[own > others[others < 0].max(initial=-_LATEST * near.reach)]
        own = own[own < others[others > 0].min(initial=np.inf) - 1]
        chosen = own[(own >= 0) & (own <= _EARLIEST * near.reach)][:1]
        midway = (before[index] - fall[index] / 2)[at + chosen]
        if not (padded[index, at + span - 1] > midway).any():
            chosen = own[own <= 1][-1:]
        lag, found[index] = int(chosen.sum()), len(chosen) > 0
        # With hardly a reading between the two, nothing says that the mark is wrong.
        lags[index] = lag * (known[index, at + 1 + min(lag, 0) : at + 1 + max(lag, 0)].sum() > 1)
    return lags, found, int(sharp.sum())
