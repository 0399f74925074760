"""What a row of a log is: a machine's readings at one time, or a whole interval between maintenance."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from modewatch.models.records import Flags, Floats


class RowType(ABC):
    """All that differs between the two types of log. `Layout.rows` gives the one that applies."""

    name: ClassVar[str]
    """What users call the rows."""
    step_name: ClassVar[str]
    """What users call one step of the chain."""
    every_row_a_step: ClassVar[bool]
    """False when the rows' times decide how they are gathered into steps."""
    kinds: tuple[str, ...]
    """The kinds of maintenance that a model follows."""
    length_column: int | None
    """The column of an event's values that holds the row's own length, if there is one."""
    has_due_time: bool
    """True when a row's time plus a remaining time is a time on the log's clock."""

    @abstractmethod
    def scale(self, column: str) -> float:
        """What a number in this column is multiplied by as it is read."""

    @abstractmethod
    def lengths(self, values: Floats) -> Floats:
        """(N,) how far each row moves the clock of a log that has no time column. NaN is unknown."""

    @abstractmethod
    def maintained(self, marked: Flags) -> Flags:
        """(N,) the rows that end in maintenance, given those that carry a mark."""

    @abstractmethod
    def age(self, since_mark: Floats) -> Floats:
        """(N,) the age of the part at each row, given the time since the mark that renewed it."""


@dataclass(frozen=True)
class ReadingRows(RowType):
    kinds: tuple[str, ...]

    name = "readings"
    step_name = "step"
    every_row_a_step = False
    length_column = None
    has_due_time = True

    def scale(self, column: str) -> float:
        return 1.0

    def lengths(self, values: Floats) -> Floats:
        return np.where(np.isnan(values).all(axis=1), 0.0, 1.0)

    def maintained(self, marked: Flags) -> Flags:
        return marked

    def age(self, since_mark: Floats) -> Floats:
        return since_mark


@dataclass(frozen=True)
class IntervalRows(RowType):
    """Each row ends in maintenance, so its kind says nothing of when the next one comes."""

    length_name: str
    length_column: int | None
    """None only while a log is being read, before its columns are known."""
    seconds_per_unit: float
    has_due_time: bool

    name = "intervals"
    step_name = "interval"
    every_row_a_step = True
    kinds = ()

    def scale(self, column: str) -> float:
        return self.seconds_per_unit if column == self.length_name else 1.0

    def lengths(self, values: Floats) -> Floats:
        assert self.length_column is not None
        return values[:, self.length_column]

    def maintained(self, marked: Flags) -> Flags:
        return np.ones_like(marked)

    def age(self, since_mark: Floats) -> Floats:
        return np.zeros_like(since_mark)
