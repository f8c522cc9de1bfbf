"""Where neurons lie in memory.

A kernel sees a sequence as T rows of neurons, and does not care in which order a row holds them. So any dense input
with time outermost, such as a channels-last one, is used where it lies, and everything else is made to match it.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_FRESH_PAGE_BYTES = 32 << 20  # From this size on, glibc maps new pages for every allocation.
_CACHE_LINE = 64


class Layout(NamedTuple):
    """The shape and strides of a sequence and of one of its steps."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    step_shape: tuple[int, ...]
    step_strides: tuple[int, ...]
    neurons: int
    channel_stride: int


def channel_axis(dimensions: int) -> int:
    """The axis of channels: 2 in [T, B, C, ...], and 1 in [T, C]."""
    return min(2, dimensions - 1)


def plan(shape: tuple[int, ...], strides: tuple[int, ...]) -> Layout:
    """The dense layout with time outermost that keeps the order of the other axes in memory."""
    dense = [0] * len(shape)
    neurons = 1
    # Broadcast axes have no place of their own in memory, so they go outside.
    for axis in sorted(range(len(shape) - 1, 0, -1), key=lambda axis: (bool(strides[axis] == 0), strides[axis])):
        dense[axis] = neurons
        neurons = neurons * shape[axis]
    dense[0] = neurons
    return Layout(
        tuple(shape), tuple(dense), tuple(shape[1:]), tuple(dense[1:]), neurons, dense[channel_axis(len(shape))]
    )


cached_plan = lru_cache(maxsize=256)(plan)


def state_dtype(dtype: torch.dtype) -> torch.dtype:
    """Half precision would lose small inputs to rounding, so state is never narrower than float32."""
    return torch.float64 if dtype is torch.float64 else torch.float32


def allocate(like: Tensor, shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """An empty dense tensor on the device of `like`."""
    size = math.prod(shape) * dtype.itemsize
    if size < _FRESH_PAGE_BYTES or not like.is_cpu:
        return like.new_empty_strided(shape, strides, dtype=dtype)
    # numpy asks for huge pages and torch does not. Faulting small ones in takes longer than the kernel itself.
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    storage = torch.from_numpy(memory[start : start + size]).untyped_storage()
    return like.new_empty(0, dtype=dtype).set_(storage, 0, shape, strides)


def arrange(tensor: Tensor, strides: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """The tensor with these strides and this type, copied only if it must be."""
    actual = tensor.stride()
    if tensor.dtype is dtype and (
        actual == strides or all(a == b or size == 1 for a, b, size in zip(actual, strides, tensor.shape, strict=True))
    ):
        return tensor
    return allocate(tensor, tensor.shape, strides, dtype).copy_(tensor)
