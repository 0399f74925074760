"""How a model reads time."""

from pydantic import Field, NonNegativeInt, PositiveFloat

from modewatch.models.records import Record


class Clock(Record):
    """All lengths are in the log's unit of time: seconds for timestamps."""

    step: PositiveFloat
    """Readings closer together than this are gathered into one step of the chain."""
    longest_gap: PositiveFloat
    """A reading further than this from the machine's others is taken for a wrong clock."""
    gaps_advance: bool = True
    """True when a gap is wear that went unobserved, false when it is a machine switched off."""
    origin: float | None = None
    """Where each machine counts its own time, such as cycles: the time at which it was new."""
    counters: tuple[NonNegativeInt, ...] = ()
    """Cumulative columns. Each adds a channel after the layout's columns: its increase per step."""
    same_stop: tuple[NonNegativeInt, ...] = Field(default=(), exclude_if=lambda steps: not steps)
    """For each kind, a mark that follows another within so many steps of readings repeats it. 0 is never."""
    worn_stops: bool = Field(default=False, exclude_if=lambda worn: not worn)
    """True when sensors go on showing the wear during a stop, so that those readings must not count."""
