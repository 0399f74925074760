"""Writing a file whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from modewatch.models.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffixes, which takes the place of `path` if nothing fails."""
    try:
        if path.exists() and not path.is_file():
            # A device or a pipe, such as /dev/stdout, is written to and must never be replaced.
            yield path
            return
        target = path.resolve()
        scratch = target.with_name(f".{os.getpid()}.{target.name}")
        try:
            scratch.touch()
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}. Choose another path.") from error


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, an output that has no folder or would replace an input."""
    if path.is_dir() or not path.resolve().parent.is_dir():
        problem = "it is a folder" if path.is_dir() else "its folder does not exist"
        raise InputError(f"cannot write {path}: {problem}. Choose another path.")
    if path.is_file() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"cannot write {path}: it is also an input, and would be lost. Choose another path.")
