"""How well the model explains the readings: their likelihood, and the share of steps that surprise it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modewatch.models.compiled import exact, inlined
from modewatch.models.records import Array, Flags, Floats, Ints, Record
from modewatch.models.stages.state import StateBlocks
from modewatch.models.stages.steps import Steps

SURPRISE_STEPS = 50


class Surprise(Record):
    """A step surprises when -log P(its readings) exceeds the allowance plus the costs of its sensors."""

    costs: Array
    """Of each sensor that is read, then of each lag that is known while its sensor is read."""
    allowance: float


class _Counting(NamedTuple):
    """The kernel's constants, and where its blocks start."""

    costs: Floats
    sensors: Ints
    """The sensor that each cost belongs to."""
    allowance: float
    share: int
    """Among the steps before the open one."""
    surprised: int
    """1 if the open step surprises."""
    likelihood: int
    """The open step's, as a logarithm."""


@inlined
def _share(plan: _Counting, state: Floats) -> float:
    return float(state[plan.share] + (state[plan.surprised] - state[plan.share]) * 2 / (SURPRISE_STEPS + 1))


@inlined
def _surprises(plan: _Counting, encoded: Floats, evidence: float) -> bool:
    expected, present = plan.allowance, False
    for place in range(len(plan.costs)):
        if not np.isnan(encoded[place] + encoded[plan.sensors[place]]):
            expected += plan.costs[place]
            present = True
    return present and -evidence > expected


@exact
def _count(
    plan: _Counting,
    states: Floats,
    steps: Steps,
    encoded: Floats,
    evidence: Floats,
    jacobian: Floats,
    outside: Flags,
) -> tuple[Floats, Floats]:
    shares, gains = np.empty(len(evidence)), np.empty(len(evidence))
    for row in range(len(evidence)):
        state, likelihood = states[steps.machine[row]], evidence[row] + jacobian[row]
        if steps.elapsed[row]:
            state[plan.share], state[plan.likelihood] = 0.0 if steps.first[row] else _share(plan, state), 0.0
        state[plan.surprised] = outside[row] or _surprises(plan, encoded[row], evidence[row])
        shares[row], gains[row] = _share(plan, state), likelihood - state[plan.likelihood]
        state[plan.likelihood] = likelihood
    return shares, gains


class SurpriseCounter:
    def __init__(self, blocks: StateBlocks, surprise: Surprise, sensors: Sequence[int]) -> None:
        """`sensors` is the modes' `row_variables`."""
        starts = blocks.declare("surprise", share=1, surprised=1, likelihood=1)
        self._plan = _Counting(surprise.costs, np.array(sensors, np.int64), surprise.allowance, **starts)

    def advance(
        self,
        states: Floats,
        steps: Steps,
        encoded: Floats,
        evidence: Floats,
        jacobian: Floats,
        outside: Flags,
    ) -> tuple[Floats, Floats]:
        """The share of recent steps that surprised, and what each row added to the log-likelihood.

        `outside` flags the rows whose readings were moved into the range of training, and surprise anyway.
        """
        return _count(self._plan, states, steps, encoded, evidence, jacobian, outside)
