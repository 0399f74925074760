"""Residuals: readings less what this machine would give if healthy, in this mode and under this load."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modewatch.models.compiled import exact, inlined
from modewatch.models.condition.health import OWN_SPAN, SPANS, Baselines, Expectations, Ranges
from modewatch.models.condition.sensor_checks import PERSISTS
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.stages.means import measure
from modewatch.models.stages.state import StateBlocks
from modewatch.models.stages.steps import Steps

USUAL = 2.0
"""The usual range is this many spreads either side of the centre."""
_WILD = 4.0
"""A residual counts as no further than this from the shortest mean, until it persists."""
_LEASH = 3.5
"""A mean stays within this many spreads of the next shorter, so it follows a large change at once."""
_LARGEST = 1e12
_COUNT, _OFFSET, _VARIANCE, _WILD_RUN, _SINCE, _MEANS = range(6)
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
    spreads: Floats
    between: Floats
    noise: Floats
    offsets: Floats
    variances: Floats
    doubts: Floats
    """How much larger a machine's variance may turn out than is known so far, as a logarithm."""
    patience: Floats
    typical: Floats
    learning_steps: float
    healthy_centres: Floats
    healthy_spreads: Floats
    healthy_limits: Floats
    settled: int
    """Each signal's slots, before the open step."""
    opened: int
    """The open step's residuals against the fleet, its time, and 1 if the baseline learns from it."""


@inlined
def _uncertainty(plan: _Following, signal: int, slots: Floats) -> float:
    """The variance of the offset, given the steps that it was learned from."""
    between, noise = plan.between[signal], plan.noise[signal]
    return float(between * noise / (noise + slots[_COUNT] * between))


@inlined
def _spread(plan: _Following, signal: int, slots: Floats) -> float:
    """Of a healthy reading around the offset. It is wider while the baseline is still uncertain."""
    unlearned = plan.patience[signal] / (plan.patience[signal] + slots[_COUNT])
    variance = slots[_VARIANCE] * (1 + unlearned**2 * plan.doubts[signal])
    return float(np.sqrt(variance + _uncertainty(plan, signal, slots)))


@inlined
def _distance(plan: _Following, signal: int, slots: Floats, span: int) -> float:
    centre, spread = plan.healthy_centres[span, signal], plan.healthy_spreads[span, signal]
    return float((slots[_MEANS + span - 1] - centre) / spread)


@inlined
def _average(plan: _Following, signal: int, slots: Floats, residual: float, time: float) -> float:
    """Move the means. Returns the residual as they counted it."""
    jump, wild = residual - slots[_MEANS], _WILD * max(1.0, plan.healthy_spreads[0, signal])
    side = np.sign(jump) if abs(jump) > wild else 0.0
    slots[_WILD_RUN] = slots[_WILD_RUN] + side if side * slots[_WILD_RUN] > 0 else side
    if 0 < abs(slots[_WILD_RUN]) < PERSISTS:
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
def _learn(plan: _Following, signal: int, slots: Floats, residual: float, spread: float) -> None:
    """A Kalman update of the offset, and a running mean for the variance."""
    uncertainty, variance = _uncertainty(plan, signal, slots), slots[_VARIANCE]
    offset = slots[_OFFSET] + residual * spread * uncertainty / (uncertainty + plan.noise[signal])
    slots[_COUNT] += 1
    square = slots[_MEANS + OWN_SPAN - 1] ** 2 * variance / plan.typical[signal]
    variance += (square - variance) / (slots[_COUNT] + plan.patience[signal])
    slots[_OFFSET] = min(max(offset, plan.offsets[0, signal]), plan.offsets[1, signal])
    slots[_VARIANCE] = min(max(variance, plan.variances[0, signal]), plan.variances[1, signal])


@inlined
def _settle(plan: _Following, signal: int, slots: Floats, of_fleet: float, time: float, young: bool) -> None:
    spread = _spread(plan, signal, slots)
    counted = _average(plan, signal, slots, (of_fleet - slots[_OFFSET]) / spread, time)
    if young and slots[_COUNT] < plan.learning_steps:
        distance = _distance(plan, signal, slots, 1)
        if plan.healthy_limits[0, signal] < distance < plan.healthy_limits[1, signal]:
            _learn(plan, signal, slots, counted, spread)


@inlined
def _open(plan: _Following, state: Floats, count: int, clears: bool, replaced: bool) -> None:
    time, young = state[plan.opened + count], state[plan.opened + count + 1] > 0
    for signal in range(count):
        slots = state[plan.settled + signal * _SLOTS : plan.settled + (signal + 1) * _SLOTS]
        if not np.isnan(state[plan.opened + signal]):
            _settle(plan, signal, slots, state[plan.opened + signal], time, young)
        if replaced or np.isnan(slots[_COUNT]):
            slots[_COUNT], slots[_OFFSET], slots[_VARIANCE] = 0.0, 0.0, 1.0
        if clears:
            slots[_WILD_RUN], slots[_SINCE] = 0.0, np.nan
            for span in range(1, _ROWS):
                slots[_MEANS + span - 1] = 0.0


@exact
def _follow(
    plan: _Following,
    states: Floats,
    steps: Steps,
    modes: Ints,
    values: Floats,
    loads: Floats,
    young: Flags,
    replaced: Flags,
    out: Residuals,
) -> None:
    count, slots = values.shape[1], np.empty(_SLOTS)
    for row in range(len(values)):
        state, mode = states[steps.machine[row]], modes[row]
        if steps.elapsed[row]:
            _open(plan, state, count, steps.first[row] or steps.marks[row] != 0, replaced[row])
        state[plan.opened + count], state[plan.opened + count + 1] = steps.last_reading[row], young[row]
        for signal in range(count):
            expected, fleet_spread = plan.centres[mode, signal], plan.spreads[mode, signal]
            value = values[row, signal]
            for load in range(loads.shape[1]):
                if not np.isnan(loads[row, load]):
                    expected += plan.slopes[load, signal] * loads[row, load]
                elif plan.slopes[load, signal]:
                    expected, value = (
                        expected + plan.slopes[load, signal] * plan.usual_loads[mode, load],
                        np.nan,
                    )
            for slot in range(_SLOTS):
                slots[slot] = state[plan.settled + signal * _SLOTS + slot]
            of_fleet, residual = (value - expected) / fleet_spread, np.nan
            spread = _spread(plan, signal, slots)
            if not np.isnan(of_fleet):
                of_fleet = min(max(of_fleet, -_LARGEST), _LARGEST)
                residual = (of_fleet - slots[_OFFSET]) / spread
                _average(plan, signal, slots, residual, steps.last_reading[row])
            state[plan.opened + signal] = of_fleet
            out.of_fleet[row, signal], out.means[row, 0, signal] = of_fleet, residual
            out.of_machine[row, signal] = of_fleet - slots[_OFFSET]
            for span in range(1, _ROWS):
                out.means[row, span, signal] = slots[_MEANS + span - 1]
            out.expected[row, signal] = expected + fleet_spread * slots[_OFFSET]
            out.unit[row, signal], out.since[row, signal] = fleet_spread * spread, slots[_SINCE]


class ResidualTracker:
    def __init__(
        self, blocks: StateBlocks, expectations: Expectations, baselines: Baselines, ranges: Ranges
    ) -> None:
        self._expectations, self._baselines, count = expectations, baselines, len(expectations.signals)
        self._plan = _Following(
            expectations.centres,
            expectations.slopes,
            expectations.usual_loads,
            expectations.spreads,
            baselines.between,
            baselines.noise,
            baselines.offsets,
            baselines.variances,
            np.log(baselines.variances[1]),
            baselines.patience,
            baselines.typical,
            baselines.steps,
            ranges.centres,
            ranges.spreads,
            ranges.healthy,
            **blocks.declare("residuals", settled=_SLOTS * count, opened=count + 2),
        )

    def recall(self, states: Floats, machines: Sequence[str]) -> None:
        """Give new states the baselines that training learned for machines of these names."""
        known, plan = self._baselines.known, self._plan
        for row, machine in enumerate(machines if known else ()):
            if machine in known:
                slots = states[row, plan.settled : plan.opened].reshape(-1, _SLOTS)
                slots[:, _COUNT] = 2 * plan.learning_steps
                slots[:, _OFFSET], slots[:, _VARIANCE] = known[machine]

    def advance(self, states: Floats, steps: Steps, modes: Ints, ages: Floats, replaced: Flags) -> Residuals:
        """`ages` counts each life's steps. `replaced` is true where another machine takes over the name."""
        values = measure(self._expectations.signals, steps.readings)
        loads = measure(self._expectations.loads, steps.readings)
        means = np.empty((len(values), _ROWS, values.shape[1]))
        out = Residuals(
            np.empty_like(values), np.empty_like(values), means, *(np.empty_like(values) for _ in range(3))
        )
        _follow(self._plan, states, steps, modes, values, loads, ages <= self._baselines.young, replaced, out)
        return out
