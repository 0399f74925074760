import csv

import numpy as np
import pytest

from modewatch.models.errors import InputError
from modewatch.models.schema.layout import Layout
from modewatch.models.schema.times import format_time
from modewatch.offline_training.logs.reading import LogOptions, read_training_log
from modewatch.offline_training.logs.writing import Labels, Times, write_table

STAMPED = Layout(timestamps=True)


def written(tmp_path, columns):
    write_table(tmp_path / "out.csv", columns)
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz", "a.jsonl", "a.parquet"])
def test_every_format_reads_back_to_the_last_bit(tmp_path, name):
    rng = np.random.default_rng(0)
    values = rng.normal(size=500) * 10.0 ** rng.integers(-300, 300, 500)
    time = np.sort(rng.integers(10**15, 2 * 10**15, 500)) / 1e6
    machine = Labels(np.zeros(500, dtype=int), ['a "b", ü'])
    write_table(tmp_path / name, {"machine": machine, "time": Times(time, STAMPED), "a": values})
    log = read_training_log([tmp_path / name], LogOptions(modes_only=True))
    assert log.machines == ('a "b", ü',)
    assert (log.events.time.tolist(), log.events.values[:, 0].tolist()) == (time.tolist(), values.tolist())


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "+a", "-a", "@a", "\t=a", " =a", "a=b"]
    rows = written(tmp_path, {"=name": Labels(np.arange(7), texts), "a": np.full(7, -1.5)})
    assert rows == [["'=name", "a"], *([f"'{text}", "-1.5"] for text in texts[:-1]), ["a=b", "-1.5"]]


def test_nan_and_negative_codes_are_empty_and_whole_times_have_no_point(tmp_path):
    columns = {
        "t": Times(np.array([3.0]), Layout()),
        "a": np.array([np.nan]),
        "b": Labels(np.array([-1]), []),
    }
    assert written(tmp_path, columns)[1] == ["3", "", ""]


def test_timestamps_are_written_as_the_service_writes_them(tmp_path):
    time = np.array([1.7e9, 1.7e9 + 0.5, 1.7e9 + 0.000123, -86400.25])
    assert written(tmp_path, {"t": Times(time, STAMPED)})[1:] == [[format_time(t, STAMPED)] for t in time]


@pytest.mark.parametrize("name", ["absent/out.csv", "out.xlsx"])
def test_a_table_that_cannot_be_written_leaves_nothing_behind(tmp_path, name):
    with pytest.raises(InputError, match="cannot write"):
        write_table(tmp_path / name, {"a": np.zeros(1)})
    assert not list(tmp_path.iterdir())
