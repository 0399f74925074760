"""Joining what is known of each machine, such as its model or site, to its readings."""

from collections.abc import Sequence

import numpy as np

from modewatch.models.records import Floats
from modewatch.models.schema.events import Events
from modewatch.models.schema.layout import Layout
from modewatch.models.schema.spelling import is_group, reaches


class FactTable:
    def __init__(self, layout: Layout) -> None:
        self._places = [place for place, column in enumerate(layout.columns) if column.name in layout.facts]
        self._facts = [layout.facts[layout.columns[place].name] for place in self._places]
        self._groups = [[name for name in facts if is_group(name, layout)] for facts in self._facts]

    def of(self, machines: Sequence[str]) -> Floats:
        """(machines, facts), NaN where the table is silent. A machine's own row comes before its group's."""
        values = np.full((len(machines), len(self._facts)), np.nan)
        for column, (facts, groups) in enumerate(zip(self._facts, self._groups, strict=True)):
            for row, machine in enumerate(machines):
                name = machine if machine in facts else next((g for g in groups if reaches(g, machine)), "")
                values[row, column] = facts.get(name, np.nan)
        return values

    def join(self, events: Events, machines: Sequence[str]) -> None:
        """Fill in the events that hold a reading. On any other, a fact would pass for one."""
        if self._places:
            events.values[:, self._places] = np.nan
            rows = np.flatnonzero(events.reads)
            # The service names a machine again for each of its messages.
            numbers = {name: number for number, name in enumerate(dict.fromkeys(machines))}
            own = np.array([numbers[name] for name in machines], np.int64)[events.machine[rows]]
            events.values[rows[:, None], self._places] = self.of(list(numbers))[own]
