"""A machine's record on the state topic, little-endian throughout.

1. The signature, the same for all machines of one model: format version, the sizes of the rest, the events
   topic's partition count, the model's fingerprint, and a checksum of each kind's and mode's name.
2. The head, which any model can read through the signature's names.
3. The tracker's row at full precision, which means something only under the same fingerprint.
"""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from modewatch.models.errors import InputError
from modewatch.models.model_file import Model
from modewatch.models.records import Floats, Ints
from modewatch.models.tracking.tracker import MOST_DRIVERS

Table: TypeAlias = NDArray[Any]
"""A structured array with a row per machine."""

VERSION = 1
REMEMBERED_CHANGES = 16
_MAGIC = b"mw"
_START = struct.Struct("<2sHHHII8s")


class Signature(NamedTuple):
    width: int
    partitions: int
    fingerprint: bytes
    kinds: tuple[int, ...]
    modes: tuple[int, ...]

    @classmethod
    def read(cls, record: bytes) -> "Signature | None":
        """None for bytes that are no state record."""
        if len(record) < _START.size or not record.startswith(_MAGIC):
            return None
        _, version, kinds, modes, width, partitions, fingerprint = _START.unpack_from(record)
        if version > VERSION:
            raise InputError(f"the state topic holds records of format {version}. Upgrade modewatch.")
        start = _START.size + 4 * (kinds + modes)
        if len(record) != start + _head_type(kinds, modes).itemsize + 8 * width:
            return None
        names = struct.unpack_from(f"<{kinds + modes}I", record, _START.size)
        return cls(width, partitions, fingerprint, names[:kinds], names[kinds:])

    def __bytes__(self) -> bytes:
        sizes = (len(self.kinds), len(self.modes), self.width, self.partitions)
        names = np.array(self.kinds + self.modes, "<u4").tobytes()
        return _START.pack(_MAGIC, VERSION, *sizes, self.fingerprint) + names


def _head_type(kinds: int, modes: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("offset", "<i8"),  # In the events topic: the record holds every event before this one.
            ("first_reading", "<f8"),
            ("last_reading", "<f8"),
            ("last_maintenance", "<f8", (kinds,)),
            ("heard_at", "<f8"),
            ("changed_at", "<f8"),
            ("entered_at", "<f8", (modes,)),
            ("warning", "<f8", (4,)),  # This life's first warning: its time, p05, p50 and p95.
            ("change_times", "<f8", (REMEMBERED_CHANGES,)),  # A ring, with `changes` as its cursor.
            ("changes", "<i8"),
            ("change_modes", "<i2", (REMEMBERED_CHANGES, 2)),
            ("drivers", "<i2", (MOST_DRIVERS,)),
            ("off", "?"),
        ]
    )


class RecordFormat:
    def __init__(self, model: Model, width: int, partitions: int) -> None:
        self.signature = Signature(
            width,
            partitions,
            bytes.fromhex(model.fingerprint),
            tuple(crc32(kind.name.encode()) for kind in model.kinds),
            tuple(crc32(mode.name.encode()) for mode in model.modes),
        )
        self.prefix = bytes(self.signature)
        self._type = _record_type(self.signature)
        self.size = self._type.itemsize
        self._blank = np.zeros(1, self._type["head"])
        for name in self._blank.dtype.names or ():
            if self._blank[name].dtype == np.float64:
                self._blank[name] = np.nan
        self._blank["change_modes"] = self._blank["drivers"] = -1

    def blank(self, count: int) -> tuple[Table, Floats]:
        return self._blank.repeat(count), np.full((count, self.signature.width), np.nan)

    def write(self, heads: Table, states: Floats) -> list[bytes]:
        records = np.empty(len(heads), self._type)
        records["signature"], records["head"], records["state"] = np.void(self.prefix), heads, states
        written: list[bytes] = records.view(f"V{self.size}").tolist()
        return written

    def read(self, signature: Signature, written: Sequence[bytes]) -> tuple[Table, Floats | None]:
        """Heads in this model's terms, and the tracker's rows unless another model wrote them."""
        records = np.frombuffer(b"".join(written), _record_type(signature))
        ours = self.signature
        if (signature.fingerprint, signature.width) == (ours.fingerprint, ours.width):
            return records["head"], records["state"]
        old, heads = records["head"], self._blank.repeat(len(records))
        for name in ("offset", "first_reading", "last_reading", "heard_at", "changed_at", "changes", "off"):
            heads[name] = old[name]
        # A sole kind is the same kind, whatever it is called.
        sole = len(signature.kinds) == len(ours.kinds) == 1
        kinds = _places(signature.kinds, signature.kinds if sole else ours.kinds)
        modes = _places(signature.modes, ours.modes)
        heads["last_maintenance"][:, kinds[kinds >= 0]] = old["last_maintenance"][:, kinds >= 0]
        heads["entered_at"][:, modes[modes >= 0]] = old["entered_at"][:, modes >= 0]
        heads["change_times"] = old["change_times"]
        heads["change_modes"] = np.append(modes, -1)[old["change_modes"]]
        return heads, None


def _record_type(signature: Signature) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("signature", f"V{len(bytes(signature))}"),
            ("head", _head_type(len(signature.kinds), len(signature.modes))),
            ("state", "<f8", (signature.width,)),
        ]
    )


def _places(old: tuple[int, ...], new: tuple[int, ...]) -> Ints:
    return np.array([new.index(name) if name in new else -1 for name in old], np.int64)
