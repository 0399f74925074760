import numpy as np
import pytest

from modewatch.offline_training import api
from tests.plants import pump, pumps, spoiled


def test_a_limit_is_enough_to_train_with_and_survives_retraining():
    past = pumps([1], 300, seed=0)
    model = api.train(past, limit="Vib >= 2.9", modes=1)
    assert "Critical at: vib >= 2.9." in api.describe(model)
    assert api.train(past, earlier=model, modes_only=True).limits == model.limits


@pytest.mark.parametrize(("limit", "value", "words"), [("oil>=45", 45, "upper"), ("oil<=35", 34.5, "lower")])
def test_one_reading_at_a_limit_is_critical_until_five_are_back_within_it(healthy_pumps, limit, value, words):
    model = api.edit(healthy_pumps, limit=limit)
    log = spoiled(pump(1, 60, seed=1), "oil", 30, lambda oil: np.append(value, oil[1:]))
    (episode,) = api.predict(model, log, episodes=True).to_dicts()
    assert (episode["start"], episode["end"], episode["condition"]) == (30, 35, "critical")
    assert episode["reason"] == f"oil {value}, {words} limit {limit[5:]}, passed since 30"
    assert model.fingerprint == healthy_pumps.fingerprint
    assert api.edit(model, limit=f"{limit[:5]}none").limits == ()


def test_a_sensor_that_dies_past_its_limit_stays_critical(healthy_pumps):
    log = spoiled(pump(1, 99, seed=1), "oil", 30, lambda oil: np.append(50, oil[1:] * np.nan))
    last = api.predict(api.edit(healthy_pumps, limit="oil>=45"), log, last=True)
    assert last["condition"][0] == "critical" and "oil sends no readings" in last["reason"][0]


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (["oil>45"], "SENSOR>=VALUE"),
        (["oil>=hot"], "needs a number"),
        (["oil>=nan"], "needs a number"),
        (["water>=1"], "no sensor of numbers"),
        (["oil>=35", "oil<=45"], "every reading of oil would pass"),
    ],
)
def test_a_bad_limit_says_how_to_fix_it(healthy_pumps, limits, message):
    with pytest.raises(api.InputError, match=message):
        api.edit(healthy_pumps, limit=limits)


def test_a_second_limit_is_named_too_and_clears_nothing(healthy_pumps):
    log = spoiled(pump(1, 99, seed=1), "oil", 30, lambda oil: np.append(50, oil[1:] * np.nan))
    log = spoiled(log, "vib", 50, lambda vib: np.append(9, vib[1:]))
    rows = api.predict(api.edit(healthy_pumps, limit=["vib>=5", "oil>=45"]), log)
    assert set(rows["condition"][30:]) == {"critical"}
    assert rows["reason"][50].startswith("oil 50, upper limit 45, passed since 30; vib 9, upper limit 5")
