"""The committed state of one partition's machines."""

import math
import mmap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from modewatch.models.records import Floats, Ints
from modewatch.service.fleet.estimator import Estimator
from modewatch.service.fleet.records import RecordFormat, Table
from modewatch.service.messages.routing import Router


class Rows(NamedTuple):
    """All that is held of some machines."""

    machines: Sequence[str]
    heads: Table
    states: Floats
    estimates: Table

    def take(self, rows: Ints) -> "Rows":
        machines = [self.machines[row] for row in rows.tolist()]
        return Rows(
            machines, self.heads.take(rows), self.states.take(rows, axis=0), self.estimates.take(rows)
        )


class Shard:
    """A group, such as a printer that stands for its nozzles, has a row too: it keeps the group's marks."""

    def __init__(self, estimator: Estimator, records: RecordFormat, router: Router) -> None:
        self.machines: list[str] = []
        self.slots: dict[str, int] = {}
        self.families: dict[str, set[str]] = {}
        """Where several columns name a machine, the names that share a first part."""
        self._router = router
        self._rows = Rows(self.machines, *records.blank(0), np.empty(0, estimator.type))

    def __len__(self) -> int:
        return len(self.machines)

    @property
    def rows(self) -> Rows:
        """A view, not a copy."""
        _, heads, states, estimates = self._rows
        return Rows(self.machines, heads[: len(self)], states[: len(self)], estimates[: len(self)])

    def put(self, rows: Rows) -> None:
        for machine in [machine for machine in rows.machines if machine not in self.slots]:
            self.slots[machine] = len(self.machines)
            self.machines.append(machine)
            if self._router.parts > 1:
                self.families.setdefault(self._router.family(machine), set()).add(machine)
        if len(self) > len(self._rows.heads):
            self._rows = Rows(self.machines, *(_grown(array, len(self)) for array in self._rows[1:]))
        slots = np.fromiter(map(self.slots.__getitem__, rows.machines), np.int64, len(rows.machines))
        for held, new in zip(self._rows[1:], rows[1:], strict=True):
            held[slots] = new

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


def _grown(array: Table, needed: int) -> Table:
    # Mapped pages cost nothing until they are written, and go back to the system when outgrown. On the heap
    # the outgrown arrays would stay behind as holes, as large in all as the fleet.
    shape = (2 * needed, *array.shape[1:])
    grown = np.ndarray(
        shape, array.dtype, mmap.mmap(-1, math.prod(shape) * array.itemsize, access=mmap.ACCESS_COPY)
    )
    grown[: len(array)] = array
    return grown
