import csv
import subprocess
import sys

import pytest

from modewatch.cli.main import main
from modewatch.models.model_file import load_model, save_model
from modewatch.offline_training import api

pytestmark = pytest.mark.slow


@pytest.fixture
def run(printers, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_model(printers.model, tmp_path / "model.json")
    printers.frame.write_csv("log.csv")
    printers.frame.drop("cyan").write_csv("narrow.csv")
    printers.frame.drop("maintenance").write_csv("unmarked.csv")
    (tmp_path / "empty.csv").touch()
    (tmp_path / "cut.json").write_bytes((tmp_path / "model.json").read_bytes()[:5000])
    return lambda line: (main(line.split()), capsys.readouterr())


def rows(name):
    with open(name, newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("train absent.csv -o out", "absent.csv"),
        ("train empty.csv -o out", "empty.csv"),
        ("train log.csv --time when -o out", "when"),
        ("train unmarked.csv -o out", "--run-to-failure"),
        ("train log.csv --planned polish -o out", "polish"),
        ("train log.csv --step soon -o out", "--step"),
        ("train log.csv -o nowhere/out", "folder does not exist"),
        ("train log.csv -o log.csv", "also an input"),
        ("predict absent.json log.csv -o out", "absent.json"),
        ("predict cut.json log.csv -o out", "cut.json is damaged"),
        ("predict log.csv model.json -o out", "log.csv is damaged or is not a model"),
        ("predict model.json narrow.csv -o out", "cyan"),
        ("predict model.json log.csv -o model.json", "also an input"),
        ("predict model.json log.csv --kind polish -o out", "polish"),
        ("predict model.json log.csv --target-mode 9 -o out", "no mode '9'"),
        ("predict model.json log.csv --horizon 0 -o out", "--horizon"),
        ("predict model.json log.csv --changes --last -o out", "--changes"),
        ("edit model.json --rename 1 twin --rename 2 twin", "a name of its own"),
        ("edit model.json --severity 1 dire", "severity"),
        ("edit model.json --critical 9w", "must not exceed"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(run, tmp_path, line, named):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, printed = run(line)
    (message,) = [text for text in printed.err.splitlines() if not text.endswith(" ...")]
    assert status == 2
    assert named in message
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_predict_writes_the_documented_columns_at_full_precision(run, printers):
    assert run("predict model.json log.csv --horizon 2h -o out.csv")[0] == 0
    written, expected = rows("out.csv"), api.predict(printers.model, printers.frame, horizon=7200)
    figures = [
        "remaining_mean",
        "remaining_p05",
        "remaining_p50",
        "remaining_p95",
        "risk",
        "remaining_capped",
    ]
    condition = ["condition", "stage", "condition_since", "deviation", "reason"]
    assert list(written[0]) == ["machine", "time", "mode", "mode_probability", *figures, *condition]
    assert [float(row["risk"]) for row in written] == expected["risk"].to_list()


def test_last_is_each_machines_final_row_unless_maintenance_followed(run, printers):
    first = printers.frame.filter(machine="printer-01")
    marked = first["maintenance"].is_not_null().arg_max()
    for count, same in ((marked, True), (marked + 1, False)):
        first[:count].write_csv("part.csv")
        run("predict model.json part.csv -o all.csv")
        run("predict model.json part.csv --last -o last.csv")
        (last,), final = rows("last.csv"), rows("all.csv")[-1]
        assert (last == final) == same
        assert float(last["remaining_mean"]) >= float(final["remaining_mean"])


def test_a_renamed_mode_stays_text_in_the_table(run, tmp_path):
    assert run("edit model.json --rename 1 =cmd() --severity 1 critical --warning 1d")[0] == 0
    model = load_model(tmp_path / "model.json")
    assert (model.modes[0].severity, model.horizons.warning) == ("critical", 86400)
    run("predict model.json log.csv -o out.csv")
    assert "'=cmd()" in {row["mode"] for row in rows("out.csv")}


def test_help_imports_nothing_heavy():
    code = "import sys; from modewatch.cli.main import build_parser; build_parser(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "numba", "polars", "pydantic", "kafka"} & set(loaded.split())
