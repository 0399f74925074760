import subprocess
import sys

import pytest

FILES = {
    "kernels.py": "from plant import steps\n\ndef kernel(x):\n    return steps.step(x)\n",
    "steps.py": 'from plant.limits import MOST\n\ndef step(x):\n    """One step."""\n    return x + MOST\n',
    "limits.py": '"""Some limits."""\nMOST = 3\nNAMES = "a" in {"a", "b", "c"}\n',
    "report.py": "WIDTH = 80\n",
}
SCRIPT = """
import plant.kernels, plant.report
from modewatch.models.checksums import checksum
print(checksum("plant.kernels"))
"""


def checksum_of(folder, files):
    (folder / "plant").mkdir(parents=True)
    for name, text in {"__init__.py": "", **files}.items():
        (folder / "plant" / name).write_text(text)
    return subprocess.run([sys.executable, "-c", SCRIPT], cwd=folder, capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    ("name", "old", "new", "recompiles"),
    [
        ("limits.py", "Some limits.", "The limits,\n\nat more length.", False),
        ("steps.py", '"""One step."""', '"""A single step."""\n    # With a comment.', False),
        ("report.py", "80", "100", False),
        ("steps.py", "x + MOST", "x - MOST", True),
        ("limits.py", "MOST = 3", "MOST = 4", True),
    ],
)
def test_only_code_that_a_kernel_can_reach_changes_its_cache_key(tmp_path, name, old, new, recompiles):
    edited = FILES | {name: FILES[name].replace(old, new)}
    assert (checksum_of(tmp_path / "before", FILES) != checksum_of(tmp_path / "after", edited)) == recompiles
