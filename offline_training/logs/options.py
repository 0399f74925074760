"""What users may say about their logs when they train."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeAlias

Source: TypeAlias = str | PathLike[str] | Any
"""A file, a folder, or a data frame of pandas, polars or Arrow."""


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
    load: Sequence[str] = ()
    limit: Sequence[str] = ()
    missing: Sequence[str] = ()
    decimal: str | None = None
    encoding: str | None = None
    maintenance: str | None = None
    events: Sequence[Source] = ()
    interval: str | None = None
    interval_unit: str | None = None
    run_to_failure: bool = False
    modes_only: bool = False

    def __post_init__(self) -> None:
        # One name is a sequence too, of letters, which is never what the caller means.
        for name in ("machine", "time", "ignore", "only", "keep", "load", "limit", "missing", "events"):
            given = getattr(self, name)
            given = () if given is None else given
            object.__setattr__(self, name, tuple(given) if isinstance(given, list | tuple) else (given,))
        if isinstance(self.columns, str):
            object.__setattr__(self, "columns", self.columns.split(","))
