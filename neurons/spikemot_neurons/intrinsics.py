"""Small numba primitives that LLVM can vectorise: raw memory, bfloat16 and a float32 exponential."""
# mypy: allow-untyped-decorators

import math
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, overload

_LOG2_E = np.float32(1 / math.log(2))
_LN2_HIGH = np.float32(0.693359375)  # Few enough bits for its multiples to be exact.
_LN2_LOW = np.float32(math.log(2) - 0.693359375)
# Adding this leaves the nearest integer, biased as an exponent, in the low bits.
_ROUNDER = np.float32(1.5 * 2**23 + 127)
_SMALLEST_POWER = np.float32(-60)  # Far below any useful slope, and clear of slow subnormal numbers.
_TAYLOR = tuple(np.float32(1 / math.factorial(order)) for order in range(7))


@intrinsic
def pointer(context: Any, address: Any, element: Any, offset: Any) -> Any:
    """The memory `offset` elements past a tensor's `data_ptr()`. Unlike an array, it has no index checks.

    The offset is added to the integer on purpose. If LLVM can see a pointer walk backwards through time, it hoists its
    overlap test out of that loop, where the test always fails and the vectorised code is never reached.
    """
    result = types.CPointer(element.instance_type)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        distance = builder.mul(arguments[2], arguments[2].type(element.instance_type.bitwidth // 8))
        return builder.inttoptr(builder.add(arguments[0], distance), context.get_value_type(result))

    return result(types.intp, element, types.intp), generate


@intrinsic(prefer_literal=True)
def local(context: Any, size: Any, element: Any) -> Any:
    """A buffer on the stack, which the compiler knows to overlap nothing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        buffer = cgutils.alloca_once(builder, context.get_value_type(element.instance_type), size.literal_value)
        buffer.align = 64
        return buffer

    return types.CPointer(element.instance_type)(size, element), generate


@intrinsic(prefer_literal=True)
def prefetch_next(context: Any, memory: Any, size: Any) -> Any:
    """Ask the second-level cache for the `size` elements that follow the first `size`. Any address is safe."""
    length = size.literal_value * memory.dtype.bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, start = ir.IntType(32), builder.bitcast(arguments[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, word, word, word])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(length, 2 * length, 64):
            builder.call(prefetch, [builder.gep(start, [word(offset)]), word(0), word(2), word(1)])
        return context.get_dummy_value()

    return types.void(memory, size), generate


@intrinsic(prefer_literal=True)
def unpack(context: Any, memory: Any, start: Any, count: Any) -> Any:
    """`memory[start : start + count]` as a tuple."""
    result = types.UniTuple(memory.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = [ir.IntType(32)(start.literal_value + number) for number in range(len(result))]
        return context.make_tuple(builder, result, [builder.load(builder.gep(arguments[0], [at])) for at in places])

    return result(memory, start, count), generate


@intrinsic
def fetch_and_add(context: Any, memory: Any, index: Any, amount: Any) -> Any:
    """Add to `memory[index]` atomically, and return what it held before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", builder.gep(arguments[0], [arguments[1]]), arguments[2], "seq_cst")

    return types.intp(memory, types.intp, types.intp), generate


@intrinsic
def _shifted_to_float(context: Any, bits: Any, shift: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.shl(*arguments), ir.FloatType())

    return types.float32(types.uint32, types.uint32), generate


@intrinsic
def _bits(context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(32))

    return types.uint32(types.float32), generate


def load(memory: Any, index: int) -> Any:
    """`memory[index]`, where 16-bit memory holds bfloat16. Compiled code only."""
    raise NotImplementedError


def store(memory: Any, index: int, value: Any) -> None:
    """`memory[index] = value`, where 16-bit memory holds bfloat16. Compiled code only."""
    raise NotImplementedError


@overload(load, jit_options={"forceinline": True}, strict=False)
def _load(memory: Any, index: Any) -> Any:
    if memory.dtype == types.uint16:
        return lambda memory, index: _shifted_to_float(memory[index], 16)
    return lambda memory, index: memory[index]


@overload(store, jit_options={"forceinline": True}, strict=False)
def _store(memory: Any, index: Any, value: Any) -> Any:
    def plain(memory: Any, index: Any, value: Any) -> None:
        memory[index] = value

    def nearest_even(memory: Any, index: Any, value: Any) -> None:
        bits = _bits(value)
        rounded = np.uint32(bits + np.uint32(0x7FFF) + (bits >> np.uint32(16) & np.uint32(1))) >> np.uint32(16)
        memory[index] = np.uint16(rounded) if value == value else np.uint16(0x7FC0)

    return nearest_even if memory.dtype == types.uint16 else plain


@njit(forceinline=True, fastmath={"contract"})
def exp(x: Any) -> Any:
    """`exp(x)` for x <= 0. A call to libm would keep the loop around it from being vectorised."""
    if isinstance(x, np.float64):
        return math.exp(x)
    else:
        x = _SMALLEST_POWER if x < _SMALLEST_POWER else x  # `max` could swallow a NaN.
        shifted = x * _LOG2_E + _ROUNDER
        power = shifted - _ROUNDER
        rest = x - power * _LN2_HIGH - power * _LN2_LOW
        c0, c1, c2, c3, c4, c5, c6 = _TAYLOR
        square = rest * rest  # Pairs of terms do not wait for each other, as Horner's would.
        series = c0 + rest * c1 + square * (c2 + rest * c3) + square * square * (c4 + rest * c5 + square * c6)
        return series * _shifted_to_float(_bits(shifted), 23)
