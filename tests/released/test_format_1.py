"""A model and a state record as format 1 wrote them. These files are never written again."""

import json
from pathlib import Path

import numpy as np
import pytest

from modewatch.models.forecast.forecaster import Forecaster
from modewatch.models.model_file import load_model
from modewatch.models.schema.events import Events
from modewatch.models.tracking.tracker import Tracker
from modewatch.service.fleet.records import RecordFormat, Signature

HERE = Path(__file__).parent


def next_estimate(tracker):
    """Of machine 0, after one more reading."""
    reading = Events(np.array([0]), np.array([101.0]), np.array([[5.0, 2.5]]), np.array([0]))
    outlook = tracker.advance(reading, outlook=True).outlook
    forecast = Forecaster(tracker.model).forecast(outlook)
    return [*outlook.belief[0], *outlook.ages[0], *np.ravel(forecast[:4])]


def test_the_model_opens_whole():
    path = HERE / "model-1.json"
    stored, opened = json.loads(path.read_text()), load_model(path).model_dump(mode="json")
    assert {name: opened[name] for name in stored} == stored


def test_a_machine_goes_on_from_its_stored_state():
    tracker = Tracker(load_model(HERE / "model-1.json"))
    record = (HERE / "state-1.bin").read_bytes()
    heads, states = RecordFormat(tracker.model, tracker.states.shape[1], 6).read(
        Signature.read(record), [record]
    )
    assert (heads["offset"][0], heads["last_reading"][0], heads["off"][0]) == (4711, 100.0, True)
    tracker.states = states.copy()
    assert next_estimate(tracker) == pytest.approx(
        json.loads((HERE / "estimate-1.json").read_text()), rel=1e-9
    )
