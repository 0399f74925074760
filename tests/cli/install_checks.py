"""Run by `make check-install`. Each install starts with no compiled kernel, so this takes minutes."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests import serving

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_trains_predicts_and_serves(source, tmp_path, monkeypatch):
    def run(*command):
        subprocess.run(command, check=True)

    monkeypatch.chdir(tmp_path)
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("git", "clone", "--quiet", ROOT, "clone")
        run(sys.executable, "-m", "build", "--outdir", "dist", "clone")
        (requirement,) = Path("dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--quiet", requirement)
    # A user's own module of this name must not get in the way.
    Path("models.py").write_text("raise SystemExit('the wrong models')")
    command = tmp_path / "venv/bin/modewatch"
    run(command, "simulate", "--printers", "3", "--days", "6", "-o", "log.csv")
    run(command, "train", "log.csv", "-o", "model.json")
    run(command, "predict", "model.json", "log.csv", "--last", "-o", "last.csv")
    run(command, "report", "model.json", "-o", "report.html")
    assert len(Path("last.csv").read_text().splitlines()) == 4
    monkeypatch.setattr(serving, "MODEWATCH", command)
    with serving.Served("model.json", "--replay", "log.csv") as served:
        assert len(served.ready().by_machine("last_reading_timestamp_seconds")) == 3
        assert served.get("/")[0] == 200
