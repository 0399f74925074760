import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "models": set(),
    "offline_training": {"models"},
    "service": {"models"},
    "cli": {"models", "offline_training", "service"},
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    names = {name for path in (ROOT / package).rglob("*.py") for name in imported(path)}
    used = {name.split(".")[1] for name in names if name.startswith("modewatch.")}
    assert used - {package} <= MAY_IMPORT[package]


def test_every_package_goes_into_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent for top in MAY_IMPORT for path in (ROOT / top).rglob("*.py")}
    assert set(listed) == {".".join(("modewatch", *folder.relative_to(ROOT).parts)) for folder in folders}
