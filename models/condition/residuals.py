"""Residuals: readings less what this machine would give if healthy, in this mode and under this load."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modewatch.models.compiled import inlined, lean
from modewatch.models.condition.baselines import COUNT, NUMBERS, OFFSET, VARIANCE, Priors, learn, own_spread
from modewatch.models.condition.health import OWN_SPAN, SPANS, Baselines, Expectations, Ranges
from modewatch.models.condition.sensor_checks import PERSISTS
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.stages.means import measure
from modewatch.models.stages.state import StateBlocks
from modewatch.models.stages.steps import Steps

USUAL = 2.0
"""The usual range is this many spreads either side of the centre."""
WILD = 4.0
"""A residual counts as no further than this from the shortest mean, until it persists or recurs."""
SPIKE_MEMORY = 1 - 1 / 256
_LEASH = 3.5
"""A mean stays within this many spreads of the next shorter, so it follows a large change at once."""
_LARGEST = 1e12
_WILD_RUN, _SPIKES, _SINCE, _MEANS = range(4)
_ROWS = len(SPANS)
_SLOTS = _MEANS + _ROWS - 1
_RATES = tuple(2 / (span + 1) for span in SPANS)


class Residuals(NamedTuple):
    """Of M rows and S signals."""

    of_fleet: Floats
    """Against the fleet's level, without the machine's own baseline."""
    of_machine: Floats
    """Less the machine's own offset, but still in the fleet's spreads."""
    means: Floats
    """(M, SPANS, S) the residual, which is NaN if it was not read, and its means."""
    expected: Floats
    """What a residual of 0 stands for, on the signal's scale."""
    unit: Floats
    """What a residual of 1 adds to that."""
    since: Floats
    """When the signal left its usual range; NaN while it is inside."""


class _Following(NamedTuple):
    """The kernel's constants, and where its blocks start."""

    centres: Floats
    slopes: Floats
    usual_loads: Floats
    load_spreads: Floats
    spreads: Floats
    cells: Ints
    priors: Priors
    healthy_centres: Floats
    healthy_spreads: Floats
    healthy_limits: Floats
    spikes: Floats
    settled: int
    """Each signal's slots, before the open step."""
    opened: int
    """The open step's residuals."""
    step: int
    """Its time, its mode, and 1 if the baselines learn from it."""
    baselines: int


@inlined
def _distance(plan: _Following, signal: int, slots: Floats, span: int) -> float:
    centre, spread = plan.healthy_centres[span, signal], plan.healthy_spreads[span, signal]
    return float((slots[_MEANS + span - 1] - centre) / spread)


@inlined
def _average(plan: _Following, signal: int, slots: Floats, residual: float, time: float) -> float:
    """Move the means. Returns the residual as they counted it."""
    jump, wild = residual - slots[_MEANS], WILD * max(1.0, plan.healthy_spreads[0, signal])
    side = np.sign(jump) if abs(jump) > wild else 0.0
    slots[_WILD_RUN] = slots[_WILD_RUN] + side if side * slots[_WILD_RUN] > 0 else side
    slots[_SPIKES] += abs(slots[_WILD_RUN]) == 1
    slots[_SPIKES] *= SPIKE_MEMORY
    if 0 < abs(slots[_WILD_RUN]) < PERSISTS and slots[_SPIKES] <= plan.spikes[signal]:
        residual = slots[_MEANS] + side * wild
    for span in range(1, _ROWS):
        mean = slots[_MEANS + span - 1]
        mean += _RATES[span] * (residual - mean)
        if span > 1:
            shorter, leash = slots[_MEANS + span - 2], _LEASH * plan.healthy_spreads[span - 1, signal]
            mean = min(max(mean, shorter - leash), shorter + leash)
        slots[_MEANS + span - 1] = mean
    if max(abs(_distance(plan, signal, slots, 1)), abs(_distance(plan, signal, slots, 2))) <= USUAL:
        slots[_SINCE] = np.nan
    elif np.isnan(slots[_SINCE]):
        slots[_SINCE] = time
    return residual


@inlined
def _own(plan: _Following, state: Floats, cell: int) -> Floats:
    return state[plan.baselines + cell * NUMBERS : plan.baselines + (cell + 1) * NUMBERS]


@inlined
def _settle(plan: _Following, state: Floats, count: int) -> None:
    """Let the open step count for good."""
    for signal in range(count):
        if np.isnan(state[plan.opened + signal]):
            continue
        slots = state[plan.settled + signal * _SLOTS : plan.settled + (signal + 1) * _SLOTS]
        cell = plan.cells[int(state[plan.step + 1]), signal]
        own = _own(plan, state, cell)
        counted = _average(plan, signal, slots, state[plan.opened + signal], state[plan.step])
        if state[plan.step + 2] and own[COUNT] < plan.priors.steps:
            distance = _distance(plan, signal, slots, 1)
            if plan.healthy_limits[0, signal] < distance < plan.healthy_limits[1, signal]:
                learn(
                    plan.priors,
                    cell,
                    own,
                    counted * own_spread(plan.priors, cell, own),
                    slots[_MEANS + OWN_SPAN - 1],
                )


@inlined
def _clear(plan: _Following, state: Floats, count: int, replaced: bool) -> None:
    for slot in range(count * _SLOTS):
        state[plan.settled + slot] = np.nan if slot % _SLOTS == _SINCE else 0.0
    for cell in range(len(plan.priors.noise)):
        own = _own(plan, state, cell)
        if replaced or np.isnan(own[COUNT]):
            own[COUNT], own[OFFSET], own[VARIANCE] = 0.0, 0.0, 1.0


@inlined
def _expected(plan: _Following, mode: int, signal: int, loads: Floats) -> tuple[float, float]:
    """The fleet's healthy reading, and how far the loads that were not read may move it."""
    expected, leeway = plan.centres[mode, signal], 0.0
    for load in range(len(loads)):
        missing, slope = np.isnan(loads[load]), plan.slopes[load, signal]
        expected += slope * (plan.usual_loads[mode, load] if missing else loads[load])
        leeway += abs(slope) * plan.load_spreads[load] * missing
    return expected, leeway


@lean
def _follow(
    plan: _Following,
    states: Floats,
    steps: Steps,
    modes: Ints,
    values: Floats,
    loads: Floats,
    young: Flags,
    replaced: Flags,
    slots: Floats,
    out: Residuals,
) -> None:
    count = values.shape[1]
    for row in range(len(values)):
        state, mode, time = states[steps.machine[row]], modes[row], steps.last_reading[row]
        if steps.elapsed[row]:
            _settle(plan, state, count)
            if steps.first[row] or steps.marks[row]:
                _clear(plan, state, count, replaced[row])
        state[plan.step], state[plan.step + 1], state[plan.step + 2] = time, mode, young[row]
        for signal in range(count):
            cell, fleet_spread = plan.cells[mode, signal], plan.spreads[mode, signal]
            own = _own(plan, state, cell)
            spread = own_spread(plan.priors, cell, own)
            expected, leeway = _expected(plan, mode, signal, loads[row])
            expected += fleet_spread * own[OFFSET]
            unit, residual = fleet_spread * spread, np.nan
            if leeway:
                # A load may stay off its usual level for long, so no mean may gain by averaging.
                unit, state[plan.step + 2] = np.hypot(unit, leeway * np.sqrt(SPANS[-1])), 0.0
            for slot in range(_SLOTS):
                slots[slot] = state[plan.settled + signal * _SLOTS + slot]
            if not np.isnan(values[row, signal]):
                residual = min(max((values[row, signal] - expected) / unit, -_LARGEST), _LARGEST)
                _average(plan, signal, slots, residual, time)
            state[plan.opened + signal] = residual
            out.means[row, 0, signal] = np.nan if leeway else residual
            out.of_machine[row, signal] = out.means[row, 0, signal] * spread
            out.of_fleet[row, signal] = out.of_machine[row, signal] + own[OFFSET]
            for span in range(1, _ROWS):
                out.means[row, span, signal] = slots[_MEANS + span - 1]
            out.expected[row, signal], out.unit[row, signal], out.since[row, signal] = (
                expected,
                unit,
                slots[_SINCE],
            )


class ResidualTracker:
    def __init__(
        self, blocks: StateBlocks, expectations: Expectations, baselines: Baselines, ranges: Ranges
    ) -> None:
        self._expectations, self._baselines, count = expectations, baselines, len(expectations.signals)
        self._plan = _Following(
            expectations.centres,
            expectations.slopes,
            expectations.usual_loads,
            expectations.load_spreads,
            expectations.spreads,
            np.array(baselines.cells, np.int64),
            Priors.of(baselines),
            ranges.centres,
            ranges.spreads,
            ranges.healthy,
            ranges.spikes,
            **blocks.declare(
                "residuals",
                settled=_SLOTS * count,
                opened=count,
                step=3,
                baselines=NUMBERS * len(baselines.noise),
            ),
        )

    def recall(self, states: Floats, machines: Sequence[str]) -> None:
        """Give new states the baselines that training learned for machines of these names."""
        known, plan = self._baselines.known, self._plan
        for row, machine in enumerate(machines if known else ()):
            if machine in known:
                states[row, plan.baselines : plan.baselines + known[machine].size] = known[machine].ravel()

    def advance(self, states: Floats, steps: Steps, modes: Ints, ages: Floats, replaced: Flags) -> Residuals:
        """`ages` counts each life's steps. `replaced` is true where another machine takes over the name."""
        values = measure(self._expectations.signals, steps.readings)
        loads = measure(self._expectations.loads, steps.readings)
        means = np.empty((len(values), _ROWS, values.shape[1]))
        out = Residuals(
            np.empty_like(values), np.empty_like(values), means, *(np.empty_like(values) for _ in range(3))
        )
        _follow(
            self._plan,
            states,
            steps,
            modes,
            values,
            loads,
            ages <= self._baselines.young,
            replaced,
            np.empty(_SLOTS),
            out,
        )
        return out
