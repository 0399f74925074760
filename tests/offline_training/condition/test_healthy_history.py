import numpy as np
import polars as pl
import pytest

from modewatch.offline_training import api
from tests.plants import SENSORS, pump, pumps, spoiled


def conditions(model, log):
    return api.predict(model, log)["condition"].to_numpy()


@pytest.mark.parametrize("numbers", [range(8), range(100, 108)], ids=["known", "new"])
def test_healthy_machines_have_no_more_false_episodes_than_stated(healthy_pumps, numbers):
    assert "one false episode in 5,000 steps" in api.describe(healthy_pumps)
    # Ten are allowed on average, and 18 is the Poisson law's 99% quantile.
    assert len(api.predict(healthy_pumps, pumps(numbers, 6250, seed=1), episodes=True)) <= 18


def test_asking_for_rarer_false_episodes_gives_fewer():
    past, later = pumps(range(4), 600, seed=0), pumps(range(4), 3000, seed=1)
    often, seldom = (
        api.train(past, modes_only=True, modes=1, false_episode_every=every) for every in (50, 1e6)
    )
    assert len(api.predict(often, later, episodes=True)) > 10 + 5 * len(
        api.predict(seldom, later, episodes=True)
    )


def test_a_known_machine_that_is_sick_from_its_first_reading_is_not_taken_for_its_baseline(healthy_pumps):
    sick = spoiled(pump(3, 100, seed=1), "vib", 0, lambda vib: vib + 0.3)
    assert set(conditions(healthy_pumps, sick)[15:]) == {"abnormal"}
    # In this fleet that level is healthy for some other pump.
    assert set(conditions(healthy_pumps, sick.with_columns(machine=pl.lit("other")))) == {"healthy"}


def test_a_new_machine_far_outside_the_fleet_is_not_taken_for_its_baseline(healthy_pumps):
    sick = spoiled(pump(100, 2000, seed=1), "vib", 0, lambda vib: vib + 3)
    assert set(conditions(healthy_pumps, sick)[5:]) == {"abnormal"}


def test_a_shift_that_the_load_hides_is_found_and_both_sensors_are_named(healthy_pumps):
    log = pump(1, 300, seed=1)
    assert log["temp"].std() > 2 * 1.5
    (episode,) = api.predict(
        healthy_pumps, spoiled(log, "temp", 200, lambda t: t + 1.5), episodes=True
    ).to_dicts()
    assert 200 <= episode["start"] <= 205 and episode["end"] is None
    assert "temp" in episode["reason"] and "speed" in episode["reason"]


def test_a_declared_load_may_take_any_level_that_training_saw():
    past = pumps(range(4), 600, seed=0)
    model = api.train(past, modes_only=True, modes=1, load="Speed")
    assert model.loads == ("speed",) and "Judged against speed: temp." in api.describe(model)
    log, jitter = pump(1, 400, seed=1), np.random.default_rng(0).normal(0, 5, 400)
    fast = log.with_columns(
        temp=pl.col("temp") + (2000 + jitter - log["speed"].to_numpy()) / 50, speed=2000 + jitter
    )
    assert set(conditions(model, fast)) == {"healthy"}
    last = api.predict(model, spoiled(log, "speed", 300, lambda speed: speed * 9), last=True)
    assert last["condition"][0] == "abnormal" and "in training" in last["reason"][0]
    with pytest.raises(api.InputError, match="--load names 'sped'"):
        api.train(past, modes_only=True, load="sped")


def test_stops_are_a_regime_with_baselines_of_their_own():
    model = api.train(pumps(range(8), 900, seed=0, stops=True), modes_only=True, modes=2)
    assert len(api.predict(model, pumps(range(100, 108), 1250, seed=1, stops=True), episodes=True)) <= 6
    sick = spoiled(pump(1, 600, seed=2, stops=True), "vib", 0, lambda vib: vib * 1.2)
    assert (conditions(model, sick)[sick["speed"].to_numpy() > 0] == "abnormal").mean() > 0.9


def test_one_wild_reading_starts_no_episode_and_an_episode_ends_when_the_readings_recover(healthy_pumps):
    log = pump(1, 300, seed=1)
    spike = spoiled(log, "vib", 100, lambda vib: np.where(np.arange(len(vib)) == 0, 9999, vib))
    assert set(conditions(healthy_pumps, spike)) == {"healthy"}
    passing = spoiled(log, "vib", 100, lambda vib: vib + 5 * (np.arange(len(vib)) < 50))
    (episode,) = api.predict(healthy_pumps, passing, episodes=True).to_dicts()
    assert 100 <= episode["start"] <= 102 and 150 < episode["end"] < 200


def test_the_reason_gives_the_reading_and_the_range_that_holds_most_healthy_ones(healthy_pumps):
    within = []
    for log in (pump(number, 1000, seed=1) for number in range(8)):
        sick = spoiled(log, "vib", 900, lambda vib: vib + 1)
        reason = api.predict(healthy_pumps, sick, last=True)["reason"][0]
        name, value, _, low, _, high, *rest = reason.replace(",", "").split()
        assert name == "vib" and float(value) == pytest.approx(sick["vib"][-1], abs=0.0051)
        assert rest[:2] == ["high", "since"] and 890 <= int(rest[2].strip(";")) <= 901
        within.append(log["vib"].is_between(float(low), float(high)).mean())
    assert 0.93 < np.mean(within) < 0.985


def test_a_fault_in_the_history_is_pointed_out_and_does_not_blind_the_sensor():
    faulty = spoiled(pump(0, 600, seed=0), "vib", 450, lambda vib: vib + 2 * (np.arange(len(vib)) < 40))
    model = api.train(pl.concat([faulty, pumps(range(1, 4), 600, seed=0)]), modes_only=True, modes=1)
    assert "may be faults: see 'pump-0'" in api.describe(model)
    assert (
        conditions(model, spoiled(pump(2, 200, seed=1), "vib", 100, lambda vib: vib + 0.4))[-1] == "abnormal"
    )


def test_a_machine_back_from_a_long_silence_is_unknown_at_first(healthy_pumps):
    rows = api.predict(healthy_pumps, pl.concat([pump(1, 50, seed=1), pump(1, 50, seed=2, start=5000)]))
    assert rows["condition"].to_list() == ["healthy"] * 50 + ["unknown"] * 3 + ["healthy"] * 47
    assert rows["reason"][50] == "too few readings after a long silence, back since 5000"


def test_a_drift_in_the_history_does_not_blind_the_sensor():
    past = spoiled(pump(1, 1000, seed=0), "vib", 0, lambda vib: vib + np.linspace(0, 1, len(vib)))
    model = api.train(past, modes_only=True, modes=2)
    assert conditions(model, spoiled(pump(1, 100, seed=1), "vib", 50, lambda vib: 3 * vib))[-1] == "abnormal"


def test_a_fault_at_the_end_of_the_history_is_no_regime():
    model = api.train(spoiled(pump(1, 1500, 0), "vib", 1400, lambda vib: 2 * vib), modes_only=True, modes=2)
    assert conditions(model, spoiled(pump(1, 200, seed=1), "vib", 50, lambda vib: 2 * vib))[-1] == "abnormal"


def test_a_model_with_nothing_but_loads_opens_again_and_checks_its_sensors(tmp_path):
    api.save(
        api.train(pumps(range(2), 200, 0), modes_only=True, modes=1, load=SENSORS), tmp_path / "model.json"
    )
    log = spoiled(pump(1, 100, seed=1), "vib", 50, lambda vib: vib * np.nan)
    assert conditions(api.load(tmp_path / "model.json"), log)[[0, -1]].tolist() == ["healthy", "unknown"]
