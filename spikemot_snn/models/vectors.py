"""Vector registers for numba kernels. Indices count elements from the start of a contiguous array, unchecked.

A vector's length is given as a tuple of that length, since that is known when a kernel is compiled.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

_CACHE_LINE = 64


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An empty array that starts a cache line. A vector that lies across two takes twice as long."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


class Vector(types.Type):
    """Several numbers of one type."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: int) -> Any:
    """The vector at an intrinsic's first two arguments, an array and an index."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    vector = context.get_value_type(Vector(signature.args[0].dtype, lanes))
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, len(lanes)), align=1)

    return Vector(array.dtype, len(lanes))(array, types.intp, lanes), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, vector.lanes), align=1)

    return types.void(array, types.intp, vector), generate


@intrinsic
def add_scaled(typing: Any, array: Any, index: Any, factor: Any, total: Any) -> Any:
    """`total + factor * array[index:]`, where `factor` is a number or a vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.load(_address(context, builder, signature, arguments, total.lanes), align=1)
        factors = arguments[2]
        if factor != total:
            first = builder.insert_element(vector, factors, ir.IntType(32)(0))
            factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), total.lanes)(None))
        if isinstance(array.dtype, types.Integer):
            return builder.add(arguments[3], builder.mul(vector, factors))
        return builder.fadd(arguments[3], builder.fmul(vector, factors))

    return total(array, types.intp, total if factor == total else array.dtype, total), generate


@intrinsic
def nonzero_bits(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """A bit for each of the first 64 lanes, set where the array is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.load(_address(context, builder, signature, arguments, min(len(lanes), 64)), align=1)
        compare = builder.icmp_unsigned if isinstance(array.dtype, types.Integer) else builder.fcmp_unordered
        bits = builder.bitcast(compare("!=", vector, vector.type(None)), ir.IntType(vector.type.count))
        return builder.zext(bits, ir.IntType(64))

    return types.uint64(array, types.intp, lanes), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), generate
