"""What lets the kernels run at the processor's full width.

Loops along rows are left for the compiler to vectorise. A recursion in time has only a few states to loop
over, too few for it to try, so `load` and its kin work on `WIDTH` of them as one value.
"""

from collections.abc import Callable
from typing import Any, NewType, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from modewatch.models.compiled import Function, inlined
from modewatch.models.records import Floats

WIDTH = 8
Vector = NewType("Vector", object)
"""WIDTH floats. On a processor with narrower registers, LLVM uses several."""

_LOG2_E = 1.4426950408889634
# log 2 in two parts, the first with so few digits that its whole multiples are exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.693145751953125, 1.4286068203094173e-06
_LOWEST = -600.0


def lean(function: Function) -> Function:
    """Compile a kernel that allocates nothing and rounds exactly as written.

    It keeps no reference counts, whose atomic updates would cost many times the arithmetic of a step that
    is handed arrays. And a row's bits cannot depend on its place in a vectorised loop.
    """
    compile_ = numba.njit(
        cache=True, nogil=True, error_model="numpy", fastmath=False, forceinline=True, _nrt=False
    )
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


_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_VectorType = type("_VectorType", (numba.types.Type,), {"__module__": __name__})
_VECTOR, _FLOATS, _INDEX = _VectorType("Vector"), numba.float64[::1], numba.int64
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM_VECTOR))


def _address(context: Any, builder: Any, array: Any, index: Any) -> Any:
    data = context.make_array(_FLOATS)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _LLVM_VECTOR.as_pointer())


def _load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, *values), align=8, typ=_LLVM_VECTOR)

    return _VECTOR(_FLOATS, _INDEX), emit


def _store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, *values[:2]), align=8)

    return numba.void(_FLOATS, _INDEX, _VECTOR), emit


def _repeat(_: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector = _LLVM_VECTOR(ir.Undefined)
        for lane in range(WIDTH):
            vector = builder.insert_element(vector, values[0], ir.IntType(32)(lane))
        return vector

    return _VECTOR(numba.float64), emit


def _multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.fadd(builder.fmul(*values[:2], flags=["contract"]), values[2], flags=["contract"])

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), emit


def _lanewise(instruction: str) -> Any:
    def operation(_: Any, left: Any, right: Any) -> Any:
        return _VECTOR(_VECTOR, _VECTOR), lambda _, builder, __, values: getattr(builder, instruction)(
            *values
        )

    return intrinsic(operation)


def _lane_sum(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _LLVM_VECTOR])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{WIDTH}f64")
        return builder.call(reduce, [ir.DoubleType()(-0.0), values[0]], fastmath=["reassoc"])

    return numba.float64(_VECTOR), emit


# These exist only inside kernels. `load` and `store` take a flat array, and check no bounds.
load: Callable[[Floats, int], Vector] = intrinsic(_load)
store: Callable[[Floats, int, Vector], None] = intrinsic(_store)
repeat: Callable[[float], Vector] = intrinsic(_repeat)
multiply_add: Callable[[Vector, Vector, Vector], Vector] = intrinsic(_multiply_add)
plus: Callable[[Vector, Vector], Vector] = _lanewise("fadd")
times: Callable[[Vector, Vector], Vector] = _lanewise("fmul")
over: Callable[[Vector, Vector], Vector] = _lanewise("fdiv")
lane_sum: Callable[[Vector], float] = intrinsic(_lane_sum)
