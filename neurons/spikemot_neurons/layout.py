"""Where neurons lie in memory.

A kernel sees a sequence as T rows of neurons, and does not care in which order a row holds them. So any dense input
with time outermost, such as a channels-last one, is used where it lies, and everything else is made to match it.
"""

import math
import weakref
from collections import deque
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_FRESH_PAGE_BYTES = 32 << 20  # From this size on, glibc maps new pages for every allocation.
_LARGEST_SPARE_BYTES = 128 << 20
_CACHE_LINE = 64

spares: deque[np.ndarray] = deque(maxlen=2)
"""The memory of the last large tensors to be freed, for the next ones. Having new pages zeroed takes half a kernel's
time. Clearing this gives the memory back."""


class Layout(NamedTuple):
    """The shape and strides of an input and of one of its steps."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    step_shape: tuple[int, ...]
    step_strides: tuple[int, ...]
    steps: int
    neurons: int
    channel_stride: int


def channel_axis(dimensions: int) -> int:
    """The axis of channels in a step of so many dimensions: 1 in [B, C, ...], and 0 in [C]."""
    return 1 if dimensions > 1 else 0


def along_channels(values: Tensor, dimensions: int) -> Tensor:
    """One value for each channel, shaped to broadcast over a step of so many dimensions."""
    return values.reshape([-1 if axis == channel_axis(dimensions) else 1 for axis in range(dimensions)])


def plan(shape: tuple[int, ...], strides: tuple[int, ...], timed: bool = True) -> Layout:
    """The dense layout with time outermost, if there is a time axis, that keeps the order of the others in memory."""
    step_shape, given = tuple(shape[timed:]), strides[timed:]
    order: list[int] = []
    for axis in range(
        len(step_shape)
    ):  # Innermost first. A broadcast axis has no place of its own, so it goes outside.
        inner = [other for other in order if given[other] != 0 and (given[axis] == 0 or given[other] < given[axis])]
        order.insert(len(inner), axis)
    dense, neurons = [0] * len(step_shape), 1
    for axis in order:
        dense[axis] = neurons
        neurons = neurons * step_shape[axis]
    channel_stride = dense[channel_axis(len(dense))] if dense else 1
    whole = (neurons, *dense) if timed else tuple(dense)
    return Layout(tuple(shape), whole, step_shape, tuple(dense), shape[0] if timed else 1, neurons, channel_stride)


cached_plan = lru_cache(maxsize=256)(plan)


def state_dtype(dtype: torch.dtype) -> torch.dtype:
    """Half precision would lose small inputs to rounding, so state is never narrower than float32."""
    return torch.float64 if dtype is torch.float64 else torch.float32


def _large_memory(size: int) -> np.ndarray:
    """numpy asks for huge pages and torch does not. Faulting small ones in takes longer than the kernel itself."""
    try:
        while len(memory := spares.pop()) != size + _CACHE_LINE:
            pass  # A spare of another size is freed, so that it does not add to the peak.
    except IndexError:
        memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    aligned = memory[start : start + size]
    if size <= _LARGEST_SPARE_BYTES:
        weakref.finalize(aligned, spares.append, memory)
    return aligned


def allocate(like: Tensor, shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """An empty dense tensor on the device of `like`."""
    size = math.prod(shape) * dtype.itemsize
    if size < _FRESH_PAGE_BYTES or not like.is_cpu:
        return (
            like.new_empty_strided(shape, strides)  # Parsing a dtype would double the time of this call.
            if dtype is like.dtype
            else like.new_empty_strided(shape, strides, dtype=dtype)
        )
    storage = torch.from_numpy(_large_memory(size)).untyped_storage()
    return like.new_empty(0, dtype=dtype).set_(storage, 0, shape, strides)


def arrange(tensor: Tensor, strides: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """The tensor with these strides and this type, copied only if it must be."""
    actual = tensor.stride()
    if tensor.dtype is dtype and (
        actual == strides or all(a == b or size == 1 for a, b, size in zip(actual, strides, tensor.shape, strict=True))
    ):
        return tensor
    return allocate(tensor, tensor.shape, strides, dtype).copy_(tensor)
