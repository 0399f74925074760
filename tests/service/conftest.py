from pathlib import Path
from typing import NamedTuple

import pytest

from modewatch.models.model_file import save_model
from tests.broker import shared_broker
from tests.serving import Topics, modewatch


class Plant(NamedTuple):
    log: Path
    model: Path
    other_model: Path


@pytest.fixture(scope="session")
def plant(printers, tmp_path_factory):
    """Six simulated printers, and two different models of them."""
    folder = tmp_path_factory.mktemp("plant")
    plant = Plant(folder / "log.csv", folder / "model.json", folder / "other.json")
    modewatch("simulate", "-o", plant.log, "--printers", 6, "--days", 8, "--seed", 1)
    save_model(printers.model, plant.model)
    modewatch("train", plant.log, "-o", plant.other_model, "--modes", 3, "--forecaster", "chain")
    return plant


@pytest.fixture
def topics():
    return Topics(shared_broker())
