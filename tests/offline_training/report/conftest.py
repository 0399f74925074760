import numpy as np
import pytest

from modewatch.models.chain import Chain
from modewatch.models.hmm.model import Hmm, Network, ProbabilityTable, Regression
from modewatch.models.model_file import Horizons, Mode, Model
from modewatch.models.schema.layout import Column, Layout
from modewatch.models.sensors import Sensor
from modewatch.models.stages.clock import Clock
from modewatch.models.stages.surprise import Surprise
from modewatch.models.summary import ModeProfile, SensorProfile, Summary
from tests.browser import browser, open_page  # noqa: F401


def made_up_model(mode_names, sensor_names, seed=0):
    """Modes only, with random networks. The first sensor holds texts, and mode k raises sensor 1 by k."""
    random, modes, size = np.random.default_rng(seed), len(mode_names), len(sensor_names)
    labels = (sensor_names[0], "other")

    def network():
        nodes = [ProbabilityTable(parents=(), probabilities=[[0.5, 0.5]])]
        for child in range(1, size):
            parents = tuple(sorted(set(random.integers(0, child, random.integers(child == 1, 3)).tolist())))
            cells = 2 if 0 in parents else 1
            weights = random.normal(size=(cells, len(parents) + 1 - cells))
            nodes.append(
                Regression(parents=parents, intercept=range(cells), weights=weights, deviation=[1] * cells)
            )
        return Network(nodes=tuple(nodes))

    def profiles(level, share):
        numbers = (
            SensorProfile(mean=10 + level * (i == 1), spread=1, shares=(), missing=0.25)
            for i in range(1, size)
        )
        return (SensorProfile(mean=None, spread=None, shares=(share, 1 - share), missing=0), *numbers)

    start, transition = (
        np.full(modes, 1 / modes),
        0.9 * np.eye(modes) + 0.1 * random.dirichlet([0.4] * modes, modes),
    )
    levels = (2,) + (0,) * (size - 1)
    return Model(
        modes=tuple(Mode(name=name, severity=("ok", "warning")[k % 2]) for k, name in enumerate(mode_names)),
        horizons=Horizons(warning=2, critical=1),
        kinds=(),
        layout=Layout(columns=tuple(Column(name=name) for name in sensor_names)),
        clock=Clock(step=1, longest_gap=100),
        sensors=tuple(
            Sensor(name=name, channel=i, levels=levels[i], labels=labels[: levels[i]])
            for i, name in enumerate(sensor_names)
        ),
        hmm=Hmm(
            levels=levels, start=start, transition=transition, networks=tuple(network() for _ in mode_names)
        ),
        chain=Chain(
            modes=tuple(range(modes)),
            start=start,
            midlife=start,
            transition=transition,
            exits=np.empty((modes, 0)),
            resets=[],
        ),
        surprise=Surprise(costs=np.ones(size), allowance=1),
        summary=Summary(
            machines=2,
            rows=50_000,
            notes=(sensor_names[0],),
            ignored={sensor_names[0]: sensor_names[-1]},
            sensors=profiles(0, 0.5),
            modes=tuple(
                ModeProfile(share=1 / modes, stay=12.5, sensors=profiles(k, 0.9)) for k in range(modes)
            ),
        ),
    )


@pytest.fixture
def make_model():
    return made_up_model
