"""The service counts codes and knows facts as `predict` does."""

import json

import numpy as np
import pandas as pd
import pytest

from modewatch.offline_training import api
from modewatch.offline_training.logs.reading import read_log
from modewatch.service.messages.history import EventWriter
from tests.service.bench import Bench


@pytest.fixture(scope="module")
def plant():
    """Two codes at one time come three steps before each failure, and mean nothing apart."""
    random, readings, alarms = np.random.default_rng(0), [], []
    for machine in "abcdef":
        ends = np.cumsum(random.integers(20, 60, 6))
        readings += [(machine, time, random.normal(), time in ends) for time in range(ends[-1] + 1)]
        alarms += [(machine, end - 3, code) for end in ends.tolist() for code in ("E2", "E3")]
        alarms += [(machine, time, "E1") for time in random.integers(ends[-1], size=5).tolist()]
    readings = pd.DataFrame(readings, columns=["machine", "time", "temp", "maintenance"])
    alarms = pd.DataFrame(alarms, columns=["machine", "time", "alarm"])
    facts = pd.DataFrame({"machine": [*"abcdef"], "type": [*"xyxyxy"], "load": [1.5, 2, 2.5, 3, 1, 4]})
    return api.train(readings, alarms, facts=facts, modes=1, forecaster="trend"), readings, alarms


def test_codes_inform_the_forecast_and_leave_the_modes_and_the_sensor_checks_alone(plant):
    model, readings, alarms = plant
    assert [sensor.name for sensor in model.sensors] == ["temp"]
    with pytest.warns(UserWarning):
        table = pd.DataFrame(api.predict(model, readings, alarms, horizon=3).to_dicts())
    warned = table.merge(alarms[alarms["alarm"] == "E3"])
    assert warned["risk"].mean() > 3 * table["risk"].median()
    assert "unknown" not in set(table["condition"])


@pytest.mark.parametrize("size", [1, 1000])
def test_messages_in_any_order_and_batches_give_what_predict_gives(plant, size):
    model, random = (
        api.edit(plant[0], facts=pd.DataFrame({"machine": ["g"], "load": [4]})),
        np.random.default_rng(1),
    )
    assert model.fingerprint == plant[0].fingerprint
    readings = pd.DataFrame(
        [(m, t, 0.1 * t) for m in "agh" for t in range(8)], columns=["machine", "time", "temp"]
    )
    cells = [(2, "E1"), (5, "new"), (6, "E2"), (6, "E3"), (6, "E3"), (7, "E1+E2")]
    alarms = pd.DataFrame([(m, *cell) for m in "agh" for cell in cells], columns=["machine", "time", "alarm"])
    with pytest.warns(UserWarning) as notes:
        expected = api.predict(model, readings, alarms, last=True)["remaining_mean"].to_list()
    assert any("no facts of 'h'," in str(note.message) for note in notes)
    assert len(set(expected)) == 3

    raw = readings.to_dict("records") + alarms.to_dict("records")
    raw.sort(key=lambda message: message["time"] + random.random())
    log = read_log([readings, alarms], model.layout)
    published = list(map(json.loads, EventWriter(model.layout, log.machines).write(log.events)))
    for messages in (raw, published):
        bench = Bench(model)
        for start in range(0, len(messages), size):
            assert not bench.send(*messages[start : start + size])
        assert [bench.estimates[m]["remaining_mean"] for m in "agh"] == pytest.approx(expected, rel=1e-5)


def test_a_message_with_a_senseless_code_still_gives_its_readings(plant):
    bench = Bench(plant[0])
    assert bench.send({"machine": "a", "time": 1, "temp": 1.0, "alarm": {"id": 2}}) == ["bad_value"]
    assert bench.send({"machine": "a", "time": 2, "alarm": None}) == ["empty"]
    assert bench.shown("last_reading") == {"a": 1}
