"""Kernels run whether or not there is a folder to cache them in."""

import os
import subprocess
import sys

KERNELS = """
from modewatch.models.compiled import exact, kernel

@kernel
def double(number):
    return 2 * number

@exact
def halve(number):
    return number / 2
"""


def test_with_no_writable_folder_kernels_run_and_one_line_names_the_fix(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    # Permissions do not stop root, but nobody can make a folder where a file is.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()

    def run(**variables):
        command = [sys.executable, "-c", "import kernels; print(kernels.double(21))"]
        variables |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path), "PATH": os.defpath}
        done = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=True
        )
        assert done.stdout == "42\n"
        return done.stderr.splitlines(), list(tmp_path.rglob("*.nbi"))

    (line,), cached = run()
    assert "NUMBA_CACHE_DIR" in line
    assert not cached
    lines, cached = run(NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert cached
    assert not lines
