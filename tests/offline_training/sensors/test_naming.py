import numpy as np
import pytest
from scipy.signal import lfilter

from modewatch.models.model_file import MAX_NAME_LENGTH
from modewatch.models.sensors import Sensor
from modewatch.offline_training.sensors.naming import describe_modes, match_modes

MODES = np.repeat([0, 1, 2], 1000)
OCCUPANCY = np.eye(3)[MODES]
OFFSETS = np.array([0, 3000])


def test_a_mode_is_described_by_what_sets_it_apart():
    noise = np.random.default_rng(0).standard_normal((3000, 3))
    valve = Sensor(name="valve", channel=3, levels=2, labels=("open", "shut"))
    sensors = [*(Sensor(name=name, channel=i) for i, name in enumerate(["flow", "pressure", "hum"])), valve]
    encoded = np.column_stack([noise + np.array([[0, 0, 0], [-2, 6, 0], [2, -6, 0]])[MODES], MODES == 2])
    encoded[::7, 0] = np.nan
    encoded[5, 1] = 1e9
    assert describe_modes(sensors, encoded, OCCUPANCY, OFFSETS)[1] == "valve open, high pressure, low flow"
    assert describe_modes(sensors[:3], encoded[:, :3], OCCUPANCY, OFFSETS) == [
        "typical readings",
        "high pressure, low flow",
        "low pressure, high flow",
    ]


def test_a_mode_that_differs_only_in_spread_is_erratic():
    encoded = np.random.default_rng(0).standard_normal((3000, 1)) * np.array([[1], [1], [6]])[MODES]
    assert describe_modes([Sensor(name="hum", channel=0)], encoded, OCCUPANCY, OFFSETS)[2] == "erratic hum"


def twins(change, names=("load", "flow", "hum"), **options):
    """Modes 0 and 1 have a low load beside mode 2, and `change` alters mode 1's (flow, hum) or its valve."""
    random = np.random.default_rng(0)
    encoded = np.column_stack([random.standard_normal((3000, 3)), random.random(3000) < 0.5])
    encoded[MODES == 2, 0] += 50
    encoded[MODES == 2, 1:3] *= 20
    change(encoded[1000:2000, 1:].T)
    encoded[:, 1] += 60
    encoded[::11, 2] = np.nan
    sensors = [Sensor(name=name, channel=i) for i, name in enumerate(names)]
    sensors.append(Sensor(name="valve", channel=3, levels=2, labels=("open", "shut")))
    return describe_modes(sensors, encoded, OCCUPANCY, OFFSETS, **options)[:2]


def higher(columns):
    columns[0] += 3


def wider(columns):
    columns[0] *= 3


def linked(columns):
    columns[1] = 0.8 * columns[0] + 0.6 * columns[1]


def smoother(columns):
    columns[0] = lfilter([0.6], [1, -0.8], columns[0])


def more_often_open(columns):
    columns[2, :300] = 0


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (higher, ["flow near 60", "flow near 63"]),
        (wider, ["flow varies by 0.97", "flow varies by 3"]),
        (linked, ["flow and hum unrelated", "flow and hum move together"]),
        (smoother, ["flow changes at random", "flow changes slowly"]),
        (more_often_open, ["valve open 49% of the time", "valve open 64% of the time"]),
    ],
)
def test_modes_that_look_alike_say_what_differs_between_them(change, expected):
    assert twins(change) == [f"low load, {words}" for words in expected]


def test_no_difference_is_made_up_from_chance():
    assert twins(lambda _: None) == ["low load", "low load"]


def test_long_sensor_names_leave_room_for_the_difference():
    names = twins(higher, names=("load" * 20, "flow" * 20, "hum"))
    assert [name[-8:] for name in names] == [" near 60", " near 63"]
    assert max(map(len, names)) <= MAX_NAME_LENGTH


def test_a_new_mode_does_not_read_as_the_name_that_another_keeps():
    encoded = np.random.default_rng(0).normal(np.array([[0], [-6], [6]])[MODES])
    arguments = [Sensor(name="hum", channel=0)], encoded, OCCUPANCY, OFFSETS
    assert describe_modes(*arguments)[2] == "high hum"
    assert describe_modes(*arguments, ["high hum", None, None])[2] == "high hum, hum near 6"


def test_many_alike_modes_all_get_names_of_their_own():
    modes = np.repeat(np.arange(6), 500)
    means = np.array([[0, 0], [1, 0], [0, 1], [1, 1], [9, 0], [500, 500]])
    encoded = np.random.default_rng(0).normal(means[modes], 0.2)
    sensors = [Sensor(name="a", channel=0), Sensor(name="b", channel=1)]
    assert len(set(describe_modes(sensors, encoded, np.eye(6)[modes], OFFSETS))) == 6


def test_renumbered_modes_are_recognised():
    assert match_modes(OCCUPANCY, OCCUPANCY[:, [2, 0, 1]]) == [2, 0, 1]


def test_the_larger_part_of_a_split_mode_keeps_its_identity():
    later = MODES.copy()
    later[:300] = 3
    assert match_modes(OCCUPANCY, np.eye(4)[later]) == [0, 1, 2, None]


def test_unrelated_modes_match_nothing():
    assert match_modes(OCCUPANCY, np.eye(5)[np.arange(3000) % 5]) == [None] * 5
