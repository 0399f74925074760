"""Replacing a file changes its content, and not who may read it."""

import os
import stat
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from modewatch.models.files import replacing
from modewatch.models.model_file import save_model
from modewatch.offline_training.logs.writing import write_table
from tests.building import MIDLIFE, two_modes

USER, GROUP, OTHER = 4001, 4002, 4003
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


def old_file(path, mode, owner=(-1, -1)):
    path.write_text("old")
    os.chown(path, *owner)
    path.chmod(mode)
    os.utime(path, (0, 0))
    return path


def access(path):
    status = path.stat()
    return stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid


def replace(path):
    with replacing(path) as scratch:
        scratch.write_text("new")


@contextmanager
def acting_as(user, groups):
    before = os.getgroups()
    os.setgroups(groups)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setgroups(before)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o400], ids=oct)
@pytest.mark.parametrize(
    "save", [lambda path: save_model(two_modes(), path), lambda path: write_table(path, {"a": MIDLIFE})]
)
def test_a_replaced_file_keeps_its_permissions_but_not_its_date(tmp_path, mode, save):
    save(path := old_file(tmp_path / "file", mode))
    assert path.read_text() != "old"
    assert access(path)[0] == mode
    assert path.stat().st_mtime > 0


def test_the_scratch_file_is_private_even_if_a_killed_process_left_one(tmp_path):
    path = old_file(tmp_path / "file", 0o640)
    with replacing(path) as scratch:
        assert access(scratch)[0] == 0o600
    old_file(scratch, 0o666)
    with replacing(path) as scratch:
        assert access(scratch)[0] == 0o600


def test_a_new_file_gets_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    replace(tmp_path / "new")
    assert access(tmp_path / "new") == access(tmp_path / "usual")


@as_root
def test_root_keeps_the_owner_and_the_group(tmp_path):
    replace(path := old_file(tmp_path / "file", 0o640, (USER, GROUP)))
    assert access(path) == (0o640, USER, GROUP)


@as_root
@pytest.mark.parametrize(("groups", "mode", "group"), [([GROUP], 0o664, GROUP), ([], 0o644, os.getegid())])
def test_another_user_keeps_the_group_or_else_gives_its_rights_to_no_other(groups, mode, group):
    # Other users cannot enter pytest's folders.
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, OTHER, -1)
        path = old_file(Path(folder, "file"), 0o664, (USER, GROUP))
        with acting_as(OTHER, groups):
            replace(path)
        assert access(path) == (mode, OTHER, group)
