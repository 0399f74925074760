import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modewatch.offline_training import api
from tests.offline_training.fleets import fleet
from tests.plants import SENSORS, pump, pumps, spoiled

FAULTS = {
    "frozen": lambda values: np.full_like(values, values[~np.isnan(values)][0]),
    "blank": lambda values: values * np.nan,
    "times 10": lambda values: values * 10,
    "a tenth": lambda values: values / 10,
    "rising": lambda values: values + np.nanmean(values) * np.linspace(0, 4, len(values)),
    "falling": lambda values: values - np.nanmean(values) * np.linspace(0, 2, len(values)),
}
faults = st.sampled_from(list(FAULTS))


def lives_of(machines):
    return pl.DataFrame(fleet(machines, seed=5).to_dict("list"))


def assert_named(model, log, sensor):
    for rows in (api.predict(model, log)[-10:], api.predict(model, log, last=True)):
        assert "healthy" not in rows["condition"].to_list()
        assert all(sensor in reason for reason in rows["reason"])


@settings(max_examples=40)
@given(st.sampled_from(SENSORS), faults, st.sampled_from([0, 1, 5, 100, 101]), st.integers(0, 200))
def test_no_spoiled_sensor_leaves_a_pump_healthy(healthy_pumps, sensor, fault, number, start):
    assert_named(
        healthy_pumps, spoiled(pump(number, start + 80, seed=start), sensor, start, FAULTS[fault]), sensor
    )


@settings(max_examples=40)
@given(
    st.sampled_from(["spits", "cyan", "magenta", "yellow", "black"]),
    faults,
    st.integers(0, 5),
    st.integers(0, 500),
)
def test_no_spoiled_sensor_leaves_a_printer_healthy(printers, sensor, fault, number, start):
    log = printers.frame.partition_by("machine")[number][: start + 60]
    # Maintenance rightly gives a machine the benefit of the doubt for a few steps.
    log = log.with_columns(maintenance=pl.when(pl.int_range(pl.len()) < start + 30).then("maintenance"))
    assert_named(printers.model, spoiled(log, sensor, start, FAULTS[fault]), sensor)


def test_a_sensor_that_is_gone_from_the_first_reading_is_named(healthy_pumps):
    renamed = pump(1, 30, seed=1).rename({"vib": "vibration"})
    with pytest.raises(api.InputError, match="no column 'vib'"):
        api.predict(healthy_pumps, renamed)
    last = api.predict(healthy_pumps, renamed.with_columns(vib=None), last=True)
    assert last["condition"][0] == "unknown" and last["reason"][0].startswith("vib sends no readings")


def test_stuck_is_judged_against_the_sensors_own_habits():
    def coarse(log):
        return log.with_columns(pl.col("oil").round(0))

    model, later = (
        api.train(coarse(pumps(range(8), 600, seed=0)), modes_only=True, modes=1),
        coarse(pump(1, 900, 1)),
    )
    assert later["oil"].rle().struct["len"].max() > 20
    assert "unknown" not in api.predict(model, later)["condition"].to_list()
    frozen = api.predict(model, spoiled(later, "vib", 100, FAULTS["frozen"]))
    assert (
        set(frozen["condition"][120:]) <= {"unknown", "abnormal"}
        and "vib is stuck at" in frozen["reason"][120]
    )


@pytest.mark.parametrize("fault", ["frozen", "blank"])
def test_a_dead_sensor_leaves_the_forecast_that_age_gives(wearing, fault):
    """Its last readings say that the machine is far from failing, which stops being evidence."""
    lives = lives_of(30).partition_by("machine")
    logs = pl.concat(spoiled(life[:-3], "pressure", 8, FAULTS[fault]) for life in lives)
    last = api.predict(wearing, logs, last=True)
    assert set(last["condition"]) <= {"unknown", "critical"}
    assert (last["remaining_p05"] <= 3).mean() > 0.7 and (last["remaining_p95"] > 10).mean() > 0.9


def test_a_sensor_that_dies_clears_no_alarm(wearing):
    life = lives_of(1).with_columns(maintenance=pl.lit(""))
    after = life[-30:].with_columns(time=pl.col("time") + 30, pressure=None)
    rows = api.predict(api.edit(wearing, critical=8), pl.concat([life, after], how="vertical_relaxed"))
    assert set(rows["condition"][len(life) - 1 :]) == {"critical"} and "sends no" in rows["reason"][-1]


def test_readings_far_outside_training_stop_being_outliers(wearing):
    life = lives_of(1)[:20]
    hot = spoiled(life, "pressure", 14, lambda pressure: 12.0 + 3 * np.arange(len(pressure)))
    calm, runaway = (api.predict(wearing, log, horizon=10).row(-1, named=True) for log in (life, hot))
    assert runaway["condition"] in ("abnormal", "critical") and runaway["reason"].startswith("pressure 27,")
    assert runaway["mode"] != calm["mode"] and runaway["risk"] > 0.3 + calm["risk"]


def test_a_frozen_reading_with_a_trace_of_noise_is_stuck(healthy_pumps):
    trace = np.random.default_rng(0).uniform(-0.001, 0.001, 100)
    last = api.predict(
        healthy_pumps, spoiled(pump(1, 200, 1), "oil", 100, lambda oil: oil[0] + trace), last=True
    )
    assert last["condition"][0] == "unknown" and last["reason"][0].startswith("oil is stuck at")


def test_a_sensor_is_still_judged_when_its_load_is_missing(healthy_pumps):
    log = spoiled(pump(1, 600, seed=1), "speed", 100, FAULTS["blank"])
    assert set(api.predict(healthy_pumps, log)["condition"][110:]) == {"unknown"}
    last = api.predict(healthy_pumps, spoiled(log, "temp", 300, lambda temp: temp + 30), last=True)
    assert last["condition"][0] == "abnormal" and last["reason"][0].startswith("temp")


def test_spikes_that_keep_coming_are_no_outliers(healthy_pumps):
    log = spoiled(pump(1, 500, 1), "vib", 100, lambda vib: np.where(np.arange(len(vib)) % 20, vib, 100))
    assert (api.predict(healthy_pumps, log)["condition"][250:] == "abnormal").mean() > 0.9
