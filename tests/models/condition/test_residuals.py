"""The kernels against textbook formulas."""

import numpy as np
import pandas as pd
import pytest

from modewatch.models.condition.health import SPANS, Baselines, Expectations
from modewatch.models.condition.residuals import ResidualTracker
from modewatch.models.stages.means import Signal
from modewatch.models.stages.state import StateBlocks
from modewatch.models.stages.steps import gather_steps
from modewatch.offline_training.condition.ranges import no_ranges
from tests.building import events, two_modes

READINGS = np.random.default_rng(0).normal(0, 1, (200, 2))


def followed(between):
    """Sensor a is 10 + 3 b with a spread of 2, on a machine that reads 1 more."""
    model, (noise, load) = two_modes(), READINGS.T
    rows = zip(range(200), 11 + 3 * load + 2 * noise, load, strict=True)
    steps = gather_steps(model.layout, model.clock, events(*rows))[0]
    expectations = Expectations(
        signals=[Signal(channel=0)],
        loads=[Signal(channel=1)],
        centres=[[10]],
        slopes=[[3], [0]],
        usual_loads=[[0, 0]],
        load_spreads=[1, 0],
        spreads=[[2]],
    )
    baselines = Baselines(
        cells=[[0]],
        between=[between],
        noise=[1],
        offsets=[[-9], [9]],
        variances=[[1], [1]],
        patience=[1],
        typical=[1],
        steps=50,
        young=1000,
    )
    blocks = StateBlocks()
    tracker = ResidualTracker(blocks, expectations, baselines, no_ranges(1))
    return tracker.advance(blocks.blank(1).rows, steps, np.zeros(200, np.int64), np.ones(200), steps.first)


def test_the_means_are_exponential_means_of_the_standardised_residual():
    means, residuals = followed(between=0).means[:, :, 0], pd.Series([0, *(0.5 + READINGS[:, 0])])
    for index, span in enumerate(SPANS):
        assert means[:, index] == pytest.approx(residuals.ewm(span=span, adjust=False).mean()[1:])


def test_the_offset_is_the_normal_posterior_mean_of_the_first_steps():
    found, count = followed(between=4), np.minimum(np.arange(200), 50)
    sums = np.append(0, np.cumsum(0.5 + READINGS[:, 0]))[count]
    assert (found.of_fleet - found.of_machine)[:, 0] == pytest.approx(sums / (count + 1 / 4))
    assert found.unit[:, 0] == pytest.approx(2 * np.sqrt(1 + 1 / (count + 1 / 4)))
