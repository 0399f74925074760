import numpy as np

from modewatch.models.sensors import Sensor
from modewatch.offline_training.sensors.naming import describe_modes, match_modes

MODES = np.repeat([0, 1, 2], 1000)
OCCUPANCY = np.eye(3)[MODES]


def test_a_mode_is_described_by_what_sets_it_apart():
    noise = np.random.default_rng(0).standard_normal((3000, 3))
    valve = Sensor(name="valve", channel=3, levels=2, labels=("open", "shut"))
    sensors = [*(Sensor(name=name, channel=i) for i, name in enumerate(["flow", "pressure", "hum"])), valve]
    encoded = np.column_stack([noise + np.array([[0, 0, 0], [-2, 6, 0], [2, -6, 0]])[MODES], MODES == 2])
    encoded[::7, 0] = np.nan
    encoded[5, 1] = 1e9
    assert describe_modes(sensors, encoded, OCCUPANCY)[1] == "valve open, high pressure, low flow"
    assert describe_modes(sensors[:3], encoded[:, :3], OCCUPANCY) == [
        "typical readings",
        "high pressure, low flow",
        "low pressure, high flow",
    ]


def test_a_mode_that_differs_only_in_spread_is_erratic():
    encoded = np.random.default_rng(0).standard_normal((3000, 1)) * np.array([[1], [1], [6]])[MODES]
    assert describe_modes([Sensor(name="hum", channel=0)], encoded, OCCUPANCY)[2] == "erratic hum"


def test_renumbered_modes_are_recognised():
    assert match_modes(OCCUPANCY, OCCUPANCY[:, [2, 0, 1]]) == [2, 0, 1]


def test_the_larger_part_of_a_split_mode_keeps_its_identity():
    later = MODES.copy()
    later[:300] = 3
    assert match_modes(OCCUPANCY, np.eye(4)[later]) == [0, 1, 2, None]


def test_unrelated_modes_match_nothing():
    assert match_modes(OCCUPANCY, np.eye(5)[np.arange(3000) % 5]) == [None] * 5
