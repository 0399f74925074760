"""What lets the emission loops run at the processor's full width."""

from typing import cast

import numba
import numpy as np

from modewatch.models.compiled import Function, inlined

_LOG2_E = 1.4426950408889634
# log 2 in two parts, the first with so few digits that its whole multiples are exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.693145751953125, 1.4286068203094173e-06
_LOWEST = -600.0


def lean(function: Function) -> Function:
    """Compile a kernel that allocates nothing and rounds exactly as written.

    It keeps no reference counts, whose atomic updates would cost many times the arithmetic of a step that
    is handed arrays. And a row's bits cannot depend on its place in a vectorised loop.
    """
    compile_ = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=False, _nrt=False)
    return cast(Function, compile_(function))


@inlined
def decay(exponent: float) -> float:
    """exp(exponent) for an exponent of at most 0, to 12 digits or better. It is 0 below -600.

    Unlike a call to the C library's, it vectorises.
    """
    bounded = exponent if exponent > _LOWEST else _LOWEST
    halvings = np.floor(bounded * _LOG2_E + 0.5)
    x = bounded - halvings * _LOG_2_HIGH - halvings * _LOG_2_LOW
    square = x * x
    low = 1 + x + square * (1 / 2 + x * (1 / 6))
    middle = 1 / 24 + x * (1 / 120) + square * (1 / 720 + x * (1 / 5040))
    high = 1 / 40320 + x * (1 / 362880) + square * (1 / 3628800 + x * (1 / 39916800))
    series = low + square * square * (middle + square * square * high)
    power = np.int64((np.int64(halvings) + 1023) << 52).view(np.float64)
    return float(series * power) if exponent > _LOWEST else 0.0
