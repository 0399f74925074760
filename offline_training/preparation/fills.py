"""Finding the numbers that stand for no reading. A sensor at 0, or at the end of its scale, is read."""

import numpy as np
from scipy.special import bdtrc

from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.events import Events
from modewatch.models.schema.fills import is_common_fill
from modewatch.models.schema.layout import Layout
from modewatch.models.schema.spelling import as_text
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.sensors.profiles import FEW_VALUES

_MOST_SURVEYED = 100_000
_FEWEST = 3
_TIMES = 10.0
"""Any other fill is over this many times the largest reading, and over 100, where real scales often end."""
_CHANCE = 1e-3
_STRAYS = 0.05
"""Beyond halfway to a fill, there may be this many other numbers for each of its own."""


def with_fills(log: Log) -> tuple[Layout, list[str]]:
    """The layout with each column's fills and span, and a note on each column that has fills."""
    values, columns, notes = log.events.values, list(log.layout.columns), []
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)]).T
    sample = values[:: 1 + len(values) // _MOST_SURVEYED]
    for place in log.layout.measured:
        column, (low, high) = columns[place], ends[place]
        if column.categories is not None or place == log.layout.rows.length_column or not low < high:
            continue
        fills: list[float] = []
        repeated = [np.count_nonzero(sample[:, place] == end) >= _FEWEST for end in (low, high)]
        if (
            is_common_fill(ends[place]).any()
            or (repeated[0] and low < 0)
            or (repeated[1] and high > _TIMES**2)
        ):
            known = ~np.isnan(values[:, place])
            numbers, counts = np.unique(values[known, place], return_counts=True)
            moves = np.diff(values[known, place])[np.diff(log.events.machine[known]) == 0]
            # A count that never falls back has really reached the end of its register.
            fills = _fills(numbers, counts) if (moves < 0).any() else []
            fills = [fill for fill in fills if not _foretells(log.events, known, values[:, place] == fill)]
            low, high = numbers[~np.isin(numbers, fills)][[0, -1]]
        span = (float(low) - (float(high) - float(low)), float(high) + (float(high) - float(low)))
        update = {"fills": tuple(fills), "span": span if np.isfinite(span).all() else None}
        columns[place] = column.model_copy(update=update)
        if fills:
            notes.append(
                f"{column.name} holds {' and '.join(map(as_text, fills))} far from its readings: "
                "that counts as missing."
            )
    return log.layout.changed(columns=columns), notes


def _foretells(events: Events, known: Flags, found: Flags) -> bool:
    """Whether most maintenance comes straight after this number, as when wear saturates a sensor."""
    running, marks = np.flatnonzero(known & (events.marks == 0)), np.flatnonzero(events.marks)
    places = np.searchsorted(running, marks) - 1
    marks, last = marks[places >= 0], running[places[places >= 0]]
    last = np.unique(last[events.machine[last] == events.machine[marks]])
    hits = np.count_nonzero(found[last])
    return bool(2 * hits > len(last) and bdtrc(hits - 1, len(last), found[running].mean()) < _CHANCE)


def _fills(numbers: Floats, counts: Ints) -> list[float]:
    """Of a column's distinct numbers, the common fills and a lone one at either end, if they stand apart."""
    suspect = is_common_fill(numbers)
    others = np.flatnonzero(~suspect)
    if len(others) > FEW_VALUES:
        first, second, before, last = others[[0, 1, -2, -1]]
        suspect[first] = counts[first] >= _FEWEST and numbers[first] <= -1
        largest = max(abs(numbers[second]), abs(numbers[before]))
        suspect[last] = counts[last] >= _FEWEST and numbers[last] / _TIMES > max(largest, _TIMES)
        # A drive that stands still or runs at its one speed has no fill either.
        at_rest = numbers[first] <= (numbers[before] - numbers[first]) / _TIMES
        suspect[last] &= counts[last] < (_STRAYS if at_rest else 0.5) * counts.sum()
    rest, weights = numbers[~suspect], counts[~suspect]
    if len(rest) < 2 or not suspect.any():
        return []
    low, high = np.quantile(rest, [0.01, 0.99], weights=weights, method="inverted_cdf")
    low, high = (low, high) if low < high else rest[[0, -1]]
    fills = []
    for number, count in zip(numbers[suspect].tolist(), counts[suspect].tolist(), strict=True):
        edge = min(max(number, low), high)
        # A few settings lie far apart anyway, and no sensor that stays positive jumps to one negative value.
        reach = 0.25 if number < 0 <= rest[0] else 1 if len(rest) > FEW_VALUES else 5
        beyond = (rest - (edge + number) / 2) * np.sign(number - edge) > 0
        if abs(number - edge) > reach * (high - low) and weights[beyond].sum() <= _STRAYS * count:
            fills.append(number)
    return fills
