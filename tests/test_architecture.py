import ast
import subprocess
import sys
import tomllib
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "models": set(),
    "offline_training": {"models"},
    "service": {"models"},
    "cli": {"models", "offline_training", "service"},
}
TREES = {
    path.relative_to(ROOT).with_suffix("").parts: ast.parse(path.read_text())
    for top in MAY_IMPORT
    for path in (ROOT / top).rglob("*.py")
}


def imports():
    """Pairs of a module and one of ours that it imports, each as the parts of its path."""
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for top, *parts in ((prefix + alias.name).split(".") for alias in node.names):
                    if top == "modewatch":
                        yield module, tuple(parts if tuple(parts) in TREES else parts[:-1])


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    assert {used[0] for module, used in imports() if module[0] == package} - {package} <= MAY_IMPORT[package]


def test_no_folders_or_modules_import_each_other_at_any_depth():
    """Within each folder, its modules and its sub-packages as wholes have an order."""
    graph = defaultdict(set)
    for module, used in imports():
        depth = next(at for at, (one, other) in enumerate(zip(module, used, strict=False)) if one != other)
        graph["/".join(module[: depth + 1])].add("/".join(used[: depth + 1]))
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("service/messages") < order.index("service/fleet") < order.index("service/streaming")


def test_the_engine_and_the_web_need_no_kafka():
    modules = "modewatch.service.fleet.rebuilding, modewatch.service.replay, modewatch.service.web.server"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert 'kafka' not in sys.modules"], check=True
    )


def test_no_class_name_has_two_meanings():
    names = Counter(
        node.name for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_every_package_goes_into_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(("modewatch", *module[:-1])) for module in TREES}
