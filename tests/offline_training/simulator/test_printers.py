import numpy as np
import pandas as pd
import pytest

from modewatch.cli.main import main
from modewatch.offline_training.logs.writing import to_frame
from modewatch.offline_training.simulator.printers import FEATURES, simulate_printers


def simulate(**options):
    return pd.DataFrame(to_frame(simulate_printers(**options)).to_dict(as_series=False))


@pytest.fixture(scope="module")
def readings():
    return simulate(printers=6, days=60, truth=True)


@pytest.fixture(scope="module")
def intervals():
    return simulate(shape="intervals", rows=[405, 780, 870], truth=True)


def test_the_command_writes_the_default_columns_and_repeats_itself_for_a_seed(tmp_path):
    for name, seed in [("a", "3"), ("b", "3"), ("c", "4")]:
        assert (
            main(["simulate", "-o", str(tmp_path / name), "--printers", "2", "--days", "2", "--seed", seed])
            == 0
        )
    a, b, c = ((tmp_path / name).read_text() for name in "abc")
    assert a == b != c
    assert a.splitlines()[0].split(",") == ["machine", "time", *FEATURES, "maintenance"]


@pytest.mark.parametrize("shape", ["readings", "intervals"])
def test_a_longer_and_larger_log_extends_a_smaller_one(shape):
    small, large = simulate(printers=1, rows=50, shape=shape), simulate(printers=2, rows=500, shape=shape)
    assert (len(small), len(large)) == (50, 1000)
    pd.testing.assert_frame_equal(small, large[:50])


@pytest.mark.parametrize("shape", ["readings", "intervals"])
def test_the_truth_and_the_interval_agree_with_the_marks(shape, request):
    for _, log in request.getfixturevalue(shape).groupby("machine"):
        marks = log.time.where(log.maintenance.notna())
        upcoming = marks.bfill() if shape == "readings" else marks.shift(-1)
        for column, expected in [
            ("true_remaining", upcoming - log.time),
            ("interval", log.time - marks.shift().ffill()),
        ]:
            known = expected.notna() & log[column].notna()
            assert known.mean() > 0.9
            np.testing.assert_array_equal(log[column][known], expected[known].dt.total_seconds())
        assert log.true_remaining.notna().all()


def test_an_interval_sums_up_the_readings_inside_it(readings, intervals):
    log, row = readings[readings.machine == "printer-01"], intervals.iloc[0]
    inside = log[(log.time <= row.time) & (log.time > row.time - pd.Timedelta(seconds=row.interval))]
    assert row.workload == pytest.approx(inside.workload.sum(), rel=0.05)
    assert row.black == pytest.approx(inside.black.mean(), rel=0.05)


def test_printers_have_the_rows_asked_for(intervals):
    assert intervals.groupby("machine").size().tolist() == [405, 780, 870]


def test_logs_have_gaps_dropouts_and_maintenance_without_readings(readings):
    assert readings.groupby("machine").time.diff().max() > pd.Timedelta(hours=2)
    assert 0 < readings.cyan.isna().mean() < 0.02
    assert readings[readings[list(FEATURES)].isna().all(axis=1)].maintenance.notna().agg(["all", "any"]).all()


def test_each_kind_announces_itself_in_its_own_colour(readings):
    before, usual = (
        readings.groupby("maintenance")[["cyan", "black"]].mean(),
        readings[["cyan", "black"]].mean(),
    )
    assert before.black.purge > 1.8 * usual.black > before.black.clean
    assert before.cyan.clean > 1.8 * usual.cyan > before.cyan.purge


def test_an_intervals_readings_say_something_of_the_next_one(intervals):
    assert intervals.spits.corr(intervals.true_remaining, method="spearman") < -0.15
    purged = intervals.maintenance == "purge"
    assert intervals.cyan[purged].corr(~purged.shift(-1, fill_value=True)[purged]) > 0.15


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--printers", "0"], "--printers"),
        (["--printers", "9999999999999"], "--printers"),
        (["--days", "nan"], "--days"),
        (["--days", "inf"], "fewer"),
        (["--rows", "5", "--days", "5"], "one of them"),
        (["--rows", "5", "6", "--printers", "3"], "2 counts for 3"),
        (["--rows", "1000000000"], "fewer"),
        (["--seed", "-1"], "--seed"),
    ],
)
def test_an_impossible_request_is_refused_and_writes_nothing(options, named, tmp_path, capsys):
    assert main(["simulate", "-o", str(tmp_path / "log.csv"), *options]) == 2
    assert named in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
