"""What the modes are learned from."""

from dataclasses import dataclass

import numpy as np

from modewatch.models.records import Floats, Ints


@dataclass(frozen=True)
class Sequences:
    """S runs of evenly spaced steps, laid end to end."""

    values: Floats
    """(N, D) readings and category codes. NaN is missing, and a row of NaN is a gap."""
    offsets: Ints
    """(S + 1,) where each sequence starts, then N."""
    machine: Ints
    """(S,) whose sequence it is. Cross-validation keeps a machine's sequences together."""
    levels: tuple[int, ...]
    """(D,) each variable's number of categories, or 0 if it is continuous."""

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or self.values.shape[1] != len(self.levels):
            raise ValueError("expected one column of values for each entry of levels")
        if len(self.offsets) != len(self.machine) + 1:
            raise ValueError("expected one machine for each sequence")
        if self.offsets[0] != 0 or self.offsets[-1] != len(self.values) or (np.diff(self.offsets) < 0).any():
            raise ValueError("offsets must rise from 0 to the number of rows")
