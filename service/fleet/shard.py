"""The committed state of one partition's machines."""

import math
import mmap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from modewatch.models.records import Floats, Ints
from modewatch.models.stages.state import Blobs, States
from modewatch.service.fleet.served_model import PerMachine
from modewatch.service.messages.routing import Router


class Rows(NamedTuple):
    """All that is kept of some machines."""

    machines: Sequence[str]
    heads: PerMachine
    tracked: Floats
    held: Blobs
    estimates: PerMachine

    @property
    def states(self) -> States:
        return States(self.tracked, self.held)

    def take(self, rows: Ints) -> "Rows":
        machines = [self.machines[row] for row in rows.tolist()]
        return Rows._make([machines, *(array.take(rows, axis=0) for array in self[1:])])


class Shard:
    """A group, such as a printer that stands for its nozzles, has a row too: it keeps the group's marks."""

    def __init__(self, empty: Rows, router: Router) -> None:
        self.machines: list[str] = []
        self.slots: dict[str, int] = {}
        self.families: dict[str, set[str]] = {}
        """Where several columns name a machine, the names that share a first part."""
        self._router = router
        self._rows = empty._replace(machines=self.machines)

    def __len__(self) -> int:
        return len(self.machines)

    @property
    def rows(self) -> Rows:
        """A view, not a copy."""
        return Rows._make([self.machines, *(array[: len(self)] for array in self._rows[1:])])

    def put(self, rows: Rows) -> None:
        for machine in [machine for machine in rows.machines if machine not in self.slots]:
            self.slots[machine] = len(self.machines)
            self.machines.append(machine)
            if self._router.parts > 1:
                self.families.setdefault(self._router.family(machine), set()).add(machine)
        if len(self) > len(self._rows.heads):
            self._rows = Rows(self.machines, *(_grown(array, len(self)) for array in self._rows[1:]))
        slots = np.fromiter(map(self.slots.__getitem__, rows.machines), np.int64, len(rows.machines))
        for stored, new in zip(self._rows[1:], rows[1:], strict=True):
            stored[slots] = new

    def remove(self, machines: Iterable[str]) -> None:
        for machine in machines:
            if (slot := self.slots.pop(machine, None)) is None:
                continue
            if family := self.families.get(self._router.family(machine)):
                family.remove(machine)
                if not family:
                    del self.families[self._router.family(machine)]
            last = self.machines.pop()
            if last != machine:
                self.machines[slot], self.slots[last] = last, slot
                for array in self._rows[1:]:
                    array[slot] = array[len(self)]


def _grown(array: PerMachine, needed: int) -> PerMachine:
    if array.dtype.hasobject:
        return np.append(array, np.full(2 * needed - len(array), b"", object))
    # Mapped pages cost nothing until they are written, and go back to the system when outgrown. On the heap
    # the outgrown arrays would stay behind as holes, as large in all as the fleet.
    shape = (2 * needed, *array.shape[1:])
    grown = np.ndarray(
        shape, array.dtype, mmap.mmap(-1, math.prod(shape) * array.itemsize, access=mmap.ACCESS_COPY)
    )
    grown[: len(array)] = array
    return grown
