"""A log's steps as runs with no maintenance inside."""

from typing import NamedTuple

from modewatch.models.records import Flags, Ints


class Spells(NamedTuple):
    """S runs over N steps. The runs of one machine are consecutive."""

    modes: Ints
    """(N,) the most probable mode at each step."""
    offsets: Ints
    """(S + 1,) where each run starts, and where the last one ends."""
    opened_by: Ints
    """(S,) the marks just before the run; 0 where a history starts or goes on after a long gap."""
    new: Flags
    """(S,) true when the machine was new at the run's start."""
    closed_by: Ints
    """(S,) the marks that ended the run; 0 when it was censored."""
