import numpy as np
import pandas as pd
import pytest

from benchmarks.forecasts.trials import last_readings, trials
from modewatch.offline_training.histories.follow_up import follow_up_of

pytestmark = pytest.mark.slow


@pytest.fixture
def data(tmp_path):
    """Files shaped like the turbofan set's: ten training engines and two test engines."""
    folder = tmp_path / "turbofan"
    folder.mkdir()
    for name, lengths in [("train", range(40, 50)), ("test", [20, 45])]:
        rows = [(unit, cycle) for unit, length in enumerate(lengths, 1) for cycle in range(1, length + 1)]
        table = pd.DataFrame(np.hstack([rows, np.random.default_rng(0).random((len(rows), 24))]))
        table = table.astype({0: int, 1: int})
        table.to_csv(folder / f"{name}_FD001.txt.gz", sep=" ", header=False, index=False)
    np.savetxt(folder / "RUL_FD001.txt.gz", [100, 7])
    return tmp_path


def remaining(log):
    rows = np.flatnonzero(~np.isnan(log.events.values[:, 0]))
    passages = follow_up_of(log).passages(rows, [0])
    assert passages.observed.all()
    return passages.remaining.tolist()


def test_validation_holds_out_each_training_engine_once_and_needs_no_test_file(data):
    for name in ("test", "RUL"):
        (data / "turbofan" / f"{name}_FD001.txt.gz").unlink()
    folds = trials("fd001", data, validation=True)
    assert sorted(int(name) for _, held in folds for name in held.machines) == list(range(1, 11))
    assert not any(set(training.machines) & set(held.machines) for training, held in folds)


def test_test_engines_count_down_to_their_published_answers_also_when_cut_short(data):
    ((_, test),) = trials("fd001", data, validation=False)
    assert remaining(test) == [*range(119, 99, -1), *range(51, 6, -1)]
    assert remaining(last_readings(test, 30, validation=False)) == [*range(119, 99, -1), *range(36, 6, -1)]


def test_printers_are_scored_on_intervals_later_than_those_learned_from():
    ((training, test),) = trials("intervals", None, validation=True)
    assert np.bincount(training.events.machine).tolist() == [405, 780, 870]
    for printer in range(3):
        earlier, later = (log.events.time[log.events.machine == printer] for log in (training, test))
        assert earlier.max() < later.min()
