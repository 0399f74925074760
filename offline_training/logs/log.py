"""A log once it has been read."""

from dataclasses import dataclass, field

from modewatch.models.schema.events import Events
from modewatch.models.schema.layout import Layout
from modewatch.offline_training.logs.options import LogOptions


@dataclass(frozen=True)
class Log:
    layout: Layout
    machines: tuple[str, ...]
    """In natural order (m2 before m10). `events.machine` indexes it."""
    events: Events
    """Sorted by machine and time, with one event for each pair and none that is empty."""
    notes: tuple[str, ...] = ()
    """Sentences on what was read, and on what was ignored and why."""
    final_marks: int = 0
    """The marks that were added to each machine's last row, since each history ends in a failure."""
    options: LogOptions = field(default_factory=LogOptions)
    """What the user said of a training log."""
