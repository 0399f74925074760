"""What the service shows of itself: committed results only, safe to read from any thread.

There are two clocks. A `time` is in the log's own unit, which is seconds since 1970 only if the model's
layout has timestamps. A name that ends in `_at` is the service's wall clock, in seconds since 1970. Both
are NaN for what has not happened. All that is known of a machine is stored with its state, so it outlives
restarts and moves between replicas. The counters start at zero with each process.
"""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Protocol

from modewatch.models.model_file import Model
from modewatch.models.records import Flags, Floats, Ints

COMMIT_SECONDS_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)


class Reason(StrEnum):
    """Why a message was rejected."""

    MALFORMED = "malformed"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    BAD_MACHINE = "bad_machine"
    BAD_TIME = "bad_time"
    BAD_VALUE = "bad_value"
    WRONG_KEY = "wrong_key"
    WRONG_PARTITION = "wrong_partition"
    TOO_MANY_MACHINES = "too_many_machines"
    EMPTY = "empty"
    LATE = "late"
    CONFLICTING = "conflicting"
    CLOCK_JUMP = "clock_jump"


class Outcome(StrEnum):
    """How the first forecast that put a machine within the warning horizon fared when maintenance came."""

    SOONER = "sooner"
    """Maintenance came before that forecast's 5% quantile."""
    WITHIN = "within"
    LATER = "later"
    """It came after the 95% quantile."""
    UNWARNED = "unwarned"
    """No published forecast had its median within the warning horizon."""


@dataclass
class Counters:
    """Totals of this process. A key that is absent from a `Counter` stands at zero."""

    messages: int = 0
    """Every message consumed, whatever became of it."""
    repeated: int = 0
    rejected: Counter[Reason] = field(default_factory=Counter)
    unknown_fields: int = 0
    changes: int = 0
    retired: int = 0
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    forecast_error: float = 0.0
    """Sum of |median - truth| over the outcomes that had a warning, in the log's time unit."""
    warning_time: float = 0.0
    """Sum of the times from warning to maintenance, over the same outcomes."""
    commits: int = 0
    commit_seconds: float = 0.0
    commits_within: Counter[float] = field(default_factory=Counter)
    """For each of COMMIT_SECONDS_BOUNDS, the commits that took no longer: cumulative buckets."""
    aborts: int = 0
    restores: int = 0
    reloads: int = 0
    refused_models: int = 0


class Health(NamedTuple):
    alive: bool
    """False when the event loop has stopped turning, so that only a restart helps."""
    ready: bool
    activity: str
    """A phrase for people, such as "waiting for the broker"."""
    partitions: tuple[int, ...]
    """The partitions of the events topic that this replica holds."""
    partition_count: int
    """Partitions in all. With more than it holds, this replica shows a share of the fleet."""
    lag: int
    """Offsets not yet consumed in this replica's partitions."""
    committed_at: float
    counters: Counters


class Fleet(NamedTuple):
    """M machines, K modes, and F forecasts: the headline first, then one for each of the model's kinds.

    F is 0 for a model with no forecasts. A machine with no reading yet has mode -1 and NaN estimates.
    """

    model: Model
    machines: list[str]
    time: Floats
    """(M,) of the newest reading or maintenance. Remaining times count from here."""
    last_reading: Floats
    heard_at: Floats
    """(M,) when the machine's newest accepted message was processed."""
    off: Flags
    """(M,) it announced that it is off, and has sent no reading since."""
    partial: Flags
    """(M,) the estimate lacks part of the machine's history."""
    surprise: Floats
    mode: Ints
    """(M,) the most probable mode."""
    confirmed_mode: Ints
    belief: Floats
    """(M, K)"""
    remaining_mean: Floats
    """(M, F) NaN where the data cannot identify it, as are the quantiles."""
    remaining_p05: Floats
    remaining_p50: Floats
    remaining_p95: Floats
    risk: Floats
    """(M, F, 2) P(maintenance within the model's warning horizon), and within its critical horizon."""
    last_maintenance: Floats
    """(M, kinds)"""
    changes: Ints
    """(M,) confirmed mode changes since the machine was first seen."""
    changed_at: Floats
    entered_at: Floats
    """(M, K) when a confirmed change last led into each mode. The model says which modes are bad."""


class PastChange(NamedTuple):
    time: float
    before: str
    after: str


class Survival(NamedTuple):
    """P(remaining time > t) for each t in `times`."""

    times: Floats
    survival: Floats


class Machine(NamedTuple):
    fleet: Fleet
    """Of this machine alone."""
    first_time: float
    """Of the first event seen."""
    history: tuple[PastChange, ...]
    """The latest confirmed changes, oldest first. There were more if `fleet.changes` says so."""
    drivers: tuple[str, ...]
    """The sensors that drove the last change."""
    forecasts: tuple[Survival, ...]
    """F laws, or none before the machine's first reading."""


class Status(Protocol):
    """Each call returns a copy, which the caller may keep while the service goes on."""

    @property
    def max_metric_machines(self) -> int:
        """How many machines may have series of their own in one scrape."""

    def health(self) -> Health: ...

    def fleet(self) -> Fleet: ...

    def machine(self, name: str) -> Machine | None: ...
