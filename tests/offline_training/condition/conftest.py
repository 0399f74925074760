import pytest

from modewatch.offline_training import api
from tests.offline_training.fleets import fleet
from tests.plants import pumps


@pytest.fixture(scope="session")
def healthy_pumps():
    """A model from the healthy history of eight pumps."""
    return api.train(pumps(range(8), 600, seed=0), modes_only=True, modes=1)


@pytest.fixture(scope="session")
def wearing():
    """A model of machines whose pressure rises until they are repaired."""
    return api.train(fleet(12, lives=3).drop(columns="left"), modes=2)
