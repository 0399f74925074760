"""The numba settings that every kernel shares."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered so that loops vectorise. NaN marks a missing reading and infinity an impossible
# one, so the flags that assume them away stay off.
_REORDER = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile a function, cached on disk and free of the interpreter lock so that threads share the cores."""
    compile_ = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=_REORDER)
    return cast(Function, compile_(function))


def inlined(function: Function) -> Function:
    """Compile a small step into each kernel that calls it, which spares a call per row."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
