"""Giving each step the values of the step before it, for networks that have lags."""

from collections.abc import Sequence

import numpy as np

from modewatch.models.compiled import exact
from modewatch.models.hmm.lags import MEMORY, LagRules, begin_step, fill_row
from modewatch.models.hmm.model import Lag
from modewatch.models.records import Floats
from modewatch.models.stages.state import StateBlocks
from modewatch.models.stages.steps import Steps


@exact
def _append(rules: LagRules, start: int, states: Floats, steps: Steps, values: Floats) -> Floats:
    rows = np.empty((len(values), values.shape[1] + len(rules.variable)))
    for row in range(len(values)):
        memory = states[steps.machine[row], start:]
        if steps.elapsed[row]:
            begin_step(rules, memory, steps.elapsed[row] == 1 and not (steps.first[row] or steps.marks[row]))
        fill_row(rules, memory, values[row], rows[row])
    return rows


class Lagger:
    """`with_lags` for steps as they come. With no lags it declares no block and does no work."""

    def __init__(self, blocks: StateBlocks, name: str, lags: Sequence[Lag]) -> None:
        self._rules = LagRules.of(lags)
        self._start = blocks.declare(name, lags=MEMORY * len(lags))["lags"] if lags else None

    def advance(self, states: Floats, steps: Steps, values: Floats) -> Floats:
        """The steps' values (M, D) as rows (M, D + L). No lag reaches across a gap or maintenance."""
        if self._start is None:
            return values
        if len(values) != len(steps.machine) or values.shape[1] <= self._rules.variable.max():
            raise ValueError("expected a row for each step, with a column for each lagged variable")
        return _append(self._rules, self._start, states, steps, values)
