"""The service takes silence, fills, flags and repeated marks as `predict` does."""

import json

import numpy as np
import pytest

from modewatch.offline_training import api
from modewatch.offline_training.logs.reading import read_log
from modewatch.service.messages.history import EventWriter
from tests.offline_training.historian import on_change, plant, stopping
from tests.service.bench import Bench

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def long_form(frame):
    """With a valve on change, a fill, readings flagged as bad, and a status that stays on."""
    frame = stopping(frame, 4).assign(
        valve=on_change(frame, np.where(frame["time"] % 47 > 30, "bypass", "normal"))
    )
    frame["temp"] = frame["temp"].mask(frame["time"] % 17 == 9, -9999)
    table = frame.melt(["machine", "time"], var_name="tag").replace("", None).dropna()
    bad = (table["tag"] == "vib") & (table["time"] % 13 == 5)
    return table.assign(value=table["value"].mask(bad, 0), quality=np.where(bad, 0, 192))


@pytest.fixture(scope="module")
def model():
    return api.train(long_form(plant(2, 400)), modes=2, forecaster="chain")


@pytest.mark.parametrize("size", [1, 1000])
def test_messages_in_any_order_and_batches_give_what_predict_gives(model, size):
    assert (model.clock.same_stop, model.layout.columns[0].fills) == ((1,), (-9999,))
    random, table = np.random.default_rng(0), long_form(plant(1, 110, seed=1)).astype({"value": object})
    expected = api.predict(model, table, last=True).row(0, named=True)
    assert expected["mode"] == api.predict(model, table)["mode"][-1]
    raw = sorted(table.to_dict("records"), key=lambda message: message["time"] + random.random())
    log = read_log([table], model.layout)
    for messages in (raw, list(map(json.loads, EventWriter(model.layout, log.machines).write(log.events)))):
        bench = Bench(model)
        for start in range(0, len(messages), size):
            assert set(bench.send(*messages[start : start + size])) <= {"empty"}
        assert bench.estimates["0"]["condition"] == expected["condition"]
        for field in ("remaining_mean", "deviation"):
            assert bench.estimates["0"][field] == pytest.approx(expected[field], rel=1e-5)
        assert sum(bench.monitor.health().counters.outcomes.values()) <= 2


@pytest.mark.parametrize(
    ("last_word", "steps"),
    [({}, 100), ({"valve": "normal", "valve_quality": "Bad"}, 10)],
    ids=["dies", "says so"],
)
def test_a_tag_on_change_that_has_died_is_noticed(model, last_word, steps):
    rows = plant(1, steps + 30, life=(2000, 2001)).drop(columns="maintenance").to_dict("records")
    rows[0]["valve"] = "normal"
    bench = Bench(model)
    bench.send(*rows[:30])
    assert "valve" not in (bench.estimates["0"]["reason"] or "")
    bench.send(rows[30] | last_word, *rows[31:])
    assert bench.estimates["0"]["condition"] != "healthy"
    assert "valve" in bench.estimates["0"]["reason"]


def test_a_backtest_counts_each_stop_once(model):
    frame = plant(1, 110, seed=1)
    assert api.evaluate(model, long_form(frame)).forecasts[0].events == (frame["maintenance"] != "").sum()
