import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from modewatch.models.schema.events import Events
from modewatch.models.schema.layout import Column, Layout
from modewatch.models.sensors import Encoder
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.sensors.counters import find_counters
from modewatch.offline_training.sensors.screening import screen


class Fleet:
    """Machines that each go through three lives."""

    def __init__(self, machines=24, shortest=100, longest=300):
        self.random = np.random.default_rng(1)
        lives = self.random.integers(shortest, longest + 1, 3 * machines)
        self.life = np.repeat(np.arange(len(lives)), lives)
        self.machine = self.life // 3
        self.age = np.concatenate([np.arange(1.0, life + 1) for life in lives])
        self.remaining = lives[self.life] - self.age
        self.size = len(self.age)
        self.time = np.arange(self.size) - np.searchsorted(self.machine, self.machine) + 0.0

    def noise(self):
        return self.random.standard_normal(self.size)

    def accumulate(self, increases, groups):
        total = np.cumsum(increases)
        return total - total[np.searchsorted(groups, groups)]

    def screen(self, keep=(), interval=None, **columns):
        described, values = [], []
        for name, column in columns.items():
            categories = None
            if column.dtype.kind == "U":
                texts, column = np.unique(column, return_inverse=True)
                categories = tuple(texts)
            described.append(Column(name=name, categories=categories))
            values.append(column.astype(float))
        layout = Layout(columns=described, interval=interval)
        events = Events(self.machine, self.time, np.column_stack(values), 0 * self.machine)
        self.counters = find_counters(Log(layout, (), events, ()))
        increases = [np.diff(values[index], prepend=np.nan) for index in self.counters]
        self.readings = np.column_stack(values + [np.where(rise < 0, np.nan, rise) for rise in increases])
        return screen(
            layout, self.counters, self.readings, self.machine, self.remaining, self.age, keep, time=self.time
        )


@pytest.fixture
def fleet():
    return Fleet()


def names(screened):
    return [sensor.name for sensor in screened.sensors]


def test_constant_and_empty_columns_are_ignored(fleet):
    screened = fleet.screen(fixed=np.full(fleet.size, 7.0), empty=fleet.noise() * np.nan, real=fleet.noise())
    assert screened.ignored == {"fixed": "it never changes", "empty": "it is empty"}
    assert [(sensor.name, sensor.channel) for sensor in screened.sensors] == [("real", 2)]


def test_copies_in_other_units_or_labels_are_ignored(fleet):
    celsius, state = (50 + 10 * fleet.noise()).round(1), fleet.random.integers(3, size=fleet.size)
    screened = fleet.screen(
        patchy=np.where(fleet.noise() > 0, celsius, np.nan),
        celsius=celsius,
        fahrenheit=(1.8 * celsius + 32).round(1),
        state=state,
        word=np.array(["run", "idle", "off"])[state],
    )
    assert screened.ignored == {
        "patchy": "it duplicates celsius",
        "fahrenheit": "it duplicates celsius",
        "word": "it duplicates state",
    }


def test_sensors_that_share_an_operating_regime_are_not_duplicates(fleet):
    regime = 200.0 * fleet.random.integers(6, size=fleet.size)
    screened = fleet.screen(
        a=(regime + 0.4 * fleet.noise()).round(2), b=(regime + 0.3 * fleet.noise()).round(2)
    )
    assert names(screened) == ["a", "b"]


@pytest.mark.parametrize(
    "disguise",
    [
        lambda left, noise: left,
        lambda left, noise: 1000 - 3.6 * left,
        lambda left, noise: np.minimum(left, 125),
        lambda left, noise: np.minimum(left, 30),
        lambda left, noise: np.floor(left / 24),
        lambda left, noise: left + noise,
        lambda left, noise: np.where(left < 50, left, np.nan),
    ],
)
def test_a_countdown_is_ignored_in_any_disguise(fleet, disguise):
    assert "counts down" in fleet.screen(leak=disguise(fleet.remaining, fleet.noise())).ignored["leak"]


def test_a_countdown_to_one_kind_is_caught_across_other_maintenance(fleet):
    to_failure = fleet.accumulate(np.ones(fleet.size), -fleet.machine[::-1])[::-1]
    fleet.remaining = np.column_stack([fleet.remaining, to_failure])
    assert "counts down" in fleet.screen(leak=to_failure).ignored["leak"]


@pytest.mark.parametrize("lives", [(100, 300), (195, 205), (200, 200)])
@pytest.mark.parametrize("power", [1, 3])
def test_honest_wear_that_ends_at_a_threshold_stays(lives, power):
    fleet = Fleet(24, *lives)
    wear = 600 * (fleet.age / (fleet.age + fleet.remaining)) ** power + 3 * fleet.noise()
    assert names(fleet.screen(pressure=wear)) == ["pressure"]


def test_row_numbers_clocks_and_serial_numbers_are_ignored(fleet):
    fleet.time = fleet.accumulate(fleet.random.choice([60.0, 60.0, 120.0, 600.0], fleet.size), fleet.machine)
    columns = {
        "line": np.arange(fleet.size),
        "shuffled": fleet.random.permutation(fleet.size),
        "minutes": fleet.time / 60 + 1e6,
        "days": (45000 + fleet.time / 86400).round(6),
        "part_serial": fleet.random.integers(10**8, size=fleet.life[-1] + 1)[fleet.life],
        "job": np.char.add("job", (np.arange(fleet.size) // 10).astype(str)),
        "owner": np.char.add("m", fleet.machine.astype(str)),
        "plate": 7001 + 13 * fleet.machine,
    }
    for name, column in columns.items():
        assert list(fleet.screen(**{name: column}).ignored) == [name]


def test_dates_are_ignored_as_coarse_numbers_and_as_text(fleet):
    day = fleet.time // 24
    for column in (day, np.char.add("day ", day.astype(str))):
        assert list(fleet.screen(day=column).ignored) == ["day"]


def test_an_error_code_that_two_sensors_share_does_not_make_them_duplicates(fleet):
    a, b = fleet.noise(), fleet.noise()
    a[::50] = b[::50] = 9.9e37
    assert names(fleet.screen(a=a, b=b)) == ["a", "b"]


@pytest.mark.parametrize("machines", [1, 24])
@pytest.mark.parametrize(
    "label",
    [
        lambda fleet: fleet.remaining <= 30,
        lambda fleet: (fleet.remaining <= 30) & (fleet.remaining > 0),
        lambda fleet: np.digitize(fleet.remaining, [15, 30]),
        lambda fleet: np.where(fleet.remaining < 24, np.array(["pump", "seal"])[fleet.life % 2], "none"),
        lambda fleet: np.log1p(fleet.remaining).round(3),
        lambda fleet: (fleet.age / (fleet.age + fleet.remaining)).round(2),
    ],
)
def test_a_label_of_the_future_is_left_out_unless_kept(label, machines):
    fleet = Fleet(machines)
    assert "--keep" in fleet.screen(answer=label(fleet)).ignored["answer"]
    assert names(fleet.screen(keep=["answer"], answer=label(fleet))) == ["answer"]


def test_the_length_and_the_outcome_of_a_life_are_left_out(fleet):
    assert "life ends" in fleet.screen(length=(fleet.age + fleet.remaining) / 24).ignored["length"]
    failed = fleet.machine % 2 == 0
    fleet.remaining = np.where(failed, fleet.remaining, np.nan)
    assert list(fleet.screen(failed=failed, site=fleet.machine % 4 < 2).ignored) == ["failed"]


@pytest.mark.parametrize("machines", [1, 24])
def test_telling_sensors_are_no_labels(machines):
    fleet = Fleet(machines)
    screened = fleet.screen(
        alarm=fleet.remaining + 3 * fleet.noise() <= 30,
        latched=fleet.remaining <= 20 + fleet.life % 3,
        pulse=fleet.remaining == 24,
        wear=np.exp(-fleet.remaining / 50) + 0.01 * fleet.noise(),
    )
    assert not screened.ignored


def test_what_follows_the_age_is_no_label_where_all_lives_are_equally_long():
    fleet = Fleet(4, 100, 100)
    assert not fleet.screen(overdue=fleet.age > 80).ignored


def test_a_fine_grained_whole_number_is_a_measurement(fleet):
    assert names(fleet.screen(bytes=fleet.random.integers(10**9, size=fleet.size))) == ["bytes"]


@pytest.mark.parametrize("convert", [np.true_divide, np.floor_divide])
def test_a_timer_since_maintenance_informs_the_forecast_only(fleet, convert):
    screened = fleet.screen(hours=convert(fleet.age, 4))
    assert (screened.sensors, screened.ignored) == ((), {})
    assert "timer" in screened.notes[0]


@pytest.mark.parametrize(("machines", "ignored"), [(24, []), (3, ["model"])])
def test_a_type_informs_the_forecast_unless_machines_are_few(machines, ignored):
    fleet = Fleet(machines)
    screened = fleet.screen(model=np.array(["a", "b"])[fleet.machine % 2])
    assert (screened.sensors, list(screened.ignored)) == ((), ignored)


def test_amounts_that_differ_for_every_machine_are_no_identifiers():
    fleet = Fleet(4)
    amounts = {"Vorschub": [1, 4, 2.5, 3], "built": [2011, 2019, 2014, 2015], "n": [1200, 1500, 3000, 900]}
    numbers = {"plate": [88213, 10442, 73105, 55017], "bay": [1, 2, 3, 4]}
    screened = fleet.screen(
        **{name: np.array(own)[fleet.machine] for name, own in (amounts | numbers).items()}
    )
    assert (screened.sensors, list(screened.ignored)) == ((), list(numbers))


def test_wear_that_only_rises_stays_a_level_and_meters_do_not(fleet):
    def rising(idle=0.0):
        increases = fleet.random.gamma(4, 0.1, fleet.size) * (fleet.random.random(fleet.size) >= idle)
        return fleet.accumulate(increases, fleet.machine).round(3)

    screened = fleet.screen(
        current=rising(),
        flank_wear=(100 * rising()).round(),
        energy=rising(),
        water=rising(idle=0.4),
        gas=rising() + 1000 * fleet.machine,
    )
    assert names(screened) == ["current", "flank_wear", "energy increase", "water increase", "gas increase"]


def test_kept_columns_and_the_interval_are_never_ignored(fleet):
    screened = fleet.screen(
        keep=["left"], interval="length", left=fleet.remaining, length=np.ones(fleet.size)
    )
    assert (names(screened), screened.ignored) == (["left"], {})


@pytest.mark.parametrize("resets", [False, True])
def test_a_counter_reaches_the_modes_as_its_increase(fleet, resets):
    pages = fleet.accumulate(
        fleet.random.integers(0, 500, fleet.size), fleet.life if resets else fleet.machine
    )
    screened = fleet.screen(noisy_wear=fleet.age + fleet.noise(), pages=pages)
    assert fleet.counters == (1,)
    assert [(sensor.name, sensor.channel) for sensor in screened.sensors][1:] == [("pages increase", 2)]


def test_a_mostly_zero_column_gets_a_level_for_zero_and_rising_bands(fleet):
    faults = np.where(fleet.noise() > 1.3, np.exp(fleet.noise()), 0)
    screened = fleet.screen(faults=faults)
    levels = Encoder(screened.sensors).encode(fleet.readings)[:, 0]
    assert screened.sensors[0].labels[0] == "0"
    np.testing.assert_array_equal(levels == 0, faults == 0)
    assert (np.diff(levels[np.argsort(faults)]) >= 0).all()
    assert Encoder(screened.sensors).encode(np.array([[1e9]])) == levels.max() == 3


def test_few_values_are_states_and_a_new_one_is_unseen(fleet):
    screened = fleet.screen(gear=fleet.random.choice([1.0, 2.0, 10.0], fleet.size))
    assert screened.sensors[0].labels == ("1", "2", "10")
    encoded = Encoder(screened.sensors).encode(np.array([[1], [2.0000001], [10], [5], [99]]))
    assert encoded[:, 0].tolist() == [0, 1, 2, -1, -1]


def test_rare_texts_are_pooled(fleet):
    screened = fleet.screen(
        message=np.char.add("text ", np.minimum(fleet.random.geometric(0.05, fleet.size), 90).astype(str)),
    )
    assert [sensor.levels for sensor in screened.sensors] == [48]
    assert np.mean(Encoder(screened.sensors).encode(fleet.readings)[:, 0] == 47) < 0.12


def test_a_heavy_tail_is_compressed_and_a_rare_distant_mode_is_not(fleet):
    screened = fleet.screen(
        heavy=np.exp(1.5 * fleet.noise()), modal=fleet.noise() + 30 * (fleet.remaining < 8)
    )
    assert [sensor.compression is not None for sensor in screened.sensors] == [True, False]


def test_single_rows_that_the_sample_would_miss_still_count():
    fleet = Fleet(800)
    first, second, seldom = np.zeros(fleet.size), np.zeros(fleet.size), np.full(fleet.size, np.nan)
    first[123_457] = second[234_567] = 1
    seldom[::9001] = fleet.noise()[::9001]
    screened = fleet.screen(first=first, second=second, seldom=seldom, leak=fleet.remaining)
    assert [sensor.levels for sensor in screened.sensors] == [2, 2, 0]
    assert list(screened.ignored) == ["leak"]


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.integers(1, 20),
    arrays(
        float, (2, 120), elements=st.just(np.nan) | st.integers(-2, 20) | st.floats(-1e15, 1e15, width=64)
    ),
)
def test_any_columns_give_sensors_that_know_every_training_reading(life, columns):
    fleet = Fleet(2, life, life)
    screened = fleet.screen(a=columns[0, : fleet.size], b=columns[1, : fleet.size])
    encoded = Encoder(screened.sensors).encode(fleet.readings)
    for sensor, column in zip(screened.sensors, encoded.T, strict=True):
        present = ~np.isnan(fleet.readings[:, sensor.channel])
        assert np.isfinite(column[present]).all()
        assert not sensor.levels or column[present].min() >= 0
