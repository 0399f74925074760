"""What screening knows of a column: exact counts from one pass over all rows, and a bounded sample."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modewatch.models.compiled import kernel
from modewatch.models.records import Floats, Ints

FEW_VALUES = 12
"""A numeric column with no more distinct values than this is a set of states, not a measurement."""
SAMPLE_ROWS = 100_000
_BLOCK_ROWS = 100
_COUNT, _MACHINES, _RISES, _FALLS, _RESETS, _LOWEST, _HIGHEST = range(7)


@dataclass(frozen=True)
class Profile:
    column: Floats
    """(N,) every reading. Only a suspicion that the sample raised is worth a pass over it."""
    count: int
    machines: int
    """How many machines gave a reading."""
    rises: int
    falls: int
    resets: int
    """The falls to under half of the reading before."""
    lowest: float
    highest: float
    rows: Ints
    """The sample: rows that hold a reading, in runs of neighbours."""
    values: Floats
    followed: Ints
    """The places in the sample whose next entry is the same machine's next reading."""

    @cached_property
    def tally(self) -> tuple[Floats, Ints]:
        """The sample's distinct values, and how often each occurs."""
        return np.unique(self.values, return_counts=True)

    @property
    def distinct(self) -> int:
        return len(self.tally[0])

    @property
    def commonest_share(self) -> float:
        return float(self.tally[1].max() / len(self.values))

    @property
    def whole(self) -> bool:
        return bool((self.tally[0] == np.floor(self.tally[0])).all())

    @property
    def resolution(self) -> float:
        """The smallest difference between two values, which bounds how they were rounded."""
        return float(np.diff(self.tally[0]).min()) if self.distinct > 1 else 0.0

    def changes(self, sampled: Floats) -> Floats:
        """From each reading to the machine's next, the change in a quantity known at the sampled rows."""
        return sampled[self.followed + 1] - sampled[self.followed]


def profile_columns(readings: Floats, machine: Ints) -> list[Profile]:
    """Profile each column of readings (N, C), whose rows are sorted by machine and time."""
    totals = np.zeros((readings.shape[1], 7))
    _count(np.ascontiguousarray(readings), np.ascontiguousarray(machine, dtype=np.int64), totals)
    shared = _blocks(len(readings))
    profiles = []
    for column, total in zip(readings.T, totals, strict=True):
        count, machines, rises, falls, resets = (int(number) for number in total[:_LOWEST])
        if count < len(readings) / 4:
            # The shared blocks could miss a column that is seldom filled.
            present = np.flatnonzero(~np.isnan(column))
            places = _blocks(count)
            rows = present[places]
        else:
            places, rows = shared, shared
        block = np.cumsum(np.diff(places, prepend=0) > 1)
        filled = ~np.isnan(column[rows])
        rows, block = rows[filled], block[filled]
        followed = np.flatnonzero((np.diff(block) == 0) & (np.diff(machine[rows]) == 0))
        lowest, highest = total[_LOWEST], total[_HIGHEST]
        profiles.append(
            Profile(
                column, count, machines, rises, falls, resets, lowest, highest, rows, column[rows], followed
            )
        )
    return profiles


def _blocks(rows: int) -> Ints:
    """Runs of neighbouring rows from all over the log, placed irregularly so as to match no rhythm in it."""
    if rows <= SAMPLE_ROWS:
        return np.arange(rows)
    chosen = np.random.default_rng(0).choice(rows // _BLOCK_ROWS, SAMPLE_ROWS // _BLOCK_ROWS, replace=False)
    return (np.sort(chosen)[:, None] * _BLOCK_ROWS + np.arange(_BLOCK_ROWS)).ravel()


@kernel
def _count(readings: Floats, machine: Ints, totals: Floats) -> None:
    before = np.full(readings.shape[1], np.nan)
    for row in range(len(readings)):
        if row and machine[row] != machine[row - 1]:
            before[:] = np.nan
        for column in range(readings.shape[1]):
            value = readings[row, column]
            if math.isnan(value):
                continue
            if not totals[column, _COUNT] or value < totals[column, _LOWEST]:
                totals[column, _LOWEST] = value
            if not totals[column, _COUNT] or value > totals[column, _HIGHEST]:
                totals[column, _HIGHEST] = value
            totals[column, _COUNT] += 1
            totals[column, _MACHINES] += math.isnan(before[column])
            totals[column, _RISES] += value > before[column]
            totals[column, _FALLS] += value < before[column]
            totals[column, _RESETS] += 0 <= value < before[column] / 2
            before[column] = value
