"""What lets the kernels run at the processor's full width.

The compiler vectorises long, plain loops. It leaves alone those over a few states, and those with a short
loop inside. For these, `load` and its kin work on `WIDTH` numbers as one value.
"""

from collections.abc import Callable
from typing import Any, NewType

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

from modewatch.models.compiled import inlined
from modewatch.models.records import Floats

Cells = NDArray[np.uint32]
WIDTH = 8
Vector = NewType("Vector", object)
"""WIDTH floats. On a processor with narrower registers, LLVM uses several."""

_LOG2_E = 1.4426950408889634
# log 2 in two parts, the first with so few digits that its whole multiples are exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.693145751953125, 1.4286068203094173e-06
_LOWEST = -600.0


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


def _gather(_: Any, array: Any, positions: Any, first: Any, stride: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        numbers = context.make_array(_FLOATS)(context, builder, values[0]).data
        places = builder.gep(context.make_array(positions)(context, builder, values[1]).data, [values[2]])
        vector = _LLVM_VECTOR(ir.Undefined)
        for lane in map(ir.IntType(32), range(WIDTH)):
            place = builder.zext(builder.load(builder.gep(places, [lane])), ir.IntType(64))
            number = builder.load(builder.gep(numbers, [builder.mul(place, values[3])]))
            vector = builder.insert_element(vector, number, lane)
        return vector

    return _VECTOR(_FLOATS, numba.uint32[::1], _INDEX, _INDEX), emit


def _multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type] * 3)
        name = f"llvm.fmuladd.v{WIDTH}f64" if left == _VECTOR else "llvm.fmuladd.f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return left(left, left, left), emit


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
gather: Callable[[Floats, Cells, int, int], Vector] = intrinsic(_gather)
"""array[positions[first + lane] * stride] for each lane."""
multiply_add: Callable[[Vector, Vector, Vector], Vector] = intrinsic(_multiply_add)
_fused: Callable[[float, float, float], float] = intrinsic(_multiply_add)
minus: Callable[[Vector, Vector], Vector] = _lanewise("fsub")
plus: Callable[[Vector, Vector], Vector] = _lanewise("fadd")
times: Callable[[Vector, Vector], Vector] = _lanewise("fmul")
over: Callable[[Vector, Vector], Vector] = _lanewise("fdiv")
lane_sum: Callable[[Vector], float] = intrinsic(_lane_sum)


@inlined
def decay(exponent: float) -> float:
    """exp(exponent) for an exponent of at most 0, to 13 digits. It is 0 below -600.

    Unlike a call to the C library's, it vectorises.
    """
    bounded = exponent if exponent > _LOWEST else _LOWEST
    halvings = np.rint(bounded * _LOG2_E)
    x = _fused(halvings, -_LOG_2_LOW, _fused(halvings, -_LOG_2_HIGH, bounded))
    square = x * x
    low = _fused(square, _fused(x, 1 / 6, 1 / 2), 1 + x)
    middle = _fused(square, _fused(x, 1 / 5040, 1 / 720), _fused(x, 1 / 120, 1 / 24))
    high = _fused(square, _fused(x, 1 / 39916800, 1 / 3628800), _fused(x, 1 / 362880, 1 / 40320))
    series = _fused(square * square, _fused(square * square, high, middle), low)
    power = np.int64((np.int64(halvings) + 1023) << 52).view(np.float64)
    return float(series * power) if exponent > _LOWEST else 0.0
