"""The hashes by which producers choose a key's partition."""

from collections.abc import Callable
from zlib import crc32

from kafka.partitioner import murmur2

HASHES: dict[str, Callable[[bytes], int]] = {
    "murmur2": lambda key: int(murmur2(key)) & 0x7FFFFFFF,
    "crc32": crc32,
}
"""Java's and kafka-python's default, and that of librdkafka and the clients built on it."""
