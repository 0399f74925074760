import numpy as np
import pandas as pd
import pytest

from modewatch.offline_training.logs.reading import LogOptions, read_training_log
from modewatch.offline_training.preparation.preparing import prepare


def units(count=12, running=4):
    """Units that start new. The first few are still running at their last row."""
    random, frames = np.random.default_rng(0), []
    for unit in range(count):
        time = np.arange(1, random.integers(30, 60))
        marks = np.where((time == time[-1]) & (unit >= running), "broke", "")
        frames.append(
            pd.DataFrame(
                {"machine": unit, "time": time, "a": random.normal(size=len(time)), "maintenance": marks}
            )
        )
    return pd.concat(frames, ignore_index=True)


def prepared(frame, keep=(), **options):
    return prepare(read_training_log([frame], LogOptions(**options)), None, (), keep, False, 0)


@pytest.mark.parametrize("run_to_failure", [False, True])
def test_units_that_count_from_zero_start_new_and_the_unmarked_are_still_running(run_to_failure):
    data = prepared(units(), run_to_failure=run_to_failure)
    assert (data.layout.kinds, data.clock.origin) == (("broke",), 0)
    assert data.bounds.occurrences([0]).tolist() == [0] * 4 + [1] * 8


def test_machines_that_go_on_after_maintenance_are_of_unknown_age_and_may_still_end_in_failure():
    frame = units().assign(maintenance=lambda frame: np.where(frame["time"] == 20, "wash", ""))
    assert prepared(frame).clock.origin is None
    data = prepared(frame, run_to_failure=True)
    assert data.layout.kinds == ("failure", "wash")
    assert data.events.time[data.events.marks == 2].tolist() == [20] * 12


@pytest.mark.parametrize("otherwise", [np.nan, 0.0])
def test_what_is_filled_in_only_at_maintenance_is_left_out_unless_kept(otherwise):
    frame = units()
    broke = frame["maintenance"] != ""
    frame = frame.assign(
        a=frame["a"].mask(broke),
        cost=np.where(broke, 100.0 + frame["machine"], otherwise),
        hours=np.where(broke, frame["machine"] % 3 + 1, otherwise),
        cause=np.where(broke, np.array(["seal", "belt"])[frame["machine"] % 2], ""),
    )
    data = prepared(frame)
    assert (sorted(data.ignored), data.clock.step) == (["cause", "cost", "hours"], 1)
    assert data.sequences.read.sum() == (~broke).sum()
    assert "cost" not in prepared(frame, keep=["cost"]).ignored


def test_a_column_that_a_limit_names_is_never_a_counter():
    frame = units()
    frame["depth"] = (frame["a"].abs() * 50).round().groupby(frame["machine"]).cumsum()
    assert (prepared(frame).clock.counters, prepared(frame, keep=["depth"]).clock.counters) == ((1,), ())
