"""What a plant's logs mean by silence, fill values and marks, in training and in the tracker."""

import numpy as np
import pandas as pd
import pytest

from modewatch.models.schema.events import LOST
from modewatch.models.schema.layout import Column
from modewatch.models.stages.steps import gather_steps
from modewatch.offline_training import api
from modewatch.offline_training.logs.reading import LogOptions, read_log, read_training_log
from modewatch.offline_training.preparation.preparing import prepare
from tests.building import NAN, after, events, followed, mark, two_modes
from tests.offline_training.historian import on_change, plant, stopping

RANDOM = np.random.default_rng


def prepared(frame, orders=None, **options):
    if orders is not None:
        frame, options["events"] = frame.drop(columns="maintenance"), [orders]
    return prepare(read_training_log([frame], LogOptions(**options)), None, (), (), False, 0)


def marked(data):
    rows = np.flatnonzero(data.events.marks)
    return [*zip(data.events.machine[rows].tolist(), data.events.time[rows].tolist(), strict=True)]


def orders_of(frame, *shifts):
    orders = frame.loc[frame["maintenance"] != "", ["machine", "time", "maintenance"]]
    return pd.concat([orders.assign(time=orders["time"] + shift) for shift in shifts])


def column_of(data, name):
    place = [column.name for column in data.layout.columns].index(name)
    return data.layout.columns[place], data.sequences.readings[:, place]


FRAME = plant()
STATES = RANDOM(1).integers(0, 3, 60).repeat(25)
WANDERING = 5 * np.sin(np.arange(1500) / 17) + RANDOM(2).normal(0, 0.3, 1500)


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        (np.array(["idle", "run", "wash"])[STATES], {}),
        (STATES > 0, {"longest": 10}),
        (STATES * 12.5, {"every": 24}),
        (WANDERING, {"deadband": 1.0}),
        (WANDERING, {"deadband": 1.0, "longest": 6}),
        (WANDERING.round(), {}),
        (np.cumsum(RANDOM(3).random(1500) < 0.2), {}),
    ],
)
def test_a_tag_that_is_logged_on_change_reads_as_if_it_were_in_every_row(values, rule):
    sparse = on_change(FRAME, values, **rule)
    data, twin = prepared(FRAME.assign(x=sparse)), prepared(FRAME.assign(x=sparse.ffill()))
    assert data.clock == twin.clock
    np.testing.assert_array_equal(data.sequences.readings, twin.sequences.readings)


@pytest.mark.parametrize("kept", [0.1, 0.7, "slow"])
@pytest.mark.parametrize(
    "values",
    [STATES, RANDOM(4).integers(0, 8, 1500), WANDERING, WANDERING.round(1), np.arange(1500) % 97 * 0.5],
)
def test_a_sensor_that_is_slow_or_missing_at_random_is_not_held(values, kept):
    read = np.arange(1500) % 12 == 0 if kept == "slow" else RANDOM(5).random(1500) < kept
    assert not column_of(prepared(FRAME.assign(x=np.where(read, values, np.nan))), "x")[0].hold


def test_options_settle_what_silence_means_and_tags_on_change_do_not_set_the_step():
    frame = FRAME.drop(columns="vib").assign(x=on_change(FRAME, STATES), y=on_change(FRAME, STATES[::-1] > 0))
    assert prepared(frame).clock.step == 1
    assert not column_of(prepared(frame, sampled="x"), "x")[0].hold
    assert column_of(prepared(FRAME.assign(x=pd.Series(WANDERING)[::40]), on_change="X"), "x")[0].hold


def holding(steps):
    model = two_modes()
    columns = (Column(name="a", hold=steps), Column(name="b"))
    return model.model_copy(update={"layout": model.layout.changed(columns=columns)})


def test_a_value_is_held_through_maintenance_but_not_for_ever_nor_past_a_failure():
    model, quiet = holding(2), [(time, NAN, 0) for time in range(9)]
    rows = [(0, 3, 0, 1), *quiet[1:4], (4, 2, 0), (5, LOST, 0), quiet[6], (7, 1, 0), quiet[8]]
    held = gather_steps(model.layout, model.clock, events(*rows))[0].readings[:, 0]
    np.testing.assert_array_equal(held, [3, 3, 3, NAN, 2, NAN, NAN, 1, 1])


def test_a_later_log_says_when_a_tag_on_change_has_failed():
    frame = pd.DataFrame(
        {"time": range(4), "a": ["1", None, "I/O Timeout", "2"], "a quality": [*["Good"] * 3, "Bad"]}
    )
    log = read_log([frame.assign(b=0, machine="m")], holding(2).layout)
    np.testing.assert_array_equal(log.events.values[:, 0], [1, NAN, LOST, LOST])


@pytest.mark.parametrize(
    "fills", [[65535], [-9999], [3276.7], [-3.4028235e38], [-1], [999.9, -32768], [-127], [850]]
)
def test_fill_values_are_missing_in_training_and_later(fills):
    lost = RANDOM(6).random(1500) < (0.2 if fills[0] > 0 else 0.004)
    frame, twin = (
        FRAME.assign(temp=FRAME["temp"].mask(lost, np.resize(own, 1500))) for own in (fills, np.nan)
    )
    data = prepared(frame)
    np.testing.assert_array_equal(data.encoded, prepared(twin).encoded)
    np.testing.assert_array_equal(read_log([frame], data.layout).events.values[:, 0], twin["temp"])


def test_a_common_fill_is_known_even_if_training_never_saw_it():
    later = FRAME[:3].assign(temp=[65535, 600, 61])
    np.testing.assert_array_equal(
        read_log([later], prepared(FRAME).layout).events.values[:, 0], [NAN, 600, 61]
    )


@pytest.mark.parametrize(
    "values",
    [
        np.where(STATES == 0, 0, 60 + WANDERING),
        np.where(STATES == 0, 100, 20 + WANDERING),
        np.minimum(990 + 3 * WANDERING, 999),
        np.maximum(WANDERING.round(), -1),
        np.array([0, 500, 999])[STATES],
        STATES - 1,
        np.where(STATES == 0, -0.02, 60 + WANDERING),
        np.where(STATES == 0, 1500, np.abs(WANDERING)),
        np.where(FRAME["temp"] > 64, 999, 30 + WANDERING),
        np.where(FRAME["temp"] > 64, -100, WANDERING - 40),
    ],
)
def test_a_sensor_at_rest_or_at_the_end_of_its_scale_is_read(values):
    np.testing.assert_array_equal(column_of(prepared(FRAME.assign(x=values)), "x")[1], values)


@pytest.mark.parametrize("status", ["seal", "repairing"])
@pytest.mark.parametrize("stopped", [{}, {"vib": 0.0}, {"vib": np.nan, "temp": np.nan}])
def test_a_status_that_stays_on_is_one_stop(status, stopped):
    frame = stopping(FRAME, 20, status, **stopped)
    data, twin = prepared(frame), prepared(frame.assign(maintenance=FRAME["maintenance"]))
    assert marked(data) == marked(twin)
    np.testing.assert_array_equal(data.encoded, twin.encoded)
    assert len(marked(prepared(frame, same_stop=0))) > 400


def test_readings_that_stay_worn_through_a_stop_are_not_learned_from():
    data = prepared(stopping(FRAME, 8, temp=68.0, vib=3.5001))
    assert (marked(data), data.clock.worn_stops) == (marked(prepared(FRAME)), True)
    assert not (data.events.values[:, 1] == 3.5001).any()
    model = two_modes(same_stop=(1,), worn_stops=True)
    outlook = followed(model, events((0, 3, 0, 1), (1, 3, 0, 1), (2, 3, 0, 1), (3, 0, 0), (4, 3, 0)))
    assert outlook.mode.tolist() == [1, 0, 0, 0, 1]


@pytest.mark.parametrize("share", [0.3, 1])
def test_several_orders_for_one_repair_are_one_stop(share):
    more = orders_of(FRAME, RANDOM(7).integers(1, 5, len(orders_of(FRAME, 0))), 5.5).sample(
        frac=share, random_state=0
    )
    assert marked(prepared(FRAME, pd.concat([orders_of(FRAME, 0), more]))) == marked(prepared(FRAME))


def test_failures_that_really_come_again_soon_all_count():
    again = orders_of(FRAME, 5)[::3]
    rows = FRAME.index[
        pd.MultiIndex.from_frame(FRAME[["machine", "time"]]).isin(
            [*zip(again["machine"], again["time"], strict=True)]
        )
    ]
    frame = FRAME.copy()
    frame.loc[rows, "maintenance"] = "seal"
    count = (frame["maintenance"] != "").sum()
    assert len(marked(prepared(frame))) == count
    frame.loc[rows, ["temp", "vib"]] = 68, 3.5
    assert len(marked(prepared(frame, orders_of(frame, 0)))) == count
    for chance in (0.02, 0.3):
        jams = FRAME.assign(maintenance=np.where(RANDOM(8).random(1500) < chance, "jam", ""))
        assert marked(prepared(jams, orders_of(jams, 0))) == marked(
            prepared(jams, same_stop=0, as_booked=True)
        )


@pytest.mark.parametrize("lateness", [0, 9])
def test_the_tracker_counts_a_stop_once_in_any_order(lateness):
    model = two_modes(same_stop=(1,))
    rows = [
        (0, 3, 0),
        (1, 3, 0, 1),
        (2, 0, 0, 1),
        (3, 0, 0, 1),
        (4, 0, 0),
        (5, 3, 0, 1),
        (6, 0, 0, 1),
        (7, 0, 0),
    ]
    outlook = followed(model, events(*rows))
    np.testing.assert_array_equal(outlook.last_maintenance[:, 0], [NAN, NAN, 1, 1, 1, 1, 5, 5])
    once = followed(two_modes(), events(*(row if row[0] in (1, 5) else row[:3] for row in rows)))
    np.testing.assert_array_equal(outlook.belief, once.belief)
    served = after(*(rows[::-1] if lateness else rows), model=model, lateness=lateness)[1]
    np.testing.assert_array_equal(served.belief[0], outlook.belief[-1])


def test_marks_that_arrive_late_together_are_told_apart_by_their_times():
    readings = [(time, 0, 0) for time in range(20)]
    outlook = after(*readings, mark(3), mark(9), mark(10), model=two_modes(same_stop=(1,)))[1]
    assert outlook.last_maintenance[0, 0] == 9


@pytest.mark.parametrize(("low", "high", "share"), [(15, 25, 1), (3, 8, 1), (10, 20, 0.5), (-8, -2, 1)])
@pytest.mark.parametrize("steady", [False, True])
def test_marks_move_to_where_the_readings_recover(low, high, share, steady):
    frame = plant(steady=steady)
    count, random = len(orders_of(frame, 0)), RANDOM(9)
    orders = orders_of(frame, random.integers(low, high, count) * (random.random(count) < share))
    found, true = np.array(marked(prepared(frame, orders))), np.array(marked(prepared(frame)))
    assert np.mean(np.abs(found - true).max(axis=1) <= 1) > 0.85
    assert [time for _, time in marked(prepared(frame, orders, as_booked=True))] == orders["time"].tolist()


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        plant(steady=True),
        stopping(FRAME, 8, "", temp=20.0, vib=0.0),
        stopping(FRAME, 20, "", temp=45.0),
        stopping(FRAME, 8, "", temp=np.nan, vib=np.nan),
        FRAME.assign(temp=WANDERING, vib=FRAME["vib"][::7]),
        FRAME.assign(maintenance=plant(life=(30, 90), seed=1)["maintenance"]),
        FRAME.assign(
            temp=WANDERING,
            vib=FRAME["time"] % 12 < 6,
            maintenance=np.where(FRAME["time"] % 48 == 8, "seal", ""),
        ),
    ],
)
def test_marks_stay_where_the_readings_agree_or_say_nothing(frame):
    assert [time for _, time in marked(prepared(frame))] == orders_of(frame, 0)["time"].tolist()


@pytest.mark.parametrize("shift", [4, 8, 14])
def test_a_life_ends_when_the_machine_stops_and_not_when_the_order_is_closed(shift):
    frame = stopping(FRAME, 8, "", temp=20.0, vib=0.0)
    assert len({*marked(prepared(frame, orders_of(FRAME, shift)))} - {*marked(prepared(FRAME))}) <= 1


def test_a_slow_sensors_mode_lasts_between_its_readings():
    frame = plant(2, 400)
    frame = frame.loc[frame.index.repeat(10)].reset_index(drop=True)
    last = frame.index % 10 == 9
    slow = pd.DataFrame(
        {"machine": frame["machine"], "time": frame.index, "vib": frame["vib"].where(frame.index % 20 == 9)}
    )
    slow = slow.assign(
        flow=np.random.default_rng(0).normal(size=len(slow)), maintenance=frame["maintenance"].where(last)
    )
    assert api.train(slow, modes=2, modes_only=True).hmm.transition.diagonal().min() > 0.95


@pytest.mark.parametrize("seed", range(6))
def test_failures_in_bursts_all_count_where_the_readings_say_nothing(seed):
    times = np.cumsum(np.ceil(RANDOM(seed).weibull(0.5, 400) * 20))
    frame = FRAME.assign(maintenance=np.where(np.isin(FRAME.index, times), "jam", ""))
    frame = frame.assign(temp=RANDOM(1).normal(size=1500), vib=RANDOM(2).normal(size=1500))
    assert marked(prepared(frame)) == marked(prepared(frame, same_stop=0))


def test_several_orders_are_one_stop_even_where_the_readings_say_nothing():
    frame = FRAME.assign(temp=RANDOM(1).normal(size=1500), vib=RANDOM(2).normal(size=1500))
    assert marked(prepared(frame, orders_of(FRAME, 0, 2, 5))) == marked(prepared(frame))


@pytest.mark.parametrize("seed", [1, 3, 4])
def test_failures_in_bursts_all_count_where_short_lives_are_worn_throughout(seed):
    random = RANDOM(seed)
    lives = np.ceil(random.weibull(0.55, 400) * 30).astype(int)
    left = np.concatenate([np.arange(life)[::-1] for life in lives])[:1500]
    frame = FRAME.assign(temp=8 * (left < 13) + random.normal(0, 0.8, 1500), vib=random.normal(size=1500))
    orders = orders_of(frame.assign(maintenance=np.where(left == 0, "seal", "")), 0)
    assert len(marked(prepared(frame, orders))) == len(orders)
