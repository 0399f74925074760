"""The numbers that loggers write where they have no reading, such as 65535 and -9999."""

import numpy as np

from modewatch.models.records import Flags, Floats
from modewatch.models.schema.events import LOST
from modewatch.models.schema.layout import Layout

_NINES = [int("9" * digits) / 10**decimals for digits in range(3, 11) for decimals in range(digits - 2)]
_ENDS = [2**bits - less for bits in (15, 16, 31, 32) for less in (0, 1, 2)]
"""Of a register. Gateways often scale it by a power of ten."""
_COMMON = np.array([*_NINES, *(end / 10**decimals for end in _ENDS for decimals in range(3))])
_HUGE = 1e20


def is_common_fill(numbers: Floats) -> Flags:
    """To within the precision of a 32-bit float."""
    size = np.minimum(np.abs(numbers), _HUGE)
    common: Flags = (size == _HUGE) | np.isin(size.astype(np.float32), _COMMON.astype(np.float32))
    return common


class Fills:
    def __init__(self, layout: Layout) -> None:
        columns = layout.columns
        # A sensor that is pinned at 999 may have passed its limit, which must never go unseen.
        spans = [
            column.span if column.span and column.name not in layout.limited else (-np.inf, np.inf)
            for column in columns
        ]
        self._low, self._high = np.array(spans).reshape(-1, 2).T
        self._own = [(place, column.fills) for place, column in enumerate(columns) if column.fills]
        self.blanks = np.array([LOST if column.hold else np.nan for column in columns])
        """What stands for each column's value where it is there, but is no reading."""

    def blank(self, values: Floats) -> int:
        """Blank them in the values of events, and count them."""
        found = (values < self._low) | (values > self._high)
        if found.any():
            found[found] = is_common_fill(values[found]) & (values[found] != LOST)
        for place, fills in self._own:
            found[:, place] |= np.isin(values[:, place], fills)
        np.copyto(values, self.blanks, where=found)
        return int(np.count_nonzero(found))
