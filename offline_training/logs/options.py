"""What users may say about their logs when they train."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, TypeAlias

Source: TypeAlias = str | PathLike[str] | Any
"""A file, a folder, or a data frame of pandas, polars or Arrow."""


def several(given: Any) -> tuple[Any, ...]:
    """One name is a sequence too, of letters, which is never what the caller means."""
    return () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """Each field is the `modewatch train` option of that name; docs/logs.md describes them."""

    machine: Sequence[str] = ()
    machine_name: str | None = None
    time: Sequence[str] = ()
    time_format: str | None = None
    timezone: str | None = None
    columns: Sequence[str] | None = None
    tag: str | None = None
    value: str | None = None
    ignore: Sequence[str] = ()
    only: Sequence[str] = ()
    keep: Sequence[str] = ()
    codes: Sequence[str] = ()
    quality: str | None = None
    on_change: Sequence[str] = ()
    sampled: Sequence[str] = ()
    load: Sequence[str] = ()
    limit: Sequence[str] = ()
    missing: Sequence[str] = ()
    decimal: str | None = None
    encoding: str | None = None
    maintenance: str | None = None
    events: Sequence[Source] = ()
    events_machine: Sequence[str] = ()
    events_time: Sequence[str] = ()
    done: Sequence[str] = ()
    same_stop: str | float | None = None
    as_booked: bool = False
    facts: Sequence[Source] = ()
    interval: str | None = None
    interval_unit: str | None = None
    run_to_failure: bool = False
    modes_only: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.default == ():
                object.__setattr__(self, field.name, several(getattr(self, field.name)))
        if isinstance(self.columns, str):
            object.__setattr__(self, "columns", self.columns.split(","))
