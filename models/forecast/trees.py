"""The `trees` forecaster: boosted trees score how near maintenance is, and the score scales a hazard."""

from typing import Self

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, model_validator

from modewatch.models.compiled import exact
from modewatch.models.forecast.trend import time_inputs
from modewatch.models.records import Array, Floats, Record, require
from modewatch.models.stages.outlook import Outlook

DEPTH = 4
SPLITS = 2**DEPTH - 1
_KNOTS = 24


class Trees(Record):
    """Complete trees, level by level. A row goes right where its input is above the threshold."""

    clock: tuple[NonNegativeInt, ...]
    life: PositiveFloat
    """With `clock`, what the ages among the inputs are measured by."""
    inputs: Array
    """(trees, SPLITS) places in `tree_inputs`."""
    thresholds: Array
    leaves: Array
    """(trees, SPLITS + 1)."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.inputs.shape[1:] == (SPLITS,) and (self.inputs >= 0).all(), "a tree is misshapen")
        require(self.thresholds.shape == self.inputs.shape, "each split needs a threshold")
        require(self.leaves.shape == (len(self.inputs), SPLITS + 1), "a leaf is missing")
        return self

    def scores(self, inputs: Floats) -> Floats:
        return _scores(self.inputs, self.thresholds, self.leaves, inputs)


class ScoreLaw(Record):
    """From each time in `starts` to the next, the hazard per tick is exp(level + slope * score)."""

    starts: Array
    levels: Array
    slopes: Array
    lowest: float
    highest: float
    """The range of the scores, which the table's rows span evenly."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.starts.ndim == 1 and len(self.starts) > 0, "a hazard needs its times")
        require(self.levels.shape == self.slopes.shape == self.starts.shape, "a hazard is misshapen")
        require((np.diff(self.starts) > 0).all() and self.lowest < self.highest, "a range must rise")
        return self

    def table(self, grid: Floats) -> Floats:
        """(knots, G) P(T > t)."""
        hazards = np.exp(self.levels + np.outer(np.linspace(self.lowest, self.highest, _KNOTS), self.slopes))
        table: Floats = np.exp(-hazards @ spent(self.starts, grid + 1).T)
        return table

    def weights(self, scores: Floats) -> Floats:
        places = np.interp(scores, [self.lowest, self.highest], [0, _KNOTS - 1])
        weights: Floats = np.maximum(1 - np.abs(places[:, None] - np.arange(_KNOTS)), 0.0)
        return weights


def spent(starts: Floats, times: Floats) -> Floats:
    """(times, starts) how much of each time falls between each start and the next."""
    result: Floats = np.clip(times[:, None] - starts, 0, np.diff(starts, append=np.inf))
    return result


def tree_inputs(outlook: Outlook, signals: int, clock: tuple[int, ...], step: float, life: float) -> Floats:
    """Each age, which is negative where it is only the least that it can be, and the signals' means."""
    times = time_inputs(outlook, clock, step, life)
    means = outlook.means[:, :, :signals].reshape(len(times), outlook.means.shape[1] * signals)
    return np.hstack([times[:, ::3] * (2 * times[:, 2::3] - 1), means])


@exact
def _scores(inputs: Floats, thresholds: Floats, leaves: Floats, values: Floats) -> Floats:
    out, places = np.zeros(len(values)), inputs.astype(np.uint32)
    for row in range(len(values)):
        for tree in range(len(leaves)):
            node = 0
            for _ in range(DEPTH):
                node = 2 * node + 1 + (values[row, places[tree, node]] > thresholds[tree, node])
            out[row] += leaves[tree, node - SPLITS]
    return out
