"""What a model remembers of its logs' columns, so that later logs and live events are read alike."""

from pydantic import Field

from modewatch.models.records import Record

MAX_KINDS = 32
MACHINE_SEPARATOR = "/"
DEFAULT_KIND = "maintenance"
"""The kind of a mark that is just 1 or true."""


class Column(Record):
    """A column of readings."""

    name: str
    categories: tuple[str, ...] | None = None
    """The texts that its codes stand for; None for a numeric column."""


class Layout(Record):
    machine: tuple[str, ...] = ("machine",)
    """Columns that name the machine, joined by MACHINE_SEPARATOR. Empty when each file is a machine."""
    time: tuple[str, ...] = ("time",)
    """Empty when the rows' order is the only clock."""
    timestamps: bool = False
    """True when times are seconds since 1970 in UTC, false when they are plain numbers."""
    time_format: str | None = None
    timezone: str | None = None
    header: tuple[str, ...] | None = None
    """Column names for files that have no header."""
    missing: tuple[str, ...] = ()
    """Further spellings of a missing reading."""
    maintenance: str | None = None
    interval: str | None = None
    """For logs of one row per finished maintenance interval, the column in `columns` with its length."""
    run_to_failure: bool = False
    columns: tuple[Column, ...] = ()
    kinds: tuple[str, ...] = Field(default=(), max_length=MAX_KINDS)
    """Kinds of maintenance. Kind k is bit k of an event's marks."""
