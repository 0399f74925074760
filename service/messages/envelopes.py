"""Messages as bytes, many at a time."""

from collections.abc import Sequence
from typing import NamedTuple


class Messages(NamedTuple):
    """Consecutive messages that were read from one partition. A null value is a tombstone."""

    partition: int
    offsets: Sequence[int]
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]

    def take(self, rows: slice) -> "Messages":
        return Messages(self.partition, self.offsets[rows], self.keys[rows], self.values[rows])


class Parcel(NamedTuple):
    """Messages to write to one partition."""

    topic: str
    partition: int
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[dict[str, str]] = ()


class Unreadable(bytes):
    """The value that stands in for a whole batch that is too large, or in a format older than Kafka 0.11."""


def keys_of(machines: Sequence[str]) -> list[bytes]:
    return list(map(str.encode, machines))
