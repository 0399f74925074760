from typing import NamedTuple

import pytest
from hypothesis import settings

from modewatch.models.model_file import Model
from modewatch.offline_training import api
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.logs.reading import read_log

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class Trained(NamedTuple):
    model: Model
    frame: object
    """Printers that the model has not seen."""
    log: Log

    def __repr__(self):
        return "printers"


@pytest.fixture(scope="session")
def printers():
    model = api.train(api.simulate(printers=10, days=6), modes=4)
    frame = api.simulate(printers=6, days=10, seed=1)
    return Trained(model, frame, read_log([frame], model.layout))
