"""A checksum of the code that a module can reach, which comments and docstrings do not change."""

import sys
import zlib
from collections.abc import Iterator
from functools import cache
from types import CodeType


@cache
def checksum(module: str) -> int:
    """Of a module that has run its imports, and of all that it imports from its own top-level package."""
    package = module.partition(".")[0] + "."
    reached, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            names = _code(name).co_names
            parents = [parent for parent in names if f"{parent}.".startswith(package)]
            # In `from package import module`, the module is one of the other names.
            children = (f"{parent}.{child}" for parent in parents for child in names)
            waiting += [
                found for found in (*parents, *children) if getattr(sys.modules.get(found), "__file__", None)
            ]
    return zlib.crc32(repr([_own_checksum(name) for name in sorted(reached)]).encode())


@cache
def _code(module: str) -> CodeType:
    code: CodeType = sys.modules[module].__spec__.loader.get_code(module)  # type: ignore[union-attr]
    return code


@cache
def _own_checksum(module: str) -> int:
    return zlib.crc32(repr(list(_instructions(_code(module)))).encode())


def _instructions(code: CodeType) -> Iterator[object]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
        elif isinstance(constant, frozenset):
            yield sorted(map(repr, constant))
        # Text with spaces is prose, which no kernel computes with.
        elif not (isinstance(constant, str) and " " in constant):
            yield constant
